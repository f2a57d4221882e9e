//! Communicators, which `pitchstone::collective` re-exports.
//!
//! This module validates each call's arguments, and describes the call as a `Pattern` and its `Leg`s.
//! `device::collective` runs it, and explains how collectives are ordered and how a panic crosses ranks.
//! `join`, `launcher` and `rendezvous` create a communicator.

mod exchange;
mod join;
mod launcher;
mod rendezvous;

use std::fmt;
use std::sync::Arc;

pub use exchange::Exchange;
pub use join::{CommunicatorBuilder, UniqueId};
use pitchstone_dsl::{Element, Num};

use crate::device::collective::{Buffer, Collective, Endpoint, Leg, Pattern, Reducer, Site};
pub use crate::device::collective::{Reduction, Traffic};
use crate::device::{Access, Mark, Use};
use crate::driver::nccl::data_type;
use crate::error::refuse;
use crate::{CUDASlice, CUDAVector, Cuda, Readable, Result, Writable};

/// One rank of a group of devices that exchange data: through NCCL between GPUs, and directly between
/// simulators.
///
/// All ranks must make the same calls in the same order, with the same lengths, types and roots. A call is
/// queued on the current stream, ordered like a launch, and can be recorded in a graph. A call may block
/// until the other ranks make theirs, so each rank needs a thread or a process of its own.
///
/// ```
/// use pitchstone::collective::{Communicator, Reduction};
/// use pitchstone::prelude::*;
///
/// let devices = [Cuda::simulator()?, Cuda::simulator()?];
/// let threads = Communicator::local(&devices)?.into_iter().map(|group| {
///     std::thread::spawn(move || {
///         let mut xs = group.cuda().copy_in(&[1, 10 * group.rank() as u32])?;
///         group.all_reduce(&mut xs, Reduction::Sum)?;
///         xs.copy_out()
///     })
/// });
/// for thread in threads.collect::<Vec<_>>() {
///     assert_eq!(thread.join().unwrap()?, [2, 10]);
/// }
/// # Ok::<(), pitchstone::Error>(())
/// ```
///
/// A kernel's panic poisons the vectors of every rank that receives its data. After an error of the kind
/// [`Collective`](crate::ErrorKind::Collective) every call fails. Dropping a communicator waits for its work,
/// and NCCL may then wait for the other processes to drop theirs, up to the timeout.
pub struct Communicator {
    endpoint: Arc<Endpoint>,
    cuda: Cuda,
}

fn buffer<T: Element>(slice: CUDASlice<'_, T>) -> Buffer {
    Buffer::new::<T>(slice.span.address(), slice.len)
}

fn leg<const N: usize>(uses: [Use<'_>; N]) -> Leg {
    uses.map(|it| (it.resource.clone(), it.access)).into()
}

/// Returns the reduction of `T`, or fails if NCCL has no such number type.
fn reducer<T: Num>(site: Site, reduction: Reduction) -> Result<Reducer> {
    if size_of::<T>() > 8 || data_type(T::TYPE).is_none() {
        let name = std::any::type_name::<T>();
        refuse!(
            Unsupported,
            "{site}: NCCL cannot reduce `{name}`; use integers of 8, 32 or 64 bits, or `all_gather` and a kernel"
        );
    }
    Ok(Reducer { reduction, number: T::TYPE })
}

fn check_output(site: Site, len: usize, needed: usize) -> Result<()> {
    if len != needed {
        refuse!(InvalidInput, "{site}: the output has {len} elements, but must have {needed}");
    }
    Ok(())
}

impl Communicator {
    /// Returns this rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.endpoint.rank
    }

    /// Returns the number of ranks.
    pub fn size(&self) -> usize {
        self.endpoint.size
    }

    /// Returns this rank's device. Calls accept only vectors of this `Cuda`.
    pub fn cuda(&self) -> &Cuda {
        &self.cuda
    }

    /// Returns how many calls this rank has made, and how many bytes they have exchanged with other ranks.
    pub fn traffic(&self) -> Traffic {
        self.endpoint.traffic()
    }

    /// Replaces each element with the reduction of that element over all ranks.
    ///
    /// NCCL has no integers of 16 or 128 bits, so those are an error, on simulators too.
    #[track_caller]
    pub fn all_reduce<T: Num>(&self, xs: &mut impl Writable<Item = T>, reduction: Reduction) -> Result<()> {
        let (site, xs) = (Site::new("all_reduce"), Readable::view(xs));
        let pattern = Pattern::AllReduce(buffer(xs), reducer::<T>(site, reduction)?);
        // SAFETY: the buffer is the vector, which is borrowed mutably.
        unsafe { self.queue(site, pattern, vec![leg([xs.span.used(Access::Modify)])]).map(drop) }
    }

    /// All-reduces elements of any type by summing their bytes. If one rank has an element where the others
    /// have zeros, every rank gets that element. The distributed sort gathers its samples with this.
    #[doc(hidden)]
    #[track_caller]
    pub fn __add_bytes<T: Element>(&self, xs: &mut impl Writable<Item = T>) -> Result<()> {
        let (site, xs) = (Site::new("all_reduce"), Readable::view(xs));
        let bytes = Buffer::new::<u8>(xs.span.address(), buffer(xs).bytes());
        let pattern = Pattern::AllReduce(bytes, reducer::<u8>(site, Reduction::Sum)?);
        // SAFETY: the buffer is the vector, which is borrowed mutably, and device bytes are never assumed to
        // be valid elements.
        unsafe { self.queue(site, pattern, vec![leg([xs.span.used(Access::Modify)])]).map(drop) }
    }

    /// Replaces every rank's elements with those of `root`.
    #[track_caller]
    pub fn broadcast<T: Element>(&self, xs: &mut impl Writable<Item = T>, root: usize) -> Result<()> {
        let (site, xs) = (Site::new("broadcast"), Readable::view(xs));
        self.check_rank(site, root)?;
        let used = if root == self.rank() { xs.span.used(Access::Modify) } else { xs.span.overwritten() };
        // SAFETY: the buffer is the vector, which is borrowed mutably, and the root is a rank.
        unsafe {
            self.queue(site, Pattern::Broadcast { buffer: buffer(xs), root }, vec![leg([used])]).map(drop)
        }
    }

    /// Returns all ranks' vectors concatenated in rank order. They must all have the same length.
    #[track_caller]
    pub fn all_gather<T: Element>(&self, xs: &impl Readable<Item = T>) -> Result<CUDAVector<T>> {
        let mut out = xs.view().pool().unfilled(xs.len().saturating_mul(self.size()))?;
        self.all_gather_into(xs, &mut out).map(|()| out)
    }

    /// Writes the result of [`all_gather`](Self::all_gather) to `out`, which must be [`size`](Self::size)
    /// times as long as `xs`.
    #[track_caller]
    pub fn all_gather_into<T: Element>(
        &self,
        xs: &impl Readable<Item = T>,
        out: &mut impl Writable<Item = T>,
    ) -> Result<()> {
        let site = Site::new("all_gather");
        check_output(site, Readable::len(out), xs.len().saturating_mul(self.size()))?;
        self.queue_into(site, xs, out, |from, to| Pattern::AllGather { from, to })
    }

    /// Reduces `xs` over all ranks as [`all_reduce`](Self::all_reduce) does, splits the result into equal
    /// parts, and returns this rank's part. The number of ranks must divide the length.
    #[track_caller]
    pub fn reduce_scatter<T: Num>(
        &self,
        xs: &impl Readable<Item = T>,
        reduction: Reduction,
    ) -> Result<CUDAVector<T>> {
        let mut out = xs.view().pool().unfilled(xs.len() / self.size())?;
        self.reduce_scatter_into(xs, reduction, &mut out).map(|()| out)
    }

    /// Writes the result of [`reduce_scatter`](Self::reduce_scatter) to `out`, which must have the length of
    /// one part.
    #[track_caller]
    pub fn reduce_scatter_into<T: Num>(
        &self,
        xs: &impl Readable<Item = T>,
        reduction: Reduction,
        out: &mut impl Writable<Item = T>,
    ) -> Result<()> {
        let site = Site::new("reduce_scatter");
        let reducer = reducer::<T>(site, reduction)?;
        check_output(site, Readable::len(out), self.part_of(site, xs.len())?)?;
        self.queue_into(site, xs, out, |from, to| Pattern::ReduceScatter { from, to, reducer })
    }

    /// Splits `xs` into equal parts, and sends part `r` to rank `r`. Returns the parts that this rank
    /// receives, in the order of their senders.
    #[track_caller]
    pub fn all_to_all<T: Element>(&self, xs: &impl Readable<Item = T>) -> Result<CUDAVector<T>> {
        let mut out = xs.view().pool().unfilled(xs.len())?;
        self.all_to_all_into(xs, &mut out).map(|()| out)
    }

    /// Writes the result of [`all_to_all`](Self::all_to_all) to `out`, which must have the same length as
    /// `xs`.
    #[track_caller]
    pub fn all_to_all_into<T: Element>(
        &self,
        xs: &impl Readable<Item = T>,
        out: &mut impl Writable<Item = T>,
    ) -> Result<()> {
        let site = Site::new("all_to_all");
        let lens = vec![self.part_of(site, xs.len())?; self.size()];
        self.send_parts(site, (xs, &lens), (out, &lens))
    }

    /// Performs an all-to-all with parts of any lengths: `sent[r]` elements of `xs` go to rank `r`, and
    /// `received[r]` elements of `out` come from it. Each list must add up to the length of its vector.
    #[track_caller]
    #[doc(alias = "alltoallv")]
    pub fn all_to_all_uneven_into<T: Element>(
        &self,
        xs: &impl Readable<Item = T>,
        sent: &[usize],
        out: &mut impl Writable<Item = T>,
        received: &[usize],
    ) -> Result<()> {
        self.send_parts(Site::new("all_to_all_uneven_into"), (xs, sent), (out, received))
    }

    /// Sends `xs` to `peer`, which must [`recv`](Self::recv) the same length and type.
    ///
    /// This rank's later calls wait until the peer has received it. So two ranks that both send first
    /// deadlock; use an [`exchange`](Self::exchange) for that.
    #[track_caller]
    pub fn send<T: Element>(&self, xs: &impl Readable<Item = T>, peer: usize) -> Result<()> {
        Exchange::new(self, Site::new("send")).send(xs, peer).run()
    }

    /// Replaces the elements of `xs` with the next message that `peer` sends to this rank.
    #[track_caller]
    pub fn recv<T: Element>(&self, xs: &mut impl Writable<Item = T>, peer: usize) -> Result<()> {
        Exchange::new(self, Site::new("recv")).recv(xs, peer).run()
    }

    /// Starts a set of sends and receives that make progress together, as in a ring or a halo exchange.
    #[track_caller]
    pub fn exchange(&self) -> Exchange<'_> {
        Exchange::new(self, Site::new("exchange"))
    }

    /// Waits until every rank has called this, and has finished the earlier work on its current stream.
    ///
    /// Like [`Stream::sync`](crate::Stream::sync), it returns any panic on that stream that has not been
    /// reported yet.
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        let device = self.cuda.device_state();
        drop(device.queue_unrecorded("a barrier")?);
        // SAFETY: a barrier has no buffers.
        let mark = unsafe { self.queue(Site::new("barrier"), Pattern::Barrier, vec![Leg::new()])? };
        device.wait(mark.stream)?;
        device.report(mark)
    }

    fn check_rank(&self, site: Site, rank: usize) -> Result<()> {
        if rank >= self.size() {
            refuse!(InvalidInput, "{site}: there is no rank {rank}; use one from 0 to {}", self.size() - 1);
        }
        Ok(())
    }

    /// Returns the length of each rank's equal part of `len` elements, or fails if they do not divide evenly.
    fn part_of(&self, site: Site, len: usize) -> Result<usize> {
        if !len.is_multiple_of(self.size()) {
            refuse!(InvalidInput, "{site}: {len} elements do not make equal parts for {} ranks", self.size());
        }
        Ok(len / self.size())
    }

    /// Validates and queues an all-to-all, given the lengths of the parts `sent` and `received`.
    fn send_parts<T: Element>(
        &self,
        site: Site,
        (xs, sent): (&impl Readable<Item = T>, &[usize]),
        (out, received): (&mut impl Writable<Item = T>, &[usize]),
    ) -> Result<()> {
        for (what, lens, len) in [("input", sent, xs.len()), ("output", received, Readable::len(out))] {
            let total: u128 = lens.iter().map(|&len| len as u128).sum();
            if lens.len() != self.size() {
                refuse!(
                    InvalidInput,
                    "{site}: the {what} has {} parts, for {} ranks",
                    lens.len(),
                    self.size()
                );
            } else if total != len as u128 {
                refuse!(InvalidInput, "{site}: the {what} has {len} elements, but must have {total}");
            }
        }
        let own = (sent[self.rank()], received[self.rank()]);
        if own.0 != own.1 {
            refuse!(
                InvalidInput,
                "{site}: the rank sends {} elements to itself, but receives {}",
                own.0,
                own.1
            );
        }
        self.queue_into(site, xs, out, |from, to| Pattern::AllToAll {
            sends: from.parts(sent.iter().copied()),
            receives: to.parts(received.iter().copied()),
        })
    }

    /// Queues an all-rank collective that reads `xs` and overwrites `out`. The caller has checked that their
    /// lengths fit the pattern.
    fn queue_into<T: Element>(
        &self,
        site: Site,
        xs: &impl Readable<Item = T>,
        out: &mut impl Writable<Item = T>,
        pattern: impl FnOnce(Buffer, Buffer) -> Pattern,
    ) -> Result<()> {
        let (from, to) = (xs.view(), Readable::view(out));
        let legs = vec![leg([from.span.used(Access::Read), to.span.overwritten()])];
        // SAFETY: the buffers lie in the two vectors, of which the second is borrowed mutably.
        unsafe { self.queue(site, pattern(buffer(from), buffer(to)), legs).map(drop) }
    }

    /// Checks that every resource belongs to this rank's device, and queues the collective.
    ///
    /// # Safety
    ///
    /// The requirements of [`Collective::queue`] apply.
    unsafe fn queue(&self, site: Site, pattern: Pattern, legs: Vec<Leg>) -> Result<Mark> {
        if legs.iter().flatten().any(|(resource, _)| !Arc::ptr_eq(&resource.device, self.cuda.device_state()))
        {
            refuse!(
                InvalidInput,
                "{site}: a vector belongs to another `Cuda` than rank {}'s; make it with `cuda()`",
                self.rank()
            );
        }
        // SAFETY: the caller guarantees the buffers and the ranks.
        unsafe { Collective { endpoint: self.endpoint.clone(), site, pattern, legs }.queue() }
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Communicator");
        fields.field("rank", &self.rank()).field("size", &self.size()).field("cuda", &self.cuda).finish()
    }
}
