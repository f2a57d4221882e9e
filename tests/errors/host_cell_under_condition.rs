use std::cell::Cell;

use pitchstone::prelude::*;

#[kernel]
fn sign(x: i32) -> i32 {
    let sign = Cell::new(1);
    if x < 0 {
        sign.set(-1);
    }
    sign.get()
}

fn main() {}
