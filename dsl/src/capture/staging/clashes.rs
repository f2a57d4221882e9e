//! Asks rustc: does an inherent method of `Exp<T>` hide a trait method that plain Rust would call?
//!
//! `Exp<T>` has some methods that `T` lacks. For example, every integer `Exp` has `is_negative`, but `u64`
//! does not. If a user's trait gives `u64` an `is_negative`, plain Rust calls the trait's method, while a
//! kernel would silently call the inherent one. This module makes that a compile error.
//!
//! `#[kernel]` adds a *witness* method `__own_is_negative` to such a trait, which no inherent method hides.
//! Beside each `x.is_negative()`, the macro looks the witness up in code that never runs:
//!
//! ```text
//! let number = (&&probe_pair(&x, &group::Signed)).__number();
//! (&number).__own_is_negative().allow(number, group::Signed);
//! ```
//!
//! Method lookup finds the user's trait, whose witness returns [`InTrait`], or else a local fallback that
//! returns [`InNoTrait`]. `InTrait::allow` compiles only if `T` has the method in plain Rust too.

use half::{bf16, f16};

use super::probe::Probe;
use crate::value::number::{Exp, Float, Int, Num, Prim};

/// Implemented by a group of methods if `Exp<T>` has them.
pub trait Covers<T> {}

/// Implemented by a number that has the methods of `Group` in plain Rust, where they also hide a trait's.
#[diagnostic::on_unimplemented(
    message = "in a kernel every `{Self}` has a method of this name, which hides the trait's",
    label = "plain Rust would call the trait's method",
    note = "name the one that you mean, as in `Trait::method(x)`, or rename the trait's method"
)]
pub trait Native<Group> {}

macro_rules! groups {
    ($($Group:ident: $Bound:ident, native to [$($T:ty)*];)*) => {
        /// Groups of `Exp`'s methods. The methods of one group exist on the same types in plain Rust. The
        /// macro's `parse::library` lists the members.
        pub mod group {
            $(pub struct $Group;)*
        }

        $(
            impl<T: $Bound> Covers<T> for group::$Group {}
            $(
                #[diagnostic::do_not_recommend]
                impl Native<group::$Group> for $T {}
            )*
        )*
    };
}

groups! {
    Signed: Int, native to [i8 i16 i32 i64 i128 isize];
    Unsigned: Int, native to [u8 u16 u32 u64 u128 usize];
    Integer: Int, native to [i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize];
    WideFloat: Float, native to [f32 f64];
    AnyFloat: Float, native to [f16 bf16 f32 f64];
    Magnitude: Num, native to [i8 i16 i32 i64 i128 isize f32 f64];
    Sign: Num, native to [i8 i16 i32 i64 i128 isize f16 bf16 f32 f64];
    Arithmetic: Num, native to [i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize f32 f64];
    Ordered: Prim, native to [bool char i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize f16 bf16 f32 f64];
    OnlyStaged: Prim, native to [];
}

/// The candidate for a receiver that is an `Exp<T>` with the group's methods, or a reference to one.
pub trait CoveredReceiver<T> {
    fn __number(&self) -> Exp<T> {
        unreachable!("only the type is wanted")
    }
}

impl<T, Group: Covers<T>> CoveredReceiver<T> for &Probe<(Exp<T>, Group)> {}
impl<T, Group: Covers<T>> CoveredReceiver<T> for &Probe<(&Exp<T>, Group)> {}
impl<T, Group: Covers<T>> CoveredReceiver<T> for &Probe<(&mut Exp<T>, Group)> {}

/// The candidate for any other receiver, which cannot have a clash.
pub trait OtherReceiver {
    fn __number(&self) -> NoNumber {
        NoNumber
    }
}

impl<T> OtherReceiver for Probe<T> {}

/// The receiver is not a number, so no user's witness applies to it.
pub struct NoNumber;

/// The result of a witness if a trait in scope has the method and the receiver implements the trait.
pub struct InTrait;

/// The result of a witness if no trait provides the method.
pub struct InNoTrait;

impl InTrait {
    pub fn allow<T: Native<Group>, Group>(self, _: Exp<T>, _: Group) {}
}

impl InNoTrait {
    pub fn allow<T, Group>(self, _: T, _: Group) {}
}
