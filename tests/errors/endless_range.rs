use pitchstone::prelude::*;

#[kernel]
fn root(x: u32) -> u32 {
    for i in 0.. {
        if i * i >= x {
            return i;
        }
    }
    0
}

fn main() {}
