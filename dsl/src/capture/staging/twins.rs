//! Finding the staged twin of a `#[kernel(host)]` function, which has the host's function under its own name.
//!
//! A call cannot name the twin, since the macro does not know whether there is one, and no trait can be implemented for
//! one function's type. So each twin is an implementation of [`Twin`] for the hash of its name, and applies only to a
//! function with its signature. That works through any path and across crates. If several functions share a name and a
//! signature, the one that is defined in the caller's scope, or whose module or type the path names, comes first.

use std::any::type_name;
use std::marker::PhantomData;

use super::calls::not_marked;
use crate::value::element::Element;
use crate::value::enums::Record;
use crate::value::number::Num;
use crate::value::{Parts, Stage};

/// The hash of a path's last segment. The macro computes the same one, FNV-1a, for the names that it sees.
pub const fn name_key(path: &str) -> u64 {
    const START: u64 = 0xcbf2_9ce4_8422_2325;
    let (bytes, mut hash, mut n) = (path.as_bytes(), START, 0);
    while n < bytes.len() {
        hash = if bytes[n] == b':' { START } else { (hash ^ bytes[n] as u64).wrapping_mul(0x100_0000_01b3) };
        n += 1;
    }
    hash
}

/// A function's name, and that of its module or type. An `OWNER` of zero stands for any.
pub struct Key<const OWNER: u64, const NAME: u64>;

/// The twin of the host's function `F`. `Marker` holds a type that `#[kernel(host)]` made for it, with its generics.
pub trait Twin<Marker, F> {
    type Function;

    fn twin() -> Self::Function;
}

/// Refuses the kernel unless `F` is the function that was marked, and not another with its name and signature.
pub fn require_marked<F, Marked>(_: Marked) {
    if type_name::<F>() != type_name::<Marked>() {
        not_marked::<F>();
    }
}

/// Stands for a function `F` that a kernel names. If `Given`, the type of its first argument, is a run-time value, an
/// unmarked function that takes numbers is an error.
pub struct Callee<F, Given, const OWNER: u64, const NAME: u64>(PhantomData<fn() -> (F, Given)>);

pub fn callee<F, Given, const OWNER: u64, const NAME: u64>(
    _: &F,
    _: &Given,
) -> Callee<F, Given, OWNER, NAME> {
    Callee(PhantomData)
}

/// The function itself. If a `match` were called directly, rustc would not tell a closure among the arguments its types.
pub fn function<F>(function: F) -> F {
    function
}

/// A twin whose module or type is the one that the path names. The tier above is a trait beside each function.
pub trait TwinByPath<Marker, Function> {
    fn __resolve<G>(&self, _: G) -> Function;
}

impl<F, Given, Marker, const OWNER: u64, const NAME: u64>
    TwinByPath<Marker, <Key<OWNER, NAME> as Twin<Marker, F>>::Function> for &&&&Callee<F, Given, OWNER, NAME>
where
    Key<OWNER, NAME>: Twin<Marker, F>,
{
    fn __resolve<G>(&self, _: G) -> <Key<OWNER, NAME> as Twin<Marker, F>>::Function {
        Key::<OWNER, NAME>::twin()
    }
}

/// A twin with the function's name.
pub trait TwinByName<Marker, Function> {
    fn __resolve<G>(&self, _: G) -> Function;
}

impl<F, Given, Marker, const OWNER: u64, const NAME: u64>
    TwinByName<Marker, <Key<0, NAME> as Twin<Marker, F>>::Function> for &&&Callee<F, Given, OWNER, NAME>
where
    Key<0, NAME>: Twin<Marker, F>,
{
    fn __resolve<G>(&self, _: G) -> <Key<0, NAME> as Twin<Marker, F>>::Function {
        Key::<0, NAME>::twin()
    }
}

/// A function whose first parameter is a run-time value, or is of a type that rustc does not know yet.
pub trait TakesValue<Arguments> {
    fn __resolve<G>(&self, function: G) -> G {
        function
    }
}

/// An element that the macro always stages, so that no argument can have this type.
pub trait AlwaysStaged<Kind> {}
impl<T: Num> AlwaysStaged<u8> for T {}
impl AlwaysStaged<bool> for bool {}
impl<T: Element<Exp: Record>> AlwaysStaged<()> for T {}

#[diagnostic::on_unimplemented(
    message = "this is a host function, so a kernel cannot call it",
    label = "`{Self}`",
    note = "mark it `#[kernel]`, or `#[kernel(host)]` if the host calls it too; call a `#[kernel(host)]` function by \
            the name that it was defined with",
    note = "to run it once, at capture, put the call inside `comptime!(..)`"
)]
pub trait Marked {}

/// A host function that takes elements. It has the staged signature, so that the error brings no others with it.
pub trait Unmarked<F, Kind, Arguments, Function> {
    fn __resolve<G>(&self, _: G) -> Function
    where
        F: Marked,
    {
        unreachable!("nothing meets the bound")
    }
}

macro_rules! by_first_parameter {
    () => {};
    ($First:ident $first:tt $(, $A:ident $i:tt)*) => {
        impl<Function, Given: Parts, R, $First: Parts, $($A,)* const OWNER: u64, const NAME: u64> TakesValue<($First, $($A,)*)>
            for &&Callee<Function, Given, OWNER, NAME>
        where
            Function: Fn($First, $($A),*) -> R,
        {
        }

        impl<Function, Given: Parts, Kind, R: Stage, $First: Stage + AlwaysStaged<Kind>, $($A: Stage,)* const OWNER: u64, const NAME: u64>
            Unmarked<Function, Kind, ($First, $($A,)*), fn($First::Exp, $($A::Exp),*) -> R::Exp>
            for &Callee<Function, Given, OWNER, NAME>
        where
            Function: Fn($First, $($A),*) -> R,
        {
        }
    };
}
for_tuples!(by_first_parameter);

/// Anything else stays as it is.
pub trait AnyFunction {
    fn __resolve<G>(&self, function: G) -> G {
        function
    }
}

impl<F, Given, const OWNER: u64, const NAME: u64> AnyFunction for Callee<F, Given, OWNER, NAME> {}
