//! Correct kernels, whose results are compared with plain Rust.

use std::collections::HashSet;

use pitchstone_codegen::ir::Binary::*;
use pitchstone_simulator::{AddressMode, Filter, Format, Image, Texture};

use super::*;
use crate::host::schedules;

#[test]
fn lanes_leave_a_loop_at_different_times() {
    let mut w = Writer::new(96);
    let out = w.output(192, false);
    let (x, steps) = (w.kernel.new_var(Type::U32, None), w.kernel.new_var(Type::U32, None));
    let start = w.binary(Add, w.global, u(2));
    w.push(Op::Set(x, start));
    w.until(|w| {
        let now = w.define(Type::U32, |temp| Op::Get(temp, x));
        let (low, half, triple) =
            (w.binary(And, now, u(1)), w.binary(Shr, now, u(1)), w.binary(Mul, now, u(3)));
        let (cond, up) = (w.binary(Eq, low, u(0)), w.binary(Add, triple, u(1)));
        let (then, otherwise) =
            (w.nested(|w| w.push(Op::Set(x, half))), w.nested(|w| w.push(Op::Set(x, up))));
        w.push(Op::If { cond, then, otherwise });
        let count = w.define(Type::U32, |temp| Op::Get(temp, steps));
        let count = w.binary(Add, count, u(1));
        w.push(Op::Set(steps, count));
        (w.define(Type::U32, |temp| Op::Get(temp, x)), Eq, u(1))
    });
    let count = w.define(Type::U32, |temp| Op::Get(temp, steps));
    w.store(out, w.global, count);

    let collatz =
        |x: u32| std::iter::successors(Some(x), |x| Some(if x % 2 == 0 { x / 2 } else { 3 * x + 1 }));
    let expected: Vec<u32> = (2..194).map(|x| collatz(x).position(|x| x == 1).unwrap() as u32).collect();
    for options in schedules(3) {
        assert_eq!(w.run_with(2, options).unwrap().arrays[0], expected);
    }
}

#[test]
fn every_binary_operation_agrees_with_the_ir_evaluator() {
    use Type::*;
    let edges =
        [0, 1, 31, 32, 0x7f, 0x80, 0xffff, 0x3fc0_0000, 0x8000_0000, 0x7fc0_0000, 0x4004 << 48, 1 << 63, !0];
    for ty in [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F32, F64] {
        let mut w = Writer::new(32);
        let (out, mut expected) = (w.unwritten("results", 1 << 13), Vec::new());
        w.when((w.thread, Eq, u(0)), |w| {
            let ops = [Add, Sub, Mul, MulHigh, Div, Rem, And, Or, Xor, Shl, Shr, Min, Max, Eq, Ne, Lt, Le];
            for op in ops.into_iter().filter(|op| op.accepts(ty)) {
                for (a, b) in edges.into_iter().flat_map(|a| edges.map(|b| (a, b))) {
                    let (a, b) =
                        (Scalar::new(ty, a), Scalar::new(if matches!(op, Shl | Shr) { U32 } else { ty }, b));
                    let result = w.binary(op, Value::Const(a), Value::Const(b));
                    let index = u(2 * expected.len() as u32);
                    w.store(out, index, result);
                    expected.push((op, a, b, op.eval(a, b)));
                }
            }
        });
        let words = w.run(1).unwrap().arrays.remove(0);
        for (&(op, a, b, expected), pair) in expected.iter().zip(words.chunks(2)) {
            let got = Scalar::new(expected.ty(), u64::from(pair[0]) | u64::from(pair[1]) << 32);
            // `min` and `max` may give either zero, and any operation any NaN.
            let alike = got.ty().is_float()
                && (got.float().is_nan() && expected.float().is_nan()
                    || matches!(op, Min | Max) && got.float() == expected.float());
            assert!(got == expected || alike, "{op:?} of {a:?} and {b:?} gave {got:?}");
        }
    }
}

#[test]
fn casts_and_other_operations_agree_with_the_ir_evaluator() {
    use Type::*;
    let ints = [U8, I8, U16, I16, U32, I32, U64, I64];
    let mut cases = Vec::new();
    for (ty, bits) in
        ints.into_iter().flat_map(|ty| [5, 0x80, 0x8123, 0xdead_beef, !6].map(|bits| (ty, bits)))
    {
        let a = Scalar::new(ty, bits);
        cases.extend(ints.into_iter().chain([F32]).map(|to| (Expr::Cast(Value::Const(a), to), cast(a, to))));
        cases.extend(
            [Unary::Not, Unary::Neg, Unary::CountOnes]
                .map(|op| (Expr::Unary(op, Value::Const(a)), op.eval(a))),
        );
    }
    for [a, b, c] in [[0.1f32, 10.0, -1.0].map(Scalar::from), [0.1f64, 10.0, -1.0].map(Scalar::from)] {
        cases.push((Expr::MulAdd(Value::Const(a), Value::Const(b), Value::Const(c)), mul_add(a, b, c)));
    }
    for (expr, expected) in cases {
        let mut w = Writer::new(32);
        let out = w.output(32, false);
        let got = w.expr(expected.ty(), expr);
        let same = w.binary(Eq, got, Value::Const(expected));
        let same = w.expr(U32, Expr::Cast(same, U32));
        w.store(out, w.thread, same);
        assert_eq!(w.run(1).unwrap().arrays[0], [1; 32], "{expr:?}");
    }
}

#[test]
fn collectives_exchange_within_a_warp() {
    type Case = (fn(Value) -> Collective, fn(&[u32], usize) -> u32);
    fn lanes(warp: &[u32], keep: impl Fn(u32) -> bool) -> u32 {
        (0..32).map(|lane| u32::from(keep(warp[lane])) << lane).sum()
    }
    let data: Vec<u32> = (0..64).map(|i| i * i % 41).collect();
    let cases: [Case; 7] = [
        (Collective::Shuffle, |warp, lane| warp[warp[lane] as usize % 32]),
        (|_| Collective::ShuffleDown(5), |warp, lane| *warp.get(lane + 5).unwrap_or(&warp[lane])),
        (|_| Collective::ShuffleUp(3), |warp, lane| warp[lane.checked_sub(3).unwrap_or(lane)]),
        (|_| Collective::ShuffleDown(33), |warp, lane| warp[lane]),
        (|_| Collective::ShuffleXor(5), |warp, lane| warp[lane ^ 5]),
        (|_| Collective::MatchAny, |warp, lane| lanes(warp, |x| x == warp[lane])),
        (|_| Collective::Ballot, |warp, _| lanes(warp, |x| x < 20)),
    ];
    for (op, expected) in cases {
        let mut w = Writer::new(64);
        let xs = w.scratch("xs", data.clone());
        let x = w.load(xs, w.thread);
        let operand = if op(x) == Collective::Ballot { w.binary(Lt, x, u(20)) } else { x };
        let result = w.collective(Type::U32, op(x), operand);
        w.store(xs, w.thread, result);
        let expected: Vec<u32> = (0..64).map(|i| expected(&data[i / 32 * 32..][..32], i % 32)).collect();
        assert_eq!(w.run(1).unwrap().arrays[0], expected, "{:?}", op(x));
    }
}

#[test]
fn block_any_reduces_a_predicate_over_the_block() {
    let mut w = Writer::new(128);
    let out = w.output(384, false);
    let mine = w.binary(Eq, w.global, u(200));
    let any = w.collective(Type::Bool, Collective::BlockAny, mine);
    let any = w.expr(Type::U32, Expr::Cast(any, Type::U32));
    w.store(out, w.global, any);
    assert_eq!(w.run(3).unwrap().arrays[0], (0..384).map(|i| u32::from(i / 128 == 1)).collect::<Vec<_>>());
}

#[test]
fn vectors_pass_through_local_and_dynamic_shared_memory() {
    let mut w = Writer::new(32);
    let xs = w.scratch("xs", (0..128).collect());
    let (own, big) = (w.allocate("own", Space::Local { len: 4 }), w.shared("big", 100_000, 128));
    let index = w.binary(Mul, w.thread, u(4));
    let to: Vec<Temp> = (0..4).map(|_| w.kernel.new_temp(Type::U32, None)).collect();
    let guard = w.binary(Lt, w.thread, u(30));
    w.push(Op::Load { to: to[..].into(), from: at(xs, index), guard });
    w.push(Op::Store {
        to: at(own, u(0)),
        values: to.iter().map(|&t| t.into()).collect(),
        guard: Value::TRUE,
    });
    w.repeat(u(4), |w, i| {
        let (from, to) = (w.binary(Sub, u(3), i), w.binary(Add, index, i));
        let x = w.load(own, from);
        w.store(big, to, x);
        let x = w.load(big, to);
        w.store(xs, to, x);
    });
    assert_eq!(
        w.run(1).unwrap().arrays[0],
        (0..128).map(|i| if i < 120 { i ^ 3 } else { 0 }).collect::<Vec<_>>()
    );
}

#[test]
fn a_chained_scan_with_tickets_finishes_under_every_schedule() {
    let w = chain(40, true, [Ordering::Release, Ordering::Acquire]);
    for options in schedules(40) {
        assert_eq!(
            w.run_with(40, options).unwrap().arrays[2],
            (0..40).map(|i| i * (i + 1) / 2).collect::<Vec<_>>()
        );
    }
}

#[test]
fn lanes_of_one_warp_can_contend_for_a_lock() {
    let mut w = Writer::new(64);
    let (lock, count) = (w.scratch("lock", vec![0]), w.scratch("count", vec![0]));
    w.until(|w| {
        (w.atomic(AtomicOp::CompareExchange(u(0)), at(lock, u(0)), u(1), Ordering::Acquire), Eq, u(0))
    });
    let before = w.load(count, u(0));
    let after = w.binary(Add, before, u(1));
    w.store(count, u(0), after);
    w.atomic(AtomicOp::Store, at(lock, u(0)), u(0), Ordering::Release);
    for options in schedules(3) {
        assert_eq!(w.run_with(3, options).unwrap().arrays[1], [192]);
    }
}

#[test]
fn a_seed_fixes_the_schedule_and_seeds_differ() {
    let mut w = Writer::new(64);
    let (next, order) = (w.scratch("next", vec![0]), w.output(640, true));
    let ticket = w.atomic(AtomicOp::Add, at(next, u(0)), u(1), Ordering::Relaxed);
    w.store(order, ticket, w.global);
    let orders =
        || schedules(10).map(|options| w.run_with(10, options).unwrap().arrays.remove(1)).collect::<Vec<_>>();
    assert_eq!(orders(), orders());
    assert_eq!(orders()[0], (0..640).collect::<Vec<_>>());
    assert_eq!(orders().into_iter().collect::<HashSet<_>>().len(), 11);
}

#[test]
fn a_kernel_writes_a_surface_that_the_next_samples() {
    let memory = Memory::new();
    let address = memory.allocate(4 * 64).unwrap();
    let image = Image { address, format: Format::F32, channels: 1, width: 8, height: 4, pitch: 64 };
    let (address_modes, filter) = ([AddressMode::Clamp; 2], Filter::Linear);
    let texture = Texture {
        image,
        address_modes,
        filter,
        normalized_coordinates: false,
        read_as_integer: false,
        border: [0.0; 4],
    };
    let surface = Value::u64(memory.create_surface(image).unwrap());
    let texture = Value::u64(memory.create_texture(texture).unwrap());
    let coordinates = |w: &mut Writer| [w.binary(And, w.thread, u(7)), w.binary(Shr, w.thread, u(3))];
    let float = |w: &mut Writer, x| w.expr(Type::F32, Expr::Cast(x, Type::F32));

    let mut w = Writer::new(32);
    let ([x, y], thread) = (coordinates(&mut w), w.thread);
    let values = smallvec![float(&mut w, thread)];
    w.push(Op::StoreTexel { surface, x, y: Some(y), values, guard: Value::TRUE });
    w.run_on(&memory, 1, LaunchOptions::default()).unwrap();

    // A texel's corner lies midway between its centre and those of its neighbours above and to the left.
    let mut w = Writer::new(32);
    let out = w.output(32, false);
    let [x, y] = coordinates(&mut w).map(|x| float(&mut w, x));
    let sample = w.define(Type::F32, |to| Op::Sample { to: smallvec![to], texture, x, y: Some(y) });
    w.store(out, w.thread, sample);
    let midway = |i: u32| (i as f32 - 0.5).max(0.0);
    let expected: Vec<u32> = (0..32).map(|i| (midway(i % 8) + 8.0 * midway(i / 8)).to_bits()).collect();
    assert_eq!(w.run_on(&memory, 1, LaunchOptions::default()).unwrap().arrays[0], expected);
}

#[test]
fn counters_follow_the_pattern_of_access() {
    // The stride of both accesses, and then the sectors and wavefronts that one warp needs.
    for (stride, sectors, wavefronts) in
        [(0, 1, 1), (1, 4, 1), (2, 8, 2), (8, 32, 8), (32, 32, 32), (33, 32, 1)]
    {
        let mut w = Writer::new(32);
        let (xs, tile) = (w.scratch("xs", vec![0; 2048]), w.shared("tile", 0, 2048));
        let index = w.binary(Mul, w.thread, u(stride));
        let line = line!() + 1;
        w.load(xs, index);
        w.load(tile, index);
        w.push(Op::Barrier(Level::Block));
        let Profile { total, lines, .. } =
            w.run_with(3, LaunchOptions { count: true, ..Default::default() }).unwrap().profile;
        assert_eq!((total.load_sectors, total.unique_load_sectors), (3 * sectors, sectors));
        assert_eq!((total.wavefronts, total.conflict_free_wavefronts), (3 * wavefronts, 3));
        assert_eq!((total.instructions, total.thread_instructions, total.barriers), (3 * 6, 3 * 6 * 32, 3));
        let of_line =
            |line: u32| lines.iter().find(|(at, _)| at.line == line && *at.file == *file!()).unwrap().1;
        assert_eq!((of_line(line).load_sectors, of_line(line).wavefronts), (3 * sectors, 0));
        assert_eq!((of_line(line + 1).load_sectors, of_line(line + 1).wavefronts), (0, 3 * wavefronts));
    }
}
