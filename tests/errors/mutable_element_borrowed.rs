use pitchstone::prelude::*;

#[kernel]
fn bump(x: &mut u32) -> u32 {
    *x += 1;
    *x
}

#[kernel]
fn twice(m: Mutable<u32>) -> (u32, u32) {
    (bump(&mut m[0]), m[0])
}

fn main() {}
