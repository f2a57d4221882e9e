//! Guards through which the host accesses managed and pinned memory in place.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

use pitchstone_dsl::Element;

use super::bytes::{self, Restricted};
use super::span::Span;
use crate::device::Loan;
use crate::error::refuse;
use crate::{Location, PoolKind, Result};

/// A guard that dereferences to a vector's elements as `&[T]`. While it lives, launching a graph that writes
/// the vector is an error.
pub struct HostSlice<'a, T> {
    elements: NonNull<[T]>,
    _loan: Loan<'a>,
}

/// A guard that dereferences to a vector's elements as `&mut [T]`. While it lives, launching a graph that
/// uses the vector is an error.
pub struct HostSliceMut<'a, T>(HostSlice<'a, T>, PhantomData<&'a mut [T]>);

// SAFETY: the guard acts as a `&[T]`, or inside a `HostSliceMut` as a `&mut [T]`.
unsafe impl<T: Send + Sync> Send for HostSlice<'_, T> {}
// SAFETY: a shared reference to the guard gives access only to a `&[T]`.
unsafe impl<T: Sync> Sync for HostSlice<'_, T> {}

impl<'a, T: Element> HostSlice<'a, T> {
    /// Waits for conflicting work, and checks that the host can access the memory and that every element is
    /// valid.
    pub(super) fn new(span: Span<'a>, len: usize, writes: bool) -> Result<HostSlice<'a, T>> {
        bytes::require_native::<T>("use `copy_out` and `copy_from`")?;
        let pool = &span.memory.pool;
        match span.memory.kind() {
            PoolKind::Device => refuse!(
                InvalidInput,
                "the host cannot reach device memory; use `copy_out`, or a managed pool"
            ),
            PoolKind::Managed if !pool.cuda.capabilities().concurrent_managed_access => refuse!(
                Unsupported,
                "this device lacks concurrent managed access, so the host would crash if any kernel ran while it \
                 touched managed memory; use `copy_out`, or a `HostVector`"
            ),
            _ => {}
        }
        let loan = Loan::new(&span.memory.resource, writes)?;
        span.note_moving(Some(Location::Host));
        let first =
            span.host().and_then(|host| NonNull::new(ptr::with_exposed_provenance_mut(host as usize)));
        let elements = NonNull::slice_from_raw_parts(first.unwrap_or(NonNull::dangling()), len);
        // SAFETY: the span holds `len` elements, and the loan has waited for every writer.
        match unsafe { bytes::invalid(elements.as_ptr()) }.next() {
            None => Ok(HostSlice { elements, _loan: loan }),
            Some((Restricted::Bool, _)) => refuse!(
                InvalidInput,
                "a `bool` in this vector holds neither 0 nor 1; `copy_out` reads those as true"
            ),
            Some((Restricted::Char, _)) => refuse!(
                InvalidInput,
                "a `char` in this vector is no Unicode scalar value; `copy_out` reads those as U+FFFD"
            ),
        }
    }
}

impl<'a, T: Element> HostSliceMut<'a, T> {
    /// Creates a guard for writing. The caller must borrow the span's vector mutably.
    pub(super) fn new(span: Span<'a>, len: usize) -> Result<HostSliceMut<'a, T>> {
        Ok(HostSliceMut(HostSlice::new(span, len, true)?, PhantomData))
    }
}

impl<T> Deref for HostSlice<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the elements are valid and aligned. The borrow of the vector and the loan keep writers
        // away.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> Deref for HostSliceMut<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for HostSliceMut<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the mutable borrow of the vector and the loan keep every other use away.
        unsafe { self.0.elements.as_mut() }
    }
}

impl<T: fmt::Debug> fmt::Debug for HostSlice<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for HostSliceMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
