//! The driver's state, its handles and its contexts.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};

use pitchstone_simulator::Memory;

use crate::allocation::{Allocation, DeviceSet};
use crate::api::{Array, Event, Executable, Function, Module, Pool};
use crate::capture::Capture;
use crate::nccl::Nccl;
use crate::order::{Clock, Lifetime, Stream};
use crate::status::{Code, Result, fail, require, violation};
use crate::work::Step;
use crate::{Failure, Pose, Received};

/// An object's handle. None is ever reused, so a stale one is always detected.
pub type Handle = u64;

pub fn new_handle() -> Handle {
    // Lower values name the default streams and the contexts.
    static NEXT: AtomicU64 = AtomicU64::new(0x1000);
    NEXT.fetch_add(0x10, Ordering::Relaxed)
}

thread_local! {
    /// This thread's current context, or 0.
    pub static CURRENT: Cell<Handle> = const { Cell::new(0) };
}

/// Returns the handle of a device's primary context.
pub fn context_of(device: usize) -> Handle {
    0x100 * (device as Handle + 1)
}

/// The live objects of one kind.
pub struct Table<T> {
    kind: &'static str,
    /// Each object, with the device whose context owns it, if any.
    live: BTreeMap<Handle, (Option<usize>, T)>,
}

impl<T> Table<T> {
    pub fn new(kind: &'static str) -> Table<T> {
        Table { kind, live: BTreeMap::new() }
    }

    pub fn add(&mut self, owner: Option<usize>, object: T) -> Handle {
        self.add_as(new_handle(), owner, object)
    }

    pub fn add_as(&mut self, handle: Handle, owner: Option<usize>, object: T) -> Handle {
        self.live.insert(handle, (owner, object));
        handle
    }

    pub fn find(&mut self, handle: Handle) -> Option<&mut T> {
        self.live.get_mut(&handle).map(|(_, object)| object)
    }

    /// Returns the object with this handle. A stale or unknown handle is a violation.
    pub fn get(&mut self, handle: Handle) -> Result<&mut T> {
        let kind = self.kind;
        match self.find(handle) {
            Some(object) => Ok(object),
            None => {
                violation!(INVALID_HANDLE, "{handle:#x} is no live {kind}: it was destroyed, or never made")
            }
        }
    }

    pub fn owner(&mut self, handle: Handle) -> Result<Option<usize>> {
        self.get(handle)?;
        Ok(self.live[&handle].0)
    }

    pub fn remove(&mut self, handle: Handle) -> Result<T> {
        self.get(handle)?;
        Ok(self.live.remove(&handle).expect("it was just found").1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Handle, &T)> {
        self.live.iter().map(|(handle, (_, object))| (*handle, object))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.live.values_mut().map(|(_, object)| object)
    }

    /// Yields the table's kind once for each live object, for leak reports.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::repeat_n(self.kind, self.live.len())
    }

    /// Removes and returns the objects that a device's context owns, and adds each to `lost` as a leak.
    fn abandon(&mut self, device: usize, lost: &mut Vec<&'static str>) -> Vec<(Handle, T)> {
        let gone = self.live.extract_if(.., |_, (owner, _)| *owner == Some(device));
        let gone: Vec<_> = gone.map(|(handle, (_, object))| (handle, object)).collect();
        lost.extend(std::iter::repeat_n(self.kind, gone.len()));
        gone
    }
}

pub struct Device {
    /// The reference count of the device's primary context.
    pub retains: usize,
    /// The devices that can access this one's allocations outside pools.
    pub accessors: DeviceSet,
}

/// All the state of one driver, behind the lock in `entry`.
pub struct Driver {
    pub pose: Pose,
    pub initialised: bool,
    /// The sticky error, which most calls return once it is set.
    pub sticky: Option<Code>,
    pub devices: Vec<Device>,
    /// For each thread, the stack of contexts below its current one.
    pub pushed: BTreeMap<usize, Vec<Handle>>,

    /// The memory of all devices, in one address space, as under unified addressing. The driver enforces each
    /// device's capacity itself.
    pub memory: Memory,
    pub allocations: BTreeMap<u64, Allocation>,
    /// The total size of the allocations whose free is queued.
    pub queued_free_bytes: u64,
    /// Whether the host's access to managed memory is revoked.
    pub host_locked_out: bool,
    pub pools: Table<Pool>,
    pub arrays: Table<Array>,
    /// The address of each texture's image.
    pub textures: Table<u64>,
    /// The address of each surface's image.
    pub surfaces: Table<u64>,
    pub modules: Table<Module>,
    pub functions: Table<Function>,

    /// All streams, including the default ones and destroyed ones that still have work.
    pub streams: BTreeMap<Handle, Stream>,
    /// The streams that the caller has created and not destroyed.
    pub stream_handles: Table<()>,
    pub events: Table<Event>,
    pub lifetimes: BTreeMap<Handle, Lifetime>,
    pub captures: BTreeMap<Handle, Capture>,
    /// For each thread that changed it, its `CUstreamCaptureMode`.
    pub capture_modes: BTreeMap<usize, u32>,
    pub graphs: Table<Vec<Step>>,
    pub executables: Table<Executable>,
    pub nccl: Nccl,
    /// Work that the current call must still wait for, because a collective is waiting for other ranks.
    pub stalled: Option<Clock>,

    pub calls: BTreeMap<&'static str, u64>,
    pub received: VecDeque<Received>,
    pub failure: Option<Failure>,
    pub failed: Option<&'static str>,
    /// The kinds of the objects that were still live when their context was destroyed.
    abandoned: Vec<&'static str>,
}

impl Driver {
    pub fn new(pose: Pose) -> Driver {
        Driver {
            pose,
            initialised: false,
            sticky: None,
            devices: (0..pose.devices())
                .map(|device| Device { retains: 0, accessors: DeviceSet::only(device) })
                .collect(),
            pushed: BTreeMap::new(),
            memory: Memory::with_capacity(1 << 40),
            allocations: BTreeMap::new(),
            queued_free_bytes: 0,
            host_locked_out: false,
            pools: Table::new("pool"),
            arrays: Table::new("array"),
            textures: Table::new("texture"),
            surfaces: Table::new("surface"),
            modules: Table::new("module"),
            functions: Table::new("function"),
            streams: BTreeMap::new(),
            stream_handles: Table::new("stream"),
            events: Table::new("event"),
            lifetimes: BTreeMap::new(),
            captures: BTreeMap::new(),
            capture_modes: BTreeMap::new(),
            graphs: Table::new("graph"),
            executables: Table::new("executable graph"),
            nccl: Nccl::default(),
            stalled: None,
            calls: BTreeMap::new(),
            received: VecDeque::new(),
            failure: None,
            failed: None,
            abandoned: Vec::new(),
        }
    }

    /// Fails with the sticky error, if there is one.
    pub fn healthy(&self) -> Result {
        self.sticky.map_or(Ok(()), fail)
    }

    pub fn device(&self, ordinal: i32) -> Result<usize> {
        match usize::try_from(ordinal) {
            Ok(device) if device < self.devices.len() => Ok(device),
            _ => violation!(INVALID_DEVICE, "there is no device {ordinal}"),
        }
    }

    /// Returns the device of a live context.
    pub fn context(&self, context: Handle) -> Result<usize> {
        let Some(device) = (0..self.devices.len()).find(|&device| context_of(device) == context) else {
            violation!(INVALID_CONTEXT, "{context:#x} is no context");
        };
        require!(
            self.devices[device].retains > 0,
            CONTEXT_IS_DESTROYED,
            "device {device}'s context was released"
        );
        Ok(device)
    }

    /// Returns the device of this thread's current context.
    pub fn current(&self) -> Result<usize> {
        require!(CURRENT.get() != 0, INVALID_CONTEXT, "this thread has no current context");
        self.context(CURRENT.get())
    }

    pub fn record(&mut self, received: Received) {
        // A long run must not grow without bound.
        if self.received.len() == 4096 {
            self.received.pop_front();
        }
        self.received.push_back(received);
    }

    /// Runs a context's remaining work, and then destroys it with everything that it owns.
    pub fn end_context(&mut self, device: usize) -> Result {
        self.complete_device(device);
        self.streams.retain(|_, stream| stream.device != device);
        let lost = &mut self.abandoned;
        self.stream_handles.abandon(device, lost);
        self.events.abandon(device, lost);
        self.modules.abandon(device, lost);
        self.functions.abandon(device, &mut Vec::new());
        self.executables.abandon(device, lost);
        for (texture, _) in self.textures.abandon(device, lost) {
            self.memory.destroy_texture(texture)?;
        }
        for (surface, _) in self.surfaces.abandon(device, lost) {
            self.memory.destroy_surface(surface)?;
        }
        self.arrays.abandon(device, lost);
        let owned = self.allocations.iter().filter(|(_, allocation)| allocation.owner == Some(device));
        let owned: Vec<_> = owned.map(|(address, allocation)| (*address, allocation.name())).collect();
        for (address, name) in owned {
            self.abandoned.extend(name);
            self.release(address)?;
        }
        Ok(())
    }

    /// Returns the kind of each object that the caller has created and not destroyed.
    pub fn live(&self) -> Vec<&'static str> {
        let contexts = self.devices.iter().flat_map(|device| std::iter::repeat_n("context", device.retains));
        let mut live: Vec<_> = contexts.chain(self.abandoned.iter().copied()).collect();
        live.extend(self.allocations.values().filter_map(Allocation::name));
        live.extend(self.pools.iter().filter(|(_, pool)| !pool.is_default).map(|_| "pool"));
        live.extend(self.arrays.names().chain(self.textures.names()).chain(self.surfaces.names()));
        live.extend(self.modules.names().chain(self.stream_handles.names()).chain(self.events.names()));
        live.extend(self.graphs.names().chain(self.executables.names()));
        live.extend(self.captures.values().map(|_| "capture"));
        live.extend(self.nccl.live());
        live.sort_unstable();
        live
    }
}
