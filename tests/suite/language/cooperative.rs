//! Tests of reductions, scans and sorts at each level from thread to grid, and of the `simt` module.

use pitchstone::prelude::*;

use super::affine::{self, IDENTITY, then, then_on_host};
use super::{cuda, run};

/// Lengths around the sizes of a warp, a block, and the tiles of the grid-wide operations.
const LENGTHS: [usize; 12] = [0, 1, 31, 33, 95, 96, 97, 1535, 1536, 1537, 5000, 70_001];

fn scanned<T: Copy>(xs: &[T], identity: T, op: impl Fn(T, T) -> T) -> Vec<T> {
    let step = |sum: &mut T, &x: &T| {
        *sum = op(*sum, x);
        Some(*sum)
    };
    xs.iter().scan(identity, step).collect()
}

/// Applies `f` to each chunk three times, in blocks, in warps and in threads, and concatenates the results.
#[kernel]
fn at_each_level<T: Element>(xs: Pull<u32>, size: usize, f: impl Fn(Pull<u32>) -> Pull<T>) -> Push<T> {
    let chunks = xs.chunks(size);
    chunks.per_block(f).chain(chunks.per_warp(f)).chain(chunks.per_thread(f))
}

#[test]
fn reductions_keep_order_at_each_level() {
    let cuda = cuda();
    let both = kernel_fn!(|xs: Pull<u32>, size: usize| at_each_level(xs, size, |c| Pull::once((
        c.reduce(IDENTITY, then),
        c.sum()
    ))));
    for threads in [96, 512] {
        let (both, xs) = (cuda.capture(threads, both).unwrap(), affine::random(9001));
        for size in [1500, 4, 33, 9001, 2048] {
            let xs = &xs[..xs.len().min(size * 5 + 1)];
            let expected: Vec<_> = xs
                .chunks(size)
                .map(|c| (c.iter().copied().fold(IDENTITY, then_on_host), c.iter().sum::<u32>()))
                .collect();
            assert_eq!(
                both.call((&cuda.copy_in(xs).unwrap(), size)).unwrap().copy_out().unwrap(),
                expected.repeat(3),
                "{size}"
            );
        }
    }
}

#[test]
fn scans_keep_order_at_each_level() {
    let cuda = cuda();
    for (threads, size) in [(32, 1), (96, 100), (256, 1031)] {
        let xs = affine::random(3 * size);
        let kernel = kernel_fn!(|xs: Pull<u32>| at_each_level(xs, size, |c| {
            let c = c.resize(size, 0);
            let through = c.scan(IDENTITY, then);
            through.zip_with(c.exclusive_scan(IDENTITY, then), |a, b| (a, b, through.last()))
        }));
        let expected = xs.chunks(size).map(|c| scanned(c, IDENTITY, then_on_host)).flat_map(|through| {
            (0..size)
                .map(move |i| (through[i], if i == 0 { IDENTITY } else { through[i - 1] }, through[size - 1]))
        });
        assert_eq!(
            run(&cuda.capture(threads, kernel).unwrap(), &cuda, &xs).unwrap(),
            expected.collect::<Vec<_>>().repeat(3)
        );
    }
}

#[test]
fn sorts_are_total_and_stable_at_each_level() {
    let cuda = cuda();
    for (threads, size) in [(32, 5), (64, 200)] {
        let mut xs = random_vec::<u32>(2 * size);
        xs[..4].copy_from_slice(&[f32::NAN, -0.0, 0.0, f32::NEG_INFINITY].map(f32::to_bits));
        let kernel = kernel_fn!(|xs: Pull<u32>| at_each_level(xs, size, |c| {
            let c = c.resize(size, 0);
            c.map(f32::from_bits).sort().map(f32::to_bits).zip(c.sort_by_key(|x| (x % 3, x as i8 >> 6)))
        }));
        let expected = xs.chunks(size).flat_map(|c| {
            let (mut floats, mut keyed) = (c.to_vec(), c.to_vec());
            floats.sort_by(|a, b| f32::from_bits(*a).total_cmp(&f32::from_bits(*b)));
            keyed.sort_by_key(|&x| (x % 3, x as i8 >> 6));
            floats.into_iter().zip(keyed)
        });
        assert_eq!(
            run(&cuda.capture(threads, kernel).unwrap(), &cuda, &xs).unwrap(),
            expected.collect::<Vec<_>>().repeat(3)
        );
    }
}

#[test]
fn whole_grid_forms_take_any_length_and_alignment() {
    #[kernel]
    fn all(xs: Pull<u32>) -> (Push<u32>, Push<u32>, Push<u32>, Push<(u32, u64)>) {
        let wide =
            xs.map(|x| (x, x as u64)).grid_exclusive_scan((IDENTITY, 0), |a, b| (then(a.0, b.0), a.1 + b.1));
        (xs.grid_sum(), xs.grid_reduce(IDENTITY, then), xs.grid_scan(IDENTITY, then), wide)
    }
    let cuda = cuda();
    let all = cuda.capture(96, all).unwrap();
    for (len, (offset, blocks)) in LENGTHS.into_iter().zip([(0, 1), (1, 3), (0, 50)].into_iter().cycle()) {
        let host = affine::random(len + offset);
        let (device, xs) = (cuda.copy_in(&host).unwrap(), &host[offset..]);
        let (sum, product, through, before) =
            all.with_blocks(blocks).call((&device.slice(offset..).unwrap(),)).unwrap();
        assert_eq!(sum.copy_out().unwrap(), [xs.iter().sum::<u32>()]);
        assert_eq!(product.copy_out().unwrap(), [xs.iter().copied().fold(IDENTITY, then_on_host)]);
        assert_eq!(through.copy_out().unwrap(), scanned(xs, IDENTITY, then_on_host));
        let shifted: Vec<_> =
            [(IDENTITY, 0)].into_iter().chain(xs.iter().map(|&x| (x, x.into()))).take(len).collect();
        assert_eq!(
            before.copy_out().unwrap(),
            scanned(&shifted, (IDENTITY, 0), |a, b| (then_on_host(a.0, b.0), a.1 + b.1))
        );
    }
}

#[test]
fn float_results_repeat_bit_for_bit() {
    #[kernel]
    fn sums(xs: Pull<f32>) -> Push<f32> {
        let add = |a: f32, b: f32| a + b;
        xs.grid_sum()
            .chain(xs.grid_reduce(0.0, add))
            .chain(xs.chunks(5000).per_block(|c| c.sum()))
            .chain(xs.grid_scan(0.0, add))
    }
    // Use enough tiles of 512 that a look-back passes more than one window.
    let host: Vec<f32> = random_vec::<f32>(40_000).iter().map(|x| (x - 0.3) * 1e3).collect();
    let seeds = (0..3).map(|seed| {
        Cuda::builder().simulator().setting("PITCHSTONE_SCHEDULE", seed.to_string()).build().unwrap()
    });
    let mut results = Vec::new();
    for (cuda, optional) in seeds.chain([cuda()]).zip([true, false, true, true]) {
        let sums = Capture::new(sums).threads(32).optional_passes(optional).load(&cuda).unwrap();
        let padded = cuda.copy_in(&[&[0.0], &host[..]].concat()).unwrap();
        let aligned = cuda.copy_in(&host).unwrap();
        for (blocks, xs) in [(1, aligned.slice(..)), (7, padded.slice(1..)), (200, aligned.slice(..))] {
            results.push(sums.with_blocks(blocks).call((&xs.unwrap(),)).unwrap().copy_out().unwrap());
        }
    }
    let bits = |result: &Vec<f32>| result.iter().map(|x| x.to_bits()).collect::<Vec<_>>();
    assert!(results.iter().all(|result| bits(result) == bits(&results[0])));
    let exact: f64 = host.iter().copied().map(f64::from).sum();
    for sum in [results[0][0], results[0][1], results[0][results[0].len() - 1]] {
        assert!((f64::from(sum) - exact).abs() < 1e-5 * exact, "{sum} for {exact}");
    }
}

#[test]
fn lanes_exchange_values() {
    #[kernel]
    fn exchange(xs: Pull<u32>) -> Push<(u32, u32, (f64, bool), u32)> {
        xs.split_up(32).per_warp(|xs| {
            let board = Mutable::filled(32, 0u32);
            simt::lanes(|lane| {
                let x = xs[lane.index()];
                board[lane.index()] = x;
                lane.sync();
                let odd = lane.ballot(x % 2 == 1);
                let peers = if odd != 0 { lane.match_any((x % 3, x as u64 >> 31 << 40)) } else { 0 };
                (
                    odd,
                    peers,
                    lane.shuffle((x as f64, x > 9), lane.index() + 33),
                    board[31 - lane.index()] + simt::threads() as u32,
                )
            })
        })
    }
    let (cuda, xs) = (cuda(), random_vec::<u32>(320));
    let expected = xs.chunks(32).flat_map(|xs| {
        let mask = move |test: &dyn Fn(u32) -> bool| {
            (0..32).map(|lane| u32::from(test(xs[lane])) << lane).sum::<u32>()
        };
        (0..32).map(move |lane| {
            let (x, next) = (xs[lane], xs[(lane + 1) % 32]);
            (
                mask(&|y| y % 2 == 1),
                mask(&|y| (y % 3, y >> 31) == (x % 3, x >> 31)),
                (next.into(), next > 9),
                xs[31 - lane] + 96,
            )
        })
    });
    assert_eq!(run(&cuda.capture(96, exchange).unwrap(), &cuda, &xs).unwrap(), expected.collect::<Vec<_>>());
}
