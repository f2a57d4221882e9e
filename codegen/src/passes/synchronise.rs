//! Places a barrier wherever two threads would otherwise touch one word out of order, and nowhere else.
//!
//! It walks the code of a block or warp with the accesses since the last barrier. A region of a lower level is one
//! step of that walk. Different items are unordered, so only reused shared memory needs a barrier between them.

use std::{mem, slice};

use rustc_hash::FxHashMap;

use super::footprint::Footprint;
use super::threads::{Active, Threads};
use crate::build::Builder;
use crate::ir::{Block, Label, Level, Op, Stmt};

pub(super) fn run(b: &Builder, mut body: Block) -> Block {
    let mut threads = Threads::exact(b.kernel.threads);
    let everyone = threads.everyone();
    Walk::new(b, &mut threads, Level::Grid, everyone).block(&mut body, &mut Footprint::default());
    without_regions(body)
}

fn without_regions(block: Block) -> Block {
    let mut flat = Vec::with_capacity(block.len());
    for mut stmt in block {
        stmt.op.blocks_mut().for_each(|inner| *inner = without_regions(mem::take(inner)));
        if let Op::Region { body, .. } = stmt.op { flat.extend(body) } else { flat.push(stmt) }
    }
    flat
}

/// What a loop means to the code around it, once its own barriers are in place.
#[derive(Clone)]
struct Summary {
    /// What it may touch before its first barrier.
    head: Footprint,
    /// What may be unordered when it ends.
    tail: Footprint,
    /// The same when it is left for an enclosing label.
    exits: Vec<(Label, Footprint)>,
}

struct Walk<'a> {
    b: &'a Builder,
    threads: &'a mut Threads,
    level: Level,
    active: Active,
    /// What is unordered at the breaks seen so far, by where they go.
    exits: FxHashMap<Label, Footprint>,
    loops: FxHashMap<Label, Summary>,
}

impl<'a> Walk<'a> {
    fn new(b: &'a Builder, threads: &'a mut Threads, level: Level, active: Active) -> Self {
        Walk { b, threads, level, active, exits: FxHashMap::default(), loops: FxHashMap::default() }
    }

    fn footprint(&mut self, stmts: &[Stmt]) -> Footprint {
        Footprint::of(self.b, self.threads, stmts, &self.active, self.level < Level::Grid)
    }

    fn pass_barrier(&self, level: Level, pending: &mut Footprint) {
        if level >= self.level.min(Level::Block) {
            *pending = Footprint::default()
        } else {
            pending.settle_warps()
        }
    }

    /// The barrier, if any, that `pending` needs before `next`. It is passed at once.
    fn order(&self, pending: &mut Footprint, next: &Footprint) -> Option<Level> {
        let level = Some(pending.barrier_before(self.b, next).min(self.level))
            .filter(|&level| level > Level::Thread)?;
        self.pass_barrier(level, pending);
        Some(level)
    }

    fn block(&mut self, block: &mut Block, pending: &mut Footprint) {
        for mut stmt in mem::take(block) {
            let barrier = self.stmt(&mut stmt, pending);
            block.extend(barrier.map(|level| Stmt { op: Op::Barrier(level), at: stmt.at }));
            block.push(stmt);
        }
    }

    /// Gives the barrier that must precede it.
    fn stmt(&mut self, stmt: &mut Stmt, pending: &mut Footprint) -> Option<Level> {
        match &mut stmt.op {
            Op::Let(..) | Op::Get(..) | Op::Set(..) => {}
            Op::Barrier(level) => self.pass_barrier(*level, pending),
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
            Op::Loop { .. } | Op::For { .. } => return self.repeat(stmt, pending),
            Op::Region { level, body } if *level >= self.level.min(Level::Block) => {
                let outer = mem::replace(&mut self.level, *level);
                self.block(body, pending);
                self.level = outer;
                pending.forget_global();
            }
            op => {
                if let Op::Region { level: Level::Warp, body } = op {
                    Walk::new(self.b, self.threads, Level::Warp, self.active.clone())
                        .block(body, &mut Footprint::default());
                }
                let next = self.footprint(slice::from_ref(stmt));
                let barrier = self.order(pending, &next);
                pending.add(&next);
                return barrier;
            }
        }
        None
    }

    fn repeat(&mut self, stmt: &mut Stmt, pending: &mut Footprint) -> Option<Level> {
        let (Op::Loop { label, body } | Op::For { label, body, .. }) = &mut stmt.op else { return None };
        let summary = match self.loops.get(label) {
            Some(summary) => summary.clone(),
            None => self.summarise(*label, body),
        };
        let barrier = self.order(pending, &summary.head);
        for (label, exit) in &summary.exits {
            let known = self.exits.entry(*label).or_default();
            known.add(exit);
            known.add(pending);
        }
        pending.add(&summary.tail);
        barrier
    }

    fn summarise(&mut self, label: Label, body: &mut Block) -> Summary {
        let outer = mem::take(&mut self.exits);
        let mut tail = Footprint::default();
        // The second walk starts with what the first left, as an iteration does.
        for _ in 0..2 {
            let mut pending = tail.clone();
            self.block(body, &mut pending);
            tail.add(&pending);
        }
        let mut exits = mem::replace(&mut self.exits, outer);
        tail.add(&exits.remove(&label).unwrap_or_default());
        let full = self.level.min(Level::Block);
        let first_barrier =
            body.iter().position(|stmt| matches!(stmt.op, Op::Barrier(level) if level >= full));
        let head = self.footprint(&body[..first_barrier.unwrap_or(body.len())]);
        let summary = Summary { head, tail, exits: exits.into_iter().collect() };
        self.loops.insert(label, summary.clone());
        summary
    }
}
