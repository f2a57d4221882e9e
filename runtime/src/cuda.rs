//! Choosing and opening a device.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, OnceLock};

use cudarc::driver::CudaStream;
use pitchstone_codegen::toolchain::{Compiler, Environment};
use pitchstone_dsl::Element;

use crate::device::Device;
use crate::driver::cuda::{Api, Gpu};
use crate::driver::simulator::{self, Checks, Simulator};
use crate::error::refuse;
use crate::kernel::KernelCache;
use crate::kernel::bundle::{Bundle, CodeSource};
use crate::memory::{HostHeaps, HostTopology, Store};
use crate::settings::{self, DeviceChoice};
use crate::{CUDAVector, Capabilities, Error, ErrorKind, Location, Pool, PoolKind, Properties, Result};

/// A GPU or the simulator, with a default stream and a default pool.
///
/// Clones share all of that. Vectors and kernels keep their `Cuda` alive, and work only with it, even if
/// another was opened on the same GPU.
///
/// ```
/// # use pitchstone::prelude::*;
/// let cuda = Cuda::new()?;
/// println!("{}", cuda.properties());
/// let reverse = cuda.capture(128, kernel_fn!(|xs: Pull<u32>| xs.rev().push()))?;
/// assert_eq!(reverse.call((&cuda.copy_in(&[1, 2, 3])?,))?.copy_out()?, [3, 2, 1]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "initialise", alias = "destroyCtx")]
pub struct Cuda(Arc<Shared>);

struct Shared {
    kernels: KernelCache,
    device: Arc<Device>,
    store: Arc<Store>,
    host_heaps: HostHeaps,
    topology: HostTopology,
    environment: Environment,
    code_source: CodeSource,
    /// The compiler, which is located at the first capture.
    compiler: OnceLock<Result<Compiler>>,
}

/// A builder that opens a [`Cuda`]. Options that are not set here come from the environment.
#[derive(Clone)]
#[must_use]
pub struct CudaBuilder {
    choice: Option<DeviceChoice>,
    /// The cudarc stream whose context to open. Ignored if `choice` is set.
    cudarc: Option<Arc<CudaStream>>,
    code_source: CodeSource,
    memory: Option<PoolKind>,
    driver: Option<PathBuf>,
    environment: Environment,
    topology: HostTopology,
}

impl CudaBuilder {
    /// Selects the GPU with this ordinal. If it is missing, `build` fails and does not fall back on the
    /// simulator.
    pub fn device(self, ordinal: u32) -> CudaBuilder {
        CudaBuilder { choice: Some(DeviceChoice::Gpu(ordinal)), ..self }
    }

    /// Selects the simulator.
    pub fn simulator(self) -> CudaBuilder {
        CudaBuilder { choice: Some(DeviceChoice::Simulator), ..self }
    }

    /// Selects the context of a cudarc stream, with that stream as the default one. See
    /// [`Cuda::from_cudarc`].
    pub fn cudarc(self, stream: &Arc<CudaStream>) -> CudaBuilder {
        CudaBuilder { choice: None, cudarc: Some(stream.clone()), ..self }
    }

    /// Takes the code of every captured kernel from this bundle, and never from a compiler. Call it again to
    /// add more bundles.
    ///
    /// Libraries that capture kernels of their own can then run on a machine with no compiler. Capturing a
    /// kernel that the bundles lack is an error on every machine.
    pub fn bundle(self, bundle: &Bundle) -> CudaBuilder {
        let earlier = if let CodeSource::Bundles(bundles) = &self.code_source { &bundles[..] } else { &[] };
        let bundles = earlier.iter().chain([bundle]).cloned().collect();
        self.code_source(CodeSource::Bundles(bundles))
    }

    /// Sets where kernels' code comes from. Also turns on every optional pass, because bundles are always
    /// built with them.
    pub(crate) fn code_source(self, code_source: CodeSource) -> CudaBuilder {
        CudaBuilder { code_source, ..self }.__override_variable("PITCHSTONE_PASSES", "all")
    }

    /// Sets the kind of the default pool.
    pub fn memory(self, kind: PoolKind) -> CudaBuilder {
        CudaBuilder { memory: Some(kind), ..self }
    }

    /// Sets the path of the CUDA driver library to open.
    pub fn driver(self, path: impl AsRef<Path>) -> CudaBuilder {
        CudaBuilder { driver: Some(path.as_ref().into()), ..self }
    }

    /// Acts as if a `PITCHSTONE_*` variable had this value. `pitchstone doctor` uses it to probe a machine
    /// whatever the user has set.
    #[doc(hidden)]
    pub fn __override_variable(self, variable: &str, value: impl Into<std::ffi::OsString>) -> CudaBuilder {
        CudaBuilder { environment: self.environment.with(variable, value), ..self }
    }

    /// Overrides a `PITCHSTONE_*` variable for one test. Tests share a process, so they cannot set a real
    /// one.
    #[cfg(feature = "test-hooks")]
    #[doc(hidden)]
    pub fn setting(self, variable: &str, value: impl Into<std::ffi::OsString>) -> CudaBuilder {
        self.__override_variable(variable, value)
    }

    /// Replaces the host's NUMA topology with a mock.
    #[cfg(feature = "test-hooks")]
    #[doc(hidden)]
    pub fn topology(self, topology: Arc<dyn crate::memory::Topology>) -> CudaBuilder {
        CudaBuilder { topology: HostTopology::mock(topology), ..self }
    }

    /// Returns the driver and the ordinal of the GPU to use, or `None` for the simulator.
    fn find_gpu(&self) -> Result<Option<(Api, u32)>> {
        static TOLD: Once = Once::new();
        let load =
            || Api::load(self.driver.clone().or_else(|| settings::driver(&self.environment)).as_deref());
        match self.choice.map_or_else(|| settings::device(&self.environment), |choice| Ok(Some(choice)))? {
            Some(DeviceChoice::Simulator) => Ok(None),
            Some(DeviceChoice::Gpu(ordinal)) => Ok(Some((load()?, ordinal))),
            None => match load() {
                Err(error) if error.kind() == ErrorKind::NoDevice => {
                    TOLD.call_once(|| eprintln!("pitchstone: {error}, so kernels run on the simulator"));
                    Ok(None)
                }
                api => Ok(Some((api?, 0))),
            },
        }
    }

    /// Lists the devices as [`devices`] does, but with this builder's options. The `pitchstone` command uses
    /// it.
    #[doc(hidden)]
    pub fn __devices(&self) -> Result<Vec<Properties>> {
        match self.find_gpu()? {
            Some((api, _)) => (0..api.device_count).map(|ordinal| api.properties(ordinal)).collect(),
            None => Ok(vec![simulator::properties()]),
        }
    }

    fn open_device(&self) -> Result<Arc<Device>> {
        if let (None, Some(stream)) = (self.choice, &self.cudarc) {
            return Device::on_cudarc(stream);
        }
        Device::new(match self.find_gpu()? {
            Some((api, ordinal)) => Box::new(Gpu::open(api, ordinal)?),
            None => Box::new(Simulator::new(Checks::from_settings(&self.environment)?)),
        })
    }

    /// Opens the device.
    pub fn build(self) -> Result<Cuda> {
        // Validate `PITCHSTONE_SEED` here, because `random_vec` has no way to return an error.
        settings::random_seed_in(&self.environment)?;
        let wanted =
            self.memory.map_or_else(|| settings::memory(&self.environment), |kind| Ok(Some(kind)))?;
        let device = self.open_device()?;
        let CudaBuilder { environment, code_source, topology, .. } = self;
        let store = default_store(&device, wanted, &topology)?;
        let (store, host_heaps, compiler) = (Arc::new(store), HostHeaps::default(), OnceLock::new());
        Ok(Cuda(Arc::new(Shared {
            kernels: KernelCache::default(),
            device,
            store,
            host_heaps,
            topology,
            environment,
            code_source,
            compiler,
        })))
    }
}

/// Creates the allocator of the default pool: of the `wanted` kind, or else managed if the system has managed
/// pools.
fn default_store(device: &Arc<Device>, wanted: Option<PoolKind>, topology: &HostTopology) -> Result<Store> {
    let driver = &*device.driver;
    let (can, here) = (driver.capabilities(), Location::Device(driver.properties().ordinal));
    let kind = wanted.unwrap_or(if can.managed_pools { PoolKind::Managed } else { PoolKind::Device });
    let location = match kind {
        PoolKind::Managed if !can.managed_memory => {
            refuse!(Unsupported, "{} has no managed memory; use device memory", driver.properties().name)
        }
        PoolKind::Managed => (can.managed_pools || can.location_advice).then_some(here),
        PoolKind::Device => Some(here),
        PoolKind::Pinned => Some(Location::Host),
    };
    let mut store = Store::new(device, kind, location, topology)?;
    // Only trying to create a managed pool shows whether this system supports one.
    let is_lacking = store.refusal.get().is_some_and(|error| error.kind() == ErrorKind::Unsupported);
    if kind == PoolKind::Managed && wanted.is_none() && is_lacking {
        store = Store::new(device, PoolKind::Device, Some(here), topology)?;
    } else if kind == PoolKind::Managed {
        store = store.limited();
    }
    Ok(store)
}

impl Cuda {
    /// Opens GPU 0, unless `PITCHSTONE_DEVICE` chooses `cuda:N` or `sim`.
    ///
    /// With no driver or no GPU, it opens the simulator and says so on standard error. A driver that is
    /// present but broken is an error.
    pub fn new() -> Result<Cuda> {
        Cuda::builder().build()
    }

    /// Opens the GPU with this number. It never falls back on the simulator.
    pub fn device(ordinal: u32) -> Result<Cuda> {
        Cuda::builder().device(ordinal).build()
    }

    /// Opens a new simulated device, with 8 GiB of memory that takes host memory only when it is touched.
    pub fn simulator() -> Result<Cuda> {
        Cuda::builder().simulator().build()
    }

    /// Returns a builder, to choose the device, the driver or the kind of default pool.
    pub fn builder() -> CudaBuilder {
        let (environment, topology) = (Environment::current(), HostTopology::default());
        let (choice, cudarc, code_source, memory, driver) = Default::default();
        CudaBuilder { choice, cudarc, code_source, memory, driver, environment, topology }
    }

    /// Returns the device's name, sizes and limits.
    pub fn properties(&self) -> &Properties {
        self.0.device.driver.properties()
    }

    /// Returns the optional features that the device and its driver support.
    pub fn capabilities(&self) -> Capabilities {
        self.0.device.driver.capabilities()
    }

    /// Returns whether this is the `Cuda` that [`BundleBuilder::captures`](crate::aot::BundleBuilder::captures) lends to
    /// its closure.
    ///
    /// A library that chooses among kernels by the size of its input, or by the device, should then capture all of them.
    /// Otherwise a bundle that was built with a short input would lack the kernels for a long one.
    pub fn is_building_bundle(&self) -> bool {
        matches!(self.0.code_source, CodeSource::Collected(_))
    }

    /// Returns whether this is the simulator.
    pub fn is_simulator(&self) -> bool {
        self.0.device.driver.context().is_none()
    }

    /// Describes the compiler that compiles this `Cuda`'s kernels, and where it is installed.
    pub fn compiler(&self) -> Result<String> {
        self.toolchain().map(Compiler::to_string)
    }

    /// Returns the default pool. Unless configured otherwise, it is a managed pool that prefers this device,
    /// or a device pool if the driver has no managed pools.
    pub fn pool(&self) -> Pool {
        Pool { cuda: self.clone(), store: self.0.store.clone() }
    }

    /// Allocates a vector of `len` zeros from the default pool.
    #[doc(alias = "mallocVector")]
    pub fn vector<T: Element>(&self, len: usize) -> Result<CUDAVector<T>> {
        self.pool().vector(len)
    }

    /// Allocates a vector of `len` copies of `value` from the default pool.
    pub fn filled<T: Element>(&self, len: usize, value: T) -> Result<CUDAVector<T>> {
        self.pool().filled(len, value)
    }

    /// Allocates a vector of `len` unspecified elements from the default pool. This saves a pass over memory
    /// if a kernel will write them all.
    pub fn unfilled<T: Element>(&self, len: usize) -> Result<CUDAVector<T>> {
        self.pool().unfilled(len)
    }

    /// Allocates a vector from the default pool, and copies `data` to it.
    #[doc(alias = "copyInIO")]
    pub fn copy_in<T: Element>(&self, data: &[T]) -> Result<CUDAVector<T>> {
        self.pool().copy_in(data)
    }

    /// Calls `body` with a temporary vector that holds a copy of `data`.
    #[doc(alias = "useVector")]
    pub fn use_vector<T: Element, R>(
        &self,
        data: &[T],
        body: impl FnOnce(&mut CUDAVector<T>) -> Result<R>,
    ) -> Result<R> {
        body(&mut self.copy_in(data)?)
    }

    /// Calls `body` with a temporary vector of `len` zeros.
    #[doc(alias = "withVector")]
    pub fn with_vector<T: Element, R>(
        &self,
        len: usize,
        body: impl FnOnce(&mut CUDAVector<T>) -> Result<R>,
    ) -> Result<R> {
        body(&mut self.vector(len)?)
    }

    /// Calls `body` with a temporary vector of `len` copies of `value`.
    #[doc(alias = "withFillVector")]
    pub fn with_fill_vector<T: Element, R>(
        &self,
        len: usize,
        value: T,
        body: impl FnOnce(&mut CUDAVector<T>) -> Result<R>,
    ) -> Result<R> {
        body(&mut self.filled(len, value)?)
    }

    pub(crate) fn device_state(&self) -> &Arc<Device> {
        &self.0.device
    }

    pub(crate) fn kernels(&self) -> &KernelCache {
        &self.0.kernels
    }

    pub(crate) fn host_heaps(&self) -> &HostHeaps {
        &self.0.host_heaps
    }

    pub(crate) fn topology(&self) -> &HostTopology {
        &self.0.topology
    }

    pub(crate) fn environment(&self) -> &Environment {
        &self.0.environment
    }

    pub(crate) fn code_source(&self) -> &CodeSource {
        &self.0.code_source
    }

    pub(crate) fn toolchain(&self) -> Result<&Compiler> {
        let gpu = (!self.is_simulator()).then(|| self.properties().__gpu());
        let find = || Compiler::find(self.environment(), gpu).map_err(Error::toolchain);
        self.0.compiler.get_or_init(find).as_ref().map_err(Error::clone)
    }
}

impl fmt::Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Properties { ordinal, name, .. } = self.properties();
        f.debug_struct("Cuda").field("ordinal", ordinal).field("name", name).finish_non_exhaustive()
    }
}

impl fmt::Debug for CudaBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let CudaBuilder { choice, memory, driver, .. } = self;
        let mut fields = f.debug_struct("CudaBuilder");
        fields.field("device", choice).field("memory", memory).field("driver", driver).finish_non_exhaustive()
    }
}

/// Opens the device that [`Cuda::new`] would, calls `body`, and waits for the work that it queued.
///
/// On a GPU the context then stays until the process ends, since making another is slow.
#[doc(alias = "withCUDA")]
pub fn with_cuda<R>(body: impl FnOnce(&Cuda) -> Result<R>) -> Result<R> {
    let cuda = Cuda::new()?;
    cuda.device_state().driver.keep_context();
    let value = body(&cuda)?;
    cuda.sync().map(|()| value)
}

/// Returns the properties of every GPU, or of the simulator alone if [`Cuda::new`] would open that.
#[doc(alias = "getDevices")]
pub fn devices() -> Result<Vec<Properties>> {
    Cuda::builder().__devices()
}
