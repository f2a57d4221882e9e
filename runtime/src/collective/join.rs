//! Creating communicators: for several devices of this process, or for one rank of a multi-process job.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use pitchstone_codegen::toolchain::Environment;

use super::Communicator;
use super::launcher::Job;
use super::rendezvous::Rendezvous;
use crate::device::collective::{Deadline, Endpoint, is_simulated, simulated_id};
use crate::driver::nccl::{Id, Nccl};
use crate::error::refuse;
use crate::{Cuda, Result, settings};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// The most ranks in a communicator. A larger size is rejected before anything is allocated for it.
const MOST_RANKS: usize = 1 << 20;

/// The id through which the ranks of one communicator find each other: NCCL's `ncclUniqueId`.
///
/// One rank creates it, and sends its bytes to the others by any means, such as `MPI_Bcast` or a file. It can
/// be used once, and only while the process that created it lives. Anyone who has it can join, so treat it as
/// a password.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct UniqueId(Id);

impl UniqueId {
    /// Creates an id: for ranks on GPUs if `cuda` is a GPU, and for simulated ranks if it is a simulator.
    pub fn new(cuda: &Cuda) -> Result<UniqueId> {
        new_id(load_nccl(cuda)?).map(UniqueId)
    }

    /// Rebuilds an id from the output of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: [u8; 128]) -> UniqueId {
        UniqueId(Id(bytes))
    }

    /// Returns the id's bytes, to send to the other ranks.
    pub fn to_bytes(self) -> [u8; 128] {
        self.0.0
    }
}

impl fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UniqueId").finish_non_exhaustive()
    }
}

/// Loads NCCL, or returns `None` if the device is a simulator.
fn load_nccl(cuda: &Cuda) -> Result<Option<Nccl>> {
    (!cuda.is_simulator())
        .then(|| Nccl::load(cuda.environment(), Some(cuda.properties().__gpu())))
        .transpose()
}

fn new_id(nccl: Option<Nccl>) -> Result<Id> {
    nccl.map_or_else(|| Ok(simulated_id()), |nccl| nccl.unique_id())
}

/// A builder for [`Communicator`]s. Options that are not set here come from the environment.
#[derive(Clone, Default)]
#[must_use]
pub struct CommunicatorBuilder {
    timeout: Option<Duration>,
    cuda: Option<Cuda>,
    rank: Option<(usize, usize)>,
    id: Option<UniqueId>,
    address: Option<String>,
    token: Option<String>,
}

impl Communicator {
    /// Joins the job that mpirun, srun or torchrun started, as this process's rank, on the GPU of its local
    /// rank.
    ///
    /// Waits until the other ranks have joined. With no launcher, the process is the only rank.
    pub fn from_env() -> Result<Communicator> {
        Communicator::builder().join()
    }

    /// Creates one rank for each of `devices`, in order. Move each to a thread of its own.
    ///
    /// The devices must be different GPUs, or simulators that were opened separately and are not clones.
    pub fn local(devices: &[Cuda]) -> Result<Vec<Communicator>> {
        Communicator::builder().local(devices)
    }

    /// Returns a builder, to choose the timeout, the device, the rank, or how the ranks find each other.
    pub fn builder() -> CommunicatorBuilder {
        CommunicatorBuilder::default()
    }
}

impl CommunicatorBuilder {
    /// Sets how long a rank waits for the others, when joining or in any one call, before the communicator
    /// fails. The default is `PITCHSTONE_TIMEOUT`, or else five minutes.
    pub fn timeout(self, timeout: Duration) -> CommunicatorBuilder {
        CommunicatorBuilder { timeout: Some(timeout), ..self }
    }

    /// Sets the device for [`join`](Self::join).
    pub fn cuda(self, cuda: &Cuda) -> CommunicatorBuilder {
        CommunicatorBuilder { cuda: Some(cuda.clone()), ..self }
    }

    /// Sets the rank and the number of ranks for [`join`](Self::join), in place of a launcher's.
    pub fn rank(self, rank: usize, size: usize) -> CommunicatorBuilder {
        CommunicatorBuilder { rank: Some((rank, size)), ..self }
    }

    /// Sets an id that you have distributed to all ranks yourself. [`join`](Self::join) then needs no
    /// rendezvous and no token.
    pub fn id(self, id: UniqueId) -> CommunicatorBuilder {
        CommunicatorBuilder { id: Some(id), ..self }
    }

    /// Sets the `HOST:PORT` at which rank 0 hands out the id, in place of `PITCHSTONE_RENDEZVOUS`.
    pub fn rendezvous(self, address: impl Into<String>) -> CommunicatorBuilder {
        CommunicatorBuilder { address: Some(address.into()), ..self }
    }

    /// Sets the secret that the ranks of this job share, in place of `PITCHSTONE_TOKEN`. It is never sent.
    pub fn token(self, token: impl Into<String>) -> CommunicatorBuilder {
        CommunicatorBuilder { token: Some(token.into()), ..self }
    }

    fn deadline(&self, environment: &Environment) -> Result<Deadline> {
        match self.timeout.map_or_else(|| settings::timeout(environment), |timeout| Ok(Some(timeout)))? {
            Some(Duration::ZERO) => refuse!(InvalidInput, "a communicator's timeout must not be zero"),
            timeout => Ok(Deadline::after(timeout.unwrap_or(DEFAULT_TIMEOUT))),
        }
    }

    /// Creates one rank for each of `devices`, as [`Communicator::local`] does. Of this builder's options,
    /// only the timeout applies.
    pub fn local(self, devices: &[Cuda]) -> Result<Vec<Communicator>> {
        let Some(first) = devices.first() else {
            refuse!(InvalidInput, "a communicator needs at least one device")
        };
        let driver = |cuda: &Cuda| cuda.device_state().driver.context().map(|(library, _)| library);
        for (rank, cuda) in devices.iter().enumerate() {
            let is_same = |other: &Cuda| match cuda.is_simulator() {
                true => Arc::ptr_eq(other.device_state(), cuda.device_state()),
                false => other.properties().ordinal == cuda.properties().ordinal,
            };
            if driver(cuda) != driver(first) {
                refuse!(
                    InvalidInput,
                    "the devices of ranks 0 and {rank} must be simulators, or GPUs of one driver"
                );
            } else if let Some(other) = devices[..rank].iter().position(is_same) {
                refuse!(
                    InvalidInput,
                    "ranks {other} and {rank} have the same device; give each a GPU, or a `Cuda::simulator()`, of its own"
                );
            }
        }
        let (deadline, nccl) = (self.deadline(first.environment())?, load_nccl(first)?);
        connect(devices, 0, devices.len(), (nccl, new_id(nccl)?), deadline)
    }

    /// Joins a job as [`Communicator::from_env`] does, with this builder's options.
    pub fn join(self) -> Result<Communicator> {
        let environment =
            self.cuda.as_ref().map_or_else(Environment::current, |cuda| cuda.environment().clone());
        let deadline = self.deadline(&environment)?;
        let job =
            self.rank.map_or_else(|| Job::find(&environment), |(rank, size)| Ok(Job::given(rank, size)))?;
        let Job { rank, size, .. } = job;
        if rank >= size || size > MOST_RANKS {
            refuse!(
                InvalidInput,
                "cannot be rank {rank} of {size}: ranks count from 0, and there can be {MOST_RANKS}"
            );
        }
        let cuda = self.cuda.clone().map_or_else(|| job.open_device(&environment), Ok)?;
        if cuda.is_simulator() && self.rank.is_none() && size > 1 {
            refuse!(
                Unsupported,
                "this process is rank {rank} of {size}, and has only the simulator. Simulated ranks are threads of one \
                 process: make them with `Communicator::local`"
            );
        }
        let nccl = load_nccl(&cuda)?;
        let id = match self.id {
            Some(UniqueId(id)) => id,
            None if size == 1 => new_id(nccl)?,
            None if rank == 0 => {
                self.make_rendezvous(&job, &environment, deadline)?.serve(size, new_id(nccl)?)?
            }
            None => self.make_rendezvous(&job, &environment, deadline)?.fetch(rank, size)?,
        };
        if nccl.is_some() && is_simulated(id) {
            refuse!(InvalidInput, "rank {rank} is on a GPU, but the id was made for simulators");
        }
        Ok(connect(&[cuda], rank, size, (nccl, id), deadline)?.remove(0))
    }

    /// Chooses the rendezvous address and token: from the builder, or else the environment, or else the
    /// launcher.
    fn make_rendezvous(
        &self,
        job: &Job,
        environment: &Environment,
        deadline: Deadline,
    ) -> Result<Rendezvous> {
        let set = environment.var("PITCHSTONE_TOKEN").map(|token| token.to_string_lossy().into_owned());
        let token = self.token.clone().or(set).or(job.key.clone());
        let Some(token) = token.as_deref().map(str::trim).filter(|token| !token.is_empty()) else {
            refuse!(
                InvalidInput,
                "this job has no token; set PITCHSTONE_TOKEN to the same secret for all its ranks"
            );
        };
        let chosen = match &self.address {
            Some(address) => match settings::host_and_port(address) {
                None => {
                    refuse!(InvalidInput, "the rendezvous is {address:?}; use {}", settings::ADDRESS_FORM)
                }
                address => address,
            },
            None => settings::rendezvous(environment)?,
        };
        let Some((host, port)) = chosen.or_else(|| job.address(token)) else {
            refuse!(
                InvalidInput,
                "nothing says where rank 0 is; set PITCHSTONE_RENDEZVOUS to its {} for all ranks",
                settings::ADDRESS_FORM
            );
        };
        Ok(Rendezvous::new(host, port, token, deadline))
    }
}

/// Joins one rank for each device, numbered consecutively from `first`.
fn connect(
    devices: &[Cuda],
    first: usize,
    size: usize,
    id: (Option<Nccl>, Id),
    deadline: Deadline,
) -> Result<Vec<Communicator>> {
    let ranks: Vec<_> = (first..).zip(devices.iter().map(|cuda| cuda.device_state().clone())).collect();
    let endpoints = Endpoint::join(&ranks, size, id, deadline)?.into_iter();
    Ok(endpoints.zip(devices).map(|(endpoint, cuda)| Communicator { endpoint, cuda: cuda.clone() }).collect())
}

/// Omits the token and the id, which are secrets.
impl fmt::Debug for CommunicatorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let CommunicatorBuilder { timeout, rank, address, .. } = self;
        let mut fields = f.debug_struct("CommunicatorBuilder");
        fields
            .field("timeout", timeout)
            .field("rank", rank)
            .field("rendezvous", address)
            .finish_non_exhaustive()
    }
}
