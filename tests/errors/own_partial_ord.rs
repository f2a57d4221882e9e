use pitchstone::prelude::*;

#[derive(Clone, Copy, PartialEq, Element)]
struct Point {
    x: f32,
    y: f32,
}

#[kernel]
impl PartialOrd for Point {}

fn main() {}
