//! Collectives as work on a device: ordered like launches, with panics that cross from rank to rank.
//!
//! # Model
//!
//! A collective has one or more *legs*. A leg is to the fault tracker what a launch is: it reads some resources and writes
//! others, and a panic spreads from the first to the second. A call that all ranks make is one leg. An exchange has a leg
//! for each send and then one for each receive, so that a bad message from one rank leaves the others' alone.
//!
//! | Between | The data | A panic |
//! |---|---|---|
//! | GPUs | goes through NCCL (`port`), under a watchdog (`team`) | goes with it, as a word that the device computes (`status`) |
//! | simulators | is handed over on the host (`simulated`), where the calls are compared (`room`) | goes with it as an `Error` |

mod call;
mod graph;
mod health;
mod matching;
mod nccl_rank;
mod simulated;
mod status;
mod watchdog;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub(crate) use call::{Buffer, Message, Pattern, Reducer, Site, hash};
pub use call::{Reduction, Traffic};
pub(super) use graph::Recorded;
use matching::SimulatedRank;
pub(crate) use matching::{is_simulated, simulated_id};
pub(super) use nccl_rank::NcclCalls;
use nccl_rank::NcclRank;
pub(super) use status::StatusReader;
use watchdog::LocalRanks;

use super::faults::Taint;
use super::{Access, Device, Mark, Queue, Resource, State, Use};
use crate::driver::nccl::{Id, Nccl};
use crate::{Error, Result};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A time limit that has started to run.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    start: Instant,
    pub timeout: Duration,
}

impl Deadline {
    pub fn after(timeout: Duration) -> Deadline {
        Deadline { start: Instant::now(), timeout }
    }

    /// The time that is left, unless it has passed.
    pub fn left(self) -> Option<Duration> {
        self.timeout.checked_sub(self.start.elapsed()).filter(|left| !left.is_zero())
    }
}

impl std::fmt::Display for Deadline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the timeout of {:?} (PITCHSTONE_TIMEOUT)", self.timeout)
    }
}

/// One rank's end of a communicator. Graphs that use it keep it alive.
pub(crate) struct Endpoint {
    pub rank: usize,
    pub size: usize,
    device: Arc<Device>,
    traffic: Mutex<Traffic>,
    transport: Transport,
}

enum Transport {
    Simulated(SimulatedRank),
    Nccl(NcclRank),
}

impl Endpoint {
    /// Joins some ranks of one communicator, each on its device, and waits for the others. Simulators need no `nccl`.
    pub fn join(
        ranks: &[(usize, Arc<Device>)],
        size: usize,
        (nccl, id): (Option<Nccl>, Id),
        deadline: Deadline,
    ) -> Result<Vec<Arc<Endpoint>>> {
        let transports: Vec<_> = match nccl {
            None => SimulatedRank::join(ranks, size, id, deadline)?
                .into_iter()
                .map(Transport::Simulated)
                .collect(),
            Some(nccl) => {
                let local_ranks = LocalRanks::join(nccl, id, ranks, size, deadline)?;
                let nccl_rank = |(member, (_, device)): (_, &(_, _))| {
                    NcclRank::new(device, &local_ranks, member).map(Transport::Nccl)
                };
                ranks.iter().enumerate().map(nccl_rank).collect::<Result<_>>()?
            }
        };
        let endpoint = |((rank, device), transport)| {
            Arc::new(Endpoint { rank, size, device, traffic: Mutex::default(), transport })
        };
        Ok(ranks.iter().cloned().zip(transports).map(endpoint).collect())
    }

    pub fn traffic(&self) -> Traffic {
        *lock(&self.traffic)
    }

    fn nccl_rank(&self) -> Option<&NcclRank> {
        match &self.transport {
            Transport::Nccl(nccl_rank) => Some(nccl_rank),
            Transport::Simulated(_) => None,
        }
    }

    fn refuse_failed(&self) -> Result<()> {
        let failure = match &self.transport {
            Transport::Simulated(simulated_rank) => simulated_rank.failure(),
            Transport::Nccl(nccl_rank) => nccl_rank.failure(),
        };
        failure.map_or(Ok(()), |error| Err(error.context("the communicator has failed")))
    }
}

/// The resources that one leg uses.
pub(crate) type Leg = Vec<(Arc<Resource>, Access)>;

fn uses(leg: &Leg) -> impl Iterator<Item = Use<'_>> + Clone {
    leg.iter().map(|(resource, access)| resource.used(*access))
}

/// The resources whose contents a leg sends.
fn sources(leg: &Leg) -> impl Iterator<Item = u32> {
    uses(leg).filter(Use::reads).map(|it| it.resource.id)
}

/// One call of one rank.
pub(crate) struct Collective {
    pub endpoint: Arc<Endpoint>,
    pub site: Site,
    pub pattern: Pattern,
    pub legs: Vec<Leg>,
}

impl Collective {
    /// Queues it on the current stream, or records it. Gives its mark.
    ///
    /// # Safety
    ///
    /// Each buffer of the pattern must lie in a resource of its leg, which the caller borrows as the leg's access needs,
    /// and every peer and root must be a rank.
    pub unsafe fn queue(self) -> Result<Mark> {
        // It is declared before the queue, so that its resources are dropped after the lock is released.
        let collective = Arc::new(self);
        let (device, nccl_rank) = (&collective.endpoint.device, collective.endpoint.nccl_rank());
        collective.endpoint.refuse_failed()?;
        let records = nccl_rank.map_or(0, |_| collective.legs.len());
        device.reserve_records(records)?;
        let mut queue = device.queue_with_records(records)?;
        if queue.is_recording() {
            return graph::record(&collective, &mut queue).map(|()| queue.mark);
        }
        let own = nccl_rank.map(|nccl_rank| nccl_rank.resource.used(Access::Read));
        let mark = queue.begin(&collective.uses().chain(own).collect::<Vec<_>>())?;
        match nccl_rank {
            Some(nccl_rank) => nccl_rank.queue(&collective, &mut queue),
            None => collective.run_simulated(&mut queue),
        }
        .inspect_err(|error| collective.poison(&mut queue, error))?;
        Ok(mark)
    }

    fn uses(&self) -> impl Iterator<Item = Use<'_>> + Clone {
        self.legs.iter().flat_map(uses)
    }

    /// A call that fails half way may have written anything.
    fn poison(&self, queue: &mut Queue<'_>, error: &Error) {
        queue
            .state
            .faults
            .propagate(self.uses().filter(|it| it.access != Access::Read), Taint::poisoned(error.clone()));
    }

    /// Adds it to its rank's traffic.
    fn count(&self) {
        let Endpoint { rank, size, traffic, .. } = &*self.endpoint;
        let ((sent, received), mut traffic) = (self.pattern.bytes(*rank, *size), lock(traffic));
        traffic.calls += 1;
        traffic.bytes_sent += sent as u64;
        traffic.bytes_received += received as u64;
    }
}

impl Queue<'_> {
    /// Orders the work that has begun after the device's last collective, and the next collective after it.
    fn order_after_collectives(&mut self) -> Result<()> {
        let (driver, State { streams, collective, .. }) = (self.driver(), &mut *self.state);
        streams.order(driver, collective, self.mark, true)
    }
}
