use pitchstone::prelude::*;

#[kernel]
fn positive(x: i32) -> i32 {
    let found = Some(x);
    found.unwrap_or(0)
}

fn main() {}
