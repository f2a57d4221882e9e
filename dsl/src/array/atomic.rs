//! Atomic operations on a [`Mutable`].

use std::sync::atomic::Ordering;

use pitchstone_codegen::ir::{self, AtomicOp, Binary, Op};

use super::grid::Access;
use super::{Mutable, Storage};
use crate::capture::recorder::{build, fail};
use crate::capture::staging::in_bounds;
use crate::control::{predicated, until};
use crate::value::number::{Exp, Int, Num, binary_words};
use crate::value::select;

pub(crate) fn ordering(ordering: Ordering) -> ir::Ordering {
    match ordering {
        Ordering::Relaxed => ir::Ordering::Relaxed,
        Ordering::Acquire => ir::Ordering::Acquire,
        Ordering::Release => ir::Ordering::Release,
        Ordering::AcqRel => ir::Ordering::AcqRel,
        _ => ir::Ordering::SeqCst,
    }
}

impl<T: Num> Storage<T> {
    /// One atomic instruction on an element that exists. `operand` may be the element's bits.
    fn instruction(self, op: AtomicOp, index: Exp<usize>, operand: ir::Value, order: Ordering) -> ir::Value {
        let (place, ordering) = (self.places(index)[0].0, ordering(order));
        build(|builder| {
            let old = (op != AtomicOp::Store).then(|| builder.temp(operand.ty()));
            builder.push(Op::Atomic { old, op, place, operand, ordering, guard: ir::Value::TRUE });
            old.map_or(operand, Into::into)
        })
    }

    /// Applies `op` to an element that exists, and gives what it was.
    pub(crate) fn atomic(self, op: AtomicOp, index: Exp<usize>, x: Exp<T>, order: Ordering) -> Exp<T> {
        if T::TYPE.size() < 4 {
            fail("atomics need elements of 32 or 64 bits; use a `Mutable` of a wider type");
        }
        let bits = |x: Exp<T>| build(|builder| builder.to_bits(x.word(), T::TYPE.unsigned()));
        let from_bits = |bits| Exp::<T>::new(build(|builder| builder.with_bits(bits, T::TYPE)));
        let same_bits = |a, b| Exp::new(binary_words(Binary::Eq, bits(a), bits(b)));
        let applied = |old: Exp<T>| match op {
            AtomicOp::Load => old,
            AtomicOp::Store | AtomicOp::Swap => x,
            AtomicOp::Add => old + x,
            AtomicOp::Min => old.min(x),
            AtomicOp::Max => old.max(x),
            AtomicOp::And => old.binary(Binary::And, x),
            AtomicOp::Or => old.binary(Binary::Or, x),
            AtomicOp::Xor => old.binary(Binary::Xor, x),
            AtomicOp::CompareExchange(expected) => select(same_bits(old, Exp::new(expected)), x, old),
        };
        if self.is_private() {
            let old = self.load(index);
            self.store(index, applied(old));
            return old;
        }
        self.note(Access::Atomic);
        let exchange = |old, new| {
            from_bits(self.instruction(AtomicOp::CompareExchange(bits(old)), index, bits(new), order))
        };
        match op {
            AtomicOp::CompareExchange(expected) => exchange(Exp::new(expected), x),
            // The hardware has no minimum or maximum of floats.
            AtomicOp::Min | AtomicOp::Max if T::TYPE.is_float() => {
                until(self.atomic(AtomicOp::Load, index, x, order), |seen| {
                    let new = applied(seen);
                    let idle = same_bits(new, seen);
                    let found = select(idle, seen, predicated(!idle, || exchange(seen, new)));
                    (found, same_bits(found, seen))
                })
            }
            _ => Exp::new(self.instruction(op, index, x.word(), order)),
        }
    }
}

macro_rules! relaxed {
    ($($name:ident $op:ident $what:literal,)*) => {$(
        #[doc = concat!($what, " element `index` atomically, and gives what it was. The ordering is relaxed.")]
        #[track_caller]
        pub fn $name(self, index: Exp<usize>, x: Exp<T>) -> Exp<T> {
            self.atomic(AtomicOp::$op, index, x, Ordering::Relaxed)
        }
    )*};
}

/// Atomics need elements of 32 or 64 bits. Float addition may flush subnormals to zero.
impl<T: Num> Mutable<T> {
    #[track_caller]
    fn atomic(self, op: AtomicOp, index: Exp<usize>, x: Exp<T>, order: Ordering) -> Exp<T> {
        let (ok, memory) = (in_bounds(index, self.len()), self.writable());
        predicated(ok & memory.guard, || memory.access(index, |storage, at| storage.atomic(op, at, x, order)))
    }

    relaxed! {
        atomic_add Add "Adds `x` to",
        atomic_min Min "Keeps the lesser of `x` and",
        atomic_max Max "Keeps the greater of `x` and",
        atomic_swap Swap "Writes `x` to",
    }

    /// Subtracts `x` from element `index` atomically, and gives what it was. The ordering is relaxed.
    #[track_caller]
    pub fn atomic_sub(self, index: Exp<usize>, x: Exp<T>) -> Exp<T> {
        self.atomic_add(index, -x)
    }

    /// Writes `new` to element `index` if that has the bits of `current`, and gives what it was either way.
    /// The ordering is relaxed.
    #[track_caller]
    pub fn atomic_compare_exchange(self, index: Exp<usize>, current: Exp<T>, new: Exp<T>) -> Exp<T> {
        self.atomic(AtomicOp::CompareExchange(current.word()), index, new, Ordering::Relaxed)
    }

    /// Reads element `index` atomically. The ordering holds across the device.
    #[track_caller]
    pub fn atomic_load(self, index: Exp<usize>, order: Ordering) -> Exp<T> {
        let old = self.atomic(AtomicOp::Load, index, Exp::default(), order);
        if matches!(order, Ordering::Release | Ordering::AcqRel) {
            fail("a load cannot release; use `Relaxed`, `Acquire` or `SeqCst`");
        }
        old
    }

    /// Writes element `index` atomically. The ordering holds across the device.
    #[track_caller]
    pub fn atomic_store(self, index: Exp<usize>, x: Exp<T>, order: Ordering) {
        self.atomic(AtomicOp::Store, index, x, order);
        if matches!(order, Ordering::Acquire | Ordering::AcqRel) {
            fail("a store cannot acquire; use `Relaxed`, `Release` or `SeqCst`");
        }
    }
}

impl<T: Int> Mutable<T> {
    relaxed! {
        atomic_and And "Applies `& x` to",
        atomic_or Or "Applies `| x` to",
        atomic_xor Xor "Applies `^ x` to",
    }
}
