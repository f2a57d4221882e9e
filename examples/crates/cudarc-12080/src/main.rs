//! One Pitchstone kernel in a program that has its own cudarc, with the bindings of CUDA 12.8.

use cudarc::driver::{CudaContext, sys};
use pitchstone::interop;
use pitchstone::prelude::*;

#[kernel]
fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| a * x + y).push()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    assert_eq!(sys::CUDA_VERSION, 12080);
    let stream = CudaContext::new(0)?.new_stream()?;
    let (xs, ys) = (stream.clone_htod(&[1.0f32, 2.0])?, stream.clone_htod(&[10.0f32, 20.0])?);
    let mut out = stream.alloc_zeros::<f32>(2)?;

    let cuda = Cuda::from_cudarc(&stream)?;
    let saxpy = cuda.capture(256, saxpy)?;
    launch!(out <== saxpy <> 2.0 <> xs <> ys)?;
    assert_eq!(stream.clone_dtoh(&out)?, [12.0, 24.0]);

    let ours: CUDAVector<f32> = saxpy.call((-1.0, &xs, &out))?;
    let values = interop::lend(&ours, &stream, |slice| stream.clone_dtoh(slice))??;
    println!("{values:?}, from {} memory", ours.pool().kind());
    assert_eq!(values, [11.0, 22.0]);
    Ok(())
}
