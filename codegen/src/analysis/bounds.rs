//! Interval analysis: computes a range and a number of known low zero bits for every integer.
//!
//! The builder runs it on each expression as it is created, so [`Builder::bounds`] is a table lookup. In a
//! block of 64 threads:
//!
//! ```text
//! %1: u32 = thread_index       0..=63
//! %2: u32 = mul %1, 4          0..=252, a multiple of 4
//! %3: bool = lt %2, 256        1..=1, so the builder folds it to `true`
//! ```
//!
//! # Soundness
//!
//! The bounds of a result follow from those of its operands alone, and not from enclosing conditions, so they
//! hold wherever the value is used. Each rule computes the exact range in `i128`. If that range straddles a
//! point where the type wraps, or no rule applies, the result gets the whole range of its type. So do loads
//! and reads of variables. [`prove`](super::prove) is the analysis that uses conditions.

use crate::builder::Builder;
use crate::ir::{Binary, Expr, Scalar, Type, Unary};

/// The range and alignment of an integer or `Bool`. It carries no information for a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// The least possible value.
    pub low: i128,
    /// The greatest possible value.
    pub high: i128,
    /// How many low bits are known to be zero.
    pub zeros: u32,
}

impl Bounds {
    /// Returns the bounds that allow every value of a type.
    pub fn of(ty: Type) -> Bounds {
        let (low, high) = ty.limits();
        Bounds { low, high, zeros: 0 }
    }

    /// Returns the bounds of a constant.
    pub fn exactly(scalar: Scalar) -> Bounds {
        Bounds { low: scalar.int(), high: scalar.int(), zeros: scalar.bits().trailing_zeros() }
    }

    /// Returns the smallest bounds that contain both.
    pub fn hull(self, other: Bounds) -> Bounds {
        Bounds {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            zeros: self.zeros.min(other.zeros),
        }
    }

    /// Returns the intersection. If it is empty, `low` exceeds `high`.
    pub fn meet(self, other: Bounds) -> Bounds {
        Bounds {
            low: self.low.max(other.low),
            high: self.high.min(other.high),
            zeros: self.zeros.max(other.zeros),
        }
    }

    /// Returns whether `ty` can represent every value in the range.
    pub fn fits(self, ty: Type) -> bool {
        let (low, high) = ty.limits();
        low <= self.low && self.high <= high
    }

    /// Returns whether `x` is in the range.
    pub fn contains(self, x: i128) -> bool {
        (self.low..=self.high).contains(&x)
    }
}

/// The least and the greatest value, both included.
pub(crate) type Interval = (i128, i128);

impl Builder {
    /// Computes the bounds of an expression from those of its operands.
    pub(crate) fn bounds_of(&self, expr: Expr) -> Bounds {
        let ty = expr.ty();
        let on_floats = expr.operands().any(|operand| operand.ty().is_float());
        let (interval, zeros) = match expr {
            _ if on_floats || ty.is_float() => (None, 0),
            Expr::Binary(op, a, b) => {
                let (x, y) = (self.bounds(a), self.bounds(b));
                let interval = match (op, self.def(b)) {
                    // `a - min(a, b)`, which is how `saturating_sub` is recorded, cannot be negative.
                    (Binary::Sub, Some(Expr::Binary(Binary::Min, p, q)))
                        if ty.is_unsigned() && (p == a || q == a) =>
                    {
                        Some(((x.low - y.high).max(0), x.high - y.low))
                    }
                    _ => binary_interval(op, a.ty(), x, y),
                };
                (interval, binary_zeros(op, ty, x, y))
            }
            Expr::Unary(Unary::CountOnes, a) if self.bounds(a).low >= 0 => {
                (Some((0, (i128::BITS - self.bounds(a).high.leading_zeros()).into())), 0)
            }
            Expr::Unary(Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros, a) => {
                (Some((0, a.ty().bits().into())), 0)
            }
            Expr::Select(_, a, b) => {
                let hull = self.bounds(a).hull(self.bounds(b));
                (Some((hull.low, hull.high)), hull.zeros)
            }
            Expr::Cast(a, _) | Expr::Bitcast(a, _) => {
                let x = self.bounds(a);
                (Some((x.low, x.high)), x.zeros)
            }
            Expr::Lookup(table, ..) => {
                let all = self.kernel.tables[table.0 as usize].iter().map(|&entry| Bounds::exactly(entry));
                let hull = all.reduce(Bounds::hull);
                (hull.map(|hull| (hull.low, hull.high)), hull.map_or(0, |hull| hull.zeros))
            }
            Expr::Address(buffer) => (None, self.address_zeros(buffer)),
            Expr::ThreadIndex => (Some((0, i128::from(self.kernel.threads) - 1)), 0),
            Expr::BlockIndex => (Some((0, i128::from(i32::MAX) - 1)), 0),
            Expr::BlockCount => (Some((1, i32::MAX.into())), 0),
            _ => (None, 0),
        };
        let (low, high) = interval.and_then(|interval| wrapped(interval, ty)).unwrap_or(ty.limits());
        // The only multiple of 2^zeros that lies below 2^zeros is zero.
        let high = if low == 0 && high < 1 << zeros.min(64) && !ty.is_float() { 0 } else { high };
        Bounds { low, high, zeros: zeros.min(64) }
    }
}

/// Wraps an interval into the range of `ty`. Returns `None` if that would split it in two.
fn wrapped((low, high): Interval, ty: Type) -> Option<Interval> {
    let (least, greatest) = ty.limits();
    let shift = (low.checked_sub(least)? >> ty.bits()) << ty.bits();
    let high = high.checked_sub(shift)?;
    (high <= greatest).then_some((low - shift, high))
}

/// Returns the interval of `x op y` before any wrapping, or `None` if there is no rule for it.
pub(crate) fn binary_interval(op: Binary, ty: Type, x: Bounds, y: Bounds) -> Option<Interval> {
    let non_negative = x.low >= 0 && y.low >= 0;
    let count = (y.low == y.high).then_some(y.low as u32 & (ty.bits() - 1));
    let truth = |always: bool, never: bool| Some((always.into(), (!never).into()));
    let apart = x.high < y.low || y.high < x.low;
    match op {
        Binary::Add => Some((x.low + y.low, x.high + y.high)),
        Binary::Sub => Some((x.low - y.high, x.high - y.low)),
        Binary::Mul => product(x, y),
        Binary::MulHigh => product(x, y).map(|(low, high)| (low >> ty.bits(), high >> ty.bits())),
        Binary::Div if non_negative => {
            Some((if y.low > 0 { x.low / y.high } else { 0 }, x.high / y.low.max(1)))
        }
        Binary::Rem if non_negative => Some((0, x.high.min((y.high - 1).max(0)))),
        Binary::And if non_negative => Some((0, x.high.min(y.high))),
        Binary::And if y.low >= 0 => Some((0, y.high)),
        Binary::Or | Binary::Xor if non_negative => {
            Some((0, (x.high.max(y.high) as u128 + 1).next_power_of_two() as i128 - 1))
        }
        Binary::Shl if non_negative && y.high < ty.bits().into() => {
            Some((x.low.checked_mul(1 << y.low)?, x.high.checked_mul(1 << y.high)?))
        }
        Binary::Shl => count.and_then(|n| Some((x.low.checked_mul(1 << n)?, x.high.checked_mul(1 << n)?))),
        Binary::Shr => Some(count.map_or((x.low.min(0), x.high.max(0)), |n| (x.low >> n, x.high >> n))),
        Binary::Min => Some((x.low.min(y.low), x.high.min(y.high))),
        Binary::Max => Some((x.low.max(y.low), x.high.max(y.high))),
        Binary::Eq => truth(false, apart),
        Binary::Ne => truth(apart, false),
        Binary::Lt => truth(x.high < y.low, x.low >= y.high),
        Binary::Le => truth(x.high <= y.low, x.low > y.high),
        _ => None,
    }
}

/// Returns the interval of `x * y` before any wrapping, or `None` if it overflows `i128`.
pub(crate) fn product(x: Bounds, y: Bounds) -> Option<Interval> {
    let corners = [(x.low, y.low), (x.low, y.high), (x.high, y.low), (x.high, y.high)];
    corners.into_iter().try_fold((i128::MAX, i128::MIN), |(low, high), (a, b)| {
        a.checked_mul(b).map(|corner| (low.min(corner), high.max(corner)))
    })
}

/// Returns how many low bits of `x op y` are known to be zero.
fn binary_zeros(op: Binary, ty: Type, x: Bounds, y: Bounds) -> u32 {
    match op {
        Binary::Add | Binary::Sub | Binary::Rem | Binary::Or | Binary::Xor | Binary::Min | Binary::Max => {
            x.zeros.min(y.zeros)
        }
        Binary::Mul => x.zeros + y.zeros,
        Binary::And => x.zeros.max(y.zeros),
        Binary::Shl if y.low == y.high => x.zeros + (y.low as u32 & (ty.bits() - 1)),
        Binary::Shl => x.zeros,
        Binary::Div if y.low == y.high && y.low == 1 << y.zeros => x.zeros.saturating_sub(y.zeros),
        _ => 0,
    }
}
