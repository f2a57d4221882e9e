//! Helpers for Pitchstone's own tests that need NVIDIA's tools. A user's build does not have this module.
//!
//! Plain `cargo test` passes without a CUDA toolkit, and prints a line for each test that it leaves out. `cargo xtask
//! test` installs the toolkit, and sets `PITCHSTONE_TEST_ALL=1` so that leaving a test out is a failure.

use std::io::Write;

use super::{Arch, Compiled, Compiler, Environment, Error};
use crate::Program;

/// Prints that the calling test is left out because `what` is missing.
///
/// # Panics
/// Under `PITCHSTONE_TEST_ALL=1`, where nothing may be left out.
pub fn leave_out(what: &str) {
    let all = Environment::current().choice("PITCHSTONE_TEST_ALL", &[("0", false), ("1", true)]);
    let all = all.unwrap_or_else(|error| panic!("{error}"));
    assert!(all != Some(true), "PITCHSTONE_TEST_ALL=1, but this test needs {what}");
    let thread = std::thread::current();
    let line =
        format!("left out: {} needs {what}; `cargo xtask test` runs it\n", thread.name().unwrap_or("a test"));
    // The test harness hides what `eprintln!` prints in a test that passes, but not this.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Returns nvcc, whatever `PITCHSTONE_COMPILER` says. If there is none, it calls [`leave_out`].
pub fn nvcc_for_test() -> Option<Compiler> {
    for_test("nvcc")
}

/// Returns NVRTC, whatever `PITCHSTONE_COMPILER` says. If there is none, it calls [`leave_out`].
pub fn nvrtc_for_test() -> Option<Compiler> {
    for_test("nvrtc")
}

/// Returns the SASS that nvcc makes of `source`. If nvcc or cuobjdump is missing, it calls [`leave_out`].
///
/// # Panics
/// If `source` does not compile.
pub fn sass_for_test(name: &str, source: &str, arch: Arch) -> Option<String> {
    sass(|nvcc| nvcc.compile(name, source, arch))
}

/// Returns the SASS of a generated kernel, from the cache if a capture has compiled it. If nvcc or cuobjdump is
/// missing, it calls [`leave_out`].
pub fn program_sass_for_test(program: &Program, arch: Arch) -> Option<String> {
    sass(|nvcc| nvcc.compile_program(program, arch))
}

fn sass(compile: impl FnOnce(&Compiler) -> Result<Compiled, Error>) -> Option<String> {
    let nvcc = nvcc_for_test()?;
    if nvcc.cuobjdump().is_none() {
        leave_out("cuobjdump");
        return None;
    }
    let sass = compile(&nvcc).and_then(|compiled| nvcc.disassemble(&compiled));
    Some(sass.unwrap_or_else(|error| panic!("{error}")))
}

fn for_test(name: &str) -> Option<Compiler> {
    match Compiler::find(&Environment::current().with("PITCHSTONE_COMPILER", name), None) {
        Ok(compiler) => Some(compiler),
        Err(Error::NotFound { wanted, .. }) => {
            leave_out(wanted);
            None
        }
        Err(error) => panic!("{error}"),
    }
}
