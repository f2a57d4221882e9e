//! Tests of recording and replaying CUDA graphs.

use super::*;

fn queue_nothing() -> Result<()> {
    Ok(())
}

#[test]
fn recording_runs_nothing_and_each_replay_runs_everything() -> Result<()> {
    let cuda = Cuda::new()?;
    let (add, other) = (cuda.capture(64, add)?, cuda.stream()?);
    let (mut xs, mut staged) = (cuda.filled(3000, 5)?, cuda.host_vector(2, Placement::Local)?);
    let graph = cuda.record(|| {
        let once = add.call((1, &xs))?;
        // A graph is a single sequence, even if the recording switches streams.
        other.run(|| launch!(xs <== add <> 10 <> once))?;
        staged.copy_from_async(&xs.slice(..2)?)
    })?;
    assert_eq!((xs.peek(..1)?, staged.copy_out()?), (vec![5], vec![0, 0]));

    graph.launch()?;
    other.run(|| graph.launch())?;
    let between = add.call((0, &xs))?;
    graph.launch()?;
    assert_eq!(*staged.as_slice()?, [38, 38]);
    assert_eq!((between.copy_out()?, xs.copy_out()?), (vec![27; 3000], vec![38; 3000]));
    cuda.record(queue_nothing)?.launch()
}

#[test]
fn a_graph_keeps_dropped_vectors_and_kernels_alive() -> Result<()> {
    let (cuda, data) = (Cuda::new()?, random_vec(3000));
    let (add, xs, mut out) = (cuda.capture(64, add)?, cuda.copy_in(&data)?, cuda.vector(data.len())?);
    let graph = cuda.record(|| launch!(out <== add <> 7 <> xs))?;
    drop((add, xs));
    let squatter = cuda.filled(data.len(), 0xdead_u32)?;
    graph.launch()?;
    drop(graph);
    assert_eq!(out.copy_out()?, plus(7, &data));

    drop((out, squatter));
    cuda.sync()?;
    assert_eq!(cuda.pool().stats()?.used, 0);
    Ok(())
}

#[test]
fn a_vector_made_while_recording_starts_afresh_in_each_replay() -> Result<()> {
    let cuda = Cuda::new()?;
    let (count_into, add, bins) =
        (cuda.capture(64, count_into)?, cuda.capture(64, add)?, cuda.copy_in(&[1, 1, 0])?);
    let mut made = None;
    let graph = cuda.record(|| {
        let mut totals = cuda.filled(2, 100)?;
        exec!(count_into <:> totals <> bins)?;
        made = Some((add.call((0, &totals))?, totals));
        Ok(())
    })?;
    let (output, totals) = made.unwrap();
    assert_eq!((output.copy_out()?, totals.copy_out()?), (vec![0, 0], vec![100, 100]));
    graph.launch()?;
    graph.launch()?;
    assert_eq!(output.copy_out()?, [101, 102]);
    Ok(())
}

#[test]
fn a_panic_belongs_to_one_replay_and_to_what_follows_from_it() -> Result<()> {
    let cuda = Cuda::new()?;
    let (sum_of, add, table) = (cuda.capture(64, sum_of)?, cuda.capture(64, add)?, cuda.copy_in(&[1, 2])?);
    let (mut indices, fixed) = (cuda.vector(9000)?, cuda.filled(5000, 1)?);
    let (mut first, mut second) = (cuda.vector(1)?, cuda.vector(1)?);
    let graph = cuda.record(|| {
        launch!(first <== add <> 1 <> sum_of.call((&table, &indices))?)?;
        launch!(second <== sum_of <> table <> fixed)
    })?;
    let mut results = Vec::new();
    for index in [0, 2, 1] {
        indices.fill(index)?;
        graph.launch()?;
        results.push((add.call((0, &first))?, add.call((0, &second))?));
    }
    assert_fails(cuda.sync(), ErrorKind::Panic, "sum_of");
    assert_eq!((results[0].0.copy_out()?, results[2].0.copy_out()?), (vec![9001], vec![18_001]));
    assert_fails(results[1].0.copy_out(), ErrorKind::Panic, "index is 2");
    for (_, second) in results {
        assert_eq!(second.copy_out()?, [10_000]);
    }
    Ok(())
}

#[test]
fn what_waits_cannot_be_recorded_and_spoils_nothing() -> Result<()> {
    let cuda = Cuda::new()?;
    let (mut xs, staged) = (cuda.filled(2, 1u32)?, cuda.host_vector::<u8>(1, Placement::Local)?);
    let (stream, empty) = (cuda.stream()?, cuda.record(queue_nothing)?);
    let graph = cuda.record(|| {
        let refused = |outcome| assert_fails(outcome, ErrorKind::InvalidInput, "cannot be recorded");
        refused(xs.copy_out().map(drop));
        refused(xs.copy_from(&[8, 8]));
        refused(cuda.copy_in(&[1u8]).map(drop));
        refused(staged.as_slice().map(drop));
        refused(cuda.sync());
        refused(stream.sync());
        refused(stream.event().map(drop));
        refused(empty.launch());
        refused(cuda.record(queue_nothing).map(drop));
        // Other threads are not recording.
        std::thread::scope(|scope| scope.spawn(|| xs.copy_from(&[2, 2])).join().unwrap())?;
        xs.slice_mut(1..)?.fill(3)
    })?;
    graph.launch()?;
    assert_eq!(xs.copy_out()?, [2, 3]);

    assert_fails(
        cuda.record(|| xs.fill(9).and(xs.copy_from(&[]))),
        ErrorKind::InvalidInput,
        "0 elements to 2",
    );
    let unwinds = || cuda.record(|| xs.fill(9).map(|()| std::panic::resume_unwind(Box::new(()))));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(unwinds)).is_err());
    assert_eq!(xs.copy_out()?, [2, 3]);
    Ok(())
}

#[test]
fn a_graph_cannot_touch_what_the_host_has_borrowed() -> Result<()> {
    let cuda = Cuda::new()?;
    let [mut from, mut to] = [0, 1].map(|_| cuda.host_vector::<u32>(2, Placement::Local).unwrap());
    let graph = cuda.record(|| to.copy_from_async(&from))?;
    for guard in [from.as_mut_slice(), to.as_mut_slice()].map(Result::unwrap).map(Some).iter_mut() {
        guard.as_mut().unwrap().fill(4);
        assert_fails(graph.launch(), ErrorKind::InUse, "lent to the host");
        *guard = None;
    }
    to.fill(0)?;
    let written = to.as_slice()?;
    assert_fails(graph.launch(), ErrorKind::InUse, "lent to the host");
    drop(written);

    let read = from.as_slice()?;
    graph.launch()?;
    assert_eq!((&*read, &*to.as_slice()?), (&[4, 4][..], &[4, 4][..]));
    Ok(())
}

#[test]
fn a_copy_out_never_sees_half_a_replay_from_another_thread() -> Result<()> {
    let cuda = Cuda::new()?;
    let (mut pair, stream) = (cuda.vector::<u8>(2)?, cuda.stream()?);
    let mut setter = |value| cuda.record(|| (0..2).try_for_each(|i| pair.slice_mut(i..=i)?.fill(value)));
    let graphs = [setter(1)?, setter(2)?];
    std::thread::scope(|scope| {
        let writer =
            scope.spawn(|| stream.run(|| graphs.iter().cycle().take(300).try_for_each(Graph::launch)));
        for _ in 0..300 {
            let seen = pair.copy_out()?;
            assert_eq!(seen[0], seen[1]);
        }
        writer.join().unwrap()
    })
}

#[test]
fn a_graph_holds_more_launches_that_can_panic_than_a_stream_has_records() -> Result<()> {
    let cuda = Cuda::new()?;
    let (look_up, table) = (cuda.capture(64, look_up)?, cuda.copy_in(&[10, 11, 12])?);
    let (good, mut varying, mut outputs) = (cuda.filled(1, 2)?, cuda.vector(1)?, Vec::new());
    let graph = cuda.record(|| {
        (0..1134).try_for_each(|step| {
            outputs.push(look_up.call((&table, if step == 1100 { &varying } else { &good }))?);
            Ok(())
        })
    })?;
    for index in [5, 1] {
        // Keep one fault record in use, so that the replay's records do not start on a page boundary.
        let before = look_up.call((&table, &good))?;
        varying.fill(index)?;
        graph.launch()?;
        if index == 5 {
            assert_fails(cuda.sync(), ErrorKind::Panic, "index is 5");
        }
        for (step, output) in outputs.iter().enumerate() {
            match (step, index) {
                (1100, 5) => assert_fails(output.copy_out(), ErrorKind::Panic, "index is 5"),
                _ => assert_eq!(output.copy_out()?, [if step == 1100 { 11 } else { 12 }]),
            }
        }
        assert_eq!(before.copy_out()?, [12]);
    }
    Ok(())
}
