//! The smallest whole program: capture a kernel, launch it, and compare with plain Rust.

use pitchstone::prelude::*;

#[kernel]
fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| a * x + y).push()
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let saxpy = cuda.capture(256, saxpy)?;
    println!("device:   {}", cuda.properties().name);
    println!("compiler: {}", cuda.compiler()?);
    match saxpy.source_path() {
        Some(path) => println!("CUDA C:   {}", path.display()),
        None => println!("CUDA C:   not written, since no folder would take it"),
    }

    let (x, y) = (random_vec::<f32>(1 << 20), random_vec::<f32>(1 << 20));
    let (xs, ys) = (cuda.copy_in(&x)?, cuda.copy_in(&y)?);
    let mut out = cuda.vector::<f32>(xs.len())?;
    launch!(out <== saxpy <> 2.0 <> xs <> ys)?;

    let expected: Vec<f32> = x.iter().zip(&y).map(|(x, y)| 2.0 * x + y).collect();
    assert!(out.copy_out()? == expected, "the kernel disagrees with plain Rust");
    println!("all {} results equal plain Rust's", expected.len());
    Ok(())
}
