use pitchstone::prelude::*;

#[derive(Clone, Copy, Element)]
struct Counter {
    count: u32,
}

#[kernel]
fn bump(Counter { count }: &mut Counter) {
    *count += 1;
}

fn main() {}
