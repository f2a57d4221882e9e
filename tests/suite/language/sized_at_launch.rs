//! Tests of stored arrays whose length is a launch constant, and so is unknown at capture.

use pitchstone::prelude::*;
use pitchstone::{ErrorKind, Result};

use super::{affine, cuda};

#[kernel]
fn tally(counts: Mutable<u32>, keys: Pull<u32>) {
    keys.chunks(4096).for_each_block(|chunk| {
        let bins = Mutable::filled(counts.len(), 0u32);
        chunk.for_each(|k| {
            bins.atomic_add(k as usize, 1);
        });
        bins.pull().enumerate().for_each(|(i, n)| {
            counts.atomic_add(i, n);
        });
    });
}

#[test]
fn each_launch_sizes_its_bins_and_too_many_are_an_error() -> Result<()> {
    let (cuda, host) = (cuda(), (0..10_000u32).map(|i| i * i % 37).collect::<Vec<_>>());
    let (tally, keys) = (cuda.capture(256, tally)?, cuda.copy_in(&host)?);
    let expected = |bins, times| {
        (0..bins).map(|b| times * host.iter().filter(|&&k| k == b).count() as u32).collect::<Vec<_>>()
    };
    let (mut few, mut many) = (cuda.vector::<u32>(37)?, cuda.vector::<u32>(13_000)?);
    let graph =
        cuda.record(|| tally.exec((&mut few, &keys)).and_then(|()| tally.exec((&mut many, &keys))))?;
    graph.launch()?;
    tally.exec((&mut few, &keys))?;
    assert_eq!((few.copy_out()?, many.copy_out()?), (expected(37, 2), expected(13_000, 1)));

    let error = tally.exec((&mut cuda.vector::<u32>(100_000)?, &keys)).unwrap_err();
    let most = cuda.properties().shared_mem_config().bytes_per_block;
    let sizes = format!("needs 400000 bytes of shared memory, and a block can have {most}");
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(&sizes), "{error}");
    Ok(())
}

#[kernel]
fn scanned_and_sorted(row: Pull<u32>) -> Pull<(u32, u32, u32, u8)> {
    let scans =
        row.scan(affine::IDENTITY, affine::then).zip(row.exclusive_scan(affine::IDENTITY, affine::then));
    let bytes = row.map(|x| x as u8).compute().rev();
    scans.zip(row.sort_by_key(|x| x % 16).zip(bytes)).map(|((a, b), (c, d))| (a, b, c, d))
}

#[test]
fn rows_of_any_width_are_scanned_and_sorted_at_each_level() -> Result<()> {
    let cuda = cuda();
    let in_blocks =
        cuda.capture(64, kernel_fn!(|xs: Pull<u32>, n: usize| xs.chunks(n).per_block(scanned_and_sorted)))?;
    let in_warps =
        cuda.capture(64, kernel_fn!(|xs: Pull<u32>, n: usize| xs.chunks(n).per_warp(scanned_and_sorted)))?;
    let in_threads =
        cuda.capture(32, kernel_fn!(|xs: Pull<u32>, n: usize| xs.chunks(n).per_thread(scanned_and_sorted)))?;
    let bounded = kernel_fn!(|xs: Pull<u32>, n: usize| xs.chunks(n.min(100)).per_block(scanned_and_sorted));
    let bounded = cuda.capture(64, bounded)?;
    let host = affine::random(700);
    let xs = cuda.copy_in(&host)?;
    for (kernel, widths) in
        [(in_blocks, [31, 601]), (in_warps, [33, 300]), (in_threads, [1, 13]), (bounded, [67, 100])]
    {
        for width in widths {
            let mut expected = Vec::new();
            for row in host.chunks(width) {
                let (mut sorted, mut total) = (row.to_vec(), affine::IDENTITY);
                sorted.sort_by_key(|x| x % 16);
                for (i, &x) in row.iter().enumerate() {
                    let before = total;
                    total = affine::then_on_host(before, x);
                    expected.push((total, before, sorted[i], row[row.len() - 1 - i] as u8));
                }
            }
            assert_eq!(kernel.call((&xs, width))?.copy_out()?, expected, "width {width}");
        }
    }
    Ok(())
}

#[test]
fn a_branch_that_the_arguments_rule_out_takes_no_room() -> Result<()> {
    let kernel = kernel_fn!(|xs: Pull<u64>, n: usize| xs
        .chunks(n)
        .per_block(|row| { if n <= 1000 { row.sort()[0] } else { row.reduce(u64::MAX, u64::min) } }));
    let (cuda, host) = (cuda(), random_vec::<u64>(90));
    let (kernel, xs) = (cuda.capture(64, kernel)?, cuda.copy_in(&host)?);
    for n in [50, 1 << 40] {
        let expected: Vec<u64> = host.chunks(n).map(|row| *row.iter().min().unwrap()).collect();
        assert_eq!(kernel.call((&xs, n))?.copy_out()?, expected);
    }
    Ok(())
}

#[test]
fn arrays_that_are_never_live_together_share_their_room() -> Result<()> {
    let kernel = kernel_fn!(|xs: Pull<u64>| Pull::once(xs).per_block(|mut xs| {
        #[unroll]
        for _ in 0..5 {
            xs = xs.compute().rev();
        }
        xs
    }));
    // Five copies would not fit in a GPU's shared memory.
    let (cuda, mut host) = (cuda(), random_vec::<u64>(6000));
    let got = cuda.capture(256, kernel)?.call((&cuda.copy_in(&host)?,))?.copy_out()?;
    host.reverse();
    assert_eq!(got, host);
    Ok(())
}

#[test]
fn a_length_that_overflows_in_bytes_is_an_error() -> Result<()> {
    let kernel =
        kernel_fn!(|n: usize| Pull::once(n).per_warp(|_| Mutable::filled(n, 1u64).pull().rev().sum()));
    let kernel = cuda().capture(64, kernel)?;
    assert_eq!((kernel.call((0,))?.copy_out()?, kernel.call((77,))?.copy_out()?), (vec![0], vec![77]));
    for n in [1 << 29, 1 << 61, usize::MAX] {
        assert!(kernel.call((n,)).unwrap_err().to_string().contains("bytes of shared memory"));
    }
    Ok(())
}
