//! Which side a type is on, so that one `#[kernel(host)]` trait can be implemented for a type and for its twin.

use half::{bf16, f16};

use super::enums::OptionExp;
use super::{Parts, Stage};

/// The host, or a kernel.
pub trait Side {
    /// What is written `T` there.
    type Of<T: Stage>;
    /// An `Option` of a type of that side.
    type Option<T>;
}

/// The side of plain Rust.
pub struct OnHost;

/// The side of code that records.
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
    /// The side that it is on.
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
