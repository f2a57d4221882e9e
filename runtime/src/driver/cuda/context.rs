//! Retaining a device's primary context.
//!
//! The driver destroys the context at its last release, and creating another is slow. So the process can keep
//! one extra retain on each device, which it releases only when a sticky error has made the context unusable.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::{Api, call};
use crate::Result;
use crate::driver::{Handle, retry_once};

/// The driver library and device of each retain that the process keeps.
static KEPT: Mutex<BTreeSet<(usize, i32)>> = Mutex::new(BTreeSet::new());

/// One retain of a primary context. Everything created in the context must be released before this is
/// dropped.
pub struct Retained {
    api: Api,
    device: i32,
    is_kept: AtomicBool,
    is_lost: AtomicBool,
}

impl Retained {
    pub fn new(api: Api, device: i32) -> Result<(Handle, Retained)> {
        let mut context = Handle(0);
        // SAFETY: it writes one handle.
        unsafe { call!(api, api.required => cuDevicePrimaryCtxRetain(&mut context, device))? };
        Ok((context, Retained { api, device, is_kept: false.into(), is_lost: false.into() }))
    }

    /// Makes drop hand this retain over to the process, unless the process already keeps one for the device.
    pub fn keep(&self) {
        self.is_kept.store(true, Relaxed);
    }

    /// Notes that a sticky error has made the context unusable, so that drop also releases the process's
    /// retain.
    pub fn mark_lost(&self) {
        self.is_lost.store(true, Relaxed);
    }
}

impl Drop for Retained {
    fn drop(&mut self) {
        let (api, device) = (self.api, self.device);
        let releases = {
            let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
            if *self.is_lost.get_mut() {
                1 + usize::from(kept.remove(&(api.identity, device)))
            } else {
                usize::from(!(*self.is_kept.get_mut() && kept.insert((api.identity, device))))
            }
        };
        for _ in 0..releases {
            // SAFETY: each release balances a retain: this one, or the one that the process kept.
            let _ =
                retry_once(|| unsafe { call!(api, api.required => cuDevicePrimaryCtxRelease_v2(device)) });
        }
    }
}
