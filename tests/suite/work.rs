//! Pins upper bounds on the work that the algorithms do, as the simulator counts it.
//!
//! The limits on instructions and shared-memory wavefronts are at most 1.25 times the baseline's counts in
//! `cargo xtask bench` at 2^22 elements. They apply to nvcc's PTX, so they are checked only in a run with
//! nvcc.

use pitchstone::__private::kept_kernels;
use pitchstone::Result;
use pitchstone::algorithms::*;
use pitchstone::prelude::*;
use pitchstone_codegen::toolchain::{Arch, program_sass_for_test};

use crate::sass::loop_around;

const LEN: usize = 1 << 17;

/// Upper bounds on one algorithm's work. `calls` counts launches and memsets.
struct Limits {
    calls: u64,
    /// Bytes read (and, below, written) as a multiple of the input's size. A sector counts once for each
    /// launch.
    read: f64,
    written: f64,
    /// Instructions (and, below, shared-memory wavefronts) for each input element.
    instructions: f64,
    wavefronts: f64,
    registers: u32,
}

/// Profiles `run` on a device copy of `host`, asserts that it stays within `limits`, and returns the profile.
#[track_caller]
fn within<T: Element, R>(limits: Limits, host: &[T], run: impl Fn(&CUDAVector<T>) -> Result<R>) -> Profile {
    let cuda = Cuda::simulator().unwrap();
    let xs = cuda.copy_in(host).unwrap();
    // Profile the second call, since the first also clears the stream's scratch memory.
    let (_, profile) = run(&xs).and_then(|_| cuda.profile(|| run(&xs))).unwrap();
    let [read, written] =
        [profile.bytes_read(), profile.bytes_written()].map(|n| n as f64 / size_of_val(host) as f64);
    assert!(profile.launches() + profile.memsets() <= limits.calls, "{profile}");
    assert!((1.0..=limits.read).contains(&read) && written <= limits.written, "{profile}");

    if cuda.compiler().unwrap().starts_with("nvcc 13.0") {
        let counts = profile.__counters();
        let [instructions, wavefronts] =
            [counts.instructions, counts.wavefronts].map(|n| n as f64 / host.len() as f64);
        assert!(
            instructions <= limits.instructions && wavefronts <= limits.wavefronts,
            "{instructions}, {wavefronts}"
        );
        for used in kept_kernels(&cuda).into_iter().map(|(_, used)| used.unwrap()) {
            assert!(used.spill_bytes == 0 && used.registers <= limits.registers, "{used:?}");
        }
    }
    profile
}

#[track_caller]
fn assert_reads_are_wide(profile: &Profile) {
    assert!(profile.__counters().wide_bytes as f64 >= 0.999 * (profile.bytes_read() as f64), "{profile}");
}

#[test]
fn saxpy() {
    let saxpy = kernel_fn!(|a: f32, xs: Pull<f32>, ys: Pull<f32>| xs.zip_with(ys, |x, y| a * x + y).push());
    // The input holds both vectors, so each output element counts as two input elements.
    let limits =
        Limits { calls: 1, read: 1.0, written: 0.5, instructions: 0.127, wavefronts: 0.0, registers: 32 };
    let profile = within(limits, &random_vec::<f32>(LEN), |both| {
        let saxpy = both.cuda().capture_once((), 256, saxpy)?;
        saxpy.call((2.0, both.slice(..LEN / 2)?, both.slice(LEN / 2..)?))
    });
    assert_eq!(profile.__counters().wide_bytes, 6 * LEN as u64);
}

#[test]
fn a_sum() {
    let limits = Limits {
        calls: 1,
        read: 1.001,
        written: 0.001,
        instructions: 0.22,
        wavefronts: 0.0037,
        registers: 32,
    };
    assert_reads_are_wide(&within(limits, &random_vec::<f32>(LEN), sum));
}

#[test]
fn a_scan() {
    let limits =
        Limits { calls: 2, read: 1.005, written: 1.005, instructions: 0.41, wavefronts: 0.02, registers: 56 };
    within(limits, &random_vec::<u32>(LEN), inclusive_sum);
}

#[test]
fn a_softmax() {
    let softmax = kernel_fn!(|xs: Pull<f32>| xs.split_up(1024).per_warp(|row| {
        let row = row.compute();
        let peak = row.reduce_unordered(f32::NEG_INFINITY, |a, b| a.max(b));
        let weights = row.map(|x| (x - peak).exp()).compute();
        let total = weights.sum();
        weights.map(|weight| weight / total)
    }));
    let limits =
        Limits { calls: 1, read: 1.0, written: 1.0, instructions: 0.624, wavefronts: 0.0, registers: 56 };
    within(limits, &random_vec::<f32>(LEN / 8), |xs| xs.cuda().capture_once((), 128, softmax)?.call((xs,)));
}

#[test]
fn a_filter_that_keeps_half() {
    let limits =
        Limits { calls: 2, read: 1.005, written: 0.505, instructions: 0.85, wavefronts: 0.07, registers: 48 };
    let below = kernel_fn!(|x: u32, limit: u32| x < limit);
    within(limits, &[0u32, 1].repeat(LEN / 2), |xs| filter_with(xs, 1, below));
}

#[test]
fn a_histogram() {
    let limits =
        Limits { calls: 2, read: 1.0, written: 0.0, instructions: 0.2, wavefronts: 0.105, registers: 40 };
    // Use a long input. A shorter one is spread over more blocks than it needs, to fill the GPU.
    let profile = within(limits, &random_vec::<u8>(32 * LEN), |xs| histogram(xs, 256));
    assert_eq!(profile.__counters().load_sectors, LEN as u64);
}

#[test]
fn a_sort() {
    // With more than 80 registers, only one block would fit a multiprocessor.
    let limits =
        Limits { calls: 6, read: 5.15, written: 4.15, instructions: 13.5, wavefronts: 2.25, registers: 80 };
    within(limits, &random_vec::<u32>(LEN), |xs| sort_into(xs, &mut xs.cuda().unfilled(LEN)?));
}

#[test]
fn a_transpose() {
    let limits =
        Limits { calls: 1, read: 1.0, written: 1.0, instructions: 0.7, wavefronts: 0.0625, registers: 32 };
    assert_eq!(within(limits, &random_vec::<f32>(LEN), |xs| transpose(xs, 256, 512)).bank_conflicts(), 0);
}

#[test]
fn the_inner_loop_of_a_large_product_is_nearly_all_multiply_adds() {
    let cuda = Cuda::simulator().unwrap();
    // With `k = 0` there is little to simulate, and `n` gives every multiprocessor a tile.
    let nothing = cuda.vector(0).unwrap();
    matmul(&nothing, &nothing, 1, 128 * 132, 0).unwrap();
    let (program, used) = &kept_kernels(&cuda)[0];
    let Some(sass) = program_sass_for_test(program, Arch::SM_90) else { return };
    assert!(used.is_none_or(|used| used.registers <= 128), "two blocks do not fit a multiprocessor");
    // Ignore the basic blocks with scalar loads, which only a tile at an edge executes.
    let inner = loop_around(&sass, "FFMA");
    let is_taken =
        |block: &&[&str]| block.iter().all(|text| !text.contains("LDG") || text.contains("LDG.E.128"));
    let taken: Vec<_> =
        inner.split_inclusive(|text| text.contains("BRA")).filter(is_taken).flatten().collect();
    let count = |name: &str| taken.iter().filter(|text| text.contains(name)).count();
    let steps = count("FFMA") / (8 * 64);
    assert_eq!([count("LDG.E.128"), count("BAR."), count("STL") + count("LDL")], [2 * steps, steps, 0]);
    assert!(count("FFMA") as f64 >= 0.8 * taken.len() as f64, "{} instructions", taken.len());
}

#[test]
fn a_scan_of_wide_elements_has_no_fence() {
    let cuda = Cuda::simulator().unwrap();
    inclusive_sum(&cuda.filled(1, 1u128).unwrap()).unwrap();
    let Some(sass) = program_sass_for_test(&kept_kernels(&cuda)[0].0, Arch::SM_90) else { return };
    assert!(sass.contains("NANOSLEEP") && !sass.contains("MEMBAR") && !sass.contains("CCTL"));
}

/// Limits on launches and sectors. These counts are the same on the IR, so the tests need no compiler.
mod by_sectors {
    use super::*;

    /// Asserts that `run` makes at most `calls` launches and memsets, and requests at most `sectors` times as
    /// many sectors as `LEN` words occupy. Returns the profile.
    #[track_caller]
    fn costs<R>(cuda: &Cuda, (calls, sectors): (u64, f64), run: impl Fn() -> Result<R>) -> Profile {
        let (_, profile) = run().and_then(|_| cuda.profile(run)).unwrap();
        let asked = profile.sectors() as f64 / (LEN / 8) as f64;
        assert!(profile.launches() + profile.memsets() <= calls && asked <= sectors, "{asked}: {profile}");
        profile
    }

    fn blocks(profile: &Profile) -> u32 {
        profile.__launches().next().unwrap().blocks
    }

    #[test]
    fn the_algorithms_of_one_pass_read_and_write_once() {
        let (cuda, add) = (Cuda::simulator().unwrap(), kernel_fn!(|a: u32, b: u32| a + b));
        let keys: Vec<u32> = (0..LEN as u32).map(|i| i / 8).collect();
        let offsets: Vec<u32> = (0..=LEN as u32).step_by(256).collect();
        let [xs, keys, offsets] = [random_vec(LEN), keys, offsets].map(|host| cuda.copy_in(&host).unwrap());
        costs(&cuda, (1, 1.05), || argmin(&xs));
        costs(&cuda, (2, 1.7), || filter(&xs, kernel_fn!(|x: u32| x % 2 == 1)));
        costs(&cuda, (2, 1.25), || unique(&keys));
        costs(&cuda, (2, 2.4), || reduce_by_key(&keys, &xs, 0, add));
        costs(&cuda, (2, 3.1), || scan_by_key(&keys, &xs, 0, add));
        costs(&cuda, (2, 1.4), || segmented_reduce(&xs, &offsets, 0, add));
        costs(&cuda, (2, 4.8), || merge(&keys, &keys));
        let bytes = xs.cast::<u8>().unwrap();
        costs(&cuda, (1, 2.2), || transpose(&bytes, 512, LEN / 128));
    }

    #[test]
    fn a_short_sort_is_one_launch() {
        let cuda = Cuda::simulator().unwrap();
        // CUB also sorts up to this many pairs in one launch.
        let [mut keys, mut values] = [(); 2].map(|()| cuda.copy_in(&random_vec::<u32>(4864)).unwrap());
        let ((), profile) = cuda.profile(|| sort_pairs(&mut keys, &mut values)).unwrap();
        assert_eq!((profile.launches(), profile.memsets()), (1, 0));
    }

    #[test]
    fn small_inputs_have_a_block_for_most_multiprocessors() {
        let cuda = Cuda::simulator().unwrap();
        let keys = cuda.filled(LEN, 5u32).unwrap();
        assert!(blocks(&costs(&cuda, (2, 1.0), || histogram(&keys, 4000))) >= 128);
        assert!(blocks(&costs(&cuda, (6, 12.0), || sort_into(&keys, &mut cuda.unfilled(LEN)?))) >= 128);
        let nothing = cuda.vector(0).unwrap();
        assert_eq!(blocks(&costs(&cuda, (1, 8.0), || matmul(&nothing, &nothing, 1024, 1024, 0))), 256);
    }
}
