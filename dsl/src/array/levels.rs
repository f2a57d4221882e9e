//! Handing the elements of a [`Pull`] to blocks, warps and threads, or to one loop.

use std::rc::Rc;

use pitchstone_codegen::ir::Level;

use super::outputs::{AnySink, Part, parts};
use super::rows::Rows;
use super::yields::Yield;
use super::{Pull, together};
use crate::capture::recorder::{build, context, here, within};
use crate::control::{par, parallel, predicated, repeat};
use crate::value::number::{Exp, lit};
use crate::value::{Stage, Value, map_words};

/// The results of `count` items, laid end to end. `any` records the result for any index. `each` records all items, and
/// gives its argument each index with its result.
fn laid<V: Yield>(
    count: Exp<usize>,
    any: impl FnOnce(Exp<usize>) -> V,
    each: impl Fn(&dyn Fn(Exp<usize>, V)) + 'static,
) -> V::Output {
    let mut may_have_holes = vec![false];
    let shapes = match V::HAS_ARRAY {
        false => vec![Rows::singles(count)],
        true => Rows::measure_all(count, |i| {
            let rows = any(i).parts();
            may_have_holes = rows.iter().map(|row| row.may_have_holes).collect();
            rows.iter().map(|row| row.len).collect()
        }),
    };
    let wholes = shapes.iter().map(|rows| rows.total).zip(may_have_holes).collect();
    let write = move |sinks: Vec<_>| each(&|index, result| lay(&shapes, index, result.parts(), &sinks));
    V::output(&mut parts(wholes, false, write).into_iter())
}

/// Writes the wanted parts of result `index` to their places.
fn lay(shapes: &[Rows], index: Exp<usize>, result: Vec<Part>, sinks: &[Option<AnySink>]) {
    let (mut wanted, mut ok) = (Vec::new(), lit(true));
    for ((rows, row), sink) in shapes.iter().zip(result).zip(sinks) {
        let Some(sink) = sink.clone() else { continue };
        let start = index * rows.stride;
        ok &= rows.admits(index, row.len);
        wanted.push(move || (row.write)(Rc::new(move |i, x| sink(start + i, x))));
    }
    predicated(ok, || together(|| wanted.into_iter().for_each(|write| write())));
}

impl<T: Stage> Pull<T> {
    fn per<V: Yield>(self, level: Level, f: impl Fn(T::Exp) -> V + 'static) -> V::Output {
        let f = Rc::new(f);
        let any = {
            let f = f.clone();
            move |i| {
                within(
                    |context| (context.level, context.running) = (level, level.min(context.running)),
                    || f(self.visited().at(i)),
                )
            }
        };
        laid(self.len(), any, move |lay| {
            let xs = self.visited();
            par(level, xs.len(), |i| lay(i, f(xs.at(i))));
        })
    }

    fn each(self, level: Level, f: impl Fn(T::Exp)) {
        let xs = self.visited();
        par(level, xs.len(), |i| f(xs.at(i)));
    }

    /// Gives each element to one block. `f` returns a value, a `Pull` or a `Push`, and the results are laid end to
    /// end. They must have one length, but the last may be shorter.
    ///
    /// A tuple with an array in it gives a tuple of `Push`es, which one pass writes.
    ///
    /// ```
    /// # use pitchstone::prelude::*;
    /// #[kernel]
    /// fn centre(xs: Pull<f32>, width: usize) -> (Push<f32>, Push<f32>) {
    ///     xs.split_up(width).per_block(|row| {
    ///         let mean = row.sum() / width as f32;
    ///         (row.map(|x| x - mean), mean)
    ///     })
    /// }
    ///
    /// # let cuda = Cuda::new()?;
    /// let (centred, means) = cuda.capture(64, centre)?.call((&cuda.copy_in(&[1.0, 3.0, 4.0, 8.0])?, 2))?;
    /// assert_eq!((centred.copy_out()?, means.copy_out()?), (vec![-1.0, 1.0, -2.0, 2.0], vec![2.0, 6.0]));
    /// # Ok::<(), pitchstone::Error>(())
    /// ```
    #[track_caller]
    #[doc(alias = "asGrid", alias = "asGridMap", alias = "liftGridMap", alias = "pConcat")]
    pub fn per_block<V: Yield>(self, f: impl Fn(T::Exp) -> V + Sync + 'static) -> V::Output {
        here();
        self.per(Level::Block, f)
    }

    /// As [`per_block`](Pull::per_block), but for warps, from a block or from the grid.
    #[track_caller]
    #[doc(alias = "asBlock", alias = "asBlockMap", alias = "liftBlockMap")]
    pub fn per_warp<V: Yield>(self, f: impl Fn(T::Exp) -> V + Sync + 'static) -> V::Output {
        here();
        self.per(Level::Warp, f)
    }

    /// As [`per_block`](Pull::per_block), but for threads. `f` may have effects.
    #[track_caller]
    #[doc(alias = "tConcat")]
    pub fn per_thread<V: Yield>(self, f: impl Fn(T::Exp) -> V + Sync + 'static) -> V::Output {
        here();
        self.per(Level::Thread, f)
    }

    /// Runs `f` in one thread for each element, in no order.
    #[track_caller]
    #[doc(alias = "forAll")]
    pub fn for_each(self, f: impl Fn(T::Exp) + Sync) {
        here();
        self.each(Level::Thread, f);
    }

    /// Runs `f` in one warp for each element, in no order.
    #[track_caller]
    pub fn for_each_warp(self, f: impl Fn(T::Exp) + Sync) {
        here();
        self.each(Level::Warp, f);
    }

    /// Runs `f` in one block for each element, in no order.
    #[track_caller]
    #[doc(alias = "distrPar", alias = "forAllBlocks")]
    pub fn for_each_block(self, f: impl Fn(T::Exp) + Sync) {
        here();
        self.each(Level::Block, f);
    }

    /// Runs through the elements in order at the current level, or in one block if that is the grid. `f`
    /// gives the next state and a value, a `Pull` or a `Push`, and those are laid end to end. On chunks it
    /// carries from chunk to chunk.
    #[track_caller]
    #[doc(alias = "seqScan", alias = "seqScanCin", alias = "sMapAccum", alias = "mapAccumL")]
    pub fn scan_with<S: Value, V: Yield>(
        self,
        state: S,
        f: impl Fn(S, T::Exp) -> (S, V) + Sync + 'static,
    ) -> V::Output {
        here();
        let f = Rc::new(f);
        let any = {
            let f = f.clone();
            move |i| {
                let any_state = map_words(state, |word| build(|builder| builder.temp(word.ty()).into()));
                within(
                    |context| context.level = context.level.min(Level::Block),
                    || f(any_state, self.visited().at(i)).1,
                )
            }
        };
        laid(self.len(), any, move |lay| {
            let xs = self.visited();
            let run = || {
                repeat(xs.len(), state, |i, state| {
                    let (next, result) = f(state, xs.at(i));
                    lay(i, result);
                    next
                });
            };
            // The grid has no order, and one block is the most that can keep one.
            if context().level == Level::Grid { parallel(Level::Block, lit(1), |_| run()) } else { run() }
        })
    }
}
