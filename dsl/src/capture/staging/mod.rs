//! The functions that `#[kernel]` calls in place of syntax that Rust cannot overload.
//!
//! A procedural macro sees no types and resolves no names. Where the right code depends on either, the macro
//! writes code that makes rustc decide. Each module here poses one such question, mostly with two techniques.
//!
//! *Autoref specialisation* selects a function by type. The macro calls a method on a [`Probe`] of the type,
//! behind several `&`s. Several traits, the *candidates*, have a method of that name, each implemented at a
//! different number of `&`s. Method lookup removes one `&` at a time, and takes the first candidate whose
//! bounds hold. The method returns a *tag*, such as [`AsStaged`] or [`AsHost`], whose own methods do the
//! work:
//!
//! ```text
//! (&&probe(&x)).__kind()   // AsStaged if `x` is a staged value, and otherwise AsHost
//! ```
//!
//! A *gate* selects between two pieces of code that could not both pass the borrow checker. The macro writes
//! both, and starts each with a call that returns `()` if that piece applies (the gate is open) and
//! `Infallible` if not (it is closed). rustc type-checks the code after a closed gate, but treats it as
//! unreachable, and so does not check its moves and borrows:
//!
//! ```text
//! if order.is_place_first() { order.if_place_first(); .. } else { order.if_value_first(); .. }
//! ```

mod arguments;
mod both_sides;
mod calls;
mod clashes;
mod comptime;
mod default;
mod index;
mod lists;
mod loans;
mod locals;
mod operands;
mod order;
mod patterns;
mod probe;
mod receivers;
mod report;
mod sides;
mod signature;
mod trail;
mod unchanged;
mod variants;

pub use both_sides::{Callee, Key, StagedVersion, callee, function, name_key, require_marked};
#[cfg(feature = "num-complex")]
pub(crate) use calls::not_marked;
pub use clashes::{InNoTrait, InTrait, group};
pub use comptime::Comptime;
pub use default::OwnDefault;
pub use index::{AssignIndexed, Get, in_bounds, require_same_for_index};
pub(crate) use index::{Slot, element_at, replace_element};
pub use loans::LoanGuard;
pub(crate) use loans::Loans;
pub use locals::{Tracked, keep};
pub use order::Order;
pub use patterns::{Name, Tests, Variable, behind_reference, peeled, written};
pub use probe::{Probe, blank_staged, host, never_run, nothing, probe, probe_pair, probe_type};
pub use receivers::Called;
pub(crate) use report::panic_with_text;
pub use report::{Shown, panic_unless, print};
pub use sides::{AsHost, AsStaged, Operand};
pub use signature::{Argument, Namesake, StandsFor};
pub use trail::Trail;
pub use unchanged::{ArrayElement, CapturedVariable, HostValue, unchanged};
pub use variants::{Failure, Named, Pending, Success};

/// The traits whose methods generated code calls. Every kernel function starts with `use methods::*`. They
/// are imported as `_`, so they cannot collide with the user's names.
pub mod methods {
    pub use super::arguments::{
        GivenAsItIs as _, GivenEitherWay as _, GivenOnHost as _, PassedEitherWay as _, PassedElement as _,
        PassedHost as _, PassedScalar as _,
    };
    pub use super::both_sides::{
        AnyFunction as _, StagedByName as _, StagedByPath as _, TakesValue as _, Unmarked as _,
    };
    pub use super::calls::{
        AnyCallee as _, Constructor as _, Conversion as _, MeasuredHost as _, MeasuredMutable as _,
        MeasuredShared as _, Reversal as _, StagedCallee as _,
    };
    pub use super::clashes::{CoveredReceiver as _, OtherReceiver as _};
    pub use super::default::{DefaultOfHost as _, DefaultOfKernel as _, NoDefault as _};
    pub use super::index::{AssignIndexed as _, Get as _, GetFromHost as _, GetIndexed as _, Slots as _};
    pub use super::lists::{ListedArray as _, ListedOther as _, ListedSlice as _};
    pub use super::locals::{ByReference as _, ByValue as _};
    pub use super::operands::{BorrowedOperand as _, OtherOperand as _, ValueOperand as _};
    pub use super::order::{BuiltIn as _, Overloaded as _};
    pub use super::patterns::{
        BoundHost as _, BoundMutable as _, BoundValue as _, NamesElement as _, NamesHostValue as _,
        NamesVariable as _, ViewedCopy as _, ViewedElement as _, ViewedHost as _, ViewedMutable as _,
        ViewedScalar as _, ViewedShared as _, ViewedValue as _,
    };
    pub use super::receivers::{
        ChangeElement as _, IteratedArray as _, IteratedOther as _, KeepElement as _, TableArray as _,
        TableOther as _, TableSlice as _,
    };
    pub use super::sides::{
        CastEnum as _, CastHost as _, CastNumber as _, CastValue as _, ComparedHost as _, ComparedOther as _,
        ComparedSlice as _, ComparedValue as _, HeldHost as _, HeldReference as _, HeldValue as _,
        HostKind as _, HostPart as _, LiftedElement as _, LiftedHost as _, LiftedScalar as _, ShownHost as _,
        ShownPart as _, StagedKind as _, StagedPart as _, TargetCopy as _, TargetReference as _,
    };
    pub use super::variants::{
        BuiltElement as _, BuiltHost as _, NamedElement as _, NamedHost as _, NamedReference as _,
        NamedValue as _, OpenedHost as _, OpenedMutable as _, OpenedValue as _, TakenBorrowed as _,
        TakenCopy as _, TakenMutable as _, TakenValue as _,
    };
    pub use crate::cooperative::SumOfParts as _;
    pub use crate::sequence::{Adapters as _, ArrayMethods as _, Consumers as _, SliceMethods as _};
    pub use crate::value::number::{PartiallyOrdered as _, TotallyOrdered as _};
}
