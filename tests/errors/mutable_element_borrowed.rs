use pitchstone::prelude::*;

#[kernel]
fn reset(m: Mutable<u32>) {
    let first = &mut m[0];
    *first = 0;
}

fn main() {}
