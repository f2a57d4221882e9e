//! Handing the elements of a [`Pull`] to blocks, warps and threads, or to one loop.

use pitchstone_codegen::ir::Level;

use super::push::Sink;
use super::rows::Rows;
use super::{Pull, Push};
use crate::capture::recorder::{build, context, here, within};
use crate::control::{par, parallel, predicated, repeat};
use crate::value::element::Element;
use crate::value::number::{Exp, lit};
use crate::value::{Stage, Value, map_words};

/// What one item may give: a value, a `Pull` or a `Push`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be laid end to end",
    note = "return an element, or a `Pull` or `Push` of elements; `flatten` a nested `Pull` first"
)]
pub trait Yield: Stage {
    /// The element of the whole result.
    type Item: Element;

    #[doc(hidden)]
    const IS_ARRAY: bool = true;

    #[doc(hidden)]
    fn push(result: Self::Exp) -> Push<Self::Item>;
}

impl<T: Element> Yield for T {
    type Item = T;
    const IS_ARRAY: bool = false;

    fn push(x: T::Exp) -> Push<T> {
        Push::make(lit(1), false, move |sink| sink(lit(0), x))
    }
}

impl<T: Element> Yield for Pull<T> {
    type Item = T;

    fn push(array: Pull<T>) -> Push<T> {
        array.push()
    }
}

impl<T: Element> Yield for Push<T> {
    type Item = T;

    fn push(array: Push<T>) -> Push<T> {
        array
    }
}

type ItemOf<V> = <<V as Value>::Host as Yield>::Item;

/// The shape of `count` results, and whether they may have holes. `result` records one, for any index.
fn shape<Y: Yield>(count: Exp<usize>, result: impl FnOnce(Exp<usize>) -> Y::Exp) -> (Rows, bool) {
    if !Y::IS_ARRAY {
        return (Rows::singles(count), false);
    }
    let mut may_have_holes = false;
    let rows = Rows::measure(count, |i| {
        let row = Y::push(result(i));
        may_have_holes = row.may_have_holes();
        row.len()
    });
    (rows, may_have_holes)
}

/// Writes result `index` to its place.
fn lay<Y: Yield>(rows: Rows, index: Exp<usize>, result: Y::Exp, sink: &Sink<<Y::Item as Stage>::Exp>) {
    let (row, start, sink) = (Y::push(result), index * rows.stride, sink.clone());
    predicated(rows.admits(index, row.len()), || row.run(move |i, x| sink(start + i, x)));
}

impl<T: Stage> Pull<T> {
    fn per<V: Value<Host: Yield>>(self, level: Level, f: impl Fn(T::Exp) -> V + 'static) -> Push<ItemOf<V>> {
        let (rows, may_have_holes) = shape::<V::Host>(self.len(), |i| {
            within(
                |context| (context.level, context.running) = (level, level.min(context.running)),
                || f(self.at(i)),
            )
        });
        Push::make(rows.total, may_have_holes, move |sink| {
            par(level, self.len(), |i| lay::<V::Host>(rows, i, f(self.at(i)), &sink));
        })
    }

    /// Gives each element to one block. `f` returns a value, a `Pull` or a `Push`, and the results are laid end to
    /// end. They must have one length, but the last may be shorter.
    #[track_caller]
    #[doc(alias = "asGrid", alias = "asGridMap", alias = "liftGridMap", alias = "pConcat")]
    pub fn per_block<V: Value<Host: Yield>>(
        self,
        f: impl Fn(T::Exp) -> V + Sync + 'static,
    ) -> Push<ItemOf<V>> {
        here();
        self.per(Level::Block, f)
    }

    /// As [`per_block`](Pull::per_block), but for warps, from a block or from the grid.
    #[track_caller]
    #[doc(alias = "asBlock", alias = "asBlockMap", alias = "liftBlockMap")]
    pub fn per_warp<V: Value<Host: Yield>>(
        self,
        f: impl Fn(T::Exp) -> V + Sync + 'static,
    ) -> Push<ItemOf<V>> {
        here();
        self.per(Level::Warp, f)
    }

    /// As [`per_block`](Pull::per_block), but for threads. Unlike [`map`](Pull::map), `f` may have effects.
    #[track_caller]
    #[doc(alias = "tConcat")]
    pub fn per_thread<V: Value<Host: Yield>>(
        self,
        f: impl Fn(T::Exp) -> V + Sync + 'static,
    ) -> Push<ItemOf<V>> {
        here();
        self.per(Level::Thread, f)
    }

    /// Runs `f` in one thread for each element, in no order.
    #[track_caller]
    #[doc(alias = "forAll")]
    pub fn for_each(self, f: impl Fn(T::Exp) + Sync) {
        here();
        par(Level::Thread, self.len(), |i| f(self.at(i)));
    }

    /// Runs `f` in one warp for each element, in no order.
    #[track_caller]
    pub fn for_each_warp(self, f: impl Fn(T::Exp) + Sync) {
        here();
        par(Level::Warp, self.len(), |i| f(self.at(i)));
    }

    /// Runs `f` in one block for each element, in no order.
    #[track_caller]
    #[doc(alias = "distrPar", alias = "forAllBlocks")]
    pub fn for_each_block(self, f: impl Fn(T::Exp) + Sync) {
        here();
        par(Level::Block, self.len(), |i| f(self.at(i)));
    }

    /// Runs through the elements in order at the current level, or in one block if that is the grid. `f`
    /// gives the next state and a value, a `Pull` or a `Push`, and those are laid end to end. On chunks it
    /// carries from chunk to chunk.
    #[track_caller]
    #[doc(alias = "seqScan", alias = "seqScanCin", alias = "sMapAccum", alias = "mapAccumL")]
    pub fn scan_with<S: Value, V: Value<Host: Yield>>(
        self,
        state: S,
        f: impl Fn(S, T::Exp) -> (S, V) + Sync + 'static,
    ) -> Push<ItemOf<V>> {
        here();
        let (rows, may_have_holes) = shape::<V::Host>(self.len(), |i| {
            let any_state = map_words(state, |word| build(|builder| builder.temp(word.ty()).into()));
            within(|context| context.level = context.level.min(Level::Block), || f(any_state, self.at(i)).1)
        });
        Push::make(rows.total, may_have_holes, move |sink| {
            let run = || {
                repeat(self.len(), state, |i, state| {
                    let (next, result) = f(state, self.at(i));
                    lay::<V::Host>(rows, i, result, &sink);
                    next
                });
            };
            // The grid has no order, and one block is the most that can keep one.
            if context().level == Level::Grid { parallel(Level::Block, lit(1), |_| run()) } else { run() }
        })
    }
}
