//! Stride analysis: finds how much a value changes from one item of a parallel loop to the next, and how it
//! is aligned at the start of a run.
//!
//! A *run* is a sequence of neighbouring items whose length is a power of two, and whose first index is a
//! multiple of that length. Strides are needed only within a run, since a run is what one thread takes. That
//! lets the analysis see through the division of a flat index into a row and a column:
//!
//! ```text
//! par thread %i < %n {
//!   %row: u64 = div %i, %cols        stride 0, assuming that no run crosses the end of a row
//!   %col: u64 = rem %i, %cols        stride 1, on the same assumption
//!   %1: u64 = mul %row, %pitch       stride 0
//!   %2: u64 = add %1, %col           stride 1
//!   %3: u64 = mul %col, %pitch       no constant stride
//! }
//! ```
//!
//! # Soundness
//!
//! A value's stride is the sum over the terms of its [modular polynomial](Poly::modular). The loop's index
//! has stride 1, and any expression whose operands all have stride 0 has stride 0.
//!
//! The rule for `div` and `rem` holds if the divisor is a multiple of the run's length. A similar rule takes
//! `%col < %half` to be constant within a run, which holds if `%half` is such a multiple. [`Strides`] records
//! each use of these rules in [`divisions`](Strides::divisions) and [`thresholds`](Strides::thresholds). A
//! caller that relies on a stride for correctness must prove those assumptions, as
//! [`neighbours`](super::neighbours) does.

use rustc_hash::{FxHashMap, FxHashSet};

use super::affine::{Poly, term_zeros};
use crate::builder::Builder;
use crate::ir::{self, Binary, Expr, Op, Role, Space, Stmt, Temp, Value};

/// The strides of the values in the body of one parallel loop, computed on demand.
pub(crate) struct Strides<'a> {
    b: &'a Builder,
    /// The stride of each atom that has been examined, or `None` if it is not a constant.
    of_atom: FxHashMap<Temp, Option<i64>>,
    /// The defining operation of each value in the body that is not an expression, such as a load or an inner
    /// loop's index.
    sources: FxHashMap<Temp, &'a Op>,
    /// The dividend and divisor of each division whose quotient was assumed to be constant within a run.
    pub divisions: Vec<(Value, Value)>,
    /// The column and the bound of each comparison that was assumed to be constant within a run.
    pub thresholds: Vec<(Value, Value)>,
    /// The atoms that are a quotient or remainder of the index (a row or a column), or depend on one.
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

    /// Returns how much an integer grows from one item of a run to the next, or `None` if that is not a known
    /// constant. For a value of any other type, `Some(0)` means that it does not change.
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

    /// Returns whether the stride of `value` holds only within a row. Call [`Strides::of`] on it first.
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
            // If an inner loop's bounds are the same for all items of a run, they run its iterations
            // together.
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

    /// Returns whether `guard` is the same for all items of a run. A test for the end of an array counts as
    /// such, since the fast path of `vectorise` removes it.
    pub fn is_run_invariant(&mut self, guard: Value) -> bool {
        self.b.conjuncts(guard).into_iter().all(|part| match self.b.def(part) {
            _ if self.of(part) == Some(0) => true,
            Some(Expr::Binary(Binary::Lt, index, len)) if self.of(index).is_some_and(|stride| stride > 0) => {
                self.of(len) == Some(0)
            }
            _ => false,
        })
    }

    /// Returns the conditions under which the non-constant terms of `poly` are multiples of `1 << zeros`, at
    /// the first item of a run of `1 << run_zeros` items.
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
                None => return Alignment::Unlikely,
            }
        }
        Alignment::Given { needs, certain }
    }

    /// Guesses whether `value` usually has `zeros` low zero bits. `min(tile * 4096, len)` usually does. An
    /// offset that was counted or loaded does not.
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

/// The result of [`Strides::alignment`].
pub(crate) enum Alignment {
    /// The value is aligned if each launch constant in `needs` has the given number of low zero bits. Unless
    /// `certain`, it is only likely to be, and the kernel must still test it.
    Given { needs: Vec<(Value, u32)>, certain: bool },
    /// The value is unlikely to be aligned, whatever the launch.
    Unlikely,
}
