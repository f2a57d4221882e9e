//! Proves that each run of neighbouring items of a `Par` can make one aligned vector access, under one guard.
//!
//! [`sectors`](super::sectors) only estimates this, and `vectorise` then adds a run-time test with a scalar
//! fallback. An asynchronous copy has no such fallback, so it needs a proof. For runs of 8 items:
//!
//! ```text
//! par thread %i < 1024 {
//!   %row: u64 = div %i, 32
//!   %col: u64 = rem %i, 32
//!   %1: u64 = mul %row, %k
//!   %2: u64 = add %1, %col
//!   %3: bool = lt %col, %k
//!   %x: f16 = load @a[%2] if %3       one access, if `%k` is a multiple of 8 and `@a` is aligned to 16 bytes
//! }
//! ```
//!
//! # Soundness
//!
//! The index has stride 1 and is a multiple of 8 at the first item of a run, so the run fills one aligned
//! vector. The guard compares such a value with a multiple of 8, so it is the same for the whole run. The
//! strides come from [`Strides`], which assumes that no run crosses the end of a row. [`Neighbours::needs`]
//! proves each such assumption too, and returns the conditions on launch constants and pointers on which the
//! whole proof rests.

use super::affine::Poly;
use super::sectors::Needs;
use super::stride::Strides;
use crate::builder::Builder;
use crate::ir::{Binary, Expr, Place, Space, Stmt, Temp, Type, Unary, Value};

/// The depth to which an expression is followed.
const MOST_DEPTH: u32 = 8;

/// The prover for the runs of one `Par`. Its answers are provisional: they hold only if [`Neighbours::needs`]
/// then returns `Some`, and only in launches that satisfy the result.
pub(crate) struct Neighbours<'a> {
    b: &'a Builder,
    strides: Strides<'a>,
    /// The base-2 logarithm of a run's length.
    zeros: u32,
    needs: Needs,
}

impl<'a> Neighbours<'a> {
    pub fn new(b: &'a Builder, index: Temp, body: &'a [Stmt], run: u32) -> Self {
        Neighbours { b, strides: Strides::new(b, index, body), zeros: run.ilog2(), needs: Needs::default() }
    }

    /// Returns whether the items of a run access consecutive scalars at `place`, aligned as one vector.
    pub fn is_one_access(&mut self, place: Place) -> bool {
        let buffer = self.b.kernel.buffer(place.buffer);
        if let Space::Global(_) = buffer.space {
            self.needs.addresses.push((place.buffer, self.zeros + buffer.layout.size.trailing_zeros()));
        }
        buffer.layout.as_scalar().is_some() && place.offset == 0 && self.is_consecutive(place.index)
    }

    /// Returns whether `value` is the same for all items of a run.
    pub fn is_run_invariant(&mut self, value: Value) -> bool {
        self.is_run_invariant_within(value, MOST_DEPTH)
    }

    fn is_run_invariant_within(&mut self, value: Value, depth: u32) -> bool {
        match self.b.def(value) {
            _ if self.strides.of(value) == Some(0) => true,
            Some(Expr::Binary(Binary::Lt, column, end) | Expr::Binary(Binary::Le, end, column)) => {
                self.is_consecutive(column) && self.is_run_boundary(end)
            }
            Some(def @ (Expr::Binary(Binary::And | Binary::Or, ..) | Expr::Unary(Unary::Not, _))) => {
                def.ty() == Type::Bool
                    && depth > 0
                    && def.operands().all(|part| self.is_run_invariant_within(part, depth - 1))
            }
            _ => false,
        }
    }

    /// Returns whether `value` starts each run at a multiple of the run's length, and grows by one with each
    /// item.
    fn is_consecutive(&mut self, value: Value) -> bool {
        self.strides.of(value) == Some(1) && self.is_multiple(value, self.zeros, MOST_DEPTH)
    }

    /// Returns whether the bound `end` cannot fall inside a run: it is the same for all the run's items, and
    /// a multiple of the run's length.
    pub fn is_run_boundary(&mut self, end: Value) -> bool {
        self.strides.of(end) == Some(0) && self.is_multiple(end, self.zeros, MOST_DEPTH)
    }

    /// Returns how many low bits of `atom` are zero at the first item of a run, given the needs so far.
    fn zeros_of(&mut self, atom: Temp) -> u32 {
        let needed =
            self.needs.multiples.iter().filter(|need| need.0 == atom.into()).map(|need| need.1).max();
        let at_start = if self.strides.of(atom.into()) == Some(1) { self.zeros } else { 0 };
        self.b.bounds(atom.into()).zeros.max(at_start).max(needed.unwrap_or(0))
    }

    /// Returns whether `value` is a multiple of `1 << zeros` at the first item of each run. A term that falls
    /// short is made up for by requiring more of one of its launch constants.
    fn is_multiple(&mut self, value: Value, zeros: u32, depth: u32) -> bool {
        let (b, poly) = (self.b, Poly::modular(self.b, value));
        let is_constant = |atom: &&Temp| b.is_launch_constant((**atom).into());
        // Take the terms with the fewest launch constants first. Once `row * k` has required that `k` is a
        // multiple, `batch * m * k` requires nothing of `m`.
        let mut terms: Vec<_> = poly.terms().collect();
        terms.sort_by_key(|(atoms, _)| atoms.iter().filter(is_constant).count());
        terms.into_iter().all(|(atoms, factor)| {
            let known = factor.trailing_zeros() + atoms.iter().map(|&atom| self.zeros_of(atom)).sum::<u32>();
            let missing @ 1.. = zeros.saturating_sub(known) else { return true };
            if let Some(&atom) = atoms.iter().rfind(is_constant) {
                let wanted = self.zeros_of(atom) + missing;
                self.needs.multiples.push((atom.into(), wanted));
                return true;
            }
            atoms.iter().any(|&atom| match b.def(atom.into()) {
                Some(Expr::Binary(Binary::Min | Binary::Max, x, y) | Expr::Select(_, x, y)) if depth > 0 => {
                    let wanted = self.zeros_of(atom) + missing;
                    [x, y].into_iter().all(|choice| self.is_multiple(choice, wanted, depth - 1))
                }
                _ => false,
            })
        })
    }

    /// Returns the conditions that a launch must satisfy for the answers so far to hold, or `None` if a run
    /// might cross the end of a row in any case.
    pub fn needs(mut self) -> Option<Needs> {
        loop {
            let (column, end) = match self.strides.divisions.pop() {
                Some((_, divisor)) if self.b.bounds(divisor).low <= 0 => return None,
                Some(division) => division,
                None if let Some(threshold) = self.strides.thresholds.pop() => threshold,
                None => return Some(self.needs),
            };
            (self.is_consecutive(column) && self.is_run_boundary(end)).then_some(())?;
        }
    }
}
