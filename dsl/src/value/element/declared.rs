//! Run-time descriptions of element types and of kernel signatures. They are used where code on the other
//! side of a C interface must agree with ours: foreign kernels and exported ones.

use std::any::type_name;

use pitchstone_codegen::ir::{Field, Layout, Type};

use super::{Element, layout};
use crate::{Mutable, Pull, Push};

/// The structure of an element type. Unlike its [`Layout`], which is a flat list of scalars, it keeps the
/// nesting and the names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A scalar, with its Rust type's name, which tells `usize` from `u64` and `char` from `u32`.
    Scalar(Type, &'static str),
    /// An array, with its element's shape and its length.
    Array(Box<Shape>, usize),
    /// A struct, a tuple or an enum.
    Record(Record),
    /// The tag of a derived enum, which is its first field.
    Tag(Type, Variants),
}

/// The variants of a derived enum. The enum's tag is the position of a variant in the declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variants {
    /// The number of variants.
    pub count: usize,
    /// Whether the discriminants ascend, so that comparing tags gives the order of a derived `PartialOrd`.
    pub ascend: bool,
}

/// The role of one scalar of an element, where its IR type does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// A number or a `bool`.
    Plain,
    /// A `char`. Not every `u32` is a valid one.
    Char,
    /// The tag of a derived enum.
    Tag(Variants),
    /// The high word of a 128-bit integer. The next scalar is its low word.
    High,
}

/// Returns each scalar of a `T` with its role, in the order of its [`Layout`].
pub fn meanings<T: Element>() -> Vec<(Field, Meaning)> {
    layout::<T>().fields.into_iter().zip(T::__shape().meanings()).collect()
}

/// The shape of a struct, a tuple or an enum.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The type's name, from [`std::any::type_name`].
    pub name: &'static str,
    /// The size on the device, in bytes.
    pub size: usize,
    /// The alignment on the device, in bytes.
    pub align: usize,
    /// Whether the layout is guaranteed: the type is `repr(C)` or `repr(transparent)`, and contains no enum.
    pub is_fixed: bool,
    /// The name, the offset and the shape of each field.
    pub fields: Vec<(&'static str, usize, Shape)>,
}

impl Shape {
    /// Returns the shape of the struct or tuple `T`. `is_fixed` says that it is `repr(C)` or
    /// `repr(transparent)`.
    pub fn record<T: Element>(is_fixed: bool, fields: &[(&'static str, usize, Shape)]) -> Shape {
        let (name, size, align) = (type_name::<T>(), T::__SIZE, T::__EXTENT.align);
        let is_fixed = is_fixed && T::__EXTENT.is_native;
        Shape::Record(Record { name, size, align, is_fixed, fields: fields.to_vec() })
    }

    /// Returns the shape of the enum `T`, from those of its tag and of all its variants' fields. The fields
    /// get no names or offsets, because foreign code may not rely on an enum's layout.
    pub fn of_enum<T: Element>(parts: &[Shape]) -> Shape {
        Shape::record::<T>(false, &parts.iter().map(|part| ("", 0, part.clone())).collect::<Vec<_>>())
    }

    /// Returns the shape of an enum's tag. `written` has each variant's explicit discriminant, if it has one.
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

    /// Returns the first struct, tuple or enum within this shape whose layout is not guaranteed.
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
    /// An element, by value.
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

/// The description of one parameter or output of a kernel.
#[derive(Clone, Debug)]
pub struct Operand {
    /// How the operand is passed.
    pub passing: Passing,
    /// The structure of the element type.
    pub shape: Shape,
    /// The memory layout of the element type.
    pub layout: Layout,
}

impl Operand {
    /// Describes an operand with the element type `T`.
    pub fn of<T: Element>(passing: Passing) -> Operand {
        Operand { passing, shape: T::__shape(), layout: layout::<T>() }
    }
}

/// A type that can be a parameter in a declared kernel signature.
#[diagnostic::on_unimplemented(
    message = "a kernel's signature cannot take `{Self}`",
    note = "it takes elements, `Pull<T>`, `Mutable<T>`, `*const T`, `*mut T`, `Uniform<T>`, `Texture<T>` and `Surface<T>`"
)]
pub trait Taken {
    /// Describes the parameter.
    fn operand() -> Operand;
}

/// A type that can be the result in a declared kernel signature.
#[diagnostic::on_unimplemented(
    message = "a kernel's signature cannot return `{Self}`",
    note = "it returns `Push<T>`, `*mut T`, a tuple of those, or nothing"
)]
pub trait Returned {
    /// Describes each output.
    fn operands() -> Vec<Operand>;
}

/// A kernel's signature, written as a function pointer type such as `fn(f32, Pull<f32>) -> Push<f32>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel's signature",
    note = "write it as a function pointer with up to 16 parameters, such as `fn(f32, Pull<f32>) -> Push<f32>`"
)]
pub trait Declared {
    /// Returns the descriptions of the parameters, and those of the outputs.
    #[doc(hidden)]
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
