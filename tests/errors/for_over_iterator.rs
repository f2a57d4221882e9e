use pitchstone::prelude::*;

#[kernel]
fn total(xs: [u32; 4]) -> u32 {
    let mut total = 0;
    for x in xs.iter() {
        total += *x;
    }
    total
}

fn main() {}
