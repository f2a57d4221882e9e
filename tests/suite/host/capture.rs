//! Tests of capturing a function as CUDA C, compiling it and loading it, and of the JIT cache.

use pitchstone_codegen::toolchain::{nvcc_for_test, nvrtc_for_test};

use super::*;

#[test]
fn the_source_needs_no_device_and_is_what_a_kernel_runs() -> Result<()> {
    let source = Capture::new(saxpy).source()?;
    let kernel = Cuda::new()?.capture(256, saxpy)?;
    assert_eq!((kernel.name(), kernel.threads(), kernel.source()), ("saxpy_kernel", 256, source.as_str()));
    assert_eq!(std::fs::read_to_string(kernel.source_path().unwrap()).unwrap(), source);

    let renamed = Capture::new(saxpy).name("axpy_for_c").threads(96usize).source()?;
    assert!(
        renamed.contains("__global__") && renamed.contains("axpy_for_c_kernel(") && renamed.contains("96"),
        "{renamed}"
    );
    Ok(())
}

#[test]
fn compiling_needs_no_device() -> Result<()> {
    let capture = Capture::new(add).threads(64).arch(" SM_80 ");
    if Cuda::simulator()?.compiler()?.starts_with("none") {
        assert_fails(capture.compile(), ErrorKind::Compiler, "PITCHSTONE_COMPILER");
        return Ok(());
    }
    let compiled = capture.compile()?;
    assert!(
        compiled.ptx().contains(".target sm_80") && compiled.ptx().contains(".entry add"),
        "{}",
        compiled.ptx()
    );
    assert_eq!(std::fs::read_to_string(compiled.source_path()).unwrap(), compiled.source());
    assert!(!compiled.image().is_empty());
    Ok(())
}

#[test]
fn bad_choices_are_refused() -> Result<()> {
    let cuda = Cuda::new()?;
    for threads in [-32, 0, 16, 100, 1056, 1i64 << 32 | 32] {
        assert_fails(cuda.capture(threads, add), ErrorKind::InvalidInput, "a multiple of 32 up to 1024");
    }
    assert_fails(Capture::new(add).arch("hopper").source(), ErrorKind::InvalidInput, "sm_90");
    assert_fails(Capture::new(add).arch("sm_990").load(&cuda), ErrorKind::InvalidInput, "cannot run on");
    let too_wide = kernel_fn!(|xs: [u64; 4100]| Pull::once(xs[0]).push());
    assert_fails(cuda.capture(32, too_wide), ErrorKind::InvalidInput, "use a `Uniform`");
    assert_fails(
        cuda.capture(32, kernel_fn!(|xs: Pull<u8>| xs.compute().push())),
        ErrorKind::Capture,
        "capture.rs",
    );
    Ok(())
}

#[test]
fn the_cache_is_not_stale_after_a_constant_an_option_or_the_compiler_changes() -> Result<()> {
    if nvcc_for_test().and_then(|_| nvrtc_for_test()).is_none() {
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    let open = |compiler| {
        let builder = Cuda::builder().simulator().setting("PITCHSTONE_CACHE", folder.path());
        builder.setting("PITCHSTONE_COMPILER", compiler).build()
    };
    let mut entries = 0;
    let mut compiles = |cuda: &Cuda, amount: u32, threads: u32| -> Result<bool> {
        let kernel = cuda.capture(threads, kernel_fn!(|xs: Pull<u32>| add(amount, xs)))?;
        assert_eq!(kernel.call((&cuda.filled(200, 1)?,))?.copy_out()?, [1 + amount; 200]);
        let now = std::fs::read_dir(folder.path().join("kernels")).unwrap().count();
        Ok(std::mem::replace(&mut entries, now) < now)
    };
    let (nvrtc, nvcc) = (open("nvrtc")?, open("nvcc")?);
    // Find both compilers first, since that also adds entries to the cache.
    assert_ne!(nvrtc.compiler()?, nvcc.compiler()?);
    assert!(compiles(&nvrtc, 1, 32)? && !compiles(&nvrtc, 1, 32)?);
    assert!(compiles(&nvrtc, 2, 32)?, "another constant");
    assert!(compiles(&nvrtc, 2, 64)?, "another option");
    assert!(compiles(&nvcc, 2, 64)?, "another compiler");
    Ok(())
}

#[test]
fn a_kernel_that_is_captured_once_is_told_apart_by_its_key() {
    let cuda = Cuda::new().unwrap();
    let xs = cuda.copy_in(&[10u32]).unwrap();
    for step in [1u32, 2, 1] {
        let add = kernel_fn!(|xs: Pull<u32>| xs.map(|x| x + step).push());
        let out = cuda.capture_once(step, 32, add).unwrap().call((&xs,)).unwrap();
        assert_eq!(out.copy_out().unwrap(), [10 + step]);
        assert!(cuda.capture_once((), 32, add).unwrap_err().to_string().contains("holds host values"));
    }
    assert_eq!(pitchstone::__private::kept_kernels(&cuda).len(), 2);
}
