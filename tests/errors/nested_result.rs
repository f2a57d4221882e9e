use pitchstone::prelude::*;

#[kernel]
fn tiles(xs: Pull<f32>) -> Push<f32> {
    xs.chunks(64).per_block(|chunk| chunk.chunks(8))
}

fn main() {}
