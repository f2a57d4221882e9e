//! Compares the library's algorithms with their `std` equivalents.

mod catalogue;
mod edges;
mod fused;

mod of_u32 {
    use super::catalogue::catalogue;

    catalogue!(u32, |check: fn(&_)| check(&pitchstone::prelude::Cuda::new().unwrap()));
}

use std::cmp::Ordering;
use std::fmt::Debug;

use pitchstone::algorithms::*;
use pitchstone::prelude::*;

/// Calls `check` on empty, constant, sorted, reversed and random inputs, both on the host and on the device.
/// The lengths lie around each of `tiles`, whose last entry must be the largest. Every second device slice is
/// misaligned.
fn for_inputs(tiles: &[usize], mut check: impl FnMut(&Cuda, &[u32], CUDASliceMut<'_, u32>)) {
    let (cuda, tile) = (Cuda::new().unwrap(), tiles[tiles.len() - 1]);
    let around = tiles.iter().flat_map(|&tile| [tile - 1, tile, tile + 1]);
    let random = around.chain([0, 1, 2 * tile + 5]).map(random_vec::<u32>);
    let ascending: Vec<u32> = (0..tile as u32 + 9).map(|i| i * 1000).collect();
    let patterns = [vec![u32::MAX; tile + 9], ascending.iter().rev().copied().collect(), ascending];
    for (n, host) in random.chain(patterns).enumerate() {
        let mut device = cuda.copy_in(&[&[0][..n % 2], &host].concat()).unwrap();
        check(&cuda, &host, device.slice_mut(n % 2..).unwrap());
    }
}

fn running(xs: &[u32], op: impl Fn(u32, u32) -> u32) -> Vec<u32> {
    xs.iter().fold(vec![0], |mut all, &x| {
        all.push(op(all[all.len() - 1], x));
        all
    })
}

#[test]
fn sums_and_scans_agree_with_std() {
    // This operator selects the last odd element. It is associative but not commutative.
    let last_odd = kernel_fn!(|a: u32, b: u32| if b % 2 == 1 { b } else { a & !(a % 2 - 1) });
    for_inputs(&[512, 1024, 4096, 8192], |_, host, xs| {
        let (sums, odds) =
            (running(host, u32::wrapping_add), running(host, |a, b| if b % 2 == 1 { b } else { a }));
        assert_eq!(
            (sum(&xs).unwrap(), reduce(&xs, 0, last_odd).unwrap()),
            (sums[host.len()], odds[host.len()])
        );
        assert_eq!(inclusive_sum(&xs).unwrap().copy_out().unwrap(), sums[1..]);
        assert_eq!(exclusive_sum(&xs).unwrap().copy_out().unwrap(), sums[..host.len()]);
        assert_eq!(scan(&xs, 0, last_odd).unwrap().copy_out().unwrap(), odds[1..]);
    });
}

#[test]
fn filters_agree_with_std() {
    let below = kernel_fn!(|x: u32, limit: u32| x < limit);
    for_inputs(&[32, 768, 6144], |_, host, xs| {
        for limit in [0, 1 << 31, u32::MAX] {
            let expected: Vec<u32> = host.iter().copied().filter(|&x| x < limit).collect();
            assert_eq!(filter_with(&xs, limit, below).unwrap().copy_out().unwrap(), expected);
        }
    });
    let cuda = Cuda::new().unwrap();
    let (xs, mut kept, mut count) =
        (cuda.copy_in(&[1, 2, 3]).unwrap(), cuda.vector(2).unwrap(), cuda.vector(1).unwrap());
    filter_with_into(&xs, 9, below, &mut kept, &mut count).unwrap();
    assert!(cuda.sync().unwrap_err().to_string().contains("than the 2 that there is room for"));

    // Overwriting a whole vector clears the panic that poisoned it.
    let mut roomier = cuda.vector(3).unwrap();
    filter_with_into(&xs, 9, below, &mut roomier, &mut count).unwrap();
    sort_into(&xs.slice(1..).unwrap(), &mut kept).unwrap();
    assert_eq!((roomier.copy_out().unwrap(), count.copy_out().unwrap()), (vec![1, 2, 3], vec![3]));
    assert_eq!(kept.copy_out().unwrap(), [2, 3]);
}

#[test]
fn a_filter_takes_any_element_and_tests_only_those_that_exist() {
    let cuda = Cuda::new().unwrap();
    let wide: Vec<[u64; 5]> = (1..5000).map(|i| [i, 2, 3, 4, i * i]).collect();
    let kept = filter(&cuda.copy_in(&wide).unwrap(), kernel_fn!(|x: [u64; 5]| x[4] % 7 < 2)).unwrap();
    assert_eq!(kept.copy_out().unwrap(), wide.into_iter().filter(|x| x[4] % 7 < 2).collect::<Vec<_>>());
    assert_eq!(filter(&cuda.filled(7, ()).unwrap(), kernel_fn!(|_: ()| true)).unwrap().len(), 7);
    // The predicate panics on zero, so it must not run on padding.
    let bytes: Vec<u8> = random_vec::<u8>(7000).iter().map(|x| x | 1).collect();
    let kept = filter(&cuda.copy_in(&bytes).unwrap(), kernel_fn!(|x: u8| 255 / x > 2)).unwrap();
    assert_eq!(kept.copy_out().unwrap(), bytes.into_iter().filter(|x| 255 / x > 2).collect::<Vec<_>>());
}

#[test]
fn a_look_back_may_pass_more_tiles_than_a_warp_has_lanes() {
    let (cuda, host) = (Cuda::new().unwrap(), random_vec::<u32>(40 * 6144));
    let kept =
        filter_with(&cuda.copy_in(&host).unwrap(), 1 << 28, kernel_fn!(|x: u32, limit: u32| x < limit));
    assert_eq!(
        kept.unwrap().copy_out().unwrap(),
        host.into_iter().filter(|&x| x < 1 << 28).collect::<Vec<_>>()
    );
}

#[test]
fn nan_and_signed_zero_come_out_as_from_std() {
    let cuda = Cuda::new().unwrap();
    let bits = |xs: &[f32]| xs.iter().map(|x| (!x.is_nan()).then(|| x.to_bits())).collect::<Vec<_>>();
    let cases = [
        &[][..],
        &[-0.0; 5000],
        &[-0.0, 0.0, -0.0],
        &[1.0, f32::NAN, 2.0],
        &[f32::INFINITY, f32::NEG_INFINITY],
    ];
    for host in cases {
        let mut xs = cuda.copy_in(host).unwrap();
        let sums: Vec<f32> = (1..=host.len()).map(|end| host[..end].iter().sum()).collect();
        assert_eq!(bits(&[sum(&xs).unwrap()]), bits(&[host.iter().sum()]));
        assert_eq!(bits(&inclusive_sum(&xs).unwrap().copy_out().unwrap()), bits(&sums));
        let kept = filter(&xs, kernel_fn!(|x: f32| x <= 0.0)).unwrap().copy_out().unwrap();
        assert_eq!(bits(&kept), bits(&host.iter().copied().filter(|&x| x <= 0.0).collect::<Vec<_>>()));
        let mut sorted = host.to_vec();
        sorted.sort_by(f32::total_cmp);
        sort(&mut xs).unwrap();
        assert_eq!(bits(&xs.copy_out().unwrap()), bits(&sorted));
    }
}

#[test]
fn a_kernel_is_reused_by_what_it_records_and_not_by_its_type() {
    let cuda = Cuda::new().unwrap();
    let xs = cuda.copy_in(&[1u32, 2, 3]).unwrap();
    for (limit, expected) in [(2, &[1][..]), (3, &[1, 2]), (2, &[1])] {
        assert_eq!(filter(&xs, kernel_fn!(|x: u32| x < limit)).unwrap().copy_out().unwrap(), expected);
    }
}

#[test]
fn a_histogram_of_bytes_agrees_with_a_loop() {
    for_inputs(&[4096, 16_384], |cuda, host, _| {
        let (keys, mut expected): (Vec<u8>, _) = (host.iter().map(|&x| (x >> 16) as u8).collect(), [0; 256]);
        let skew = keys.len() % 2;
        keys.iter().for_each(|&key| expected[usize::from(key)] += 1);
        let keys = cuda.copy_in(&[&[0][..skew], &keys].concat()).unwrap();
        assert_eq!(histogram(&keys.slice(skew..).unwrap(), 256).unwrap().copy_out().unwrap(), expected);
    });
}

#[test]
fn histograms_count_every_key_and_refuse_a_stray_one() {
    let cuda = Cuda::new().unwrap();
    for (bins, len) in [(0, 0), (1, 1), (200, 16_385), (256, 40_000), (257, 70_000), (9000, 5000)] {
        let mut keys: Vec<i32> = random_vec::<u16>(len).iter().map(|&x| i32::from(x) % bins).collect();
        let mut expected = vec![0; bins as usize];
        keys.iter().for_each(|&key| expected[key as usize] += 1);
        assert_eq!(
            histogram(&cuda.copy_in(&keys).unwrap(), bins as usize).unwrap().copy_out().unwrap(),
            expected
        );
        for stray in [bins, -1] {
            keys.push(stray);
            let error = histogram(&cuda.copy_in(&keys).unwrap(), bins as usize).unwrap_err().to_string();
            assert!(error.contains(&format!("the key {stray} is beyond the {bins} bins")), "{error}");
            keys.pop();
        }
    }
}

#[test]
fn sort_agrees_with_std() {
    for_inputs(&[640, 7680], |_, host, mut xs| {
        let mut expected = host.to_vec();
        expected.sort_unstable();
        sort(&mut xs).unwrap();
        assert_eq!(xs.copy_out().unwrap(), expected);
    });
}

#[test]
fn sorting_into_another_vector_leaves_the_input_alone() {
    let (cuda, host) = (Cuda::new().unwrap(), random_vec::<u32>(16_385));
    let (xs, mut out, mut expected) =
        (cuda.copy_in(&host).unwrap(), cuda.vector(host.len()).unwrap(), host.clone());
    expected.sort_unstable();
    sort_into(&xs, &mut out).unwrap();
    let error = sort_into(&xs, &mut out.slice_mut(1..).unwrap()).unwrap_err().to_string();
    assert!(error.contains("16384"), "{error}");
    assert_eq!((xs.copy_out().unwrap(), out.copy_out().unwrap()), (host, expected));

    // A byte key needs one radix pass. With an odd number of passes, the first must write to the output.
    let (keys, values) = (cuda.copy_in(&[3i8, -1, 3, -7]).unwrap(), cuda.copy_in(&[0u16, 1, 2, 3]).unwrap());
    let (mut sorted, mut moved) = (cuda.vector(4).unwrap(), cuda.vector(4).unwrap());
    sort_pairs_into(&keys, &values, &mut sorted, &mut moved).unwrap();
    assert_eq!(
        (sorted.copy_out().unwrap(), moved.copy_out().unwrap()),
        (vec![-7, -1, 3, 3], vec![3, 1, 0, 2])
    );
}

fn check_pairs<K: Key + Debug>(edges: &[K], any: Vec<K>, order: impl Fn(&K, &K) -> Ordering) {
    let (cuda, host) = (Cuda::new().unwrap(), [edges, &any, edges, &any[..99]].concat());
    let mut expected: Vec<u16> = (0..host.len() as u16).collect();
    let (mut keys, mut values) = (cuda.copy_in(&host).unwrap(), cuda.copy_in(&expected).unwrap());
    expected.sort_by(|&a, &b| order(&host[usize::from(a)], &host[usize::from(b)]));
    assert!(
        sort_pairs(&mut keys, &mut values.slice_mut(1..).unwrap())
            .unwrap_err()
            .to_string()
            .contains("keys, but")
    );
    sort_pairs(&mut keys, &mut values).unwrap();
    assert_eq!(values.copy_out().unwrap(), expected);
    assert!(
        keys.copy_out()
            .unwrap()
            .iter()
            .zip(expected)
            .all(|(key, from)| order(key, &host[usize::from(from)]).is_eq())
    );
}

#[test]
fn pairs_are_sorted_stably_by_any_key() {
    check_pairs(&[i8::MIN, -1, 0, i8::MAX], random_vec(9000), i8::cmp);
    let edges = [f64::NAN, -f64::NAN, f64::from_bits(!0 >> 1), 0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY];
    check_pairs(&edges, random_vec(4000).into_iter().map(f64::from_bits).collect(), f64::total_cmp);
}

#[test]
fn matrices_agree_with_loops() {
    let cuda = Cuda::new().unwrap();
    for (m, n, k) in [
        (0, 3, 2),
        (3, 2, 0),
        (1, 1, 1),
        (128, 128, 16),
        (129, 65, 33),
        (4, 260, 20),
        (127, 31, 15),
        (33, 129, 17),
    ] {
        let (a, b) = (random_vec::<f32>(m * k), random_vec::<f32>(k * n));
        let (on_a, on_b) = (cuda.copy_in(&a).unwrap(), cuda.copy_in(&b).unwrap());
        let expected: Vec<f32> = (0..m * n)
            .map(|i| (0..k).fold(0.0, |sum, p| a[i / n * k + p].mul_add(b[p * n + i % n], sum)))
            .collect();
        let product = matmul(&on_a, &on_b, m, n, k).unwrap();
        assert_eq!(product.copy_out().unwrap(), expected);
        let turned: Vec<f32> = (0..m * n).map(|i| expected[i % m * n + i / m]).collect();
        assert_eq!(transpose(&product, m, n).unwrap().copy_out().unwrap(), turned);
        assert!(matmul(&on_a, &on_b, m, n, k + 1).is_err() && transpose(&product, m + 1, n).is_err());
    }
}
