//! The properties of the simulated device: an H100's limits, with less memory.

/// The device's name.
pub const NAME: &str = "Pitchstone simulator";
/// The architecture to compile for.
pub const ARCH: &str = "sm_90";
/// The compute capability, major and minor.
pub const COMPUTE_CAPABILITY: (u32, u32) = (9, 0);
/// The capacity of [`Memory::new`](crate::Memory::new).
pub const MEMORY_BYTES: u64 = 8 << 30;
/// Every allocation starts at a multiple of this.
pub const ALIGNMENT: u64 = 256;
/// The number of streaming multiprocessors.
pub const MULTIPROCESSORS: u32 = 132;
/// Threads in a warp.
pub const WARP_SIZE: u32 = 32;
/// The most threads in a block.
pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
/// The most threads resident on a multiprocessor.
pub const MAX_THREADS_PER_MULTIPROCESSOR: u32 = 2048;
/// The most blocks resident on a multiprocessor.
pub const MAX_BLOCKS_PER_MULTIPROCESSOR: u32 = 32;
/// The largest block, in x, y and z.
pub const MAX_BLOCK_DIM: [u32; 3] = [1024, 1024, 64];
/// The largest grid, in x, y and z.
pub const MAX_GRID_DIM: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// The number of 32-bit registers in a multiprocessor. One block may use all of them.
pub const REGISTERS_PER_MULTIPROCESSOR: u32 = 65536;
/// Shared memory that a block gets without opting in.
pub const SHARED_BYTES_PER_BLOCK: u32 = 48 << 10;
/// Shared memory that a block can opt in to. [`launch`](crate::launch()) allows this much.
pub const SHARED_BYTES_PER_BLOCK_OPT_IN: u32 = 227 << 10;
/// Shared memory of a multiprocessor.
pub const SHARED_BYTES_PER_MULTIPROCESSOR: u32 = 228 << 10;
/// Shared memory that the driver reserves for each resident block.
pub const RESERVED_SHARED_BYTES_PER_BLOCK: u32 = 1 << 10;
/// The most local memory for one thread.
pub const LOCAL_BYTES_PER_THREAD: u32 = 512 << 10;
/// The size of constant memory.
pub const CONSTANT_BYTES: u32 = 64 << 10;
/// The size of the L2 cache. The simulator reports it, but models no cache.
pub const L2_BYTES: u32 = 50 << 20;
/// The most bytes of kernel parameters.
pub const MAX_PARAM_BYTES: u32 = 32764;
/// The alignment that a texture's memory must have.
pub const TEXTURE_ALIGNMENT: u32 = 256;
/// The alignment of a two-dimensional texture's pitch.
pub const TEXTURE_PITCH_ALIGNMENT: u32 = 32;
/// The widest one-dimensional texture array.
pub const MAX_TEXTURE_1D: u32 = 131_072;
/// The largest two-dimensional texture array.
pub const MAX_TEXTURE_2D: [u32; 2] = [131_072, 65536];

/// Returns the occupancy limit: how many blocks of this size fit on a multiprocessor. `registers` is per
/// thread.
pub fn blocks_per_multiprocessor(threads: u32, registers: u32, shared_bytes: u32) -> u32 {
    let warps = threads.div_ceil(WARP_SIZE).max(1);
    // Registers are allocated to a warp in units of 256, from one of four equal register files.
    let per_warp = (u64::from(registers.max(1)) * u64::from(WARP_SIZE)).next_multiple_of(256);
    let by_registers = (u64::from(REGISTERS_PER_MULTIPROCESSOR) / 4 / per_warp * 4) as u32 / warps;
    let per_block =
        (u64::from(shared_bytes) + u64::from(RESERVED_SHARED_BYTES_PER_BLOCK)).next_multiple_of(128);
    let by_shared = (u64::from(SHARED_BYTES_PER_MULTIPROCESSOR) / per_block) as u32;
    let by_threads = MAX_THREADS_PER_MULTIPROCESSOR / WARP_SIZE / warps;
    MAX_BLOCKS_PER_MULTIPROCESSOR.min(by_registers).min(by_shared).min(by_threads)
}
