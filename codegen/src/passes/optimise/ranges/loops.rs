//! Loop versioning: one test ahead of a loop chooses between a copy without checks and the loop as it was.
//!
//! A check on data cannot be tested ahead. If the loop only reads memory, the fast copy notes a failure without a branch,
//! and keeps each load in range by clamping its index. Afterwards, if something failed, the variables are put back and
//! the checked copy runs, which reports the first failure just as Rust would.
//!
//! ```text
//! for j in start..end {              for j in start..end {
//!   col = load cols[j]                 col = load cols[j]
//!   check col < len                    $worst = max $worst, col
//!   x = load xs[col] if col < len      x = load xs[min col, len - 1]
//! }                                  }
//!                                    if $worst >= len { the loop on the left }
//! ```

use std::{mem, slice};

use rustc_hash::FxHashMap;

use super::{Ranges, Target};
use crate::analysis::passed::implication;
use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Binary, Control, Expr, Level, LoopHint, Op, Role, Space, Stmt, Type, Value, Var};
use crate::passes::lower::exit_on_panic::{SHORT, has_check};
use crate::passes::optimise::limit::SMALL;

/// How many versioned loops may lie within each other. Each adds a copy of its body.
const MOST_NESTED: usize = 4;

/// The most statements in a gathering loop that nvcc is asked to unroll further than it would.
const MOST_UNROLLED: usize = 24;

/// Whether a loop can run with checks that are only noted, and then again from the start.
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
    /// Whether `op` is a loop with checks whose threads may take different copies.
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

    pub(super) fn version(&mut self, stmt: &Stmt) {
        self.targets.push(Target::new(0, self.hypotheses.len(), matches!(stmt.op, Op::For { .. })));
        let fast = self.inside(Value::TRUE, |pass| pass.nested(|pass| pass.copy(stmt)));
        let condition = self.targets.pop().expect("it was pushed above").condition;
        let replays = fast.last().is_some_and(can_replay);
        if condition.is_true() && !replays {
            return self.b.splice(fast, Value::TRUE);
        }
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
        // The launch constants come first, so that the host joins them.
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

    /// Emits the copy that keeps its checks, but for those that hold or were hoisted further out.
    fn fallback(&mut self, stmt: &Stmt) {
        let mut cold = stmt.clone();
        ir::walk_mut(slice::from_mut(&mut cold), &mut |stmt| {
            if let Op::For { hint, .. } = &mut stmt.op {
                *hint = LoopHint::Cold;
            }
        });
        // No guess is made here, or a failed guess of this loop would spoil the one around it.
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

/// Copies a loop whose hoisted checks are gone, giving it a 32-bit counter and deferring the other checks.
struct FastLoop<'a> {
    b: &'a mut Builder,
    small: bool,
    replays: bool,
    /// The [age](Builder::age) of the old index.
    invariant_below: u32,
    /// The invariant conditions under which this copy may run.
    needs: Vec<Value>,
    /// The greatest index of each deferred bounds check, with its invariant length.
    worst: Vec<(Var, Value)>,
    /// Whether any other deferred check has failed.
    failed: Option<Var>,
    /// The old index and length of each deferred bounds check, by its old comparison.
    tested: FxHashMap<Value, (Value, Value)>,
}

impl FastLoop<'_> {
    fn whole(&mut self, fast: &[Stmt], done: Var) {
        let Some((Stmt { op: Op::For { label, index, start, end, step, hint, body }, .. }, before)) =
            fast.split_last()
        else {
            return self.stmts(fast);
        };
        self.stmts(before);
        let [mut start, mut end, step] = [*start, *end, *step].map(|value| self.b.renamed(value));
        // No fault is recorded until this copy has ended, so it must end soon.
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

    /// The new value of an old index. One that was widened from 32 bits is taken back to them if that keeps its order with
    /// `len`: a negative index is then still too great.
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

    fn defer(&mut self, old: Value) {
        // The comparisons that this makes are only read, so they go into a block that is dropped.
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
            // A load that is guarded by the length of its own array reads the last element instead of none.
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
