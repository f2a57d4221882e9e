//! The facts that hold at one point of a kernel, from the enclosing conditions and loops. They are the
//! premises of the [prover](super::prove).
//!
//! Each fact is a polynomial that is known to be non-negative:
//!
//! ```text
//! '1: for %i: u64 in 0..%n step 1 {       n - i - 1 >= 0
//!   %1: bool = lt 0, %i
//!   if %1 {                               i - 1 >= 0
//! ```
//!
//! A pass adds facts as it enters a block, and removes them with [`Facts::forget_since`] as it leaves. A fact
//! is indexed by its newest atom, since that is the atom that the prover can eliminate with it.
//!
//! # Soundness
//!
//! Values are immutable, so a condition that was true on entry to a block stays true throughout it.
//! Comparisons are converted with [`Poly::exact`], so a fact holds over the integers even if the kernel's
//! arithmetic wraps.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::affine::Poly;
use super::prove;
use crate::builder::Builder;
use crate::ir::{Binary, Expr, Temp, Unary, Value};

/// A `Bool`, and whether it is asserted (`true`) or denied (`false`).
pub(crate) type Literal = (Value, bool);

/// A stack of facts about integers.
#[derive(Default)]
pub(crate) struct Facts {
    /// The polynomials that are non-negative, by their newest atom.
    by_newest: FxHashMap<Temp, Vec<Poly>>,
    /// The polynomials that are non-zero but of unknown sign, by their newest atom.
    nonzero: FxHashMap<Temp, Vec<Poly>>,
    /// The non-negative polynomials over launch constants alone, such as `len - rows·cols`.
    of_launch: Vec<Poly>,
    /// The factors of each product that is known not to wrap, since its high half was tested for zero.
    exact_products: Vec<[Value; 2]>,
    /// For an atom `x` that the kernel divides by `n`, the equal polynomial `n·(x / n) + x % n`.
    digits: FxHashMap<Temp, Poly>,
    /// The undo log, with one entry for each fact.
    log: Vec<Table>,
}

/// The table of [`Facts`] to which a fact was added.
enum Table {
    About(Temp),
    Nonzero(Temp),
    OfLaunch,
    Product,
    Digits(Temp),
}

/// Splits the statement `cond == holds` into a conjunction of literals, by De Morgan's laws.
pub(crate) fn literals(b: &Builder, cond: Value, holds: bool) -> Vec<Literal> {
    let (mut found, mut rest) = (Vec::new(), vec![(cond, holds)]);
    while let Some((part, holds)) = rest.pop() {
        match b.def(part).filter(|_| found.len() + rest.len() < 24) {
            Some(Expr::Unary(Unary::Not, opposite)) => rest.push((opposite, !holds)),
            Some(Expr::Binary(Binary::And, x, y)) if holds => rest.extend([(y, true), (x, true)]),
            Some(Expr::Binary(Binary::Or, x, y)) if !holds => rest.extend([(y, false), (x, false)]),
            _ if part == Value::Const(holds.into()) => {}
            _ => found.push((part, holds)),
        }
    }
    found
}

/// Normalises a literal that compares integers to a true comparison `(op, x, y)`, where `op` is `Lt`, `Le`,
/// `Eq` or `Ne`. Returns `None` for any other literal.
pub(crate) fn comparison(b: &Builder, (cond, holds): Literal) -> Option<(Binary, Value, Value)> {
    let Expr::Binary(op, x, y) = b.def(cond)? else { return None };
    match (op, holds) {
        _ if !x.ty().is_int() || !op.is_comparison() => None,
        (_, true) => Some((op, x, y)),
        (Binary::Lt, false) => Some((Binary::Le, y, x)),
        (Binary::Le, false) => Some((Binary::Lt, y, x)),
        (Binary::Eq, false) => Some((Binary::Ne, x, y)),
        (_, false) => Some((Binary::Eq, x, y)),
    }
}

impl Facts {
    /// Returns the number of facts, as a checkpoint for [`Facts::forget_since`].
    pub fn count(&self) -> usize {
        self.log.len()
    }

    /// Removes the facts that were added since [`Facts::count`] returned `count`.
    pub fn forget_since(&mut self, count: usize) {
        for table in self.log.drain(count..) {
            match table {
                Table::About(atom) => drop(self.by_newest.entry(atom).or_default().pop()),
                Table::Nonzero(atom) => drop(self.nonzero.entry(atom).or_default().pop()),
                Table::OfLaunch => drop(self.of_launch.pop()),
                Table::Product => drop(self.exact_products.pop()),
                Table::Digits(atom) => drop(self.digits.remove(&atom)),
            }
        }
    }

    /// Returns the non-negative polynomials whose newest atom is `atom`, the latest first.
    pub fn about(&self, atom: Temp) -> impl Iterator<Item = &Poly> {
        self.by_newest.get(&atom).into_iter().flatten().rev()
    }

    /// Returns the non-zero polynomials whose newest atom is `atom`, the latest first.
    pub fn nonzero(&self, atom: Temp) -> impl Iterator<Item = &Poly> {
        self.nonzero.get(&atom).into_iter().flatten().rev()
    }

    /// Returns the non-negative polynomials over launch constants alone, the latest first.
    pub fn of_launch(&self) -> impl Iterator<Item = &Poly> {
        self.of_launch.iter().rev()
    }

    /// Returns `n·(atom / n) + atom % n`, if the kernel divides `atom` by some `n`.
    pub fn digits_of(&self, atom: Temp) -> Option<&Poly> {
        self.digits.get(&atom)
    }

    /// Expands those atoms of `poly` that are products which have been tested for overflow.
    fn opened(&self, b: &Builder, mut poly: Poly) -> Option<Poly> {
        for atom in poly.atoms().collect::<Vec<_>>() {
            if let Some(Expr::Binary(Binary::Mul, x, y)) = b.def(atom.into())
                && self.exact_products.iter().rev().take(8).any(|&pair| pair == [x, y] || pair == [y, x])
            {
                poly = poly.substituted(atom, &Poly::unwrapped(b, atom)?)?;
            }
        }
        Some(poly)
    }

    /// Adds the fact `low + gap <= high`.
    pub fn learn(&mut self, b: &Builder, low: Value, gap: i128, high: Value) {
        self.add(b, Poly::slack(b, low, gap, high));
        // An unsigned `x - pad < width` also shows that `x >= pad`, if a difference that wrapped would be too
        // large to be below `width`.
        if low.ty().is_unsigned()
            && b.def(low).is_some()
            && Poly::exact(b, low).as_atom() == low.temp()
            && let unwrapped = Poly::modular(b, low)
            && let ((least @ ..0, most), greatest) = (unwrapped.interval(b), low.ty().limits().1)
            && most <= greatest
            && least.saturating_add(greatest) >= b.bounds(high).high
        {
            self.add(b, Poly::exact(b, high).minus(&unwrapped).and_then(|slack| slack.offset(-gap)));
            self.add(b, Some(unwrapped));
        }
    }

    fn add(&mut self, b: &Builder, fact: Option<Poly>) {
        let Some(fact) = fact else { return };
        let Some(newest) = fact.newest(b) else { return };
        if b.is_launch_constant(newest.into())
            && let Some(opened) = self.opened(b, fact.clone())
        {
            self.of_launch.push(opened);
            self.log.push(Table::OfLaunch);
        }
        self.by_newest.entry(newest).or_default().push(fact);
        self.log.push(Table::About(newest));
    }

    /// Adds the fact that `atom` equals `digits`, unless `atom` already has such a decomposition.
    pub fn learn_digits(&mut self, atom: Temp, digits: Poly) {
        if let Entry::Vacant(entry) = self.digits.entry(atom) {
            entry.insert(digits);
            self.log.push(Table::Digits(atom));
        }
    }

    /// Adds the facts that follow from `cond == holds`.
    pub fn learn_condition(&mut self, b: &Builder, cond: Value, holds: bool) {
        literals(b, cond, holds).into_iter().for_each(|literal| self.learn_literal(b, literal));
    }

    /// Adds the facts that follow from a literal. Only comparisons of integers give any.
    pub fn learn_literal(&mut self, b: &Builder, literal: Literal) {
        let Some((op, x, y)) = comparison(b, literal) else { return };
        match op {
            Binary::Lt => self.learn(b, x, 1, y),
            Binary::Le => self.learn(b, x, 0, y),
            Binary::Eq => {
                if let (Some(Expr::Binary(Binary::MulHigh, p, q)), Some(0)) = (b.def(x), y.known())
                    && x.ty().is_unsigned()
                {
                    self.exact_products.push([p, q]);
                    self.log.push(Table::Product);
                }
                self.learn(b, x, 0, y);
                self.learn(b, y, 0, x);
            }
            // What remains is `x != y`. It gives a strict inequality if the order of `x` and `y` is known.
            _ if prove::at_most(b, self, y, 0, x) => self.learn(b, y, 1, x),
            _ if prove::at_most(b, self, x, 0, y) => self.learn(b, x, 1, y),
            _ => {
                let difference = Poly::slack(b, x, 0, y).unwrap_or_default();
                if let Some(newest) = difference.newest(b) {
                    self.nonzero.entry(newest).or_default().push(difference);
                    self.log.push(Table::Nonzero(newest));
                }
            }
        }
    }
}
