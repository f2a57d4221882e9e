//! Tests of the distributed sums and sort, whose input is one vector on each rank.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::*;

/// Generates `lens[rank]` keys for each rank. `key` receives the key's global index and a random number.
fn keys<K>(lens: &[usize], key: impl Fn(usize, u32) -> K) -> Vec<Vec<K>> {
    let (mut random, mut indices) = (Xoshiro256PlusPlus::seed_from_u64(1), 0..);
    lens.iter()
        .map(|&len| indices.by_ref().take(len).map(|index| key(index, random.random())).collect())
        .collect()
}

/// Sorts `inputs` across `devices`, and checks the order and the load balance. Returns each rank's keys and
/// traffic.
fn check_sort(devices: &[Cuda], inputs: &[Vec<u32>]) -> Vec<(Vec<u32>, collective::Traffic)> {
    let outcomes = on_ranks(devices, LONG, |group| {
        let share = collective::sort(&group, &group.cuda().copy_in(&inputs[group.rank()])?)?;
        Ok((share.copy_out()?, group.traffic()))
    });
    let (outcomes, mut expected) =
        (outcomes.into_iter().collect::<Result<Vec<_>>>().unwrap(), inputs.concat());
    expected.sort();
    assert!(outcomes.iter().flat_map(|(share, _)| share).eq(&expected));
    let even = expected.len() as f64 / devices.len() as f64;
    for (share, _) in &outcomes {
        let allowed = (even * 0.875).floor()..=(even * 1.125).ceil();
        assert!(allowed.contains(&(share.len() as f64)), "{} keys, where {even} would be even", share.len());
    }
    outcomes
}

/// Returns the bytes that a rank receives besides keys when one round of sampling is enough, as the manual
/// states.
fn overhead(size: u64) -> u64 {
    (size - 1) * (16 + 64 * (4 + 8))
}

fn sort_on(size: usize) {
    // The sanitizer would dominate the run time, and the test with two ranks covers the same kernels.
    let builder =
        Cuda::builder().simulator().setting("PITCHSTONE_SANITIZER", if size > 2 { "off" } else { "on" });
    let (devices, share): (Vec<_>, _) = ((0..size).map(|_| builder.clone().build().unwrap()).collect(), 200);
    let (even, total) = (vec![share; size], share * size);
    let mut lopsided = vec![0; size];
    lopsided[size / 2] = total;

    // These keys are distinct, so plain Rust can tell which of them had to move.
    let inputs = keys(&even, |index, _| (index as u32).wrapping_mul(0x9e37_79b9));
    for ((share, traffic), input) in check_sort(&devices, &inputs).into_iter().zip(&inputs) {
        let arrived = share.iter().filter(|key| !input.contains(key)).count() as u64;
        assert_eq!((traffic.calls, traffic.bytes_received), (5, 4 * arrived + overhead(size as u64)));
    }
    // Keys that are already sorted stay on their rank, except near the boundary between two ranks.
    let moved = check_sort(&devices, &keys(&even, |index, _| index as u32))
        .into_iter()
        .map(|(_, it)| it.bytes_received);
    assert!(moved.max() <= Some(4 * share as u64 / 8 + overhead(size as u64)));

    let hard = [
        keys(&even, |_, _| 7),
        keys(&even, |index, _| (index % share) as u32),
        keys(&lopsided, |_, random| if random % 10 > 0 { 1000 } else { random >> (random % 32) }),
    ];
    for inputs in hard {
        let outcomes = check_sort(&devices, &inputs);
        println!(
            "{size} ranks: the largest share has {:?} keys, where {share} are even",
            outcomes.iter().map(|it| it.0.len()).max()
        );
        for (share, traffic) in outcomes {
            assert!(
                traffic.calls == 5
                    && traffic.bytes_received <= 4 * share.len() as u64 + overhead(size as u64)
            );
        }
    }
}

#[test]
fn the_sort_is_balanced_and_moves_each_key_at_most_once_on_2_ranks() {
    sort_on(2);
}

#[test]
#[ignore = "each rank captures the kernels; `cargo xtask full ranks` runs it"]
fn the_sort_is_balanced_and_moves_each_key_at_most_once_on_8_and_64_ranks() {
    sort_on(8);
    sort_on(64);
}

#[test]
fn the_sort_takes_few_keys_or_none() {
    each_way(3, |devices| {
        for lens in [[0, 0, 0], [0, 1, 0], [2, 0, 5], [31, 9, 6], [900, 0, 350]] {
            check_sort(devices, &keys(&lens, |_, random| random % 5));
        }
        check_sort(&devices[..1], &keys(&[50], |_, random| random));
    });
}

#[test]
fn tuples_are_sorted_part_by_part_and_floats_as_by_total_cmp() {
    let special = [f32::NAN, -f32::NAN, 0.0, -0.0, f32::INFINITY, -1.5];
    let inputs = keys(&[100, 300, 200], |index, random| (special[random as usize % 6], index as i8 % 3));
    let sort = |group: Communicator| {
        collective::sort(&group, &group.cuda().copy_in(&inputs[group.rank()])?)?.copy_out()
    };
    let shares = on_ranks(&simulators(3), LONG, sort).into_iter().collect::<Result<Vec<_>>>().unwrap();
    let (mut expected, bits) = (inputs.concat(), |(x, n): (f32, i8)| (x.to_bits(), n));
    expected.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    assert!(shares.concat().into_iter().map(bits).eq(expected.into_iter().map(bits)));
    assert!(shares.iter().all(|share| share.len() <= 225));
}

#[test]
fn sums_run_over_ranks_of_any_lengths() {
    let inputs = keys(&[0, 700, 1, 0], |_, random| random);
    let running = |total: &mut u32, x: &u32| (*total = total.wrapping_add(*x), Some(*total)).1;
    let expected: Vec<_> = inputs.concat().iter().scan(0, running).collect();
    as_each_rank(4, |group| {
        let (own, start) = (&inputs[group.rank()], inputs[..group.rank()].concat().len());
        let (xs, mut sums) = (group.cuda().copy_in(own)?, None);
        assert_eq!(collective::sum(group, &xs)?, expected[700]);
        let graph =
            group.cuda().record(|| collective::inclusive_sum(group, &xs).map(|it| sums = Some(it)))?;
        graph.launch()?;
        assert_eq!(sums.unwrap().copy_out()?, expected[start..][..own.len()]);
        assert_eq!(group.traffic().bytes_received, 2 * 3 * 4);
        Ok(())
    });
}

#[test]
fn float_sums_have_the_same_bits_on_every_rank_and_keep_a_negative_zero() {
    let inputs = keys(&[100, 0, 300], |index, random| if index == 0 { -0.0 } else { random as f32 / 4e9 });
    let sums = on_ranks(&simulators(3), LONG, |group| {
        let xs = group.cuda().copy_in(&inputs[group.rank()]).unwrap();
        (
            collective::sum(&group, &xs).unwrap(),
            collective::inclusive_sum(&group, &xs).unwrap().copy_out().unwrap(),
        )
    });
    let exact: f64 = inputs.concat().into_iter().map(f64::from).sum();
    assert!(
        sums.iter().all(|(sum, _)| sum.to_bits() == sums[0].0.to_bits()) && sums[0].1[0].is_sign_negative()
    );
    assert!([sums[0].0, sums[2].1[299]].into_iter().all(|sum| (f64::from(sum) - exact).abs() < 1e-3));
}

#[test]
fn a_panic_behind_one_ranks_input_fails_all_and_an_unrelated_one_strands_none() {
    as_each_rank(2, |group| {
        let (cuda, is_culprit) = (group.cuda(), group.rank() == 1);
        assert_fails(collective::sort(group, &looked_up(cuda, is_culprit)?), ErrorKind::Panic, &[]);
        assert_fails(collective::sum(group, &looked_up(cuda, is_culprit)?), ErrorKind::Panic, &[]);
        assert_fails(
            collective::inclusive_sum(group, &looked_up(cuda, is_culprit)?)?.copy_out(),
            ErrorKind::Panic,
            &[],
        );

        looked_up(cuda, is_culprit)?;
        let share =
            collective::sort(group, &cuda.copy_in(&[1 - group.rank() as u32])?).and_then(|it| it.copy_out());
        assert_eq!(share.ok(), (!is_culprit).then(|| vec![group.rank() as u32]));
        group.barrier()
    });
}
