//! Tests of ahead-of-time bundles, which are loaded on a `Cuda` that cannot use any compiler. `cargo xtask
//! test bundle` also tests building one in a build script.

use pitchstone::algorithms;
use pitchstone::aot::{Bundle, BundleBuilder};
use pitchstone_codegen::toolchain::nvrtc_for_test;

use crate::*;

fn start(archs: &[&str]) -> BundleBuilder {
    Bundle::builder(archs.iter().copied()).setting("PITCHSTONE_COMPILER", "nvcc")
}

/// Loads a bundle from its bytes, as another process would.
fn shipped(bytes: &[u8]) -> Result<Bundle> {
    // SAFETY: the bytes are a genuine bundle, or a corrupted one that fails its checksum.
    unsafe { Bundle::from_bytes(bytes.to_vec()) }
}

/// Returns a builder on which even looking for a compiler is an error.
fn bare() -> CudaBuilder {
    builder().setting("PITCHSTONE_COMPILER", "there is none").setting("PITCHSTONE_PASSES", "required")
}

fn bare_gpu(driver: &StandIn) -> CudaBuilder {
    bare().driver(driver.path()).device(0)
}

fn check(bundle: &Bundle, cuda: &Cuda) -> Result<Option<Resources>> {
    assert!(cuda.compiler().is_err());
    let (saxpy, gather) = (bundle.load(cuda, 64, saxpy)?, bundle.load(cuda, 64, gather)?);
    let (xs, mut out) = (cuda.copy_in(&[1.0, 2.0, 3.0])?, cuda.vector::<f32>(3)?);
    launch!(out <== saxpy <> 2.0 <> xs <> xs)?;
    assert_eq!(gather.call((&out, &cuda.copy_in(&[2, 0])?))?.copy_out()?, [9.0, 3.0]);
    assert_error(saxpy.call((1.0, &xs, xs.slice(1..)?)), ErrorKind::InvalidInput, &["3", "2"]);
    let panicked = gather.call((&xs, &cuda.copy_in(&[7])?))?.copy_out();
    assert_error(panicked, ErrorKind::Panic, &[BAD_INDEX, &gather_line()]);
    assert_eq!(saxpy.source_path(), None);
    Ok(saxpy.resources())
}

#[test]
fn kernels_and_their_panics_come_from_either_compilers_bundle() -> Result<()> {
    let (Some(_), Some(_)) = (nvcc_for_test(), nvrtc_for_test()) else { return Ok(()) };
    let driver = own_driver(Pose::Cuda13);
    for compiler in ["nvcc", "nvrtc"] {
        // The device is sm_90. Without code for that, it uses the PTX for sm_80, whose register count is
        // unknown.
        for (archs, is_native) in
            [(&["sm_80", "sm_90", "SM_90", "sm_100"][..], true), (&["sm_80", "sm_100"], false)]
        {
            let builder = start(archs).setting("PITCHSTONE_COMPILER", compiler);
            let bundle = shipped(builder.kernel(64, saxpy)?.kernel(64, gather)?.build()?.as_bytes())?;
            for cuda in [bare_gpu(&driver).build()?, bare().simulator().build()?] {
                assert_eq!(check(&bundle, &cuda)?.is_some(), is_native, "{compiler} {archs:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_cuda_with_bundles_runs_libraries_and_never_compiles() -> Result<()> {
    let Some(_) = nvcc_for_test() else { return Ok(()) };
    let work = |cuda: &Cuda| {
        let mut keys = cuda.copy_in(&[9u32, 4, 7, 1])?;
        algorithms::sort(&mut keys)?;
        Ok((algorithms::sum(&keys)?, keys.copy_out()?))
    };
    let library = start(&["sm_90"]).captures(|cuda| work(cuda).map(drop))?.build()?;
    let own = start(&["sm_90"]).kernel(64, saxpy)?.build()?;
    let driver = own_driver(Pose::Cuda13);
    let cuda = bare_gpu(&driver).bundle(&library).bundle(&own).build()?;
    assert_eq!(work(&cuda)?, (21, vec![1, 4, 7, 9]));
    // This takes other kernels than the short sort did.
    let mut long = cuda.copy_in(&Vec::from_iter((0..6000u32).rev()))?;
    algorithms::sort(&mut long)?;
    assert!(long.copy_out()?.into_iter().eq(0..6000));
    cuda.capture(64, saxpy)?;

    let with_nvcc = builder().simulator().bundle(&own).build()?;
    assert_error(
        with_nvcc.capture(64, gather),
        ErrorKind::InvalidInput,
        &["`gather_kernel`", "only [saxpy_kernel]"],
    );
    Ok(())
}

#[test]
fn a_short_input_collects_the_kernels_for_every_length() -> Result<()> {
    let work = |cuda: &Cuda, len: usize| {
        let mut xs = cuda.copy_in(&random_vec::<u32>(len))?;
        algorithms::argmin(&xs)?;
        algorithms::top_k(&xs, 1)?;
        algorithms::histogram(&cuda.vector::<u32>(len)?, 300)?;
        algorithms::segmented_sort(&mut xs, &cuda.copy_in(&[0, len])?)?;
        algorithms::sort_by(&mut xs, kernel_fn!(|a: &u32, b: &u32| b.cmp(a)))?;
        // 133 tiles are more than an H100 has multiprocessors.
        let rows = if len > 5000 { 133 * 128 } else { 1 };
        algorithms::matmul(&cuda.vector(rows)?, &cuda.vector(1)?, rows, 1, 1).map(drop)
    };
    // The builder's `Debug` lists its kernels, each once.
    let short = start(&["sm_90"]).captures(|cuda| work(cuda, 2))?;
    let all =
        short.clone().captures(|cuda| [0, 6000, 12_000].into_iter().try_for_each(|len| work(cuda, len)))?;
    assert_eq!(format!("{all:?}"), format!("{short:?}"));
    Ok(())
}

/// Defines one version of a kernel and its element type, as different releases of a crate might have them.
macro_rules! version {
    ($module:ident, { $($fields:tt)* }, $factor:literal) => {
        mod $module {
            use pitchstone::prelude::*;

            #[derive(Clone, Copy, Element)]
            #[repr(C)]
            pub struct Item { $($fields)* }

            #[kernel]
            pub fn weigh(items: Pull<Item>) -> Push<f32> {
                items.map(|item| item.weight * $factor + item.count as f32).push()
            }
        }
    };
}

version!(built, { count: u32, weight: f32 }, 2.0);
version!(moved, { count: u32, weight: f32 }, 2.0);
version!(retyped, { count: i32, weight: f32 }, 2.0);
version!(reordered, { weight: f32, count: u32 }, 2.0);
version!(edited, { count: u32, weight: f32 }, 3.0);

#[test]
fn other_types_layouts_threads_or_code_are_refused() -> Result<()> {
    let Some(_) = nvcc_for_test() else { return Ok(()) };
    let (bundle, cuda) = (start(&["sm_90"]).kernel(64, built::weigh)?.build()?, bare().simulator().build()?);
    bundle.load(&cuda, 64, moved::weigh)?;
    let (invalid, theirs) =
        (ErrorKind::InvalidInput, "`fn(Pull<{u32 at 0, f32 at 4, 8 bytes}>) -> Push<f32>`");
    assert_error(bundle.load(&cuda, 64, retyped::weigh), invalid, &["i32 at 0", theirs]);
    assert_error(bundle.load(&cuda, 64, reordered::weigh), invalid, &["f32 at 0, u32 at 4", theirs]);
    assert_error(bundle.load(&cuda, 128, built::weigh), invalid, &["blocks of 64 threads, not 128"]);
    assert_error(bundle.load(&cuda, 64, edited::weigh), invalid, &["other code"]);
    Ok(())
}

#[test]
fn damage_anywhere_is_noticed() -> Result<()> {
    let Some(_) = nvcc_for_test() else { return Ok(()) };
    let bundle = start(&["sm_90"]).kernel(64, saxpy)?.build()?;
    let (bytes, magic) = (bundle.as_bytes(), "Pitchstone bundle\n".len());
    for at in (0..80).step_by(3).chain((80..bytes.len()).step_by(bytes.len() / 20)).chain([bytes.len() - 1]) {
        let (mut flipped, said) = (bytes.to_vec(), if at < magic { "not a bundle" } else { "damaged" });
        flipped[at] ^= 1;
        assert_error(shipped(&flipped), ErrorKind::InvalidInput, &[said]);
        assert_error(shipped(&bytes[..at]), ErrorKind::InvalidInput, &[said]);
    }
    assert_error(shipped(&[bytes, b"\n"].concat()), ErrorKind::InvalidInput, &["damaged"]);
    Ok(())
}

#[test]
fn a_device_or_driver_that_cannot_run_it_is_told_what_to_do() -> Result<()> {
    let Some(_) = nvcc_for_test() else { return Ok(()) };
    let bundle = start(&["sm_100"]).kernel(64, saxpy)?.build()?;
    let (new, old) = (own_driver(Pose::Cuda13), own_driver(Pose::Cuda12_4));
    let load = |driver| bundle.load(&bare_gpu(driver).build()?, 64, saxpy);
    assert_error(load(&new), ErrorKind::Unsupported, &["for sm_100", "add \"sm_90\""]);
    assert_error(load(&old), ErrorKind::Unsupported, &["CUDA 13", "CUDA 12.4", "update the driver"]);
    Ok(())
}

#[test]
fn a_bundle_that_cannot_be_built_says_why() -> Result<()> {
    let build = |archs: &[&str]| start(archs).kernel(64, saxpy)?.build();
    assert_error(build(&[]), ErrorKind::InvalidInput, &["at least one architecture"]);
    assert_error(start(&["sm_90"]).build(), ErrorKind::InvalidInput, &["one kernel"]);
    assert_error(build(&["hopper"]), ErrorKind::InvalidInput, &["hopper"]);
    assert_error(start(&["sm_90"]).kernel(33, saxpy), ErrorKind::InvalidInput, &["33 threads"]);
    let turned_off = start(&["sm_90"]).setting("PITCHSTONE_COMPILER", "none").kernel(64, saxpy)?.build();
    assert_error(turned_off, ErrorKind::Compiler, &["PITCHSTONE_COMPILER"]);
    let Some(_) = nvcc_for_test() else { return Ok(()) };
    assert_error(build(&["sm_990"]), ErrorKind::Compiler, &["does not know sm_990"]);
    assert_error(build(&["sm_90"])?.embed("../kernels"), ErrorKind::InvalidInput, &["plain word"]);
    Ok(())
}
