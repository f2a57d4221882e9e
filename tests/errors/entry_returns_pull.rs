use pitchstone::prelude::*;

#[kernel]
fn double(xs: Pull<f32>) -> Pull<f32> {
    xs.map(|x| x + x)
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    cuda.capture(256, double)?;
    Ok(())
}
