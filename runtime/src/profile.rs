//! [`Cuda::profile`], and the counts or times that it returns.

use std::fmt;
use std::time::Duration;

use pitchstone_simulator::Counters;

use crate::device::{Cost, Measured};
use crate::driver::simulator::{Counted, Launched};
use crate::{Cuda, Result};

const SECTOR_BYTES: u64 = 32;

/// Measurements of the launches and fills in [`Cuda::profile`]'s closure. `Display` prints them as a table.
///
/// The simulator counts work and has no times. A GPU has times, and its counts of bytes, sectors, bank
/// conflicts and instructions are zero.
#[derive(Clone, Debug)]
pub struct Profile {
    steps: Vec<Measured>,
    counted: bool,
}

impl Cuda {
    /// Runs `body`, and measures each launch, fill and graph replay that it queues on this `Cuda` from this
    /// thread.
    ///
    /// On a GPU each is timed with events and waited for, so none overlaps the next. The stream is blocked
    /// until the work and its events are all queued, so the time excludes the host's launch overhead.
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

    /// Returns all of the simulator's counters, summed over the launches.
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

    /// Returns each simulated launch, for `pitchstone::report`.
    #[doc(hidden)]
    pub fn __launches(&self) -> impl Iterator<Item = &Launched> {
        self.counted().flat_map(|counted| &counted.0)
    }

    /// Returns the number of kernel launches.
    pub fn launches(&self) -> u64 {
        self.steps.iter().map(|step| step.work.launches).sum()
    }

    /// Returns the number of memsets, for vectors and for kernels' scratch memory.
    pub fn memsets(&self) -> u64 {
        self.steps.iter().map(|step| step.work.memsets).sum()
    }

    /// Returns the bytes of global memory read: 32 for each distinct sector that a launch loaded from.
    pub fn bytes_read(&self) -> u64 {
        self.total(bytes_read)
    }

    /// Returns the bytes of global memory written: 32 for each distinct sector that a launch stored to.
    pub fn bytes_written(&self) -> u64 {
        self.total(bytes_written)
    }

    /// Returns the number of 32-byte sectors that all global loads and stores requested, including repeats.
    ///
    /// Each instruction of each warp counts the sectors that it touches. So this grows when accesses are not
    /// coalesced, even where [`bytes_read`](Self::bytes_read) and [`bytes_written`](Self::bytes_written) do
    /// not.
    pub fn sectors(&self) -> u64 {
        self.total(|counters| counters.load_sectors + counters.store_sectors)
    }

    /// Returns the shared memory bank conflicts: the wavefronts beyond those that the same accesses would
    /// need at best.
    pub fn bank_conflicts(&self) -> u64 {
        self.total(bank_conflicts)
    }

    /// Returns the number of instructions that warps issued: of PTX, or of Pitchstone's IR if there is no
    /// compiler.
    pub fn instructions(&self) -> u64 {
        self.total(|counters| counters.instructions)
    }

    /// Returns the total time on the GPU, or `None` on the simulator.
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
