//! Makes loops that could run for ever after a panic look at the fault record, so that the kernel still ends.
//!
//! A kernel without a check is left alone.

use rustc_hash::FxHashSet;

use super::ranges::can_leave;
use super::uniform;
use crate::build::{Builder, Rewrite};
use crate::ir::{self, Binary, Block, Collective, Fault, Label, Level, Op, Stmt, Temp, Type, Value};

/// A loop this short ends soon enough by itself.
const SHORT: u64 = 1 << 16;

/// How many iterations pass between looks. A power of two.
const PERIOD: u32 = 1024;

pub(super) fn run(b: &mut Builder, body: &Block) -> Result<Block, Fault> {
    if !ir::any(body, &|op| matches!(op, Op::Check { .. })) {
        return Ok(body.clone());
    }
    let in_step = uniform::analyse(b, body)?;
    Ok(GiveUp { b, in_step, level: Level::Grid }.run(body))
}

struct GiveUp<'a> {
    b: &'a mut Builder,
    in_step: FxHashSet<Label>,
    level: Level,
}

impl GiveUp<'_> {
    /// Whether there has been a fault. Threads that run the loop with this label together get one answer.
    fn faulted(&mut self, label: Option<Label>) -> Value {
        let seen = self.b.temp(Type::Bool);
        self.b.push(Op::Faulted(seen));
        if self.level >= Level::Block {
            self.b.collective(Collective::BlockAny, seen.into())
        } else if self.level == Level::Warp || label.is_some_and(|label| self.in_step.contains(&label)) {
            let lanes = self.b.collective(Collective::Ballot, seen.into());
            self.b.ne(lanes, Value::u32(0))
        } else {
            seen.into()
        }
    }

    /// Whether the trip count may be huge because it was computed from what a failed access gave.
    fn may_be_long(&mut self, start: Value, end: Value) -> bool {
        let (start, end) = (self.b.renamed(start), self.b.renamed(end));
        self.b.bounds(end).high - self.b.bounds(start).low > SHORT.into()
    }

    /// `end`, or `start` if the loop is long and there has been a fault.
    fn cut_short(&mut self, start: Value, end: Value, label: Option<Label>) -> Value {
        let (start, end) = (self.b.renamed(start), self.b.renamed(end));
        if self.b.is_fixed(start) && self.b.is_fixed(end) {
            return end;
        }
        let trips = self.b.sub(end, start);
        let trips = self.b.to_bits(trips, Type::U64);
        let long = self.b.lt(Value::u64(SHORT), trips);
        let cut = self.b.kernel.new_var(Type::Bool, Some("give_up"));
        self.b.push(Op::Set(cut, Value::FALSE));
        let then = self.nested(|pass| {
            let faulted = pass.faulted(label);
            pass.b.push(Op::Set(cut, faulted));
        });
        self.b.push(Op::If { cond: long, then, otherwise: Vec::new() });
        let cut = self.b.get(cut);
        let shortened = self.b.select(cut, start, end);
        // The minimum tells later passes that the loop is no longer than it was.
        self.b.min(shortened, end)
    }

    /// Leaves the loop `new`, the copy of `old`, if `count` is due and there has been a fault.
    fn poll(&mut self, count: Value, old: Label, new: Label) {
        let phase = self.b.binary(Binary::And, count, Value::u32(PERIOD - 1));
        let due = self.b.eq(phase, Value::u32(PERIOD - 1));
        let then = self.nested(|pass| {
            let cond = pass.faulted(Some(old));
            let then = pass.b.block(|b| b.push(Op::Break(new)));
            pass.b.push(Op::If { cond, then, otherwise: Vec::new() });
        });
        self.b.push(Op::If { cond: due, then, otherwise: Vec::new() });
    }

    /// The new index and body of a loop, with `first` emitted at the top.
    fn indexed_after(
        &mut self,
        old: Temp,
        [start, end, step]: [Value; 3],
        stmts: &[Stmt],
        first: impl FnOnce(&mut Self, Temp),
    ) -> (Temp, Block) {
        let mut index = old;
        let body = self.nested(|pass| {
            index = pass.b.index(start, end, step);
            pass.b.bind(old, index.into());
            first(pass, index);
            pass.stmts(stmts);
        });
        (index, body)
    }
}

impl Rewrite for GiveUp<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let outer = self.level;
        match stmt.op {
            Op::Loop { label: old, ref body } => {
                let (label, rounds) = (self.b.relabel(old), self.b.kernel.new_var(Type::U32, Some("rounds")));
                self.b.push(Op::Set(rounds, Value::u32(0)));
                let body = self.nested(|pass| {
                    let count = pass.b.get(rounds);
                    let next = pass.b.add(count, Value::u32(1));
                    // It wraps early, so that the simulator sees a loop that is stuck come back to one state.
                    let next = pass.b.binary(Binary::And, next, Value::u32(PERIOD - 1));
                    pass.b.push(Op::Set(rounds, next));
                    pass.poll(count, old, label);
                    pass.stmts(body);
                });
                self.b.push(Op::Loop { label, body });
            }
            Op::For { label: old, index, start, end, step, ref body } if self.may_be_long(start, end) => {
                // One that can end early may be waiting for something, however its bounds were computed.
                let waits = can_leave(body);
                let end = if waits { self.b.renamed(end) } else { self.cut_short(start, end, Some(old)) };
                let (start, step, label) = (self.b.renamed(start), self.b.renamed(step), self.b.relabel(old));
                let (index, body) = self.indexed_after(index, [start, end, step], body, |pass, index| {
                    if waits {
                        let count = pass.b.cast(index.into(), Type::U32);
                        pass.poll(count, old, label);
                    }
                });
                self.b.push(Op::For { label, index, start, end, step, body });
            }
            Op::Par { level, index, len, ref body } => {
                let zero = Value::u64(0);
                let len = if self.may_be_long(zero, len) {
                    self.cut_short(zero, len, None)
                } else {
                    self.b.renamed(len)
                };
                self.level = level;
                let (index, body) = self.indexed(index, [zero, len, Value::u64(1)], body);
                self.b.push(Op::Par { level, index, len, body });
            }
            Op::Lanes { .. } => {
                self.level = Level::Thread;
                self.copy(stmt);
            }
            _ => self.copy(stmt),
        }
        self.level = outer;
    }
}
