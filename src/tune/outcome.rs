//! Comparing the results of two candidates.

use pitchstone_codegen::ir::Scalar;

use crate::Result;
use crate::prelude::{CUDAVector, Element};
use crate::tolerance::Tolerance;

/// The result of the work that is tuned: a [`CUDAVector`], or a tuple of up to four.
///
/// The work returns its vectors by value, so that a candidate that writes nothing cannot pass with the result
/// that an earlier one left behind.
#[diagnostic::on_unimplemented(
    message = "the candidates cannot be compared by `{Self}`",
    note = "return a new `CUDAVector` with what the kernel wrote, or a tuple of those"
)]
pub trait Outcome: Compared {}

impl<R: Compared> Outcome for R {}

/// The methods behind [`Outcome`]. Users cannot name this trait, so it seals that one.
pub trait Compared {
    /// A copy of the result on the host.
    type Host;

    fn to_host(self) -> Result<Self::Host>;

    /// Describes the first difference between two results, or returns `None` if they agree.
    fn difference(got: &Self::Host, expected: &Self::Host, tolerance: Tolerance) -> Option<String>;
}

fn show(x: Scalar) -> String {
    if x.ty().is_float() { format!("{:?}", x.float()) } else { x.int().to_string() }
}

impl<T: Element> Compared for CUDAVector<T> {
    type Host = Vec<T>;

    fn to_host(self) -> Result<Vec<T>> {
        self.copy_out()
    }

    fn difference(got: &Vec<T>, expected: &Vec<T>, tolerance: Tolerance) -> Option<String> {
        if got.len() != expected.len() {
            return Some(format!("it gives {} elements instead of {}", got.len(), expected.len()));
        }
        if T::__bytes(got).is_some_and(|bytes| T::__bytes(expected) == Some(bytes)) {
            return None;
        }
        let mut scalars = Vec::new();
        got.iter().zip(expected).enumerate().find_map(|(index, (got, expected))| {
            scalars.clear();
            [got, expected].iter().for_each(|element| element.__scalars(0, &mut |_, x| scalars.push(x)));
            let (got, expected) = scalars.split_at(scalars.len() / 2);
            let (&a, &b) = got.iter().zip(expected).find(|&(&a, &b)| !tolerance.allows(a, b))?;
            let advice =
                if a.ty().is_float() { "; if rounding explains it, widen the tolerance" } else { "" };
            Some(format!("element {index} holds {} instead of {}{advice}", show(a), show(b)))
        })
    }
}

macro_rules! tuples {
    ($(($($R:ident $i:tt),*))*) => {$(
        impl<$($R: Compared),*> Compared for ($($R,)*) {
            type Host = ($($R::Host,)*);

            fn to_host(self) -> Result<Self::Host> {
                Ok(($(self.$i.to_host()?,)*))
            }

            fn difference(got: &Self::Host, expected: &Self::Host, tolerance: Tolerance) -> Option<String> {
                None$(.or_else(|| {
                    Some(format!("in result {}, {}", $i + 1, $R::difference(&got.$i, &expected.$i, tolerance)?))
                }))*
            }
        }
    )*};
}

tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
