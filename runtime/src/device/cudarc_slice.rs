//! Borrowing a cudarc slice for our own work, ordered with cudarc's work on it.
//!
//! cudarc orders a use of a slice when `device_ptr` or `device_ptr_mut` is called, and records the use's
//! event when the returned guard is dropped. We make that call twice on the slice's own stream. The first
//! makes that stream wait for cudarc's earlier uses. The second, after the stream has been made to wait for
//! our work, records an event that covers our work.

use std::sync::Arc;

use cudarc::driver::{CudaStream, DriverError};

use super::{Borrowed, Device, Resource};
use crate::driver::Handle;
use crate::driver::cuda::Api;
use crate::error::refuse;
use crate::{Error, ErrorKind, Result};

/// Implemented only for cudarc's own slice and view types. Anyone can implement cudarc's `DevicePtr`, so that
/// trait would not guarantee a valid address.
pub(crate) trait CudarcSlice {
    fn len(&self) -> usize;

    /// Returns the stream that the slice belongs to.
    fn own_stream(&self) -> &Arc<CudaStream>;

    /// Makes cudarc order and record a use of the slice on `stream`. Returns the slice's device address.
    fn register_use(&mut self, stream: &CudaStream) -> u64;
}

/// On drop, makes cudarc record the end of our use of the slice.
struct EndOfUse<'a> {
    slice: &'a mut dyn CudarcSlice,
    own_stream: Arc<CudaStream>,
}

impl Drop for EndOfUse<'_> {
    fn drop(&mut self) {
        self.slice.register_use(&self.own_stream);
    }
}

/// A borrow of a cudarc slice. To cudarc, it looks like work on the slice's own stream.
pub(crate) struct SliceBorrow<'a> {
    /// This field is dropped first, so that the slice's stream waits for our work before cudarc records its
    /// event.
    borrowed: Borrowed,
    end_of_use: EndOfUse<'a>,
    pub address: u64,
}

impl<'a> SliceBorrow<'a> {
    pub fn new(device: &Arc<Device>, slice: &'a mut dyn CudarcSlice) -> Result<SliceBorrow<'a>> {
        let own_stream = slice.own_stream().clone();
        check_context(device, &own_stream)?;
        let stream = Handle::of(own_stream.cu_stream());
        device.check_external(stream)?;
        let address = slice.register_use(&own_stream);
        own_stream.context().check_err().map_err(convert_cudarc_error)?;
        // SAFETY: the stream belongs to the device's context, and `end_of_use` keeps it alive for longer than
        // `borrowed`.
        let borrowed = unsafe { Borrowed::new(device, stream)? };
        Ok(SliceBorrow { borrowed, end_of_use: EndOfUse { slice, own_stream }, address })
    }

    pub fn resource(&self) -> &Arc<Resource> {
        &self.borrowed.resource
    }

    /// Hands the slice back. Fails if its contents come from a launch that panicked, or if cudarc has stored
    /// an error.
    pub fn end(self) -> Result<()> {
        let SliceBorrow { borrowed, end_of_use, .. } = self;
        let (own_stream, outcome) = (end_of_use.own_stream.clone(), borrowed.end());
        drop(end_of_use);
        outcome.and_then(|()| own_stream.context().check_err().map_err(convert_cudarc_error))
    }
}

pub(crate) fn convert_cudarc_error(error: DriverError) -> Error {
    let code = error.0 as u32;
    Error::from_driver(
        ErrorKind::Driver,
        format!("a call of cudarc's failed with {:?} ({code})", error.0),
        code,
    )
}

/// Returns the identity of the device's driver library, and its context. Fails on the simulator.
pub(crate) fn require_gpu(device: &Device) -> Result<(usize, Handle)> {
    match device.driver.context() {
        Some(context) => Ok(context),
        None => refuse!(
            Unsupported,
            "the simulator shares no streams or memory with CUDA libraries; open a GPU with `Cuda::device`"
        ),
    }
}

/// Fails unless `stream` belongs to the device's driver and context. Also returns any error that cudarc has
/// stored.
pub(crate) fn check_context(device: &Device, stream: &CudaStream) -> Result<()> {
    let ((library, context), theirs) = (require_gpu(device)?, stream.context());
    let advice = "open the `Cuda` with `Cuda::from_cudarc`";
    if Api::cudarc_identity() != Some(library) {
        refuse!(InvalidInput, "cudarc has loaded another CUDA driver than this `Cuda`; {advice}");
    }
    if Handle::of(theirs.cu_ctx()) != context {
        let (theirs, ours) = (theirs.ordinal(), device.driver.properties().ordinal);
        refuse!(
            InvalidInput,
            "cudarc's context (device {theirs}) is not this `Cuda`'s (device {ours}); {advice}"
        );
    }
    theirs.bind_to_thread().map_err(convert_cudarc_error)
}
