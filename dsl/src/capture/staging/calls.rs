//! Asks rustc: is this callee a tuple constructor, `cmp::Reverse`, a number's conversion, or an ordinary
//! function?
//!
//! `Rgb(r, g, b)` and `Phi(x)` look alike to the macro, but a constructor takes host values and must be
//! wrapped. Autoref specialisation on the callee's `Fn` signature selects the wrapper:
//!
//! ```text
//! Rgb(r, g, b)         =>   (&&&probe(&Rgb)).__callee(Rgb)(r, g, b)
//! Real::from_bits(x)   =>   (&&probe(&Real::from_bits)).__conversion(Real::from_bits)(x)
//! ```
//!
//! A host function can have the same signature as a constructor or a conversion. The wrappers tell them apart
//! at capture, by `TypeId` or `type_name`, and refuse the host function.

use std::any::{TypeId, type_name};
use std::cmp::Reverse;
use std::ops::Deref;

use super::probe::{Probe, candidate};
use super::sides::{AsHost, AsStaged};
use super::variants::Pending;
use crate::capture::recorder::{build, fail};
use crate::value::element::Element;
use crate::value::enums::Record;
use crate::value::number::{Compare, Exp, Prim, Words, convert};
use crate::value::reverse::{ReverseExp, reversed};
use crate::value::{Parts, Value, words};

/// Refuses the kernel because it calls the host function `F`.
pub(crate) fn not_marked<F>() -> ! {
    fail(format!(
        "`{}` is a host function; mark it `#[kernel]`, or call it inside `comptime!`",
        type_name::<F>()
    ))
}

/// The last candidate, for any callee: leaves the callee unchanged.
pub trait AnyCallee {
    fn __callee<F>(&self, callee: F) -> F {
        callee
    }

    fn __conversion<F>(&self, callee: F) -> F {
        callee
    }

    /// Returns `AsHost`, since the callee may be a host function.
    fn __mode(&self) -> AsHost {
        AsHost
    }
}

impl<F> AnyCallee for Probe<F> {}

/// The candidate for a function that returns a staged value: leaves the callee unchanged.
pub trait StagedCallee<Arguments> {
    fn __mode(&self) -> AsStaged {
        AsStaged
    }

    fn __callee<F>(&self, callee: F) -> F {
        callee
    }
}

/// The candidate for `cmp::Reverse`: replaces the callee with the staged constructor.
pub trait Reversal<V> {
    fn __callee<F>(&self, _: F) -> fn(V) -> ReverseExp<V>;
}

impl<Callee: Fn(V) -> Reverse<V>, V: Compare> Reversal<V> for &&&Probe<Callee> {
    fn __callee<F>(&self, _: F) -> fn(V) -> ReverseExp<V> {
        reversed
    }
}

/// The candidate for a function from elements to a struct or an enum, such as a tuple constructor: wraps the
/// callee in a function on staged values.
pub trait Constructor<Callee, Arguments, Staged> {
    type Function;

    fn __callee(&self, callee: Callee) -> Self::Function;
}

macro_rules! callees {
    ($($A:ident $i:tt),*) => {
        impl<Callee: Fn($($A),*) -> R, R: Parts, $($A),*> StagedCallee<($($A,)*)> for &&Probe<Callee> {}

        #[allow(non_snake_case)]
        impl<Callee, R: Element<Exp: Record>, $($A: Value<Host: Element<Exp = $A>>),*> Constructor<Callee, ($($A::Host,)*), ($($A,)*)> for &Probe<Callee>
        where
            Callee: Fn($($A::Host),*) -> R + Sync + 'static,
        {
            type Function = Box<dyn Fn($($A),*) -> R::Exp + Sync>;

            #[allow(unused_mut)]
            fn __callee(&self, callee: Callee) -> Self::Function {
                if !R::__is_constructor(TypeId::of::<Callee>()) {
                    not_marked::<Callee>();
                }
                Box::new(move |$($A),*| {
                    let mut pending = Pending::default();
                    let whole = callee($(AsStaged.field($A, stringify!($i), &mut pending)),*);
                    AsStaged.build(whole, pending)
                })
            }
        }
    };
}

for_tuples!(callees);

/// The candidate for a function of `std` or `half` that makes a number, such as `Real::from_bits` where
/// `Real` is an alias of `f32`: replaces the callee with the staged conversion of the same name.
pub trait Conversion<From, To> {
    fn __conversion<F, V: Value<Host = From>>(&self, callee: F) -> fn(V) -> Exp<To>;
}

impl<Callee: Fn(From) -> To, From, To: Prim> Conversion<From, To> for &Probe<Callee> {
    fn __conversion<F, V: Value<Host = From>>(&self, _: F) -> fn(V) -> Exp<To> {
        |x| {
            let (name, parts) = (type_name::<Callee>(), words(x));
            let is_own = name.starts_with("core::") || name.starts_with("half::");
            let is_from = name.contains(" as core::convert::From<") && is_number::<From>();
            let bytes = || parts.iter().map(|&byte| Exp::<u8>::new(byte));
            match name.rsplit("::").next() {
                Some("from") if is_from => convert(Words::of(&parts)),
                Some("from_f32" | "from_f64") if is_own => convert(Words::of(&parts)),
                Some("from_bits") if is_own => {
                    Exp::new(build(|builder| builder.with_bits(parts[0], To::TYPE)))
                }
                Some("from_le_bytes" | "from_ne_bytes") if is_own => Exp::of_bytes(bytes()),
                Some("from_be_bytes") if is_own => Exp::of_bytes(bytes().rev()),
                _ => not_marked::<Callee>(),
            }
        }
    }
}

/// Returns whether `T` is a primitive or a type of `half`, in which case no user can have written its `From`.
fn is_number<T>() -> bool {
    let name = type_name::<T>();
    name.starts_with("half::") || name.chars().all(|c| c.is_ascii_alphanumeric())
}

// `__measurer`: `size_of_val`, `align_of_val` and `type_name_of_val` of a staged value must report on its
// host type.
candidate!(MeasuredShared::__measurer -> AsStaged for<T> &Probe<&T> where T: Value);
candidate!(MeasuredMutable::__measurer -> AsStaged for<T> &Probe<&mut T> where T: Value);
candidate!(MeasuredHost::__measurer -> AsHost for<T> Probe<T>);

impl AsStaged {
    pub fn size_of_val<V: Value>(self, _: impl Deref<Target = V>) -> usize {
        size_of::<V::Host>()
    }

    pub fn align_of_val<V: Value>(self, _: impl Deref<Target = V>) -> usize {
        align_of::<V::Host>()
    }

    pub fn type_name_of_val<V: Value>(self, _: impl Deref<Target = V>) -> &'static str {
        type_name::<V::Host>()
    }
}

impl AsHost {
    pub fn size_of_val<T: ?Sized>(self, x: &T) -> usize {
        size_of_val(x)
    }

    pub fn align_of_val<T: ?Sized>(self, x: &T) -> usize {
        align_of_val(x)
    }

    pub fn type_name_of_val<T: ?Sized>(self, _: &T) -> &'static str {
        type_name::<T>()
    }
}
