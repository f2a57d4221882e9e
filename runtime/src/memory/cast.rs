//! Reinterpreting a vector's bytes as elements of another type.

use std::any::type_name;

use pitchstone_dsl::Element;
use pitchstone_dsl::element::declared::Shape;

use super::CUDASlice;
use crate::Result;
use crate::error::refuse;

/// Returns the total size of the scalars in `shape`, or `None` if some bit pattern is not a valid value.
fn plain_bytes(shape: &Shape) -> Option<usize> {
    match shape {
        Shape::Scalar(ty, name) if !["bool", "char"].contains(name) => Some(ty.size() as usize),
        Shape::Array(element, len) => Some(plain_bytes(element)? * len),
        Shape::Record(record) => record.fields.iter().map(|(.., field)| plain_bytes(field)).sum(),
        _ => None,
    }
}

/// Fails unless `T` has no padding and no invalid bit patterns. Padding may be uninitialised, and a cast
/// would let the host read it through the other type.
fn require_plain<T: Element>() -> Result<()> {
    if !T::__EXTENT.is_native || size_of::<T>() == 0 || plain_bytes(&T::__shape()) != Some(size_of::<T>()) {
        refuse!(
            InvalidInput,
            "`{}` cannot be cast; both types must be numbers, or arrays, tuples and structs of them without padding",
            type_name::<T>()
        );
    }
    Ok(())
}

pub(super) fn cast<T: Element, U: Element>(slice: CUDASlice<'_, T>) -> Result<CUDASlice<'_, U>> {
    require_plain::<T>()?;
    require_plain::<U>()?;
    let (span, name, size, align) = (slice.span, type_name::<U>(), size_of::<U>(), align_of::<U>());
    if !span.bytes.is_multiple_of(size) {
        refuse!(
            InvalidInput,
            "cannot cast {} bytes to `{name}`, which has {size}; slice it first",
            span.bytes
        );
    }
    if span.bytes > 0 && !span.address().is_multiple_of(align as u64) {
        refuse!(
            InvalidInput,
            "cannot cast to `{name}` a slice that does not start at a multiple of {align} bytes"
        );
    }
    Ok(CUDASlice::over(span, span.bytes / size))
}
