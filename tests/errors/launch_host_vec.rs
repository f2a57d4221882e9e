use pitchstone::prelude::*;

#[kernel]
fn scale(a: f32, xs: Pull<f32>) -> Push<f32> {
    xs.map(|x| a * x).push()
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let scale = cuda.capture(256, scale)?;
    let (xs, mut out) = (vec![1.0f32; 8], cuda.vector::<f32>(8)?);
    launch!(out <== scale <> 2.0 <> xs)?;
    Ok(())
}
