use pitchstone::prelude::*;

#[kernel]
fn total(xs: Pull<u32>) -> u32 {
    let mut total = 0;
    xs.for_each(|x| total += x);
    total
}

fn main() {}
