use pitchstone::prelude::*;

#[kernel]
fn look_up(table: Pull<f32>, i: u32) -> f32 {
    table[i]
}

fn main() {}
