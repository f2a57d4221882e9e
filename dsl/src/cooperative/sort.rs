//! Sorting by one thread, warp or block.
//!
//! It is a bitonic network whose comparators all point one way, so a length that is no power of two only
//! leaves some out.

use pitchstone_codegen::ir::Level;

use pitchstone_codegen::ir::LoopHint;

use super::group_size;
use crate::array::{Pull, Storage, view};
use crate::capture::recorder::here;
use crate::control::{par, predicated, repeat, rolled};
use crate::value::element::Element;
use crate::value::number::{Compare, Exp, lit, sorts_before};
use crate::value::{Value, select};

fn network<K: Element<Exp: Compare>>(keys: Pull<K>) -> Pull<K> {
    let (size, len) = (group_size("sort", ", or use `pitchstone::algorithms::sort`"), keys.len());
    let stored = Storage::<K>::here(len, "sort").named("sorted");
    par(Level::Thread, len, |i| stored.store(i, keys.at(i)));
    // One thread's small network is unrolled, which keeps it in registers.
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
        // Outside that loop the compiler sees who holds which elements, and what follows may need no barrier.
        column(one, one);
    });
    stored.pull(len)
}

impl<T: Element> Pull<T> {
    /// The elements in ascending order, by the threads of the current block, warp or thread.
    ///
    /// Floats are ordered as by `total_cmp`. The result is stored, so the length must have a bound that is known at
    /// the launch.
    #[track_caller]
    pub fn sort(self) -> Pull<T>
    where
        T::Exp: Compare,
    {
        here();
        network(self.visited())
    }

    /// As [`sort`](Pull::sort), but by a key. Elements with equal keys keep their order.
    #[track_caller]
    pub fn sort_by_key<K: Compare + Value<Host: Element>>(
        self,
        key: impl Fn(T::Exp) -> K + Sync + 'static,
    ) -> Pull<T> {
        here();
        group_size("sort_by_key", "");
        let values = self.compute();
        let keyed = Pull::<(K::Host, u32)>::make(self.len(), None, move |i| {
            let value = values.at(i);
            (view(|| key(value)), i.cast())
        });
        let order = network(keyed);
        Pull::make(self.len(), Some(1), move |i| values.at(order.at(i).1.cast()))
    }
}
