use pitchstone::prelude::*;

#[derive(Clone, Copy, Element)]
struct Letter {
    code: char,
}

fn main() {}
