//! The rivals on a stream of a CUDA driver's.

use std::ffi::{CString, c_char, c_void};

use anyhow::{Context, Result, ensure};
use libloading::Library;

use crate::{Algorithm, Build, Entry, compile};

/// The device addresses that an algorithm works on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arrays {
    /// Its input, and for saxpy the second input.
    pub inputs: [u64; 2],
    /// How many elements each has.
    pub len: i32,
    /// Its result.
    pub out: u64,
    /// An `i32` that receives how many elements were selected.
    pub kept: u64,
    /// Its scratch memory.
    pub temp: u64,
    /// The size of that.
    pub temp_bytes: u64,
}

/// The rivals, compiled for a device and loaded.
pub struct Queued {
    library: Library,
    /// The stand-in driver's path, unless the runtime is NVIDIA's.
    stand_in: Option<CString>,
}

impl Queued {
    /// Compiles them with nvcc, unless an earlier run has, and loads them.
    pub fn load(build: Build) -> Result<Queued> {
        let stand_in = match build.real_runtime {
            true => None,
            false => Some(CString::new(std::env::var("PITCHSTONE_DRIVER").context("no driver is named")?)?),
        };
        // SAFETY: the library is built from `cuda/`, and on loading only registers its kernels.
        Ok(Queued { library: unsafe { Library::new(compile::library(build)?.0)? }, stand_in })
    }

    /// Queues an algorithm on `stream`, once for each of `calls`. One whose `temp` is zero queues nothing. Either way it
    /// gives how many bytes of scratch memory the last needs.
    ///
    /// # Safety
    ///
    /// The stream's context must be current. The arrays must suit the algorithm, and outlive its work.
    pub unsafe fn queue(
        &self,
        algorithm: Algorithm,
        mut calls: impl Iterator<Item = Arrays>,
        stream: *mut c_void,
    ) -> Result<u64> {
        let name = algorithm.name();
        // SAFETY: both functions are declared so in `cuda/`, and the caller answers for the arguments.
        unsafe {
            if let Some(path) = &self.stand_in {
                type UseDriver = unsafe extern "C" fn(*const c_char, *mut c_void) -> bool;
                let attached = self.library.get::<UseDriver>("stand_in_use_driver")?(path.as_ptr(), stream);
                ensure!(attached, "the stand-in runtime could not use the driver");
            }
            let entry = self.library.get::<Entry>(&*format!("run_{name}"))?;
            calls.try_fold(0, |_, Arrays { inputs: [xs, ys], len, out, kept, temp, mut temp_bytes }| {
                let code = entry(temp, &mut temp_bytes, xs, ys, out, kept, len, stream);
                ensure!(code == 0, "the rival's {name} failed with CUDA error {code}");
                Ok(temp_bytes)
            })
        }
    }

    /// Frees what it holds of the device.
    ///
    /// # Safety
    ///
    /// Its work must have ended, and its context must be current.
    pub unsafe fn close(self) -> Result<()> {
        if self.stand_in.is_some() {
            // SAFETY: it is declared so in `cuda/`.
            let left =
                unsafe { self.library.get::<unsafe extern "C" fn() -> bool>("stand_in_leave_driver")?() };
            ensure!(left, "the driver refused to unload the rivals");
        }
        // NVIDIA's runtime tears itself down at exit, and must still be there.
        std::mem::forget(self.library);
        Ok(())
    }
}
