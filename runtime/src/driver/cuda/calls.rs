//! [`Driver`] for a GPU: each method is one or two calls of CUDA's driver API.
//!
//! The `SAFETY` comments here say only what is particular to their call. For every call, the entry point has
//! the type that cuda.h declares, handles came from this driver, and pointers to locals outlive the call.

use std::ffi::{CString, c_void};

use pitchstone_codegen::toolchain::Compiled;
use smallvec::SmallVec;

use super::symbols::{AccessDesc, PoolProps};
use super::{Gpu, Owner, arrays, call, library};
use crate::Result;
use crate::driver::{
    ArrayShape, Code, Driver, Gate, Handle, INLINE_WORDS, Launch, Object, PoolAttribute, Transfer, lacks,
};
use crate::error::refuse;
use crate::properties::{Capabilities, Properties};
use crate::types::{Advice, Location, PoolKind, Sampler};

/// Calls an entry point whose first parameter is an out-pointer, and returns that value. `$zero` initialises
/// it.
macro_rules! fetch {
    ($zero:expr, $checker:expr, $group:expr => $name:ident($($argument:expr),*)) => {{
        let mut value = $zero;
        call!($checker, $group => $name(&mut value $(, $argument)*)).map(|()| value)
    }};
}

const NULL: Handle = Handle(0);
const INVALID_VALUE: u32 = 1;
const NOT_FOUND: u32 = 500;
const NOT_READY: u32 = 600;

/// Ignores `CUDA_ERROR_NOT_SUPPORTED`, for calls that are only hints.
fn hint(outcome: Result<()>) -> Result<()> {
    outcome.or_else(
        |error| if error.driver_code() == Some(library::NOT_SUPPORTED) { Ok(()) } else { Err(error) },
    )
}

/// Returns the major version of the CUDA toolkit that wrote `ptx`. CUDA 12 writes PTX 8, and CUDA 13 writes
/// PTX 9.
fn written_by(ptx: &str) -> Option<u32> {
    let version = ptx.lines().find_map(|line| line.trim_start().strip_prefix(".version"))?;
    version.trim_start().split('.').next()?.parse::<u32>().ok()?.checked_add(4)
}

fn pointer(host: u64) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(host as usize)
}

/// Converts a location to the device number that the entry points from before CUDA 12.2 take.
fn device_number(location: Location) -> Result<i32> {
    match location {
        Location::Device(ordinal) => Ok(ordinal as i32),
        Location::Host => Ok(-1),
        Location::HostNuma(_) => Err(lacks("advice that names a NUMA node")),
    }
}

impl Driver for Gpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn nearest_nodes(&self) -> &[Option<u32>] {
        &self.nearest_nodes
    }

    fn context(&self) -> Option<(usize, Handle)> {
        Some((self.api.identity, self.context))
    }

    fn bind(&self) -> Result<()> {
        if let Some(error) = self.sticky.get() {
            return Err(error.clone());
        }
        // SAFETY: the context is retained while `self` lives.
        unsafe {
            if fetch!(NULL, self, self.api.required => cuCtxGetCurrent())? != self.context {
                call!(self, self.api.required => cuCtxSetCurrent(self.context))?;
            }
        }
        Ok(())
    }

    fn keep_context(&self) {
        if let Owner::Primary(retained) = &self.owner {
            retained.keep();
        }
    }

    fn free_memory(&self) -> Result<u64> {
        // SAFETY: it writes two sizes.
        unsafe { fetch!(0, self, self.api.required => cuMemGetInfo_v2(&mut 0)).map(|free| free as u64) }
    }

    unsafe fn release(&self, object: Object) -> Result<()> {
        let api = &self.api.required;
        // SAFETY: the caller guarantees that the object is live and unused.
        unsafe {
            match object {
                Object::Memory(address) => call!(self, api => cuMemFree_v2(address)),
                Object::Registration(host) => call!(self, api => cuMemHostUnregister(pointer(host))),
                Object::Pool(pool) => call!(self, self.pools()? => cuMemPoolDestroy(pool)),
                Object::Stream(stream) => call!(self, api => cuStreamDestroy_v2(stream)),
                Object::Event(event) => call!(self, api => cuEventDestroy_v2(event)),
                Object::Module(module) => call!(self, api => cuModuleUnload(module)),
                Object::Graph(graph) => call!(self, self.graphs()? => cuGraphDestroy(graph)),
                Object::Executable(graph) => call!(self, self.graphs()? => cuGraphExecDestroy(graph)),
                Object::Array(array) => call!(self, self.textures()? => cuArrayDestroy(array)),
                Object::Texture(texture) => call!(self, self.textures()? => cuTexObjectDestroy(texture)),
                Object::Surface(surface) => call!(self, self.textures()? => cuSurfObjectDestroy(surface)),
            }
        }
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        // SAFETY: it writes one address.
        unsafe { fetch!(0, self, self.api.required => cuMemAlloc_v2(bytes)) }
    }

    fn allocate_managed(&self, bytes: usize) -> Result<u64> {
        const ATTACH_GLOBAL: u32 = 1;
        // SAFETY: it writes one address.
        unsafe { fetch!(0, self, self.api.required => cuMemAllocManaged(bytes, ATTACH_GLOBAL)) }
    }

    unsafe fn register(&self, host: u64, bytes: usize) -> Result<()> {
        const PORTABLE_AND_MAPPED: u32 = 1 | 2;
        // SAFETY: the caller keeps the range mapped.
        unsafe {
            call!(self, self.api.required => cuMemHostRegister_v2(pointer(host), bytes, PORTABLE_AND_MAPPED))
        }
    }

    fn device_address(&self, host: u64) -> Result<u64> {
        // SAFETY: it writes one address, and only looks the pointer up.
        unsafe { fetch!(0, self, self.api.required => cuMemHostGetDevicePointer_v2(pointer(host), 0)) }
    }

    fn advise(&self, address: u64, bytes: usize, advice: Advice) -> Result<()> {
        // The driver validates the location even for advice that ignores it.
        let (code, location) = match advice {
            Advice::ReadMostly => (1, Location::Host),
            Advice::UnsetReadMostly => (2, Location::Host),
            Advice::PreferredLocation(location) => (3, location),
            Advice::UnsetPreferredLocation => (4, Location::Host),
            Advice::AccessedBy(location) => (5, location),
            Advice::UnsetAccessedBy(location) => (6, location),
        };
        // SAFETY: advice changes no contents.
        hint(unsafe {
            match (&self.api.location_advice, &self.api.device_advice) {
                (Some(api), _) => {
                    call!(self, api => cuMemAdvise_v2(address, bytes, code, Some(location).into()))
                }
                (_, Some(api)) => {
                    call!(self, api => cuMemAdvise(address, bytes, code, device_number(location)?))
                }
                _ => Err(lacks("advice on managed memory")),
            }
        })
    }

    fn prefetch(&self, address: u64, bytes: usize, to: Location, stream: Handle) -> Result<()> {
        // SAFETY: a prefetch changes no contents.
        hint(unsafe {
            match (&self.api.location_advice, &self.api.device_advice) {
                (Some(api), _) => {
                    call!(self, api => cuMemPrefetchAsync_v2(address, bytes, Some(to).into(), 0, stream))
                }
                (_, Some(api)) => {
                    call!(self, api => cuMemPrefetchAsync(address, bytes, device_number(to)?, stream))
                }
                _ => Err(lacks("prefetching of managed memory")),
            }
        })
    }

    fn create_pool(&self, kind: PoolKind, location: Option<Location>) -> Result<Handle> {
        // CUDA's allocation type for device memory is "pinned" too.
        let allocation_type = if kind == PoolKind::Managed { 2 } else { 1 };
        let props = PoolProps { allocation_type, handle_types: 0, location: location.into(), rest: [0; _] };
        // SAFETY: it writes one handle.
        unsafe { fetch!(NULL, self, self.pools()? => cuMemPoolCreate(&props)) }
    }

    fn grant_access(&self, pool: Handle) -> Result<()> {
        const READ_WRITE: u32 = 3;
        let location = Some(Location::Device(self.properties.ordinal)).into();
        // SAFETY: it reads one descriptor.
        unsafe {
            call!(self, self.pools()? => cuMemPoolSetAccess(pool, &AccessDesc { location, flags: READ_WRITE }, 1))
        }
    }

    fn pool_attribute(&self, pool: Handle, attribute: PoolAttribute) -> Result<u64> {
        let mut value = 0;
        // SAFETY: each `PoolAttribute` is a `u64`.
        unsafe { call!(self, self.pools()? => cuMemPoolGetAttribute(pool, attribute as u32, &mut value))? };
        Ok(value)
    }

    fn set_release_threshold(&self, pool: Handle, mut bytes: u64) -> Result<()> {
        const RELEASE_THRESHOLD: u32 = 4;
        // SAFETY: that attribute is a `u64`.
        unsafe { call!(self, self.pools()? => cuMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &mut bytes)) }
    }

    fn trim_pool(&self, pool: Handle, keep: usize) -> Result<()> {
        // SAFETY: it releases only memory that no allocation holds.
        unsafe { call!(self, self.pools()? => cuMemPoolTrimTo(pool, keep)) }
    }

    fn allocate_async(&self, pool: Handle, bytes: usize, stream: Handle) -> Result<u64> {
        // SAFETY: it writes one address.
        unsafe { fetch!(0, self, self.pools()? => cuMemAllocFromPoolAsync(bytes, pool, stream)) }
    }

    unsafe fn free_async(&self, address: u64, stream: Handle) -> Result<()> {
        // SAFETY: the caller has ordered the stream after every use.
        unsafe { call!(self, self.pools()? => cuMemFreeAsync(address, stream)) }
    }

    fn create_stream(&self) -> Result<Handle> {
        const NON_BLOCKING: u32 = 1;
        // SAFETY: it writes one handle.
        unsafe { fetch!(NULL, self, self.api.required => cuStreamCreate(NON_BLOCKING)) }
    }

    fn sync_stream(&self, stream: Handle) -> Result<()> {
        // SAFETY: it only waits.
        unsafe { call!(self, self.api.required => cuStreamSynchronize(stream)) }
    }

    fn is_capturing(&self, stream: Handle) -> Result<bool> {
        let mut status = 0;
        // SAFETY: it writes one integer.
        unsafe { call!(self, self.api.required => cuStreamIsCapturing(stream, &mut status))? };
        Ok(status != 0)
    }

    fn create_event(&self, timed: bool) -> Result<Handle> {
        const DISABLE_TIMING: u32 = 2;
        // SAFETY: it writes one handle.
        unsafe {
            fetch!(NULL, self, self.api.required => cuEventCreate(if timed { 0 } else { DISABLE_TIMING }))
        }
    }

    fn record_event(&self, event: Handle, stream: Handle) -> Result<()> {
        // SAFETY: it touches no memory of ours.
        unsafe { call!(self, self.api.required => cuEventRecord(event, stream)) }
    }

    fn wait_event(&self, stream: Handle, event: Handle) -> Result<()> {
        // SAFETY: it touches no memory of ours.
        unsafe { call!(self, self.api.required => cuStreamWaitEvent(stream, event, 0)) }
    }

    fn sync_event(&self, event: Handle) -> Result<()> {
        // SAFETY: it only waits.
        unsafe { call!(self, self.api.required => cuEventSynchronize(event)) }
    }

    fn query_event(&self, event: Handle) -> Result<bool> {
        // SAFETY: it touches no memory of ours.
        match unsafe { (self.api.required.cuEventQuery)(event) } {
            NOT_READY => Ok(false),
            code => self.check("cuEventQuery", code).map(|()| true),
        }
    }

    fn elapsed(&self, start: Handle, end: Handle) -> Result<f32> {
        // SAFETY: it writes one float.
        unsafe { fetch!(0.0, self, self.api.required => cuEventElapsedTime_v2(start, end)) }
    }

    fn close_gate(&self, stream: Handle) -> Result<Option<Gate>> {
        let Some(api) = &self.api.host_functions else { return Ok(None) };
        // SAFETY: the driver calls the function once or not at all, and the function makes no call to CUDA.
        let gate =
            Gate::new(|wait, data| unsafe { call!(self, api => cuLaunchHostFunc(stream, wait, data)) });
        gate.map(Some).or_else(|error| hint(Err(error)).map(|()| None))
    }

    fn fills_rows(&self) -> bool {
        self.api.row_fills.is_some()
    }

    unsafe fn transfer(&self, transfer: Transfer, stream: Handle) -> Result<()> {
        let api = &self.api.required;
        // SAFETY: the caller keeps source and destination valid.
        unsafe {
            match transfer {
                Transfer::Upload { to, from, bytes } => {
                    call!(self, api => cuMemcpyHtoDAsync_v2(to, pointer(from), bytes, stream))
                }
                Transfer::Download { to, from, bytes } => {
                    call!(self, api => cuMemcpyDtoHAsync_v2(pointer(to), from, bytes, stream))
                }
                Transfer::Copy { to, from, bytes } => {
                    call!(self, api => cuMemcpyDtoDAsync_v2(to, from, bytes, stream))
                }
                Transfer::Peer { to, from, bytes, context } => {
                    call!(self, api => cuMemcpyPeerAsync(to, self.context, from, context, bytes, stream))
                }
                Transfer::Set { to, value, width, count } => match width {
                    1 => call!(self, api => cuMemsetD8Async(to, value as u8, count, stream)),
                    2 => call!(self, api => cuMemsetD16Async(to, value as u16, count, stream)),
                    _ => call!(self, api => cuMemsetD32Async(to, value, count, stream)),
                },
                Transfer::SetRows { to, value, count, rows, pitch } => {
                    let api = self.api.row_fills.ok_or_else(|| lacks("fills of rows"))?;
                    call!(self, api => cuMemsetD2D32Async(to, pitch, value, count, rows, stream))
                }
                Transfer::ToArray { array, from: host, shape }
                | Transfer::FromArray { array, to: host, shape } => {
                    let copy = arrays::copy(array, host, shape, matches!(transfer, Transfer::ToArray { .. }));
                    call!(self, self.textures()? => cuMemcpy2DAsync_v2(&copy, stream))
                }
            }
        }
    }

    fn load_module(&self, code: Code<'_>) -> Result<Handle> {
        let Some(Compiled { image, ptx, .. }) = code.compiled else {
            refuse!(Compiler, "a GPU can only run what a compiler has made")
        };
        // PTX must end in a NUL, and a binary image must be aligned.
        let mut padded = vec![0u64; image.len() / 8 + 1];
        bytemuck::cast_slice_mut(&mut padded)[..image.len()].copy_from_slice(image);
        // SAFETY: the image is a compiler's complete output, or the caller of an unsafe loading function
        // guaranteed it. The driver copies it.
        let module =
            unsafe { fetch!(NULL, self, self.api.required => cuModuleLoadData(padded.as_ptr().cast())) };
        // Drivers reject code from a newer toolkit with several error codes, none of which names a version.
        module.map_err(|error| match (error.driver_code(), written_by(ptx), self.api.version) {
            (Some(200 | 209 | 218 | 222), Some(built), (major, minor)) if built > major => error.context(format!(
                "it was compiled with CUDA {built}, and the driver is of CUDA {major}.{minor}. Update the driver, or \
                 compile with CUDA {major}, which `pitchstone setup` installs for this driver. The driver said"
            )),
            _ => error,
        })
    }

    fn function(&self, module: Handle, symbol: &str) -> Result<Handle> {
        let Ok(symbol) = CString::new(symbol) else {
            refuse!(InvalidInput, "{symbol:?} is not a kernel's name")
        };
        // SAFETY: it reads a C string, and writes one handle.
        unsafe { fetch!(NULL, self, self.api.required => cuModuleGetFunction(module, symbol.as_ptr())) }
    }

    fn variable(&self, module: Handle, symbol: &str) -> Result<Option<(u64, usize)>> {
        let api = self.api.variables.ok_or_else(|| lacks("access to variables"))?;
        let (Ok(symbol), mut address, mut bytes) = (CString::new(symbol), 0, 0) else { return Ok(None) };
        // SAFETY: it reads a C string, and writes an address and a size.
        match unsafe { (api.cuModuleGetGlobal_v2)(&mut address, &mut bytes, module, symbol.as_ptr()) } {
            NOT_FOUND => Ok(None),
            code => self.check("cuModuleGetGlobal_v2", code).map(|()| Some((address, bytes))),
        }
    }

    fn max_threads(&self, function: Handle) -> Result<u32> {
        const MAX_THREADS_PER_BLOCK: u32 = 0;
        // SAFETY: it writes one integer.
        unsafe { fetch!(0, self, self.api.required => cuFuncGetAttribute(MAX_THREADS_PER_BLOCK, function)) }
            .map(|threads| threads as u32)
    }

    fn parameter_sizes(&self, function: Handle) -> Result<Option<Vec<u32>>> {
        let Some(api) = &self.api.parameters else { return Ok(None) };
        let (mut sizes, mut offset, mut size) = (Vec::new(), 0, 0);
        loop {
            // SAFETY: it writes two sizes.
            match unsafe { (api.cuFuncGetParamInfo)(function, sizes.len(), &mut offset, &mut size) } {
                // The driver has no call for the number of parameters, so ask until the index is invalid.
                INVALID_VALUE => return Ok(Some(sizes)),
                code => self.check("cuFuncGetParamInfo", code)?,
            }
            sizes.push(size as u32);
        }
    }

    fn allow_dynamic_shared(&self, function: Handle, bytes: u32) -> Result<()> {
        const MAX_DYNAMIC_SHARED: u32 = 8;
        // SAFETY: it touches no memory of ours.
        unsafe {
            call!(self, self.api.required => cuFuncSetAttribute(function, MAX_DYNAMIC_SHARED, bytes as i32))
        }
    }

    unsafe fn launch(&self, launch: &Launch<'_>, stream: Handle) -> Result<()> {
        const FEW: usize = 16;
        let pointer = |start: usize| launch.words.as_ptr().wrapping_add(start).cast_mut().cast::<c_void>();
        // Building a short array of fixed length takes a few instructions. Pointers past the last word are
        // harmless, because the driver reads only as many as the kernel has parameters.
        let mut few: [_; FEW] = std::array::from_fn(pointer);
        let mut many: SmallVec<[_; INLINE_WORDS]>;
        let params = match launch.starts {
            [] if launch.words.len() <= FEW => &mut few[..],
            starts => {
                many = SmallVec::new();
                many.extend((0..launch.words.len()).filter(|_| starts.is_empty()).map(pointer));
                many.extend(starts.iter().copied().map(pointer));
                &mut many
            }
        };
        let (grid, extra) = (launch.grid, std::ptr::null_mut());
        let ([blocks_y, blocks_z], [threads_y, threads_z]) = (grid.blocks_yz, grid.threads_yz);
        // SAFETY: the caller guarantees the words. CUDA's hosts are little-endian, so a pointer to a word is
        // a pointer to its low bytes. The driver only reads them, and does so before it returns.
        unsafe {
            call!(self, self.api.required => cuLaunchKernel(
                grid.function, grid.blocks, blocks_y, blocks_z, grid.threads, threads_y, threads_z,
                grid.dynamic_shared_bytes, stream, params.as_mut_ptr(), extra
            ))
        }
    }

    fn begin_capture(&self, stream: Handle) -> Result<()> {
        // In thread-local mode, other threads may keep allocating during the capture.
        const THREAD_LOCAL: u32 = 1;
        // SAFETY: it touches no memory of ours.
        unsafe { call!(self, self.graphs()? => cuStreamBeginCapture_v2(stream, THREAD_LOCAL)) }
    }

    fn end_capture(&self, stream: Handle) -> Result<Handle> {
        let mut graph = NULL;
        // SAFETY: it writes one handle.
        unsafe { call!(self, self.graphs()? => cuStreamEndCapture(stream, &mut graph))? };
        Ok(graph)
    }

    fn instantiate(&self, graph: Handle) -> Result<Handle> {
        // SAFETY: it writes one handle.
        unsafe { fetch!(NULL, self, self.graphs()? => cuGraphInstantiateWithFlags(graph, 0)) }
    }

    unsafe fn launch_graph(&self, executable: Handle, stream: Handle) -> Result<()> {
        // SAFETY: the caller guarantees the requirements of every step.
        unsafe { call!(self, self.graphs()? => cuGraphLaunch(executable, stream)) }
    }

    fn create_array(&self, shape: ArrayShape) -> Result<Handle> {
        // SAFETY: it reads one descriptor, and writes one handle.
        unsafe { fetch!(NULL, self, self.textures()? => cuArray3DCreate_v2(&arrays::descriptor(shape)?)) }
    }

    fn create_texture(&self, array: Handle, sampler: &Sampler) -> Result<u64> {
        let (resource, sampling) = (arrays::resource(array), arrays::sampling(sampler));
        // SAFETY: it reads two descriptors, and writes one handle. The view is optional.
        unsafe {
            fetch!(0, self, self.textures()? => cuTexObjectCreate(&resource, &sampling, std::ptr::null()))
        }
    }

    fn create_surface(&self, array: Handle) -> Result<u64> {
        // SAFETY: it reads one descriptor, and writes one handle.
        unsafe { fetch!(0, self, self.textures()? => cuSurfObjectCreate(&arrays::resource(array))) }
    }
}
