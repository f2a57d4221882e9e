//! Tests of the inputs that `pitchstone::testing` generates besides random numbers, and of unordered
//! comparison.

use pitchstone::prelude::*;
use pitchstone::testing::{Image, check};

use crate::assert_has;
use crate::check::{cuda, failure};

#[test]
fn a_fault_at_one_of_the_kernels_constants_is_found() {
    type Tests<'a> = dyn Fn(&(u32, f32)) -> (bool, bool) + 'a;
    let in_array = kernel_fn!(|xs: Pull<(u32, f32)>| {
        xs.map(|(n, x)| (n + 1000 < 48_271_000) as u8 + (x >= 0.7315) as u8).push()
    });
    let right = |&(n, x): &(u32, f32)| (n.wrapping_add(1000) < 48_271_000, x >= 0.7315);
    let in_argument = kernel_fn!(|xs: Pull<u8>, key: i64| xs.map(|x| x ^ (key == -987_654_321) as u8).push());
    let in_length = kernel_fn!(|xs: Pull<u8>| xs.map(|x| if xs.len() > 1234 { 0 } else { x }).push());
    for seed in 0..3 {
        let check_array = |plain: &Tests<'_>| {
            let plain = |xs: &[(u32, f32)]| xs.iter().map(plain).map(|(a, b)| a as u8 + b as u8).collect();
            check(in_array).on(&cuda()).seed(seed).threads([32]).lengths([200]).against(plain)
        };
        check_array(&right);
        let text = failure(|| check_array(&|x| (x.0.wrapping_add(1000) <= 48_271_000, right(x).1)));
        assert_has(&text, &["(48270000, 0.0)"]);
        assert_has(&failure(|| check_array(&|x| (right(x).0, x.1 > 0.7315))), &["(0, 0.7315)"]);

        let argument = check(in_argument).on(&cuda()).seed(seed).lengths([1]);
        assert_has(&failure(|| argument.against(|xs, _| xs.to_vec())), &["argument 2: -987654321\n"]);

        let plain = |xs: &[u8]| if xs.len() >= 1234 { vec![0; xs.len()] } else { xs.to_vec() };
        let length = check(in_length).on(&cuda()).seed(seed).threads([32]);
        assert_has(&failure(|| length.against(plain)), &["of 1234 differ"]);
    }
}

#[test]
fn constants_outside_the_ranges_are_left_out() {
    let kernel = kernel_fn!(|xs: Pull<(i32, f64)>, size: usize| {
        xs.map(|(n, x)| n == 50 || x == 2.0 || size == 40).push()
    });
    let limited = check(kernel).on(&cuda()).threads([32]).lengths([30]).floats(0.0..=1.0);
    limited.against(|xs, size| {
        assert!(size <= 30 && xs.iter().all(|x| x.1 <= 1.0));
        xs.iter().map(|x| x.0 == 50).collect()
    });
}

#[kernel]
fn shuffled(xs: Pull<(f32, u8)>) -> Push<(f32, u8)> {
    xs.rev().map(|(x, n)| (x / 3.0, n)).push()
}

#[test]
fn results_may_come_in_any_order_but_each_as_often() {
    let start = || check(shuffled).on(&cuda()).seed(1).threads([32]).lengths([0, 3, 500]);
    let exact = |xs: &[(f32, u8)]| xs.iter().map(|&(x, n)| (x / 3.0, n)).collect::<Vec<_>>();
    start().in_any_order().against(exact);
    assert_has(&failure(|| start().against(exact)), &["element 0 of the output"]);

    let rounded = |xs: &[(f32, u8)]| xs.iter().map(|&(x, n)| (x * (1.0 / 3.0), n)).collect::<Vec<_>>();
    start().in_any_order().within_ulps(1).against(rounded);
    assert_has(&failure(|| start().in_any_order().against(rounded)), &["in any order"]);

    // The two outputs hold the same set of values, but repeat a different one.
    let twice = kernel_fn!(|xs: Pull<u8>| Pull::from([xs[0], xs[0], xs[1]]).push());
    let pair = check(twice).on(&cuda()).seed(1).lengths([2]).in_any_order();
    let text = failure(|| pair.against(|xs| vec![xs[1], xs[0], xs[1]]));
    assert_has(&text, &["in any order; 1 of 3 differ"]);
}

#[kernel]
fn shift(from: Texture<u32>, to: Surface<u32>) {
    Pull::indices_2d(to.height(), to.width()).for_each(|(y, x)| {
        to.write(x, y, from.sample(x as f32 + 1.5, y as f32 + 0.5));
    });
}

#[test]
fn textures_are_made_and_surfaces_compared() {
    let mut sizes = Vec::new();
    let mut plain = |from: &Image<u32>, to: &mut Image<u32>| {
        sizes.push((from.width, from.height));
        for (x, y) in (0..from.height).flat_map(|y| (0..from.width).map(move |x| (x, y))) {
            to[(x, y)] = if x + 1 < from.width { from[(x + 1, y)] } else { 0 };
        }
    };
    let start = || check(shift).on(&cuda()).seed(1).threads([32]);
    start().sampler(Sampler::new().address_mode(AddressMode::Border)).against(&mut plain);
    let text = failure(|| start().against(&mut plain));
    assert_has(&text, &["of argument 2 is 1, but plain Rust gives 0", "argument 1: 1 x 1, [1]\n"]);
    assert!(sizes.iter().any(|&(w, h)| w > h && h > 1) && sizes.iter().any(|&(w, h)| h > w && w > 1));
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
enum Order {
    Hold,
    Cancel,
    Buy { price: u16, limit: Option<u16> },
    Note(char),
}

#[test]
fn every_variant_is_tried_whatever_the_range_and_a_failure_shrinks() {
    let kernel = kernel_fn!(|orders: Pull<Order>, last: Option<Order>| {
        orders.map(|order| if let Order::Note('0'..='9') = order { last } else { Some(order) }).push()
    });
    let start = || check(kernel).on(&cuda()).seed(1).threads([32]).integers(1000..2000);
    let plain = |is_replaced: fn(Order) -> bool| {
        move |orders: &[Order], last| {
            let is_outside = |order: &Order| matches!(order, Order::Buy { price: ..1000 | 2000.., .. });
            assert!(!orders.iter().any(is_outside));
            orders.iter().map(|&order| if is_replaced(order) { last } else { Some(order) }).collect()
        }
    };
    start().against(plain(|order| matches!(order, Order::Note(c) if c.is_ascii_digit())));
    let text = failure(|| start().against(plain(|order| matches!(order, Order::Note('0'..=':')))));
    assert_has(&text, &["argument 1: [Note(':')]\n", "argument 2: None\n"]);
    let wrong = |order| matches!(order, Order::Note('0'..='9') | Order::Buy { limit: Some(_), .. });
    assert_has(&failure(|| start().against(plain(wrong))), &["[Buy { price: 1000, limit: Some(1000) }]"]);
}

#[test]
fn characters_are_varied_and_wide_integers_keep_to_their_range() {
    let same = kernel_fn!(|xs: Pull<(char, i128, u128)>, _: i128| xs.push());
    for range in [-5..=100, 1 << 63..=(1 << 63) + 9, -1 << 70..=1 << 90] {
        let mut seen = Vec::new();
        check(same).on(&cuda()).seed(1).threads([32]).integers::<i128>(range.clone()).against(|xs, n| {
            assert!(range.contains(&n));
            seen.extend_from_slice(xs);
            xs.to_vec()
        });
        let ends = |all: Vec<i128>| [all.iter().min(), all.iter().max()].map(|end| *end.unwrap());
        assert_eq!(ends(seen.iter().map(|x| x.1).collect()), [*range.start(), *range.end()]);
        assert_eq!(ends(seen.iter().map(|x| x.2 as i128).collect()), [0.max(*range.start()), *range.end()]);
        let count = |test: fn(char) -> bool| seen.iter().filter(|x| test(x.0)).count();
        assert!(count(|c| c.is_ascii_alphabetic()) > seen.len() / 10 && count(|c| c.len_utf8() == 4) > 0);
    }
}
