//! The `prove` and `hoist_checks` passes: bounds-check elimination, which applies to every other kind of
//! check too.
//!
//! Both passes are one walk. It collects [facts](Facts) from the loops and conditions that enclose each
//! statement, and asks the [prover](crate::analysis::prove) about each comparison and check. When a check
//! goes, so does the guard of the access that it protected.
//!
//! # `prove`
//!
//! [`prove`] runs once, for all versions. It removes a check that the facts imply. Here `i - 1 < len` follows
//! from `0 < i < len`:
//!
//! ```text
//! // before                            // after
//! par thread %i < %len {               par thread %i < %len {
//!   %1: bool = lt 0, %i                  %1: bool = lt 0, %i
//!   %2: u64 = add %i, -1                 %2: u64 = add %i, -1
//!   %3: bool = lt %2, %len               %x: u32 = load @xs[%2] if %1
//!   %4: bool = le %i, 0                }
//!   %5: bool = or %4, %3
//!   check %5 else site0(%len, %2)
//!   %6: bool = and %1, %3
//!   %x: u32 = load @xs[%2] if %6
//! }
//! ```
//!
//! It also [moves a check to the launch plan](launch) if the check is certain to run and the host can
//! evaluate it.
//!
//! # `hoist_checks`
//!
//! [`hoist`] runs for every version but a general one that has a faster one beside it. For each remaining
//! check it looks for a sufficient condition that can be tested further out, and tries the outermost place
//! first. In a version for small launches that place is the launch, and a condition on launch constants joins
//! the version's assumptions:
//!
//! ```text
//! // before                                   // after
//! par thread %r < %rows {                     par thread %r < %rows {
//!   '1: for %c: u64 in 0..%cols step 1 {        '1: for %c: u64 in 0..%cols step 1 {
//!     %1: u64 = mul %r, %cols                     %1: u64 = mul %r, %cols
//!     %2: u64 = add %1, %c                        %2: u64 = add %1, %c
//!     %3: bool = lt %2, %len                      %x: u32 = load @xs[%2]
//!     check %3 else site0(%len, %2)             }
//!     %x: u32 = load @xs[%2] if %3            }
//!   }                                         //  %3: u64 = mul %rows, %cols
//! }                                           //  %required: bool = le %3, %len
//! ```
//!
//! Otherwise a loop-invariant condition is tested ahead of the loop, which is [duplicated](loops). That
//! module also defers the checks on loaded data, which have no such condition.
//!
//! # Soundness
//!
//! A check is removed only if it cannot fail, given the facts and any hoisted condition. A hoisted condition
//! is sufficient but not necessary, so a false one is never an error: the general version or the loop's other
//! copy runs, and still has the check. A panic is thus reported at the same line with the same values.
//!
//! A check that stays gives no fact, since a thread runs on after failing it.

mod digits;
mod launch;
mod loops;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::condition::Condition;
use crate::analysis::facts::{Facts, Literal, comparison, literals};
use crate::analysis::passed::{PassedChecks, implication};
use crate::analysis::prove::{at_most, sufficient};
use crate::builder::{Builder, Rewrite};
use crate::ir::{Binary, Block, Expr, Label, Level, Op, Stmt, Temp, Type, Value, can_leave};
use crate::passes::Context;
use crate::plan::Planner;

/// A check is not hoisted past more conditions than this. The limit keeps capture time linear.
const MOST_HYPOTHESES: usize = 64;

/// Runs the `prove` pass.
pub(in crate::passes) fn prove(cx: &mut Context, body: Block) -> Block {
    Ranges::new(&mut cx.b, Some(&mut cx.planner), false).run(&body)
}

/// Runs the `hoist_checks` pass.
pub(in crate::passes) fn hoist(cx: &mut Context, body: Block) -> Block {
    let mut pass = Ranges::new(&mut cx.b, None, cx.small);
    pass.digits.survey(&body);
    // The launch is the outermost target. Its condition may use only launch constants, whose age is below 1.
    pass.targets.extend(cx.small.then(|| HoistTarget::new(1, 0, false)));
    let body = pass.run(&body);
    if let Some(HoistTarget { condition, .. }) = pass.targets.pop() {
        let mut holds = Value::TRUE;
        cx.b.block(|b| holds = condition.emit(b));
        cx.b.require(holds);
    }
    body
}

struct Ranges<'a> {
    b: &'a mut Builder,
    /// The plan, which takes the checks that move to the launch. It is `Some` in `prove` and `None` in
    /// `hoist_checks`.
    planner: Option<&'a mut Planner>,
    /// Whether this is the version for small launches.
    small: bool,
    level: Level,
    facts: Facts,
    passed: PassedChecks,
    digits: digits::Digits,
    /// The conditions under which the current point is certain to be reached, unless a `Break` in `left`
    /// skips it. Only the plan may combine them: the builder assumes here that they hold, and would fold them
    /// away.
    reached: Vec<Value>,
    /// The enclosing labels to which an earlier `Break` may have jumped.
    left: FxHashSet<Label>,
    /// The first and last value of each enclosing loop index that has launch-constant bounds and is certain
    /// to take every value between them.
    indices: FxHashMap<Temp, [Value; 2]>,
    /// The conditions that must hold for the current point to be reached, the outermost first. `None` stands
    /// for an unknown one, such as not having left by a `Break`.
    hypotheses: Vec<Option<Literal>>,
    /// The places to which a check here could be hoisted, the outermost first.
    targets: Vec<HoistTarget>,
    /// Whether the walk is in the fallback copy of a versioned loop, whose inner loops are not versioned.
    in_fallback: bool,
}

/// A place to which checks can be hoisted: the launch, or the entry of an enclosing loop.
struct HoistTarget {
    /// The condition may use only values whose [age](Builder::age) is below this. For a loop it is 0 until
    /// the loop's new index exists.
    older_than: u32,
    /// How many of [`Ranges::hypotheses`] already hold at this place.
    hypotheses: usize,
    /// Whether this target accepts a *guess*: a condition that may well be false although no check would
    /// fail. See [`Ranges::hoist_to`].
    takes_guesses: bool,
    /// The conjunction of the conditions of all the checks that have been hoisted here.
    condition: Condition,
}

impl HoistTarget {
    fn new(older_than: u32, hypotheses: usize, takes_guesses: bool) -> HoistTarget {
        HoistTarget { older_than, hypotheses, takes_guesses, condition: Condition::TRUE }
    }
}

impl<'a> Ranges<'a> {
    fn new(b: &'a mut Builder, planner: Option<&'a mut Planner>, small: bool) -> Ranges<'a> {
        let (facts, passed, digits, left, indices, hypotheses, targets) = Default::default();
        let (level, reached) = (Level::Grid, Vec::new());
        let in_fallback = false;
        Ranges {
            b,
            planner,
            small,
            level,
            facts,
            passed,
            digits,
            reached,
            left,
            indices,
            hypotheses,
            targets,
            in_fallback,
        }
    }

    /// Runs `emit` for code that is reached if `cond` holds, and then forgets the facts that were added
    /// meanwhile.
    fn inside<R>(&mut self, cond: Value, emit: impl FnOnce(&mut Self) -> R) -> R {
        let (outer, facts, passed) = (self.reached.len(), self.facts.count(), self.passed.count());
        let hypotheses = self.hypotheses.len();
        self.reached.extend(Some(cond).filter(|&cond| cond != Value::TRUE));
        let result = emit(self);
        self.reached.truncate(outer);
        self.facts.forget_since(facts);
        self.passed.forget_since(passed);
        self.hypotheses.truncate(hypotheses);
        result
    }

    /// Adds `literals` as facts, and as hypotheses of the code that follows.
    fn suppose(&mut self, literals: Vec<Literal>) {
        for literal in literals {
            self.facts.learn_literal(self.b, literal);
            self.hypotheses.push(Some(literal));
        }
    }

    /// Simplifies a new comparison, `min` or logical operation with the facts. Returns `None` if they do not
    /// help.
    fn decide(&mut self, expr: Expr, depth: u32) -> Option<Value> {
        let Expr::Binary(op, x, y) = expr else { return None };
        // Simplify `y` in `x && y` assuming `x`, and in `x || y` assuming `!x`. A short `if` is recorded as
        // such guards.
        if matches!(op, Binary::And | Binary::Or) && x.ty() == Type::Bool && depth > 0 {
            let decided = |pass: &mut Self, part| {
                pass.b.def(part).and_then(|def| pass.decide(def, depth - 1)).unwrap_or(part)
            };
            let (x, facts) = (decided(self, x), self.facts.count());
            self.facts.learn_condition(self.b, x, op == Binary::And);
            let y = decided(self, y);
            self.facts.forget_since(facts);
            return Some(self.b.binary(op, x, y));
        }
        let mut proves = |low, gap, high| x.ty().is_int() && at_most(self.b, &mut self.facts, low, gap, high);
        match op {
            Binary::Lt if proves(x, 1, y) => Some(Value::TRUE),
            Binary::Lt if proves(y, 0, x) => Some(Value::FALSE),
            Binary::Le if proves(x, 0, y) => Some(Value::TRUE),
            Binary::Le if proves(y, 1, x) => Some(Value::FALSE),
            Binary::Ne if y.known() == Some(0) && proves(y, 1, x) => Some(Value::TRUE),
            Binary::Min if y.known().is_some() && proves(x, 0, y) => Some(x),
            _ => None,
        }
    }

    /// Tries to prove the check `ok`, or else to hoist it to some target. Returns whether the check can be
    /// removed.
    fn discharge(&mut self, ok: Value) -> bool {
        let (premises, asserted) = implication(self.b, ok);
        self.inside(Value::TRUE, |pass| {
            pass.suppose(pass.passed.needed(pass.b, premises));
            sufficient(pass.b, &mut pass.facts, asserted, 0).is_true()
                || asserted != Value::FALSE
                    && (0..pass.targets.len()).any(|target| pass.hoist_to(target, asserted))
        })
    }

    /// Tries to add a sufficient condition for `asserted` to the target at position `at`, and returns whether
    /// it did.
    ///
    /// The prover cannot use a hypothesis such as `i % 2 == 0`, or one about loaded data. If such a
    /// hypothesis stands between the target and the check, the condition is only a guess. It is still sound,
    /// but may be false in a launch where no check fails, and the slow code would then always run. So only
    /// the innermost target may take a guess, and only if it allows that.
    fn hoist_to(&mut self, at: usize, asserted: Value) -> bool {
        let (b, target) = (&*self.b, &self.targets[at]);
        let hypotheses = &self.hypotheses[target.hypotheses..];
        let is_kept = |value: Value| b.age(value) < target.older_than;
        let understood = |literal: Literal| {
            is_kept(literal.0)
                || comparison(b, literal).is_some_and(|(_, x, y)| {
                    [x, y].iter().all(|&side| self.digits.is_plain(b, side, target.older_than))
                })
        };
        let takes_guess = is_kept(asserted) || target.takes_guesses && at + 1 == self.targets.len();
        if hypotheses.len() > MOST_HYPOTHESES
            || !takes_guess && !hypotheses.iter().all(|it| it.is_some_and(understood))
        {
            return false;
        }
        let condition = sufficient(b, &mut self.facts, asserted, target.older_than);
        if condition.is_false() {
            return false;
        }
        // The check also cannot fail if it is not reached, so any hypothesis that the target can evaluate
        // gives an alternative.
        let kept = hypotheses.iter().flatten().filter(|literal| is_kept(literal.0));
        let condition = kept.fold(condition, |any, &(cond, holds)| any.or(b, Condition::Is(cond, !holds)));
        let all = &mut self.targets[at].condition;
        *all = std::mem::replace(all, Condition::TRUE).and(b, condition);
        true
    }

    /// Records that the check `ok` holds from here to the end of the current block.
    fn holds(&mut self, ok: Value) {
        self.facts.learn_condition(self.b, ok, true);
        self.passed.note(self.b, ok);
    }

    /// Adds the facts that hold after an `If`. If exactly one arm ends in a `Break`, the code after the `If`
    /// is reached only through the other.
    fn after_branch(&mut self, cond: Value, arms: [&Block; 2]) {
        let ends_in_break = |arm: &Block| matches!(arm.last(), Some(Stmt { op: Op::Break(_), .. }));
        let [first, second] = arms.map(ends_in_break);
        if first != second {
            let cond = self.b.renamed(cond);
            self.suppose(literals(self.b, cond, second));
        }
        if arms.into_iter().any(|arm| !ends_in_break(arm) && can_leave(arm)) {
            self.hypotheses.push(None);
        }
    }
}

impl Rewrite for Ranges<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn arm(&mut self, cond: Value, holds: Value, stmts: &[Stmt]) {
        let taken = if holds == Value::TRUE { cond } else { self.b.not(cond) };
        self.inside(taken, |pass| {
            // Both arms of a choice of layout do the same work, so the choice is no hypothesis.
            if !matches!(pass.b.def(cond), Some(Expr::Blocked(_))) {
                pass.suppose(literals(pass.b, cond, holds == Value::TRUE));
            }
            pass.b.assume(cond, holds);
            pass.stmts(stmts);
        });
    }

    fn iterations(&mut self, index: Temp, [start, end, step]: [Value; 3], stmts: &[Stmt]) {
        let leaves = can_leave(stmts);
        if self.b.is_launch_constant(start)
            && self.b.is_launch_constant(end)
            && step.known() == Some(1)
            && !leaves
        {
            self.indices.insert(index, [start, self.b.sub(end, step)]);
        }
        // If this loop has just become a target, its new index determines which values are invariant in it.
        if let Some(target) = self.targets.last_mut().filter(|target| target.older_than == 0) {
            target.older_than = self.b.age(index.into());
        }
        let entered = self.b.lt(start, end);
        self.inside(entered, |pass| {
            let mut end = end;
            // A `step_by` range is recorded with the end `if empty { 0 } else { count }`. Inside the loop it
            // is not empty.
            if let Some(Expr::Select(empty, zero, count)) = pass.b.def(end)
                && zero.known() == Some(0)
                && pass.b.bounds(start).low >= 0
            {
                pass.facts.learn_condition(pass.b, empty, false);
                end = count;
            }
            pass.facts.learn(pass.b, start, 1, end);
            pass.facts.learn(pass.b, start, 0, index.into());
            pass.facts.learn(pass.b, index.into(), 1, end);
            pass.digits.counts(index, end);
            pass.hypotheses.extend(leaves.then_some(None));
            pass.stmts(stmts);
        });
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::Let(temp, Expr::Binary(op @ (Binary::Div | Binary::Rem), x, n)) if x.ty().is_int() => {
                let value = self.digits.divide(self.b, &mut self.facts, op, x, n);
                self.b.bind(temp, value);
            }
            Op::Let(temp, expr) => {
                let expr = expr.map(|operand| self.b.renamed(operand));
                let value = self.decide(expr, 3).unwrap_or_else(|| self.b.expr(expr));
                self.b.bind(temp, value);
            }
            Op::Check { ok, site, details } => {
                let (ok, details) = (self.b.renamed(ok), details.map(|detail| self.b.renamed(detail)));
                if ok == Value::TRUE || self.move_to_launch(ok, site, details).is_some() {
                    return;
                }
                if self.discharge(ok) { self.holds(ok) } else { self.copy(stmt) }
            }
            Op::Break(label) => {
                self.left.insert(label);
                self.copy(stmt);
            }
            Op::If { cond, ref then, ref otherwise } => {
                self.copy(stmt);
                self.after_branch(cond, [then, otherwise]);
            }
            ref op if op.is_structured() => {
                let outer = self.level;
                let versions = self.may_version(op);
                self.level = match *op {
                    Op::Par { level, .. } => level,
                    Op::Lanes { .. } => Level::Thread,
                    _ => outer,
                };
                self.inside(Value::TRUE, |pass| if versions { pass.version(stmt) } else { pass.copy(stmt) });
                self.level = outer;
                self.left.retain(|&label| Some(label) != op.label());
                self.hypotheses.extend(can_leave(std::slice::from_ref(stmt)).then_some(None));
            }
            Op::Pick { .. } | Op::Put { .. } => self.copy(stmt),
            ref op => {
                let mut op = self.b.renamed_op(op);
                self.passed.unguard(self.b, &mut op);
                self.b.push(op);
            }
        }
    }
}
