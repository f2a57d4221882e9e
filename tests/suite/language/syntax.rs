//! Ordinary Rust inside kernels. Each test's code is compiled for the host and for the device, and must
//! agree.
//!
//! No lint is allowed throughout, so that a warning about generated code fails the build's checks.

/// A test that `f`, from `i32` to any element, gives the same as plain Rust and as a kernel. The items in
/// braces are taken as they are; each of the others gets `#[kernel]` on the device's side.
macro_rules! same {
    ($name:ident $({ $($plain:item)* })? : $($item:item)*) => {
        #[test]
        fn $name() {
            mod host {
                #[allow(unused_imports)]
                use pitchstone::prelude::*;
                $($($plain)*)?
                $($item)*
            }

            mod device {
                use pitchstone::prelude::*;
                $($($plain)*)?
                $(#[kernel] $item)*
            }

            check(host::f, device::f);
        }
    };
}

// The lints that are allowed below are about the tests' own Rust, which is written to try each form.
#[allow(clippy::manual_inspect)]
mod closures;
mod control;
mod items;
#[allow(clippy::type_complexity, clippy::manual_range_contains, clippy::manual_contains)]
mod iterators;
mod macros;
mod names;
#[allow(clippy::type_complexity)]
mod numbers;
mod patterns;
mod places;
mod remedies;
#[allow(clippy::redundant_slicing)]
mod slices;
mod staged;
mod values;

use std::fmt::Debug;

use pitchstone::prelude::*;

use super::{agree, assert_panics, cuda, mapped};

#[track_caller]
fn check<T: Element + Debug + PartialEq>(
    host: impl Fn(i32) -> T,
    device: impl Fn(Exp<i32>) -> T::Exp + Send + Sync + 'static,
) {
    agree::<i32, T>(host, device, &Vec::from_iter(-24..40));
}
