//! Many GPUs: collectives on NVIDIA's NCCL, and algorithms over all ranks' vectors.
//!
//! A [`Communicator`] is one rank. Ranks are threads of one process, or processes under mpirun, srun or torchrun. NCCL is
//! opened at run time, and simulators need none, so the same program is a unit test with ranks as threads.
//!
//! The functions here take every rank's vector, laid end to end in the order of the ranks. The vectors may differ in
//! length, and all ranks must make the call. `docs/collectives.md` is the manual.

mod sort;
mod sums;

#[doc(inline)]
pub use pitchstone_runtime::collective::{
    Communicator, CommunicatorBuilder, Exchange, Reduction, Traffic, UniqueId,
};
pub use sort::sort;
pub use sums::{inclusive_sum, sum};
