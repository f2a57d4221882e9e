//! Obsidian's study of a block reduction, in seven versions called red1 to red7. Each version, or *rung* of
//! the ladder, changes one thing.

use pitchstone::prelude::*;

/// How many elements one block reduces.
const CHUNK: usize = 256;

/// Combines neighbours, and stores every round. Only this version keeps the order, so its `op` need not
/// commute.
#[kernel]
fn red1<T: Element>(xs: Pull<T>, op: impl Fn(T, T) -> T) -> T {
    let (evens, odds) = xs.even_odds();
    if xs.len() == 1 { xs[0] } else { red1(evens.zip_with(odds, op).compute(), op) }
}

/// Combines the halves, so that neighbouring threads read neighbouring words.
#[kernel]
fn red2<T: Element>(xs: Pull<T>, op: impl Fn(T, T) -> T) -> T {
    let (low, high) = xs.halve();
    if xs.len() == 1 { xs[0] } else { red2(low.zip_with(high, op).compute(), op) }
}

/// Combines the halves as [`red2`] does, but does not store the last round.
#[kernel]
fn red3<T: Element>(xs: Pull<T>, op: impl Fn(T, T) -> T) -> T {
    let (low, high) = xs.halve();
    if xs.len() == 2 { op(xs[0], xs[1]) } else { red3(low.zip_with(high, op).compute(), op) }
}

/// Folds each run in one thread, and then reduces the results with [`red3`]. red4 to red7 differ only in how
/// they cut a chunk into runs.
#[kernel]
fn runs_first<T: Element>(runs: Pull<Pull<T>>, op: impl Fn(T, T) -> T) -> T {
    red3(runs.map(|run| run.skip(1).fold(run[0], op)).compute(), op)
}

/// Sums each chunk. `rung` is known at capture, so the kernel has only one arm of the `match`.
#[kernel]
fn sums(xs: Pull<u32>, #[comptime] rung: u32) -> Push<u32> {
    let add = |a: u32, b: u32| a + b;
    xs.split_up(CHUNK).per_block(|chunk| match rung {
        1 => red1(chunk, add),
        2 => red2(chunk, add),
        3 => red3(chunk, add),
        // A thread takes eight neighbours, so a warp's loads are not coalesced.
        4 => runs_first(chunk.split_up(8), add),
        // A thread takes a strided run, so a warp's loads are coalesced.
        5 => runs_first(chunk.coalesce(8), add),
        6 => runs_first(chunk.coalesce(16), add),
        7 => runs_first(chunk.coalesce(32), add),
        // The library's reduction, which a real program would use.
        _ => chunk.sum(),
    })
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let host = random_vec::<u32>(CHUNK * CHUNK);
    let sum = |xs: &[u32]| xs.iter().fold(0u32, |a, b| a.wrapping_add(*b));
    let xs = cuda.copy_in(&host)?;

    for (rung, name) in (1u32..).zip(["red1", "red2", "red3", "red4", "red5", "red6", "red7", "sum"]) {
        let sums = cuda.capture(64, kernel_fn!(|xs: Pull<u32>| sums(xs, rung)))?;
        let partial = sums.call((&xs,))?;
        assert_eq!(partial.copy_out()?, host.chunks(CHUNK).map(sum).collect::<Vec<_>>(), "{name}");

        // A second launch reduces the results of the blocks.
        let total = sums.call((&partial,))?.copy_out()?;
        assert_eq!(total, [sum(&host)], "{name}");
        println!("{name}: {} numbers sum to {}", host.len(), total[0]);
    }
    Ok(())
}
