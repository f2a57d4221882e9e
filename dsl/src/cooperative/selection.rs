//! Argmax-style reductions, whose operation returns one of its operands, such as
//! `|a, b| if b.0 > a.0 { b } else { a }`.
//!
//! Such an operation does not commute, because it settles a tie by order. But if it is associative, it is a
//! maximum by some ranking, in which either the first or the last of equals wins (Länger, 1980). So it
//! commutes once each element carries its index, and the faster unordered reduction applies:
//!
//! ```text
//! op'((i, a), (j, b)) = (i <= j ? takes_later(a, b) : !takes_later(b, a)) ? (j, b) : (i, a)
//! ```
//!
//! This module only rewrites the operation. It touches no memory.

use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{self, Expr};
use rustc_hash::FxHashMap;

use super::Monoid;
use crate::capture::recorder::build;
use crate::value::number::Exp;
use crate::value::{Value, select, words};

/// The condition by which an operation selects one of its operands, as an IR expression of two symbolic
/// operands.
pub(super) struct Selection {
    /// The symbolic scalars of the first operand, followed by those of the second.
    operands: Vec<ir::Value>,
    cond: ir::Value,
    /// Whether a true condition selects the second operand.
    second: bool,
}

impl Selection {
    /// Recognises a selecting operation. Returns `None` unless the operation is pure, and every scalar of its
    /// result is a `Select` between the two operands on one shared condition.
    pub fn of<V: Value>(monoid: Monoid<'_, V>) -> Option<Selection> {
        let [a, b, result] = monoid.on_symbolic_operands(|a, b| [a, b, monoid.apply(a, b)].map(words))?;
        let choice = |at: usize| match build(|builder| builder.def(result[at]))? {
            Expr::Select(cond, x, y) if [x, y] == [a[at], b[at]] || [y, x] == [a[at], b[at]] => {
                Some((cond, x == b[at]))
            }
            _ => None,
        };
        let (cond, second) = (!result.is_empty()).then(|| choice(0))??;
        let alike = (1..result.len()).all(|at| choice(at) == Some((cond, second)));
        alike.then(|| Selection { operands: [a, b].concat(), cond, second })
    }

    /// Returns whether `op(earlier, later)` would select `later`.
    fn takes_later<V: Value>(&self, earlier: V, later: V) -> Exp<bool> {
        let operands = self.operands.iter().filter_map(|word| word.temp());
        let mut given: FxHashMap<_, _> = operands.zip(words((earlier, later))).collect();
        let cond = build(|builder| builder.recompute(self.cond, &mut given, Builder::is_visible));
        let cond = Exp::<bool>::new(cond.expect("the operation is an expression of its operands"));
        if self.second { cond } else { !cond }
    }

    /// Applies the operation to two `(index, element)` pairs, of which `a` has the lower index.
    pub fn in_order<V: Value>(&self, a: (Exp<usize>, V), b: (Exp<usize>, V)) -> (Exp<usize>, V) {
        select(self.takes_later(a.1, b.1), b, a)
    }

    /// Applies the operation to two `(index, element)` pairs that may be in either order.
    pub fn in_any_order<V: Value>(&self, a: (Exp<usize>, V), b: (Exp<usize>, V)) -> (Exp<usize>, V) {
        select(select(a.0.at_most(b.0), self.takes_later(a.1, b.1), !self.takes_later(b.1, a.1)), b, a)
    }
}
