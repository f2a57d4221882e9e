//! Compares slices, segments and the parts of a `Mutable` with the equivalent operations on Rust's slices.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::{assert_panics, cuda};

#[test]
fn segments_check_their_offsets() -> Result<()> {
    #[kernel]
    fn sums<I: Int>(values: Pull<u32>, offsets: Pull<I>) -> Push<u32> {
        values.segments(offsets).per_warp(|row| row.sum())
    }
    let cuda = cuda();
    let values = cuda.copy_in(&[1, 20, 300])?;
    for optional in [true, false] {
        let sums = Capture::new(sums::<i32>).threads(64).optional_passes(optional).load(&cuda)?;
        let run = |offsets: &[i32]| sums.call((&values, &cuda.copy_in(offsets)?))?.copy_out();
        assert_eq!((run(&[0, 2, 2, 3])?, run(&[1])?, run(&[])?), (vec![21, 0, 300], vec![], vec![]));
        assert_panics(run(&[0, 2, 1]), "slice index starts at 2 but ends at 1");
        assert_panics(run(&[0, 1, 99]), "range end index 99 out of range for slice of length 3");
        assert_panics(run(&[-1, 2]), "offset 0 of `segments` is negative");
    }
    Ok(())
}

#[test]
fn indices_3d_count_as_nested_loops_do() -> Result<()> {
    let cuda = cuda();
    let kernel =
        cuda.capture(64, kernel_fn!(|d: usize, r: usize, c: usize| Pull::indices_3d(d, r, c).push()))?;
    for (depth, rows, cols) in [(2, 3, 50), (4, 0, 2), (1, 1, 1)] {
        let expected =
            (0..depth).flat_map(|d| (0..rows).flat_map(move |r| (0..cols).map(move |c| (d, r, c))));
        assert_eq!(kernel.call((depth, rows, cols))?.copy_out()?, expected.collect::<Vec<_>>());
    }
    assert_panics(kernel.call((1 << 32, 1 << 31, 2)), "more than a `usize` can count");
    Ok(())
}

/// Defines tests in which a kernel must change a vector of 60 elements as the plain Rust after `=>` changes a
/// slice.
macro_rules! changes {
    ($($name:ident: |$m:ident, $n:ident| $device:expr => $host:expr;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            let cuda = cuda();
            let kernel = cuda.capture(64, kernel_fn!(|$m: Mutable<u32>, $n: usize| { $device }))?;
            for $n in [2, 5, 12] {
                let mut $m = random_vec::<u32>(60);
                let mut vector = cuda.copy_in(&$m)?;
                kernel.exec((&mut vector, $n))?;
                $host;
                assert_eq!(vector.copy_out()?, $m);
            }
            Ok(())
        }
    )*};
}

changes! {
    a_thread_swaps_within_its_chunk: |m, n| m.chunks(n + 2).for_each(|c| c.swap(0, c.len() - 1))
        => m.chunks_mut(n + 2).for_each(|c| c.swap(0, c.len() - 1));
    parts_of_parts_add_their_offsets:
        |m, n| m.split_up(n).for_each_warp(|row| row.split_at(1).1.chunks(2).for_each(|pair| pair[0] += 7))
        => m.chunks_mut(n).for_each(|row| row[1..].chunks_mut(2).for_each(|pair| pair[0] += 7));
    a_matrix_is_written_by_row_and_column:
        |m, n| {
            let rows = m.reshape(m.len() / n, n);
            Pull::indices(rows.len()).for_each(|r| { rows[r][r % n] ^= rows[r][0]; rows[r][1] = 3 })
        }
        => m.chunks_mut(n).enumerate().for_each(|(r, row)| { row[r % n] ^= row[0]; row[1] = 3 });
    statements_at_the_grid_may_write_to_different_parts:
        |m, n| { let (a, b) = m.split_at(n); a.update(|_, x| x / 2); b.pull().map(|x| x + 1).push().write_to(b) }
        => m.iter_mut().enumerate().for_each(|(i, x)| *x = if i < n { *x / 2 } else { *x + 1 });
    segments_are_sorted_in_place:
        |m, n| m.segments(Pull::from([0, n, 30, 60])).for_each_block(|row| row.pull().take(64).sort().push().write_to(row))
        => [0..n, n..30, 30..60].into_iter().for_each(|row| m[row].sort());
    a_loop_reads_a_part_as_it_is_then:
        |m, n| m.chunks(n + 2).for_each_warp(|row| { let mut sum = 0; for x in row { sum += x; row[row.len() - 1] = sum } })
        => m.chunks_mut(n + 2).for_each(|row| { let mut sum = 0; for i in 0..row.len() { sum += row[i]; row[row.len() - 1] = sum } });
    ranges_of_a_mutable_are_mutables:
        |m, n| { m[..n].update(|_, x| x / 2); m[n..][1..=2 * n].split_up(2).for_each(|pair| pair.swap(0, 1)) }
        => { m[..n].iter_mut().for_each(|x| *x /= 2); m[n..][1..=2 * n].chunks_mut(2).for_each(|pair| pair.swap(0, 1)) };
    an_atomic_finds_its_row: |m, n| Pull::indices(100).for_each(|i| _ = m.split_up(n)[i % 3].atomic_add(1, 2))
        => (0..100).for_each(|i| m[i % 3 * n + 1] += 2);
}

#[test]
fn a_part_cannot_reach_its_neighbour() -> Result<()> {
    let cuda = cuda();
    let kernel = kernel_fn!(
        |m: Mutable<u32>, at: Pull<[usize; 2]>| at.for_each(|[row, i]| m.split_up(2)[row].swap(0, i))
    );
    let kernel = cuda.capture(32, kernel)?;
    for (at, words) in
        [([0, 2], "the len is 2 but the index is 2"), ([3, 1], "the len is 3 but the index is 3")]
    {
        let mut m = cuda.copy_in(&[1, 2, 3, 4, 5, 6, 7, 8])?;
        let outcome = kernel.exec((&mut m.slice_mut(..6)?, &cuda.copy_in(&[at])?));
        assert_panics(outcome.and_then(|()| m.copy_out()), words);
    }
    Ok(())
}
