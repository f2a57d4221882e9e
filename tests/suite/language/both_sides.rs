//! Tests of `#[kernel(host)]`, where the host version of a function checks the device version, and of
//! `#[kernel] struct`.

use pitchstone::prelude::*;
use pitchstone_geometry::{Area, Point, Rect, Shape};

use super::{agree, assert_panics, cuda};

#[kernel(host)]
const fn mix(mut x: u32) -> u32 {
    while x > 1000 {
        x = x / 7 + 1;
    }
    x
}

const MIXED: u32 = mix(123_456);

#[kernel(host)]
fn product<T: Num, const N: usize>(factors: [T; N]) -> T {
    let mut product = T::ONE;
    #[unroll]
    for factor in factors {
        product *= factor;
    }
    product
}

#[kernel(host)]
fn gray<T: Int>(x: T) -> T {
    !(x ^ x >> 1)
}

#[kernel(host)]
fn twice(x: u32, f: impl Fn(u32) -> u32) -> u32 {
    f(f(x))
}

#[kernel(host)]
fn functions(x: u32) -> ([u32; 6], f32) {
    let step = x % 5;
    let all = [
        mix(x),
        pitchstone_geometry::mix(x),
        MIXED,
        gray(product::<u32, 3>([x; 3])),
        twice(x, |y| y * 3 + step),
        twice(x, pitchstone_geometry::mix),
    ];
    (all, product([x as f32; 2]))
}

#[test]
fn functions_may_be_const_generic_or_namesakes_and_take_closures() {
    agree(functions, kernel_fn!(|x: u32| functions(x)), &random_vec(200));
    assert_eq!(functions(2), ([2, 64 ^ 0x9e37, 361, !12, 26, (64u32 ^ 0x9e37) << 5 ^ 0x9e37], 4.0));
}

#[kernel(host)]
fn operators((a, b, c): (Point<i32>, Point<i32>, Point<f64>)) -> (Point<i32>, i32, f64, bool) {
    let mut p = -(a + 3 * b) + Point::new(1, 2);
    p += a.dot(&b);
    if p.x > 0 {
        p.turn();
    }
    (p, Point::dot(&p, &a), (c + c).dot(&Point::new(0.5, 2.0)), a + -a == Point::new(0, 0))
}

#[test]
fn methods_constructors_and_operators_serve_both_sides() {
    // Keep the values small, because `pitchstone_geometry` is built with overflow checks.
    let small = |p: Point<i8>| Point::new(p.x.into(), p.y.into());
    let input: Vec<_> = random_vec(200).into_iter().map(|(a, b, c)| (small(a), small(b), c)).collect();
    agree(operators, kernel_fn!(|x: (Point<i32>, Point<i32>, Point<f64>)| operators(x)), &input);
}

#[kernel(host)]
fn measured<A>(a: A, limit: Option<u32>) -> (u32, bool)
where
    A: Area + Element,
{
    (a.area(), a.is_larger_than(limit))
}

#[kernel(host)]
fn traits((shape, rect, limit): (Shape, Rect, Option<u16>)) -> ([(u32, bool); 2], Shape, u32) {
    let limit = limit.map(|limit| limit as u32 / 4);
    ([measured(shape, limit), measured(rect, limit)], Shape::from(rect), Area::area(&shape))
}

#[test]
fn a_trait_has_defaults_and_bounds_on_both_sides() {
    agree(traits, kernel_fn!(|x: (Shape, Rect, Option<u16>)| traits(x)), &random_vec(200));
}

#[kernel]
#[derive(Clone, Copy)]
struct Csr<T: Num> {
    offsets: Pull<u32>,
    entries: Pull<(u32, T)>,
    scale: T,
}

#[kernel]
impl<T: Num> Csr<T> {
    fn row_times(self, row: usize, x: Pull<T>) -> T {
        let Csr { offsets, entries, scale } = self;
        entries.segments(offsets)[row].map(|(col, value)| value * x[col as usize]).sum() * scale
    }
}

#[test]
fn a_struct_of_arrays_is_passed_chosen_and_taken_apart() -> pitchstone::Result<()> {
    #[kernel]
    fn spmv(offsets: Pull<u32>, entries: Pull<(u32, i32)>, x: Pull<i32>) -> Push<i32> {
        let a = Csr { offsets, entries, scale: 1 };
        let b = Csr { entries: entries.rev(), scale: -2, ..a };
        Pull::indices(offsets.len() - 1).per_warp(|row| if row % 2 == 0 { a } else { b }.row_times(row, x))
    }
    let (cuda, offsets, x) = (cuda(), [0, 3, 3, 50, 91], random_vec::<i32>(9));
    let entries: Vec<_> =
        random_vec::<(u32, i32)>(91).into_iter().map(|(col, value)| (col % 9, value)).collect();
    let (spmv, on_device) = (cuda.capture(64, spmv)?, (cuda.copy_in(&entries)?, cuda.copy_in(&x)?));
    let run = |offsets: &[u32]| spmv.call((&cuda.copy_in(offsets)?, &on_device.0, &on_device.1))?.copy_out();
    let expected = offsets.windows(2).enumerate().map(|(row, ends)| {
        let entry = |k: u32| if row % 2 == 0 { entries[k as usize] } else { entries[90 - k as usize] };
        let sum = (ends[0]..ends[1]).map(entry).fold(0, |sum, (col, value)| sum + value * x[col as usize]);
        sum * [1, -2][row % 2]
    });
    assert_eq!(run(&offsets)?, expected.collect::<Vec<_>>());
    assert_panics(run(&[0, 92]), "range end index 92 out of range");
    Ok(())
}

#[kernel(host)]
fn of_any_float<T: Float>((x, y): (T, T)) -> [T; 5] {
    let length = x.mul_add(x, y * y).sqrt();
    let least = if x.total_cmp(&y).is_lt() && x.is_finite() { x } else { y };
    [length, x.max(y).floor(), (x - y).abs().copysign(y), x.clamp(T::ZERO, T::ONE), least]
}

#[kernel(host)]
fn of_any_int<T: Int>((x, y): (T, T)) -> ([T; 4], u32, bool) {
    let sum = x.checked_add(y).unwrap_or(T::ZERO);
    let results = [sum, x.saturating_sub(y), x.wrapping_mul(y).rotate_left(3), x.max(y).swap_bytes()];
    (results, x.leading_zeros() + y.count_ones(), x.overflowing_mul(y).1)
}

#[test]
fn generic_numbers_have_their_methods_on_the_host_too() {
    assert_eq!(of_any_float((-3.0f64, 4.0)), [5.0, 4.0, 7.0, 0.0, -3.0]);
    assert_eq!(of_any_int((100i8, -100)), ([0, 127, -121, 100], 5, true));
    assert_eq!(of_any_int((1u128 << 127, 1 << 127)), ([0, 0, 0, 128], 1, true));
    macro_rules! agree_on {
        ($f:ident: $($T:ty)*) => {$(
            agree($f::<$T>, kernel_fn!(|pair: ($T, $T)| $f(pair)), &random_vec::<($T, $T)>(100));
        )*};
    }
    agree_on!(of_any_float: f16 f32);
    agree_on!(of_any_int: i8 u64);
}

#[kernel(host)]
fn later_maximum<T: Element + PartialOrd>(a: (T, usize), b: &(T, usize)) -> (T, usize) {
    if b.0 >= a.0 { *b } else { a }
}

#[kernel(host)]
fn rotated<T: Copy>([a, b, c]: [T; 3], first: (Option<T>, bool)) -> [T; 3] {
    [if first.1 { first.0.unwrap_or(b) } else { b }, c, a]
}

#[kernel(host)]
fn swap_parts<T: Copy>(pair: &mut (T, T)) {
    *pair = (pair.1, pair.0);
}

#[kernel(host)]
#[allow(clippy::type_complexity)]
fn nested_parameters([x, y, z]: [u8; 3]) -> ((u8, usize), [u8; 3], (u8, u8), (bool, u8)) {
    let mut pair = (x, y);
    swap_parts(&mut pair);
    let clamped = (x < y, z).clamp((false, 100), (true, 50));
    (later_maximum((x, 0), &(y, 1)), rotated([x, y, z], (x.checked_sub(y), z > 99)), pair, clamped)
}

#[test]
fn a_type_parameter_is_inferred_from_inside_tuples_arrays_and_options() {
    assert_eq!(nested_parameters([3, 2, 200]), ((3, 0), [1, 200, 3], (2, 3), (false, 200)));
    agree(nested_parameters, kernel_fn!(|bytes: [u8; 3]| nested_parameters(bytes)), &random_vec(200));
}
