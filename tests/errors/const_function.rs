use pitchstone::prelude::*;

#[kernel]
const fn double(x: u32) -> u32 {
    x + x
}

fn main() {}
