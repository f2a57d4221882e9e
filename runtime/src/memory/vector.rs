//! Vectors, and slices of them.

use std::fmt;
use std::marker::PhantomData;

use pitchstone_dsl::Element;

use super::span::{Memory, Span};
use crate::sealed::Sealed;

/// Elements in memory that kernels can use. It comes from a [`Pool`](crate::Pool), and returns there when dropped.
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

/// A part of a vector, to read. It may start at any element.
pub struct CUDASlice<'a, T> {
    pub(crate) span: Span<'a>,
    pub(crate) len: usize,
    element: PhantomData<&'a [T]>,
}

/// A part of a vector, to read and write. It may start at any element.
pub struct CUDASliceMut<'a, T>(pub(super) CUDASlice<'a, T>, pub(super) PhantomData<&'a mut [T]>);

impl<T> CUDAVector<T> {
    /// The memory must hold `len` elements.
    pub(crate) fn over(memory: Memory, len: usize) -> CUDAVector<T> {
        CUDAVector { memory, len, element: PhantomData }
    }

    /// Keeps at most `len` elements. It holds on to all of its memory until it is dropped.
    pub fn truncate(&mut self, len: usize) {
        if len < self.len {
            (self.memory.bytes, self.len) = (self.memory.bytes / self.len * len, len);
        }
    }
}

impl<'a, T> CUDASlice<'a, T> {
    /// The span must hold `len` elements.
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
    /// Its element.
    type Item: Element;

    /// How many elements it has.
    fn len(&self) -> usize {
        self.view().len
    }

    /// Whether it has no elements.
    fn is_empty(&self) -> bool {
        self.view().len == 0
    }

    /// All of it as a slice, through which generic code reaches its `pool` and its `cuda`.
    fn view(&self) -> CUDASlice<'_, Self::Item>;
}

/// A vector or a mutable slice, or a mutable reference to one: anything that a kernel or a copy can write.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot write to `{Self}`",
    note = "pass a `CUDAVector` that is declared `mut`, or a `slice_mut` of one"
)]
pub trait Writable: Readable {
    /// All of it as a mutable slice.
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

/// Shows a vector's shape, and not its elements, which would mean a wait.
pub(super) fn describe<V: Readable>(vector: &V, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let CUDASlice { span, len, .. } = vector.view();
    write!(f, "{name}<{}>({len} in {} memory)", std::any::type_name::<V::Item>(), span.memory.kind())
}

/// The methods of everything that can be read. `$life` is how long what they lend lives.
macro_rules! reading {
    ($name:ident $(<$life:lifetime>)?, $lent:lifetime, $view:expr) => {
        impl<$($life,)? T: Element> $name<$($life,)? T> {
            /// How many elements it has.
            pub fn len(&self) -> usize {
                $crate::Readable::view(self).len
            }

            /// Whether it has no elements.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The [`Cuda`](crate::Cuda) that it belongs to.
            pub fn cuda(&self) -> &$crate::Cuda {
                &self.pool().cuda
            }

            /// The pool that its memory came from.
            pub fn pool(&self) -> &$crate::Pool {
                &$crate::Readable::view(self).span.memory.pool
            }

            /// The elements in `range`, without a copy. A range past the end is an error.
            pub fn slice(&self, range: impl std::ops::RangeBounds<usize>) -> $crate::Result<$crate::CUDASlice<$lent, T>> {
                let (whole, range) = ($view(self), $crate::memory::span::bounded(range, self.len())?);
                Ok($crate::CUDASlice::over(whole.span.part::<T>(range.clone()), range.len()))
            }

            /// The same bytes as elements of another type, without a copy.
            ///
            /// Both types must be numbers, or arrays, tuples and structs of them without padding. It is an error unless
            /// the bytes make whole elements, and are aligned for them.
            pub fn cast<U: Element>(&self) -> $crate::Result<$crate::CUDASlice<$lent, U>> {
                $crate::memory::cast::cast($view(self))
            }

            /// Waits for the work that writes it, and copies its elements to the host.
            ///
            /// It is an error if they come from a launch that panicked, or if a launch on the same stream has
            /// panicked and no call has yet said so.
            #[doc(alias = "copyOut")]
            pub fn copy_out(&self) -> $crate::Result<Vec<T>> {
                $crate::Readable::view(self).span.download(self.len(), true)
            }

            /// As [`copy_out`](Self::copy_out), into `target`, which must have the same length. Pages that are used
            /// again take a large copy several times faster than those of a new `Vec`.
            ///
            /// After any error but a wrong length, the elements of `target` are unspecified.
            pub fn copy_to(&self, target: &mut [T]) -> $crate::Result<()> {
                $crate::memory::vector::check_lengths(target.len(), self.len())?;
                $crate::Readable::view(self).span.download_to(target)
            }

            /// As [`copy_out`](Self::copy_out), for the elements in `range`.
            #[doc(alias = "peekCUDAVector")]
            pub fn peek(&self, range: impl std::ops::RangeBounds<usize>) -> $crate::Result<Vec<T>> {
                self.slice(range)?.copy_out()
            }

            /// Waits as [`copy_out`](Self::copy_out) does, and lends the elements in place. The memory must be
            /// managed or pinned, and the element must hold no enum.
            pub fn as_slice(&self) -> $crate::Result<$crate::HostSlice<$lent, T>> {
                $crate::HostSlice::new($view(self).span, self.len(), false)
            }

            /// Queues a move of its pages to `location`, which the driver may decline. The memory must be managed.
            pub fn prefetch(&self, location: $crate::Location) -> $crate::Result<()> {
                $crate::Readable::view(self).span.prefetch(location)
            }

            /// Tells the driver how its pages will be used, which it may ignore. The memory must be managed.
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

/// The methods of everything that can be written.
macro_rules! writing {
    ($name:ident $(<$life:lifetime>)?) => {
        impl<$($life,)? T: Element> $name<$($life,)? T> {
            /// The elements in `range`, to write, without a copy. A range past the end is an error.
            pub fn slice_mut(
                &mut self,
                range: impl std::ops::RangeBounds<usize>,
            ) -> $crate::Result<$crate::CUDASliceMut<'_, T>> {
                Ok($crate::memory::CUDASliceMut(self.slice(range)?, std::marker::PhantomData))
            }

            /// As [`cast`](Self::cast), to write.
            pub fn cast_mut<U: Element>(&mut self) -> $crate::Result<$crate::CUDASliceMut<'_, U>> {
                Ok($crate::memory::CUDASliceMut(self.cast()?, std::marker::PhantomData))
            }

            /// Queues the writing of `value` to every element.
            pub fn fill(&mut self, value: T) -> $crate::Result<()> {
                $crate::Readable::view(self).span.fill(&$crate::memory::bytes::of(&value), self.len())
            }

            /// Copies `data`, which must have the same length, and waits until that is done.
            pub fn copy_from(&mut self, data: &[T]) -> $crate::Result<()> {
                $crate::memory::vector::check_lengths(self.len(), data.len())?;
                $crate::Readable::view(self).span.upload(data)
            }

            /// Queues a copy of another vector or slice of the same length, and returns at once.
            ///
            /// The source may be a [`HostVector`](crate::HostVector), or belong to another GPU. A copy that
            /// neither device can make alone, such as one from a GPU to the simulator, goes through the host and
            /// waits.
            pub fn copy_from_async(&mut self, source: &impl $crate::Readable<Item = T>) -> $crate::Result<()> {
                let source = source.view();
                $crate::memory::vector::check_lengths(self.len(), source.len)?;
                $crate::Readable::view(self).span.copy_from::<T>(source.span, source.len)
            }

            /// Waits for all work that uses it, and lends the elements in place. The memory must be managed or
            /// pinned, and the element must hold no enum.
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
