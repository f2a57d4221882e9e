//! The rivals on a stream of a CUDA driver's.

use std::cell::RefCell;
use std::collections::hash_map::{Entry as Slot, HashMap};
use std::ffi::{CString, c_char, c_void};

use anyhow::{Context, Result, ensure};
use libloading::Library;

use crate::{Arrays, Build, Entry, compile};

/// The rivals for a device. Each is compiled with nvcc when it is first needed, unless an earlier process has done that.
pub struct Queued {
    build: Build,
    units: RefCell<HashMap<&'static str, &'static Library>>,
}

impl Queued {
    /// None is loaded yet.
    pub fn new(build: Build) -> Queued {
        Queued { build, units: RefCell::default() }
    }

    /// The library of a rival. It is never unloaded, since NVIDIA's runtime tears itself down at exit.
    pub fn load(&self, rival: &str) -> Result<&'static Library> {
        Ok(match self.units.borrow_mut().entry(compile::unit_of(rival)?) {
            Slot::Occupied(loaded) => loaded.get(),
            Slot::Vacant(place) => {
                // SAFETY: the library is built from `cuda/`, and on loading only registers its kernels.
                let library = unsafe { Library::new(compile::library(self.build, place.key())?.0)? };
                place.insert(Box::leak(Box::new(library)))
            }
        })
    }

    /// Queues a rival on `stream`, once for each of `calls`, with the scratch memory at `temp`. If that address is zero it queues
    /// nothing. Either way it gives how many bytes of scratch memory are needed.
    ///
    /// # Safety
    ///
    /// The stream's context must be current. The arrays must suit the rival, and outlive its work.
    pub unsafe fn queue(
        &self,
        rival: &str,
        mut calls: impl Iterator<Item = Arrays>,
        (temp, temp_bytes): (u64, u64),
        stream: *mut c_void,
    ) -> Result<u64> {
        let library = self.load(rival)?;
        // SAFETY: both functions are declared so in `cuda/`, and the caller answers for the arguments.
        unsafe {
            if !self.build.real_runtime {
                type UseDriver = unsafe extern "C" fn(*const c_char, *mut c_void) -> bool;
                let path = CString::new(std::env::var("PITCHSTONE_DRIVER").context("no driver is named")?)?;
                let attached = library.get::<UseDriver>("stand_in_use_driver")?(path.as_ptr(), stream);
                ensure!(attached, "the stand-in runtime could not use the driver");
            }
            let entry = library.get::<Entry>(&*format!("run_{rival}"))?;
            calls.try_fold(0, |_, arrays| {
                let mut bytes = temp_bytes;
                let code = entry(temp, &mut bytes, &arrays, stream);
                ensure!(code == 0, "the rival {rival} failed with CUDA error {code}");
                Ok(bytes)
            })
        }
    }

    /// Frees what it holds of the device.
    ///
    /// # Safety
    ///
    /// Its work must have ended, and its context must be current.
    pub unsafe fn close(self) -> Result<()> {
        for library in self.units.into_inner().into_values().filter(|_| !self.build.real_runtime) {
            // SAFETY: it is declared so in `cuda/`.
            let left = unsafe { library.get::<unsafe extern "C" fn() -> bool>("stand_in_leave_driver")?() };
            ensure!(left, "the driver refused to unload the rivals");
        }
        Ok(())
    }
}
