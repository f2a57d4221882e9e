//! Elements as bytes. Padding is never read, and a `bool`, a `char` or an enum from the device is never trusted.

use std::borrow::Cow;
use std::ptr;

use pitchstone_codegen::ir::Type;
use pitchstone_dsl::element::declared::{Meaning, meanings};
use pitchstone_dsl::{Element, element};

use crate::Result;
use crate::error::refuse;

/// How many bytes one `T` takes in a vector.
///
/// That is `size_of::<T>()`, unless `T` is or holds an enum. On the device an enum has a tag, and the fields of all its
/// variants side by side.
///
/// ```
/// # use pitchstone::prelude::*;
/// assert_eq!(device_size_of::<(u8, f32)>(), size_of::<(u8, f32)>());
/// assert_eq!(device_size_of::<Result<f32, u32>>(), 12);
/// ```
pub const fn device_size_of<T: Element>() -> usize {
    T::__SIZE
}

/// The bytes of some elements, with zeros for padding.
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

/// The remedy for an enum that other code would see.
pub(crate) const SHARE_NUMBERS: &str = "share numbers with other code, or `#[repr(C)]` structs of them";

/// Refuses an element whose bytes on the device are not those of a host value. `remedy` says what to do instead.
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

/// A scalar that is not valid whatever its bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Restricted {
    Bool,
    Char,
}

impl Restricted {
    /// Those of a `T`, with their offsets.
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

/// Each `bool` and `char` of these elements that holds no valid value.
///
/// # Safety
///
/// `T` must have the host's layout. While the result is used the elements must be readable and aligned, and their bytes
/// initialised but for padding.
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

/// Makes valid elements of whatever bytes the device gave.
///
/// # Safety
///
/// As for [`invalid`], and the elements must be writable.
unsafe fn repair<T: Element>(elements: *mut [T]) {
    // SAFETY: the caller's promise, and each place is a scalar of that kind in the elements.
    unsafe {
        invalid(elements).for_each(|(kind, place)| match kind {
            Restricted::Bool => *place = 1,
            Restricted::Char => *place.cast() = char::REPLACEMENT_CHARACTER,
        });
    }
}

/// Replaces `elements` with the bytes that `copy` writes at the host address that it is given. They stay valid even if
/// it fails half way.
///
/// # Safety
///
/// `copy` must write nothing else, and when it returns it must be done with the address.
pub(crate) unsafe fn overwrite<T: Element>(
    elements: &mut [T],
    copy: impl FnOnce(u64) -> Result<()>,
) -> Result<()> {
    if !T::__EXTENT.is_native {
        // SAFETY: the caller's promises about `copy` are the same.
        elements.copy_from_slice(&unsafe { receive(elements.len(), copy) }?);
        return Ok(());
    }
    let elements = ptr::from_mut(elements);
    let outcome = copy(elements.cast::<T>().expose_provenance() as u64);
    // SAFETY: they are borrowed mutably, and each byte is as it was or as the copy wrote it.
    unsafe { repair(elements) };
    outcome
}

/// Makes `len` elements from the bytes that `copy` writes at the host address that it is given.
///
/// # Safety
///
/// If `copy` succeeds it must have written every byte, and when it returns it must be done with the address.
pub(crate) unsafe fn receive<T: Element>(len: usize, copy: impl FnOnce(u64) -> Result<()>) -> Result<Vec<T>> {
    let mut elements = Vec::<T>::new();
    if let Err(error) = elements.try_reserve_exact(len) {
        refuse!(OutOfMemory, "the host has no room for {len} elements of {} bytes: {error}", size_of::<T>());
    }
    if !T::__EXTENT.is_native {
        // SAFETY: the caller's promises about `copy` are the same.
        let bytes = unsafe { receive::<u8>(len * T::__SIZE, copy) }?;
        elements.extend((0..len).map(|index| element::decode::<T>(&bytes[index * T::__SIZE..])));
        return Ok(elements);
    }
    let first = elements.as_mut_ptr();
    copy(first.expose_provenance() as u64)?;
    // SAFETY: there is room for `len` elements and it has been written, so once mended each is valid.
    unsafe {
        repair(ptr::slice_from_raw_parts_mut(first, len));
        elements.set_len(len);
    }
    Ok(elements)
}
