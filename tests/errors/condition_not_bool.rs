use pitchstone::prelude::*;

#[kernel]
fn clamp(x: u32) -> u32 {
    if x { 1 } else { 0 }
}

fn main() {}
