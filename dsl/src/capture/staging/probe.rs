//! The tools for asking rustc about a type: probes, candidates, and stand-ins for values in code that never
//! runs.
//!
//! This is autoref specialisation. With these two candidates, `(&&probe(&x)).__kind()` returns `AsStaged` if
//! the type of `x` implements `Parts`, and otherwise `AsHost`:
//!
//! ```text
//! candidate!(StagedKind::__kind -> AsStaged for<T> &Probe<T> where T: Parts);
//! candidate!(HostKind::__kind -> AsHost for<T> Probe<T>);
//! ```
//!
//! The methods take `&self`, so the receiver `&&Probe<T>` fits the first candidate exactly. If its bound does
//! not hold, method lookup dereferences the receiver to `&Probe<T>`, which fits the second. The choice is
//! made where the macro wrote the call, so in a generic function it follows the function's bounds.

use std::marker::PhantomData;

use crate::value::{Parts, Stage, Value};

/// Carries the type of an expression, for method lookup to specialise on. It holds no value.
pub struct Probe<T>(PhantomData<fn() -> T>);

/// Returns a probe of the argument's type.
pub fn probe<T>(_: &T) -> Probe<T> {
    Probe(PhantomData)
}

/// Returns a probe of `T`.
pub fn probe_type<T>() -> Probe<T> {
    Probe(PhantomData)
}

/// Returns a probe of both arguments' types, as a tuple.
pub fn probe_pair<A, B>(_: &A, _: &B) -> Probe<(A, B)> {
    Probe(PhantomData)
}

/// Declares one candidate: a trait whose method returns `$Tag`, implemented for `$Probe` where the bounds
/// hold. Among the candidates for one method, more `&`s in `$Probe` mean a higher priority.
macro_rules! candidate {
    ($Trait:ident::$method:ident -> $Tag:ident for<$($T:ident),*> $Probe:ty $(where $($bounds:tt)*)?) => {
        pub trait $Trait {
            fn $method(&self) -> $Tag {
                $Tag
            }
        }

        impl<$($T),*> $Trait for $Probe $(where $($bounds)*)? {}
    };
}

pub(super) use candidate;

/// Stands for a value of the host type of `V`, in code that is type-checked but never run.
pub fn host<V: Value>(_: &V) -> V::Host {
    unreachable!("only the type is wanted")
}

/// Starts code that is type-checked but never run. rustc does not check the moves and borrows that follow.
pub fn never_run() -> ! {
    unreachable!("only the types are wanted")
}

/// Stands for a value of type `T`, in code that is type-checked but never run.
pub fn nothing<T>() -> T {
    never_run()
}

/// Returns a blank value of the staged type of `S`. The closure holds the user's struct literal, from which
/// rustc infers `S`. It is never called.
pub fn blank_staged<S: Stage>(_literal: impl FnOnce() -> S) -> S::Exp {
    S::Exp::__blank()
}
