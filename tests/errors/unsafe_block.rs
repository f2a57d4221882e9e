use pitchstone::prelude::*;

#[kernel]
fn first(xs: Pull<u32>) -> u32 {
    unsafe { xs[0] }
}

fn main() {}
