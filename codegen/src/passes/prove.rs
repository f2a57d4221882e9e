//! Proves inequalities between unsigned values from linear facts.
//!
//! A goal is a sum that must not be negative. The prover takes the newest value in it, and cancels that with a
//! fact, with its definition or with its bounds, until only a constant is left.

use rustc_hash::FxHashMap;

use crate::build::Builder;
use crate::ir::{Binary, Expr, Temp, Unary, Value};

/// How many goals one question may try, which keeps capture time linear.
const PATIENCE: u32 = 48;

/// A sum over the integers, without wrapping. Its terms are ordered by age.
#[derive(Clone, Debug, Default)]
pub(super) struct Linear {
    pub terms: Vec<(Temp, i128)>,
    constant: i128,
}

impl Linear {
    /// `constant + Σ factor * value`, opening up every operation that cannot wrap.
    pub fn of(b: &Builder, constant: i128, parts: &[(Value, i128)]) -> Option<Linear> {
        let mut sum = Linear { terms: Vec::new(), constant };
        parts.iter().try_for_each(|&(value, factor)| sum.add(b, value, factor, 6))?;
        Some(sum)
    }

    fn add(&mut self, b: &Builder, value: Value, factor: i128, depth: u32) -> Option<()> {
        let temp = match value {
            Value::Const(constant) => {
                self.constant = self.constant.checked_add(constant.int().checked_mul(factor)?)?;
                return Some(());
            }
            Value::Temp(temp) => temp,
        };
        let greatest = temp.ty.limits().1;
        match b.def(value).filter(|_| depth > 0) {
            Some(Expr::Cast(x, to)) if !x.ty().is_float() && b.bounds(x).fits(to) => {
                self.add(b, x, factor, depth)
            }
            Some(Expr::Binary(op, x, y)) if temp.ty.is_unsigned() => {
                let (left, right) = (b.bounds(x), b.bounds(y));
                let inner = depth - 1;
                match op {
                    Binary::Add if left.high + right.high <= greatest => {
                        self.add(b, x, factor, inner)?;
                        self.add(b, y, factor, inner)
                    }
                    Binary::Add if y.known().is_some() && left.low + right.low > greatest => {
                        self.constant =
                            self.constant.checked_add((right.low - greatest - 1).checked_mul(factor)?)?;
                        self.add(b, x, factor, inner)
                    }
                    Binary::Sub if left.low >= right.high => {
                        self.add(b, x, factor, inner)?;
                        self.add(b, y, factor.checked_neg()?, inner)
                    }
                    Binary::Mul if y.known().is_some() && left.high.checked_mul(right.high)? <= greatest => {
                        self.add(b, x, factor.checked_mul(right.high)?, inner)
                    }
                    _ => self.add_term(temp, factor),
                }
            }
            _ => self.add_term(temp, factor),
        }
    }

    fn add_term(&mut self, temp: Temp, factor: i128) -> Option<()> {
        match self.terms.binary_search_by_key(&temp, |term| term.0) {
            Ok(at) => self.terms[at].1 = self.terms[at].1.checked_add(factor)?,
            Err(at) => self.terms.insert(at, (temp, factor)),
        }
        self.terms.retain(|term| term.1 != 0);
        Some(())
    }

    /// A goal without its newest value which, together with `fact`, implies this one.
    fn cancel(&self, fact: &Linear) -> Option<Linear> {
        let (&(newest, mine), &(found, theirs)) = (self.terms.last()?, fact.terms.last()?);
        if newest != found || mine.signum() != theirs.signum() {
            return None;
        }
        let mut rest = Linear::default();
        for (sum, factor) in [(self, theirs.checked_abs()?), (fact, -mine.checked_abs()?)] {
            rest.constant = rest.constant.checked_add(sum.constant.checked_mul(factor)?)?;
            sum.terms.iter().try_for_each(|&(temp, own)| rest.add_term(temp, own.checked_mul(factor)?))?;
        }
        // The goal is a whole number, so it is enough that its multiple exceeds minus the multiplier.
        rest.constant = rest.constant.checked_add(theirs.abs() - 1)?;
        Some(rest)
    }

    fn least(&self, b: &Builder) -> Option<i128> {
        self.terms.iter().try_fold(self.constant, |sum, &(temp, factor)| {
            let bounds = b.bounds(temp.into());
            sum.checked_add(factor.checked_mul(if factor > 0 { bounds.low } else { bounds.high })?)
        })
    }
}

/// Sums that are not negative at the current point, filed under their newest value.
#[derive(Default)]
pub(super) struct Facts {
    by_newest: FxHashMap<Temp, Vec<Linear>>,
    order: Vec<Temp>,
}

impl Facts {
    /// How many there are, for [`Facts::forget_since`].
    pub fn count(&self) -> usize {
        self.order.len()
    }

    pub fn forget_since(&mut self, count: usize) {
        for temp in self.order.drain(count..) {
            self.by_newest.entry(temp).or_default().pop();
        }
    }

    /// Notes that `low + gap <= high`.
    pub fn learn(&mut self, b: &Builder, low: Value, gap: i128, high: Value) {
        if let Some(fact) = Linear::of(b, -gap, &[(high, 1), (low, -1)])
            && let Some(&(newest, _)) = fact.terms.last()
        {
            self.by_newest.entry(newest).or_default().push(fact);
            self.order.push(newest);
        }
    }

    /// Notes that `cond` is `holds`.
    pub fn learn_condition(&mut self, b: &Builder, cond: Value, holds: bool) {
        for part in b.parts(cond, if holds { Binary::And } else { Binary::Or }) {
            if let Some(Expr::Unary(Unary::Not, opposite)) = b.def(part) {
                self.learn_comparisons(b, opposite, !holds);
            }
        }
        self.learn_comparisons(b, cond, holds);
    }

    fn learn_comparisons(&mut self, b: &Builder, cond: Value, holds: bool) {
        for part in b.parts(cond, if holds { Binary::And } else { Binary::Or }) {
            let Some(Expr::Binary(op, x, y)) = b.def(part) else { continue };
            match (op, holds) {
                _ if !x.ty().is_int() => {}
                (Binary::Lt, true) => self.learn(b, x, 1, y),
                (Binary::Le, true) => self.learn(b, x, 0, y),
                (Binary::Lt, false) => self.learn(b, y, 0, x),
                (Binary::Le, false) => self.learn(b, y, 1, x),
                (Binary::Eq, true) | (Binary::Ne, false) => {
                    self.learn(b, x, 0, y);
                    self.learn(b, y, 0, x);
                }
                (Binary::Eq, false) | (Binary::Ne, true) if self.proves(b, y, 0, x) => self.learn(b, y, 1, x),
                (Binary::Eq, false) | (Binary::Ne, true) if self.proves(b, x, 0, y) => self.learn(b, x, 1, y),
                _ => {}
            }
        }
    }

    /// Whether `low + gap <= high` follows.
    pub fn proves(&self, b: &Builder, low: Value, gap: i128, high: Value) -> bool {
        Prover { b, facts: self, patience: PATIENCE }.at_most(low, gap, high)
    }
}

struct Prover<'a> {
    b: &'a Builder,
    facts: &'a Facts,
    patience: u32,
}

impl Prover<'_> {
    fn at_most(&mut self, low: Value, gap: i128, high: Value) -> bool {
        Linear::of(self.b, -gap, &[(high, 1), (low, -1)]).is_some_and(|goal| self.holds(&goal))
    }

    fn holds(&mut self, goal: &Linear) -> bool {
        if goal.least(self.b).is_some_and(|least| least >= 0) {
            return true;
        }
        let Some(&(newest, factor)) = goal.terms.last().filter(|_| self.patience > 0) else { return false };
        self.patience -= 1;
        let learnt = self.facts.by_newest.get(&newest).into_iter().flatten().rev().take(4).cloned();
        let bounds = self.b.bounds(newest.into());
        let bound = match factor > 0 {
            true => Linear { terms: vec![(newest, 1)], constant: -bounds.low },
            false => Linear { terms: vec![(newest, -1)], constant: bounds.high },
        };
        let mut facts = learnt.chain(self.defining(newest, factor > 0)).chain([bound]);
        facts.any(|fact| goal.cancel(&fact).is_some_and(|rest| self.holds(&rest)))
    }

    /// What its definition says about `temp`, from below or else from above.
    fn defining(&mut self, temp: Temp, from_below: bool) -> Vec<Linear> {
        let (b, t) = (self.b, Value::from(temp));
        let Some(Expr::Binary(op, x, y)) = b.def(t).filter(|_| temp.ty.is_unsigned()) else {
            return Vec::new();
        };
        let (n, offset) = (y.known().map(i128::from), i128::from(b.split(t).1));
        let mut facts = Vec::new();
        let mut fact = |constant: i128, parts: &[(Value, i128)]| facts.extend(Linear::of(b, constant, parts));
        match (op, from_below, n) {
            (Binary::Add, true, Some(_)) if offset < 0 => fact(-offset, &[(t, 1), (x, -1)]),
            (Binary::Add, false, Some(_)) if offset < 0 && self.at_most(Value::u64(0), -offset, x) => {
                fact(offset, &[(x, 1), (t, -1)]);
            }
            (Binary::Add, false, _) => fact(0, &[(x, 1), (y, 1), (t, -1)]),
            (Binary::Sub, true, _) => fact(0, &[(t, 1), (x, -1), (y, 1)]),
            (Binary::Sub, false, _) if self.at_most(y, 0, x) => fact(0, &[(x, 1), (y, -1), (t, -1)]),
            (Binary::Mul, false, Some(n)) => fact(0, &[(x, n), (t, -1)]),
            (Binary::Div, true, Some(n @ 1..)) => fact(n - 1, &[(t, n), (x, -1)]),
            (Binary::Div, false, Some(n @ 1..)) => fact(0, &[(x, 1), (t, -n)]),
            (Binary::Div | Binary::Shr, false, _) => fact(0, &[(x, 1), (t, -1)]),
            (Binary::Rem, false, _) => {
                fact(0, &[(x, 1), (t, -1)]);
                if self.at_most(Value::u64(0), 1, y) {
                    fact(-1, &[(y, 1), (t, -1)]);
                }
            }
            (Binary::Min | Binary::And, false, _) => {
                [x, y].into_iter().for_each(|x| fact(0, &[(x, 1), (t, -1)]))
            }
            (Binary::Max, true, _) => [x, y].into_iter().for_each(|x| fact(0, &[(t, 1), (x, -1)])),
            _ => {}
        }
        facts
    }
}
