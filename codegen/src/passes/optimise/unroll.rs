//! The `unroll` pass: fully unrolls short loops, and partly unrolls loops over the stages of a buffer.
//!
//! Once `for j in 0..32 { dot += w[j] * x[j] }` is unrolled, every index is a constant and the arrays can
//! stay in registers. Other short loops are unrolled too, so that later passes see the accesses of a small
//! stencil side by side:
//!
//! ```text
//! // before                             // after
//! '1: for %i: u64 in 0..2 step 1 {      %x: u32 = load @xs[%first]
//!   %1: u64 = add %first, %i            %1: u64 = add %first, 1
//!   %x: u32 = load @xs[%1]              %x.2: u32 = load @xs[%1]
//! }
//! ```
//!
//! A double-buffered loop chooses a *stage* of a shared array by `k % 2`. It is unrolled by two, with a
//! constant for the remainder in each copy. `synchronise` can then see that an iteration writes one half of
//! the array while it reads the other, and needs one barrier for each iteration instead of two. Up to four
//! stages are recognised.
//!
//! # Soundness
//!
//! The copies run in the order of the iterations, and a `Break` from the loop leaves them all. Where the trip
//! count is not known, each copy first tests for the end. A remainder is replaced only if its dividend is
//! affine in the loop's index and its divisor divides the unroll factor, so it is the same each time that a
//! copy runs.

use rustc_hash::FxHashMap;

use crate::analysis::affine::Poly;
use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Binary, Block, Expr, Level, LoopHint, Op, Space, Stmt, Temp, Type, Value};
use crate::passes::Context;

/// The limits for unrolling any innermost loop: its trip count, and its statements after unrolling.
const SHORT: (i128, usize) = (16, 600);
/// The higher limits for a loop whose index selects an element of an array that could stay in registers.
const OVER_ARRAY: (i128, usize) = (64, 4000);

/// The greatest bound on the trip count for which a loop with a run-time end is unrolled.
const MOST_OPEN_TRIPS: i128 = 4;

/// The most stages of a buffer.
const MOST_STAGES: u64 = 4;
/// The most statements in the body of a loop that is unrolled for its stages.
const MOST_STAGED: usize = 4000;

/// How many statements unrolling may add to one kernel.
const MOST_ADDED: usize = 100_000;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    Unroll { b: &mut cx.b, fuel: MOST_ADDED, stages: FxHashMap::default() }.run(&body)
}

struct Unroll<'a> {
    b: &'a mut Builder,
    /// How many more statements unrolling may add.
    fuel: usize,
    /// The constant for each old remainder, in the copy that is being emitted.
    stages: FxHashMap<Temp, Value>,
}

/// A value `temp` that equals `(factor * index + offset) % count`, and may select a stage.
struct Stage {
    temp: Temp,
    factor: i128,
    offset: i128,
    count: u64,
}

/// Returns whether `body` holds parallel loops, stored arrays or collectives. Such a loop is never fully
/// unrolled.
fn has_threads(body: &[Stmt]) -> bool {
    ir::any(body, &|op| {
        matches!(op, Op::Par { .. } | Op::Lanes { .. } | Op::Alloc(_)) || op.effects().team.is_some()
    })
}

impl Unroll<'_> {
    /// Returns whether the loop's index selects an element of an array that could stay in registers.
    fn indexes_array(&self, index: Temp, body: &[Stmt]) -> bool {
        let follows = |value: Value| self.b.age(value) == self.b.age(index.into());
        let is_private =
            |id| matches!(self.b.kernel.buffer(id).space, Space::Group { level: Level::Thread, .. });
        // A short array is indexed by selects, whose conditions compare the index, or its bits, with
        // constants.
        let is_choice = |cond| matches!(self.b.def(cond), Some(Expr::Binary(Binary::Eq, _, Value::Const(_))));
        ir::any(body, &|op| match *op {
            Op::Pick { index, .. } | Op::Put { index, .. } => follows(index),
            Op::Let(_, Expr::Select(cond, ..)) => follows(cond) && is_choice(cond),
            _ => op.places().any(|(place, _)| is_private(place.buffer) && follows(place.index)),
        })
    }

    /// Takes `statements` from the budget, and returns whether it had that many.
    fn spend(&mut self, statements: usize) -> bool {
        self.fuel.checked_sub(statements).map(|left| self.fuel = left).is_some()
    }

    /// Emits a statement whose inner loops have been handled, and unrolls it if it is a loop that is worth
    /// it.
    fn finish(&mut self, stmt: &Stmt) {
        let Op::For { label, index, start: Value::Const(start), end, hint, ref body, .. } = stmt.op else {
            return self.b.copy(stmt);
        };
        if has_threads(body) {
            let stages = self.stages_in(index, body);
            let stages = if let LoopHint::Pipelined(_) = hint { Vec::new() } else { stages };
            let period =
                (2..=MOST_STAGES).find(|period| stages.iter().all(|stage| period % stage.count == 0));
            return match period
                .filter(|_| !stages.is_empty() && start.int() >= 0 && ir::size(body) <= MOST_STAGED)
            {
                Some(period) if self.spend(period as usize * ir::size(body)) => {
                    self.unroll_stages(stmt, &stages, period)
                }
                _ => self.b.copy(stmt),
            };
        }
        let trips = (self.b.bounds(end).high - start.int()).max(0);
        if end.known().is_none() && (trips > MOST_OPEN_TRIPS || hint != LoopHint::None) {
            return self.b.copy(stmt);
        }
        let within =
            |(most_trips, most_size)| trips <= most_trips && trips as usize * ir::size(body) <= most_size;
        let worthwhile = within(SHORT) && !ir::any(body, &|op| op.effects().is_loop())
            || within(OVER_ARRAY) && self.indexes_array(index, body);
        if !worthwhile || !self.spend(trips as usize * ir::size(body)) {
            return self.b.copy(stmt);
        }
        let label = self.b.relabel(label);
        let body = self.b.nested(|b| {
            for trip in 0..trips {
                if !b.has_left() {
                    let (counter, end) = (Value::int(index.ty, (start.int() + trip) as u64), b.renamed(end));
                    let over = b.le(end, counter);
                    if over != Value::FALSE {
                        b.when(over, |b| b.push(Op::Break(label)));
                    }
                    b.bind(index, counter);
                    b.stmts(body);
                }
            }
        });
        self.b.push(Op::Scope { label, body });
    }

    /// Returns the remainders of the loop's index by small constants, or nothing if the body accesses no
    /// array that threads share.
    fn stages_in(&self, index: Temp, body: &[Stmt]) -> Vec<Stage> {
        let is_shared = |id| {
            matches!(self.b.kernel.buffer(id).space, Space::Group { level: Level::Warp | Level::Block, .. })
        };
        let mut stages = Vec::new();
        ir::walk(body, &mut |stmt| {
            let Op::Let(temp, Expr::Binary(op, x, Value::Const(n))) = stmt.op else { return };
            let count = match op {
                Binary::Rem if x.ty().is_unsigned() || self.b.bounds(x).low >= 0 => n.bits(),
                Binary::And if n.bits() % 2 == 1 && n.bits() < MOST_STAGES => n.bits() + 1,
                _ => return,
            };
            // Wrapping preserves a remainder by a power of two, and no loop runs long enough for a 64-bit
            // index to wrap.
            let may_wrap = count.is_power_of_two() || x.ty() == Type::U64;
            let poly =
                if may_wrap && x.ty().is_int() { Poly::modular(self.b, x) } else { Poly::exact(self.b, x) };
            if let Some((Some(factor @ 1..=16), Some(offset))) =
                poly.split(index).map(|(x, y)| (x.known(), y.known()))
                && (2..=MOST_STAGES).contains(&count)
                && (count.is_power_of_two() || (0..1 << 32).contains(&offset))
            {
                stages.push(Stage { temp, factor, offset, count });
            }
        });
        stages.retain(|_| ir::any(body, &|op| op.places().any(|(place, _)| is_shared(place.buffer))));
        stages
    }

    /// Emits a loop unrolled `period` times, with a constant for each of `stages` in each copy.
    fn unroll_stages(&mut self, stmt: &Stmt, stages: &[Stage], period: u64) {
        let Op::For { label, index: old, start: Value::Const(first), end, hint, ref body, .. } = stmt.op
        else {
            return;
        };
        let b = &mut *self.b;
        let (start, end) = (Value::Const(first), b.renamed(end));
        let end = b.max(end, start);
        let trips = b.sub(end, start);
        let trips = b.cast(trips, Type::U64);
        let (whole, rest) = (b.div(trips, Value::u64(period)), b.rem(trips, Value::u64(period)));
        let partial = b.min(rest, Value::u64(1));
        let range = [Value::u64(0), b.add(whole, partial), Value::u64(1)];
        let (label, mark) = (b.relabel(label), b.mark());
        let index = b.index(range[0], range[1], range[2]);
        let done = b.mul(index.into(), Value::u64(period));
        for copy in 0..period {
            if self.b.has_left() {
                break;
            }
            let trip = self.b.add(done, Value::u64(copy));
            let over = if copy == 0 { Value::FALSE } else { self.b.le(trips, trip) };
            if over != Value::FALSE {
                self.when(over, |pass| pass.b.push(Op::Break(label)));
            }
            let trip = self.b.cast(trip, old.ty);
            let counter = self.b.add(trip, start);
            self.b.bind(old, counter);
            for &Stage { temp, factor, offset, count } in stages {
                let stage = (factor * (first.int() + i128::from(copy)) + offset).rem_euclid(count.into());
                self.stages.insert(temp, Value::int(temp.ty, stage as u64));
            }
            ConstantStages { b: self.b, stages: &self.stages }.stmts(body);
        }
        let body = self.b.close(mark);
        self.b.at = stmt.at;
        self.b.push(Op::For { label, index, start: range[0], end: range[1], step: range[2], hint, body });
    }
}

/// Copies a loop's body, with constants in place of the remainders that select its stages.
struct ConstantStages<'a> {
    b: &'a mut Builder,
    stages: &'a FxHashMap<Temp, Value>,
}

impl Rewrite for ConstantStages<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::Let(temp, _) if let Some(&stage) = self.stages.get(&temp) => self.b.bind(temp, stage),
            _ => self.copy(stmt),
        }
    }
}

impl Rewrite for Unroll<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if !matches!(stmt.op, Op::For { start: Value::Const(_), .. }) {
            return self.copy(stmt);
        }
        for copied in self.nested(|pass| pass.copy(stmt)) {
            self.finish(&copied);
        }
    }
}
