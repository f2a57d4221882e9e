//! Compares `std`'s methods on numbers and `char`, 128-bit integers, and related syntax with plain Rust.

mod characters;
mod methods;
mod syntax;
mod wide;

use std::fmt::Debug;

use pitchstone::prelude::*;

use super::{agree, assert_panics, cuda, mapped};

/// Asserts that `device` and `host` return the same array for each input. `names` labels the array's
/// elements.
#[track_caller]
fn agree_on_each<A: Element + Debug, const N: usize>(
    names: &[&str],
    host: impl Fn(A) -> [u128; N],
    device: impl Fn(A::Exp) -> [Exp<u128>; N] + Send + Sync + 'static,
    input: &[A],
) {
    for (&x, got) in input.iter().zip(mapped::<A, [u128; N]>(device, input).unwrap()) {
        for ((name, got), expected) in names.iter().zip(got).zip(host(x)) {
            assert_eq!(got, expected, "`{name}` for {x:?}");
        }
    }
}

/// Returns every pair of an integer type's edge values, and `$random` random pairs of all magnitudes.
macro_rules! pairs {
    ($T:ident, $random:expr) => {{
        let powers = (0..$T::BITS).step_by($T::BITS as usize / 4).map(|n| (1 as $T) << n);
        let mut edges =
            vec![0, 2, 3, 10, $T::BITS as $T, $T::MIN, $T::MIN + 1, $T::MAX, $T::MAX / 2, $T::MAX.isqrt()];
        edges.extend(powers.flat_map(|power| [power, power - 1, power.wrapping_neg()]).chain([!1]));
        let mut pairs: Vec<_> = edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b))).collect();
        let random = random_vec::<($T, $T, u32, u32)>($random).into_iter();
        pairs.extend(random.map(|(a, b, n, m)| (a.wrapping_shr(n), b.wrapping_shr(m))));
        pairs
    }};
}

use pairs;

/// Defines a test `$name` that checks expressions in two integers, for each of the listed types. The kernel
/// is generic over `$Bound`.
macro_rules! integer_table {
    ($name:ident, $Bound:path, [$($T:ident)*] $random:literal, |$a:ident, $b:ident, $Type:ident| $all:tt) => {
        #[test]
        fn $name() {
            integer_table!(@kernel $Bound, $a, $b, $Type, $all);
            $({
                #[allow(dead_code)]
                type $Type = $T;
                let host = |($a, $b): ($T, $T)| integer_table!(@host $all);
                agree_on_each(NAMES, host, device::<$T>, &pairs!($T, $random));
            })*
        }
    };
    (@kernel $Bound:path, $a:ident, $b:ident, $Type:ident, [$($e:expr),* $(,)?]) => {
        const NAMES: &[&str] = &[$(stringify!($e)),*];

        #[kernel]
        fn device<$Type: $Bound>(($a, $b): ($Type, $Type)) -> [u128; NAMES.len()] {
            [$(($e) as u128),*]
        }
    };
    (@host [$($e:expr),* $(,)?]) => {
        [$(($e) as u128),*]
    };
}

use integer_table;
