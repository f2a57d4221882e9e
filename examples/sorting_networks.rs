//! Obsidian's sorting networks: bitonic, tsort and vsort in one block, then a sort of many chunks.

use pitchstone::prelude::*;

/// One block sorts 2^K keys.
const K: u32 = 8;
const CHUNK: usize = 1 << K;

/// Applies one column of a sorting network, with a thread for each comparator.
///
/// Each index is paired with the index that has bits `i..=i + j` flipped, and the lower of the two gets the
/// lesser key. So `j = 0` pairs keys that are 2^i apart (Obsidian's "interleave"), and `i = 0` pairs mirror
/// images in groups of 2^(j+1) (its "vee").
#[kernel]
fn ilv_vee<T: Num>(xs: Pull<T>, i: u32, j: u32) -> Push<T> {
    Push::from_fn(xs.len(), |out| {
        Pull::indices(xs.len() / 2).for_each(|t| {
            let low = t + (t >> (i + j) << (i + j));
            let high = low ^ (((2 << j) - 1) << i);
            out.write(low, xs[low].min(xs[high]));
            out.write(high, xs[low].max(xs[high]));
        });
    })
}

/// Sorts each bitonic group of 2^m keys: one that rises and then falls, or is a rotation of such a group.
#[kernel]
fn bmerge<T: Num>(xs: Pull<T>, m: u32) -> Pull<T> {
    if m == 0 { xs } else { bmerge(ilv_vee(xs, m - 1, 0).compute(), m - 1) }
}

/// Sorts each group of 2^m keys: sorts its halves, reads the second backwards, and merges.
#[kernel]
fn bitonic<T: Num>(xs: Pull<T>, m: u32) -> Pull<T> {
    if m == 0 {
        return xs;
    }
    let half = 1 << (m - 1);
    let up_and_down = Pull::from_fn(xs.len(), |p| if p & half == 0 { p } else { p ^ (half - 1) });
    bmerge(bitonic(xs, m - 1).gather(up_and_down), m)
}

/// Sorts as [`bitonic`] does, but a mirrored column replaces the reversal, so no thread tests its index.
#[kernel]
fn tsort<T: Num>(xs: Pull<T>, m: u32) -> Pull<T> {
    if m == 0 { xs } else { bmerge(ilv_vee(tsort(xs, m - 1), 0, m - 1).compute(), m - 1) }
}

/// Sorts 2^k keys by merging interleaved sequences, with as many columns as `tsort`.
#[kernel]
fn vsort<T: Num>(mut xs: Pull<T>, k: u32) -> Pull<T> {
    #[unroll]
    for a in 1..=k {
        #[unroll]
        for b in 1..=a {
            xs = ilv_vee(xs, k - a, a - b).compute();
        }
    }
    xs
}

/// Sorts each chunk separately. `rung` chooses the network at capture, so the kernel has only one arm of the
/// `match`.
#[kernel]
fn sort_chunks(xs: Pull<i32>, #[comptime] rung: u32) -> Push<i32> {
    xs.split_up(CHUNK).per_block(|chunk| match rung {
        1 => bitonic(chunk, K),
        2 => tsort(chunk, K),
        3 => vsort(chunk, K),
        // The library's sort, which a real program would use.
        _ => chunk.sort(),
    })
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let mut host = random_vec::<i32>(16 * CHUNK);
    let xs = cuda.copy_in(&host)?;

    host.chunks_mut(CHUNK).for_each(<[i32]>::sort);
    for (rung, name) in (1u32..).zip(["bitonic", "tsort", "vsort", "sort"]) {
        let sort = cuda.capture(128, kernel_fn!(|xs: Pull<i32>| sort_chunks(xs, rung)))?;
        assert_eq!(sort.call((&xs,))?.copy_out()?, host, "{name}");
        println!("{name}: sorted chunks of {CHUNK}");
    }

    // This is `tsort` across the whole array. A column that reaches beyond one chunk becomes a launch of the
    // same `ilv_vee`, run at the grid.
    let column = cuda.capture(128, ilv_vee::<i32>)?;
    let sort =
        cuda.capture(128, kernel_fn!(|xs: Pull<i32>| xs.split_up(CHUNK).per_block(|c| tsort(c, K))))?;
    let merge =
        cuda.capture(128, kernel_fn!(|xs: Pull<i32>| xs.split_up(CHUNK).per_block(|c| bmerge(c, K))))?;
    let mut xs = sort.call((&xs,))?;
    for m in K..host.len().ilog2() {
        xs = column.call((&xs, 0, m))?;
        for i in (K..m).rev() {
            xs = column.call((&xs, i, 0))?;
        }
        xs = merge.call((&xs,))?;
    }
    host.sort();
    assert_eq!(xs.copy_out()?, host);
    println!("large: sorted {} keys", host.len());
    Ok(())
}
