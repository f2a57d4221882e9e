//! Compares each algorithm with its `std` equivalent, for any integer element type. The inputs are empty,
//! constant, sorted, reversed, skewed and random. Their lengths lie around the algorithm's tile sizes, and
//! half of them are misaligned.
//!
//! The suite runs these checks on `u32`. `tests/catalogue.rs` runs them on every element size, under several
//! schedules.

use std::cmp::Reverse;
use std::fmt::Debug;

use pitchstone::algorithms::*;
use pitchstone::prelude::*;

pub trait Sample: Int + Key + Ord + Debug {
    /// Builds a value from the low bits of `x`.
    fn of(x: u128) -> Self;
    fn bits(self) -> u128;
}

macro_rules! samples {
    ($($T:ty)*) => {$(
        impl Sample for $T {
            fn of(x: u128) -> $T {
                x as $T
            }

            fn bits(self) -> u128 {
                self as u128
            }
        }
    )*};
}

samples!(u8 i16 u32 i64 u128);

fn random<T: Sample>(len: usize) -> Vec<T> {
    random_vec::<u128>(len).into_iter().map(T::of).collect()
}

/// Returns the length of a tile in which each of `threads` threads takes `items` elements, or proportionally
/// fewer if an element is larger than four bytes.
fn tile<T>(threads: usize, items: usize) -> usize {
    threads * (4 * items / size_of::<T>().max(4))
}

/// Returns the length of a [`tile`] of `bytes`-byte elements, with each thread's count made odd and capped at
/// 23.
fn odd_tile(threads: usize, items: usize, bytes: usize) -> usize {
    threads * ((4 * items / bytes.max(4)) | 1).min(23)
}

/// Returns runs of 1 to 8 equal elements, with an occasional run of thousands.
fn skewed<T: Sample>(len: usize) -> Vec<T> {
    let run =
        |x: u128| vec![T::of(x >> (x % 128)); if x.is_multiple_of(499) { 7000 } else { x as usize % 8 + 1 }];
    random_vec::<u128>(len).into_iter().flat_map(run).take(len).collect()
}

fn inputs<T: Sample>(tiles: &[usize]) -> Vec<Vec<T>> {
    let (tile, around) = (tiles[tiles.len() - 1], tiles.iter().flat_map(|&tile| [tile - 1, tile, tile + 1]));
    let mut sorted = random::<T>(tile + 9);
    sorted.sort_unstable();
    let reversed = sorted.iter().rev().copied().collect();
    let patterns = [vec![T::of(!0); 2 * tile + 9], sorted, reversed, skewed(2 * tile), skewed(4 * tile + 5)];
    around.chain([0, 1, 2]).map(random).chain(patterns).collect()
}

/// A copy of host data on the device, and its offset in the vector. On odd-numbered calls (`turn`), the
/// offset is one element, which misaligns the data.
struct Placed<T>(CUDAVector<T>, usize);

impl<T: Element> Placed<T> {
    fn new(cuda: &Cuda, host: &[T], turn: usize) -> Placed<T> {
        let skew = (turn % 2).min(host.len());
        Placed(cuda.copy_in(&[&host[..skew], host].concat()).unwrap(), skew)
    }

    fn get(&mut self) -> CUDASliceMut<'_, T> {
        self.0.slice_mut(self.1..).unwrap()
    }
}

fn for_inputs<T: Sample>(cuda: &Cuda, tiles: &[usize], mut check: impl FnMut(&[T], &mut Placed<T>, usize)) {
    for (turn, host) in inputs::<T>(tiles).into_iter().enumerate() {
        println!("input {turn}, of {} elements", host.len());
        check(&host, &mut Placed::new(cuda, &host, turn), turn);
    }
}

#[track_caller]
fn assert_holds<T: Element + PartialEq + Debug>(got: &impl Readable<Item = T>, expected: &[T]) {
    let got = got.view().copy_out().unwrap();
    assert_eq!(got.len(), expected.len());
    if let Some(at) = (0..got.len()).find(|&at| got[at] != expected[at]) {
        panic!("element {at} of {} is {:?}, and not {:?}", got.len(), got[at], expected[at]);
    }
}

/// A sum that restarts at each odd element. It is associative but not commutative, so it detects reordering.
#[kernel]
fn restart<T: Int>(a: T, b: T) -> T {
    if b & T::ONE == T::ONE { b } else { a + b }
}

fn restart_on_host<T: Sample>(a: T, b: &T) -> T {
    if b.bits() % 2 == 1 { *b } else { T::of(a.bits().wrapping_add(b.bits())) }
}

/// Returns operands for [`restart`]. So few are odd that a sum often carries from one tile to the next.
fn operands<T: Sample>(len: usize) -> Vec<T> {
    random_vec::<u128>(len).into_iter().map(|x| T::of(x & !1 | u128::from(x % 3001 == 0))).collect()
}

pub fn scans<T: Sample>(cuda: &Cuda) {
    for_inputs::<T>(
        cuda,
        &[if size_of::<T>() > 4 { odd_tile(128, 40, size_of::<T>()) } else { 4096 }],
        |host, _, turn| {
            let values = operands::<T>(host.len());
            let running = values.iter().scan(T::of(0), |sum, x| {
                *sum = restart_on_host(*sum, x);
                Some(*sum)
            });
            let (expected, mut xs): (Vec<T>, _) = (running.collect(), Placed::new(cuda, &values, turn));
            assert_holds(&scan(&xs.get(), T::of(0), restart::<T>).unwrap(), &expected);
            assert_eq!(
                reduce(&xs.get(), T::of(0), restart::<T>).unwrap(),
                expected.last().copied().unwrap_or(T::of(0))
            );
        },
    );
}

pub fn extremes<T: Sample>(cuda: &Cuda) {
    for_inputs::<T>(cuda, &[1024, 8192], |host, xs, _| {
        let numbered = || host.iter().copied().enumerate();
        assert_eq!(argmin(&xs.get()).unwrap(), numbered().min_by_key(|&(_, x)| x));
        assert_eq!(argmax(&xs.get()).unwrap(), numbered().min_by_key(|&(_, x)| Reverse(x)));
    });
}

pub fn greatest<T: Sample>(cuda: &Cuda) {
    for_inputs::<T>(cuda, &[odd_tile(512, 22, size_of::<T>() + 8), 6144], |host, xs, turn| {
        let mut order: Vec<usize> = (0..host.len()).collect();
        order.sort_by_key(|&i| Reverse(host[i]));
        for k in [[1, 100], [0, 1000], [7, usize::MAX]][turn % 3] {
            let ((values, indices), first) = (top_k(&xs.get(), k).unwrap(), &order[..k.min(host.len())]);
            assert_holds(&indices, first);
            assert_holds(&values, &first.iter().map(|&i| host[i]).collect::<Vec<_>>());
        }
    });
}

pub fn selections<T: Sample>(cuda: &Cuda) {
    let is_odd = kernel_fn!(|x: T| x & T::ONE == T::ONE);
    for_inputs::<T>(cuda, &[32, tile::<T>(256, 24)], |host, xs, turn| {
        let (odd, even): (Vec<T>, Vec<T>) = host.iter().partition(|x| x.bits() % 2 == 1);
        let (parts, count) = partition(&xs.get(), is_odd).unwrap();
        assert_holds(&parts, &[&odd[..], &even].concat());
        assert_eq!(count, odd.len());
        assert_holds(&filter(&xs.get(), is_odd).unwrap(), &odd);
        let flags: Vec<bool> = host.iter().map(|x| x.bits() % 2 == 0).collect();
        assert_holds(&select(&xs.get(), &Placed::new(cuda, &flags, turn / 2).get()).unwrap(), &even);
    });
}

pub fn runs<T: Sample>(cuda: &Cuda) {
    for_inputs::<T>(
        cuda,
        &[odd_tile(256, 30, size_of::<T>() + 8), odd_tile(256, 30, size_of::<T>())],
        |host, xs, _| {
            let (firsts, lengths): (Vec<T>, Vec<usize>) =
                host.chunk_by(T::eq).map(|run| (run[0], run.len())).unzip();
            let encoded = run_lengths(&xs.get()).unwrap();
            assert_holds(&encoded.0, &firsts);
            assert_holds(&encoded.1, &lengths);
            assert_holds(&unique(&xs.get()).unwrap(), &firsts);
        },
    );
}

pub fn by_key<T: Sample>(cuda: &Cuda) {
    for_inputs::<T>(cuda, &[odd_tile(256, 30, 2 * size_of::<T>())], |host, keys, turn| {
        let (values, mut firsts, mut totals, mut scanned) =
            (operands::<T>(host.len()), vec![], vec![], vec![]);
        for run in host.chunk_by(T::eq) {
            let total = values[scanned.len()..][..run.len()].iter().fold(T::of(0), |sum, x| {
                scanned.push(restart_on_host(sum, x));
                restart_on_host(sum, x)
            });
            firsts.push(run[0]);
            totals.push(total);
        }
        let mut values = Placed::new(cuda, &values, turn / 2);
        let reduced = reduce_by_key(&keys.get(), &values.get(), T::of(0), restart::<T>).unwrap();
        assert_holds(&reduced.0, &firsts);
        assert_holds(&reduced.1, &totals);
        assert_holds(&scan_by_key(&keys.get(), &values.get(), T::of(0), restart::<T>).unwrap(), &scanned);
    });
}

/// Returns two lists of segment offsets for `len` elements, chosen by `turn`. They cover one whole segment,
/// tiny and empty segments, very unequal segments, elements outside every segment, and no segments at all.
fn cuts(len: usize, turn: usize) -> Vec<Vec<u32>> {
    let rising = |size: fn(u32) -> u32| {
        let ends = random_vec::<u32>(len).into_iter().scan(0, |end, x| {
            *end += size(x);
            Some(*end)
        });
        [0].into_iter().chain(ends.take_while(|&end| (end as usize) < len)).chain([len as u32]).collect()
    };
    let (len, third) = (len as u32, len as u32 / 3);
    let fixed =
        [vec![0, len], vec![third, third, len - third], [vec![0; 6000], vec![len; 3]].concat(), vec![third]];
    vec![
        fixed[turn % 4].clone(),
        rising(if turn.is_multiple_of(3) { |x| x % 4 } else { |x| (x >> 8) % (1 << (x % 15)) }),
    ]
}

pub fn segments<T: Sample>(cuda: &Cuda) {
    for_inputs::<T>(cuda, &[odd_tile(256, 19, size_of::<T>())], |host, _, turn| {
        for offsets in cuts(host.len(), turn) {
            let ranges = || offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
            let (values, mut sorted, mut bounds) =
                (operands::<T>(host.len()), host.to_vec(), Placed::new(cuda, &offsets, turn / 2));
            let totals: Vec<T> =
                ranges().map(|range| values[range].iter().fold(T::of(0), restart_on_host)).collect();
            let reduced = segmented_reduce(
                &Placed::new(cuda, &values, turn).get(),
                &bounds.get(),
                T::of(0),
                restart::<T>,
            );
            assert_holds(&reduced.unwrap(), &totals);

            ranges().for_each(|range| sorted[range].sort_unstable());
            let mut xs = Placed::new(cuda, host, turn);
            segmented_sort(&mut xs.get(), &bounds.get()).unwrap();
            assert_holds(&xs.get(), &sorted);
        }
    });
}

pub fn radix_sorts<T: Sample>(cuda: &Cuda) {
    let long = if size_of::<T>() <= 4 { 384 * 20 } else { 2 * tile::<T>(384, 30) };
    for_inputs::<T>(cuda, &[odd_tile(512, 22, size_of::<T>().max(8)), long], |host, xs, _| {
        let mut order: Vec<usize> = (0..host.len()).collect();
        order.sort_by_key(|&i| host[i]);
        assert_holds(&argsort(&xs.get()).unwrap(), &order);
        sort_descending(&mut xs.get()).unwrap();
        assert_holds(&xs.get(), &order.iter().rev().map(|&i| host[i]).collect::<Vec<_>>());
    });
}

/// Checks `sort_by_key` and `sort_by`. Both closures look at only some bits of an element, so the sorts must
/// be stable to agree with `std`.
pub fn steered_sorts<T: Sample>(cuda: &Cuda) {
    let (key, compare) = (
        kernel_fn!(|x: T| (x as u8 % 4, x as i8 / 8)),
        kernel_fn!(|a: T, b: T| (b as u8 / 4).cmp(&(a as u8 / 4))),
    );
    for_inputs::<T>(cuda, &[odd_tile(256, 19, size_of::<T>()), 5632], |host, xs, turn| {
        let (mut by_key, mut by_comparison, mut again) =
            (host.to_vec(), host.to_vec(), Placed::new(cuda, host, turn));
        by_key.sort_by_key(|x| (x.bits() as u8 % 4, x.bits() as i8 / 8));
        by_comparison.sort_by_key(|x| Reverse(x.bits() as u8 / 4));
        sort_by_key(&mut xs.get(), key).unwrap();
        assert_holds(&xs.get(), &by_key);
        sort_by(&mut again.get(), compare).unwrap();
        assert_holds(&again.get(), &by_comparison);
    });
}

pub fn merges_and_searches<T: Sample>(cuda: &Cuda) {
    for_inputs::<T>(cuda, &[odd_tile(256, 19, size_of::<T>())], |host, _, turn| {
        let (a, b) = host.split_at([host.len() / 2, host.len() / 9, 0, host.len()][turn % 4]);
        let [a, b, both] = [a, b, host].map(|part| {
            let mut sorted = part.to_vec();
            sorted.sort_unstable();
            sorted
        });
        let (mut first, mut second) = (Placed::new(cuda, &a, turn), Placed::new(cuda, &b, turn / 2));
        assert_holds(&merge(&first.get(), &second.get()).unwrap(), &both);

        let queries: Vec<T> = host.iter().step_by(7).copied().chain([T::of(0), T::of(!0)]).collect();
        let (lower, upper): (Vec<_>, Vec<_>) = queries
            .iter()
            .map(|query| (a.partition_point(|x| x < query), a.partition_point(|x| x <= query)))
            .unzip();
        let mut queries = Placed::new(cuda, &queries, turn);
        assert_holds(&lower_bound(&first.get(), &queries.get()).unwrap(), &lower);
        assert_holds(&upper_bound(&first.get(), &queries.get()).unwrap(), &upper);
    });
}

pub fn even_histograms<T: Sample>(cuda: &Cuda) {
    let width = 7 << (8 * size_of::<T>().min(8) - 4);
    for_inputs::<T>(cuda, &[1024], |host, xs, turn| {
        let bins = [7, 256, 1000, 10_000][turn % 4];
        let mut expected = vec![0; bins];
        let inside = host.iter().filter(|&x| (T::of(3)..T::of(3 + width)).contains(x));
        inside.for_each(|x| expected[((x.bits() - 3) * bins as u128 / width) as usize] += 1);
        assert_holds(&histogram_even(&xs.get(), bins, T::of(3)..T::of(3 + width)).unwrap(), &expected);
    });
}

/// Defines one test for each check, with the element type `$T`. `$run` receives the check, and calls it with
/// a `Cuda`.
macro_rules! catalogue {
    ($T:ty, $run:expr) => {
        catalogue!($T, $run; scans extremes greatest selections runs by_key segments radix_sorts steered_sorts
            merges_and_searches even_histograms);
    };
    ($T:ty, $run:expr; $($check:ident)*) => {$(
        #[test]
        fn $check() {
            ($run)(super::catalogue::$check::<$T>);
        }
    )*};
}

pub(crate) use catalogue;
