use pitchstone::prelude::*;

#[kernel]
fn first(x: u32) -> u32 {
    let xs = vec![x; 4];
    xs[0]
}

fn main() {}
