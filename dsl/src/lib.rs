//! Pitchstone's staged values and arrays. Not for direct use: depend on `pitchstone`.
//!
//! Everything here runs once, at capture, and records what the device will do.

/// Calls `$each!` with the type parameters and field numbers of every tuple of up to 12.
macro_rules! for_tuples {
    ($each:ident) => {
        for_tuples!($each [] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
    };
    ($each:ident [$($T:ident $i:tt)*]) => {
        $each!($($T $i),*);
    };
    ($each:ident [$($T:ident $i:tt)*] $Next:ident $next:tt $($rest:tt)*) => {
        $each!($($T $i),*);
        for_tuples!($each [$($T $i)* $Next $next] $($rest)*);
    };
}

// What the macros write names the facade, and needs only this crate's part of its `__private`.
#[cfg(any(feature = "mint", feature = "num-complex"))]
extern crate self as pitchstone;

mod array;
mod capture;
#[allow(missing_docs)]
mod control;
mod cooperative;
pub mod fast;
mod foreign;
pub mod order;
#[allow(missing_docs)]
mod sequence;
pub mod simt;
pub mod texture;
pub mod tile;
mod value;

pub use array::{Mutable, Pull, Push, Writer};
pub use capture::entry::{KernelFn, Parameter, Results};
pub use capture::recorder;
pub use value::element::{self, Element};
pub use value::number::{Exp, Float, Int, Methods, Num, Prim};
pub use value::{Leaf, Parts, Stage, Value};

/// The prefix that rustc gives the path of every source file of this crate.
fn source_folder() -> &'static str {
    file!().trim_end_matches("lib.rs")
}

/// The names that kernels use.
pub mod prelude {
    pub use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

    pub use half::{bf16, f16};

    pub use crate::{Element, Exp, Float, Int, Mutable, Num, Pull, Push, Writer, fast, simt};
}

/// What the macros' output calls.
#[doc(hidden)]
pub mod __private {
    pub use pitchstone_codegen::ir::{Field, Scalar};

    pub use crate::capture::recorder::{enter, fuse, here};
    pub use crate::capture::staging::*;
    pub use crate::control::{Branch, Join, Loop, never_ends};
    pub use crate::sequence::{
        AsMutSlice, AsSlice, For, Iter, Iterate, OwnIterator, Product, RangeFull, Sequence, SliceExp,
        SliceMutExp, Sum, array_from, range, range_from, range_inclusive, range_to, range_to_inclusive,
    };

    /// The functions of `std::iter`.
    pub mod iter {
        pub use crate::sequence::{
            cells, empty, from_fn, numbered, once, repeat, repeat_with, stepped_by, successors,
        };
    }

    pub use crate::value::number::{Compare, Equal, cast, float_literal, ge, gt, int_literal, le, lit, lt};

    pub use crate::value::element::declared::Shape;
    pub use crate::value::element::derived::{require_derived_eq, require_derived_order};
    pub use crate::value::element::placement::{Extent, Placement};
    pub use crate::value::enums::{
        Fieldless, NamedField, OptionExp, Record, ResultExp, discriminant, err, field_scalars, is_tag, none,
        normalise_field, ok, samples, some,
    };
    pub use crate::value::number::{inferred_float, receiver};
    pub use crate::value::side::{InKernel, OnHost, Side, Sided};
    pub use crate::value::{Staged, blank, bytes, kept, staged, staged_mut, staged_ref};
    pub use crate::{__written_as as written_as, Element, Exp, Leaf, Parts, Stage, Value};
}
