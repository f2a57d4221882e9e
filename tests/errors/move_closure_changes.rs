use pitchstone::prelude::*;

#[kernel]
fn count(xs: Pull<u32>) -> u32 {
    let mut seen = 0;
    xs.iter().for_each(move |_| seen += 1);
    seen
}

fn main() {}
