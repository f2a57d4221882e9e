//! Decoupled look-back (Merrill and Garland, 2016), by which each tile of an array learns the total of all earlier tiles
//! within one launch.
//!
//! A tile publishes its own total at once, as *partial*. It then reads the statuses of earlier tiles, from the nearest back,
//! and combines them until it meets one that is *done*, which holds the total of every tile up to it. Then it publishes its own
//! running total as done. A thread that finds a status still empty sleeps for a while before it reads that again.
//!
//! A status is one or more words. Each has the state in its top two bits, and a part of the total in the rest. A tile writes each
//! word at most once in each state, so words whose states agree belong together, and no fence is needed.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

use pitchstone_codegen::ir::{self, AtomicOp, Contents, LoopHint, Op, Type};

use super::{Monoid, WARP, ballot, from_lane, has_floats};
use crate::array::{Mutable, Storage};
use crate::capture::recorder::{build, with};
use crate::control::{choose, predicated, rolled, until, when};
use crate::value::element::{Element, layout};
use crate::value::number::{Exp, Int, lit};
use crate::value::{blank, map_words, select, words};

/// The nanoseconds between polls, unless the kernel chooses others. It is about one trip to the L2 cache and back.
const POLL_DELAY: u32 = 350;

/// How many bits of a 64-bit word hold a part of the total.
const PAYLOAD: u32 = 62;

#[derive(Clone, Copy)]
enum State {
    Partial = 1,
    Done = 2,
}

/// The word that has this state and a payload of zero. Any word in a later state is greater.
fn flag<W: Int>(state: State) -> Exp<W> {
    lit(state as u64).cast::<W>() << lit(W::TYPE.bits() - 2)
}

fn back_off() {
    let delay = with(|recorder| recorder.poll_delay).unwrap_or(POLL_DELAY);
    if delay > 0 {
        build(|builder| builder.push(Op::Sleep(delay)));
    }
}

/// How many bits a scalar takes in a status.
fn bits_of(ty: Type) -> u32 {
    if ty == Type::Bool { 1 } else { ty.bits() }
}

/// A run of bits that lies in one scalar of a total, and in one word of its status.
struct Piece {
    scalar: usize,
    in_scalar: u32,
    word: usize,
    in_word: u32,
    mask: u64,
}

/// Lays the bits of a total's scalars end to end, across the payloads of the words.
fn pieces<T: Element>() -> Vec<Piece> {
    let (mut all, mut end) = (Vec::new(), 0);
    for (scalar, field) in layout::<T>().fields.iter().enumerate() {
        let mut in_scalar = 0;
        while in_scalar < bits_of(field.ty) {
            let (word, in_word) = ((end / PAYLOAD) as usize, end % PAYLOAD);
            let len = (bits_of(field.ty) - in_scalar).min(PAYLOAD - in_word);
            all.push(Piece { scalar, in_scalar, word, in_word, mask: (1 << len) - 1 });
            (in_scalar, end) = (in_scalar + len, end + len);
        }
    }
    all
}

fn words_per_status<T: Element>() -> usize {
    pieces::<T>().last().map_or(1, |piece| piece.word + 1)
}

/// `count` statuses. Word `n` of status `i` is at `start + n * count + i`, so that a warp reads neighbours.
#[derive(Clone, Copy)]
struct Row<T> {
    words: Mutable<u64>,
    start: Exp<usize>,
    count: Exp<usize>,
    total: PhantomData<T>,
}

impl<T: Element> Row<T> {
    fn access(self, op: AtomicOp, status: Exp<usize>, word: usize, x: Exp<u64>) -> Exp<u64> {
        self.words.atomic_in_range(op, self.start + lit(word) * self.count + status, x, Relaxed)
    }

    fn publish(self, status: Exp<usize>, state: State, total: T::Exp) {
        let (scalars, mut packed) = (words(total), vec![flag::<u64>(state); words_per_status::<T>()]);
        for Piece { scalar, in_scalar, word, in_word, mask } in pieces::<T>() {
            let bits = Exp::<u64>::new(build(|builder| builder.to_bits(scalars[scalar], Type::U64)));
            packed[word] |= (bits >> lit(in_scalar) & lit(mask)) << lit(in_word);
        }
        packed
            .into_iter()
            .enumerate()
            .for_each(|(word, x)| _ = self.access(AtomicOp::Store, status, word, x));
    }

    /// A word that has the status's state, or zero if it is empty or being written; and the total that the status holds.
    fn read(self, status: Exp<usize>) -> (Exp<u64>, T::Exp) {
        let load = |word| self.access(AtomicOp::Load, status, word, lit(0));
        let packed: Vec<_> = (0..words_per_status::<T>()).map(load).collect();
        let agree =
            packed.iter().fold(lit(true), |all, &x| all & (x ^ packed[0]).below(flag(State::Partial)));
        let (pieces, mut scalar) = (pieces::<T>(), 0);
        let total = map_words(blank::<T::Exp>(), |like: ir::Value| {
            let own = pieces.iter().filter(|piece| piece.scalar == scalar);
            let bits = own.fold(lit(0u64), |bits, piece| {
                bits | (packed[piece.word] >> lit(piece.in_word) & lit(piece.mask)) << lit(piece.in_scalar)
            });
            scalar += 1;
            build(|builder| builder.with_bits(bits.word(), like.ty()))
        });
        (select(agree, packed[0], lit(0)), total)
    }

    /// In a warp: waits for the `most` statuses before `end`, as far back as the nearest that is done. It gives this lane's
    /// total, lane 0 having the latest, and how many lanes lie before that nearest one: 32 if there is none. What lies
    /// beyond `most` counts as done, with the identity.
    fn window(
        self,
        end: Exp<usize>,
        most: Exp<usize>,
        lane: Exp<usize>,
        identity: T::Exp,
    ) -> (T::Exp, Exp<usize>) {
        let exists = lane.below(most);
        let (total, nearest) = until(blank::<(T::Exp, Exp<u32>)>(), |_| {
            let (state, total) = predicated(exists, || self.read(end - lane - lit(1)));
            let state = select(exists, state, flag(State::Done));
            let nearest = ballot(flag(State::Done).at_most(state)).trailing_zeros();
            let is_ready = nearest.at_most(ballot(state.is_zero()).trailing_zeros());
            when(!is_ready, back_off);
            ((total, nearest), is_ready)
        });
        (select(exists & lane.at_most(nearest.cast()), total, identity), nearest.cast())
    }

    /// In every lane: the totals of a window, combined in order as a tree.
    fn tree(total: T::Exp, lane: Exp<usize>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
        let backwards = Monoid { op: &|later, earlier| (monoid.op)(earlier, later), ..monoid };
        from_lane(backwards.warp_reduce(total, lane, WARP), lit(0))
    }

    /// The total of all before `status`, with each window combined as a tree. The bracketing depends on timing.
    fn by_windows(self, status: Exp<usize>, lane: Exp<usize>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
        let (before, _) = until((monoid.identity, status), |(later, end)| {
            let (total, nearest) = self.window(end, end, lane, monoid.identity);
            (
                (monoid.apply(Self::tree(total, lane, monoid), later), end - lit(WARP)),
                nearest.below(lit(WARP)),
            )
        });
        before
    }

    /// The total of all before `status`, folded one by one from the nearest that is done. Since that was folded in the same way,
    /// the bits are the same whichever it is. The windows are searched backwards, and then folded forwards.
    fn one_by_one(self, status: Exp<usize>, lane: Exp<usize>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
        let (before, ..) = until((monoid.identity, status, lit(false)), |(before, end, found)| {
            let (total, nearest) = self.window(end, end, lane, monoid.identity);
            let has_done = nearest.below(lit(WARP));
            let (start, found) = (select(has_done, from_lane(total, nearest), before), found | has_done);
            let before =
                rolled(lit(0), select(found, nearest, lit(0)), LoopHint::Rolled, start, |n, before| {
                    monoid.apply(before, from_lane(total, nearest - n - lit(1)))
                });
            ((before, select(found, end + lit(WARP), end - lit(WARP)), found), found & end.equals(status))
        });
        before
    }
}

/// The scratch memory of one launch's look-back: a ticket counter, the tiles' statuses, and for floats the groups'.
pub(crate) struct Statuses<T> {
    pub words: Mutable<u64>,
    pub tiles: Exp<usize>,
    pub total: PhantomData<fn() -> T>,
}

impl<T> Clone for Statuses<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Statuses<T> {}

impl<T: Element> Statuses<T> {
    pub fn new(tiles: Exp<usize>) -> Statuses<T> {
        let groups = if has_floats::<T>() { tiles.ceiling(lit(WARP)) } else { lit(0) };
        let len = lit(1) + (tiles + groups) * lit(words_per_status::<T>());
        let storage = Storage::scratch(Contents::Filled(vec![0; 8]), len).named("status");
        Statuses { words: Mutable::over(storage, len), tiles, total: PhantomData }
    }

    /// The next tile. Every earlier one is in the hands of a block that has started, so waiting for it is safe.
    pub fn ticket(&self) -> Exp<usize> {
        self.words.atomic_in_range(AtomicOp::Add, lit(0), lit(1), Relaxed).cast()
    }

    /// In every lane of one warp: publishes `total` for `tile`, and gives the total of all earlier tiles.
    ///
    /// The bracketing of floats must not depend on timing, and folding tile by tile would make one chain of all the tiles. So they
    /// form groups of 32. A tile adds up the earlier ones of its own group as a tree, and only the groups' totals are folded.
    pub fn exchange(
        &self,
        tile: Exp<usize>,
        total: T::Exp,
        lane: Exp<usize>,
        monoid: Monoid<'_, T::Exp>,
    ) -> T::Exp {
        let tiles = Row::<T> { words: self.words, start: lit(1), count: self.tiles, total: PhantomData };
        when(lane.is_zero(), || tiles.publish(tile, State::Partial, total));
        if !has_floats::<T>() {
            let before = tiles.by_windows(tile, lane, monoid);
            let through = monoid.apply(before, total);
            when(lane.is_zero(), || tiles.publish(tile, State::Done, through));
            return before;
        }
        let start = lit(1) + self.tiles * lit(words_per_status::<T>());
        let groups = Row { start, count: self.tiles.ceiling(lit(WARP)), ..tiles };
        let (group, position) = (tile / lit(WARP), tile % lit(WARP));
        let in_group = Row::<T>::tree(tiles.window(tile, position, lane, monoid.identity).0, lane, monoid);
        let (ends_group, of_group) =
            (lane.is_zero() & position.equals(lit(WARP - 1)), monoid.apply(in_group, total));
        when(ends_group, || groups.publish(group, State::Partial, of_group));
        let before_group = groups.one_by_one(group, lane, monoid);
        when(ends_group, || groups.publish(group, State::Done, monoid.apply(before_group, of_group)));
        monoid.apply(before_group, in_group)
    }
}

/// In one thread: publishes a count as partial, in a word that exists.
pub(crate) fn publish_count<W: Int>(words: Mutable<W>, at: Exp<usize>, count: Exp<W>) {
    words.atomic_in_range(AtomicOp::Store, at, flag(State::Partial) | count, Relaxed);
}

/// In one thread: adds up the counts at `at - stride`, `at - 2 * stride` and so on, and publishes the running total at `at`.
pub(crate) fn count_before<W: Int>(
    words: Mutable<W>,
    at: Exp<usize>,
    stride: Exp<usize>,
    count: Exp<W>,
) -> Exp<W> {
    let (zero, payload) = (Exp::<W>::default(), flag::<W>(State::Partial) - lit(1u32).cast());
    let walk = || {
        until((zero, at), |(sum, at)| {
            let word = words.atomic_in_range(AtomicOp::Load, at - stride, zero, Relaxed);
            let is_empty = word.equals(zero);
            when(is_empty, back_off);
            let at = select(is_empty, at, at - stride);
            ((sum + (word & payload), at), flag(State::Done).at_most(word) | at.below(stride))
        })
    };
    let before = choose(stride.at_most(at), || walk().0, || zero);
    words.atomic_in_range(AtomicOp::Store, at, flag(State::Done) | (before + count), Relaxed);
    before
}
