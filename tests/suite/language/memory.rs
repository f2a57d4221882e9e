//! Tests of `Mutable`, atomics, statement order, panics and printing.

use std::env;
use std::process::Command;

use pitchstone::prelude::*;

use super::{assert_panics, cuda, run};

#[test]
fn every_atomic_applies_once_for_each_element() {
    #[kernel]
    fn gather<T: Num>(totals: Mutable<T>, x: T) {
        totals.atomic_add(0, x);
        totals.atomic_sub(1, x);
        totals.atomic_min(2, x);
        totals.atomic_max(3, x);
        totals.atomic_add(4, totals.atomic_swap(5, x));
        let mut seen = totals.atomic_load(6, Relaxed);
        loop {
            let found = totals.atomic_compare_exchange(6, seen, seen + x);
            if found == seen {
                break;
            }
            seen = found;
        }
    }

    #[kernel]
    fn all(
        ints: Mutable<i32>,
        longs: Mutable<i64>,
        floats: Mutable<f32>,
        doubles: Mutable<f64>,
        xs: Pull<i32>,
    ) {
        xs.for_each(|x| {
            gather(ints, x);
            gather(longs, x as i64);
            gather(floats, x as f32);
            gather(doubles, x as f64);
            longs.atomic_or(7, 1 << (x & 63));
            longs.atomic_and(8, !(1 << (x & 31)));
            longs.atomic_xor(9, x as i64);
        });
    }
    let (cuda, xs): (_, Vec<i32>) = (cuda(), (-20..31).collect());
    let (mut ints, mut floats, mut doubles) =
        (cuda.vector(7).unwrap(), cuda.vector(7).unwrap(), cuda.vector(7).unwrap());
    let mut longs = cuda.copy_in(&[0, 0, 0, 0, 0, 0, 0, 0, -1, 0]).unwrap();
    exec!(cuda.capture(32, all).unwrap() <:> ints <:> longs <:> floats <:> doubles <> cuda.copy_in(&xs).unwrap()).unwrap();
    let (sum, longs) = (f64::from(xs.iter().sum::<i32>()), longs.copy_out().unwrap());
    let results: [Vec<f64>; 4] = [
        ints.copy_out().unwrap().into_iter().map(f64::from).collect(),
        longs.iter().map(|&x| x as f64).collect(),
        floats.copy_out().unwrap().into_iter().map(f64::from).collect(),
        doubles.copy_out().unwrap(),
    ];
    for got in results {
        assert_eq!(
            [got[0], got[1], got[2], got[3], got[4] + got[5], got[6]],
            [sum, -sum, -20.0, 30.0, sum, sum]
        );
    }
    let bits = xs.iter().fold([0, -1, 0], |[or, and, xor], &x| {
        [or | 1 << (x & 63), and & !(1 << (x & 31)), xor ^ i64::from(x)]
    });
    assert_eq!(longs[7..], bits);
}

#[test]
fn block_and_warp_code_runs_once_and_in_order() {
    #[kernel]
    fn rotate(counter: Mutable<u32>, row: Pull<u32>, spare: Mutable<u32>, start: usize) -> Pull<u32> {
        let cells = row.resize(70, 0).compute_mut();
        counter.atomic_add(0, 1);
        for _ in 0..cells[0] % 4 + 1 {
            // Rotate the row by one place, through global memory.
            cells.pull().enumerate().for_each(|(i, x)| spare[start + (i + 1) % 70] = x);
            cells.update(|i, _| spare[start + i]);
            cells[5] += spare[start + 69];
        }
        cells.pull()
    }

    #[kernel]
    fn rotations(
        counter: Mutable<u32>,
        first: Mutable<u32>,
        second: Mutable<u32>,
        xs: Pull<u32>,
    ) -> Push<u32> {
        let rows = xs.split_up(70).enumerate();
        rows.per_block(|(n, row)| rotate(counter, row, first, n * 70))
            .chain(rows.per_warp(|(n, row)| rotate(counter, row, second, n * 70)))
    }
    let (cuda, xs) = (cuda(), random_vec::<u32>(70 * 9));
    let mut expected = xs.clone();
    for row in expected.chunks_mut(70) {
        for _ in 0..row[0] % 4 + 1 {
            row.rotate_right(1);
            row[5] += row[69];
        }
    }
    let [mut counter, mut first, mut second] =
        [1, xs.len(), xs.len()].map(|len| cuda.vector::<u32>(len).unwrap());
    let got = cuda.capture(96, rotations).unwrap().with_blocks(2).call((
        &mut counter,
        &mut first,
        &mut second,
        &cuda.copy_in(&xs).unwrap(),
    ));
    assert_eq!(
        (got.unwrap().copy_out().unwrap(), counter.copy_out().unwrap()),
        (expected.repeat(2), vec![18])
    );
}

#[test]
fn threads_may_write_different_fields_of_one_element() {
    #[kernel]
    fn split(pairs: Mutable<(u8, [u32; 2])>, copy: Mutable<(u8, [u32; 2])>, once: Mutable<u32>) {
        Pull::indices(2 * pairs.len())
            .for_each(|i| if i % 2 == 0 { pairs[i / 2].0 += 1 } else { pairs[i / 2].1[1] = i as u32 });
        copy.pull().map(|(a, b)| (a * 2, b)).push().write_to(copy);
        once[0] = 7;
    }
    let cuda = cuda();
    let [mut pairs, mut copy] = [0; 2].map(|_| cuda.filled(100, (3, [4, 5])).unwrap());
    let mut once = cuda.vector(1).unwrap();
    exec!((5, cuda.capture(32, split).unwrap()) <:> pairs <:> copy <:> once).unwrap();
    assert_eq!(pairs.copy_out().unwrap(), (0..100).map(|i| (4, [4, 2 * i + 1])).collect::<Vec<_>>());
    assert_eq!((copy.copy_out().unwrap(), once.copy_out().unwrap()), (vec![(6, [4, 5]); 100], vec![7]));
}

#[test]
fn shared_memory_may_exceed_48_kilobytes() {
    const TILE: usize = 20_000;
    let (cuda, xs) = (cuda(), random_vec::<u32>(2 * TILE));
    let kernel = cuda
        .capture(256, kernel_fn!(|xs: Pull<u32>| xs.split_up(TILE).per_block(|c| c.compute().rev())))
        .unwrap();
    assert_eq!(
        run(&kernel, &cuda, &xs).unwrap(),
        xs.chunks(TILE).flat_map(|c| c.iter().rev().copied()).collect::<Vec<_>>()
    );
    let error = cuda
        .capture(256, kernel_fn!(|xs: Pull<u64>| xs.split_up(2 * TILE).per_block(|c| c.compute().rev())))
        .unwrap_err();
    assert!(error.to_string().contains("320000 bytes of shared memory"), "{error}");
}

#[test]
fn a_panic_says_what_rust_would_and_writes_nothing_stray() {
    #[kernel]
    fn picky(target: Mutable<u32>, xs: Pull<(u8, i32)>) {
        xs.for_each(|(which, x)| match which {
            0 => assert!(x > 0),
            1 => assert!(x > 0, "{x:+} is below {}", 1.5),
            2 => assert_eq!(x, 4),
            3 => assert_ne!((x, which), (-3, 3), "both"),
            4 => unreachable!("{which:#04x}"),
            5 => debug_assert!(x > 0),
            _ => target[x as usize] = 1,
        });
    }
    let cuda = cuda();
    let picky = cuda.capture(32, picky).unwrap();
    let outcome = |which, x| {
        exec!(picky <:> cuda.vector::<u32>(2)? <> cuda.copy_in(&[(which, x)])?).and_then(|()| cuda.sync())
    };
    assert_panics(outcome(0, -3), "assertion failed: x > 0");
    assert_panics(outcome(1, -3), "-3 is below 1.5");
    assert_panics(outcome(2, -3), "assertion `left == right` failed\n  left: -3\n right: 4");
    assert_panics(outcome(3, -3), "assertion `left != right` failed: both");
    assert_panics(outcome(4, -3), "entered unreachable code: 0x04");
    outcome(5, -3).unwrap();
    // If the kernel wrote out of bounds, the simulator would report that instead of the panic.
    assert_panics(outcome(6, 2), "the len is 2 but the index is 2");
    outcome(6, 1).unwrap();
}

#[test]
fn a_kernel_ends_after_a_panic() {
    #[kernel]
    fn collatz(table: Pull<u64>, xs: Pull<usize>) -> Push<u64> {
        xs.per_block(|i| {
            // A failed read returns zero, for which none of these loops would end by itself.
            let (mut n, mut sum) = (table[i], 0);
            sum += Pull::indices(n as usize - 1).map(|k| k as u64).sum();
            Pull::indices(n as usize - 1).for_each(|k| assert!(k != usize::MAX - 7));
            while n != 1 {
                n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
                sum += Pull::repeat(1, 3).sum();
            }
            sum
        })
    }
    let cuda = cuda();
    let (collatz, table) = (cuda.capture(64, collatz).unwrap(), cuda.copy_in(&[6]).unwrap());
    assert_panics(
        collatz.call((&table, &cuda.copy_in(&[0, 1]).unwrap())).unwrap().copy_out(),
        "the index is 1",
    );
    assert_eq!(
        collatz.call((&table, &cuda.copy_in(&[0]).unwrap())).unwrap().copy_out().unwrap(),
        [10 + 8 * 3]
    );
}

#[test]
fn println_formats_as_rust_does_and_once_for_each_item() {
    const CHILD: &str = "PITCHSTONE_TEST_PRINTS";
    if env::var_os(CHILD).is_some() {
        let (cuda, label) = (cuda(), "row");
        let kernel = kernel_fn!(|xs: Pull<f32>| {
            println!("%s */ \"{{quoted}}\"\nnext");
            xs.chunks(2).enumerate().for_each_block(|(n, row)| {
                print!("{label} {n:>width$}: ", width = 3);
                row.take(1).for_each(|x| println!("{:.2} {x:e} {:?}", row.sum(), (x as u8, [x > 1.0; 2])));
            });
        });
        return exec!((1, cuda.capture(64, kernel).unwrap()) <> cuda.copy_in(&[0.5, 1.0, 2.25]).unwrap())
            .unwrap();
    }
    let name = "language::memory::println_formats_as_rust_does_and_once_for_each_item";
    let child = Command::new(env::current_exe().unwrap())
        .args([name, "--exact", "--nocapture"])
        .env(CHILD, "1")
        .output()
        .unwrap();
    let expected = "%s */ \"{quoted}\"\nnext\nrow   0: 1.50 5e-1 (0, [false, false])\nrow   1: 2.25 2.25e0 (2, [true, true])\n";
    let printed = String::from_utf8_lossy(&child.stdout);
    assert!(printed.contains(expected) && printed.matches("next").count() == 1, "{printed}");
}

#[test]
fn the_launch_refuses_only_for_a_check_in_an_arm_that_it_takes() -> pitchstone::Result<()> {
    // The loops stop the compiler from evaluating both arms unconditionally.
    #[kernel]
    fn arms(xs: Pull<u32>, mode: usize, at: usize) -> Push<u32> {
        Pull::once(xs).per_block(|xs| {
            if mode > 8 {
                for i in 0..99 {
                    assert!(xs[i] > 0);
                }
            }
            if mode < 2 {
                if mode == 1 { Pull::indices(at).map(|i| xs[i]).sum() } else { xs.sum() }
            } else {
                xs.sum() + xs[at - 1] + if mode < 3 { xs.sum() } else { panic!("no such mode") }
            }
        })
    }
    let cuda = cuda();
    let (arms, xs) = (cuda.capture(32, arms)?, cuda.copy_in(&[1, 20, 300])?);
    let run = |mode, at| arms.call((&xs, mode, at))?.copy_out();
    assert_eq!([run(0, 9)?, run(1, 2)?, run(2, 2)?], [[321], [21], [662]]);
    assert_panics(run(1, 9), "the len is 3");
    assert_panics(run(2, 9), "the len is 3");
    assert_panics(run(3, 2), "no such mode");
    assert_panics(run(9, 2), "the len is 3");
    Ok(())
}
