use pitchstone::prelude::*;

#[kernel]
fn scale(x: f32, n: u32) -> f32 {
    x * n
}

fn main() {}
