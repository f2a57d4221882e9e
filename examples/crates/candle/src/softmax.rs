//! A Pitchstone kernel as a candle custom op.

use std::ops::Range;
use std::sync::LazyLock;

use candle_core::{CpuStorage, CustomOp1, D, Error, Layout, Result, Shape, Tensor, bail};
use pitchstone::prelude::*;

const THREADS: u32 = 128;

#[kernel]
fn softmax(xs: Pull<f32>, width: usize) -> Push<f32> {
    xs.split_up(width).per_warp(|row| {
        let peak = row.reduce(f32::NEG_INFINITY, |a, b| a.max(b));
        let weights = row.map(|x| (x - peak).exp());
        let total = weights.sum();
        weights.map(|weight| weight / total)
    })
}

/// The softmax of each row along the last dimension, for a contiguous tensor of `f32`.
pub struct Softmax;

/// Returns the range of a tensor's elements in its storage, which other tensors may share, and the width of
/// its rows.
fn rows(layout: &Layout) -> Result<(Range<usize>, usize)> {
    match (layout.contiguous_offsets(), layout.dims().last()) {
        (Some((start, end)), Some(&width)) if width > 0 => Ok((start..end, width)),
        (None, _) => bail!("softmax needs a contiguous tensor; call `contiguous` first"),
        _ => bail!("softmax needs rows of at least one element"),
    }
}

impl CustomOp1 for Softmax {
    fn name(&self) -> &'static str {
        "pitchstone-softmax"
    }

    /// Runs the kernel on the simulator, with its sanitizer, so that the op can be tested without a GPU.
    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        static SIMULATOR: LazyLock<pitchstone::Result<Cuda>> = LazyLock::new(Cuda::simulator);
        let ((range, width), xs) = (rows(layout)?, storage.as_slice::<f32>()?);
        let run = |cuda: Cuda| {
            let xs = cuda.copy_in(&xs[range])?;
            cuda.capture_once((), THREADS, softmax)?.call((&xs, width))?.copy_out()
        };
        let out = SIMULATOR.clone().and_then(run).map_err(Error::wrap)?;
        Ok((CpuStorage::F32(out), layout.shape().clone()))
    }

    /// Runs the kernel directly on candle's memory, ordered with the other work on candle's stream.
    #[cfg(feature = "cuda")]
    fn cuda_fwd(
        &self,
        storage: &candle_core::CudaStorage,
        layout: &Layout,
    ) -> Result<(candle_core::CudaStorage, Shape)> {
        let ((range, width), device) = (rows(layout)?, &storage.device);
        let xs = storage.as_cuda_slice::<f32>()?.slice(range);
        // SAFETY: the kernel writes every element, and after an error the slice is dropped unread.
        let mut out = unsafe { device.alloc::<f32>(xs.len())? };
        let kernel =
            open(device).and_then(|cuda| cuda.capture_once((), THREADS, softmax)).map_err(Error::wrap)?;
        launch!(out <== kernel <> xs <> width).map_err(Error::wrap)?;
        Ok((candle_core::CudaStorage::wrap_cuda_slice(out, device.clone()), layout.shape().clone()))
    }

    fn bwd(&self, _: &Tensor, out: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        let mean = (gradient * out)?.sum_keepdim(D::Minus1)?;
        (out * gradient.broadcast_sub(&mean)?).map(Some)
    }
}

/// Returns the `Cuda` for one of candle's devices. It is opened once, so that its loaded kernels are reused.
#[cfg(feature = "cuda")]
fn open(device: &candle_core::CudaDevice) -> pitchstone::Result<Cuda> {
    use std::collections::hash_map::{Entry, HashMap};
    use std::sync::{Mutex, PoisonError};

    static OPEN: LazyLock<Mutex<HashMap<candle_core::cuda::DeviceId, Cuda>>> = LazyLock::new(Mutex::default);
    match OPEN.lock().unwrap_or_else(PoisonError::into_inner).entry(device.id()) {
        Entry::Occupied(entry) => Ok(entry.get().clone()),
        Entry::Vacant(entry) => Ok(entry.insert(Cuda::from_cudarc(&device.cuda_stream())?).clone()),
    }
}
