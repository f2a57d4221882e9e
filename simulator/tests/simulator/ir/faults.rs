//! Faults that the machine reports even with the sanitizer off.

use pitchstone_codegen::ir::Binary::*;
use pitchstone_simulator::{Error, FaultKind};

use super::*;
use crate::host::{fault, schedules};

fn unchecked() -> LaunchOptions {
    LaunchOptions { sanitize: false, ..LaunchOptions::default() }
}

/// An array of 40 in each space, with a neighbour after it.
fn arrays() -> [(Writer, BufferId); 3] {
    let makers: [fn(&mut Writer, u32) -> BufferId; 3] = [
        |w, _| w.unwritten("xs", 40),
        |w, nth| w.shared("xs", 160 * nth, 40),
        |w, _| w.allocate("xs", Space::Local { len: 40 }),
    ];
    makers.map(|make| {
        let mut w = Writer::new(64);
        let [xs, _] = [0, 1].map(|nth| make(&mut w, nth));
        (w, xs)
    })
}

#[test]
fn an_access_past_its_buffer_faults_in_every_space() {
    for (mut w, xs) in arrays() {
        w.when((w.thread, Lt, u(40)), |w| w.store(xs, w.thread, u(1)));
        w.run(1).unwrap();
        let line = line!() + 1;
        w.store(xs, w.thread, u(1));
        let fault = fault(w.run_with(1, unchecked()), FaultKind::StrayAccess, "element 40 of `xs`");
        assert_eq!(fault.sides[0].thread, 40);
        assert!(
            fault.to_string().contains(&format!("{}:{line}\n    | w.store(xs, w.thread, u(1));", file!()))
        );
    }
}

#[test]
fn a_misaligned_vector_faults_in_every_space() {
    for (mut w, xs) in arrays() {
        w.push(Op::Store { to: at(xs, u(2)), values: smallvec![u(0); 2], guard: Value::TRUE });
        w.run_with(1, unchecked()).unwrap();
        w.push(Op::Store { to: at(xs, u(2)), values: smallvec![u(0); 4], guard: Value::TRUE });
        fault(w.run_with(1, unchecked()), FaultKind::Misaligned, "element 2 of `xs`");
    }
}

#[test]
fn a_barrier_or_collective_that_some_threads_miss_faults() {
    let block: fn(&mut Writer) = |w| w.push(Op::Barrier(Level::Block));
    let warp: fn(&mut Writer) = |w| w.push(Op::Barrier(Level::Warp));
    let ballot: fn(&mut Writer) = |w| _ = w.collective(Type::U32, Collective::Ballot, Value::TRUE);
    for (meet, split, diverges) in [
        (block, 32, true),
        (block, 40, true),
        (block, 64, false),
        (warp, 32, false),
        (warp, 5, true),
        (ballot, 63, true),
    ] {
        for elsewhere in [false, true] {
            let mut w = Writer::new(64);
            w.when((w.thread, Lt, u(split)), meet);
            if elsewhere {
                w.when((u(split), Le, w.thread), meet);
            }
            for options in schedules(2) {
                match (diverges, elsewhere, w.run_with(1, options)) {
                    (false, _, result) => _ = result.unwrap(),
                    (_, false, result) => _ = fault(result, FaultKind::DivergentBarrier, "has ended"),
                    (_, true, result) => _ = fault(result, FaultKind::DivergentBarrier, "different places"),
                }
            }
        }
    }
}

#[test]
fn a_chain_by_block_index_deadlocks_when_blocks_start_out_of_order() {
    let w = chain(40, false, [Ordering::Release, Ordering::Acquire]);
    w.run(40).unwrap();
    let result = w.run_with(40, LaunchOptions { seed: Some(1), ..unchecked() });
    let fault = fault(result, FaultKind::Deadlock, "earlier ticket");
    assert!(fault.to_string().ends_with("schedule seed: 1"));
}

#[test]
fn a_loop_that_changes_nothing_is_caught_long_before_the_budget() {
    let mut w = Writer::new(64);
    w.until(|w| (w.thread, Ne, u(37)));
    let options = LaunchOptions { budget: 1 << 20, ..unchecked() };
    assert_eq!(fault(w.run_with(1, options), FaultKind::EndlessLoop, "changes nothing").sides[0].thread, 37);
}

#[test]
fn the_budget_is_for_each_block() {
    let mut w = Writer::new(32);
    w.repeat(u(1000), |_, _| {});
    w.run_with(50, LaunchOptions { budget: 5000, ..unchecked() }).unwrap();
    fault(
        w.run_with(1, LaunchOptions { budget: 1000, ..unchecked() }),
        FaultKind::EndlessLoop,
        "budget of 1000",
    );
}

#[test]
fn a_wrong_launch_is_refused() {
    let (memory, function) = (Memory::new(), Function::from_ir(&Writer::new(64).kernel).unwrap());
    let run = |grid, params: &[u8]| launch(&memory, &function, grid, params, &LaunchOptions::default());
    run(Grid::linear(1, 64), &[0; 8]).unwrap();
    let greedy = Grid { dynamic_shared_bytes: 228 << 10, ..Grid::linear(1, 64) };
    for grid in
        [Grid::linear(0, 64), Grid::linear(1 << 31, 64), Grid::linear(1, 32), Grid::linear(1, 2048), greedy]
    {
        assert!(matches!(run(grid, &[0; 8]), Err(Error::InvalidLaunch(_))), "{grid:?}");
    }
    assert!(matches!(run(Grid::linear(1, 64), &[0; 4]), Err(Error::InvalidLaunch(_))));
}

#[test]
fn ir_that_is_not_lowered_or_well_typed_is_refused() {
    let refusal = |w: Writer| Function::from_ir(&w.kernel).unwrap_err().to_string();
    let mut w = Writer::new(32);
    let index = w.kernel.new_temp(Type::U64, None);
    w.push(Op::Lanes { index, body: Vec::new() });
    assert!(refusal(w).contains(&format!("{}:{}: it still has levels", file!(), line!() - 1)));
    let mut w = Writer::new(32);
    w.binary(Pow, u(1), u(2));
    assert!(refusal(w).contains("ill-typed"));
}
