//! The progress of this process's ranks on NCCL, and whether their communicator has failed.
//!
//! After each call, a rank's stream writes the call's number to a page of pinned memory. The watchdog can
//! thus follow the device without calling the driver, where it could block behind the very thread that it has
//! to unblock.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::{Site, lock};
use crate::Error;

/// Pinned words that the host and the device share. The alignment gives them a page to themselves, even with
/// 64 KiB pages.
#[repr(C, align(65536))]
pub struct Page {
    /// The low 32 bits of the number of the last call that has finished. The device writes it.
    pub ended: AtomicU32,
    /// Nonzero once the communicator has failed. The status kernel reads it.
    pub halted: AtomicU32,
}

/// The progress of one rank's calls, which are numbered from 1. A graph replay counts as one call.
pub struct Progress {
    pub rank: usize,
    /// The address of the rank's `Device`, as an identifier.
    device: usize,
    pub page: Box<Page>,
    issued: AtomicU64,
    /// The sites of the latest calls, including every call that has not finished.
    sites: Mutex<VecDeque<Site>>,
    /// The number of queued collectives in which all ranks take part.
    pub for_all: AtomicU64,
    /// Whether the rank's communicator has been dropped.
    pub has_left: AtomicBool,
}

impl Progress {
    pub fn new(rank: usize, device: usize) -> Progress {
        let page = Box::new(Page { ended: AtomicU32::new(0), halted: AtomicU32::new(0) });
        let (issued, sites, for_all, has_left) = Default::default();
        Progress { rank, device, page, issued, sites, for_all, has_left }
    }

    pub fn issued(&self) -> u64 {
        self.issued.load(SeqCst)
    }

    /// Returns the number of the last call that has finished, extended from the device's 32 bits.
    pub fn ended(&self) -> u64 {
        let (ended, issued) = (self.page.ended.load(SeqCst), self.issued());
        issued.saturating_sub((issued as u32).wrapping_sub(ended).into())
    }

    /// Counts a new call, made at `site`.
    pub fn issue(&self, site: Site) {
        let mut sites = lock(&self.sites);
        let stale = sites.len().saturating_sub((self.issued() - self.ended()) as usize);
        sites.drain(..stale);
        sites.push_back(site);
        self.issued.fetch_add(1, SeqCst);
    }

    /// Returns the number and site of the first call that has not finished.
    pub fn waiting(&self) -> Option<(u64, Site)> {
        let (sites, ended) = (lock(&self.sites), self.ended());
        let site = sites.get(sites.len().checked_sub((self.issued() - ended) as usize)?)?;
        Some((ended + 1, *site))
    }
}

/// The progress and failure of one communicator's *members*: those of its ranks that are in this process.
pub struct Health {
    pub members: Vec<Progress>,
    /// The first error, and for each member the number of the last call that had finished by then.
    failure: OnceLock<(Error, Vec<u64>)>,
}

static ALL: Mutex<Vec<Weak<Health>>> = Mutex::new(Vec::new());

impl Health {
    pub fn new(members: Vec<Progress>) -> Arc<Health> {
        let (health, mut all) = (Arc::new(Health { members, failure: OnceLock::new() }), lock(&ALL));
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&health));
        health
    }

    pub fn failure(&self) -> Option<Error> {
        self.failure.get().map(|(error, _)| error.clone())
    }

    /// Returns the communicator's failure, unless the member's call `call_number` had finished before it. The
    /// call's own result cannot tell, because an aborted call ends as if it had succeeded.
    pub fn failure_of(&self, member: usize, call_number: u64) -> Option<Error> {
        self.failure.get().filter(|(_, ended)| call_number > ended[member]).map(|(error, _)| error.clone())
    }

    /// Marks the communicator as failed, so that the watchdog aborts it. Returns its first error.
    ///
    /// An aborted call leaves garbage in its vectors, which must not reach other ranks as valid data through
    /// another communicator. So if a member has an unfinished call, every communicator on that member's
    /// device fails too.
    pub fn fail(&self, error: Error) -> Error {
        if self.failure.get().is_none() {
            let all: Vec<_> = lock(&ALL).iter().filter_map(Weak::upgrade).collect();
            let cut_short = self.members.iter().filter(|member| member.waiting().is_some());
            for device in cut_short.map(|member| member.device).collect::<Vec<_>>() {
                let sharing = all.iter().filter(|other| other.members.iter().any(|it| it.device == device));
                for other in sharing.filter(|other| !std::ptr::eq(&***other, self)) {
                    other.halt(&error.clone().context("another communicator of the device failed"));
                }
            }
        }
        self.halt(&error)
    }

    /// Marks only this communicator as failed, on the host and for the device. Returns its first error.
    fn halt(&self, error: &Error) -> Error {
        let (first, _) =
            self.failure.get_or_init(|| (error.clone(), self.members.iter().map(Progress::ended).collect()));
        self.members.iter().for_each(|member| member.page.halted.store(1, SeqCst));
        first.clone()
    }
}
