//! Methods that `Exp<T>` has and `T` lacks, such as `is_negative` on a `u64`.
//!
//! Plain Rust would call a trait's method of that name, but in a kernel the inherent one wins. So `#[kernel]` gives
//! such a trait a second method, `__own_is_negative`, which nothing hides. Beside each `x.is_negative()` the macro
//! looks that up on `x`. If rustc finds it, and `T` lacks the method, the call is refused.

use half::{bf16, f16};

use super::tiers::Probe;
use crate::value::number::{Exp, Float, Int, Num, Prim};

/// `Exp<T>` has the methods of this group.
pub trait Covers<T> {}

/// This type has the methods of `Group` in plain Rust, where they also win over a trait's.
#[diagnostic::on_unimplemented(
    message = "in a kernel every `{Self}` has a method of this name, which hides the trait's",
    label = "plain Rust would call the trait's method",
    note = "name the one that you mean, as in `Trait::method(x)`, or rename the trait's method"
)]
pub trait Native<Group> {}

macro_rules! groups {
    ($($Group:ident: $Bound:ident, native to [$($T:ty)*];)*) => {
        /// The methods of `Exp`, by the types that have them.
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

/// A receiver whose `Exp` has the methods of a group.
pub trait CoveredReceiver<T> {
    fn __number(&self) -> Exp<T> {
        unreachable!("only the type is wanted")
    }
}

impl<T, Group: Covers<T>> CoveredReceiver<T> for &Probe<(Exp<T>, Group)> {}
impl<T, Group: Covers<T>> CoveredReceiver<T> for &Probe<(&Exp<T>, Group)> {}
impl<T, Group: Covers<T>> CoveredReceiver<T> for &Probe<(&mut Exp<T>, Group)> {}

/// Any other receiver.
pub trait OtherReceiver {
    fn __number(&self) -> NoNumber {
        NoNumber
    }
}

impl<T> OtherReceiver for Probe<T> {}

pub struct NoNumber;

/// A trait in scope has the method, and the receiver implements it.
pub struct InTrait;

pub struct InNoTrait;

impl InTrait {
    pub fn allow<T: Native<Group>, Group>(self, _: Exp<T>, _: Group) {}
}

impl InNoTrait {
    pub fn allow<T, Group>(self, _: T, _: Group) {}
}
