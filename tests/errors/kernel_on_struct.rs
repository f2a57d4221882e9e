use pitchstone::prelude::*;

#[kernel]
struct Point {
    x: f32,
}

fn main() {}
