//! The list of steps that `Cuda::record` builds.
//!
//! While a thread records, its [`Queue`](super::Queue) appends commands here and issues nothing to the
//! driver. The `replay` module turns the finished list into a graph.

use std::collections::BTreeSet;
use std::sync::Arc;

use pitchstone_codegen::Program;

use super::collective::{Collective, NcclCalls, Recorded};
use super::faults::{RecordSet, RecordWriter};
use super::scratch::Scratch;
use super::table::Table;
use super::{Access, Resource, Use};
use crate::Result;
use crate::driver::{Driver, Grid, Handle, Launch, Transfer};
use crate::error::refuse;

/// One driver or NCCL operation, with its own copy of the parameters.
pub(super) enum Command {
    Transfer(Transfer),
    Launch { grid: Grid, words: Vec<u64>, starts: Vec<usize>, lens: Vec<u64> },
    Nccl(NcclCalls),
}

impl Command {
    pub fn of(&Launch { grid, words, starts, lens }: &Launch<'_>) -> Command {
        Command::Launch { grid, words: words.into(), starts: starts.into(), lens: lens.into() }
    }
}

/// One recorded piece of work. It keeps the resources that it uses alive.
#[derive(Default)]
pub(super) struct Step {
    pub uses: Vec<(Arc<Resource>, Access)>,
    pub commands: Vec<Command>,
    /// The launch or collective that writes this step's fault record, if the step has one.
    pub checked: Option<RecordWriter>,
    /// A collective between simulators, which runs on the host and so has no commands.
    pub simulated: Option<Arc<Collective>>,
}

impl Step {
    pub fn uses(&self) -> impl Iterator<Item = Use<'_>> + Clone {
        self.uses.iter().map(|(resource, access)| resource.used(*access))
    }

    /// Issues the step's commands on `stream`.
    ///
    /// # Safety
    ///
    /// The stream must be capturing, or be ordered for the step's uses and for the graph's own memory.
    pub unsafe fn issue(&self, driver: &dyn Driver, stream: Handle) -> Result<()> {
        // SAFETY: whoever recorded each command guaranteed that it is valid under that ordering.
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

/// A graph that is being recorded.
#[derive(Default)]
pub(super) struct Recording {
    pub steps: Vec<Step>,
    pub scratch: Scratch,
    /// The graph's own fault records, which each replay copies to the device's table.
    pub table: Table,
    pub records: usize,
    pub collectives: Recorded,
}

impl Recording {
    /// Fails if a graph cannot use one of these resources.
    pub fn check_uses(&self, uses: &[Use<'_>]) -> Result<()> {
        if uses.iter().any(|it| it.resource.is_borrowed) {
            refuse!(
                InvalidInput,
                "a graph cannot use borrowed memory, which it would outlive; copy it to a vector"
            );
        }
        Ok(())
    }

    /// Starts a new step.
    pub fn begin(&mut self, uses: &[Use<'_>]) -> Result<()> {
        self.check_uses(uses)?;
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
        checked.into_iter().for_each(|program| self.check(RecordWriter::Kernel(program.clone())));
    }

    /// Assigns the record that `next_record` returned to the current step.
    pub fn check(&mut self, record_writer: RecordWriter) {
        self.step().checked = Some(record_writer);
        self.records += 1;
    }

    pub fn push_simulated(&mut self, collective: Arc<Collective>) {
        self.step().simulated = Some(collective);
    }

    /// Traces the current contents of the resources `ids` backwards through the recorded steps. Returns the
    /// fault records of the steps that they depend on, and the resources whose contents from before the
    /// replay they depend on.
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

    /// Grows the graph's table to hold `count` more records.
    pub fn reserve(&mut self, driver: &dyn Driver, count: usize) -> Result<()> {
        self.table.reserve(driver, self.records + count)
    }

    /// Returns the address of the record that the next call of `check` will assign.
    pub fn next_record(&mut self, driver: &dyn Driver) -> Result<u64> {
        self.reserve(driver, 1)?;
        Ok(self.table.address(self.records))
    }
}
