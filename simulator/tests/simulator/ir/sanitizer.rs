//! Each kind of sanitizer report, from a kernel with a planted fault. The corrected kernel must pass.

use pitchstone_codegen::ir::Binary::*;
use pitchstone_codegen::ir::Ordering::*;
use pitchstone_simulator::FaultKind;
use rand::prelude::*;

use super::*;
use crate::host::{fault, schedules};

/// Asserts that under every schedule the kernel gets this report, or no report if it is `corrected`.
#[track_caller]
fn expect_report(w: &Writer, blocks: u32, corrected: bool, kind: FaultKind, words: &str) {
    for options in schedules(6) {
        match w.run_with(blocks, options) {
            result if corrected => _ = result.unwrap_or_else(|error| panic!("{error}")),
            result => _ = fault(result, kind, words),
        }
    }
}

/// Each thread writes its element and reads that of thread `own ^ flip`.
fn swap(flip: u32, barrier: Option<Level>) -> (Writer, [u32; 2]) {
    let mut w = Writer::new(64);
    let (tile, other) = (w.shared("tile", 0, 64), w.binary(Xor, w.thread, u(flip)));
    w.store(tile, w.thread, u(1));
    barrier.into_iter().for_each(|level| w.push(Op::Barrier(level)));
    w.load(tile, other);
    (w, [line!() - 3, line!() - 1])
}

#[test]
fn sharing_needs_a_barrier_that_covers_both_threads() {
    let (warp, block) = (Some(Level::Warp), Some(Level::Block));
    for (flip, barrier, corrected) in
        [(0, None, true), (1, None, false), (1, warp, true), (32, warp, false), (32, block, true)]
    {
        expect_report(&swap(flip, barrier).0, 2, corrected, FaultKind::Race, "of `tile`");
    }
}

#[test]
fn a_race_names_both_sides() {
    let (w, lines) = swap(1, None);
    let fault = fault(w.run(1), FaultKind::Race, "element 1 of `tile`");
    let sides =
        fault.sides.iter().map(|side| (side.thread, &side.action[..], side.source.as_ref().unwrap().line));
    assert_eq!(sides.collect::<Vec<_>>(), [(1, "writes it", lines[0]), (0, "reads it", lines[1])]);
    w.run_with(1, LaunchOptions { sanitize: false, ..LaunchOptions::default() }).unwrap();
}

#[test]
fn a_write_races_with_any_one_of_many_readers() {
    for writer in [0, 31, 64, 127] {
        for barrier in [Level::Warp, Level::Block] {
            let mut w = Writer::new(128);
            let cell = w.scratch("cell", vec![5]);
            w.load(cell, u(0));
            w.push(Op::Barrier(barrier));
            w.when((w.global, Eq, u(writer)), |w| w.store(cell, u(0), u(6)));
            expect_report(&w, 1, barrier == Level::Block, FaultKind::Race, "element 0 of `cell`");
            expect_report(&w, 2, false, FaultKind::Race, "element 0 of `cell`");
        }
    }
}

#[test]
fn neighbouring_bytes_do_not_race_but_a_word_over_them_does() {
    for corrected in [false, true] {
        let mut w = Writer::new(32);
        let tile = w.shared("tile", 0, 32);
        w.kernel.buffers[tile.0 as usize].layout = Layout::scalar(Type::U8);
        let word = w.binary(And, w.thread, u(!3));
        w.when((w.thread, Eq, word), |w| w.store(tile, word, u(0)));
        if corrected {
            w.push(Op::Barrier(Level::Warp));
        }
        w.store(tile, w.thread, Value::int(Type::U8, 1));
        expect_report(&w, 1, corrected, FaultKind::Race, "element 1 of `tile`");
    }
}

#[test]
fn buffers_that_share_memory_need_a_barrier_between_their_live_ranges() {
    for corrected in [false, true] {
        let (mut w, _) = swap(32, Some(Level::Block));
        let next = w.shared("next", 0, 64);
        if corrected {
            w.push(Op::Barrier(Level::Block));
        }
        w.store(next, w.thread, u(2));
        expect_report(&w, 1, corrected, FaultKind::Race, "reuses the memory of");
    }
}

#[test]
fn atomics_race_only_with_plain_accesses() {
    for corrected in [false, true] {
        let mut w = Writer::new(64);
        let count = w.scratch("count", vec![0]);
        w.atomic(AtomicOp::Add, at(count, u(0)), u(1), Relaxed);
        if corrected {
            w.atomic(AtomicOp::Load, at(count, u(0)), u(0), Relaxed);
        } else {
            w.load(count, u(0));
        }
        expect_report(&w, 3, corrected, FaultKind::Race, "`count`");
    }
}

/// Random programs of loads, stores, atomics and barriers, judged by comparing every pair of accesses.
#[test]
fn races_are_found_exactly_when_some_pair_of_accesses_is_unordered() {
    struct Access {
        thread: u32,
        bytes: std::ops::Range<u32>,
        writes: bool,
        atomic: bool,
        /// How many barriers for the warp, and for the block, came before it.
        barriers: [u32; 2],
    }
    let (mut rng, mut racy) = (StdRng::seed_from_u64(0), 0);
    for program in 0..3000 {
        let mut w = Writer::new(96);
        let xs = w.scratch("xs", vec![0; 64]);
        let (mut accesses, mut barriers) = (Vec::<Access>::new(), [0, 0]);
        let threads = &[0, 1, 2, 32, 33, 64, 96, 97][..rng.random_range(2..=8)];
        for _ in 0..rng.random_range(2..14) {
            let (thread, kind) = (*threads.choose(&mut rng).unwrap(), rng.random_range(0..12));
            let ty = if kind == 0 || (program % 8 == 0 && rng.random_bool(0.9)) {
                Type::U32
            } else {
                *[Type::U8, Type::U32, Type::U64].choose(&mut rng).unwrap()
            };
            let offset = rng.random_range(0..8 / ty.size()) * ty.size();
            let (mut place, mut guard) =
                (Place { offset: offset as i32, ..at(xs, u(0)) }, w.binary(Eq, w.global, u(thread)));
            let (value, mut starts) = (Value::int(ty, 1), vec![(thread, offset)]);
            // In some programs it is mostly whole warps that access rows, for which there is a shorter
            // record.
            if program % 4 == 0 && ty != Type::U8 && kind != 0 {
                let (warp, lane) = (w.binary(Shr, w.global, u(5)), w.binary(And, w.global, u(31)));
                place = at(xs, w.binary(Mul, lane, u(ty.size() / 4)));
                guard = w.binary(Eq, warp, u(thread / 32));
                starts = (0..32).map(|lane| (thread / 32 * 32 + lane, lane * ty.size())).collect();
            }
            match kind {
                0 => w.push(Op::Atomic {
                    old: None,
                    op: AtomicOp::Add,
                    place,
                    operand: value,
                    ordering: Relaxed,
                    guard,
                }),
                1 | 2 => w.push(Op::Store { to: place, values: smallvec![value], guard }),
                3..9 => _ = w.define(ty, |to| Op::Load { to: smallvec![to], from: place, guard }),
                _ => {
                    w.push(Op::Barrier(if kind == 9 { Level::Block } else { Level::Warp }));
                    barriers = [barriers[0] + 1, barriers[1] + u32::from(kind == 9)];
                    continue;
                }
            }
            accesses.extend(starts.into_iter().map(|(thread, start)| Access {
                thread,
                bytes: start..start + ty.size(),
                writes: kind < 3,
                atomic: kind == 0,
                barriers,
            }));
        }
        let race = |a: &Access, b: &Access| {
            let parted = |level: usize, size: u32| {
                a.thread / size == b.thread / size && a.barriers[level] != b.barriers[level]
            };
            let conflict = (a.writes || b.writes)
                && !(a.atomic && b.atomic)
                && a.bytes.clone().any(|byte| b.bytes.contains(&byte));
            conflict && a.thread != b.thread && !parted(0, 32) && !parted(1, 96)
        };
        let expected = accesses.iter().any(|a| accesses.iter().any(|b| race(a, b)));
        // Of several atomics only the last is remembered, so the rest can hide behind it.
        let certain = accesses.iter().filter(|access| access.atomic).count() < 2;
        racy += u32::from(expected);
        for options in schedules(2) {
            let found = w.run_with(2, options).is_err();
            assert!(
                found == expected || (expected && !certain),
                "program {program}: found {found}\n{:#?}",
                w.kernel.body
            );
        }
    }
    assert!((750..2250).contains(&racy), "only a mix of programs tests anything, and {racy} have races");
}

#[test]
fn a_flag_passes_data_on_only_with_release_and_acquire() {
    for orderings in
        [[Relaxed, Relaxed], [Release, Relaxed], [Relaxed, Acquire], [Release, Acquire], [SeqCst, SeqCst]]
    {
        expect_report(
            &chain(12, true, orderings),
            12,
            !orderings.contains(&Relaxed),
            FaultKind::Race,
            "of `totals`",
        );
    }
}

/// Every thread writes a part, and the last block to finish reads all parts and resets the count.
fn last_block(barrier: bool, before: Option<Ordering>, update: Ordering, after: Option<Ordering>) -> Writer {
    const BLOCKS: u32 = 9;
    let mut w = Writer::new(64);
    let (parts, done) = (w.unwritten("parts", 64 * BLOCKS as usize), w.scratch("done", vec![0]));
    let last = w.kernel.new_var(Type::Bool, None);
    w.store(parts, w.global, u(1));
    if barrier {
        w.push(Op::Barrier(Level::Block));
    }
    w.when((w.thread, Eq, u(0)), |w| {
        before.into_iter().for_each(|ordering| w.push(Op::Fence(ordering)));
        let ticket = w.atomic(AtomicOp::Add, at(done, u(0)), u(1), update);
        after.into_iter().for_each(|ordering| w.push(Op::Fence(ordering)));
        let is_last = w.binary(Eq, ticket, u(BLOCKS - 1));
        w.push(Op::Set(last, is_last));
    });
    let is_last = w.define(Type::Bool, |temp| Op::Get(temp, last));
    let is_last = w.collective(Type::Bool, Collective::BlockAny, is_last);
    w.when((is_last, Eq, Value::TRUE), |w| {
        w.repeat(u(64 * BLOCKS), |w, i| _ = w.load(parts, i));
        w.when((w.thread, Eq, u(7)), |w| w.store(done, u(0), u(0)));
    });
    w
}

#[test]
fn a_release_after_a_barrier_publishes_the_whole_blocks_writes() {
    for (w, corrected) in [
        (last_block(true, None, AcqRel, None), true),
        (last_block(true, Some(Release), Relaxed, Some(Acquire)), true),
        (last_block(true, Some(SeqCst), Relaxed, None), true),
        (last_block(false, None, AcqRel, None), false),
        (last_block(true, Some(Release), Relaxed, None), false),
        (last_block(true, None, Relaxed, Some(SeqCst)), false),
    ] {
        expect_report(&w, 9, corrected, FaultKind::Race, "of `parts`");
    }
}

#[test]
fn never_written_data_is_reported_where_it_matters() {
    type Use = fn(&mut Writer, BufferId, Value);
    let uses: [(Use, &str); 3] = [
        (|w, out, x| w.store(out, w.thread, x), "reaches element 20 of the output"),
        (|w, _, x| w.when((x, Eq, u(7)), |_| {}), "decides a branch"),
        (
            |w, _, x| {
                let (table, index) = (w.scratch("table", vec![0; 4]), w.binary(And, x, u(3)));
                w.load(table, index);
            },
            "is used as an address",
        ),
    ];
    let makers: [fn(&mut Writer) -> BufferId; 3] = [
        |w| w.unwritten("xs", 32),
        |w| w.shared("xs", 0, 32),
        |w| w.allocate("xs", Space::Local { len: 32 }),
    ];
    for ((consume, what), make) in uses.into_iter().flat_map(|using| makers.map(|make| (using, make))) {
        for corrected in [false, true] {
            let mut w = Writer::new(32);
            let (xs, out) = (make(&mut w), w.output(32, false));
            w.when((w.thread, Lt, u(20)), |w| w.store(xs, w.thread, u(1)));
            let x = w.load(xs, w.thread);
            let (x, valid) =
                (w.binary(Add, x, u(1)), w.binary(Lt, w.thread, u(if corrected { 20 } else { 21 })));
            let x = w.expr(Type::U32, Expr::Select(valid, x, u(0)));
            consume(&mut w, out, x);
            let words = format!("element 20 of `xs` was never written, and what was read from it {what}");
            expect_report(&w, 1, corrected, FaultKind::Uninitialized, &words);
        }
    }
}

#[test]
fn never_written_bits_travel_through_memory_and_shuffles_until_masked() {
    for corrected in [false, true] {
        let mut w = Writer::new(32);
        let (xs, tile, out) = (w.unwritten("xs", 32), w.shared("tile", 0, 32), w.output(32, false));
        let x = w.load(xs, w.thread);
        let high = w.binary(Shl, x, u(16));
        w.store(tile, w.thread, high);
        let x = w.load(tile, w.thread);
        let x = w.collective(Type::U32, Collective::ShuffleDown(1), x);
        let x = w.binary(And, x, u(if corrected { 0xffff } else { 0x1ffff }));
        w.store(out, w.thread, x);
        expect_report(&w, 1, corrected, FaultKind::Uninitialized, "reaches element 0 of the output");
    }
}

#[test]
fn a_reallocated_buffer_is_uninitialised_again() {
    for writes in [1, 2] {
        let mut w = Writer::new(32);
        let out = w.output(32, false);
        w.repeat(u(2), |w, round| {
            let tile = w.shared("tile", 0, 32);
            w.when((round, Lt, u(writes)), |w| w.store(tile, w.thread, round));
            let x = w.load(tile, w.thread);
            w.store(out, w.thread, x);
        });
        expect_report(&w, 1, writes == 2, FaultKind::Uninitialized, "of `tile` was never written");
    }
}

#[test]
fn a_scatter_must_write_each_element_once() {
    let scatter = |len: usize, index: fn(u32) -> u32| {
        let mut w = Writer::new(32);
        let (indices, out) = (w.scratch("indices", (0..64).map(index).collect()), w.output(len, true));
        let index = w.load(indices, w.global);
        w.store(out, index, w.global);
        w
    };
    expect_report(&scatter(64, |i| i * 5 % 64), 2, true, FaultKind::Hole, "");
    expect_report(
        &scatter(66, |i| i + i / 40),
        2,
        false,
        FaultKind::Hole,
        "element 40 of the output; 2 of its 66",
    );
    expect_report(
        &scatter(63, |i| i % 63),
        2,
        false,
        FaultKind::Collision,
        "element 0 of the output is written twice",
    );
}

#[test]
fn a_panic_takes_precedence_over_a_sanitizer_report() {
    for limit in [60, 64] {
        let mut w = Writer::new(64);
        let (xs, out) = (w.scratch("xs", (0..64).collect()), w.output(64, true));
        let ok = w.binary(Lt, w.thread, u(limit));
        let from = at(xs, w.thread);
        let index = w.define(Type::U32, |to| Op::Load { to: smallvec![to], from, guard: ok });
        w.store(out, index, u(1));
        let detail = w.expr(Type::U64, Expr::Cast(w.thread, Type::U64));
        w.push(Op::Check { ok, site: SiteId(4), details: [detail, Value::u64(60)] });
        w.define(Type::Bool, Op::Faulted);
        let expected =
            if limit == 60 { FaultRecord { site: 5, details: [60, 60] } } else { FaultRecord::default() };
        for options in schedules(4) {
            assert_eq!(w.run_with(1, options).unwrap().record, expected);
        }
    }
}

#[test]
fn never_written_data_is_reported_only_if_no_panic_came_first() {
    for fails_first in [false, true] {
        let mut w = Writer::new(32);
        let xs = w.shared("xs", 0, 32);
        let check = |w: &mut Writer, ok, site| {
            w.push(Op::Check { ok, site: SiteId(site), details: [Value::u64(0); 2] })
        };
        check(&mut w, Value::int(Type::Bool, (!fails_first).into()), 0);
        let index = w.load(xs, w.thread);
        let ok = w.binary(Lt, index, u(32));
        check(&mut w, ok, 1);
        match w.run(1) {
            result if fails_first => assert_eq!(result.unwrap().record.site, 1),
            result => _ = fault(result, FaultKind::Uninitialized, "element 0 of `xs`"),
        }
    }
}
