//! Elements and signatures as data, for code on the other side of a C interface.

use pitchstone_codegen::ir::{Layout, Type};

use super::{Element, layout};
use crate::{Mutable, Pull, Push};

/// How an element is built, with the names that its [`Layout`] has lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// With its name in Rust, which tells `usize` from `u64`.
    Scalar(Type, &'static str),
    /// This many of one element.
    Array(Box<Shape>, usize),
    /// A struct or a tuple.
    Record(Record),
}

/// A struct or a tuple.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// As [`std::any::type_name`] gives it.
    pub name: &'static str,
    /// In bytes.
    pub size: usize,
    /// In bytes.
    pub align: usize,
    /// Whether its `repr` is `C` or `transparent`, so that no compiler may rearrange it.
    pub is_fixed: bool,
    /// The name, the offset and the shape of each field.
    pub fields: Vec<(&'static str, usize, Shape)>,
}

impl Shape {
    /// The shape of a struct or a tuple `T`. That of an enum has no fields.
    pub fn record<T: Element>(is_fixed: bool, fields: &[(&'static str, usize, Shape)]) -> Shape {
        let (name, size, align) = (std::any::type_name::<T>(), T::__SIZE, T::__EXTENT.align);
        let is_fixed = is_fixed && T::__EXTENT.is_native;
        Shape::Record(Record { name, size, align, is_fixed, fields: fields.to_vec() })
    }

    /// The first struct or tuple in it whose layout is the compiler's to choose.
    pub fn unfixed(&self) -> Option<&Record> {
        match self {
            Shape::Scalar(..) => None,
            Shape::Array(element, _) => element.unfixed(),
            Shape::Record(record) if !record.is_fixed => Some(record),
            Shape::Record(record) => record.fields.iter().find_map(|(.., shape)| shape.unfixed()),
        }
    }
}

/// How a parameter or an output is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// An element.
    Value,
    /// A `Pull`.
    Slice,
    /// A `Mutable` or a `Push`.
    SliceMut,
    /// A `*const T` or a `*mut T`.
    Pointer,
    /// A `Uniform`.
    Uniform,
    /// A `Texture` or a `Surface`.
    Image,
}

/// One parameter or output.
#[derive(Clone, Debug)]
pub struct Operand {
    /// How it is passed.
    pub passing: Passing,
    /// Its element.
    pub shape: Shape,
    /// The same element.
    pub layout: Layout,
}

impl Operand {
    /// One whose element is `T`.
    pub fn of<T: Element>(passing: Passing) -> Operand {
        Operand { passing, shape: T::__shape(), layout: layout::<T>() }
    }
}

/// A type that a signature may take.
#[diagnostic::on_unimplemented(
    message = "a kernel's signature cannot take `{Self}`",
    note = "it takes elements, `Pull<T>`, `Mutable<T>`, `*const T`, `*mut T`, `Uniform<T>`, `Texture<T>` and `Surface<T>`"
)]
pub trait Taken {
    /// Describes it.
    fn operand() -> Operand;
}

/// What a signature may return.
#[diagnostic::on_unimplemented(
    message = "a kernel's signature cannot return `{Self}`",
    note = "it returns `Push<T>`, `*mut T`, a tuple of those, or nothing"
)]
pub trait Returned {
    /// Describes each output.
    fn operands() -> Vec<Operand>;
}

/// A signature, written as a function pointer.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel's signature",
    note = "write it as a function pointer with up to 16 parameters, such as `fn(f32, Pull<f32>) -> Push<f32>`"
)]
pub trait Declared {
    /// Its parameters, and its outputs.
    fn operands() -> [Vec<Operand>; 2];
}

macro_rules! taken {
    ($($type:ty => $passing:ident),*) => {$(
        impl<T: Element> Taken for $type {
            fn operand() -> Operand {
                Operand::of::<T>(Passing::$passing)
            }
        }
    )*};
}

taken!(T => Value, Pull<T> => Slice, Mutable<T> => SliceMut, *const T => Pointer, *mut T => Pointer);

impl<T: Element> Returned for Push<T> {
    fn operands() -> Vec<Operand> {
        vec![Operand::of::<T>(Passing::SliceMut)]
    }
}

impl<T: Element> Returned for *mut T {
    fn operands() -> Vec<Operand> {
        vec![Operand::of::<T>(Passing::Pointer)]
    }
}

macro_rules! signatures {
    ([$($T:ident)*]) => {
        impl<$($T: Returned),*> Returned for ($($T,)*) {
            fn operands() -> Vec<Operand> {
                std::iter::empty()$(.chain($T::operands()))*.collect()
            }
        }

        impl<R: Returned, $($T: Taken),*> Declared for fn($($T),*) -> R {
            fn operands() -> [Vec<Operand>; 2] {
                [vec![$($T::operand()),*], R::operands()]
            }
        }
    };
    ([$($T:ident)*] $Next:ident $($rest:ident)*) => {
        signatures!([$($T)*]);
        signatures!([$($T)* $Next] $($rest)*);
    };
}

signatures!([] A B C D E F G H I J K L M N O P);
