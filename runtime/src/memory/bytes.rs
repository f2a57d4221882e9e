//! Elements as bytes. Padding is never read, and a `bool` or an enum from the device is never trusted.

use std::borrow::Cow;
use std::ptr;

use pitchstone_codegen::ir::Type;
use pitchstone_dsl::{Element, element};

use crate::Result;
use crate::error::refuse;

/// The bytes of some elements, with zeros for padding.
pub(crate) fn of_slice<T: Element>(data: &[T]) -> Cow<'_, [u8]> {
    T::__bytes(data).map(Cow::Borrowed).unwrap_or_else(|| {
        let mut bytes = vec![0; data.len() * T::__SIZE];
        let places = bytes.chunks_exact_mut(T::__SIZE.max(1));
        data.iter().zip(places).for_each(|(value, place)| element::encode(value, place));
        Cow::Owned(bytes)
    })
}

pub(crate) fn of<T: Element>(value: &T) -> Cow<'_, [u8]> {
    of_slice(std::slice::from_ref(value))
}

/// Refuses an element whose bytes on the device are not those of a host value. `remedy` says what to do instead.
pub(crate) fn require_native<T: Element>(remedy: &str) -> Result<()> {
    if !T::__EXTENT.is_native {
        let name = std::any::type_name::<T>();
        refuse!(Unsupported, "`{name}` is converted when it is copied to or from the device; {remedy}");
    }
    Ok(())
}

/// Where each `bool` of these elements lies. Every other scalar is valid whatever its bits.
pub(crate) fn bools<T: Element>(elements: *mut [T]) -> impl Iterator<Item = *mut u8> {
    let mut offsets = Vec::new();
    element::fields::<T>(|field| offsets.extend((field.ty == Type::Bool).then_some(field.offset as usize)));
    offsets.into_iter().flat_map(move |offset| {
        (0..elements.len())
            .map(move |index| elements.cast::<T>().wrapping_add(index).cast::<u8>().wrapping_add(offset))
    })
}

/// Makes valid elements of whatever bytes the device gave.
///
/// # Safety
///
/// The elements must be writable, and their bytes initialised but for padding.
unsafe fn mend<T: Element>(elements: *mut [T]) {
    // SAFETY: each byte lies in the elements.
    bools(elements).for_each(|byte| unsafe { *byte = u8::from(*byte != 0) });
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
    unsafe { mend(elements) };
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
    // SAFETY: there is room for `len` elements and it has been written, so with its `bool`s mended each is valid.
    unsafe {
        mend(ptr::slice_from_raw_parts_mut(first, len));
        elements.set_len(len);
    }
    Ok(elements)
}
