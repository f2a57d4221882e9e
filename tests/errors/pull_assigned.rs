use pitchstone::prelude::*;

#[kernel]
fn clear(xs: Pull<u32>) {
    xs[0] = 0;
}

fn main() {}
