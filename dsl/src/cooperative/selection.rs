//! Reductions whose operation gives one of its operands, such as `|a, b| if b.0 > a.0 { b } else { a }`.
//!
//! Such an operation does not commute, since it settles a tie by order. But if it is associative, it is a maximum by some
//! ranking, in which the first or the last of equals wins (Länger, 1980). So it commutes once each element carries its
//! position, and threads can read the array in whatever order suits the memory.

use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{self, Expr};
use rustc_hash::FxHashMap;

use super::Monoid;
use crate::capture::recorder::build;
use crate::value::number::Exp;
use crate::value::{Value, select, words};

/// The condition by which an operation chooses, as an expression of two placeholders.
pub(super) struct Selection {
    /// The words of the first operand, and then those of the second.
    operands: Vec<ir::Value>,
    cond: ir::Value,
    /// Whether the condition chooses the second operand.
    second: bool,
}

impl Selection {
    /// `None` unless the operation plainly chooses all its words from one operand, and does nothing else.
    pub fn of<V: Value>(monoid: Monoid<'_, V>) -> Option<Selection> {
        let [a, b, result] = monoid.examine(|a, b| [a, b, monoid.apply(a, b)].map(words))?;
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

    /// Whether the operation gives `later`.
    fn takes_later<V: Value>(&self, earlier: V, later: V) -> Exp<bool> {
        let operands = self.operands.iter().filter_map(|word| word.temp());
        let mut given: FxHashMap<_, _> = operands.zip(words((earlier, later))).collect();
        let cond = build(|builder| builder.recompute(self.cond, &mut given, Builder::is_visible));
        let cond = Exp::<bool>::new(cond.expect("the operation is an expression of its operands"));
        if self.second { cond } else { !cond }
    }

    /// The operation on numbered elements, of which `a` comes first.
    pub fn in_order<V: Value>(&self, a: (Exp<usize>, V), b: (Exp<usize>, V)) -> (Exp<usize>, V) {
        select(self.takes_later(a.1, b.1), b, a)
    }

    /// The operation on numbered elements, whichever comes first.
    pub fn in_any_order<V: Value>(&self, a: (Exp<usize>, V), b: (Exp<usize>, V)) -> (Exp<usize>, V) {
        select(select(a.0.at_most(b.0), self.takes_later(a.1, b.1), !self.takes_later(b.1, a.1)), b, a)
    }
}
