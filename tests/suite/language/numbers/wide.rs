//! Tests of `u128` and `i128`.
#![allow(clippy::unnecessary_cast, clippy::unnecessary_min_or_max)]

use pitchstone_codegen::ir::{self, Binary, Expr, Op};
use pitchstone_dsl::KernelFn;

use super::*;

integer_table!(operators_agree_with_rust, Int, [u128 i128] 1500, |a, b, T| [
    a + b, a - b, a * b, a & b, a | b, a ^ b, !a, a << b, a >> b, a << 3, a << 64, a >> 64, a >> 70, a as u64 >> b,
    a == b, a != b, a < b, a <= b, a > b, a >= b, (a, b) < (b, a), a.min(b), a.max(b),
    if b != T::ZERO { a.wrapping_div(b) } else { a }, if b != T::ZERO { a.wrapping_rem(b) } else { a },
    a / 10 as T, a % 1_000_000_007 as T, a / 64 as T, a % (T::ONE << 100), a % 0x1_0000_0000_0000_000D as T,
    a % (b as u64).max(1) as T, a as u64 as T * b as u64 as T, a as i64 as T * b as i64 as T, a as i64 as T * b as u64 as T,
    a as i64 as T / (b as i64 | 2) as T, a.rem_euclid(b.max(T::ONE)),
    a.wrapping_neg(), a.wrapping_pow(b as u32 % 40), a.midpoint(b), a.abs_diff(b),
    a.overflowing_add(b).1, a.overflowing_sub(b).1, a.overflowing_mul(b).1,
    a.saturating_add(b), a.saturating_sub(b), a.saturating_mul(b), a.unbounded_shl(b as u32), a.unbounded_shr(b as u32),
    a.rotate_left(b as u32), a.count_ones(), a.leading_zeros(), a.trailing_zeros(), a.reverse_bits(), a.swap_bytes(),
    a.max(T::ONE).ilog2(), a.max(T::ONE).ilog10(), a.max(T::ZERO).isqrt(),
    (b as u64 as T * b as u64 as T - T::ONE).max(T::ZERO).isqrt(),
    a as u8, a as i16, a as u32, a as i64, a as usize, (a < b) as T, (a as f32).to_bits(), (a as f64).to_bits(),
    (((a | T::ONE) << 74 | T::ONE << 73 | b & T::ONE) as f64).to_bits(), a as f32 as T, a as f64 as T,
]);

both! {
    pub fn of_floats(x: f64) -> [u128; 4] {
        [x as u128, x as i128 as u128, x as f32 as u128, x as f32 as i128 as u128]
    }

    pub fn inferred(x: u128) -> (u128, i128, u8) {
        const MODULUS: u128 = (1 << 89) - 1;
        let mut state = 0x2360_ED05_1FC6_5DA4_4385_DF64_9FCC_F645;
        for i in 0..3u8 {
            state = state * x % MODULUS + u128::from(i);
        }
        let class = match x {
            0 => 0,
            1..=0xFFFF_FFFF_FFFF_FFFF => 1,
            MODULUS => 2,
            u128::MAX => 3,
            _ if x.is_power_of_two() => 4,
            _ => 5,
        };
        let rounded = x.div_ceil(7).next_power_of_two() + MODULUS as u64 as u128;
        (state ^ rounded, -170_141_183_460_469_231_731_687_303_715_884_105_728 + (x >> 1) as i128, class)
    }
}

#[test]
fn floats_saturate() {
    let powers = [-1, 0, 53, 63, 64, 65, 126, 127, 128, 129].map(|n| 2f64.powi(n));
    let near = powers.into_iter().flat_map(|x| [x.next_down(), x, x.next_up(), x * 1.7]);
    let input: Vec<_> = near.chain([0.0, f64::MAX, f64::INFINITY, f64::NAN]).flat_map(|x| [x, -x]).collect();
    agree(host::of_floats, device::of_floats, &input);
}

#[test]
fn literals_and_patterns_have_all_their_bits() {
    let input = [0, 1, u64::MAX.into(), 1 << 64, (1 << 64) + 1, (1 << 89) - 1, u128::MAX - 1, u128::MAX];
    agree(host::inferred, device::inferred, &input);
}

#[test]
fn constants_are_folded() {
    let pairs = pairs!(i128, 20);
    let pairs: Vec<_> = pairs.into_iter().filter(|&(_, b)| b != 0).step_by(5).collect();
    let pairs = &pairs[..];
    let fold = kernel_fn!(|| {
        #[unroll]
        for i in 0..pairs.len() {
            let (a, b) = comptime!(pairs[i]);
            let got = (a.wrapping_div(b), a.wrapping_rem(b), a * b, a as f64);
            comptime!(assert_eq!(got, (a.wrapping_div(b), a.wrapping_rem(b), a.wrapping_mul(b), a as f64)));
        }
    });
    Capture::new(fold).source().unwrap();
}

/// Returns the binary operations that remain in `kernel` after optimisation.
fn operations<A>(kernel: impl KernelFn<A>) -> Vec<Binary> {
    let mut found = Vec::new();
    ir::walk(&Capture::new(kernel).program().unwrap().kernel.body, &mut |stmt| {
        if let Op::Let(_, Expr::Binary(op, ..)) = stmt.op {
            found.push(op);
        }
    });
    found
}

#[test]
fn the_high_half_of_a_product_is_one_multiplication() {
    let plain = operations(kernel_fn!(|x: Pull<u64>, m: Mutable<u64>| m[0] = x[0] ^ x[1]));
    let unsigned = operations(kernel_fn!(
        |x: Pull<u64>, m: Mutable<u64>| m[0] = ((x[0] as u128 * x[1] as u128) >> 64) as u64
    ));
    let signed = operations(kernel_fn!(
        |x: Pull<i64>, m: Mutable<i64>| m[0] = ((x[0] as i128 * x[1] as i128) >> 64) as i64
    ));
    let expected: Vec<_> =
        plain.iter().map(|&op| if op == Binary::Xor { Binary::MulHigh } else { op }).collect();
    assert!(expected.contains(&Binary::MulHigh));
    assert_eq!([unsigned, signed], [expected.clone(), expected]);
}

#[test]
fn a_product_is_reduced_by_an_argument_without_dividing() {
    let reduce = kernel_fn!(
        |x: Pull<u64>, m: Mutable<u64>, n: u64| m[0] = (x[0] as u128 * x[1] as u128 % n as u128) as u64
    );
    let found = operations(reduce);
    assert!(!found.contains(&Binary::Div) && !found.contains(&Binary::Rem), "{found:?}");
    // Each version of the kernel has three `MulHigh`s. Count the versions through a similar kernel with one
    // `^`.
    let plain = operations(kernel_fn!(|x: Pull<u64>, m: Mutable<u64>| m[0] = x[0] ^ x[1]));
    let count = |all: &[Binary], wanted| all.iter().filter(|&&op| op == wanted).count();
    assert_eq!(count(&found, Binary::MulHigh), 3 * count(&plain, Binary::Xor));
}

#[test]
fn vectors_sum_and_sort_and_are_indexed_with_all_their_bits() {
    let (cuda, x) = (cuda(), random_vec::<i128>(256));
    let xs = cuda.copy_in(&x).unwrap();
    let sum = x.iter().fold(0i128, |sum, &x| sum.wrapping_add(x));
    assert_eq!(pitchstone::algorithms::sum(&xs).unwrap(), sum);

    let sort =
        kernel_fn!(|xs: Pull<i128>, k: i128| xs.split_up(256).per_block(|xs| xs.sort().map(|x| x ^ k)));
    let mut sorted = x.clone();
    sorted.sort();
    let got = cuda.capture(64, sort).unwrap().call((&xs, -1 << 70)).unwrap().copy_out().unwrap();
    assert_eq!(got, sorted.iter().map(|x| x ^ -1 << 70).collect::<Vec<_>>());

    let beyond = cuda.copy_in(&[(1u128 << 64) + 1]).unwrap();
    let gather = cuda.capture(64, kernel_fn!(|xs: Pull<i128>, at: Pull<u128>| xs.gather(at).push())).unwrap();
    assert_panics(gather.call((&xs, &beyond)).and_then(|out| out.copy_out()), "index out of bounds");
    assert_panics(pitchstone::algorithms::histogram(&beyond, 4), "beyond");

    let atomic = Capture::new(kernel_fn!(|m: Mutable<u128>| _ = m.atomic_add(0, 1))).source();
    assert!(atomic.unwrap_err().to_string().contains("up to 64 bits"));
}
