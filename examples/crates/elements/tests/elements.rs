//! Checks the features `num-complex`, `mint` and `ndarray` against those crates' own results on the host.

use ndarray::{Array2, Array3, arr0, arr1, s};
use num_complex::{Complex, Complex32};
use pitchstone::interop::ndarray::{copy_from, copy_in, copy_out, copy_to};
use pitchstone::prelude::*;
use pitchstone::{ErrorKind, Result};

/// Returns every pair of complex numbers whose parts are edge cases.
fn pairs() -> Vec<(Complex32, Complex32)> {
    let parts = [0.0, -0.0, 1.0, -2.5, 0.3, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    let numbers: Vec<_> = parts.iter().flat_map(|&re| parts.map(|im| Complex::new(re, im))).collect();
    numbers.iter().flat_map(|&z| numbers.iter().map(move |&w| (z, w))).collect()
}

/// Compares a function of two numbers with the host's, part by part. A zero must have the host's sign.
macro_rules! compare {
    ($function:ident, $tolerance:expr) => {{
        let (cuda, pairs) = (Cuda::new()?, pairs());
        let kernel =
            kernel_fn!(|pairs: Pull<(Complex32, Complex32)>| pairs.map(|(z, w)| $function(z, w)).push());
        let found = cuda.capture(64, kernel)?.call((&cuda.copy_in(&pairs)?,))?.copy_out()?;
        for ((z, w), ours) in pairs.into_iter().zip(found) {
            for (index, (ours, theirs)) in ours.into_iter().zip($function(z, w)).enumerate() {
                let is_near =
                    |a: f32, b: f32| b != 0.0 && b.is_finite() && (a - b).abs() < $tolerance * theirs.norm();
                let agree =
                    |a: f32, b: f32| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan() || is_near(a, b);
                assert!(
                    agree(ours.re, theirs.re) && agree(ours.im, theirs.im),
                    "{index} of {z}, {w}: {ours:?}, {theirs:?}"
                );
            }
        }
        Ok(())
    }};
}

#[kernel(host)]
fn arithmetic(z: Complex32, w: Complex32) -> [Complex32; 24] {
    let (x, mut assigned) = (w.re, z);
    assigned += w;
    assigned *= w;
    assigned -= x;
    assigned /= &w;
    assigned /= 3.0;
    [
        z + w,
        z - w,
        z * w,
        z / w,
        z + x,
        z - x,
        z * x,
        z / x,
        x + z,
        x - z,
        2.0 * z,
        x / z,
        -z.conj(),
        z.inv(),
        z.scale(x) + w.unscale(2.0),
        assigned,
        z.powu(5),
        z.powi(if x > 0.5 {
            0
        } else if x > 0.0 {
            1
        } else {
            -6
        }),
        Complex::new(z.norm_sqr(), z.l1_norm()) * Complex::i(),
        Complex { re: (z == w) as u8 as f32, im: (z.is_nan() as u8 + 2 * z.is_finite() as u8) as f32 },
        [z, w].iter().sum(),
        [z, w].into_iter().product(),
        z + Complex32::I,
        match z {
            Complex { re: 1.0, im } => Complex32::new(im, 0.0),
            _ => w,
        },
    ]
}

#[test]
fn complex_arithmetic_has_the_hosts_bits() -> Result<()> {
    compare!(arithmetic, 0.0)
}

#[kernel(host)]
fn functions(z: Complex32, w: Complex32) -> [Complex32; 10] {
    let (length, angle) = z.to_polar();
    let from_polar = Complex::from_polar(w.re, w.im);
    [
        z.exp(),
        z.ln(),
        z.sqrt(),
        z.powf(w.re),
        z.powc(w),
        z.sin(),
        z.cos(),
        Complex::new(length, angle),
        from_polar,
        Complex::cis(z.re),
    ]
}

#[test]
fn complex_functions_are_near_the_hosts_and_agree_at_zeros_and_infinities() -> Result<()> {
    compare!(functions, 1e-5)
}

#[test]
fn complex_integers_are_summed_and_a_division_by_zero_panics() -> Result<()> {
    let (cuda, data): (_, Vec<_>) = (Cuda::new()?, (0..1000).map(|n| Complex::new(n, 7 - 2 * n)).collect());
    let zs = cuda.copy_in(&data)?;
    let quotients = kernel_fn!(|zs: Pull<Complex<i32>>, by: Complex<i32>| zs.map(|z| z / by).grid_sum());
    let (quotients, by) = (cuda.capture(64, quotients)?, Complex::new(2, -1));
    assert_eq!(quotients.call((&zs, by))?.copy_out()?, [data.iter().map(|z| z / by).sum()]);
    let error =
        quotients.call((&zs, Complex::new(0, 0))).and_then(|sum| sum.copy_out()).unwrap_err().to_string();
    assert!(error.contains("divide by zero") && error.contains(file!()), "{error}");
    let add = kernel_fn!(|total: Mutable<Complex<i32>>, zs: Pull<Complex<i32>>| zs.chunks(64).for_each_warp(
        |part| {
            total.atomic_add(0, part.sum());
        }
    ));
    let mut total = cuda.vector::<Complex<i32>>(1)?;
    cuda.capture(64, add)?.exec((&mut total, &zs))?;
    assert_eq!(total.copy_out()?, [data.iter().sum::<Complex<i32>>()]);
    assert_eq!(zs.cast::<i32>()?.peek(2..4)?, [1, 5]);
    Ok(())
}

#[test]
fn a_function_of_the_users_is_not_taken_for_a_constructor() {
    fn cis(angle: f32) -> Complex32 {
        Complex::new(angle, angle)
    }
    let error = Capture::new(kernel_fn!(|xs: Pull<f32>| xs.map(|x| cis(x)).push())).source().unwrap_err();
    assert!(error.to_string().contains("is a host function"), "{error}");
}

#[test]
fn each_type_of_mints_is_copied_whole_by_a_kernel() -> Result<()> {
    fn check<T: Element + PartialEq + std::fmt::Debug>(from: impl Fn(&[f32]) -> T) -> Result<()> {
        let (cuda, numbers): (_, Vec<_>) = (Cuda::new()?, (0..32).map(|n| n as f32).collect());
        let data = [from(&numbers), from(&numbers[16..])];
        let reverse = cuda.capture(32, kernel_fn!(|xs: Pull<T>| xs.rev().push()))?;
        assert_eq!(reverse.call((&cuda.copy_in(&data)?,))?.copy_out()?, [data[1], data[0]]);
        Ok(())
    }
    macro_rules! check {
        ($($($Type:ident)* = $len:literal;)*) => {
            $($(check(|numbers| mint::$Type::from(<[f32; $len]>::try_from(&numbers[..$len]).unwrap()))?;)*)*
        };
    }
    check! {
        Vector2 Point2 = 2;
        Vector3 Point3 = 3;
        Vector4 Quaternion RowMatrix2 ColumnMatrix2 = 4;
        RowMatrix2x3 RowMatrix3x2 ColumnMatrix2x3 ColumnMatrix3x2 = 6;
        RowMatrix2x4 RowMatrix4x2 ColumnMatrix2x4 ColumnMatrix4x2 = 8;
        RowMatrix3 ColumnMatrix3 = 9;
        RowMatrix3x4 RowMatrix4x3 ColumnMatrix3x4 ColumnMatrix4x3 = 12;
        RowMatrix4 ColumnMatrix4 = 16;
    }
    Ok(())
}

#[test]
fn arrays_of_any_layout_are_copied_in_row_major_order() -> Result<()> {
    let (cuda, cube) = (Cuda::new()?, Array3::from_shape_fn((2, 3, 4), |(i, j, k)| 100 * i + 10 * j + k));
    let row = arr1(&[1, 2]);
    let views = [
        cube.view(),
        cube.t(),
        cube.slice(s![..;-1, 1.., ..;2]),
        cube.slice(s![.., ..0, ..]),
        row.broadcast((2, 2, 2)).unwrap(),
    ];
    for view in views {
        let mut xs = copy_in(&cuda, &view)?;
        assert!(xs.copy_out()?.iter().eq(&view) && copy_out(&xs, view.raw_dim())? == view);
        xs.fill(0)?;
        copy_from(&mut xs, &view)?;
        let (mut plain, mut reversed) = (Array3::zeros(view.raw_dim()), Array3::zeros(view.t().raw_dim()));
        copy_to(&xs, &mut plain)?;
        copy_to(&xs, &mut reversed.view_mut().reversed_axes())?;
        assert!(plain == view && reversed.t() == view);
    }
    Ok(())
}

#[test]
fn a_shape_that_does_not_fit_is_refused_and_nothing_is_written() -> Result<()> {
    let (cuda, mut array) = (Cuda::new()?, Array2::<u32>::ones((2, 3)));
    let mut xs = cuda.vector::<u32>(5)?;
    let refusals = [
        copy_out(&xs, (2, 3)).map(drop),
        copy_out(&xs, (usize::MAX, 3)).map(drop),
        copy_from(&mut xs, &array),
        copy_to(&xs, &mut array),
    ];
    assert!(
        refusals.iter().all(|it| it.as_ref().is_err_and(|error| error.to_string().contains("shape"))),
        "{refusals:?}"
    );
    assert!(array.sum() == 6 && xs.copy_out()? == [0; 5]);
    let huge = copy_in(&cuda, &arr0(1u32).broadcast((1 << 30, 1 << 30)).unwrap());
    assert_eq!(huge.unwrap_err().kind(), ErrorKind::OutOfMemory);
    Ok(())
}
