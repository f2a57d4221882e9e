//! Runs the baselines (CUB, cuBLAS and a `float4` saxpy) on a GPU's stream.

use std::ffi::c_void;

use anyhow::{Result, anyhow};
use pitchstone::interop::raw;
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::{Arrays, Build, Queued, prepare};

use crate::cublas::Cublas;
use crate::job::{Baseline, Job, Outcome};

/// One copy of a job's inputs and outputs as bytes on the device, for a baseline.
pub struct Buffers {
    inputs: [CUDAVector<u8>; 2],
    outputs: [CUDAVector<u8>; 2],
    count: CUDAVector<usize>,
    lens: [i32; 2],
}

impl Buffers {
    pub fn new(cuda: &Cuda, job: &Job) -> Result<Buffers> {
        let [a, b] = &job.inputs;
        Ok(Buffers {
            inputs: [cuda.copy_in(&a.bytes)?, cuda.copy_in(&b.bytes)?],
            outputs: [cuda.vector(job.output_bytes[0])?, cuda.vector(job.output_bytes[1])?],
            count: cuda.vector(1)?,
            lens: [a.len.try_into()?, b.len.try_into()?],
        })
    }

    pub fn outcome(&self) -> Result<Outcome> {
        Ok(([self.outputs[0].copy_out()?, self.outputs[1].copy_out()?], self.count.copy_out()?[0]))
    }
}

/// The compiled baselines, bound to the default stream of a `Cuda`.
pub struct Baselines {
    cuda: Cuda,
    stream: *mut c_void,
    compiled: Queued,
    /// The cuBLAS handle, or the reason why there is none.
    pub cublas: Result<Cublas>,
}

impl Baselines {
    /// Compiles these functions of `cuda/rivals`. `is_real` is false on the stand-in driver, which needs the
    /// stand-in for CUDA's runtime and cannot run cuBLAS.
    pub fn new(cuda: &Cuda, is_real: bool, functions: &[&str]) -> Result<Baselines> {
        let (stream, compute_capability) =
            (raw::stream(&cuda.default_stream())?, cuda.properties().compute_capability);
        let build = Build { compute_capability, real_runtime: is_real };
        prepare(build, functions);
        let compiled = Queued::new(build);
        let cublas = match is_real {
            // SAFETY: the stream is the `Cuda`'s, which outlives the handle; `lend` makes its context
            // current.
            true => unsafe { raw::lend(&cuda.vector::<u8>(1)?, stream, |_| Cublas::new(stream))? },
            false => Err(anyhow!("it needs NVIDIA's driver")),
        };
        Ok(Baselines { cuda: cuda.clone(), stream, compiled, cublas })
    }

    /// Waits for all work, and unloads the baselines.
    pub fn close(self) -> Result<()> {
        let Baselines { cuda, stream, compiled, cublas } = self;
        let anything = cuda.vector::<u8>(1)?;
        cuda.sync()?;
        // SAFETY: all work has ended, and `lend` makes the context current.
        unsafe {
            raw::lend(&anything, stream, |_| {
                drop(cublas);
                compiled.close()
            })?
        }
    }

    /// Returns the device addresses of a job's vectors. They are taken before the timing starts, since
    /// lending a vector costs the host more than a launch does.
    pub fn addresses(&self, buffers: &mut Buffers) -> Result<Arrays> {
        let (Buffers { inputs: [a, b], outputs: [x, y], count, lens }, stream) = (buffers, self.stream);
        // SAFETY: the stream is the vectors' own, and nothing is queued here.
        unsafe {
            let [a, b, x, y] = [a, b, x, y].map(|vector| raw::lend_mut(vector, stream, |address| address));
            let count = raw::lend_mut(count, stream, |address| address)?;
            Ok(Arrays { inputs: [a?, b?], outputs: [x?, y?], count, lens: *lens })
        }
    }

    /// Queues a baseline once for each of `calls`, and returns the bytes of `temp` that it needs. As in CUB,
    /// an empty `temp` only asks for that size, and queues nothing.
    ///
    /// # Safety
    ///
    /// The addresses must belong to vectors of the types and lengths that the baseline expects. Those vectors
    /// must outlive the work, and be used only on the default stream.
    pub unsafe fn queue(
        &self,
        baseline: Baseline,
        mut calls: impl Iterator<Item = Arrays>,
        temp: &mut CUDAVector<u8>,
    ) -> Result<u64> {
        let (temp_bytes, missing) = (temp.len() as u64, |why| anyhow!("{why:#}"));
        // SAFETY: the caller guarantees the arrays, `lend_mut` makes the context current, and all work is
        // queued on `self.stream`.
        unsafe {
            raw::lend_mut(temp, self.stream, |temp| match baseline {
                Baseline::Cublas(_) | Baseline::CublasHalf(_) if temp_bytes == 0 => Ok(0),
                Baseline::Cublas(side) => {
                    let cublas = self.cublas.as_ref().map_err(missing)?;
                    calls
                        .try_for_each(|arrays| cublas.multiply(arrays.inputs, arrays.outputs[0], side))
                        .map(|()| 0)
                }
                Baseline::CublasHalf(shape) => {
                    let cublas = self.cublas.as_ref().map_err(missing)?;
                    calls
                        .try_for_each(|arrays| {
                            cublas.multiply_halves(arrays.inputs, arrays.outputs[0], shape)
                        })
                        .map(|()| 0)
                }
                _ => {
                    let temp = (if temp_bytes == 0 { 0 } else { temp }, temp_bytes);
                    self.compiled.queue(baseline.function().unwrap_or_default(), calls, temp, self.stream)
                }
            })?
        }
    }
}
