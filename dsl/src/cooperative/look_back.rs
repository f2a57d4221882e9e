//! Decoupled look-back (Merrill and Garland, 2016), by which each tile of an array gets the combined total of
//! all earlier tiles within one launch.
//!
//! Each tile has a *status* in global memory, which starts empty. A tile first publishes its own total as
//! *partial*. It then reads earlier tiles' statuses from the nearest backwards, and combines them until it
//! meets one that is *done*, which holds the inclusive prefix of that tile. Finally it publishes its own
//! inclusive prefix as done. One warp does this, and reads a *window* of 32 statuses at a time:
//!
//! ```text
//! tile = atomicAdd(&ticket, 1);
//! if (lane == 0) status[tile] = {PARTIAL, total};
//! before = identity;
//! for (end = tile; ; end -= 32) {
//!     do {
//!         s = status[end - 1 - lane];                 // before tile 0: {DONE, identity}
//!         nearest = first lane whose s is DONE, or 32;
//!     } while (a lane below nearest has an EMPTY s);  // sleeps between polls
//!     before = op(warp_reduce(lane <= nearest ? s.total : identity), before);
//!     if (nearest < 32) break;
//! }
//! if (lane == 0) status[tile] = {DONE, op(before, total)};
//! ```
//!
//! Floats take a second route, whose result does not depend on timing; see [`Statuses::exchange`].
//!
//! # Memory ordering
//!
//! All accesses are relaxed atomics, with no fence, because a status carries its data in the same words as
//! its flag. A status is one or more 64-bit words, each with the state in its top two bits and part of the
//! total in the rest. A tile writes each word at most once in each state. So words whose states agree belong
//! to the same total, and a reader that sees them disagree treats the status as empty and polls again.
//!
//! # Forward progress
//!
//! Tiles are numbered by an atomic ticket, and not by block index. So every earlier tile belongs to a block
//! that has already started, and waiting for it cannot deadlock.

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

/// The default sleep between polls, in nanoseconds. It is about one round trip to the L2 cache.
const POLL_DELAY: u32 = 350;

/// How many bits of a 64-bit status word hold part of the total.
const PAYLOAD: u32 = 62;

/// The state of a status that has been published. An empty status is zero.
#[derive(Clone, Copy)]
enum State {
    /// The status holds the tile's own total.
    Partial = 1,
    /// The status holds the total of this tile and all earlier ones.
    Done = 2,
}

/// Returns the status word with this state and a zero payload. Every word in a later state compares greater.
fn flag<W: Int>(state: State) -> Exp<W> {
    lit(state as u64).cast::<W>() << lit(W::TYPE.bits() - 2)
}

/// Records the sleep between two polls.
fn back_off() {
    let delay = with(|recorder| recorder.poll_delay).unwrap_or(POLL_DELAY);
    if delay > 0 {
        build(|builder| builder.push(Op::Sleep(delay)));
    }
}

/// Returns how many bits a scalar of type `ty` takes in a status.
fn bits_of(ty: Type) -> u32 {
    if ty == Type::Bool { 1 } else { ty.bits() }
}

/// A range of bits that lies within one scalar of a total, and within one word of its status.
struct BitField {
    /// The scalar's position in the total.
    scalar: usize,
    /// The offset of the bits within that scalar.
    in_scalar: u32,
    /// The word's position in the status.
    word: usize,
    /// The offset of the bits within that word.
    in_word: u32,
    mask: u64,
}

/// Returns the layout of a `T` in a status: the bits of its scalars, packed in order across the words'
/// payloads.
fn bit_fields<T: Element>() -> Vec<BitField> {
    let (mut all, mut end) = (Vec::new(), 0);
    for (scalar, field) in layout::<T>().fields.iter().enumerate() {
        let mut in_scalar = 0;
        while in_scalar < bits_of(field.ty) {
            let (word, in_word) = ((end / PAYLOAD) as usize, end % PAYLOAD);
            let len = (bits_of(field.ty) - in_scalar).min(PAYLOAD - in_word);
            all.push(BitField { scalar, in_scalar, word, in_word, mask: (1 << len) - 1 });
            (in_scalar, end) = (in_scalar + len, end + len);
        }
    }
    all
}

fn words_per_status<T: Element>() -> usize {
    bit_fields::<T>().last().map_or(1, |part| part.word + 1)
}

/// An array of `count` statuses inside `words`. Word `n` of status `i` is at `start + n * count + i`, so that
/// a warp's reads are coalesced.
#[derive(Clone, Copy)]
struct StatusArray<T> {
    words: Mutable<u64>,
    start: Exp<usize>,
    count: Exp<usize>,
    total: PhantomData<T>,
}

impl<T: Element> StatusArray<T> {
    /// Applies a relaxed atomic to one word of a status.
    fn access(self, op: AtomicOp, status: Exp<usize>, word: usize, x: Exp<u64>) -> Exp<u64> {
        self.words.atomic_in_range(op, self.start + lit(word) * self.count + status, x, Relaxed)
    }

    /// Packs `total` with `state`, and stores it as status number `status`.
    fn publish(self, status: Exp<usize>, state: State, total: T::Exp) {
        let (scalars, mut packed) = (words(total), vec![flag::<u64>(state); words_per_status::<T>()]);
        for BitField { scalar, in_scalar, word, in_word, mask } in bit_fields::<T>() {
            let bits = Exp::<u64>::new(build(|builder| builder.to_bits(scalars[scalar], Type::U64)));
            packed[word] |= (bits >> lit(in_scalar) & lit(mask)) << lit(in_word);
        }
        packed
            .into_iter()
            .enumerate()
            .for_each(|(word, x)| _ = self.access(AtomicOp::Store, status, word, x));
    }

    /// Loads a status, and returns its first word and its total. The word is zero if the status is empty or
    /// only partly written.
    fn read(self, status: Exp<usize>) -> (Exp<u64>, T::Exp) {
        let load = |word| self.access(AtomicOp::Load, status, word, lit(0));
        let packed: Vec<_> = (0..words_per_status::<T>()).map(load).collect();
        let agree =
            packed.iter().fold(lit(true), |all, &x| all & (x ^ packed[0]).below(flag(State::Partial)));
        let (bit_fields, mut scalar) = (bit_fields::<T>(), 0);
        let total = map_words(blank::<T::Exp>(), |like: ir::Value| {
            let own = bit_fields.iter().filter(|part| part.scalar == scalar);
            let bits = own.fold(lit(0u64), |bits, part| {
                bits | (packed[part.word] >> lit(part.in_word) & lit(part.mask)) << lit(part.in_scalar)
            });
            scalar += 1;
            build(|builder| builder.with_bits(bits.word(), like.ty()))
        });
        (select(agree, packed[0], lit(0)), total)
    }

    /// Reads a window in one warp: lane `l` polls status `end - 1 - l`, until all statuses back to the
    /// nearest done one are published. Lanes from `most` on read nothing, and count as done with the
    /// identity.
    ///
    /// Returns this lane's total, which is the identity beyond the nearest done status, and the lane of that
    /// status, or 32 if the window has none.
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

    /// Combines the totals of a window as a tree, and returns the result in every lane. Lane 0 has the latest
    /// tile, so the operands are swapped to keep the tiles in order.
    fn tree(total: T::Exp, lane: Exp<usize>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
        let backwards = Monoid { op: &|later, earlier| (monoid.op)(earlier, later), ..monoid };
        from_lane(backwards.warp_reduce(total, lane, WARP), lit(0))
    }

    /// Returns the total of all statuses before `status`, combining each window as a tree. The bracketing
    /// depends on which statuses were done in time, so this is not used for floats.
    fn prefix_by_windows(self, status: Exp<usize>, lane: Exp<usize>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
        let (before, _) = until((monoid.identity, status), |(later, end)| {
            let (total, nearest) = self.window(end, end, lane, monoid.identity);
            (
                (monoid.apply(Self::tree(total, lane, monoid), later), end - lit(WARP)),
                nearest.below(lit(WARP)),
            )
        });
        before
    }

    /// Returns the total of all statuses before `status`, as a left fold that starts at the nearest done one.
    ///
    /// That status was itself computed by a left fold, so the result has the same bits whichever one it is.
    /// The loop steps backwards through the windows until it finds a done status, and then forwards again,
    /// folding.
    fn prefix_by_left_fold(self, status: Exp<usize>, lane: Exp<usize>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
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

/// The scratch memory of one look-back, zeroed for each launch. `words` holds the ticket counter, then a
/// status for each tile, and then, if `T` has floats, a status for each group of 32 tiles.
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
    /// Allocates the scratch memory for `tiles` tiles.
    pub fn new(tiles: Exp<usize>) -> Statuses<T> {
        let groups = if has_floats::<T>() { tiles.ceiling(lit(WARP)) } else { lit(0) };
        let len = lit(1) + (tiles + groups) * lit(words_per_status::<T>());
        let storage = Storage::scratch(Contents::Filled(vec![0; 8]), len).named("status");
        Statuses { words: Mutable::over(storage, len), tiles, total: PhantomData }
    }

    /// Takes a ticket, and returns the number of the next tile. Every earlier tile belongs to a block that
    /// has started, so it is safe to wait for them.
    pub fn ticket(&self) -> Exp<usize> {
        self.words.atomic_in_range(AtomicOp::Add, lit(0), lit(1), Relaxed).cast()
    }

    /// Publishes `total` for `tile`, and returns the total of all earlier tiles. All lanes of one warp must
    /// run it.
    ///
    /// With floats, the bracketing must not depend on timing, but a left fold over single tiles would be one
    /// serial chain through the whole array. So the tiles form groups of 32. A tile combines the earlier
    /// tiles of its own group as a fixed tree. The last tile of a group publishes the group's total, and only
    /// the groups are folded from the left.
    pub fn exchange(
        &self,
        tile: Exp<usize>,
        total: T::Exp,
        lane: Exp<usize>,
        monoid: Monoid<'_, T::Exp>,
    ) -> T::Exp {
        let tiles =
            StatusArray::<T> { words: self.words, start: lit(1), count: self.tiles, total: PhantomData };
        when(lane.is_zero(), || tiles.publish(tile, State::Partial, total));
        if !has_floats::<T>() {
            let before = tiles.prefix_by_windows(tile, lane, monoid);
            let through = monoid.apply(before, total);
            when(lane.is_zero(), || tiles.publish(tile, State::Done, through));
            return before;
        }
        let start = lit(1) + self.tiles * lit(words_per_status::<T>());
        let groups = StatusArray { start, count: self.tiles.ceiling(lit(WARP)), ..tiles };
        let (group, position) = (tile / lit(WARP), tile % lit(WARP));
        let in_group =
            StatusArray::<T>::tree(tiles.window(tile, position, lane, monoid.identity).0, lane, monoid);
        let (ends_group, of_group) =
            (lane.is_zero() & position.equals(lit(WARP - 1)), monoid.apply(in_group, total));
        when(ends_group, || groups.publish(group, State::Partial, of_group));
        let before_group = groups.prefix_by_left_fold(group, lane, monoid);
        when(ends_group, || groups.publish(group, State::Done, monoid.apply(before_group, of_group)));
        monoid.apply(before_group, in_group)
    }
}

/// Publishes `count` as partial in the single-word status `words[at]`, which must be in bounds.
pub(crate) fn publish_count<W: Int>(words: Mutable<W>, at: Exp<usize>, count: Exp<W>) {
    words.atomic_in_range(AtomicOp::Store, at, flag(State::Partial) | count, Relaxed);
}

/// Runs a look-back in one thread, over single-word statuses. Returns the sum of the counts at `at - stride`,
/// `at - 2 * stride` and so on, and publishes that sum plus `count` as done at `at`.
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
