//! Tests of foreign kernels: CUDA C, PTX and binaries that are loaded with a signature that the user
//! declares.

use pitchstone::interop::{Foreign, ForeignKernel};
use pitchstone_codegen::toolchain::{Arch, nvrtc_for_test};

use crate::*;

const CUDA_C: &str = include_str!("foreign.cu");
pub const RUST_PTX: &str = include_str!("nvptx/kernels.ptx");

type Saxpy = fn(i32, f32, *const f32, *const f32) -> *mut f32;

/// Runs `test` on the simulator and on two versions of the stand-in driver, of which only the newer can
/// report a kernel's parameter sizes.
pub fn everywhere(compiler: &str, test: impl Fn(&Cuda) -> Result<()>) {
    let builder = || builder().setting("PITCHSTONE_COMPILER", compiler);
    test(&builder().simulator().build().unwrap()).unwrap();
    for pose in [Pose::Cuda13, Pose::Cuda12_0] {
        let driver = own_driver(pose);
        test(&builder().driver(driver.path()).device(0).build().unwrap()).unwrap();
        assert_eq!(driver.report().live, [""; 0]);
    }
}

pub fn with_nvcc(test: impl Fn(&Cuda) -> Result<()>) {
    if nvcc_for_test().is_some() {
        everywhere("nvcc", test);
    }
}

/// Runs the `saxpy` in `code` on several blocks and on its own stream, and checks that it is ordered with
/// earlier and later work.
fn check_saxpy(cuda: &Cuda, code: &Foreign) -> Result<()> {
    // SAFETY: `Saxpy` is the kernel's signature, and `n` is the length of every vector.
    let kernel: ForeignKernel<Saxpy> = unsafe { code.load(cuda, "saxpy")? };
    let data: Vec<f32> = (0..600).map(|i| i as f32).collect();
    let (xs, mut ys, mut out) = (cuda.copy_in(&data)?, cuda.filled(600, 0.5f32)?, cuda.vector(600)?);
    cuda.stream()?.run(|| launch!(out <== kernel <> 600 <> 2.0 <> xs <> ys))?;
    ys.fill(9.0)?;
    drop((xs, kernel));
    assert_eq!(out.copy_out()?, Vec::from_iter(data.iter().map(|x| 2.0 * x + 0.5)));
    Ok(())
}

#[test]
fn cuda_c_and_its_binaries_run() {
    let (Some(nvcc), Some(nvrtc)) = (nvcc_for_test(), nvrtc_for_test()) else { return };
    let fat = nvcc.compile("foreign", CUDA_C, Arch::SM_90).unwrap();
    with_nvcc(|cuda| check_saxpy(cuda, &Foreign::cuda_c(CUDA_C)));
    everywhere("none", |cuda| check_saxpy(cuda, &Foreign::binary(&*fat.image).threads(96)));

    let cubin = Foreign::binary(nvrtc.compile("foreign", CUDA_C, Arch::SM_90).unwrap().image);
    let driver = own_driver(Pose::Cuda13);
    let cuda = builder().driver(driver.path()).device(0).build().unwrap();
    check_saxpy(&cuda, &cubin).unwrap();
    check_saxpy(&cuda, &Foreign::ptx(fat.ptx + "\0")).unwrap();
    // SAFETY: neither kernel is launched.
    unsafe {
        assert_error(cubin.load::<fn(i32)>(&cuda, "saxpy"), ErrorKind::InvalidInput, &["[4, 4, 8, 8, 8]"]);
        assert_error(cubin.load::<Saxpy>(&cuda, "absent"), ErrorKind::Driver, &["`absent`", "NOT_FOUND"]);
    }
    assert_error(
        check_saxpy(&Cuda::simulator().unwrap(), &cubin),
        ErrorKind::Unsupported,
        &["--no-compress"],
    );
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Affine {
    shift: u8,
    scale: i32,
    offset: i64,
}

#[test]
fn rustcs_ptx_runs_with_no_compiler() {
    everywhere("none", |cuda| {
        let code = Foreign::ptx(RUST_PTX).threads(2);
        // SAFETY: the signatures match the kernels, and `out` is as long as `xs`.
        let (saxpy, affine) = unsafe {
            let saxpy = code.load::<fn(f32, Pull<f32>, Pull<f32>) -> *mut f32>(cuda, "saxpy")?;
            (saxpy, code.load::<fn(Affine, Pull<i32>) -> Push<i64>>(cuda, "affine")?)
        };
        let (xs, ys) = (cuda.copy_in(&[1.0, 2.0, 3.0])?, cuda.copy_in(&[0.0, 10.0, 20.0, 30.0])?);
        let mut out = cuda.vector::<f32>(3)?;
        launch!(out <== saxpy <> 2.0 <> xs <> ys.slice(1..)?)?;
        assert_eq!(out.copy_out()?, [12.0, 24.0, 36.0]);

        let (by, data) = (Affine { shift: 3, scale: -70_000, offset: 1 << 40 }, [i32::MAX, -5, 0]);
        let (xs, mut out) = (cuda.copy_in(&data)?, cuda.vector::<i64>(3)?);
        let graph = cuda.record(|| launch!(out <== affine <> by <> xs))?;
        drop(affine);
        graph.launch()?;
        assert_eq!(out.copy_out()?, data.map(|x| (i64::from(x) * -70_000 + (1 << 40)) >> 3));
        Ok(())
    });
}

#[test]
fn grids_outputs_and_shared_memory_are_as_asked() {
    with_nvcc(|cuda| {
        let code = || Foreign::cuda_c(CUDA_C);
        // SAFETY: the signatures match the kernels, and each launch below has the lengths that its kernel
        // assumes.
        let (split, places, reverse) = unsafe {
            (
                code().threads(2).load::<fn(Pull<i32>) -> (Push<i32>, *mut i32)>(cuda, "split")?,
                code().threads((3, 2, 2)).load::<fn() -> *mut u32>(cuda, "places")?,
                code().threads(5).shared_bytes(80_000).load::<fn(Mutable<i32>, i32)>(cuda, "reverse")?,
            )
        };
        let (mut xs, mut low, mut high) =
            (cuda.copy_in(&[12, 34, 56, 78, 90])?, cuda.vector(5)?, cuda.vector(5)?);
        exec!(reverse <:> xs <> 20_000)?;
        launch!((low, high) <== (1, split) <> xs)?;
        assert_eq!((low.copy_out()?, high.copy_out()?), (vec![0, 8, 6, 4, 2], vec![9, 7, 5, 3, 1]));

        let mut out = cuda.vector::<u32>(24 * 12)?;
        launch!(out <== ((2, 3, 4), places))?;
        let digits = |sizes: [u32; 3], i: u32| {
            i / (sizes[0] * sizes[1]) * 100 + i / sizes[0] % sizes[1] * 10 + i % sizes[0]
        };
        let expected = (0..24 * 12).map(|i| digits([2, 3, 4], i / 12) * 1000 + digits([3, 2, 2], i % 12));
        assert_eq!(out.copy_out()?, Vec::from_iter(expected));

        let invalid = ErrorKind::InvalidInput;
        assert_error(launch!(out <== places), invalid, &["`places`", "(blocks, kernel)"]);
        assert_error(launch!(out <== ((1, 65536), places)), invalid, &["1 x 65536 blocks"]);
        assert_error(launch!(out <== (0, places)), invalid, &["0 blocks"]);
        assert_error(launch!(out <== (-1, places)), invalid, &["-1 blocks"]);
        let (mut stranger, mut empty) = (Cuda::simulator()?.vector::<i32>(5)?, cuda.vector::<i32>(0)?);
        assert_error(launch!((low, stranger) <== split <> xs), invalid, &["output 2", "another `Cuda`"]);
        exec!(reverse <:> empty <> 0)?;
        exec!((0, reverse) <:> empty <> 0)?;
        cuda.sync()
    });
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Mixed {
    tag: u8,
    steps: [i16; 3],
    weight: f64,
    negate: bool,
}

#[test]
fn structs_uniforms_and_textures_arrive_whole() {
    with_nvcc(|cuda| {
        type Signature = fn(i8, Mixed, Uniform<f32>, Texture<f32>, i16) -> *mut f64;
        // SAFETY: `Signature` matches the kernel, and `out` has an element for each thread.
        let kernel = unsafe { Foreign::cuda_c(CUDA_C).threads(3).load::<Signature>(cuda, "mixed")? };
        let by = Mixed { tag: 200, steps: [-1, 2, -300], weight: 0.25, negate: true };
        let (texels, mut out) = ([1000.0f32, 2000.0, 3000.0], cuda.vector::<f64>(3)?);
        let image = cuda.texture_1d(&texels, Sampler::new())?;
        launch!(out <== kernel <> -7 <> by <> cuda.uniform(0.5f32)? <> image <> -20)?;
        let expected =
            |i: usize| f64::from(texels[i]) - (-7.0 + 200.0 + f64::from(by.steps[i]) * 0.25 + 0.5 - 20.0);
        assert_eq!(out.copy_out()?, [0, 1, 2].map(expected));
        Ok(())
    });
}

#[test]
fn an_empty_slice_is_not_null() {
    with_nvcc(|cuda| {
        // SAFETY: the signature matches the kernel, and `out` has one element.
        let kernel = unsafe {
            Foreign::cuda_c(CUDA_C).threads(1).load::<fn(Pull<i32>) -> *mut bool>(cuda, "is_null")?
        };
        let mut out = cuda.filled(1, true)?;
        launch!(out <== kernel <> cuda.vector::<i32>(0)?)?;
        assert_eq!(out.copy_out()?, [false]);
        Ok(())
    });
}

#[test]
fn a_panic_of_ours_spreads_through_a_foreign_kernel() {
    with_nvcc(|cuda| {
        let spoilt = cuda.capture(64, gather)?.call((&cuda.filled(3, 1.0)?, &cuda.copy_in(&[7])?))?;
        // SAFETY: `Saxpy` is the kernel's signature, and `n` is the length of every vector.
        let kernel: ForeignKernel<Saxpy> = unsafe { Foreign::cuda_c(CUDA_C).load(cuda, "saxpy")? };
        let mut out = cuda.vector::<f32>(1)?;
        launch!(out <== kernel <> 1 <> 1.0 <> spoilt <> spoilt)?;
        assert!(cuda.sync().is_err());
        assert_error(out.copy_out(), ErrorKind::Panic, &[BAD_INDEX]);
        Ok(())
    });
}

#[derive(Clone, Copy, Element)]
struct Loose {
    shift: u8,
    scale: i32,
    offset: i64,
}

#[test]
fn a_wrong_signature_name_or_shape_is_refused_at_loading() {
    everywhere("none", |cuda| {
        let (code, invalid) = (|| Foreign::ptx(RUST_PTX), ErrorKind::InvalidInput);
        macro_rules! refused {
            ($code:expr, $name:literal, $signature:ty, $($part:literal),+) => {
                // SAFETY: the kernel is never launched.
                assert_error(unsafe { $code.load::<$signature>(cuda, $name) }, invalid, &[$name, $($part),+])
            };
        }
        refused!(code(), "saxpy", fn(f64, Pull<f32>, Pull<f32>) -> *mut f32, "[4, 16, 16, 8]", "argument 1");
        refused!(code(), "saxpy", fn(f32, Pull<f32>, *const f32) -> *mut f32, "argument 3");
        refused!(code(), "saxpy", fn(f32, Pull<f32>, Pull<f32>) -> Push<f32>, "output 1");
        refused!(code(), "saxpy", fn(f32, Pull<f32>, Pull<f32>), "left over");
        refused!(code(), "affine", fn(Loose, Pull<i32>) -> Push<i64>, "Loose", "repr(C)");
        refused!(code(), "affine", fn(Affine, Pull<(i16, i16)>) -> Push<i64>, "(i16, i16)", "repr(C)");
        refused!(code(), "sax", fn(), r#"["affine", "saxpy"]"#);
        refused!(code().threads(0), "saxpy", fn(), "0 threads");
        refused!(code().threads((64, 32)), "saxpy", fn(), "64 x 32 threads");
        refused!(code().shared_bytes(1 << 20), "saxpy", fn(), "1048576 bytes of shared memory");
        refused!(Foreign::ptx(CUDA_C), "saxpy", fn(), "not PTX");
        refused!(Foreign::binary(RUST_PTX), "saxpy", fn(), "neither a cubin");
        refused!(Foreign::binary([]), "saxpy", fn(), "neither a cubin");
        // SAFETY: the kernel is never launched.
        assert_error(
            unsafe { Foreign::cuda_c(CUDA_C).load::<fn()>(cuda, "saxpy") },
            ErrorKind::Compiler,
            &["none"],
        );
        Ok(())
    });
}

#[test]
fn bad_cuda_c_and_a_binary_that_is_cut_short_are_refused() {
    let (Some(nvcc), Some(nvrtc)) = (nvcc_for_test(), nvrtc_for_test()) else { return };
    let driver = own_driver(Pose::Cuda13);
    let cuda = builder().driver(driver.path()).device(0).build().unwrap();
    // SAFETY: nothing is launched, and `load` checks a binary's length before the driver reads it.
    let load = |code: Foreign, name| unsafe { code.load::<fn(*mut i32)>(&cuda, name) };
    assert_eq!(load(Foreign::cuda_c(CUDA_C), "_Z7mangledPi").unwrap().name(), "_Z7mangledPi");
    let broken = Foreign::cuda_c("__global__ void f() { undeclared(); }");
    assert_error(load(broken, "f"), ErrorKind::Compiler, &["undeclared"]);
    for compiler in [nvcc, nvrtc] {
        let image = compiler.compile("foreign", CUDA_C, Arch::SM_90).unwrap().image;
        for len in [4, 15, image.len() / 2, image.len() - 1] {
            assert_error(
                load(Foreign::binary(&image[..len]), "places"),
                ErrorKind::InvalidInput,
                &["cut short"],
            );
        }
    }
}
