//! Whole kernels, from `kernels.cu`.

use std::sync::LazyLock;

use pitchstone_simulator::FaultKind;

use super::*;
use crate::host::{fault, schedules};

static MODULE: LazyLock<Option<Module>> = LazyLock::new(|| compile("kernels", include_str!("kernels.cu")));

fn call(
    module: &Module,
    name: &str,
    grid: Grid,
    xs: &[u32],
    planted: u64,
    options: &LaunchOptions,
) -> Result<Vec<u32>> {
    let memory = Memory::new();
    let address = upload(&memory, xs);
    run(&memory, module, name, grid, &[address, planted], options)?;
    Ok(download(&memory, address, xs.len()))
}

/// Under every schedule, the kernel turns `xs` into `expected`, and each planted fault is reported.
#[track_caller]
fn check_with_planted_faults(
    name: &str,
    grid: Grid,
    xs: &[u32],
    expected: impl IntoIterator<Item = u32>,
    planted: &[(FaultKind, &str)],
) {
    let (Some(module), expected) = (&*MODULE, expected.into_iter().collect::<Vec<_>>()) else { return };
    for options in schedules(8) {
        let result = call(module, name, grid, xs, 0, &options).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(result[..expected.len()], expected);
        for (flag, &(kind, words)) in (1..).zip(planted) {
            fault(call(module, name, grid, xs, flag, &options), kind, words);
        }
    }
}

fn squares(len: u32) -> Vec<u32> {
    (0..len).map(|i| i * i % 41).collect()
}

#[test]
fn grids_and_blocks_have_three_dimensions() {
    let grid = Grid { blocks: [2, 3, 2], threads: [5, 3, 4], dynamic_shared_bytes: 0 };
    check_with_planted_faults("indices", grid, &[0; 720], (0..720).map(|i| i / 60 * 1000 + i % 60), &[]);
}

#[test]
fn collectives_follow_their_masks_and_widths() {
    let xs = squares(32 * 11);
    let result = |which: usize, lane: usize| {
        let (start, x) = (lane / 16 * 16, xs[lane]);
        let half = || xs[start..start + 16].iter().copied();
        let lanes = |range: std::ops::Range<usize>, keep: &dyn Fn(u32) -> bool| {
            range.map(|i| u32::from(keep(xs[i])) << i).sum()
        };
        let (all, none) = (half().all(|x| x < 37), half().all(|x| x >= 37));
        match which {
            0 => xs[lane / 8 * 8 + x as usize % 8],
            1 => xs[if lane % 16 < 3 { lane } else { lane - 3 }],
            2 => xs[if lane % 16 > 10 { lane } else { lane + 5 }],
            3 => xs[lane ^ 9],
            4 => lanes(start..start + 16, &|x| x % 2 == 1),
            5 => u32::from(all) + 2 * u32::from(half().any(|x| x == 4)) + 4 * u32::from(all || none),
            6 => lanes(0..32, &|other| other == x),
            7 => [0xffff + 1, 0][lane / 16],
            8 => half().sum(),
            9 => 20u32.wrapping_sub(*xs[..32].iter().max().unwrap()),
            _ => xs[..32].iter().filter(|&x| x % 2 == 1).count() as u32 + 100,
        }
    };
    check_with_planted_faults(
        "collectives",
        Grid::linear(1, 32),
        &xs,
        (0..32 * 11).map(|i| result(i / 32, i % 32)),
        &[],
    );
    check_with_planted_faults(
        "apart",
        Grid::linear(1, 32),
        &xs,
        (0..30).map(|i| xs[i ^ 1] + 100 * (i as u32 % 2)),
        &[],
    );
}

#[test]
fn atomics_work_in_both_spaces_but_only_global_ones_flush() {
    let Some(module) = &*MODULE else { return };
    let xor = (0..64).fold(0, |all, i| all ^ (i * i));
    for (shared, sum) in [(0, 0), (1, 64 * 1e-42f32.to_bits())] {
        for options in schedules(2) {
            let expected = [63 * 32, -58i32 as u32, 63, xor, 64 % 10, 10 - 64 % 10, 0xf_ffff, sum, 192, 77];
            assert_eq!(
                call(module, "atomics", Grid::linear(1, 64), &[0; 10], shared, &options).unwrap(),
                expected
            );
        }
    }
}

#[test]
fn calls_pass_structs_and_generic_pointers_and_variables_persist() {
    let Some(module) = &*MODULE else { return };
    let (memory, grid) = (Memory::new(), Grid { dynamic_shared_bytes: 128, ..Grid::linear(1, 32) });
    let xs = memory.allocate(128).unwrap();
    for _ in 0..2 {
        // `low` is -2, and the parts are 1, 2 and 3.
        run(&memory, module, "calls", grid, &[xs, 0x03_0201_fffe], &LaunchOptions::default()).unwrap();
    }
    let expected = (0..32usize).map(|t| {
        let mut parts = [1u32, 2, 3];
        parts[t % 3] += t as u32 % 5 + 1;
        parts[(t + 1) % 3] += if t % 2 == 1 { (t as u32 + 1) % 5 + 1 } else { [20, 30, 0][(t + 1) % 5 % 3] };
        (parts[0] + 256 * parts[1] + 65536 * parts[2]).wrapping_add_signed([2, -2][t % 2])
    });
    assert_eq!(download::<u32>(&memory, xs, 32), expected.collect::<Vec<_>>());
    let table =
        |memory: &Memory| download::<u32>(memory, module.variable(memory, "table").unwrap().address, 4);
    assert_eq!([table(&memory), table(&Memory::new())], [[12, 20, 30, 0], [10, 20, 30, 0]]);
}

#[test]
fn asynchronous_copies_arrive_through_an_mbarrier() {
    let xs = squares(256);
    let expected = (0..64).map(|i| xs[i] + xs[i + 64] + xs[i + 192]);
    check_with_planted_faults("copies", Grid::linear(1, 64), &xs, expected, &[(FaultKind::Race, "tile")]);
}

#[test]
fn a_barrier_can_be_for_some_warps() {
    check_with_planted_faults(
        "named_barrier",
        Grid::linear(1, 96),
        &[0; 32],
        (32..64).rev(),
        &[(FaultKind::Deadlock, "too few")],
    );
}

#[test]
fn blocks_start_in_order_and_pass_data_by_release_and_acquire() {
    let expected = (0..30).flat_map(|i| [1, i * (i + 1) / 2]);
    check_with_planted_faults(
        "chain",
        Grid::linear(30, 32),
        &[0; 60],
        expected,
        &[(FaultKind::Race, "global address"); 2],
    );
}

#[test]
fn the_last_block_idiom_needs_a_threadfence() {
    check_with_planted_faults(
        "last_block",
        Grid::linear(20, 32),
        &[0; 22],
        [0, 190],
        &[(FaultKind::Race, "global address")],
    );
}

#[test]
fn a_warp_sync_orders_only_its_members() {
    check_with_planted_faults(
        "half_warps",
        Grid::linear(1, 32),
        &[0; 32],
        (0..32).map(|i| i ^ 15),
        &[(FaultKind::Race, "tile")],
    );
}

#[test]
fn a_branch_on_never_written_data_is_reported() {
    let expected = (0..32).map(|i| u32::from(i < 20 && i % 2 == 1));
    check_with_planted_faults(
        "never_written",
        Grid::linear(1, 32),
        &[0; 32],
        expected,
        &[(FaultKind::Uninitialized, "byte 80 of `tile`")],
    );
}

#[test]
fn illegal_operations_fault() {
    let planted = [
        (FaultKind::StrayAccess, "past the block's 128 bytes"),
        (FaultKind::StrayAccess, "byte 128 of an allocation of 128"),
        (FaultKind::StrayAccess, "past the thread's 16 bytes"),
        (FaultKind::Misaligned, "4 past a multiple of 8"),
        (FaultKind::Trap, "`trap`"),
        (FaultKind::Deadlock, "no running thread"),
        (FaultKind::DivergentBarrier, "lane 1 is not in its own member mask"),
        (FaultKind::DivergentBarrier, "different places"),
    ];
    check_with_planted_faults("planted_faults", Grid::linear(1, 32), &[0; 32], [0; 32], &planted);
}

#[test]
fn printf_formats_as_c_does() {
    let Some(module) = &*MODULE else { return };
    let profile =
        run(&Memory::new(), module, "prints", Grid::linear(1, 32), &[0, 0], &LaunchOptions::default());
    let line = |i: u32| format!("{i}:    -7|ff  |00{}.5|1e-05|1.234500e+03|{}|ok 100%\n", 2 + i, u64::MAX);
    assert_eq!(profile.unwrap().printed, line(0) + &line(1));
}

#[test]
fn a_report_gives_the_rust_lines() {
    let (Some(module), xs) = (&*MODULE, squares(128)) else { return };
    check_with_planted_faults(
        "reverse",
        Grid::linear(2, 64),
        &xs,
        (0..128).map(|i| xs[i ^ 63]),
        &[(FaultKind::Race, "tile")],
    );
    let fault = fault(
        call(module, "reverse", Grid::linear(2, 64), &xs, 1, &LaunchOptions::default()),
        FaultKind::Race,
        "",
    );
    let lines: Vec<String> =
        fault.sides.iter().map(|side| side.source.as_ref().unwrap().to_string()).collect();
    assert_eq!(lines, ["src/reverse.rs:104", "src/reverse.rs:102"]);
}
