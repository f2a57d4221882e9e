//! Filtering and reduction by key as methods of `Pull`, for use inside a user's kernel.
//!
//! They call the same kernel code as `algorithms::filter` and `algorithms::reduce_by_key`. Since their input
//! is a `Pull`, the maps before them are computed as it is read, and need no launch or memory of their own.

use pitchstone::Value;
use pitchstone::order::Equatable;
use pitchstone::prelude::*;

use crate::algorithms::compact::{self, compact_filter_map, store_part};
use crate::algorithms::runs;
use crate::algorithms::runs::kernels::{reduce_runs, reduce_sparse_runs};

type StagedOption<T> = <Option<T> as pitchstone::Stage>::Exp;

/// Filters a `Pull` with the whole grid, in one launch. The prelude imports this trait.
///
/// ```
/// # use pitchstone::prelude::*;
/// #[kernel]
/// fn roots(xs: Pull<f32>, out: Mutable<f32>) -> Push<usize> {
///     xs.grid_filter(|x| x >= 0.0).map(|x| x.sqrt()).write_to(out)
/// }
///
/// # let cuda = Cuda::new()?;
/// let (xs, mut out) = (cuda.copy_in(&[4.0, -1.0, 9.0])?, cuda.vector(3)?);
/// assert_eq!(cuda.capture(256, roots)?.call((&xs, &mut out))?.copy_out()?, [2]);
/// assert_eq!(out.peek(..2)?, [2.0, 3.0]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
pub trait GridFilter<T: Element>: Sealed {
    /// Keeps the elements for which `keep` returns true, in order.
    fn grid_filter(self, keep: impl Fn(T::Exp) -> Exp<bool> + Copy + Sync + 'static) -> Filtered<T>;

    /// Keeps the values that `f` returns as `Some`, in order.
    fn grid_filter_map<V: Value<Host = Option<U>>, U: Element>(
        self,
        f: impl Fn(T::Exp) -> V + Sync + 'static,
    ) -> Filtered<U>;
}

/// Reduces a `Pull` of key-value pairs by key with the whole grid, in one launch. The prelude imports this
/// trait.
///
/// ```
/// # use pitchstone::prelude::*;
/// #[kernel]
/// fn run_lengths(xs: Pull<u8>, values: Mutable<u8>, lengths: Mutable<u32>) -> Push<usize> {
///     xs.map(|x| (x, 1u32)).grid_reduce_by_key(0, |a, b| a + b, values, lengths)
/// }
///
/// # let cuda = Cuda::new()?;
/// let (xs, mut values, mut lengths) = (cuda.copy_in(b"aaab")?, cuda.vector(2)?, cuda.vector(2)?);
/// assert_eq!(cuda.capture(256, run_lengths)?.call((&xs, &mut values, &mut lengths))?.copy_out()?, [2]);
/// assert_eq!((values.copy_out()?, lengths.copy_out()?), (b"ab".to_vec(), vec![3, 1]));
/// # Ok::<(), pitchstone::Error>(())
/// ```
pub trait GridReduceByKey<K: Equatable, V: Element>: Sealed {
    /// For each run of equal keys, writes the first key to `keys`, and the values combined in order to
    /// `totals`. Returns one element, the number of runs. The kernel panics if `keys` or `totals` is too
    /// short.
    ///
    /// `op` must be associative, and `identity` must leave any value unchanged.
    fn grid_reduce_by_key(
        self,
        identity: V::Exp,
        op: impl Fn(V::Exp, V::Exp) -> V::Exp + Copy + Sync + 'static,
        keys: Mutable<K>,
        totals: Mutable<V>,
    ) -> Push<usize>;
}

pub trait Sealed {}

impl<T> Sealed for Pull<T> {}

/// The elements of a `Pull` that [`grid_filter`](GridFilter::grid_filter) keeps, in order.
///
/// Their number is known only once the kernel has run. So each method that consumes a `Filtered` returns a
/// count as a `Push` of one element, which the kernel must return.
#[must_use = "a filter does nothing until it is with_new_vector or reduced"]
#[derive(Clone, Copy)]
pub struct Filtered<T>(Pull<Option<T>>);

impl<T: Element> GridFilter<T> for Pull<T> {
    #[track_caller]
    fn grid_filter(self, keep: impl Fn(T::Exp) -> Exp<bool> + Copy + Sync + 'static) -> Filtered<T> {
        self.grid_filter_map(move |x| keep(x).then_some(x))
    }

    #[track_caller]
    fn grid_filter_map<V: Value<Host = Option<U>>, U: Element>(
        self,
        f: impl Fn(T::Exp) -> V + Sync + 'static,
    ) -> Filtered<U> {
        Filtered(self.map(f))
    }
}

impl<K: Equatable, V: Element> GridReduceByKey<K, V> for Pull<(K, V)> {
    fn grid_reduce_by_key(
        self,
        identity: V::Exp,
        op: impl Fn(V::Exp, V::Exp) -> V::Exp + Copy + Sync + 'static,
        keys: Mutable<K>,
        totals: Mutable<V>,
    ) -> Push<usize> {
        reduce_runs((self, items(runs::items::<K, V>(runs::TILING))), identity, op, (keys, totals))
    }
}

/// Returns the items per thread for the kernel being captured. `default_items` suits blocks of up to 256
/// threads. Larger blocks take fewer, so that the tile still fits in shared memory. The result is odd, to
/// avoid bank conflicts.
fn items(default_items: usize) -> Exp<usize> {
    kernel_fn!(|| (default_items * 256 / simt::threads().max(256)).max(1) | 1)()
}

impl<T: Element> Filtered<T> {
    /// Applies `f` to each element that is kept.
    #[track_caller]
    pub fn map<V: Value<Host: Element>>(self, f: impl Fn(T::Exp) -> V + Sync + 'static) -> Filtered<V::Host> {
        Filtered(self.0.map(move |kept: StagedOption<T>| kept.map(&f)))
    }

    /// Writes the kept elements to the start of `out`, and returns their number. The kernel panics if `out`
    /// is too short.
    pub fn write_to(self, out: Mutable<T>) -> Push<usize> {
        let items = items(compact::TILING.items_of(device_size_of::<T>()));
        compact_filter_map((self.0, items), |kept| kept, move |start, part| store_part(part, out, start))
    }
}

impl<K: Equatable, V: Element> Filtered<(K, V)> {
    /// Applies [`grid_reduce_by_key`](GridReduceByKey::grid_reduce_by_key) to the kept pairs.
    pub fn reduce_by_key(
        self,
        identity: V::Exp,
        op: impl Fn(V::Exp, V::Exp) -> V::Exp + Copy + Sync + 'static,
        keys: Mutable<K>,
        totals: Mutable<V>,
    ) -> Push<usize> {
        let items = items(runs::TILING.odd_items_of(device_size_of::<Option<(K, V)>>()));
        reduce_sparse_runs((self.0, items), identity, op, (keys, totals))
    }
}
