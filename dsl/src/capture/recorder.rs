//! The recorder: the thread-local state of the capture in progress.
//!
//! Staged values are small `Copy` handles with no pointer to the kernel, so that `a + b` needs no context
//! argument. Each operation finds the IR builder here, through [`build`].
//!
//! A kernel that cannot be compiled is *refused*: [`fail`] unwinds to the start of the capture, which returns
//! the message as an error. The unwinding skips the panic hook, and it spares every operation from returning
//! a `Result`.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe, Location};

use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{
    self, Block, BufferId, CheckKind, Fault, Kernel, Label, Level, Message, Op, Site, SiteId,
};
use pitchstone_codegen::{STACK_BYTES, on_deep_stack, on_kept_stack};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::array::{Chunk, Effects, Entry, GridUses, Together, Visit};
use crate::capture::staging::Loans;
use crate::control::{AmbientRegistry, JumpAssignments, sealed};
use crate::value::number::Exp;

/// The most operations that capturing one kernel may take, including those that fold to constants. This limit
/// stops an endless `#[unroll]` loop.
const MOST_STEPS: usize = 400_000;

/// The deepest nesting of calls to kernel functions and closures. This limit stops an endless recursion.
const MOST_CALLS: u32 = 2_000;

/// The deepest nesting of run-time conditions and loops.
const MOST_NESTING: u32 = 500;

/// The properties of the code that is being recorded. Change them only through [`within`], which restores
/// them.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    /// The level (grid, block, warp or thread) that the user's code is written at.
    pub level: Level,
    /// The level of the innermost `Par` or `Lanes` statement. It is higher than `level` while all the threads
    /// of a group evaluate one element's closure with the same arguments.
    pub running: Level,
    /// How many closures of views (such as that of `map`) are being evaluated. They must not write to outer
    /// arrays.
    pub views: u32,
    /// How many sealed regions are open. Code in one may not change an ambient variable from outside it.
    pub seals: u32,
    /// The array element that is being read, if its reader reads each element exactly once.
    pub visit: Option<Visit>,
    /// Whether a loop that writes one output may be put off here, to be fused with the loops for other
    /// outputs.
    pub may_defer: bool,
}

/// The state of one capture. A staged value is only a handle, so each module that needs to know more about
/// its values keeps a table here.
pub(crate) struct Recorder {
    pub builder: Builder,
    pub context: Context,
    /// The definition of every array. A `Pull` or a `Mutable` is an index into this table.
    pub arrays: Vec<Entry>,
    /// The accesses to `Mutable`s by grid-level statements, which are checked for races.
    pub grid: GridUses,
    pub effects: Effects,
    /// The live ambient variables.
    pub ambient: AmbientRegistry,
    /// The variables that have been lent to closures.
    pub loans: Loans,
    /// The loops that have been put off to be fused.
    pub together: Option<Together>,
    /// The chunk that each chunk length belongs to. The lengths of an array's chunks are known to sum to its
    /// length.
    pub chunks: FxHashMap<ir::Value, Chunk>,
    /// The array lengths that are read after a loop, each with the value that it is expected to have.
    pub expected_lengths: Vec<(ir::Temp, ir::Value)>,
    /// Triples of an `Option`'s flag, a scalar of its payload, and the constant that the scalar is known to
    /// hold when the flag is false.
    pub payloads_of_none: FxHashSet<[ir::Value; 3]>,
    pub jump_assignments: JumpAssignments,
    /// The buffer that `println!` appends to, once the kernel has printed.
    pub log: Option<BufferId>,
    /// How many run-time conditions and loops are open.
    pub nesting: u32,
    /// The labels of the open `Join`s that some path has jumped to.
    pub awaited: Vec<Label>,
    /// The nanoseconds for which a decoupled look-back sleeps between polls, if the kernel has set them.
    pub poll_delay: Option<u32>,
    /// How many calls of kernel functions and closures are open.
    calls: u32,
    /// The address of the host's stack when the capture began.
    stack_start: usize,
}

impl Recorder {
    /// Creates the state for a capture that starts at the current position of the host's stack.
    fn new(builder: Builder) -> Recorder {
        Recorder {
            builder,
            context: Context {
                level: Level::Grid,
                running: Level::Grid,
                views: 0,
                seals: 0,
                visit: None,
                may_defer: false,
            },
            arrays: Vec::new(),
            grid: GridUses::default(),
            effects: Effects::default(),
            ambient: AmbientRegistry::default(),
            loans: Loans::default(),
            together: None,
            chunks: FxHashMap::default(),
            expected_lengths: Vec::new(),
            payloads_of_none: FxHashSet::default(),
            jump_assignments: JumpAssignments::default(),
            log: None,
            nesting: 0,
            awaited: Vec::new(),
            poll_delay: None,
            calls: 0,
            stack_start: stack_position(),
        }
    }
}

thread_local! {
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

/// Why a kernel is being recorded, which decides the thread that records it.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// The IR will be lowered and run. It is recorded on a new thread with a large stack.
    Run,
    /// The IR will only be compared with other IR, perhaps at every call of an algorithm. To be cheap, it is
    /// recorded on the caller's thread, on a large stack that is reused.
    Compare,
}

/// Runs `kernel` with a fresh recorder, and returns the IR that it recorded or the reason why it was refused.
pub(crate) fn record(
    name: &str,
    (threads, purpose): (u32, Purpose),
    at: ir::Location,
    kernel: impl FnOnce() + Send,
) -> Result<Kernel, Fault> {
    let builder = Builder::new(Kernel { name: name.to_owned(), threads, ..Kernel::default() }, at);
    let work = move || {
        let start = builder.mark();
        // Captures can nest, since a host function that a kernel calls may itself call an algorithm.
        let outer = RECORDER.replace(Some(Recorder::new(builder)));
        let outcome = panic::catch_unwind(AssertUnwindSafe(kernel));
        let Recorder { mut builder, jump_assignments, .. } =
            RECORDER.replace(outer).expect("it was set above");
        if let Err(payload) = outcome {
            return Err(*payload.downcast::<Fault>().unwrap_or_else(|other| panic::resume_unwind(other)));
        }
        let mut body = builder.close(start);
        jump_assignments.fill_placeholders(&mut body);
        Ok(Kernel { body, ..builder.kernel })
    };
    match purpose {
        Purpose::Run => on_deep_stack(work),
        Purpose::Compare => on_kept_stack(work),
    }
}

/// Returns an address near the top of the current thread's stack.
fn stack_position() -> usize {
    let marker = 0u8;
    std::hint::black_box(&raw const marker).addr()
}

/// Calls `f` with the current recorder. The recorder is in a `RefCell`, so `f` must not call `with` again.
pub(crate) fn with<R>(f: impl FnOnce(&mut Recorder) -> R) -> R {
    RECORDER.with_borrow_mut(|recorder| {
        f(recorder
            .as_mut()
            .expect("kernel code ran outside a capture; pass the kernel to `Cuda::capture` instead"))
    })
}

/// Calls `f` with the IR builder, and refuses the kernel if `f` used a value that is out of scope or exceeded
/// the limit on operations.
///
/// The recorder is borrowed meanwhile, so `f` must not run any staged operation.
pub fn build<R>(f: impl FnOnce(&mut Builder) -> R) -> R {
    let (result, escaped, steps) =
        with(|Recorder { builder, .. }| (f(builder), builder.escaped, builder.steps));
    if escaped {
        escape();
    }
    if steps > MOST_STEPS {
        fail(format!(
            "this kernel takes more than {MOST_STEPS} operations to capture. An `#[unroll]` loop or a recursion may \
             never end, since only a condition known at capture can end it. Or views may read their source many \
             times over; store an intermediate array with `compute()`"
        ));
    }
    result
}

/// Refuses the kernel because it uses a value outside the IR block that defines the value.
pub(crate) fn escape() -> ! {
    fail(
        "this uses a value from inside a run-time condition, loop or closure that has ended; \
         make the array outside it, store it there with `compute()`, or pass numbers out as its result",
    )
}

/// Refuses the kernel with `message`, at the current source line.
pub fn fail(message: impl Into<String>) -> ! {
    let fault = Fault { at: with(|recorder| recorder.builder.at), message: message.into() };
    if cfg!(panic = "abort") {
        panic!("{fault}");
    }
    panic::resume_unwind(Box::new(fault))
}

/// Notes that the code being recorded has a side effect. Refuses the kernel if that code is the closure of a
/// view, which may be evaluated any number of times.
pub fn effect() {
    crate::array::note_write(None, 0);
}

/// Makes the caller's location the current source line, which new IR statements and errors are given.
///
/// A caller inside this library or `std` is ignored, so the user's last line stays current. Such callers
/// cannot be avoided: the library's operations call each other, and `#[track_caller]` does not pass through
/// closures.
#[track_caller]
pub fn here() {
    let at = Location::caller();
    if !at.file().starts_with(crate::source_folder()) && !at.file().starts_with("/rustc/") {
        with(|recorder| recorder.builder.at = at);
    }
}

/// A guard for an open call of a kernel function or closure. Dropping it restores the caller's source line.
#[must_use]
pub struct Frame(ir::Location);

/// Opens a call of a kernel function or closure, and makes its first line current. Refuses the kernel if
/// calls nest too deeply.
#[track_caller]
pub fn enter() -> Frame {
    let (frame, calls) = with(|recorder| {
        recorder.calls += 1;
        (Frame(recorder.builder.at), recorder.calls)
    });
    here();
    if calls > MOST_CALLS {
        fail(format!(
            "calls nest more than {MOST_CALLS} deep here. Recursion is unrolled at capture, so only a condition \
             known at capture can end it; write a loop instead"
        ));
    }
    descend();
    frame
}

impl Drop for Frame {
    fn drop(&mut self) {
        with(|recorder| (recorder.builder.at, recorder.calls) = (self.0, recorder.calls - 1));
    }
}

/// Counts one operation, and refuses the kernel if it has used half of the host's stack. Recursive code calls
/// this so that the user gets an error in place of a stack overflow.
pub(crate) fn descend() {
    build(|builder| builder.steps += 1);
    if with(|recorder| recorder.stack_start.abs_diff(stack_position())) > STACK_BYTES / 2 {
        fail("calls and views nest too deeply here; store an intermediate array with `compute()`");
    }
}

/// Adds `change` to the count of open run-time conditions and loops: 1 on opening one, and -1 on closing it.
pub(crate) fn nest(change: i32) {
    let nesting = with(|recorder| {
        recorder.nesting = recorder.nesting.wrapping_add_signed(change);
        recorder.nesting
    });
    if nesting > MOST_NESTING {
        fail(format!(
            "run-time conditions nest more than {MOST_NESTING} deep here. Recursion is unrolled at capture, so only \
             a condition known at capture can end it; write a loop instead"
        ));
    }
}

pub(crate) fn context() -> Context {
    with(|recorder| recorder.context)
}

/// Runs `f` with `change` applied to the context, and then restores the context.
pub(crate) fn within<R>(change: impl FnOnce(&mut Context), f: impl FnOnce() -> R) -> R {
    let outer = context();
    with(|recorder| change(&mut recorder.context));
    let result = f();
    with(|recorder| recorder.context = outer);
    result
}

/// Dry-runs `f`: returns its result and the statements that it recorded, without adding them to the kernel.
/// The IR values in the result are out of scope, so they may be inspected but not used.
pub(crate) fn trial<R>(f: impl FnOnce() -> R) -> (R, Block) {
    let (at, mark) = (line(), build(|builder| builder.mark()));
    let paused = with(|recorder| std::mem::replace(&mut recorder.grid.paused, true));
    let result = sealed(f);
    with(|recorder| (recorder.grid.paused, recorder.builder.at) = (paused, at));
    (result, build(|builder| builder.close(mark)))
}

/// Allows the kernel to contract `a * b + c` into a fused multiply-add from here on. A `#[kernel(fused)]`
/// function starts with this call.
#[track_caller]
pub fn fuse() {
    here();
    if context().level != Level::Grid && !build(|builder| builder.fuses) {
        fail(
            "`#[kernel(fused)]` changes how a whole kernel rounds, so it goes on the entry point; move it there, or \
             write `mul_add` here",
        );
    }
    build(|builder| builder.fuses = true);
}

/// Returns the number of threads in each block.
pub(crate) fn threads() -> usize {
    with(|recorder| recorder.builder.kernel.threads as usize)
}

/// Returns the current source line.
pub(crate) fn line() -> ir::Location {
    with(|recorder| recorder.builder.at)
}

/// Records a run-time check that reports a panic unless `ok`. The thread may continue after a failed check,
/// so the caller must predicate any access that relies on `ok`.
///
/// In `message`, `{0}` and `{1}` stand for the two `details`.
pub fn check(kind: CheckKind, ok: Exp<bool>, details: [Exp<usize>; 2], message: &str) {
    if ok.known() != Some(true) {
        check_site(
            ok,
            details.map(Exp::word),
            Site { at: line(), kind, message: Message::template(message) },
        );
    }
}

/// Records a check of `ok` that reports the message and location in `site`.
pub(crate) fn check_site(ok: Exp<bool>, details: [ir::Value; 2], site: Site) {
    build(|builder| {
        builder.kernel.sites.push(site);
        builder.push(Op::Check {
            ok: ok.word(),
            site: SiteId(builder.kernel.sites.len() as u32 - 1),
            details,
        });
    });
}

/// Records a [`check`] on an array's shape. If the check is known at capture to fail, refuses the kernel
/// instead.
pub(crate) fn check_shape(ok: Exp<bool>, details: [Exp<usize>; 2], message: &str) {
    match (ok.known(), details.map(|detail| detail.word().known())) {
        (Some(false), [Some(a), Some(b)]) => fail(Message::template(message).show([a, b])),
        _ => check(CheckKind::Shape, ok, details, message),
    }
}

/// Runs `f` with `at` as the current source line. A view is evaluated only when it is read, and uses this to
/// attribute that work to the line that made the view.
pub(crate) fn at_line<R>(at: ir::Location, f: impl FnOnce() -> R) -> R {
    let outer = with(|recorder| std::mem::replace(&mut recorder.builder.at, at));
    let result = f();
    with(|recorder| recorder.builder.at = outer);
    result
}
