//! How values change from one item of a parallel loop to the next, and how the first item of a run is aligned.
//!
//! A *run* is a power of two of neighbouring items that starts at a multiple of its length. Within a run `i / n` is
//! constant and `i % n` rises by one, provided that `n` is a multiple of the run. Likewise all its items agree on
//! `i % n < half`, if `half` is such a multiple. [`Strides`] assumes that, and notes where it did.

use rustc_hash::{FxHashMap, FxHashSet};

use super::affine::{Poly, term_zeros};
use crate::builder::Builder;
use crate::ir::{self, Binary, Expr, Op, Role, Space, Stmt, Temp, Value};

/// The strides of the values in one loop's body.
pub(crate) struct Strides<'a> {
    b: &'a Builder,
    /// The stride of each atom that has been asked about; `None` if it is no constant.
    of_atom: FxHashMap<Temp, Option<i64>>,
    /// The statement that defines each value of the body that is no expression.
    sources: FxHashMap<Temp, &'a Op>,
    /// The dividend and divisor of each division that a stride relies on.
    pub divisions: Vec<(Value, Value)>,
    /// The column and the bound of each comparison that is taken to be the same throughout a run.
    pub thresholds: Vec<(Value, Value)>,
    /// The atoms that are a row or a column of the index, or depend on one.
    digits: FxHashSet<Temp>,
}

impl<'a> Strides<'a> {
    pub fn new(b: &'a Builder, index: Temp, body: &'a [Stmt]) -> Strides<'a> {
        let mut sources = FxHashMap::default();
        ir::walk(body, &mut |Stmt { op, .. }| match op {
            Op::Let(..) => {}
            Op::For { index, .. } => drop(sources.insert(*index, op)),
            _ => sources.extend(op.results().iter().map(|&temp| (temp, op))),
        });
        let of_atom = FxHashMap::from_iter([(index, Some(1))]);
        Strides {
            b,
            of_atom,
            sources,
            divisions: Vec::new(),
            thresholds: Vec::new(),
            digits: FxHashSet::default(),
        }
    }

    /// How much an integer grows from one item of a run to the next. For any other value, 0 says that it stays the same.
    pub fn of(&mut self, value: Value) -> Option<i64> {
        let mut stride = 0i128;
        for (monomial, factor) in Poly::modular(self.b, value).terms() {
            let strides: Vec<i64> = monomial.iter().map(|&atom| self.of_atom(atom)).collect::<Option<_>>()?;
            match strides[..] {
                [own] => stride = stride.checked_add(factor.checked_mul(own.into())?)?,
                _ if strides.iter().all(|&own| own == 0) => {}
                _ => return None,
            }
        }
        stride.try_into().ok()
    }

    /// Whether the stride of `value` holds only within a row.
    pub fn is_by_rows(&self, value: Value) -> bool {
        Poly::modular(self.b, value).atoms().any(|atom| self.digits.contains(&atom))
    }

    fn of_atom(&mut self, atom: Temp) -> Option<i64> {
        if let Some(&known) = self.of_atom.get(&atom) {
            return known;
        }
        let mut operands = Vec::new();
        let stride = match (self.b.def(atom.into()), self.sources.get(&atom).copied()) {
            _ if self.b.is_launch_constant(atom.into()) => Some(0),
            (Some(Expr::Binary(op @ (Binary::Div | Binary::Rem), x, n)), _)
                if self.of(x) == Some(1) && self.of(n) == Some(0) =>
            {
                self.divisions.push((x, n));
                self.digits.insert(atom);
                Some((op == Binary::Rem).into())
            }
            (Some(Expr::Binary(Binary::Lt, column, n) | Expr::Binary(Binary::Le, n, column)), _)
                if self.of(column) == Some(1) && self.is_by_rows(column) && self.b.is_launch_constant(n) =>
            {
                self.thresholds.push((column, n));
                Some(0)
            }
            (Some(def), _) => {
                operands.extend(def.operands());
                Some(0)
            }
            // All items of a run go round such a loop together.
            (None, Some(op @ Op::For { .. })) => {
                op.operands(|operand| operands.push(operand));
                Some(0)
            }
            (None, Some(op @ Op::Load { from, .. })) => {
                op.operands(|operand| operands.push(operand));
                let private = matches!(
                    self.b.kernel.buffer(from.buffer).space,
                    Space::Group { level: ir::Level::Thread, .. } | Space::Global(Role::Scratch(_))
                );
                (!private).then_some(0)
            }
            (None, source) => source.is_none().then_some(0),
        };
        let stride = stride.filter(|_| operands.iter().all(|&operand| self.of(operand) == Some(0)));
        if operands.iter().any(|&operand| self.is_by_rows(operand)) {
            self.digits.insert(atom);
        }
        *self.of_atom.entry(atom).or_insert(stride)
    }

    /// Whether all items of a run agree on `guard`, apart from a test for the end of an array, which a fast path settles.
    pub fn is_steady(&mut self, guard: Value) -> bool {
        self.b.conjuncts(guard).into_iter().all(|part| match self.b.def(part) {
            _ if self.of(part) == Some(0) => true,
            Some(Expr::Binary(Binary::Lt, index, len)) if self.of(index).is_some_and(|stride| stride > 0) => {
                self.of(len) == Some(0)
            }
            _ => false,
        })
    }

    /// What it takes for `poly`, without its constant term, to be a multiple of `1 << zeros` at the first item of a run
    /// of `1 << run_zeros` items.
    pub fn alignment(&mut self, poly: &Poly, zeros: u32, run_zeros: u32) -> Alignment {
        let mut needs = Vec::new();
        let mut certain = true;
        for (monomial, factor) in poly.terms().filter(|term| !term.0.is_empty()) {
            let in_runs = monomial.iter().any(|&atom| self.of_atom(atom) == Some(1));
            let known = term_zeros(self.b, monomial, factor) + if in_runs { run_zeros } else { 0 };
            let constant = monomial.iter().rev().find(|&&atom| self.b.is_launch_constant(atom.into()));
            match constant {
                _ if known >= zeros => {}
                Some(&atom) => needs.push((atom.into(), self.b.bounds(atom.into()).zeros + zeros - known)),
                None if monomial.iter().any(|&atom| self.is_often_aligned(atom.into(), zeros - known, 4)) => {
                    certain = false
                }
                None => return Alignment::Seldom,
            }
        }
        Alignment::Given { needs, certain }
    }

    /// Whether a value usually has so many low zeros. `min(tile * 4096, len)` has, and an offset that was counted or loaded has not.
    fn is_often_aligned(&self, value: Value, zeros: u32, depth: u32) -> bool {
        let often = |operand| depth > 0 && self.is_often_aligned(operand, zeros, depth - 1);
        match self.b.def(value) {
            _ if self.b.bounds(value).zeros >= zeros || self.b.is_launch_constant(value) => true,
            Some(Expr::Binary(Binary::Mul, a, b)) => {
                [a, b].into_iter().any(|factor| factor.known().is_none() && often(factor))
            }
            Some(
                Expr::Binary(Binary::Min | Binary::Max | Binary::Add | Binary::Sub, a, b)
                | Expr::Select(_, a, b),
            ) => often(a) && often(b),
            _ => false,
        }
    }
}

/// Whether an address or a dividend is aligned.
pub(crate) enum Alignment {
    /// It is if each of these launch constants has so many low zeros. Unless `certain`, the device must still test it.
    Given {
        needs: Vec<(Value, u32)>,
        certain: bool,
    },
    Seldom,
}
