//! Decoupled look-back: each tile publishes its own total at once, and its running total as soon as it knows that.
//!
//! A warp looks at 32 earlier tiles at a time, until it meets one whose running total is published.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use pitchstone_codegen::ir::{AtomicOp, Binary, Contents, LoopHint, Type};

use super::{Monoid, WARP, ballot, from_lane, has_floats};
use crate::array::Storage;
use crate::capture::recorder::build;
use crate::control::{predicated, rolled, until, when};
use crate::value::element::{Element, layout};
use crate::value::number::{Exp, lit};
use crate::value::{blank, map_words, select, words};

/// The state of a tile, in the high half of its word. It starts as zero.
const PARTIAL: u64 = 1 << 32;
const DONE: u64 = 2 << 32;

pub(super) struct Status<T> {
    /// The ticket counter, then a word for each tile.
    words: Storage<u64>,
    /// Each tile's own and running total, unless a total fits in the low half of its word.
    wide: Option<Storage<T>>,
}

impl<T: Element> Status<T> {
    pub fn new(tiles: Exp<usize>) -> Status<T> {
        let bytes: u32 = layout::<T>().fields.iter().map(|field| field.ty.size()).sum();
        Status {
            words: Storage::scratch(Contents::Filled(vec![0; 8]), tiles + lit(1)).named("status"),
            wide: (bytes > 4).then(|| Storage::scratch(Contents::Any, tiles * lit(2)).named("totals")),
        }
    }

    /// The next tile. Every earlier one is in the hands of a block that has started, so waiting for it is safe.
    pub fn ticket(&self) -> Exp<usize> {
        self.words.atomic(AtomicOp::Add, lit(0), lit(1), Relaxed).cast()
    }

    fn publish(&self, tile: Exp<usize>, state: u64, total: T::Exp) {
        let mut word = lit(state);
        match self.wide {
            Some(totals) => totals.store(tile * lit(2) + lit(usize::from(state == DONE)), total),
            None => {
                let mut shift = 0;
                for part in words(total) {
                    word |= Exp::<u64>::new(build(|builder| builder.to_bits(part, Type::U64))) << lit(shift);
                    shift += 8 * part.ty().size();
                }
            }
        }
        self.words.atomic(
            AtomicOp::Store,
            tile + lit(1),
            word,
            if self.wide.is_some() { Release } else { Relaxed },
        );
    }

    /// Waits for the 32 tiles before `end`, as far back as the nearest that is done. It gives this lane's total,
    /// lane 0 having the latest tile's, and how many lanes lie before that nearest one: 32 if there is none.
    fn window(&self, end: Exp<usize>, lane: Exp<usize>, identity: T::Exp) -> (T::Exp, Exp<usize>) {
        let (exists, tile) = (lane.below(end), end - lane - lit(1));
        let order = if self.wide.is_some() { Acquire } else { Relaxed };
        let (word, nearest) = until(blank::<(Exp<u64>, Exp<u32>)>(), |_| {
            let word = predicated(exists, || self.words.atomic(AtomicOp::Load, tile + lit(1), lit(0), order));
            let word = select(exists, word, lit(DONE));
            let nearest = ballot(lit(DONE).at_most(word)).trailing_zeros();
            ((word, nearest), nearest.at_most(ballot(word.is_zero()).trailing_zeros()))
        });
        let (nearest, mut shift) = (nearest.cast(), 0);
        let wanted = exists & lane.at_most(nearest);
        let total = match self.wide {
            Some(totals) => {
                predicated(wanted, || totals.load(tile * lit(2) + lit(DONE).at_most(word).cast()))
            }
            None => map_words(identity, |part| {
                let bits = word.binary::<u64>(Binary::Shr, lit(shift));
                shift += 8 * part.ty().size();
                build(|builder| builder.with_bits(bits.word(), part.ty()))
            }),
        };
        (select(wanted, total, identity), nearest)
    }

    /// In every lane of one warp: publishes `total` for `tile`, and gives the total of all earlier tiles.
    pub fn exchange(
        &self,
        tile: Exp<usize>,
        total: T::Exp,
        lane: Exp<usize>,
        monoid: Monoid<'_, T::Exp>,
    ) -> T::Exp {
        when(lane.is_zero(), || self.publish(tile, PARTIAL, total));
        let before = if has_floats::<T>() {
            self.in_sequence(tile, lane, monoid)
        } else {
            self.as_trees(tile, lane, monoid)
        };
        let through = monoid.apply(before, total);
        when(lane.is_zero(), || self.publish(tile, DONE, through));
        before
    }

    fn as_trees(&self, tile: Exp<usize>, lane: Exp<usize>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
        let backwards = Monoid { op: &|later, earlier| (monoid.op)(earlier, later), ..monoid };
        let (before, _) = until((monoid.identity, tile), |(later, end)| {
            let (total, nearest) = self.window(end, lane, monoid.identity);
            let window = from_lane(backwards.warp_reduce(total, lane, WARP), lit(0));
            ((monoid.apply(window, later), end - lit(WARP)), nearest.below(lit(WARP)))
        });
        before
    }

    /// Folds tile by tile from a running total. That gives the same bits whichever tile's running total it is.
    fn in_sequence(&self, tile: Exp<usize>, lane: Exp<usize>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
        let (before, ..) = until((monoid.identity, tile, lit(false)), |(before, end, found)| {
            let (total, nearest) = self.window(end, lane, monoid.identity);
            let has_done = nearest.below(lit(WARP));
            let (start, found) = (select(has_done, from_lane(total, nearest), before), found | has_done);
            let before =
                rolled(lit(0), select(found, nearest, lit(0)), LoopHint::None, start, |n, before| {
                    monoid.apply(before, from_lane(total, nearest - n - lit(1)))
                });
            ((before, select(found, end + lit(WARP), end - lit(WARP)), found), found & end.equals(tile))
        });
        before
    }
}
