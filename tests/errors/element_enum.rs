use pitchstone::prelude::*;

#[derive(Clone, Copy, Element)]
enum Side {
    Left,
    Right,
}

fn main() {}
