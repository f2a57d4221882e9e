//! Compiles one interpreter twice: as kernel code, and as plain Rust over the [`model`](crate::model).
//!
//! The interpreter takes its program as a `#[comptime]` parameter, so the kernel version interprets it during
//! capture. For example, given the program `Add(X, Const(1))`, the `match` and the recursion run on the host,
//! and the captured kernel contains just `x + 1`. The plain version evaluates the same tree on real numbers.

/// Defines the modules `on_device` and `on_host` from one list of `#[kernel]` functions.
///
/// Both modules import the parent's items. For each module `m` in the leading `use [..]`, they also import
/// `m::on_device::*` or `m::on_host::*` respectively.
macro_rules! twice {
    (use [$($($module:ident)::+),*]; $($source:tt)*) => {
        #[allow(unused_imports, clippy::too_many_arguments)]
        pub mod on_device {
            use pitchstone::prelude::*;

            use super::*;
            use crate::twice::on_device::*;
            $(use $($module)::+::on_device::*;)*

            $($source)*
        }

        #[allow(unused_imports, clippy::too_many_arguments)]
        pub mod on_host {
            use super::*;
            use crate::model::prelude::*;
            $(use $($module)::+::on_host::*;)*

            plain!($($source)*);
        }
    };
}

/// Strips the `#[kernel]` and `#[comptime]` attributes from functions, leaving plain Rust.
macro_rules! plain {
    (
        $(pub type $Alias:ident = $Aliased:ty;)*
        $(
            $(#[doc = $doc:literal])*
            #[kernel]
            $visibility:vis fn $name:ident $(<$($($generic:ident)+: $Bound:ident),*>)?
            ($($(#[comptime])? $($parameter:ident)+: $Type:ty),* $(,)?) $(-> $Result:ty)? $body:block
        )*
    ) => {
        $(pub type $Alias = $Aliased;)*
        $(
            $visibility fn $name $(<$($($generic)+: $Bound),*>)? ($($($parameter)+: $Type),*) $(-> $Result)? $body
        )*
    };
}

/// The kernel versions of operations that interpreters call as functions instead of using Rust's syntax. The
/// model cannot overload that syntax, or needs to record the operation's panic and continue.
pub mod on_device {
    use pitchstone::prelude::*;

    #[kernel]
    pub fn at<T: Element>(xs: Pull<T>, i: usize) -> T {
        xs[i]
    }

    #[kernel]
    pub fn get<T: Element>(cells: Mutable<T>, i: usize) -> T {
        cells[i]
    }

    #[kernel]
    pub fn set<T: Element>(cells: Mutable<T>, i: usize, x: T) {
        cells[i] = x;
    }

    #[kernel]
    pub fn quotient<T: Int>(a: T, b: T) -> T {
        a / b
    }

    #[kernel]
    pub fn remainder<T: Int>(a: T, b: T) -> T {
        a % b
    }

    #[kernel]
    pub fn require(holds: bool) {
        assert!(holds);
    }

    /// Returns an empty output, for a kernel that only changes its `Mutable`.
    #[kernel]
    pub fn nothing<T: Element>() -> Push<T> {
        Push::from_fn(0, |_| {})
    }
}
