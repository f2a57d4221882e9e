//! Where simulated ranks meet. It matches their calls, and says what is wrong where NCCL would hang or corrupt data.
//!
//! A rank waits until its whole call is matched, as its stream would on a GPU, and holds its device meanwhile. So it can
//! make no other call, and a cycle of ranks that each wait for a later call of the next is a deadlock, even if it runs
//! through several communicators. All rooms share one lock, so that such a cycle can be seen.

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

/// An id for simulators: the prefix, this process, and a serial number.
pub(crate) fn simulated_id() -> Id {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let (mut id, words) = (Id([0; _]), [std::process::id().into(), SERIAL.fetch_add(1, Relaxed)]);
    id.0[..24].copy_from_slice([*ID_PREFIX, words[0].to_le_bytes(), words[1].to_le_bytes()].as_flattened());
    id
}

pub(crate) fn is_simulated(id: Id) -> bool {
    id.0.starts_with(ID_PREFIX)
}

/// Bytes on their way to another rank.
pub struct Parcel {
    pub rank: usize,
    pub bytes: Vec<u8>,
    /// The panic that they came from, if any.
    pub panic: Option<Error>,
}

/// A rank's call, with a parcel for each of its sends, or else one for its input.
pub struct Post {
    pub site: Site,
    pub pattern: Pattern,
    pub parcels: Vec<Arc<Parcel>>,
}

/// A call that has not returned.
struct Waiting {
    post: Post,
    /// In an exchange, whether each send has been taken, and what each receive has got.
    sent: Vec<bool>,
    received: Vec<Option<Arc<Parcel>>>,
    is_matched: bool,
}

#[derive(Default)]
struct Place {
    /// Names its device, once it has joined.
    device: Option<usize>,
    waiting: Option<Waiting>,
    last: Option<Site>,
    /// How it left, once it has.
    left: Option<&'static str>,
}

impl Place {
    fn unmatched(&self) -> Option<&Waiting> {
        self.waiting.as_ref().filter(|waiting| !waiting.is_matched)
    }

    fn last_call(&self) -> String {
        self.last.map_or("it made no call".into(), |site| format!("its last call was {site}"))
    }
}

struct Room {
    places: Vec<Place>,
    failure: Option<Error>,
    changed: Arc<Condvar>,
}

/// By the serial numbers of their ids.
type Rooms = BTreeMap<u64, Room>;

static ROOMS: Mutex<Rooms> = Mutex::new(BTreeMap::new());

fn failure(message: String) -> Error {
    Error::new(ErrorKind::Collective, message)
}

/// Checks that a send fits a receive. Each comes with its rank and its call.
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

impl Room {
    fn fail(&mut self, error: Error) -> Error {
        self.changed.notify_all();
        self.failure.get_or_insert(error).clone()
    }

    /// The call of `rank`, if it is still to be matched and is for all ranks, or is not, as `for_all` says.
    fn call(&self, rank: usize, for_all: bool) -> Option<&Waiting> {
        self.places[rank].unmatched().filter(|waiting| waiting.post.pattern.is_for_all() == for_all)
    }

    /// The ranks from which `rank` needs a call that they have not made.
    fn awaited(&self, rank: usize) -> Vec<usize> {
        if let Some(Waiting { post, sent, received, .. }) = self.call(rank, false) {
            let (sends, receives) = post.pattern.messages();
            let done = sent.iter().copied().chain(received.iter().map(Option::is_some));
            return sends
                .iter()
                .chain(receives)
                .zip(done)
                .filter(|(_, done)| !done)
                .map(|(it, _)| it.peer)
                .collect();
        }
        let absent = (0..self.places.len()).filter(|&other| self.call(other, true).is_none());
        if self.call(rank, true).is_some() { absent.collect() } else { Vec::new() }
    }

    /// Compares a new call for all ranks with an earlier one, and ends them all if it is the last.
    fn match_all(&mut self, rank: usize) -> Result<()> {
        let calls = (0..self.places.len()).filter_map(|other| Some((other, &self.call(other, true)?.post)));
        let (ranks, posts): (Vec<usize>, Vec<&Post>) = calls.unzip();
        let own = ranks.binary_search(&rank).expect("its call is waiting");
        let other = usize::from(own == 0).min(ranks.len() - 1);
        let [a, b] = [own.min(other), own.max(other)];
        let terms = |at: usize| (std::mem::discriminant(&posts[at].pattern), posts[at].pattern.terms());
        if terms(a) != terms(b) {
            let [a, b] = [a, b].map(|at| {
                let (Site { name, at: line }, terms) = (posts[at].site, posts[at].pattern.terms());
                format!("rank {} calls `{name}`{terms} at {}:{}", ranks[at], line.file(), line.line())
            });
            refuse!(Collective, "the ranks' calls differ: {a}, and {b}");
        }
        if ranks.len() < self.places.len() {
            return Ok(());
        }
        let mut deliveries = Vec::new();
        for (to, receiver) in posts.iter().enumerate() {
            let mut parcels = Vec::new();
            for (from, sender) in posts.iter().enumerate() {
                match (sender.pattern.messages().0.get(to), receiver.pattern.messages().1.get(from)) {
                    (Some(&send), Some(&receive)) => {
                        compare((from, sender.site, send), (to, receiver.site, receive))?;
                        parcels.push(sender.parcels.get(to).cloned());
                    }
                    _ => parcels.extend(sender.parcels.iter().cloned().map(Some)),
                }
            }
            deliveries.push(parcels);
        }
        for (waiting, parcels) in
            self.places.iter_mut().filter_map(|place| place.waiting.as_mut()).zip(deliveries)
        {
            (waiting.received, waiting.is_matched) = (parcels, true);
        }
        self.changed.notify_all();
        Ok(())
    }

    /// Passes the messages from one rank's exchange to another's, in order, as far as both have some.
    fn pass(&mut self, from: usize, to: usize) -> Result<()> {
        while let (Some(sender), Some(receiver)) = (self.call(from, false), self.call(to, false)) {
            let (sends, receives) = (sender.post.pattern.messages().0, receiver.post.pattern.messages().1);
            let send = (0..sends.len()).find(|&at| sends[at].peer == to && !sender.sent[at]);
            let receive =
                (0..receives.len()).find(|&at| receives[at].peer == from && receiver.received[at].is_none());
            let Some((send, receive)) = send.zip(receive) else { break };
            compare((from, sender.post.site, sends[send]), (to, receiver.post.site, receives[receive]))?;
            let parcel = sender.post.parcels[send].clone();
            self.places[from].waiting.iter_mut().for_each(|waiting| waiting.sent[send] = true);
            self.places[to]
                .waiting
                .iter_mut()
                .for_each(|waiting| waiting.received[receive] = Some(parcel.clone()));
        }
        Ok(())
    }

    /// Matches a new exchange with those of its peers, and ends each that is complete.
    fn match_messages(&mut self, rank: usize) -> Result<()> {
        let peers: BTreeSet<_> = self.awaited(rank).into_iter().collect();
        for &peer in &peers {
            self.pass(rank, peer)?;
            self.pass(peer, rank)?;
        }
        for other in peers.into_iter().chain([rank]) {
            if self.call(other, false).is_some() && self.awaited(other).is_empty() {
                self.places[other].waiting.iter_mut().for_each(|waiting| waiting.is_matched = true);
                self.changed.notify_all();
            }
        }
        Ok(())
    }

    /// Refuses a wait for a rank that has left.
    fn refuse_departed(&self, rank: usize) -> Result<()> {
        for other in self.awaited(rank) {
            if let (Some(how), Some(waiting)) = (self.places[other].left, self.places[rank].unmatched()) {
                let (site, last) = (waiting.post.site, self.places[other].last_call());
                refuse!(Collective, "rank {rank} waits in {site} for rank {other}, which {how}; {last}");
            }
        }
        Ok(())
    }

    fn timed_out(&self, rank: usize, site: Site, deadline: Deadline) -> Error {
        let other = self.awaited(rank).first().copied().unwrap_or(rank);
        let doing = match self.places[other].unmatched() {
            Some(waiting) => format!("that one waits in {}", waiting.post.site),
            None => format!("{}. Each rank needs a thread of its own", self.places[other].last_call()),
        };
        failure(format!("rank {rank} waited in {site} for rank {other} until {deadline}; {doing}"))
    }
}

/// Follows the waits from the last rank of `path` back to its first, and says whether there is such a cycle. A rank is
/// its room and its number. `blocked` gives where each device waits, and loses those that are tried.
fn find_cycle(
    rooms: &Rooms,
    blocked: &mut BTreeMap<usize, (u64, usize)>,
    path: &mut Vec<(u64, usize)>,
) -> bool {
    let (key, rank) = path[path.len() - 1];
    for other in rooms[&key].awaited(rank) {
        let Place { device, left, .. } = rooms[&key].places[other];
        let Some(next) = device.filter(|_| left.is_none()).and_then(|device| blocked.remove(&device)) else {
            continue;
        };
        if next == path[0] {
            return true;
        }
        path.push(next);
        if find_cycle(rooms, blocked, path) {
            return true;
        }
        path.pop();
    }
    false
}

/// Fails every room of a deadlock that a new call has closed.
fn refuse_deadlock(rooms: &mut Rooms, start: (u64, usize)) {
    let mut blocked = BTreeMap::new();
    for (&key, room) in rooms.iter().filter(|(_, room)| room.failure.is_none()) {
        let waiting = room.places.iter().enumerate().filter(|(_, place)| place.unmatched().is_some());
        blocked.extend(waiting.filter_map(|(rank, place)| Some((place.device?, (key, rank)))));
    }
    let mut path = vec![start];
    if !find_cycle(rooms, &mut blocked, &mut path) {
        return;
    }
    let first = (0..path.len()).min_by_key(|&at| path[at]).unwrap_or(0);
    path.rotate_left(first);
    let waits = path.iter().filter_map(|&(key, rank)| {
        Some(format!("rank {rank} waits in {}", rooms[&key].places[rank].unmatched()?.post.site))
    });
    let advice = match path.len() {
        1 => "for itself. Put a rank's send to itself and its receive in one `exchange`",
        _ => {
            "each for the next. A send waits for its receive, so put calls that must overlap in one `exchange`"
        }
    };
    let error = failure(format!("deadlock: {}, {advice}", waits.collect::<Vec<_>>().join(", and ")));
    for (key, _) in path {
        rooms.get_mut(&key).map(|room| room.fail(error.clone()));
    }
}

/// One rank's place in a room. It leaves when this is dropped.
pub struct Seat {
    key: u64,
    rank: usize,
    timeout: Duration,
}

impl Seat {
    /// Seats some ranks, and waits for the others.
    pub fn take(
        ranks: &[(usize, Arc<Device>)],
        size: usize,
        id: Id,
        deadline: Deadline,
    ) -> Result<Vec<Seat>> {
        let [process, key] =
            [8, 16].map(|at| u64::from_le_bytes(bytemuck::pod_read_unaligned(&id.0[at..][..8])));
        if !is_simulated(id) || process != u64::from(std::process::id()) {
            refuse!(
                Unsupported,
                "simulated ranks are threads of one process, and this id is from a GPU or another process"
            );
        }
        // It is declared first, so that after an error the seats are dropped without the lock.
        let mut seats = Vec::new();
        let mut rooms = lock(&ROOMS);
        let room = rooms.entry(key).or_insert_with(|| Room {
            places: (0..size).map(|_| Place::default()).collect(),
            failure: None,
            changed: Arc::default(),
        });
        for (rank, device) in ranks {
            let (device, others) = (Some(Arc::as_ptr(device).addr()), room.places.len());
            let why = if others != size {
                format!("rank {rank} says that there are {size} ranks, and another says {others}")
            } else if room.places[*rank].device.is_some() {
                format!("rank {rank} has joined already")
            } else if room.places.iter().any(|place| place.device == device) {
                format!("rank {rank} has the `Cuda` of another rank; open one for each")
            } else {
                room.places[*rank].device = device;
                seats.push(Seat { key, rank: *rank, timeout: deadline.timeout });
                continue;
            };
            refuse!(InvalidInput, "cannot join the communicator: {why}");
        }
        room.changed.notify_all();
        seats[0].wait(rooms, deadline, |room, is_late| {
            match room.places.iter().position(|it| it.device.is_none()) {
                None => Some(Ok(())),
                Some(absent) => {
                    is_late.then(|| Err(failure(format!("rank {absent} did not join within {deadline}"))))
                }
            }
        })?;
        Ok(seats)
    }

    fn room<'a>(&self, rooms: &'a mut Rooms) -> &'a mut Room {
        rooms.get_mut(&self.key).expect("a room lasts until its last seat is dropped")
    }

    pub fn failure(&self) -> Option<Error> {
        self.room(&mut lock(&ROOMS)).failure.clone()
    }

    /// Waits until `outcome` has one, or the room fails. It is told when the deadline has passed, and its error ends the room.
    fn wait<T>(
        &self,
        mut rooms: MutexGuard<'_, Rooms>,
        deadline: Deadline,
        mut outcome: impl FnMut(&mut Room, bool) -> Option<Result<T>>,
    ) -> Result<T> {
        loop {
            let (room, left) = (self.room(&mut rooms), deadline.left());
            if let Some(outcome) = outcome(room, left.is_none()).or_else(|| room.failure.clone().map(Err)) {
                room.places[self.rank].waiting = None;
                return outcome.map_err(|error| room.fail(error));
            }
            let changed = room.changed.clone();
            rooms = changed
                .wait_timeout(rooms, left.unwrap_or_default())
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
    }

    /// Makes a call, and waits until it is matched. Gives a parcel for each of its receives, or else the input of each
    /// rank that has one.
    pub fn meet(&self, post: Post) -> Result<Vec<Arc<Parcel>>> {
        let (rank, site, for_all, deadline) =
            (self.rank, post.site, post.pattern.is_for_all(), Deadline::after(self.timeout));
        let mut rooms = lock(&ROOMS);
        let room = self.room(&mut rooms);
        room.failure.clone().map_or(Ok(()), Err)?;
        let (sends, receives) = post.pattern.messages();
        let (sent, received) = (vec![false; sends.len()], vec![None; receives.len()]);
        room.places[rank].waiting = Some(Waiting { post, sent, received, is_matched: false });
        room.places[rank].last = Some(site);
        match if for_all { room.match_all(rank) } else { room.match_messages(rank) } {
            Ok(()) => refuse_deadlock(&mut rooms, (self.key, rank)),
            Err(error) => drop(room.fail(error)),
        }
        self.wait(rooms, deadline, |room, is_late| {
            if let Some(matched) = room.places[rank].waiting.take_if(|waiting| waiting.is_matched) {
                return Some(Ok(matched.received.into_iter().flatten().collect()));
            }
            room.refuse_departed(rank)
                .err()
                .or_else(|| is_late.then(|| room.timed_out(rank, site, deadline)))
                .map(Err)
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut rooms = lock(&ROOMS);
        let room = self.room(&mut rooms);
        let how =
            if std::thread::panicking() { "panicked on the host" } else { "has dropped its communicator" };
        room.places[self.rank].left = Some(how);
        room.changed.notify_all();
        if room.places.iter().all(|place| place.device.is_none() || place.left.is_some()) {
            rooms.remove(&self.key);
        }
    }
}
