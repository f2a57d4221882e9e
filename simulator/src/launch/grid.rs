//! The shape of a launch.

/// Sizes in x, y and z.
pub type Dim3 = [u32; 3];

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// Blocks in the grid.
    pub blocks: Dim3,
    /// Threads in each block.
    pub threads: Dim3,
    /// Shared memory for each block, beyond what the function declares.
    pub dynamic_shared_bytes: u32,
}

#[cfg(feature = "test-hooks")]
impl Grid {
    /// Creates a one-dimensional grid with no dynamic shared memory.
    pub fn linear(blocks: u32, threads: u32) -> Grid {
        Grid { blocks: [blocks, 1, 1], threads: [threads, 1, 1], dynamic_shared_bytes: 0 }
    }
}
