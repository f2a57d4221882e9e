//! The rendezvous: rank 0 hands NCCL's id over TCP to the other ranks, and only to those that have the job's
//! token.
//!
//! The token is never sent. In a challenge and response, each side proves that it has the token with a tag
//! over the other side's nonce:
//!
//! | From | Message |
//! |---|---|
//! | rank 0 | [`GREETING`], and a nonce |
//! | the other rank | its rank, the number of ranks, a nonce, and a tag |
//! | rank 0 | an [`Answer`]; and if that is `Accepted`, the id and a tag |
//!
//! A tag is the SHA-256 of the token's hash and the messages so far. The messages have fixed lengths, which
//! rules out length extension. Nothing is encrypted, here or between NCCL's own sockets.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::thread::sleep;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::device::collective::Deadline;
use crate::driver::nccl::Id;
use crate::error::refuse;
use crate::{Error, ErrorKind, Result};

const GREETING: &[u8; 16] = b"pitchstone join1";
const NONCE_BYTES: usize = 16;
const TAG_BYTES: usize = 32;
const REQUEST_BYTES: usize = 16 + NONCE_BYTES + TAG_BYTES;

/// The most connections that may be open without a complete request. One more drops the oldest; a rank that
/// is dropped retries.
const MOST_CONNECTIONS: usize = 256;
/// The longest that one attempt waits for rank 0.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);

/// Rank 0's reply to a request. The discriminant is sent as one byte.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Accepted,
    WrongToken,
    WrongSize,
    /// The requested rank already has the id. The requester may be early for the job's next communicator, so it
    /// retries.
    Taken,
}

pub struct Rendezvous {
    host: String,
    port: u16,
    key: [u8; TAG_BYTES],
    deadline: Deadline,
}

/// A connection that rank 0 has accepted, with as much of its request as has arrived.
struct Connection {
    stream: TcpStream,
    nonce: [u8; NONCE_BYTES],
    request: Vec<u8>,
}

/// Returns a random nonce. `RandomState`'s keys come from the operating system.
fn nonce() -> [u8; NONCE_BYTES] {
    bytemuck::cast([0, 1].map(|half| RandomState::new().hash_one(half)))
}

impl Rendezvous {
    pub fn new(host: String, port: u16, token: &str, deadline: Deadline) -> Rendezvous {
        Rendezvous { host, port, key: Sha256::digest(token).into(), deadline }
    }

    fn tag(&self, messages: &[&[u8]]) -> [u8; TAG_BYTES] {
        messages
            .iter()
            .fold(Sha256::new_with_prefix(self.key), |hash, message| hash.chain_update(message))
            .finalize()
            .into()
    }

    fn error(&self, why: impl std::fmt::Display) -> Error {
        Error::new(
            ErrorKind::Collective,
            format!("cannot join the communicator at {}, port {}: {why}", self.host, self.port),
        )
    }

    fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        Ok((&*self.host, self.port).to_socket_addrs()?.collect())
    }

    /// Opens rank 0's listener. Given a host name it listens on every interface, because a host's own name
    /// often resolves locally to a loopback address.
    fn listen(&self) -> io::Result<TcpListener> {
        let mut addresses = self.addresses()?;
        if self.host.parse::<IpAddr>().is_err() && self.host != "localhost" {
            for address in &mut addresses {
                address.set_ip(if address.is_ipv4() {
                    Ipv4Addr::UNSPECIFIED.into()
                } else {
                    Ipv6Addr::UNSPECIFIED.into()
                });
            }
        }
        let listener = TcpListener::bind(&addresses[..])?;
        listener.set_nonblocking(true).map(|()| listener)
    }

    /// Runs on rank 0: sends `id` to each of the other ranks as they connect, and then returns it.
    pub fn serve(&self, size: usize, id: Id) -> Result<Id> {
        let listener = self.listen().map_err(|why| {
            self.error(format!(
                "rank 0 cannot listen there: {why}; choose another with PITCHSTONE_RENDEZVOUS"
            ))
        })?;
        let (mut joined, mut connections, mut rejected) = (vec![false; size], VecDeque::new(), 0);
        joined[0] = true;
        while let Some(absent) = joined.iter().position(|joined| !joined) {
            if self.deadline.left().is_none() {
                return Err(self.timed_out(&joined, absent, rejected));
            }
            let accepted = std::iter::from_fn(|| listener.accept().ok()).take(MOST_CONNECTIONS);
            connections.extend(accepted.filter_map(|(stream, _)| greet(stream).ok()));
            connections.drain(..connections.len().saturating_sub(MOST_CONNECTIONS));
            sleep(Duration::from_millis(2));
            connections.retain_mut(|connection| {
                let missing = (REQUEST_BYTES - connection.request.len()) as u64;
                let outcome = (&connection.stream).take(missing).read_to_end(&mut connection.request);
                if connection.request.len() == REQUEST_BYTES {
                    let answer = self.answer(connection, &mut joined, id);
                    rejected += usize::from(answer == Answer::WrongToken || answer == Answer::WrongSize);
                }
                outcome.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            });
        }
        Ok(id)
    }

    /// Returns rank 0's error at the deadline. `absent` is the first rank that has not joined, and `rejected`
    /// counts the requests with a wrong token or size.
    fn timed_out(&self, joined: &[bool], absent: usize, rejected: usize) -> Error {
        let more = match joined.iter().filter(|joined| !**joined).count() - 1 {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let turned_away =
            if rejected == 0 { String::new() } else { format!("; callers turned away: {rejected}") };
        self.error(format!("rank {absent}{more} did not join within {}{turned_away}", self.deadline))
    }

    /// Checks a complete request and sends the reply. Marks the rank in `joined` if it was sent the id.
    fn answer(&self, connection: &mut Connection, joined: &mut [bool], id: Id) -> Answer {
        let (claim, tag) = connection.request.split_at(REQUEST_BYTES - TAG_BYTES);
        let [rank, size] =
            [0, 8].map(|at| u64::from_le_bytes(bytemuck::pod_read_unaligned(&claim[at..][..8])));
        // Each nonce allows only one guess, so the comparison need not take constant time.
        let answer = match joined.get(rank as usize) {
            _ if tag != self.tag(&[&connection.nonce, claim]) => Answer::WrongToken,
            Some(&has_id) if size == joined.len() as u64 => {
                if has_id {
                    Answer::Taken
                } else {
                    Answer::Accepted
                }
            }
            _ => Answer::WrongSize,
        };
        let mut reply = vec![answer as u8];
        if answer == Answer::Accepted {
            reply.extend(id.0.into_iter().chain(self.tag(&[&connection.nonce, claim, &id.0])));
        }
        if connection.stream.write_all(&reply).is_ok() && answer == Answer::Accepted {
            joined[rank as usize] = true;
        }
        answer
    }

    /// Runs on every other rank: gets the id from rank 0. Retries until the deadline, because rank 0 may not
    /// have started yet.
    pub fn fetch(&self, rank: usize, size: usize) -> Result<Id> {
        let mut last = String::new();
        while let Some(left) = self.deadline.left() {
            match self.ask(rank, size, left.min(ATTEMPT_TIMEOUT)) {
                Ok(outcome) => return outcome.map_err(|why| self.error(why)),
                Err(why) => last = why.to_string(),
            }
            sleep(left.min(Duration::from_millis(20)));
        }
        Err(self
            .error(format!("rank {rank} did not get the id from rank 0 within {}: {last}", self.deadline)))
    }

    /// Makes one attempt to get the id. The outer error is transient and worth a retry; the inner error is
    /// final.
    fn ask(&self, rank: usize, size: usize, timeout: Duration) -> io::Result<Result<Id>> {
        let mut attempts =
            self.addresses()?.into_iter().map(|address| TcpStream::connect_timeout(&address, timeout));
        let first = attempts.next().unwrap_or_else(|| Err(io::ErrorKind::NotFound.into()));
        let mut stream = first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error)))?;
        let attempt = Deadline::after(timeout);
        let (greeting, theirs): ([u8; 16], [u8; NONCE_BYTES]) =
            (receive(&mut stream, attempt)?, receive(&mut stream, attempt)?);
        if greeting != *GREETING {
            return Ok(wrong_server());
        }
        let claim = [&(rank as u64).to_le_bytes()[..], &(size as u64).to_le_bytes(), &nonce()].concat();
        stream.write_all(&[&claim[..], &self.tag(&[&theirs, &claim])].concat())?;
        let ([code], answers) = (
            receive(&mut stream, attempt)?,
            [Answer::Accepted, Answer::WrongToken, Answer::WrongSize, Answer::Taken],
        );
        let refusal = |why: String| Ok(Err(Error::new(ErrorKind::Collective, why)));
        match answers.get(usize::from(code)) {
            Some(Answer::Accepted) => {
                let (id, tag) = (Id(receive(&mut stream, attempt)?), receive(&mut stream, attempt)?);
                Ok(if tag == self.tag(&[&theirs, &claim, &id.0]) { Ok(id) } else { wrong_server() })
            }
            Some(Answer::WrongToken) => {
                refusal(format!("rank {rank} was turned away, since rank 0 there has another token"))
            }
            Some(Answer::WrongSize) => {
                refusal(format!("rank {rank} was turned away, since rank 0 does not count {size} ranks"))
            }
            Some(Answer::Taken) => Err(io::Error::other("another process has joined as that rank")),
            None => Ok(wrong_server()),
        }
    }
}

fn wrong_server() -> Result<Id> {
    refuse!(
        Collective,
        "what listens there is not this job's rank 0; choose another port with PITCHSTONE_RENDEZVOUS"
    )
}

/// Sends the greeting and a fresh nonce on a new connection.
fn greet(mut stream: TcpStream) -> io::Result<Connection> {
    let nonce = nonce();
    stream.set_nonblocking(true)?;
    stream.write_all(&[*GREETING, nonce].concat())?;
    Ok(Connection { stream, nonce, request: Vec::new() })
}

/// Reads exactly `N` bytes, with one deadline for all of them however slowly they arrive.
fn receive<const N: usize>(stream: &mut TcpStream, deadline: Deadline) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    for byte in bytes.chunks_mut(1) {
        stream.set_read_timeout(Some(deadline.left().ok_or(io::ErrorKind::TimedOut)?))?;
        stream.read_exact(byte)?;
    }
    Ok(bytes)
}
