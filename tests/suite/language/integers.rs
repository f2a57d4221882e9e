//! Tests of every integer operation and cast, both constant-folded and at run time.

use std::env;
use std::fmt::Debug;

use pitchstone::prelude::*;

use super::mapped;

/// Defines a module for a table of expressions in two operands. Its functions `on_host` and `on_device`
/// return every expression's value as a `u64`, and `NAMES` holds their source text.
macro_rules! table {
    ($module:ident, |$a:ident: $A:ty, $b:ident: $B:ty| $($e:expr),* $(,)?) => {
        pub mod $module {
            #[allow(unused_imports)]
            use super::*;

            pub const NAMES: &[&str] = &[$(stringify!($e)),*];

            both! {
                pub fn all(($a, $b): ($A, $B)) -> [u64; NAMES.len()] {
                    [$(($e) as u64),*]
                }
            }

            pub use {device::all as on_device, host::all as on_host};
        }
    };
}

pub(super) use table;

#[track_caller]
pub(super) fn compare(names: &[&str], got: &[u64], expected: &[u64], operands: impl Debug, how: &str) {
    for ((name, got), expected) in names.iter().zip(got).zip(expected) {
        assert_eq!(got, expected, "`{name}` for {operands:?}, {how}");
    }
}

type Table<T, Bits, const N: usize> = fn((T, T)) -> [Bits; N];

/// The number of pairs that one capture folds. It keeps the kernel well within the size limit.
const FOLDED_AT_ONCE: usize = 200;

/// Checks a table at run time for all `pairs`, and constant-folded for those in `few`. With
/// `PITCHSTONE_TEST_LONG`, all `pairs` are folded.
pub(super) fn check<T: Element + Debug, const N: usize>(
    names: &'static [&'static str],
    (host, device): (Table<T, u64, N>, Table<T::Exp, Exp<u64>, N>),
    [pairs, few]: [&[(T, T)]; 2],
) {
    for (&pair, got) in pairs.iter().zip(mapped::<(T, T), [u64; N]>(device, pairs).unwrap()) {
        compare(names, &got, &host(pair), pair, "at run time");
    }
    let folded = if env::var_os("PITCHSTONE_TEST_LONG").is_some() { pairs } else { few };
    for batch in folded.chunks(FOLDED_AT_ONCE) {
        let fold = kernel_fn!(|| {
            #[unroll]
            for i in 0..batch.len() {
                let pair = comptime!(batch[i]);
                let got = device(pair);
                comptime!(compare(names, &got, &host(pair), pair, "folded"));
            }
        });
        Capture::new(fold).source().unwrap();
    }
}

macro_rules! integers {
    ($($T:ident [$($own:expr),*] |$a:ident, $b:ident|;)*) => {$(
        mod $T {
            use super::*;

            table!(ops, |$a: $T, $b: $T|
                $a + $b, $a - $b, $a * $b, $a & $b, $a | $b, $a ^ $b, !$a, $a << $b, $a >> $b, $a << 3, $a >> 70,
                $a == $b, $a != $b, $a < $b, $a <= $b, $a > $b, $a >= $b, $a.min($b), $a.max($b),
                $a.clamp($b.min(9), $b.max(9)), $a + 1 - $b, $a * 6 / 3, $a % 7, ($a + 5) / 4, ($a - 1) % 8, ($a & 12) < 13,
                if $b != 0 { $a.wrapping_div($b) } else { 0 }, if $b != 0 { $a.wrapping_rem($b) } else { 0 },
                if $b > 0 { $a / $b } else { 0 }, if $b > 0 { $a % $b } else { 0 },
                if $b != 0 && $b != !0 { $a.div_euclid($b) } else { 0 }, if $b != 0 && $b != !0 { $a.rem_euclid($b) } else { 0 },
                $a.wrapping_neg(), $a.pow($b as u32 % 40), $a.pow(5), $a.midpoint($b), $a.abs_diff($b),
                $a.overflowing_add($b).1, $a.overflowing_sub($b).1, $a.overflowing_mul($b).1, $a.overflowing_neg().1,
                $a.saturating_add($b), $a.saturating_sub($b), $a.saturating_mul($b),
                $a.unbounded_shl($b as u32), $a.unbounded_shr($b as u32), $a.rotate_left($b as u32), $a.rotate_right($b as u32),
                $a.count_ones(), $a.count_zeros(), $a.leading_zeros(), $a.trailing_zeros(), $a.leading_ones(),
                $a.trailing_ones(), $a.reverse_bits(), $a.swap_bytes(),
                $a.max(1).ilog2(), $a.max(1).ilog10(), $a.max(0).isqrt(),
                $a as u8, $a as i8, $a as u16, $a as i16, $a as u32, $a as i32, $a as i64, $a as usize,
                ($a as f32).to_bits(), ($a as f64).to_bits(), ($a < $b) as $T,
                $($own),*
            );

            #[test]
            fn agrees_with_rust() {
                let powers = (0..$T::BITS).step_by($T::BITS as usize / 4).map(|n| (1 as $T) << n);
                let mut edges = vec![0, 2, 7, !0, !1, $T::MIN, $T::MIN + 1, $T::MAX, $T::MAX / 2, $T::MAX.isqrt()];
                edges.extend(powers);
                let few: Vec<_> = edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b))).collect();
                let mut pairs = few.clone();
                match $T::BITS {
                    8 => pairs.extend((0..=u16::MAX).map(|n| (n as $T, (n >> 8) as $T))),
                    16 => pairs.extend((0..=u16::MAX).map(|n| n as $T).zip(random_vec::<$T>(1 << 16))),
                    _ => pairs.extend(random_vec::<($T, $T, u8, u8)>(4000).into_iter().map(|(a, b, n, m)| (a >> n, b >> m))),
                }
                check(ops::NAMES, (ops::on_host, ops::on_device), [&pairs, &few]);
            }
        }
    )*};
}

macro_rules! unsigned {
    ($($T:ident)*) => {
        integers!($($T [
            a.is_power_of_two(), a.next_power_of_two(), a.is_multiple_of(b), a.cast_signed(), a.div_ceil(b.max(1)),
            a.div_ceil(32), a.next_multiple_of(b.max(1))
        ] |a, b|;)*);
    };
}

macro_rules! signed {
    ($($T:ident)*) => {
        integers!($($T [
            -a, a.abs(), a.signum(), a.unsigned_abs(), a.is_negative(), a.is_positive(), a.saturating_neg(),
            a.saturating_abs(), a.overflowing_abs().1, a.cast_unsigned(), a / -3
        ] |a, b|;)*);
    };
}

unsigned!(u8 u16 u32 u64);
signed!(i8 i16 i32 i64);

table!(
    others,
    |a: u64, b: u64| a as usize + b as usize,
    (a as isize >> 1).abs(),
    a.to_le_bytes()[1],
    a.to_be_bytes()[1],
    u32::from_le_bytes([a as u8, 1, b as u8, 2]),
    i16::from_be_bytes([a as u8, b as u8]),
    u64::from(a as u8),
    f64::from(a as i32).to_bits(),
    (a < b) & (a < 9),
    (a < b) | (a < 9),
    (a < b) ^ (a < 9),
    !(a < b),
    (a < b) < (a < 9),
    (a < b).max(a < 9),
    (a, b) < (b, 7),
    (a % 2, b) <= (b % 2, b),
    [a % 2, 1] == [b % 2, 1],
    (3..b).contains(&a),
);

#[test]
fn sizes_bytes_booleans_and_tuples_agree_with_rust() {
    let pairs: Vec<_> =
        random_vec::<(u64, u64, u8, u8)>(2000).into_iter().map(|(a, b, n, m)| (a >> n, b >> m)).collect();
    check(others::NAMES, (others::on_host, others::on_device), [&pairs, &pairs[..200]]);
}
