//! Runs each pass on a small kernel. A test counts the lines that the pass must change, and keeps the IR
//! before and after it as a snapshot.
//!
//! `INSTA_UPDATE=always cargo test --test passes` rewrites the snapshots. Read their diff before you commit
//! it.

mod walkthrough;

use pitchstone::prelude::*;
use pitchstone::tile::Tile;
use pitchstone_codegen::{Options, lower, pass_names};
use pitchstone_dsl::KernelFn;

/// Returns the IR before and after `pass`, in the fastest version of the kernel.
fn around<A>(pass: &str, kernel: impl KernelFn<A>) -> [String; 2] {
    let options = Options { dump: pass_names().collect(), ..Options::default() };
    let dumps = lower(kernel.record(64).unwrap(), &options).unwrap().dumps;
    let dumps: Vec<&str> = dumps.split("// after ").skip(1).collect();
    let at = dumps.iter().position(|dump| dump.starts_with(&format!("{pass},"))).expect("the pass ran");
    [at - 1, at].map(|at| dumps[at].split_once('\n').unwrap().1.to_owned())
}

/// Defines a test for each `pass test_name: "text" before => after, ..; kernel;`. `before` and `after` are
/// the numbers of lines of IR that must contain `text` before and after the pass.
macro_rules! cases {
    ($($pass:ident $test:ident: $($text:literal $before:literal => $after:literal),+; $kernel:expr;)*) => {
        const TESTED: &[&str] = &[$(stringify!($pass)),*];

        $(
            #[test]
            fn $test() {
                let ir = around(stringify!($pass), $kernel);
                let both = format!("{}\nbecomes\n\n{}", ir[0], ir[1]);
                $(
                    let counts = ir.each_ref().map(|ir| ir.lines().filter(|line| !line.starts_with("//") && line.contains($text)).count());
                    assert_eq!(counts, [$before, $after], "lines with {:?} in\n{both}", $text);
                )+
                insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
                    insta::assert_snapshot!(both);
                });
            }
        )*
    };
}

#[kernel]
fn first_of_each(rows: Pull<Pull<u32>>) -> u32 {
    let mut total = 0;
    #[pipeline(3)]
    for row in rows {
        total += row.compute()[0];
    }
    total
}

cases! {
    simplify simplify_drops_a_repeated_load: "load " 2 => 1;
        kernel_fn!(|xs: Pull<u32>| xs.zip_with(xs, |a, b| a * b).push());

    shortcuts shortcuts_remove_the_flag_of_an_early_none: "bool = $" 1 => 0;
        kernel_fn!(|xs: Pull<u32>, out: Mutable<u32>| xs.for_each(|x| {
            let halved = |x: u32| Some(x.checked_sub(7)? / 2).filter(|&half| half > 9);
            if let Some(half) = halved(x) {
                out.atomic_add(0, half);
            }
        }));

    variables variables_hold_an_index_and_a_flag_in_32_bits: "u64 = $" 4 => 2, "bool = $" 2 => 0;
        kernel_fn!(|xs: Pull<u32>| xs.chunks(1000).per_thread(|row| {
            let mut last = None;
            for (i, x) in row.enumerate() {
                last = if x > 9 { Some(i) } else { last };
            }
            last
        }));

    prove prove_removes_a_guarded_check: "check " 1 => 0;
        kernel_fn!(|xs: Pull<u32>| Pull::from_fn(xs.len(), |i| if i > 0 { xs[i - 1] } else { 0 }).push());

    prove prove_keeps_a_check_on_data: "check " 1 => 1;
        kernel_fn!(|xs: Pull<u32>| xs.map(|x| xs[x as usize]).push());

    unroll unroll_copies_a_short_loop: "for " 1 => 0, "load " 1 => 3;
        kernel_fn!(|xs: Pull<u32>| xs.windows(3).per_thread(|window| {
            let mut sum = 0;
            for i in 0..3 {
                sum += window[i];
            }
            sum
        }));

    unroll unroll_makes_the_stage_of_a_buffer_known: "rem " 2 => 1, "break " 0 => 1;
        kernel_fn!(|out: Mutable<u32>, steps: usize| Pull::indices(1).for_each_block(|_| {
            let stages = Mutable::filled(128, 1u32);
            for k in 0..steps {
                Pull::indices(64).for_each(|i| stages[(k + 1) % 2 * 64 + i] = stages[k % 2 * 64 + 63 - i] + 1);
            }
            out[0] = stages[0];
        }));

    limit limit_shows_that_an_index_is_small: "min " 1 => 0;
        kernel_fn!(|n: usize, cols: usize| Pull::indices(n).per_thread(|i| (i / cols).min(1 << 40)));

    hoist_checks hoist_checks_moves_an_affine_check_to_the_launch: "check " 1 => 0;
        kernel_fn!(|xs: Pull<u32>, rows: usize, cols: usize| Pull::indices(rows).per_thread(|r| {
            Pull::indices(cols).fold(0, |sum, c| sum + xs[r * cols + c])
        }));

    hoist_checks hoist_checks_tests_a_range_once: "for " 1 => 2, "check " 1 => 1;
        kernel_fn!(|xs: Pull<u32>, ends: Pull<u32>| ends.per_thread(|end| {
            Pull::indices(end as usize).fold(0, |sum, i| sum + xs[i])
        }));

    exit_on_panic exit_on_panic_polls_in_a_loop_without_a_count: "faulted" 0 => 1;
        kernel_fn!(|next: Pull<u32>| next.per_thread(|first| {
            let mut node = first;
            while node != 7 {
                node = next[node as usize];
            }
            node
        }));

    arrays arrays_reads_an_input_in_place: "pick " 1 => 0, "load " 10 => 2;
        kernel_fn!(|xs: Pull<(u32, [u32; 9])>| xs.map(|(at, row)| row[at as usize % 9]).push());

    arrays arrays_puts_a_long_array_in_local_memory: "put " 1 => 0, "each thread[9]" 0 => 1;
        kernel_fn!(|xs: Pull<u8>| xs.per_thread(|x| {
            let mut seen = [0u8; 9];
            seen[x as usize % 9] = x;
            seen[x as usize / 32]
        }));

    distribute distribute_gives_each_thread_a_run: "par " 1 => 0, "store " 1 => 3;
        kernel_fn!(|n: usize| Pull::indices(n).push());

    registers registers_keeps_what_no_thread_shares: "each block" 1 => 0;
        kernel_fn!(|xs: Pull<u32>| xs.split_up(64).per_block(|row| row.compute().map(|x| x + 1)));

    registers registers_selects_no_zero_that_nothing_sees: "load " 4 => 2, "select " 0 => 0;
        kernel_fn!(|xs: Pull<u8>, n: usize| xs.split_up(128).per_block(|row| row.compute().take(n)));

    halves halves_adds_without_widening: "f32" 3 => 0;
        kernel_fn!(|xs: Pull<f16>, y: f16| xs.take(1).per_thread(|x| x + y));

    vectorise vectorise_merges_neighbours: "store " 3 => 2;
        kernel_fn!(|n: usize| Pull::indices(n).push());

    vectorise vectorise_coalesces_the_runs_of_a_scan: "load " 3 => 6, "ballot " 0 => 1;
        kernel_fn!(|xs: Pull<u32>| xs.split_up(64).per_warp(|row| row.scan(0, |a, b| a + b).last()));

    pad pad_spreads_a_column_over_the_banks: "[128]" 1 => 0;
        kernel_fn!(|xs: Pull<u32>| xs.split_up(128).per_block(|tile| tile.compute().step_by(32)));

    allocate allocate_places_a_buffer: "shared[64] at 0" 0 => 1;
        kernel_fn!(|xs: Pull<u32>| xs.split_up(64).per_block(|row| row.compute().rev()));

    synchronise synchronise_orders_an_exchange: "barrier " 0 => 2;
        kernel_fn!(|xs: Pull<u32>| xs.split_up(64).per_block(|row| row.compute().rev()));

    group_checks group_checks_shares_one_branch: "check " 2 => 2, "break " 0 => 1;
        kernel_fn!(|xs: Pull<u32>, pairs: Pull<(u8, u32)>| pairs.take(1).per_thread(|(a, b)| xs[a as usize] + xs[b as usize]));

    addresses addresses_moves_a_constant_into_the_instruction: "]+4" 0 => 1;
        kernel_fn!(|xs: Pull<u32>| Pull::indices(64).per_thread(|i| xs[i + 1]));

    addresses addresses_steps_a_cursor_through_a_column: "$at = " 0 => 2;
        kernel_fn!(|xs: Pull<u32>, rows: usize| xs.reshape(rows, 64).transpose().per_thread(|column| column.sum()));

    narrow narrow_divides_by_a_multiplication: "rem " 1 => 0;
        kernel_fn!(|n: usize, width: usize| Pull::indices(n).take(64).per_thread(|i| (i % width) as u32));

    conditions conditions_tests_a_signed_range_once: "le " 1 => 0;
        kernel_fn!(|xs: Pull<i32>, end: i32| xs.take(64).map(|x| 0 <= x && x < end).push());

    precompute precompute_leaves_a_quotient_to_the_host: "div " 1 => 0;
        kernel_fn!(|xs: Pull<u32>, width: usize| xs.split_up(width).per_block(|row| row.len()));

    pipeline pipeline_starts_copies_two_iterations_ahead: "copy 16 bytes" 0 => 3, "await copies but 1" 0 => 1;
        kernel_fn!(|xs: Pull<u32>, rows: usize| Pull::once(()).per_block(|()| first_of_each(xs.reshape(rows, 256))));

    pin pin_hides_the_invariant_part_of_an_address: "opaque " 0 => 1;
        kernel_fn!(|xs: Pull<u32>, rows: usize| Pull::once(()).per_block(|()| first_of_each(xs.reshape(rows, 256))));

    tiles tiles_gives_each_lane_four_sums: "tile 16x8" 3 => 0, "mma.f16" 0 => 1;
        kernel_fn!(|xs: Pull<f16>| xs.split_up(256).per_warp(|xs| {
            Tile::filled(16, 8, 0.0f32).add_product(xs.split_up(16), xs.take(128).split_up(8)).push()
        }));

    safe_division safe_division_replaces_a_zero_divisor: "select " 0 => 2;
        kernel_fn!(|xs: Pull<u32>| xs.split_up(32).per_warp(|row| row.map(|x| 100 / x).sum()));
}

#[test]
fn every_pass_that_changes_the_ir_has_a_case() {
    let untested: Vec<_> = pass_names().filter(|pass| !TESTED.contains(pass)).collect();
    assert_eq!(untested, ["record", "uniform"]);
}
