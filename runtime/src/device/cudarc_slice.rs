//! Using memory that belongs to cudarc, in order with cudarc's own work.

use std::sync::Arc;

use cudarc::driver::{CudaStream, DriverError};

use super::{Borrowed, Device, Resource};
use crate::driver::Handle;
use crate::driver::cuda::Api;
use crate::error::refuse;
use crate::{Error, ErrorKind, Result};

/// One of cudarc's own types. Anybody may implement its `DevicePtr`, so that trait proves nothing.
pub(crate) trait CudarcSlice {
    fn len(&self) -> usize;

    fn own_stream(&self) -> &Arc<CudaStream>;

    /// Has cudarc order and note a use on `stream`, and gives the address.
    fn register_use(&mut self, stream: &CudaStream) -> u64;
}

/// Notes the end of our use with cudarc when it is dropped.
struct EndOfUse<'a> {
    slice: &'a mut dyn CudarcSlice,
    own_stream: Arc<CudaStream>,
}

impl Drop for EndOfUse<'_> {
    fn drop(&mut self) {
        self.slice.register_use(&self.own_stream);
    }
}

/// Our use of a cudarc slice, which to cudarc is work on the slice's own stream.
pub(crate) struct SliceBorrow<'a> {
    /// It comes first, so that the stream follows our work before cudarc records its event.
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
        // SAFETY: the stream is of that context, and `touch` holds it for longer.
        let borrowed = unsafe { Borrowed::new(device, stream)? };
        Ok(SliceBorrow { borrowed, end_of_use: EndOfUse { slice, own_stream }, address })
    }

    pub fn resource(&self) -> &Arc<Resource> {
        &self.borrowed.resource
    }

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

/// Names the device's library and its context.
pub(crate) fn require_gpu(device: &Device) -> Result<(usize, Handle)> {
    match device.driver.context() {
        Some(context) => Ok(context),
        None => refuse!(
            Unsupported,
            "the simulator shares no streams or memory with CUDA libraries; open a GPU with `Cuda::device`"
        ),
    }
}

/// Refuses a stream that is not of the device's context, and takes any error that cudarc has stored.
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
