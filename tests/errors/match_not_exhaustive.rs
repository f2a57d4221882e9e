use pitchstone::prelude::*;

#[kernel]
fn name(x: u8) -> u32 {
    match x {
        0 => 10,
        1..=100 => 20,
    }
}

fn main() {}
