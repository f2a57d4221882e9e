//! The part of `hoist_checks` that versions a loop: one test ahead of the loop chooses between a fast copy
//! without checks and the original.
//!
//! ```text
//! // before                                // after
//! '1: for %i: u64 in 0..%end step 1 {      %2: bool = le %end, %len
//!   %1: bool = lt %i, %len                 if %2 {
//!   check %1 else site0(%len, %i)            '1: for %i: u64 in 0..%end step 1 {
//!   %x: u32 = load @xs[%i] if %1               %x: u32 = load @xs[%i]
//! }                                          }
//!                                          } else {
//!                                            '2: cold for %i.2: u64 in 0..%end step 1 {
//!                                              %3: bool = lt %i.2, %len
//!                                              check %3 else site0(%len, %i.2)
//!                                              %x.2: u32 = load @xs[%i.2] if %3
//!                                            }
//!                                          }
//! ```
//!
//! This applies to a `For`, and to a `par thread` of run-time length in a block's or warp's code.
//!
//! # Speculation
//!
//! A check on loaded data, as in `xs[cols[j]]`, cannot be tested ahead of the loop. In an innermost `For`
//! that writes only variables and breaks to no outer label, the fast copy *defers* the check instead. It
//! keeps the greatest index in a variable, without a branch, and clamps the index so that the load stays in
//! bounds:
//!
//! ```text
//! %col: u64 = load @cols[%j]
//! %1: u64 = $worst
//! %2: u64 = max %1, %col
//! $worst = %2
//! %3: u64 = min %col, %last
//! %x: f32 = load @xs[%3]
//! ```
//!
//! If `$worst` is out of range after the loop, the variables are restored and the original loop is
//! *replayed*, which reports the first failure just as Rust would. The speculative run wrote no memory, so it
//! leaves no trace.
//!
//! Only a load of an input is clamped, and any other load keeps its guard. A check that does not compare an
//! index with a loop-invariant length is deferred too, by setting the flag `$failed`.
//!
//! Speculation adds two conditions to the test ahead of the loop. A clamped input must not be empty, or it
//! would have no last element. The loop's range must be at most [`SHORT`] long, since a deferred check
//! records no fault that could stop it early.

use std::{mem, slice};

use rustc_hash::FxHashMap;

use super::{HoistTarget, Ranges};
use crate::analysis::passed::implication;
use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Binary, Control, Expr, Level, LoopHint, Op, Role, Space, Stmt, Type, Value, Var};
use crate::passes::lower::exit_on_panic::{SHORT, has_check};
use crate::passes::optimise::limit::SMALL;

/// The most hoisting targets that may enclose a versioned loop. The launch counts as one in a version for
/// small launches. Each versioned loop adds a copy of its body.
const MOST_NESTED: usize = 4;

/// The most statements in a loop with dependent loads for which nvcc is asked to unroll it.
const MOST_UNROLLED: usize = 24;

/// Returns whether a loop's checks can be deferred: it is an innermost `For` with checks, it writes only
/// variables, and no `Break` leaves it for an outer label.
fn can_replay(stmt: &Stmt) -> bool {
    let is_harmless = |op: &Op| {
        let effects = op.effects();
        matches!(op, Op::Check { .. } | Op::Set(..))
            || effects.only_reads()
            || matches!(effects.control, Control::Branches | Control::Jumps)
    };
    matches!(&stmt.op, Op::For { body, .. } if has_check(body) && !ir::any(body, &|op| !is_harmless(op)))
        && !ir::can_leave(slice::from_ref(stmt))
}

impl Ranges<'_> {
    /// Returns whether `op` is a loop with checks that may be versioned. Threads may take different copies,
    /// so it must hold no parallel loop, stored array or collective.
    pub(super) fn may_version(&self, op: &Op) -> bool {
        let body = match op {
            Op::For { body, .. } => body,
            Op::Par { level: Level::Thread, len, body, .. }
                if self.level < Level::Grid && len.known().is_none() =>
            {
                body
            }
            _ => return false,
        };
        let is_shared = |op: &Op| {
            matches!(op, Op::Par { .. } | Op::Lanes { .. } | Op::Alloc(_)) || op.effects().team.is_some()
        };
        let may_copy = self.planner.is_none() && !self.in_fallback && self.targets.len() <= MOST_NESTED;
        may_copy && has_check(body) && !ir::any(body, &is_shared)
    }

    /// Emits a loop as a target for hoisting. If any check was hoisted to it or can be deferred, it emits
    /// both copies and the test between them.
    pub(super) fn version(&mut self, stmt: &Stmt) {
        self.targets.push(HoistTarget::new(0, self.hypotheses.len(), matches!(stmt.op, Op::For { .. })));
        let fast = self.inside(Value::TRUE, |pass| pass.nested(|pass| pass.copy(stmt)));
        let condition = self.targets.pop().expect("it was pushed above").condition;
        let replays = fast.last().is_some_and(can_replay);
        if condition.is_true() && !replays {
            return self.b.splice(fast, Value::TRUE);
        }
        // A replay must start from the values that the loop's variables had on entry.
        let mut changed = Vec::new();
        ir::walk(if replays { &fast } else { &[] }, &mut |stmt| changed.extend(stmt.op.assigned()));
        changed.sort_unstable();
        changed.dedup();
        let saved: Vec<(Var, Value)> = changed.into_iter().map(|var| (var, self.b.get(var))).collect();

        let done = self.b.kernel.new_var(Type::Bool, Some("done"));
        let (small, needs) = (self.small, vec![condition.emit(self.b)]);
        let mut copy = FastLoop {
            b: self.b,
            small,
            replays,
            needs,
            worst: Vec::new(),
            failed: None,
            invariant_below: 0,
            tested: FxHashMap::default(),
        };
        let then = copy.nested(|copy| copy.whole(&fast, done));
        // Put the launch constants first, so that `precompute` can move their conjunction to the host.
        copy.needs.sort_by_key(|&need| copy.b.age(need));
        let cond = copy.needs.into_iter().fold(Value::TRUE, |all, need| {
            let need = self.b.in_scope(need);
            self.b.and(all, need)
        });
        if !replays {
            let otherwise = self.nested(|pass| pass.fallback(stmt));
            return self.b.push(Op::If { cond, then, otherwise });
        }
        self.b.push(Op::Set(done, Value::FALSE));
        self.b.push(Op::If { cond, then, otherwise: Vec::new() });
        let done = self.b.get(done);
        let undone = self.b.not(done);
        self.when(undone, |pass| {
            saved.into_iter().for_each(|(var, value)| pass.b.push(Op::Set(var, value)));
            pass.fallback(stmt);
        });
    }

    /// Emits the fallback copy of a loop. It keeps each check that cannot be proved or hoisted to an outer
    /// target.
    fn fallback(&mut self, stmt: &Stmt) {
        let mut cold = stmt.clone();
        ir::walk_mut(slice::from_mut(&mut cold), &mut |stmt| {
            if let Op::For { hint, .. } = &mut stmt.op {
                *hint = LoopHint::Cold;
            }
        });
        // The outer target takes no guesses from this copy. Otherwise a guess that failed for this loop would
        // also send the outer loop to its fallback.
        let guesses = self.targets.last_mut().map(|outer| mem::take(&mut outer.takes_guesses));
        self.in_fallback = true;
        self.inside(Value::TRUE, |pass| pass.copy(&cold));
        self.in_fallback = false;
        self.targets
            .last_mut()
            .into_iter()
            .zip(guesses)
            .for_each(|(outer, guesses)| outer.takes_guesses = guesses);
    }
}

/// Builds the fast copy of a loop whose hoisted checks are already gone. It defers the remaining checks if it
/// can. In a version for small launches it also bounds an unsigned counter, so that it fits 32 bits.
struct FastLoop<'a> {
    b: &'a mut Builder,
    small: bool,
    /// Whether the remaining checks are deferred.
    replays: bool,
    /// The [age](Builder::age) of the old index. Values with a lower age are loop-invariant.
    invariant_below: u32,
    /// The loop-invariant conditions that must all hold for this copy to run.
    needs: Vec<Value>,
    /// For each deferred bounds check, the variable that holds its greatest index, and the loop-invariant
    /// length.
    worst: Vec<(Var, Value)>,
    /// The variable that records whether any other deferred check has failed.
    failed: Option<Var>,
    /// The old index and length of each deferred bounds check, by its old comparison.
    tested: FxHashMap<Value, (Value, Value)>,
}

impl FastLoop<'_> {
    /// Emits the fast copy of `fast`, whose last statement is the loop. After a `For`, sets `done` to whether
    /// all deferred checks passed.
    fn whole(&mut self, fast: &[Stmt], done: Var) {
        let Some((Stmt { op: Op::For { label, index, start, end, step, hint, body }, .. }, before)) =
            fast.split_last()
        else {
            return self.stmts(fast);
        };
        self.stmts(before);
        let [mut start, mut end, step] = [*start, *end, *step].map(|value| self.b.renamed(value));
        // A deferred check records no fault, so nothing would stop a runaway loop. Only a short one may
        // speculate.
        if self.replays && self.b.bounds(end).high - self.b.bounds(start).low > SHORT.into() {
            let trips = self.b.sub(end, start);
            let trips = self.b.cast(trips, end.ty().unsigned());
            self.needs.push(self.b.le(trips, Value::int(trips.ty(), SHORT)));
        }
        if self.small && end.ty().is_unsigned() && self.b.bounds(end).high > SMALL.into() {
            let most = Value::int(end.ty(), SMALL);
            self.needs.push(self.b.le(end, most));
            [start, end] = [start, end].map(|bound| self.b.min(bound, most));
        }
        let label = self.b.relabel(*label);
        self.invariant_below = self.b.age((*index).into());
        let (index, body) = self.indexed(*index, [start, end, step], body);
        let counters = self.worst.iter().map(|worst| worst.0).chain(self.failed);
        counters.for_each(|var| self.b.push(Op::Set(var, Value::int(var.ty, 0))));
        let gathers = *hint == LoopHint::None && !self.worst.is_empty() && ir::size(&body) <= MOST_UNROLLED;
        let hint = if gathers { LoopHint::Gathers } else { *hint };
        self.b.push(Op::For { label, index, start, end, step, hint, body });

        let failed = self.failed.map_or(Value::FALSE, |failed| self.b.get(failed));
        let mut ok = self.b.not(failed);
        for (worst, len) in self.worst.clone() {
            let (worst, len) = (self.b.get(worst), self.b.in_scope(len));
            let [worst, len] = [worst, len].map(|value| self.b.cast(value, Type::U64));
            let inside = self.b.lt(worst, len);
            ok = self.b.and(ok, inside);
        }
        self.b.push(Op::Set(done, ok));
    }

    /// Returns the new value of an old index, as a `U32` if that preserves its comparison with `len`. A
    /// negative 32-bit index still compares as too large if `len` is small.
    fn narrowed(&mut self, index: Value, len: Value) -> Value {
        let (index, is_small) = (self.b.renamed(index), self.b.bounds(len).high <= SMALL.into());
        let is_widened =
            matches!(self.b.def(index), Some(Expr::Cast(x, _)) if x.ty().is_int() && x.ty().size() <= 4);
        if self.b.bounds(index).fits(Type::U32) || is_widened && is_small {
            self.b.cast(index, Type::U32)
        } else {
            index
        }
    }

    /// Emits the branch-free replacement of a check with the old condition `old`.
    fn defer(&mut self, old: Value) {
        // `implication` may emit comparisons that are only inspected here, so they go into a block that is
        // dropped.
        let mark = self.b.mark();
        let (premises, asserted) = implication(self.b, old);
        self.b.close(mark);
        if let Some(Expr::Binary(Binary::Lt, index, len)) = self.b.def(asserted)
            && index.ty().is_unsigned()
            && self.b.age(len) < self.invariant_below
        {
            self.tested.insert(asserted, (index, len));
            let len = self.b.renamed(len);
            let mut index = self.narrowed(index, len);
            for (premise, holds) in premises {
                let (premise, zero) = (self.b.renamed(premise), Value::int(index.ty(), 0));
                index = if holds {
                    self.b.select(premise, index, zero)
                } else {
                    self.b.select(premise, zero, index)
                };
            }
            let worst = self.b.kernel.new_var(index.ty(), Some("worst"));
            let so_far = self.b.get(worst);
            let greater = self.b.max(so_far, index);
            self.b.push(Op::Set(worst, greater));
            return self.worst.push((worst, len));
        }
        let failed = *self.failed.get_or_insert_with(|| self.b.kernel.new_var(Type::Bool, Some("failed")));
        let (so_far, ok) = (self.b.get(failed), self.b.renamed(old));
        let fails = self.b.not(ok);
        let either = self.b.or(so_far, fails);
        self.b.push(Op::Set(failed, either));
    }
}

impl Rewrite for FastLoop<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::Check { ok, .. } if self.replays => self.defer(ok),
            // A load of an input that is guarded by a deferred bounds check loses that guard, and clamps its
            // index to the last element.
            Op::Load { ref to, from, guard }
                if let Some(len) = self.b.len_of(from.buffer)
                    && matches!(self.b.kernel.buffer(from.buffer).space, Space::Global(Role::Input(_)))
                    && let mut parts = self.b.conjuncts(guard)
                    && let Some(at) =
                        parts.iter().position(|part| self.tested.get(part) == Some(&(from.index, len))) =>
            {
                parts.remove(at);
                let guard = self
                    .b
                    .all_renamed(&parts)
                    .into_iter()
                    .fold(Value::TRUE, |all, part| self.b.and(all, part));
                let index = self.narrowed(from.index, len);
                self.needs.push(self.b.ne(len, Value::u64(0)));
                let len = self.b.max(len, Value::u64(1));
                let (index, last) = (self.b.cast(index, Type::U64), self.b.sub(len, Value::u64(1)));
                let index = self.b.min(index, last);
                let value = self.b.load(to[0].ty, ir::Place { index, ..from }, guard);
                self.b.bind(to[0], value);
            }
            _ => self.copy(stmt),
        }
    }
}
