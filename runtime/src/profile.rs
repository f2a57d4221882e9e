//! What a stretch of host code made the device do.

use std::fmt;
use std::time::Duration;

use pitchstone_simulator::Counters;

use crate::device::{Cost, Measured};
use crate::driver::simulator::{Counted, Launched};
use crate::{Cuda, Result};

const SECTOR_BYTES: u64 = 32;

/// The launches and fills of [`Cuda::profile`]'s closure. `Display` prints a table of them.
///
/// The simulator counts work, and has no times. A GPU has times, and there every count of work is zero.
#[derive(Clone, Debug)]
pub struct Profile {
    steps: Vec<Measured>,
    counted: bool,
}

impl Cuda {
    /// Runs `body`, and measures each launch, fill and graph that it queues on this `Cuda` from this thread.
    ///
    /// On a GPU each is timed with events and waited for, so none overlaps the next. The stream is held back until
    /// the work and its events are all queued, so the time leaves out the host's delay in launching it.
    pub fn profile<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<(T, Profile)> {
        let (value, steps) = self.device_state().measure(body);
        Ok((value?, Profile { steps, counted: self.is_simulator() }))
    }
}

fn bytes_read(counters: &Counters) -> u64 {
    counters.unique_load_sectors * SECTOR_BYTES
}

fn bytes_written(counters: &Counters) -> u64 {
    counters.unique_store_sectors * SECTOR_BYTES
}

fn bank_conflicts(counters: &Counters) -> u64 {
    counters.wavefronts - counters.conflict_free_wavefronts
}

impl Profile {
    fn counted(&self) -> impl Iterator<Item = &Counted> {
        self.steps.iter().filter_map(|step| if let Cost::Counted(it) = &step.cost { Some(it) } else { None })
    }

    fn total(&self, count: fn(&Counters) -> u64) -> u64 {
        count(&self.counters())
    }

    /// All of the simulator's counters, summed.
    #[cfg(feature = "test-hooks")]
    #[doc(hidden)]
    pub fn __counters(&self) -> Counters {
        self.counters()
    }

    fn counters(&self) -> Counters {
        let mut sum = Counters::default();
        self.counted().for_each(|counted| sum += counted.total());
        sum
    }

    /// Each launch on the simulator.
    #[doc(hidden)]
    pub fn __launches(&self) -> impl Iterator<Item = &Launched> {
        self.counted().flat_map(|counted| &counted.0)
    }

    /// How many kernels were launched.
    pub fn launches(&self) -> u64 {
        self.steps.iter().map(|step| step.work.launches).sum()
    }

    /// How many times the driver was asked to set memory, for a vector or for a kernel's scratch.
    pub fn memsets(&self) -> u64 {
        self.steps.iter().map(|step| step.work.memsets).sum()
    }

    /// 32 bytes for each sector of global memory that a launch loaded from, however often.
    pub fn bytes_read(&self) -> u64 {
        self.total(bytes_read)
    }

    /// 32 bytes for each sector of global memory that a launch stored to, however often.
    pub fn bytes_written(&self) -> u64 {
        self.total(bytes_written)
    }

    /// The 32-byte sectors that all loads and stores of global memory asked for, repeats included.
    ///
    /// Each instruction of each warp counts the sectors that it touches. So this grows when accesses are not
    /// coalesced, even where [`bytes_read`](Self::bytes_read) and [`bytes_written`](Self::bytes_written) do not.
    pub fn sectors(&self) -> u64 {
        self.total(|counters| counters.load_sectors + counters.store_sectors)
    }

    /// The passes over shared memory's banks beyond those that the same accesses would need at best.
    pub fn bank_conflicts(&self) -> u64 {
        self.total(bank_conflicts)
    }

    /// The instructions that warps issued: those of PTX, or of Pitchstone's IR where there is no compiler.
    pub fn instructions(&self) -> u64 {
        self.total(|counters| counters.instructions)
    }

    /// The time that the GPU spent on it all. `None` on the simulator.
    pub fn time(&self) -> Option<Duration> {
        let times = self
            .steps
            .iter()
            .filter_map(|step| if let Cost::Timed(time) = step.cost { Some(time) } else { None });
        (!self.counted).then(|| times.sum())
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = |counts: [u64; 4]| counts.map(|count| count.to_string()).to_vec();
        let micros = |time: Duration| vec![format!("{:.1}", time.as_secs_f64() * 1e6)];
        let (heads, total) = match self.time() {
            Some(time) => (&["microseconds"][..], micros(time)),
            None => (
                &["bytes read", "bytes written", "bank conflicts", "instructions"][..],
                counts([self.bytes_read(), self.bytes_written(), self.bank_conflicts(), self.instructions()]),
            ),
        };
        let steps = self.steps.iter().map(|step| match &step.cost {
            Cost::Timed(time) => (&*step.name, micros(*time)),
            Cost::Counted(counted) => {
                let c = &counted.total();
                (&*step.name, counts([bytes_read(c), bytes_written(c), bank_conflicts(c), c.instructions]))
            }
        });
        let heads = ("", heads.iter().map(|&head| head.to_owned()).collect());
        let rows: Vec<(&str, Vec<String>)> =
            [heads].into_iter().chain(steps).chain([("total", total)]).collect();
        let width = rows.iter().map(|row| row.0.len()).max().unwrap_or(0);
        rows.iter().try_for_each(|(name, cells)| {
            write!(f, "{name:width$}")?;
            cells.iter().try_for_each(|cell| write!(f, "{cell:>16}"))?;
            writeln!(f)
        })
    }
}
