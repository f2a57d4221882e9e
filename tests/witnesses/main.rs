//! Checks the simulator's tensor cores, and our kernels for them, against independent "witnesses": kernels
//! from CUTLASS and Triton, and results recorded on real GPUs.
//!
//! `cargo xtask full witnesses` and `cargo xtask records` run these tests. They pass the folder that holds
//! the witnesses in `PITCHSTONE_WITNESSES`.

#[allow(dead_code)]
#[path = "../suite/matrices.rs"]
mod matrices;
mod ours;
mod records;
#[allow(dead_code)]
#[path = "../suite/sass.rs"]
mod sass;
mod theirs;

use std::path::PathBuf;

use bytemuck::Pod;
use pitchstone_simulator::{Error, FaultKind, Memory, Result};

fn read(name: &str) -> String {
    let folder = std::env::var_os("PITCHSTONE_WITNESSES").expect("xtask runs these tests");
    let path = PathBuf::from(folder).join(name);
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

fn upload<T: Pod>(memory: &Memory, data: &[T]) -> u64 {
    let address = memory.allocate(size_of_val(data) as u64).unwrap();
    memory.write(address, bytemuck::cast_slice(data)).unwrap();
    address
}

fn download<T: Pod>(memory: &Memory, address: u64, len: usize) -> Vec<T> {
    let mut data = vec![T::zeroed(); len];
    memory.read(address, bytemuck::cast_slice_mut(&mut data)).unwrap();
    data
}

/// Returns one mutant of `ptx` for each instruction that starts with one of `opcodes`: the instruction's line
/// number, and the PTX with that line removed.
fn without_each<'a>(ptx: &'a str, opcodes: &'a [&str]) -> impl Iterator<Item = (usize, String)> {
    let found = ptx
        .lines()
        .enumerate()
        .filter(|(_, line)| opcodes.iter().any(|opcode| line.trim().starts_with(opcode)));
    found.map(|(at, _)| {
        let lines: Vec<&str> =
            ptx.lines().enumerate().map(|(n, line)| if n == at { "" } else { line }).collect();
        (at + 1, lines.join("\n"))
    })
}

/// Returns whether the sanitizer reported a race. Panics on any other error.
fn is_race<T>(outcome: Result<T>) -> bool {
    match outcome {
        Ok(_) => false,
        Err(Error::Fault(fault)) if fault.kind == FaultKind::Race => true,
        Err(other) => panic!("{other}"),
    }
}
