use pitchstone::prelude::*;

#[kernel]
fn bump(mut pair: (u32, u32)) -> (u32, u32) {
    let ref mut first = pair.0;
    *first += 1;
    pair
}

fn main() {}
