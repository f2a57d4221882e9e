//! Runs work on a large stack. Recording and lowering are recursive, and the depth of the recursion grows
//! with the user's kernel, so an ordinary thread's stack could overflow.

use std::{panic, thread};

/// The size of a deep stack. This is address space: only the pages that are touched take memory.
pub const STACK_BYTES: usize = 256 << 20;

/// Runs `work` on a new thread with a deep stack, and waits for it. The new thread also keeps thread-local
/// state from leaking from one capture into the next.
pub fn on_deep_stack<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| {
        let thread = thread::Builder::new().name("pitchstone-capture".to_owned()).stack_size(STACK_BYTES);
        let running = thread.spawn_scoped(scope, work).expect("the system refused a thread for capture");
        running.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

/// Runs `work` on the calling thread, but on a deep stack from a pool. Switching stacks takes nanoseconds,
/// whereas starting a thread takes tens of microseconds.
#[cfg(any(unix, target_arch = "x86_64"))]
pub fn on_kept_stack<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    use std::sync::{Mutex, PoisonError};

    use corosensei::stack::DefaultStack;

    static IDLE: Mutex<Vec<DefaultStack>> = Mutex::new(Vec::new());
    let idle = || IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = idle().pop();
    let mut stack = kept
        .unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("the system refused a stack for capture"));
    let result = corosensei::on_stack(&mut stack, work);
    idle().push(stack);
    result
}

/// `corosensei` cannot switch stacks on Windows for Arm.
#[cfg(not(any(unix, target_arch = "x86_64")))]
pub use on_deep_stack as on_kept_stack;
