//! CUB, cuBLAS and a hand-written kernel, on a GPU's stream.

use std::ffi::c_void;

use anyhow::{Result, anyhow};
use pitchstone::interop::raw;
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::{Arrays, Build, Queued};

use crate::cublas::Cublas;
use crate::jobs::{Rival, Vectors};

pub struct Rivals {
    cuda: Cuda,
    stream: *mut c_void,
    /// Each, or why there is none.
    compiled: Result<Queued>,
    pub cublas: Result<Cublas>,
}

impl Rivals {
    /// Unless the GPU `is_real`, it is the stand-in driver's.
    pub fn new(cuda: &Cuda, is_real: bool, with_cub: bool) -> Result<Rivals> {
        let (stream, compute_capability) =
            (raw::stream(&cuda.default_stream())?, cuda.properties().compute_capability);
        let compiled = Queued::load(Build { compute_capability, with_cub, real_runtime: is_real });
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
                compiled.map_or(Ok(()), |compiled| compiled.close())
            })?
        }
    }

    /// The addresses of a job's vectors. They are taken beforehand, since lending costs the host more than a launch.
    pub fn addresses<T: Element, U: Element>(&self, vectors: &mut Vectors<T, U>) -> Result<Arrays> {
        let (Vectors { inputs, out, count }, stream) = (vectors, self.stream);
        // SAFETY: the stream is the vectors' own, and nothing is queued here.
        unsafe {
            let address = |input: &CUDAVector<T>| raw::lend(input, stream, |address| address);
            Ok(Arrays {
                inputs: [address(&inputs[0])?, address(&inputs[inputs.len() - 1])?],
                len: inputs[0].len().try_into()?,
                out: raw::lend_mut(out, stream, |address| address)?,
                kept: raw::lend_mut(count, stream, |address| address)?,
                ..Arrays::default()
            })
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
                Rival::Cuda(algorithm) => {
                    let temp = if temp_bytes == 0 { 0 } else { temp };
                    let calls = calls.map(|arrays| Arrays { temp, temp_bytes, ..arrays });
                    self.compiled.as_ref().map_err(missing)?.queue(algorithm, calls, self.stream)
                }
                Rival::Cublas(_) if temp_bytes == 0 => Ok(0),
                Rival::Cublas(side) => {
                    let cublas = self.cublas.as_ref().map_err(missing)?;
                    calls.try_for_each(|arrays| cublas.multiply(arrays.inputs, arrays.out, side)).map(|()| 0)
                }
            })?
        }
    }
}
