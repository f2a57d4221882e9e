//! Tests of the wrapping, overflowing, saturating, carrying and strict integer methods, and of less common
//! float methods.
#![allow(clippy::unnecessary_cast)]

use super::*;

integer_table!(every_integer_overflows_as_in_rust, Int, [u8 i8 i16 u32 i32 u64 i64 u128 i128] 200, |a, b, T| [
    if b != T::ZERO { a.wrapping_div_euclid(b) } else { a },
    if b != T::ZERO { a.wrapping_rem_euclid(b) } else { a },
    if b != T::ZERO { a.saturating_div(b) } else { a },
    b != T::ZERO && a.overflowing_div(b).1, b != T::ZERO && a.overflowing_rem(b).1,
    b != T::ZERO && a.overflowing_div_euclid(b).1, b != T::ZERO && a.overflowing_rem_euclid(b).1,
    a.overflowing_shl(b as u32).0, a.overflowing_shl(b as u32).1, a.overflowing_shr(b as u32).0, a.overflowing_shr(b as u32).1,
    a.overflowing_pow(b as u32 % 130).0, a.overflowing_pow(b as u32 % 130).1, a.overflowing_pow(3).1,
    a.saturating_pow(b as u32 % 130), a.max(T::ONE).ilog(b.max(2 as T)), a.max(T::ONE).ilog(3 as T), a.max(T::ONE).ilog(8 as T),
    a.to_le(), a.to_be(), a.eq(&b), a.ne(&b), a.lt(&b), a.le(&b), a.gt(&b), a.ge(&b),
]);

integer_table!(unsigned_integers_carry_as_in_rust, Int<Unsigned = T>, [u8 u32 u64 u128] 200, |a, b, T| [
    a.wrapping_add_signed(b.cast_signed()), a.wrapping_sub_signed(b.cast_signed()),
    a.overflowing_add_signed(b.cast_signed()).1, a.overflowing_sub_signed(b.cast_signed()).1,
    a.saturating_add_signed(b.cast_signed()), a.saturating_sub_signed(b.cast_signed()),
    a.carrying_add(b, true).0, a.carrying_add(b, true).1, a.carrying_add(b, a < b).1,
    a.borrowing_sub(b, true).0, a.borrowing_sub(b, true).1, a.borrowing_sub(b, b < a).1,
    a.carrying_mul(b, !a).0, a.carrying_mul(b, !a).1, a.carrying_mul_add(b, a, b).0, a.carrying_mul_add(b, a, b).1,
]);

integer_table!(signed_integers_take_unsigned_ones_as_in_rust, Int<Signed = T>, [i8 i32 i64 i128] 200, |a, b, T| [
    a.wrapping_add_unsigned(b.cast_unsigned()), a.wrapping_sub_unsigned(b.cast_unsigned()),
    a.overflowing_add_unsigned(b.cast_unsigned()).1, a.overflowing_sub_unsigned(b.cast_unsigned()).1,
    a.saturating_add_unsigned(b.cast_unsigned()), a.saturating_sub_unsigned(b.cast_unsigned()),
]);

/// Asserts that each expression matches plain Rust on `$good`, and panics with plain Rust's message on
/// `$bad`.
macro_rules! panics_as_in_rust {
    ($(|$a:ident: $A:ty, $b:ident: $B:ty| $e:expr, $good:expr, $bad:expr;)*) => {$({
        let host = |($a, $b): ($A, $B)| $e;
        let device = kernel_fn!(|($a, $b): ($A, $B)| $e);
        agree(host, device, &[$good]);
        let payload = std::panic::catch_unwind(|| host(std::hint::black_box($bad))).expect_err(stringify!($e));
        let words = payload.downcast_ref::<&str>().expect("a fixed message");
        assert_panics(mapped::<($A, $B), u8>(move |x| { device(x); Exp::default() }, &[$bad]), words);
    })*};
}

#[test]
#[allow(unused_variables)]
fn strict_methods_panic_with_rusts_words() {
    panics_as_in_rust! {
        |a: u8, b: u8| a.strict_add(b), (200, 55), (200, 56);
        |a: i128, b: i128| a.strict_sub(b), (-1, i128::MAX), (-2, i128::MAX);
        |a: i32, b: i32| a.strict_mul(b), (-65536, 32768), (65536, 32768);
        |a: i8, b: i8| a.strict_div(b), (-127, -1), (-128, -1);
        |a: u128, b: u128| a.strict_rem(b), (7, 4), (7, 0);
        |a: i8, b: i8| a.strict_div_euclid(b), (-7, 2), (-128, -1);
        |a: i8, b: i8| a.strict_rem_euclid(b), (-7, 2), (-128, -1);
        |a: u32, b: u8| a.strict_neg(), (0, 0), (1, 0);
        |a: i16, b: u8| a.strict_abs(), (-32767, 0), (-32768, 0);
        |a: u64, b: u32| a.strict_shl(b), (3, 63), (3, 64);
        |a: i64, b: u32| a.strict_shr(b), (-3, 63), (-3, 64);
        |a: i8, b: u32| a.strict_pow(b), (-2, 7), (2, 7);
        |a: u8, b: i8| a.strict_add_signed(b), (1, -1), (1, -2);
        |a: u8, b: i8| a.strict_sub_signed(b), (254, -1), (254, -2);
        |a: i8, b: u8| a.strict_add_unsigned(b), (-128, 255), (-127, 255);
        |a: i8, b: u8| a.strict_sub_unsigned(b), (127, 255), (126, 255);
        |a: u32, b: u32| a.ilog(b), (81, 3), (81, 1);
        |a: i32, b: i32| a.ilog(b), (80, 3), (0, 3);
        |a: char, b: u32| a.is_digit(b), ('z', 36), ('z', 37);
    }
}

both! {
    pub fn bytes(x: u128) -> [u128; 9] {
        let (single, double, half) = (f32::from_bits(x as u32 >> 2), x as i64 as f64, f16::from_bits(x as u16 >> 2));
        [
            u128::from_be_bytes(x.to_le_bytes()),
            i128::from_ne_bytes((x as i128).to_be_bytes()) as u128,
            usize::from_le_bytes(double.to_be_bytes()) as u128,
            f64::from_be_bytes((x as usize >> 2).to_be_bytes()).to_bits() as u128,
            u32::from_be(u32::from_ne_bytes(single.to_le_bytes())) as u128,
            f32::from_le_bytes((x as u32 >> 2).to_ne_bytes()).to_bits() as u128,
            bf16::from_be_bytes(half.to_be_bytes()).to_bits() as u128,
            i8::from_le_bytes((x as u8).to_be_bytes()) as u128,
            i64::from_le(x as i64) as u128,
        ]
    }

    pub fn neighbours((x, y): (f32, f64)) -> [u64; 4] {
        let single = |x: f32| if x.is_nan() { 1 } else { x.to_bits() as u64 };
        let double = |x: f64| if x.is_nan() { 1 } else { x.to_bits() };
        [single(x.next_up()), single(x.next_down()), double(y.next_up()), double(y.next_down())]
    }
}

#[test]
fn numbers_turn_into_bytes_and_back() {
    agree(host::bytes, device::bytes, &random_vec::<u128>(100));
}

#[test]
fn floats_have_their_neighbours() {
    let singles = [0.0, 1.0, f32::from_bits(1), f32::MIN_POSITIVE, f32::MAX, f32::INFINITY, f32::NAN];
    let doubles = [0.0, 1.0, f64::from_bits(1), f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NAN];
    let input: Vec<_> = singles.into_iter().zip(doubles).flat_map(|(x, y)| [(x, y), (-x, -y)]).collect();
    agree(host::neighbours, device::neighbours, &input);
}

/// Computes the error function by formula 7.1.6 of Abramowitz and Stegun, a series whose terms all have the
/// same sign.
fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let terms =
        (0..200).scan(x, |term, n| Some(std::mem::replace(term, *term * 2.0 * x * x / f64::from(2 * n + 3))));
    terms.sum::<f64>() * (-x * x).exp() * std::f64::consts::FRAC_2_SQRT_PI
}

#[kernel]
fn gelu(x: Pull<bf16>) -> Push<bf16> {
    x.map(|x| {
        let x = x as f32;
        (0.5 * x * (1.0 + (x * std::f32::consts::FRAC_1_SQRT_2).erf())) as bf16
    })
    .push()
}

#[test]
fn the_error_function_and_the_fast_tangent_are_close() {
    let xs: Vec<f64> = (-448..=448).map(|n| f64::from(n) / 64.0).collect();
    let all = kernel_fn!(|x: f64| (x.erf(), (x as f32).erf(), fast::tanh(x as f32)));
    for (&x, (double, single, tanh)) in xs.iter().zip(mapped::<f64, (f64, f32, f32)>(all, &xs).unwrap()) {
        let errors = [double - erf(x), f64::from(single) - erf(x), f64::from(tanh) - x.tanh()];
        let bounds = [1e-14, 2.0 * f64::from(f32::EPSILON), 1.0 / 2048.0];
        assert!(
            errors.iter().zip(bounds).all(|(error, bound)| error.abs() <= bound * x.abs().min(1.0)),
            "{errors:?} at {x}"
        );
    }
    let plain = |x: f64| bf16::from_f64(0.5 * x * (1.0 + erf(x * std::f64::consts::FRAC_1_SQRT_2)));
    let check = pitchstone::testing::check(gelu).threads([64]).lengths([0, 1, 700]).floats(-8.0..=8.0);
    check.within_ulps(1).within_absolute(1e-6).against(|xs| xs.iter().map(|x| plain(x.to_f64())).collect());
}

#[test]
fn a_dot_product_of_bytes_is_exact_and_one_instruction() {
    type Operands = ([i8; 4], [i8; 4], i32);
    let plain = |(a, b, sum): Operands| {
        (0..4).fold(sum, |sum, n| sum.wrapping_add(i32::from(a[n]) * i32::from(b[n])))
    };
    let dot = kernel_fn!(|(a, b, sum): Operands| fast::dot4(a, b, sum));
    let edges = [([-128; 4], [-128; 4], i32::MAX), ([-128; 4], [127; 4], i32::MIN)];
    agree(plain, dot, &[&edges[..], &random_vec(200)].concat());
    let fast =
        kernel_fn!(|x: Operands, y: f32, out: Mutable<(i32, f32)>| out[0] = (dot(x), fast::tanh(y * y)));
    let source = Capture::new(fast).source().unwrap();
    assert!(source.contains("tanh.approx.f32"), "{source}");
    let each = kernel_fn!(|xs: Pull<Operands>| xs.map(dot).push());
    assert!(Capture::new(each).source().unwrap().contains("__dp4a"));
}
