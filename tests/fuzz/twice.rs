//! Compiles one interpreter twice: as kernel code, and as plain Rust over the [`model`](crate::model).
//!
//! A program is a `#[comptime]` parameter. So the kernel's interpreter runs at capture, and leaves only the code of
//! the program that it was given.

/// Makes the modules `on_device` and `on_host` from `#[kernel]` functions. Each sees its own side of the modules
/// that `use` names, and the parent's items.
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

/// Takes `#[kernel]` and `#[comptime]` off functions.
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

/// The kernel's side of operations that the model cannot overload, or must watch for a panic.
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

    /// The output of a kernel that only changes its `Mutable`.
    #[kernel]
    pub fn nothing<T: Element>() -> Push<T> {
        Push::from_fn(0, |_| {})
    }
}
