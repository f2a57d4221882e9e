//! Atomic operations on the elements of a [`Mutable`].
//!
//! Most become one IR `Atomic` statement. There are two exceptions. In an array that belongs to one thread,
//! an atomic is a plain load and store. The minimum and maximum of floats, which the hardware lacks, are a
//! compare-and-swap loop.

use std::sync::atomic::Ordering;
use std::vec;

use pitchstone_codegen::ir::{self, AtomicOp, Binary, Op, Place};

use super::grid::UseKind;
use super::{Mutable, Storage};
use crate::capture::recorder::{build, fail};
use crate::capture::staging::in_bounds;
use crate::control::{predicated, until};
use crate::cooperative::Summand;
use crate::value::element::Element;
use crate::value::number::{Exp, Int, Num, binary_words};
use crate::value::{Stage, Value, select};

/// Converts a `std` memory ordering to the IR's.
pub(crate) fn ordering(ordering: Ordering) -> ir::Ordering {
    match ordering {
        Ordering::Relaxed => ir::Ordering::Relaxed,
        Ordering::Acquire => ir::Ordering::Acquire,
        Ordering::Release => ir::Ordering::Release,
        Ordering::AcqRel => ir::Ordering::AcqRel,
        _ => ir::Ordering::SeqCst,
    }
}

/// The addresses of the scalars of one in-bounds element. Each atomic operation consumes the next address,
/// which is how a tuple or an array is added field by field.
pub struct Cells {
    places: vec::IntoIter<(Place, ir::Type)>,
    /// Whether the element belongs to a single thread, so that plain loads and stores suffice.
    is_private: bool,
}

impl<T: Element> Storage<T> {
    /// Returns the addresses of element `index`, and notes an atomic access for the grid's conflict check.
    fn cells(self, index: Exp<usize>) -> Cells {
        self.note(UseKind::Atomic);
        Cells { places: self.places(index).into_iter(), is_private: self.is_private() }
    }
}

impl<T: Num> Storage<T> {
    /// Applies `op` atomically to element `index`, which must be in bounds, and returns the old value.
    pub(crate) fn atomic(self, op: AtomicOp, index: Exp<usize>, x: Exp<T>, order: Ordering) -> Exp<T> {
        self.cells(index).apply(op, x, order)
    }
}

/// Emits one atomic instruction and returns the old value, or `operand` for a store. `operand` has the
/// element's type, or is the element's bits as an unsigned integer.
fn instruction(op: AtomicOp, place: Place, operand: ir::Value, order: Ordering) -> ir::Value {
    build(|builder| {
        let old = (op != AtomicOp::Store).then(|| builder.temp(operand.ty()));
        builder.push(Op::Atomic {
            old,
            op,
            place,
            operand,
            ordering: ordering(order),
            guard: ir::Value::TRUE,
        });
        old.map_or(operand, Into::into)
    })
}

impl Cells {
    /// Adds `x` to the next scalar with a relaxed atomic, and returns the old value.
    pub(crate) fn add<T: Num>(&mut self, x: Exp<T>) -> Exp<T> {
        self.apply(AtomicOp::Add, x, Ordering::Relaxed)
    }

    /// Applies `op` atomically to the next scalar, and returns the old value.
    fn apply<T: Num>(&mut self, op: AtomicOp, x: Exp<T>, order: Ordering) -> Exp<T> {
        let (place, ty) = self.places.next().expect("an element has a place for each number");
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
        if self.is_private {
            let old = Exp::new(build(|builder| builder.load(ty, place, ir::Value::TRUE)));
            let new = applied(old).word();
            build(|builder| builder.store(place, new, ir::Value::TRUE));
            return old;
        }
        let exchange =
            |old, new| from_bits(instruction(AtomicOp::CompareExchange(bits(old)), place, bits(new), order));
        match op {
            AtomicOp::CompareExchange(expected) => exchange(Exp::new(expected), x),
            // The hardware has no atomic minimum or maximum of floats, so this is a compare-and-swap loop. It
            // skips the write when the element already has the winning value.
            AtomicOp::Min | AtomicOp::Max if T::TYPE.is_float() => {
                until(Exp::new(instruction(AtomicOp::Load, place, x.word(), order)), |seen| {
                    let new = applied(seen);
                    let idle = same_bits(new, seen);
                    let found = select(idle, seen, predicated(!idle, || exchange(seen, new)));
                    (found, same_bits(found, seen))
                })
            }
            _ => Exp::new(instruction(op, place, x.word(), order)),
        }
    }
}

/// Defines relaxed read-modify-write methods, each from its name, its `AtomicOp` and the new value in words.
macro_rules! relaxed {
    ($($name:ident $op:ident $what:literal,)*) => {$(
        #[doc = concat!("Atomically replaces element `index` with ", $what, ", and returns the old value.")]
        ///
        /// The ordering is relaxed. Panics if `index` is out of bounds.
        #[track_caller]
        pub fn $name(self, index: Exp<usize>, x: Exp<T>) -> Exp<T> {
            self.atomic(AtomicOp::$op, index, x, Ordering::Relaxed)
        }
    )*};
}

/// `V` is the staged type of `T`. Having both bounds lets rustc infer either type from the other.
impl<T: Summand + Stage<Exp = V>, V: Value<Host = T>> Mutable<T> {
    /// Atomically adds `x` to element `index`, and returns the old value.
    ///
    /// The ordering is relaxed, and float addition may flush subnormals to zero. A tuple or an array is added
    /// field by field: each field's addition is atomic, but other threads' additions may come between them.
    ///
    /// Like every atomic, it works at any level. In block or warp code it happens once, and all the threads
    /// get its result. Panics if `index` is out of bounds.
    #[track_caller]
    pub fn atomic_add(self, index: Exp<usize>, x: V) -> V {
        let (ok, memory) = (in_bounds(index, self.len()), self.writable());
        predicated(ok & memory.guard, || {
            memory.access(index, |storage, at| T::__atomic_add(&mut storage.cells(at), x))
        })
    }
}

/// Atomics take numbers of up to 64 bits. Most of those on 8 or 16 bits compile to a compare-and-swap loop,
/// which is slow under contention.
impl<T: Num> Mutable<T> {
    /// Checks `index`, applies `op` atomically to that element, and returns the old value.
    #[track_caller]
    fn atomic(self, op: AtomicOp, index: Exp<usize>, x: Exp<T>, order: Ordering) -> Exp<T> {
        predicated(in_bounds(index, self.len()), || self.atomic_in_range(op, index, x, order))
    }

    /// Applies `op` atomically to element `index` without a bounds check, and returns the old value.
    pub(crate) fn atomic_in_range(
        self,
        op: AtomicOp,
        index: Exp<usize>,
        x: Exp<T>,
        order: Ordering,
    ) -> Exp<T> {
        let memory = self.writable();
        predicated(memory.guard, || memory.access(index, |storage, at| storage.atomic(op, at, x, order)))
    }

    relaxed! {
        atomic_min Min "the lesser of itself and `x`",
        atomic_max Max "the greater of itself and `x`",
        atomic_swap Swap "`x`",
    }

    /// Atomically subtracts `x` from element `index`, and returns the old value.
    ///
    /// The ordering is relaxed. Panics if `index` is out of bounds.
    #[track_caller]
    pub fn atomic_sub(self, index: Exp<usize>, x: Exp<T>) -> Exp<T> {
        self.atomic_add(index, -x)
    }

    /// Atomically writes `new` to element `index` if the element has the same bits as `current`, like CUDA's
    /// `atomicCAS`. Returns the old value whether or not it was replaced.
    ///
    /// The ordering is relaxed. Panics if `index` is out of bounds.
    #[track_caller]
    pub fn atomic_compare_exchange(self, index: Exp<usize>, current: Exp<T>, new: Exp<T>) -> Exp<T> {
        self.atomic(AtomicOp::CompareExchange(current.word()), index, new, Ordering::Relaxed)
    }

    /// Atomically reads element `index`, with the memory ordering `order` at device scope.
    ///
    /// Panics if `index` is out of bounds. Capture fails if `order` is `Release` or `AcqRel`.
    #[track_caller]
    pub fn atomic_load(self, index: Exp<usize>, order: Ordering) -> Exp<T> {
        let old = self.atomic(AtomicOp::Load, index, Exp::default(), order);
        if matches!(order, Ordering::Release | Ordering::AcqRel) {
            fail("a load cannot release; use `Relaxed`, `Acquire` or `SeqCst`");
        }
        old
    }

    /// Atomically writes `x` to element `index`, with the memory ordering `order` at device scope.
    ///
    /// Panics if `index` is out of bounds. Capture fails if `order` is `Acquire` or `AcqRel`.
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
        atomic_and And "its bitwise AND with `x`",
        atomic_or Or "its bitwise OR with `x`",
        atomic_xor Xor "its bitwise XOR with `x`",
    }
}
