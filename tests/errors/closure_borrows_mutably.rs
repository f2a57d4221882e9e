use pitchstone::prelude::*;

#[kernel]
fn last(xs: Pull<u32>) -> u32 {
    let mut last = 0;
    xs.for_each(|mut x| std::mem::swap(&mut last, &mut x));
    last
}

fn main() {}
