use pitchstone::prelude::*;

#[kernel]
fn flip(xs: Push<f32>) -> Push<f32> {
    xs.rev()
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    cuda.capture(256, flip)?;
    Ok(())
}
