use pitchstone::prelude::*;

#[kernel]
fn next(x: u32) -> u32 {
    comptime!(7u32.checked_add(1))? + x
}

fn main() {}
