//! The `distribute` pass: maps parallel loops onto CUDA's blocks and threads.
//!
//! Before this pass, a kernel is a nest of `par` loops at the levels of block, warp and thread. After it,
//! every thread runs the whole body, as in CUDA C. Each `par` becomes a strided loop over its items, and each
//! `lanes` becomes its body with the thread's rank for the index. `region` markers keep the old nesting for
//! `synchronise`. With 64 threads in a block:
//!
//! ```text
//! // before                     // after
//! par block %b < %rows {        region block {
//!   par thread %i < 128 {         '1: grid for %b: u64 in %block_index..%rows step %block_count {
//!     store %x to @row[%i]          region block {
//!   }                                 region thread {
//! }                                     %1: u64 = add %thread_index, 64
//!                                       store %x to @row[%thread_index]
//!                                       store %x to @row[%1]
//!                                     }
//!                                   }
//!                                 }
//!                               }
//! ```
//!
//! [`mapping`] decides how many items a thread takes at a time, and whether they are neighbours. The items
//! that all threads take in one iteration are a *tile* (which has nothing to do with the tiles of tensor
//! cores). A long loop becomes a main loop over full tiles, which needs no test for the end, and a remainder
//! loop. Within a tile, the copies of the body are interleaved statement by statement (unroll-and-jam), so
//! that their loads are in flight together and `vectorise` finds them side by side.
//!
//! Code at the level of the grid, a block or a warp is executed redundantly by all of its threads, which thus
//! all have its values. A side effect there must happen only once, so it is predicated on being the first
//! thread, the *leader*. A result, such as an atomic's, is then broadcast by a shuffle or through shared
//! memory.
//!
//! # Soundness
//!
//! The items of a `par` are unordered, so any assignment to threads and any interleaving is correct, provided
//! that each item runs exactly once. The strided loops ensure that for any length and any number of blocks.
//! Each interleaved copy gets its own variables.
//!
//! Redundant execution is correct as long as all threads compute the same values. So a load from global
//! memory that another block may write is also left to the leader, and broadcast. The pass refuses to use an
//! atomic's result at grid level, since nothing can broadcast it to all blocks.

use std::mem;

use crate::analysis::mapping::{self, Effort, Mapping, Mappings};
use crate::builder::{Builder, Renames, Rewrite};
use crate::ir::{
    self, AccessKind, Block, Buffer, Collective, Expr, Fault, Layout, Level, LoopHint, Op, Place, Role,
    Space, Stmt, Target, Temp, Type, Value, WARP,
};
use crate::passes::Context;
use crate::passes::lower::exit_on_panic::{add_poll, has_check};
use crate::passes::optimise::limit::SMALL;

/// The number of blocks for a loop whose length only the device knows. It is enough to fill the largest GPU.
const BLOCKS_FOR_ANY_LENGTH: u64 = 1024;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Result<Block, Fault> {
    let mappings = mapping::choose(&cx.b, &body, cx.effort);
    if cx.specialises {
        require(&mut cx.b, &mappings);
    }
    let cold = cx.effort == Effort::Lean;
    let mut pass =
        Distribute { b: &mut cx.b, work: &mut cx.work, mappings, level: Level::Grid, refused: None };
    let mut body = pass.run(&body);
    // In a version that seldom runs, keep nvcc from unrolling loops with run-time bounds.
    ir::walk_mut(if cold { &mut body } else { &mut [] }, &mut |stmt| {
        if let Op::For { hint: hint @ LoopHint::None, end: Value::Temp(_), .. } = &mut stmt.op {
            *hint = LoopHint::Cold;
        }
    });
    pass.refused.map_or(Ok(body), Err)
}

/// Adds the alignments and row lengths that the mappings rely on to the current version's assumptions.
fn require(b: &mut Builder, Mappings { needs, long_rows, row_lengths, .. }: &Mappings) {
    needs.addresses.iter().for_each(|&(buffer, zeros)| b.require_aligned(buffer, zeros));
    needs.multiples.iter().for_each(|&(value, zeros)| b.require_multiple(value, zeros));
    long_rows.iter().for_each(|&enough| b.require(enough));
    for &(len, least) in row_lengths {
        b.require_bounds(len, crate::builder::Bounds { low: least.into(), ..b.bounds(len) });
    }
}

struct Distribute<'a> {
    b: &'a mut Builder,
    /// See [`Context::work`].
    work: &'a mut Vec<(Value, u64)>,
    mappings: Mappings,
    /// The level of the old code that is being copied.
    level: Level,
    /// The first reason to refuse the kernel.
    refused: Option<Fault>,
}

/// A `Par` that is being lowered. `len` is a new value, and `index` and `body` are old.
#[derive(Clone, Copy)]
struct ParLoop<'a> {
    level: Level,
    index: Temp,
    len: Value,
    body: &'a [Stmt],
}

impl Distribute<'_> {
    /// Emits a special register, such as `threadIdx.x`, as a `U64`.
    fn special(&mut self, register: Expr) -> Value {
        let value = self.b.expr(register);
        self.b.cast(value, Type::U64)
    }

    /// Returns how many threads of one block belong to one unit of `level`.
    fn threads_in(&self, level: Level) -> u64 {
        match level {
            Level::Thread => 1,
            Level::Warp => WARP.into(),
            Level::Block | Level::Grid => self.b.kernel.threads.into(),
        }
    }

    /// Returns the index of this thread's `unit` (its thread, warp or block) within the current warp or
    /// block, and the number of such units there.
    fn rank(&mut self, unit: Level) -> (Value, u64) {
        let (size, total) = (self.threads_in(unit), self.threads_in(self.level));
        let thread = self.special(Expr::ThreadIndex);
        let within = self.b.rem(thread, Value::u64(total));
        (self.b.div(within, Value::u64(size)), total / size)
    }

    /// Returns the start and the step of a loop in which a block takes `each` items at a time. At grid level
    /// that is a grid-stride loop. Below it, the current block or warp takes all the items.
    fn block_stride(&mut self, each: u64) -> (Value, Value) {
        if self.level != Level::Grid {
            return (Value::u64(0), Value::u64(each));
        }
        let (block, blocks) = (self.special(Expr::BlockIndex), self.special(Expr::BlockCount));
        (self.b.mul(block, Value::u64(each)), self.b.mul(blocks, Value::u64(each)))
    }

    /// Tells the launch plan about a grid-level statement with `len` items, of which a block takes `each` at
    /// a time.
    fn plan_work(&mut self, len: Value, each: u64) {
        if self.level == Level::Grid {
            let guess = (self.b.bounds(len).high as u64).min(BLOCKS_FOR_ANY_LENGTH * each).max(1);
            self.work.push((if self.b.is_launch_constant(len) { len } else { Value::u64(guess) }, each));
        }
    }

    fn region(&mut self, level: Level, emit: impl FnOnce(&mut Self)) {
        let body = self.nested(emit);
        self.b.push(Op::Region { level, body });
    }

    /// Emits old statements as code of `level`.
    fn at_level(&mut self, level: Level, stmts: &[Stmt]) {
        let (outer, at) = (mem::replace(&mut self.level, level), self.b.at);
        self.stmts(stmts);
        (self.level, self.b.at) = (outer, at);
    }

    /// Emits the body of a `Par` for the item `index`.
    fn item(&mut self, items: ParLoop<'_>, index: Value) {
        self.b.bind(items.index, index);
        match items.level {
            Level::Thread => self.at_level(Level::Thread, items.body),
            // Each item gets a region of its own, which tells `synchronise` that its global accesses need no
            // ordering with the next item's.
            level => self.region(level, |pass| pass.at_level(level, items.body)),
        }
    }

    /// Emits a loop over items of `level`. If the loop is long and holds a check, it polls the fault record,
    /// as the loops of `exit_on_panic` do.
    fn item_loop(
        &mut self,
        level: Level,
        range: [Value; 3],
        hint: LoopHint,
        emit: impl FnOnce(&mut Self, Value),
    ) {
        let mut op = self.built_loop(range, hint, emit);
        if op.blocks().any(|body| has_check(body))
            && let Some(rounds) = add_poll(self.b, &mut op, level)
        {
            self.b.push(Op::Set(rounds, Value::u32(0)));
        }
        self.b.push(op);
    }

    /// Emits a grid-stride loop over the tiles of `each` items that cover `first..end`, where `first` is a
    /// multiple of `each`. `emit` receives the first item of a tile.
    fn tiles(&mut self, [first, end]: [Value; 2], each: u64, emit: impl FnOnce(&mut Self, Value)) {
        let (block, blocks) = (self.special(Expr::BlockIndex), self.special(Expr::BlockCount));
        let size = Value::u64(each);
        // The loop counts tiles and not items, so its counter fits 32 bits on any grid.
        let (skipped, rounded) = (self.b.div(first, size), self.b.add(end, Value::u64(each - 1)));
        let range = [self.b.add(skipped, block), self.b.div(rounded, size), blocks];
        self.for_loop(range, LoopHint::Grid, |pass, tile| {
            let start = pass.b.mul(tile, size);
            emit(pass, start);
        });
    }

    /// Returns whether this is a grid-level loop whose indices fit 32 bits.
    fn is_small_grid(&self, len: Value) -> bool {
        self.level == Level::Grid && self.b.bounds(len).high <= SMALL.into()
    }

    /// Emits the items from `first` on, dealt out one at a time to the threads, warps or blocks. `most` is an
    /// upper bound on their number, and is `u64::MAX` unless this is a remainder loop.
    fn strided(&mut self, items: ParLoop<'_>, first: Value, most: u64, hint: LoopHint) {
        let (rank, units) = self.rank(items.level);
        let once = |pass: &mut Self, start: Value| {
            let index = pass.b.add(start, rank);
            let inside = if units == 1 && pass.level == Level::Grid {
                Value::TRUE
            } else {
                pass.b.lt(index, items.len)
            };
            if inside == Value::TRUE {
                pass.item(items, index)
            } else {
                pass.when(inside, |pass| pass.item(items, index))
            }
        };
        if self.is_small_grid(items.len) {
            return self.tiles([first, items.len], units, once);
        } else if self.level != Level::Grid && self.b.bounds(items.len).high.min(most.into()) <= units.into()
        {
            return once(self, first);
        }
        let (offset, step) = self.block_stride(units);
        let start = self.b.add(offset, rank);
        let hint = if self.level == Level::Grid { LoopHint::Grid } else { hint };
        if most < u64::MAX {
            let range = [start, items.len, step];
            return self.remainder(first, range, hint, |pass, index| pass.item(items, index));
        }
        let range = [self.b.add(first, start), items.len, step];
        self.item_loop(items.level, range, hint, |pass, index| pass.item(items, index));
    }

    /// Emits a short loop from `first + own` to `end`, which does not poll the fault record.
    ///
    /// After a failed check, `end` may be garbage close to 2^64, and an index could step past it, wrap, and
    /// never stop. If `end` can be that large, the loop counts the offset from `first` instead.
    fn remainder(
        &mut self,
        first: Value,
        [own, end, step]: [Value; 3],
        hint: LoopHint,
        emit: impl FnOnce(&mut Self, Value),
    ) {
        if self.b.bounds(end).high <= i64::MAX.into() {
            let start = self.b.add(first, own);
            return self.for_loop([start, end, step], hint, emit);
        }
        let left = self.b.sub(end, first);
        self.for_loop([own, left, step], hint, |pass, offset| {
            let index = pass.b.add(first, offset);
            emit(pass, index);
        });
    }

    /// Emits `len` rounded down to a multiple of `unit`.
    fn whole(&mut self, len: Value, unit: u64) -> Value {
        let count = self.b.div(len, Value::u64(unit));
        self.b.mul(count, Value::u64(unit))
    }

    /// Lowers a thread-level `Par` according to its [`Mapping`].
    fn threads(&mut self, items: ParLoop<'_>) {
        let Mapping { run, runs, whole, interleave } = self.mappings.of_loop[&items.index];
        let (rank, threads) = self.rank(Level::Thread);
        let tile = threads * run * runs;
        self.plan_work(items.len, tile);
        if tile == threads {
            return self.strided(items, Value::u64(0), u64::MAX, LoopHint::None);
        }
        let own = self.b.mul(rank, Value::u64(run));
        // The items of one thread within a tile, as offsets from its first.
        let offsets: Vec<u64> =
            (0..runs).flat_map(|n| (0..run).map(move |i| n * threads * run + i)).collect();
        if whole {
            return self.unrolled(items, own, &offsets, true, interleave);
        }
        let full = self.whole(items.len, tile);
        let full_tile = |pass: &mut Self, base: Value| {
            pass.b.name(base, Some("tile"));
            let first = pass.b.add(base, own);
            pass.unrolled(items, first, &offsets, false, interleave);
        };
        if self.is_small_grid(items.len) {
            self.tiles([Value::u64(0), full], tile, full_tile);
        } else if self.level == Level::Grid || runs > 1 {
            let (start, step) = self.block_stride(tile);
            let hint = if self.level == Level::Grid { LoopHint::Grid } else { LoopHint::Rolled };
            self.item_loop(Level::Thread, [start, full, step], hint, full_tile);
        }
        if self.level == Level::Grid || run == 1 {
            return self.strided(items, full, tile - 1, LoopHint::Rolled);
        }
        self.remainder_in_runs(items, own, full);
    }

    /// Emits the items from `full` on, for a loop below grid level in the blocked layout. `own` is this
    /// thread's first item within a tile.
    ///
    /// A row may well be shorter than a tile, so its remainder is taken in runs too, and only the last few
    /// items singly. If a tile has just one run for each thread, the loop over runs serves as the main loop
    /// as well.
    fn remainder_in_runs(&mut self, items: ParLoop<'_>, own: Value, full: Value) {
        let Mapping { run, runs, interleave, .. } = self.mappings.of_loop[&items.index];
        let threads = self.threads_in(self.level);
        let offsets: Vec<u64> = (0..run).collect();
        let in_runs = self.whole(items.len, run);
        let range = [own, in_runs, Value::u64(threads * run)];
        let one_run = |pass: &mut Self, first| pass.unrolled(items, first, &offsets, false, interleave);
        match runs {
            1 => self.item_loop(Level::Thread, range, LoopHint::Rolled, one_run),
            _ => self.remainder(full, range, LoopHint::Rolled, one_run),
        }
        if self.b.bounds(items.len).zeros < run.ilog2() {
            self.strided(items, in_runs, run - 1, LoopHint::Rolled);
        }
    }

    /// Emits a copy of the body for each item `first + offset`. If `tested`, each copy is predicated on its
    /// item being below the length. If `interleave`, the copies advance together, one statement at a time.
    fn unrolled(
        &mut self,
        items: ParLoop<'_>,
        first: Value,
        offsets: &[u64],
        tested: bool,
        interleave: bool,
    ) {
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
        // Keep the stores to one element's fields together. Another item's store between them might alias
        // them, which would keep `vectorise` from merging them.
        let is_same_element = |first: &Op, second: &Op| match (first, second) {
            (Op::Store { to: a, .. }, Op::Store { to: b, .. }) => (a.buffer, a.index) == (b.buffer, b.index),
            _ => false,
        };
        for stmts in
            items.body.chunk_by(|first, second| !interleave || is_same_element(&first.op, &second.op))
        {
            for (renames, inside) in &mut copies {
                mem::swap(&mut self.b.renames, renames);
                let copy = self.nested(|pass| pass.at_level(Level::Thread, stmts));
                self.b.splice(copy, *inside);
                mem::swap(&mut self.b.renames, renames);
            }
        }
    }

    /// Returns the renaming for one of several interleaved copies of `body`. It shares the values from
    /// outside the body, and has fresh variables for those that the body assigns.
    fn renames_for(&mut self, body: &[Stmt]) -> Renames {
        let mut renames = Renames::default();
        ir::walk(body, &mut |Stmt { op, .. }| {
            op.operands(|operand| {
                let outer = operand.temp().and_then(|temp| Some((temp, *self.b.renames.values.get(&temp)?)));
                renames.values.extend(outer);
            });
            for var in op.assigned() {
                let kernel = &mut self.b.kernel;
                renames
                    .vars
                    .entry(var)
                    .or_insert_with(|| kernel.new_var(var.ty, kernel.vars[var.id as usize]));
            }
        });
        renames
    }

    /// Returns whether `op`, in code above thread level, must be executed by the leader alone.
    fn happens_once(&self, op: &Op) -> bool {
        let once = |access: ir::Access| match access.target {
            Target::Memory(place) => match &self.b.kernel.buffer(place.buffer).space {
                Space::Group { level: Level::Thread, .. } => false,
                _ if access.atomic || access.kind != AccessKind::Read => true,
                // If another block writes this buffer, threads that each loaded it could see different
                // values, diverge, and miss a barrier.
                Space::Global(role) => self.level < Level::Grid && !matches!(role, Role::Input(_)),
                _ => false,
            },
            Target::Image(_) => access.kind != AccessKind::Read,
            Target::Fresh(_) | Target::Variable(_) | Target::FaultRecord => false,
        };
        self.level != Level::Thread && op.effects().accesses.into_iter().any(once)
    }

    /// Emits a statement for the leader alone, and broadcasts its result to the rest of the warp or block.
    fn once(&mut self, stmt: &Stmt) {
        let (rank, _) = self.rank(Level::Thread);
        let (offset, _) = self.block_stride(1);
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
            let space = Space::Group { level: Level::Block, len: 1, launch_len: None, in_registers: None };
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
                let items = ParLoop { level, index, len: self.b.renamed(len), body };
                self.region(level, |pass| {
                    if level == Level::Thread {
                        return pass.threads(items);
                    }
                    pass.plan_work(items.len, pass.threads_in(Level::Block) / pass.threads_in(level));
                    pass.strided(items, Value::u64(0), u64::MAX, LoopHint::Rolled);
                });
            }
            Op::Lanes { index, ref body } => self.region(Level::Thread, |pass| {
                let (rank, _) = pass.rank(Level::Thread);
                pass.b.bind(index, rank);
                pass.at_level(Level::Thread, body);
            }),
            // The striped arm is the default. If the choice was if-converted into guards, either arm is
            // correct.
            Op::Let(to, Expr::Blocked(_)) => self.b.bind(to, Value::FALSE),
            Op::If { ref then, .. } if self.mappings.blocked_arms.contains(&std::ptr::from_ref(stmt)) => {
                self.stmts(then)
            }
            ref op if self.happens_once(op) => self.once(stmt),
            _ => self.copy(stmt),
        }
    }
}
