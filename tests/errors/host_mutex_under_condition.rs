use std::sync::Mutex;

use pitchstone::prelude::*;

#[kernel]
fn sign(x: i32) -> i32 {
    let sign = Mutex::new(1);
    if x < 0 {
        *sign.lock().unwrap() = -1;
    }
    sign.into_inner().unwrap()
}

fn main() {}
