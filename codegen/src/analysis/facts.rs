//! What is known at one point of a kernel, from the conditions and loops around it.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::affine::Poly;
use super::prove;
use crate::builder::Builder;
use crate::ir::{Binary, Expr, Temp, Unary, Value};

/// A comparison or other `Bool`, and the value that it has.
pub(crate) type Literal = (Value, bool);

/// Polynomials that are not negative, each filed under its newest atom.
#[derive(Default)]
pub(crate) struct Facts {
    by_newest: FxHashMap<Temp, Vec<Poly>>,
    /// Polynomials that are not zero, though it is not known on which side of it they lie.
    nonzero: FxHashMap<Temp, Vec<Poly>>,
    /// The facts that only have launch constants, such as `len - rows·cols`.
    of_launch: Vec<Poly>,
    /// The products that are known not to wrap, by their factors.
    exact_products: Vec<[Value; 2]>,
    /// An atom `x` that has been divided, with `n·(x / n) + x % n`.
    digits: FxHashMap<Temp, Poly>,
    /// What to undo, in the order of learning.
    log: Vec<Learnt>,
}

enum Learnt {
    About(Temp),
    Nonzero(Temp),
    OfLaunch,
    Product,
    Digits(Temp),
}

/// The literals whose conjunction says that `cond` is `holds`.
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

/// A literal that compares integers, as `x op y` where `op` is `Lt`, `Le`, `Eq` or `Ne`.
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
    /// How much has been learnt, for [`Facts::forget_since`].
    pub fn count(&self) -> usize {
        self.log.len()
    }

    pub fn forget_since(&mut self, count: usize) {
        for learnt in self.log.drain(count..) {
            match learnt {
                Learnt::About(atom) => drop(self.by_newest.entry(atom).or_default().pop()),
                Learnt::Nonzero(atom) => drop(self.nonzero.entry(atom).or_default().pop()),
                Learnt::OfLaunch => drop(self.of_launch.pop()),
                Learnt::Product => drop(self.exact_products.pop()),
                Learnt::Digits(atom) => drop(self.digits.remove(&atom)),
            }
        }
    }

    /// The facts whose newest atom this is, the latest first.
    pub fn about(&self, atom: Temp) -> impl Iterator<Item = &Poly> {
        self.by_newest.get(&atom).into_iter().flatten().rev()
    }

    /// The polynomials that are not zero and whose newest atom this is, the latest first.
    pub fn nonzero(&self, atom: Temp) -> impl Iterator<Item = &Poly> {
        self.nonzero.get(&atom).into_iter().flatten().rev()
    }

    /// The facts about launch constants, the latest first.
    pub fn of_launch(&self) -> impl Iterator<Item = &Poly> {
        self.of_launch.iter().rev()
    }

    pub fn digits_of(&self, atom: Temp) -> Option<&Poly> {
        self.digits.get(&atom)
    }

    /// [`Poly::exact`], which also opens the products that have been tested for overflow.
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

    /// Notes that `low + gap <= high`.
    pub fn learn(&mut self, b: &Builder, low: Value, gap: i128, high: Value) {
        self.add(b, Poly::slack(b, low, gap, high));
        // `x - pad < width` in an unsigned type also says that the difference did not wrap.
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
            self.log.push(Learnt::OfLaunch);
        }
        self.by_newest.entry(newest).or_default().push(fact);
        self.log.push(Learnt::About(newest));
    }

    /// Notes that `atom` equals `digits`.
    pub fn learn_digits(&mut self, atom: Temp, digits: Poly) {
        if let Entry::Vacant(entry) = self.digits.entry(atom) {
            entry.insert(digits);
            self.log.push(Learnt::Digits(atom));
        }
    }

    /// Notes that `cond` is `holds`.
    pub fn learn_condition(&mut self, b: &Builder, cond: Value, holds: bool) {
        literals(b, cond, holds).into_iter().for_each(|literal| self.learn_literal(b, literal));
    }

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
                    self.log.push(Learnt::Product);
                }
                self.learn(b, x, 0, y);
                self.learn(b, y, 0, x);
            }
            _ if prove::at_most(b, self, y, 0, x) => self.learn(b, y, 1, x),
            _ if prove::at_most(b, self, x, 0, y) => self.learn(b, x, 1, y),
            _ => {
                let difference = Poly::slack(b, x, 0, y).unwrap_or_default();
                if let Some(newest) = difference.newest(b) {
                    self.nonzero.entry(newest).or_default().push(difference);
                    self.log.push(Learnt::Nonzero(newest));
                }
            }
        }
    }
}
