//! The thin layer over a device. It mirrors CUDA's driver API, and has the same contract: nothing here orders
//! work, keeps memory alive or accepts an empty size.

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

/// An object of the driver's: a stream, an event, a pool and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Handle(pub usize);

impl Handle {
    /// The handle that another library holds as a pointer.
    pub fn of<T>(pointer: *mut T) -> Handle {
        Handle(pointer.expose_provenance())
    }
}

/// Something to give back to the driver.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Object {
    Memory(u64),
    /// Host memory at this host address.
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
    /// In x, as are `threads`.
    pub blocks: u32,
    pub blocks_yz: [u32; 2],
    pub threads: u32,
    pub threads_yz: [u32; 2],
    pub dynamic_shared_bytes: u32,
}

/// One launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Launch<'a> {
    pub grid: Grid,
    /// Each parameter is the low bytes of as many words as it needs.
    pub words: &'a [u64],
    /// The word at which each parameter starts. It may be empty if each has one word.
    pub starts: &'a [usize],
    /// The length of each output and scratch buffer, for the simulator's checks.
    pub lens: &'a [u64],
}

/// A kernel to load.
#[derive(Clone, Copy)]
pub(crate) struct Code<'a> {
    pub symbol: &'a str,
    /// What a compiler made of it, if there is a compiler.
    pub compiled: Option<&'a Compiled>,
    /// Its IR, if it is one of ours.
    pub program: Option<&'a pitchstone_codegen::Program>,
    /// Whether a simulator's sanitizer may check its launches.
    pub sanitized: bool,
}

/// The texels of a CUDA array, which always has two dimensions.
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

/// One device. Every call but `bind` needs a `bind` before it on the same thread.
pub(crate) trait Driver: Send + Sync {
    fn properties(&self) -> &Properties;
    fn capabilities(&self) -> Capabilities;
    /// For each device that its driver sees, the nearest NUMA node.
    fn nearest_nodes(&self) -> &[Option<u32>];
    /// Names its library and its context, if it is CUDA. Devices of one library can copy to each other.
    fn context(&self) -> Option<(usize, Handle)>;

    /// Makes the device current on this thread. After a sticky error it fails with that error.
    fn bind(&self) -> Result<()>;
    /// Leaves its context alive when it is dropped, so that the next to open this device need not make one.
    fn keep_context(&self) {}
    /// The device's free memory, in bytes.
    fn free_memory(&self) -> Result<u64>;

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
    /// The address at which the device reaches registered memory.
    fn device_address(&self, host: u64) -> Result<u64>;
    /// Advice and prefetches are hints, so it is no error if the driver declines one.
    fn advise(&self, address: u64, bytes: usize, advice: Advice) -> Result<()>;
    fn prefetch(&self, address: u64, bytes: usize, to: Location, stream: Handle) -> Result<()>;

    fn create_pool(&self, kind: PoolKind, location: Option<Location>) -> Result<Handle>;
    /// Lets this device reach a pinned pool.
    fn grant_access(&self, pool: Handle) -> Result<()>;
    fn pool_attribute(&self, pool: Handle, attribute: PoolAttribute) -> Result<u64>;
    fn set_release_threshold(&self, pool: Handle, bytes: u64) -> Result<()>;
    fn trim_pool(&self, pool: Handle, keep: usize) -> Result<()>;
    fn allocate_async(&self, pool: Handle, bytes: usize, stream: Handle) -> Result<u64>;
    /// # Safety
    ///
    /// `stream` must be ordered after every use of the allocation.
    unsafe fn free_async(&self, address: u64, stream: Handle) -> Result<()>;

    fn create_stream(&self) -> Result<Handle>;
    fn sync_stream(&self, stream: Handle) -> Result<()>;
    /// Whether another library's stream is being captured into a graph.
    fn is_capturing(&self, _stream: Handle) -> Result<bool> {
        Ok(false)
    }
    fn create_event(&self, timed: bool) -> Result<Handle>;
    fn record_event(&self, event: Handle, stream: Handle) -> Result<()>;
    fn wait_event(&self, stream: Handle, event: Handle) -> Result<()>;
    fn sync_event(&self, event: Handle) -> Result<()>;
    fn query_event(&self, event: Handle) -> Result<bool>;
    /// Milliseconds between two timed events that have happened.
    fn elapsed(&self, start: Handle, end: Handle) -> Result<f32>;

    /// Holds back the stream's later work until the gate is dropped, if the driver can.
    fn close_gate(&self, _stream: Handle) -> Result<Option<Gate>> {
        Ok(None)
    }

    /// Whether it takes a [`Transfer::SetRows`].
    fn fills_rows(&self) -> bool {
        false
    }
    /// # Safety
    ///
    /// Both ends must stay valid, and free of conflicting use, until the stream has passed the transfer.
    unsafe fn transfer(&self, transfer: Transfer, stream: Handle) -> Result<()>;

    fn load_module(&self, code: Code<'_>) -> Result<Handle>;
    fn function(&self, module: Handle, symbol: &str) -> Result<Handle>;
    /// The address and the size of a `__device__` or `__constant__` variable, unless there is none of this name.
    fn variable(&self, module: Handle, symbol: &str) -> Result<Option<(u64, usize)>>;
    /// The most threads in a block of it, given its registers and its launch bounds.
    fn max_threads(&self, function: Handle) -> Result<u32>;
    /// The size of each of its parameters, if the driver tells.
    fn parameter_sizes(&self, function: Handle) -> Result<Option<Vec<u32>>>;
    fn allow_dynamic_shared(&self, function: Handle, bytes: u32) -> Result<()>;
    /// An error of kind `Panic` means that the kernel ran, and that the simulator caught it misbehaving.
    ///
    /// # Safety
    ///
    /// The words must fit the function's parameters, and what they point to must stay valid, and free of
    /// conflicting use, until the stream has passed the launch.
    unsafe fn launch(&self, launch: &Launch<'_>, stream: Handle) -> Result<()>;

    /// Starts to count what launches do, and says whether it can.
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
    /// # Safety
    ///
    /// As for each of its steps.
    unsafe fn launch_graph(&self, _executable: Handle, _stream: Handle) -> Result<()> {
        Err(lacks("graphs"))
    }

    fn create_array(&self, shape: ArrayShape) -> Result<Handle>;
    fn create_texture(&self, array: Handle, sampler: &Sampler) -> Result<u64>;
    fn create_surface(&self, array: Handle) -> Result<u64>;
}

fn lacks(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("this driver has no {what}; see `Cuda::capabilities`"))
}

/// Runs a step that must not be left undone, such as a release, and tries once more if it fails.
pub(crate) fn retry_once<T>(mut step: impl FnMut() -> Result<T>) -> Result<T> {
    step().or_else(|_| step())
}

impl dyn Driver {
    /// Releases an object where an error has nowhere to go. Returns whether it is gone.
    ///
    /// # Safety
    ///
    /// As for [`Driver::release`].
    pub unsafe fn discard(&self, object: Object) -> bool {
        // SAFETY: the caller's promise, which a failed attempt leaves standing.
        retry_once(|| self.bind().and_then(|()| unsafe { self.release(object) })).is_ok()
    }

    /// Passes on the result of setting up a new object, and releases the object if that failed.
    ///
    /// # Safety
    ///
    /// As for [`Driver::release`], if `result` is an error.
    pub unsafe fn or_discard<T>(&self, result: Result<T>, object: Object) -> Result<T> {
        if result.is_err() {
            // SAFETY: the caller's promise.
            unsafe { self.discard(object) };
        }
        result
    }

    /// Waits for a stream. Host memory that a copy names is about to be reused, so a failed wait is repeated.
    pub fn drain(&self, stream: Handle) -> Result<()> {
        self.sync_stream(stream).inspect_err(|_| drop(self.sync_stream(stream)))
    }
}
