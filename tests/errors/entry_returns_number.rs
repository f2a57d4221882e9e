use pitchstone::prelude::*;

#[kernel]
fn first(xs: Pull<f32>) -> f32 {
    xs[0]
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    cuda.capture(256, first)?;
    Ok(())
}
