//! The driver's entry points, and the structures whose layout differs between versions of cudarc's bindings.
//!
//! We declare these ourselves for two reasons. cudarc's `CUresult` is a closed enum, so a new code from a
//! newer driver would be undefined behaviour; each function here returns a plain `u32`. And cudarc's wrappers
//! panic on a missing symbol.

#![expect(non_snake_case, reason = "the fields are the driver's symbols")]

use std::ffi::{c_char, c_void};

use cudarc::driver::sys;
use libloading::Library;

use crate::driver::Handle;
use crate::types::Location;

/// `CUmemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MemLocation {
    kind: u32,
    id: i32,
}

impl From<Option<Location>> for MemLocation {
    fn from(location: Option<Location>) -> MemLocation {
        let (kind, id) = match location {
            None => (0, 0),
            Some(Location::Device(ordinal)) => (1, ordinal as i32),
            Some(Location::Host) => (2, 0),
            Some(Location::HostNuma(node)) => (3, node as i32),
        };
        MemLocation { kind, id }
    }
}

/// `CUmemPoolProps`.
#[repr(C)]
pub struct PoolProps {
    pub allocation_type: u32,
    pub handle_types: u32,
    pub location: MemLocation,
    /// Security attributes, `maxSize`, `usage` and the reserved bytes, which are all zero.
    pub rest: [u64; 9],
}

const _: () = assert!(size_of::<PoolProps>() == 88);

/// `CUmemAccessDesc`.
#[repr(C)]
pub struct AccessDesc {
    pub location: MemLocation,
    pub flags: u32,
}

/// Declares a struct of function pointers for each group of entry points. A group resolves completely or not
/// at all. `a | b` resolves `a`, or else the older symbol `b`.
macro_rules! groups {
    ($($(#[$doc:meta])* $group:ident { $($name:ident $(| $older:ident)? ($($param:ty),*);)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $group {
            $(pub $name: unsafe extern "system" fn($($param),*) -> u32,)*
        }

        impl $group {
            /// Resolves every entry point of the group, or returns the names that `library` lacks.
            pub fn resolve(library: &'static Library) -> Result<$group, Vec<&'static str>> {
                $(
                    let $name = [stringify!($name) $(, stringify!($older))?].into_iter().find_map(|name| {
                        // SAFETY: the type is the one that the library's header declares, and the library
                        // stays open.
                        let symbol = unsafe { library.get(name) };
                        symbol.ok().map(|symbol| *symbol)
                    });
                )*
                let found = [$((stringify!($name), $name.is_some())),*];
                let whole = || Some($group { $($name: $name?,)* });
                whole().ok_or_else(|| found.iter().filter(|(_, found)| !found).map(|(name, _)| *name).collect())
            }
        }
        )*};
}
pub(crate) use groups;

groups! {
    /// Resolved and called before the rest, so that the toolkit's stub is recognised by its error code.
    Start {
        cuInit(u32);
    }

    /// The entry points that every usable driver must have.
    Required {
        cuDriverGetVersion(*mut i32);
        cuDeviceGetCount(*mut i32);
        cuDeviceGet(*mut i32, i32);
        cuDeviceGetName(*mut c_char, i32, i32);
        cuDeviceGetAttribute(*mut i32, u32, i32);
        cuDeviceTotalMem_v2(*mut usize, i32);
        cuDevicePrimaryCtxRetain(*mut Handle, i32);
        cuDevicePrimaryCtxRelease_v2 | cuDevicePrimaryCtxRelease(i32);
        cuCtxGetCurrent(*mut Handle);
        cuCtxSetCurrent(Handle);
        cuMemGetInfo_v2(*mut usize, *mut usize);
        cuMemAlloc_v2(*mut u64, usize);
        cuMemAllocManaged(*mut u64, usize, u32);
        cuMemFree_v2(u64);
        cuMemHostRegister_v2(*mut c_void, usize, u32);
        cuMemHostUnregister(*mut c_void);
        cuMemHostGetDevicePointer_v2(*mut u64, *mut c_void, u32);
        cuMemcpyHtoDAsync_v2(u64, *const c_void, usize, Handle);
        cuMemcpyDtoHAsync_v2(*mut c_void, u64, usize, Handle);
        cuMemcpyDtoDAsync_v2(u64, u64, usize, Handle);
        cuMemcpyPeerAsync(u64, Handle, u64, Handle, usize, Handle);
        cuMemsetD8Async(u64, u8, usize, Handle);
        cuMemsetD16Async(u64, u16, usize, Handle);
        cuMemsetD32Async(u64, u32, usize, Handle);
        cuStreamCreate(*mut Handle, u32);
        cuStreamDestroy_v2(Handle);
        cuStreamSynchronize(Handle);
        cuStreamIsCapturing(Handle, *mut u32);
        cuStreamWaitEvent(Handle, Handle, u32);
        cuEventCreate(*mut Handle, u32);
        cuEventDestroy_v2(Handle);
        cuEventRecord(Handle, Handle);
        cuEventSynchronize(Handle);
        cuEventQuery(Handle);
        cuEventElapsedTime_v2 | cuEventElapsedTime(*mut f32, Handle, Handle);
        cuModuleLoadData(*mut Handle, *const c_void);
        cuModuleUnload(Handle);
        cuModuleGetFunction(*mut Handle, Handle, *const c_char);
        cuFuncGetAttribute(*mut i32, u32, Handle);
        cuFuncSetAttribute(Handle, u32, i32);
        cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut *mut c_void, *mut *mut c_void);
    }

    /// The names and descriptions of error codes.
    Text {
        cuGetErrorName(u32, *mut *const c_char);
        cuGetErrorString(u32, *mut *const c_char);
    }

    /// Memory pools, since CUDA 11.2. Managed and host pools use the same entry points, with newer arguments.
    Pools {
        cuMemPoolCreate(*mut Handle, *const PoolProps);
        cuMemPoolDestroy(Handle);
        cuMemPoolGetAttribute(Handle, u32, *mut u64);
        cuMemPoolSetAttribute(Handle, u32, *mut u64);
        cuMemPoolSetAccess(Handle, *const AccessDesc, usize);
        cuMemPoolTrimTo(Handle, usize);
        cuMemAllocFromPoolAsync(*mut u64, usize, Handle, Handle);
        cuMemFreeAsync(u64, Handle);
    }

    /// Advice and prefetches that take a `CUmemLocation`, since CUDA 12.2.
    LocationAdvice {
        cuMemAdvise_v2(u64, usize, u32, MemLocation);
        cuMemPrefetchAsync_v2(u64, usize, MemLocation, u32, Handle);
    }

    /// The older advice and prefetches, which take a device's number, or -1 for the host.
    DeviceAdvice {
        cuMemAdvise(u64, usize, u32, i32);
        cuMemPrefetchAsync(u64, usize, i32, Handle);
    }

    /// The sizes of a kernel's parameters, since CUDA 12.4.
    Parameters {
        cuFuncGetParamInfo(Handle, usize, *mut usize, *mut usize);
    }

    /// A module's `__device__` and `__constant__` variables.
    Variables {
        cuModuleGetGlobal_v2(*mut u64, *mut usize, Handle, *const c_char);
    }

    /// The 2D memset.
    RowFills {
        cuMemsetD2D32Async(u64, usize, u32, usize, usize, Handle);
    }

    /// Host functions that run in stream order.
    HostFunctions {
        cuLaunchHostFunc(Handle, extern "system" fn(*mut c_void), *mut c_void);
    }

    /// Graphs and stream capture, since CUDA 11.4.
    Graphs {
        cuStreamBeginCapture_v2(Handle, u32);
        cuStreamEndCapture(Handle, *mut Handle);
        cuGraphInstantiateWithFlags(*mut Handle, Handle, u64);
        cuGraphLaunch(Handle, Handle);
        cuGraphDestroy(Handle);
        cuGraphExecDestroy(Handle);
    }

    /// CUDA arrays, and the texture and surface objects that read and write them.
    Textures {
        cuArray3DCreate_v2(*mut Handle, *const sys::CUDA_ARRAY3D_DESCRIPTOR);
        cuArrayDestroy(Handle);
        cuMemcpy2DAsync_v2(*const sys::CUDA_MEMCPY2D, Handle);
        cuTexObjectCreate(*mut u64, *const sys::CUDA_RESOURCE_DESC, *const sys::CUDA_TEXTURE_DESC, *const c_void);
        cuTexObjectDestroy(u64);
        cuSurfObjectCreate(*mut u64, *const sys::CUDA_RESOURCE_DESC);
        cuSurfObjectDestroy(u64);
    }
}
