//! Checks that the sanitizer reports a race between two items of a parallel loop, even if one thread runs
//! both.
//!
//! The trailing comments in the kernels are markers, by which the tests find the racing lines.

use pitchstone::prelude::*;
use pitchstone::{ErrorKind, Result};
use pitchstone_dsl::KernelFn;

use crate::{assert_has, marked, ways};

/// The signature of a kernel that updates one vector from another. It races only if its first argument is
/// true.
type Signature = fn(bool, Mutable<u32>, Pull<u32>);

const LEN: u32 = 1024;

/// Runs `kernel` on the IR and on PTX, with and without the optional passes, and at several launch shapes.
/// The racy variant must be reported at the line marked `marker`. The other must turn the vector
/// `0..expected.len()` into `expected`.
#[track_caller]
fn check<A>(kernel: impl KernelFn<A, Signature = Signature> + Copy, marker: &str, expected: &[u32]) {
    let (number, line) = marked(include_str!("items.rs"), marker);
    for way in ways() {
        for passes in ["all", "required"] {
            let cuda = way.clone().setting("PITCHSTONE_PASSES", passes).build().unwrap();
            let xs = cuda.copy_in(&Vec::from_iter(0..LEN)).unwrap();
            for (threads, blocks) in [(32, 1), (256, 1), (256, 3)] {
                let kernel = cuda.capture(threads, kernel).unwrap();
                let run = |racy: bool| -> Result<Vec<u32>> {
                    let mut target = cuda.copy_in(&Vec::from_iter(0..expected.len() as u32))?;
                    kernel.with_blocks(blocks).exec((racy, &mut target, &xs))?;
                    target.copy_out()
                };
                let error = run(true).expect_err(marker);
                assert_eq!(error.kind(), ErrorKind::Panic);
                assert_has(&error.to_string(), &["race in", &format!("{}:{number}", file!()), line]);
                assert_eq!(run(false).unwrap(), expected);
            }
        }
    }
}

/// Returns the vector `0..len` after each input element `x` has been added to element `to(x)`.
fn sums(len: u32, to: impl Fn(u32) -> u32) -> Vec<u32> {
    (0..len).map(|at| at + (0..LEN).filter(|&x| to(x) == at).sum::<u32>()).collect()
}

#[test]
fn neighbours_that_one_thread_takes_together() {
    #[kernel]
    fn pairs(racy: bool, out: Mutable<u32>, xs: Pull<u32>) {
        xs.split_up(1024).for_each_block(|row| {
            let sums = Mutable::filled(512, 0u32);
            if racy {
                row.enumerate().for_each(|(i, x)| sums[i / 2] += x); // pairs
            } else {
                row.enumerate().for_each(|(i, x)| _ = sums.atomic_add(i / 2, x));
            }
            sums.pull().enumerate().for_each(|(i, sum)| out[i] += sum);
        })
    }
    check(pairs, "pairs", &sums(512, |x| x / 2));
}

#[test]
fn items_that_are_a_whole_stride_apart() {
    #[kernel]
    fn columns(racy: bool, sums: Mutable<u32>, xs: Pull<u32>) {
        xs.enumerate().for_each(|(i, x)| {
            if racy {
                sums[i % sums.len()] += x; // columns
            } else {
                sums.atomic_add(i % sums.len(), x);
            }
        });
    }
    check(columns, "columns", &sums(256, |x| x % 256));
}

#[test]
fn an_update_that_reads_another_element() {
    #[kernel]
    fn swap(racy: bool, m: Mutable<u32>, _xs: Pull<u32>) {
        m.update(|i, x| x + m[if racy { i ^ 256 } else { i }]); // update
    }
    check(swap, "update", &Vec::from_iter((0..512).map(|x| 2 * x)));
}

#[test]
fn items_of_one_block() {
    #[kernel]
    fn rows(racy: bool, out: Mutable<u32>, xs: Pull<u32>) {
        xs.split_up(64).enumerate().for_each_block(|(row, xs)| {
            let sum = xs.sum();
            out[if racy { row % 3 } else { row }] += sum; // blocks
        })
    }
    check(rows, "blocks", &sums(16, |x| x / 64));
}

#[test]
fn items_of_one_warp() {
    #[kernel]
    fn rows(racy: bool, out: Mutable<u32>, xs: Pull<u32>) {
        xs.split_up(32).enumerate().for_each_warp(|(row, xs)| {
            let sum = xs.sum();
            out[if racy { row % 24 } else { row }] += sum; // warps
        })
    }
    check(rows, "warps", &sums(32, |x| x / 32));
}

#[test]
fn the_iterations_of_one_item_are_in_order() {
    #[kernel]
    fn totals(racy: bool, out: Mutable<u32>, xs: Pull<u32>) {
        xs.split_up(4).enumerate().for_each(|(row, xs)| {
            for k in 0..4 {
                out[if racy { row / 2 } else { 255 - row }] += xs[k]; // loop
            }
        })
    }
    check(totals, "loop", &sums(256, |x| 255 - x / 4));
}
