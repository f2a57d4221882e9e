//! Elements and signatures as data, for code on the other side of a C interface.

use std::any::type_name;

use pitchstone_codegen::ir::{Field, Layout, Type};

use super::{Element, layout};
use crate::{Mutable, Pull, Push};

/// How an element is built, with the names that its [`Layout`] has lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// With its name in Rust, which tells `usize` from `u64`.
    Scalar(Type, &'static str),
    /// This many of one element.
    Array(Box<Shape>, usize),
    /// A struct, a tuple or an enum.
    Record(Record),
    /// The first field of a derived enum.
    Tag(Type, Variants),
}

/// What is known of a derived enum's variants. Its tag is the position of one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variants {
    /// How many there are.
    pub count: usize,
    /// Whether each has a greater discriminant than the one before, so that tags order as `PartialOrd`'s derive does.
    pub ascend: bool,
}

/// What one scalar of an element stands for, where its type does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// A number or a `bool`.
    Plain,
    /// A `char`, which not every `u32` is.
    Char,
    /// Which variant a derived enum holds.
    Tag(Variants),
    /// The high word of a 128-bit integer. The next scalar is its low word.
    High,
}

/// Each scalar of a `T`, in the order of its [`Layout`].
pub fn meanings<T: Element>() -> Vec<(Field, Meaning)> {
    layout::<T>().fields.into_iter().zip(T::__shape().meanings()).collect()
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
    /// The shape of a struct or a tuple `T`.
    pub fn record<T: Element>(is_fixed: bool, fields: &[(&'static str, usize, Shape)]) -> Shape {
        let (name, size, align) = (type_name::<T>(), T::__SIZE, T::__EXTENT.align);
        let is_fixed = is_fixed && T::__EXTENT.is_native;
        Shape::Record(Record { name, size, align, is_fixed, fields: fields.to_vec() })
    }

    /// The shape of an enum `T`, from its tag and the fields of all its variants. They get no names and no offsets, since
    /// no other code may use them.
    pub fn of_enum<T: Element>(parts: &[Shape]) -> Shape {
        Shape::record::<T>(false, &parts.iter().map(|part| ("", 0, part.clone())).collect::<Vec<_>>())
    }

    /// The tag of an enum, given each variant's discriminant where one is written.
    pub fn tag<Tag: Element, D: Copy + TryInto<i128>>(written: &[Option<D>]) -> Shape {
        let mut next = 0;
        let ascend = written.iter().enumerate().all(|(position, written)| {
            let own = written.map_or(next, |own| own.try_into().unwrap_or(i128::MAX));
            let ascends = position == 0 || own >= next && own < i128::MAX;
            next = own.saturating_add(1);
            ascends
        });
        Shape::Tag(layout::<Tag>().fields[0].ty, Variants { count: written.len(), ascend })
    }

    fn meanings(&self) -> Vec<Meaning> {
        match self {
            Shape::Scalar(_, name) if *name == type_name::<char>() => vec![Meaning::Char],
            Shape::Scalar(..) => vec![Meaning::Plain],
            Shape::Tag(_, variants) => vec![Meaning::Tag(*variants)],
            Shape::Array(element, len) => element.meanings().repeat(*len),
            Shape::Record(record) if [type_name::<u128>(), type_name::<i128>()].contains(&record.name) => {
                vec![Meaning::High, Meaning::Plain]
            }
            Shape::Record(record) => record.fields.iter().flat_map(|(.., field)| field.meanings()).collect(),
        }
    }

    /// The first struct, tuple or enum in it whose layout is not fixed.
    pub fn unfixed(&self) -> Option<&Record> {
        match self {
            Shape::Scalar(..) | Shape::Tag(..) => None,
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
