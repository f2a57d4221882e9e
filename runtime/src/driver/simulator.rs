//! The simulator as a [`Driver`].
//!
//! Every call runs synchronously on the calling thread, so streams and events are only handles, and waits
//! return at once.

mod kernels;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::{ptr, slice};

pub(crate) use kernels::{Checks, Counted};
pub use kernels::{Launched, Module, with_schedule};
use pitchstone_codegen::ir::Type;
use pitchstone_simulator::{self as sim, device};

use super::{ArrayShape, Code, Driver, Handle, Launch, Object, PoolAttribute, Transfer};
use crate::error::refuse;
use crate::properties::{Capabilities, Properties, SharedMemConfig};
use crate::types::{AddressMode, Advice, FilterMode, Location, PoolKind, PoolStats, Sampler};
use crate::{Error, ErrorKind, Result};

pub(crate) struct Simulator {
    memory: sim::Memory,
    properties: Properties,
    checks: Checks,
    objects: Mutex<Objects>,
}

/// The simulator's equivalents of the driver's objects, by handle.
#[derive(Default)]
struct Objects {
    handles: usize,
    pools: HashMap<Handle, Pool>,
    /// The pool and the size of each pooled allocation.
    pooled: HashMap<u64, (Handle, u64)>,
    events: HashMap<Handle, Instant>,
    /// A module holds one kernel, so the two share a handle.
    modules: HashMap<Handle, Arc<Module>>,
    arrays: HashMap<Handle, sim::Image>,
    /// The launches since `start_counting`. `None` when not counting.
    counted: Option<Counted>,
}

/// The statistics of a simulated pool. No memory is really pooled: each allocation is separate, so that the
/// simulator detects an overrun.
struct Pool {
    kind: PoolKind,
    threshold: u64,
    stats: PoolStats,
}

impl Objects {
    fn handle(&mut self) -> Handle {
        self.handles += 1;
        Handle(self.handles)
    }

    fn pool(&mut self, pool: Handle) -> &mut Pool {
        self.pools.get_mut(&pool).expect("a pool outlives its uses")
    }
}

fn convert(error: sim::Error) -> Error {
    let kind = match error {
        sim::Error::OutOfMemory { .. } => ErrorKind::OutOfMemory,
        sim::Error::Fault(_) => ErrorKind::Panic,
        _ => ErrorKind::Driver,
    };
    Error::new(kind, error.to_string())
}

/// Returns the properties of the simulated device.
pub(crate) fn properties() -> Properties {
    Properties {
        ordinal: 0,
        name: device::NAME.into(),
        compute_capability: device::COMPUTE_CAPABILITY,
        driver_version: (13, 0),
        total_memory: device::MEMORY_BYTES,
        multiprocessors: device::MULTIPROCESSORS,
        warp_size: device::WARP_SIZE,
        max_threads_per_block: device::MAX_THREADS_PER_BLOCK,
        max_threads_per_multiprocessor: device::MAX_THREADS_PER_MULTIPROCESSOR,
        max_blocks: device::MAX_GRID_DIM[0],
        registers_per_block: device::REGISTERS_PER_MULTIPROCESSOR,
        l2_cache_size: device::L2_BYTES,
        max_texture: device::MAX_TEXTURE_2D.into(),
        numa_node: Some(0),
        is_integrated: false,
        shared: SharedMemConfig::new(
            device::SHARED_BYTES_PER_BLOCK_OPT_IN,
            device::SHARED_BYTES_PER_MULTIPROCESSOR,
        ),
    }
}

impl Simulator {
    pub fn new(checks: Checks) -> Simulator {
        Simulator { memory: sim::Memory::new(), properties: properties(), checks, objects: Mutex::default() }
    }

    fn objects(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn image(&self, array: Handle) -> sim::Image {
        self.objects().arrays[&array]
    }

    fn module(&self, module: Handle) -> Arc<Module> {
        self.objects().modules[&module].clone()
    }
}

impl Driver for Simulator {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            pools: true,
            managed_pools: true,
            host_pools: true,
            host_numa_pools: true,
            managed_memory: true,
            concurrent_managed_access: true,
            location_advice: true,
            numa_advice: true,
            graphs: false,
            textures: true,
        }
    }

    fn nearest_nodes(&self) -> &[Option<u32>] {
        slice::from_ref(&self.properties.numa_node)
    }

    fn context(&self) -> Option<(usize, Handle)> {
        None
    }

    fn bind(&self) -> Result<()> {
        Ok(())
    }

    fn free_memory(&self) -> Result<u64> {
        let objects = self.objects();
        let managed = objects.pools.values().filter(|pool| pool.kind == PoolKind::Managed);
        let used = self.memory.used() + managed.map(|pool| pool.stats.used).sum::<u64>();
        Ok(self.memory.capacity().saturating_sub(used))
    }

    unsafe fn release(&self, object: Object) -> Result<()> {
        match object {
            Object::Memory(address) | Object::Registration(address) => self.memory.free(address),
            Object::Texture(texture) => self.memory.destroy_texture(texture),
            Object::Surface(surface) => self.memory.destroy_surface(surface),
            Object::Array(array) => {
                let image = self.objects().arrays.remove(&array);
                image.map_or(Ok(()), |image| self.memory.free(image.address))
            }
            Object::Pool(handle) | Object::Event(handle) | Object::Module(handle) => {
                // No two objects share a handle.
                let mut objects = self.objects();
                objects.pools.remove(&handle);
                objects.events.remove(&handle);
                objects.modules.remove(&handle);
                Ok(())
            }
            Object::Stream(_) | Object::Graph(_) | Object::Executable(_) => Ok(()),
        }
        .map_err(convert)
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        self.memory.allocate(bytes as u64).map_err(convert)
    }

    fn allocate_managed(&self, bytes: usize) -> Result<u64> {
        self.memory.allocate_host(bytes as u64).map_err(convert)
    }

    unsafe fn register(&self, host: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller keeps the range mapped, and lets the host access it only while no work uses it.
        unsafe { self.memory.register(ptr::with_exposed_provenance_mut(host as usize), bytes) }
            .map(drop)
            .map_err(convert)
    }

    fn device_address(&self, host: u64) -> Result<u64> {
        Ok(host)
    }

    /// Does nothing, because the simulator has a single memory.
    fn advise(&self, _: u64, _: usize, _: Advice) -> Result<()> {
        Ok(())
    }

    fn prefetch(&self, _: u64, _: usize, _: Location, _: Handle) -> Result<()> {
        Ok(())
    }

    fn create_pool(&self, kind: PoolKind, _: Option<Location>) -> Result<Handle> {
        let mut objects = self.objects();
        let handle = objects.handle();
        objects.pools.insert(handle, Pool { kind, threshold: 0, stats: PoolStats::default() });
        Ok(handle)
    }

    fn grant_access(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    fn pool_attribute(&self, pool: Handle, attribute: PoolAttribute) -> Result<u64> {
        let mut objects = self.objects();
        let pool = objects.pool(pool);
        Ok(match attribute {
            PoolAttribute::Reserved => pool.stats.reserved,
            PoolAttribute::PeakReserved => pool.stats.peak_reserved,
            PoolAttribute::Used => pool.stats.used,
            PoolAttribute::PeakUsed => pool.stats.peak_used,
        })
    }

    fn set_release_threshold(&self, pool: Handle, bytes: u64) -> Result<()> {
        self.objects().pool(pool).threshold = bytes;
        Ok(())
    }

    fn trim_pool(&self, pool: Handle, keep: usize) -> Result<()> {
        let mut objects = self.objects();
        let stats = &mut objects.pool(pool).stats;
        stats.reserved = stats.reserved.min(keep as u64).max(stats.used);
        Ok(())
    }

    fn allocate_async(&self, pool: Handle, bytes: usize, _: Handle) -> Result<u64> {
        let mut objects = self.objects();
        let state = objects.pool(pool);
        let address = if state.kind == PoolKind::Device {
            self.allocate(bytes)?
        } else {
            self.allocate_managed(bytes)?
        };
        state.stats.used += bytes as u64;
        state.stats.reserved = state.stats.reserved.max(state.stats.used);
        state.stats.raise_peaks();
        objects.pooled.insert(address, (pool, bytes as u64));
        Ok(address)
    }

    unsafe fn free_async(&self, address: u64, _: Handle) -> Result<()> {
        let mut objects = self.objects();
        if let Some((pool, bytes)) = objects.pooled.remove(&address) {
            objects.pool(pool).stats.used -= bytes;
        }
        self.memory.free(address).map_err(convert)
    }

    fn create_stream(&self) -> Result<Handle> {
        Ok(self.objects().handle())
    }

    fn sync_stream(&self, _: Handle) -> Result<()> {
        for Pool { threshold, stats, .. } in self.objects().pools.values_mut() {
            stats.reserved = stats.reserved.min(*threshold).max(stats.used);
        }
        Ok(())
    }

    fn create_event(&self, _: bool) -> Result<Handle> {
        Ok(self.objects().handle())
    }

    fn record_event(&self, event: Handle, _: Handle) -> Result<()> {
        self.objects().events.insert(event, Instant::now());
        Ok(())
    }

    fn wait_event(&self, _: Handle, _: Handle) -> Result<()> {
        Ok(())
    }

    fn sync_event(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    fn query_event(&self, _: Handle) -> Result<bool> {
        Ok(true)
    }

    /// Returns how long the simulation took, which says nothing about a GPU.
    fn elapsed(&self, start: Handle, end: Handle) -> Result<f32> {
        let events = &self.objects().events;
        Ok(events[&end].saturating_duration_since(events[&start]).as_secs_f32() * 1e3)
    }

    unsafe fn transfer(&self, transfer: Transfer, _: Handle) -> Result<()> {
        let host = |address: u64| ptr::with_exposed_provenance_mut::<u8>(address as usize);
        // SAFETY: the caller keeps the host memory valid, and free of conflicting use.
        let upload =
            |to, from, bytes| self.memory.write(to, unsafe { slice::from_raw_parts(host(from), bytes) });
        // SAFETY: the caller keeps the host memory valid, and free of conflicting use. The target may be
        // uninitialised, so it is zeroed before a slice refers to it.
        let download = |to, from, bytes| unsafe {
            host(to).write_bytes(0, bytes);
            self.memory.read(from, slice::from_raw_parts_mut(host(to), bytes))
        };
        // Pinned memory is copied inside the simulator. It may hold uninitialised padding, and the simulator
        // tracks which of its bytes have been written.
        let is_known = |address| self.memory.allocation(address).is_some();
        match transfer {
            Transfer::Upload { to, from, bytes } if !is_known(from) => upload(to, from, bytes),
            Transfer::Download { to, from, bytes } if !is_known(to) => download(to, from, bytes),
            Transfer::Upload { to, from, bytes }
            | Transfer::Download { to, from, bytes }
            | Transfer::Copy { to, from, bytes }
            | Transfer::Peer { to, from, bytes, .. } => self.memory.copy(to, from, bytes as u64),
            Transfer::Set { to, value, width, count } => {
                self.memory.fill(to, &value.to_le_bytes()[..width], count as u64)
            }
            Transfer::SetRows { .. } => return Err(super::lacks("fills of rows")),
            Transfer::ToArray { array, from, shape } => {
                upload(self.image(array).address, from, shape.bytes())
            }
            Transfer::FromArray { array, to, shape } => {
                download(to, self.image(array).address, shape.bytes())
            }
        }
        .map_err(convert)
    }

    fn load_module(&self, code: Code<'_>) -> Result<Handle> {
        let module = Module::load(code, self.checks)?;
        let mut objects = self.objects();
        let handle = objects.handle();
        objects.modules.insert(handle, Arc::new(module));
        Ok(handle)
    }

    fn function(&self, module: Handle, _: &str) -> Result<Handle> {
        Ok(module)
    }

    fn variable(&self, module: Handle, symbol: &str) -> Result<Option<(u64, usize)>> {
        match self.module(module).function.variable(&self.memory, symbol) {
            Err(sim::Error::NotFound(_)) => Ok(None),
            found => found.map(|it| Some((it.address, it.bytes as usize))).map_err(convert),
        }
    }

    fn max_threads(&self, function: Handle) -> Result<u32> {
        Ok(self.module(function).function.max_threads())
    }

    fn parameter_sizes(&self, function: Handle) -> Result<Option<Vec<u32>>> {
        Ok(Some(self.module(function).function.params().iter().map(|param| param.size).collect()))
    }

    fn allow_dynamic_shared(&self, _: Handle, _: u32) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(&self, launch: &Launch<'_>, _: Handle) -> Result<()> {
        let (module, count) = (self.module(launch.grid.function), self.objects().counted.is_some());
        let profile = module.launch(&self.memory, launch, self.checks, count)?;
        print!("{}", profile.printed);
        if let Some(Counted(launches)) = &mut self.objects().counted {
            launches.push(Launched {
                module,
                blocks: launch.grid.blocks_yz.into_iter().fold(launch.grid.blocks, u32::saturating_mul),
                threads: launch.grid.threads_yz.into_iter().fold(launch.grid.threads, u32::saturating_mul),
                dynamic_shared_bytes: launch.grid.dynamic_shared_bytes,
                profile,
            });
        }
        Ok(())
    }

    fn start_counting(&self) -> bool {
        self.objects().counted = Some(Counted::default());
        true
    }

    fn stop_counting(&self) -> Counted {
        self.objects().counted.take().unwrap_or_default()
    }

    fn create_array(&self, shape: ArrayShape) -> Result<Handle> {
        let format = match shape.channel {
            Type::U8 => sim::Format::U8,
            Type::U16 => sim::Format::U16,
            Type::U32 => sim::Format::U32,
            Type::I8 => sim::Format::I8,
            Type::I16 => sim::Format::I16,
            Type::I32 => sim::Format::I32,
            Type::F16 => sim::Format::F16,
            Type::F32 => sim::Format::F32,
            other => refuse!(Unsupported, "a texture's channels cannot be {other:?}"),
        };
        let ArrayShape { channels, width, height, .. } = shape;
        let address = self.allocate(shape.bytes())?;
        let image = sim::Image { address, format, channels, width, height, pitch: shape.row_bytes() as u64 };
        let mut objects = self.objects();
        let handle = objects.handle();
        objects.arrays.insert(handle, image);
        Ok(handle)
    }

    fn create_texture(&self, array: Handle, sampler: &Sampler) -> Result<u64> {
        let mode = match sampler.address_mode {
            AddressMode::Clamp => sim::AddressMode::Clamp,
            AddressMode::Border => sim::AddressMode::Border,
            AddressMode::Wrap => sim::AddressMode::Wrap,
            AddressMode::Mirror => sim::AddressMode::Mirror,
        };
        let filter = match sampler.filter_mode {
            FilterMode::Nearest => sim::Filter::Point,
            FilterMode::Linear => sim::Filter::Linear,
        };
        let texture = sim::Texture {
            image: self.image(array),
            address_modes: [mode; 2],
            filter,
            normalized_coordinates: sampler.normalized_coordinates,
            read_as_integer: false,
            border: [0.0; 4],
        };
        self.memory.create_texture(texture).map_err(convert)
    }

    fn create_surface(&self, array: Handle) -> Result<u64> {
        self.memory.create_surface(self.image(array)).map_err(convert)
    }
}
