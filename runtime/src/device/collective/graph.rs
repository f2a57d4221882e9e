//! Recording collectives in a graph.
//!
//! The status that a recorded leg sends depends on two things. The graph's own launches that produce the
//! leg's data are known at recording time, so the leg's status kernel reads their fault records directly. The
//! taints of the graph's inputs are known only at each replay. One extra launch before the replay therefore
//! summarises them in a single record, the *seed*, which every status kernel in the graph reads. As a result,
//! a poisoned input to one collective fails all collectives of the graph.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::status::{self, FaultInputs, Signatures};
use super::{Collective, NcclCalls, NcclRank, sources, uses};
use crate::Result;
use crate::device::faults::RecordSet;
use crate::device::recording::Command;
use crate::device::table::RECORD_BYTES;
use crate::device::{Access, Queue};
use crate::driver::{Launch, Object};

/// The collectives of one graph.
#[derive(Default)]
pub struct Recorded {
    all: Vec<Arc<Collective>>,
    /// For each NCCL communicator that the graph uses, its first collective.
    first_calls: Vec<Arc<Collective>>,
    /// The address of the seed. `None` if no collective uses NCCL.
    seed: Option<u64>,
    /// The ids of the resources whose contents from before a replay are sent to other ranks.
    inputs: BTreeSet<u32>,
}

/// Adds a collective to the graph that the queue is recording.
pub fn record(collective: &Arc<Collective>, queue: &mut Queue<'_>) -> Result<()> {
    let driver = queue.driver();
    let recording = queue.recorder().expect("the queue is recording");
    let Some(nccl_rank) = collective.endpoint.nccl_rank() else {
        recording.begin(&collective.uses().collect::<Vec<_>>())?;
        recording.push_simulated(collective.clone());
        recording.collectives.all.push(collective.clone());
        return Ok(());
    };
    // Do what can fail first, so that an error does not leave half of a call in the graph.
    recording.check_uses(&collective.uses().collect::<Vec<_>>())?;
    recording.reserve(driver, collective.legs.len())?;
    let earlier = recording.collectives.seed.map_or_else(|| driver.allocate(RECORD_BYTES), Ok)?;
    recording.collectives.seed = Some(earlier);
    recording.begin(&[nccl_rank.resource.used(Access::Read)])?;

    let mut records = Vec::new();
    for (leg, Signatures { sent, expected }) in collective.legs.iter().zip(status::signatures(collective, 0))
    {
        let (record, (unread, inputs)) =
            (recording.next_record(driver)?, recording.origins(sources(leg).collect()));
        recording.collectives.inputs.extend(inputs);
        recording.begin(&uses(leg).collect::<Vec<_>>())?;
        if let Some(signature) = sent {
            let mut launches = Vec::new();
            let fault_inputs =
                FaultInputs { table: &recording.table, unread: &unread, is_poisoned: false, earlier };
            nccl_rank.status_kernel.write(
                (record, collective.endpoint.rank, signature),
                fault_inputs,
                |launch| {
                    launches.push(Command::of(launch));
                    Ok(())
                },
            )?;
            launches.into_iter().for_each(|launch| recording.push(launch));
        }
        recording.check(nccl_rank.record_writer(collective, expected));
        records.push(record);
    }
    recording.push(Command::Nccl(NcclCalls { collective: collective.clone(), records }));

    let Recorded { all, first_calls, .. } = &mut recording.collectives;
    all.push(collective.clone());
    if !first_calls.iter().any(|first| Arc::ptr_eq(&first.endpoint, &collective.endpoint)) {
        first_calls.push(collective.clone());
    }
    Ok(())
}

impl Recorded {
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.seed.map(Object::Memory).into_iter()
    }

    pub fn are_simulated(&self) -> bool {
        self.all.first().is_some_and(|first| first.endpoint.nccl_rank().is_none())
    }

    /// Fails if one of the graph's NCCL communicators has failed.
    pub fn refuse_failed(&self) -> Result<()> {
        self.first_calls.iter().try_for_each(|first| first.endpoint.refuse_failed())
    }

    fn nccl_ranks(collectives: &[Arc<Collective>]) -> impl Iterator<Item = (&Collective, &NcclRank)> {
        collectives.iter().filter_map(|it| Some((&**it, it.endpoint.nccl_rank()?)))
    }

    /// Counts the current replay as one call of each communicator, and queues the launch that writes the
    /// seed. Returns the fault records that this launch reads.
    pub fn before_replay(&self, queue: &mut Queue<'_>) -> Result<RecordSet> {
        let (Some(seed), Some((first, nccl_rank))) =
            (self.seed, Recorded::nccl_ranks(&self.first_calls).next())
        else {
            return Ok(RecordSet::default());
        };
        Recorded::nccl_ranks(&self.all).for_each(|(collective, nccl_rank)| nccl_rank.count(collective));
        Recorded::nccl_ranks(&self.first_calls)
            .for_each(|(first, nccl_rank)| nccl_rank.progress().issue(first.site));
        let taint = queue.state.faults.taint_of(self.inputs.iter().copied());
        let written = queue.order_after_collectives().and_then(|()| {
            let (table, is_poisoned) = (&queue.state.faults.table, taint.poison().is_some());
            let fault_inputs = FaultInputs { table, unread: &taint.unread, is_poisoned, earlier: 0 };
            // SAFETY: the kernel writes the graph's own memory, and reads the records of launches that the
            // stream is ordered after.
            let launch = |launch: &Launch<'_>| unsafe { queue.driver().launch(launch, queue.handle()) };
            nccl_rank.status_kernel.write((seed, first.endpoint.rank, 0), fault_inputs, launch)
        });
        self.fail_on(written).map(|()| taint.unread)
    }

    /// Queues the progress updates for the calls that [`Recorded::before_replay`] started. `queued` is the
    /// result of queueing the replay.
    pub fn after_replay(&self, queue: &Queue<'_>, queued: Result<()>) -> Result<()> {
        self.fail_on(queued.and_then(|()| {
            Recorded::nccl_ranks(&self.first_calls).try_for_each(|(_, nccl_rank)| nccl_rank.mark_end(queue))
        }))
    }

    /// Returns `outcome`. If it is an error, first fails every communicator of the graph.
    fn fail_on(&self, outcome: Result<()>) -> Result<()> {
        outcome.inspect_err(|error| {
            Recorded::nccl_ranks(&self.first_calls)
                .for_each(|(_, nccl_rank)| drop(nccl_rank.fail(error.clone())))
        })
    }
}
