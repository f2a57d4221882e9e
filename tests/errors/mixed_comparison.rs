use pitchstone::prelude::*;

#[kernel]
fn inside(i: u32, len: usize) -> bool {
    i < len
}

fn main() {}
