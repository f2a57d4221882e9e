//! The [`Driver`] trait: a thin layer over a GPU or the simulator.
//!
//! The trait mirrors CUDA's driver API, and has the same contract: nothing here orders work across streams,
//! keeps memory alive or accepts a size of zero. The `device` module adds ordering and lifetimes on top.

pub(crate) mod cuda;
mod gate;
mod loader;
pub(crate) mod nccl;
pub(crate) mod simulator;
mod transfer;

pub(crate) use gate::Gate;
use pitchstone_codegen::ir;
use pitchstone_codegen::toolchain::Compiled;
pub(crate) use transfer::Transfer;

use crate::properties::{Capabilities, Properties};
use crate::types::{Advice, Location, PoolKind, Sampler};
use crate::{Error, ErrorKind, Result};

/// How many scalars, lengths and pointers a launch can pass without allocating.
pub(crate) const INLINE_WORDS: usize = 256;

/// An opaque handle to a driver object, such as a stream, an event or a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Handle(pub usize);

impl Handle {
    /// Converts a handle that another library holds as a pointer.
    pub fn of<T>(pointer: *mut T) -> Handle {
        Handle(pointer.expose_provenance())
    }
}

/// A driver object that [`Driver::release`] can free.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Object {
    Memory(u64),
    /// Pinned host memory, by its host address.
    Registration(u64),
    Pool(Handle),
    Stream(Handle),
    Event(Handle),
    Module(Handle),
    /// A captured graph, before it is instantiated.
    Graph(Handle),
    Executable(Handle),
    Array(Handle),
    Texture(u64),
    Surface(u64),
}

/// The shape of a launch, and the function that it runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub function: Handle,
    /// The blocks in the x dimension. `threads` is in x too.
    pub blocks: u32,
    pub blocks_yz: [u32; 2],
    pub threads: u32,
    pub threads_yz: [u32; 2],
    pub dynamic_shared_bytes: u32,
}

/// One kernel launch, with its parameters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Launch<'a> {
    pub grid: Grid,
    /// The parameters' values. Each parameter starts a new word, and takes the low bytes of as many words as
    /// it needs.
    pub words: &'a [u64],
    /// The index in `words` at which each parameter starts. May be empty if every parameter has one word.
    pub starts: &'a [usize],
    /// The length of each output and scratch buffer, for the simulator's checks.
    pub lens: &'a [u64],
}

/// A kernel to load.
#[derive(Clone, Copy)]
pub(crate) struct Code<'a> {
    pub symbol: &'a str,
    /// The compiler's output. `None` if there is no compiler, in which case only the simulator can run the
    /// kernel.
    pub compiled: Option<&'a Compiled>,
    /// The kernel's IR. `None` for a foreign kernel.
    pub program: Option<&'a pitchstone_codegen::Program>,
    /// Whether the simulator's sanitizer may check the kernel's launches.
    pub sanitized: bool,
}

/// The texel format and size of a CUDA array. All of our arrays are two-dimensional.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ArrayShape {
    pub channel: ir::Type,
    pub channels: u32,
    pub width: u32,
    pub height: u32,
}

impl ArrayShape {
    pub fn row_bytes(self) -> usize {
        self.width as usize * (self.channel.size() * self.channels) as usize
    }

    pub fn bytes(self) -> usize {
        self.row_bytes() * self.height as usize
    }
}

/// A pool's statistics, numbered as in `CUmemPool_attribute`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PoolAttribute {
    Reserved = 5,
    PeakReserved = 6,
    Used = 7,
    PeakUsed = 8,
}

/// One GPU or simulator. A thread must call `bind` before any method that calls the driver.
///
/// Most methods wrap the CUDA driver call of a similar name.
pub(crate) trait Driver: Send + Sync {
    fn properties(&self) -> &Properties;
    fn capabilities(&self) -> Capabilities;
    /// Returns the nearest NUMA node of every device that the driver sees, by ordinal.
    fn nearest_nodes(&self) -> &[Option<u32>];
    /// Returns the identity of the driver library and the CUDA context, or `None` for the simulator. Devices
    /// with the same library can copy to each other.
    fn context(&self) -> Option<(usize, Handle)>;

    /// Makes the device's context current on this thread. After a sticky error, fails with that error.
    fn bind(&self) -> Result<()>;
    /// Keeps the context alive after this driver is dropped, so that reopening the device is fast.
    fn keep_context(&self) {}
    /// Returns the device's free memory, in bytes.
    fn free_memory(&self) -> Result<u64>;

    /// Frees a driver object.
    ///
    /// # Safety
    ///
    /// The object must be live, and no queued work may use it, unless it is a stream, an event or a pool.
    unsafe fn release(&self, object: Object) -> Result<()>;

    fn allocate(&self, bytes: usize) -> Result<u64>;
    fn allocate_managed(&self, bytes: usize) -> Result<u64>;
    /// Pins host memory.
    ///
    /// # Safety
    ///
    /// The range must stay mapped until its [`Object::Registration`] is released.
    unsafe fn register(&self, host: u64, bytes: usize) -> Result<()>;
    /// Returns the device address of pinned host memory.
    fn device_address(&self, host: u64) -> Result<u64>;
    /// Gives advice on managed memory. Advice and prefetches are hints, so the driver may decline one without
    /// an error.
    fn advise(&self, address: u64, bytes: usize, advice: Advice) -> Result<()>;
    fn prefetch(&self, address: u64, bytes: usize, to: Location, stream: Handle) -> Result<()>;

    fn create_pool(&self, kind: PoolKind, location: Option<Location>) -> Result<Handle>;
    /// Lets this device access a pool of pinned memory.
    fn grant_access(&self, pool: Handle) -> Result<()>;
    fn pool_attribute(&self, pool: Handle, attribute: PoolAttribute) -> Result<u64>;
    fn set_release_threshold(&self, pool: Handle, bytes: u64) -> Result<()>;
    fn trim_pool(&self, pool: Handle, keep: usize) -> Result<()>;
    fn allocate_async(&self, pool: Handle, bytes: usize, stream: Handle) -> Result<u64>;
    /// Queues a stream-ordered free of memory from `allocate_async`.
    ///
    /// # Safety
    ///
    /// `stream` must be ordered after every use of the allocation.
    unsafe fn free_async(&self, address: u64, stream: Handle) -> Result<()>;

    fn create_stream(&self) -> Result<Handle>;
    fn sync_stream(&self, stream: Handle) -> Result<()>;
    /// Returns whether an external stream is being captured into a graph.
    fn is_capturing(&self, _stream: Handle) -> Result<bool> {
        Ok(false)
    }
    fn create_event(&self, timed: bool) -> Result<Handle>;
    fn record_event(&self, event: Handle, stream: Handle) -> Result<()>;
    fn wait_event(&self, stream: Handle, event: Handle) -> Result<()>;
    fn sync_event(&self, event: Handle) -> Result<()>;
    fn query_event(&self, event: Handle) -> Result<bool>;
    /// Returns the milliseconds between two timed events that have completed.
    fn elapsed(&self, start: Handle, end: Handle) -> Result<f32>;

    /// Blocks later work on the stream until the returned gate is dropped. Returns `None` if the driver
    /// cannot.
    fn close_gate(&self, _stream: Handle) -> Result<Option<Gate>> {
        Ok(None)
    }

    /// Returns whether the driver supports [`Transfer::SetRows`].
    fn fills_rows(&self) -> bool {
        false
    }
    /// Queues a copy or fill.
    ///
    /// # Safety
    ///
    /// Source and destination must stay valid, and free of conflicting use, until the transfer has finished.
    unsafe fn transfer(&self, transfer: Transfer, stream: Handle) -> Result<()>;

    fn load_module(&self, code: Code<'_>) -> Result<Handle>;
    fn function(&self, module: Handle, symbol: &str) -> Result<Handle>;
    /// Returns the address and size of a `__device__` or `__constant__` variable, or `None` if there is no
    /// such symbol.
    fn variable(&self, module: Handle, symbol: &str) -> Result<Option<(u64, usize)>>;
    /// Returns the function's largest block size, given its registers and its launch bounds.
    fn max_threads(&self, function: Handle) -> Result<u32>;
    /// Returns the size of each of the function's parameters, or `None` if the driver cannot report them.
    fn parameter_sizes(&self, function: Handle) -> Result<Option<Vec<u32>>>;
    fn allow_dynamic_shared(&self, function: Handle, bytes: u32) -> Result<()>;
    /// Queues a kernel launch. An error of kind `Panic` means that the kernel ran, and that the simulator
    /// found a fault in it, such as a race.
    ///
    /// # Safety
    ///
    /// The words must match the function's parameters. The memory that they point to must stay valid, and
    /// free of conflicting use, until the launch has finished.
    unsafe fn launch(&self, launch: &Launch<'_>, stream: Handle) -> Result<()>;

    /// Starts collecting the simulator's counters for each launch. Returns false if this driver has no
    /// counters.
    fn start_counting(&self) -> bool {
        false
    }
    fn stop_counting(&self) -> simulator::Counted {
        simulator::Counted::default()
    }

    fn begin_capture(&self, _stream: Handle) -> Result<()> {
        Err(lacks("graphs"))
    }
    fn end_capture(&self, _stream: Handle) -> Result<Handle> {
        Err(lacks("graphs"))
    }
    fn instantiate(&self, _graph: Handle) -> Result<Handle> {
        Err(lacks("graphs"))
    }
    /// Queues a replay of an instantiated graph.
    ///
    /// # Safety
    ///
    /// The requirements of `launch` and `transfer` apply to every step of the graph.
    unsafe fn launch_graph(&self, _executable: Handle, _stream: Handle) -> Result<()> {
        Err(lacks("graphs"))
    }

    fn create_array(&self, shape: ArrayShape) -> Result<Handle>;
    fn create_texture(&self, array: Handle, sampler: &Sampler) -> Result<u64>;
    fn create_surface(&self, array: Handle) -> Result<u64>;
}

/// Returns the error for a feature that this driver does not have.
fn lacks(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("this driver has no {what}; see `Cuda::capabilities`"))
}

/// Runs a step that must not be skipped, such as a release, and retries it once if it fails.
pub(crate) fn retry_once<T>(mut step: impl FnMut() -> Result<T>) -> Result<T> {
    step().or_else(|_| step())
}

impl dyn Driver {
    /// Releases an object where an error cannot be reported, as in `Drop`. Returns whether it was released.
    ///
    /// # Safety
    ///
    /// The requirements of [`Driver::release`] apply.
    pub unsafe fn discard(&self, object: Object) -> bool {
        // SAFETY: the caller guarantees the requirements, and they still hold after a failed attempt.
        retry_once(|| self.bind().and_then(|()| unsafe { self.release(object) })).is_ok()
    }

    /// Returns `result`, the outcome of setting up a new `object`. Releases the object if that is an error.
    ///
    /// # Safety
    ///
    /// If `result` is an error, the requirements of [`Driver::release`] apply.
    pub unsafe fn or_discard<T>(&self, result: Result<T>, object: Object) -> Result<T> {
        if result.is_err() {
            // SAFETY: the caller guarantees the requirements of `release`.
            unsafe { self.discard(object) };
        }
        result
    }

    /// Waits for a stream. If the wait fails, waits once more before returning the error, because the caller
    /// is about to reuse host memory that a queued copy may refer to.
    pub fn drain(&self, stream: Handle) -> Result<()> {
        self.sync_stream(stream).inspect_err(|_| drop(self.sync_stream(stream)))
    }
}
