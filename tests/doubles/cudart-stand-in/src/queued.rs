//! Runs the baselines on a stream of a CUDA driver.

use std::cell::RefCell;
use std::collections::hash_map::{Entry as Slot, HashMap};
use std::ffi::{CString, c_char, c_void};

use anyhow::{Context, Result, ensure};
use libloading::Library;

use crate::{Arrays, Build, Entry, compile};

/// The baselines for one device. Each is compiled with nvcc on first use, unless an earlier process has
/// cached it.
pub struct Queued {
    build: Build,
    units: RefCell<HashMap<&'static str, &'static Library>>,
}

impl Queued {
    /// Creates the set, with no baseline loaded yet.
    pub fn new(build: Build) -> Queued {
        Queued { build, units: RefCell::default() }
    }

    /// Returns the library that holds a baseline. It is never unloaded, since NVIDIA's runtime tears itself
    /// down at exit.
    pub fn load(&self, baseline: &str) -> Result<&'static Library> {
        Ok(match self.units.borrow_mut().entry(compile::unit_of(baseline)?) {
            Slot::Occupied(loaded) => loaded.get(),
            Slot::Vacant(place) => {
                // SAFETY: the library is built from `cuda/`, and on loading only registers its kernels.
                let library = unsafe { Library::new(compile::library(self.build, place.key())?.0)? };
                place.insert(Box::leak(Box::new(library)))
            }
        })
    }

    /// Queues a baseline on `stream` once for each of `calls`, with temporary storage at `temp`, and returns
    /// how many bytes of that it needs. If `temp` is zero, nothing is queued.
    ///
    /// # Safety
    ///
    /// The stream's context must be current. The arrays must suit the baseline, and outlive its work.
    pub unsafe fn queue(
        &self,
        baseline: &str,
        mut calls: impl Iterator<Item = Arrays>,
        (temp, temp_bytes): (u64, u64),
        stream: *mut c_void,
    ) -> Result<u64> {
        let library = self.load(baseline)?;
        // SAFETY: both functions have these signatures in `cuda/`, and the caller guarantees the arguments.
        unsafe {
            if !self.build.real_runtime {
                type UseDriver = unsafe extern "C" fn(*const c_char, *mut c_void) -> bool;
                let path = CString::new(std::env::var("PITCHSTONE_DRIVER").context("no driver is named")?)?;
                let attached = library.get::<UseDriver>("stand_in_use_driver")?(path.as_ptr(), stream);
                ensure!(attached, "the stand-in runtime could not use the driver");
            }
            let entry = library.get::<Entry>(&*format!("run_{baseline}"))?;
            calls.try_fold(0, |_, arrays| {
                let mut bytes = temp_bytes;
                let code = entry(temp, &mut bytes, &arrays, stream);
                ensure!(code == 0, "the baseline {baseline} failed with CUDA error {code}");
                Ok(bytes)
            })
        }
    }

    /// Unloads the baselines' modules from the driver.
    ///
    /// # Safety
    ///
    /// All queued work must have finished, and its context must be current.
    pub unsafe fn close(self) -> Result<()> {
        for library in self.units.into_inner().into_values().filter(|_| !self.build.real_runtime) {
            // SAFETY: the function has this signature in `cuda/over_driver.cpp`.
            let left = unsafe { library.get::<unsafe extern "C" fn() -> bool>("stand_in_leave_driver")?() };
            ensure!(left, "the driver refused to unload the baselines");
        }
        Ok(())
    }
}
