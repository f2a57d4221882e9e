//! Tests of the ways to launch a kernel, and of the errors that are reported before it runs.

use super::*;

fn saxpy_on_host(a: f32, xs: &[f32], ys: &[f32]) -> Vec<f32> {
    xs.iter().zip(ys).map(|(x, y)| a * x + y).collect()
}

#[test]
fn macros_and_methods_agree() -> Result<()> {
    let cuda = Cuda::new()?;
    let saxpy: Saxpy = cuda.capture(256, saxpy)?;
    let (x, y) = (random_vec(3001), random_vec(3001));
    let (xs, ys, mut out) = (cuda.copy_in(&x)?, cuda.copy_in(&y)?, cuda.vector(x.len())?);

    launch!(out <== saxpy <> 1.0 <> xs <> ys)?;
    assert_eq!(out.copy_out()?, saxpy_on_host(1.0, &x, &y));
    launch!(out <== (x.len() / 1000, saxpy) <> -1.0 - 1.0 <> &xs <> xs)?;
    assert_eq!(out.copy_out()?, saxpy_on_host(-2.0, &x, &x));
    saxpy.launch((3.0, &ys, &xs), &mut out)?;
    assert_eq!(out.copy_out()?, saxpy_on_host(3.0, &y, &x));
    assert_eq!(saxpy.clone().with_blocks(1).call((4.0, &xs, &ys))?.copy_out()?, saxpy_on_host(4.0, &x, &y));

    // The macro reborrows a `&mut`, so the variable need not be declared `mut`.
    let (borrowed, kernel) = (&mut out, &saxpy);
    launch!(borrowed <== kernel <> 5.0 <> xs <> ys)?;
    launch!(borrowed <== (200u64, kernel) <> 6.0 <> xs <> ys)?;
    assert_eq!(out.copy_out()?, saxpy_on_host(6.0, &x, &y));
    Ok(())
}

#[test]
fn misaligned_slices_give_the_same_values_and_spare_their_neighbours() -> Result<()> {
    const LEN: usize = 2500;
    let cuda = Cuda::new()?;
    let saxpy = cuda.capture(256, saxpy)?;
    let (x, y) = (random_vec(LEN + 4), random_vec(LEN + 4));
    let (xs, ys) = (cuda.copy_in(&x)?, cuda.copy_in(&y)?);
    for (i, j, k) in [(1, 0, 0), (0, 2, 0), (0, 0, 3), (1, 1, 1), (4, 4, 4)] {
        let (mut out, mut expected) = (cuda.filled(LEN + 5, -1.0)?, vec![-1.0; LEN + 5]);
        launch!(out.slice_mut(k..k + LEN)? <== saxpy <> 2.5 <> xs.slice(i..i + LEN)? <> ys.slice(j..j + LEN)?)?;
        expected[k..k + LEN].copy_from_slice(&saxpy_on_host(2.5, &x[i..i + LEN], &y[j..]));
        assert_eq!(out.copy_out()?, expected, "offsets {i}, {j} and {k}");
    }
    Ok(())
}

#[test]
fn wrong_lengths_and_shapes_are_refused_before_anything_runs() -> Result<()> {
    let cuda = Cuda::new()?;
    let saxpy = cuda.capture(256, saxpy)?;
    let (xs, longer, mut out) = (cuda.vector(3)?, cuda.vector(4)?, cuda.filled(3, 9.0)?);
    let invalid = |outcome, words| assert_fails(outcome, ErrorKind::InvalidInput, words);
    invalid(launch!(out <== saxpy <> 1.0 <> longer <> longer), "the output has 3 elements, but must have 4");
    invalid(launch!(out <== saxpy <> 1.0 <> xs <> longer), "mod.rs");
    invalid(saxpy.call((1.0, &longer, &xs)).map(drop), "saxpy");
    invalid(launch!(out <== (0, saxpy) <> 1.0 <> xs <> xs), "0 blocks");
    invalid(launch!(out <== (-1, saxpy) <> 1.0 <> xs <> xs), "-1 blocks");
    invalid(launch!(out <== (1u64 << 32 | 1, saxpy) <> 1.0 <> xs <> xs), "4294967297 blocks");
    assert_eq!(out.copy_out()?, [9.0; 3]);
    Ok(())
}

#[test]
fn empty_vectors_outputs_and_grids_are_no_error() -> Result<()> {
    let cuda = Cuda::new()?;
    let (add, sum_of, count_into) =
        (cuda.capture(64, add)?, cuda.capture(64, sum_of)?, cuda.capture(64, count_into)?);
    let (none, mut out) = (cuda.copy_in::<u32>(&[])?, cuda.vector(0)?);
    launch!(out <== add <> 1 <> none)?;
    launch!(out <== (0, add) <> 1 <> none)?;
    launch!(out <== (5, add) <> 1 <> none)?;
    exec!(count_into <:> out <> none)?;
    out.fill(1)?;
    out.copy_from(&[])?;
    out.copy_from_async(&none)?;
    assert_eq!((out.copy_out()?, add.call((1, &none))?.len()), (vec![], 0));

    let mut total = cuda.filled(1, 99)?;
    launch!(total <== sum_of <> none <> none)?;
    assert_eq!(total.copy_out()?, [0]);
    Ok(())
}

#[test]
fn exec_writes_through_a_mutable() -> Result<()> {
    let cuda = Cuda::new()?;
    let count_into = cuda.capture(64, count_into)?;
    let (mut totals, bins) = (cuda.vector(4)?, cuda.copy_in(&[0, 2, 2])?);
    exec!(count_into <:> totals <> bins)?;
    exec!((3, count_into) <:> totals.slice_mut(1..)? <> bins)?;
    count_into.exec((&mut totals, bins.slice(..1)?))?;
    assert_eq!(totals.copy_out()?, [2, 1, 2, 2]);
    Ok(())
}

#[test]
fn several_outputs_have_their_own_types_and_lengths() -> Result<()> {
    #[kernel]
    fn split(xs: Pull<u32>, seen: Mutable<u32>) -> (Push<u8>, Push<f64>) {
        xs.for_each(|x| {
            seen.atomic_add(0, x);
        });
        (xs.map(|x| x as u8).push(), xs.skip(1).map(|x| x as f64).push())
    }
    let cuda = Cuda::new()?;
    let (split, xs) = (cuda.capture(32, split)?, cuda.copy_in(&[257, 2, 3])?);
    let (mut bytes, mut floats, mut seen) = (cuda.vector(3)?, cuda.vector(2)?, cuda.vector(1)?);
    launch!((bytes, floats) <== split <> xs <:> seen)?;
    assert_eq!((bytes.copy_out()?, floats.copy_out()?), (vec![1, 2, 3], vec![2.0, 3.0]));

    let (bytes, floats) = split.call((xs.slice(1..)?, &mut seen))?;
    assert_eq!((bytes.copy_out()?, floats.copy_out()?, seen.copy_out()?), (vec![2, 3], vec![3.0], vec![267]));
    let outcome = split.launch((&xs, &mut seen), (&mut cuda.vector(3)?, &mut cuda.vector(3)?));
    assert_fails(outcome, ErrorKind::InvalidInput, "output 2 has 3 elements, but must have 2");
    Ok(())
}

#[test]
fn sixteen_arguments_of_every_size_arrive_in_order() -> Result<()> {
    type First = (bool, u8, i64, i16, f64, f32, (u8, u32, u8), [u16; 3]);
    type Second = (i8, usize, f16, u32, u8, u64, i32, u8);
    #[kernel]
    #[expect(clippy::too_many_arguments)]
    #[rustfmt::skip]
    fn echo(
        a: bool, b: u8, c: i64, d: i16, e: f64, f: f32, g: (u8, u32, u8), h: [u16; 3],
        i: i8, j: usize, k: f16, l: Pull<u32>, m: u8, n: u64, o: i32, p: u8,
    ) -> Push<(First, Second)> {
        l.map(|l| ((a, b, c, d, e, f, g, h), (i, j, k, l, m, n, o, p))).push()
    }
    let cuda = Cuda::new()?;
    let expected = random_vec::<(First, Second)>(1);
    let ((a, b, c, d, e, f, g, h), (i, j, k, l, m, n, o, p)) = expected[0];
    let args = (a, b, c, d, e, f, g, h, i, j, k, &cuda.copy_in(&[l])?, m, n, o, p);
    assert_eq!(cuda.capture(32, echo)?.call(args)?.copy_out()?, expected);

    let constant = cuda.capture(32, kernel_fn!(|| Pull::once(7u8).push()))?;
    assert_eq!(constant.call(())?.copy_out()?, [7]);
    Ok(())
}

#[test]
fn scratch_is_freshly_filled_for_every_launch() -> Result<()> {
    #[kernel]
    fn tickets(n: usize) -> Push<u64> {
        let next = Mutable::filled(n, 1000u64);
        Pull::indices(3 * n).per_thread(|i| next.atomic_add(i % n, 1))
    }
    let cuda = Cuda::new()?;
    let tickets = cuda.capture(64, tickets)?;
    // The scratch grows while earlier launches are queued.
    let sizes = [5, 5, 700, 2, 3000];
    let drawn = sizes.iter().map(|n| tickets.call((n,))).collect::<Result<Vec<_>>>()?;
    for (n, drawn) in sizes.into_iter().zip(drawn) {
        let mut drawn = drawn.copy_out()?;
        drawn.sort();
        assert_eq!(drawn, [vec![1000; n], vec![1001; n], vec![1002; n]].concat());
    }
    Ok(())
}

#[test]
fn shared_memory_beyond_48_kib_works_up_to_the_device_s_limit() -> Result<()> {
    #[kernel]
    fn reverse_tiles(xs: Pull<u32>, tile: usize) -> Push<u32> {
        xs.split_up(tile).per_block(|chunk| chunk.compute().rev())
    }
    let cuda = Cuda::new()?;
    let capture = |tile: usize| cuda.capture(256, kernel_fn!(|xs: Pull<u32>| reverse_tiles(xs, tile)));
    let data = random_vec::<u32>(2 * 14_336);
    let expected: Vec<u32> = data.chunks(14_336).flat_map(|tile| tile.iter().rev()).copied().collect();
    assert_eq!(capture(14_336)?.call((&cuda.copy_in(&data)?,))?.copy_out()?, expected);
    assert_fails(capture(100_000), ErrorKind::InvalidInput, "bytes of shared memory");
    Ok(())
}

#[test]
fn two_devices_work_on_one_thread_but_do_not_mix_in_a_launch() -> Result<()> {
    for (here, there) in [(Cuda::new()?, another_device()?), (Cuda::new()?, Cuda::simulator()?)] {
        let (add_here, add_there) = (here.capture(64, add)?, there.capture(64, add)?);
        let data = random_vec(500);
        let (mut near, mut far) = (here.copy_in(&data)?, there.vector(data.len())?);
        for _ in 0..3 {
            // Each source is dropped while its copy may still be queued.
            far.copy_from_async(&add_here.call((1, &near))?)?;
            near.copy_from_async(&add_there.call((10, &far))?)?;
        }
        assert_fails(
            add_here.call((1, &far)),
            ErrorKind::InvalidInput,
            "argument 2 belongs to another `Cuda`",
        );
        assert_fails(
            launch!(far <== add_here <> 1 <> near),
            ErrorKind::InvalidInput,
            "output 1 belongs to another",
        );
        assert_eq!((near.copy_out()?, far.copy_out()?), (plus(33, &data), plus(23, &data)));
    }
    Ok(())
}
