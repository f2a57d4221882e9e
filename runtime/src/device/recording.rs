//! Recording work, and replaying it.
//!
//! Work is first recorded in a list of our own, and only then captured by the driver, in one burst on a private
//! stream. So none of the user's code runs while CUDA is capturing, and it may allocate and drop as it likes.

use std::sync::{Arc, PoisonError};

use pitchstone_codegen::Program;

use super::Parts;
use super::queue::caught;
use super::scratch::Scratch;
use super::table::Table;
use super::tenancy::Lodgings;
use super::{Access, Device, Finally, Marks, Objects, Queue, Resource, Thread, Use};
use crate::Result;
use crate::driver::{Driver, Grid, Handle, Launch, Object, Transfer, twice};
use crate::error::refuse;

pub(super) enum Command {
    Transfer(Transfer),
    Launch { grid: Grid, words: Vec<u64>, starts: Vec<usize>, lens: Vec<u64> },
}

/// One piece of work. It keeps what it uses alive.
#[derive(Default)]
struct Step {
    uses: Vec<(Arc<Resource>, Access)>,
    commands: Vec<Command>,
    /// The program of its launch, if that has a fault record.
    checked: Option<Arc<Program>>,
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
            }
        })
    }
}

#[derive(Default)]
pub(super) struct Recording {
    steps: Vec<Step>,
    pub scratch: Scratch,
    /// The graph's own fault records, which each replay copies to the device's.
    table: Table,
    records: usize,
}

impl Recording {
    pub fn begin(&mut self, uses: &[Use<'_>]) -> Result<()> {
        if uses.iter().any(|it| it.resource.is_borrowed) {
            refuse!(
                InvalidInput,
                "a graph cannot use borrowed memory, which it would outlive; copy it to a vector"
            );
        }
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
        self.push(Command::Launch {
            grid: launch.grid,
            words: launch.words.into(),
            starts: launch.starts.into(),
            lens: launch.lens.into(),
        });
        self.step().checked = checked.cloned();
        self.records += usize::from(checked.is_some());
    }

    pub fn next_record(&mut self, driver: &dyn Driver) -> Result<u64> {
        self.table.reserve(driver, self.records + 1)?;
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

    fn reserve_records(&self, count: usize) -> Result<()> {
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
    fn new(device: &Arc<Device>, Recording { mut steps, scratch, table, records }: Recording) -> Replay {
        let objects = scratch.objects().chain(table.objects()).collect();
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
        Replay { own, steps, resources, executable: None, table, records, lodgings }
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

    fn parts(&self) -> Parts {
        let count = |test: fn(&&Command) -> bool| {
            self.steps.iter().flat_map(|step| &step.commands).filter(test).count() as u64
        };
        Parts {
            launches: count(|command| matches!(command, Command::Launch { .. })),
            memsets: count(|command| matches!(command, Command::Transfer(it) if it.is_memset())),
        }
    }

    pub fn launch(&self) -> Result<()> {
        let mut queue = self.queue()?;
        let (driver, stream) = (queue.driver(), queue.handle());
        self.lodgings.move_in()?;
        queue.begin(&[self.own.used(Access::Modify)])?;
        queue.order(self.resources.uses())?;

        // For each step that the simulator caught misbehaving, its index.
        let mut misdeeds = Vec::new();
        // SAFETY: the stream is ordered for every resource of the graph, and the records asked for are free.
        let queued = unsafe {
            queue
                .measured(
                    "graph",
                    || self.parts(),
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
        if let Err(error) = queued {
            // Some steps may run, and nobody would learn of their panics.
            let written = self.steps.iter().flat_map(Step::uses).filter(|it| it.access != Access::Read);
            queue.state.faults.spread(written, super::faults::Taint::poisoned(error.clone()));
            return Err(error);
        }
        if self.records > 0 || !misdeeds.is_empty() || !queue.state.faults.all_clean() {
            let mut misdeeds = misdeeds.into_iter().peekable();
            for (index, step) in self.steps.iter().enumerate() {
                let caught = misdeeds.next_if(|(at, _)| *at == index).map(|(_, error)| error);
                queue.conclude(step.uses(), step.checked.as_ref(), caught);
            }
        }
        Ok(())
    }
}
