use pitchstone::prelude::*;

#[kernel]
fn drain(mut n: u32) {
    while let 1.. = n {
        n /= 2;
    }
}

fn main() {}
