//! What the closure of `per_block` and its kin may return.
//!
//! A tuple of plain values is one element, and gives one `Push`. A tuple with an array in it gives a `Push` for each part.

use super::outputs::Part;
use super::{Mutable, Pull, Push};
use crate::value::Value;
use crate::value::element::Element;
use crate::value::number::lit;

/// What one item may give: a value, a `Pull`, `Push` or `Mutable`, or a tuple of them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be laid end to end",
    note = "return an element, a `Pull` or `Push` of elements, or a tuple of up to 8 of those; `flatten` a nested \
            `Pull` first"
)]
pub trait Yield: Value {
    /// All items' results, laid end to end.
    type Output;

    #[doc(hidden)]
    const HAS_ARRAY: bool = true;

    #[doc(hidden)]
    fn parts(self) -> Vec<Part>;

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

/// The implementations for one length of tuple. They differ in where the first array is, so none overlap.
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
