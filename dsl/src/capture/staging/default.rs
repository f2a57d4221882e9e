//! Asks rustc: which `Default` does this struct or enum have in a kernel?
//!
//! `derive(Element)` cannot see the type's other `impl`s, so it always implements `Default` for the staged
//! type, and selects the body by autoref specialisation:
//!
//! ```text
//! impl Default for PointExp { fn default() -> Self { (&&&probe_type::<Point>()).__default() } }
//! ```

use super::probe::Probe;
use crate::capture::recorder::fail;
use crate::value::Stage;
use crate::value::element::{Element, lift};

/// The trait that `#[kernel] impl Default` implements, since `derive(Element)` has already implemented
/// `Default` for the staged type.
pub trait OwnDefault {
    fn default() -> Self;
}

/// The first candidate: the user's `#[kernel] impl Default`.
pub trait DefaultOfKernel<T: Stage<Exp: OwnDefault>> {
    fn __default(&self) -> T::Exp {
        OwnDefault::default()
    }
}

impl<T: Stage<Exp: OwnDefault>> DefaultOfKernel<T> for &&Probe<T> {}

/// The second candidate: the host type's `Default`, lifted.
pub trait DefaultOfHost<T: Element + Default> {
    fn __default(&self) -> T::Exp {
        lift(T::default())
    }
}

impl<T: Element + Default> DefaultOfHost<T> for &Probe<T> {}

/// The last candidate, which refuses the kernel.
pub trait NoDefault<T: Stage> {
    fn __default(&self) -> T::Exp {
        fail(format!(
            "`{}` has no default value; derive or implement `Default` for it",
            std::any::type_name::<T>()
        ))
    }
}

impl<T: Stage> NoDefault<T> for Probe<T> {}
