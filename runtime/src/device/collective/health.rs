//! How far each of a process's ranks has got on NCCL, and whether their communicator has failed.
//!
//! After each call, a rank's stream writes the call's number to a page of pinned memory. So the watchdog follows the
//! device without calling the driver, where it could queue up behind the very thread that it must set free.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::{Site, lock};
use crate::Error;

/// Words that the host and the device share. They have a page to themselves, even where pages are of 64 KiB.
#[repr(C, align(65536))]
pub struct Page {
    /// The low bits of the number of the last call that has ended. The device writes it.
    pub ended: AtomicU32,
    /// Not zero once the communicator has failed. The device reads it.
    pub halted: AtomicU32,
}

/// One rank's calls, which are numbered from 1. A replay of a graph is one call.
pub struct Progress {
    pub rank: usize,
    /// Names its device.
    device: usize,
    pub page: Box<Page>,
    issued: AtomicU64,
    /// The sites of the latest calls, among which are all that have not ended.
    sites: Mutex<VecDeque<Site>>,
    /// How many collectives it has queued in which all ranks take part.
    pub for_all: AtomicU64,
    /// Whether it has been dropped.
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

    pub fn ended(&self) -> u64 {
        let (ended, issued) = (self.page.ended.load(SeqCst), self.issued());
        issued.saturating_sub((issued as u32).wrapping_sub(ended).into())
    }

    /// Counts one more call.
    pub fn issue(&self, site: Site) {
        let mut sites = lock(&self.sites);
        let stale = sites.len().saturating_sub((self.issued() - self.ended()) as usize);
        sites.drain(..stale);
        sites.push_back(site);
        self.issued.fetch_add(1, SeqCst);
    }

    /// The first call that has not ended, with its number.
    pub fn waiting(&self) -> Option<(u64, Site)> {
        let (sites, ended) = (lock(&self.sites), self.ended());
        let site = sites.get(sites.len().checked_sub((self.issued() - ended) as usize)?)?;
        Some((ended + 1, *site))
    }
}

/// The ranks that one process has in one communicator.
pub struct Health {
    pub members: Vec<Progress>,
    /// The first error, and for each member the last call that had ended by then.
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

    /// The failure, unless this call had ended before it. An abort ends a call as if it had succeeded.
    pub fn failure_of(&self, member: usize, call_number: u64) -> Option<Error> {
        self.failure.get().filter(|(_, ended)| call_number > ended[member]).map(|(error, _)| error.clone())
    }

    /// Ends the communicator, which the watchdog then aborts. Gives the first error.
    ///
    /// What an aborted call leaves in its vectors must not reach other ranks as good data through another communicator.
    /// So where a call is cut short, every communicator of that device ends.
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

    fn halt(&self, error: &Error) -> Error {
        let (first, _) =
            self.failure.get_or_init(|| (error.clone(), self.members.iter().map(Progress::ended).collect()));
        self.members.iter().for_each(|member| member.page.halted.store(1, SeqCst));
        first.clone()
    }
}
