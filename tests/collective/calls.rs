//! Tests of each collective call's result, and of its ordering with other work.

use super::*;

#[test]
fn reductions_agree_with_plain_rust_for_each_type_of_nccls() {
    fn check<T: Num + Element>(group: &Communicator, from: fn(i32) -> T) -> Result<()> {
        // The values are small enough to be exact in every float type. In an unsigned type, the negative ones
        // are large and the sums wrap.
        let of = |rank: i32| [rank + 1, 2 - 2 * rank, -3, 4 * rank, 1, rank - 1];
        let fold = |op: &dyn Fn(i32, i32) -> i32| -> Vec<T> {
            (0..6).map(|at| from((0..3).map(|rank| of(rank)[at]).reduce(op).unwrap())).collect()
        };
        let pick = |wanted: bool| fold(&|a, b| if (from(a) < from(b)) == wanted { a } else { b });
        let cases = [
            (Reduction::Sum, fold(&|a, b| a + b)),
            (Reduction::Product, fold(&|a, b| a * b)),
            (Reduction::Min, pick(true)),
            (Reduction::Max, pick(false)),
        ];
        for (reduction, expected) in cases {
            let mut xs = group.cuda().copy_in(&of(group.rank() as i32).map(from))?;
            assert_eq!(group.reduce_scatter(&xs, reduction)?.copy_out()?, expected[2 * group.rank()..][..2]);
            group.all_reduce(&mut xs, reduction)?;
            assert_eq!(xs.copy_out()?, expected, "{reduction:?} of {}", std::any::type_name::<T>());
        }
        Ok(())
    }
    as_each_rank(3, |group| {
        macro_rules! check {
            ($($T:ty)*) => { $(check(group, |x| x as $T)?;)* };
        }
        check!(i8 u8 i32 u32 i64 u64 usize f32 f64);
        check(group, |x| f16::from_f32(x as f32))?;
        check(group, |x| bf16::from_f32(x as f32))
    });
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
enum Particle {
    Gone,
    Here { id: u16, mass: f64 },
}

#[test]
fn any_element_moves_in_slices_of_any_length_and_alignment() {
    let of = |rank: usize, at: usize| match (rank + at) % 3 {
        0 => Particle::Gone,
        _ => Particle::Here { id: (100 * rank + at) as u16, mass: at as f64 },
    };
    for size in [1, 4] {
        as_each_rank(size, |group| {
            let (cuda, rank) = (group.cuda(), group.rank());
            for part in [0, 1, 5] {
                let len = part * size;
                let data = |rank| (0..len).map(move |at| of(rank, at));
                let mut padded =
                    cuda.copy_in(&[Particle::Gone].into_iter().chain(data(rank)).collect::<Vec<_>>())?;
                let mut xs = padded.slice_mut(1..)?;
                assert!(group.all_gather(&xs)?.copy_out()?.into_iter().eq((0..size).flat_map(data)));
                let parts = (0..size).flat_map(|from| data(from).skip(rank * part).take(part));
                assert!(group.all_to_all(&xs)?.copy_out()?.into_iter().eq(parts));
                group.broadcast(&mut xs, size - 1)?;
                assert!(
                    padded.copy_out()?.into_iter().eq([Particle::Gone].into_iter().chain(data(size - 1)))
                );
            }
            assert_eq!(group.all_gather(&cuda.vector::<()>(2)?)?.len(), 2 * size);
            group.barrier()
        });
    }
}

#[test]
fn uneven_parts_reach_their_ranks_and_are_counted() {
    as_each_rank(3, |group| {
        let (cuda, rank) = (group.cuda(), group.rank());
        let part = |from: usize, to: usize| vec![(10 * from + to) as u16; (2 * from + to) % 4];
        let (sent, received) = ([0, 1, 2].map(|to| part(rank, to)), [0, 1, 2].map(|from| part(from, rank)));
        let lens = |parts: &[Vec<u16>; 3]| parts.each_ref().map(Vec::len);
        let mut out = cuda.vector(received.concat().len())?;
        group.all_to_all_uneven_into(
            &cuda.copy_in(&sent.concat())?,
            &lens(&sent),
            &mut out,
            &lens(&received),
        )?;
        assert_eq!(out.copy_out()?, received.concat());

        let (traffic, remote) =
            (group.traffic(), |parts: &[Vec<u16>; 3]| 2 * (parts.concat().len() - parts[rank].len()) as u64);
        assert_eq!(
            (traffic.calls, traffic.bytes_sent, traffic.bytes_received),
            (1, remote(&sent), remote(&received))
        );
        Ok(())
    });
}

#[test]
fn messages_match_in_order_however_each_side_groups_them() {
    as_each_rank(3, |group| {
        let (cuda, rank) = (group.cuda(), group.rank());
        let (mine, mut theirs) = (cuda.copy_in(&[rank as u8; 3])?, cuda.vector::<u8>(3)?);
        group.exchange().recv(&mut theirs, (rank + 2) % 3).send(&mine, (rank + 1) % 3).run()?;
        assert_eq!(theirs.copy_out()?, [(rank as u8 + 2) % 3; 3]);
        group.exchange().send(&mine, rank).recv(&mut theirs, rank).run()?;
        assert_eq!(theirs.copy_out()?, [rank as u8; 3]);

        // Rank 1 takes no part in these.
        let (mut wide, mut empty) = (cuda.copy_in(&[rank as f64 + 0.5])?, cuda.vector::<u32>(0)?);
        if rank == 0 {
            group.exchange().send(&mine, 2).send(&empty, 2).send(&wide, 2).run()?;
        } else if rank == 2 {
            group.recv(&mut theirs, 0)?;
            group.exchange().recv(&mut empty, 0).recv(&mut wide, 0).run()?;
            assert_eq!((theirs.copy_out()?, wide.copy_out()?), (vec![0; 3], vec![0.5]));
        }
        Ok(())
    });
}

#[test]
fn calls_are_ordered_with_the_work_of_other_streams_and_communicators() {
    each_way(2, |devices| {
        let [first, second] = [(); 2].map(|()| Communicator::local(devices).unwrap());
        let outcomes = on_threads(first.into_iter().zip(second), |(first, second)| {
            let cuda = first.cuda();
            let [a, b, c] = [cuda.stream()?, cuda.stream()?, cuda.stream()?];
            let (mut xs, mut ys) = (cuda.vector::<u32>(4)?, cuda.filled(4, 5u32)?);
            a.run(|| xs.fill(1 + first.rank() as u32))?;
            b.run(|| first.all_reduce(&mut xs, Reduction::Sum))?;
            c.run(|| second.all_reduce(&mut ys, Reduction::Product))?;
            let all = a.run(|| first.all_gather(&xs))?;
            b.run(|| xs.fill(0))?;
            drop(xs);
            Ok((all.copy_out()?, ys.copy_out()?))
        });
        let right = |outcome: &Result<_>| outcome.as_ref().is_ok_and(|it| *it == (vec![3; 8], vec![25; 4]));
        assert!(outcomes.iter().all(right), "{outcomes:?}");
    });
}

#[test]
fn a_graph_replays_its_collectives_and_outlives_the_communicator() {
    each_way(2, |devices| {
        let outcomes = on_ranks(devices, LONG, |group| -> Result<_> {
            let (cuda, peer) = (group.cuda().clone(), 1 - group.rank());
            let (mut xs, mut theirs, mut all) =
                (cuda.copy_in(&[1u32, peer as u32])?, cuda.vector::<u32>(2)?, None);
            let graph = cuda.record(|| {
                group.exchange().send(&xs, peer).recv(&mut theirs, peer).run()?;
                group.all_reduce(&mut xs, Reduction::Sum)?;
                all = Some(group.all_gather(&theirs)?);
                assert_fails(group.barrier(), ErrorKind::InvalidInput, &["cannot be recorded"]);
                Ok(())
            })?;
            assert_eq!((xs.copy_out()?, group.traffic().calls), (vec![1, peer as u32], 0));
            graph.launch()?;
            assert_eq!(all.as_ref().unwrap().copy_out()?, [1, 0, 1, 1]);
            group.all_reduce(&mut xs, Reduction::Sum)?;
            assert_eq!(group.traffic().calls, 4);
            drop(group);
            graph.launch()?;
            Ok((xs.copy_out()?, all.unwrap().copy_out()?))
        });
        let right =
            |outcome: &Result<_>| outcome.as_ref().is_ok_and(|it| *it == (vec![8, 4], vec![4, 2, 4, 2]));
        assert!(outcomes.iter().all(right), "{outcomes:?}");
    });
}

#[test]
fn bad_arguments_are_refused_before_anything_is_sent() {
    as_each_rank(2, |group| {
        let (cuda, invalid) = (group.cuda(), ErrorKind::InvalidInput);
        let (mut three, mut four) = (cuda.vector::<u32>(3)?, cuda.vector::<u32>(4)?);
        assert_fails(group.broadcast(&mut three, 2), invalid, &["`broadcast` at", file!(), "no rank 2"]);
        assert_fails(group.send(&three, usize::MAX), invalid, &["no rank"]);
        assert_fails(group.all_gather_into(&three, &mut four), invalid, &["has 4 elements, but must have 6"]);
        assert_fails(group.reduce_scatter(&three, Reduction::Sum), invalid, &["equal parts"]);
        assert_fails(group.reduce_scatter_into(&four, Reduction::Sum, &mut three), invalid, &["must have 2"]);
        assert_fails(group.all_to_all(&three), invalid, &["equal parts"]);
        assert_fails(group.all_to_all_into(&four, &mut three), invalid, &["must have 4"]);
        let mut uneven =
            |sent: &[usize], received| group.all_to_all_uneven_into(&four, sent, &mut three, received);
        assert_fails(uneven(&[4], &[1, 2]), invalid, &["1 parts, for 2 ranks"]);
        assert_fails(uneven(&[usize::MAX, 5], &[1, 2]), invalid, &["input has 4 elements"]);
        assert_fails(uneven(&[3, 1], &[1, 2]), invalid, &["to itself"]);
        assert_fails(group.all_gather(&Cuda::simulator()?.vector::<u8>(1)?), invalid, &["another `Cuda`"]);
        assert_fails(
            group.all_reduce(&mut cuda.vector::<u16>(1)?, Reduction::Sum),
            ErrorKind::Unsupported,
            &["u16"],
        );
        assert_fails(
            group.all_reduce(&mut cuda.vector::<u128>(1)?, Reduction::Sum),
            ErrorKind::Unsupported,
            &["u128"],
        );
        assert_eq!(group.traffic().calls, 0);
        group.barrier()
    });
}
