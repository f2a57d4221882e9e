//! Tests of calls that differ between ranks, and of deadlocks. Simulators report both immediately, with the
//! source line of each call.

use super::*;

type Attempt = fn(&Communicator, &mut CUDAVector<u32>) -> Result<()>;

/// Pairs a call with the number of the line that it is written on.
macro_rules! call {
    (|$group:ident, $xs:ident| $body:expr) => {
        (line!(), (|$group, $xs| $body.map(drop)) as Attempt)
    };
}

/// Makes `calls[rank]` on each rank. Asserts that every rank gets an error that cites the lines of all the
/// calls, and contains `words`.
#[track_caller]
fn assert_reported(calls: &[(u32, Attempt)], words: &[&str]) {
    let lines: Vec<_> = calls.iter().map(|(line, _)| format!("{}:{line}", file!())).collect();
    let parts: Vec<_> = lines.iter().map(String::as_str).chain(words.iter().copied()).collect();
    let outcomes = on_ranks(&simulators(calls.len()), LONG, |group| {
        calls[group.rank()].1(&group, &mut group.cuda().vector(4)?)
    });
    outcomes.into_iter().for_each(|outcome| assert_fails(outcome, ErrorKind::Collective, &parts));
}

#[test]
fn calls_that_differ_in_kind_length_type_reduction_or_root() {
    let sum = call!(|group, xs| group.all_reduce(xs, Reduction::Sum));
    let differing = [
        (call!(|group, xs| group.all_gather(xs)), "`all_gather` of 4 `u32`"),
        (call!(|group, xs| group.reduce_scatter(xs, Reduction::Sum)), "`reduce_scatter`"),
        (call!(|group, _xs| group.barrier()), "`barrier`"),
        (call!(|group, xs| group.all_reduce(&mut xs.slice_mut(1..)?, Reduction::Sum)), "of 3 `u32`"),
        (call!(|group, xs| group.all_reduce(&mut xs.cast_mut::<f32>()?, Reduction::Sum)), "of 4 `f32`"),
        (call!(|group, xs| group.all_reduce(xs, Reduction::Max)), "`Max`"),
        (call!(|group, xs| collective::sum(group, xs)), "`all_gather` of 1"),
        (call!(|group, xs| collective::sort(group, xs)), "`all_gather` of 1"),
    ];
    for (other, words) in differing {
        assert_reported(
            &[sum, other],
            &["calls differ", "rank 0 calls `all_reduce` of 4 `u32` by `Sum`", words],
        );
    }
    let first = call!(|group, xs| group.broadcast(xs, 0));
    assert_reported(&[first, call!(|group, xs| group.broadcast(xs, 1))], &["root 0", "root 1"]);
    let whole = call!(|group, xs| group.all_to_all(xs));
    assert_reported(
        &[whole, call!(|group, xs| group.all_to_all(&xs.slice(2..)?))],
        &["sends 1 `u32`", "receives 2"],
    );
    let send = call!(|group, xs| group.send(xs, 1));
    assert_reported(
        &[send, call!(|group, xs| group.recv(&mut xs.slice_mut(1..)?, 0))],
        &["sends 4", "receives 3"],
    );
    assert_reported(
        &[send, call!(|group, xs| group.recv(&mut xs.cast_mut::<i32>()?, 0))],
        &["`u32`", "`i32`"],
    );
}

#[test]
fn deadlocks_of_any_number_of_ranks() {
    let send = call!(|group, xs| group.send(xs, (group.rank() + 1) % group.size()));
    let also_send = call!(|group, xs| group.send(xs, (group.rank() + 1) % group.size()));
    let recv = call!(|group, xs| group.recv(xs, (group.rank() + 1) % group.size()));
    let gather = call!(|group, xs| group.all_gather(xs));
    assert_reported(&[send], &["deadlock", "itself"]);
    assert_reported(
        &[send, also_send],
        &["deadlock", "rank 0 waits in `send`", "rank 1 waits in `send`", "`exchange`"],
    );
    assert_reported(&[recv, recv], &["deadlock"]);
    assert_reported(&[gather, recv], &["deadlock", "`all_gather`", "`recv`"]);
    assert_reported(&[send, also_send, recv], &["deadlock", "rank 2 waits in `recv`"]);
}

#[test]
fn a_deadlock_through_two_communicators() {
    let devices = simulators(2);
    let [first, second] = [(); 2].map(|()| Communicator::builder().timeout(LONG).local(&devices).unwrap());
    let outcomes = on_threads([&first[0], &second[1]], Communicator::barrier);
    outcomes.into_iter().for_each(|outcome| assert_fails(outcome, ErrorKind::Collective, &["deadlock"]));
}

#[test]
fn ranks_that_share_a_thread_are_told_so() {
    let groups = Communicator::builder().timeout(SHORT / 4).local(&simulators(2)).unwrap();
    assert_fails(groups[0].barrier(), ErrorKind::Collective, &["for rank 1", "a thread of its own"]);
}

/// NCCL itself sees only bytes in these calls, and would accept them.
#[test]
fn through_nccl_a_mismatch_that_does_not_hang_is_an_error_too() {
    let Some(_) = nvrtc_for_test() else { return };
    let driver = StandIn::new(Pose::EightGpus);
    let broadcast = [
        call!(|group, xs| group.broadcast(xs, 0)),
        call!(|group, xs| group.broadcast(&mut xs.cast_mut::<f32>()?, 0)),
    ];
    let message =
        [call!(|group, xs| group.send(xs, 1)), call!(|group, xs| group.recv(&mut xs.cast_mut::<u64>()?, 0))];
    for calls in [broadcast, message] {
        let mut outcomes = on_ranks(&gpus(&driver, 2), LONG, |group| {
            let mut xs = group.cuda().vector(4)?;
            calls[group.rank()].1(&group, &mut xs).and_then(|()| xs.copy_out())
        });
        assert_fails(outcomes.remove(1), ErrorKind::Collective, &["does not match", file!()]);
    }
}
