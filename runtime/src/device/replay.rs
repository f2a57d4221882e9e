//! Making a graph from a [`Recording`], and replaying it.
//!
//! Only when the user's closure has returned are its steps captured by the driver, in one burst on a private
//! stream. So none of the user's code runs during CUDA's stream capture, and that code may allocate and drop
//! as it likes. Without driver graphs, a replay issues the steps one by one.
//!
//! For ordering, a replay is a single piece of work that uses every resource of its steps. For faults, each
//! step counts separately: the graph's kernels write to the graph's own fault records, and each replay ends
//! by copying those to free records of the device's table, where they are read like any launch's.

use std::sync::{Arc, PoisonError};

use super::aliasing::ArenaUses;
use super::collective::Recorded;
use super::faults::Taint;
use super::queue::simulator_finding;
use super::recording::{Command, Recording, Step};
use super::table::{RECORD_BYTES, Table};
use super::{Access, Device, Finally, Marks, Objects, Queue, Resource, Thread, Use, WorkCounts};
use crate::driver::{Handle, Object, Transfer, retry_once};
use crate::error::refuse;
use crate::{Error, Result};

/// A finished recording that can be launched: the implementation of `Graph`.
pub(crate) struct Replay {
    /// The graph's scratch memory, fault records and executable. Every replay writes this resource, so
    /// replays never overlap. It is the first field so that it is dropped before the modules that the
    /// executable refers to.
    own: Arc<Resource>,
    steps: Vec<Step>,
    /// Every resource of the steps, listed once, with `Access::Modify` if any step writes it.
    resources: Step,
    executable: Option<Handle>,
    table: Table,
    records: usize,
    arena_uses: ArenaUses,
    collectives: Recorded,
}

impl Device {
    /// Records the work that this thread queues on this device during `body`.
    pub fn record(self: &Arc<Device>, body: impl FnOnce() -> Result<()>) -> Result<Replay> {
        let me = Thread::current();
        self.queue_unrecorded("another graph")?.state.recordings.push((me, Recording::default()));
        // The recording must be released even if `body` panics. Dropping a resource takes the lock, so that
        // must happen after the lock is released.
        let mut taken = None;
        let outcome = {
            let _take = Finally(|| {
                let mut state = self.lock();
                let index = state.recordings.iter().position(|(thread, _)| *thread == me);
                let recording = index.map(|index| state.recordings.remove(index).1);
                drop(state);
                taken = recording.map(|recording| Replay::new(self, recording));
            });
            body()
        };
        outcome?;
        let mut replay = taken.expect("only this call ends its recording");
        self.reserve_records(replay.records)?;
        if self.driver.capabilities().graphs && replay.steps.iter().any(|step| !step.commands.is_empty()) {
            replay.instantiate()?;
        }
        Ok(replay)
    }

    /// Grows the device's table to at least `count` fault records.
    pub(super) fn reserve_records(&self, count: usize) -> Result<()> {
        let state = &mut *self.lock();
        if count > state.faults.capacity() {
            self.driver.bind()?;
            let side = state.streams.side(&*self.driver)?;
            state.faults.reserve(&*self.driver, count, state.streams[side].handle)?;
        }
        Ok(())
    }
}

impl Replay {
    fn new(device: &Arc<Device>, recording: Recording) -> Replay {
        let Recording { mut steps, scratch, table, records, collectives } = recording;
        let objects = scratch.objects().chain(table.objects()).chain(collectives.objects()).collect();
        // SAFETY: the recording allocated them, and only replays use them.
        let own = Resource::new(device, Marks::default(), unsafe { Objects::new(objects) });
        if records > 0 {
            let commands = table.zeros(0..records).map(Command::Transfer).collect();
            steps.insert(0, Step { commands, ..Step::default() });
        }
        let widened = |it: Use<'_>| {
            (it.resource.clone(), if it.access == Access::Read { Access::Read } else { Access::Modify })
        };
        let mut uses: Vec<_> = steps.iter().flat_map(Step::uses).map(widened).collect();
        uses.sort_by_key(|(resource, access)| (resource.whole, *access == Access::Read));
        uses.dedup_by_key(|(resource, _)| resource.whole);
        let (resources, arena_uses) =
            (Step { uses, ..Step::default() }, ArenaUses::of(steps.iter().map(Step::uses)));
        Replay { own, steps, resources, executable: None, table, records, arena_uses, collectives }
    }

    /// Captures the steps into a CUDA graph, and instantiates it.
    fn instantiate(&mut self) -> Result<()> {
        let (device, driver) = (&self.own.device, &*self.own.device.driver);
        driver.bind()?;
        let stream = driver.create_stream()?;
        // SAFETY: a capturing stream runs nothing. The stream and the graph are ours alone, and the
        // executable needs neither.
        let executable = unsafe {
            let executable = driver.begin_capture(stream).and_then(|()| {
                let issued = self.steps.iter().try_for_each(|step| step.issue(driver, stream));
                let graph = retry_once(|| driver.end_capture(stream))
                    .map_err(|error| issued.clone().err().unwrap_or(error))?;
                let executable = issued.and_then(|()| driver.instantiate(graph));
                driver.discard(Object::Graph(graph));
                executable
            });
            driver.discard(Object::Stream(stream));
            executable.map_err(|error| error.context("cannot make the graph"))?
        };
        // SAFETY: the executable is new, and only replays use it.
        let owner = (unsafe { Objects::new(vec![Object::Executable(executable)]) }, self.own.clone());
        (self.own, self.executable) = (Resource::new(device, Marks::default(), owner), Some(executable));
        Ok(())
    }

    pub fn device(&self) -> &Device {
        &self.own.device
    }

    /// Returns a queue with enough fault records, once no blocking copy is using the graph's resources. Fails
    /// if a loan conflicts with the replay.
    fn queue(&self) -> Result<Queue<'_>> {
        let device = self.device();
        loop {
            let queue = device.queue_with_records(self.records)?;
            queue.refuse_recording("another graph")?;
            let mut copying = false;
            for Use { resource, access } in self.resources.uses() {
                let usage = &queue.state.usage[resource.whole as usize];
                if usage.writers > 0 || usage.readers > 0 && access != Access::Read {
                    refuse!(
                        InUse,
                        "the graph uses a vector that is lent to the host or to another library; end that loan first"
                    );
                }
                copying |= usage.copies > 0;
            }
            if !copying {
                return Ok(queue);
            }
            drop(device.copied.wait(queue.state).unwrap_or_else(PoisonError::into_inner));
        }
    }

    fn work(steps: &[Step]) -> WorkCounts {
        let count = |test: fn(&&Command) -> bool| {
            steps.iter().flat_map(|step| &step.commands).filter(test).count() as u64
        };
        WorkCounts {
            launches: count(|command| matches!(command, Command::Launch { .. })),
            memsets: count(|command| matches!(command, Command::Transfer(it) if it.is_memset())),
        }
    }

    /// Queues one replay on the current stream.
    pub fn launch(&self) -> Result<()> {
        let mut queue = self.queue()?;
        let (driver, stream) = (queue.driver(), queue.handle());
        self.collectives.refuse_failed()?;
        self.arena_uses.check_and_update()?;
        queue.begin(&[self.own.used(Access::Modify)])?;
        queue.order(self.resources.uses())?;
        if self.collectives.are_simulated() {
            return self.step_by_step(&mut queue).inspect_err(|error| self.poison(&mut queue, error));
        }
        let held = self.collectives.before_replay(&mut queue)?;

        // The faults that the simulator finds, each with the index of its step.
        let mut findings = Vec::new();
        // SAFETY: the stream is ordered for every resource of the graph, and the requested records are free.
        let queued = unsafe {
            queue
                .measured(
                    "graph",
                    || Replay::work(&self.steps),
                    || match self.executable {
                        Some(executable) => driver.launch_graph(executable, stream),
                        None => self.steps.iter().enumerate().try_for_each(|(index, step)| {
                            findings.extend(
                                simulator_finding(step.issue(driver, stream))?.map(|error| (index, error)),
                            );
                            Ok(())
                        }),
                    },
                )
                .and_then(|()| {
                    let mut copies = self.table.copies(self.records, &queue.state.faults.table, queue.record);
                    copies.try_for_each(|copy| driver.transfer(copy, stream))
                })
        };
        self.collectives.after_replay(&queue, queued).inspect_err(|error| self.poison(&mut queue, error))?;
        if self.records > 0 || !findings.is_empty() || !queue.state.faults.all_clean() {
            let mut findings = findings.into_iter().peekable();
            for (index, step) in self.steps.iter().enumerate() {
                let caught = findings.next_if(|(at, _)| *at == index).map(|(_, error)| error);
                queue.track_faults(step.uses(), step.checked.clone(), caught);
            }
            queue.state.faults.hold(&held);
        }
        Ok(())
    }

    /// Replays a graph that has simulated collectives. Tracks the faults of each step before running the
    /// next, because a collective must tell the other ranks of the panics so far.
    fn step_by_step(&self, queue: &mut Queue<'_>) -> Result<()> {
        let (driver, stream, first) = (queue.driver(), queue.handle(), queue.record);
        for step in &self.steps {
            if let Some(collective) = &step.simulated {
                collective.run_simulated(queue)?;
                continue;
            }
            let work = || Replay::work(std::slice::from_ref(step));
            // SAFETY: the stream is ordered for every resource of the graph.
            let caught =
                simulator_finding(queue.measured("graph", work, || unsafe { step.issue(driver, stream) }))?;
            if step.checked.is_some() {
                let (to, from) = (
                    queue.state.faults.table.address(queue.record),
                    self.table.address(queue.record - first),
                );
                // SAFETY: both addresses are fault records, and the device's was free when it was requested.
                unsafe { driver.transfer(Transfer::Copy { to, from, bytes: RECORD_BYTES }, stream)? };
            }
            queue.track_faults(step.uses(), step.checked.clone(), caught);
        }
        Ok(())
    }

    /// Poisons everything that the graph writes, after a replay failed to queue. Some steps may still run,
    /// and their fault records would never be read.
    fn poison(&self, queue: &mut Queue<'_>, error: &Error) {
        let written = self.steps.iter().flat_map(Step::uses).filter(|it| it.access != Access::Read);
        queue.state.faults.propagate(written, Taint::poisoned(error.clone()));
    }
}
