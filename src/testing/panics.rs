//! Catching the panics of a user's closure without printing them, since shrinking may cause hundreds.
//!
//! The panic hook is global, and other tests run on other threads. So the hook installed here is silent only
//! on a thread that is inside [`catch_silently`], and calls the previous hook otherwise.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    /// `Some` while this thread is in [`catch_silently`]. It holds the location and message of the last
    /// panic.
    static CAUGHT: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs `body`. If that panics, returns the text "panicked at LOCATION: MESSAGE".
pub fn catch_silently<R>(body: impl FnOnce() -> R) -> Result<R, String> {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let note = |caught: &RefCell<Option<String>>| {
                let at = info.location().map(|at| format!(" at {at}")).unwrap_or_default();
                let text = format!("{at}: {}", info.payload_as_str().unwrap_or("(no message)"));
                caught.borrow_mut().as_mut().map(|last| *last = text).is_some()
            };
            // With `panic = "abort"` nothing is caught, so the panic must be printed here.
            if cfg!(panic = "abort") || CAUGHT.try_with(note) != Ok(true) {
                previous(info);
            }
        }));
    });
    let outer = CAUGHT.replace(Some(String::new()));
    // Any state that `body` leaves inconsistent is used only to describe the failure.
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    let noted = CAUGHT.replace(outer).unwrap_or_default();
    outcome.map_err(|_| format!("panicked{noted}"))
}
