use pitchstone::prelude::*;

#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
}

#[kernel]
fn step(side: Side) -> i32 {
    match side {
        Side::Left => -1,
        Side::Right => 1,
    }
}

fn main() {}
