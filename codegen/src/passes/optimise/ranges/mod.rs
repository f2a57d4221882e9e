//! Removes checks. Each is proved, or moved to the launch, or hoisted into the condition of a faster version, or kept.
//!
//! The walk learns facts from the conditions and loops around each statement, and gives them to the
//! [prover](crate::analysis::prove). The pass runs twice:
//!
//! - [`prove`] serves all versions. A check that is certain to run, and that the host can evaluate, refuses the launch.
//! - [`hoist`] finds a condition under which a check cannot fail. If that is constant for the launch, the version requires
//!   it. If it is invariant in a loop, the loop is [versioned](loops). Where the condition is false, a copy with the check
//!   runs, so a panic is still reported as it would have been.
//!
//! ```text
//! for i in 0..k {                 if start + k <= len {
//!   check start + i < len           for i in 0..k { load xs[start + i] }
//!   load xs[start + i] if ..      } else {
//! }                                 for i in 0..k { check ..; load .. }
//!                                 }
//! ```

mod digits;
mod launch;
mod loops;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::condition::Condition;
use crate::analysis::facts::{Facts, Literal, comparison, literals};
use crate::analysis::passed::{Passed, implication};
use crate::analysis::prove::{at_most, sufficient};
use crate::builder::{Builder, Rewrite};
use crate::ir::{Binary, Block, Expr, Label, Level, Op, Stmt, Temp, Type, Value, can_leave};
use crate::passes::Context;
use crate::plan::Planner;

/// With more conditions than this around a check, it is not hoisted past them. That keeps capture time linear.
const MOST_HYPOTHESES: usize = 64;

pub(in crate::passes) fn prove(cx: &mut Context, body: Block) -> Block {
    Ranges::new(&mut cx.b, Some(&mut cx.planner), false).run(&body)
}

pub(in crate::passes) fn hoist(cx: &mut Context, body: Block) -> Block {
    let mut pass = Ranges::new(&mut cx.b, None, cx.small);
    pass.digits.survey(&body);
    pass.targets.extend(cx.small.then(|| Target::new(1, 0, false)));
    let body = pass.run(&body);
    if let Some(Target { condition, .. }) = pass.targets.pop() {
        let mut holds = Value::TRUE;
        cx.b.block(|b| holds = condition.emit(b));
        cx.b.require(holds);
    }
    body
}

struct Ranges<'a> {
    b: &'a mut Builder,
    /// Takes the checks that move to the launch. Only the first run has it.
    planner: Option<&'a mut Planner>,
    /// Whether this is the version for small launches.
    small: bool,
    level: Level,
    facts: Facts,
    passed: Passed,
    digits: digits::Digits,
    /// The conditions under which this point is certain to be reached, unless something in `left` skips it. Only the plan
    /// may combine them: in here the builder assumes that they hold, and would fold them away.
    reached: Vec<Value>,
    /// The enclosing labels that an earlier `Break` may have gone to.
    left: FxHashSet<Label>,
    /// The first and last value of each enclosing index that is certain to take them all.
    indices: FxHashMap<Temp, [Value; 2]>,
    /// What must be true for this point to be reached. `None` stands for something that is not understood.
    hypotheses: Vec<Option<Literal>>,
    /// Where checks can be hoisted to, the outermost first.
    targets: Vec<Target>,
    /// Whether this is the copy of a loop that keeps its checks.
    in_fallback: bool,
}

/// The launch or a loop, with the condition under which its hoisted checks hold.
struct Target {
    /// The condition may use values below this [age](Builder::age).
    older_than: u32,
    /// How many of the hypotheses lie outside it.
    hypotheses: usize,
    /// Whether it is worth testing a condition that may be false although no check would fail.
    takes_guesses: bool,
    condition: Condition,
}

impl Target {
    fn new(older_than: u32, hypotheses: usize, takes_guesses: bool) -> Target {
        Target { older_than, hypotheses, takes_guesses, condition: Condition::TRUE }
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

    /// Runs `emit` for code that is reached if `cond`, and then forgets what it learnt.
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

    fn suppose(&mut self, literals: Vec<Literal>) {
        for literal in literals {
            self.facts.learn_literal(self.b, literal);
            self.hypotheses.push(Some(literal));
        }
    }

    /// What the facts make of an expression.
    fn decide(&mut self, expr: Expr, depth: u32) -> Option<Value> {
        let Expr::Binary(op, x, y) = expr else { return None };
        // Simplify `y` in `x && y` assuming `x`, and in `x || y` assuming `!x`. A short `if` is recorded as such guards.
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

    /// Proves a check or hoists it to some target, and says whether it did.
    fn settle(&mut self, ok: Value) -> bool {
        let (premises, asserted) = implication(self.b, ok);
        self.inside(Value::TRUE, |pass| {
            pass.suppose(pass.passed.needed(pass.b, premises));
            sufficient(pass.b, &mut pass.facts, asserted, 0).is_true()
                || asserted != Value::FALSE
                    && (0..pass.targets.len()).any(|target| pass.hoist_to(target, asserted))
        })
    }

    /// Adds to a target's condition what makes `asserted` true.
    ///
    /// The prover takes no account of a hypothesis such as `i % 2 == 0`, or of one on data. Its condition is then only a
    /// guess: it may be false for a launch in which no check fails, and the slower code would always run.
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
        let kept = hypotheses.iter().flatten().filter(|literal| is_kept(literal.0));
        let condition = kept.fold(condition, |any, &(cond, holds)| any.or(b, Condition::Is(cond, !holds)));
        let all = &mut self.targets[at].condition;
        *all = std::mem::replace(all, Condition::TRUE).and(b, condition);
        true
    }

    /// From here on a check is known to hold.
    fn holds(&mut self, ok: Value) {
        self.facts.learn_condition(self.b, ok, true);
        self.passed.note(self.b, ok);
    }

    /// Learns from an `If` that has just been copied what is true of the threads that get past it.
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
            // Both arms of a choice of layout do the same work.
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
        // The loop that is being versioned learns here what is invariant in it.
        if let Some(target) = self.targets.last_mut().filter(|target| target.older_than == 0) {
            target.older_than = self.b.age(index.into());
        }
        let entered = self.b.lt(start, end);
        self.inside(entered, |pass| {
            let mut end = end;
            // A range with a step ends at `if empty { 0 } else { count }`.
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
                if self.settle(ok) { self.holds(ok) } else { self.copy(stmt) }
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
