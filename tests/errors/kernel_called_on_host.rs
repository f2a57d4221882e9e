use pitchstone::prelude::*;

#[kernel]
fn square(x: f32) -> f32 {
    x * x
}

fn main() {
    let _four = square(2.0);
}
