//! Vectors, and slices of them.

use std::fmt;
use std::marker::PhantomData;

use pitchstone_dsl::Element;

use super::span::{Memory, Span};
use crate::sealed::Sealed;

/// An array in memory that kernels can use. It is allocated from a [`Pool`](crate::Pool), and returns there
/// when dropped.
///
/// Work on a vector is queued, and runs in the order of the calls, whichever streams and threads make them.
/// Dropping it never frees memory that queued work still uses, and in a steady state never waits.
///
/// ```
/// # use pitchstone::prelude::*;
/// # let cuda = Cuda::new()?;
/// let mut xs = cuda.copy_in(&[1, 2, 3, 4])?;
/// xs.slice_mut(2..)?.fill(0)?; // queued
/// assert_eq!(xs.peek(1..3)?, [2, 0]); // waits
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[doc(alias = "freeVector")]
pub struct CUDAVector<T> {
    pub(super) memory: Memory,
    pub(super) len: usize,
    element: PhantomData<T>,
}

/// A read-only view of part of a vector. It may start at any element.
pub struct CUDASlice<'a, T> {
    pub(crate) span: Span<'a>,
    pub(crate) len: usize,
    element: PhantomData<&'a [T]>,
}

/// A mutable view of part of a vector. It may start at any element.
pub struct CUDASliceMut<'a, T>(pub(super) CUDASlice<'a, T>, pub(super) PhantomData<&'a mut [T]>);

impl<T> CUDAVector<T> {
    /// Wraps `memory`, which must hold `len` elements.
    pub(crate) fn over(memory: Memory, len: usize) -> CUDAVector<T> {
        CUDAVector { memory, len, element: PhantomData }
    }

    /// Shortens the vector to at most `len` elements. None of its memory is freed until it is dropped.
    pub fn truncate(&mut self, len: usize) {
        if len < self.len {
            (self.memory.bytes, self.len) = (self.memory.bytes / self.len * len, len);
        }
    }
}

impl<'a, T> CUDASlice<'a, T> {
    /// Wraps `span`, which must hold `len` elements.
    #[inline]
    pub(super) fn over(span: Span<'a>, len: usize) -> CUDASlice<'a, T> {
        CUDASlice { span, len, element: PhantomData }
    }
}

impl<T> Clone for CUDASlice<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for CUDASlice<'_, T> {}

/// A vector or a slice of `T`, or a reference to one: anything that a kernel or a copy can read.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a vector or a slice on the device",
    note = "`cuda.copy_in(&data)` makes a `CUDAVector` from the host's data"
)]
pub trait Readable: Sealed {
    /// The element type.
    type Item: Element;

    /// Returns the number of elements.
    fn len(&self) -> usize {
        self.view().len
    }

    /// Returns whether there are no elements.
    fn is_empty(&self) -> bool {
        self.view().len == 0
    }

    /// Returns all elements as a slice. Generic code reaches `pool` and `cuda` through the slice.
    fn view(&self) -> CUDASlice<'_, Self::Item>;
}

/// A vector or a mutable slice, or a mutable reference to one: anything that a kernel or a copy can write.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot write to `{Self}`",
    note = "pass a `CUDAVector` that is declared `mut`, or a `slice_mut` of one"
)]
pub trait Writable: Readable {
    /// Returns all elements as a mutable slice.
    fn view_mut(&mut self) -> CUDASliceMut<'_, Self::Item> {
        CUDASliceMut(self.view(), PhantomData)
    }
}

impl<T> Sealed for CUDAVector<T> {}
impl<T> Sealed for CUDASlice<'_, T> {}
impl<T> Sealed for CUDASliceMut<'_, T> {}
impl<V: Sealed> Sealed for &V {}
impl<V: Sealed> Sealed for &mut V {}

impl<T: Element> Readable for CUDAVector<T> {
    type Item = T;

    #[inline]
    fn view(&self) -> CUDASlice<'_, T> {
        CUDASlice::over(self.memory.span(), self.len)
    }
}

impl<T: Element> Readable for CUDASlice<'_, T> {
    type Item = T;

    #[inline]
    fn view(&self) -> CUDASlice<'_, T> {
        *self
    }
}

impl<T: Element> Readable for CUDASliceMut<'_, T> {
    type Item = T;

    #[inline]
    fn view(&self) -> CUDASlice<'_, T> {
        self.0
    }
}

impl<V: Readable> Readable for &V {
    type Item = V::Item;

    #[inline]
    fn view(&self) -> CUDASlice<'_, V::Item> {
        V::view(self)
    }
}

impl<V: Readable> Readable for &mut V {
    type Item = V::Item;

    #[inline]
    fn view(&self) -> CUDASlice<'_, V::Item> {
        V::view(self)
    }
}

impl<T: Element> Writable for CUDAVector<T> {}
impl<T: Element> Writable for CUDASliceMut<'_, T> {}
impl<V: Writable> Writable for &mut V {}

/// Formats a vector's type, length and kind of memory. Showing its elements would need a wait.
pub(super) fn describe<V: Readable>(vector: &V, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let CUDASlice { span, len, .. } = vector.view();
    write!(f, "{name}<{}>({len} in {} memory)", std::any::type_name::<V::Item>(), span.memory.kind())
}

/// Defines the reading methods of a vector or slice type. `$lent` is the lifetime of the slices that they
/// return, and `$view` converts `&self` to a `CUDASlice` with that lifetime.
macro_rules! reading {
    ($name:ident $(<$life:lifetime>)?, $lent:lifetime, $view:expr) => {
        impl<$($life,)? T: Element> $name<$($life,)? T> {
            /// Returns the number of elements.
            pub fn len(&self) -> usize {
                $crate::Readable::view(self).len
            }

            /// Returns whether there are no elements.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// Returns the [`Cuda`](crate::Cuda) that the memory belongs to.
            pub fn cuda(&self) -> &$crate::Cuda {
                &self.pool().cuda
            }

            /// Returns the pool that the memory came from.
            pub fn pool(&self) -> &$crate::Pool {
                &$crate::Readable::view(self).span.memory.pool
            }

            /// Returns a view of the elements in `range`. A range past the end is an error.
            pub fn slice(&self, range: impl std::ops::RangeBounds<usize>) -> $crate::Result<$crate::CUDASlice<$lent, T>> {
                let (whole, range) = ($view(self), $crate::memory::span::bounded(range, self.len())?);
                Ok($crate::CUDASlice::over(whole.span.part::<T>(range.clone()), range.len()))
            }

            /// Reinterprets the bytes as elements of type `U`, without a copy.
            ///
            /// Both types must be numbers, or arrays, tuples and structs of numbers without padding. It is an
            /// error unless the bytes make a whole number of `U`s, and are aligned for `U`.
            pub fn cast<U: Element>(&self) -> $crate::Result<$crate::CUDASlice<$lent, U>> {
                $crate::memory::cast::cast($view(self))
            }

            /// Waits for the work that writes these elements, and copies them to the host.
            ///
            /// Fails if they come from a launch that panicked, or if a launch on the same stream has panicked
            /// and no call has reported that yet.
            #[doc(alias = "copyOut")]
            pub fn copy_out(&self) -> $crate::Result<Vec<T>> {
                $crate::Readable::view(self).span.download(self.len(), true)
            }

            /// Copies the elements into `target`, which must have the same length. Waits and fails as
            /// [`copy_out`](Self::copy_out) does. Reusing a buffer makes a large copy several times faster,
            /// because a new `Vec` takes page faults.
            ///
            /// After any error but a wrong length, the elements of `target` are unspecified.
            pub fn copy_to(&self, target: &mut [T]) -> $crate::Result<()> {
                $crate::memory::vector::check_lengths(target.len(), self.len())?;
                $crate::Readable::view(self).span.download_to(target)
            }

            /// Copies the elements in `range` to the host. Waits and fails as [`copy_out`](Self::copy_out)
            /// does.
            #[doc(alias = "peekCUDAVector")]
            pub fn peek(&self, range: impl std::ops::RangeBounds<usize>) -> $crate::Result<Vec<T>> {
                self.slice(range)?.copy_out()
            }

            /// Gives the host read access to the elements in place. Waits and fails as
            /// [`copy_out`](Self::copy_out) does. The memory must be managed or pinned, and the element must
            /// hold no enum.
            pub fn as_slice(&self) -> $crate::Result<$crate::HostSlice<$lent, T>> {
                $crate::HostSlice::new($view(self).span, self.len(), false)
            }

            /// Queues a migration of the pages to `location`, which the driver may decline. The memory must
            /// be managed.
            pub fn prefetch(&self, location: $crate::Location) -> $crate::Result<()> {
                $crate::Readable::view(self).span.prefetch(location)
            }

            /// Tells the driver how the pages will be used, which it may ignore. The memory must be managed.
            pub fn advise(&self, advice: $crate::Advice) -> $crate::Result<()> {
                $crate::Readable::view(self).span.advise(advice)
            }
        }

        impl<$($life,)? T: Element> std::fmt::Debug for $name<$($life,)? T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                $crate::memory::vector::describe(self, stringify!($name), f)
            }
        }
    };
}

/// Defines the writing methods of a vector or slice type.
macro_rules! writing {
    ($name:ident $(<$life:lifetime>)?) => {
        impl<$($life,)? T: Element> $name<$($life,)? T> {
            /// Returns a mutable view of the elements in `range`. A range past the end is an error.
            pub fn slice_mut(
                &mut self,
                range: impl std::ops::RangeBounds<usize>,
            ) -> $crate::Result<$crate::CUDASliceMut<'_, T>> {
                Ok($crate::memory::CUDASliceMut(self.slice(range)?, std::marker::PhantomData))
            }

            /// Reinterprets the bytes as a mutable slice of `U`, under the rules of [`cast`](Self::cast).
            pub fn cast_mut<U: Element>(&mut self) -> $crate::Result<$crate::CUDASliceMut<'_, U>> {
                Ok($crate::memory::CUDASliceMut(self.cast()?, std::marker::PhantomData))
            }

            /// Queues a fill of every element with `value`.
            pub fn fill(&mut self, value: T) -> $crate::Result<()> {
                $crate::Readable::view(self).span.fill(&$crate::memory::bytes::of(&value), self.len())
            }

            /// Copies `data`, which must have the same length, from the host. Waits for the copy.
            pub fn copy_from(&mut self, data: &[T]) -> $crate::Result<()> {
                $crate::memory::vector::check_lengths(self.len(), data.len())?;
                $crate::Readable::view(self).span.upload(data)
            }

            /// Queues a copy from another vector or slice of the same length, and returns at once.
            ///
            /// The source may be a [`HostVector`](crate::HostVector), or belong to another GPU. A copy that
            /// neither device can make alone, such as one from a GPU to the simulator, goes through the host
            /// and waits.
            pub fn copy_from_async(&mut self, source: &impl $crate::Readable<Item = T>) -> $crate::Result<()> {
                let source = source.view();
                $crate::memory::vector::check_lengths(self.len(), source.len)?;
                $crate::Readable::view(self).span.copy_from::<T>(source.span, source.len)
            }

            /// Waits for all work on the vector, and gives the host mutable access to the elements in place.
            /// The memory must be managed or pinned, and the element must hold no enum.
            pub fn as_mut_slice(&mut self) -> $crate::Result<$crate::HostSliceMut<'_, T>> {
                $crate::HostSliceMut::new($crate::Readable::view(self).span, self.len())
            }
        }
    };
}
pub(super) use {reading, writing};

pub(super) fn check_lengths(to: usize, from: usize) -> crate::Result<()> {
    if to != from {
        crate::error::refuse!(InvalidInput, "cannot copy {from} elements to {to}; slice the longer side");
    }
    Ok(())
}

reading!(CUDAVector, '_, Readable::view);
reading!(CUDASlice<'a>, 'a, |slice: &Self| *slice);
reading!(CUDASliceMut<'a>, '_, Readable::view);
writing!(CUDAVector);
writing!(CUDASliceMut<'a>);
