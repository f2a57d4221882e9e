//! The hooks through which the runtime in `cuda/runtime.cpp` reaches the simulator.

use std::ffi::{CStr, c_char};
use std::time::Instant;

use anyhow::{Context, Error, Result};
use pitchstone_simulator::{Dim3, Function, Grid, LaunchOptions, Memory, device, launch};

use crate::compile;
use crate::simulated::{Launch, Loaded, Run};

/// The simulated device, during one call of an algorithm.
pub struct Device<'a> {
    pub cub: &'a Loaded,
    pub memory: &'a Memory,
    pub options: &'a LaunchOptions,
    pub run: Run,
    /// The first error. CUB sees only an error code.
    pub error: Option<Error>,
}

#[repr(C)]
struct Kernel {
    registers: u32,
    shared_bytes: u32,
    local_bytes: u32,
    max_threads: u32,
}

#[repr(C)]
pub struct Hooks<'d, 'a> {
    device: &'d mut Device<'a>,
    describe: unsafe extern "C" fn(&mut Device, *const c_char, *mut Kernel) -> bool,
    launch: unsafe extern "C" fn(&mut Device, *const c_char, &Dim3, &Dim3, u32, *const *const u8) -> bool,
    memset: extern "C" fn(&mut Device, u64, u8, u64) -> bool,
    copy: extern "C" fn(&mut Device, u64, u64, u64) -> bool,
    download: unsafe extern "C" fn(&mut Device, *mut u8, u64, usize) -> bool,
    occupancy: extern "C" fn(u32, u32, u32) -> u32,
    limits: [u32; 4],
}

impl<'a> Device<'a> {
    pub fn hooks(&mut self) -> Hooks<'_, 'a> {
        let limits = [
            device::MULTIPROCESSORS,
            device::MAX_GRID_DIM[0],
            device::SHARED_BYTES_PER_BLOCK,
            device::SHARED_BYTES_PER_BLOCK_OPT_IN,
        ];
        Hooks { device: self, describe, launch: launch_kernel, memset, copy, download, occupancy, limits }
    }

    fn attempt(&mut self, act: impl FnOnce(&mut Self) -> Result<()>) -> bool {
        act(self).map_err(|error| self.error.get_or_insert(error)).is_ok()
    }

    /// Returns a kernel and its register count. `name` must be a C string.
    unsafe fn kernel(&self, name: *const c_char) -> Result<(Function, u32)> {
        // SAFETY: the caller guarantees that `name` is a C string.
        let name = unsafe { CStr::from_ptr(name) }.to_str()?;
        let registers =
            compile::registers(&self.cub.log, name).context("ptxas did not report on a kernel")?;
        Ok((self.cub.module.function(name)?, registers))
    }
}

unsafe extern "C" fn describe(device: &mut Device, name: *const c_char, to: *mut Kernel) -> bool {
    device.attempt(|device| {
        // SAFETY: the runtime passes a name that nvcc registered, and room for the answer.
        unsafe {
            let (function, registers) = device.kernel(name)?;
            let (shared_bytes, local_bytes) = (function.static_shared_bytes(), function.local_bytes());
            to.write(Kernel { registers, shared_bytes, local_bytes, max_threads: function.max_threads() });
        }
        Ok(())
    })
}

unsafe extern "C" fn launch_kernel(
    device: &mut Device,
    name: *const c_char,
    &blocks: &Dim3,
    &threads: &Dim3,
    dynamic_shared_bytes: u32,
    arguments: *const *const u8,
) -> bool {
    device.attempt(|device| {
        // SAFETY: the runtime passes a name that nvcc registered.
        let (function, registers) = unsafe { device.kernel(name) }?;
        let mut params = vec![0; function.param_bytes() as usize];
        for (index, param) in function.params().iter().enumerate() {
            let to = &mut params[param.offset as usize..][..param.size as usize];
            // SAFETY: nvcc's stub passes the address of each of the kernel's parameters.
            unsafe { to.as_mut_ptr().copy_from_nonoverlapping(*arguments.add(index), to.len()) };
        }
        let (grid, start) = (Grid { blocks, threads, dynamic_shared_bytes }, Instant::now());
        let counters = launch(device.memory, &function, grid, &params, device.options)?.total;
        device.run.simulating += start.elapsed();
        let spill_bytes =
            compile::spill_bytes(&device.cub.log, function.name()).context("ptxas told of no spills")?;
        device.run.launches.push(Launch {
            kernel: function.name().into(),
            grid,
            registers,
            spill_bytes,
            counters,
        });
        Ok(())
    })
}

extern "C" fn memset(device: &mut Device, to: u64, byte: u8, bytes: u64) -> bool {
    device.run.memsets += 1;
    bytes == 0 || device.attempt(|device| Ok(device.memory.fill(to, &[byte], bytes)?))
}

extern "C" fn copy(device: &mut Device, to: u64, from: u64, bytes: u64) -> bool {
    bytes == 0 || device.attempt(|device| Ok(device.memory.copy(to, from, bytes)?))
}

unsafe extern "C" fn download(device: &mut Device, to: *mut u8, from: u64, bytes: usize) -> bool {
    // SAFETY: CUB passes that many bytes of its own.
    let to = unsafe { std::slice::from_raw_parts_mut(to, bytes) };
    device.attempt(|device| Ok(device.memory.read(from, to)?))
}

extern "C" fn occupancy(threads: u32, registers: u32, shared_bytes: u32) -> u32 {
    device::blocks_per_multiprocessor(threads, registers, shared_bytes)
}
