//! Proves that a run of neighbouring items of a `Par` can make one aligned access, under one guard.
//!
//! [`sectors`](super::sectors) only estimates that, and leaves the test to each thread. An asynchronous copy has no slow
//! path, so it needs a proof. For runs of 8 items in `load @a[row * k + col] if col < k`, where `col` is `i % 32`, the proof
//! holds if the launch constant `k` is a multiple of 8: each run then starts on a multiple, and lies on one side of `k`.

use super::affine::Poly;
use super::sectors::Needs;
use super::stride::Strides;
use crate::builder::Builder;
use crate::ir::{Binary, Expr, Place, Space, Stmt, Temp, Type, Unary, Value};

/// How many operations are looked through, one inside another.
const MOST_DEPTH: u32 = 8;

/// Answers for the runs of one `Par`. They hold only if [`Neighbours::needs`] then gives what the launch must satisfy.
pub(crate) struct Neighbours<'a> {
    b: &'a Builder,
    strides: Strides<'a>,
    /// The logarithm of a run's length.
    zeros: u32,
    needs: Needs,
}

impl<'a> Neighbours<'a> {
    pub fn new(b: &'a Builder, index: Temp, body: &'a [Stmt], run: u32) -> Self {
        Neighbours { b, strides: Strides::new(b, index, body), zeros: run.ilog2(), needs: Needs::default() }
    }

    /// Whether the items of a run access neighbouring scalars, of which the first is aligned for them all.
    pub fn is_one_access(&mut self, place: Place) -> bool {
        let buffer = self.b.kernel.buffer(place.buffer);
        if let Space::Global(_) = buffer.space {
            self.needs.addresses.push((place.buffer, self.zeros + buffer.layout.size.trailing_zeros()));
        }
        buffer.layout.as_scalar().is_some() && place.offset == 0 && self.rises(place.index)
    }

    /// Whether all items of a run agree on a value.
    pub fn is_steady(&mut self, value: Value) -> bool {
        self.is_steady_within(value, MOST_DEPTH)
    }

    fn is_steady_within(&mut self, value: Value, depth: u32) -> bool {
        match self.b.def(value) {
            _ if self.strides.of(value) == Some(0) => true,
            Some(Expr::Binary(Binary::Lt, column, end) | Expr::Binary(Binary::Le, end, column)) => {
                self.rises(column) && self.ends_run(end)
            }
            Some(def @ (Expr::Binary(Binary::And | Binary::Or, ..) | Expr::Unary(Unary::Not, _))) => {
                def.ty() == Type::Bool
                    && depth > 0
                    && def.operands().all(|part| self.is_steady_within(part, depth - 1))
            }
            _ => false,
        }
    }

    /// Whether a value counts up through each run, from a multiple of its length.
    fn rises(&mut self, value: Value) -> bool {
        self.strides.of(value) == Some(1) && self.is_multiple(value, self.zeros, MOST_DEPTH)
    }

    /// Whether a bound is the same throughout each run, and is a multiple of its length.
    pub fn ends_run(&mut self, end: Value) -> bool {
        self.strides.of(end) == Some(0) && self.is_multiple(end, self.zeros, MOST_DEPTH)
    }

    fn zeros_of(&mut self, atom: Temp) -> u32 {
        let needed =
            self.needs.multiples.iter().filter(|need| need.0 == atom.into()).map(|need| need.1).max();
        let at_start = if self.strides.of(atom.into()) == Some(1) { self.zeros } else { 0 };
        self.b.bounds(atom.into()).zeros.max(at_start).max(needed.unwrap_or(0))
    }

    /// Whether the value that the first item of a run has is a multiple of `1 << zeros`.
    fn is_multiple(&mut self, value: Value, zeros: u32, depth: u32) -> bool {
        let (b, poly) = (self.b, Poly::modular(self.b, value));
        let is_constant = |atom: &&Temp| b.is_launch_constant((**atom).into());
        // `row * k` comes before `batch * m * k`, which then asks nothing of `m`.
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

    /// What a launch must satisfy for the answers so far to hold. `None` if a run might cross the end of a row anyway.
    pub fn needs(mut self) -> Option<Needs> {
        loop {
            let (column, end) = match self.strides.divisions.pop() {
                Some((_, divisor)) if self.b.bounds(divisor).low <= 0 => return None,
                Some(division) => division,
                None if let Some(threshold) = self.strides.thresholds.pop() => threshold,
                None => return Some(self.needs),
            };
            (self.rises(column) && self.ends_run(end)).then_some(())?;
        }
    }
}
