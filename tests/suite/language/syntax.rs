//! Tests of ordinary Rust syntax inside kernels. Each test's code is compiled for the host and for the
//! device, and the results must agree.
//!
//! There is no blanket `allow` here, so that a warning about the macro's generated code fails the lint
//! checks.

/// Defines a test that the function `f`, from `i32` to any element, returns the same results as plain Rust
/// and as a kernel.
///
/// The form is `name { items }: items`. The optional items in braces are used unchanged on both sides. Each
/// item after the colon gets `#[kernel]` on the device side.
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

// The lints allowed below fire on the tests' own code, which deliberately tries unidiomatic forms.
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
