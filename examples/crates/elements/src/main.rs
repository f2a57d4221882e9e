//! Other crates' types in kernels: a Fourier transform of num-complex's numbers in ndarray's arrays, and
//! glam's vectors by way of mint.

use std::f64::consts::TAU;

use mint::{ColumnMatrix3, Vector3};
use ndarray::Array2;
use num_complex::Complex64;
use pitchstone::interop::ndarray::{copy_in, copy_out};
use pitchstone::prelude::*;

/// Computes the discrete Fourier transform of each row.
#[kernel]
fn transform(xs: Pull<Complex64>, width: usize) -> Push<Complex64> {
    let term = |k: usize, n: usize, x: Complex64| x * Complex64::cis(-TAU * (k * n) as f64 / width as f64);
    xs.split_up(width).per_block(|row| {
        Pull::indices(width).map(|k| (0..width).map(|n| term(k, n, row[n])).sum::<Complex64>())
    })
}

#[kernel]
fn rotate(by: ColumnMatrix3<f32>, points: Pull<Vector3<f32>>) -> Push<Vector3<f32>> {
    let apply = |p: Vector3<f32>| Vector3 {
        x: by.x.x * p.x + by.y.x * p.y + by.z.x * p.z,
        y: by.x.y * p.x + by.y.y * p.y + by.z.y * p.z,
        z: by.x.z * p.x + by.y.z * p.y + by.z.z * p.z,
    };
    points.map(apply).push()
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;

    // Row k is a wave of frequency k, so its transform is a spike at k.
    let waves = Array2::from_shape_fn((3, 8), |(k, n)| Complex64::cis(TAU * (k * n) as f64 / 8.0));
    let spectra = cuda.capture(32, transform)?.call((&copy_in(&cuda, &waves)?, waves.ncols()))?;
    let spectra = copy_out(&spectra, waves.dim())?;
    assert!(spectra.indexed_iter().all(|((k, n), z)| (z - if k == n { 8.0 } else { 0.0 }).norm() < 1e-12));
    println!("{:.1}", spectra.mapv(Complex64::norm));

    let (by, points) = (glam::Mat3::from_rotation_z(1.0), [glam::vec3(1.0, 2.0, 3.0), glam::Vec3::X]);
    let rotated = cuda
        .capture(32, rotate)?
        .call((ColumnMatrix3::from(by), &cuda.copy_in(&points.map(Vector3::from))?))?;
    for (ours, point) in rotated.copy_out()?.into_iter().zip(points) {
        assert!(glam::Vec3::from(ours).abs_diff_eq(by * point, 1e-6));
        println!("{point} -> {ours:?}");
    }
    Ok(())
}
