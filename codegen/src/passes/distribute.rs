//! Lowers levels to threads, for any length on any grid.
//!
//! All threads of a block or warp compute its code alike. Its effects happen once, in the first thread, and what
//! that thread reads is passed to the others.

use std::mem;

use rustc_hash::FxHashMap;

use super::mapping::{self, Mapping};
use crate::Options;
use crate::build::{Builder, Renames, Rewrite};
use crate::ir::{
    self, Block, Buffer, Collective, Expr, Fault, Layout, Level, Op, Place, Role, Space, Stmt, Temp, Type,
    Value, WARP,
};
use crate::plan::Planner;

/// The grid for a length that only the device knows: enough to fill the largest GPU.
const BLOCKS_FOR_ANY_LENGTH: u64 = 1024;

pub(super) fn run(
    b: &mut Builder,
    body: &[Stmt],
    planner: &mut Planner,
    options: &Options,
) -> Result<Block, Fault> {
    let mappings = mapping::choose(b, body, options.optimise);
    let mut pass = Distribute { b, planner, mappings, level: Level::Grid, refused: None };
    let body = pass.run(body);
    pass.refused.map_or(Ok(body), Err)
}

struct Distribute<'a> {
    b: &'a mut Builder,
    planner: &'a mut Planner,
    mappings: FxHashMap<Temp, Mapping>,
    level: Level,
    refused: Option<Fault>,
}

/// A `Par` that is being lowered.
#[derive(Clone, Copy)]
struct Items<'a> {
    level: Level,
    index: Temp,
    len: Value,
    body: &'a [Stmt],
}

impl Distribute<'_> {
    fn special(&mut self, register: Expr) -> Value {
        let value = self.b.expr(register);
        self.b.cast(value, Type::U64)
    }

    fn threads_in(&self, level: Level) -> u64 {
        match level {
            Level::Thread => 1,
            Level::Warp => WARP.into(),
            Level::Block | Level::Grid => self.b.kernel.threads.into(),
        }
    }

    /// Which `unit` this thread belongs to within the current warp or block, and how many there are.
    fn rank(&mut self, unit: Level) -> (Value, u64) {
        let (size, total) = (self.threads_in(unit), self.threads_in(self.level));
        let thread = self.special(Expr::ThreadIndex);
        let within = self.b.rem(thread, Value::u64(total));
        (self.b.div(within, Value::u64(size)), total / size)
    }

    /// Where this block starts and how far it strides, when each block takes `each` items at a time.
    fn share(&mut self, each: u64) -> (Value, Value) {
        if self.level != Level::Grid {
            return (Value::u64(0), Value::u64(each));
        }
        let (block, blocks) = (self.special(Expr::BlockIndex), self.special(Expr::BlockCount));
        (self.b.mul(block, Value::u64(each)), self.b.mul(blocks, Value::u64(each)))
    }

    fn plan_work(&mut self, len: Value, each: u64) {
        if self.level == Level::Grid {
            let guess = (self.b.bounds(len).high as u64).min(BLOCKS_FOR_ANY_LENGTH * each).max(1);
            self.planner.work(self.b, if self.b.is_fixed(len) { len } else { Value::u64(guess) }, each);
        }
    }

    fn region(&mut self, level: Level, emit: impl FnOnce(&mut Self)) {
        let body = self.nested(emit);
        self.b.push(Op::Region { level, body });
    }

    fn for_loop(&mut self, [start, end, step]: [Value; 3], emit: impl FnOnce(&mut Self, Value)) {
        let mark = self.b.mark();
        let index = self.b.index(start, end, step);
        emit(self, index.into());
        let (label, body) = (self.b.kernel.new_label(), self.b.close(mark));
        self.b.push(Op::For { label, index, start, end, step, body });
    }

    fn at_level(&mut self, level: Level, stmts: &[Stmt]) {
        let (outer, at) = (mem::replace(&mut self.level, level), self.b.at);
        self.stmts(stmts);
        (self.level, self.b.at) = (outer, at);
    }

    fn item(&mut self, items: Items<'_>, index: Value) {
        self.b.bind(items.index, index);
        match items.level {
            Level::Thread => self.at_level(Level::Thread, items.body),
            // A region of its own, since what one item does to global memory is unordered with the next.
            level => self.region(level, |pass| pass.at_level(level, items.body)),
        }
    }

    fn when(&mut self, cond: Value, emit: impl FnOnce(&mut Self)) {
        let then = self.nested(emit);
        self.b.push(Op::If { cond, then, otherwise: Vec::new() });
    }

    /// Gives out the items from `first` on, one to each unit in turn.
    fn strided(&mut self, items: Items<'_>, first: Value) {
        let (rank, units) = self.rank(items.level);
        let (offset, step) = self.share(units);
        let start = self.b.add(offset, rank);
        let start = self.b.add(first, start);
        if self.level != Level::Grid && self.b.bounds(items.len).high <= units.into() {
            let inside = self.b.lt(start, items.len);
            self.when(inside, |pass| pass.item(items, start));
        } else {
            self.for_loop([start, items.len, step], |pass, index| pass.item(items, index));
        }
    }

    fn threads(&mut self, items: Items<'_>) {
        let mapping = self.mappings[&items.index];
        let (rank, threads) = self.rank(Level::Thread);
        let tile = threads * mapping.run * mapping.runs;
        self.plan_work(items.len, tile);
        if tile == threads {
            return self.strided(items, Value::u64(0));
        }
        let own = self.b.mul(rank, Value::u64(mapping.run));
        let offsets =
            (0..mapping.runs).flat_map(|n| (0..mapping.run).map(move |i| n * threads * mapping.run + i));
        let offsets: Vec<u64> = offsets.collect();
        if mapping.whole {
            return self.unrolled(items, own, &offsets, true, mapping.interleave);
        }
        let tiles = self.b.div(items.len, Value::u64(tile));
        let full = self.b.mul(tiles, Value::u64(tile));
        let (start, step) = self.share(tile);
        self.for_loop([start, full, step], |pass, base| {
            pass.b.name(base, Some("tile"));
            let first = pass.b.add(base, own);
            pass.unrolled(items, first, &offsets, false, mapping.interleave);
        });
        self.strided(items, full);
    }

    /// Runs the items `first + offset` in this thread. If `tested`, some may lie past the end.
    fn unrolled(&mut self, items: Items<'_>, first: Value, offsets: &[u64], tested: bool, interleave: bool) {
        let mut copies = Vec::new();
        for &offset in offsets {
            let index = self.b.add(first, Value::u64(offset));
            let inside = if tested { self.b.lt(index, items.len) } else { Value::TRUE };
            if inside != Value::FALSE {
                let mut renames = self.renames_for(items.body);
                renames.values.insert(items.index, index);
                copies.push((renames, inside));
            }
        }
        for stmts in items.body.chunks(if interleave { 1 } else { items.body.len().max(1) }) {
            for (renames, inside) in &mut copies {
                mem::swap(&mut self.b.renames, renames);
                let copy = self.nested(|pass| pass.at_level(Level::Thread, stmts));
                self.b.splice(copy, *inside);
                mem::swap(&mut self.b.renames, renames);
            }
        }
    }

    /// The names for one of several copies of `body` that run side by side.
    fn renames_for(&mut self, body: &[Stmt]) -> Renames {
        let mut renames = Renames::default();
        ir::walk(body, &mut |Stmt { op, .. }| {
            op.operands(|operand| {
                let outer = operand.temp().and_then(|temp| Some((temp, *self.b.renames.values.get(&temp)?)));
                renames.values.extend(outer);
            });
            if let Op::Set(var, _) = *op {
                let kernel = &mut self.b.kernel;
                renames
                    .vars
                    .entry(var)
                    .or_insert_with(|| kernel.new_var(var.ty, kernel.vars[var.id as usize]));
            }
        });
        renames
    }

    /// Whether only the first thread may execute it, at the current level.
    fn happens_once(&self, op: &Op) -> bool {
        let space = op.access().map(|(place, _)| &self.b.kernel.buffer(place.buffer).space);
        match (op, space) {
            _ if self.level == Level::Thread => false,
            (_, Some(Space::Group { level: Level::Thread, .. })) => false,
            // Threads could see different values if another block wrote to it, and then miss a barrier.
            (Op::Load { .. }, Some(Space::Global(role))) => {
                self.level < Level::Grid && !matches!(role, Role::Input(_))
            }
            (op, _) => matches!(op, Op::Store { .. } | Op::Atomic { .. } | Op::StoreTexel { .. }),
        }
    }

    fn once(&mut self, stmt: &Stmt) {
        let (rank, _) = self.rank(Level::Thread);
        let (offset, _) = self.share(1);
        let place = self.b.or(offset, rank);
        let leader = self.b.eq(place, Value::u64(0));
        let by_leader = |pass: &mut Self, keep: &dyn Fn(&mut Builder, Value)| {
            pass.region(Level::Thread, |pass| {
                pass.when(leader, |pass| {
                    pass.copy(stmt);
                    for &result in stmt.op.results() {
                        let value = pass.b.renamed(result.into());
                        keep(pass.b, value);
                    }
                });
            });
        };
        let (&[result], Level::Warp | Level::Block) = (stmt.op.results(), self.level) else {
            if !stmt.op.results().is_empty() {
                let message = "the result of an atomic cannot reach the whole grid; \
                               use it inside `per_block`, `for_each` or their kin";
                self.refused.get_or_insert(Fault { at: stmt.at, message: message.to_owned() });
            }
            return by_leader(self, &|_, _| {});
        };
        let value = if self.level == Level::Warp {
            let var = self.b.var_for(result.into());
            by_leader(self, &|b, value| b.push(Op::Set(var, value)));
            let own = self.b.get(var);
            self.b.shuffle(Collective::Shuffle(Value::u32(0)), own)
        } else {
            let space = Space::Group { level: Level::Block, len: 1, in_registers: None };
            let buffer = Buffer { name: Some("broadcast"), layout: Layout::scalar(result.ty), space };
            let slot = Place { buffer: self.b.kernel.new_buffer(buffer), index: Value::u64(0), offset: 0 };
            self.b.push(Op::Alloc(slot.buffer));
            by_leader(self, &|b, value| b.store(slot, value, Value::TRUE));
            self.b.load(result.ty, slot, Value::TRUE)
        };
        self.b.bind(result, value);
    }
}

impl Rewrite for Distribute<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if self.happens_once(&stmt.op) || matches!(stmt.op, Op::Check { .. }) {
            self.plan_work(Value::u64(1), 1);
        }
        match stmt.op {
            Op::Par { level, index, len, ref body } => {
                let items = Items { level, index, len: self.b.renamed(len), body };
                self.region(level, |pass| {
                    if level == Level::Thread {
                        return pass.threads(items);
                    }
                    pass.plan_work(items.len, pass.threads_in(Level::Block) / pass.threads_in(level));
                    pass.strided(items, Value::u64(0));
                });
            }
            Op::Lanes { index, ref body } => self.region(Level::Thread, |pass| {
                let (rank, _) = pass.rank(Level::Thread);
                pass.b.bind(index, rank);
                pass.at_level(Level::Thread, body);
            }),
            ref op if self.happens_once(op) => self.once(stmt),
            _ => self.copy(stmt),
        }
    }
}
