//! A device's properties, and the optional features that it and its driver support.

use std::fmt;

use pitchstone_codegen::toolchain::{Arch, Gpu};

/// The name, sizes and limits of one device. `Display` prints a summary.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "propsSummary")]
pub struct Properties {
    /// The device's number, for [`Cuda::device`](crate::Cuda::device).
    pub ordinal: u32,
    /// The device's name.
    pub name: String,
    /// The compute capability, major and minor.
    pub compute_capability: (u32, u32),
    /// The newest CUDA version that the driver supports, major and minor.
    pub driver_version: (u32, u32),
    /// The size of global memory, in bytes.
    pub total_memory: u64,
    /// The number of streaming multiprocessors (SMs).
    pub multiprocessors: u32,
    /// The number of threads in a warp.
    pub warp_size: u32,
    /// The most threads in a block.
    pub max_threads_per_block: u32,
    /// The most threads that can be resident on one multiprocessor.
    pub max_threads_per_multiprocessor: u32,
    /// The most blocks in a launch.
    pub max_blocks: u32,
    /// The 32-bit registers that a block may use.
    pub registers_per_block: u32,
    /// The size of the L2 cache, in bytes.
    pub l2_cache_size: u32,
    /// The largest texture, as width and height.
    pub max_texture: (u32, u32),
    /// The host NUMA node that is nearest to the device, if the driver reports one.
    pub numa_node: Option<u32>,
    /// Whether the device shares the host's memory, as Jetson and DGX Spark do.
    pub is_integrated: bool,
    pub(crate) shared: SharedMemConfig,
}

/// The size and banks of a device's shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SharedMemConfig {
    /// The most bytes that one block can have.
    pub bytes_per_block: u32,
    /// The bytes that the blocks on a multiprocessor share.
    pub bytes_per_multiprocessor: u32,
    /// The number of banks.
    pub banks: u32,
    /// The width of a bank, in bytes.
    pub bank_bytes: u32,
}

impl SharedMemConfig {
    /// Every GPU since compute capability 5.0 has 32 banks of four bytes.
    pub(crate) fn new(bytes_per_block: u32, bytes_per_multiprocessor: u32) -> SharedMemConfig {
        SharedMemConfig { bytes_per_block, bytes_per_multiprocessor, banks: 32, bank_bytes: 4 }
    }
}

impl Properties {
    /// Returns the size and banks of the device's shared memory.
    #[doc(alias = "sharedMemConfig")]
    pub fn shared_mem_config(&self) -> SharedMemConfig {
        self.shared
    }

    /// Returns the architecture and driver version, by which the toolchain chooses a compiler.
    #[doc(hidden)]
    pub fn __gpu(&self) -> Gpu {
        Gpu {
            arch: Arch::new(self.compute_capability.0, self.compute_capability.1),
            driver: self.driver_version,
        }
    }

    /// Returns the architecture as nvcc names it, such as `sm_90`.
    pub fn arch(&self) -> String {
        format!("sm_{}{}", self.compute_capability.0, self.compute_capability.1)
    }
}

impl fmt::Display for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((major, minor), (driver, update)) = (self.compute_capability, self.driver_version);
        writeln!(f, "Device {}: {}", self.ordinal, self.name)?;
        writeln!(f, "  compute capability  {major}.{minor}, CUDA {driver}.{update}")?;
        writeln!(f, "  memory              {} MiB", self.total_memory >> 20)?;
        writeln!(f, "  L2 cache            {} KiB", self.l2_cache_size >> 10)?;
        writeln!(f, "  multiprocessors     {}", self.multiprocessors)?;
        writeln!(f, "  threads per block   {}, in warps of {}", self.max_threads_per_block, self.warp_size)?;
        writeln!(f, "  registers per block {}", self.registers_per_block)?;
        writeln!(f, "  shared per block    {} KiB", self.shared.bytes_per_block >> 10)?;
        match self.numa_node {
            Some(node) => write!(f, "  nearest NUMA node   {node}"),
            None => write!(f, "  nearest NUMA node   none reported"),
        }
    }
}

/// The optional features of a device and its driver. A feature is true only if the driver's entry points, the
/// driver's version and the device's attributes all allow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// The driver has pools of device memory. Otherwise Pitchstone pools `cuMemAlloc`'s blocks itself.
    pub pools: bool,
    /// The driver has pools of managed memory (CUDA 13). Otherwise Pitchstone pools `cuMemAllocManaged`'s.
    pub managed_pools: bool,
    /// The driver has pools of pinned memory (CUDA 13). Otherwise Pitchstone pins pages itself.
    pub host_pools: bool,
    /// The driver has pools of pinned memory on a given NUMA node. Otherwise Pitchstone places pages itself.
    pub host_numa_pools: bool,
    /// The device can use managed memory.
    pub managed_memory: bool,
    /// The host may touch managed memory while a kernel runs. Windows, WSL and Jetson Orin lack this.
    pub concurrent_managed_access: bool,
    /// Managed memory can be given advice and prefetches. They are hints, which the driver may decline.
    pub location_advice: bool,
    /// Advice and prefetches can name a NUMA node (CUDA 12.2).
    pub numa_advice: bool,
    /// The driver has CUDA graphs. Otherwise a replay queues its steps one by one.
    pub graphs: bool,
    /// The driver has textures and surfaces.
    pub textures: bool,
}
