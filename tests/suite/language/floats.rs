//! Tests of every float operation and cast. Exact operations must match Rust bit for bit, and the others must
//! stay within CUDA's documented error bounds.

use pitchstone::prelude::*;

use super::integers::{check, table};
use super::mapped;

/// Defines a `table!` in which the expressions in brackets are floats. All NaNs compare as equal, since a
/// NaN's sign and payload are unspecified.
macro_rules! float_table {
    ($module:ident, |$a:ident, $b:ident: $T:ident| [$($float:expr),* $(,)?] $($other:expr),* $(,)?) => {
        table!($module, |$a: $T, $b: $T| $({ let x = $float; if x.is_nan() { 1 } else { x.to_bits() } },)* $($other),*);
    };
}

const EDGES: [f64; 24] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -0.5,
    1.5,
    2.5,
    -2.5,
    0.49999997,
    255.5,
    -129.0,
    65536.0,
    2147483648.0,
    -2147483904.0,
    4294967296.0,
    9.3e18,
    1.9e19,
    1e-40,
    5e-324,
    f64::MAX,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

macro_rules! wide {
    ($($T:ident $Bits:ident $Other:ident),*) => {$(
        mod $T {
            use super::*;

            // `min` and `max` may return either of two opposite zeros. Adding zero hides which.
            float_table!(ops, |a, b: $T| [
                a + b, a - b, a * b, a / b, a % b, -a, a * b + a, a.mul_add(b, a), a * 0.0, a + 0.0, a - a, a / 3.0,
                a.abs(), a.signum(), a.copysign(if b < 0.0 { -1.0 } else { 1.0 }), a.min(b) + 0.0, a.max(b) + 0.0,
                a.clamp(-1.5, 2.0), a.floor(), a.ceil(), a.round(), a.round_ties_even(), a.trunc(), a.fract(), a.sqrt(),
                a.recip(), a.div_euclid(b), a.rem_euclid(b), a.midpoint(b), a.to_degrees(), a.to_radians(), a as $Other,
                $T::from_bits(b.abs().min(9.0).to_bits() ^ 3),
            ]
                a == b, a != b, a < b, a <= b, a > b, a >= b, !(a < b), a != a, a.is_nan(), a.is_finite(), a.is_infinite(),
                a.is_normal(), a.is_subnormal(), !a.is_nan() && a.is_sign_negative(), !a.is_nan() && a.is_sign_positive(),
                a as u8, a as i8, a as u16, a as i16, a as u32, a as i32, a as u64, a as i64, a as usize, a as isize,
            );

            #[test]
            fn agrees_with_rust() {
                let few: Vec<_> = EDGES.iter().flat_map(|&a| EDGES.map(|b| (a as $T, b as $T))).collect();
                let any_bits = random_vec::<[$Bits; 2]>(2000).into_iter().map(|bits| bits.map($T::from_bits).into());
                let moderate = random_vec::<($T, $T)>(2000).into_iter().map(|(a, b)| (600.0 * a - 300.0, 8.0 * b - 4.0));
                let pairs: Vec<_> = few.iter().copied().chain(any_bits).chain(moderate).collect();
                check(ops::NAMES, (ops::on_host, ops::on_device), [&pairs, &few]);
            }
        }
    )*};
}

wide!(f32 u32 f64, f64 u64 f32);

macro_rules! narrow {
    ($($T:ident),*) => {$(
        mod $T {
            use pitchstone::prelude::$T;

            use super::{check, random_vec, table};

            float_table!(ops, |a, b: $T| [
                a + b, a - b, a * b, a / b, a % b, -a, a.to_f32(), a.to_f64(), $T::from_f32(a.to_f32() * 1.001),
                $T::from_f64(a.to_f64() * 1.25), a.max(b) + $T::ZERO, $T::from_bits(b.to_bits() >> 1 & 0x3FF),
            ]
                a == b, a < b, a >= b, a.is_nan(), a.is_finite(), a.is_infinite(), a.is_normal(), a.to_f32() as i32,
            );

            #[test]
            fn agrees_with_half_on_every_value() {
                let others = random_vec::<u16>(1 << 16);
                let pairs: Vec<_> = (0..=u16::MAX).zip(others).map(|(a, b)| ($T::from_bits(a), $T::from_bits(b))).collect();
                let few: Vec<_> = pairs.iter().copied().step_by(128).collect();
                check(ops::NAMES, (ops::on_host, ops::on_device), [&pairs, &few]);
            }
        }
    )*};
}

narrow!(f16, bf16);

/// Defines the math functions to test, each with its error bounds in ulps for `f32` and `f64`. The bounds are
/// no looser than those in the appendix "Mathematical Functions" of the CUDA C++ Programming Guide. The
/// reference is Rust's `f64` function, which may itself be off by one ulp.
macro_rules! functions {
    ($(|$x:ident, $y:ident| $e:expr => $single:literal $double:literal,)*) => {
        const FUNCTIONS: &[(&str, [u64; 2], fn(f64, f64) -> f64)] = &[$((stringify!($e), [$single, $double], |$x, $y| { _ = $y; $e })),*];

        #[kernel]
        fn all_functions<T: Float>((x, y): (T, T)) -> [T; FUNCTIONS.len()] {
            [$({ let ($x, $y) = (x, y); _ = $y; $e }),*]
        }
    };
}

functions! {
    |x, y| x.exp() => 2 1, |x, y| x.exp2() => 2 1, |x, y| x.exp_m1() => 1 1, |x, y| x.ln() => 1 1,
    |x, y| x.ln_1p() => 1 1, |x, y| x.log2() => 1 1, |x, y| x.log10() => 2 1, |x, y| x.cbrt() => 1 1,
    |x, y| x.sin() => 2 2, |x, y| x.cos() => 2 2, |x, y| x.tan() => 4 2, |x, y| x.asin() => 2 2,
    |x, y| x.acos() => 2 2, |x, y| x.atan() => 2 2, |x, y| x.sinh() => 3 2, |x, y| x.cosh() => 2 1,
    |x, y| x.tanh() => 2 1, |x, y| x.abs().asinh() => 3 3, |x, y| x.abs().ceil().acosh() => 4 3,
    |x, y| x.abs().atanh() => 3 2, |x, y| x.powf(y) => 4 2, |x, y| x.atan2(y) => 3 2, |x, y| x.hypot(y) => 3 2,
}

/// Returns evenly scattered arguments. They are deterministic, because the reference's own error is only
/// roughly bounded and random arguments could fail spuriously.
fn arguments() -> Vec<(f32, f32)> {
    let spread = |n: i32, step: f64| (f64::from(n) * step).fract() as f32 - 0.5;
    let scaled =
        (1..1500).map(|n| (spread(n, 0.618_034) * 2f32.powi(n % 12 - 4), 8.0 * spread(n, 0.754_878)));
    scaled.chain([0.0, 1.0, -1.0, f32::INFINITY, f32::NAN].map(|x| (x, 2.0))).collect()
}

#[test]
fn functions_stay_within_cudas_bounds() {
    const N: usize = FUNCTIONS.len();
    let narrow = arguments();
    let wide: Vec<(f64, f64)> = narrow.iter().map(|&(x, y)| (x.into(), y.into())).collect();
    let singles = mapped::<(f32, f32), [f32; N]>(all_functions::<f32>, &narrow).unwrap();
    let doubles = mapped::<(f64, f64), [f64; N]>(all_functions::<f64>, &wide).unwrap();
    for ((&(x, y), singles), doubles) in wide.iter().zip(singles).zip(doubles) {
        for ((&(name, bounds, f), single), double) in FUNCTIONS.iter().zip(singles).zip(doubles) {
            let exact = f(x, y);
            let errors = [
                u64::from(single.to_bits().abs_diff((exact as f32).to_bits())),
                double.to_bits().abs_diff(exact.to_bits()),
            ];
            let all_nan = exact.is_nan() && single.is_nan() && double.is_nan();
            assert!(
                all_nan || errors[0] <= bounds[0] && errors[1] <= bounds[1] + 1,
                "{name} at {x}, {y}: {single} and {double}, not {exact}"
            );
        }
    }
}

#[test]
fn fast_functions_and_powers_are_close() {
    let xs: Vec<f32> = random_vec::<f32>(500).iter().map(|x| 0.1 + 1.3 * x).collect();
    let all = kernel_fn!(|x: f32| {
        let logs = [fast::ln(x), fast::log2(x), fast::log10(x), x.log(3.0)];
        let circle = [fast::sin(x), fast::cos(x), fast::tan(x), x.sin_cos().1];
        [
            logs,
            circle,
            [fast::exp(x), fast::exp2(x), fast::rsqrt(x), fast::div(3.0, x)],
            [x.powi(7), x.powi(-2), x.powi(x as i32), x.powi(0)],
        ]
    });
    for (&x, got) in xs.iter().zip(mapped::<f32, [[f32; 4]; 4]>(all, &xs).unwrap()) {
        let expected = [
            [x.ln(), x.log2(), x.log10(), x.log(3.0)],
            [x.sin(), x.cos(), x.tan(), x.cos()],
            [x.exp(), x.exp2(), 1.0 / x.sqrt(), 3.0 / x],
            [x.powi(7), x.powi(-2), x.powi(x as i32), 1.0],
        ];
        for (got, expected) in got.as_flattened().iter().zip(expected.as_flattened()) {
            assert!((got - expected).abs() <= 1e-5 * expected.abs().max(1.0), "{got} for {expected}, at {x}");
        }
    }
}
