use pitchstone::prelude::*;

#[kernel]
fn split(pair: &mut (u32, u32)) -> (&mut (u32, u32), u32) {
    (pair, 0)
}

#[kernel]
fn bump(mut pair: (u32, u32)) -> u32 {
    match split(&mut pair).0 {
        (0, _) => 0,
        (first, _) => first.count_ones(),
    }
}

fn main() {}
