//! The `synchronise` pass: inserts a barrier wherever two threads might otherwise make conflicting accesses
//! to one word out of order.
//!
//! In the source, the statements of a block's or warp's code complete one after another. After `distribute`
//! each thread runs through them at its own pace, and this pass restores the order where it matters. It then
//! removes the `region` markers.
//!
//! ```text
//! // before                          // after
//! '1: grid for %b: u64 in .. {       '1: grid for %b: u64 in .. {
//!   region block {                     barrier block
//!     region thread {                  store %x to @row[%t]
//!       store %x to @row[%t]           barrier block
//!     }                                %1: u64 = sub 63, %t
//!     region thread {                  %y: u32 = load @row[%1]
//!       %1: u64 = sub 63, %t         }
//!       %y: u32 = load @row[%1]
//!     }
//!   }
//! }
//! ```
//!
//! The second barrier orders the loads after the stores. The first is for the loop: the next iteration's
//! stores must wait for this iteration's loads.
//!
//! # The algorithm
//!
//! This is a forward dataflow analysis. Its state, `pending`, is the [`Footprint`] of the accesses that no
//! barrier has ordered yet. Each statement's footprint is compared with `pending`. If they conflict, the
//! narrowest sufficient barrier is inserted before the statement, and clears what it orders from `pending`.
//! Where paths join, their footprints are united.
//!
//! A loop's body is walked again with the state from its own end, which finds the conflicts between
//! iterations. The outcome is cached as a [`LoopSummary`], so the time does not grow exponentially with the
//! depth of a nest.
//!
//! # Soundness
//!
//! Footprints over-approximate, so every path between two conflicting accesses gets a barrier, with the three
//! exceptions below. [`crate::analysis::footprint`] defines a conflict.
//!
//! A barrier must also be reached by all of its threads. Barriers are inserted only in code whose control
//! flow is uniform across the block or warp. A region of a lower level is treated as a single statement, with
//! barriers before it and never inside. A warp's region within a block's code first gets a walk of its own,
//! which inserts warp barriers.
//!
//! Three kinds of access are deliberately left out of `pending`:
//!
//! - The global accesses of an item that the whole block or warp has finished. The items of a `Par` are
//!   unordered in the source, so only the reuse of shared memory needs a barrier between two of them.
//!   `distribute` gives each such item a region, whose end drops these accesses. Those of a lower level's
//!   region, such as a `par thread` in a block's code, stay pending for the statements after it.
//! - Global accesses in grid-level code, since no barrier can order different blocks.
//! - The accesses with which `pipeline` starts to fill a stage, which its own wait and barrier order.

use std::rc::Rc;
use std::{mem, slice};

use rustc_hash::FxHashMap;

use crate::analysis::footprint::Footprint;
use crate::analysis::threads::{Active, Threads};
use crate::builder::Builder;
use crate::ir::{Block, Label, Level, Op, Stmt};

pub(in crate::passes) fn run(b: &Builder, mut body: Block) -> Block {
    let mut threads = Threads::exact(b.kernel.threads);
    let everyone = threads.everyone();
    Walk::new(b, &mut threads, Level::Grid, everyone).block(&mut body, &mut Footprint::default());
    without_regions(body)
}

/// Returns whether `op` is the code with which `pipeline` starts to fill a stage. The pipeline's own wait and
/// barrier order those accesses before any use, so they need not be pending.
fn is_prefetch(op: &Op) -> bool {
    matches!(op, Op::Region { level: Level::Thread, body } if matches!(body.last(), Some(Stmt { op: Op::CommitCopies, .. })))
}

/// Replaces every `Region` by its body.
fn without_regions(block: Block) -> Block {
    let mut flat = Vec::with_capacity(block.len());
    for mut stmt in block {
        stmt.op.blocks_mut().for_each(|inner| *inner = without_regions(mem::take(inner)));
        if let Op::Region { body, .. } = stmt.op { flat.extend(body) } else { flat.push(stmt) }
    }
    flat
}

/// The widest barrier that every path to some point has crossed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Crossed {
    /// Some path has crossed no barrier.
    Nothing,
    /// A warp barrier, in the code of a block. It orders only the accesses within each warp.
    Warps,
    /// A barrier for all the threads that run this code, which orders everything. An unreachable point has
    /// this value too.
    All,
}

/// The accesses that some code may make before its first full barrier, indexed by [`Crossed`]: those before
/// any barrier, and those after only a warp barrier.
type Head = [Footprint; 2];

/// The effect of a loop on the code around it, once the loop has its own barriers.
struct LoopSummary {
    /// The loop's body, with its barriers inserted.
    body: Block,
    /// The loop's accesses that may conflict with those pending on entry.
    head: Head,
    /// The widest barrier that every path from the loop's entry to its end crosses.
    crossed: Crossed,
    /// The loop's accesses that may still be pending when it ends.
    tail: Footprint,
    /// The loop's accesses that may still be pending when it breaks to each enclosing label.
    exits: Vec<(Label, Footprint)>,
}

impl Crossed {
    /// Updates `pending` for having crossed this barrier.
    fn apply(self, pending: &mut Footprint) {
        match self {
            Crossed::Nothing => {}
            Crossed::Warps => pending.sync_warps(),
            Crossed::All => *pending = Footprint::default(),
        }
    }
}

/// The state of the walk that inserts barriers.
struct Walk<'a> {
    b: &'a Builder,
    threads: &'a mut Threads,
    /// The level of the code that is being walked.
    level: Level,
    /// The threads that may run this code. It is all of them, since [`Footprint::of`] itself follows the
    /// conditions within a statement.
    active: Active,
    /// The accesses that are pending at the `Break`s seen so far, by their target.
    exits: FxHashMap<Label, Footprint>,
    /// The summary of each loop that has been walked.
    loops: FxHashMap<Label, Rc<LoopSummary>>,
}

impl<'a> Walk<'a> {
    fn new(b: &'a Builder, threads: &'a mut Threads, level: Level, active: Active) -> Self {
        Walk { b, threads, level, active, exits: FxHashMap::default(), loops: FxHashMap::default() }
    }

    /// Computes the footprint of `stmts`. Grid-level code ignores global memory, since no barrier can order
    /// different blocks.
    fn footprint(&mut self, stmts: &[Stmt]) -> Footprint {
        Footprint::of(self.b, self.threads, stmts, &self.active, self.level < Level::Grid)
    }

    /// Returns the level of a *full* barrier: one for all the threads of the block or warp that runs this
    /// code.
    fn full(&self) -> Level {
        self.level.min(Level::Block)
    }

    /// Classifies a barrier of this level as full, or as only a warp barrier.
    fn crossing(&self, barrier: Level) -> Crossed {
        if barrier >= self.full() { Crossed::All } else { Crossed::Warps }
    }

    /// Returns the barrier to insert for a conflict that needs `needed`, if any, and clears from `pending`
    /// the accesses that it orders.
    fn barrier_for(&self, needed: Level, pending: &mut Footprint) -> Option<Level> {
        let level = Some(needed.min(self.level)).filter(|&level| level > Level::Thread)?;
        self.crossing(level).apply(pending);
        Some(level)
    }

    /// Inserts the barriers that `block` needs, and updates `pending` from its start to its end.
    fn block(&mut self, block: &mut Block, pending: &mut Footprint) {
        for mut stmt in mem::take(block) {
            if let Some(level) = self.stmt(&mut stmt, pending) {
                block.pop_if(|last| matches!(last.op, Op::Barrier(weaker) if weaker <= level));
                block.push(Stmt { op: Op::Barrier(level), at: stmt.at });
            }
            block.push(stmt);
        }
    }

    /// Inserts the barriers inside `stmt`, and updates `pending`. Returns the barrier that must precede
    /// `stmt`, if any.
    fn stmt(&mut self, stmt: &mut Stmt, pending: &mut Footprint) -> Option<Level> {
        match &mut stmt.op {
            Op::Let(..) | Op::Get(..) | Op::Set(..) => {}
            Op::Barrier(level) => self.crossing(*level).apply(pending),
            Op::Break(label) => self.exits.entry(*label).or_default().add(&mem::take(pending)),
            Op::If { then, otherwise, .. } => {
                let mut other = pending.clone();
                self.block(then, pending);
                self.block(otherwise, &mut other);
                pending.add(&other);
            }
            Op::Scope { label, body } => {
                self.block(body, pending);
                pending.add(&self.exits.remove(label).unwrap_or_default());
            }
            Op::Loop { .. } | Op::For { .. } => return self.visit_loop(stmt, pending),
            // Control flow in this region is still uniform for the whole block or warp, so barriers may stand
            // inside it.
            Op::Region { level, body } if *level >= self.full() => {
                let outer = mem::replace(&mut self.level, *level);
                self.block(body, pending);
                self.level = outer;
                // The region is one item or a whole `Par`, and the next item need not see its global writes.
                pending.forget_global();
            }
            // Anything else is one step: a single access, or a whole region of a lower level.
            op => {
                if let Op::Region { level: Level::Warp, body } = op {
                    Walk::new(self.b, self.threads, Level::Warp, self.active.clone())
                        .block(body, &mut Footprint::default());
                }
                let next = self.footprint(slice::from_ref(stmt));
                let barrier = self.barrier_for(pending.barrier_before(self.b, &next), pending);
                if !is_prefetch(&stmt.op) {
                    pending.add(&next);
                }
                return barrier;
            }
        }
        None
    }

    /// Handles a loop as [`Walk::stmt`] does, by applying its summary.
    fn visit_loop(&mut self, stmt: &mut Stmt, pending: &mut Footprint) -> Option<Level> {
        let summary = self.summary(&stmt.op);
        stmt.op.blocks_mut().for_each(|body| body.clone_from(&summary.body));
        let mut synced = pending.clone();
        synced.sync_warps();
        let [at_once, later] = &summary.head;
        let needed = pending.barrier_before(self.b, at_once).max(synced.barrier_before(self.b, later));
        let barrier = self.barrier_for(needed, pending);
        for (label, exit) in &summary.exits {
            let known = self.exits.entry(*label).or_default();
            known.add(exit);
            known.add(pending);
        }
        summary.crossed.apply(pending);
        pending.add(&summary.tail);
        barrier
    }

    /// Inserts the barriers that a loop needs for its own accesses, and summarises the loop. The result does
    /// not depend on what is pending on entry, so it is cached.
    fn summary(&mut self, op: &Op) -> Rc<LoopSummary> {
        let (&Op::Loop { label, ref body } | &Op::For { label, ref body, .. }) = op else {
            unreachable!("only a loop has a summary")
        };
        if let Some(known) = self.loops.get(&label) {
            return known.clone();
        }
        // Dry-run the body first, to find the accesses that carry into the next iteration. A barrier placed
        // for those may cover other conflicts too, which then need none of their own. The first real walk
        // places the barriers, and the second adds any that the state at its end still requires.
        let (outer, mut pending) = (mem::take(&mut self.exits), Footprint::default());
        self.block(&mut body.clone(), &mut pending);
        self.exits.clear();
        let (mut body, mut tail) = (body.clone(), Footprint::default());
        for _ in 0..2 {
            self.block(&mut body, &mut pending);
            tail.add(&pending);
        }
        let mut exits = mem::replace(&mut self.exits, outer);
        tail.add(&exits.remove(&label).unwrap_or_default());

        let (mut head, mut breaks) = (Head::default(), FxHashMap::default());
        let by_iteration = self.head(&body, Crossed::Nothing, &mut head, &mut breaks);
        // The barriers in the body count for a `For` only if it is certain to iterate. A `Loop` ends only by
        // a `Break`.
        let by_count = match *op {
            Op::For { start, end, .. } if self.b.bounds(start).high < self.b.bounds(end).low => by_iteration,
            Op::For { .. } => Crossed::Nothing,
            _ => Crossed::All,
        };
        let crossed = by_count.min(breaks.remove(&label).unwrap_or(Crossed::All));
        let summary = Rc::new(LoopSummary { body, head, crossed, tail, exits: exits.into_iter().collect() });
        self.loops.insert(label, summary.clone());
        summary
    }

    /// Adds to `head` the accesses that `block`, which already has its barriers, may make before a full
    /// barrier.
    ///
    /// `crossed` is the state on entry, and the result is the state at the end. `breaks` receives the least
    /// state at the `Break`s to each label.
    fn head(
        &mut self,
        block: &[Stmt],
        mut crossed: Crossed,
        head: &mut Head,
        breaks: &mut FxHashMap<Label, Crossed>,
    ) -> Crossed {
        for stmt in block {
            let mut leave = |label: Label| {
                let least = breaks.entry(label).or_insert(crossed);
                *least = crossed.min(*least);
            };
            crossed = match &stmt.op {
                _ if crossed == Crossed::All => break,
                Op::Let(..) | Op::Get(..) | Op::Set(..) => crossed,
                Op::Barrier(level) => crossed.max(self.crossing(*level)),
                Op::Break(label) => {
                    leave(*label);
                    Crossed::All
                }
                Op::If { then, otherwise, .. } => {
                    self.head(then, crossed, head, breaks).min(self.head(otherwise, crossed, head, breaks))
                }
                Op::Scope { label, body } => {
                    self.head(body, crossed, head, breaks).min(breaks.remove(label).unwrap_or(Crossed::All))
                }
                Op::Region { level, body } if *level >= self.full() => self.head(body, crossed, head, breaks),
                op @ (Op::Loop { .. } | Op::For { .. }) => {
                    let inner = self.summary(op);
                    inner.exits.iter().for_each(|(label, _)| leave(*label));
                    head[crossed as usize].add(&inner.head[0]);
                    head[1].add(&inner.head[1]);
                    crossed.max(inner.crossed)
                }
                _ => {
                    head[crossed as usize].add(&self.footprint(slice::from_ref(stmt)));
                    crossed
                }
            };
        }
        crossed
    }
}
