//! Shares cust's buffers and streams with Pitchstone, through raw handles.

use cust::context::Context;
use cust::device::Device;
use cust::memory::{AsyncCopyDestination, DeviceBuffer, DevicePointer, DeviceSlice};
use cust::stream::StreamFlags;
use pitchstone::interop::raw;
use pitchstone::prelude::*;

#[kernel]
fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| a * x + y).push()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    cust::init(cust::CudaFlags::empty())?;
    let context = Context::new(Device::get_device(0)?)?;
    let theirs = cust::stream::Stream::new(StreamFlags::NON_BLOCKING, None)?;
    let stream = theirs.as_inner().cast();

    // cust and Pitchstone both use the device's primary context.
    let cuda = Cuda::device(0)?;
    assert_eq!(raw::context(&cuda)?, context.as_raw().cast());
    let saxpy = cuda.capture(256, saxpy)?;

    let (source, mut xs) =
        (DeviceBuffer::from_slice(&[1.0f32, 2.0])?, DeviceBuffer::from_slice(&[0.0f32; 2])?);
    let mut out = DeviceBuffer::from_slice(&[0.0f32; 2])?;
    // Those uploads ran on stream 0, and `theirs` does not wait for that stream.
    cust::context::CurrentContext::synchronize()?;
    let mut ys = cuda.filled(2, 10.0f32)?;

    // SAFETY: all of cust's work is on `theirs`, and its buffers are dropped only after that stream has been
    // waited for.
    unsafe {
        // cust writes `xs`, and our kernel reads it and writes `out`.
        xs.async_copy_from(&source, &theirs)?;
        raw::borrow(&cuda, xs.as_device_ptr().as_raw(), xs.len(), stream, |xs| {
            raw::borrow_mut(
                &cuda,
                out.as_device_ptr().as_raw(),
                out.len(),
                stream,
                |mut out| launch!(out <== saxpy <> 2.0 <> xs <> ys),
            )
        })?;

        // cust copies `out` into our vector.
        raw::lend_mut(&mut ys, stream, |address| {
            DeviceSlice::from_raw_parts(DevicePointer::<f32>::from_raw(address), 2)
                .async_copy_from(&out, &theirs)
        })??;

        // Our kernel runs on cust's stream, and cust copies the result.
        let sums = raw::share_stream(&cuda, stream)?.run(|| saxpy.call((1.0, &ys, &ys)))?;
        raw::lend(&sums, stream, |address| {
            out.async_copy_from(&DeviceSlice::from_raw_parts(DevicePointer::from_raw(address), 2), &theirs)
        })??;
    }
    assert_eq!(ys.copy_out()?, [12.0, 14.0]);
    theirs.synchronize()?;
    println!("{:?}", out.as_host_vec()?);
    assert_eq!(out.as_host_vec()?, [24.0, 28.0]);
    Ok(())
}
