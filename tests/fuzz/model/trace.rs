//! What the model watches during a run: panics, fuel, which item is running, and which elements are touched.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

/// The loop iterations and parallel items that one launch may take.
const FUEL: usize = 12_000;

/// The deepest nest of parallel loops: blocks, warps and threads.
pub const LEVELS: usize = 3;

/// A parallel loop, numbered within the run, and its item that is running.
pub type Place = (usize, usize);

pub enum Verdict<T> {
    Gives(T),
    /// It ran to its end, past a bad index or divisor.
    Panics,
    /// It stopped at a panic, such as a bad shape, so the rest may be long.
    Stops,
    /// The launch races, reads an unspecified element, or takes too long.
    Unusable,
}

/// The payload that ends an unusable run.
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

/// Runs plain Rust. `work` makes all the arrays that it uses, and returns none of them.
pub fn run<T: Send>(work: impl FnOnce() -> T) -> Verdict<T> {
    static QUIET: Once = Once::new();
    // A panic in a run is plain Rust's answer, and not worth printing.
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

/// The first and last index that a run touches in `xs`, `ys` and `cells`, if those that are `endless` have
/// `usize::MAX` elements. Indices wrap, so the first may be "negative".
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

/// Widens an operand's span to hold `index`, unless that is far from the others.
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

/// Keeps a value until the run ends, so that arrays can be `Copy`, as they are in kernels.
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

/// Notes a panic unless `holds`, and gives `holds`.
pub fn passes(holds: bool) -> bool {
    if !holds {
        PANICKED.set(true);
    }
    holds
}

pub fn require(holds: bool) {
    passes(holds);
}

pub fn abandon() -> ! {
    panic::resume_unwind(Box::new(Abandoned))
}

pub fn spend(fuel: usize) {
    FUEL_LEFT.set(FUEL_LEFT.get().checked_sub(fuel).unwrap_or_else(|| abandon()));
}

/// Runs `count` items that a device would run in no order.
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
