//! Gives straight-line code a fast path: no test for each element, and accesses of up to 16 bytes.
//!
//! One test lets through a thread whose elements are all in range and whose addresses are aligned. Any other thread
//! runs the code as it was, with the same result. Where the runs of a whole warp are in range but misaligned, a third
//! path [coalesces them](exchange).

use std::{mem, slice};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::exchange::{self, Convergence};
use super::halves;
use crate::analysis::runs::{self, Run};
use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Binary, Block, Expr, Op, Place, Space, Stmt, Temp, Type, Unary, Value, Var};
use crate::passes::Context;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    let (b, body) = (&mut cx.b, &body);
    let mut uses = FxHashMap::default();
    ir::walk(body, &mut |stmt| count_uses(&stmt.op, &mut uses));
    let convergence = Convergence::of_kernel(body);
    let mut pass = Vectorise { b, uses, lost: FxHashSet::default(), fast_paths: Vec::new(), convergence };
    let body = pass.run(body);
    cx.fast_paths = pass.fast_paths;
    body
}

fn count_uses(op: &Op, uses: &mut FxHashMap<Temp, u32>) {
    op.operands(|operand| operand.temp().into_iter().for_each(|temp| *uses.entry(temp).or_default() += 1));
}

/// Whether it may be copied, with some threads running one copy and some the other.
fn is_straight(op: &Op) -> bool {
    op.effects().is_straight()
}

/// The tests `base + k < len` for `k` from `first` to `last`.
struct Span {
    base: Value,
    len: Value,
    first: i64,
    last: i64,
}

/// One stretch of straight-line code, and what its fast path may take for granted.
struct Stretch<'a> {
    stmts: &'a [Stmt],
    /// Its values that depend on something which it reads, and so cannot be computed before or after it.
    read: FxHashSet<Temp>,
    spans: Vec<Span>,
    runs: Vec<Run>,
}

/// How many times one stretch is cut, which keeps capture time linear.
const MOST_CUTS: u32 = 2;

/// Where to cut straight-line code so that the rest can have a fast path: after the loads that the first row of
/// neighbouring accesses depends on, such as `tokens[t]` in `table[tokens[t] * width + i]`.
fn cut(b: &Builder, stmts: &[Stmt]) -> Option<usize> {
    // For each value that depends on a read, how many statements it takes to have done all those reads.
    let (mut ready, mut first_use) = (FxHashMap::<Value, usize>::default(), FxHashMap::default());
    for (position, Stmt { op, .. }) in stmts.iter().enumerate() {
        let mut latest = (!matches!(op, Op::Let(..) | Op::Get(..))).then_some(position + 1);
        op.operands(|operand| latest = latest.max(ready.get(&operand).copied()));
        ready.extend(op.results().iter().filter_map(|&temp| Some((temp.into(), latest?))));
        for (place, access) in op.places() {
            let (base, distance) = b.split(place.index);
            let Some(&after) = ready.get(&base).filter(|_| !access.atomic) else { continue };
            let (first, first_distance) =
                *first_use.entry((place.buffer, base)).or_insert((position, distance));
            if (3..16).contains(&distance.abs_diff(first_distance)) {
                // The other items of this thread have their own such loads next to this one.
                let is_load = |stmt: &&Stmt| matches!(stmt.op, Op::Load { .. } | Op::Let(..));
                let more = stmts[after..first].iter().take_while(is_load);
                let last = more.enumerate().filter(|(_, stmt)| !matches!(stmt.op, Op::Let(..))).last();
                return Some(last.map_or(after, |(at, _)| after + at + 1));
            }
        }
    }
    None
}

impl<'a> Stretch<'a> {
    fn new(b: &Builder, stmts: &'a [Stmt], lost: &FxHashSet<Temp>) -> Stretch<'a> {
        let mut stretch = Stretch { stmts, read: FxHashSet::default(), spans: Vec::new(), runs: Vec::new() };
        for Stmt { op, .. } in stmts {
            if !matches!(op, Op::Let(_, expr) if expr.operands().all(|operand| stretch.is_early(operand))) {
                stretch.read.extend(op.results());
            }
            match *op {
                Op::Check { ok, .. } => stretch.note_tests(b, ok, 4),
                _ => op.places().for_each(|(_, access)| stretch.note_tests(b, access.guard, 4)),
            }
        }
        let kept = |value: Value| value.temp().is_none_or(|temp| !lost.contains(&temp));
        stretch.spans.retain(|span| span.first < span.last && kept(span.base) && kept(span.len));
        let mut runs = runs::find(b, stmts, |guard| stretch.unsettled(b, guard));
        runs.retain(|run| kept(run.base) && (run.follows_buffer || stretch.is_early(run.base)));
        Stretch { runs, ..stretch }
    }

    /// The parts of a guard that remain on the fast path.
    fn unsettled(&self, b: &Builder, guard: Value) -> Vec<Value> {
        b.conjuncts(guard).into_iter().filter(|&part| self.settles(b, part) != Some(true)).collect()
    }

    /// For each of `runs`, the wide access that has just its members, if all have one.
    fn wide_forms(&self, runs: &[Run]) -> Option<Vec<&Run>> {
        runs.iter().map(|run| self.runs.iter().find(|wide| wide.members == run.members)).collect()
    }

    /// The positions of the members of `runs`, which all load or all store, and the one at which all can be made.
    fn positions(&self, runs: &[Run]) -> (Vec<usize>, usize) {
        let mut positions: Vec<usize> = runs.iter().flat_map(|run| &run.members).map(|it| it.0).collect();
        positions.sort_unstable();
        let loads = matches!(self.stmts[positions[0]].op, Op::Load { .. });
        let together = positions[if loads { 0 } else { positions.len() - 1 }];
        (positions, together)
    }

    fn is_early(&self, value: Value) -> bool {
        value.temp().is_none_or(|temp| !self.read.contains(&temp))
    }

    fn note_tests(&mut self, b: &Builder, cond: Value, depth: u32) {
        match b.def(cond) {
            Some(Expr::Binary(Binary::And | Binary::Or, x, y)) if depth > 0 => {
                [x, y].into_iter().for_each(|part| self.note_tests(b, part, depth - 1));
            }
            Some(Expr::Binary(Binary::Lt, index, len)) if index.ty() == Type::U64 && self.is_early(cond) => {
                let (base, k) = b.split(index);
                let crowded = self.spans.len() >= 32;
                match self.spans.iter_mut().find(|span| (span.base, span.len) == (base, len)) {
                    _ if k.unsigned_abs() >= 1 << 32 || base.known().is_some() && len.known().is_some() => {}
                    Some(span) => (span.first, span.last) = (span.first.min(k), span.last.max(k)),
                    None if crowded => {}
                    None => self.spans.push(Span { base, len, first: k, last: k }),
                }
            }
            _ => {}
        }
    }

    /// What a comparison is on the fast path.
    fn settles(&self, b: &Builder, cond: Value) -> Option<bool> {
        let (index, len, holds) = match b.def(cond)? {
            Expr::Binary(Binary::Lt, index, len) => (index, len, true),
            Expr::Binary(Binary::Le, len, index) => (index, len, false),
            _ => return None,
        };
        let (base, k) = b.split(index);
        let covers =
            |span: &Span| (span.base, span.len) == (base, len) && (span.first..=span.last).contains(&k);
        self.spans.iter().any(covers).then_some(holds)
    }
}

/// Whether a wide access is aligned in every launch of this version.
fn is_aligned(b: &Builder, run: &Run) -> bool {
    let is_global = matches!(b.kernel.buffer(run.buffer).space, Space::Global(_));
    !is_global || run.follows_buffer && b.address_zeros(run.buffer) >= run.bytes.ilog2()
}

/// What the fast path makes of an access that belongs to a run.
#[derive(Clone, Copy)]
enum Merged<'a> {
    Wide(&'a Run),
    /// All the exchanged runs of one buffer.
    Exchanged(&'a [Run]),
    /// It is made in the place of another member.
    Elsewhere,
}

struct Vectorise<'a> {
    b: &'a mut Builder,
    uses: FxHashMap<Temp, u32>,
    /// Values that were read inside an earlier pair of paths, and not passed out of it.
    lost: FxHashSet<Temp>,
    fast_paths: Vec<Value>,
    convergence: Convergence,
}

impl Vectorise<'_> {
    fn straight(&mut self, mut stmts: &[Stmt]) {
        for _ in 0..MOST_CUTS {
            let Some((first, rest)) = cut(self.b, stmts).map(|at| stmts.split_at(at)) else { break };
            self.stretch(first);
            stmts = rest;
        }
        self.stretch(stmts);
    }

    fn stretch(&mut self, stmts: &[Stmt]) {
        // Variables are read first, so that the test may depend on them.
        let first_set = stmts.iter().position(|stmt| matches!(stmt.op, Op::Set(..))).unwrap_or(stmts.len());
        let (gets, mut rest): (Block, Block) =
            stmts[..first_set].iter().cloned().partition(|stmt| matches!(stmt.op, Op::Get(..)));
        rest.extend_from_slice(&stmts[first_set..]);
        self.b.stmts(&gets);
        let stretch = Stretch::new(self.b, &rest, &self.lost);
        let exchanged = self.exchangeable(&stretch);
        if stretch.spans.is_empty() && stretch.runs.is_empty() && exchanged.is_empty() {
            return self.b.stmts(&rest);
        }
        self.b.at = rest[0].at;
        let in_range = self.in_range(&stretch);
        let has_wide = stretch.wide_forms(&exchanged).is_some();
        let aligned = if has_wide { self.aligned(&stretch.runs) } else { Value::FALSE };
        let cond = self.b.and(in_range, aligned);
        match (cond, in_range) {
            (Value::TRUE, _) => return self.fast(&stretch, &[]),
            (Value::FALSE, _) if exchanged.is_empty() => return self.b.stmts(&rest),
            (_, Value::FALSE) => return self.b.stmts(&rest),
            _ => {}
        }
        let mut inside = FxHashMap::default();
        rest.iter().for_each(|stmt| count_uses(&stmt.op, &mut inside));
        let results = rest.iter().flat_map(|stmt| stmt.op.results());
        let exported =
            results.filter(|temp| stretch.read.contains(temp) && self.uses.get(temp) != inside.get(temp));
        let exports: Vec<_> = exported.map(|&temp| (temp, self.b.var_for(temp.into()))).collect();
        let fast = |pass: &mut Self, exchanged: &[Run]| {
            pass.fast(&stretch, exchanged);
            pass.export(&exports);
        };
        // This copy comes last, so that later statements recompute values which take nothing for granted.
        let slow = |pass: &mut Self| {
            pass.b.stmts(&rest);
            pass.export(&exports);
        };
        let by_thread = |pass: &mut Self| match cond {
            Value::FALSE => slow(pass),
            _ => {
                pass.branch(cond, |pass| fast(pass, &[]), slow);
                pass.fast_paths.push(cond);
            }
        };
        if exchanged.is_empty() {
            by_thread(self);
        } else {
            // The warp's branches come first, so that ptxas can see that its lanes are together at the shuffles.
            let label = self.b.kernel.new_label();
            let by_warp = |pass: &mut Self| {
                fast(pass, &exchanged);
                pass.b.push(Op::Break(label));
            };
            let body = self.nested(|pass| {
                let misaligned = pass.warp_is_misaligned(&stretch, &exchanged);
                pass.when(misaligned, |pass| {
                    let agreed = exchange::vote(pass.b, &exchanged, in_range);
                    pass.when(agreed, by_warp);
                });
                by_thread(pass);
            });
            self.b.push(Op::Scope { label, body });
        }
        self.lost.extend(&stretch.read);
        exports.iter().for_each(|(temp, _)| _ = self.lost.remove(temp));
        self.import(&exports);
    }

    /// At the end of each arm of a branch: passes values out through variables.
    fn export(&mut self, exports: &[(Temp, Var)]) {
        for &(temp, var) in exports {
            let value = self.b.renamed(temp.into());
            self.b.push(Op::Set(var, value));
        }
    }

    /// After the branch: reads those variables.
    fn import(&mut self, exports: &[(Temp, Var)]) {
        for &(temp, var) in exports {
            let value = self.b.get(var);
            self.b.bind(temp, value);
        }
    }

    fn branch(&mut self, cond: Value, then: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        let (then, otherwise) = (self.nested(then), self.nested(otherwise));
        self.b.push(Op::If { cond, then, otherwise });
    }

    /// The runs that may be misaligned and that a warp can access together, sorted by their buffers.
    fn exchangeable(&self, stretch: &Stretch<'_>) -> Vec<Run> {
        let (b, Convergence::Lanes(accesses)) = (&*self.b, &self.convergence) else { return Vec::new() };
        let mut runs = runs::find_across_lanes(b, stretch.stmts, |guard| stretch.unsettled(b, guard));
        runs.retain(|run| {
            let is_kept = run.base.temp().is_none_or(|temp| !self.lost.contains(&temp));
            let is_wide = stretch.wide_forms(slice::from_ref(run)).is_some_and(|wide| is_aligned(b, wide[0]));
            is_kept && stretch.is_early(run.base) && !is_wide
        });
        exchange::keep_unordered(b, &mut runs, stretch.stmts, accesses);
        runs.sort_by_key(|run| run.buffer);
        runs
    }

    /// Whether no lane of this warp can make all of `runs` wide. That takes a vote, unless the pointers decide.
    fn warp_is_misaligned(&mut self, stretch: &Stretch<'_>, runs: &[Run]) -> Value {
        let Some(wide) = stretch.wide_forms(runs) else { return Value::TRUE };
        let (by_pointers, aligned) = (wide.iter().all(|run| run.follows_buffer), self.aligned(wide));
        let misaligned = self.b.not(aligned);
        if by_pointers { misaligned } else { exchange::in_all_lanes(self.b, misaligned) }
    }

    /// A loop whose fast path depends on its pointers alone is copied whole, and tests them once.
    fn structured(&mut self, stmt: &Stmt) {
        if let Op::For { body, .. } = &stmt.op
            && body.iter().all(|stmt| is_straight(&stmt.op))
            && let stretch = Stretch::new(self.b, body, &self.lost)
            && stretch.spans.is_empty()
            && stretch.runs.iter().all(|run| run.follows_buffer)
            && let cond @ Value::Temp(_) = self.aligned(&stretch.runs)
        {
            let [then, otherwise] = [Value::TRUE, Value::FALSE].map(|holds| {
                self.nested(|pass| {
                    pass.b.assume(cond, holds);
                    pass.copy(stmt);
                })
            });
            self.fast_paths.push(cond);
            return self.b.push(Op::If { cond, then, otherwise });
        }
        self.copy(stmt);
    }

    /// Whether all of this thread's elements are in range.
    fn in_range(&mut self, stretch: &Stretch<'_>) -> Value {
        let b = &mut *self.b;
        let early =
            stretch.stmts.iter().filter(|stmt| stmt.op.results().iter().any(|&x| stretch.is_early(x.into())));
        // Copied into a block that is dropped: what the test needs of them is recomputed here.
        b.nested(|b| early.for_each(|stmt| b.copy(stmt)));
        let mut cond = Value::TRUE;
        for span in &stretch.spans {
            let (base, len) = (b.renamed(span.base), b.renamed(span.len));
            let (first, reach) =
                (b.add(base, Value::u64(span.first as u64)), Value::u64((span.last - span.first) as u64));
            let inside = if b.bounds(first).high + b.bounds(reach).high <= u64::MAX.into() {
                let last = b.add(first, reach);
                b.lt(last, len)
            } else {
                let reach = b.min(len, reach);
                let room = b.sub(len, reach);
                b.lt(first, room)
            };
            cond = b.and(cond, inside);
        }
        cond
    }

    /// Whether `runs` are aligned in this thread.
    fn aligned<'r>(&mut self, runs: impl IntoIterator<Item = &'r Run>) -> Value {
        let (b, mut tested, mut misalignment) = (&mut *self.b, FxHashSet::default(), Value::u32(0));
        for run in runs {
            let buffer = b.kernel.buffer(run.buffer);
            let (size, global) = (buffer.layout.size, matches!(buffer.space, Space::Global(_)));
            let tested_offset =
                (!run.follows_buffer).then_some((run.base, run.offset.rem_euclid(run.bytes.into())));
            if !global || !tested.insert((run.buffer, run.bytes, tested_offset)) {
                continue;
            }
            let mut address = b.expr(Expr::Address(run.buffer));
            if let Some((base, offset)) = tested_offset {
                let base = b.renamed(base);
                let bytes = b.mul(base, Value::u64(size.into()));
                let bytes = b.add(bytes, Value::u64(offset as u64));
                address = b.add(address, bytes);
            }
            let address = b.cast(address, Type::U32);
            let low_bits = b.and(address, Value::u32(run.bytes - 1));
            misalignment = b.or(misalignment, low_bits);
        }
        let aligned = b.eq(misalignment, Value::u32(0));
        b.name(aligned, Some("aligned"));
        aligned
    }

    /// A path for threads whose elements are all in range. With no runs to exchange, all its runs are aligned.
    fn fast(&mut self, stretch: &Stretch<'_>, exchanged: &[Run]) {
        let mut merged = FxHashMap::default();
        let groups =
            exchanged.chunk_by(|a, b| a.buffer == b.buffer).map(|runs| (runs, Merged::Exchanged(runs)));
        let wide = stretch.runs.iter().filter(|run| exchanged.is_empty() || is_aligned(self.b, run));
        for (runs, access) in groups.chain(wide.map(|run| (slice::from_ref(run), Merged::Wide(run)))) {
            let (positions, together) = stretch.positions(runs);
            if !positions.iter().any(|position| merged.contains_key(position)) {
                merged.extend(positions.into_iter().map(|position| (position, Merged::Elsewhere)));
                merged.insert(together, access);
            }
        }
        for (position, stmt) in stretch.stmts.iter().enumerate() {
            self.b.at = stmt.at;
            let mut settled = stmt.clone();
            settled.op.map_operands(|operand| self.settled(stretch, operand, 6).unwrap_or(operand));
            match merged.get(&position) {
                None => self.b.copy(&settled),
                Some(Merged::Wide(run)) => {
                    let guard = settled.op.places().next().map_or(Value::TRUE, |(_, access)| access.guard);
                    self.merge(stretch, run, guard)
                }
                // The only buffer is the misaligned one.
                Some(Merged::Exchanged(runs)) if runs.len() == exchanged.len() => {
                    exchange::emit(self.b, runs, stretch.stmts)
                }
                Some(Merged::Exchanged(runs)) => self.merge_or_exchange(stretch, runs),
                Some(Merged::Elsewhere) => {}
            }
        }
    }

    /// Tests the pointer of one buffer, so that its `runs` stay wide when only another buffer is misaligned.
    fn merge_or_exchange(&mut self, stretch: &Stretch<'_>, runs: &[Run]) {
        let Some(wide) = stretch.wide_forms(runs).filter(|wide| wide.iter().all(|run| run.follows_buffer))
        else {
            return exchange::emit(self.b, runs, stretch.stmts);
        };
        let loaded = stretch.positions(runs).0.into_iter().flat_map(|at| stretch.stmts[at].op.results());
        let exports: Vec<_> = loaded.map(|&temp| (temp, self.b.var_for(temp.into()))).collect();
        let aligned = self.aligned(wide.iter().copied());
        let merge = |pass: &mut Self| {
            wide.iter().for_each(|run| pass.merge(stretch, run, Value::TRUE));
            pass.export(&exports);
        };
        self.branch(aligned, merge, |pass| {
            exchange::emit(pass.b, runs, stretch.stmts);
            pass.export(&exports);
        });
        self.import(&exports);
    }

    /// The new value of an old condition, if the fast path simplifies it.
    fn settled(&mut self, stretch: &Stretch<'_>, cond: Value, depth: u32) -> Option<Value> {
        if let Some(holds) = stretch.settles(self.b, cond) {
            return Some(Value::Const(holds.into()));
        }
        let def @ (Expr::Binary(Binary::And | Binary::Or, ..) | Expr::Unary(Unary::Not, _)) =
            self.b.def(cond)?
        else {
            return None;
        };
        let mut changed = false;
        let simpler = def.map(|part| {
            let new = if depth > 0 && part.ty() == Type::Bool {
                self.settled(stretch, part, depth - 1)
            } else {
                None
            };
            changed |= new.is_some();
            new.unwrap_or_else(|| self.b.renamed(part))
        });
        (changed && simpler.operands().all(|part| self.b.is_visible(part))).then(|| self.b.expr(simpler))
    }

    /// Emits the wide access of `run`.
    fn merge(&mut self, stretch: &Stretch<'_>, run: &Run, guard: Value) {
        let b = &mut *self.b;
        let size = i64::from(b.kernel.buffer(run.buffer).layout.size);
        let (base, guard) = (b.renamed(run.base), b.renamed(guard));
        let index = b.add(base, Value::int(base.ty(), run.offset.div_euclid(size) as u64));
        let place = Place { buffer: run.buffer, index, offset: run.offset.rem_euclid(size) as i32 };
        let (word, count) = (run.word, (run.bytes / run.word.size()) as usize);
        let members = run.members.iter().map(|&(position, within)| {
            (
                &stretch.stmts[position].op,
                (within / word.size()) as usize,
                Value::u32(within % word.size() * 8),
            )
        });
        if let Op::Load { .. } = stretch.stmts[run.members[0].0].op {
            let words: SmallVec<[Temp; 1]> = (0..count).map(|_| b.temp(word)).collect();
            b.push(Op::Load { to: words.clone(), from: place, guard });
            for (member, at, shift) in members {
                let (to, mut value) = (member.results()[0], Value::from(words[at]));
                if to.ty != word {
                    value = b.binary(Binary::Shr, value, shift);
                    value = b.with_bits(value, to.ty);
                }
                b.bind(to, value);
            }
        } else {
            let mut words: SmallVec<[Value; 1]> = (0..count).map(|_| Value::int(word, 0)).collect();
            let parts: Vec<_> = members
                .map(|(member, at, shift)| match member {
                    Op::Store { values, .. } => (at, b.renamed(values[0]), shift),
                    _ => unreachable!("a run is all loads or all stores"),
                })
                .collect();
            for parts in parts.chunk_by(|first, second| first.0 == second.0) {
                words[parts[0].0] = match *parts {
                    [(_, only, _)] if only.ty() == word => only,
                    [(_, low, _), (_, high, _)]
                        if word == Type::U32 && low.ty().is_half() && low.ty() == high.ty() =>
                    {
                        halves::pack(b, low, high)
                    }
                    _ => parts.iter().fold(Value::int(word, 0), |so_far, &(_, value, shift)| {
                        let bits = b.to_bits(value, word);
                        let shifted = b.binary(Binary::Shl, bits, shift);
                        b.or(so_far, shifted)
                    }),
                };
            }
            b.push(Op::Store { to: place, values: words, guard });
        }
    }
}

impl Rewrite for Vectorise<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmts(&mut self, stmts: &[Stmt]) {
        // Nothing here can touch the memory of these copies, so they too may be tested together.
        let is_copy = |stmt: &Stmt| matches!(stmt.op, Op::CopyAsync { .. });
        if stmts.iter().any(is_copy)
            && stmts.iter().all(|stmt| is_copy(stmt) || matches!(stmt.op, Op::Let(..)))
        {
            return self.stretch(stmts);
        }
        for group in stmts.chunk_by(|a, b| is_straight(&a.op) && is_straight(&b.op)) {
            self.b.at = group[0].at;
            if is_straight(&group[0].op) {
                self.straight(group)
            } else {
                let inside = self.convergence.inside(&group[0].op);
                let outside = mem::replace(&mut self.convergence, inside);
                self.structured(&group[0]);
                self.convergence = outside;
            }
            if self.b.has_left() {
                break;
            }
        }
    }
}
