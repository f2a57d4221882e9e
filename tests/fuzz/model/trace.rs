//! The thread-local state of one run of the model: whether it has panicked, how much fuel is left, which
//! parallel item is running, and which elements have been accessed.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

/// The limit on the total number of loop iterations and parallel items in one launch.
const FUEL: usize = 12_000;

/// The deepest nesting of parallel loops: blocks, warps and threads.
pub const LEVELS: usize = 3;

/// A position in a parallel loop: the loop's serial number, and the index of the current item.
pub type Place = (usize, usize);

/// The outcome of one run of the model.
pub enum Verdict<T> {
    Gives(T),
    /// The run met a bad index or divisor, and then continued to its end.
    Panics,
    /// The run stopped at a panic that it cannot continue from, such as a bad shape. The kernel does
    /// continue, and may run for a long time.
    Stops,
    /// The launch races, reads an unspecified element, or takes too long.
    Unusable,
}

/// The panic payload with which [`abandon`] unwinds.
struct Abandoned;

thread_local! {
    static RUNNING: Cell<bool> = const { Cell::new(false) };
    static PANICKED: Cell<bool> = const { Cell::new(false) };
    static FUEL_LEFT: Cell<usize> = const { Cell::new(0) };
    static LOOPS: Cell<usize> = const { Cell::new(0) };
    static PLACES: Cell<[Option<Place>; LEVELS]> = const { Cell::new([None; LEVELS]) };
    static ENDLESS: Cell<[bool; 3]> = const { Cell::new([false; 3]) };
    static SPANS: Cell<[Option<(usize, usize)>; 3]> = const { Cell::new([None; 3]) };
    static KEPT: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work` as one run of the model. `work` must create all the model arrays that it uses, and must not
/// let any of them escape.
pub fn run<T: Send>(work: impl FnOnce() -> T) -> Verdict<T> {
    static QUIET: Once = Once::new();
    // A panic during a run is an expected result, so do not print it.
    QUIET.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !RUNNING.get() {
                report(info);
            }
        }));
    });
    RUNNING.set(true);
    PANICKED.set(false);
    FUEL_LEFT.set(FUEL);
    PLACES.set([None; LEVELS]);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    RUNNING.set(false);
    KEPT.take();
    match outcome {
        Err(payload) if payload.is::<Abandoned>() => Verdict::Unusable,
        Ok(result) if !PANICKED.get() => Verdict::Gives(result),
        Ok(_) => Verdict::Panics,
        Err(_) => Verdict::Stops,
    }
}

/// Runs `work`, and returns the lowest and highest index accessed in each of `xs`, `ys` and `cells`.
///
/// An operand marked `endless` is given `usize::MAX` elements, so that no access fails. Indices wrap, so the
/// lowest may be a negative number in two's complement.
pub fn spans<T: Send>(endless: [bool; 3], work: impl FnOnce() -> T) -> [Option<(usize, usize)>; 3] {
    ENDLESS.set(endless);
    SPANS.take();
    run(work);
    ENDLESS.take();
    SPANS.take()
}

pub fn is_endless(operand: usize) -> bool {
    ENDLESS.get()[operand]
}

/// Records an access by widening the operand's span to include `index`. An index far from the span is
/// ignored.
pub fn touch(operand: usize, index: usize) {
    const FAR: usize = 4000;
    let mut spans = SPANS.get();
    let (first, last) = spans[operand].get_or_insert((index, index));
    if index - *last < FAR {
        *last = index;
    } else if *first - index < FAR {
        *first = index;
    }
    SPANS.set(spans);
}

/// Stores `value` until the run ends, and returns a reference to it. This lets the model's arrays be `Copy`,
/// as they are in kernels.
pub(super) fn keep<T: 'static>(value: T) -> &'static T {
    assert!(RUNNING.get(), "the model's arrays exist only inside `run`");
    KEPT.with_borrow_mut(|kept| {
        kept.push(Box::new(value));
        let value: *const T = kept.last().and_then(|last| last.downcast_ref()).expect("it was just pushed");
        // SAFETY: the box is freed when `run` returns. Only arrays hold these references, and no array outlives
        // its run: none is `Send`, so `run` cannot return one.
        unsafe { &*value }
    })
}

/// Records a panic if `holds` is false, without unwinding. Returns `holds`.
pub fn passes(holds: bool) -> bool {
    if !holds {
        PANICKED.set(true);
    }
    holds
}

pub fn require(holds: bool) {
    passes(holds);
}

/// Ends the run with [`Verdict::Unusable`].
pub fn abandon() -> ! {
    panic::resume_unwind(Box::new(Abandoned))
}

/// Consumes fuel, and abandons the run if there is not enough.
pub fn spend(fuel: usize) {
    FUEL_LEFT.set(FUEL_LEFT.get().checked_sub(fuel).unwrap_or_else(|| abandon()));
}

/// Runs the `count` items of a parallel loop one after another, and tracks the current item for race
/// detection.
pub fn parallel(count: usize, mut item: impl FnMut(usize)) {
    spend(count);
    let (outer, number) = (PLACES.get(), LOOPS.replace(LOOPS.get() + 1));
    let level = outer.iter().flatten().count();
    for index in 0..count {
        let mut places = outer;
        places[level] = Some((number, index));
        PLACES.set(places);
        item(index);
    }
    PLACES.set(outer);
}

pub fn places() -> [Option<Place>; LEVELS] {
    PLACES.get()
}
