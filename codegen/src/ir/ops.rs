//! The scalar operations, and an evaluator that defines their meaning: that of Rust in a release build.
//!
//! Constant folding, the launch plan and the simulator all use this evaluator, so they cannot disagree.

use super::{Scalar, Type};

/// An operation on one value. The result has the operand's type, but the bit counts are `U32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Wrapping negation of an integer, or a float with its sign flipped.
    Neg,
    /// Bitwise or logical complement.
    Not,
    /// A float with its sign cleared.
    Abs,
    /// The correctly rounded square root.
    Sqrt,
    /// Rounds down.
    Floor,
    /// Rounds up.
    Ceil,
    /// Rounds towards zero.
    Trunc,
    /// Rounds to the nearest, ties away from zero.
    Round,
    /// Rounds to the nearest, ties to even.
    RoundEven,
    /// How many bits are set.
    CountOnes,
    /// Zeros above the highest set bit; the type's width for zero.
    LeadingZeros,
    /// Zeros below the lowest set bit; the type's width for zero.
    TrailingZeros,
    /// Reverses the order of the bits.
    ReverseBits,
    /// A function of CUDA's math library.
    Math(Math),
    /// The hardware's fast approximation of a function, such as `__expf`, on `F32`.
    Fast(Math),
}

/// A function that is not correctly rounded, so host and device may differ in the last places.
///
/// The printer calls the C function whose name is the variant's in lower case, unless `math_name` in
/// `print/expr.rs` gives another. That name must also be in `MATH` in `print/names.rs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Math {
    Exp,
    Exp2,
    ExpM1,
    Ln,
    Ln1p,
    Log2,
    Log10,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Cbrt,
    Rsqrt,
    Erf,
}

/// An operation on two values of the same type, except that a shift's count is always `U32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// Addition. Integers wrap, and floats round to nearest.
    Add,
    /// Subtraction. Integers wrap, and floats round to nearest.
    Sub,
    /// Multiplication. Integers wrap, and floats round to nearest.
    Mul,
    /// The high half of the full integer product.
    MulHigh,
    /// Division. For integers, `x / 0` is zero and `MIN / -1` wraps. C leaves both undefined, so after the
    /// `safe_division` pass no integer divisor is 0 or -1.
    Div,
    /// The remainder, which has the dividend's sign. For integers, `x % 0` and `MIN % -1` are zero.
    Rem,
    /// Bitwise and, on integers and `Bool`.
    And,
    /// Bitwise or, on integers and `Bool`.
    Or,
    /// Bitwise exclusive or, on integers and `Bool`.
    Xor,
    /// Left shift. The count is taken modulo the type's width.
    Shl,
    /// Right shift, which is arithmetic on signed types. The count is taken modulo the type's width.
    Shr,
    /// The minimum. If one operand is NaN, the result is the other.
    Min,
    /// The maximum. If one operand is NaN, the result is the other.
    Max,
    /// `a == b`, a `Bool`.
    Eq,
    /// `a != b`, a `Bool`, which is true if either operand is NaN.
    Ne,
    /// `a < b`, a `Bool`.
    Lt,
    /// `a <= b`, a `Bool`.
    Le,
    /// The first float with the second's sign.
    CopySign,
    /// `a.powf(b)`, not correctly rounded.
    Pow,
    /// `a.atan2(b)`, not correctly rounded.
    Atan2,
    /// `a.hypot(b)`, not correctly rounded.
    Hypot,
    /// The hardware's approximate division, on `F32`.
    FastDiv,
}

impl Math {
    #[inline]
    fn eval(self, x: f64) -> f64 {
        match self {
            Math::Exp => x.exp(),
            Math::Exp2 => x.exp2(),
            Math::ExpM1 => x.exp_m1(),
            Math::Ln => x.ln(),
            Math::Ln1p => x.ln_1p(),
            Math::Log2 => x.log2(),
            Math::Log10 => x.log10(),
            Math::Sin => x.sin(),
            Math::Cos => x.cos(),
            Math::Tan => x.tan(),
            Math::Asin => x.asin(),
            Math::Acos => x.acos(),
            Math::Atan => x.atan(),
            Math::Sinh => x.sinh(),
            Math::Cosh => x.cosh(),
            Math::Tanh => x.tanh(),
            Math::Asinh => x.asinh(),
            Math::Acosh => x.acosh(),
            Math::Atanh => x.atanh(),
            Math::Cbrt => x.cbrt(),
            Math::Rsqrt => x.sqrt().recip(),
            Math::Erf => libm::erf(x),
        }
    }
}

impl Unary {
    /// Returns whether the host and the device compute the same bits. Only such operations are
    /// constant-folded.
    pub fn is_exact(self) -> bool {
        !matches!(self, Unary::Math(_) | Unary::Fast(_))
    }

    /// Returns the type of the result for an operand of type `ty`.
    #[inline]
    pub fn result(self, ty: Type) -> Type {
        match self {
            Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros => Type::U32,
            _ => ty,
        }
    }

    /// Returns whether the operation is defined on `ty`.
    pub fn accepts(self, ty: Type) -> bool {
        let real = matches!(ty, Type::F32 | Type::F64);
        match self {
            Unary::Neg => ty.is_int() || real,
            Unary::Not => !ty.is_float(),
            Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros | Unary::ReverseBits => ty.is_int(),
            Unary::Fast(_) => ty == Type::F32,
            _ => real,
        }
    }

    /// Evaluates the operation on a constant.
    #[inline]
    pub fn eval(self, a: Scalar) -> Scalar {
        let (ty, bits) = (a.ty(), a.bits());
        let (spare, sign) = (64 - ty.bits(), 1 << (ty.bits() - 1));
        let real = |f: fn(f64) -> f64| round(f(a.float()), ty).bits();
        let bits = match self {
            Unary::Neg if ty.is_float() => bits ^ sign,
            Unary::Neg => bits.wrapping_neg(),
            Unary::Not => !bits,
            Unary::Abs => bits & !sign,
            Unary::Sqrt => real(f64::sqrt),
            Unary::Floor => real(f64::floor),
            Unary::Ceil => real(f64::ceil),
            Unary::Trunc => real(f64::trunc),
            Unary::Round => real(f64::round),
            Unary::RoundEven => real(f64::round_ties_even),
            Unary::CountOnes => bits.count_ones().into(),
            Unary::LeadingZeros => (bits.leading_zeros() - spare).into(),
            Unary::TrailingZeros => bits.trailing_zeros().min(ty.bits()).into(),
            Unary::ReverseBits => bits.reverse_bits() >> spare,
            Unary::Math(f) | Unary::Fast(f) => round(f.eval(a.float()), ty).bits(),
        };
        Scalar::new(self.result(ty), bits)
    }
}

impl Binary {
    /// Returns whether the host and the device compute the same bits. Only such operations are
    /// constant-folded.
    pub fn is_exact(self) -> bool {
        !matches!(self, Binary::Pow | Binary::Atan2 | Binary::Hypot | Binary::FastDiv)
    }

    /// Returns whether the operation is a comparison.
    #[inline]
    pub fn is_comparison(self) -> bool {
        matches!(self, Binary::Eq | Binary::Ne | Binary::Lt | Binary::Le)
    }

    /// Returns the type of the result when the first operand has type `ty`.
    #[inline]
    pub fn result(self, ty: Type) -> Type {
        if self.is_comparison() { Type::Bool } else { ty }
    }

    /// Returns whether the operation is defined when the first operand has type `ty`.
    pub fn accepts(self, ty: Type) -> bool {
        let real = matches!(ty, Type::F32 | Type::F64);
        match self {
            Binary::And | Binary::Or | Binary::Xor => !ty.is_float(),
            Binary::MulHigh | Binary::Shl | Binary::Shr => ty.is_int(),
            Binary::CopySign | Binary::Pow | Binary::Atan2 | Binary::Hypot => real,
            Binary::FastDiv => ty == Type::F32,
            Binary::Eq | Binary::Ne | Binary::Lt | Binary::Le => !ty.is_half(),
            Binary::Add | Binary::Sub | Binary::Mul => ty != Type::Bool,
            _ => ty.is_int() || real,
        }
    }

    /// Evaluates the operation on constants. Integer division by zero returns zero, so evaluation never
    /// panics.
    #[inline]
    pub fn eval(self, a: Scalar, b: Scalar) -> Scalar {
        if a.ty().is_float() { self.on_floats(a, b) } else { self.on_ints(a, b) }
    }

    #[inline]
    fn on_ints(self, a: Scalar, b: Scalar) -> Scalar {
        let (ty, x, y) = (a.ty(), a.int(), b.int());
        let count = y as u32 & (ty.bits() - 1);
        let result = match self {
            Binary::Add => x + y,
            Binary::Sub => x - y,
            Binary::Mul => x.wrapping_mul(y),
            Binary::MulHigh => x.wrapping_mul(y) >> ty.bits(),
            Binary::Div => x.checked_div(y).unwrap_or(0),
            Binary::Rem => x.checked_rem(y).unwrap_or(0),
            Binary::And => x & y,
            Binary::Or => x | y,
            Binary::Xor => x ^ y,
            Binary::Shl => x << count,
            Binary::Shr => x >> count,
            Binary::Min => x.min(y),
            Binary::Max => x.max(y),
            Binary::Eq => (x == y).into(),
            Binary::Ne => (x != y).into(),
            Binary::Lt => (x < y).into(),
            Binary::Le => (x <= y).into(),
            _ => unreachable!("{self:?} is not an integer operation"),
        };
        Scalar::new(self.result(ty), result as u64)
    }

    /// Evaluates in `f64` and rounds to the operands' type. `f64` has more than twice the precision of `f32`,
    /// so rounding twice gives the correctly rounded result.
    #[inline]
    fn on_floats(self, a: Scalar, b: Scalar) -> Scalar {
        let (x, y) = (a.float(), b.float());
        let result = match self {
            Binary::Add => x + y,
            Binary::Sub => x - y,
            Binary::Mul => x * y,
            Binary::Div | Binary::FastDiv => x / y,
            Binary::Rem => x % y,
            Binary::Min => x.min(y),
            Binary::Max => x.max(y),
            Binary::CopySign => x.copysign(y),
            Binary::Pow => x.powf(y),
            Binary::Atan2 => x.atan2(y),
            Binary::Hypot => x.hypot(y),
            Binary::Eq => return (x == y).into(),
            Binary::Ne => return (x != y).into(),
            Binary::Lt => return (x < y).into(),
            Binary::Le => return (x <= y).into(),
            _ => unreachable!("{self:?} is not a float operation"),
        };
        round(result, a.ty())
    }
}

/// Evaluates `a * b + c` on `F32` or `F64`, with one rounding.
#[inline]
pub fn mul_add(a: Scalar, b: Scalar, c: Scalar) -> Scalar {
    let narrow = |x: Scalar| f32::from_bits(x.bits() as u32);
    match a.ty() {
        Type::F32 => narrow(a).mul_add(narrow(b), narrow(c)).into(),
        _ => a.float().mul_add(b.float(), c.float()).into(),
    }
}

/// Evaluates `dp4a`: `c` plus the dot product of the four signed bytes of `a` and of `b`, as a wrapping
/// `I32`.
#[inline]
pub fn dot4(a: u64, b: u64, c: u64) -> Scalar {
    let product = |shift: u32| i64::from((a >> shift) as i8) * i64::from((b >> shift) as i8);
    Scalar::new(Type::I32, c.wrapping_add_signed([0, 8, 16, 24].map(product).iter().sum()))
}

/// Evaluates `op` on each half of `a` and `b`, which each hold two 16-bit floats of type `ty`.
#[inline]
pub fn packed(op: Binary, ty: Type, a: u64, b: u64) -> Scalar {
    let half = |shift: u32| op.eval(Scalar::new(ty, a >> shift), Scalar::new(ty, b >> shift)).bits() << shift;
    Scalar::new(Type::U32, half(0) | half(16))
}

/// Rounds two `F32`s to the 16-bit float `ty`, and packs them into a `U32` with the first in the low half.
#[inline]
pub fn narrow_pair(ty: Type, low: u64, high: u64) -> Scalar {
    let [low, high] = [low, high].map(|bits| cast(Scalar::new(Type::F32, bits), ty).bits());
    Scalar::new(Type::U32, low | high << 16)
}

/// Evaluates Rust's `a as to`. Nothing is cast to `Bool`, and `Bool` is cast only to integers.
#[inline]
pub fn cast(a: Scalar, to: Type) -> Scalar {
    match (a.ty().is_float(), to) {
        (false, Type::F32) => (a.int() as f32).into(),
        (false, Type::F64) => (a.int() as f64).into(),
        (false, _) => Scalar::new(to, a.int() as u64),
        (true, _) if to.is_float() => round(a.float(), to),
        (true, _) => {
            let (least, greatest) = to.limits();
            Scalar::new(to, (a.float() as i128).clamp(least, greatest) as u64)
        }
    }
}

/// Returns the float of type `ty` that is nearest to `x`, with ties to even.
#[inline]
fn round(x: f64, ty: Type) -> Scalar {
    match ty {
        Type::F16 => Scalar::new(ty, half::f16::from_f32(round_to_odd(x)).to_bits().into()),
        Type::BF16 => Scalar::new(ty, half::bf16::from_f32(round_to_odd(x)).to_bits().into()),
        Type::F32 => (x as f32).into(),
        _ => x.into(),
    }
}

/// Converts to `f32` with round-to-odd, after which a second rounding to 16 bits is still correct.
#[inline]
fn round_to_odd(x: f64) -> f32 {
    let near = x as f32;
    if x.is_nan() || f64::from(near) == x {
        return near;
    }
    let towards_zero = near.to_bits() - u32::from(f64::from(near).abs() > x.abs());
    f32::from_bits(towards_zero | 1)
}
