//! The state of the capture that this thread is running, and the way out of it when the kernel is refused.
//!
//! A refusal unwinds to `record` without running the panic hook, so that no operation has to return a `Result`.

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
use crate::control::{Registry, sealed};
use crate::value::number::Exp;

/// The most operations that capturing one kernel may take, folded ones included.
const MOST_STEPS: usize = 400_000;

/// The most calls of kernel functions and closures that may be open at once.
const MOST_CALLS: u32 = 2_000;

/// The most run-time conditions and loops that may be open at once.
const MOST_NESTING: u32 = 500;

/// Where in the kernel the recorder is. Whatever changes it for a while puts it back through [`within`].
#[derive(Clone, Copy)]
pub(crate) struct Context {
    /// The level as the user sees it.
    pub level: Level,
    /// The level of the innermost `Par` or `Lanes`. It is higher when every thread evaluates one closure alike.
    pub running: Level,
    /// How many closures of views are open.
    pub views: u32,
    /// How many regions are open that may not change the ambient variables from outside them.
    pub seals: u32,
    /// The element that is being read, if the reader takes each exactly once.
    pub visit: Option<Visit>,
    /// Whether a part of a pass with several outputs may wait here for the other parts.
    pub may_defer: bool,
}

pub(crate) struct Recorder {
    pub builder: Builder,
    pub context: Context,
    pub arrays: Vec<Entry>,
    pub grid: GridUses,
    pub effects: Effects,
    pub ambient: Registry,
    pub loans: Loans,
    pub together: Option<Together>,
    /// The lengths of chunks, which are known to add up to their source's.
    pub chunks: FxHashMap<ir::Value, Chunk>,
    /// Lengths that come out of loops, each with the value that it is expected to have.
    pub expected_lengths: Vec<(ir::Temp, ir::Value)>,
    /// The flags and payloads of `Option`s, each with the constant that the payload is known to hold when the flag is false.
    pub payloads_of_none: FxHashSet<[ir::Value; 3]>,
    /// The assignments that each placeholder scope stands for.
    pub edges: FxHashMap<Label, Block>,
    pub log: Option<BufferId>,
    pub nesting: u32,
    /// The unfinished joins that some path has jumped to.
    pub awaited: Vec<Label>,
    /// The nanoseconds for which a look-back sleeps between polls, if the kernel has chosen them.
    pub poll_delay: Option<u32>,
    calls: u32,
    stack_start: usize,
}

thread_local! {
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

/// What a recording is for.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// It will be lowered and run. It is made on a thread of its own.
    Run,
    /// It will only be compared with others, perhaps at every call of an algorithm. It is made on the caller's thread.
    Compare,
}

/// Runs `kernel` with a fresh recorder.
pub(crate) fn record(
    name: &str,
    (threads, purpose): (u32, Purpose),
    at: ir::Location,
    kernel: impl FnOnce() + Send,
) -> Result<Kernel, Fault> {
    let builder = Builder::new(Kernel { name: name.to_owned(), threads, ..Kernel::default() }, at);
    let work = move || {
        let start = builder.mark();
        // A host function that a kernel calls may itself call an algorithm.
        let outer = RECORDER.replace(Some(Recorder {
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
            ambient: Registry::default(),
            loans: Loans::default(),
            together: None,
            chunks: FxHashMap::default(),
            expected_lengths: Vec::new(),
            payloads_of_none: FxHashSet::default(),
            edges: FxHashMap::default(),
            log: None,
            nesting: 0,
            awaited: Vec::new(),
            poll_delay: None,
            calls: 0,
            stack_start: stack_position(),
        }));
        let outcome = panic::catch_unwind(AssertUnwindSafe(kernel));
        let Recorder { mut builder, mut edges, .. } = RECORDER.replace(outer).expect("it was set above");
        if let Err(payload) = outcome {
            return Err(*payload.downcast::<Fault>().unwrap_or_else(|other| panic::resume_unwind(other)));
        }
        let mut body = builder.close(start);
        ir::walk_mut(&mut body, &mut |stmt| {
            if let Op::Scope { label, body } = &mut stmt.op {
                body.extend(edges.remove(label).unwrap_or_default());
            }
        });
        Ok(Kernel { body, ..builder.kernel })
    };
    match purpose {
        Purpose::Run => on_deep_stack(work),
        Purpose::Compare => on_kept_stack(work),
    }
}

fn stack_position() -> usize {
    let marker = 0u8;
    std::hint::black_box(&raw const marker).addr()
}

/// Gives `f` the recorder. `f` must not come back here.
pub(crate) fn with<R>(f: impl FnOnce(&mut Recorder) -> R) -> R {
    RECORDER.with_borrow_mut(|recorder| {
        f(recorder
            .as_mut()
            .expect("kernel code ran outside a capture; pass the kernel to `Cuda::capture` instead"))
    })
}

/// Emits IR. `f` must call nothing else of this crate's.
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

pub(crate) fn escape() -> ! {
    fail(
        "this uses a value from inside a run-time condition, loop or closure that has ended; \
         make the array outside it, store it there with `compute()`, or pass numbers out as its result",
    )
}

/// Refuses the kernel, at the current line.
pub fn fail(message: impl Into<String>) -> ! {
    let fault = Fault { at: with(|recorder| recorder.builder.at), message: message.into() };
    if cfg!(panic = "abort") {
        panic!("{fault}");
    }
    panic::resume_unwind(Box::new(fault))
}

/// Refuses the kernel if this is a view's closure, which must write nothing.
pub fn effect() {
    crate::array::note_write(None, 0);
}

/// Makes the caller's line the current one, unless the caller is this library or `std`.
#[track_caller]
pub fn here() {
    let at = Location::caller();
    if !at.file().starts_with(crate::source_folder()) && !at.file().starts_with("/rustc/") {
        with(|recorder| recorder.builder.at = at);
    }
}

/// An open call of a kernel function or closure.
#[must_use]
pub struct Frame(ir::Location);

/// Opens a call at the caller's line. When it ends, the line before it is current again.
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

/// Counts a step that deepens the host's stack.
pub(crate) fn descend() {
    build(|builder| builder.steps += 1);
    if with(|recorder| recorder.stack_start.abs_diff(stack_position())) > STACK_BYTES / 2 {
        fail("calls and views nest too deeply here; store an intermediate array with `compute()`");
    }
}

/// Counts the opening (1) or closing (-1) of a run-time condition or loop.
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

/// Runs `f` in a changed context.
pub(crate) fn within<R>(change: impl FnOnce(&mut Context), f: impl FnOnce() -> R) -> R {
    let outer = context();
    with(|recorder| change(&mut recorder.context));
    let result = f();
    with(|recorder| recorder.context = outer);
    result
}

/// Records `f` only to look at it. Its statements are returned and not emitted, and its values are then out of scope.
pub(crate) fn trial<R>(f: impl FnOnce() -> R) -> (R, Block) {
    let (at, mark) = (line(), build(|builder| builder.mark()));
    let paused = with(|recorder| std::mem::replace(&mut recorder.grid.paused, true));
    let result = sealed(f);
    with(|recorder| (recorder.grid.paused, recorder.builder.at) = (paused, at));
    (result, build(|builder| builder.close(mark)))
}

/// Lets the kernel round `a * b + c` once, from here on. `#[kernel(fused)]` calls it first.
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

/// The threads in each block.
pub(crate) fn threads() -> usize {
    with(|recorder| recorder.builder.kernel.threads as usize)
}

/// The current line.
pub(crate) fn line() -> ir::Location {
    with(|recorder| recorder.builder.at)
}

/// Panics on the device unless `ok`. Execution goes on, so the caller must stay safe either way.
///
/// In `message`, `{0}` and `{1}` stand for the details.
pub fn check(kind: CheckKind, ok: Exp<bool>, details: [Exp<usize>; 2], message: &str) {
    if ok.known() != Some(true) {
        check_site(
            ok,
            details.map(Exp::word),
            Site { at: line(), kind, message: Message::template(message) },
        );
    }
}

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

/// [`check`] for the shape of an array. If that is known to be wrong, the kernel is refused at once.
pub(crate) fn check_shape(ok: Exp<bool>, details: [Exp<usize>; 2], message: &str) {
    match (ok.known(), details.map(|detail| detail.word().known())) {
        (Some(false), [Some(a), Some(b)]) => fail(Message::template(message).show([a, b])),
        _ => check(CheckKind::Shape, ok, details, message),
    }
}

/// Runs `f` with `at` as the current line, for work that a view puts off until it is read.
pub(crate) fn at_line<R>(at: ir::Location, f: impl FnOnce() -> R) -> R {
    let outer = with(|recorder| std::mem::replace(&mut recorder.builder.at, at));
    let result = f();
    with(|recorder| recorder.builder.at = outer);
    result
}
