//! Edge cases of the algorithms that the catalogue's integer inputs miss: floats, structs, large elements,
//! bin edges and invalid input.

use std::cmp::Reverse;
use std::sync::atomic::AtomicU32;

use pitchstone::algorithms::*;
use pitchstone::prelude::*;

#[track_caller]
fn assert_refused<T>(result: pitchstone::Result<T>, words: &str) {
    let message = result.map(drop).unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

fn bits(xs: &[f32]) -> Vec<u32> {
    xs.iter().map(|x| x.to_bits()).collect()
}

#[test]
fn floats_are_ordered_by_total_cmp_and_runs_are_found_by_equality() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let edges = [0.0, -0.0, f32::NAN, f32::NAN, -f32::NAN, 1.5, 1.5, f32::NEG_INFINITY, -0.0, 0.0, f32::NAN];
    for host in [edges.to_vec(), edges.repeat(700)] {
        let (xs, mut order): (_, Vec<usize>) = (cuda.copy_in(&host)?, (0..host.len()).collect());
        assert_eq!([argmin(&xs)?, argmax(&xs)?].map(|found| found.map(|(at, _)| at)), [Some(4), Some(2)]);
        order.sort_by(|&a, &b| host[b].total_cmp(&host[a]));
        let k = host.len() * 2 / 3;
        assert_eq!(top_k(&xs, k)?.1.copy_out()?, order[..k]);
        let mut firsts = host.clone();
        firsts.dedup();
        assert_eq!(bits(&unique(&xs)?.copy_out()?), bits(&firsts));
    }
    let (a, b) = (cuda.copy_in(&[-f32::NAN, 0.0, f32::NAN])?, cuda.copy_in(&[-0.0f32, 1.0])?);
    assert_eq!(bits(&merge(&a, &b)?.copy_out()?), bits(&[-f32::NAN, -0.0, 0.0, 1.0, f32::NAN]));
    assert_eq!(upper_bound(&a, &b)?.copy_out()?, [1, 2]);
    Ok(())
}

#[test]
fn a_key_may_hold_a_bool_a_reversed_float_and_an_option() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let key = kernel_fn!(|x: i16| (x % 2 == 0, Reverse((x / 512) as f16), (x as u8).checked_sub(200)));
    for len in [500, 9000] {
        let mut host = random_vec::<i16>(len);
        let mut xs = cuda.copy_in(&host)?;
        sort_by_key(&mut xs, key)?;
        host.sort_by_key(|&x| (x % 2 == 0, Reverse(x / 512), (x as u8).checked_sub(200)));
        assert_eq!(xs.copy_out()?, host);
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Element)]
struct Reading {
    station: u16,
    history: [i32; 9],
}

#[test]
fn large_structs_are_elements_and_closures_may_take_references() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let reading = |(i, x): (usize, u16)| Reading { station: x % 50, history: [i as i32 % 7 - 3; 9] };
    let host: Vec<Reading> = random_vec::<u16>(1500).into_iter().enumerate().map(reading).collect();
    let (mut xs, mut out, mut expected) = (cuda.copy_in(&host)?, cuda.vector(host.len())?, host.clone());

    let (kept, rest): (Vec<Reading>, Vec<Reading>) = host.iter().partition(|x| x.station < 9);
    let (parts, count) = partition(&xs, kernel_fn!(|x: Reading| x.station < 9))?;
    assert_eq!((count, parts.copy_out()?), (kept.len(), [kept, rest].concat()));

    expected.sort_by_key(|x| Reverse(x.station));
    sort_by_into(&xs, kernel_fn!(|a: &Reading, b: &Reading| b.station.cmp(&a.station)), &mut out)?;
    sort_by_key(&mut xs, kernel_fn!(|x: &Reading| Reverse(x.station)))?;
    assert_eq!([xs.copy_out()?, out.copy_out()?], [expected.clone(), expected]);
    Ok(())
}

#[test]
fn a_value_on_the_edge_of_a_bin_is_counted_in_that_bin() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    // Multiplying by a rounded 1/49 would put several of these values in the previous bin.
    let edges: Vec<f32> = (0..=200).flat_map(|n| [49.0 * n as f32, (49.0 * n as f32).next_down()]).collect();
    let xs = cuda.copy_in(&[&edges[..], &[f32::NAN, f32::INFINITY]].concat())?;
    assert_eq!(histogram_even(&xs, 200, 0.0..9800.0)?.copy_out()?, [2; 200]);
    assert_eq!(histogram_even(&xs, 200, 0.0..=9800.0)?.copy_out()?, [&[2; 199][..], &[3]].concat());
    assert_eq!(histogram_even(&xs, 2, f32::MIN..f32::MAX)?.copy_out()?[1], 402);

    let third = u64::MAX / 3;
    let wide = cuda.copy_in(&[0, third - 1, third, 2 * third - 1, 2 * third, u64::MAX - 1, u64::MAX])?;
    assert_eq!(histogram_even(&wide, 3, 0..u64::MAX)?.copy_out()?, [2, 2, 2]);
    assert_eq!(histogram_even(&wide, 3, 0..=u64::MAX)?.copy_out()?, [3, 2, 2]);
    let signed = cuda.copy_in(&[-128i8, -1, 0, 127])?;
    assert_eq!(histogram_even(&signed, 2, -128..=127)?.copy_out()?, [2, 2]);

    assert!(histogram_even(&signed, 0, 0..9)?.is_empty());
    assert_refused(histogram_even(&signed, 2, 5..5), "is empty");
    assert_refused(histogram_even(&signed, 2, 5..), "must be `low..high`");
    assert_refused(histogram_even(&xs, 2, 1.0..1.0), "is empty");
    assert_refused(histogram_even(&xs, 2, 0.0..f32::NAN), "must have finite ends");
    Ok(())
}

#[test]
fn bad_offsets_are_named_and_leave_the_data_alone() -> pitchstone::Result<()> {
    let (cuda, host) = (Cuda::new()?, random_vec::<u32>(12_000));
    let mut xs = cuda.copy_in(&host)?;
    let cases: [(&[i64], _); 5] = [
        (&[0, 9000, 20, 12_000], "offset 2 is 20, and the one before it is greater"),
        (&[11_000, 5, 7], "offset 1 is 5"),
        (&[0, 12_001, 12_000], "offset 1 passes the end of the 12000 elements"),
        (&[1 << 40], "offset 0 passes the end"),
        (&[-1, 5], "offset 0 is negative"),
    ];
    for (offsets, words) in cases {
        let offsets = cuda.copy_in(offsets)?;
        assert_refused(segmented_reduce(&xs, &offsets, 0, kernel_fn!(|a: u32, b: u32| a + b)), words);
        assert_refused(segmented_sort(&mut xs, &offsets), words);
        let mut sorted = cuda.vector(host.len())?;
        assert_refused(segmented_sort_into(&xs, &offsets, &mut sorted).and_then(|()| cuda.sync()), words);
        assert_eq!(xs.copy_out()?, host);
    }

    let (mut sorted, mut expected) = (cuda.vector(host.len())?, host.clone());
    segmented_sort_into(&xs, &cuda.copy_in(&[5i64, 11_000])?, &mut sorted)?;
    expected[5..11_000].sort_unstable();
    assert_eq!(sorted.copy_out()?, expected);
    Ok(())
}

#[test]
fn unequal_lengths_and_too_little_room_are_errors() -> pitchstone::Result<()> {
    let (cuda, add) = (Cuda::new()?, kernel_fn!(|a: u32, b: u32| a + b));
    let (keys, values) = (cuda.copy_in(&[1u32, 1, 2])?, cuda.copy_in(&[5u32, 6])?);
    assert_refused(reduce_by_key(&keys, &values, 0, add), "there are 3 keys, but 2 values");
    assert_refused(scan_by_key(&keys, &values, 0, add), "there are 3 keys, but 2 values");
    assert_refused(select(&keys, &cuda.copy_in(&[true])?), "there are 3 elements, but 1 flags");
    assert_refused(
        top_k_into(&keys, 2, &mut cuda.vector(2)?, &mut cuda.vector(3)?),
        "2 values and 3 indices",
    );
    let queued = unique_into(&keys, &mut cuda.vector(1)?, &mut cuda.vector(1)?);
    assert_refused(queued.and_then(|()| cuda.sync()), "more runs than the 1 that there is room for");
    Ok(())
}

/// Unsorted input and an inconsistent comparator must be harmless. The simulator would report an
/// out-of-bounds access, a race, an unwritten element or an endless loop.
#[test]
fn no_order_gives_some_of_the_elements_and_nothing_worse() -> pitchstone::Result<()> {
    let (cuda, host) =
        (Cuda::new()?, random_vec::<u32>(20_000).into_iter().map(|x| x | 1).collect::<Vec<_>>());
    let mut xs = cuda.copy_in(&host)?;
    let merged = merge(&xs.slice(..7000)?, &xs.slice(7000..)?)?;
    assert!(lower_bound(&xs, &xs)?.copy_out()?.iter().all(|&at| at <= host.len()));
    sort_by(&mut xs, kernel_fn!(|a: u32, b: u32| (a * b >> 9 & 3).cmp(&2)))?;
    assert!([merged.copy_out()?, xs.copy_out()?].concat().iter().all(|x| x % 2 == 1));
    Ok(())
}

#[test]
fn a_closure_whose_static_has_changed_gets_a_new_kernel() -> pitchstone::Result<()> {
    static LIMIT: AtomicU32 = AtomicU32::new(0);
    let cuda = Cuda::new()?;
    let (xs, below) = (cuda.copy_in(&[1u32, 2, 3])?, kernel_fn!(|x: u32| x < comptime!(LIMIT.load(Relaxed))));
    for (limit, expected) in [(2, &[1][..]), (3, &[1, 2]), (2, &[1])] {
        LIMIT.store(limit, Relaxed);
        assert_eq!(filter(&xs, below)?.copy_out()?, expected);
    }
    Ok(())
}

#[test]
fn a_repeated_call_records_its_closure_on_the_calling_thread() -> pitchstone::Result<()> {
    thread_local!(static RECORDINGS: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });
    let cuda = Cuda::new()?;
    let add = kernel_fn!(|a: u32, b: u32| a + b + 0 * comptime!(RECORDINGS.replace(RECORDINGS.get() + 1)));
    let xs = cuda.copy_in(&[1, 2, 3])?;
    assert_eq!([reduce(&xs, 0, add)?, reduce(&xs, 0, add)?], [6, 6]);
    assert_eq!(RECORDINGS.get(), 2);
    Ok(())
}
