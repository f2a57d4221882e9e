use pitchstone::prelude::*;

#[derive(Clone, Copy, Element)]
#[repr(C, packed)]
struct Record {
    tag: u8,
    value: u32,
}

fn main() {}
