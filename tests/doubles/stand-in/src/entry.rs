//! What every entry point goes through: the driver's lock, call counts, injected failures and the log of
//! violations.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use crate::Pose;
use crate::driver::{CURRENT, Driver};
use crate::status::{self, CallError, Code, Result, fail, require, violation};

/// An entry point's precondition. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    Nothing,
    /// `cuInit` has succeeded.
    Init,
    /// There has been no sticky error.
    Health,
    /// This thread has a live current context.
    Context,
    /// The call only queues or waits for work, so [`Pose::Idle`] skips it.
    Work,
}

/// Defines C entry points. The first parameter, which C does not pass, names the locked driver, and its
/// "type" is the entry point's [`Needs`].
macro_rules! exports {
    ($(fn $name:ident($driver:tt: $needs:ident $(, $param:ident: $type:ty)* $(,)?) $body:block)*) => {
        $(
            /// # Safety
            /// The arguments must be what `cuda.h` asks for.
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($param: $type),*) -> $crate::status::Code {
                $crate::entry::enter(stringify!($name), $crate::entry::Needs::$needs, |$driver| $body)
            }
        )*

        /// Each entry point's name, with the sizes of its parameters.
        #[cfg(test)]
        pub const SIGNATURES: &[(&str, &[usize])] = &[$((stringify!($name), &[$(size_of::<$type>()),*])),*];
    };
}
pub(crate) use exports;

static DRIVER: Mutex<Option<Driver>> = Mutex::new(None);
/// The violations so far. They have a lock of their own, since the driver's is held while a host function
/// runs.
static VIOLATIONS: Mutex<Vec<String>> = Mutex::new(Vec::new());
static IDLE: AtomicBool = AtomicBool::new(false);
/// Whether a test controls this copy through `StandIn`, and so will ask for its violations.
static TEST_CONTROLLED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether this thread is inside an entry point, so that a call from a host function can be refused.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn is_idle() -> bool {
    IDLE.load(Ordering::Relaxed)
}

/// Returns an id that is unique among live threads. Unlike `thread::current`, this works while a thread is
/// exiting.
pub fn thread() -> usize {
    INSIDE.with(|inside| std::ptr::from_ref(inside).addr())
}

/// Replaces the driver with a fresh one for the machine `pose`, under a test's control.
pub fn pose_as(pose: Pose) {
    TEST_CONTROLLED.store(true, Ordering::Relaxed);
    CURRENT.set(0);
    IDLE.store(pose == Pose::Idle, Ordering::Relaxed);
    *lock(&DRIVER) = Some(Driver::new(pose));
}

/// Runs `action` on the locked driver, which is created on first use.
pub fn with_driver<T>(action: impl FnOnce(&mut Driver) -> T) -> T {
    static EXIT_HANDLER: Once = Once::new();
    // SAFETY: the library is never unloaded, so the handler stays valid.
    EXIT_HANDLER.call_once(|| _ = unsafe { libc::atexit(check_at_exit) });
    let mut driver = lock(&DRIVER);
    action(driver.get_or_insert_with(|| {
        let pose = Pose::from_env().unwrap_or_else(|error| {
            log_violation("cuInit", &error.to_string());
            Pose::Mismatch
        });
        IDLE.store(pose == Pose::Idle, Ordering::Relaxed);
        Driver::new(pose)
    }))
}

/// Runs an entry point: counts the call, applies any injected failure, checks `needs`, and runs `body`.
pub fn enter(name: &'static str, needs: Needs, body: impl FnOnce(&mut Driver) -> Result) -> Code {
    if needs == Needs::Work && is_idle() {
        return 0;
    }
    perform(name, |driver| check_entry(driver, name, needs).and_then(|()| body(driver)))
}

/// Runs `body` on the locked driver, and logs any violation. Unlike [`enter`], it does not count the call or
/// inject failures.
pub fn perform(name: &'static str, body: impl FnOnce(&mut Driver) -> Result) -> Code {
    if INSIDE.replace(true) {
        log_violation(name, "a host function may not call CUDA");
        return status::NOT_PERMITTED;
    }
    let conclude = |outcome: Result, driver: &mut Driver| {
        driver.update_host_lockout();
        (outcome, driver.stalled.take())
    };
    let (mut outcome, mut stalled) = with_driver(|driver| conclude(body(driver), driver));
    // Waiting for a collective must not hold the lock, which other ranks in this process need.
    while let Some(clock) = stalled {
        std::thread::sleep(crate::nccl::POLL);
        (outcome, stalled) = with_driver(|driver| conclude(outcome.and(driver.await_clock(&clock)), driver));
    }
    INSIDE.set(false);
    let Err(CallError { code, violation }) = outcome else { return 0 };
    if let Some(why) = violation {
        log_violation(name, &why);
    }
    code
}

/// Counts a call, and fails if a failure is injected or its precondition does not hold.
fn check_entry(driver: &mut Driver, name: &'static str, needs: Needs) -> Result {
    *driver.calls.entry(name).or_default() += 1;
    if let Some(failure) =
        driver.failure.as_mut().filter(|failure| failure.call.is_none_or(|call| call == name))
    {
        if failure.skip == 0 {
            let code = failure.code;
            (driver.failure, driver.failed) = (None, Some(name));
            if status::is_sticky(code) {
                driver.sticky.get_or_insert(code);
            }
            return fail(code);
        }
        failure.skip -= 1;
    }
    if driver.pose == Pose::Stub {
        return fail(status::STUB_LIBRARY);
    }
    require!(needs < Needs::Init || driver.initialised, NOT_INITIALIZED, "cuInit has not succeeded");
    if needs >= Needs::Health {
        driver.healthy()?;
    }
    if needs >= Needs::Context {
        driver.current()?;
    }
    Ok(())
}

/// The exit handler, which fails the process for leaks and for violations that no test has taken. A program
/// may exit with everything still live, so it counts as leaking only if it has released every context.
extern "C" fn check_at_exit() {
    let mut faults = take_violations();
    if let Some(driver) = DRIVER.try_lock().ok().as_deref().and_then(Option::as_ref) {
        let live = driver.live();
        if !(live.is_empty()
            || live.contains(&"context")
            || driver.sticky.is_some()
            || TEST_CONTROLLED.load(Ordering::Relaxed))
        {
            faults.push(format!("the last context was released, and these were not: {live:?}"));
        }
    }
    if let Some(first) = faults.first() {
        eprintln!(
            "stand-in driver: failing the process for {} faults, of which the first is {first}",
            faults.len()
        );
        // SAFETY: the process is exiting, and `_exit` is the one way that an exit handler may change the
        // status.
        unsafe { libc::_exit(70) }
    }
}

/// Logs a violation, and prints it unless a test controls the driver.
pub fn log_violation(call: &str, why: &str) {
    if !TEST_CONTROLLED.load(Ordering::Relaxed) {
        eprintln!("stand-in driver: violation in {call}: {why}");
    }
    lock(&VIOLATIONS).push(format!("{call}: {why}"));
}

pub fn take_violations() -> Vec<String> {
    std::mem::take(&mut lock(&VIOLATIONS))
}

/// An output parameter. Only C callers create one, so it is null or valid for the duration of the call.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn set(&self, value: T) -> Result {
        self.set_at(0, value)
    }

    /// Writes element `index` of an array that the C API requires to be long enough.
    pub fn set_at(&self, index: usize, value: T) -> Result {
        require!(!self.0.is_null(), INVALID_VALUE, "the pointer for a result is null");
        // SAFETY: by the type's invariant.
        unsafe { self.0.add(index).write_unaligned(value) };
        Ok(())
    }

    /// Writes the value, unless the pointer is null.
    pub fn set_if_wanted(&self, value: T) -> Result {
        if self.0.is_null() { Ok(()) } else { self.set(value) }
    }

    /// Casts a `void*` whose type another parameter gives.
    pub fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }

    /// Returns the pointer as an input, for an in-out parameter.
    pub fn input(&self) -> In<T> {
        In(self.0)
    }
}

/// A pointer to an input. Only C callers create one, so it is null or valid for the duration of the call.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn get(self) -> Result<T> {
        self.at(0)
    }

    /// Reads element `index` of an array that the C API requires to be long enough.
    pub fn at(self, index: usize) -> Result<T> {
        require!(!self.is_null(), INVALID_VALUE, "the pointer to an input is null");
        // SAFETY: by the type's invariant.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    /// Reads the first `len` elements of an array that the C API requires to be long enough.
    pub fn to_vec(self, len: usize) -> Result<Vec<T>> {
        require!(len == 0 || !self.is_null(), INVALID_VALUE, "the pointer to an input is null");
        require!(self.0.is_aligned(), INVALID_VALUE, "the pointer to an input is not aligned");
        // SAFETY: by the type's invariant.
        Ok(if len == 0 { Vec::new() } else { unsafe { std::slice::from_raw_parts(self.0, len) }.to_vec() })
    }

    /// Casts a `void*` whose type another parameter gives.
    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }

    pub fn address(self) -> usize {
        self.0.addr()
    }
}

impl In<c_char> {
    pub fn text(self) -> Result<String> {
        self.get()?;
        // SAFETY: it is not null, and C's strings end in NUL.
        match unsafe { CStr::from_ptr(self.0) }.to_str() {
            Ok(text) => Ok(text.to_owned()),
            Err(_) => violation!(INVALID_VALUE, "a string is not UTF-8"),
        }
    }
}
