//! The `exit_on_panic` pass: makes a kernel end promptly after a failed check. A kernel without checks is
//! unchanged.
//!
//! A failed check only records a fault, and the thread runs on with garbage values, so a loop could run for
//! 2^64 iterations. The pass makes loops read the fault record, in one of two ways.
//!
//! A long loop *polls* if it holds a check, or if its exit may depend on garbage or on another thread. It
//! counts its iterations, and reads the record once in so many. A short `loop` body is unrolled first, to
//! share the cost of counting. `distribute` adds the same poll to the loops that it creates.
//!
//! ```text
//! // before                             // after
//! '1: loop {                            $rounds = 0
//!   check %ok else site0(%len, %i)      '1: loop {
//!   ..                                    %1: u32 = $rounds
//! }                                       %2: u32 = add %1, 1
//!                                         $rounds = %2
//!                                         %3: bool = le 1024, %2
//!                                         if %3 {
//!                                           %4: bool = faulted
//!                                           if %4 {
//!                                             break '1
//!                                           }
//!                                           $rounds = 0
//!                                         }
//!                                         check %ok else site0(%len, %i)
//!                                         ..
//!                                       }
//! ```
//!
//! Any other counted loop pays nothing in each iteration. But its trip count may be garbage, as `n - 1` is
//! after `assert!(n > 0)` has failed, or may be bounded by no array's length. Such a loop reads the record
//! once on entry if its trip count is large, and is skipped after a fault.
//!
//! # Soundness
//!
//! A loop is left early only after a fault, when the launch reports an error and its results are not valid
//! anyway. Threads that will meet at a barrier or collective must leave a loop together, so they vote on what
//! they read.

use std::{mem, slice};

use rustc_hash::FxHashSet;

use crate::analysis::mapping::Effort;
use crate::analysis::uniform;
use crate::builder::{Builder, Rewrite};
use crate::ir::{
    self, AccessKind, Block, Collective, Fault, Label, Level, Op, Role, Space, Stmt, Target, Type, Value,
    Var, can_leave,
};
use crate::passes::Context;

/// A loop nest with at most this many iterations in all ends soon enough without polling.
pub(in crate::passes) const SHORT: u64 = 1 << 14;

/// The most iterations between two reads of the fault record.
const PERIOD: u64 = 1024;

/// The most statements that a polling `Loop` may have after unrolling.
const MOST_UNROLLED: usize = 80;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Result<Block, Fault> {
    if !has_check(&body) {
        return Ok(body);
    }
    let convergent = uniform::analyse(&cx.b, &body)?;
    let cooperates = |op: &Op| {
        matches!(op, Op::Par { level: Level::Warp | Level::Block, .. } | Op::Lanes { .. })
            || op.effects().team.is_some()
    };
    let stops_at_failure = cx.effort > Effort::None && !ir::any(&body, &cooperates);
    let (b, small, is_hot, counters) = (&mut cx.b, cx.small, cx.effort > Effort::Lean, None);
    Ok(ExitOnPanic {
        b,
        small,
        is_hot,
        stops_at_failure,
        convergent,
        level: Level::Grid,
        after_check: false,
        counters,
    }
    .run(&body))
}

pub(in crate::passes) fn has_check(block: &[Stmt]) -> bool {
    ir::any(block, &|op| matches!(op, Op::Check { .. }))
}

/// Returns an upper bound on a loop's trip count, without the loops inside it.
fn trips(b: &Builder, op: &Op) -> u64 {
    let most = match *op {
        Op::For { start, end, step, .. } => {
            (b.bounds(end).high - b.bounds(start).low) / b.bounds(step).low.max(1)
        }
        Op::Par { len, .. } => b.bounds(len).high,
        _ => i128::MAX,
    };
    most.clamp(1, u64::MAX.into()) as u64
}

/// Returns an upper bound on the iterations of the longest loop nest in `block`. A long loop counts as one
/// [`PERIOD`], since it is left within that after a fault.
fn iterations(b: &Builder, block: &[Stmt]) -> u64 {
    let of = |Stmt { op, .. }: &Stmt| {
        let inner = op.blocks().map(|inner| iterations(b, inner)).max().unwrap_or(1);
        match op.effects().is_loop().then(|| trips(b, op).saturating_mul(inner)) {
            Some(all) if all > SHORT => PERIOD,
            all => all.unwrap_or(inner),
        }
    };
    block.iter().map(of).max().unwrap_or(1)
}

/// Returns how many iterations of a loop may pass between two polls, or `None` if the whole loop is short.
fn period(b: &Builder, op: &Op) -> Option<u32> {
    let inner = op.blocks().map(|body| iterations(b, body)).max().unwrap_or(1);
    (trips(b, op).saturating_mul(inner) > SHORT).then(|| (4 * SHORT / inner).min(PERIOD) as u32)
}

/// Emits a read of the fault record, followed by a vote so that all threads of `team` get the same answer.
fn faulted(b: &mut Builder, team: Level) -> Value {
    let seen = b.temp(Type::Bool);
    b.push(Op::Faulted(seen));
    match team {
        Level::Thread => seen.into(),
        Level::Warp => {
            let lanes = b.collective(Collective::Ballot, seen.into());
            b.ne(lanes, Value::u32(0))
        }
        Level::Block | Level::Grid => b.collective(Collective::BlockAny, seen.into()),
    }
}

/// Inserts a poll at the start of the loop `op`, which has not been emitted yet. Returns the poll's counter,
/// which the caller must set to zero before the loop, or `None` if the loop is too short to need one.
pub(super) fn add_poll(b: &mut Builder, op: &mut Op, team: Level) -> Option<Var> {
    let (period, label) = (period(b, op)?, op.label()?);
    let rounds = b.kernel.new_var(Type::U32, Some("rounds"));
    let poll = b.block(|b| {
        let count = b.get(rounds);
        let next = b.add(count, Value::u32(1));
        b.push(Op::Set(rounds, next));
        let due = b.le(Value::u32(period), next);
        b.when(due, |b| {
            // After a fault the counter is not reset, so an outer loop that enters this one again leaves it
            // at once.
            let faulted = faulted(b, team);
            b.when(faulted, |b| b.push(Op::Break(label)));
            b.push(Op::Set(rounds, Value::u32(0)));
        });
    });
    op.blocks_mut().next()?.splice(0..0, poll);
    Some(rounds)
}

/// Unrolls a `Loop` with a short body up to four times, so that the copies share one poll. Returns `None` for
/// any other statement.
fn unrolled(stmt: &Stmt) -> Option<Stmt> {
    let Op::Loop { label, ref body } = stmt.op else { return None };
    let copies = (MOST_UNROLLED / ir::size(body).max(1)).min(4);
    let is_plain = !ir::any(body, &|op| op.effects().is_loop() || op.effects().team.is_some());
    let body = (0..copies).flat_map(|_| body.iter().cloned());
    (copies > 1 && is_plain).then(|| Stmt { op: Op::Loop { label, body: body.collect() }, at: stmt.at })
}

struct ExitOnPanic<'a> {
    b: &'a mut Builder,
    /// Whether this version is for small launches, in which a launch-constant trip count cannot have wrapped.
    small: bool,
    /// Whether this version is worth unrolling for.
    is_hot: bool,
    /// Whether a thread exits at a failed check. `group_checks` arranges that in a kernel with no barrier or
    /// collective.
    stops_at_failure: bool,
    /// The loops inside `Lanes` that all lanes of a warp run together.
    convergent: FxHashSet<Label>,
    level: Level,
    /// Whether a check may have failed before the current point.
    after_check: bool,
    /// The poll counters of the current loop nest, or `None` outside any loop. They are zeroed before the
    /// outermost loop, so that an inner loop's iterations add up across its entries.
    counters: Option<Vec<Var>>,
}

impl ExitOnPanic<'_> {
    /// Returns the threads that must leave the loop with this label together.
    fn team(&self, label: Option<Label>) -> Level {
        match self.level {
            _ if self.stops_at_failure => Level::Thread,
            Level::Thread if label.is_some_and(|label| self.convergent.contains(&label)) => Level::Warp,
            level => level,
        }
    }

    /// Returns whether the thread may have run on past a failed check, so that its values may be garbage.
    fn may_be_garbage(&self) -> bool {
        self.after_check && !self.stops_at_failure
    }

    /// Returns whether a loop reads memory that another thread may write. It might then spin for ever,
    /// waiting for a thread that has exited.
    fn may_wait(&self, body: &[Stmt]) -> bool {
        let reads_shared = |access: &ir::Access| match access.target {
            Target::Memory(place) if access.kind == AccessKind::Read || access.atomic => !matches!(
                self.b.kernel.buffer(place.buffer).space,
                Space::Global(Role::Input(_)) | Space::Group { level: Level::Thread, .. }
            ),
            _ => false,
        };
        ir::any(body, &|op| op.effects().accesses.iter().any(reads_shared))
    }

    /// Returns whether a loop accesses global memory. If it does so without a check, an array's length
    /// usually bounds its trip count.
    fn reads_arrays(&self, body: &[Stmt]) -> bool {
        let is_global =
            |place: ir::Place| matches!(self.b.kernel.buffer(place.buffer).space, Space::Global(_));
        ir::any(body, &|op| op.places().any(|(place, _)| is_global(place)))
    }

    /// Makes the counted loop `op`, which has not been emitted yet, run no iterations if it is long and a
    /// fault has been recorded.
    fn cut_short(&mut self, op: &mut Op, team: Level) {
        // The plan sizes the grid from this length, so it must stay a launch constant.
        let is_planned = self.level == Level::Grid && matches!(op, Op::Par { .. });
        let is_long = trips(self.b, op) > SHORT;
        let (start, end) = match op {
            Op::For { start, end, .. } if is_long => (*start, end),
            Op::Par { len, .. } if is_long => (Value::u64(0), len),
            _ => return,
        };
        let is_constant = self.b.is_launch_constant(start) && self.b.is_launch_constant(*end);
        if is_constant && (self.small || is_planned) {
            return;
        }
        let b = &mut *self.b;
        let trips = b.sub(*end, start);
        let trips = b.to_bits(trips, Type::U64);
        let (long, cut) = (b.lt(Value::u64(SHORT), trips), b.kernel.new_var(Type::Bool, Some("panicked")));
        b.push(Op::Set(cut, Value::FALSE));
        b.when(long, |b| {
            let faulted = faulted(b, team);
            b.push(Op::Set(cut, faulted));
        });
        let cut = b.get(cut);
        let shortened = b.select(cut, start, *end);
        // The `min` changes nothing at run time, but lets later passes prove that the new end is at most the
        // old one.
        *end = b.min(shortened, *end);
    }

    /// Copies a structured statement, and returns the copy without emitting it. Any statements that the copy
    /// needs before it are emitted.
    fn copied(&mut self, stmt: &Stmt) -> Option<Op> {
        let mut copy = self.nested(|pass| pass.copy(stmt));
        let last = copy.pop()?;
        self.b.splice(copy, Value::TRUE);
        Some(last.op)
    }

    /// Emits a `Loop` or `For`, with a poll or a test on entry if it needs one.
    fn emit_loop(&mut self, stmt: &Stmt, body: &[Stmt]) {
        let (checks, garbage, is_outermost) =
            (has_check(body), self.may_be_garbage(), self.counters.is_none());
        // The trip count of a loop with a `Break` does not follow from its bounds.
        let is_unbounded = matches!(stmt.op, Op::Loop { .. }) || can_leave(body);
        let (polls, team) =
            (checks || is_unbounded && (garbage || self.may_wait(body)), self.team(stmt.op.label()));
        self.after_check |= checks;
        self.counters.get_or_insert_default();
        let unrolled = if polls && self.is_hot { unrolled(stmt) } else { None };
        let Some(mut op) = self.copied(unrolled.as_ref().unwrap_or(stmt)) else { return };
        if polls {
            self.counters.get_or_insert_default().extend(add_poll(self.b, &mut op, team));
        } else if garbage || !self.reads_arrays(body) {
            self.cut_short(&mut op, team);
        }
        for rounds in self.counters.take_if(|_| is_outermost).unwrap_or_default() {
            self.b.push(Op::Set(rounds, Value::u32(0)));
        }
        self.b.push(op);
    }

    /// Emits a `Par` or `Lanes`, whose body runs at `level`. A `Par` that holds a check is left for
    /// `distribute` to poll.
    fn emit_parallel(&mut self, stmt: &Stmt, level: Level) {
        let (garbage, team) = (self.may_be_garbage(), self.team(None));
        let outer = (mem::replace(&mut self.level, level), self.counters.take());
        let copy = self.copied(stmt);
        (self.level, self.counters) = outer;
        let Some(mut op) = copy else { return };
        if garbage && !has_check(slice::from_ref(stmt)) {
            self.cut_short(&mut op, team);
        }
        self.b.push(op);
    }
}

impl Rewrite for ExitOnPanic<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::Loop { ref body, .. } | Op::For { ref body, .. } => self.emit_loop(stmt, body),
            Op::Par { level, .. } => self.emit_parallel(stmt, level),
            Op::Lanes { .. } => self.emit_parallel(stmt, Level::Thread),
            Op::If { cond, ref then, ref otherwise } => {
                let (cond, before) = (self.b.renamed(cond), self.after_check);
                let then = self.nested(|pass| pass.stmts(then));
                let after_first = mem::replace(&mut self.after_check, before);
                let otherwise = self.nested(|pass| pass.stmts(otherwise));
                self.after_check |= after_first;
                self.b.push(Op::If { cond, then, otherwise });
            }
            _ => {
                self.after_check |= matches!(stmt.op, Op::Check { .. });
                self.copy(stmt);
            }
        }
    }
}
