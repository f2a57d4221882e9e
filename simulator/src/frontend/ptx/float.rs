//! Translates floating-point arithmetic.
//!
//! PTX defines an `.approx` result only by an error bound. Here it is the nearest float, which meets any
//! bound. An `add` or `mul` with no rounding mode is never fused into an FMA, though `ptxas` may fuse it.

use super::form::{Form, Refusal, require};
use super::real::{FloatFormat, Round, RoundedOp};
use super::syntax::{Type, TypeKind};
use super::translate::Translator;
use crate::lanes::Compute;

/// The modifiers `.ftz` (flush subnormals), `.sat` (clamp to `[0, 1]`) and `.relu` (clamp at zero).
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct FloatModifiers {
    pub flushes: bool,
    saturates: bool,
    rectifies: bool,
}

impl FloatModifiers {
    pub fn take(form: &mut Form) -> FloatModifiers {
        FloatModifiers {
            flushes: form.take("ftz"),
            saturates: form.take("sat"),
            rectifies: form.take("relu"),
        }
    }

    pub fn rectifying(rectifies: bool) -> FloatModifiers {
        FloatModifiers { rectifies, ..FloatModifiers::default() }
    }

    /// Masks an operand to its format's width, and applies `.ftz`.
    #[inline]
    pub fn input(self, real: FloatFormat, bits: u64) -> u64 {
        let bits = bits & (real.sign() | real.nan());
        if self.flushes { real.flush(bits) } else { bits }
    }

    /// Applies all the modifiers to a result.
    #[inline]
    pub fn output(self, real: FloatFormat, bits: u64) -> u64 {
        let bits = self.input(real, bits);
        if !(self.saturates || self.rectifies) {
            return bits;
        }
        match real.widen(bits) {
            x if x.is_nan() => {
                if self.saturates {
                    0
                } else {
                    real.nan()
                }
            }
            ..=0.0 => 0,
            1.0.. if self.saturates => real.nearest(1.0),
            _ => bits,
        }
    }
}

/// Builds an instruction that applies `f`, with `modifiers`, to a value of `ty` or to each half of a packed
/// pair.
fn with_modifiers(
    ty: Type,
    real: FloatFormat,
    modifiers: FloatModifiers,
    f: impl Fn([u64; 3]) -> u64 + Send + Sync + 'static,
) -> Compute {
    let paired = matches!(ty.kind, TypeKind::Pair(_));
    Compute::scalar(move |[a, b, c, _]| {
        let part = |shift: u32| {
            modifiers.output(real, f([a, b, c].map(|bits| modifiers.input(real, bits >> shift)))) << shift
        };
        if paired { part(0) | part(16) } else { part(0) }
    })
}

/// Returns `op` in the host's own arithmetic, which rounds to nearest, if the host has this format.
fn native(real: FloatFormat, op: RoundedOp) -> Option<Compute> {
    macro_rules! operations {
        ($read:expr, $write:expr) => {
            match op {
                RoundedOp::Add => Compute::simd(|[a, b, ..]| $write($read(a) + $read(b))),
                RoundedOp::Sub => Compute::simd(|[a, b, ..]| $write($read(a) - $read(b))),
                RoundedOp::Mul => Compute::simd(|[a, b, ..]| $write($read(a) * $read(b))),
                RoundedOp::MulAdd => {
                    Compute::simd(|[a, b, c, _]| $write($read(a).mul_add($read(b), $read(c))))
                }
                RoundedOp::Div => Compute::scalar(|[a, b, ..]| $write($read(a) / $read(b))),
                RoundedOp::Reciprocal => Compute::scalar(|[a, ..]| $write($read(a).recip())),
                RoundedOp::Sqrt => Compute::scalar(|[a, ..]| $write($read(a).sqrt())),
            }
        };
    }
    fn read(bits: u64) -> f32 {
        f32::from_bits(bits as u32)
    }
    fn write(x: f32) -> u64 {
        if x.is_nan() { FloatFormat::F32.nan() } else { x.to_bits().into() }
    }
    match real {
        FloatFormat::F32 => Some(operations!(read, write)),
        FloatFormat::F64 => Some(operations!(f64::from_bits, f64::to_bits)),
        _ => None,
    }
}

/// Applies `f` as `rcp.approx.ftz.f64` and `rsqrt.approx.ftz.f64` do: they read only the upper 32 bits of the
/// operand, and produce only the upper 32 bits of the result.
fn on_upper_word(f: fn(f64) -> f64, a: u64) -> u64 {
    const UPPER: u64 = !0 << 32;
    match f(f64::from_bits(a & UPPER)) {
        x if x.is_nan() => FloatFormat::F64.nan() & UPPER,
        x => (x.to_bits() + (1 << 31)) & UPPER,
    }
}

/// Computes `max` if `greatest`, else `min`. A single NaN operand is ignored unless `spreads_nan` is set.
fn min_or_max(real: FloatFormat, greatest: bool, spreads_nan: bool, a: u64, b: u64) -> u64 {
    let (x, y) = (real.widen(a), real.widen(b));
    match (x.is_nan(), y.is_nan()) {
        (false, false) => {
            if x.total_cmp(&y).is_gt() == greatest {
                a
            } else {
                b
            }
        }
        (true, false) if !spreads_nan => b,
        (false, true) if !spreads_nan => a,
        _ => real.nan(),
    }
}

impl<'u> Translator<'_, 'u> {
    pub fn float(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        let ty = form.ty(|ty| ty.real().is_some())?;
        let (real, modifiers) = (ty.real().ok_or("it needs a float")?, FloatModifiers::take(form));
        let (sign, plain) =
            (real.sign(), modifiers == FloatModifiers::default() && ty.kind == TypeKind::Float(real));
        let name = form.name;
        let (arity, f) = match name {
            "neg" if plain => (1, Compute::simd(move |[a, ..]| a ^ sign)),
            "abs" if plain => (1, Compute::simd(move |[a, ..]| a & (sign - 1))),
            "neg" => (1, with_modifiers(ty, real, modifiers, move |[a, ..]| a ^ sign)),
            "abs" => (1, with_modifiers(ty, real, modifiers, move |[a, ..]| a & !sign)),
            // The first operand supplies the sign.
            "copysign" => {
                (2, with_modifiers(ty, real, modifiers, move |[a, b, _]| a & sign | b & !sign).bitwise())
            }
            "min" | "max" => {
                let (greatest, spreads_nan) = (form.name == "max", form.take("NaN"));
                (
                    2,
                    with_modifiers(ty, real, modifiers, move |[a, b, _]| {
                        min_or_max(real, greatest, spreads_nan, a, b)
                    }),
                )
            }
            "testp" => {
                type Test = fn(FloatFormat, u64) -> bool;
                let tests: [(&str, Test); 6] = [
                    ("finite", |real, size| size < real.infinity()),
                    ("infinite", |real, size| size == real.infinity()),
                    ("number", |real, size| size <= real.infinity()),
                    ("notanumber", |real, size| size > real.infinity()),
                    // PTX counts zero as normal.
                    ("normal", |real, size| size < real.infinity() && real.flush(size) == size),
                    ("subnormal", |real, size| real.flush(size) != size),
                ];
                let test = form.need(&tests)?;
                (1, Compute::scalar(move |[a, ..]| test(real, a & (sign - 1)).into()))
            }
            _ if form.take("approx") => return self.approximate(form, ty, real, modifiers),
            _ => {
                let (arity, op) = match name {
                    "add" => (2, RoundedOp::Add),
                    "sub" => (2, RoundedOp::Sub),
                    "mul" => (2, RoundedOp::Mul),
                    "fma" | "mad" => (3, RoundedOp::MulAdd),
                    "div" => (2, RoundedOp::Div),
                    "rcp" => (1, RoundedOp::Reciprocal),
                    "sqrt" => (1, RoundedOp::Sqrt),
                    _ => return Err("it needs `.approx`".into()),
                };
                let optional = matches!(op, RoundedOp::Add | RoundedOp::Sub | RoundedOp::Mul)
                    || (op == RoundedOp::Div && form.take("full"));
                let round = form.rounding("").or(optional.then_some(Round::NearestTiesToEven));
                let round = round.ok_or("it needs a rounding mode")?;
                let fast = native(real, op).filter(|_| plain && round == Round::NearestTiesToEven);
                (
                    arity,
                    fast.unwrap_or_else(|| {
                        with_modifiers(ty, real, modifiers, move |operands| real.apply(op, round, operands))
                    }),
                )
            }
        };
        self.emit_pure(form, &[ty; 3][..arity], f)
    }

    fn approximate(
        &mut self,
        form: &mut Form<'u, 'u>,
        ty: Type,
        real: FloatFormat,
        modifiers: FloatModifiers,
    ) -> Refusal {
        let f: fn(f64) -> f64 = match form.name {
            "rcp" => f64::recip,
            "sqrt" => f64::sqrt,
            "rsqrt" => |x| x.sqrt().recip(),
            "sin" => f64::sin,
            "cos" => f64::cos,
            "lg2" => f64::log2,
            "ex2" => f64::exp2,
            "tanh" => f64::tanh,
            _ => {
                require(form.name == "div" && ty == Type::F32, "it has no `.approx` form")?;
                // The hardware multiplies by the reciprocal, which is flushed to zero for the very largest
                // divisors.
                let divide = move |[a, b, _]: [u64; 3]| match (real.widen(a), real.widen(b)) {
                    (a, b) if b.abs() > 2f64.powi(126) => real.nearest(a * 0f64.copysign(b)),
                    (a, b) => real.nearest(a / b),
                };
                return self.emit_pure(form, &[ty, ty], with_modifiers(ty, real, modifiers, divide));
            }
        };
        let coarse = real == FloatFormat::F64 && modifiers.flushes;
        let apply = move |[a, ..]: [u64; 3]| {
            if coarse { on_upper_word(f, a) } else { real.nearest(f(real.widen(a))) }
        };
        self.emit_pure(form, &[ty], with_modifiers(ty, real, modifiers, apply))
    }
}
