//! [`Element`]: plain data that can be copied between the host and the device.
//!
//! An element is a fixed list of scalars, each at a byte offset. The trait's two main methods take a host
//! value apart into its scalars, and put one together. Layouts, encoding, and the conversion of host values
//! to constants of a kernel are all built on those.

pub mod declared;
pub mod derived;
pub mod placement;

use std::any::TypeId;
use std::array;
use std::mem::{offset_of, size_of};

use declared::Shape;
use pitchstone_codegen::ir::{self, Field, Layout, Scalar, Type};
use placement::{Extent, Placement};

use crate::value::number::{Prim, is_wide};
use crate::value::{Leaf, Stage, from_leaves, normal_words};

/// Plain data that can be a kernel's scalar argument, and be stored in a `CUDAVector` or a kernel's arrays.
///
/// Elements are `bool`, `char`, the integers, `f16`, `bf16`, `f32` and `f64`; tuples and arrays of elements;
/// `Option`, `Result`, `cmp::Ordering` and `cmp::Reverse`; and structs and enums with `#[derive(Element)]`.
/// Implement it only by deriving it.
///
/// ```
/// # use pitchstone::prelude::*;
/// #[derive(Clone, Copy, Element)]
/// struct Particle {
///     mass: f32,
///     speed: f32,
/// }
///
/// #[kernel]
/// fn momenta(particles: Pull<Particle>) -> Push<f32> {
///     particles.map(|p| p.mass * p.speed).push()
/// }
///
/// # fn main() -> pitchstone::Result<()> {
/// # let cuda = Cuda::new()?;
/// let particles = cuda.copy_in(&[Particle { mass: 2.0, speed: 3.0 }])?;
/// assert_eq!(cuda.capture(64, momenta)?.call((&particles,))?.copy_out()?, [6.0]);
/// # Ok(())
/// # }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `Element`",
    label = "only plain data can be stored on the device",
    note = "elements are numbers, `bool`, tuples, arrays and `Option`s of elements, and structs and enums with \
            `#[derive(Element)]`"
)]
pub trait Element: Stage + Copy + Send + Sync {
    /// The type's size and alignment on the device.
    #[doc(hidden)]
    const __EXTENT: Extent = Extent::native::<Self>();

    /// The type's size on the device, in bytes.
    #[doc(hidden)]
    const __SIZE: usize = Self::__EXTENT.size;
    /// Calls `put` with the byte offset and the value of each scalar, for an element that starts at
    /// offset `at`.
    #[doc(hidden)]
    fn __scalars(&self, at: u32, put: &mut impl FnMut(u32, Scalar));

    /// Builds a value by calling `get` for the bits of each scalar, in the order of `__scalars`.
    #[doc(hidden)]
    fn __from_scalars(at: u32, get: &mut impl FnMut(Field) -> u64) -> Self;

    /// Returns the type's structure, with its fields' names.
    #[doc(hidden)]
    fn __shape() -> Shape;

    /// Returns whether the `TypeId` is that of this tuple struct's constructor function, or of a tuple
    /// variant's.
    #[doc(hidden)]
    fn __is_constructor(_: TypeId) -> bool {
        false
    }

    /// Returns the bytes of a slice, if the type has no padding and so can be copied to the device directly.
    #[doc(hidden)]
    fn __bytes(_: &[Self]) -> Option<&[u8]> {
        None
    }

    /// Returns the bytes of a slice for writing, if the type has no padding and any bytes are a valid value.
    #[doc(hidden)]
    fn __bytes_mut(_: &mut [Self]) -> Option<&mut [u8]> {
        None
    }
}

/// Calls `f` with the offset and type of each scalar of a `T`, without allocating.
#[inline]
pub fn fields<T: Element>(mut f: impl FnMut(Field)) {
    T::__from_scalars(0, &mut |field| {
        f(field);
        0
    });
}

/// Returns the layout of a `T` in device memory.
pub fn layout<T: Element>() -> Layout {
    let mut layout = Layout { size: T::__SIZE as u32, fields: Vec::new() };
    fields::<T>(|field| layout.fields.push(field));
    layout
}

/// Writes `element` to `bytes` in the device's layout. Padding bytes are left unchanged.
#[inline]
pub fn encode<T: Element>(element: &T, bytes: &mut [u8]) {
    element.__scalars(0, &mut |offset, scalar| {
        let size = scalar.ty().size() as usize;
        bytes[offset as usize..][..size].copy_from_slice(&scalar.bits().to_le_bytes()[..size]);
    });
}

/// Reads an element from `bytes` in the device's layout. Any bytes give a valid value.
#[inline]
pub fn decode<T: Element>(bytes: &[u8]) -> T {
    T::__from_scalars(0, &mut |Field { offset, ty }| {
        let (mut word, size) = ([0; 8], ty.size() as usize);
        word[..size].copy_from_slice(&bytes[offset as usize..][..size]);
        u64::from_le_bytes(word)
    })
}

/// Returns the element whose scalars are all zero. For an enum, that is its first variant.
pub fn zeroed<T: Element>() -> T {
    T::__from_scalars(0, &mut |_| 0)
}

/// Converts a host value to a constant of the kernel.
pub fn lift<T: Element>(element: T) -> T::Exp {
    let mut leaves = Vec::new();
    element.__scalars(0, &mut |_, scalar| leaves.push(Leaf::Scalar(ir::Value::Const(scalar))));
    from_leaves(leaves)
}

/// Converts a staged element back to a host value. Returns `None` unless all its scalars are known at
/// capture.
pub(crate) fn known<T: Element>(value: T::Exp) -> Option<T> {
    let mut bits =
        normal_words(value).into_iter().map(ir::Value::known).collect::<Option<Vec<u64>>>()?.into_iter();
    Some(T::__from_scalars(0, &mut |_| bits.next().unwrap_or(0)))
}

#[diagnostic::do_not_recommend]
impl<T: Prim> Element for T {
    #[inline]
    fn __scalars(&self, at: u32, put: &mut impl FnMut(u32, Scalar)) {
        if is_wide::<T>() {
            put(at + 8, Scalar::new(T::TYPE, (self.to_word() >> 64) as u64));
            put(at, Scalar::new(Type::U64, self.to_word() as u64));
        } else {
            put(at, Scalar::new(T::TYPE, self.to_word() as u64));
        }
    }

    #[inline]
    fn __from_scalars(at: u32, get: &mut impl FnMut(Field) -> u64) -> T {
        let mut word = |offset, ty| u128::from(get(Field { offset, ty }));
        T::from_word(if is_wide::<T>() {
            word(at + 8, T::TYPE) << 64 | word(at, Type::U64)
        } else {
            word(at, T::TYPE)
        })
    }

    fn __shape() -> Shape {
        if is_wide::<T>() {
            let high = if T::TYPE.is_signed() { i64::__shape() } else { u64::__shape() };
            return Shape::record::<T>(true, &[("low", 0, u64::__shape()), ("high", 8, high)]);
        }
        Shape::Scalar(T::TYPE, std::any::type_name::<T>())
    }

    fn __bytes(slice: &[T]) -> Option<&[u8]> {
        Some(bytemuck::cast_slice(slice))
    }

    fn __bytes_mut(slice: &mut [T]) -> Option<&mut [u8]> {
        T::bytes_mut(slice)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element, const N: usize> Element for [T; N] {
    const __EXTENT: Extent = Extent { size: N * T::__SIZE, ..T::__EXTENT };
    #[inline]
    fn __scalars(&self, at: u32, put: &mut impl FnMut(u32, Scalar)) {
        for (i, element) in self.iter().enumerate() {
            element.__scalars(at + (i * T::__SIZE) as u32, put);
        }
    }

    #[inline]
    fn __from_scalars(at: u32, get: &mut impl FnMut(Field) -> u64) -> Self {
        array::from_fn(|i| T::__from_scalars(at + (i * T::__SIZE) as u32, get))
    }

    fn __shape() -> Shape {
        Shape::Array(Box::new(T::__shape()), N)
    }

    fn __bytes(slice: &[Self]) -> Option<&[u8]> {
        if size_of::<Self>() == 0 { Some(&[]) } else { T::__bytes(slice.as_flattened()) }
    }

    fn __bytes_mut(slice: &mut [Self]) -> Option<&mut [u8]> {
        if size_of::<Self>() == 0 { Some(&mut []) } else { T::__bytes_mut(slice.as_flattened_mut()) }
    }
}

macro_rules! tuple_placement {
    ($($T:ident $i:tt),*) => {
        Placement::of_record(Extent::native::<Self>(), [$((offset_of!(Self, $i), $T::__EXTENT)),*])
    };
}

macro_rules! tuple_element {
    ($($T:ident $i:tt),*) => {
        #[allow(unused_variables, clippy::unused_unit)]
        #[diagnostic::do_not_recommend]
        impl<$($T: Element),*> Element for ($($T,)*) {
            const __EXTENT: Extent = tuple_placement!($($T $i),*).extent;
            #[inline]
            fn __scalars(&self, at: u32, put: &mut impl FnMut(u32, Scalar)) {
                let offsets = const { tuple_placement!($($T $i),*).offsets };
                $(self.$i.__scalars(at + offsets[$i], put);)*
            }

            #[inline]
            fn __from_scalars(at: u32, get: &mut impl FnMut(Field) -> u64) -> Self {
                let offsets = const { tuple_placement!($($T $i),*).offsets };
                ($($T::__from_scalars(at + offsets[$i], get),)*)
            }

            fn __shape() -> Shape {
                Shape::record::<Self>(false, &[$((stringify!($i), offset_of!(Self, $i), $T::__shape())),*])
            }
        }
    };
}

for_tuples!(tuple_element);
