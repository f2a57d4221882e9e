use pitchstone::prelude::*;

#[kernel]
fn total(xs: Pull<u32>) -> u32 {
    let mut total = 0;
    #[unroll(4)]
    for x in xs {
        total += x;
    }
    total
}

fn main() {}
