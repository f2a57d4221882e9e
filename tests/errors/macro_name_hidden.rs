use pitchstone::prelude::*;

#[kernel]
fn scaled(x: u32) -> u32 {
    macro_rules! twice {
        () => {
            2 * x
        };
    }
    let x = x + 1;
    twice!() + x
}

fn main() {}
