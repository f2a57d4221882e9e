//! Tests of `pitchstone::testing`: it accepts correct kernels, finds planted bugs, and reports a minimal
//! example.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pitchstone::prelude::*;
use pitchstone::testing::proptest::collection::vec;
use pitchstone::testing::proptest::prelude::*;
use pitchstone::testing::{any_element, check};

use crate::{assert_has, on_ir};

pub fn cuda() -> Cuda {
    on_ir().build().unwrap()
}

/// Runs `test`, which must panic, and returns the panic's message.
#[track_caller]
pub fn failure(test: impl FnOnce()) -> String {
    let payload = catch_unwind(AssertUnwindSafe(test)).expect_err("the check should fail");
    payload
        .downcast::<String>()
        .map_or_else(|other| other.downcast_ref::<&str>().unwrap().to_string(), |it| *it)
}

#[kernel]
fn copy<T: Element>(xs: Pull<T>) -> Push<T> {
    xs.push()
}

#[test]
fn it_tries_awkward_lengths_and_edge_values() {
    let (mut lengths, mut floats, mut integers) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    check(copy::<(f32, i16)>).on(&cuda()).seed(1).threads([64]).against(|xs| {
        lengths.insert(xs.len());
        floats.extend(xs.iter().map(|x| x.0.to_bits()));
        integers.extend(xs.iter().map(|x| x.1));
        xs.to_vec()
    });
    assert!(
        [0, 1, 2, 31, 32, 33, 63, 64, 65, 255, 256, 257, 1023, 1024, 1025]
            .iter()
            .all(|it| lengths.contains(it))
    );
    let tiny = f32::from_bits(1);
    for x in [0.0, -0.0, 1.0, -1.0, tiny, f32::MIN_POSITIVE, f32::MAX, f32::MIN, f32::INFINITY, f32::NAN] {
        assert!(floats.contains(&x.to_bits()), "{x:?}");
    }
    assert!([0, 1, -1, 255, 256, i16::MIN, i16::MAX].iter().all(|it| integers.contains(it)));
    assert!(floats.len() > 1000 && integers.len() > 1000);
}

#[test]
fn ranges_and_lengths_are_kept_to() {
    type Mixed = (f16, f32, u8, i64, bool);
    let (mut lengths, mut seen) = (BTreeSet::new(), Vec::<Mixed>::new());
    let limited = check(copy::<Mixed>).on(&cuda()).seed(2).threads([32]).integers(-3..300).floats(0.1..=0.3);
    limited.multiple_of(7).against(|xs| {
        lengths.insert(xs.len());
        seen.extend(xs);
        xs.to_vec()
    });
    assert!(lengths.iter().all(|len| len % 7 == 0) && lengths.contains(&0) && lengths.contains(&7));
    // Neither 0.1 nor 0.3 is exactly an `f16` or an `f32`, so rounding could leave the range.
    assert!(seen.iter().flat_map(|x| [x.0.to_f64(), x.1.into()]).all(|x| (0.1..=0.3).contains(&x)));
    let ends =
        |of: fn(&Mixed) -> i64| (seen.iter().map(of).min().unwrap(), seen.iter().map(of).max().unwrap());
    assert_eq!([ends(|x| x.2.into()), ends(|x| x.3), ends(|x| x.4.into())], [(0, 255), (-3, 299), (0, 1)]);
}

#[test]
fn a_rare_value_is_found_and_shrunk_to_its_threshold() {
    let clipped = kernel_fn!(|a: u8, xs: Pull<i32>| xs.map(|x| x.min(1234567) ^ a as i32).push());
    for seed in 0..4 {
        let text = failure(|| {
            let check = check(clipped).on(&cuda()).seed(seed).lengths([1, 3000]);
            check.rounds(9).against(|a, xs| xs.iter().map(|x| x ^ i32::from(a)).collect())
        });
        let words = "element 0 of the output is 1234567, but plain Rust gives 1234568; 1 of 1 differ";
        assert_has(&text, &[words, "argument 1: 0\n", "argument 2: [1234568]\n", "32 threads a block\n"]);
    }
}

#[test]
fn a_fault_past_a_tile_is_shrunk_to_the_least_length() {
    let first_tile = kernel_fn!(|xs: Pull<u32>| xs.take(300).grid_sum());
    let text = failure(|| {
        check(first_tile).on(&cuda()).seed(3).integers(0..1000).against(|xs| vec![xs.iter().sum()]);
    });
    assert_has(&text, &["argument 1: [0 (300 times), 1] (301 elements)\n"]);
}

#[test]
fn two_values_far_apart_are_both_kept() {
    let text = failure(|| {
        check(copy::<u8>).on(&cuda()).seed(4).against(|xs| {
            let is_spoilt = xs.len() > 1 && xs[0] > 9 && xs[xs.len() - 1] > 99 && xs.len() % 64 != 2;
            if is_spoilt { Vec::new() } else { xs.to_vec() }
        })
    });
    assert_has(&text, &["argument 1: [10, 0, 100]\n", "the output has 3 elements, but plain Rust gives 0"]);
}

#[test]
fn a_fault_that_needs_a_launch_shape_is_found_and_the_shape_is_named() {
    let by_size = kernel_fn!(|xs: Pull<u32>| xs.map(|x| x + (simt::threads() % 64 == 0) as u32).push());
    let text = failure(|| check(by_size).on(&cuda()).seed(5).against(|xs| xs.to_vec()));
    assert_has(&text, &["argument 1: [0]\n", "with 256 threads a block\n"]);

    // This kernel assumes that blocks start in order, which is true only without a schedule seed.
    let tickets = kernel_fn!(|xs: Pull<u8>| {
        let next = Mutable::filled(1, 0u32);
        xs.per_block(|_| next.atomic_add(0, 1))
    });
    let text = failure(|| check(tickets).on(&cuda()).seed(5).against(|xs| (0..xs.len() as u32).collect()));
    assert_has(&text, &["but plain Rust gives", ", schedule seed "]);
}

/// A kernel cannot observe its arguments' alignment or its grid, so the test reads them from a profile.
#[test]
fn arrays_are_misaligned_and_grids_vary() {
    let cuda = cuda();
    let run = || {
        check(copy::<u32>)
            .on(&cuda)
            .seed(6)
            .threads([32])
            .lengths([1024])
            .rounds(5)
            .against(|xs| xs.to_vec());
        Ok(())
    };
    let (_, profile) = cuda.profile(run).unwrap();
    let seen: BTreeSet<_> =
        profile.__launches().map(|it| (it.blocks, it.profile.total.wide_bytes > 0)).collect();
    assert!([(1, false), (1, true), (3, false), (3, true)].iter().all(|it| seen.contains(it)), "{seen:?}");
}

#[test]
fn a_race_is_reported_with_the_two_elements_that_meet() {
    let tally =
        kernel_fn!(|counts: Mutable<u32>, keys: Pull<u32>| keys.for_each(|key| counts[key as usize] += 1));
    let text = failure(|| {
        let check =
            check(tally).on(&cuda()).seed(7).integers(0..50).prepare(|counts, _| counts.resize(50, 0));
        check.against(|counts, keys| keys.iter().for_each(|&key| counts[key as usize] += 1))
    });
    assert_has(&text, &["fails its check: race in", file!()]);
    let keys = text.split_once("argument 2: [").unwrap().1.split_once(']').unwrap().0;
    assert!(keys.split_once(", ").is_some_and(|(first, second)| first == second), "{text}");
}

#[test]
fn mutables_and_several_outputs_are_compared() {
    #[kernel]
    fn three(m: Mutable<u8>, by: Uniform<u8>, xs: Pull<u8>) -> (Push<u8>, Push<bool>) {
        m.update(|_, x| x + by.get());
        (xs.rev().push(), xs.map(|x| x > 7).push())
    }
    let with = |step: u8, least: u8| {
        check(three).on(&cuda()).seed(8).threads([32]).against(|m, by, xs| {
            m.iter_mut().for_each(|x| *x = x.wrapping_add(by).wrapping_add(step));
            (xs.iter().rev().copied().collect(), xs.iter().map(|&x| x > least).collect())
        })
    };
    with(0, 7);
    assert_has(&failure(|| with(1, 7)), &["element 0 of argument 1 is 0, but plain Rust gives 1"]);
    assert_has(&failure(|| with(0, 8)), &["element 0 of output 2 is true", "argument 3: [8]\n"]);
}

#[derive(Clone, Copy, Debug, Element)]
struct Particle {
    alive: bool,
    at: [f64; 2],
    charge: i8,
}

#[test]
fn a_struct_is_made_compared_and_shrunk_field_by_field() {
    let text = failure(|| {
        check(copy::<Particle>).on(&cuda()).seed(9).against(|xs| {
            let spoil = |p: Particle| Particle { alive: p.alive ^ (p.at[1] > 2.5 && p.charge < 0), ..p };
            xs.iter().copied().map(spoil).collect()
        })
    });
    assert_has(&text, &["argument 1: [Particle { alive: false, at: [0.0, 3.0], charge: -1 }]\n"]);
}

#[test]
fn each_tolerance_allows_just_what_it_says() {
    let passes = |got: f32, wanted: f32, within: (u64, f64, f64)| {
        let check = check(copy::<f32>).on(&cuda()).threads([32]).lengths([1]).prepare(move |xs| xs[0] = got);
        let check = check.within_ulps(within.0).within_relative(within.1).within_absolute(within.2);
        catch_unwind(AssertUnwindSafe(|| check.against(|_| vec![wanted]))).is_ok()
    };
    let (tiny, none, all) = (f32::from_bits(1), (0, 0.0, 0.0), (u64::MAX, 1e30, 1e300));
    let cases = [
        (0.0, -0.0, none, true),
        (f32::NAN, -f32::NAN, none, true),
        (1.0, 1f32.next_up(), none, false),
        (1.0, 1f32.next_up().next_up(), (2, 0.0, 0.0), true),
        (1.0, 1f32.next_up().next_up(), (1, 0.0, 0.0), false),
        (tiny, -tiny, (2, 0.0, 0.0), true),
        (tiny, -tiny, (1, 0.0, 0.0), false),
        (9.0, 8.0, (0, 0.125, 0.0), true),
        (9.0, 8.0, (0, 0.12, 0.0), false),
        (tiny, 0.0, (0, 1e-6, 0.0), true),
        (0.25, -0.25, (0, 0.0, 0.5), true),
        (0.25, -0.25, (1, 0.1, 0.49), false),
        (f32::MAX, f32::INFINITY, all, false),
        (f32::NAN, 1.0, all, false),
    ];
    for (got, wanted, within, expected) in cases {
        assert_eq!(passes(got, wanted, within), expected, "{got:?} for {wanted:?}, within {within:?}");
    }
    let integers = || check(copy::<u32>).on(&cuda()).within_absolute(9.0).against(|xs| vec![1; xs.len()]);
    assert_has(&failure(integers), &["is 0, but plain Rust gives 1"]);
}

#[test]
fn a_test_that_is_itself_at_fault_gets_a_hint() {
    let sum = || check(kernel_fn!(|xs: Pull<f32>| xs.grid_sum())).on(&cuda()).seed(10).threads([64]);
    let exact = |xs: &[f32]| vec![xs.iter().copied().map(f64::from).sum::<f64>() as f32];
    assert_has(&failure(|| sum().against(exact)), &["hint: floats are compared exactly"]);
    assert_has(
        &failure(|| sum().within_relative(1e-5).rounds(50).against(exact)),
        &["limit the inputs with `floats`"],
    );
    sum().within_relative(1e-5).floats(0.0..=1.0).against(exact);

    let sums = || check(kernel_fn!(|xs: Pull<u8>| xs.split_up(8).per_thread(|run| run[0]))).on(&cuda());
    let firsts = |xs: &[u8]| xs.iter().step_by(8).copied().collect();
    assert_has(&failure(|| sums().against(firsts)), &["cannot launch", "argument 1: [0]\n", "`multiple_of`"]);
    sums().multiple_of(8).against(firsts);

    let text = failure(|| {
        check(copy::<u8>).on(&cuda()).against(|xs| xs.iter().map(|x| x.strict_add(56) - 56).collect());
    });
    assert_has(&text, &["the plain Rust panicked at ", "argument 1: [200]\n", "`wrapping_add`"]);
}

#[test]
fn a_size_is_small_and_a_kernel_need_have_no_array() {
    let mut sizes = BTreeSet::new();
    check(kernel_fn!(|len: usize| Pull::indices(len).push())).on(&cuda()).seed(11).against(|len| {
        sizes.insert(len);
        (0..len).collect()
    });
    assert_eq!((sizes.first(), sizes.last()), (Some(&0), Some(&300)));
    check(kernel_fn!(|| Pull::once(7u8).push())).on(&cuda()).threads([32]).against(|| vec![7]);
}

#[test]
fn a_strategy_gives_the_inputs_and_shrinks_them() {
    let gather =
        kernel_fn!(|table: Pull<Particle>, keys: Pull<u32>| keys.map(|key| table[key as usize % 5]).push());
    let with = |most: u32| {
        let inputs = (1..=most).prop_flat_map(|len| (vec(any_element(), len as usize), vec(0..len, 0..50)));
        let check = check(gather).on(&cuda()).seed(12).threads([32]).inputs(inputs);
        check.against(|table, keys| keys.iter().map(|&key| table[key as usize]).collect())
    };
    with(5);
    assert_has(&failure(|| with(6)), &["argument 2: [5]\n"]);
}

#[test]
fn the_printed_seed_repeats_the_run() {
    let run = |seed: Option<u64>| {
        let (mut tried, check) = (Vec::new(), check(copy::<u64>).on(&cuda()));
        let text = failure(|| {
            seed.into_iter().fold(check, |check, seed| check.seed(seed)).against(|xs| {
                tried.push(xs.to_vec());
                xs.iter().take(40).copied().collect()
            })
        });
        (tried, text)
    };
    let (tried, text) = run(None);
    let seed = text.rsplit_once("to repeat it, set PITCHSTONE_SEED=").unwrap().1.parse().unwrap();
    assert_eq!(seed, random_seed());
    assert!(run(Some(seed)).0 == tried && run(Some(!seed)).0 != tried);
}

#[test]
fn choices_that_would_test_nothing_are_refused() {
    let bytes = || check(copy::<u8>).on(&cuda());
    let refusals: [(&dyn Fn(), &str); 9] = [
        (&|| drop(bytes().lengths([])), "at least one length"),
        (&|| drop(bytes().threads([])), "at least one size"),
        (&|| drop(bytes().rounds(0)), "at least one round"),
        (&|| drop(bytes().multiple_of(0)), "at least one element"),
        (&|| drop(bytes().integers(3..3)), "not empty"),
        (&|| drop(bytes().floats(0.0..=f64::NAN)), "not empty"),
        (&|| drop(bytes().within_relative(f64::NAN)), "must be finite"),
        (&|| bytes().integers(256..).against(|xs| xs.to_vec()), "no u8 lies in the range"),
        (&|| bytes().threads([33]).against(|xs| xs.to_vec()), "cannot have 33 threads"),
    ];
    for (test, words) in refusals {
        assert_has(&failure(test), &[words]);
    }
}
