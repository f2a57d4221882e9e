use pitchstone::prelude::*;

#[derive(Clone, Copy, PartialEq, Element)]
struct Point {
    x: f32,
    y: f32,
}

#[kernel]
fn same(a: Point, b: Point) -> bool {
    a == b
}

fn main() {}
