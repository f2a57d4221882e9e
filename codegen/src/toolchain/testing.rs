//! For Pitchstone's own tests that need NVIDIA's tools.

use std::io::Write;

use super::{Arch, Compiled, Compiler, Environment, Error};
use crate::Program;

/// Says that the calling test leaves out what needs `what`.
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

/// nvcc, whatever `PITCHSTONE_COMPILER` says; or `None`, after [`leave_out`].
pub fn nvcc_for_test() -> Option<Compiler> {
    for_test("nvcc")
}

/// NVRTC, whatever `PITCHSTONE_COMPILER` says; or `None`, after [`leave_out`].
pub fn nvrtc_for_test() -> Option<Compiler> {
    for_test("nvrtc")
}

/// The SASS that nvcc makes of `source`; or `None`, after [`leave_out`].
///
/// # Panics
/// If `source` does not compile.
pub fn sass_for_test(name: &str, source: &str, arch: Arch) -> Option<String> {
    sass(|nvcc| nvcc.compile(name, source, arch))
}

/// As [`sass_for_test`], for a kernel of ours. If a capture has compiled it with nvcc, it comes from the cache.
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
