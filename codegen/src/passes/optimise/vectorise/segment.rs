//! The analysis of one *segment* of straight-line code: which range tests its fast path can replace by one
//! test, and which of its accesses can merge.
//!
//! The fast path's test stands before the segment, so it can use only *early* values: those from outside the
//! segment, and pure expressions of them. A value that depends on one of the segment's own loads is *late*.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::runs::{self, Run};
use crate::builder::Builder;
use crate::ir::{Binary, Expr, Op, Stmt, Temp, Type, Value};

/// The range tests `base + k < len` for constants `k` from `first` to `last`. If the last passes without
/// wrapping, they all do.
pub(super) struct RangeTests {
    pub base: Value,
    pub len: Value,
    pub first: i64,
    pub last: i64,
}

/// A sequence of old straight-line statements, and what its fast path may assume.
pub(super) struct Segment<'a> {
    pub stmts: &'a [Stmt],
    /// The late values, which cannot be computed before the segment, or recomputed after it.
    pub late: FxHashSet<Temp>,
    /// The range tests that the fast path assumes to pass.
    pub range_tests: Vec<RangeTests>,
    /// The runs that become vector accesses on the fast path.
    pub runs: Vec<Run>,
}

/// Returns where to split straight-line code so that the second part can have a fast path, if a split would
/// help.
///
/// In `table[tokens[t] * width + i]` the base of the neighbouring accesses is late, so its range and
/// alignment cannot be tested. Splitting after the load of `tokens[t]` makes it early for the second part.
pub(super) fn split_point(b: &Builder, stmts: &[Stmt]) -> Option<usize> {
    // For each late value, `ready` holds the number of statements after which all the loads that it needs are
    // done.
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
                // The thread's other items have their own such loads just after this one, so split after
                // those too.
                let is_load = |stmt: &&Stmt| matches!(stmt.op, Op::Load { .. } | Op::Let(..));
                let more = stmts[after..first].iter().take_while(is_load);
                let last = more.enumerate().filter(|(_, stmt)| !matches!(stmt.op, Op::Let(..))).last();
                return Some(last.map_or(after, |(at, _)| after + at + 1));
            }
        }
    }
    None
}

impl<'a> Segment<'a> {
    /// Analyses `stmts`. It ignores the tests and runs that depend on a value in `out_of_scope`.
    pub fn new(b: &Builder, stmts: &'a [Stmt], out_of_scope: &FxHashSet<Temp>) -> Segment<'a> {
        let mut segment =
            Segment { stmts, late: FxHashSet::default(), range_tests: Vec::new(), runs: Vec::new() };
        for Stmt { op, .. } in stmts {
            if !matches!(op, Op::Let(_, expr) if expr.operands().all(|operand| segment.is_early(operand))) {
                segment.late.extend(op.results());
            }
            match *op {
                Op::Check { ok, .. } => segment.collect_tests(b, ok, 4),
                _ => op.places().for_each(|(_, access)| segment.collect_tests(b, access.guard, 4)),
            }
        }
        let kept = |value: Value| value.temp().is_none_or(|temp| !out_of_scope.contains(&temp));
        segment.range_tests.retain(|tests| tests.first < tests.last && kept(tests.base) && kept(tests.len));
        let mut runs = runs::find(b, stmts, |guard| segment.remaining_guard(b, guard));
        runs.retain(|run| kept(run.base) && (run.follows_buffer || segment.is_early(run.base)));
        Segment { runs, ..segment }
    }

    /// Returns the conjuncts of `guard` that remain on the fast path.
    pub fn remaining_guard(&self, b: &Builder, guard: Value) -> Vec<Value> {
        b.conjuncts(guard)
            .into_iter()
            .filter(|&part| self.known_on_fast_path(b, part) != Some(true))
            .collect()
    }

    /// Returns, for each of `runs`, the vector access with exactly the same members. `None` if some run has
    /// none.
    pub fn wide_forms(&self, runs: &[Run]) -> Option<Vec<&Run>> {
        runs.iter().map(|run| self.runs.iter().find(|wide| wide.members == run.members)).collect()
    }

    /// Returns the positions of the members of `runs`, which all load or all store, and the position at which
    /// to make them together: the first for loads, and the last for stores.
    pub fn positions(&self, runs: &[Run]) -> (Vec<usize>, usize) {
        let mut positions: Vec<usize> = runs.iter().flat_map(|run| &run.members).map(|it| it.0).collect();
        positions.sort_unstable();
        let loads = matches!(self.stmts[positions[0]].op, Op::Load { .. });
        let together = positions[if loads { 0 } else { positions.len() - 1 }];
        (positions, together)
    }

    /// Returns whether `value` can be computed before the segment.
    pub fn is_early(&self, value: Value) -> bool {
        value.temp().is_none_or(|temp| !self.late.contains(&temp))
    }

    /// Adds to `range_tests` the early comparisons within `cond`, which is a guard or a check's condition.
    fn collect_tests(&mut self, b: &Builder, cond: Value, depth: u32) {
        match b.def(cond) {
            Some(Expr::Binary(Binary::And | Binary::Or, x, y)) if depth > 0 => {
                [x, y].into_iter().for_each(|part| self.collect_tests(b, part, depth - 1));
            }
            Some(Expr::Binary(Binary::Lt, index, len)) if index.ty() == Type::U64 && self.is_early(cond) => {
                let (base, k) = b.split(index);
                let crowded = self.range_tests.len() >= 32;
                match self.range_tests.iter_mut().find(|tests| (tests.base, tests.len) == (base, len)) {
                    _ if k.unsigned_abs() >= 1 << 32 || base.known().is_some() && len.known().is_some() => {}
                    Some(tests) => (tests.first, tests.last) = (tests.first.min(k), tests.last.max(k)),
                    None if crowded => {}
                    None => self.range_tests.push(RangeTests { base, len, first: k, last: k }),
                }
            }
            _ => {}
        }
    }

    /// Returns the value that `cond` has on the fast path, if it is one of the range tests or the negation of
    /// one.
    pub fn known_on_fast_path(&self, b: &Builder, cond: Value) -> Option<bool> {
        let (index, len, holds) = match b.def(cond)? {
            Expr::Binary(Binary::Lt, index, len) => (index, len, true),
            Expr::Binary(Binary::Le, len, index) => (index, len, false),
            _ => return None,
        };
        let (base, k) = b.split(index);
        let covers = |tests: &RangeTests| {
            (tests.base, tests.len) == (base, len) && (tests.first..=tests.last).contains(&k)
        };
        self.range_tests.iter().any(covers).then_some(holds)
    }
}
