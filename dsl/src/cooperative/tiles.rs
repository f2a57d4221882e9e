//! Decoupled look-back for users' own single-pass algorithms.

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

/// One of the items of [`for_each_tile`]. `T` is the total that it passes on to later tiles.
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

/// At the grid: runs `f` in one block for each of `count` tiles. They start in order, so a tile can wait for the total of
/// all earlier ones with [`Tile::look_back`].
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

pub(super) fn each_tile<T: Element>(count: Exp<usize>, f: impl Fn(Tile<T>)) {
    let statuses = Statuses::<T>::new(count);
    par(Level::Block, count, |_| f(Tile(statuses.ticket(), statuses)));
}

impl<T: Element> Tile<T> {
    /// Its position among the tiles.
    pub fn index(self) -> Exp<usize> {
        self.0
    }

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

/// `V` is `T` at capture. With both bounds, rustc infers either from the other.
impl<T: Element + Stage<Exp = V>, V: Value<Host = T>> Tile<T> {
    /// Publishes this tile's `total`, and gives those of all earlier tiles, combined in order. It runs in the block, or in one
    /// of its warps. Every tile must call it exactly once, since later tiles wait for that.
    ///
    /// `op` must be associative, and `identity` must leave any element as it is. The bracketing of floats depends only on the
    /// tile's index.
    #[track_caller]
    pub fn look_back(self, total: V, identity: V, op: impl Fn(V, V) -> V + Sync) -> V {
        here();
        self.before(total, Monoid { identity, op: &op })
    }
}

/// Lets later tiles add this tile's `count` before it has [looked back](count_before) itself.
#[track_caller]
pub fn publish_count<W: Int>(statuses: Mutable<W>, at: Exp<usize>, count: Exp<W>) {
    predicated(in_bounds(at, statuses.len()), || look_back::publish_count(statuses, at, count));
}

/// [`Tile::look_back`] by one thread, for a tile that has many counts, as one of a radix sort has.
///
/// `statuses` starts as zeros, and has a word for each tile and count. This gives the sum of the counts at `at - stride`,
/// `at - 2 * stride` and so on, for which it waits, and publishes that plus `count` at `at`. Two bits of a word are its state, so
/// `W` is unsigned, and every sum must fit in the rest. Tiles must be numbered by tickets, so that earlier ones have started.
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
