//! Proves inequalities between integers, or finds a sufficient condition for them that can be tested earlier.
//!
//! A *goal* is a [polynomial](super::affine) that must be non-negative. The prover eliminates the goal's
//! atoms one at a time, newest first, as in Fourier-Motzkin elimination: it replaces the atom by its worst
//! case, which is an upper bound if the goal falls as the atom grows, and a lower bound if it rises. A bound
//! comes from a [fact](super::facts) about enclosing loops and conditions, from the atom's definition
//! (`x % n < n`, `min(a, b) <= a`), or from its interval.
//!
//! ```text
//! par thread %r < %rows {
//!   '1: for %c: u64 in 0..%cols step 1 {
//!     %1: u64 = mul %r, %cols
//!     %2: u64 = add %1, %c
//!     %3: bool = lt %2, %len
//!     check %3 else site0(%len, %2)
//!
//! len - r·cols - c - 1 >= 0       the goal, if the sizes are small enough for nothing to wrap
//! len - r·cols - cols >= 0        after eliminating c, by c <= cols - 1
//! len - rows·cols >= 0            after eliminating r, by r <= rows - 1
//! ```
//!
//! The search ends when interval arithmetic decides the goal, or when every remaining atom is one that the
//! caller can evaluate. [`at_most`] lets no atom remain, so it would fail here. [`sufficient`] can be told to
//! keep launch constants, and then returns the last line as a condition for the host to test. It can also
//! keep the values that are invariant in a loop, for a test ahead of that loop.
//!
//! # Soundness
//!
//! Each step replaces the goal by one that implies it, so any derived condition implies the original. Where
//! an atom has several bounds, any of them will do, and the results are joined by `or`. Where it has several
//! cases, such as the arms of a select, all must hold, and the results are joined by `and`. An operation that
//! may wrap is expanded only together with a proof that it does not wrap in the harmful direction.
//!
//! The prover is incomplete. When it runs out of rules or of steps it answers "false", which only means that
//! a check stays.

use super::affine::Poly;
use super::condition::Condition;
use super::facts::{Facts, Literal, comparison, literals};
use crate::builder::Builder;
use crate::ir::{Binary, Expr, Temp, Value};

/// The budget of steps for one proof. The budgets keep capture time linear.
const PROOF_STEPS: u32 = 64;
/// The budget of steps for the search for one literal's condition.
const SEARCH_STEPS: u32 = 400;

/// How many of the latest facts about one atom are tried.
const MOST_FACTS: usize = 6;

/// Returns whether `low + gap <= high` can be proved from the facts.
pub(crate) fn at_most(b: &Builder, facts: &mut Facts, low: Value, gap: i128, high: Value) -> bool {
    Prover { b, facts, steps: PROOF_STEPS, older_than: 0, in_digits: false, in_nonzero: false }
        .at_most(low, gap, high)
        .is_true()
}

/// Returns a condition that implies `cond` at this point, and that uses only values whose [age](Builder::age)
/// is below `older_than`.
///
/// With `older_than` 0 the result is true or false. With 1 it is a launch constant. With the age of a loop's
/// index it is invariant in that loop.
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
    /// The remaining budget.
    steps: u32,
    /// Atoms with a lower age are *kept*: they may stay in the result. With 0, none may.
    older_than: u32,
    /// Whether a dividend has been replaced by its quotient and remainder. Bounding those by the dividend
    /// would then go in a circle.
    in_digits: bool,
    /// Whether the current goal is the side condition for using a `!=` fact. It may not use such a fact
    /// itself.
    in_nonzero: bool,
}

impl Prover<'_> {
    /// Returns whether `value` is old enough to appear in the result.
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

    /// Returns whether `goal` can be proved outright, with no atom kept, on a small budget of its own.
    fn proves(&mut self, goal: Option<Poly>) -> bool {
        let Prover { b, in_digits, in_nonzero, .. } = *self;
        Prover { b, facts: self.facts, steps: PROOF_STEPS / 4, older_than: 0, in_digits, in_nonzero }
            .solve(goal)
            .is_true()
    }

    /// Returns a condition on kept atoms that implies `goal >= 0`. A goal of `None` is one that grew too
    /// large, and gives false.
    fn solve(&mut self, goal: Option<Poly>) -> Condition {
        let (b, Some(goal)) = (self.b, goal) else { return Condition::FALSE };
        let (least, greatest) = goal.interval(b);
        if least >= 0 {
            return Condition::TRUE;
        }
        let Some(atom) = goal.newest(b).filter(|_| greatest >= 0 && self.steps > 0) else {
            return Condition::FALSE;
        };
        // A step on a long goal is slow and seldom succeeds, so it costs more of the budget.
        self.steps = self.steps.saturating_sub(1 + goal.terms().count().pow(2) as u32 / 32);
        if self.is_kept(atom.into()) {
            return if self.proves(Some(goal.clone())) {
                Condition::TRUE
            } else {
                Condition::NonNegative(goal)
            };
        }
        let covers = |fact: &Poly| {
            fact.atoms().any(|other| other == atom)
                && goal.clone().minus(fact).is_some_and(|margin| margin.interval(b).0 >= 0)
        };
        if b.is_launch_constant(atom.into()) && self.facts.of_launch().take(4 * MOST_FACTS).any(covers) {
            return Condition::TRUE;
        }
        // The atom can be replaced by a bound only if the goal is monotonic in it, whatever the other atoms
        // are.
        match goal.split(atom).map(|(coefficient, _)| coefficient.interval(b)) {
            Some((0.., _)) => self.eliminate(&goal, atom, false),
            Some((_, ..=0)) => self.eliminate(&goal, atom, true),
            _ => Condition::FALSE,
        }
    }

    /// Eliminates `atom` from `goal` by trying each of its upper bounds if `above`, and otherwise each of its
    /// lower bounds. Returns the disjunction of the results.
    fn eliminate(&mut self, goal: &Poly, atom: Temp, above: bool) -> Condition {
        let (b, mut found) = (self.b, Condition::FALSE);
        let facts: Vec<Poly> = self.facts.about(atom).take(MOST_FACTS).cloned().collect();
        for fact in facts {
            found = found.or(b, self.solve(eliminate_with_fact(goal, atom, above, &fact)));
            if found.is_true() {
                return found;
            }
        }
        found = self.by_nonzero(goal, atom, above, found);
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
        self.by_interval(goal, atom, above, found)
    }

    /// Adds to the alternatives in `found` those from facts of the form `x != y`. For example, `row != last`
    /// bounds the row by `last - 1`, on the side condition that `row <= last`.
    fn by_nonzero(&mut self, goal: &Poly, atom: Temp, above: bool, mut found: Condition) -> Condition {
        let b = self.b;
        let nonzero: Vec<Poly> =
            self.facts.nonzero(atom).take(if self.in_nonzero { 0 } else { 2 }).cloned().collect();
        for side in
            nonzero.iter().flat_map(|difference| [1, -1].map(|sign| difference.scaled(sign))).flatten()
        {
            let rest = self.solve(
                side.clone().offset(-1).and_then(|fact| eliminate_with_fact(goal, atom, above, &fact)),
            );
            if !rest.is_false() {
                self.in_nonzero = true;
                found = found.or(b, rest.and(b, self.solve(Some(side))));
                self.in_nonzero = false;
            }
        }
        found
    }

    /// Adds to the alternatives in `found` the one from the end of the atom's own interval.
    ///
    /// That end is seldom reached, so a condition that allows for it would be false for ordinary launches,
    /// and it is used only for an outright proof. The exceptions are the ends of a mask or a table, and zero
    /// as the least value of an expression.
    fn by_interval(&mut self, goal: &Poly, atom: Temp, above: bool, found: Condition) -> Condition {
        let (b, def) = (self.b, self.b.def(atom.into()));
        let (bounds, is_opaque) = (b.bounds(atom.into()), def.is_none());
        let goal = goal.substituted(atom, &Poly::constant(if above { bounds.high } else { bounds.low }));
        let reached = matches!(def, Some(Expr::Binary(Binary::And, _, Value::Const(_)) | Expr::Lookup(..)))
            || !above && !is_opaque && bounds.low == 0;
        match self.older_than == 0 || reached {
            true => found.or(b, self.solve(goal)),
            false if self.proves(goal) => Condition::TRUE,
            false => found,
        }
    }

    /// Solves `goal` with `value` substituted for `atom`.
    fn with(&mut self, goal: &Poly, atom: Temp, value: Value) -> Condition {
        self.solve(goal.substituted(atom, &Poly::exact(self.b, value)))
    }

    /// Solves one case of a case split, in which `atom` equals `value` and `assume` adds the case's facts.
    fn case(&mut self, goal: &Poly, atom: Temp, value: Value, assume: impl FnOnce(&mut Facts)) -> Condition {
        let count = self.facts.count();
        assume(self.facts);
        let found = self.with(goal, atom, value);
        self.facts.forget_since(count);
        found
    }

    /// Eliminates `atom` with the bounds that follow from `def`, the expression that defines it.
    fn by_definition(&mut self, goal: &Poly, atom: Temp, def: Expr, above: bool) -> Condition {
        if self.steps == 0 {
            return Condition::FALSE;
        }
        let b = self.b;
        let non_negative = |x: Value, y: Value| b.bounds(x).low >= 0 && b.bounds(y).low >= 0;
        match def {
            _ if let Some(unwrapped) = Poly::unwrapped(b, atom) => {
                self.by_wrapping(goal, atom, above, unwrapped)
            }
            Expr::Select(cond, x, y) => self.by_select(goal, atom, cond, [x, y]),
            // Each operand is an upper bound of a minimum, and a lower bound of a maximum.
            Expr::Binary(op @ (Binary::Min | Binary::Max), x, y) if (op == Binary::Min) == above => {
                self.either(goal, atom, [x, y])
            }
            // In the other direction, split on which operand is the result.
            Expr::Binary(op @ (Binary::Min | Binary::Max), x, y) => {
                [(x, y), (y, x)].into_iter().fold(Condition::TRUE, |all, (chosen, other)| {
                    if all.is_false() {
                        return all;
                    }
                    let (low, high) = if op == Binary::Min { (chosen, other) } else { (other, chosen) };
                    all.and(b, self.case(goal, atom, chosen, |facts| facts.learn(b, low, 0, high)))
                })
            }
            Expr::Binary(Binary::And, x, y) if above && non_negative(x, y) => self.either(goal, atom, [y, x]),
            Expr::Binary(Binary::Rem, x, n) if above && non_negative(x, n) => {
                self.by_remainder(goal, atom, x, n)
            }
            Expr::Binary(op @ (Binary::Div | Binary::Shr), x, y) if non_negative(x, y) && !self.in_digits => {
                self.by_quotient(goal, atom, above, op, [x, y])
            }
            _ => Condition::FALSE,
        }
    }

    /// Eliminates an atom that is a sum, product or cast which may wrap. `unwrapped` is its result without
    /// wrapping.
    ///
    /// Wrapping adds a multiple of 2^bits. So the atom is at most the unwrapped result if that is not below
    /// the type's range, and at least the unwrapped result if that is not above the range. That side
    /// condition is solved too.
    fn by_wrapping(&mut self, goal: &Poly, atom: Temp, above: bool, unwrapped: Poly) -> Condition {
        let b = self.b;
        // Facts mention the operands as they stand, so try one level first. Expanding all levels may let
        // terms cancel.
        let whole = Poly::modular(b, atom.into());
        let is_small = |part: Temp| part != atom && b.bounds(part.into()).high < 1 << 40;
        let whole = Some(whole).filter(|whole| *whole != unwrapped && whole.atoms().all(is_small));
        let (least, greatest) = atom.ty.limits();
        [unwrapped].into_iter().chain(whole).fold(Condition::FALSE, |any, result| {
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

    /// Eliminates `atom = select cond, x, y`. For each arm, the goal must hold or the arm must not be taken.
    fn by_select(&mut self, goal: &Poly, atom: Temp, cond: Value, [x, y]: [Value; 2]) -> Condition {
        let b = self.b;
        [(x, true), (y, false)].into_iter().fold(Condition::TRUE, |all, (arm, holds)| {
            if all.is_false() {
                return all;
            }
            let skipped = if self.is_kept(cond) { Condition::Is(cond, !holds) } else { Condition::FALSE };
            let in_arm = self.case(goal, atom, arm, |facts| facts.learn_condition(b, cond, holds));
            all.and(b, in_arm.or(b, skipped))
        })
    }

    /// Eliminates `atom = x % n` by one of its upper bounds: `n - 1` if `n` is positive, or else `x`.
    fn by_remainder(&mut self, goal: &Poly, atom: Temp, x: Value, n: Value) -> Condition {
        let b = self.b;
        let last = Poly::exact(b, n).offset(-1);
        let below_divisor = match self.solve(last.as_ref().and_then(|last| goal.substituted(atom, last))) {
            found if found.is_false() => found,
            found => found.and(b, self.solve(last)),
        };
        if below_divisor.is_true() || self.in_digits {
            return below_divisor;
        }
        below_divisor.or(b, self.with(goal, atom, x))
    }

    /// Eliminates `atom = x / y` or `atom = x >> y`. For a constant divisor `d` it uses
    /// `0 <= x - d·atom <= d - 1`, and otherwise only `atom <= x`.
    fn by_quotient(
        &mut self,
        goal: &Poly,
        atom: Temp,
        above: bool,
        op: Binary,
        [x, y]: [Value; 2],
    ) -> Condition {
        let b = self.b;
        let divisor = match (op, y.known()) {
            (Binary::Div, Some(divisor @ 1..)) => i128::from(divisor),
            (Binary::Shr, Some(count)) => 1 << (count as u32 % x.ty().bits()),
            _ if above && self.proves(goal.substituted(atom, &Poly::exact(b, x))) => return Condition::TRUE,
            _ => return Condition::FALSE,
        };
        let remainder = Poly::exact(b, x).plus(-divisor, &Poly::atom(atom));
        let fact = remainder
            .and_then(|rest| if above { Some(rest) } else { Poly::constant(divisor - 1).minus(&rest) });
        self.solve(fact.and_then(|fact| eliminate_with_fact(goal, atom, above, &fact)))
    }

    /// Eliminates `atom`, for which each of two values is a valid bound. It is enough that one of them works.
    fn either(&mut self, goal: &Poly, atom: Temp, [first, second]: [Value; 2]) -> Condition {
        match self.with(goal, atom, first) {
            found if found.is_true() => found,
            found => found.or(self.b, self.with(goal, atom, second)),
        }
    }
}

/// Eliminates `atom` from `goal` using `fact` (one Fourier-Motzkin step), and returns a goal that implies the
/// original.
///
/// Returns `None` unless the fact has a constant coefficient for `atom`, and bounds it from the side that
/// `above` asks for.
fn eliminate_with_fact(goal: &Poly, atom: Temp, above: bool, fact: &Poly) -> Option<Poly> {
    let (mine, theirs) = (goal.split(atom)?.0, fact.split(atom)?.0.known()?);
    if theirs == 0 || (theirs < 0) != above {
        return None;
    }
    let multiple = mine.scaled(theirs.signum())?.times(fact)?;
    // The goal `g` is an integer, so `k·g >= 0` already follows from `k·g + k - 1 >= 0`.
    goal.scaled(theirs.checked_abs()?)?.minus(&multiple)?.offset(theirs.abs() - 1)
}
