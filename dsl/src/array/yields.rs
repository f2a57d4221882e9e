//! [`Yield`]: the types that the closure of `per_block`, `per_warp`, `per_thread` or `scan_with` may return.
//!
//! A tuple of plain values is one element, and makes one `Push`. A tuple that contains an array makes one
//! `Push` for each of its fields.

use super::outputs::Part;
use super::{Mutable, Pull, Push};
use crate::value::Value;
use crate::value::element::Element;
use crate::value::number::lit;

/// The result of one item of `per_block` or a similar method: a value, a `Pull`, a `Push`, a `Mutable`, or a
/// tuple of those.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be laid end to end",
    note = "return an element, a `Pull` or `Push` of elements, or a tuple of up to 8 of those; `flatten` a nested \
            `Pull` first"
)]
pub trait Yield: Value {
    /// The concatenation of all items' results: a `Push`, or a tuple of them.
    type Output;

    /// Whether the result contains an array, so that its length must be measured.
    #[doc(hidden)]
    const HAS_ARRAY: bool = true;

    /// Splits one item's result into a type-erased `Push` for each output.
    #[doc(hidden)]
    fn parts(self) -> Vec<Part>;

    /// Assembles the typed outputs from the next of `parts`.
    #[doc(hidden)]
    fn output(parts: &mut dyn Iterator<Item = Part>) -> Self::Output;
}

fn next<T: Element>(parts: &mut dyn Iterator<Item = Part>) -> Push<T> {
    parts.next().expect("a result has the parts that its type says").typed()
}

#[diagnostic::do_not_recommend]
impl<V: Value<Host: Element>> Yield for V {
    type Output = Push<V::Host>;
    const HAS_ARRAY: bool = false;

    fn parts(self) -> Vec<Part> {
        vec![Part::of(Push::<V::Host>::make(lit(1), false, move |sink| sink(lit(0), self)))]
    }

    fn output(parts: &mut dyn Iterator<Item = Part>) -> Self::Output {
        next(parts)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element> Yield for Pull<T> {
    type Output = Push<T>;

    fn parts(self) -> Vec<Part> {
        self.push().parts()
    }

    fn output(parts: &mut dyn Iterator<Item = Part>) -> Push<T> {
        next(parts)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element> Yield for Mutable<T> {
    type Output = Push<T>;

    fn parts(self) -> Vec<Part> {
        self.pull().parts()
    }

    fn output(parts: &mut dyn Iterator<Item = Part>) -> Push<T> {
        next(parts)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element> Yield for Push<T> {
    type Output = Push<T>;

    fn parts(self) -> Vec<Part> {
        vec![Part::of(self)]
    }

    fn output(parts: &mut dyn Iterator<Item = Part>) -> Push<T> {
        next(parts)
    }
}

/// Implements [`Yield`] for the tuples of one length that contain an array. There is one implementation for
/// each position and type of the first array, so that none overlap.
macro_rules! tuples {
    ([$($V:ident $v:tt)*]) => {};
    ([$($V:ident $v:tt)*] $First:ident $first:tt $($Y:ident $y:tt)*) => {
        tuples!(@with Pull [$($V $v)*] $first [$($Y $y)*]);
        tuples!(@with Push [$($V $v)*] $first [$($Y $y)*]);
        tuples!(@with Mutable [$($V $v)*] $first [$($Y $y)*]);
        tuples!([$($V $v)* $First $first] $($Y $y)*);
    };
    (@with $Array:ident [$($V:ident $v:tt)*] $first:tt [$($Y:ident $y:tt)*]) => {
        #[diagnostic::do_not_recommend]
        impl<$($V: Value<Host: Element>,)* T: Element, $($Y: Yield),*> Yield for ($($V,)* $Array<T>, $($Y,)*) {
            type Output = ($(Push<$V::Host>,)* Push<T>, $($Y::Output,)*);

            fn parts(self) -> Vec<Part> {
                [$(self.$v.parts(),)* self.$first.parts(), $(self.$y.parts()),*].into_iter().flatten().collect()
            }

            fn output(parts: &mut dyn Iterator<Item = Part>) -> Self::Output {
                ($(next::<$V::Host>(parts),)* next(parts), $($Y::output(parts),)*)
            }
        }
    };
}

tuples!([] A 0 B 1);
tuples!([] A 0 B 1 C 2);
tuples!([] A 0 B 1 C 2 D 3);
tuples!([] A 0 B 1 C 2 D 3 E 4);
tuples!([] A 0 B 1 C 2 D 3 E 4 F 5);
tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6);
tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
