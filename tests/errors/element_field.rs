use pitchstone::prelude::*;

#[derive(Clone, Copy, Element)]
struct Letter {
    code: &'static str,
}

fn main() {}
