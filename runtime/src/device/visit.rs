//! Using memory that belongs to cudarc, in order with cudarc's own work.

use std::sync::Arc;

use cudarc::driver::{CudaStream, DriverError};

use super::{Borrowed, Device, Resource};
use crate::driver::Handle;
use crate::driver::cuda::Api;
use crate::error::refuse;
use crate::{Error, ErrorKind, Result};

/// One of cudarc's own types. Anybody may implement its `DevicePtr`, so that trait proves nothing.
pub(crate) trait Slice {
    fn len(&self) -> usize;

    fn home(&self) -> &Arc<CudaStream>;

    /// Has cudarc order and note a use on `stream`, and gives the address.
    fn touch(&mut self, stream: &CudaStream) -> u64;
}

/// Notes the end of our use with cudarc when it is dropped.
struct Touch<'a> {
    slice: &'a mut dyn Slice,
    home: Arc<CudaStream>,
}

impl Drop for Touch<'_> {
    fn drop(&mut self) {
        self.slice.touch(&self.home);
    }
}

/// Our use of a cudarc slice, which to cudarc is work on the slice's own stream.
pub(crate) struct Visit<'a> {
    /// It comes first, so that the stream follows our work before cudarc records its event.
    borrowed: Borrowed,
    touch: Touch<'a>,
    pub address: u64,
}

impl<'a> Visit<'a> {
    pub fn new(device: &Arc<Device>, slice: &'a mut dyn Slice) -> Result<Visit<'a>> {
        let home = slice.home().clone();
        check_context(device, &home)?;
        let stream = Handle::of(home.cu_stream());
        device.check_guest(stream)?;
        let address = slice.touch(&home);
        home.context().check_err().map_err(convert)?;
        // SAFETY: the stream is of that context, and `touch` holds it for longer.
        let borrowed = unsafe { Borrowed::new(device, stream)? };
        Ok(Visit { borrowed, touch: Touch { slice, home }, address })
    }

    pub fn resource(&self) -> &Arc<Resource> {
        &self.borrowed.resource
    }

    pub fn end(self) -> Result<()> {
        let Visit { borrowed, touch, .. } = self;
        let (home, outcome) = (touch.home.clone(), borrowed.end());
        drop(touch);
        outcome.and_then(|()| home.context().check_err().map_err(convert))
    }
}

pub(crate) fn convert(error: DriverError) -> Error {
    let code = error.0 as u32;
    Error::from_driver(
        ErrorKind::Driver,
        format!("a call of cudarc's failed with {:?} ({code})", error.0),
        code,
    )
}

/// Names the device's library and its context.
pub(crate) fn gpu(device: &Device) -> Result<(usize, Handle)> {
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
    let ((library, context), theirs) = (gpu(device)?, stream.context());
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
    theirs.bind_to_thread().map_err(convert)
}
