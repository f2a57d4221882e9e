//! Safe sharing of streams and memory with cudarc.
//!
//! To cudarc, our use of one of its slices looks like work on the slice's own stream, and a vector that we
//! lend looks like one more of its slices. So the two libraries' work is ordered just as cudarc orders its
//! own, whether or not it tracks events.

use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtrMut};
use pitchstone_dsl::Element;

use super::raw;
use crate::device::{
    CudarcSlice, Device, PER_THREAD, SliceBorrow, StreamId, check_context, convert_cudarc_error,
};
use crate::driver::Handle;
use crate::driver::cuda::Gpu;
use crate::error::refuse;
use crate::memory::bytes::{self, Restricted};
use crate::{CUDASlice, CUDASliceMut, CUDAVector, Cuda, Readable, Result, Stream, Writable};

impl Cuda {
    /// Opens the context of a cudarc stream, with that stream as the default one.
    ///
    /// The per-thread default stream, which candle uses, is a different stream in each thread. Given that
    /// stream, the `Cuda` creates a default stream of its own, and orders each use of a slice with the
    /// calling thread's stream by events.
    ///
    /// The `Cuda` keeps the context and the stream alive. `PITCHSTONE_DEVICE` and `PITCHSTONE_DRIVER` are
    /// ignored.
    pub fn from_cudarc(stream: &Arc<CudaStream>) -> Result<Cuda> {
        Cuda::builder().cudarc(stream).build()
    }
}

impl Device {
    /// Opens a device in the context of `stream`. That becomes its default stream, unless it is the
    /// per-thread stream.
    pub(crate) fn on_cudarc(stream: &Arc<CudaStream>) -> Result<Arc<Device>> {
        let device = Device::new(Box::new(Gpu::in_context(stream.context())?))?;
        let handle = Handle::of(stream.cu_stream());
        if handle != PER_THREAD {
            // SAFETY: the stream belongs to the device's context, and lives as long as its `Arc`.
            unsafe { device.share_stream(StreamId::DEFAULT, handle, stream.clone())? };
        }
        Ok(device)
    }
}

/// Fails if `T` holds an enum, or a scalar of one of these `kinds`. cudarc assumes that any bytes it
/// downloads are a valid value, and our vectors do not guarantee that for these types.
pub(super) fn reject_restricted<T: Element>(kinds: &[Restricted]) -> Result<()> {
    bytes::require_native::<T>(bytes::SHARE_NUMBERS)?;
    if let Some((kind, _)) = Restricted::of::<T>().find(|(kind, _)| kinds.contains(kind)) {
        let (name, instead) =
            (std::any::type_name::<T>(), if kind == Restricted::Bool { "u8" } else { "u32" });
        refuse!(
            Unsupported,
            "cudarc cannot safely receive `{name}`, since it never checks a `{}`; use `{instead}`",
            kind.name()
        );
    }
    Ok(())
}

/// Returns a [`Stream`] that queues its work on a cudarc stream of the same context, and keeps that stream
/// alive.
pub fn share_stream(cuda: &Cuda, stream: &Arc<CudaStream>) -> Result<Stream> {
    check_context(cuda.device_state(), stream)?;
    // SAFETY: the stream belongs to the device's context, and lives as long as its `Arc`.
    unsafe { raw::share(cuda, Handle::of(stream.cu_stream()), stream.clone()) }
}

/// Borrows a cudarc slice, and calls `body` with it as a vector.
fn with_borrowed<T: Element, R>(
    cuda: &Cuda,
    slice: &mut dyn CudarcSlice,
    body: impl FnOnce(&mut CUDAVector<T>) -> Result<R>,
) -> Result<R> {
    let len = slice.len();
    let borrowed = SliceBorrow::new(cuda.device_state(), slice)?;
    // SAFETY: the slice is borrowed until `borrowed` ends, and `body` cannot keep the vector.
    let mut vector =
        unsafe { CUDAVector::borrowed(cuda, borrowed.resource().clone(), borrowed.address, len)? };
    let result = body(&mut vector)?;
    borrowed.end().map(|()| result)
}

/// Calls `body` with cudarc's memory as a read-only slice, without a copy. Use it for functions that take
/// only Pitchstone's types; `launch!` and `exec!` accept cudarc's slices and views directly.
///
/// The work that `body` queues is ordered after cudarc's earlier work on the memory, and before its later
/// work and the memory's release. The host does not wait for it.
pub fn borrow<T: Element, R>(
    cuda: &Cuda,
    mut view: CudaView<'_, T>,
    body: impl FnOnce(CUDASlice<'_, T>) -> Result<R>,
) -> Result<R> {
    with_borrowed(cuda, &mut view, |vector| body(vector.view()))
}

/// Calls `body` with cudarc's memory as a mutable slice, ordered as in [`borrow`]. `T` must hold no `bool` or
/// `char`.
///
/// cudarc cannot track a panic. So if the data that `body` wrote depends on a launch that can panic, this
/// waits for that launch, and returns its panic.
pub fn borrow_mut<T: Element, R>(
    cuda: &Cuda,
    mut view: CudaViewMut<'_, T>,
    body: impl FnOnce(CUDASliceMut<'_, T>) -> Result<R>,
) -> Result<R> {
    reject_restricted::<T>(&[Restricted::Bool, Restricted::Char])?;
    with_borrowed(cuda, &mut view, |vector| body(vector.view_mut()))
}

/// A `CudaSlice` over our memory. It is leaked on drop, so that cudarc does not free the memory.
struct Lent<T>(Option<CudaSlice<T>>);

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        // This also makes the slice's stream wait for its uses on cudarc's other streams.
        self.0.take().map(CudaSlice::leak);
    }
}

/// Calls `body` with a temporary `CudaSlice` over our memory.
///
/// # Safety
///
/// There must be `len` elements at `address`, and `stream` must be ordered after their last write. `body`
/// must not move the slice.
unsafe fn with_slice<T, R>(
    stream: &Arc<CudaStream>,
    address: u64,
    len: usize,
    body: impl FnOnce(&mut CudaSlice<T>) -> R,
) -> R {
    let mut lent = Lent(None);
    // SAFETY: the caller guarantees the memory, and `Lent` keeps cudarc from freeing it.
    let slice = lent.0.insert(unsafe { stream.upgrade_device_ptr(address, len) });
    // Record a write on `stream`, so that cudarc's other streams wait for this point.
    drop(slice.device_ptr_mut(stream));
    body(slice)
}

/// Calls `body` with a vector or slice as a read-only `CudaSlice` of `stream`, without a copy. `T` must hold
/// no `bool` or `char`.
///
/// The work that cudarc queues on it is ordered after the writes queued so far, and before later writes and
/// the vector's release. The host waits only if the contents depend on a launch that can panic, and returns
/// that panic if there was one.
pub fn lend<T: Element, R>(
    vector: &impl Readable<Item = T>,
    stream: &Arc<CudaStream>,
    body: impl FnOnce(&CudaSlice<T>) -> R,
) -> Result<R> {
    let CUDASlice { span, len, .. } = vector.view();
    reject_restricted::<T>(&[Restricted::Bool, Restricted::Char])?;
    check_context(span.device(), stream)?;
    // SAFETY: the stream belongs to the vector's context, and dropping the slice makes it wait for every use
    // that cudarc knows of.
    let result = unsafe {
        raw::lend(vector, stream.cu_stream().cast(), |address| {
            with_slice(stream, address, len, |it| body(it))
        })?
    };
    stream.context().check_err().map_err(convert_cudarc_error).map(|()| result)
}

/// Calls `body` with a vector or slice as a mutable cudarc view. It is ordered as in [`lend`], and with reads
/// too.
pub fn lend_mut<T: Element, R>(
    vector: &mut impl Writable<Item = T>,
    stream: &Arc<CudaStream>,
    body: impl FnOnce(CudaViewMut<'_, T>) -> R,
) -> Result<R> {
    let CUDASlice { span, len, .. } = Readable::view(&*vector);
    reject_restricted::<T>(&[Restricted::Bool, Restricted::Char])?;
    check_context(span.device(), stream)?;
    // SAFETY: the argument in `lend` applies. With only a view, `body` cannot swap the slice for another and
    // keep it.
    let result = unsafe {
        raw::lend_mut(vector, stream.cu_stream().cast(), |address| {
            with_slice(stream, address, len, |slice| body(slice.as_view_mut()))
        })?
    };
    stream.context().check_err().map_err(convert_cudarc_error).map(|()| result)
}
