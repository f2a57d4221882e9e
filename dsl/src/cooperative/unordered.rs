//! The first phase of a reduction with a commutative operation: a strided loop in each thread, and then a
//! warp shuffle reduction.
//!
//! The array is cut into *strips* of `run` elements for each thread. There is one running total for each
//! position in a strip, and at the end a balanced tree combines the totals of a warp's positions. That
//! defines the bracketing, and two layouts compute it with the same bits:
//!
//! - *blocked*: a lane holds `run` consecutive positions, which it reads with vectorised loads;
//! - *striped*: a lane holds every 32nd of its warp's positions, so its scalar loads are coalesced. A few
//!   more shuffles at the end bring neighbouring totals together.
//!
//! ```text
//! first = blocked ? rank * run : warp * 32 * run + lane;
//! step  = blocked ? 1 : 32;
//! for (base = 0; base < len; base += threads * run)       // up to 4 strips in each iteration
//!     for (p in 0..run) total[p] = op(total[p], xs[base + first + p * step]);
//! return balanced tree over all lanes' total[0..run];     // by shuffles, in lane 0
//! ```
//!
//! Both layouts are recorded, and the compiler chooses. So a misaligned row is still read with coalesced
//! loads, and has the same sum as an aligned one.
//!
//! # Memory ordering
//!
//! The totals are in registers and lanes exchange them by shuffles, so this phase needs no barrier.

use pitchstone_codegen::ir::{self, Expr, LoopHint};

use super::{Monoid, WARP, either_layout, has_floats, max_len, run_len_for};
use crate::array::Pull;
use crate::capture::recorder::{build, trial};
use crate::control::{choose, predicated, repeat, repeat_with};
use crate::value::element::{Element, layout};
use crate::value::number::{Exp, lit};
use crate::value::select;

/// The most strips that a thread loads in one iteration of the main loop. Together they are called a tile.
pub(super) const STRIPS_IN_FLIGHT: usize = 4;
/// The most scalars that a thread keeps in its running totals.
const MOST_TOTALS: usize = 16;

/// From this many IR operations for each element on, the main loop handles one strip in each iteration.
const COSTLY: usize = 40;
/// From this many IR operations for each element on, a run is a single element.
const VERY_COSTLY: usize = 200;

/// What it takes to read one element and combine it with a running total.
struct ReadCost {
    /// About how many IR operations that takes. A math function adds [`COSTLY`].
    cost: usize,
    has_loop: bool,
    /// Whether the read is a gather, or the array's length comes from data.
    is_irregular: bool,
}

impl ReadCost {
    /// Measures the cost by recording one element as a trial.
    fn of<T: Element>(xs: Pull<T>, monoid: Monoid<'_, T::Exp>) -> ReadCost {
        let len = xs.len().word();
        let (index, statements) = trial(|| {
            let index = build(|builder| builder.index(ir::Value::u64(0), len, ir::Value::u64(1))).into();
            monoid.apply(monoid.identity, xs.at(Exp::new(index)));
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
        ReadCost { cost, has_loop, is_irregular }
    }
}

/// The plan for one thread's part of a reduction.
#[derive(Clone, Copy)]
struct PartialReduction<'a, T: Element> {
    xs: Pull<T>,
    monoid: Monoid<'a, T::Exp>,
    /// The operation to use where the first operand is known to come earlier in the array.
    in_order: Monoid<'a, T::Exp>,
    /// How many threads share the array. `rank` is this thread's number among them.
    size: usize,
    rank: Exp<usize>,
    /// How many elements of each strip this thread reads.
    run: usize,
    /// How many running totals the thread keeps: one for each of its positions, or just one if neither
    /// bracketing nor order can change the result.
    count: usize,
    /// Whether an element takes so much code that the main loop should not be unrolled.
    costly: bool,
}

/// Records the partial reduction of `xs` by the warp of thread `rank`, one of `size` threads that share the
/// array. Returns the warp's result in its lane 0.
///
/// `in_order` is an optional cheaper form of the operation, which is valid when the first operand comes
/// earlier in the array.
pub(super) fn warp_partial<T: Element>(
    xs: Pull<T>,
    monoid: Monoid<'_, T::Exp>,
    in_order: Option<Monoid<'_, T::Exp>>,
    size: usize,
    rank: Exp<usize>,
) -> T::Exp {
    let ReadCost { cost, has_loop, is_irregular } = ReadCost::of(xs, in_order.unwrap_or(monoid));
    let per_position = has_floats::<T>() || in_order.is_some();
    let most = if per_position { (MOST_TOTALS / layout::<T>().fields.len()).max(1) } else { MOST_TOTALS };
    let run = if cost >= VERY_COSTLY || has_loop { 1 } else { run_len_for(xs, size).min(1 << most.ilog2()) };
    let (in_order, costly) = (in_order.unwrap_or(monoid), cost >= COSTLY || has_loop);
    let partial = PartialReduction {
        xs,
        monoid,
        in_order,
        size,
        rank,
        run,
        count: if per_position { run } else { 1 },
        costly,
    };
    if is_irregular {
        return partial.irregular();
    } else if run == 1 {
        return partial.striped();
    }
    // If the array is shorter than one run for each lane, the blocked layout would leave lanes idle.
    let enough = if costly { lit(WARP * run).at_most(xs.len()) } else { lit(true) };
    either_layout(enough, || partial.blocked(), || partial.striped())
}

impl<T: Element> PartialReduction<'_, T> {
    /// Records the loops over the array, and returns this thread's running totals. Its positions in a strip
    /// start at `first`, and are `step` apart.
    fn totals(self, first: Exp<usize>, step: usize) -> Vec<T::Exp> {
        let PartialReduction { xs, in_order: monoid, run, count, .. } = self;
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

        let rest = || self.add_remainder(totals, first, step, in_flight);
        // A long array is often a whole number of tiles, so it pays to branch round the remainder.
        let may_skip = in_flight > 1 && self.size > WARP && step == 1;
        let totals = if may_skip { choose((len % lit(tile)).is_zero(), || totals, rest) } else { rest() };
        totals[..count].to_vec()
    }

    /// Adds the elements after the last whole tile to `totals`, strip by strip. A warp stops at the last
    /// strip in which it has an element, and tests each index against the length only in that strip.
    fn add_remainder(
        self,
        totals: [T::Exp; MOST_TOTALS],
        first: Exp<usize>,
        step: usize,
        in_flight: usize,
    ) -> [T::Exp; MOST_TOTALS] {
        let PartialReduction { xs, in_order: monoid, run, count, .. } = self;
        let (len, strip) = (xs.len(), self.size * run);
        let (tile, tiles) = (strip * in_flight, len / lit(strip * in_flight));
        // With a run-time length each warp counts for itself: `skipped` is the part of a strip that earlier
        // warps take, and `own` is this warp's part. `whole` is how many strips it can read without a test.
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

    /// Records the reduction in the blocked layout.
    fn blocked(self) -> T::Exp {
        let total = self.monoid.tree(self.totals(self.rank * lit(self.run), 1));
        self.monoid.warp_reduce(total, self.rank % lit(WARP), WARP)
    }

    /// Records the reduction in the striped layout.
    fn striped(self) -> T::Exp {
        let (lane, run) = (self.rank % lit(WARP), self.run);
        let first = if run == 1 { self.rank } else { self.rank / lit(WARP) * lit(WARP * run) + lane };
        self.monoid.warp_tree(self.totals(first, WARP), lane)
    }

    /// Records the reduction as one plain strided loop. That suits a gather, or an array whose length comes
    /// from data, which is often short and cannot use vectorised loads.
    fn irregular(self) -> T::Exp {
        let PartialReduction { xs, monoid, in_order, size, rank, .. } = self;
        let count = match max_len(xs).checked_add(size) {
            Some(_) => (xs.len() + (lit(size - 1) - rank)) / lit(size),
            None => xs.len().saturating_sub(rank).ceiling(lit(size)),
        };
        let total =
            repeat(count, monoid.identity, |n, total| in_order.apply(total, xs.at(n * lit(size) + rank)));
        monoid.warp_reduce(total, rank % lit(WARP), WARP)
    }
}
