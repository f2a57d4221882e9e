//! Measures the work that a thread queues inside `Cuda::profile`: by counters on the simulator, and by events
//! on a GPU.

use std::time::Duration;

use super::{Device, Finally, Queue, Thread};
use crate::Result;
use crate::driver::simulator::Counted;
use crate::driver::{Driver, Handle, Object};

/// The number of launches and memsets in one piece of work.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WorkCounts {
    pub launches: u64,
    pub memsets: u64,
}

/// The simulator's counters for a piece of work, or its time on a GPU.
#[derive(Clone, Debug)]
pub(crate) enum Cost {
    Counted(Counted),
    Timed(Duration),
}

/// The measurement of one launch, fill or graph replay.
#[derive(Clone, Debug)]
pub(crate) struct Measured {
    pub name: String,
    pub work: WorkCounts,
    pub cost: Cost,
}

impl Device {
    /// Runs `body`, and returns a measurement of each piece of work that it queued from this thread.
    pub fn measure<R>(&self, body: impl FnOnce() -> R) -> (R, Vec<Measured>) {
        let (me, mut measured) = (Thread::current(), Vec::new());
        self.lock().profiles.push((me, Vec::new()));
        let close = Finally(|| {
            let profiles = &mut self.lock().profiles;
            let innermost = profiles.iter().rposition(|(thread, _)| *thread == me);
            measured = innermost.map(|index| profiles.remove(index).1).unwrap_or_default();
        });
        let result = body();
        drop(close);
        (result, measured)
    }
}

impl Queue<'_> {
    /// Calls `issue`, which queues work on this stream. Measures that work if this thread is profiling.
    #[inline(always)]
    pub(super) fn measured(
        &mut self,
        name: &str,
        work: impl FnOnce() -> WorkCounts,
        issue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if self.state.profiles.is_empty() { issue() } else { self.profile(name, work(), Box::new(issue)) }
    }

    #[cold]
    fn profile(
        &mut self,
        name: &str,
        work: WorkCounts,
        issue: Box<dyn FnOnce() -> Result<()> + '_>,
    ) -> Result<()> {
        let (me, driver) = (Thread::current(), self.driver());
        if self.state.profiles.iter().all(|(thread, _)| *thread != me) {
            return issue();
        }
        // The device's lock keeps other threads' launches out of the count.
        let (outcome, cost) = if driver.start_counting() {
            (issue(), Cost::Counted(driver.stop_counting()))
        } else {
            let (outcome, time) = timed(driver, self.handle(), issue)?;
            (outcome, Cost::Timed(time))
        };
        for (_, steps) in self.state.profiles.iter_mut().filter(|(thread, _)| *thread == me) {
            steps.push(Measured { name: name.to_owned(), work, cost: cost.clone() });
        }
        outcome
    }
}

/// Times the work that `issue` queues between two events, and returns its result with the time. Waits for the
/// work, so that no event outlives the call.
fn timed(
    driver: &dyn Driver,
    stream: Handle,
    issue: impl FnOnce() -> Result<()>,
) -> Result<(Result<()>, Duration)> {
    // SAFETY: each event is made here and released once, which CUDA allows even while it is queued.
    let release = |event| Finally(move || _ = unsafe { driver.release(Object::Event(event)) });
    let start = driver.create_event(true)?;
    let _start = release(start);
    let end = driver.create_event(true)?;
    let _end = release(end);
    let gate = driver.close_gate(stream)?;
    driver.record_event(start, stream)?;
    let outcome = issue();
    driver.record_event(end, stream)?;
    drop(gate);
    driver.sync_event(end)?;
    let seconds = f64::from(driver.elapsed(start, end)?) / 1e3;
    Ok((outcome, Duration::try_from_secs_f64(seconds).unwrap_or_default()))
}
