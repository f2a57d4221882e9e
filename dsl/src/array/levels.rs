//! Distributing the elements of a [`Pull`] over blocks, warps or threads: the `per_*` and `for_each*`
//! methods. `scan_with`, which runs them through one sequential loop, is here because it also concatenates
//! results.
//!
//! Each element is an *item* of a parallel loop, which the IR calls `Par`.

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

/// Returns the concatenation of the results of `count` items, as one `Push` for each part of a result.
///
/// `probe` records the result of one item, for a symbolic index. It is only used to measure the result's
/// lengths, and its code is thrown away. `each` records the real loop, and calls its argument with each
/// item's index and result.
fn concatenate<V: Yield>(
    count: Exp<usize>,
    probe: impl FnOnce(Exp<usize>) -> V,
    each: impl Fn(&dyn Fn(Exp<usize>, V)) + 'static,
) -> V::Output {
    let mut may_have_holes = vec![false];
    let shapes = match V::HAS_ARRAY {
        false => vec![Rows::singles(count)],
        true => Rows::measure_all(count, |i| {
            let rows = probe(i).parts();
            may_have_holes = rows.iter().map(|row| row.may_have_holes).collect();
            rows.iter().map(|row| row.len).collect()
        }),
    };
    let wholes = shapes.iter().map(|rows| rows.total).zip(may_have_holes).collect();
    let write =
        move |sinks: Vec<_>| each(&|index, result| write_result(&shapes, index, result.parts(), &sinks));
    V::output(&mut parts(wholes, false, write).into_iter())
}

/// Writes each part of the result of item `index` to that part's sink, at the item's offset. A part whose
/// sink is `None` is unused, and is skipped.
fn write_result(shapes: &[Rows], index: Exp<usize>, result: Vec<Part>, sinks: &[Option<AnySink>]) {
    let (mut wanted, mut ok) = (Vec::new(), lit(true));
    for ((rows, row), sink) in shapes.iter().zip(result).zip(sinks) {
        let Some(sink) = sink.clone() else { continue };
        let start = index * rows.stride;
        ok &= rows.check_len(index, row.len);
        wanted.push(move || (row.write)(Rc::new(move |i, x| sink(start + i, x))));
    }
    predicated(ok, || together(|| wanted.into_iter().for_each(|write| write())));
}

impl<T: Stage> Pull<T> {
    /// Returns the concatenated results of `f`, run for each element in one block, warp or thread.
    fn per<V: Yield>(self, level: Level, f: impl Fn(T::Exp) -> V + 'static) -> V::Output {
        let f = Rc::new(f);
        let probe = {
            let f = f.clone();
            move |i| {
                within(
                    |context| (context.level, context.running) = (level, level.min(context.running)),
                    || f(self.visited().at(i)),
                )
            }
        };
        concatenate(self.len(), probe, move |write_result| {
            let xs = self.visited();
            par(level, xs.len(), |i| write_result(i, f(xs.at(i))));
        })
    }

    /// Records a parallel loop that runs `f` for each element in one block, warp or thread.
    fn each(self, level: Level, f: impl Fn(T::Exp)) {
        let xs = self.visited();
        par(level, xs.len(), |i| f(xs.at(i)));
    }

    /// Runs `f` in one block for each element, and returns the results, concatenated, as a
    /// [`Push`](super::Push).
    ///
    /// `f` returns a value, a `Pull` or a `Push`. All results must have the same length, except that the last
    /// may be shorter; otherwise the kernel panics. Capture fails if that length depends on data.
    ///
    /// If `f` returns a tuple that contains an array, the result is a tuple of `Push`es, and one pass writes
    /// them all.
    ///
    /// Nothing runs until the result is used, which must happen at the grid level.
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

    /// Runs `f` in one warp for each element, and returns the results, concatenated, as a
    /// [`Push`](super::Push).
    ///
    /// The result must be used at the grid or block level. [`per_block`](Pull::per_block) describes what `f`
    /// may return.
    #[track_caller]
    #[doc(alias = "asBlock", alias = "asBlockMap", alias = "liftBlockMap")]
    pub fn per_warp<V: Yield>(self, f: impl Fn(T::Exp) -> V + Sync + 'static) -> V::Output {
        here();
        self.per(Level::Warp, f)
    }

    /// Runs `f` in one thread for each element, and returns the results, concatenated, as a
    /// [`Push`](super::Push).
    ///
    /// It works at any level, and `f` may write to a `Mutable` or use atomics. [`per_block`](Pull::per_block)
    /// describes what `f` may return.
    #[track_caller]
    #[doc(alias = "tConcat")]
    pub fn per_thread<V: Yield>(self, f: impl Fn(T::Exp) -> V + Sync + 'static) -> V::Output {
        here();
        self.per(Level::Thread, f)
    }

    /// Runs `f` in one thread for each element, in no particular order.
    ///
    /// It works at any level: the threads of the current grid, block or warp share the elements, and a single
    /// thread loops over them.
    #[track_caller]
    #[doc(alias = "forAll")]
    pub fn for_each(self, f: impl Fn(T::Exp) + Sync) {
        here();
        self.each(Level::Thread, f);
    }

    /// Runs `f` in one warp for each element, in no particular order.
    ///
    /// It works at the grid and block levels. Capture fails in warp or thread code.
    #[track_caller]
    pub fn for_each_warp(self, f: impl Fn(T::Exp) + Sync) {
        here();
        self.each(Level::Warp, f);
    }

    /// Runs `f` in one block for each element, in no particular order.
    ///
    /// It works only at the grid level. Capture fails anywhere else.
    #[track_caller]
    #[doc(alias = "distrPar", alias = "forAllBlocks")]
    pub fn for_each_block(self, f: impl Fn(T::Exp) + Sync) {
        here();
        self.each(Level::Block, f);
    }

    /// Runs through the elements in order with a running state, and returns the results, concatenated, as a
    /// [`Push`](super::Push).
    ///
    /// `f` takes the state and an element. It returns the next state and a result, which is a value, a `Pull`
    /// or a `Push`, as for [`per_block`](Pull::per_block). `f` runs at the current level, so on an array of
    /// chunks it can process each chunk in parallel and pass a carry to the next. At the grid level, the
    /// whole loop runs in one block.
    ///
    /// ```
    /// # use pitchstone::prelude::*;
    /// #[kernel]
    /// fn running_sums(xs: Pull<u32>) -> Push<u32> {
    ///     xs.chunks(2).scan_with(0, |carry: u32, chunk| {
    ///         (carry + chunk.sum(), chunk.scan(0, |a, b| a + b).map(|x| carry + x))
    ///     })
    /// }
    ///
    /// # let cuda = Cuda::new()?;
    /// let xs = cuda.copy_in(&[1, 2, 3, 4, 5])?;
    /// assert_eq!(cuda.capture(64, running_sums)?.call((&xs,))?.copy_out()?, [1, 3, 6, 10, 15]);
    /// # Ok::<(), pitchstone::Error>(())
    /// ```
    #[track_caller]
    #[doc(alias = "seqScan", alias = "seqScanCin", alias = "sMapAccum", alias = "mapAccumL")]
    pub fn scan_with<S: Value, V: Yield>(
        self,
        state: S,
        f: impl Fn(S, T::Exp) -> (S, V) + Sync + 'static,
    ) -> V::Output {
        here();
        let f = Rc::new(f);
        let probe = {
            let f = f.clone();
            move |i| {
                let any_state = map_words(state, |word| build(|builder| builder.temp(word.ty()).into()));
                within(
                    |context| context.level = context.level.min(Level::Block),
                    || f(any_state, self.visited().at(i)).1,
                )
            }
        };
        concatenate(self.len(), probe, move |write_result| {
            let xs = self.visited();
            let run = || {
                repeat(xs.len(), state, |i, state| {
                    let (next, result) = f(state, xs.at(i));
                    write_result(i, result);
                    next
                });
            };
            // Blocks cannot wait for each other, so one block is the widest group that can run in order.
            if context().level == Level::Grid { parallel(Level::Block, lit(1), |_| run()) } else { run() }
        })
    }
}
