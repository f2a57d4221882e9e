//! CUB, cuBLAS and a hand-written kernel, on a GPU's stream.

use std::ffi::c_void;

use anyhow::{Result, anyhow};
use pitchstone::interop::raw;
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::{Arrays, Build, Queued, prepare};

use crate::cublas::Cublas;
use crate::job::{Job, Outcome, Rival};

/// A job's vectors as bytes, for a rival.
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
            outputs: [cuda.vector(job.room[0])?, cuda.vector(job.room[1])?],
            count: cuda.vector(1)?,
            lens: [a.len.try_into()?, b.len.try_into()?],
        })
    }

    pub fn outcome(&self) -> Result<Outcome> {
        Ok(([self.outputs[0].copy_out()?, self.outputs[1].copy_out()?], self.count.copy_out()?[0]))
    }
}

pub struct Rivals {
    cuda: Cuda,
    stream: *mut c_void,
    compiled: Queued,
    /// It, or why there is none.
    pub cublas: Result<Cublas>,
}

impl Rivals {
    /// Compiles these functions of `cuda/rivals`. Unless the GPU `is_real`, it is the stand-in driver's.
    pub fn new(cuda: &Cuda, is_real: bool, functions: &[&str]) -> Result<Rivals> {
        let (stream, compute_capability) =
            (raw::stream(&cuda.default_stream())?, cuda.properties().compute_capability);
        let build = Build { compute_capability, real_runtime: is_real };
        prepare(build, functions);
        let compiled = Queued::new(build);
        let cublas = match is_real {
            // SAFETY: the stream is the `Cuda`'s, which outlives the handle; `lend` makes its context current.
            true => unsafe { raw::lend(&cuda.vector::<u8>(1)?, stream, |_| Cublas::new(stream))? },
            false => Err(anyhow!("it needs NVIDIA's driver")),
        };
        Ok(Rivals { cuda: cuda.clone(), stream, compiled, cublas })
    }

    pub fn close(self) -> Result<()> {
        let Rivals { cuda, stream, compiled, cublas } = self;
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

    /// The addresses of a job's vectors. They are taken beforehand, since lending costs the host more than a launch.
    pub fn addresses(&self, buffers: &mut Buffers) -> Result<Arrays> {
        let (Buffers { inputs: [a, b], outputs: [x, y], count, lens }, stream) = (buffers, self.stream);
        // SAFETY: the stream is the vectors' own, and nothing is queued here.
        unsafe {
            let [a, b, x, y] = [a, b, x, y].map(|vector| raw::lend_mut(vector, stream, |address| address));
            let count = raw::lend_mut(count, stream, |address| address)?;
            Ok(Arrays { inputs: [a?, b?], outputs: [x?, y?], count, lens: *lens })
        }
    }

    /// Queues a rival once for each of `calls`, and gives how many bytes of `temp` it needs. It queues nothing while `temp`
    /// is empty.
    ///
    /// # Safety
    ///
    /// The addresses must be those of vectors that suit the rival, and that stay alive, and on the default stream.
    pub unsafe fn queue(
        &self,
        rival: Rival,
        mut calls: impl Iterator<Item = Arrays>,
        temp: &mut CUDAVector<u8>,
    ) -> Result<u64> {
        let (temp_bytes, missing) = (temp.len() as u64, |why| anyhow!("{why:#}"));
        // SAFETY: the caller vouches for the arrays, `lend_mut` makes the context current, and all is queued on the stream.
        unsafe {
            raw::lend_mut(temp, self.stream, |temp| match rival {
                Rival::Cublas(_) | Rival::CublasHalf(_) if temp_bytes == 0 => Ok(0),
                Rival::Cublas(side) => {
                    let cublas = self.cublas.as_ref().map_err(missing)?;
                    calls
                        .try_for_each(|arrays| cublas.multiply(arrays.inputs, arrays.outputs[0], side))
                        .map(|()| 0)
                }
                Rival::CublasHalf(shape) => {
                    let cublas = self.cublas.as_ref().map_err(missing)?;
                    calls
                        .try_for_each(|arrays| {
                            cublas.multiply_halves(arrays.inputs, arrays.outputs[0], shape)
                        })
                        .map(|()| 0)
                }
                _ => {
                    let temp = (if temp_bytes == 0 { 0 } else { temp }, temp_bytes);
                    self.compiled.queue(rival.function().unwrap_or_default(), calls, temp, self.stream)
                }
            })?
        }
    }
}
