use pitchstone::prelude::*;

fn square(x: f32) -> f32 {
    x * x
}

#[kernel]
fn squares(xs: Pull<f32>) -> Push<f32> {
    xs.map(|x| square(x)).push()
}

fn main() {}
