//! Matches the calls of simulated ranks, and reports an error where NCCL would hang or corrupt data.
//!
//! A rank blocks until its whole call is matched, as its stream would on a GPU, and holds its device's lock
//! meanwhile. So a device waits in at most one call, and a cycle in the wait-for graph is a deadlock. For
//! example, two ranks that both call `send` before `recv` each wait for the other.
//!
//! Each communicator has a [`Matcher`]. A cycle can run through several communicators, so all matchers share
//! one lock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Deadline, Message, Pattern, Site, lock};
use crate::device::Device;
use crate::driver::nccl::Id;
use crate::error::refuse;
use crate::{Error, ErrorKind, Result};

const ID_PREFIX: &[u8; 8] = b"pitchsim";

/// Returns a new id for a communicator of simulators. It holds a fixed prefix, the process id and a serial
/// number.
pub(crate) fn simulated_id() -> Id {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let (mut id, words) = (Id([0; _]), [std::process::id().into(), SERIAL.fetch_add(1, Relaxed)]);
    id.0[..24].copy_from_slice([*ID_PREFIX, words[0].to_le_bytes(), words[1].to_le_bytes()].as_flattened());
    id
}

pub(crate) fn is_simulated(id: Id) -> bool {
    id.0.starts_with(ID_PREFIX)
}

/// The bytes that `rank` sends to another rank.
pub struct Payload {
    pub rank: usize,
    pub bytes: Vec<u8>,
    /// The panic that poisoned these bytes, if any.
    pub panic: Option<Error>,
}

/// One rank's call. It has a payload for each send, or else one for the rank's input, if there is an input.
pub struct Request {
    pub site: Site,
    pub pattern: Pattern,
    pub payloads: Vec<Arc<Payload>>,
}

/// A call that has not returned yet.
struct Waiting {
    request: Request,
    /// In an exchange, whether each send has been delivered.
    sent: Vec<bool>,
    /// The payloads that have been delivered to this call so far.
    received: Vec<Option<Arc<Payload>>>,
    is_matched: bool,
}

/// The state of one rank of a communicator.
#[derive(Default)]
struct RankState {
    /// The address of the rank's `Device`, as an identifier. `None` until the rank joins.
    device: Option<usize>,
    waiting: Option<Waiting>,
    last: Option<Site>,
    /// How the rank left the communicator, as words for an error message. `None` while it is present.
    left: Option<&'static str>,
}

impl RankState {
    fn unmatched(&self) -> Option<&Waiting> {
        self.waiting.as_ref().filter(|waiting| !waiting.is_matched)
    }

    fn last_call(&self) -> String {
        self.last.map_or("it made no call".into(), |site| format!("its last call was {site}"))
    }
}

/// The shared state of one simulated communicator.
struct Matcher {
    states: Vec<RankState>,
    failure: Option<Error>,
    changed: Arc<Condvar>,
}

/// Every communicator's matcher, by the serial number in its id.
type Matchers = BTreeMap<u64, Matcher>;

static MATCHERS: Mutex<Matchers> = Mutex::new(BTreeMap::new());

fn failure(message: String) -> Error {
    Error::new(ErrorKind::Collective, message)
}

/// Fails unless a send and a receive agree in length and type. Each is given with its rank and call site.
fn compare(
    (from, sender, send): (usize, Site, Message),
    (to, receiver, receive): (usize, Site, Message),
) -> Result<()> {
    if !send.buffer.matches(receive.buffer) {
        refuse!(
            Collective,
            "the ranks' calls differ: rank {from} sends {} in {sender}, and rank {to} receives {} in {receiver}",
            send.buffer,
            receive.buffer
        );
    }
    Ok(())
}

/// Returns the payloads that each rank receives in an all-rank collective, given every rank's request. Fails
/// if the two ends of a message in an all-to-all differ.
fn deliveries(requests: &[&Request]) -> Result<Vec<Vec<Option<Arc<Payload>>>>> {
    let mut deliveries = Vec::new();
    for (to, receiver) in requests.iter().enumerate() {
        let mut payloads = Vec::new();
        for (from, sender) in requests.iter().enumerate() {
            match (sender.pattern.messages().0.get(to), receiver.pattern.messages().1.get(from)) {
                (Some(&send), Some(&receive)) => {
                    compare((from, sender.site, send), (to, receiver.site, receive))?;
                    payloads.push(sender.payloads.get(to).cloned());
                }
                _ => payloads.extend(sender.payloads.iter().cloned().map(Some)),
            }
        }
        deliveries.push(payloads);
    }
    Ok(deliveries)
}

impl Matcher {
    /// Fails the communicator and wakes its ranks. Returns its first error.
    fn fail(&mut self, error: Error) -> Error {
        self.changed.notify_all();
        self.failure.get_or_insert(error).clone()
    }

    /// Returns the unmatched call of `rank`, if it is an all-rank collective (`for_all`) or an exchange
    /// (`!for_all`).
    fn call(&self, rank: usize, for_all: bool) -> Option<&Waiting> {
        self.states[rank].unmatched().filter(|waiting| waiting.request.pattern.is_for_all() == for_all)
    }

    /// Returns the ranks that `rank` is waiting for: its edges in the wait-for graph.
    fn awaited(&self, rank: usize) -> Vec<usize> {
        if let Some(Waiting { request, sent, received, .. }) = self.call(rank, false) {
            let (sends, receives) = request.pattern.messages();
            let done = sent.iter().copied().chain(received.iter().map(Option::is_some));
            return sends
                .iter()
                .chain(receives)
                .zip(done)
                .filter(|(_, done)| !done)
                .map(|(it, _)| it.peer)
                .collect();
        }
        let absent = (0..self.states.len()).filter(|&other| self.call(other, true).is_none());
        if self.call(rank, true).is_some() { absent.collect() } else { Vec::new() }
    }

    /// Checks the new all-rank call of `rank` against one that is already waiting. If every rank has then
    /// called, delivers the payloads and completes all the calls.
    fn match_all(&mut self, rank: usize) -> Result<()> {
        let calls =
            (0..self.states.len()).filter_map(|other| Some((other, &self.call(other, true)?.request)));
        let (ranks, requests): (Vec<usize>, Vec<&Request>) = calls.unzip();
        let own = ranks.binary_search(&rank).expect("its call is waiting");
        let other = usize::from(own == 0).min(ranks.len() - 1);
        let [a, b] = [own.min(other), own.max(other)];
        let terms = |at: usize| (std::mem::discriminant(&requests[at].pattern), requests[at].pattern.terms());
        if terms(a) != terms(b) {
            let [a, b] = [a, b].map(|at| {
                let (Site { name, at: line }, terms) = (requests[at].site, requests[at].pattern.terms());
                format!("rank {} calls `{name}`{terms} at {}:{}", ranks[at], line.file(), line.line())
            });
            refuse!(Collective, "the ranks' calls differ: {a}, and {b}");
        }
        if ranks.len() < self.states.len() {
            return Ok(());
        }
        let deliveries = deliveries(&requests)?;
        for (waiting, payloads) in
            self.states.iter_mut().filter_map(|state| state.waiting.as_mut()).zip(deliveries)
        {
            (waiting.received, waiting.is_matched) = (payloads, true);
        }
        self.changed.notify_all();
        Ok(())
    }

    /// Delivers messages from the exchange of rank `from` to that of rank `to`, in order, until either side
    /// has none left.
    fn pass(&mut self, from: usize, to: usize) -> Result<()> {
        while let (Some(sender), Some(receiver)) = (self.call(from, false), self.call(to, false)) {
            let (sends, receives) =
                (sender.request.pattern.messages().0, receiver.request.pattern.messages().1);
            let send = (0..sends.len()).find(|&at| sends[at].peer == to && !sender.sent[at]);
            let receive =
                (0..receives.len()).find(|&at| receives[at].peer == from && receiver.received[at].is_none());
            let Some((send, receive)) = send.zip(receive) else { break };
            compare(
                (from, sender.request.site, sends[send]),
                (to, receiver.request.site, receives[receive]),
            )?;
            let payload = sender.request.payloads[send].clone();
            self.states[from].waiting.iter_mut().for_each(|waiting| waiting.sent[send] = true);
            self.states[to]
                .waiting
                .iter_mut()
                .for_each(|waiting| waiting.received[receive] = Some(payload.clone()));
        }
        Ok(())
    }

    /// Matches the new exchange of `rank` with those of its peers, and completes each exchange that has
    /// nothing left to wait for.
    fn match_messages(&mut self, rank: usize) -> Result<()> {
        let peers: BTreeSet<_> = self.awaited(rank).into_iter().collect();
        for &peer in &peers {
            self.pass(rank, peer)?;
            self.pass(peer, rank)?;
        }
        for other in peers.into_iter().chain([rank]) {
            if self.call(other, false).is_some() && self.awaited(other).is_empty() {
                self.states[other].waiting.iter_mut().for_each(|waiting| waiting.is_matched = true);
                self.changed.notify_all();
            }
        }
        Ok(())
    }

    /// Fails if `rank` is waiting for a rank that has left.
    fn check_peers_present(&self, rank: usize) -> Result<()> {
        for other in self.awaited(rank) {
            if let (Some(how), Some(waiting)) = (self.states[other].left, self.states[rank].unmatched()) {
                let (site, last) = (waiting.request.site, self.states[other].last_call());
                refuse!(Collective, "rank {rank} waits in {site} for rank {other}, which {how}; {last}");
            }
        }
        Ok(())
    }

    fn timed_out(&self, rank: usize, site: Site, deadline: Deadline) -> Error {
        let other = self.awaited(rank).first().copied().unwrap_or(rank);
        let doing = match self.states[other].unmatched() {
            Some(waiting) => format!("that one waits in {}", waiting.request.site),
            None => format!("{}. Each rank needs a thread of its own", self.states[other].last_call()),
        };
        failure(format!("rank {rank} waited in {site} for rank {other} until {deadline}; {doing}"))
    }
}

/// Searches the wait-for graph depth first from the last rank of `path`, and returns whether it leads back to
/// the first. If so, `path` holds the cycle.
///
/// A rank is given as its matcher's key and its number. `blocked` maps each device to the rank in which it
/// waits; visited devices are removed.
fn find_cycle(
    matchers: &Matchers,
    blocked: &mut BTreeMap<usize, (u64, usize)>,
    path: &mut Vec<(u64, usize)>,
) -> bool {
    let (key, rank) = path[path.len() - 1];
    for other in matchers[&key].awaited(rank) {
        let RankState { device, left, .. } = matchers[&key].states[other];
        let Some(next) = device.filter(|_| left.is_none()).and_then(|device| blocked.remove(&device)) else {
            continue;
        };
        if next == path[0] {
            return true;
        }
        path.push(next);
        if find_cycle(matchers, blocked, path) {
            return true;
        }
        path.pop();
    }
    false
}

/// Fails every communicator on a cycle of waits through `start`, the rank that has just made a call.
fn fail_if_deadlocked(matchers: &mut Matchers, start: (u64, usize)) {
    let mut blocked = BTreeMap::new();
    for (&key, matcher) in matchers.iter().filter(|(_, matcher)| matcher.failure.is_none()) {
        let waiting = matcher.states.iter().enumerate().filter(|(_, state)| state.unmatched().is_some());
        blocked.extend(waiting.filter_map(|(rank, state)| Some((state.device?, (key, rank)))));
    }
    let mut path = vec![start];
    if !find_cycle(matchers, &mut blocked, &mut path) {
        return;
    }
    let first = (0..path.len()).min_by_key(|&at| path[at]).unwrap_or(0);
    path.rotate_left(first);
    let waits = path.iter().filter_map(|&(key, rank)| {
        Some(format!("rank {rank} waits in {}", matchers[&key].states[rank].unmatched()?.request.site))
    });
    let advice = match path.len() {
        1 => "for itself. Put a rank's send to itself and its receive in one `exchange`",
        _ => {
            "each for the next. A send waits for its receive, so put calls that must overlap in one `exchange`"
        }
    };
    let error = failure(format!("deadlock: {}, {advice}", waits.collect::<Vec<_>>().join(", and ")));
    for (key, _) in path {
        matchers.get_mut(&key).map(|matcher| matcher.fail(error.clone()));
    }
}

/// One rank's end of a simulated communicator. Dropping it leaves the communicator.
pub struct SimulatedRank {
    key: u64,
    rank: usize,
    timeout: Duration,
}

impl SimulatedRank {
    /// Joins `ranks` to the communicator `id`, and waits until all `size` ranks have joined.
    pub fn join(
        ranks: &[(usize, Arc<Device>)],
        size: usize,
        id: Id,
        deadline: Deadline,
    ) -> Result<Vec<SimulatedRank>> {
        let [process, key] =
            [8, 16].map(|at| u64::from_le_bytes(bytemuck::pod_read_unaligned(&id.0[at..][..8])));
        if !is_simulated(id) || process != u64::from(std::process::id()) {
            refuse!(
                Unsupported,
                "simulated ranks are threads of one process, and this id is from a GPU or another process"
            );
        }
        // Declared before the lock guard, because dropping a rank after an error takes the lock.
        let mut joined = Vec::new();
        let mut matchers = lock(&MATCHERS);
        let matcher = matchers.entry(key).or_insert_with(|| Matcher {
            states: (0..size).map(|_| RankState::default()).collect(),
            failure: None,
            changed: Arc::default(),
        });
        for (rank, device) in ranks {
            let (device, others) = (Some(Arc::as_ptr(device).addr()), matcher.states.len());
            let why = if others != size {
                format!("rank {rank} says that there are {size} ranks, and another says {others}")
            } else if matcher.states[*rank].device.is_some() {
                format!("rank {rank} has joined already")
            } else if matcher.states.iter().any(|state| state.device == device) {
                format!("rank {rank} has the `Cuda` of another rank; open one for each")
            } else {
                matcher.states[*rank].device = device;
                joined.push(SimulatedRank { key, rank: *rank, timeout: deadline.timeout });
                continue;
            };
            refuse!(InvalidInput, "cannot join the communicator: {why}");
        }
        matcher.changed.notify_all();
        joined[0].wait(matchers, deadline, |matcher, is_late| {
            match matcher.states.iter().position(|it| it.device.is_none()) {
                None => Some(Ok(())),
                Some(absent) => {
                    is_late.then(|| Err(failure(format!("rank {absent} did not join within {deadline}"))))
                }
            }
        })?;
        Ok(joined)
    }

    fn matcher<'a>(&self, matchers: &'a mut Matchers) -> &'a mut Matcher {
        matchers.get_mut(&self.key).expect("a matcher lasts until its last rank is dropped")
    }

    pub fn failure(&self) -> Option<Error> {
        self.matcher(&mut lock(&MATCHERS)).failure.clone()
    }

    /// Blocks until `outcome` returns a result or the communicator fails. The second argument of `outcome` is
    /// whether the deadline has passed. An error from `outcome` fails the communicator.
    fn wait<T>(
        &self,
        mut matchers: MutexGuard<'_, Matchers>,
        deadline: Deadline,
        mut outcome: impl FnMut(&mut Matcher, bool) -> Option<Result<T>>,
    ) -> Result<T> {
        loop {
            let (matcher, left) = (self.matcher(&mut matchers), deadline.left());
            if let Some(outcome) =
                outcome(matcher, left.is_none()).or_else(|| matcher.failure.clone().map(Err))
            {
                matcher.states[self.rank].waiting = None;
                return outcome.map_err(|error| matcher.fail(error));
            }
            let changed = matcher.changed.clone();
            matchers = changed
                .wait_timeout(matchers, left.unwrap_or_default())
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
    }

    /// Submits a call, and blocks until it is matched. Returns a payload for each receive, or else the input
    /// of every rank that has one.
    pub fn submit(&self, request: Request) -> Result<Vec<Arc<Payload>>> {
        let (rank, site, for_all, deadline) =
            (self.rank, request.site, request.pattern.is_for_all(), Deadline::after(self.timeout));
        let mut matchers = lock(&MATCHERS);
        let matcher = self.matcher(&mut matchers);
        matcher.failure.clone().map_or(Ok(()), Err)?;
        let (sends, receives) = request.pattern.messages();
        let (sent, received) = (vec![false; sends.len()], vec![None; receives.len()]);
        matcher.states[rank].waiting = Some(Waiting { request, sent, received, is_matched: false });
        matcher.states[rank].last = Some(site);
        match if for_all { matcher.match_all(rank) } else { matcher.match_messages(rank) } {
            Ok(()) => fail_if_deadlocked(&mut matchers, (self.key, rank)),
            Err(error) => drop(matcher.fail(error)),
        }
        self.wait(matchers, deadline, |matcher, is_late| {
            if let Some(matched) = matcher.states[rank].waiting.take_if(|waiting| waiting.is_matched) {
                return Some(Ok(matched.received.into_iter().flatten().collect()));
            }
            matcher
                .check_peers_present(rank)
                .err()
                .or_else(|| is_late.then(|| matcher.timed_out(rank, site, deadline)))
                .map(Err)
        })
    }
}

impl Drop for SimulatedRank {
    fn drop(&mut self) {
        let mut matchers = lock(&MATCHERS);
        let matcher = self.matcher(&mut matchers);
        let how =
            if std::thread::panicking() { "panicked on the host" } else { "has dropped its communicator" };
        matcher.states[self.rank].left = Some(how);
        matcher.changed.notify_all();
        if matcher.states.iter().all(|state| state.device.is_none() || state.left.is_some()) {
            matchers.remove(&self.key);
        }
    }
}
