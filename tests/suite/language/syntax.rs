//! Ordinary Rust inside kernels. Each test's code is compiled for the host and for the device, and must
//! agree.
//!
//! No lint is allowed here, so that a warning about generated code fails the build's checks.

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

mod closures;
mod control;
mod items;
mod iterators;
mod macros;
mod names;
mod numbers;
mod patterns;
mod places;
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
