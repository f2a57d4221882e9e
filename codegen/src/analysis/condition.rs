//! The formulas that the [prover](super::prove) returns: conjunctions and disjunctions of polynomial
//! inequalities.
//!
//! The prover tries many alternatives and discards most, so it builds a [`Condition`] and emits no IR. Only
//! the formula that a pass decides to test goes through [`Condition::emit`]. For sizes that are known to be
//! small, `NonNegative(len - rows·cols)` becomes:
//!
//! ```text
//! %1: u64 = mul %rows, %cols
//! %2: bool = le %1, %len
//! ```
//!
//! # Soundness
//!
//! A condition is used to skip checks, so it may be wrongly false but never wrongly true. A polynomial is
//! over the integers, whereas the emitted code wraps. The code therefore also tests for each overflow that
//! intervals do not rule out, and is false if one occurs.

use super::affine::Poly;
use crate::builder::Builder;
use crate::ir::{Binary, Temp, Type, Value};

/// How many of a formula's latest parts a new part is compared with to find redundancy. The limit keeps
/// capture time linear.
const MOST_COMPARED: usize = 32;

/// A formula over values of the IR.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    /// The polynomial is at least zero.
    NonNegative(Poly),
    /// The `Bool` has this value.
    Is(Value, bool),
    /// A conjunction. The empty one is true.
    All(Vec<Condition>),
    /// A disjunction. The empty one is false.
    Any(Vec<Condition>),
}

impl Condition {
    pub const TRUE: Condition = Condition::All(Vec::new());
    pub const FALSE: Condition = Condition::Any(Vec::new());

    pub fn is_true(&self) -> bool {
        *self == Condition::TRUE
    }

    pub fn is_false(&self) -> bool {
        *self == Condition::FALSE
    }

    /// Returns whether `self` implies `other`, by a cheap test that may miss an implication.
    fn implies(&self, b: &Builder, other: &Condition) -> bool {
        match (self, other) {
            (Condition::NonNegative(mine), Condition::NonNegative(theirs)) => {
                theirs.clone().minus(mine).is_some_and(|margin| margin.interval(b).0 >= 0)
            }
            (_, Condition::All(parts)) => parts.iter().all(|part| self.implies(b, part)),
            (Condition::Any(parts), _) => parts.iter().all(|part| part.implies(b, other)),
            (Condition::All(parts), _) if parts.iter().any(|part| part.implies(b, other)) => true,
            (_, Condition::Any(parts)) => parts.iter().any(|part| self.implies(b, part)),
            _ => self == other,
        }
    }

    /// Returns the conjunction, without parts that another part implies.
    pub fn and(self, b: &Builder, other: Condition) -> Condition {
        if self.is_false() || other.is_false() {
            return Condition::FALSE;
        }
        let parts = |condition| if let Condition::All(parts) = condition { parts } else { vec![condition] };
        joined(parts(self), parts(other), |kept, other| kept.implies(b, other), Condition::All)
    }

    /// Returns the disjunction, without parts that imply another part.
    pub fn or(self, b: &Builder, other: Condition) -> Condition {
        if self.is_true() || other.is_true() {
            return Condition::TRUE;
        }
        let parts = |condition| if let Condition::Any(parts) = condition { parts } else { vec![condition] };
        joined(parts(self), parts(other), |kept, other| other.implies(b, kept), Condition::Any)
    }

    /// Emits a `Bool` that is true only if the condition holds. It is also false if evaluating the condition
    /// overflows.
    pub fn emit(&self, b: &mut Builder) -> Value {
        let mut fold = |parts: &[Condition], op, start| {
            parts.iter().fold(start, |so_far, part| {
                let part = part.emit(b);
                b.binary(op, so_far, part)
            })
        };
        match self {
            Condition::All(parts) => fold(parts, Binary::And, Value::TRUE),
            Condition::Any(parts) => fold(parts, Binary::Or, Value::FALSE),
            Condition::Is(value, holds) => {
                let value = b.in_scope(*value);
                if *holds { value } else { b.not(value) }
            }
            Condition::NonNegative(poly) => emit_non_negative(b, poly),
        }
    }
}

/// Joins `parts` and `more` with `join`, and drops each part `y` for which some kept part `x` has
/// `redundant(x, y)`.
fn joined(
    mut parts: Vec<Condition>,
    more: Vec<Condition>,
    redundant: impl Fn(&Condition, &Condition) -> bool,
    join: fn(Vec<Condition>) -> Condition,
) -> Condition {
    for part in more {
        let mut latest = parts.split_off(parts.len().saturating_sub(MOST_COMPARED));
        if !latest.iter().any(|kept| redundant(kept, &part)) {
            latest.retain(|other| !redundant(&part, other));
            latest.push(part);
        }
        parts.append(&mut latest);
    }
    if parts.len() == 1 { parts.remove(0) } else { join(parts) }
}

/// Emits a test that is true only if `poly >= 0`.
fn emit_non_negative(b: &mut Builder, poly: &Poly) -> Value {
    let atoms: Vec<Temp> = poly.atoms().collect();
    if atoms.iter().any(|&atom| b.bounds(atom.into()).low < 0) {
        let (low, high) = poly.interval(b);
        if low < i64::MIN.into() || high > i64::MAX.into() {
            return Value::FALSE;
        }
        let sum = poly.terms().fold(Value::int(Type::I64, 0), |sum, (monomial, factor)| {
            let term = monomial.iter().fold(Value::int(Type::I64, factor as u64), |term, &atom| {
                let atom = b.in_scope(atom.into());
                let atom = b.cast(atom, Type::I64);
                b.mul(term, atom)
            });
            b.add(sum, term)
        });
        return b.le(Value::int(Type::I64, 0), sum);
    }
    // All atoms are non-negative, so compare the sum of the negative terms with the sum of the positive ones,
    // in `U64`. Only the first sum needs tests for overflow: if the second wraps it comes out too small,
    // which can only make the result false.
    let (mut sides, mut exact) = ([Value::u64(0); 2], Value::TRUE);
    for (monomial, factor) in poly.terms() {
        let Ok(magnitude) = u64::try_from(factor.unsigned_abs()) else { return Value::FALSE };
        let mut term = Value::u64(magnitude);
        for &atom in monomial {
            let atom = b.in_scope(atom.into());
            let atom = b.cast(atom, Type::U64);
            if factor < 0 {
                let high = b.binary(Binary::MulHigh, term, atom);
                let fits = b.eq(high, Value::u64(0));
                exact = b.and(exact, fits);
            }
            term = b.mul(term, atom);
        }
        let side = &mut sides[usize::from(factor > 0)];
        let may_wrap = b.bounds(*side).high + b.bounds(term).high > u64::MAX.into();
        *side = b.add(*side, term);
        if factor < 0 && may_wrap {
            let fits = b.le(term, *side);
            exact = b.and(exact, fits);
        }
    }
    let holds = b.le(sides[0], sides[1]);
    b.and(exact, holds)
}
