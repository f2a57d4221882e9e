use pitchstone::prelude::*;

#[kernel]
fn double(mut x: u32) -> u32 {
    #[cfg(debug_assertions)]
    assert!(x < 100);
    x *= 2;
    x
}

fn main() {}
