//! The machines that the stand-in can emulate.

use pitchstone_codegen::toolchain::{Environment, Error};

use crate::status::{self, Code};

/// The machine that the stand-in emulates: a driver's version, its GPUs, and their quirks.
///
/// Unless a variant says otherwise, the machine has CUDA 13.0, one GPU and one NUMA node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pose {
    /// The default.
    Cuda13,
    /// Two GPUs. GPU 0 is nearest to NUMA node 1 and GPU 1 to node 0, so that mixing up the two numbers
    /// shows.
    TwoGpus,
    /// The machine of `TwoGpus`, where GPU 1 lacks concurrent managed access.
    MixedGpus,
    /// Eight GPUs, for tests of collectives.
    EightGpus,
    /// CUDA 12.4, which has no managed pools and no host pools.
    Cuda12_4,
    /// CUDA 12.0, which also lacks advice and prefetches that name a NUMA node.
    Cuda12_0,
    /// CUDA 12.4, which like a real driver of CUDA 12 refuses code that CUDA 13 compiled. The other CUDA 12
    /// machines load such code, so that one compiler serves all tests.
    Cuda12Only,
    /// A GPU of compute capability 7.0, which CUDA 13's compilers have dropped.
    Volta,
    /// A GPU of compute capability 6.1, on CUDA 12.4.
    Pascal,
    /// A GPU that shares the host's memory, as in DGX Spark. The page cache counts as used, so almost nothing
    /// is reported free.
    Integrated,
    /// Every prefetch and all advice fail with `NOT_SUPPORTED`.
    NoHints,
    /// Making a managed pool fails with `NOT_SUPPORTED`, though every attribute says that it will work.
    NoManagedPools,
    /// Creating a pool fails with `OUT_OF_MEMORY`, as under `ulimit -v`, since a pool reserves much address
    /// space.
    NoAddressSpace,
    /// A container that forbids NUMA calls: a pinned pool on a node can be created, but refuses every
    /// allocation.
    Container,
    /// No concurrent managed access, as on Windows, WSL and Jetson Orin. The host faults if it touches
    /// managed memory while a kernel is queued.
    NoConcurrentAccess,
    /// The GPU has no managed memory at all.
    NoManagedMemory,
    /// The GPU has no memory pools.
    NoPools,
    /// The GPU reports its nearest NUMA node as -1.
    NoNuma,
    /// A driver that sees no GPU.
    NoDevice,
    /// The toolkit's stub library, in which every call fails.
    Stub,
    /// The versions of the library and the kernel module differ.
    Mismatch,
    /// Calls that would queue work return at once and do nothing, so that a caller's own cost can be
    /// measured.
    Idle,
}

const NAMES: [(&str, Pose); 22] = [
    ("cuda-13", Pose::Cuda13),
    ("two-gpus", Pose::TwoGpus),
    ("mixed-gpus", Pose::MixedGpus),
    ("eight-gpus", Pose::EightGpus),
    ("cuda-12.4", Pose::Cuda12_4),
    ("cuda-12.0", Pose::Cuda12_0),
    ("cuda-12-only", Pose::Cuda12Only),
    ("volta", Pose::Volta),
    ("pascal", Pose::Pascal),
    ("integrated", Pose::Integrated),
    ("no-hints", Pose::NoHints),
    ("no-managed-pools", Pose::NoManagedPools),
    ("no-address-space", Pose::NoAddressSpace),
    ("container", Pose::Container),
    ("no-concurrent-access", Pose::NoConcurrentAccess),
    ("no-managed-memory", Pose::NoManagedMemory),
    ("no-pools", Pose::NoPools),
    ("no-numa", Pose::NoNuma),
    ("no-device", Pose::NoDevice),
    ("stub", Pose::Stub),
    ("mismatch", Pose::Mismatch),
    ("idle", Pose::Idle),
];

/// The entry points that are newer than CUDA 12.0, with the versions that `cudaTypedefs.h` gives them.
const NEWER: [(&str, i32); 6] = [
    ("cuMemAdvise_v2", 12020),
    ("cuMemPrefetchAsync_v2", 12020),
    ("cuFuncGetParamInfo", 12040),
    ("cuEventElapsedTime_v2", 12080),
    ("cuMemGetDefaultMemPool", 13000),
    ("cuMemGetMemPool", 13000),
];

impl Pose {
    pub(crate) fn from_env() -> Result<Pose, Error> {
        Ok(Environment::current().choice("PITCHSTONE_STAND_IN", &NAMES)?.unwrap_or(Pose::Cuda13))
    }

    pub(crate) fn version(self) -> i32 {
        match self {
            Pose::Cuda12_0 => 12000,
            Pose::Cuda12_4 | Pose::Cuda12Only | Pose::Pascal => 12040,
            _ => 13000,
        }
    }

    pub(crate) fn compute_capability(self) -> (u32, u32) {
        match self {
            Pose::Volta => (7, 0),
            Pose::Pascal => (6, 1),
            _ => pitchstone_simulator::device::COMPUTE_CAPABILITY,
        }
    }

    pub(crate) fn absent_symbols(self) -> impl Iterator<Item = &'static str> {
        NEWER.into_iter().filter(move |&(_, since)| since > self.version()).map(|(name, _)| name)
    }

    /// Returns the error that `cuInit` fails with, if any.
    pub(crate) fn init_error(self) -> Option<Code> {
        match self {
            Pose::NoDevice => Some(status::NO_DEVICE),
            Pose::Stub => Some(status::STUB_LIBRARY),
            Pose::Mismatch => Some(status::SYSTEM_DRIVER_MISMATCH),
            _ => None,
        }
    }

    pub(crate) fn devices(self) -> usize {
        match self {
            Pose::EightGpus => 8,
            Pose::TwoGpus | Pose::MixedGpus => 2,
            _ => 1,
        }
    }

    /// Returns whether a NUMA node exists. Even a system without NUMA accepts node 0.
    pub(crate) fn has_node(self, node: i32) -> bool {
        (0..self.devices() as i32).contains(&node)
    }

    pub(crate) fn nearest_node(self, device: usize) -> i32 {
        if self == Pose::NoNuma { -1 } else { (self.devices() - 1 - device) as i32 }
    }

    pub(crate) fn concurrent_access(self, device: usize) -> bool {
        !matches!(
            (self, device),
            (Pose::NoConcurrentAccess | Pose::NoManagedMemory, _) | (Pose::MixedGpus, 1)
        )
    }
}
