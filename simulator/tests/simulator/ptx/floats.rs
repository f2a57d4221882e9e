//! Float instructions. A directed rounding is judged by exact arithmetic on wider numbers.

use std::cmp::Ordering;

use half::{bf16, f16};
use rustc_apfloat::ieee::{Double, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use super::Cases;

const MODES: [(&str, Round); 4] = [
    ("rn", Round::NearestTiesToEven),
    ("rz", Round::TowardZero),
    ("rm", Round::TowardNegative),
    ("rp", Round::TowardPositive),
];

pub fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

/// The bits of a result in `f32`, whose NaN is always this one.
fn canonical(x: f32) -> Option<u64> {
    Some(if x.is_nan() { 0x7fff_ffff } else { x.to_bits().into() })
}

fn flush(x: f32) -> f32 {
    if x.is_subnormal() { 0f32.copysign(x) } else { x }
}

#[test]
fn c_operators_and_intrinsics_agree_with_rust() {
    let mut cases = Cases::default();
    macro_rules! operators {
        ($ty:ident $bits:ident $letter:literal $suffix:literal) => {{
            let (ty, read) = (stringify!($ty), |bits: u64| $ty::from_bits(bits as $bits));
            let table: [(&str, fn($ty, $ty, $ty) -> $ty); 19] = [
                ("__#add_rn(a, b)", |a, b, _| a + b),
                ("__#sub_rn(a, b)", |a, b, _| a - b),
                ("__#add_rn(__#mul_rn(a, b), c)", |a, b, c| a * b + c),
                ("__#div_rn(a, b)", |a, b, _| a / b),
                ("__#rcp_rn(a)", |a, _, _| 1.0 / a),
                ("__#sqrt_rn(a)", |a, _, _| a.sqrt()),
                ("fma$(a, b, c)", |a, b, c| a.mul_add(b, c)),
                ("-fabs$(a)", |a, _, _| -a.abs()),
                ("fmod$(a, b)", |a, b, _| a % b),
                ("isnan(b) ? b : copysign$(a, b)", |a, b, _| if b.is_nan() { b } else { a.copysign(b) }),
                ("floor$(a)", |a, _, _| a.floor()),
                ("ceil$(a)", |a, _, _| a.ceil()),
                ("trunc$(a)", |a, _, _| a.trunc()),
                ("round$(a)", |a, _, _| a.round()),
                ("rint$(a)", |a, _, _| a.round_ties_even()),
                ("fmin$(a, b)", |a, b, _| if a == b && a.is_sign_negative() { a } else if a == b { b } else { a.min(b) }),
                ("fmax$(a, b)", |a, b, _| if a == b && a.is_sign_negative() { b } else if a == b { a } else { a.max(b) }),
                ("a < b ? a : !(b >= c) ? b : a != c ? c : -a", |a, b, c| match (a < b, b >= c, a != c) {
                    (true, ..) => a,
                    (_, false, _) => b,
                    (_, _, differ) => if differ { c } else { -a },
                }),
                ("(decltype(a))(f64)(f32)a", |a, _, _| a as f32 as $ty),
            ];
            for (expression, f) in table {
                let body = format!("return {};", expression.replace('#', $letter).replace('$', $suffix));
                cases.expect_report(ty, &body, move |[a, b, c], got| {
                    let expected = f(read(a), read(b), read(c));
                    u64::from(expected.to_bits()) == got || (expected.is_nan() && read(got).is_nan())
                });
            }
        }};
    }
    operators!(f32 u32 "f" "f");
    operators!(f64 u64 "d" "");
    cases.check("float_operators");
}

fn software<F: Float>(op: &str, round: Round, operands: [u64; 3]) -> F {
    let [a, b, c] = operands.map(|bits| F::from_bits(bits.into()));
    let result = match op {
        "add" => a.add_r(b, round),
        "mul" => a.mul_r(b, round),
        "div" => a.div_r(b, round),
        _ => a.mul_add_r(b, c, round),
    };
    result.value
}

/// Whether `got` is the float on the side of a true value that `mode` asks for. `versus` compares a float
/// with it.
fn brackets(mode: &str, [below, got, above]: [f64; 3], versus: impl Fn(f64) -> Ordering) -> bool {
    let down = mode == "rm" || (mode == "rz" && versus(0.0).is_le());
    if down {
        versus(got).is_le() && versus(above).is_gt()
    } else {
        versus(got).is_ge() && versus(below).is_lt()
    }
}

fn around(ty: &str, bits: u64) -> [f64; 3] {
    let (narrow, wide) = (single(bits), f64::from_bits(bits));
    if ty == "f32" {
        [narrow.next_down(), narrow, narrow.next_up()].map(f64::from)
    } else {
        [wide.next_down(), wide, wide.next_up()]
    }
}

#[test]
fn every_rounding_mode_is_honoured() {
    let mut cases = Cases::default();
    for ((mode, round), ty) in MODES[1..].iter().flat_map(|&mode| [(mode, "f32"), (mode, "f64")]) {
        for op in ["add", "mul", "div", "fma"] {
            let instruction = format!("{op}.{mode}.{ty} %0, %1, %2{}", if op == "fma" { ", %3" } else { "" });
            cases.exact(ty, &Cases::asm(ty, ty, &instruction), move |operands| match ty {
                "f32" => canonical(single(software::<Single>(op, round, operands).to_bits() as u64)),
                _ => Some(software::<Double>(op, round, operands))
                    .filter(|x| !x.is_nan())
                    .map(|x| x.to_bits() as u64),
            });
        }
        let body = |from: &str, instruction: &str| format!("return {};", Cases::asm(ty, from, instruction));
        cases.expect_report(ty, &body(ty, &format!("sqrt.{mode}.{ty} %0, %1")), move |[a, ..], got| {
            let quad = |x: f64| -> Quad { Double::from_bits(x.to_bits().into()).convert(&mut false).value };
            let a = around(ty, a)[1];
            let versus = |x: f64| (quad(x) * quad(x)).value.partial_cmp(&quad(a)).unwrap();
            !(a > 0.0 && a.is_finite()) || brackets(mode, around(ty, got), versus)
        });
        cases.expect_report(
            "i64",
            &body("i64", &format!("cvt.{mode}.{ty}.s64 %0, %1")),
            move |[a, ..], got| {
                let versus =
                    |x: f64| (x.floor() as i128).cmp(&(a as i64).into()).then(x.total_cmp(&x.floor()));
                brackets(mode, around(ty, got), versus)
            },
        );
    }
    for (mode, _) in &MODES[1..] {
        let body = format!("return {};", Cases::asm("f32", "f64", &format!("cvt.{mode}.f32.f64 %0, %1")));
        cases.expect_report("f64", &body, move |[a, ..], got| {
            let a = f64::from_bits(a);
            !a.is_finite() || brackets(mode, around("f32", got), |x| x.partial_cmp(&a).unwrap())
        });
    }
    cases.check("rounding");
}

#[test]
fn modifiers_and_conversions_mean_what_the_manual_says() {
    let mut cases = Cases::default();
    type Meaning = fn(f32, f32) -> Option<u64>;
    fn nan_is(x: f32, of_nan: u64, otherwise: u64) -> Option<u64> {
        Some(if x.is_nan() { of_nan } else { otherwise })
    }
    let table: &[(&str, &str, Meaning)] = &[
        ("f32", "add.rn.f32 %0, %1, %2", |a, b| canonical(a + b)),
        ("f32", "mul.rn.ftz.f32 %0, %1, %2", |a, b| canonical(flush(flush(a) * flush(b)))),
        ("f32", "add.rn.sat.f32 %0, %1, %2", |a, b| {
            canonical(if a + b > 0.0 { (a + b).min(1.0) } else { 0.0 })
        }),
        ("f32", "max.NaN.f32 %0, %1, 0f3F800000", |a, _| canonical(if a.is_nan() { a } else { a.max(1.0) })),
        ("f32", "cvt.rpi.ftz.f32.f32 %0, %1", |a, _| canonical(flush(a).ceil())),
        ("f32", "div.approx.f32 %0, %1, 0f7F000000", |a, _| canonical(a * 0.0)),
        ("f32", "set.ltu.ftz.f32.f32 %0, %1, %2", |a, b| {
            canonical(if flush(a) >= flush(b) { 0.0 } else { 1.0 })
        }),
        ("u32", "testp.subnormal.f32 p, %1; selp.u32 %0, 1, 0, p", |a, _| Some(a.is_subnormal().into())),
        ("u32", "setp.num.f32 p, %1, %2; selp.u32 %0, 1, 0, p", |a, b| {
            Some(a.partial_cmp(&b).is_some().into())
        }),
        ("u32", "cvt.rzi.s32.f32 %0, %1", |a, _| Some((a as i32 as u32).into())),
        ("u32", "cvt.rni.u32.f32 %0, %1", |a, _| Some((a.round_ties_even() as u32).into())),
        ("u32", "cvt.rmi.s8.f32 %0, %1", |a, _| Some((a.floor() as i8 as u32).into())),
        ("u64", "cvt.rzi.u64.f32 %0, %1", |a, _| nan_is(a, 1 << 63, a as u64)),
        ("u64", "cvt.rpi.s64.f32 %0, %1", |a, _| nan_is(a, 1 << 63, a.ceil() as i64 as u64)),
        ("u32", ".reg .f64 x; cvt.f64.f32 x, %1; cvt.rzi.u32.f64 %0, x", |a, _| {
            nan_is(a, 1 << 31, (a as u32).into())
        }),
        ("u16", "cvt.rn.f16.f32 %0, %1", |a, _| nan_is(a, 0x7fff, f16::from_f32(a).to_bits().into())),
        ("u16", "cvt.rn.bf16.f32 %0, %1", |a, _| nan_is(a, 0x7fff, bf16::from_f32(a).to_bits().into())),
        ("u16", "cvt.rz.bf16.f32 %0, %1", |a, _| nan_is(a, 0x7fff, (a.to_bits() >> 16).into())),
        ("u16", "cvt.rn.satfinite.f16.f32 %0, %1", |a, _| {
            nan_is(a, 0x7fff, f16::from_f32(a.clamp(-65504.0, 65504.0)).to_bits().into())
        }),
        ("u32", "cvt.rn.f16x2.f32 %0, %1, 0f3F800000", |a, _| {
            nan_is(a, 0x7fff_3c00, u64::from(f16::from_f32(a).to_bits()) << 16 | 0x3c00)
        }),
    ];
    for &(result, instruction, meaning) in table {
        cases.exact("f32", &Cases::asm(result, "f32", instruction), move |[a, b, _]| {
            meaning(single(a), single(b))
        });
    }
    // Just above a tie: going through `f32` would lose the difference, and round down.
    let tie = Cases::asm("u16", "f64", "cvt.rn.f16.f64 %0, 0d3FF0020000000001");
    cases.exact("f64", &tie, |_| Some(0x3c01));

    // `f32` is wide enough that rounding a sum or a product of halves twice is harmless.
    macro_rules! halves {
        ($($ty:ident)*) => {$({
            let (name, read) = (stringify!($ty), |bits: u64| $ty::from_bits(bits as u16).to_f32());
            let write = |x: f32| if x.is_nan() { 0x7fff } else { u64::from($ty::from_f32(x).to_bits()) };
            let mut case = |result: &str, ty, instruction: &str, expected: Box<dyn Fn([u64; 3]) -> Option<u64>>| {
                cases.exact(ty, &Cases::asm(result, ty, &instruction.replace('#', name)), expected);
            };
            case("f32", "u16", "cvt.f32.# %0, %1", Box::new(move |[a, ..]| canonical(read(a))));
            case("u16", "u16", "add.# %0, %1, %2", Box::new(move |[a, b, _]| Some(write(read(a) + read(b)))));
            case("u16", "u16", "abs.# %0, %1", Box::new(move |[a, ..]| (!read(a).is_nan()).then(|| write(read(a).abs()))));
            case("u16", "u16", "setp.lt.# p, %1, %2; selp.u16 %0, 1, 0, p", Box::new(move |[a, b, _]| {
                Some((read(a) < read(b)).into())
            }));
            case("u32", "u32", "mul.#x2 %0, %1, %2", Box::new(move |[a, b, _]| {
                Some(write(read(a) * read(b)) | write(read(a >> 16) * read(b >> 16)) << 16)
            }));
            case("u16", "u16", "fma.rn.# %0, %1, %2, %3", Box::new(move |[a, b, c]| {
                let (product, c) = (f64::from(read(a)) * f64::from(read(b)), f64::from(read(c)));
                let sum = f64::from((product + c) as f32);
                (sum - product == c && sum - c == product).then(|| write(sum as f32))
            }));
            case("u32", "u32", "set.eq.#x2.#x2 %0, %1, %2", Box::new(move |[a, b, _]| {
                Some([0, 16].map(|at| write(f32::from(read(a >> at) == read(b >> at))) << at).iter().sum())
            }));
        })*};
    }
    halves!(f16 bf16);
    cases.check("float_instructions");
}
