//! A test double of NCCL, whose work goes on the stand-in driver's streams.
//!
//! Communicators are always non-blocking. A group's operations reach their stream at the second poll after
//! `ncclGroupEnd`. They then block the stream until the other ranks have reached theirs. Ranks exchange
//! files, so they may be threads or processes. As with the real NCCL, nothing signals that a rank has died,
//! and an abort cancels queued work without writing its results.

mod api;
mod batch;
#[cfg(test)]
mod header;
mod mailbox;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use batch::Batch;
use batch::{Operation, Running};
use mailbox::Mailbox;

use crate::driver::{Driver, Handle, Table};
use crate::entry;
use crate::order::Clock;
use crate::status::{self, Code, Result, fail, require, violation};
use crate::work::{Step, Work};

/// How often a wait looks for the other ranks' files.
pub const POLL: Duration = Duration::from_micros(500);

/// How often streams that have had NCCL work are run in the background, since another rank may be waiting for
/// them.
const BACKGROUND_INTERVAL: Duration = Duration::from_millis(40);

pub struct Nccl {
    communicators: Table<Communicator>,
    /// Each thread's open group.
    groups: BTreeMap<usize, Group>,
    /// For each device, the communicator of its last batch, and the end of that batch.
    last: BTreeMap<usize, (Handle, Clock)>,
}

impl Default for Nccl {
    fn default() -> Nccl {
        Nccl { communicators: Table::new("communicator"), groups: BTreeMap::new(), last: BTreeMap::new() }
    }
}

impl Nccl {
    pub fn live(&self) -> impl Iterator<Item = &'static str> {
        self.communicators.names().chain(self.groups.values().map(|_| "group"))
    }
}

/// The calls between `ncclGroupStart` and `ncclGroupEnd`.
#[derive(Default)]
struct Group {
    depth: usize,
    /// Each request, with its communicator.
    requests: Vec<(Handle, Request)>,
}

enum Request {
    Join,
    Finalize,
    /// An operation, with its stream and the lifetimes of its buffers.
    Operation(Operation, Handle, Vec<Handle>),
}

enum State {
    Joining,
    Ready,
    /// A batch is waiting for the polls that will put it on `stream`.
    Launching {
        stream: Handle,
        step: Step,
        polled: bool,
    },
    Finalizing,
    Finalized,
    Failed(Code),
    /// `ncclCommAbort` has begun.
    Aborted,
}

struct Communicator {
    device: usize,
    mailbox: Mailbox,
    state: State,
    running: Option<Running>,
    /// Each batch that was captured into a graph holds a clone, so the reference count tells whether any
    /// graph is left.
    captured: Arc<()>,
}

impl Driver {
    /// Returns a live communicator that no other thread has in an open group.
    fn communicator(&mut self, handle: Handle) -> Result<&mut Communicator> {
        let others = self.nccl.groups.iter().filter(|(thread, _)| **thread != entry::thread());
        let is_shared = others.flat_map(|(_, group)| &group.requests).any(|(used, _)| *used == handle);
        require!(!is_shared, NCCL_INVALID_USAGE, "another thread is using the communicator");
        match self.nccl.communicators.find(handle) {
            Some(communicator) if !matches!(communicator.state, State::Aborted) => Ok(communicator),
            _ => violation!(NCCL_INVALID_ARGUMENT, "{handle:#x} is no live communicator"),
        }
    }

    /// Returns a communicator that has no call in progress.
    fn ready(&mut self, handle: Handle) -> Result<&mut Communicator> {
        let communicator = self.communicator(handle)?;
        match communicator.state {
            State::Ready => Ok(communicator),
            State::Failed(code) => fail(code),
            State::Finalized => violation!(NCCL_INVALID_USAGE, "the communicator has been finalized"),
            _ => violation!(NCCL_INVALID_USAGE, "the communicator's last call is still in progress"),
        }
    }

    /// Adds a request to this thread's open group, or starts it at once if there is none.
    fn request(&mut self, communicator: Handle, request: Request) -> Result {
        match self.nccl.groups.get_mut(&entry::thread()) {
            Some(group) => {
                group.requests.push((communicator, request));
                Ok(())
            }
            None => self.start(vec![(communicator, request)]),
        }
    }

    /// Starts the requests of one group.
    fn start(&mut self, requests: Vec<(Handle, Request)>) -> Result {
        let joins = requests.iter().filter(|(_, request)| matches!(request, Request::Join)).count();
        require!(
            joins == 0 || joins == requests.len(),
            NCCL_INVALID_USAGE,
            "a group mixes joining with other calls"
        );
        let (mut batches, is_empty) = (BTreeMap::new(), requests.is_empty());
        for (handle, request) in requests {
            let communicator = self.communicator(handle)?;
            match request {
                Request::Join => communicator.mailbox.join(communicator.device)?,
                Request::Finalize => {
                    communicator.mailbox.finalize()?;
                    communicator.state = State::Finalizing;
                }
                Request::Operation(operation, stream, uses) => {
                    let (own, operations, all) =
                        batches.entry(handle).or_insert((stream, Vec::new(), Vec::new()));
                    require!(
                        *own == stream,
                        NOT_SUPPORTED,
                        "the stand-in takes one stream for each communicator of a group"
                    );
                    operations.push(operation);
                    all.extend(uses);
                }
            }
        }
        for (handle, (stream, operations, uses)) in batches {
            let is_captured = self.streams[&stream].capture.is_some();
            let communicator = self.communicator(handle)?;
            let graph = is_captured.then(|| communicator.captured.clone());
            let step =
                Step { work: Work::Nccl(Arc::new(Batch { communicator: handle, operations, graph })), uses };
            communicator.state = State::Launching { stream, step, polled: false };
        }
        if is_empty { Ok(()) } else { fail(status::NCCL_IN_PROGRESS) }
    }

    /// Advances a communicator as NCCL would in the background, and returns its status.
    fn poll(&mut self, handle: Handle) -> Result<Code> {
        let communicator = self.communicator(handle)?;
        communicator.state = match std::mem::replace(&mut communicator.state, State::Ready) {
            State::Joining => match communicator.mailbox.have_all_joined() {
                Ok(true) => State::Ready,
                Ok(false) => State::Joining,
                Err(why) => {
                    entry::log_violation("ncclCommInitRankConfig", &why);
                    State::Failed(status::NCCL_INVALID_USAGE)
                }
            },
            State::Finalizing if communicator.mailbox.have_all_ended() => State::Finalized,
            State::Launching { stream, step, polled: false } => {
                State::Launching { stream, step, polled: true }
            }
            State::Launching { stream, step, .. } => return self.launch(handle, stream, step).map(|()| 0),
            state => state,
        };
        Ok(match communicator.state {
            State::Ready | State::Finalized => 0,
            State::Failed(code) => code,
            _ => status::NCCL_IN_PROGRESS,
        })
    }

    /// Queues a batch, after checking that it is ordered after the last batch of any other communicator on
    /// its device.
    fn launch(&mut self, communicator: Handle, stream: Handle, step: Step) -> Result {
        let Some(device) = self.streams.get(&stream).map(|stream| stream.device) else {
            violation!(NCCL_INVALID_USAGE, "the stream was destroyed while a call on it was in progress");
        };
        if self.streams[&stream].capture.is_some() {
            return self.submit(stream, step);
        }
        if let Some((other, end)) = self.nccl.last.get(&device).cloned() {
            let is_ordered = other == communicator || self.covers(&self.clock_of(stream), &end);
            require!(
                is_ordered,
                NCCL_INVALID_USAGE,
                "two communicators of one device have calls in no order"
            );
            self.wait(stream, &end);
        }
        self.submit(stream, step)?;
        self.nccl.last.insert(device, (communicator, self.clock_of(stream)));
        Ok(())
    }
}

/// Periodically runs the streams that have had NCCL work, for as long as `communicator` lives.
fn run_in_background(communicator: Handle) {
    let mut is_live = true;
    while is_live {
        std::thread::sleep(BACKGROUND_INTERVAL);
        entry::perform("NCCL's work", |driver| {
            is_live = driver.nccl.communicators.find(communicator).is_some();
            let shared = driver.streams.iter().filter(|(_, stream)| is_live && stream.has_nccl_work);
            for end in shared.map(|(handle, _)| driver.end_of(*handle)).collect::<Vec<_>>() {
                driver.try_complete(&end);
            }
            Ok(())
        });
    }
}
