//! Collectives in graphs.
//!
//! The status of a recorded leg has two sources. The graph's own launches that lead to its data are known when it is
//! recorded. What went into the graph's inputs is known only at each replay, so one launch before the replay sums that
//! up in a *seed*, which every status in the graph reads. A bad input to one collective therefore fails all of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::status::{self, Doubts};
use super::{Collective, Order, Port, sources, uses};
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
    /// The first collective of each communicator on NCCL.
    firsts: Vec<Arc<Collective>>,
    /// The address of the seed, if there are any on NCCL.
    seed: Option<u64>,
    /// The resources whose contents from before a replay reach another rank.
    inputs: BTreeSet<u32>,
}

/// Adds a collective to the graph that the queue is recording.
pub fn record(collective: &Arc<Collective>, queue: &mut Queue<'_>) -> Result<()> {
    let driver = queue.driver();
    let recording = queue.recorder().expect("the queue is recording");
    let Some(port) = collective.endpoint.port() else {
        recording.begin(&collective.uses().collect::<Vec<_>>())?;
        recording.meet(collective.clone());
        recording.collectives.all.push(collective.clone());
        return Ok(());
    };
    // What can fail comes first, so that an error leaves no half of a call in the graph.
    recording.admit(&collective.uses().collect::<Vec<_>>())?;
    recording.reserve(driver, collective.legs.len())?;
    let earlier = recording.collectives.seed.map_or_else(|| driver.allocate(RECORD_BYTES), Ok)?;
    recording.collectives.seed = Some(earlier);
    recording.begin(&[port.resource.used(Access::Read)])?;

    let mut records = Vec::new();
    for (leg, (sent, expected)) in collective.legs.iter().zip(status::signatures(collective, 0)) {
        let (record, (suspects, inputs)) =
            (recording.next_record(driver)?, recording.origins(sources(leg).collect()));
        recording.collectives.inputs.extend(inputs);
        recording.begin(&uses(leg).collect::<Vec<_>>())?;
        if let Some(signature) = sent {
            let mut launches = Vec::new();
            let doubts = Doubts { table: &recording.table, suspects: &suspects, is_known: false, earlier };
            port.reporter.write((record, collective.endpoint.rank, signature), doubts, |launch| {
                launches.push(Command::of(launch));
                Ok(())
            })?;
            launches.into_iter().for_each(|launch| recording.push(launch));
        }
        recording.check(port.source(collective, expected));
        records.push(record);
    }
    recording.push(Command::Nccl(Order { collective: collective.clone(), records }));

    let Recorded { all, firsts, .. } = &mut recording.collectives;
    all.push(collective.clone());
    if !firsts.iter().any(|first| Arc::ptr_eq(&first.endpoint, &collective.endpoint)) {
        firsts.push(collective.clone());
    }
    Ok(())
}

impl Recorded {
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.seed.map(Object::Memory).into_iter()
    }

    pub fn are_simulated(&self) -> bool {
        self.all.first().is_some_and(|first| first.endpoint.port().is_none())
    }

    pub fn refuse_failed(&self) -> Result<()> {
        self.firsts.iter().try_for_each(|first| first.endpoint.refuse_failed())
    }

    fn ports(collectives: &[Arc<Collective>]) -> impl Iterator<Item = (&Collective, &Port)> {
        collectives.iter().filter_map(|it| Some((&**it, it.endpoint.port()?)))
    }

    /// Starts a replay that has begun as one call of each communicator, and writes the seed. Gives the records that this
    /// reads.
    pub fn before_replay(&self, queue: &mut Queue<'_>) -> Result<RecordSet> {
        let (Some(seed), Some((first, port))) = (self.seed, Recorded::ports(&self.firsts).next()) else {
            return Ok(RecordSet::default());
        };
        Recorded::ports(&self.all).for_each(|(collective, port)| port.count(collective));
        Recorded::ports(&self.firsts).for_each(|(first, port)| port.progress().issue(first.site));
        let taint = queue.state.faults.taint_of(self.inputs.iter().copied());
        let written = queue.follow_collectives().and_then(|()| {
            let (table, is_known) = (&queue.state.faults.table, taint.poison().is_some());
            let doubts = Doubts { table, suspects: &taint.suspects, is_known, earlier: 0 };
            // SAFETY: it writes the graph's own memory, and reads the records of launches that the stream is ordered after.
            let launch = |launch: &Launch<'_>| unsafe { queue.driver().launch(launch, queue.handle()) };
            port.reporter.write((seed, first.endpoint.rank, 0), doubts, launch)
        });
        self.fail_on(written).map(|()| taint.suspects)
    }

    /// Ends the calls of [`Recorded::before_replay`], given whether the replay was `queued`.
    pub fn after_replay(&self, queue: &Queue<'_>, queued: Result<()>) -> Result<()> {
        self.fail_on(
            queued
                .and_then(|()| Recorded::ports(&self.firsts).try_for_each(|(_, port)| port.mark_end(queue))),
        )
    }

    fn fail_on(&self, outcome: Result<()>) -> Result<()> {
        outcome.inspect_err(|error| {
            Recorded::ports(&self.firsts).for_each(|(_, port)| drop(port.fail(error.clone())))
        })
    }
}
