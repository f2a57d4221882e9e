//! Holding a stream back while the host queues work on it.
//!
//! An event on an idle stream happens at once, so the time to the next event includes the microseconds that the host
//! takes to queue the launch between them. Behind a gate all three are queued before any starts.

use std::ffi::c_void;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

/// A gate then opens by itself, since the host's call may be waiting for the stream. The driver does so when it loads
/// a kernel at its first launch.
const TIMEOUT: Duration = Duration::from_millis(20);

/// It opens when it is dropped.
pub(crate) struct Gate {
    _open: Sender<()>,
}

impl Gate {
    /// A closed gate. `queue` gets a host function and its argument, which must be called at most once, and only if
    /// `queue` succeeds.
    pub(super) fn new<E>(
        queue: impl FnOnce(extern "system" fn(*mut c_void), *mut c_void) -> Result<(), E>,
    ) -> Result<Gate, E> {
        let (open, opened) = channel();
        let opened = Box::into_raw(Box::new(opened));
        // SAFETY: the function will never get the box.
        queue(wait, opened.cast()).inspect_err(|_| drop(unsafe { Box::from_raw(opened) }))?;
        Ok(Gate { _open: open })
    }
}

extern "system" fn wait(opened: *mut c_void) {
    // SAFETY: it is the box that `Gate::new` made, and this is its only use.
    let opened = unsafe { Box::from_raw(opened.cast::<Receiver<()>>()) };
    let _ = opened.recv_timeout(TIMEOUT);
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    /// How long a stream stands at a gate that the host has dropped, or still holds.
    fn delay(is_dropped: bool) -> Duration {
        let mut queued = None;
        let gate = Gate::new::<()>(|function, argument| {
            queued = Some((function, argument));
            Ok(())
        });
        let _held = gate.ok().filter(|_| !is_dropped);
        let ((function, argument), start) = (queued.unwrap(), Instant::now());
        function(argument);
        start.elapsed()
    }

    #[test]
    fn a_gate_holds_until_it_is_dropped_but_not_for_ever() {
        assert!(delay(false) >= TIMEOUT);
        assert!((0..10).any(|_| delay(true) < TIMEOUT));
    }
}
