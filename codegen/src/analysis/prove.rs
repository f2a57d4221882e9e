//! Proves inequalities between integers, or finds a condition on older values under which they hold.
//!
//! A goal is a polynomial that must not be negative. The prover eliminates its newest atom with a fact, as in one step
//! of Fourier-Motzkin elimination, or with the atom's definition, and goes on with what is left. It stops when intervals
//! settle the goal, or when only atoms are left that the caller can evaluate.
//!
//! For `a[r * k + i]` inside `for i in 0..k`, with `r < m`:
//!
//! ```text
//! len - r·k - i - 1 >= 0     the goal
//! len - r·k - k >= 0         by i <= k - 1
//! len - m·k >= 0             by r <= m - 1, which the host can test before the launch
//! ```

use super::affine::Poly;
use super::condition::Condition;
use super::facts::{Facts, Literal, comparison, literals};
use crate::builder::Builder;
use crate::ir::{Binary, Expr, Temp, Value};

/// How many goals one proof and one search for a condition may try, which keeps capture time linear.
const PROOF_STEPS: u32 = 64;
const SEARCH_STEPS: u32 = 400;

/// How many of the latest facts about one atom are tried.
const MOST_FACTS: usize = 6;

/// Whether `low + gap <= high` follows from the facts.
pub(crate) fn at_most(b: &Builder, facts: &mut Facts, low: Value, gap: i128, high: Value) -> bool {
    Prover { b, facts, steps: PROOF_STEPS, older_than: 0, in_digits: false, in_nonzero: false }
        .at_most(low, gap, high)
        .is_true()
}

/// A condition on values whose [age](Builder::age) is below `older_than`, under which `cond` is true here.
pub(crate) fn sufficient(b: &Builder, facts: &mut Facts, cond: Value, older_than: u32) -> Condition {
    let mut prover = Prover { b, facts, steps: 0, older_than, in_digits: false, in_nonzero: false };
    literals(b, cond, true).into_iter().fold(Condition::TRUE, |all, literal| {
        prover.steps = SEARCH_STEPS;
        all.and(b, prover.literal(literal))
    })
}

struct Prover<'a> {
    b: &'a Builder,
    facts: &'a mut Facts,
    steps: u32,
    /// Atoms of a lower age may stay in the result. With 0 none may, and the result is true or false.
    older_than: u32,
    /// Whether a dividend has been replaced by its digits, which must then not lead back to it.
    in_digits: bool,
    /// Whether the goal is the premise of a fact that came from `!=`, which must then not use such a fact itself.
    in_nonzero: bool,
}

impl Prover<'_> {
    fn is_kept(&self, value: Value) -> bool {
        self.b.age(value) < self.older_than
    }

    fn literal(&mut self, literal: Literal) -> Condition {
        match comparison(self.b, literal) {
            _ if self.is_kept(literal.0) => Condition::Is(literal.0, literal.1),
            Some((Binary::Lt, x, y)) => self.at_most(x, 1, y),
            Some((Binary::Le, x, y)) => self.at_most(x, 0, y),
            Some((Binary::Ne, x, y)) if y.known() == Some(0) => self.at_most(y, 1, x),
            _ => Condition::FALSE,
        }
    }

    fn at_most(&mut self, low: Value, gap: i128, high: Value) -> Condition {
        self.solve(Poly::slack(self.b, low, gap, high))
    }

    /// Tries `goal` as a proof, with no atom allowed to stay.
    fn proves(&mut self, goal: Option<Poly>) -> bool {
        let Prover { b, in_digits, in_nonzero, .. } = *self;
        Prover { b, facts: self.facts, steps: PROOF_STEPS / 4, older_than: 0, in_digits, in_nonzero }
            .solve(goal)
            .is_true()
    }

    fn solve(&mut self, goal: Option<Poly>) -> Condition {
        let (b, Some(goal)) = (self.b, goal) else { return Condition::FALSE };
        let (least, greatest) = goal.interval(b);
        if least >= 0 {
            return Condition::TRUE;
        }
        let Some(atom) = goal.newest(b).filter(|_| greatest >= 0 && self.steps > 0) else {
            return Condition::FALSE;
        };
        // A step on a long goal is slow, and seldom leads anywhere.
        self.steps = self.steps.saturating_sub(1 + goal.terms().count().pow(2) as u32 / 32);
        if self.is_kept(atom.into()) {
            return if self.proves(Some(goal.clone())) { Condition::TRUE } else { Condition::Natural(goal) };
        }
        let covers = |fact: &Poly| {
            fact.atoms().any(|other| other == atom)
                && goal.clone().minus(fact).is_some_and(|margin| margin.interval(b).0 >= 0)
        };
        if b.is_launch_constant(atom.into()) && self.facts.of_launch().take(4 * MOST_FACTS).any(covers) {
            return Condition::TRUE;
        }
        // The goal must rise or fall with the atom, whatever the other atoms are.
        match goal.split(atom).map(|(coefficient, _)| coefficient.interval(b)) {
            Some((0.., _)) => self.eliminate(&goal, atom, false),
            Some((_, ..=0)) => self.eliminate(&goal, atom, true),
            _ => Condition::FALSE,
        }
    }

    /// Replaces `atom` by each bound that is known of it, from `above` or else from below.
    fn eliminate(&mut self, goal: &Poly, atom: Temp, above: bool) -> Condition {
        let (b, mut found) = (self.b, Condition::FALSE);
        let facts: Vec<Poly> = self.facts.about(atom).take(MOST_FACTS).cloned().collect();
        for fact in facts {
            found = found.or(b, self.solve(cancelled(goal, atom, above, &fact)));
            if found.is_true() {
                return found;
            }
        }
        // `row != last` bounds the row by `last - 1`, provided that it is at most `last`.
        let nonzero: Vec<Poly> =
            self.facts.nonzero(atom).take(if self.in_nonzero { 0 } else { 2 }).cloned().collect();
        for side in
            nonzero.iter().flat_map(|difference| [1, -1].map(|sign| difference.scaled(sign))).flatten()
        {
            let rest =
                self.solve(side.clone().offset(-1).and_then(|fact| cancelled(goal, atom, above, &fact)));
            if !rest.is_false() {
                self.in_nonzero = true;
                found = found.or(b, rest.and(b, self.solve(Some(side))));
                self.in_nonzero = false;
            }
        }
        let def = b.def(atom.into());
        found = found.or(b, def.map_or(Condition::FALSE, |def| self.by_definition(goal, atom, def, above)));
        if !found.is_true()
            && let Some(digits) = self.facts.digits_of(atom)
        {
            let (goal, outer) =
                (goal.substituted(atom, digits), std::mem::replace(&mut self.in_digits, true));
            found = found.or(b, self.solve(goal));
            self.in_digits = outer;
        }
        if found.is_true() {
            return found;
        }
        // The end of an interval is seldom reached, and a condition that allows for it would fail for ordinary launches.
        // The exceptions are zero, for what is no datum, and the ends of a mask or a table.
        let (bounds, is_datum) = (b.bounds(atom.into()), def.is_none());
        let goal = goal.substituted(atom, &Poly::constant(if above { bounds.high } else { bounds.low }));
        let reached = matches!(def, Some(Expr::Binary(Binary::And, _, Value::Const(_)) | Expr::Lookup(..)))
            || !above && !is_datum && bounds.low == 0;
        match self.older_than == 0 || reached {
            true => found.or(b, self.solve(goal)),
            false if self.proves(goal) => Condition::TRUE,
            false => found,
        }
    }

    fn with(&mut self, goal: &Poly, atom: Temp, value: Value) -> Condition {
        self.solve(goal.substituted(atom, &Poly::exact(self.b, value)))
    }

    /// The goal for an atom that is `value` if `assume` can be learnt.
    fn case(&mut self, goal: &Poly, atom: Temp, value: Value, assume: impl FnOnce(&mut Facts)) -> Condition {
        let count = self.facts.count();
        assume(self.facts);
        let found = self.with(goal, atom, value);
        self.facts.forget_since(count);
        found
    }

    fn by_definition(&mut self, goal: &Poly, atom: Temp, def: Expr, above: bool) -> Condition {
        if self.steps == 0 {
            return Condition::FALSE;
        }
        let b = self.b;
        let natural = |value: Value| b.bounds(value).low >= 0;
        match def {
            // Wrapping adds a multiple of 2^bits. So the atom is at most the true result if that is not below the type's
            // range, and at least the true result if that is not above it.
            _ if let Some(one_level) = Poly::unwrapped(b, atom) => {
                // Facts speak of the operands as they stand. But opening everything lets small atoms cancel.
                let whole = Poly::modular(b, atom.into());
                let is_small = |part: Temp| part != atom && b.bounds(part.into()).high < 1 << 40;
                let whole = Some(whole).filter(|whole| *whole != one_level && whole.atoms().all(is_small));
                let (least, greatest) = atom.ty.limits();
                [one_level].into_iter().chain(whole).fold(Condition::FALSE, |any, result| {
                    let in_range = match above {
                        true => result.clone().offset(-least),
                        false => Poly::constant(greatest).minus(&result),
                    };
                    match (!any.is_true()).then(|| self.solve(goal.substituted(atom, &result))) {
                        Some(found) if !found.is_false() => any.or(b, found.and(b, self.solve(in_range))),
                        _ => any,
                    }
                })
            }
            Expr::Select(cond, x, y) => {
                [(x, true), (y, false)].into_iter().fold(Condition::TRUE, |all, (arm, holds)| {
                    if all.is_false() {
                        return all;
                    }
                    let skipped =
                        if self.is_kept(cond) { Condition::Is(cond, !holds) } else { Condition::FALSE };
                    all.and(
                        b,
                        self.case(goal, atom, arm, |facts| facts.learn_condition(b, cond, holds))
                            .or(b, skipped),
                    )
                })
            }
            Expr::Binary(op @ (Binary::Min | Binary::Max), x, y) if (op == Binary::Min) == above => {
                self.either(goal, atom, [x, y])
            }
            Expr::Binary(op @ (Binary::Min | Binary::Max), x, y) => {
                [(x, y), (y, x)].into_iter().fold(Condition::TRUE, |all, (chosen, other)| {
                    if all.is_false() {
                        return all;
                    }
                    let (low, high) = if op == Binary::Min { (chosen, other) } else { (other, chosen) };
                    all.and(b, self.case(goal, atom, chosen, |facts| facts.learn(b, low, 0, high)))
                })
            }
            Expr::Binary(Binary::And, x, y) if above && natural(x) && natural(y) => {
                self.either(goal, atom, [y, x])
            }
            Expr::Binary(Binary::Rem, x, n) if above && natural(x) && natural(n) => {
                let last = Poly::exact(b, n).offset(-1);
                let below_divisor =
                    match self.solve(last.as_ref().and_then(|last| goal.substituted(atom, last))) {
                        found if found.is_false() => found,
                        found => found.and(b, self.solve(last)),
                    };
                if below_divisor.is_true() || self.in_digits {
                    return below_divisor;
                }
                below_divisor.or(b, self.with(goal, atom, x))
            }
            Expr::Binary(op @ (Binary::Div | Binary::Shr), x, y)
                if natural(x) && natural(y) && !self.in_digits =>
            {
                let divisor = match (op, y.known()) {
                    (Binary::Div, Some(divisor @ 1..)) => i128::from(divisor),
                    (Binary::Shr, Some(count)) => 1 << (count as u32 % x.ty().bits()),
                    _ if above && self.proves(goal.substituted(atom, &Poly::exact(b, x))) => {
                        return Condition::TRUE;
                    }
                    _ => return Condition::FALSE,
                };
                let remainder = Poly::exact(b, x).plus(-divisor, &Poly::atom(atom));
                let fact = remainder.and_then(|rest| {
                    if above { Some(rest) } else { Poly::constant(divisor - 1).minus(&rest) }
                });
                self.solve(fact.and_then(|fact| cancelled(goal, atom, above, &fact)))
            }
            _ => Condition::FALSE,
        }
    }

    /// The goal for an atom that both values bound.
    fn either(&mut self, goal: &Poly, atom: Temp, [first, second]: [Value; 2]) -> Condition {
        match self.with(goal, atom, first) {
            found if found.is_true() => found,
            found => found.or(self.b, self.with(goal, atom, second)),
        }
    }
}

/// A goal without `atom` that implies `goal`, given a `fact` that bounds the atom from `above` or else from below.
fn cancelled(goal: &Poly, atom: Temp, above: bool, fact: &Poly) -> Option<Poly> {
    let (mine, theirs) = (goal.split(atom)?.0, fact.split(atom)?.0.known()?);
    if theirs == 0 || (theirs < 0) != above {
        return None;
    }
    let multiple = mine.scaled(theirs.signum())?.times(fact)?;
    // The goal is a whole number, so it is enough that its multiple exceeds minus the multiplier.
    goal.scaled(theirs.checked_abs()?)?.minus(&multiple)?.offset(theirs.abs() - 1)
}
