use gpu::prelude::*;

#[derive(Clone, Copy, Element)]
struct Line {
    slope: f32,
}

#[kernel]
fn saxpy(line: Line, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| line.slope * x + y).push()
}

fn main() -> gpu::Result<()> {
    let cuda = Cuda::new()?;
    let saxpy = cuda.capture(256, saxpy)?;
    let halve = cuda.capture(256, kernel_fn!(|m: Mutable<f32>| m.update(|_, x| x * comptime!(0.5f32))))?;
    let (xs, ys) = (cuda.copy_in(&[1.0, 2.0])?, cuda.copy_in(&[10.0, 20.0])?);
    let (line, mut out) = (Line { slope: 2.0 }, cuda.vector::<f32>(2)?);
    launch!(out <== saxpy <> line <> xs <> ys)?;
    exec!(halve <:> out)?;
    assert_eq!(out.copy_out()?, [6.0, 12.0]);
    Ok(())
}
