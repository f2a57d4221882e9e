//! The public interface to decoupled look-back, for users' own single-pass algorithms. `simt` re-exports it.
//!
//! ```text
//! parallel for (count blocks) {
//!     tile = atomicAdd(&ticket, 1);
//!     ..                                                  // the user's code computes `total`
//!     if (warp == 0) earlier = look_back(tile, total);
//!     __syncthreads();                                    // inserted by the compiler
//!     ..                                                  // the user's code reads `earlier`
//! }
//! ```
//!
//! # Memory ordering
//!
//! The statuses are relaxed atomics, as `look_back` explains. So a look-back passes on the totals and nothing
//! else: it does not make an earlier tile's other writes visible.

use std::marker::PhantomData;

use pitchstone_codegen::ir::Level;

use super::look_back::{self, Statuses};
use super::{Monoid, WARP};
use crate::array::{Mutable, Storage};
use crate::capture::recorder::{check_shape, context, fail, here};
use crate::capture::staging::in_bounds;
use crate::control::{lanes, par, predicated};
use crate::value::element::Element;
use crate::value::number::{Exp, Int, lit};
use crate::value::{Leaf, Parts, Stage, Value, blank};

/// The tile that a block is working on, inside [`for_each_tile`]. `T` is the type of the total that it passes
/// on to later tiles.
pub struct Tile<T>(Exp<usize>, Statuses<T>);

impl<T: Element> Clone for Tile<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Element> Copy for Tile<T> {}

#[diagnostic::do_not_recommend]
impl<T: Element> Stage for Tile<T> {
    type Exp = Self;
}

#[diagnostic::do_not_recommend]
impl<T: Element> Value for Tile<T> {
    type Host = Self;
}

#[diagnostic::do_not_recommend]
impl<T: Element> Parts for Tile<T> {
    crate::__written_as!(Self);

    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.0.__leaves(f);
        self.1.words.__leaves(f);
        self.1.tiles.__leaves(f);
    }

    fn __blank() -> Self {
        Tile(lit(0), Statuses { words: blank(), tiles: lit(0), total: PhantomData })
    }
}

/// Runs `f` in one block for each of `count` tiles. The tiles start in order, so a tile can wait for the
/// total of all earlier ones with [`Tile::look_back`].
///
/// Capture fails unless this is at the grid level, and `count` depends only on scalar arguments and lengths.
///
/// ```
/// # use pitchstone::prelude::*;
/// /// Each row's offset in the concatenation of all rows' positive elements.
/// #[kernel]
/// fn offsets(xs: Pull<i32>, width: usize) -> Push<usize> {
///     let rows = xs.split_up(width);
///     Push::from_fn(rows.len(), |out| {
///         simt::for_each_tile(rows.len(), |tile| {
///             let own = rows[tile.index()].map(|x| (x > 0) as usize).sum();
///             out.write(tile.index(), tile.look_back(own, 0, |a, b| a + b));
///         })
///     })
/// }
///
/// # let cuda = Cuda::new()?;
/// let xs = cuda.copy_in(&[1, 2, 0, 3, 4, 5])?;
/// assert_eq!(cuda.capture(64, offsets)?.call((&xs, 2))?.copy_out()?, [0, 2, 3]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[track_caller]
pub fn for_each_tile<T: Element>(count: Exp<usize>, f: impl Fn(Tile<T>) + Sync) {
    here();
    if context().level != Level::Grid {
        fail("`simt::for_each_tile` hands tiles to blocks, so it runs only at the grid");
    }
    each_tile(count, f);
}

/// Implements [`for_each_tile`]. A block ignores its loop index, and takes its tile from the ticket counter.
pub(super) fn each_tile<T: Element>(count: Exp<usize>, f: impl Fn(Tile<T>)) {
    let statuses = Statuses::<T>::new(count);
    par(Level::Block, count, |_| f(Tile(statuses.ticket(), statuses)));
}

impl<T: Element> Tile<T> {
    /// Returns the tile's number, counting from 0 in the order in which the tiles started.
    pub fn index(self) -> Exp<usize> {
        self.0
    }

    /// Implements [`Tile::look_back`]. In block code, one warp looks back and shares the result through
    /// memory.
    pub(super) fn before(self, total: T::Exp, monoid: Monoid<'_, T::Exp>) -> T::Exp {
        let in_warp = || lanes(WARP, |lane| self.1.exchange(self.0, total, lane, monoid));
        match context().level {
            Level::Warp => in_warp(),
            Level::Block => {
                let before = Storage::<T>::here(lit(1), "look_back").named("earlier");
                par(Level::Warp, lit(1), |_| before.store(lit(0), in_warp()));
                before.load(lit(0))
            }
            _ => fail("`look_back` runs in the code of the tile's block, or of one of its warps"),
        }
    }
}

/// `V` is the staged type of `T`. Having both bounds lets rustc infer either type from the other.
impl<T: Element + Stage<Exp = V>, V: Value<Host = T>> Tile<T> {
    /// Publishes this tile's `total`, waits for the earlier tiles, and returns their totals combined in
    /// order. Tile 0 gets `identity`.
    ///
    /// Every tile must call it exactly once, because later tiles wait for its total. Capture fails unless the
    /// call is in the code of the tile's block or of one of its warps.
    ///
    /// `op` must be associative, and `identity` must be its identity element. The bracketing of floats
    /// depends only on the tile's index, so results repeat bit for bit.
    #[track_caller]
    pub fn look_back(self, total: V, identity: V, op: impl Fn(V, V) -> V + Sync) -> V {
        here();
        self.before(total, Monoid { identity, op: &op })
    }
}

/// Publishes this tile's own `count` at `statuses[at]`, so that later tiles can add it without waiting for
/// this tile's [`count_before`] to finish. Panics if `at` is out of bounds.
#[track_caller]
pub fn publish_count<W: Int>(statuses: Mutable<W>, at: Exp<usize>, count: Exp<W>) {
    predicated(in_bounds(at, statuses.len()), || look_back::publish_count(statuses, at, count));
}

/// Runs a decoupled look-back in a single thread, for a tile that has many counts, such as one for each digit
/// in a radix sort.
///
/// It waits for the counts at `at - stride`, `at - 2 * stride` and so on, and returns their sum. It then
/// publishes that sum plus `count` at `at`.
///
/// `statuses` must start as zeros, with one word for each tile and count. The top two bits of a word hold its
/// state, so every sum must fit in the rest. Tiles must be numbered by an atomic ticket, so that the earlier
/// ones have started.
///
/// Panics if `at` is out of bounds or `stride` is zero. Capture fails outside thread code, or if `W` is
/// signed.
#[track_caller]
pub fn count_before<W: Int>(
    statuses: Mutable<W>,
    at: Exp<usize>,
    stride: Exp<usize>,
    count: Exp<W>,
) -> Exp<W> {
    let ok = in_bounds(at, statuses.len());
    if context().level != Level::Thread || W::TYPE.is_signed() {
        fail("`simt::count_before` runs in the code of one thread, on unsigned words");
    }
    check_shape(!stride.is_zero(), [stride, stride], "the stride of `count_before` must not be zero");
    predicated(ok & !stride.is_zero(), || look_back::count_before(statuses, at, stride, count))
}
