use pitchstone::prelude::*;

#[kernel(threads = 256)]
fn copy(xs: Pull<f32>) -> Push<f32> {
    xs.push()
}

fn main() {}
