//! Checks that the host arithmetic in an exported C++ launcher matches Rust's. The launcher computes lengths
//! on the host, and the kernel trusts them.

use std::ffi::c_void;

use libloading::Library;

use super::*;

/// Defines a kernel whose output length is a hash of many results, and a plain Rust function that computes
/// the same length.
macro_rules! lengths {
    ($kernel:ident, $plain:ident, |$a:ident, $b:ident: $T:ty| [$($result:expr),* $(,)?]) => {
        #[kernel]
        fn $kernel($a: $T, $b: $T) -> Push<u8> {
            let len = 0u64;
            $(let len = (len.rotate_left(5) ^ ($result) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);)*
            Pull::repeat(0u8, (len >> 8) as usize).push()
        }

        fn $plain($a: $T, $b: $T) -> usize {
            let mix = |len: u64, result: u64| (len.rotate_left(5) ^ result).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            ([$(($result) as u64),*].into_iter().fold(0, mix) >> 8) as usize
        }
    };
}

macro_rules! integers {
    ($($kernel:ident $plain:ident $T:ty;)*) => {$(
        lengths!($kernel, $plain, |a, b: $T| [
            a + b, a - b, a * b, a.wrapping_div(b | 1), a.wrapping_rem(b | 1), a.wrapping_neg(), !a, a & b, a ^ b,
            a.wrapping_shl(b as u32), a.wrapping_shr(b as u32), a.min(b), a.max(b), a < b, a <= b, a == b, a != b,
            a.count_ones(), a.leading_zeros(), a.trailing_zeros(), a.reverse_bits(), a.saturating_mul(b),
            a.overflowing_mul(b).1, (a as f32).to_bits(), (a as f64).to_bits(), a as i8, a as u16,
        ]);
    )*};
}

macro_rules! floats {
    ($($kernel:ident $plain:ident $T:ty;)*) => {$(
        // NaN bit patterns are unspecified, so each float is cast to an integer, which maps NaN to zero, or
        // cannot be NaN.
        lengths!($kernel, $plain, |a, b: $T| [
            ((a + b) * 1e6) as i64, (a - b) as i32, (a * b + 0.1) as u64, (a / b * 1e9) as i64, (a % b * 1e6) as i64,
            (a.mul_add(b, -(a * b)) * 1e20) as i64, (-a) as u8, a as i16, a as u32, (a.abs().sqrt() * 1e9) as u64,
            a.floor() as i64, a.ceil() as i64, a.trunc() as i64, a.round() as i64, a.round_ties_even() as i64,
            a.min(b) as i64, a.max(b) as i64, a.copysign(b.max(-1.0)) as i64, a < b, a <= b, a == b, a != b,
            (a.max(-1e30) as f32).to_bits(), f16::from_f32(a.max(-1e30) as f32).to_f32().to_bits(),
            bf16::from_f32(a.max(-1e30) as f32).to_f32().to_bits(),
        ]);
    )*};
}

integers! { of_i8 plain_i8 i8; of_u16 plain_u16 u16; of_i32 plain_i32 i32; of_i64 plain_i64 i64; of_u64 plain_u64 u64; }
floats! { of_f32 plain_f32 f32; of_f64 plain_f64 f64; }

fn compare<T: Copy + std::fmt::Debug>(library: &Library, name: &str, values: &[T], plain: fn(T, T) -> usize) {
    // SAFETY: the exported header declares the function with this signature.
    let lengths =
        unsafe { library.get::<extern "C" fn(T, T, &mut usize, *mut c_void) -> u32>(name) }.unwrap();
    for (a, b) in values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))) {
        let mut len = 0;
        assert_eq!(
            (lengths(a, b, &mut len, std::ptr::null_mut()), len),
            (0, plain(a, b)),
            "{name}({a:?}, {b:?})"
        );
    }
}

#[test]
fn a_launchers_arithmetic_is_rusts() -> Result<()> {
    let Some(nvcc) = nvcc_for_test() else { return Ok(()) };
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let export =
        Export::new("k")?.kernel("i8", 32, of_i8)?.kernel("u16", 32, of_u16)?.kernel("i32", 32, of_i32)?;
    let export = export.kernel("i64", 32, of_i64)?.kernel("u64", 32, of_u64)?;
    export.kernel("f32", 32, of_f32)?.kernel("f64", 32, of_f64)?.write(&folder)?;
    let libraries = nvcc.path().unwrap().with_file_name("../lib");
    // `-march=native` lets the host compiler use FMA instructions, so any unwanted contraction shows up.
    let options = ["-O2", "-Xcompiler=-march=native", "-shared", "k.cu", "-o", "k.so", "-L"];
    run(folder.path(), compile(&nvcc).args(options).arg(libraries));
    // SAFETY: the library's initialisers only register its kernels. It is never unloaded, since it contains
    // the CUDA runtime.
    let library = &*Box::leak(Box::new(unsafe { Library::new(folder.path().join("k.so")) }.unwrap()));

    let edges = [7, 15, 31, 32, 63].into_iter().flat_map(|bit| [1i64 << bit, (1i64 << bit).wrapping_sub(1)]);
    let whole: Vec<i64> =
        edges.chain([0, 1, -1, 2, -7, 100, 0x1234_5678_9abc_def1, -0x0fed_cba9_8765_4321]).collect();
    let real =
        [0.0, 0.5, -1.5, 2.5, 0.1, 1.0 / 3.0, 255.9, -70_000.7, 4.3e9, -1e19, 1e-40, f64::INFINITY, f64::NAN];
    macro_rules! compare {
        ($values:ident: $($T:ident $plain:ident)*) => {$(
            let values: Vec<$T> = $values.iter().map(|&value| value as $T).collect();
            compare(library, concat!("k_", stringify!($T), "_lengths"), &values, $plain);
        )*};
    }
    compare!(whole: i8 plain_i8 u16 plain_u16 i32 plain_i32 i64 plain_i64 u64 plain_u64);
    compare!(real: f32 plain_f32 f64 plain_f64);
    Ok(())
}
