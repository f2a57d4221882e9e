use pitchstone::prelude::*;

#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
}

#[kernel]
fn step(x: i32) -> i32 {
    let side = if x < 0 { Side::Left } else { Side::Right };
    match side {
        Side::Left => -1,
        Side::Right => 1,
    }
}

fn main() {}
