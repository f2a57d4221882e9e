//! Pins properties of the generated code that speed depends on, such as the counts of checks and barriers.

use pitchstone::prelude::*;
use pitchstone_codegen::Program;
use pitchstone_codegen::ir::{self, Level, Op};
use pitchstone_codegen::toolchain::{Arch, nvcc_for_test};

use super::cuda;
use crate::sass::loop_around;

#[kernel]
fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| a * x + y).push()
}

fn count(program: &Program, test: impl Fn(&Op) -> bool) -> usize {
    let mut found = 0;
    ir::walk(program.kernel.usual_body(), &mut |stmt| found += usize::from(test(&stmt.op)));
    found
}

#[test]
fn plain_saxpy_is_on_the_tuned_path() {
    let program = Capture::new(saxpy).program().unwrap();
    assert_eq!((count(&program, |op| matches!(op, Op::Check { .. })), program.plan.checks()), (0, 1));
    let Some(nvcc) = nvcc_for_test() else { return };
    let compiled = nvcc.compile_program(&program, Arch::SM_90).unwrap();
    let resources = compiled.resources(&program.kernel.name).unwrap();
    assert_eq!((resources.spill_store_bytes, resources.spill_load_bytes), (0, 0));
    assert!(resources.registers <= 32, "{resources:?} would not fill a multiprocessor");

    let sass = nvcc.disassemble(&compiled).unwrap();
    let main_loop = loop_around(&sass, "LDG.E.128");
    let in_loop = |what: &str| main_loop.iter().filter(|text| text.contains(what)).count();
    assert!(in_loop("LDG.E.128") >= 4 && in_loop("LDG.E.128") == in_loop("LDG"), "{sass}");
    assert!(in_loop("STG.E.128") >= 2 && in_loop("STG.E.128") == in_loop("STG"), "{sass}");
    // One 64-bit comparison ends the loop. No access is predicated, and no multiply-add is fused.
    assert_eq!((in_loop("ISETP"), in_loop("BRA"), in_loop("@"), in_loop("FFMA")), (2, 1, 1, 0), "{sass}");
}

#[test]
fn rows_of_any_width_are_stored_16_bytes_at_a_time_where_they_are_aligned() {
    let Some(nvcc) = nvcc_for_test() else { return };
    let spread = kernel_fn!(|xs: Pull<f32>, pitch: usize, out: Mutable<f32>| {
        xs.split_up(1024)
            .enumerate()
            .for_each_block(|(row, xs)| xs.enumerate().for_each(|(col, x)| out[row * pitch + col] = x))
    });
    let program = Capture::new(spread).program().unwrap();
    let ptx = nvcc.compile_program(&program, Arch::SM_90).unwrap().ptx;
    assert_eq!(ptx.matches("st.global.v4.f32").count(), 1, "{ptx}");
}

#[test]
fn a_misaligned_slice_gives_the_same_values() {
    let (cuda, len) = (cuda(), 5000);
    let (saxpy, x, y) =
        (cuda.capture(256, saxpy).unwrap(), random_vec::<f32>(len + 3), random_vec::<f32>(len + 3));
    let (xs, ys) = (cuda.copy_in(&x).unwrap(), cuda.copy_in(&y).unwrap());
    for [i, j, k] in [[0, 0, 0], [1, 0, 0], [0, 2, 0], [0, 0, 3], [1, 1, 1]] {
        let mut out = cuda.vector::<f32>(len + 3).unwrap();
        let (xs, ys) = (xs.slice(i..i + len).unwrap(), ys.slice(j..j + len).unwrap());
        saxpy.launch((2.5, &xs, &ys), &mut out.slice_mut(k..k + len).unwrap()).unwrap();
        let expected = (0..len + 3)
            .map(|n| if (k..k + len).contains(&n) { 2.5 * x[n - k + i] + y[n - k + j] } else { 0.0 });
        assert_eq!(out.copy_out().unwrap(), expected.collect::<Vec<_>>());
    }
}

#[test]
fn an_index_that_only_looks_like_a_cell_keeps_its_check() {
    let cuda = cuda();
    let read = kernel_fn!(|xs: Pull<u32>, rows: usize, cols: usize, cells: Pull<(usize, usize)>| {
        let matrix = xs.reshape(rows, cols);
        // Each coordinate is tested against the other one's bound.
        cells.map(|(row, col)| if row < cols && col < matrix.len() { xs[row * cols + col] } else { 0 }).push()
    });
    let (read, xs) = (cuda.capture(32, read).unwrap(), cuda.copy_in(&[1, 2, 3, 4, 5, 6]).unwrap());
    let at = |cell| read.call((&xs, 2, 3, &cuda.copy_in(&[cell]).unwrap())).unwrap().copy_out();
    assert_eq!(at((1, 1)).unwrap(), [5]);
    assert!(at((2, 0)).unwrap_err().to_string().contains("the len is 6 but the index is 6"));
}

#[test]
fn checks_that_share_a_branch_report_the_first_failure() {
    let cuda = cuda();
    let spread = kernel_fn!(|to: Pull<[u32; 3]>, out: Mutable<u32>| to.for_each(|[a, b, c]| {
        (out[a as usize], out[b as usize], out[c as usize]) = (1, 2, 3);
    }));
    let (spread, mut out) = (cuda.capture(32, spread).unwrap(), cuda.vector::<u32>(3).unwrap());
    spread.exec((&cuda.copy_in(&[[2, 0, 1]]).unwrap(), &mut out)).unwrap();
    assert_eq!(out.copy_out().unwrap(), [2, 3, 1]);
    spread.exec((&cuda.copy_in(&[[0, 2, 7]]).unwrap(), &mut out.slice_mut(..2).unwrap())).unwrap();
    assert!(cuda.sync().unwrap_err().to_string().contains("the len is 2 but the index is 2"));
}

/// Defines tests that pin a kernel's counts, in the form `((checks in the kernel, checks at launch), (block
/// barriers, warp barriers), bytes of shared memory)`.
macro_rules! pinned {
    ($($name:ident $expected:expr => $kernel:expr;)*) => {$(
        #[test]
        fn $name() {
            let program = Capture::new($kernel).threads(128).program().unwrap();
            let barriers = |level| count(&program, |op| matches!(*op, Op::Barrier(found) if found == level));
            let checks = (count(&program, |op| matches!(op, Op::Check { .. })), program.plan.checks());
            let got = (checks, (barriers(Level::Block), barriers(Level::Warp)), program.kernel.shared_bytes);
            assert_eq!(got, $expected, "{}", program.source);
        }
    )*};
}

pinned! {
    a_guarded_index_needs_no_check ((0, 0), (0, 0), 0) =>
        kernel_fn!(|xs: Pull<u32>| Pull::from_fn(xs.len(), |i| if i > 0 && i + 1 < xs.len() { xs[i - 1] + xs[i + 1] } else { xs[i] }).push());
    an_index_that_every_item_uses_is_checked_at_the_launch ((0, 2), (0, 0), 0) =>
        kernel_fn!(|xs: Pull<u32>, n: usize, d: u32| Pull::from_fn(n.min(1 << 40), |i| xs[2 * i + 1] / d).push());
    an_index_under_a_condition_on_data_stays_in_the_kernel ((1, 0), (0, 0), 0) =>
        kernel_fn!(|xs: Pull<u32>| xs.per_block(|x| if x > 0 { xs[x as usize] } else { 0 }));
    // A launch with a shorter array runs the general version of the kernel, which keeps the check.
    a_constant_index_under_a_condition_refuses_no_launch ((0, 0), (0, 0), 0) =>
        kernel_fn!(|xs: Pull<u32>| xs.per_block(|x| if x > 0 { xs[7] } else { 0 }));
    a_cell_of_a_matrix_needs_no_check ((0, 2), (0, 0), 0) =>
        kernel_fn!(|xs: Pull<u32>, rows: usize, cols: usize| xs.reshape(rows, cols).enumerate().for_each_block(|(row, cells)| {
            Pull::indices(cells.len()).for_each(|col| _ = xs[row * cols + col] + xs[col * rows + row]) }));
    an_array_that_no_thread_shares_stays_in_registers ((0, 0), (0, 0), 0) =>
        kernel_fn!(|xs: Pull<u32>| xs.chunks(1024).per_block(|c| c.resize(1024, 0).compute().map(|x| x * x).compute()));
    an_exchange_needs_a_barrier_and_so_does_the_next_item ((0, 0), (2, 0), 1024) =>
        kernel_fn!(|xs: Pull<u32>| xs.chunks(256).per_block(|c| c.resize(256, 0).compute().rev()));
    a_warp_needs_no_block_barrier ((0, 0), (0, 2), 1024) =>
        kernel_fn!(|xs: Pull<u32>| xs.chunks(64).per_warp(|c| c.resize(64, 0).compute().rev()));
    // The version for misaligned launches needs the most padding: one word after each row.
    a_transposed_tile_is_padded ((0, 0), (2, 0), 4096 + 32 * 4) =>
        kernel_fn!(|xs: Pull<u32>| xs.chunks(1024).per_block(|c| c.resize(1024, 0).split_up(32).compute().transpose().flatten()));
    // The barriers publish the tile's ticket, the warps' totals and the look-back's result.
    a_scan_of_the_whole_grid_has_three_barriers ((0, 0), (3, 0), 16 + 128 + 16) =>
        kernel_fn!(|xs: Pull<u32>| xs.grid_scan(0, |a, b| a + b));
    a_scan_shares_only_its_totals ((0, 0), (2, 0), 64) =>
        kernel_fn!(|xs: Pull<u32>| xs.chunks(2048).per_block(|c| c.resize(2048, 0).scan(0, |a, b| a + b)));
}
