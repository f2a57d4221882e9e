//! Scalability tests: the sanitizer's memory is proportional to the data that a launch touches, and the
//! runtime's costs are proportional to the number of its streams and arena slots.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Instant;

use pitchstone::prelude::*;

use crate::on_ir;

thread_local! {
    /// The current and the peak heap bytes of this thread. The simulator runs on its caller's thread, so it
    /// is counted.
    static HEAP: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

fn count(change: isize) {
    let (held, peak) = HEAP.get();
    HEAP.set((held + change, peak.max(held + change)));
}

// SAFETY: every call is forwarded to the system allocator, and counting does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller upholds the contract of `GlobalAlloc::alloc`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller upholds the contract of `GlobalAlloc::dealloc`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn peak_bytes(work: impl FnOnce()) -> usize {
    HEAP.set((0, 0));
    work();
    HEAP.get().1 as usize
}

/// A decoupled look-back scan chains releases and acquires through every block, for which plain vector clocks
/// would need quadratic memory.
#[test]
fn a_chained_scan_takes_the_same_for_each_element_at_any_length() {
    let cuda = on_ir().setting("PITCHSTONE_SCHEDULE", "5").build().unwrap();
    let scan = cuda.capture(32, kernel_fn!(|xs: Pull<u64>| xs.grid_scan(0, |a, b| a + b))).unwrap();
    let [small, large] = [1 << 16, 1 << 20].map(|len| {
        let (xs, mut out) = (cuda.filled(len, 1).unwrap(), cuda.vector::<u64>(len + 1).unwrap());
        // The output is misaligned, so the sanitizer needs a 12-byte record for each element. Its check for
        // races between items also needs a copy of the output.
        let mut out = out.slice_mut(1..).unwrap();
        let bytes = peak_bytes(|| launch!(out <== scan <> xs).unwrap());
        assert_eq!(out.peek(len - 1..).unwrap(), [len as u64]);
        bytes as f64 / len as f64
    });
    println!("{small:.1} and {large:.1} bytes for each element");
    assert!(
        (12.0..36.0).contains(&large) && large < 1.25 * small,
        "{small} and {large} bytes for each element"
    );
}

#[test]
fn what_is_not_touched_takes_next_to_nothing() {
    let cuda = on_ir().memory(PoolKind::Device).build().unwrap();
    let ends = kernel_fn!(|xs: Mutable<u32>| Pull::indices(2).for_each(|i| xs[i * (xs.len() - 1)] += 1));
    let (ends, mut xs) = (cuda.capture(32, ends).unwrap(), cuda.vector::<u32>(1 << 30).unwrap());
    let bytes = peak_bytes(|| exec!(ends <:> xs).unwrap());
    assert_eq!(xs.peek((1 << 30) - 2..).unwrap(), [0, 1]);
    assert!(bytes < 1 << 20, "{bytes} bytes");
}

#[test]
fn each_live_stream_takes_the_same_memory_however_many_there_are() {
    let [few, many] = [6000, 60_000].map(|count| {
        let cuda = on_ir().build().unwrap();
        let mut xs = cuda.vector::<u8>(1).unwrap();
        let bytes = peak_bytes(|| {
            let streams: Vec<_> = (0..count).map(|_| cuda.stream().unwrap()).collect();
            streams.iter().for_each(|stream| stream.run(|| xs.fill(1)).unwrap());
        });
        bytes / count
    });
    println!("{few} and {many} bytes for each stream");
    assert!(many < 2 * few && many < 1000, "{few} and {many} bytes for each stream");
}

#[test]
fn each_slot_of_an_arena_takes_about_the_same_time_however_many_there_are() {
    type Steps = fn(usize, usize) -> std::ops::Range<usize>;
    let shapes: [(&str, Steps); 3] = [
        ("a chain", |at, _| at..at + 2),
        ("all at once", |_, _| 0..1),
        ("nested", |at, count| at..2 * count - at),
    ];
    let cuda = on_ir().memory(PoolKind::Device).build().unwrap();
    for (name, steps) in shapes {
        let time = |count: usize| {
            let (start, mut arena) = (Instant::now(), Arena::new());
            let slots: Vec<_> =
                (0..count).map(|at| arena.declare::<u8>(1, steps(at, count)).unwrap()).collect();
            let memory = cuda.unfilled(arena.size()).unwrap();
            let (arena, mut live) = (arena.bind(memory).unwrap(), std::collections::VecDeque::new());
            for (at, slot) in slots.into_iter().enumerate() {
                live.pop_front_if(|(end, _)| *end <= steps(at, count).start);
                live.push_back((steps(at, count).end, arena.vector(slot).unwrap()));
            }
            drop(live);
            start.elapsed().as_secs_f64() * 1e6 / count as f64
        };
        // Other tests share the cores, so allow several attempts. Quadratic growth would give a ratio of ten.
        let is_linear = |_| {
            let [few, many] = [500, 5000].map(time);
            println!("{name}: {few:.1} and {many:.1} µs for each slot");
            many < 3.0 * few
        };
        assert!((0..5).any(is_linear), "{name}");
    }
}
