//! Makes a kernel end promptly after a panic. A kernel without a check is left alone.
//!
//! A failed check only records a fault, so a loop could go on for 2^64 iterations. Two kinds of loop look at the record:
//!
//! - A long loop that holds a check, or that may be waiting for another thread, *polls*: it counts its iterations, and
//!   looks once in every so many. `distribute` does the same for the loops that it makes of a `Par`.
//! - Any other loop costs nothing for each iteration. But its count may have been computed after a check had failed, as
//!   `n - 1` is after `assert!(n > 0)`, or be bounded by no array. So if such a count is great, the loop looks once before
//!   it starts.
//!
//! Threads that will meet at a barrier or a collective must leave a loop together, so they vote on what they saw.
//!
//! ```text
//! for i in 0..n {              for i in 0..n {
//!   check i < len                $rounds += 1
//! }                              if $rounds >= 1024 { if faulted { break }; $rounds = 0 }
//!                                check i < len
//!                              }
//! ```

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

/// This many iterations, those of inner loops included, end soon enough by themselves.
pub(in crate::passes) const SHORT: u64 = 1 << 14;

/// The most iterations between two looks at the fault record.
const PERIOD: u64 = 1024;

/// The most statements in a `Loop` that is unrolled.
const MOST_UNROLLED: usize = 80;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Result<Block, Fault> {
    if !has_check(&body) {
        return Ok(body);
    }
    let in_step = uniform::analyse(&cx.b, &body)?;
    let shares = |op: &Op| {
        matches!(op, Op::Par { level: Level::Warp | Level::Block, .. } | Op::Lanes { .. })
            || op.effects().team.is_some()
    };
    let stops_at_failure = cx.effort > Effort::None && !ir::any(&body, &shares);
    let (b, small, is_hot, counters) = (&mut cx.b, cx.small, cx.effort > Effort::Lean, None);
    Ok(ExitOnPanic {
        b,
        small,
        is_hot,
        stops_at_failure,
        in_step,
        level: Level::Grid,
        after_check: false,
        counters,
    }
    .run(&body))
}

pub(in crate::passes) fn has_check(block: &[Stmt]) -> bool {
    ir::any(block, &|op| matches!(op, Op::Check { .. }))
}

/// The most iterations of a counted loop, without those of the loops inside it.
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

/// The most iterations of the longest nest of loops in `block`, where a long loop counts as one period.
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

/// How many iterations of a loop may pass between two looks, or `None` if the whole loop is short.
fn period(b: &Builder, op: &Op) -> Option<u32> {
    let inner = op.blocks().map(|body| iterations(b, body)).max().unwrap_or(1);
    (trips(b, op).saturating_mul(inner) > SHORT).then(|| (4 * SHORT / inner).min(PERIOD) as u32)
}

/// Whether there has been a fault. All threads of a `team` get one answer.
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

/// Makes a long loop, which has not been emitted yet, poll. Gives its counter, which the caller must set to zero.
pub(super) fn add_poll(b: &mut Builder, op: &mut Op, team: Level) -> Option<Var> {
    let (period, label) = (period(b, op)?, op.label()?);
    let rounds = b.kernel.new_var(Type::U32, Some("rounds"));
    let poll = b.block(|b| {
        let count = b.get(rounds);
        let next = b.add(count, Value::u32(1));
        b.push(Op::Set(rounds, next));
        let due = b.le(Value::u32(period), next);
        b.when(due, |b| {
            // After a fault the count stays due, so the loop is left at once each time that it is entered again.
            let faulted = faulted(b, team);
            b.when(faulted, |b| b.push(Op::Break(label)));
            b.push(Op::Set(rounds, Value::u32(0)));
        });
    });
    op.blocks_mut().next()?.splice(0..0, poll);
    Some(rounds)
}

/// A `Loop` with a short body, with several copies of that to share the cost of counting.
fn unrolled(stmt: &Stmt) -> Option<Stmt> {
    let Op::Loop { label, ref body } = stmt.op else { return None };
    let copies = (MOST_UNROLLED / ir::size(body).max(1)).min(4);
    let is_plain = !ir::any(body, &|op| op.effects().is_loop() || op.effects().team.is_some());
    let body = (0..copies).flat_map(|_| body.iter().cloned());
    (copies > 1 && is_plain).then(|| Stmt { op: Op::Loop { label, body: body.collect() }, at: stmt.at })
}

struct ExitOnPanic<'a> {
    b: &'a mut Builder,
    /// Whether this is the version for small launches, whose launch constants cannot have wrapped.
    small: bool,
    /// Whether speed is worth more code.
    is_hot: bool,
    /// Whether a thread that fails a check ends there, as `group_checks` arranges when threads never meet.
    stops_at_failure: bool,
    in_step: FxHashSet<Label>,
    level: Level,
    /// Whether a check of the current item may have failed by now.
    after_check: bool,
    /// The counters of the loops in the current nest. They start at zero before its outermost loop, so that the
    /// iterations of an inner loop add up.
    counters: Option<Vec<Var>>,
}

impl ExitOnPanic<'_> {
    /// The threads that run the loop with this label together.
    fn team(&self, label: Option<Label>) -> Level {
        match self.level {
            _ if self.stops_at_failure => Level::Thread,
            Level::Thread if label.is_some_and(|label| self.in_step.contains(&label)) => Level::Warp,
            level => level,
        }
    }

    /// Whether values may be what no run of the Rust would compute.
    fn may_be_garbage(&self) -> bool {
        self.after_check && !self.stops_at_failure
    }

    /// Whether a loop reads memory that another thread may write.
    fn may_wait(&self, body: &[Stmt]) -> bool {
        let is_watch = |access: &ir::Access| match access.target {
            Target::Memory(place) if access.kind == AccessKind::Read || access.atomic => !matches!(
                self.b.kernel.buffer(place.buffer).space,
                Space::Global(Role::Input(_)) | Space::Group { level: Level::Thread, .. }
            ),
            _ => false,
        };
        ir::any(body, &|op| op.effects().accesses.iter().any(is_watch))
    }

    /// Whether a loop accesses global memory. If it needs no check to do so, an array's length usually bounds its count.
    fn reads_arrays(&self, body: &[Stmt]) -> bool {
        let is_global =
            |place: ir::Place| matches!(self.b.kernel.buffer(place.buffer).space, Space::Global(_));
        ir::any(body, &|op| op.places().any(|(place, _)| is_global(place)))
    }

    /// Makes a loop that has not been emitted yet empty, if it is long and there has been a fault.
    fn cut_short(&mut self, op: &mut Op, team: Level) {
        // The host must know how many items the grid has.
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
        // The minimum tells later passes that the loop is no longer than it was.
        *end = b.min(shortened, *end);
    }

    /// The copy of a structured statement, not yet emitted. What is invariant in it has been emitted.
    fn copied(&mut self, stmt: &Stmt) -> Option<Op> {
        let mut copy = self.nested(|pass| pass.copy(stmt));
        let last = copy.pop()?;
        self.b.splice(copy, Value::TRUE);
        Some(last.op)
    }

    fn repeat(&mut self, stmt: &Stmt, body: &[Stmt]) {
        let (checks, garbage, is_outermost) =
            (has_check(body), self.may_be_garbage(), self.counters.is_none());
        // A loop that can end early may depend on anything, however its bounds were computed.
        let is_open = matches!(stmt.op, Op::Loop { .. }) || can_leave(body);
        let (polls, team) =
            (checks || is_open && (garbage || self.may_wait(body)), self.team(stmt.op.label()));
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

    fn items(&mut self, stmt: &Stmt, level: Level) {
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
            Op::Loop { ref body, .. } | Op::For { ref body, .. } => self.repeat(stmt, body),
            Op::Par { level, .. } => self.items(stmt, level),
            Op::Lanes { .. } => self.items(stmt, Level::Thread),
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
