//! The work that streams queue, and how it runs on the simulator.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use pitchstone_simulator::{self as simulator, Error, FaultKind, Grid, LaunchOptions};

use crate::driver::{Driver, Handle};
use crate::nccl::Batch;
use crate::status;

/// One end of a copy.
#[derive(Clone)]
pub enum End {
    /// An address in an allocation that the driver knows.
    Known(u64),
    /// An address in the host's ordinary, pageable memory.
    Pageable(u64),
    /// A packed copy of pageable rows, taken when the copy was requested.
    Staged(Arc<[u8]>),
}

/// A two-dimensional copy. A linear copy has one row.
#[derive(Clone)]
pub struct Transfer {
    /// The destination and its pitch.
    pub to: (End, u64),
    /// The source and its pitch.
    pub from: (End, u64),
    pub width: u64,
    pub rows: u64,
}

pub struct Kernel {
    pub function: simulator::Function,
    pub grid: Grid,
    pub params: Vec<u8>,
}

#[derive(Clone)]
pub enum Work {
    Kernel(Arc<Kernel>),
    Copy(Transfer),
    Fill {
        address: u64,
        pattern: Vec<u8>,
        /// The number of patterns in each row.
        count: u64,
        rows: u64,
        pitch: u64,
    },
    /// The point at which a pool's allocation becomes usable. It poisons the start, so a host write that came
    /// too early is lost.
    Allocate {
        address: u64,
        bytes: u64,
    },
    Free(u64),
    /// Sets an event's timestamp.
    Stamp(Arc<OnceLock<Instant>>),
    HostFunction(unsafe extern "C" fn(usize), usize),
    /// A batch of collectives. `Driver::advance` runs it while it is still at the head of its queue.
    Nccl(Arc<Batch>),
    /// Work that changes no data, such as a prefetch.
    Hint,
}

/// Work, with the lifetimes that it depends on.
#[derive(Clone)]
pub struct Step {
    pub work: Work,
    pub uses: Vec<Handle>,
}

impl From<Work> for Step {
    fn from(work: Work) -> Step {
        Step { work, uses: Vec::new() }
    }
}

/// Borrows the host's pageable memory.
///
/// # Safety
///
/// The driver's caller must have lent these bytes for a copy that has not finished.
pub unsafe fn pageable<'a>(address: u64, bytes: u64) -> &'a mut [u8] {
    // SAFETY: by the function's contract.
    unsafe {
        std::slice::from_raw_parts_mut(
            std::ptr::with_exposed_provenance_mut(address as usize),
            bytes as usize,
        )
    }
}

impl Driver {
    /// Runs one piece of work, unless there is a sticky error. A failure becomes the sticky error.
    pub fn run(&mut self, work: Work) {
        if self.sticky.is_some() {
            return;
        }
        self.lock_out_host(false);
        if let Err(error) = self.try_run(work) {
            eprintln!("stand-in driver: {error}");
            self.sticky = Some(match error {
                Error::Fault(fault) => match fault.kind {
                    FaultKind::StrayAccess => status::ILLEGAL_ADDRESS,
                    FaultKind::Misaligned => status::MISALIGNED_ADDRESS,
                    FaultKind::Deadlock | FaultKind::EndlessLoop => status::LAUNCH_TIMEOUT,
                    _ => status::LAUNCH_FAILED,
                },
                _ => status::ILLEGAL_ADDRESS,
            });
        }
    }

    fn try_run(&mut self, work: Work) -> Result<(), Error> {
        match work {
            Work::Kernel(kernel) => {
                // A GPU has no sanitizer, and the driver is not told what a kernel's buffers are.
                let options = LaunchOptions { sanitize: false, ..LaunchOptions::default() };
                simulator::launch(&self.memory, &kernel.function, kernel.grid, &kernel.params, &options)?;
            }
            Work::Copy(transfer) => (0..transfer.rows).try_for_each(|row| self.copy_row(&transfer, row))?,
            Work::Fill { address, pattern, count, rows, pitch } => {
                (0..rows).try_for_each(|row| self.memory.fill(address + row * pitch, &pattern, count))?
            }
            // Poisoning only the start is enough to expose the mistake, and touches few pages.
            Work::Allocate { address, bytes } => self.memory.poison(address, bytes.min(4096))?,
            Work::Free(address) => self.release(address)?,
            Work::Stamp(time) => _ = time.set(Instant::now()),
            // SAFETY: the caller of `cuLaunchHostFunc` guarantees that the function can be called with this
            // data.
            Work::HostFunction(function, data) => unsafe { function(data) },
            Work::Nccl(_) | Work::Hint => {}
        }
        Ok(())
    }

    fn copy_row(&self, transfer: &Transfer, row: u64) -> Result<(), Error> {
        let Transfer { to: (to, to_pitch), from: (from, from_pitch), width, .. } = transfer;
        let (to_offset, from_offset) = (row * to_pitch, row * from_pitch);
        let source = match from {
            End::Known(from) => {
                return match to {
                    End::Pageable(to) => {
                        // SAFETY: the copy is running.
                        self.memory.read(from + from_offset, unsafe { pageable(to + to_offset, *width) })
                    }
                    End::Known(to) => self.memory.copy(to + to_offset, from + from_offset, *width),
                    End::Staged(_) => unreachable!("only a source is staged"),
                };
            }
            // SAFETY: the copy is running.
            End::Pageable(from) => unsafe { pageable(from + from_offset, *width) },
            End::Staged(rows) => &rows[(row * width) as usize..][..*width as usize],
        };
        match to {
            End::Known(to) => self.memory.write(to + to_offset, source)?,
            // SAFETY: the copy is running, and its ends do not overlap.
            End::Pageable(to) => unsafe { pageable(to + to_offset, *width) }.copy_from_slice(source),
            End::Staged(_) => unreachable!("only a source is staged"),
        }
        Ok(())
    }
}
