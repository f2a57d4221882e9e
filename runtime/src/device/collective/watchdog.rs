//! Creating and destroying NCCL communicators, and the watchdog that enforces their timeout.
//!
//! An NCCL kernel that waits for a dead rank spins forever, and so would any wait for its stream. A watchdog
//! thread therefore aborts the communicator when a call has not finished by the deadline, or when NCCL
//! reports an error. The kernels then end, the host's wait returns, and [`Health`] tells which calls were
//! aborted.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::health::{Health, Progress};
use super::{Deadline, lock};
use crate::device::Device;
use crate::driver::Handle;
use crate::driver::nccl::{Config, Id, Nccl, nccl};
use crate::error::refuse;
use crate::{Error, ErrorKind, Result};

/// How often the watchdog checks progress.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// How long a failing call waits for the abort. `ncclCommAbort` stops the communicator's work at once, but
/// does not return while a graph refers to that work.
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);

/// The ranks of one communicator that are in this process, called its *members*, and their watchdog.
///
/// The members fail together. They are also destroyed together, when the last is dropped, because NCCL may
/// make one's destruction wait for the others.
pub struct LocalRanks {
    shared: Arc<Shared>,
    watchdog: Option<JoinHandle<()>>,
}

/// The state that the members share with the watchdog thread.
struct Shared {
    nccl: Nccl,
    timeout: Duration,
    health: Arc<Health>,
    /// Each member's `ncclComm_t`, until it is aborted or destroyed. NCCL allows only one thread at a time to
    /// use each.
    communicators: Vec<Mutex<Option<Handle>>>,
    stage: Mutex<Stage>,
    changed: Condvar,
    /// Keeps the CUDA contexts alive, which must outlive the communicators.
    devices: Vec<Arc<Device>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Watched,
    Aborted,
    Dropped,
}

impl LocalRanks {
    /// Joins `ranks` to the communicator `id`, waits for all `size` ranks, and starts the watchdog.
    pub fn join(
        nccl: Nccl,
        id: Id,
        ranks: &[(usize, Arc<Device>)],
        size: usize,
        deadline: Deadline,
    ) -> Result<Arc<LocalRanks>> {
        let members = ranks.iter().map(|(rank, device)| Progress::new(*rank, Arc::as_ptr(device).addr()));
        let shared = Arc::new(Shared {
            nccl,
            timeout: deadline.timeout,
            health: Health::new(members.collect()),
            communicators: ranks.iter().map(|_| Mutex::new(None)).collect(),
            stage: Mutex::new(Stage::Watched),
            changed: Condvar::new(),
            devices: ranks.iter().map(|(_, device)| device.clone()).collect(),
        });
        let mut local_ranks = LocalRanks { shared: shared.clone(), watchdog: None };
        let started = shared.start(id, size, deadline).and_then(|()| {
            let spawned =
                thread::Builder::new().name("pitchstone watchdog".into()).spawn(move || shared.watch());
            spawned.map_err(|why| Error::new(ErrorKind::Collective, format!("cannot start a thread: {why}")))
        });
        local_ranks.watchdog = Some(
            started
                .map_err(|error| local_ranks.health().fail(error.context("cannot join the communicator")))?,
        );
        Ok(Arc::new(local_ranks))
    }

    pub fn health(&self) -> &Arc<Health> {
        &self.shared.health
    }

    /// Runs `calls` as one NCCL group on a member's communicator, and waits until NCCL has queued them on
    /// their stream.
    pub fn group(&self, member: usize, calls: impl FnOnce(&Nccl, Handle) -> Result<()>) -> Result<()> {
        let Shared { nccl, timeout, .. } = &*self.shared;
        self.shared.with(member, |communicator| nccl.group(|| calls(nccl, communicator)))?;
        // The first message between two ranks blocks here until both have made their calls.
        self.shared.finish(member, Deadline::after(*timeout), "the other ranks did not make their calls")
    }

    /// Fails the communicator, and waits for the abort, so that NCCL queues nothing afterwards. Returns the
    /// first error.
    pub fn fail(&self, error: Error) -> Error {
        let (first, Shared { stage, changed, .. }) = (self.health().fail(error), &*self.shared);
        drop(changed.wait_timeout_while(lock(stage), ABORT_TIMEOUT, |stage| *stage == Stage::Watched));
        first
    }
}

impl Drop for LocalRanks {
    fn drop(&mut self) {
        self.shared.enter(Stage::Dropped);
        self.watchdog.take().map(JoinHandle::join);
        // `drop` cannot return an error, and the abort frees whatever is left.
        let _ = self.shared.close();
        self.shared.abort();
    }
}

impl Shared {
    fn enter(&self, stage: Stage) {
        *lock(&self.stage) = stage;
        self.changed.notify_all();
    }

    /// Calls `body` with exclusive use of a member's communicator, unless the communicator has failed.
    fn with<R>(&self, member: usize, body: impl FnOnce(Handle) -> Result<R>) -> Result<R> {
        let communicator = lock(&self.communicators[member]);
        match (self.health.failure(), *communicator) {
            (Some(error), _) => Err(error),
            (None, Some(communicator)) => body(communicator),
            (None, None) => refuse!(Collective, "NCCL gave no communicator"),
        }
    }

    fn is_busy(&self, member: usize) -> Result<bool> {
        // SAFETY: `with` lends a live communicator to one thread.
        self.with(member, |communicator| unsafe { self.nccl.is_busy(communicator) })
    }

    /// Polls until a member's last non-blocking NCCL call has completed on the host. `why` starts the message
    /// of a timeout.
    fn finish(&self, member: usize, deadline: Deadline, why: &str) -> Result<()> {
        let eager = Deadline::after(Duration::from_millis(1));
        while self.is_busy(member)? {
            match (deadline.left(), eager.left()) {
                (None, _) => refuse!(Collective, "{why} within {deadline}"),
                (_, None) => thread::sleep(Duration::from_micros(200)),
                _ => thread::yield_now(),
            }
        }
        Ok(())
    }

    /// Initialises an NCCL communicator for every member, in one group.
    fn start(&self, id: Id, size: usize, deadline: Deadline) -> Result<()> {
        // NCCL may write a handle or read the configuration until the group ends.
        let (mut handles, mut config) = (vec![Handle(0); self.devices.len()], Config::NON_BLOCKING);
        let started = self.nccl.group(|| {
            for ((device, member), handle) in self.devices.iter().zip(&self.health.members).zip(&mut handles) {
                device.driver.bind()?;
                // SAFETY: the call writes one handle, and reads only `config.size` bytes of the
                // configuration.
                unsafe {
                    nccl!(self.nccl => ncclCommInitRankConfig(handle, size as i32, id, member.rank as i32, &mut config))?
                };
            }
            Ok(())
        });
        for (communicator, handle) in self.communicators.iter().zip(handles) {
            *lock(communicator) = Some(handle).filter(|handle| handle.0 != 0);
        }
        started?;
        let why = format!("not all of the {size} ranks joined");
        (0..self.devices.len()).try_for_each(|member| self.finish(member, deadline, &why))
    }

    /// The body of the watchdog thread. Returns when the members are dropped, or after it has aborted them.
    fn watch(&self) {
        // For each member, the number of the call that it is waiting for, and that call's deadline.
        let mut waits = vec![(0, Deadline::after(self.timeout)); self.devices.len()];
        loop {
            let waited = self
                .changed
                .wait_timeout_while(lock(&self.stage), POLL_INTERVAL, |stage| *stage == Stage::Watched);
            if *waited.unwrap_or_else(PoisonError::into_inner).0 == Stage::Dropped {
                return;
            }
            if let Err(error) =
                waits.iter_mut().enumerate().try_for_each(|(member, wait)| self.inspect(member, wait))
            {
                self.health.fail(error);
                self.abort();
                return self.enter(Stage::Aborted);
            }
        }
    }

    /// Fails if a member's oldest unfinished call is overdue or can never finish, or if NCCL reports an
    /// error.
    fn inspect(&self, member: usize, (awaited, deadline): &mut (u64, Deadline)) -> Result<()> {
        let (members, own) = (&self.health.members, &self.health.members[member]);
        self.health.failure().map_or(Ok(()), Err)?;
        if let Some((call, site)) = own.waiting() {
            let (rank, for_all) = (own.rank, own.for_all.load(SeqCst));
            if let Some(gone) =
                members.iter().find(|it| it.has_left.load(SeqCst) && it.for_all.load(SeqCst) < for_all)
            {
                refuse!(
                    Collective,
                    "rank {rank} waits in {site}, but rank {} has dropped its communicator",
                    gone.rank
                );
            }
            if std::mem::replace(awaited, call) != call {
                *deadline = Deadline::after(self.timeout);
            }
            if deadline.left().is_none() {
                refuse!(
                    Collective,
                    "rank {rank}'s {site} did not end within {deadline}: another rank has died, is late, or made a \
                     different call"
                );
            }
        }
        // If another thread is using the communicator, that thread sees NCCL's error itself.
        let Ok(communicator) = self.communicators[member].try_lock() else { return Ok(()) };
        // SAFETY: the communicator is live, and this thread has locked it.
        communicator.map_or(Ok(()), |communicator| unsafe { self.nccl.is_busy(communicator) }.map(drop))
    }

    /// Flushes the data that other ranks have yet to receive, and destroys the communicators.
    fn close(&self) -> Result<()> {
        let (members, deadline) = (0..self.devices.len(), Deadline::after(self.timeout));
        // SAFETY: `with` lends a live communicator to one thread.
        let finalize = |communicator| unsafe { nccl!(self.nccl => ncclCommFinalize(communicator)) };
        self.health.failure().map_or(Ok(()), Err)?;
        self.nccl.group(|| members.clone().try_for_each(|member| self.with(member, finalize)))?;
        members.clone().try_for_each(|member| self.finish(member, deadline, "the ranks did not end"))?;
        for communicator in self.communicators.iter().filter_map(|it| lock(it).take()) {
            // SAFETY: the handle was taken, so nothing else can use it. NCCL frees it even on an error.
            let _ = unsafe { nccl!(self.nccl => ncclCommDestroy(communicator)) };
        }
        Ok(())
    }

    /// Aborts each communicator on a thread of its own, since one abort may wait for the others.
    fn abort(&self) {
        let abort = |communicator: &Mutex<Option<Handle>>| {
            let Some(communicator) = lock(communicator).take() else { return };
            // SAFETY: the handle was taken, so nothing else can use it.
            let _ = unsafe { nccl!(self.nccl => ncclCommAbort(communicator)) };
        };
        thread::scope(|scope| {
            for communicator in self.communicators.iter().filter(|it| lock(it).is_some()) {
                if thread::Builder::new().spawn_scoped(scope, || abort(communicator)).is_err() {
                    abort(communicator);
                }
            }
        });
    }
}
