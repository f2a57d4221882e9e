//! Checks that misuse which rustc cannot detect is an error from `capture`, with the file and line.

use pitchstone::ErrorKind;
use pitchstone::prelude::*;

/// Defines tests that capture must refuse with the given words. Each kernel must be written on the single
/// line after its test's name, because the error has to cite that line.
macro_rules! refused {
    ($($name:ident $words:literal: $kernel:expr;)*) => {$(
        #[test]
        fn $name() {
            let error = Capture::new($kernel).source().expect_err($words);
            let (text, place) = (error.to_string(), format!("refusals.rs:{}:", line_of(stringify!($name))));
            assert!(error.kind() == ErrorKind::Capture && text.contains($words) && text.contains(&place), "not {place} {text}");
        }
    )*};
}

/// Returns the number of the line that holds the kernel of the test `name`.
fn line_of(name: &str) -> usize {
    include_str!("refusals.rs")
        .lines()
        .position(|line| line.trim_start().starts_with(&format!("{name} \"")))
        .unwrap()
        + 2
}

refused! {
    compute_at_the_grid "`compute` cannot run at the grid":
        kernel_fn!(|xs: Pull<u32>| xs.resize(8, 0).compute().push());
    reduce_at_the_grid "or use `grid_reduce`":
        kernel_fn!(|xs: Pull<u32>| Pull::once(xs.sum()).push());
    scan_at_the_grid "or use `grid_scan`":
        kernel_fn!(|xs: Pull<u32>| xs.resize(8, 0).scan(0, |a, b| a + b).push());
    sort_at_the_grid "`sort` cannot run at the grid":
        kernel_fn!(|xs: Pull<u32>| xs.resize(8, 0).sort().push());
    grid_form_in_a_block "run only at the grid":
        kernel_fn!(|xs: Pull<u32>| xs.chunks(8).per_block(|c| c.grid_sum()));
    stepping_up "can only step down":
        kernel_fn!(|xs: Pull<u32>| xs.chunks(8).per_warp(|c| c.per_block(|x| x)));
    compute_of_a_length_from_data "bound it with `take(n)`":
        kernel_fn!(|xs: Pull<usize>| xs.per_block(|n| Pull::indices(n).compute()[0]));
    too_much_to_store "more than the limit":
        kernel_fn!(|xs: Pull<u32>| xs.split_up(1 << 40).per_block(|c| c.compute()));
    known_lengths_that_differ "but they are 3 and 4":
        kernel_fn!(|| Pull::indices(3).zip(Pull::indices(4)).push());
    reassigning_an_array_in_a_loop "changes in a loop":
        kernel_fn!(|mut xs: Pull<u32>| { for _ in 0..3 { xs = xs.rev() } xs.push() });
    carrying_a_view_of_a_mutable "changes in a loop":
        kernel_fn!(|ns: Pull<u32>| ns.per_block(|n| { let m = Mutable::filled(4, n); let mut a = m.pull(); for _ in 0..n { a = a.rev(); m[0] += 1 } a }));
    carrying_a_view_that_can_panic "changes in a loop":
        kernel_fn!(|ns: Pull<u32>| ns.per_block(|n| { let mut a = Pull::repeat(n, 4); for _ in 0..n { a = a.map(|x| 9 / x) } a }));
    atomic_in_a_view "use `per_thread` or `for_each`":
        kernel_fn!(|m: Mutable<u32>, xs: Pull<u32>| xs.map(|x| m.atomic_add(0, x)).windows(2).per_thread(|w| w.sum()));
    write_in_a_view "use `per_thread` or `for_each`":
        kernel_fn!(|m: Mutable<u32>| Pull::from_fn(4, |i| { m[i] = 1; i }).take(3).push());
    view_with_effects_zipped_with_itself "used twice":
        kernel_fn!(|m: Mutable<u32>, xs: Pull<u32>| { let v = xs.map(|x| m.atomic_add(0, x)); v.zip(v).push() });
    view_with_effects_read_by_two "used twice":
        kernel_fn!(|m: Mutable<u32>, xs: Pull<u32>| { let v = xs.map(|x| m.atomic_add(0, x)); (v.push(), v.grid_sum()) });
    view_with_effects_read_by_each_block "used twice or in a loop":
        kernel_fn!(|m: Mutable<u32>, xs: Pull<u32>| { let v = xs.map(|x| m.atomic_add(0, x)); xs.per_block(|_| v.sum()) });
    push_with_effects_used_twice "used twice":
        kernel_fn!(|m: Mutable<u32>, xs: Pull<u32>| { let p = xs.per_thread(|x| m.atomic_add(0, x)); p.chain(p) });
    push_with_effects_used_again_after_a_jump "used twice":
        kernel_fn!(|m: Mutable<u32>, xs: Pull<u32>, c: bool| { let p = xs.per_thread(|x| m.atomic_add(0, x)); 'a: { if c { p.for_each(|_, _| {}); break 'a } } p });
    optional_view_from_an_earlier_iteration "changes in a loop":
        kernel_fn!(|xs: Pull<u32>| xs.per_thread(|n| { let mut last = None; for _ in 0..n { last = Some(last.unwrap_or(xs).rev()) } last.unwrap_or(xs)[0] }));
    carrying_a_view_whose_length_has_gone "changes in a loop":
        kernel_fn!(|xs: Pull<u8>| Pull::once(xs).per_block(|xs| { let s = xs.compute(); let mut a = s; for k in xs { a = 'a: { if k == 0 { break 'a s } s.take(k as usize / 2).map(|x| x + 1) } } a.sum() }));
    parts_with_effects_stored_apart "used twice":
        kernel_fn!(|m: Mutable<u32>, xs: Pull<u32>| xs.split_up(4).per_block(|c| { let (a, b) = c.per_thread(|x| (x, m.atomic_add(0, x))).unzip(); a.compute().zip(b.compute()) }));
    overlapping_parts_at_the_grid "run in no order":
        kernel_fn!(|m: Mutable<u32>, n: usize| { m.split_at(n + 1).0.update(|_, x| x + 1); m.split_at(n).1.update(|_, x| x + 1) });
    output_length_from_data "the host must know it":
        kernel_fn!(|xs: Pull<usize>| xs.take(xs[0]).push());
    result_lengths_from_data "cannot be laid end to end":
        kernel_fn!(|xs: Pull<usize>| xs.per_block(|n| Pull::indices(n)));
    dependent_grid_statements "run in no order":
        kernel_fn!(|m: Mutable<u32>| { m.update(|_, x| x + 1); m.pull().push() });
    reading_what_atomics_write "run in no order":
        kernel_fn!(|m: Mutable<u32>, xs: Pull<u32>| { xs.for_each(|x| _ = m.atomic_add(0, x)); m.pull().push() });
    writing_in_a_loop_at_the_grid "iterations of a loop":
        kernel_fn!(|m: Mutable<u32>| for _ in 0..2 { m.update(|_, x| x + 1) });
    scratch_in_a_loop_at_the_grid "cannot share scratch":
        kernel_fn!(|m: Mutable<u32>, xs: Pull<u32>| for _ in 0..2 { xs.grid_sum().for_each(|_, x| _ = m.atomic_add(0, x)) });
    atomic_result_at_the_grid "cannot reach the whole grid":
        kernel_fn!(|m: Mutable<u32>| Pull::once(m.atomic_add(0, 1)).push());
    scratch_filled_from_an_argument "needs a value that is known":
        kernel_fn!(|x: u32| Mutable::filled(4, x).pull().push());
    releasing_load "a load cannot release":
        kernel_fn!(|m: Mutable<u32>| _ = m.atomic_load(0, Release));
    unrolling_an_unknown_count "`#[unroll]` needs":
        kernel_fn!(|n: u32| { #[unroll] for _ in 0..n {} });
    comptime_of_a_run_time_value "needed at capture":
        kernel_fn!(|n: u32| Pull::once(comptime!(n + 1)).push());
    endless_loop "never ends":
        kernel_fn!(|| -> () { loop {} });
    registers_that_are_shared "cannot stay in registers":
        kernel_fn!(|xs: Pull<u32>| xs.split_up(512).per_block(|c| c.compute().in_registers().rev()));
    registers_of_a_view "call it directly":
        kernel_fn!(|xs: Pull<u32>| xs.in_registers().push());
    lanes_outside_a_warp "only in the code of one warp":
        kernel_fn!(|xs: Pull<u32>| xs.per_block(|_| simt::lanes(|lane| lane.index())));
    collective_under_a_lane_condition "depends on the lane":
        kernel_fn!(|xs: Pull<u32>| xs.per_warp(|_| simt::lanes(|l| if l.index() < 3 { l.ballot(true) } else { 0 })));
    collective_after_some_lanes_left "depends on the lane":
        kernel_fn!(|xs: Pull<u32>| xs.per_warp(|x| simt::lanes(|l| { for i in 0..x { l.sync(); if i == l.index() as u32 { break } } })));
    array_from_a_branch_that_ended "that has ended":
        kernel_fn!(|xs: Pull<usize>| xs.per_block(|n| { let a = loop { let k = xs[n]; if k > 0 { break xs.map(|x| x + k) } }; a.sum() }));
    another_threads_mutable "made in one thread":
        kernel_fn!(|xs: Pull<u32>| xs.split_up(4).map(|c| c.compute_mut()).for_each_block(|m| m.update(|_, x| x + 1)));
}
