use pitchstone::prelude::*;

#[kernel]
fn unchecked(xs: Pull<f32>, i: usize) -> f32 {
    xs.__item(i.word())
}

fn main() {}
