//! Measures the host's overhead for a launch and for allocating a vector, against a driver that does nothing.
//!
//! `cargo bench --bench launch` checks the counts, and times our launch beside cudarc's. `cargo test` checks
//! only the counts. Both need a CUDA compiler, since a driver takes only compiled kernels.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::error::Error;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use libloading::Library;
use pitchstone::algorithms::{filter_into, reduce_into, scan_into};
use pitchstone::prelude::*;
use pitchstone_codegen::toolchain::{leave_out, nvcc_for_test};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Sum = Kernel<fn(Pull<u32>) -> Push<u32>>;

const LEN: usize = 1 << 20;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    static HEAP_BYTES: Cell<usize> = const { Cell::new(0) };
}

/// An allocator that counts each thread's allocations and live bytes.
struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        HEAP_BYTES.set(HEAP_BYTES.get().wrapping_add(layout.size()));
        // SAFETY: the caller upholds `GlobalAlloc`'s contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.set(HEAP_BYTES.get().wrapping_sub(layout.size()));
        // SAFETY: the caller upholds `GlobalAlloc`'s contract.
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        HEAP_BYTES.set(HEAP_BYTES.get().wrapping_sub(layout.size()).wrapping_add(size));
        // SAFETY: the caller upholds `GlobalAlloc`'s contract.
        unsafe { System.realloc(pointer, layout, size) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The library that is built from `null_driver.rs`.
struct NullDriver {
    path: PathBuf,
    library: Library,
}

impl NullDriver {
    /// Builds the driver in `folder`, and loads it. Its SONAME is `libcuda.so`, so cudarc finds it already
    /// loaded.
    fn build(folder: &Path) -> Result<NullDriver> {
        let (source, path) = (folder.join("null_driver.rs"), folder.join("libcuda.so"));
        std::fs::write(&source, include_str!("null_driver.rs"))?;
        let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.args([
            "--edition=2024",
            "--crate-type=cdylib",
            "-O",
            "-Clink-arg=-Wl,-soname,libcuda.so",
            "-o",
        ]);
        assert!(rustc.args([&path, &source]).status()?.success(), "the null driver did not compile");
        // SAFETY: the library has no initialisers.
        Ok(NullDriver { library: unsafe { Library::new(&path)? }, path })
    }

    fn variable(&self, name: &str) -> &AtomicU64 {
        // SAFETY: each of its variables is an `AtomicU64`.
        unsafe { &**self.library.get::<*const AtomicU64>(name).expect("the null driver has it") }
    }

    fn count(&self, name: &str) -> u64 {
        self.variable(name).load(Relaxed)
    }

    fn open(&self, version: u64, memory: PoolKind) -> Result<Cuda> {
        self.variable("VERSION").store(version, Relaxed);
        let builder = Cuda::builder().device(0).driver(&self.path).memory(memory);
        Ok(builder.setting("PITCHSTONE_COMPILER", "nvcc").build()?)
    }
}

#[kernel]
fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| a * x + y).push()
}

/// A kernel that can panic and needs scratch memory, so that its launch takes the runtime's costliest path.
#[kernel]
fn gather_counting(xs: Pull<f32>, indices: Pull<usize>) -> Push<(f32, u32)> {
    let tickets = Mutable::filled(1, 0u32);
    indices.map(|i| xs[i]).per_thread(|x| (x, tickets.atomic_add(0, 1)))
}

fn launches_do_not_allocate(driver: &NullDriver, rounds: u64) -> Result<()> {
    let cuda = driver.open(13000, PoolKind::Managed)?;
    let (saxpy, gather) = (cuda.capture(256, saxpy)?, cuda.capture(256, gather_counting)?);
    let (xs, indices, mut ys) = (cuda.vector(LEN)?, cuda.vector(LEN)?, cuda.vector(LEN)?);
    let (mut out, other) = (cuda.vector(LEN)?, cuda.stream()?);
    let mut round = || {
        launch!(ys <== saxpy <> 2.0 <> xs <> xs)?;
        other.run(|| launch!(out <== gather <> ys <> indices))
    };
    round()?;
    let (launches, allocations) = (driver.count("LAUNCHES"), ALLOCATIONS.get());
    (0..rounds).try_for_each(|_| round())?;
    assert_eq!(ALLOCATIONS.get() - allocations, 0, "a launch allocated");
    assert_eq!(driver.count("LAUNCHES") - launches, 2 * rounds);
    println!("{} launches on two streams: no heap allocation", 2 * rounds);
    Ok(())
}

/// Checks that a reduction's scratch memory, which the kernel resets itself, is zeroed again only after a
/// launch that may have panicked and has not been waited for.
fn reductions_fill_only_after_a_possible_panic(driver: &NullDriver) -> Result<()> {
    let cuda = driver.open(13000, PoolKind::Device)?;
    let safe = cuda.capture(256, kernel_fn!(|xs: Pull<u32>| xs.grid_sum()))?;
    let risky = cuda.capture(256, kernel_fn!(|xs: Pull<u32>| xs.map(|x| 100 / x).grid_sum()))?;
    let (xs, mut total) = (cuda.vector(LEN)?, cuda.vector(1)?);
    let mut fills = |kernel: &Sum| {
        let before = driver.count("FILLS");
        kernel.launch((&xs,), &mut total).map(|()| driver.count("FILLS") - before)
    };
    let queued = [fills(&safe)?, fills(&safe)?, fills(&risky)?, fills(&safe)?, fills(&risky)?];
    cuda.sync()?;
    assert_eq!((queued, fills(&safe)?), ([1, 0, 0, 1, 0], 0));
    println!("a reduction is one launch and no fill, unless the one before it may have panicked");
    Ok(())
}

fn vectors_neither_wait_nor_leak(driver: &NullDriver, cycles: usize) -> Result<()> {
    for (version, memory) in
        [(13000, PoolKind::Managed), (13000, PoolKind::Device), (12040, PoolKind::Managed)]
    {
        let cuda = driver.open(version, memory)?;
        let (mut kept, other) = (cuda.vector::<u32>(1)?, cuda.stream()?);
        let mut cycle = |index: usize| {
            let vector = cuda.vector::<u32>(1000 + index % 64 * 1000)?;
            other.run(|| kept.copy_from_async(&vector.slice(..1)?))
        };
        (0..64).try_for_each(&mut cycle)?;
        let state = || {
            cuda.pool()
                .stats()
                .map(|stats| (driver.count("WAITS"), driver.count("LIVE"), HEAP_BYTES.get(), stats))
        };
        let before = state()?;
        (0..cycles).try_for_each(cycle)?;
        assert_eq!(state()?, before, "waits, live allocations, heap bytes and the pool's statistics");
        let pool = if cuda.pool().is_native() { "the driver's" } else { "our own" };
        println!("{cycles} vectors from {pool} {memory} pool: no wait, and no growth on host or device");
    }
    Ok(())
}

/// Returns the time of one call of each contender in nanoseconds, as the best of several interleaved rounds.
fn best_times<const N: usize>(mut contenders: [&mut dyn FnMut() -> Result<()>; N]) -> Result<[f64; N]> {
    const CALLS: u32 = 20_000;
    let mut best = [f64::INFINITY; N];
    for _ in 0..100 {
        for (contender, best) in contenders.iter_mut().zip(&mut best) {
            let start = Instant::now();
            (0..CALLS).try_for_each(|_| contender())?;
            *best = best.min(start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS));
        }
    }
    Ok(best)
}

/// Returns a closure that launches saxpy through cudarc. cudarc orders work across streams only once a stream
/// has been made, so `makes_stream` changes its cost.
fn cudarc_launch(makes_stream: bool) -> Result<impl FnMut() -> Result<()>> {
    let context = CudaContext::new(0)?;
    let stream = if makes_stream { context.new_stream()? } else { context.default_stream() };
    let function = context.load_module(cudarc::nvrtc::Ptx::from_src(""))?.load_function("saxpy")?;
    let (xs, ys) = (stream.alloc_zeros::<f32>(LEN)?, stream.alloc_zeros::<f32>(LEN)?);
    let mut out = stream.alloc_zeros::<f32>(LEN)?;
    Ok(move || {
        let (a, len, mut launch) = (black_box(2.0f32), xs.len(), stream.launch_builder(&function));
        launch.arg(&a).arg(&xs).arg(&ys).arg(&mut out).arg(&len);
        // SAFETY: the driver runs nothing.
        unsafe { launch.launch(LaunchConfig::for_num_elems(len as u32))? };
        Ok(())
    })
}

fn time_launches(driver: &NullDriver) -> Result<()> {
    let cuda = driver.open(13000, PoolKind::Managed)?;
    let (saxpy, _second_stream) = (cuda.capture(256, saxpy)?, cuda.stream()?);
    let (xs, ys, mut out) = (cuda.vector(LEN)?, cuda.vector(LEN)?, cuda.vector(LEN)?);
    let mut ours = || Ok(launch!(out <== saxpy <> black_box(2.0) <> xs <> ys)?);
    let mut vector = || Ok(black_box(cuda.vector::<f32>(LEN)).map(drop)?);
    let [ours, alone, tracked, vector] =
        best_times([&mut ours, &mut cudarc_launch(false)?, &mut cudarc_launch(true)?, &mut vector])?;
    println!("our launch                      {ours:6.1} ns");
    println!("cudarc's, default stream only   {alone:6.1} ns   ours takes {:.2} of this", ours / alone);
    println!("cudarc's, once it has a stream  {tracked:6.1} ns   ours takes {:.2} of this", ours / tracked);
    println!("a vector, zeroed and dropped    {vector:6.1} ns");
    Ok(())
}

/// Times the algorithms that take a closure, which they must record at every call.
fn time_algorithms(driver: &NullDriver) -> Result<()> {
    let cuda = driver.open(13000, PoolKind::Managed)?;
    let (xs, limit) = (cuda.vector::<u32>(LEN)?, black_box(9));
    let (larger, below) = (kernel_fn!(|a: u32, b: u32| a.max(b)), kernel_fn!(|x: u32| x < limit));
    let (mut total, mut scanned, mut kept, mut count) =
        (cuda.vector(1)?, cuda.vector(LEN)?, cuda.vector(LEN)?, cuda.vector(1)?);
    let times = best_times([
        &mut || Ok(reduce_into(&xs, 0, larger, &mut total)?),
        &mut || Ok(scan_into(&xs, 0, larger, &mut scanned)?),
        &mut || Ok(filter_into(&xs, below, &mut kept, &mut count)?),
    ])?;
    for (name, time) in ["reduce_into", "scan_into", "filter_into"].into_iter().zip(times) {
        println!("{name:31} {time:6.1} ns   the target is 5,000");
    }
    Ok(())
}

fn main() -> Result<()> {
    let has = |flag: &str| std::env::args().any(|arg| arg == flag);
    if has("--list") || nvcc_for_test().is_none() {
        return Ok(());
    }
    if !cfg!(target_os = "linux") {
        leave_out("Linux");
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let (driver, is_bench) = (NullDriver::build(folder.path())?, has("--bench"));
    launches_do_not_allocate(&driver, if is_bench { 500_000 } else { 3000 })?;
    reductions_fill_only_after_a_possible_panic(&driver)?;
    vectors_neither_wait_nor_leak(&driver, if is_bench { 1_000_000 } else { 10_000 })?;
    if is_bench { time_launches(&driver).and_then(|()| time_algorithms(&driver)) } else { Ok(()) }
}
