//! Device pointers and streams as CUDA's own handles, for cust, C libraries, and any version of cudarc.
//!
//! A stream is a `CUstream`, which is also a `cudaStream_t`; null is stream 0. An address is a `CUdeviceptr`.
//! Both must belong to the [`context`] of the [`Cuda`], which is the device's primary context unless the
//! `Cuda` came from cudarc. Each function that takes a stream makes that context current on the calling
//! thread, before it calls its closure and when it returns. The simulator has no such handles, so on it every
//! function here returns an error.

use std::ffi::c_void;

use pitchstone_dsl::Element;

use crate::device::{Access, Borrowed, require_gpu};
use crate::driver::Handle;
use crate::memory::{Span, bytes};
use crate::{CUDASlice, CUDASliceMut, CUDAVector, Cuda, Readable, Result, Stream, Writable};

fn pointer(handle: Handle) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(handle.0)
}

fn shareable<T: Element>(slice: CUDASlice<'_, T>) -> Result<Span<'_>> {
    bytes::require_native::<T>(bytes::SHARE_NUMBERS).map(|()| slice.span)
}

/// Returns the `CUcontext` of a [`Cuda`]. It is valid while the `Cuda` lives.
pub fn context(cuda: &Cuda) -> Result<*mut c_void> {
    Ok(pointer(require_gpu(cuda.device_state())?.1))
}

/// Returns the `CUstream` of a [`Stream`]. It is valid while the `Stream` lives, or for a default stream
/// while its [`Cuda`] does.
///
/// Other libraries may queue work on it. They must neither destroy it nor capture it.
pub fn stream(stream: &Stream) -> Result<*mut c_void> {
    require_gpu(&stream.device)?;
    Ok(pointer(stream.device.handle(stream.id)))
}

/// Returns a [`Stream`] that queues its work on another library's stream.
///
/// # Safety
///
/// `stream` must be a stream of the `Cuda`'s context until the result is dropped, and must not be capturing
/// then.
pub unsafe fn share_stream(cuda: &Cuda, stream: *mut c_void) -> Result<Stream> {
    // SAFETY: the caller keeps the stream valid until the result is dropped.
    unsafe { share(cuda, Handle::of(stream), ()) }
}

/// Opens a [`Stream`] on an external stream, and keeps `owner` alive while it is attached.
///
/// # Safety
///
/// `stream` must be a stream of the `Cuda`'s context until the result or `owner` is dropped.
pub(super) unsafe fn share(cuda: &Cuda, stream: Handle, owner: impl Send + Sync + 'static) -> Result<Stream> {
    require_gpu(cuda.device_state())?;
    let shared = cuda.stream()?;
    // SAFETY: the caller keeps the stream valid, and dropping `shared` closes it.
    unsafe { shared.device.share_stream(shared.id, stream, owner)? };
    Ok(shared)
}

/// Calls `body` with another library's memory as a read-only slice, without a copy.
///
/// The work that `body` queues on the slice is ordered after everything already queued on `stream`, and
/// before everything queued there afterwards. The host does not wait for it.
///
/// # Safety
///
/// - `stream` must be a stream of the `Cuda`'s context during the call.
/// - There must be `len` elements at `address`, which the device can read.
/// - Any other work that writes or frees them must be ordered before the end of `stream` at the call, or
///   after its end at the return. A free that is not stream-ordered, such as `cuMemFree`, needs a wait for
///   `stream` first.
pub unsafe fn borrow<T: Element, R>(
    cuda: &Cuda,
    address: u64,
    len: usize,
    stream: *mut c_void,
    body: impl FnOnce(CUDASlice<'_, T>) -> Result<R>,
) -> Result<R> {
    // SAFETY: `body` can only read the slice, so other reads need no ordering, and the caller guarantees the
    // rest.
    unsafe { borrow_mut(cuda, address, len, stream, |slice| body(slice.view())) }
}

/// Calls `body` with another library's memory as a mutable slice, ordered as in [`borrow`].
///
/// The other library cannot track a panic. So if the data that `body` wrote depends on a launch that can
/// panic, this waits for that launch, and returns its panic.
///
/// # Safety
///
/// The requirements of [`borrow`] apply, and other reads must be ordered as it requires of writes.
pub unsafe fn borrow_mut<T: Element, R>(
    cuda: &Cuda,
    address: u64,
    len: usize,
    stream: *mut c_void,
    body: impl FnOnce(CUDASliceMut<'_, T>) -> Result<R>,
) -> Result<R> {
    require_gpu(cuda.device_state())?;
    // SAFETY: the caller guarantees the stream and the memory, and the slice cannot outlive `body`.
    let (borrowed, mut vector) = unsafe {
        let borrowed = Borrowed::new(cuda.device_state(), Handle::of(stream))?;
        let vector = CUDAVector::borrowed(cuda, borrowed.resource.clone(), address, len)?;
        (borrowed, vector)
    };
    let result = body(vector.view_mut())?;
    borrowed.end().map(|()| result)
}

/// Calls `body` with the device address of a vector or slice, for read-only work that it queues on `stream`.
///
/// That work is ordered after the writes queued so far, and before later writes and the vector's release. The
/// host waits only if the contents depend on a launch that can panic, and returns that panic if there was
/// one. An empty vector may have any address.
///
/// # Safety
///
/// - `stream` must be a stream of the vector's context during the call.
/// - When `body` returns, every use of the address must have finished, or be ordered before the end of
///   `stream`.
pub unsafe fn lend<R>(vector: &impl Readable, stream: *mut c_void, body: impl FnOnce(u64) -> R) -> Result<R> {
    let span = shareable(vector.view())?;
    require_gpu(span.device())?;
    // SAFETY: the caller guarantees the stream, and borrows the vector.
    unsafe { span.memory.resource.lend(Handle::of(stream), Access::Read, || body(span.address())) }
}

/// Calls `body` with the device address of a vector or slice, for work that may write it. The work is ordered
/// as in [`lend`], and with reads too.
///
/// # Safety
///
/// The requirements of [`lend`] apply.
pub unsafe fn lend_mut<R>(
    vector: &mut impl Writable,
    stream: *mut c_void,
    body: impl FnOnce(u64) -> R,
) -> Result<R> {
    let span = shareable(Readable::view(&*vector))?;
    require_gpu(span.device())?;
    // SAFETY: the caller guarantees the stream, and borrows the vector mutably.
    unsafe { span.memory.resource.lend(Handle::of(stream), Access::Modify, || body(span.address())) }
}
