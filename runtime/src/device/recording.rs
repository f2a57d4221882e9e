//! Recording work, and replaying it.
//!
//! Work is first recorded in a list of our own, and only then captured by the driver, in one burst on a private
//! stream. So none of the user's code runs while CUDA is capturing, and it may allocate and drop as it likes.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError};

use pitchstone_codegen::Program;

use super::Parts;
use super::collective::{Collective, Order, Recorded};
use super::faults::{RecordSet, Source, Taint};
use super::queue::caught;
use super::scratch::Scratch;
use super::table::{RECORD_BYTES, Table};
use super::tenancy::Lodgings;
use super::{Access, Device, Finally, Marks, Objects, Queue, Resource, Thread, Use};
use crate::driver::{Driver, Grid, Handle, Launch, Object, Transfer, twice};
use crate::error::refuse;
use crate::{Error, Result};

pub(super) enum Command {
    Transfer(Transfer),
    Launch { grid: Grid, words: Vec<u64>, starts: Vec<usize>, lens: Vec<u64> },
    Nccl(Order),
}

impl Command {
    pub fn of(&Launch { grid, words, starts, lens }: &Launch<'_>) -> Command {
        Command::Launch { grid, words: words.into(), starts: starts.into(), lens: lens.into() }
    }
}

/// One piece of work. It keeps what it uses alive.
#[derive(Default)]
struct Step {
    uses: Vec<(Arc<Resource>, Access)>,
    commands: Vec<Command>,
    /// Its launch or its collective, if that has a fault record.
    checked: Option<Source>,
    /// Set in place of commands, if it is a collective between simulators.
    meeting: Option<Arc<Collective>>,
}

impl Step {
    fn uses(&self) -> impl Iterator<Item = Use<'_>> + Clone {
        self.uses.iter().map(|(resource, access)| resource.used(*access))
    }

    /// # Safety
    ///
    /// The stream must be capturing, or be ordered for the step's uses and for the graph's own memory.
    unsafe fn issue(&self, driver: &dyn Driver, stream: Handle) -> Result<()> {
        // SAFETY: whoever recorded each command vouched for it, given that order.
        self.commands.iter().try_for_each(|command| unsafe {
            match command {
                Command::Transfer(transfer) => driver.transfer(*transfer, stream),
                Command::Launch { grid, words, starts, lens } => {
                    driver.launch(&Launch { grid: *grid, words, starts, lens }, stream)
                }
                Command::Nccl(order) => order.issue(stream),
            }
        })
    }
}

#[derive(Default)]
pub(super) struct Recording {
    steps: Vec<Step>,
    pub scratch: Scratch,
    /// The graph's own fault records, which each replay copies to the device's.
    pub table: Table,
    records: usize,
    pub collectives: Recorded,
}

impl Recording {
    pub fn admit(&self, uses: &[Use<'_>]) -> Result<()> {
        if uses.iter().any(|it| it.resource.is_borrowed) {
            refuse!(
                InvalidInput,
                "a graph cannot use borrowed memory, which it would outlive; copy it to a vector"
            );
        }
        Ok(())
    }

    pub fn begin(&mut self, uses: &[Use<'_>]) -> Result<()> {
        self.admit(uses)?;
        let uses = uses.iter().map(|it| (it.resource.clone(), it.access)).collect();
        self.steps.push(Step { uses, ..Step::default() });
        Ok(())
    }

    fn step(&mut self) -> &mut Step {
        self.steps.last_mut().expect("work begins before it has commands")
    }

    pub fn push(&mut self, command: Command) {
        self.step().commands.push(command);
    }

    pub fn launch(&mut self, launch: &Launch<'_>, checked: Option<&Arc<Program>>) {
        self.push(Command::of(launch));
        checked.into_iter().for_each(|program| self.check(Source::Kernel(program.clone())));
    }

    /// Gives the step that has begun the record of `next_record`.
    pub fn check(&mut self, source: Source) {
        self.step().checked = Some(source);
        self.records += 1;
    }

    pub fn meet(&mut self, collective: Arc<Collective>) {
        self.step().meeting = Some(collective);
    }

    /// What the present contents of some resources come from: the records of the steps so far that lead to them, and the
    /// resources whose contents from before the replay do.
    pub fn origins(&self, mut ids: BTreeSet<u32>) -> (RecordSet, BTreeSet<u32>) {
        let (mut records, mut record) = (RecordSet::default(), self.records);
        for step in self.steps.iter().rev() {
            record -= usize::from(step.checked.is_some());
            if step.uses().any(|it| it.access != Access::Read && ids.contains(&it.resource.id)) {
                step.checked.iter().for_each(|_| records.insert(record));
                step.uses()
                    .filter(|it| it.access == Access::Overwrite)
                    .for_each(|it| _ = ids.remove(&it.resource.id));
                ids.extend(step.uses().filter(Use::reads).map(|it| it.resource.id));
            }
        }
        (records, ids)
    }

    /// Makes room for this many more records.
    pub fn reserve(&mut self, driver: &dyn Driver, count: usize) -> Result<()> {
        self.table.reserve(driver, self.records + count)
    }

    pub fn next_record(&mut self, driver: &dyn Driver) -> Result<u64> {
        self.reserve(driver, 1)?;
        Ok(self.table.address(self.records))
    }
}

/// A finished recording.
pub(crate) struct Replay {
    /// Its scratch, its records and its executable. Every replay writes it, so replays never overlap. It comes
    /// first, so that it is dropped before the modules that the executable names.
    own: Arc<Resource>,
    steps: Vec<Step>,
    /// Each resource of the steps once, as `Modify` if any step writes it.
    resources: Step,
    executable: Option<Handle>,
    table: Table,
    records: usize,
    lodgings: Lodgings,
    collectives: Recorded,
}

impl Device {
    /// Records the work that this thread queues on this device during `body`.
    pub fn record(self: &Arc<Device>, body: impl FnOnce() -> Result<()>) -> Result<Replay> {
        let me = Thread::current();
        self.queue_unrecorded("another graph")?.state.recordings.push((me, Recording::default()));
        // What has been recorded must be released even if `body` panics, and only once the lock is.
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
        let (resources, lodgings) =
            (Step { uses, ..Step::default() }, Lodgings::of(steps.iter().map(Step::uses)));
        Replay { own, steps, resources, executable: None, table, records, lodgings, collectives }
    }

    fn instantiate(&mut self) -> Result<()> {
        let (device, driver) = (&self.own.device, &*self.own.device.driver);
        driver.bind()?;
        let stream = driver.create_stream()?;
        // SAFETY: a capturing stream runs nothing. The stream and the graph are ours alone, and the executable
        // needs neither.
        let executable = unsafe {
            let executable = driver.begin_capture(stream).and_then(|()| {
                let issued = self.steps.iter().try_for_each(|step| step.issue(driver, stream));
                let graph = twice(|| driver.end_capture(stream))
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

    /// A queue, once no blocking copy is using the graph's memory.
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

    fn parts(steps: &[Step]) -> Parts {
        let count = |test: fn(&&Command) -> bool| {
            steps.iter().flat_map(|step| &step.commands).filter(test).count() as u64
        };
        Parts {
            launches: count(|command| matches!(command, Command::Launch { .. })),
            memsets: count(|command| matches!(command, Command::Transfer(it) if it.is_memset())),
        }
    }

    pub fn launch(&self) -> Result<()> {
        let mut queue = self.queue()?;
        let (driver, stream) = (queue.driver(), queue.handle());
        self.collectives.refuse_failed()?;
        self.lodgings.move_in()?;
        queue.begin(&[self.own.used(Access::Modify)])?;
        queue.order(self.resources.uses())?;
        if self.collectives.are_simulated() {
            return self.step_by_step(&mut queue).inspect_err(|error| self.poison(&mut queue, error));
        }
        let held = self.collectives.before_replay(&mut queue)?;

        // For each step that the simulator caught misbehaving, its index.
        let mut misdeeds = Vec::new();
        // SAFETY: the stream is ordered for every resource of the graph, and the records asked for are free.
        let queued = unsafe {
            queue
                .measured(
                    "graph",
                    || Replay::parts(&self.steps),
                    || match self.executable {
                        Some(executable) => driver.launch_graph(executable, stream),
                        None => self.steps.iter().enumerate().try_for_each(|(index, step)| {
                            misdeeds.extend(caught(step.issue(driver, stream))?.map(|error| (index, error)));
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
        if self.records > 0 || !misdeeds.is_empty() || !queue.state.faults.all_clean() {
            let mut misdeeds = misdeeds.into_iter().peekable();
            for (index, step) in self.steps.iter().enumerate() {
                let caught = misdeeds.next_if(|(at, _)| *at == index).map(|(_, error)| error);
                queue.conclude(step.uses(), step.checked.clone(), caught);
            }
            queue.state.faults.hold(&held);
        }
        Ok(())
    }

    /// A replay on the simulator that concludes each step before the next, since a collective tells the other ranks of
    /// the panics so far.
    fn step_by_step(&self, queue: &mut Queue<'_>) -> Result<()> {
        let (driver, stream, first) = (queue.driver(), queue.handle(), queue.record);
        for step in &self.steps {
            if let Some(collective) = &step.meeting {
                collective.meet(queue)?;
                continue;
            }
            let parts = || Replay::parts(std::slice::from_ref(step));
            // SAFETY: the stream is ordered for every resource of the graph.
            let caught = caught(queue.measured("graph", parts, || unsafe { step.issue(driver, stream) }))?;
            if step.checked.is_some() {
                let (to, from) = (
                    queue.state.faults.table.address(queue.record),
                    self.table.address(queue.record - first),
                );
                // SAFETY: both are records, and the device's was free when it was asked for.
                unsafe { driver.transfer(Transfer::Copy { to, from, bytes: RECORD_BYTES }, stream)? };
            }
            queue.conclude(step.uses(), step.checked.clone(), caught);
        }
        Ok(())
    }

    /// After a replay that failed, some steps may run, and nobody would learn of their panics.
    fn poison(&self, queue: &mut Queue<'_>, error: &Error) {
        let written = self.steps.iter().flat_map(Step::uses).filter(|it| it.access != Access::Read);
        queue.state.faults.spread(written, Taint::poisoned(error.clone()));
    }
}
