//! Filters and reductions by key as steps of a user's own kernel, so that views fuse into them.

use pitchstone::Value;
use pitchstone::order::Equatable;
use pitchstone::prelude::*;

use crate::algorithms::compact::{self, keep_some, place};
use crate::algorithms::runs;
use crate::algorithms::runs::kernels::{reduce_runs, reduce_sparse_runs};

type Maybe<T> = <Option<T> as pitchstone::Stage>::Exp;

/// Filtering a `Pull` with the whole grid, in one launch. The prelude brings these methods.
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
    /// The elements for which `keep` holds, in order.
    fn grid_filter(self, keep: impl Fn(T::Exp) -> Exp<bool> + Copy + Sync + 'static) -> Filtered<T>;

    /// What `f` gives, where it gives something, in order.
    fn grid_filter_map<V: Value<Host = Option<U>>, U: Element>(
        self,
        f: impl Fn(T::Exp) -> V + Sync + 'static,
    ) -> Filtered<U>;
}

/// Reducing a `Pull` of pairs by key with the whole grid, in one launch. The prelude brings this method.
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
    /// For each run of equal keys, writes its first key to `keys`, and its values combined in order to `totals`. The result has one
    /// element, the number of runs. It panics if there is too little room.
    ///
    /// `op` must be associative, and `identity` must leave any value as it is.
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

/// Some elements of a `Pull`, in order, from [`grid_filter`](GridFilter::grid_filter). How many they are is known only when the
/// kernel has run, so what consumes them gives that number as a `Push` of one element, which the kernel returns.
#[must_use = "a filter does nothing until it is written or reduced"]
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

/// The items for each thread of this kernel's blocks. Larger blocks than the algorithms' take fewer, to fit in shared memory.
fn items(usual: usize) -> Exp<usize> {
    kernel_fn!(|| (usual * 256 / simt::threads().max(256)).max(1) | 1)()
}

impl<T: Element> Filtered<T> {
    /// Applies `f` to each element that is kept.
    #[track_caller]
    pub fn map<V: Value<Host: Element>>(self, f: impl Fn(T::Exp) -> V + Sync + 'static) -> Filtered<V::Host> {
        Filtered(self.0.map(move |kept: Maybe<T>| kept.map(&f)))
    }

    /// Writes the elements to the start of `out`. The result is their number. It panics if there is too little room.
    pub fn write_to(self, out: Mutable<T>) -> Push<usize> {
        let items = items(compact::TILING.items_of(device_size_of::<T>()));
        keep_some((self.0, items), |kept| kept, move |start, part| place(part, out, start))
    }
}

impl<K: Equatable, V: Element> Filtered<(K, V)> {
    /// [`grid_reduce_by_key`](GridReduceByKey::grid_reduce_by_key) of the pairs that are kept.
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
