//! Measures the compile times that `docs/compiling.md` reports.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pitchstone_codegen::toolchain::{Arch, Compiler};

use crate::workspace::Workspace;

const ROUNDS: usize = 9;

const SAXPY: &str = r#"
extern "C" __global__ void saxpy(float a, const float* xs, const float* ys, float* out, unsigned len) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < len) out[i] = __fadd_rn(__fmul_rn(a, xs[i]), ys[i]);
}
"#;

/// Prints the median time to find a compiler and compile a small kernel, as a new process would. The cases
/// are interleaved, so that background load affects them equally.
pub fn compilers(workspace: &Workspace) -> Result<()> {
    let cache = tempfile::tempdir()?;
    let environment = |compiler| workspace.environment(compiler).with("PITCHSTONE_CACHE", cache.path());
    // The source is not a generated kernel, so it needs this option to be compiled as one would be.
    let cpp14 = || environment("nvcc").with("NVCC_APPEND_FLAGS", "-std=c++14");
    let cases = [
        ("nvcc, as C++17", environment("nvcc"), false),
        ("nvcc, as C++14", cpp14(), false),
        ("NVRTC", environment("nvrtc"), false),
        ("a hit, for nvcc", cpp14(), true),
        ("a hit, for NVRTC", environment("nvrtc"), true),
    ];
    let mut times: [Vec<Duration>; 5] = Default::default();
    for round in 0..ROUNDS {
        let source = format!("// {round}{SAXPY}");
        for ((name, environment, cached), times) in cases.iter().zip(&mut times) {
            let start = Instant::now();
            let compiled = Compiler::find(environment, None)?.compile("saxpy", &source, Arch::SM_90)?;
            times.push(start.elapsed());
            ensure!(compiled.cached == *cached, "{name}: the cache did not do as expected");
        }
    }
    for ((name, ..), times) in cases.iter().zip(&mut times) {
        times.sort_unstable();
        println!("{name:25}{:8.2} ms, the median of {ROUNDS}", times[ROUNDS / 2].as_secs_f64() * 1e3);
    }
    Ok(())
}
