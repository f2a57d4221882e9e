//! Multi-GPU programming: collectives on NVIDIA's NCCL, and algorithms over the vectors of all ranks.
//!
//! A [`Communicator`] is one rank. Ranks are threads of one process, or processes under mpirun, srun or
//! torchrun. NCCL is loaded at run time. Simulated devices do not need it, so the same program can run as a
//! unit test, with ranks as threads.
//!
//! The functions here work on the concatenation of all ranks' vectors, in rank order. The vectors may differ
//! in length, and every rank must make the call. The manual's page is `docs/collectives.md`.

mod sort;
mod sums;

#[doc(inline)]
pub use pitchstone_runtime::collective::{
    Communicator, CommunicatorBuilder, Exchange, Reduction, Traffic, UniqueId,
};
pub use sort::sort;
pub use sums::{inclusive_sum, sum};
