//! Tests against performance cliffs. Each kernel differs slightly from a benchmarked one, for example in
//! alignment or width. It must match plain Rust's results, and cost about as much as the tuned form.

use pitchstone::prelude::*;
use pitchstone_codegen::Program;
use pitchstone_codegen::ir::{self, Expr, Level, Op, Space, Stmt};
use pitchstone_dsl::KernelFn;

use super::{agree, assert_panics, cuda};

fn count(block: &[Stmt], test: impl Fn(&Op) -> bool) -> usize {
    let mut found = 0;
    ir::walk(block, &mut |stmt| found += usize::from(test(&stmt.op)));
    found
}

fn program<A>(kernel: impl KernelFn<A>) -> Program {
    Capture::new(kernel).program().unwrap()
}

/// Returns the result of `work`, and the number of sectors that it requested. Only the simulator counts
/// sectors.
fn with_sectors<R>(cuda: &Cuda, work: impl FnOnce() -> pitchstone::Result<R>) -> (R, u64) {
    let (result, profile) = cuda.profile(work).unwrap();
    (result, profile.sectors())
}

/// Asserts that `sectors` is at most a quarter more than `bytes` need. A misaligned warp touches five
/// sectors, not four.
#[track_caller]
fn assert_coalesced(sectors: u64, bytes: usize) {
    assert!(sectors as usize * 32 * 4 <= bytes * 5, "{sectors} sectors for {bytes} bytes");
}

#[test]
fn a_misaligned_operand_is_still_read_in_whole_sectors() {
    let (cuda, len) = (Cuda::simulator().unwrap(), 1 << 14);
    let add =
        cuda.capture(256, kernel_fn!(|xs: Pull<f32>, ys: Pull<f32>| xs.zip_with(ys, |x, y| x + y).push()));
    let (add, x) = (add.unwrap(), random_vec::<f32>(len + 3));
    let xs = cuda.copy_in(&x).unwrap();
    for shift in 0..4 {
        let (sums, sectors) =
            with_sectors(&cuda, || add.call((&xs.slice(shift..shift + len)?, &xs.slice(..len)?)));
        assert_eq!(sums.copy_out().unwrap(), (0..len).map(|i| x[i + shift] + x[i]).collect::<Vec<_>>());
        // Only the shifted input requests extra sectors.
        assert_eq!(sectors as usize, 3 * len / 8 + if shift == 0 { 0 } else { len / 32 });
    }
}

#[test]
fn a_stored_row_that_is_reduced_stays_in_registers_at_any_alignment() {
    let centred = kernel_fn!(|xs: Pull<i32>| xs.split_up(512).per_warp(|row| {
        let row = row.compute();
        let sum = row.sum();
        row.map(|x| x - sum)
    }));
    assert_eq!(program(centred).kernel.shared_bytes, 0);
    let (cuda, x) = (Cuda::simulator().unwrap(), random_vec::<i32>(4097));
    let (centred, xs) = (cuda.capture(128, centred).unwrap(), cuda.copy_in(&x).unwrap());
    for shift in 0..2 {
        let (got, sectors) = with_sectors(&cuda, || centred.call((&xs.slice(shift..shift + 4096)?,)));
        let expected = x[shift..][..4096].chunks(512).flat_map(|row| {
            let sum = row.iter().fold(0i32, |sum, &x| sum.wrapping_add(x));
            row.iter().map(move |x| x.wrapping_sub(sum))
        });
        assert_eq!(got.copy_out().unwrap(), expected.collect::<Vec<_>>());
        assert_coalesced(sectors, 2 * 4 * 4096);
    }
}

#[test]
fn rows_of_an_odd_width_are_read_in_whole_sectors() {
    let (cuda, rows) = (Cuda::simulator().unwrap(), 5);
    let sums = kernel_fn!(|xs: Pull<u32>, width: usize| xs.split_up(width).per_block(|row| row.sum()));
    let sums = cuda.capture(256, sums).unwrap();
    for width in [4096, 4097, 4098] {
        let x = random_vec::<u32>(rows * width);
        let xs = cuda.copy_in(&x).unwrap();
        let (got, sectors) = with_sectors(&cuda, || sums.call((&xs, width)));
        let expected = x.chunks(width).map(|row| row.iter().fold(0, |sum, &x| x.wrapping_add(sum)));
        assert_eq!(got.copy_out().unwrap(), expected.collect::<Vec<_>>());
        assert_coalesced(sectors, 4 * rows * width);
    }
}

/// Runs `scan` with its input and output at several alignments, and returns the result. Every run must be
/// coalesced and produce the same result.
#[track_caller]
fn scanned_at_any_alignment<T: Element + PartialEq>(
    x: &[T],
    scan: impl KernelFn<(Pull<T>,), Signature = fn(Pull<T>) -> Push<T>>,
) -> Vec<T> {
    let (cuda, len) = (Cuda::simulator().unwrap(), x.len());
    let scan = cuda.capture(128, scan).unwrap();
    let results = [(0, 0), (1, 0), (0, 1), (3, 2)].map(|(from, to)| {
        let xs = cuda.copy_in(&[&x[..from], x].concat()).unwrap();
        let mut out = cuda.vector::<T>(to + len).unwrap();
        let ((), sectors) =
            with_sectors(&cuda, || scan.launch((&xs.slice(from..)?,), &mut out.slice_mut(to..)?));
        // A warp's access to 32 elements may touch one extra sector. The look-back and a partial last tile
        // add a few more.
        let most = 2 * (size_of_val(x) / 32 + len / 32) * 9 / 8;
        assert!(sectors as usize <= most, "from {from} to {to}: {sectors} sectors, and not {most}");
        out.peek(to..).unwrap()
    });
    assert!(results.iter().all(|result| *result == results[0]));
    results.into_iter().next().unwrap()
}

/// Returns the inclusive scan of each row of `width` elements.
fn running<T: Copy>(xs: &[T], width: usize, add: impl Fn(T, T) -> T) -> Vec<T> {
    let mut sums = xs.to_vec();
    (0..xs.len()).filter(|at| at % width > 0).for_each(|at| sums[at] = add(sums[at - 1], xs[at]));
    sums
}

#[test]
fn a_misaligned_scan_of_the_grid_is_coalesced() {
    let x = random_vec::<u32>(2 * 4096 + 37);
    let sums = kernel_fn!(|xs: Pull<u32>| xs.grid_scan(0, |a, b| a + b));
    assert!(scanned_at_any_alignment(&x, sums) == running(&x, x.len(), u32::wrapping_add));
}

#[test]
fn a_misaligned_scan_of_any_element_is_coalesced() {
    let x = random_vec::<u8>(2048);
    let sums = kernel_fn!(|xs: Pull<u8>| xs.split_up(512).per_block(|row| row.scan(0, |a, b| a + b)));
    assert!(scanned_at_any_alignment(&x, sums) == running(&x, 512, u8::wrapping_add));

    let x = random_vec::<u64>(1024);
    let sums = kernel_fn!(|xs: Pull<u64>| xs.split_up(64).per_warp(|row| row.scan(0, |a, b| a + b)));
    assert!(scanned_at_any_alignment(&x, sums) == running(&x, 64, u64::wrapping_add));

    // Use small integers, whose `f32` sums are exact.
    let x: Vec<f32> = random_vec::<u8>(1024).into_iter().map(f32::from).collect();
    let sums = kernel_fn!(|xs: Pull<f32>| xs.split_up(256).per_warp(|row| row.scan(0.0, |a, b| a + b)));
    assert!(scanned_at_any_alignment(&x, sums) == running(&x, 256, |a, b| a + b));
}

#[test]
fn a_misaligned_scan_of_pairs_keeps_their_fields_apart() {
    let sums = kernel_fn!(|xs: Pull<(u32, i32)>| xs
        .split_up(128)
        .per_warp(|row| row.scan((0, 0), |a, b| (a.0 + b.0, a.1 + b.1))));
    let (cuda, x) = (cuda(), random_vec::<(u32, i32)>(513));
    let (xs, mut out) = (cuda.copy_in(&x).unwrap(), cuda.vector(513).unwrap());
    let (from, mut to) = (xs.slice(1..).unwrap(), out.slice_mut(1..).unwrap());
    cuda.capture(64, sums).unwrap().launch((&from,), &mut to).unwrap();
    let expected = running(&x[1..], 128, |a, b| (a.0.wrapping_add(b.0), a.1.wrapping_add(b.1)));
    assert_eq!(out.peek(1..).unwrap(), expected);
}

#[test]
fn a_scan_of_a_shifted_read_is_coalesced() {
    let x = random_vec::<u32>(1024 + 1);
    let sums = kernel_fn!(|xs: Pull<u32>| {
        let rows = xs.skip(1).split_up(256);
        Pull::once(0).push().chain(rows.per_warp(|row| row.scan(0, |a, b| a + b)))
    });
    assert!(scanned_at_any_alignment(&x, sums)[1..] == running(&x[1..], 256, u32::wrapping_add));
}

#[test]
fn each_aligned_operand_of_a_scan_stays_wide() {
    let (cuda, len) = (Cuda::simulator().unwrap(), 1024);
    let sums = kernel_fn!(|xs: Pull<u32>, ys: Pull<u32>| {
        xs.zip_with(ys, |x, y| x - y).split_up(256).per_warp(|row| row.scan(0, |a, b| a + b))
    });
    let (sums, x) = (cuda.capture(64, sums).unwrap(), random_vec::<u32>(2 * len + 1));
    let (xs, mut out) = (cuda.copy_in(&x).unwrap(), cuda.vector::<u32>(len + 1).unwrap());
    for starts @ [first, second, to] in [[0, len, 0], [1, len, 0], [0, len + 1, 1], [1, len + 1, 0]] {
        let inputs = [first, second].map(|start| xs.slice(start..start + len).unwrap());
        let launch = || sums.launch((&inputs[0], &inputs[1]), &mut out.slice_mut(to..to + len)?);
        let ((), profile) = cuda.profile(launch).unwrap();
        let terms: Vec<u32> = (0..len).map(|i| x[first + i].wrapping_sub(x[second + i])).collect();
        assert_eq!(out.peek(to..to + len).unwrap(), running(&terms, 256, u32::wrapping_add));
        let aligned = starts.iter().filter(|&start| start % 4 == 0).count();
        assert_eq!(profile.__counters().wide_bytes as usize, aligned * 4 * len, "{starts:?}");
        assert_coalesced(profile.sectors(), 3 * 4 * len);
    }
}

#[test]
fn lanes_trade_elements_only_if_their_runs_follow_each_other() {
    let sums = kernel_fn!(|xs: Pull<u32>, gap: usize| Pull::indices(1)
        .per_warp(|_| { Pull::from_fn(128, |i| xs[i / 64 * gap + i]).scan(0, |a, b| a + b) }));
    let (cuda, x) = (Cuda::simulator().unwrap(), random_vec::<u32>(140));
    let (sums, xs) = (cuda.capture(32, sums).unwrap(), cuda.copy_in(&x).unwrap());
    let [adjacent, apart] = [0, 8].map(|gap| {
        let (got, sectors) = with_sectors(&cuda, || sums.call((&xs.slice(1..)?, gap)));
        let terms: Vec<u32> = (0..128).map(|i| x[1 + i / 64 * gap + i]).collect();
        assert_eq!(got.copy_out().unwrap(), running(&terms, 128, u32::wrapping_add));
        sectors
    });
    assert!(adjacent < apart, "the lanes never traded: {adjacent} and {apart} sectors");
}

/// Checks a row reduction at odd and even widths, aligned and misaligned. Long rows must be read coalesced.
fn assert_rows_reduce<T: Element, R: Element + PartialEq + std::fmt::Debug>(
    kernel: impl Fn(&Cuda) -> Kernel<fn(Pull<T>, usize) -> Push<R>>,
    random: impl Fn(usize) -> Vec<T>,
    expected: impl Fn(&[T]) -> R,
) {
    let cuda = Cuda::simulator().unwrap();
    let (kernel, x) = (kernel(&cuda), random(3 * 5000 + 1));
    let xs = cuda.copy_in(&x).unwrap();
    for (start, width) in [(0, 4096), (1, 4096), (0, 4999), (0, 3), (2, 130)] {
        let (got, sectors) =
            with_sectors(&cuda, || kernel.call((&xs.slice(start..start + 3 * width)?, width)));
        let rows = x[start..start + 3 * width].chunks(width);
        assert_eq!(
            got.copy_out().unwrap(),
            rows.map(&expected).collect::<Vec<_>>(),
            "from {start}, by {width}"
        );
        if width > 4000 {
            assert_coalesced(sectors - 3, 3 * width * size_of::<T>());
        }
    }
}

#[test]
fn a_reduction_that_does_not_commute_is_coalesced_too() {
    use super::affine::{IDENTITY, random, then, then_on_host};
    let compose = kernel_fn!(|xs: Pull<u32>, width: usize| xs
        .split_up(width)
        .per_block(|row| row.reduce(IDENTITY, then)));
    let expected = |row: &[u32]| row.iter().copied().fold(IDENTITY, then_on_host);
    assert_rows_reduce(|cuda| cuda.capture(128, compose).unwrap(), random, expected);
}

#[test]
fn a_reduction_that_chooses_an_operand_keeps_the_first_or_the_last_of_equals() {
    let first = kernel_fn!(|xs: Pull<f32>, width: usize| xs.split_up(width).per_block(|row| {
        let (pairs, none) = (row.enumerate().map(|(i, x)| (x, i as u32)), (-1.0, 0));
        pairs.reduce(none, |a, b| if b.0 > a.0 { b } else { a }).1
    }));
    let last = kernel_fn!(|xs: Pull<f32>, width: usize| xs
        .split_up(width)
        .per_warp(|row| { row.enumerate().reduce((0, -1.0), |a, b| if a.1 > b.1 { a } else { b }).0 }));
    let with_ties = |len| random_vec::<u8>(len).into_iter().map(f32::from).collect();
    let peak = |row: &[f32]| row.iter().copied().fold(0.0, f32::max);
    let first_peak = |row: &[f32]| row.iter().position(|&x| x == peak(row)).unwrap() as u32;
    assert_rows_reduce(|cuda| cuda.capture(128, first).unwrap(), with_ties, first_peak);
    let last_peak = |row: &[f32]| row.iter().rposition(|&x| x == peak(row)).unwrap();
    assert_rows_reduce(|cuda| cuda.capture(64, last).unwrap(), with_ties, last_peak);
}

#[test]
fn halves_are_updated_in_place_16_bytes_and_two_sums_at_a_time() {
    let add = kernel_fn!(|xs: Mutable<f16>, ys: Pull<f16>| xs.update(|i, x| x + ys[i]));
    let lowered = program(add);
    let body = lowered.kernel.usual_body();
    let is_wide = |op: &Op| op.places().any(|(_, access)| access.bytes == 16);
    let packed = count(body, |op| matches!(op, Op::Let(_, Expr::Packed(..))));
    assert!(packed > 0 && 4 * count(body, is_wide) == 3 * packed, "{}", lowered.source);

    let (cuda, len) = (cuda(), 9001);
    let halves =
        || random_vec::<f32>(len).into_iter().map(|x| f16::from_f32(x * 9.0 - 3.0)).collect::<Vec<_>>();
    let (x, y) = (halves(), halves());
    let mut xs = cuda.copy_in(&x).unwrap();
    cuda.capture(256, add).unwrap().exec((&mut xs, &cuda.copy_in(&y).unwrap())).unwrap();
    assert_eq!(xs.copy_out().unwrap(), x.iter().zip(y).map(|(&x, y)| x + y).collect::<Vec<_>>());
}

#[test]
fn a_shared_tile_of_bytes_has_wide_accesses() {
    let reverse = kernel_fn!(|xs: Pull<u8>| xs.split_up(4096).per_block(|tile| tile.compute().rev()));
    let lowered = program(reverse);
    let is_narrow = |op: &Op| op.places().any(|(_, access)| access.bytes < 16);
    assert_eq!(count(lowered.kernel.usual_body(), is_narrow), 0, "{}", lowered.source);

    let (cuda, x) = (cuda(), random_vec::<u8>(3 * 4096));
    let got = super::run(&cuda.capture(256, reverse).unwrap(), &cuda, &x).unwrap();
    assert_eq!(got, x.chunks(4096).flat_map(|tile| tile.iter().rev().copied()).collect::<Vec<_>>());
}

const SQUARES: [u32; 300] = {
    let (mut table, mut i) = ([0; 300], 0);
    while i < 300 {
        table[i] = (i * i) as u32;
        i += 1;
    }
    table
};

both! {
    pub fn square(x: u32) -> u32 {
        SQUARES[x as usize]
    }

    /// Returns the most frequent top 5 bits among some hashes of `x`, and their count.
    pub fn commonest(x: u32) -> (u32, u32) {
        let mut counts = [0u32; 32];
        for round in 0..x % 50 {
            counts[((x + round).wrapping_mul(0x9e37_79b9) >> 27) as usize] += 1;
        }
        let mut best = 0;
        for digit in 1..32 {
            if counts[digit] > counts[best] {
                best = digit;
            }
        }
        (best as u32, counts[best])
    }

    pub fn last_of_1024(x: u32) -> u32 {
        let mut words = [0; 1024];
        for i in 0..1024 {
            words[i] = x + i as u32;
        }
        words[x as usize % 1024] + words[1023]
    }
}

#[test]
fn a_constant_table_is_one_load() {
    let lowered = program(kernel_fn!(|xs: Pull<u32>| xs.take(1).map(device::square).push()));
    let body = lowered.kernel.usual_body();
    assert_eq!(count(body, |op| matches!(op, Op::Let(_, Expr::Lookup(..)))), 1, "{}", lowered.source);
    assert!(ir::size(body) < 40, "{}", lowered.source);
    agree(host::square, device::square, &(0..300).collect::<Vec<u32>>());
    assert_panics(super::mapped::<u32, u32>(device::square, &[300]), "the len is 300 but the index is 300");
}

#[test]
fn a_long_array_with_run_time_indices_is_in_local_memory() {
    let lowered = program(kernel_fn!(|xs: Pull<u32>| xs.per_thread(device::commonest)));
    let is_local = |buffer: &&ir::Buffer| matches!(buffer.space, Space::Local { len: 32 });
    assert!(lowered.kernel.buffers.iter().any(|buffer| is_local(&buffer)), "{}", lowered.source);
    agree(host::commonest, device::commonest, &random_vec::<u32>(300));
    agree(host::last_of_1024, device::last_of_1024, &[0, 5, 1023, 70_000]);
}

#[test]
fn assignments_at_known_indices_cost_one_operation_each() {
    let kernel = kernel_fn!(|xs: Pull<u32>| xs.per_thread(|x| {
        let mut words = [0; 1024];
        #[unroll]
        for i in 0..1024 {
            words[i] = x + i as u32;
        }
        words[1023]
    }));
    let cuda = cuda();
    assert_eq!(super::run(&cuda.capture(32, kernel).unwrap(), &cuda, &[1u32, 9]).unwrap(), [1024, 1032]);
}

#[test]
fn the_array_of_a_uniform_is_read_in_place() {
    let through = kernel_fn!(|xs: Pull<u8>, curve: Uniform<[u32; 256]>| {
        let curve = curve.get();
        xs.take(1).map(|x| curve[x as usize]).push()
    });
    let lowered = program(through);
    let loads = count(lowered.kernel.usual_body(), |op| matches!(op, Op::Load { .. }));
    assert_eq!(loads, 2, "{}", lowered.source);
    let (cuda, curve) = (cuda(), random_vec::<[u32; 256]>(1)[0]);
    let (xs, uniform) = (cuda.copy_in(&[201u8]).unwrap(), cuda.uniform(curve).unwrap());
    let got = cuda.capture(32, through).unwrap().call((&xs, &uniform)).unwrap();
    assert_eq!(got.copy_out().unwrap(), [curve[201]]);
}

/// Returns the largest number of block barriers in the body of any loop that has no `LoopHint`.
fn barriers_in_a_round(lowered: &Program) -> usize {
    let barriers = |block: &[Stmt]| count(block, |op| matches!(op, Op::Barrier(Level::Block)));
    let mut most = 0;
    ir::walk(lowered.kernel.usual_body(), &mut |stmt| {
        if let Op::For { body, hint: ir::LoopHint::None, .. } = &stmt.op {
            most = most.max(barriers(body));
        }
    });
    most
}

#[test]
fn a_double_buffer_needs_one_barrier_a_step() {
    let pipeline = kernel_fn!(|xs: Pull<u32>, steps: usize| xs.split_up(steps * 256).per_block(|tiles| {
        let (stages, sums) = (Mutable::filled(512, 0u32), Mutable::filled(256, 0u32));
        for k in 0..steps {
            Pull::indices(256).for_each(|i| stages[(k + 1) % 2 * 256 + i] = tiles[k * 256 + i]);
            Pull::indices(256).for_each(|i| sums[i] += stages[k % 2 * 256 + (255 - i)]);
        }
        sums.pull()
    }));
    // One iteration of the generated loop covers two steps, one for each buffer.
    let lowered = program(pipeline);
    assert_eq!(barriers_in_a_round(&lowered), 2, "{}", lowered.source);
    let cuda = cuda();
    let pipeline = cuda.capture(256, pipeline).unwrap();
    for steps in [1, 2, 7] {
        let x = random_vec::<u32>(3 * steps * 256);
        let sum =
            |tiles: &[u32], i: usize| (1..steps).fold(0, |sum, k| tiles[k * 256 - 1 - i].wrapping_add(sum));
        let expected = x.chunks(steps * 256).flat_map(|tiles| (0..256).map(move |i| sum(tiles, i)));
        let got = pipeline.call((&cuda.copy_in(&x).unwrap(), steps)).unwrap().copy_out().unwrap();
        assert_eq!(got, expected.collect::<Vec<_>>());
    }
}

#[test]
fn a_thread_in_its_own_column_needs_no_barrier() {
    let columns = kernel_fn!(|xs: Pull<u32>| xs.split_up(20 * 256).per_block(|tiles| {
        let sums = Mutable::filled(21 * 256, 0u32);
        for k in 0..20usize {
            Pull::indices(256).for_each(|i| sums[(k + 1) * 256 + i] = sums[k * 256 + i] + tiles[k * 256 + i]);
        }
        sums.pull().skip(20 * 256)
    }));
    let lowered = program(columns);
    assert_eq!(barriers_in_a_round(&lowered), 0, "{}", lowered.source);
    let (cuda, x) = (cuda(), random_vec::<u32>(2 * 20 * 256));
    let sum = |tiles: &[u32], i: usize| tiles[i..].iter().step_by(256).fold(0, |sum, &x| x.wrapping_add(sum));
    let expected = x.chunks(20 * 256).flat_map(|tiles| (0..256).map(move |i| sum(tiles, i)));
    assert_eq!(
        super::run(&cuda.capture(256, columns).unwrap(), &cuda, &x).unwrap(),
        expected.collect::<Vec<_>>()
    );
}

#[test]
fn writes_to_a_surface_complete_in_order() {
    let paint = kernel_fn!(|image: Surface<f32>| Pull::indices(1).for_each_block(|_| {
        Pull::indices(256).for_each(|i| image.write(i, 0, 1.0));
        Pull::indices(256).for_each(|i| image.write(255 - i, 0, 2.0));
    }));
    let cuda = cuda();
    let mut image = cuda.texture_1d(&[0.0f32; 256], Sampler::new()).unwrap();
    cuda.capture(256, paint).unwrap().exec((&mut image,)).unwrap();
    assert_eq!(image.copy_out().unwrap(), [2.0; 256]);
}

#[kernel]
fn scale_and_shift(x: f32, a: f32, c: f32) -> f32 {
    a * x + c
}

#[kernel(fused)]
fn fused(xs: Pull<f32>, a: f32, c: f32) -> Push<f32> {
    xs.map(|x| scale_and_shift(x, a, c)).push()
}

#[test]
fn only_a_fused_kernel_rounds_a_product_and_its_sum_once() {
    let (cuda, x, a, c) = (cuda(), random_vec::<f32>(1000), 1.7, -0.9);
    let xs = cuda.copy_in(&x).unwrap();
    let (once, twice): (Vec<f32>, Vec<f32>) = x.iter().map(|&x| (x.mul_add(a, c), a * x + c)).unzip();
    assert_ne!(once, twice);
    assert_eq!(cuda.capture(64, fused).unwrap().call((&xs, a, c)).unwrap().copy_out().unwrap(), once);
    let plain = kernel_fn!(|xs: Pull<f32>, a: f32, c: f32| xs.map(|x| scale_and_shift(x, a, c)).push());
    assert_eq!(cuda.capture(64, plain).unwrap().call((&xs, a, c)).unwrap().copy_out().unwrap(), twice);
}

#[kernel(fused)]
fn fused_norms(xs: Pull<f32>) -> Push<f32> {
    xs.split_up(128).per_warp(|row| row.map(|x| x * x).sum())
}

#[test]
fn a_fused_sum_of_products_has_the_same_bits_at_any_alignment() {
    let (cuda, x) = (cuda(), random_vec::<f32>(200 * 128));
    let norms = cuda.capture(64, fused_norms).unwrap();
    let [aligned, misaligned] = [0, 1].map(|start| {
        let xs = cuda.copy_in(&[&x[..start], &x].concat()).unwrap();
        norms.call((&xs.slice(start..).unwrap(),)).unwrap().copy_out().unwrap()
    });
    assert_eq!(aligned, misaligned);
    for (got, row) in aligned.into_iter().zip(x.chunks(128)) {
        assert!((got - row.iter().map(|x| x * x).sum::<f32>()).abs() <= 1e-5 * got);
    }
}

#[test]
fn a_sum_of_halves_does_not_stall() {
    let cuda = cuda();
    let ones = cuda.copy_in(&[f16::ONE; 8192]).unwrap();
    let sums = kernel_fn!(|xs: Pull<f16>, width: usize| {
        let rows = xs.split_up(width);
        (rows.per_thread(|row| row.sum()), rows.per_warp(|row| row.sum()), xs.grid_sum())
    });
    let (by_thread, by_warp, by_grid) = cuda.capture(32, sums).unwrap().call((&ones, 8192)).unwrap();
    for sum in [by_thread, by_warp, by_grid] {
        assert_eq!(sum.copy_out().unwrap(), [[f16::ONE; 8192].iter().sum::<f16>()]);
    }
}

#[test]
fn an_index_past_32_bits_is_right() {
    // The view has `rows * cols` cells, of which the kernel reads about 100, far apart.
    let cells = kernel_fn!(|rows: usize, cols: usize, step: usize| {
        Pull::indices_2d(rows, cols).step_by(step).map(|(row, col)| (row, col, row * cols + col)).push()
    });
    let cuda = cuda();
    let cells = cuda.capture(64, cells).unwrap();
    for (rows, cols) in [(1000, 77), (46_341, 46_341), (65_537, 65_537), (3, 1 << 40), (1 << 33, 1_000_003)] {
        let step = rows * cols / 100 + 1;
        let expected: Vec<_> = (0..rows * cols).step_by(step).map(|i| (i / cols, i % cols, i)).collect();
        assert_eq!(cells.call((rows, cols, step)).unwrap().copy_out().unwrap(), expected);
    }
}
