use pitchstone::prelude::*;

#[kernel]
fn double(xs: Pull<f32>) -> Push<f32> {
    xs.map(|x| x + x)
}

fn main() {}
