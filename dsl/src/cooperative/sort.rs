//! Bitonic sort by a thread, a warp or a block.
//!
//! This is the form of the network in which every comparator puts the lesser element at the lower index. So a
//! length that is not a power of two needs no padding: comparators that reach past the end are skipped.
//!
//! ```text
//! s[i] = keys[i];
//! for (merge = 0; merge < log2(next_power_of_two(len)); merge++)
//!     for (bit = 1 << merge; bit >= 1; bit /= 2) {
//!         __syncthreads();                                    // inserted by the compiler
//!         parallel for (each low whose `bit` is clear) {
//!             high = low ^ (bit == 1 << merge ? 2 * bit - 1 : bit);
//!             if (high < len && s[high] < s[low]) swap(s[low], s[high]);
//!         }
//!     }
//! ```
//!
//! # Memory ordering
//!
//! The comparators of one stage touch disjoint pairs, so they do not race. Each stage is a parallel loop of
//! its own, and the compiler puts a barrier between two stages that share elements across threads.

use pitchstone_codegen::ir::Level;

use pitchstone_codegen::ir::LoopHint;

use super::group_size;
use crate::array::{Pull, Storage, view};
use crate::capture::recorder::here;
use crate::control::{par, predicated, repeat, rolled};
use crate::value::element::Element;
use crate::value::number::{Compare, Exp, lit, sorts_before};
use crate::value::{Value, select};

/// Stores `keys` for the current block, warp or thread, and returns them sorted. The sort is not stable.
fn bitonic_sort<K: Element<Exp: Compare>>(keys: Pull<K>) -> Pull<K> {
    let (size, len) = (group_size("sort", ", or use `pitchstone::algorithms::sort`"), keys.len());
    let stored = Storage::<K>::here(len, "sort").named("sorted");
    par(Level::Thread, len, |i| stored.store(i, keys.at(i)));
    // A short network in a single thread is unrolled, which keeps the array in registers.
    let each = |count: Exp<usize>, f: &dyn Fn(Exp<usize>)| match size {
        1 => repeat(count, (), |i, ()| f(i)),
        _ => rolled(lit(0), count, LoopHint::None, (), |i, ()| f(i)),
    };
    let (padded, one) = (len.next_power_of_two(), lit(1usize));
    let column = |bit: Exp<usize>, flipped: Exp<usize>| {
        par(Level::Thread, padded / lit(2), |pair| {
            let low = pair + (pair & !(bit - one));
            let high = low ^ flipped;
            predicated(high.below(len), || {
                let (a, b) = (stored.load(low), stored.load(high));
                let swapped = sorts_before(b, a);
                stored.store(low, select(swapped, b, a));
                stored.store(high, select(swapped, a, b));
            });
        });
    };
    each(padded.ilog2().cast(), &|merge| {
        each(merge, &|stage| {
            let bit = one << (merge - stage);
            column(bit, select(stage.is_zero(), bit + bit - one, bit));
        });
        // The last stage is peeled out of that loop. With constant strides the compiler sees which thread
        // holds which elements, so the code that follows may need no barrier.
        column(one, one);
    });
    stored.pull(len)
}

impl<T: Element> Pull<T> {
    /// Returns the elements in ascending order. Floats are ordered as by `total_cmp`.
    ///
    /// All threads of the current block, warp or thread take part, in a bitonic sort. The result is stored,
    /// so capture fails unless the length has an upper bound that is known at the launch. It also fails at
    /// the grid level; `pitchstone::algorithms::sort` sorts a whole vector.
    #[track_caller]
    pub fn sort(self) -> Pull<T>
    where
        T::Exp: Compare,
    {
        here();
        bitonic_sort(self.visited())
    }

    /// Returns the elements in ascending order of `key`. The sort is stable: elements with equal keys keep
    /// their order. It has the limits and levels of [`sort`](Pull::sort).
    #[track_caller]
    pub fn sort_by_key<K: Compare + Value<Host: Element>>(
        self,
        key: impl Fn(T::Exp) -> K + Sync + 'static,
    ) -> Pull<T> {
        here();
        group_size("sort_by_key", "");
        let values = self.compute();
        // Sorting by (key, index) makes the order stable, and leaves the values where they are.
        let keyed = Pull::<(K::Host, u32)>::make(self.len(), None, move |i| {
            let value = values.at(i);
            (view(|| key(value)), i.cast())
        });
        let order = bitonic_sort(keyed);
        Pull::make(self.len(), Some(1), move |i| values.at(order.at(i).1.cast()))
    }
}
