//! Blocking a stream while the host queues work on it, for accurate timing.
//!
//! An event on an idle stream completes at once, so the time between two events would include the
//! microseconds that the host takes to queue the launch between them. A *gate* is a host function in the
//! stream that blocks until both events and the launch are queued.

use std::ffi::c_void;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

/// A gate opens by itself after this long, because the host's own call may be waiting for the stream. The
/// driver waits so when it loads a kernel lazily, at its first launch.
const TIMEOUT: Duration = Duration::from_millis(20);

/// Blocks a stream until it is dropped, or until [`TIMEOUT`].
pub(crate) struct Gate {
    _open: Sender<()>,
}

impl Gate {
    /// Creates a closed gate. `queue` receives a host function and its argument. That function must be called
    /// at most once, and only if `queue` succeeds.
    pub(super) fn new<E>(
        queue: impl FnOnce(extern "system" fn(*mut c_void), *mut c_void) -> Result<(), E>,
    ) -> Result<Gate, E> {
        let (open, opened) = channel();
        let opened = Box::into_raw(Box::new(opened));
        // SAFETY: `queue` failed, so `wait` will never receive the box.
        queue(wait, opened.cast()).inspect_err(|_| drop(unsafe { Box::from_raw(opened) }))?;
        Ok(Gate { _open: open })
    }
}

extern "system" fn wait(opened: *mut c_void) {
    // SAFETY: the pointer is the box that `Gate::new` made, and this is its only use.
    let opened = unsafe { Box::from_raw(opened.cast::<Receiver<()>>()) };
    let _ = opened.recv_timeout(TIMEOUT);
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    /// Measures how long a stream blocks at a gate that the host has dropped, or still holds.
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
