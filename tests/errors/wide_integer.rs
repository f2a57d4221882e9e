use pitchstone::prelude::*;

#[kernel]
fn square(x: u64) -> u64 {
    ((x as u128).pow(2) >> 64) as u64
}

fn main() {}
