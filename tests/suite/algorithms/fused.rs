//! Tests of filters and reductions by key that are fused into a user's kernel, and of the decoupled look-back
//! that implements them.

use pitchstone::prelude::*;

#[kernel]
fn run_lengths(xs: Pull<u32>, values: Mutable<u32>, lengths: Mutable<u32>) -> Push<usize> {
    xs.map(|x| (x, 1u32)).grid_reduce_by_key(0, |a, b| a + b, values, lengths)
}

#[test]
fn run_length_encoding_is_one_line_and_one_launch() -> pitchstone::Result<()> {
    let (cuda, host): (_, Vec<u32>) = (Cuda::new()?, (0..20_000u32).map(|i| (i * i) >> 21).collect());
    let expected: (Vec<u32>, Vec<u32>) = host.chunk_by(u32::eq).map(|run| (run[0], run.len() as u32)).unzip();
    let (xs, kernel) = (cuda.copy_in(&host)?, cuda.capture(256, run_lengths)?);
    let (mut values, mut lengths) = (cuda.vector(expected.0.len())?, cuda.vector(expected.0.len())?);
    assert_eq!(kernel.call((&xs, &mut values, &mut lengths))?.copy_out()?, [expected.0.len()]);
    assert_eq!((values.copy_out()?, lengths.copy_out()?), expected);
    if let Some(used) = kernel.resources() {
        assert!(used.registers <= 64 && used.spill_bytes == 0, "{used:?}");
    }
    Ok(())
}

#[test]
fn a_view_is_filtered_and_mapped_in_blocks_of_any_size() -> pitchstone::Result<()> {
    let (cuda, host) = (Cuda::new()?, random_vec::<u16>(30_000));
    let rises = kernel_fn!(|xs: Pull<u16>, out: Mutable<u64>| {
        xs.windows(2)
            .map(|pair| (pair[0], pair[1]))
            .grid_filter_map(|(a, b)| b.checked_sub(a))
            .map(|rise| rise as u64 * 3)
            .write_to(out)
    });
    let expected: Vec<u64> =
        host.windows(2).filter_map(|pair| Some(u64::from(pair[1].checked_sub(pair[0])?) * 3)).collect();
    for threads in [96, 1024] {
        let mut out = cuda.vector(expected.len())?;
        assert_eq!(
            cuda.capture(threads, rises)?.call((&cuda.copy_in(&host)?, &mut out))?.copy_out()?,
            [expected.len()]
        );
        assert_eq!(out.copy_out()?, expected);
    }
    Ok(())
}

#[test]
fn a_run_goes_on_across_tiles_of_which_nothing_is_kept() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let totals = kernel_fn!(|rows: Pull<(u8, i32)>, keys: Mutable<u8>, totals: Mutable<i32>| {
        rows.grid_filter(|(_, x)| x >= 0).reduce_by_key(0, |a, b| a + b, keys, totals)
    });
    let totals = cuda.capture(128, totals)?;
    let mixed: Vec<(u8, i32)> =
        random_vec::<i8>(3000).into_iter().map(|x| (x as u8 % 3 / 2, x.into())).collect();
    for host in
        [vec![], vec![(9, -1); 50], [&mixed[..], &[(7, 1)], &[(9, -1); 9000], &[(7, 2)], &mixed].concat()]
    {
        let kept: Vec<_> = host.iter().filter(|row| row.1 >= 0).collect();
        let expected: (Vec<u8>, Vec<i32>) = kept
            .chunk_by(|a, b| a.0 == b.0)
            .map(|run| (run[0].0, run.iter().map(|row| row.1).sum::<i32>()))
            .unzip();
        let (mut keys, mut sums) = (cuda.vector(expected.0.len())?, cuda.vector(expected.0.len())?);
        assert_eq!(
            totals.call((&cuda.copy_in(&host)?, &mut keys, &mut sums))?.copy_out()?,
            [expected.0.len()]
        );
        assert_eq!((keys.copy_out()?, sums.copy_out()?), expected);
    }
    Ok(())
}

/// The operator returns the depth of its result in the tree of operations, so each tile outputs its longest
/// dependency chain.
#[test]
fn the_longest_chain_of_a_float_look_back_is_a_32nd_of_the_tiles() -> pitchstone::Result<()> {
    let depths = kernel_fn!(|tiles: usize| Push::<f32>::from_fn(tiles, |out| {
        simt::for_each_tile(tiles, |tile| {
            let deeper = |a: f32, b: f32| if a < 0.0 || b < 0.0 { a.max(b) } else { a.max(b) + 1.0 };
            out.write(tile.index(), tile.look_back(0.0f32, -1.0, deeper));
        })
    }));
    let run = |cuda: Cuda| cuda.capture(32, depths)?.call((1280,))?.copy_out();
    let depths = run(Cuda::new()?)?;
    assert!(depths.iter().all(|&depth| depth <= 1280.0 / 32.0 + 6.0) && depths[1279] >= 39.0, "{depths:?}");
    assert_eq!(depths, run(Cuda::builder().simulator().setting("PITCHSTONE_SCHEDULE", "3").build()?)?);
    Ok(())
}

#[test]
fn a_kernel_states_its_least_occupancy_and_its_delay() -> pitchstone::Result<()> {
    let tuned = kernel_fn!(|xs: Pull<u64>| {
        simt::min_blocks(3);
        simt::poll_delay(777);
        xs.grid_scan(0, |a, b| a + b)
    });
    let source = Capture::new(tuned).threads(128).source()?;
    assert!(source.contains("__launch_bounds__(128, 3)") && source.contains("__nanosleep(777)"), "{source}");
    let unknown = Capture::new(kernel_fn!(|blocks: u32| simt::min_blocks(blocks))).source();
    assert!(unknown.unwrap_err().to_string().contains("known at capture"));
    Ok(())
}
