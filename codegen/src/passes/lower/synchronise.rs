//! Places a barrier wherever two threads would otherwise touch one word out of order, and nowhere else.
//!
//! It walks the code of a block or warp with the accesses since the last barrier. A region of a lower level is one
//! step of that walk. Different items are unordered, so only reused shared memory needs a barrier between them.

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

/// Whether this is the code by which a pipeline fills a stage. The pipeline's own wait and barrier order that before
/// whatever follows.
fn is_prefetch(op: &Op) -> bool {
    matches!(op, Op::Region { level: Level::Thread, body } if matches!(body.last(), Some(Stmt { op: Op::CommitCopies, .. })))
}

fn without_regions(block: Block) -> Block {
    let mut flat = Vec::with_capacity(block.len());
    for mut stmt in block {
        stmt.op.blocks_mut().for_each(|inner| *inner = without_regions(mem::take(inner)));
        if let Op::Region { body, .. } = stmt.op { flat.extend(body) } else { flat.push(stmt) }
    }
    flat
}

/// The least that all paths to some point have passed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Passed {
    Nothing,
    /// A barrier of each warp, in the code of a block.
    Warps,
    /// A barrier that orders everything. So has a point that no path reaches.
    All,
}

/// What some code may touch while earlier accesses are still unordered: by [`Passed`], short of `All`.
type Head = [Footprint; 2];

/// What a loop means to the code around it, once its own barriers are in place.
struct Summary {
    /// With those barriers.
    body: Block,
    head: Head,
    /// From its start to its end.
    passed: Passed,
    /// What it may leave unordered when it ends.
    tail: Footprint,
    /// The same when it is left for an enclosing label.
    exits: Vec<(Label, Footprint)>,
}

impl Passed {
    fn apply(self, pending: &mut Footprint) {
        match self {
            Passed::Nothing => {}
            Passed::Warps => pending.settle_warps(),
            Passed::All => *pending = Footprint::default(),
        }
    }
}

struct Walk<'a> {
    b: &'a Builder,
    threads: &'a mut Threads,
    level: Level,
    active: Active,
    /// What is unordered at the breaks seen so far, by where they go.
    exits: FxHashMap<Label, Footprint>,
    loops: FxHashMap<Label, Rc<Summary>>,
}

impl<'a> Walk<'a> {
    fn new(b: &'a Builder, threads: &'a mut Threads, level: Level, active: Active) -> Self {
        Walk { b, threads, level, active, exits: FxHashMap::default(), loops: FxHashMap::default() }
    }

    fn footprint(&mut self, stmts: &[Stmt]) -> Footprint {
        Footprint::of(self.b, self.threads, stmts, &self.active, self.level < Level::Grid)
    }

    /// The level of a barrier that all of this code's threads pass together.
    fn full(&self) -> Level {
        self.level.min(Level::Block)
    }

    fn passing(&self, barrier: Level) -> Passed {
        if barrier >= self.full() { Passed::All } else { Passed::Warps }
    }

    /// The barrier for a need, if there is one. It is passed at once.
    fn place(&self, needed: Level, pending: &mut Footprint) -> Option<Level> {
        let level = Some(needed.min(self.level)).filter(|&level| level > Level::Thread)?;
        self.passing(level).apply(pending);
        Some(level)
    }

    fn block(&mut self, block: &mut Block, pending: &mut Footprint) {
        for mut stmt in mem::take(block) {
            if let Some(level) = self.stmt(&mut stmt, pending) {
                block.pop_if(|last| matches!(last.op, Op::Barrier(weaker) if weaker <= level));
                block.push(Stmt { op: Op::Barrier(level), at: stmt.at });
            }
            block.push(stmt);
        }
    }

    /// Gives the barrier that must precede it.
    fn stmt(&mut self, stmt: &mut Stmt, pending: &mut Footprint) -> Option<Level> {
        match &mut stmt.op {
            Op::Let(..) | Op::Get(..) | Op::Set(..) => {}
            Op::Barrier(level) => self.passing(*level).apply(pending),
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
            Op::Region { level, body } if *level >= self.full() => {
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
                let barrier = self.place(pending.barrier_before(self.b, &next), pending);
                if !is_prefetch(&stmt.op) {
                    pending.add(&next);
                }
                return barrier;
            }
        }
        None
    }

    fn repeat(&mut self, stmt: &mut Stmt, pending: &mut Footprint) -> Option<Level> {
        let summary = self.summary(&stmt.op);
        stmt.op.blocks_mut().for_each(|body| body.clone_from(&summary.body));
        let mut settled = pending.clone();
        settled.settle_warps();
        let [at_once, later] = &summary.head;
        let needed = pending.barrier_before(self.b, at_once).max(settled.barrier_before(self.b, later));
        let barrier = self.place(needed, pending);
        for (label, exit) in &summary.exits {
            let known = self.exits.entry(*label).or_default();
            known.add(exit);
            known.add(pending);
        }
        summary.passed.apply(pending);
        pending.add(&summary.tail);
        barrier
    }

    fn summary(&mut self, op: &Op) -> Rc<Summary> {
        let (&Op::Loop { label, ref body } | &Op::For { label, ref body, .. }) = op else {
            unreachable!("only a loop has a summary")
        };
        if let Some(known) = self.loops.get(&label) {
            return known.clone();
        }
        // A trial walk shows what an iteration leaves to the next, so that no barrier is placed which one for that
        // would make needless. The last walk adds whatever the real placement still lacks.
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
        let round = self.head(&body, Passed::Nothing, &mut head, &mut breaks);
        let by_count = match *op {
            Op::For { start, end, .. } if self.b.bounds(start).high < self.b.bounds(end).low => round,
            Op::For { .. } => Passed::Nothing,
            _ => Passed::All,
        };
        let passed = by_count.min(breaks.remove(&label).unwrap_or(Passed::All));
        let summary = Rc::new(Summary { body, head, passed, tail, exits: exits.into_iter().collect() });
        self.loops.insert(label, summary.clone());
        summary
    }

    /// Follows code that has its barriers, until every path has passed a full one. Gives what its end has passed.
    fn head(
        &mut self,
        block: &[Stmt],
        mut passed: Passed,
        head: &mut Head,
        breaks: &mut FxHashMap<Label, Passed>,
    ) -> Passed {
        for stmt in block {
            let mut leave = |label: Label| {
                let least = breaks.entry(label).or_insert(passed);
                *least = passed.min(*least);
            };
            passed = match &stmt.op {
                _ if passed == Passed::All => break,
                Op::Let(..) | Op::Get(..) | Op::Set(..) => passed,
                Op::Barrier(level) => passed.max(self.passing(*level)),
                Op::Break(label) => {
                    leave(*label);
                    Passed::All
                }
                Op::If { then, otherwise, .. } => {
                    self.head(then, passed, head, breaks).min(self.head(otherwise, passed, head, breaks))
                }
                Op::Scope { label, body } => {
                    self.head(body, passed, head, breaks).min(breaks.remove(label).unwrap_or(Passed::All))
                }
                Op::Region { level, body } if *level >= self.full() => self.head(body, passed, head, breaks),
                op @ (Op::Loop { .. } | Op::For { .. }) => {
                    let inner = self.summary(op);
                    inner.exits.iter().for_each(|(label, _)| leave(*label));
                    head[passed as usize].add(&inner.head[0]);
                    head[1].add(&inner.head[1]);
                    passed.max(inner.passed)
                }
                _ => {
                    head[passed as usize].add(&self.footprint(slice::from_ref(stmt)));
                    passed
                }
            };
        }
        passed
    }
}
