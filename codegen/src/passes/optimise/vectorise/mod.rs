//! The `vectorise` pass: merges a thread's neighbouring loads and stores into vector accesses of up to 16
//! bytes, and replaces their range tests by one.
//!
//! `distribute` has put the accesses of a thread's items side by side. This pass takes each [segment] of
//! straight-line code, finds its [runs] of neighbouring accesses, and gives it a *fast path* for the threads
//! whose elements are all in range and whose addresses are aligned. Any other thread takes the *slow path*,
//! which is the code as it was:
//!
//! ```text
//! // before
//! %1: u64 = add %i, 1
//! %a: u32 = load @xs[%i]
//! %b: u32 = load @xs[%1]
//! %sum: u32 = add %a, %b
//!
//! // after
//! %2: u64 = address @xs
//! %3: u32 = cast %2
//! %4: u32 = and %3, 7
//! %aligned: bool = eq %4, 0
//! if %aligned {
//!   %a, %b: u32 = load @xs[%i]
//!   %sum: u32 = add %a, %b
//!   $sum = %sum
//! } else {
//!   ..                                  the statements from before, and then `$sum = ..`
//! }
//! %sum.2: u32 = $sum
//! ```
//!
//! In the aligned version of a kernel the test usually folds to `true`, and only the fast path remains. Where
//! a whole warp's runs are in range but misaligned, a third path [exchanges elements between lanes](exchange)
//! to keep the accesses coalesced.
//!
//! # Soundness
//!
//! The fast path's test implies each range test that the path leaves out, and the alignment of each vector
//! access. [`runs`] merges only accesses with no conflicting access between them. So both paths compute the
//! same values and access the same bytes. The threads of a warp may take different paths, which is safe
//! because a segment holds no barrier or collective. Values that later code needs leave the branch through
//! variables.

mod exchange;
mod segment;
mod wide;

use std::{mem, slice};

use exchange::Convergence;
use rustc_hash::{FxHashMap, FxHashSet};
use segment::{Segment, split_point};
use wide::{alignment_test, is_aligned};

use crate::analysis::runs::{self, Run};
use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Binary, Block, Expr, Op, Stmt, Temp, Type, Unary, Value, Var};
use crate::passes::Context;

/// The most times that one sequence of straight-line code is split. The limit keeps capture time linear.
const MOST_SPLITS: u32 = 2;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    let (b, body) = (&mut cx.b, &body);
    let mut uses = FxHashMap::default();
    ir::walk(body, &mut |stmt| count_uses(&stmt.op, &mut uses));
    let convergence = Convergence::of_kernel(body);
    let mut pass =
        Vectorise { b, uses, out_of_scope: FxHashSet::default(), fast_paths: Vec::new(), convergence };
    let body = pass.run(body);
    cx.fast_paths = pass.fast_paths;
    body
}

fn count_uses(op: &Op, uses: &mut FxHashMap<Temp, u32>) {
    op.operands(|operand| operand.temp().into_iter().for_each(|temp| *uses.entry(temp).or_default() += 1));
}

/// Returns whether `op` may be part of a segment, and so be duplicated into the arms of a divergent branch.
fn is_straight(op: &Op) -> bool {
    op.effects().is_straight()
}

/// What replaces an access on the fast path, if it belongs to a run.
#[derive(Clone, Copy)]
enum Merged<'a> {
    /// The vector access for this run.
    Wide(&'a Run),
    /// The coalesced accesses and shuffles for all the exchanged runs of one buffer.
    Exchanged(&'a [Run]),
    /// Nothing, since the run is accessed at another member's position.
    Elsewhere,
}

/// An old value that is defined inside a branch and used after it, with the variable that carries it out.
type Export = (Temp, Var);

/// A segment that gets more than one path, and the tests that choose among them.
struct Paths<'a> {
    segment: &'a Segment<'a>,
    /// The runs that the warp exchanges if they are misaligned.
    exchanged: &'a [Run],
    /// Whether all of this thread's elements are in range.
    in_range: Value,
    /// Whether this thread may take the fast path: its elements are in range, and aligned too.
    is_fast: Value,
    exports: Vec<Export>,
}

struct Vectorise<'a> {
    b: &'a mut Builder,
    /// How often each old value is used in the whole kernel.
    uses: FxHashMap<Temp, u32>,
    /// The old values that were defined inside an earlier segment's paths and not exported. No test may use
    /// them.
    out_of_scope: FxHashSet<Temp>,
    /// See [`Context::fast_paths`].
    fast_paths: Vec<Value>,
    /// Which threads reach the current statement together.
    convergence: Convergence,
}

impl Vectorise<'_> {
    /// Splits straight-line code into segments, and emits each.
    fn straight(&mut self, mut stmts: &[Stmt]) {
        for _ in 0..MOST_SPLITS {
            let Some((first, rest)) = split_point(self.b, stmts).map(|at| stmts.split_at(at)) else { break };
            self.segment(first);
            stmts = rest;
        }
        self.segment(stmts);
    }

    /// Emits one segment, with as many paths as it needs.
    fn segment(&mut self, stmts: &[Stmt]) {
        let stmts = self.hoist_variable_reads(stmts);
        let segment = Segment::new(self.b, &stmts, &self.out_of_scope);
        let exchanged = self.exchangeable(&segment);
        if segment.range_tests.is_empty() && segment.runs.is_empty() && exchanged.is_empty() {
            return self.b.stmts(&stmts);
        }
        self.b.at = stmts[0].at;
        let in_range = self.in_range(&segment);
        let has_wide = segment.wide_forms(&exchanged).is_some();
        let aligned = if has_wide { alignment_test(self.b, &segment.runs) } else { Value::FALSE };
        let is_fast = self.b.and(in_range, aligned);
        match (is_fast, in_range) {
            (Value::TRUE, _) => return self.fast(&segment, &[]),
            (Value::FALSE, _) if exchanged.is_empty() => return self.b.stmts(&stmts),
            (_, Value::FALSE) => return self.b.stmts(&stmts),
            _ => {}
        }
        let exports = self.exports_of(&segment);
        let paths = Paths { segment: &segment, exchanged: &exchanged, in_range, is_fast, exports };
        if exchanged.is_empty() {
            self.branch_by_thread(&paths)
        } else {
            self.branch_by_warp(&paths)
        }
        self.out_of_scope.extend(&segment.late);
        paths.exports.iter().for_each(|(temp, _)| _ = self.out_of_scope.remove(temp));
        self.import(&paths.exports);
    }

    /// Emits the reads of variables that precede the first assignment in `stmts`, so that the fast path's
    /// test may depend on them. Returns the other statements.
    fn hoist_variable_reads(&mut self, stmts: &[Stmt]) -> Block {
        let first_set = stmts.iter().position(|stmt| matches!(stmt.op, Op::Set(..))).unwrap_or(stmts.len());
        let (gets, mut rest): (Block, Block) =
            stmts[..first_set].iter().cloned().partition(|stmt| matches!(stmt.op, Op::Get(..)));
        rest.extend_from_slice(&stmts[first_set..]);
        self.b.stmts(&gets);
        rest
    }

    /// Creates a variable for each late value of `segment` that is used after it. Early values can be
    /// recomputed.
    fn exports_of(&mut self, segment: &Segment<'_>) -> Vec<Export> {
        let mut inside = FxHashMap::default();
        segment.stmts.iter().for_each(|stmt| count_uses(&stmt.op, &mut inside));
        let results = segment.stmts.iter().flat_map(|stmt| stmt.op.results());
        let exported =
            results.filter(|temp| segment.late.contains(temp) && self.uses.get(temp) != inside.get(temp));
        exported.map(|&temp| (temp, self.b.var_for(temp.into()))).collect()
    }

    /// Emits the fast path and the slow path, between which each thread chooses for itself.
    fn branch_by_thread(&mut self, paths: &Paths<'_>) {
        let fast = |pass: &mut Self| {
            pass.fast(paths.segment, &[]);
            pass.export(&paths.exports);
        };
        // The slow path is built last, so that later statements recompute its values, which assume nothing.
        let slow = |pass: &mut Self| {
            pass.b.stmts(paths.segment.stmts);
            pass.export(&paths.exports);
        };
        if paths.is_fast == Value::FALSE {
            return slow(self);
        }
        self.branch(paths.is_fast, fast, slow);
        self.fast_paths.push(paths.is_fast);
    }

    /// Emits the path on which a misaligned warp exchanges its elements, followed by the other two paths.
    ///
    /// The warp's uniform branches come first, so that ptxas can see that the lanes are converged at the
    /// shuffles.
    fn branch_by_warp(&mut self, paths: &Paths<'_>) {
        let label = self.b.kernel.new_label();
        let exchanging = |pass: &mut Self| {
            pass.fast(paths.segment, paths.exchanged);
            pass.export(&paths.exports);
            pass.b.push(Op::Break(label));
        };
        let body = self.nested(|pass| {
            let misaligned = pass.warp_is_misaligned(paths.segment, paths.exchanged);
            pass.when(misaligned, |pass| {
                let agreed = exchange::vote(pass.b, paths.exchanged, paths.in_range);
                pass.when(agreed, exchanging);
            });
            pass.branch_by_thread(paths);
        });
        self.b.push(Op::Scope { label, body });
    }

    /// Assigns the exported values to their variables, at the end of one arm of a branch.
    fn export(&mut self, exports: &[Export]) {
        for &(temp, var) in exports {
            let value = self.b.renamed(temp.into());
            self.b.push(Op::Set(var, value));
        }
    }

    /// Reads the exported values back from their variables, after the branch.
    fn import(&mut self, exports: &[Export]) {
        for &(temp, var) in exports {
            let value = self.b.get(var);
            self.b.bind(temp, value);
        }
    }

    fn branch(&mut self, cond: Value, then: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        let (then, otherwise) = (self.nested(then), self.nested(otherwise));
        self.b.push(Op::If { cond, then, otherwise });
    }

    /// Returns the runs of `segment` that may be misaligned and that the warp could exchange, sorted by
    /// buffer.
    fn exchangeable(&self, segment: &Segment<'_>) -> Vec<Run> {
        let (b, Convergence::Lanes(accesses)) = (&*self.b, &self.convergence) else { return Vec::new() };
        let mut runs = runs::find_across_lanes(b, segment.stmts, |guard| segment.remaining_guard(b, guard));
        runs.retain(|run| {
            let is_kept = run.base.temp().is_none_or(|temp| !self.out_of_scope.contains(&temp));
            let is_wide = segment.wide_forms(slice::from_ref(run)).is_some_and(|wide| is_aligned(b, wide[0]));
            is_kept && segment.is_early(run.base) && !is_wide
        });
        exchange::keep_unordered(b, &mut runs, segment.stmts, accesses);
        runs.sort_by_key(|run| run.buffer);
        runs
    }

    /// Emits a warp-uniform test that no lane has all of `runs` aligned. That takes a vote, unless the
    /// alignment depends on the pointers alone.
    fn warp_is_misaligned(&mut self, segment: &Segment<'_>, runs: &[Run]) -> Value {
        let Some(wide) = segment.wide_forms(runs) else { return Value::TRUE };
        let (by_pointers, aligned) =
            (wide.iter().all(|run| run.follows_buffer), alignment_test(self.b, wide));
        let misaligned = self.b.not(aligned);
        if by_pointers { misaligned } else { exchange::in_all_lanes(self.b, misaligned) }
    }

    /// Emits a statement that is not straight-line. A loop whose fast path depends on its pointers alone is
    /// unswitched: the pointers are tested once, and choose between two copies of the loop.
    fn structured(&mut self, stmt: &Stmt) {
        if let Op::For { body, .. } = &stmt.op
            && body.iter().all(|stmt| is_straight(&stmt.op))
            && let segment = Segment::new(self.b, body, &self.out_of_scope)
            && segment.range_tests.is_empty()
            && segment.runs.iter().all(|run| run.follows_buffer)
            && let cond @ Value::Temp(_) = alignment_test(self.b, &segment.runs)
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

    /// Emits the one test that implies all the range tests of `segment`.
    fn in_range(&mut self, segment: &Segment<'_>) -> Value {
        let b = &mut *self.b;
        let early =
            segment.stmts.iter().filter(|stmt| stmt.op.results().iter().any(|&x| segment.is_early(x.into())));
        // Copy the early statements into a block that is dropped. That gives them new values, of which
        // `renamed` then recomputes only those that the test needs.
        b.nested(|b| early.for_each(|stmt| b.copy(stmt)));
        let mut cond = Value::TRUE;
        for tests in &segment.range_tests {
            let (base, len) = (b.renamed(tests.base), b.renamed(tests.len));
            let (first, reach) =
                (b.add(base, Value::u64(tests.first as u64)), Value::u64((tests.last - tests.first) as u64));
            let inside = if b.bounds(first).high + b.bounds(reach).high <= u64::MAX.into() {
                let last = b.add(first, reach);
                b.lt(last, len)
            } else {
                let reach = b.min(len, reach);
                let limit = b.sub(len, reach);
                b.lt(first, limit)
            };
            cond = b.and(cond, inside);
        }
        cond
    }

    /// Emits `segment` for threads whose elements are all in range.
    ///
    /// If `exchanged` is empty this is the fast path, on which every run is aligned and becomes a vector
    /// access. Otherwise the warp exchanges those runs, and the rest are merged only if they are always
    /// aligned.
    fn fast(&mut self, segment: &Segment<'_>, exchanged: &[Run]) {
        let mut merged = FxHashMap::default();
        let groups =
            exchanged.chunk_by(|a, b| a.buffer == b.buffer).map(|runs| (runs, Merged::Exchanged(runs)));
        let wide = segment.runs.iter().filter(|run| exchanged.is_empty() || is_aligned(self.b, run));
        for (runs, access) in groups.chain(wide.map(|run| (slice::from_ref(run), Merged::Wide(run)))) {
            let (positions, together) = segment.positions(runs);
            if !positions.iter().any(|position| merged.contains_key(position)) {
                merged.extend(positions.into_iter().map(|position| (position, Merged::Elsewhere)));
                merged.insert(together, access);
            }
        }
        for (position, stmt) in segment.stmts.iter().enumerate() {
            self.b.at = stmt.at;
            let mut simplified = stmt.clone();
            simplified.op.map_operands(|operand| self.simplified(segment, operand, 6).unwrap_or(operand));
            match merged.get(&position) {
                None => self.b.copy(&simplified),
                Some(Merged::Wide(run)) => {
                    let guard = simplified.op.places().next().map_or(Value::TRUE, |(_, access)| access.guard);
                    wide::emit(self.b, segment.stmts, run, guard)
                }
                // If only one buffer is exchanged, it must be the misaligned one.
                Some(Merged::Exchanged(runs)) if runs.len() == exchanged.len() => {
                    exchange::emit(self.b, runs, segment.stmts)
                }
                Some(Merged::Exchanged(runs)) => self.merge_or_exchange(segment, runs),
                Some(Merged::Elsewhere) => {}
            }
        }
    }

    /// Emits the `runs` of one buffer on the exchanging path. It tests that buffer's pointer, so that they
    /// stay vector accesses when only another buffer is misaligned.
    fn merge_or_exchange(&mut self, segment: &Segment<'_>, runs: &[Run]) {
        let Some(wide) = segment.wide_forms(runs).filter(|wide| wide.iter().all(|run| run.follows_buffer))
        else {
            return exchange::emit(self.b, runs, segment.stmts);
        };
        let loaded = segment.positions(runs).0.into_iter().flat_map(|at| segment.stmts[at].op.results());
        let exports: Vec<_> = loaded.map(|&temp| (temp, self.b.var_for(temp.into()))).collect();
        let aligned = alignment_test(self.b, wide.iter().copied());
        let merge = |pass: &mut Self| {
            wide.iter().for_each(|run| wide::emit(pass.b, segment.stmts, run, Value::TRUE));
            pass.export(&exports);
        };
        self.branch(aligned, merge, |pass| {
            exchange::emit(pass.b, runs, segment.stmts);
            pass.export(&exports);
        });
        self.import(&exports);
    }

    /// Returns the new value of an old condition, if the fast path's range tests simplify it.
    fn simplified(&mut self, segment: &Segment<'_>, cond: Value, depth: u32) -> Option<Value> {
        if let Some(holds) = segment.known_on_fast_path(self.b, cond) {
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
                self.simplified(segment, part, depth - 1)
            } else {
                None
            };
            changed |= new.is_some();
            new.unwrap_or_else(|| self.b.renamed(part))
        });
        (changed && simpler.operands().all(|part| self.b.is_visible(part))).then(|| self.b.expr(simpler))
    }
}

impl Rewrite for Vectorise<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmts(&mut self, stmts: &[Stmt]) {
        // Asynchronous copies are not straight-line code. But in a block with nothing else that accesses
        // memory, their range tests can be merged too.
        let is_copy = |stmt: &Stmt| matches!(stmt.op, Op::CopyAsync { .. });
        if stmts.iter().any(is_copy)
            && stmts.iter().all(|stmt| is_copy(stmt) || matches!(stmt.op, Op::Let(..)))
        {
            return self.segment(stmts);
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
