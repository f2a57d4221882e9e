//! Tests of kernel panics that propagate between ranks, and of ranks that are late or have left.

use std::sync::Barrier;
use std::time::Instant;

use super::*;

const PANIC: ErrorKind = ErrorKind::Panic;

#[test]
fn a_panic_reaches_each_rank_that_takes_its_data_and_no_other() {
    as_each_rank(3, |group| {
        let (cuda, rank) = (group.cuda(), group.rank());
        let from_one = |outcome| assert_fails(outcome, PANIC, &["came from rank 1", file!()]);
        let mut xs = looked_up(cuda, rank == 1)?;
        let (all, part) = (group.all_gather(&xs)?, group.all_to_all(&group.all_gather(&xs.slice(..1)?)?)?);
        group.all_reduce(&mut xs, Reduction::Sum)?;
        if rank == 1 {
            assert_fails(cuda.sync(), PANIC, &["kernel `look_up_kernel` panicked"]);
        } else {
            from_one(cuda.sync().map(|()| vec![]));
            from_one(all.copy_out());
        }
        assert!(cuda.sync().is_ok() && [all, part, xs].iter().all(|bad| bad.copy_out().is_err()));

        // A broadcast depends only on the root's data, which overwrites rank 1's poisoned vector.
        let mut xs = looked_up(cuda, rank == 1)?;
        group.broadcast(&mut xs, 0)?;
        assert_eq!((cuda.sync().is_err(), xs.copy_out()?), (rank == 1, vec![10, 20]));

        // In this ring, rank 2 receives from rank 1, whose host has already seen the panic.
        let (xs, mut theirs, mut others) =
            (looked_up(cuda, rank == 1)?, cuda.vector::<u32>(2)?, cuda.vector::<u32>(2)?);
        assert_eq!(cuda.sync().is_err(), rank == 1);
        let (next, previous, clean) = ((rank + 1) % 3, (rank + 2) % 3, cuda.filled(2, 7u32)?);
        let exchange = group.exchange().send(&xs, next).send(&clean, previous);
        exchange.recv(&mut theirs, previous).recv(&mut others, next).run()?;
        assert_eq!((cuda.sync().is_err(), others.copy_out()?), (rank == 2, vec![7, 7]));
        assert_eq!(theirs.copy_out().ok(), (rank != 2).then(|| vec![10, 20]));
        group.barrier()
    });
}

#[test]
fn a_panic_is_passed_on_by_ranks_whose_hosts_never_waited() {
    as_each_rank(4, |group| {
        let (cuda, rank) = (group.cuda(), group.rank());
        let (mut xs, mut copy) = (looked_up(cuda, rank == 0)?, cuda.vector(2)?);
        if rank > 0 {
            group.recv(&mut xs, rank - 1)?;
        }
        copy.copy_from_async(&xs)?;
        if rank < 3 {
            return group.send(&copy, rank + 1);
        }
        // Simulators forward the original error. NCCL carries only the fact that the sender had one.
        let words: &[_] = if cuda.is_simulator() {
            &["from rank 0: kernel `look_up_kernel` panicked"]
        } else {
            &["from rank 2"]
        };
        assert_fails(copy.copy_out(), PANIC, words);
        Ok(())
    });
}

#[test]
fn a_panic_crosses_in_a_graph_from_its_own_launches_and_from_its_inputs() {
    as_each_rank(2, |group| {
        let (cuda, is_first) = (group.cuda(), group.rank() == 0);
        let kernel = cuda.capture_once((), 32, look_up)?;
        let (mut table, mut indices) = (cuda.copy_in(&[10, 20])?, cuda.copy_in(&[0, 1])?);
        let (mut sums, mut aside, wild) =
            (cuda.vector(2)?, cuda.vector(2)?, cuda.copy_in(&[0, 9 * u32::from(is_first)])?);
        let graph = cuda.record(|| {
            // On rank 0 this launch always panics, but its result is never sent.
            launch!(aside <== kernel <> table <> wild)?;
            launch!(sums <== kernel <> table <> indices)?;
            group.all_reduce(&mut sums, Reduction::Sum)
        })?;
        let replay = || graph.launch().map(|()| (drop(cuda.sync()), sums.copy_out().ok()).1);
        assert_eq!(replay()?, Some(vec![20, 40]));
        indices.copy_from(&[0, 1 + u32::from(is_first)])?;
        assert_eq!(replay()?, None);
        indices.copy_from(&[1, 1])?;
        assert_eq!(replay()?, Some(vec![40, 40]));
        table.copy_from_async(&looked_up(cuda, is_first)?)?;
        assert_eq!([replay()?, replay()?], [None, None]);
        table.fill(1)?;
        assert_eq!(replay()?, Some(vec![2, 2]));
        Ok(())
    });
}

/// The graph has more launches than one page of fault records holds, and the panic is in the first launch.
#[test]
fn a_panic_crosses_after_a_long_graph() {
    as_each_rank(2, |group| {
        let cuda = group.cuda();
        let (kernel, table) = (cuda.capture_once((), 32, look_up)?, cuda.copy_in(&[0])?);
        let (mut xs, mut ys) = (cuda.copy_in(&[group.rank() as u32])?, cuda.vector(1)?);
        let graph = cuda.record(|| {
            (0..520).try_for_each(|_| {
                launch!(ys <== kernel <> table <> xs).and(launch!(xs <== kernel <> table <> ys))
            })?;
            group.broadcast(&mut xs, 1)
        })?;
        graph.launch()?;
        assert_fails(xs.copy_out(), PANIC, &[]);
        Ok(())
    });
}

/// A send checks the fault record of the launch that produced its data, but only when the device reaches the
/// send. By then the host may have read that record itself and made a thousand more launches, which must not
/// reuse it.
#[test]
fn a_record_is_not_lent_again_while_a_queued_send_needs_it() {
    let Some(_) = nvrtc_for_test() else { return };
    let (driver, late) = (StandIn::new(Pose::EightGpus), Barrier::new(2));
    let outcomes = on_ranks(&gpus(&driver, 2), LONG, |group| {
        let (cuda, mut first) = (group.cuda(), group.cuda().vector::<u32>(1)?);
        if group.rank() == 1 {
            late.wait();
            let mut second = cuda.vector::<u32>(2)?;
            group.recv(&mut first, 0).and_then(|()| group.recv(&mut second, 0))?;
            return second.copy_out().map(drop);
        }
        let (sends, kernel, zero) = (cuda.stream()?, cuda.capture_once((), 32, look_up)?, cuda.vector(1)?);
        let bad = looked_up(cuda, true)?;
        sends.run(|| group.send(&first, 1).and_then(|()| group.send(&bad, 1)))?;
        assert_fails(cuda.default_stream().sync(), PANIC, &[]);
        let more = (0..1100).try_for_each(|_| kernel.call((&zero, &zero))?.copy_out().map(drop));
        late.wait();
        more
    });
    assert!(outcomes[0].is_ok(), "{outcomes:?}");
    assert_fails(outcomes[1].clone(), PANIC, &["came from rank 0"]);
}

#[test]
fn a_late_rank_fails_the_others_at_the_deadline_and_then_every_call() {
    each_way(3, |devices| {
        let done = Barrier::new(3);
        on_ranks(devices, SHORT, |group| {
            let (cuda, start) = (group.cuda(), Instant::now());
            let mut xs = cuda.filled(4, 1u32).unwrap();
            if group.rank() != 1 {
                let outcome = group.all_reduce(&mut xs, Reduction::Sum).and_then(|()| xs.copy_out());
                let (waited, again) = (start.elapsed(), xs.copy_out());
                done.wait();
                assert_fails(
                    outcome,
                    ErrorKind::Collective,
                    &["`all_reduce` at", file!(), "timeout of 400ms"],
                );
                assert!(waited < 20 * SHORT && again.is_err(), "{waited:?}, {again:?}");
            } else {
                done.wait();
                assert!(start.elapsed() > SHORT / 2);
            }
            assert_fails(group.barrier(), ErrorKind::Collective, &["has failed", "timeout"]);
            assert_eq!(cuda.copy_in(&[1]).and_then(|it| it.copy_out()).unwrap(), [1]);
        });
        // The same devices can form a new communicator.
        assert!(on_ranks(devices, LONG, |group| group.barrier()).iter().all(Result::is_ok));
    });
}

#[test]
fn a_replay_that_waits_for_ever_is_ended_too() {
    each_way(2, |devices| {
        let done = Barrier::new(2);
        let outcomes = on_ranks(devices, SHORT, |group| {
            let mut xs = group.cuda().filled(4, 1u32)?;
            let graph = group.cuda().record(|| group.all_reduce(&mut xs, Reduction::Sum))?;
            let outcome =
                if group.rank() == 0 { graph.launch().and_then(|()| xs.copy_out()) } else { Ok(vec![]) };
            done.wait();
            assert_fails(graph.launch(), ErrorKind::Collective, &["timeout"]);
            outcome
        });
        assert_fails(outcomes[0].clone(), ErrorKind::Collective, &["timeout"]);
    });
}

#[test]
fn a_rank_that_leaves_or_panics_fails_the_others_at_once_but_not_their_earlier_results() {
    for panics in [false, true] {
        each_way(2, |devices| {
            let [stays, leaves] =
                Communicator::builder().timeout(LONG).local(devices).unwrap().try_into().unwrap();
            let gather = |group: &Communicator| group.all_gather(&group.cuda().filled(1, group.rank())?);
            let leaving = thread::spawn(move || {
                gather(&leaves).and_then(|all| all.copy_out()).unwrap();
                thread::sleep(SHORT / 2);
                assert!(!panics, "on purpose");
            });
            let earlier = gather(&stays).unwrap();
            assert_eq!(leaving.join().is_err(), panics);
            assert_eq!(earlier.copy_out().unwrap(), [0, 1]);
            let how = if panics { "panicked" } else { "dropped its communicator" };
            assert_fails(
                gather(&stays).and_then(|all| all.copy_out()),
                ErrorKind::Collective,
                &["rank 1", how],
            );
        });
    }
}

#[test]
fn what_an_aborted_call_left_does_not_pass_through_another_communicator_as_good() {
    let Some(_) = nvrtc_for_test() else { return };
    let driver = StandIn::new(Pose::EightGpus);
    let devices = gpus(&driver, 2);
    let join = |timeout| Communicator::builder().timeout(timeout).local(&devices).unwrap();
    let (stuck, sound) = (join(SHORT), join(LONG));
    let [mut xs, mut ys] = [0, 1].map(|rank| devices[rank].vector::<u32>(1).unwrap());
    stuck[0]
        .recv(&mut xs, 1)
        .and_then(|()| sound[0].send(&xs, 1))
        .and_then(|()| sound[1].recv(&mut ys, 0))
        .unwrap();
    assert_fails(ys.copy_out(), ErrorKind::Collective, &["another communicator", "timeout"]);
}
