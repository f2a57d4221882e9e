//! Sends and receives between pairs of ranks.

use std::fmt;

use pitchstone_dsl::Element;

use super::{Communicator, buffer, leg};
use crate::device::Access;
use crate::device::collective::{Leg, Message, Pattern, Site};
use crate::{Readable, Result, Writable};

/// A set of sends and receives that make progress together, so that their order cannot deadlock. On GPUs it
/// is one NCCL group.
///
/// Messages between the same two ranks match in order.
///
/// ```
/// # use pitchstone::collective::Communicator;
/// # use pitchstone::prelude::*;
/// # let group = Communicator::local(&[Cuda::simulator()?])?.remove(0);
/// let (rank, size) = (group.rank(), group.size());
/// let (mine, mut theirs) = (group.cuda().copy_in(&[rank])?, group.cuda().vector::<usize>(1)?);
/// group.exchange().send(&mine, (rank + 1) % size).recv(&mut theirs, (rank + size - 1) % size).run()?;
/// assert_eq!(theirs.copy_out()?, [(rank + size - 1) % size]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[must_use = "an exchange does nothing until `run`"]
pub struct Exchange<'a> {
    group: &'a Communicator,
    site: Site,
    sends: Vec<(Message, Leg)>,
    receives: Vec<(Message, Leg)>,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(group: &'a Communicator, site: Site) -> Exchange<'a> {
        Exchange { group, site, sends: Vec::new(), receives: Vec::new() }
    }

    /// Adds a send of `xs` to `peer`.
    pub fn send<T: Element>(mut self, xs: &'a impl Readable<Item = T>, peer: usize) -> Exchange<'a> {
        let xs = xs.view();
        self.sends.push((Message { peer, buffer: buffer(xs) }, leg([xs.span.used(Access::Read)])));
        self
    }

    /// Adds a receive from `peer`, which replaces the elements of `xs`.
    pub fn recv<T: Element>(mut self, xs: &'a mut impl Writable<Item = T>, peer: usize) -> Exchange<'a> {
        let xs = Readable::view(xs);
        self.receives.push((Message { peer, buffer: buffer(xs) }, leg([xs.span.overwritten()])));
        self
    }

    /// Queues all the sends and receives. Does nothing if there are none.
    pub fn run(self) -> Result<()> {
        let Exchange { group, site, sends, receives } = self;
        let (sends, mut legs): (Vec<_>, Vec<_>) = sends.into_iter().unzip();
        let (receives, written): (Vec<_>, Vec<_>) = receives.into_iter().unzip();
        legs.extend(written);
        sends.iter().chain(&receives).try_for_each(|message| group.check_rank(site, message.peer))?;
        if legs.is_empty() {
            return Ok(());
        }
        // SAFETY: each buffer is the vector of its leg, which is borrowed for `'a`, and the peers are ranks.
        unsafe { group.queue(site, Pattern::Exchange { sends, receives }, legs).map(drop) }
    }
}

impl fmt::Debug for Exchange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peers = |messages: &[(Message, Leg)]| messages.iter().map(|(it, _)| it.peer).collect::<Vec<_>>();
        f.debug_struct("Exchange")
            .field("to", &peers(&self.sends))
            .field("from", &peers(&self.receives))
            .finish()
    }
}
