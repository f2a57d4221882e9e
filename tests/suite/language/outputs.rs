//! Tests of kernels that produce several outputs in one pass, and of side effects that must happen exactly
//! once.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::cuda;

/// Returns the sum and the reverse of each row of three, and counts in `runs` how many rows were processed.
#[kernel]
fn counted(runs: Mutable<u32>, xs: Pull<u32>) -> (Push<u32>, Push<u32>) {
    xs.chunks(3).per_block(|row| {
        runs.atomic_add(0, 1);
        (row.sum(), row.rev())
    })
}

#[test]
fn one_pass_serves_all_the_parts_however_they_are_used() -> Result<()> {
    #[kernel]
    fn wrapped(runs: Mutable<u32>, xs: Pull<u32>) -> (Push<u32>, Push<u32>, Push<u32>) {
        let (sums, rows) = counted(runs, xs);
        let (twice, halves) = sums.map(|x| (2 * x, x / 2)).unzip();
        (rows.rev().take(4), twice.chain(halves), sums)
    }

    #[kernel]
    fn written(runs: Mutable<u32>, xs: Pull<u32>, to: Mutable<u32>) -> Push<u32> {
        let (sums, rows) = counted(runs, xs);
        rows.write_to(to);
        sums
    }
    let cuda = cuda();
    let (xs, mut runs, mut to) = (cuda.copy_in(&[1, 2, 3, 4, 5])?, cuda.vector(1)?, cuda.vector(5)?);
    let (rows, both, sums) = cuda.capture(64, wrapped)?.call((&mut runs, &xs))?;
    assert_eq!(
        [rows.copy_out()?, both.copy_out()?, sums.copy_out()?],
        [&[4, 5, 1, 2][..], &[12, 18, 3, 4], &[6, 9]]
    );
    assert_eq!(runs.copy_out()?, [2]);
    assert_eq!(cuda.capture(64, written)?.call((&mut runs, &xs, &mut to))?.copy_out()?, [6, 9]);
    assert_eq!((to.copy_out()?, runs.copy_out()?), (vec![3, 2, 1, 5, 4], vec![4]));
    let sums = cuda.capture(64, kernel_fn!(|runs: Mutable<u32>, xs: Pull<u32>| counted(runs, xs).0))?;
    assert_eq!((sums.call((&mut runs, &xs))?.copy_out()?, runs.copy_out()?), (vec![6, 9], vec![6]));
    Ok(())
}

#[test]
fn tuples_pass_up_through_the_levels_and_plain_ones_stay_whole() -> Result<()> {
    #[kernel]
    fn nested(runs: Mutable<u32>, xs: Pull<u32>) -> (Push<(u32, u32)>, Push<u32>) {
        xs.chunks(4).per_block(|part| {
            part.chunks(2).per_warp(|pair| {
                runs.atomic_add(0, 1);
                ((pair.first(), pair.last()), pair.map(|x| x * x))
            })
        })
    }
    let cuda = cuda();
    let (xs, mut runs) = (cuda.copy_in(&[1, 2, 3, 4, 5])?, cuda.vector(1)?);
    let (ends, squares) = cuda.capture(64, nested)?.call((&mut runs, &xs))?;
    assert_eq!(ends.copy_out()?, [(1, 2), (3, 4), (5, 5)]);
    assert_eq!((squares.copy_out()?, runs.copy_out()?), (vec![1, 4, 9, 16, 25], vec![3]));

    let carried =
        kernel_fn!(|xs: Pull<u32>| xs.chunks(2).scan_with(0, |sum, c| (sum + c.sum(), (sum, c.rev()))));
    let (before, rows) = cuda.capture(64, carried)?.call((&xs,))?;
    assert_eq!((before.copy_out()?, rows.copy_out()?), (vec![0, 3, 10], vec![2, 1, 4, 3, 5]));
    Ok(())
}

#[test]
fn unzipping_reads_the_input_once() -> Result<()> {
    let cuda = Cuda::simulator()?;
    let kernel = kernel_fn!(|xs: Pull<u32>| xs.map(|x| (x as u8, x / 2, x > 9, x as u64)).push().unzip());
    let (kernel, host) = (cuda.capture(64, kernel)?, random_vec::<u32>(1024));
    let xs = cuda.copy_in(&host)?;
    let ((_, halves, ..), split) = cuda.profile(|| kernel.call((&xs,)))?;
    assert_eq!(halves.copy_out()?, host.iter().map(|x| x / 2).collect::<Vec<_>>());
    let counts = split.__counters();
    assert_eq!(counts.global_bytes, 1024 * (4 + 1 + 4 + 1 + 8));
    Ok(())
}

#[test]
fn one_pass_updates_a_vector_and_reduces_it() -> Result<()> {
    #[kernel]
    fn descend(r: Mutable<u64>, step: Pull<u64>) -> Push<u64> {
        let squares = step.enumerate().map(|(i, step)| {
            r[i] -= step;
            r[i] * r[i]
        });
        squares.grid_sum()
    }
    let cuda = cuda();
    let descend = cuda.capture(64, descend)?;
    for len in [0, 1, 777, 4099] {
        let (host, steps) = (random_vec::<u64>(len), random_vec::<u64>(len));
        let expected: Vec<u64> = host.iter().zip(&steps).map(|(r, step)| r - step).collect();
        let mut r = cuda.copy_in(&host)?;
        let total = descend.call((&mut r, &cuda.copy_in(&steps)?))?.copy_out()?;
        assert_eq!(total, [expected.iter().fold(0, |sum, r| sum + r * r)]);
        assert_eq!(r.copy_out()?, expected);
    }
    Ok(())
}

/// Passes a view with a side effect to each operation that reads a whole array. The view increments `hits`,
/// so each element must grow by exactly 14.
#[kernel]
fn whole_readers(hits: Mutable<u32>, flag: bool) -> u32 {
    let hit = || Pull::from_fn(hits.len(), |i| hits.atomic_add(i, 1));
    let either = hit().push();
    if flag {
        either.for_each(|_, _| {});
    } else {
        _ = either.compute();
    }
    hit().zip(hit()).enumerate().for_each(|_| {});
    hit().scan_with(0, |sum, x| (sum + x, sum)).for_each(|_, _| {});
    hit().scatter(hits.len(), |i, _| i).for_each(|_, _| {});
    hit().sum()
        + hit().map(|x| x as f32).sum() as u32
        + hit().reduce(0, |_, b| b)
        + hit().reduce(0, |a, b| a * 3 + b)
        + hit().scan(0, |a, b| a + b)[0]
        + hit().exclusive_scan(0, |a, b| a + b)[0]
        + hit().sort()[0]
        + hit().sort_by_key(|x| x % 2)[0]
        + hit().fold(0, |a, b| a + b)
}

#[test]
fn each_whole_reader_runs_an_effect_once_for_each_element() -> Result<()> {
    #[kernel]
    fn readers(
        blocks: Mutable<u32>,
        warps: Mutable<u32>,
        threads: Mutable<u32>,
        whole: Mutable<u32>,
        flag: bool,
    ) {
        blocks.chunks(200).for_each_block(|hits| _ = whole_readers(hits, flag));
        warps.split_up(111).for_each_warp(|hits| _ = whole_readers(hits, !flag));
        threads.chunks(2).for_each(|hits| _ = whole_readers(hits, flag));
        let hit = || Pull::from_fn(whole.len(), |i| whole.atomic_add(i, 1));
        hit().for_each_block(|_| {});
        hit().per_warp(|x| Pull::repeat(x, 40)).for_each(|_, _| {});
        hit().grid_scan(0, |a, b| a + b).for_each(|_, _| {});
        hit().grid_reduce(0, |a, b| a * 3 + b).for_each(|_, _| {});
    }
    let cuda = cuda();
    let [mut a, mut b, mut c, mut d] = [(); 4].map(|()| cuda.vector(333).unwrap());
    cuda.capture(64, readers)?.exec((&mut a, &mut b, &mut c, &mut d, true))?;
    for (hits, count) in [(a, 14), (b, 14), (c, 14), (d, 4)] {
        assert_eq!(hits.copy_out()?, [count; 333]);
    }
    Ok(())
}
