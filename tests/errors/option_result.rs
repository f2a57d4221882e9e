use pitchstone::prelude::*;

#[kernel]
fn positive(x: i32) -> Option<i32> {
    if x > 0 { Some(x) } else { None }
}

fn main() {}
