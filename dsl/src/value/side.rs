//! Type-level markers for host code and kernel code.
//!
//! A `#[kernel(host)]` trait is one trait that is implemented both for a type and for its staged type. Its
//! methods' signatures must differ between the two, so they are written in terms of the implementing type's
//! [`Side`]: a parameter of type `f32` is an `f32` for a host type, and an `Exp<f32>` for a staged one.

use half::{bf16, f16};

use super::enums::OptionExp;
use super::{Parts, Stage};

/// Where code runs: [`OnHost`] or [`InKernel`].
pub trait Side {
    /// The type that a `T` in the source has on this side: `T` itself, or its staged type.
    type Of<T: Stage>;
    /// This side's form of `Option<T>`, where `T` is a type of this side already.
    type Option<T>;
}

/// The side of ordinary Rust, which computes with host values.
pub struct OnHost;

/// The side of kernel code, which records operations on staged values.
pub struct InKernel;

impl Side for OnHost {
    type Of<T: Stage> = T;
    type Option<T> = Option<T>;
}

impl Side for InKernel {
    type Of<T: Stage> = T::Exp;
    type Option<T> = OptionExp<T>;
}

/// A type that can implement a `#[kernel(host)]` trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot implement a `#[kernel(host)]` trait",
    note = "numbers can, and structs and enums with `#[derive(Element)]`"
)]
pub trait Sided {
    /// Whether this is a host type or a staged type.
    type Side: Side;
}

#[diagnostic::do_not_recommend]
impl<V: Parts> Sided for V {
    type Side = InKernel;
}

macro_rules! on_host {
    ($($T:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Sided for $T {
            type Side = OnHost;
        }
    )*};
}
on_host!(bool char u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f16 bf16 f32 f64);
