//! Catching the panics of a user's closure, which shrinking may cause hundreds of times, without printing each.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    /// While this thread is catching: where its last panic was, and why.
    static CAUGHT: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs `body`, or says where and why it panicked.
pub fn quietly<R>(body: impl FnOnce() -> R) -> Result<R, String> {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let others = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let note = |caught: &RefCell<Option<String>>| {
                let at = info.location().map(|at| format!(" at {at}")).unwrap_or_default();
                let text = format!("{at}: {}", info.payload_as_str().unwrap_or("(no message)"));
                caught.borrow_mut().as_mut().map(|last| *last = text).is_some()
            };
            // A build that aborts has only this chance to print.
            if cfg!(panic = "abort") || CAUGHT.try_with(note) != Ok(true) {
                others(info);
            }
        }));
    });
    let outer = CAUGHT.replace(Some(String::new()));
    // Whatever `body` left half done is only used to describe the failure.
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    let noted = CAUGHT.replace(outer).unwrap_or_default();
    outcome.map_err(|_| format!("panicked{noted}"))
}
