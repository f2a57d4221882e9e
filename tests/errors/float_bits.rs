use pitchstone::prelude::*;

#[kernel]
fn low_bit(x: f32) -> f32 {
    x & 1.0
}

fn main() {}
