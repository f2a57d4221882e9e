//! A CUDA driver that does nothing, so that a benchmark measures only its caller. `main.rs` builds it with
//! rustc.
//!
//! It returns made-up handles and addresses, and counts launches, fills, waits and live allocations. It is
//! not thread-safe.

#![allow(non_snake_case, missing_docs)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[unsafe(no_mangle)]
pub static VERSION: AtomicU64 = AtomicU64::new(13000);
#[unsafe(no_mangle)]
pub static WAITS: AtomicU64 = AtomicU64::new(0);
#[unsafe(no_mangle)]
pub static LIVE: AtomicU64 = AtomicU64::new(0);
#[unsafe(no_mangle)]
pub static LAUNCHES: AtomicU64 = AtomicU64::new(0);
#[unsafe(no_mangle)]
pub static FILLS: AtomicU64 = AtomicU64::new(0);

/// Adds to a counter without a locked instruction, which would cost as much as the launch that is being
/// measured.
fn add(counter: &AtomicU64, change: i64) {
    counter.store(counter.load(Relaxed).wrapping_add_signed(change), Relaxed);
}

/// Defines driver functions that return success. Each declares only the leading parameters that it uses,
/// which C's calling conventions allow.
macro_rules! define {
    ($($($name:ident)+ => $params:tt $body:block)*) => {$($(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name $params -> u32 {
            $body
            0
        }
    )+)*};
}

define! {
    cuInit cuDevicePrimaryCtxRelease_v2 cuCtxSetCurrent cuDeviceGetName cuMemHostRegister_v2 cuMemHostUnregister
    cuMemHostGetDevicePointer_v2 cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoDAsync_v2 cuMemcpyPeerAsync
    cuStreamDestroy_v2 cuStreamWaitEvent cuEventDestroy_v2
    cuEventRecord cuEventQuery cuEventElapsedTime_v2 cuModuleUnload cuFuncSetAttribute cuMemPoolDestroy
    cuMemPoolGetAttribute cuMemPoolSetAttribute cuMemPoolSetAccess cuMemPoolTrimTo cuMemAdvise_v2
    cuMemPrefetchAsync_v2 => () {}

    cuMemsetD8Async cuMemsetD16Async cuMemsetD32Async => () { add(&FILLS, 1) }
    cuLaunchKernel => () { add(&LAUNCHES, 1) }
    cuStreamSynchronize cuEventSynchronize cuCtxSynchronize => () { add(&WAITS, 1) }
    cuMemFreeAsync => () { add(&LIVE, -1) }
    cuMemFree_v2 => () { add(&LIVE, -1); add(&WAITS, 1) }

    cuMemAlloc_v2 cuMemAllocManaged cuMemAllocAsync cuMemAllocFromPoolAsync => (address: &mut u64) {
        *address = 1 << 40;
        add(&LIVE, 1)
    }
    cuDevicePrimaryCtxRetain cuCtxGetCurrent cuStreamCreate cuEventCreate cuModuleLoadData cuModuleGetFunction
    cuMemPoolCreate => (handle: &mut usize) { *handle = 16 }

    cuDriverGetVersion => (version: &mut i32) { *version = VERSION.load(Relaxed) as i32 }
    cuDeviceGetCount => (count: &mut i32) { *count = 1 }
    cuStreamIsCapturing => (_stream: usize, status: &mut u32) { *status = 0 }
    cuDeviceGet => (device: &mut i32) { *device = 0 }
    cuDeviceTotalMem_v2 cuMemGetInfo_v2 => (bytes: &mut usize) { *bytes = 80 << 30 }
    cuFuncGetAttribute => (value: &mut i32) { *value = 1024 }
    cuDeviceGetAttribute => (value: &mut i32, attribute: u32) {
        // Compute capability 9.0, not integrated, and NUMA node 0. Every other attribute is "yes" or huge.
        *value = match attribute {
            75 => 9,
            18 | 76 | 134 => 0,
            _ => i32::MAX,
        }
    }
}
