//! Collectives as work on a device: ordered like launches, with panics that propagate from rank to rank.
//!
//! # Ordering model
//!
//! A collective is one piece of work on the current stream, ordered with other work on its vectors as the
//! [parent module](super) describes. In addition, each collective waits for the device's previous one,
//! whatever its stream or communicator, because NCCL can deadlock if ranks run their collectives in different
//! orders.
//!
//! ```text
//! stream A: all_reduce(xs)
//! stream B: kernel(ys)       overlaps with the all-reduce
//! stream B: broadcast(zs)    waits for the all-reduce, though they share no vector
//! ```
//!
//! # Fault model
//!
//! A rank always takes part in a collective, even if its input is poisoned, since the other ranks would
//! otherwise hang. A *status* travels with the data, and poisons what the receivers write.
//!
//! The unit of propagation is a *leg*: a set of resources that is treated as one launch, so that a panic
//! behind any that it reads reaches all that it writes. A collective of all ranks is one leg. An exchange has
//! a leg for each send and then one for each receive, so that a bad message from one rank does not poison the
//! messages from others.
//!
//! ```text
//! rank 0: xs = divide(..)    panics; no host knows yet
//! both:   all_reduce(xs)     rank 0's status says "failed"
//! rank 1: xs.copy_out()      Err: took data that came from rank 0, where a kernel panicked
//! ```
//!
//! The communicator stays usable after that. It *fails*, for good, when calls do not match, a rank is missing
//! at the timeout, or NCCL reports an error.
//!
//! # Transports
//!
//! | Between | The data | The status |
//! |---|---|---|
//! | GPUs | goes through NCCL (`nccl_rank`), with a timeout (`watchdog`, `health`) | is two words that a kernel computes (`status`) |
//! | simulators | is copied through the host (`simulated`), where calls are compared (`matching`) | is an `Error` |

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

    /// Returns the remaining time, or `None` if the deadline has passed.
    pub fn left(self) -> Option<Duration> {
        self.timeout.checked_sub(self.start.elapsed()).filter(|left| !left.is_zero())
    }
}

impl std::fmt::Display for Deadline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the timeout of {:?} (PITCHSTONE_TIMEOUT)", self.timeout)
    }
}

/// One rank's end of a communicator. Graphs that use the communicator keep it alive.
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
    /// Joins `ranks`, each with its device, to a communicator of `size` ranks, and waits for the other ranks.
    /// `nccl` is `None` for simulators.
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

    /// Fails if the communicator has failed.
    fn refuse_failed(&self) -> Result<()> {
        let failure = match &self.transport {
            Transport::Simulated(simulated_rank) => simulated_rank.failure(),
            Transport::Nccl(nccl_rank) => nccl_rank.failure(),
        };
        failure.map_or(Ok(()), |error| Err(error.context("the communicator has failed")))
    }
}

/// The resources of one leg of a collective, which is the unit of fault propagation. See the module's
/// documentation.
pub(crate) type Leg = Vec<(Arc<Resource>, Access)>;

fn uses(leg: &Leg) -> impl Iterator<Item = Use<'_>> + Clone {
    leg.iter().map(|(resource, access)| resource.used(*access))
}

/// Returns the ids of the resources that a leg reads.
fn sources(leg: &Leg) -> impl Iterator<Item = u32> {
    uses(leg).filter(Use::reads).map(|it| it.resource.id)
}

/// One rank's call of a collective.
pub(crate) struct Collective {
    pub endpoint: Arc<Endpoint>,
    pub site: Site,
    pub pattern: Pattern,
    pub legs: Vec<Leg>,
}

impl Collective {
    /// Queues the collective on the current stream, or records it in a graph. Returns its mark.
    ///
    /// # Safety
    ///
    /// Each buffer of the pattern must lie in a resource of its leg, which the caller must borrow as the
    /// leg's access requires. Every peer and root must be a valid rank.
    pub unsafe fn queue(self) -> Result<Mark> {
        // Declared before `queue`, so that the resources are dropped after the lock is released.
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

    /// Poisons every output, because a call that fails half way may have written anything.
    fn poison(&self, queue: &mut Queue<'_>, error: &Error) {
        queue
            .state
            .faults
            .propagate(self.uses().filter(|it| it.access != Access::Read), Taint::poisoned(error.clone()));
    }

    /// Adds this call to its rank's [`Traffic`].
    fn count(&self) {
        let Endpoint { rank, size, traffic, .. } = &*self.endpoint;
        let ((sent, received), mut traffic) = (self.pattern.bytes(*rank, *size), lock(traffic));
        traffic.calls += 1;
        traffic.bytes_sent += sent as u64;
        traffic.bytes_received += received as u64;
    }
}

impl Queue<'_> {
    /// Orders the current work after the device's previous collective, and the next collective after it.
    fn order_after_collectives(&mut self) -> Result<()> {
        let (driver, State { streams, collective, .. }) = (self.driver(), &mut *self.state);
        streams.order(driver, collective, self.mark, true)
    }
}
