use pitchstone::prelude::*;

#[kernel]
fn middle(xs: Pull<f32>) -> Pull<f32> {
    xs[1..3]
}

fn main() {}
