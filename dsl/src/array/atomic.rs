//! Atomic operations on a [`Mutable`].

use std::sync::atomic::Ordering;
use std::vec;

use pitchstone_codegen::ir::{self, AtomicOp, Binary, Op, Place};

use super::grid::Access;
use super::{Mutable, Storage};
use crate::capture::recorder::{build, fail};
use crate::capture::staging::in_bounds;
use crate::control::{predicated, until};
use crate::cooperative::Summand;
use crate::value::element::Element;
use crate::value::number::{Exp, Int, Num, binary_words};
use crate::value::{Stage, Value, select};

pub(crate) fn ordering(ordering: Ordering) -> ir::Ordering {
    match ordering {
        Ordering::Relaxed => ir::Ordering::Relaxed,
        Ordering::Acquire => ir::Ordering::Acquire,
        Ordering::Release => ir::Ordering::Release,
        Ordering::AcqRel => ir::Ordering::AcqRel,
        _ => ir::Ordering::SeqCst,
    }
}

/// The scalars of an element that exists, which atomics take one after another.
pub struct Cells {
    places: vec::IntoIter<(Place, ir::Type)>,
    /// Whether no other thread can reach them.
    is_private: bool,
}

impl<T: Element> Storage<T> {
    fn cells(self, index: Exp<usize>) -> Cells {
        self.note(Access::Atomic);
        Cells { places: self.places(index).into_iter(), is_private: self.is_private() }
    }
}

impl<T: Num> Storage<T> {
    /// Applies `op` to an element that exists, and gives what it was.
    pub(crate) fn atomic(self, op: AtomicOp, index: Exp<usize>, x: Exp<T>, order: Ordering) -> Exp<T> {
        self.cells(index).apply(op, x, order)
    }
}

/// One atomic instruction. `operand` may be the element's bits.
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
    pub(crate) fn add<T: Num>(&mut self, x: Exp<T>) -> Exp<T> {
        self.apply(AtomicOp::Add, x, Ordering::Relaxed)
    }

    /// Applies `op` to the next scalar, and gives what it was.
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
            // The hardware has no minimum or maximum of floats.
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

macro_rules! relaxed {
    ($($name:ident $op:ident $what:literal,)*) => {$(
        #[doc = concat!($what, " element `index` atomically, and gives what it was. The ordering is relaxed.")]
        #[track_caller]
        pub fn $name(self, index: Exp<usize>, x: Exp<T>) -> Exp<T> {
            self.atomic(AtomicOp::$op, index, x, Ordering::Relaxed)
        }
    )*};
}

/// `V` is `T` at capture. With both bounds, rustc infers either from the other.
impl<T: Summand + Stage<Exp = V>, V: Value<Host = T>> Mutable<T> {
    /// Adds `x` to element `index` atomically, and gives what it was. The ordering is relaxed, and float addition may flush
    /// subnormals to zero.
    ///
    /// A tuple or an array is added part by part. Each part is atomic, but other threads' additions may come between.
    #[track_caller]
    pub fn atomic_add(self, index: Exp<usize>, x: V) -> V {
        let (ok, memory) = (in_bounds(index, self.len()), self.writable());
        predicated(ok & memory.guard, || {
            memory.access(index, |storage, at| T::__atomic_add(&mut storage.cells(at), x))
        })
    }
}

/// Most atomics on 8 or 16 bits are a loop round a compare-and-swap, which is slow where many threads meet.
impl<T: Num> Mutable<T> {
    #[track_caller]
    fn atomic(self, op: AtomicOp, index: Exp<usize>, x: Exp<T>, order: Ordering) -> Exp<T> {
        predicated(in_bounds(index, self.len()), || self.atomic_in_range(op, index, x, order))
    }

    /// Applies `op` to an element that is known to exist.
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
