//! Tests of ordering and of memory lifetime across streams and threads. The stand-in driver defers queued
//! work, so on it a missing wait causes a failure.

use super::*;

#[test]
fn a_chain_that_hops_between_streams_keeps_its_order() -> Result<()> {
    let (cuda, data) = (Cuda::new()?, random_vec(5000));
    let (add, streams) = (cuda.capture(64, add)?, [cuda.stream()?, cuda.stream()?, cuda.default_stream()]);
    let (mut from, mut to) = (cuda.copy_in(&data)?, cuda.vector(data.len())?);
    for stream in streams.iter().cycle().take(10) {
        stream.run(|| launch!(to <== add <> 1 <> from))?;
        std::mem::swap(&mut from, &mut to);
    }
    assert_eq!((from.copy_out()?, to.copy_out()?), (plus(10, &data), plus(9, &data)));
    Ok(())
}

#[test]
fn a_write_waits_for_the_readers_on_every_stream() -> Result<()> {
    let cuda = Cuda::new()?;
    let (add, mut source) = (cuda.capture(64, add)?, cuda.filled(5000, 1)?);
    let streams = (0..6).map(|_| cuda.stream()).collect::<Result<Vec<_>>>()?;
    let sums: Result<Vec<_>> =
        (0..).zip(&streams).map(|(i, stream)| stream.run(|| add.call((i, &source)))).collect();
    source.fill(100)?;
    assert_eq!(source.copy_out()?, [100; 5000]);
    for (i, sum) in (0..).zip(sums?) {
        assert_eq!(sum.copy_out()?, [1 + i; 5000]);
    }
    Ok(())
}

#[test]
fn memory_allocated_on_one_stream_used_on_another_and_dropped_is_not_reused_early() -> Result<()> {
    let cuda = Cuda::new()?;
    let (add, maker, user) = (cuda.capture(64, add)?, cuda.stream()?, cuda.stream()?);
    let mut results = Vec::new();
    for round in 0..8 {
        let input = maker.run(|| cuda.filled(5000, round))?;
        results.push(user.run(|| add.call((1, &input)))?);
        drop(input);
        // This allocation would reuse `input`'s memory if that had been freed too early.
        maker.run(|| cuda.filled(5000, 999u32))?;
        maker.sync()?;
    }
    drop((add, maker, user));
    for (round, result) in (0..).zip(results) {
        assert_eq!(result.copy_out()?, [round + 1; 5000]);
    }
    Ok(())
}

#[test]
fn a_free_waits_for_the_readers_on_every_stream() -> Result<()> {
    let cuda = Cuda::new()?;
    let (add, slow, quick) = (cuda.capture(64, add)?, cuda.stream()?, cuda.stream()?);
    let input = cuda.filled(5000, 1)?;
    let (late, _early) = (slow.run(|| add.call((1, &input)))?, quick.run(|| add.call((2, &input)))?);
    drop(input);
    quick.run(|| cuda.filled(5000, 999u32))?;
    quick.sync()?;
    assert_eq!(late.copy_out()?, [2; 5000]);
    Ok(())
}

#[test]
fn a_source_waits_for_a_copy_that_another_device_makes() -> Result<()> {
    let (here, there) = (Cuda::new()?, another_device()?);
    let (mut near, mut staged) = (here.filled(5000, 1u8)?, here.host_vector(5000, Placement::Local)?);
    let (mut far, mut far_too) = (there.vector(5000)?, there.vector(5000)?);
    staged.fill(3u8)?;
    far.copy_from_async(&near)?;
    near.fill(2)?;
    here.sync()?;
    far_too.copy_from_async(&staged)?;
    staged.as_mut_slice()?.fill(4);
    assert_eq!((far.copy_out()?, far_too.copy_out()?), (vec![1; 5000], vec![3; 5000]));

    staged.copy_from_async(&far)?;
    assert_eq!(*staged.as_slice()?, [1; 5000]);
    Ok(())
}

#[test]
fn one_reduction_runs_on_several_streams_at_once() -> Result<()> {
    let cuda = Cuda::new()?;
    let (sum_of, table) = (cuda.capture(64, sum_of)?, cuda.copy_in(&[1, 2, 3, 4])?);
    let on_own_stream = |i: u32| cuda.stream()?.run(|| sum_of.call((&table, &cuda.filled(5000, i % 4)?)));
    // Each stream is dropped immediately. There are enough of them that some are reused while still busy.
    for (i, sum) in (0..).zip((0..20).map(on_own_stream).collect::<Result<Vec<_>>>()?) {
        assert_eq!(sum.copy_out()?, [5000 * (i % 4 + 1)]);
    }
    Ok(())
}

#[test]
fn three_threads_create_launch_and_drop() -> Result<()> {
    let (cuda, data) = (Cuda::new()?, random_vec(3000));
    let (add, host) = (cuda.capture(64, add)?, data.clone());
    let input = std::thread::spawn(move || cuda.copy_in(&host)).join().unwrap()?;
    let (input, output) =
        std::thread::spawn(move || add.call((5, &input)).map(|it| (input, it))).join().unwrap()?;
    std::thread::spawn(move || drop(input)).join().unwrap();
    assert_eq!(output.copy_out()?, plus(5, &data));
    // The last owner of the device may be a thread that never used it.
    std::thread::spawn(move || drop(output)).join().unwrap();
    Ok(())
}

#[test]
fn events_mark_and_time_work() -> Result<()> {
    let (cuda, other_cuda) = (Cuda::new()?, Cuda::new()?);
    let (add, one, two) = (cuda.capture(64, add)?, cuda.stream()?, cuda.stream()?);
    let start = one.event()?;
    let sums = one.run(|| add.call((1, &cuda.filled(20_000, 1)?)))?;
    let middle = one.event()?;
    two.wait(&middle)?;
    let end = two.event()?;
    end.sync()?;
    assert!(middle.is_done()?, "the second stream did not wait");
    assert!(end.duration_since(&start)? >= middle.duration_since(&start)?);
    assert!(start.duration_since(&end)?.is_zero());
    assert_eq!(two.run(|| add.call((1, &sums)))?.copy_out()?, [3; 20_000]);

    let (far, queued) =
        (other_cuda.default_stream(), one.run(|| cuda.filled(10, 1u8).and_then(|_| one.event()))?);
    far.wait(&queued)?;
    far.sync()?;
    assert!(queued.is_done()?, "the other device did not wait");
    assert_fails(far.event()?.duration_since(&start), ErrorKind::InvalidInput, "one `Cuda`");
    Ok(())
}

#[test]
fn run_nests_survives_a_panic_and_belongs_to_its_thread() -> Result<()> {
    let cuda = Cuda::new()?;
    let (count_into, outer, inner) = (cuda.capture(64, count_into)?, cuda.stream()?, cuda.stream()?);
    // The stream that reports a kernel's panic is the one that the kernel ran on.
    let fail = || exec!(count_into <:> cuda.vector(1)? <> cuda.filled(1, 1)?);
    let failed = || [&cuda.default_stream(), &outer, &inner].map(|stream| stream.sync().is_err());
    outer.run(|| -> Result<()> {
        inner.run(fail)?;
        assert_eq!(failed(), [false, false, true]);
        let unwinds = std::panic::AssertUnwindSafe(|| inner.run(|| std::panic::resume_unwind(Box::new(()))));
        assert!(std::panic::catch_unwind(unwinds).is_err());
        fail()?;
        assert_eq!(failed(), [false, true, false]);
        std::thread::scope(|scope| scope.spawn(fail).join().unwrap())?;
        assert_eq!(failed(), [true, false, false]);
        Ok(())
    })?;
    fail()?;
    assert_eq!(failed(), [true, false, false]);
    Ok(())
}
