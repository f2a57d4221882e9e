//! Each lane's share of a reduction whose operation commutes.
//!
//! The array is cut into *strips* of `run` elements for each thread. There is one running total for each position in a
//! strip, and at the end a fixed tree combines each `run` neighbouring totals. That defines the bracketing, and two layouts
//! compute it with the same bits:
//!
//! - *blocked*: a lane holds `run` neighbouring positions, which it can read with one wide access;
//! - *striped*: a lane holds every 32nd position of its warp's, so its narrow accesses are coalesced. A few shuffles at the
//!   end bring neighbouring totals together.
//!
//! Both are recorded, and the compiler chooses. So a misaligned row is read at full speed, and its sum is the same.

use pitchstone_codegen::ir::{self, Expr, LoopHint};

use super::{Monoid, WARP, either_layout, has_floats, longest, run_for};
use crate::array::Pull;
use crate::capture::recorder::{build, trial};
use crate::control::{choose, predicated, repeat, repeat_with};
use crate::value::element::{Element, layout};
use crate::value::number::{Exp, lit};
use crate::value::select;

/// The most strips that a thread has in flight, and the most scalars that it keeps in its totals.
pub(super) const STRIPS_IN_FLIGHT: usize = 4;
const MOST_TOTALS: usize = 16;

/// From these many operations on, an element is read one strip at a time, and then one element at a time.
const COSTLY: usize = 40;
const VERY_COSTLY: usize = 200;

#[derive(Clone, Copy)]
struct Share<'a, T: Element> {
    xs: Pull<T>,
    monoid: Monoid<'a, T::Exp>,
    in_order: Monoid<'a, T::Exp>,
    /// How many threads share the array, and which of them this is.
    size: usize,
    rank: Exp<usize>,
    run: usize,
    /// How many totals a lane keeps: one for each position, unless the bracketing and the order cannot show.
    count: usize,
    costly: bool,
}

/// What the warp of this rank contributes, among `size` threads. The result is in its lane 0.
///
/// `in_order` may give a cheaper form of the operation, for a first operand that comes from earlier in the array.
pub(super) fn share<T: Element>(
    xs: Pull<T>,
    monoid: Monoid<'_, T::Exp>,
    in_order: Option<Monoid<'_, T::Exp>>,
    size: usize,
    rank: Exp<usize>,
) -> T::Exp {
    let len = xs.len().word();
    let (index, statements) = trial(|| {
        let index = build(|builder| builder.index(ir::Value::u64(0), len, ir::Value::u64(1))).into();
        in_order.unwrap_or(monoid).apply(monoid.identity, xs.at(Exp::new(index)));
        index
    });
    let is_math = |op: &ir::Op| matches!(op, ir::Op::Let(_, Expr::Unary(ir::Unary::Math(_), _)));
    let cost = ir::size(&statements) + if ir::any(&statements, &is_math) { COSTLY } else { 0 };
    let has_loop = ir::any(&statements, &|op| op.effects().is_loop());
    let is_irregular = build(|builder| {
        let gathers =
            |op: &ir::Op| op.places().any(|(place, _)| builder.age(place.index) > builder.age(index));
        builder.is_data(len) || ir::any(&statements, &gathers)
    });
    let apart = has_floats::<T>() || in_order.is_some();
    let most = if apart { (MOST_TOTALS / layout::<T>().fields.len()).max(1) } else { MOST_TOTALS };
    let run = if cost >= VERY_COSTLY || has_loop { 1 } else { run_for(xs, size).min(1 << most.ilog2()) };
    let (in_order, costly) = (in_order.unwrap_or(monoid), cost >= COSTLY || has_loop);
    let share = Share { xs, monoid, in_order, size, rank, run, count: if apart { run } else { 1 }, costly };
    if is_irregular {
        return share.irregular();
    } else if run == 1 {
        return share.striped();
    }
    // In a row too short for a warp's runs, the blocked layout would leave lanes idle.
    let enough = if costly { lit(WARP * run).at_most(xs.len()) } else { lit(true) };
    either_layout(enough, || share.blocked(), || share.striped())
}

impl<T: Element> Share<'_, T> {
    /// This lane's totals, given where its first position lies in a strip and how far apart its positions are.
    fn totals(self, first: Exp<usize>, step: usize) -> Vec<T::Exp> {
        let Share { xs, in_order: monoid, run, count, .. } = self;
        let in_flight = if self.costly {
            1
        } else if step == 1 && count == 1 {
            STRIPS_IN_FLIGHT
        } else {
            (MOST_TOTALS / run).clamp(1, STRIPS_IN_FLIGHT)
        };
        let (len, strip) = (xs.len(), self.size * run);
        let (tile, tiles) = (strip * in_flight, len / lit(strip * in_flight));
        let totals = repeat_with(tiles, LoopHint::Rolled, [monoid.identity; MOST_TOTALS], |n, mut totals| {
            let read = |position| {
                (0..in_flight)
                    .map(move |nth| xs.at(n * lit(tile) + first + lit(nth * strip + position * step)))
            };
            let columns: Vec<Vec<T::Exp>> = (0..run).map(|position| read(position).collect()).collect();
            for (position, column) in columns.into_iter().enumerate() {
                totals[position % count] = monoid.apply(totals[position % count], monoid.fold(column));
            }
            totals
        });

        let rest = || self.with_rest(totals, first, step, in_flight);
        // A long array is often a whole number of tiles.
        let may_skip = in_flight > 1 && self.size > WARP && step == 1;
        let totals = if may_skip { choose((len % lit(tile)).is_zero(), || totals, rest) } else { rest() };
        totals[..count].to_vec()
    }

    /// Adds what the whole tiles leave, strip by strip. A warp stops at the last strip in which it has an element, and
    /// only there does it test each position.
    fn with_rest(
        self,
        totals: [T::Exp; MOST_TOTALS],
        first: Exp<usize>,
        step: usize,
        in_flight: usize,
    ) -> [T::Exp; MOST_TOTALS] {
        let Share { xs, in_order: monoid, run, count, .. } = self;
        let (len, strip) = (xs.len(), self.size * run);
        let (tile, tiles) = (strip * in_flight, len / lit(strip * in_flight));
        let (skipped, own) = match len.known() {
            Some(_) => (lit(0), strip),
            None => (self.rank / lit(WARP) * lit(WARP * run), WARP * run),
        };
        let (start, left) = (tiles * lit(tile) + first, (len % lit(tile)).saturating_sub(skipped));
        let whole = if in_flight == 1 { lit(0) } else { (left + lit(strip - own)) / lit(strip) };
        let totals = repeat_with(whole, LoopHint::None, totals, |n, mut totals| {
            for position in 0..run {
                let element = xs.at(start + n * lit(strip) + lit(position * step));
                totals[position % count] = monoid.apply(totals[position % count], element);
            }
            totals
        });
        let last_strip = || {
            let mut totals = totals;
            for position in 0..run {
                let index = start + whole * lit(strip) + lit(position * step);
                let (inside, total) = (index.below(len), totals[position % count]);
                let added = || monoid.apply(total, xs.at(index));
                totals[position % count] = match step {
                    _ if inside.known() == Some(false) => total,
                    1 => select(inside, predicated(inside, added), total),
                    _ => choose(inside, added, || total),
                };
            }
            totals
        };
        choose((whole * lit(strip)).below(left), last_strip, || totals)
    }

    fn blocked(self) -> T::Exp {
        let total = self.monoid.tree(self.totals(self.rank * lit(self.run), 1));
        self.monoid.warp_reduce(total, self.rank % lit(WARP), WARP)
    }

    fn striped(self) -> T::Exp {
        let (lane, run) = (self.rank % lit(WARP), self.run);
        let first = if run == 1 { self.rank } else { self.rank / lit(WARP) * lit(WARP * run) + lane };
        self.monoid.warp_tree(self.totals(first, WARP), lane)
    }

    /// One plain loop, which suits an array that is often short and cannot have wide reads.
    fn irregular(self) -> T::Exp {
        let Share { xs, monoid, in_order, size, rank, .. } = self;
        let count = match longest(xs).checked_add(size) {
            Some(_) => (xs.len() + (lit(size - 1) - rank)) / lit(size),
            None => xs.len().saturating_sub(rank).ceiling(lit(size)),
        };
        let total =
            repeat(count, monoid.identity, |n, total| in_order.apply(total, xs.at(n * lit(size) + rank)));
        monoid.warp_reduce(total, rank % lit(WARP), WARP)
    }
}
