use pitchstone::prelude::*;

#[kernel]
fn nothing(x: i32) -> i32 {
    let _best = None;
    x
}

fn main() {}
