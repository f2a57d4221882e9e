//! Asks rustc: is this function marked `#[kernel(host)]`, and if so, where is its staged version?
//!
//! A `#[kernel(host)]` function keeps its name for the host, so its staged version has no name that a call
//! could use. The macro at the call does not know whether there is one, and no trait can be implemented for
//! the type of a single function. So the staged version is registered as an implementation of
//! [`StagedVersion`] for a hash of the function's name, which applies only to functions with the same
//! signature. This works through any path, and across crates. A call resolves its callee by autoref
//! specialisation:
//!
//! ```text
//! shapes::area(r)   =>   (&&&&&&callee::<_, _, hash("shapes"), hash("area")>(&shapes::area, &r))
//!                            .__resolve(shapes::area)(r)
//! ```
//!
//! Several functions may share a name and a signature. The candidates are, in order:
//!
//! 1. a trait that the macro defines beside each function, which applies where that trait is in scope;
//! 2. [`StagedByPath`], if the path names the function's module or type;
//! 3. [`StagedByName`];
//! 4. [`TakesValue`], for an ordinary `#[kernel]` function;
//! 5. [`Unmarked`], which reports a call of a host function;
//! 6. [`AnyFunction`].

use std::any::type_name;
use std::marker::PhantomData;

use super::calls::not_marked;
use crate::value::element::Element;
use crate::value::enums::Record;
use crate::value::number::Num;
use crate::value::{Parts, Stage};

/// Returns the FNV-1a hash of the last segment of `path`. The macro's own `name_key` must compute the same
/// hash.
pub const fn name_key(path: &str) -> u64 {
    const START: u64 = 0xcbf2_9ce4_8422_2325;
    let (bytes, mut hash, mut n) = (path.as_bytes(), START, 0);
    while n < bytes.len() {
        hash = if bytes[n] == b':' { START } else { (hash ^ bytes[n] as u64).wrapping_mul(0x100_0000_01b3) };
        n += 1;
    }
    hash
}

/// The hashes of the name of a function's module or type, and of its own name. An `OWNER` of zero matches
/// any.
pub struct Key<const OWNER: u64, const NAME: u64>;

/// Implemented by a [`Key`] to register the staged version of the host function `F`. `Marker` is a type that
/// `#[kernel(host)]` defines for the function. It keeps implementations apart, and carries their generic
/// parameters.
pub trait StagedVersion<Marker, F> {
    type Function;

    /// Returns the staged version, as a function pointer.
    fn staged_version() -> Self::Function;
}

/// Refuses the kernel unless `F` is the function that was marked. Another function with the same name and
/// signature would select the same staged version.
pub fn require_marked<F, Marked>(_: Marked) {
    if type_name::<F>() != type_name::<Marked>() {
        not_marked::<F>();
    }
}

/// A probe for a function `F` that a kernel names. `Given` is the type of the first argument: only if that is
/// staged is a call of an unmarked function on numbers reported as an error.
pub struct Callee<F, Given, const OWNER: u64, const NAME: u64>(PhantomData<fn() -> (F, Given)>);

pub fn callee<F, Given, const OWNER: u64, const NAME: u64>(
    _: &F,
    _: &Given,
) -> Callee<F, Given, OWNER, NAME> {
    Callee(PhantomData)
}

/// Returns its argument. The macro wraps a resolved callee in this, because rustc does not infer the
/// parameter types of a closure argument when the callee is a `match` expression.
pub fn function<F>(function: F) -> F {
    function
}

/// The candidate for a marked function whose module or type is named in the call's path.
pub trait StagedByPath<Marker, Function> {
    fn __resolve<G>(&self, _: G) -> Function;
}

impl<F, Given, Marker, const OWNER: u64, const NAME: u64>
    StagedByPath<Marker, <Key<OWNER, NAME> as StagedVersion<Marker, F>>::Function>
    for &&&&Callee<F, Given, OWNER, NAME>
where
    Key<OWNER, NAME>: StagedVersion<Marker, F>,
{
    fn __resolve<G>(&self, _: G) -> <Key<OWNER, NAME> as StagedVersion<Marker, F>>::Function {
        Key::<OWNER, NAME>::staged_version()
    }
}

/// The candidate for any marked function with the same name and signature.
pub trait StagedByName<Marker, Function> {
    fn __resolve<G>(&self, _: G) -> Function;
}

impl<F, Given, Marker, const OWNER: u64, const NAME: u64>
    StagedByName<Marker, <Key<0, NAME> as StagedVersion<Marker, F>>::Function>
    for &&&Callee<F, Given, OWNER, NAME>
where
    Key<0, NAME>: StagedVersion<Marker, F>,
{
    fn __resolve<G>(&self, _: G) -> <Key<0, NAME> as StagedVersion<Marker, F>>::Function {
        Key::<0, NAME>::staged_version()
    }
}

/// The candidate for a function whose first parameter is staged, or has a type that rustc has not inferred
/// yet. It leaves the function unchanged.
pub trait TakesValue<Arguments> {
    fn __resolve<G>(&self, function: G) -> G {
        function
    }
}

/// An element type that the macro always lifts, so that no argument in a kernel can have it. `Kind` only
/// keeps the implementations from overlapping.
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
/// No type implements this trait. It carries the error message for [`Unmarked`].
pub trait Marked {}

/// The candidate for a host function on elements, which does not compile when it is selected. `__resolve`
/// returns a function with the staged signature, so that no type errors follow the first error.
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

/// The last candidate, which leaves the function unchanged.
pub trait AnyFunction {
    fn __resolve<G>(&self, function: G) -> G {
        function
    }
}

impl<F, Given, const OWNER: u64, const NAME: u64> AnyFunction for Callee<F, Given, OWNER, NAME> {}
