//! Tests of our tensor-core kernels as nvcc compiles them. They compare instruction and sector counts with
//! CUTLASS's and Triton's, inspect the SASS, and check that every wait and barrier is needed.

use std::sync::Arc;

use pitchstone::__private::kept_kernels;
use pitchstone::prelude::*;
use pitchstone_codegen::Program;
use pitchstone_codegen::ir::Param;
use pitchstone_codegen::toolchain::{Arch, nvcc_for_test};
use pitchstone_simulator::{Function, Grid, LaunchOptions, Memory, launch};

use crate::matrices::{Heads, Product};
use crate::sass::shortest_loop_with;
use crate::theirs::Witness;
use crate::{is_race, upload, without_each};

fn cuda() -> Cuda {
    Cuda::builder().simulator().setting("PITCHSTONE_COMPILER", "nvcc").build().unwrap()
}

/// Returns the program of the first kernel that `run` captures.
fn program_of(run: impl FnOnce(&Cuda) -> Profile) -> Arc<Program> {
    let cuda = cuda();
    run(&cuda);
    kept_kernels(&cuda).remove(0).0
}

#[test]
fn gemm_is_level_with_cutlass() {
    let cuda = cuda();
    for (m, n, k) in [(256, 256, 256), (256, 256, 2016), (200, 136, 520)] {
        let (ours, theirs) =
            (Product::new(m, n, k).check::<f16, f32>(&cuda), Witness::cutlass(m, n, k).counts(None));
        let (instructions, sectors) = (theirs.instructions, theirs.load_sectors + theirs.store_sectors);
        println!(
            "{m} x {n} x {k}: instructions {} against {instructions}, sectors {} against {sectors}",
            ours.instructions(),
            ours.sectors()
        );
        assert!(
            ours.instructions() as f64 <= 1.15 * instructions as f64
                && ours.sectors() as f64 <= 1.05 * sectors as f64
        );
        assert_eq!((ours.launches(), ours.bank_conflicts()), (1, 0));
    }
}

#[test]
fn attention_is_level_with_triton() {
    let cuda = cuda();
    for (queries, keys, width) in [(256, 256, 64), (256, 2048, 64), (256, 256, 128), (256, 2048, 128)] {
        let shape = Heads::new(1, queries, keys, width);
        let (ours, theirs) = (shape.check::<f16, f32>(&cuda), Witness::triton_attention(shape).counts(None));
        println!(
            "{queries} x {keys} x {width}: instructions {} against {}",
            ours.instructions(),
            theirs.instructions
        );
        assert!(ours.instructions() <= theirs.instructions && ours.bank_conflicts() == 0);
    }
}

#[test]
fn the_loops_feed_tensor_cores_asynchronously_with_no_spill() {
    let Some(nvcc) = nvcc_for_test() else { return };
    let product = |transposed| {
        program_of(|cuda| Product { transposed, ..Product::new(128, 128, 32) }.check::<f16, f32>(cuda))
    };
    let mut programs = Vec::from([[false, false], [false, true], [true, false], [true, true]].map(product));
    programs.push(program_of(|cuda| Product::new(128, 128, 32).check::<bf16, bf16>(cuda)));
    programs.extend(
        [64, 128].map(|width| program_of(|cuda| Heads::new(1, 128, 64, width).check::<f16, f16>(cuda))),
    );
    for (program, arch) in
        programs.iter().flat_map(|program| [(program, Arch::new(8, 0)), (program, Arch::SM_90)])
    {
        let compiled = nvcc.compile_program(program, arch).unwrap();
        let (used, sass) =
            (compiled.resources(&program.kernel.name).unwrap(), nvcc.disassemble(&compiled).unwrap());
        let body = shortest_loop_with(&sass, "LDGSTS");
        let counts = ["HMMA", "LDSM", "LDGSTS", "BAR.SYNC"]
            .map(|name| body.iter().filter(|it| it.contains(name)).count());
        println!(
            "{} for {arch}: {} instructions, HMMA, LDSM, LDGSTS, BAR {counts:?}, {used:?}",
            program.kernel.name,
            body.len()
        );
        assert!(!counts.contains(&0) && counts[3] == 1 && used.spill_store_bytes == 0);
    }
}

/// The arguments of a launch: each array's length (the output's last), each array's offset from an aligned
/// address in elements, and the scalars.
struct Arguments {
    lens: Vec<usize>,
    skips: Vec<u64>,
    scalars: Vec<usize>,
}

/// Launches the kernel with one block, which therefore reuses its shared memory for every item. Returns
/// whether the sanitizer reports a race.
fn races(program: &Program, function: &Function, arguments: &Arguments) -> bool {
    let (memory, kernel) = (Memory::new(), &program.kernel);
    let (mut arrays, mut scalars, mut len) =
        (arguments.lens.iter().zip(&arguments.skips), arguments.scalars.iter(), 0);
    let word = |param: &Param| match param {
        Param::Pointer(_) => {
            let (&elements, skip) = arrays.next().unwrap();
            len = elements;
            upload(&memory, &vec![f16::ONE; elements + 8]) + 2 * skip
        }
        Param::Len { .. } => len as u64,
        Param::Field { .. } => *scalars.next().unwrap() as u64,
        Param::Planned(_) => 0,
        Param::Fault => upload(&memory, &[0u64; 3]),
    };
    let mut words: Vec<u64> = kernel.params.iter().map(word).collect();
    assert!(program.plan.run(&mut words).unwrap().blocks > 1);
    let grid = Grid { dynamic_shared_bytes: kernel.shared_bytes, ..Grid::linear(1, kernel.threads) };
    is_race(launch(&memory, function, grid, &function.pack(&words).unwrap(), &LaunchOptions::default()))
}

/// Removes each wait and barrier from the PTX in turn, and asserts that the sanitizer then reports a race in
/// some launch. The launches have different alignments, so together they run every version of the kernel.
fn check_every_wait_and_barrier(program: &Program, lens: &[usize], scalars: &[usize]) {
    let Some(nvcc) = nvcc_for_test() else { return };
    let (ptx, name) = (nvcc.compile_program(program, Arch::new(8, 0)).unwrap().ptx, &program.kernel.name);
    let launches = [None, Some(lens.len() - 1), Some(0)].map(|misaligned| Arguments {
        lens: lens.to_vec(),
        skips: (0..lens.len()).map(|at| u64::from(Some(at) == misaligned)).collect(),
        scalars: scalars.to_vec(),
    });
    let is_reported = |ptx: &str| {
        let function = Function::from_ptx(ptx, name).unwrap();
        launches.iter().any(|arguments| races(program, &function, arguments))
    };
    assert!(!is_reported(&ptx));
    let outcomes: Vec<_> = without_each(&ptx, &["cp.async.wait", "bar.sync", "bar.warp.sync"])
        .map(|(line, ptx)| (line, is_reported(&ptx)))
        .collect();
    let unnoticed: Vec<usize> =
        outcomes.iter().filter(|outcome| !outcome.1).map(|outcome| outcome.0).collect();
    println!(
        "{name}: the loss of {} of {} waits and barriers is reported",
        outcomes.len() - unnoticed.len(),
        outcomes.len()
    );
    assert!(outcomes.len() >= 4 && unnoticed.is_empty(), "nothing misses the lines {unnoticed:?}");
}

#[test]
fn the_loss_of_any_wait_or_barrier_of_gemm_is_reported() {
    let (m, n, k) = (128, 256, 160);
    let program = program_of(|cuda| Product::new(m, n, k).check::<bf16, bf16>(cuda));
    check_every_wait_and_barrier(&program, &[m * k, k * n, m * n], &[1, m, n, k, 1, k / 32]);
}

#[test]
fn the_loss_of_any_wait_or_barrier_of_attention_is_reported() {
    let (queries, keys, width) = (256, 256, 64);
    let program = program_of(|cuda| Heads::new(1, queries, keys, width).check::<f16, f16>(cuda));
    check_every_wait_and_barrier(
        &program,
        &[queries * width; 4],
        &[1, queries, queries, keys, keys, keys, 1, keys / 64],
    );
}
