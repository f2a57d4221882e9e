use pitchstone::prelude::*;

#[kernel]
fn first(xs: Pull<u32>) -> u32 {
    xs.push()[0]
}

fn main() {}
