//! Converts elements to the bytes that the device holds, and back.
//!
//! Two rules keep this sound. Padding on the host is never read. And a `bool`, `char` or enum from the device
//! is never assumed to be valid.
//!
//! An element is *native* if it has the same layout on the host and the device, which is so unless it holds
//! an enum. Native elements are copied as bytes and then repaired; others are encoded and decoded field by
//! field.

use std::borrow::Cow;
use std::ptr;

use pitchstone_codegen::ir::Type;
use pitchstone_dsl::element::declared::{Meaning, meanings};
use pitchstone_dsl::{Element, element};

use crate::Result;
use crate::error::refuse;

/// Returns the number of bytes that one `T` takes in a vector.
///
/// This equals `size_of::<T>()`, unless `T` is or holds an enum. On the device an enum has a tag, and the
/// fields of all its variants side by side.
///
/// ```
/// # use pitchstone::prelude::*;
/// assert_eq!(device_size_of::<(u8, f32)>(), size_of::<(u8, f32)>());
/// assert_eq!(device_size_of::<Result<f32, u32>>(), 12);
/// ```
pub const fn device_size_of<T: Element>() -> usize {
    T::__SIZE
}

/// Returns the device representation of `data`, with zeros for padding.
pub(crate) fn of_slice<T: Element>(data: &[T]) -> Cow<'_, [u8]> {
    // An enum of one variant has no bytes on the host, but has a tag on the device.
    T::__bytes(data).filter(|_| T::__EXTENT.is_native).map(Cow::Borrowed).unwrap_or_else(|| {
        let mut bytes = vec![0; data.len() * T::__SIZE];
        let places = bytes.chunks_exact_mut(T::__SIZE.max(1));
        data.iter().zip(places).for_each(|(value, place)| element::encode(value, place));
        Cow::Owned(bytes)
    })
}

pub(crate) fn of<T: Element>(value: &T) -> Cow<'_, [u8]> {
    of_slice(std::slice::from_ref(value))
}

/// The advice in the error for an enum that other CUDA code would see.
pub(crate) const SHARE_NUMBERS: &str = "share numbers with other code, or `#[repr(C)]` structs of them";

/// Fails if `T` has a different layout on the device than on the host. `remedy` tells the user what to do
/// instead.
pub(crate) fn require_native<T: Element>(remedy: &str) -> Result<()> {
    if !T::__EXTENT.is_native {
        let name = std::any::type_name::<T>();
        refuse!(
            Unsupported,
            "`{name}` is or holds an enum, which has another layout on the device; {remedy}"
        );
    }
    Ok(())
}

/// A scalar type for which some bit patterns are invalid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Restricted {
    Bool,
    Char,
}

impl Restricted {
    /// Returns the `bool` and `char` fields of `T`, with their offsets.
    pub fn of<T: Element>() -> impl Iterator<Item = (Restricted, usize)> {
        meanings::<T>().into_iter().filter_map(|(field, meaning)| match (field.ty, meaning) {
            (Type::Bool, _) => Some((Restricted::Bool, field.offset as usize)),
            (_, Meaning::Char) => Some((Restricted::Char, field.offset as usize)),
            _ => None,
        })
    }

    pub fn name(self) -> &'static str {
        if self == Restricted::Bool { "bool" } else { "char" }
    }
}

/// Returns the kind and address of each `bool` and `char` in `elements` that holds an invalid value.
///
/// # Safety
///
/// `T` must have the host's layout. While the result is used the elements must be readable and aligned, and
/// their bytes initialised but for padding.
pub(crate) unsafe fn invalid<T: Element>(elements: *mut [T]) -> impl Iterator<Item = (Restricted, *mut u8)> {
    Restricted::of::<T>().flat_map(move |(kind, offset)| {
        let place = move |index| elements.cast::<T>().wrapping_add(index).cast::<u8>().wrapping_add(offset);
        // SAFETY: each place is a scalar of that kind in the elements.
        let is_invalid = move |&place: &*mut u8| unsafe {
            match kind {
                Restricted::Bool => *place > 1,
                Restricted::Char => char::from_u32(*place.cast()).is_none(),
            }
        };
        (0..elements.len()).map(place).filter(is_invalid).map(move |place| (kind, place))
    })
}

/// Replaces each invalid `bool` in `elements` with `true`, and each invalid `char` with U+FFFD.
///
/// # Safety
///
/// The requirements of [`invalid`] apply, and the elements must be writable.
unsafe fn repair<T: Element>(elements: *mut [T]) {
    // SAFETY: the caller guarantees the elements, and each place is a scalar of that kind in them.
    unsafe {
        invalid(elements).for_each(|(kind, place)| match kind {
            Restricted::Bool => *place = 1,
            Restricted::Char => *place.cast() = char::REPLACEMENT_CHARACTER,
        });
    }
}

/// Calls `copy` with a host address, and replaces `elements` with the bytes that it writes there. The
/// elements stay valid even if `copy` fails half way.
///
/// # Safety
///
/// `copy` must write only the elements' bytes, and must have finished with the address when it returns.
pub(crate) unsafe fn overwrite<T: Element>(
    elements: &mut [T],
    copy: impl FnOnce(u64) -> Result<()>,
) -> Result<()> {
    if !T::__EXTENT.is_native {
        // SAFETY: the caller's guarantees about `copy` carry over.
        elements.copy_from_slice(&unsafe { receive(elements.len(), copy) }?);
        return Ok(());
    }
    let elements = ptr::from_mut(elements);
    let outcome = copy(elements.cast::<T>().expose_provenance() as u64);
    // SAFETY: the elements are borrowed mutably, and each byte is either unchanged or written by the copy.
    unsafe { repair(elements) };
    outcome
}

/// Calls `copy` with a host address, and returns `len` elements made from the bytes that it writes there.
///
/// # Safety
///
/// If `copy` succeeds, it must have written every byte. It must have finished with the address when it
/// returns.
pub(crate) unsafe fn receive<T: Element>(len: usize, copy: impl FnOnce(u64) -> Result<()>) -> Result<Vec<T>> {
    let mut elements = Vec::<T>::new();
    if let Err(error) = elements.try_reserve_exact(len) {
        refuse!(OutOfMemory, "the host has no room for {len} elements of {} bytes: {error}", size_of::<T>());
    }
    if !T::__EXTENT.is_native {
        // SAFETY: the caller's guarantees about `copy` carry over.
        let bytes = unsafe { receive::<u8>(len * T::__SIZE, copy) }?;
        elements.extend((0..len).map(|index| element::decode::<T>(&bytes[index * T::__SIZE..])));
        return Ok(elements);
    }
    let first = elements.as_mut_ptr();
    copy(first.expose_provenance() as u64)?;
    // SAFETY: the capacity holds `len` elements and has been written, so each is valid after the repair.
    unsafe {
        repair(ptr::slice_from_raw_parts_mut(first, len));
        elements.set_len(len);
    }
    Ok(elements)
}
