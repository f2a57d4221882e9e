use pitchstone::prelude::*;

#[kernel]
fn first(xs: Vec<f32>) -> f32 {
    xs[0]
}

fn main() {}
