//! One rank on NCCL: queues each collective together with its status.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use pitchstone_codegen::ir::Type;

use super::health::{Health, Page, Progress};
use super::status::{self, FaultInputs, Signatures, StatusKernel, StatusReader};
use super::watchdog::LocalRanks;
use super::{Collective, Message, Pattern, Reducer, Reduction, sources, uses};
use crate::device::faults::RecordWriter;
use crate::device::{Device, Marks, Owner, Queue, Resource};
use crate::driver::nccl::{Nccl, data_type, nccl};
use crate::driver::{Handle, Launch, Object, Transfer};
use crate::{Error, ErrorKind, Result};

/// One rank's end of an NCCL communicator.
pub struct NcclRank {
    /// Owns the status kernel and the progress page. Every call lists it among its uses.
    pub resource: Arc<Resource>,
    pub status_kernel: StatusKernel,
    /// The device address of [`Page::ended`].
    ended: u64,
    /// The number of all-rank collectives that this rank has called outside graphs.
    sequence: AtomicU64,
    local_ranks: Arc<LocalRanks>,
    member: usize,
}

/// Frees a rank's status module, and unregisters its progress page, which `health` owns.
struct RankObjects {
    objects: [Object; 2],
    health: Arc<Health>,
}

impl Owner for RankObjects {
    fn release(&mut self, device: &Device, marks: Marks) {
        // SAFETY: the rank created the objects, and all work on them uses its resource.
        if !unsafe { device.release_after(&marks, self.objects) } {
            // The device may still write to the page.
            std::mem::forget(self.health.clone());
        }
    }
}

impl NcclRank {
    /// Loads the status kernel and pins the progress page for one member of `local_ranks`.
    pub fn new(device: &Arc<Device>, local_ranks: &Arc<LocalRanks>, member: usize) -> Result<NcclRank> {
        let (driver, health) = (&*device.driver, local_ranks.health().clone());
        let host = std::ptr::from_ref(&*health.members[member].page).expose_provenance() as u64;
        let page = Object::Registration(host);
        let load = || {
            driver.bind()?;
            // The record of an aborted call may look clean to a status kernel. Wait for the collectives of
            // earlier communicators, so that the host resolves their records first.
            let last = device.lock().collective.write;
            device.wait_for([last].into_iter())?;
            // SAFETY: `RankObjects` keeps the page alive until it is unregistered, and no work uses it yet.
            unsafe {
                driver.register(host, size_of::<Page>())?;
                let address = driver.or_discard(driver.device_address(host), page)?;
                let halted = address + std::mem::offset_of!(Page, halted) as u64;
                Ok((address, driver.or_discard(StatusKernel::load(driver, halted), page)?))
            }
        };
        let (ended, status_kernel) = load().map_err(|error| health.fail(error))?;
        let objects = RankObjects { objects: [Object::Module(status_kernel.module), page], health };
        let resource = Resource::new(device, Marks::default(), objects);
        Ok(NcclRank {
            resource,
            status_kernel,
            ended,
            sequence: AtomicU64::new(0),
            local_ranks: local_ranks.clone(),
            member,
        })
    }

    pub fn failure(&self) -> Option<Error> {
        self.local_ranks.health().failure()
    }

    /// Fails the communicator, because the other ranks' calls will go unmatched. Returns its first error.
    pub fn fail(&self, error: Error) -> Error {
        self.local_ranks.health().fail(error)
    }

    pub fn progress(&self) -> &Progress {
        &self.local_ranks.health().members[self.member]
    }

    /// Returns the decoder for the fault record of one leg of `collective`. `expected` is the signature that
    /// the leg must receive.
    pub fn record_writer(&self, collective: &Collective, expected: Option<u64>) -> RecordWriter {
        let (health, member, site) = (self.local_ranks.health().clone(), self.member, collective.site);
        RecordWriter::Collective(Arc::new(StatusReader { health, member, site, expected }))
    }

    /// Counts a collective that is being queued, alone or in a graph replay.
    pub fn count(&self, collective: &Collective) {
        collective.count();
        self.progress().for_all.fetch_add(collective.pattern.is_for_all().into(), SeqCst);
    }

    /// Queues a write of the latest call's number to the progress page, which tells the watchdog that the
    /// call has finished.
    pub fn mark_end(&self, queue: &Queue<'_>) -> Result<()> {
        let number =
            Transfer::Set { to: self.ended, value: self.progress().issued() as u32, width: 4, count: 1 };
        // SAFETY: the word belongs to this rank, and the current work uses the rank's resource.
        unsafe { queue.driver().transfer(number, queue.handle()) }
    }

    /// Queues the status kernels and NCCL calls of `collective`. The caller has called `begin`, on a queue
    /// with a free fault record for each leg.
    pub fn queue(&self, collective: &Arc<Collective>, queue: &mut Queue<'_>) -> Result<()> {
        let sequence = 1 + self.sequence.fetch_add(collective.pattern.is_for_all().into(), SeqCst);
        let signatures = status::signatures(collective, sequence);
        let (driver, stream) = (queue.driver(), queue.handle());
        self.count(collective);
        self.progress().issue(collective.site);
        let mut issue = || {
            queue.order_after_collectives()?;
            let (faults, first) = (&queue.state.faults, queue.record);
            let records: Vec<_> =
                (first..).take(signatures.len()).map(|record| faults.table.address(record)).collect();
            for ((leg, Signatures { sent, .. }), &record) in
                collective.legs.iter().zip(&signatures).zip(&records)
            {
                let (taint, Some(signature)) = (faults.taint_of(sources(leg)), *sent) else { continue };
                let is_poisoned = taint.poison().is_some();
                let fault_inputs =
                    FaultInputs { table: &faults.table, unread: &taint.unread, is_poisoned, earlier: 0 };
                // SAFETY: the kernel writes a free record, and reads the records of launches that the stream
                // is ordered after.
                let launch = |launch: &Launch<'_>| unsafe { driver.launch(launch, stream) };
                self.status_kernel.write(
                    (record, collective.endpoint.rank, signature),
                    fault_inputs,
                    launch,
                )?;
            }
            // SAFETY: the stream is ordered for the legs, and the records are free.
            unsafe { NcclCalls { collective: collective.clone(), records }.issue(stream)? };
            self.mark_end(queue)
        };
        issue().map_err(|error| self.fail(error))?;

        let read = queue.state.faults.taint_of(collective.legs.iter().flat_map(sources));
        for (leg, Signatures { expected, .. }) in collective.legs.iter().zip(signatures) {
            queue.track_faults(uses(leg), Some(self.record_writer(collective, expected)), None);
        }
        queue.state.faults.hold(&read.unread);
        Ok(())
    }
}

impl Drop for NcclRank {
    fn drop(&mut self) {
        let progress = self.progress();
        progress.has_left.store(true, SeqCst);
        if std::thread::panicking() {
            let message = format!("the thread of rank {} panicked", progress.rank);
            self.fail(Error::new(ErrorKind::Collective, message));
        }
        // The watchdog bounds this wait.
        let _ = self.resource.wait(true);
    }
}

/// The NCCL calls that carry one collective's data and status.
pub struct NcclCalls {
    pub collective: Arc<Collective>,
    /// For each leg, the address of the fault record that holds its status.
    pub records: Vec<u64>,
}

impl NcclCalls {
    /// Issues the calls on `stream` as one NCCL group. An error fails the communicator.
    ///
    /// # Safety
    ///
    /// The stream must be capturing, or be ordered for the collective's legs and for the records.
    pub unsafe fn issue(&self, stream: Handle) -> Result<()> {
        let Collective { endpoint, site, .. } = &*self.collective;
        let nccl_rank = endpoint.nccl_rank().expect("only a rank on NCCL makes NCCL calls");
        // SAFETY: the caller guarantees the stream's ordering.
        let issued = nccl_rank
            .local_ranks
            .group(nccl_rank.member, |api, communicator| unsafe { self.call(api, communicator, stream) });
        issued.map_err(|error| {
            nccl_rank.local_ranks.fail(error.context(format_args!("rank {}'s {site}", endpoint.rank)))
        })
    }

    /// # Safety
    ///
    /// The requirements of [`NcclCalls::issue`] apply. `communicator` must be live, and an NCCL group must be
    /// open.
    unsafe fn call(&self, api: &Nccl, communicator: Handle, stream: Handle) -> Result<()> {
        let code = |number| data_type(number).expect("the communicator has checked the type");
        let codes = |Reducer { number, reduction }| (code(number), reduction as u32);
        let (byte, word, pattern) = (code(Type::U8), code(Type::U64), &self.collective.pattern);
        let (sends, receives) = pattern.messages();

        // SAFETY: the caller of `Collective::queue` guaranteed the buffers, which have the lengths that NCCL
        // derives from these counts. Data that is only moved is sent as bytes.
        unsafe {
            let send = |address, count, ty, peer: usize| nccl!(api => ncclSend(address, count, ty, peer as i32, communicator, stream));
            let receive = |address, count, ty, peer: usize| nccl!(api => ncclRecv(address, count, ty, peer as i32, communicator, stream));
            let reduce = |address, count, (ty, op)| nccl!(api => ncclAllReduce(address, address, count, ty, op, communicator, stream));
            match *pattern {
                Pattern::AllReduce(buffer, reducer) if buffer.len > 0 => {
                    reduce(buffer.address, buffer.len, codes(reducer))?
                }
                Pattern::ReduceScatter { from, to, reducer } if to.len > 0 => {
                    let (ty, op) = codes(reducer);
                    nccl!(api => ncclReduceScatter(from.address, to.address, to.len, ty, op, communicator, stream))?
                }
                Pattern::Broadcast { buffer, root } if buffer.bytes() > 0 => {
                    let (address, root) = (buffer.address, root as i32);
                    nccl!(api => ncclBroadcast(address, address, buffer.bytes(), byte, root, communicator, stream))?
                }
                Pattern::AllGather { from, to } if from.bytes() > 0 => {
                    nccl!(api => ncclAllGather(from.address, to.address, from.bytes(), byte, communicator, stream))?
                }
                _ => {}
            }
            for (leg, &Message { peer, buffer }) in sends.iter().chain(receives).enumerate() {
                let post: &dyn Fn(_, _, _, _) -> _ = if leg < sends.len() { &send } else { &receive };
                if buffer.bytes() > 0 {
                    post(buffer.address, buffer.bytes(), byte, peer)?;
                }
                // Messages between two ranks match in order, however each rank groups them, so each status
                // must directly follow its data.
                if !pattern.is_for_all() {
                    post(self.records[leg], status::WORDS, word, peer)?;
                }
            }
            if pattern.is_for_all() {
                reduce(self.records[0], status::WORDS, (word, Reduction::Sum as u32))?;
            }
            Ok(())
        }
    }
}
