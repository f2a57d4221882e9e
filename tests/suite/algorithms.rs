//! The ready-made algorithms, against `std`.

use std::cmp::Ordering;
use std::fmt::Debug;

use pitchstone::algorithms::*;
use pitchstone::prelude::*;

/// Calls `check` on empty, constant, sorted, reversed and random input, at lengths around `tile`. Every other
/// slice is misaligned.
fn for_inputs(tile: usize, mut check: impl FnMut(&Cuda, &[u32], CUDASliceMut<'_, u32>)) {
    let cuda = Cuda::new().unwrap();
    let random = [0, 1, tile - 1, tile, tile + 1, 3 * tile + 5].map(random_vec::<u32>);
    let ascending: Vec<u32> = (0..tile as u32 + 9).map(|i| i * 1000).collect();
    let patterns = [vec![u32::MAX; tile + 9], ascending.iter().rev().copied().collect(), ascending];
    for (n, host) in random.iter().chain(&patterns).enumerate() {
        let mut device = cuda.copy_in(&[&[0][..n % 2], host].concat()).unwrap();
        check(&cuda, host, device.slice_mut(n % 2..).unwrap());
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
    // The last odd element: associative, but not commutative.
    let last_odd = kernel_fn!(|a: u32, b: u32| if b % 2 == 1 { b } else { a & !(a % 2 - 1) });
    for_inputs(4096, |_, host, xs| {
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
    for_inputs(4096, |_, host, xs| {
        for limit in [0, 1 << 31] {
            let expected: Vec<u32> = host.iter().copied().filter(|&x| x < limit).collect();
            assert_eq!(filter_with(&xs, limit, below).unwrap().copy_out().unwrap(), expected);
        }
    });
    let cuda = Cuda::new().unwrap();
    let (xs, mut kept, mut count) =
        (cuda.copy_in(&[1, 2, 3]).unwrap(), cuda.vector(2).unwrap(), cuda.vector(1).unwrap());
    filter_with_into(&xs, 9, below, &mut kept, &mut count).unwrap();
    assert!(cuda.sync().unwrap_err().to_string().contains("the len is 2 but the index is 2"));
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
    for_inputs(7680, |_, host, mut xs| {
        let mut expected = host.to_vec();
        expected.sort_unstable();
        sort(&mut xs).unwrap();
        assert_eq!(xs.copy_out().unwrap(), expected);
    });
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
    for (m, n, k) in [(0, 3, 2), (3, 2, 0), (1, 1, 1), (128, 128, 16), (129, 65, 33), (4, 260, 20)] {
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
