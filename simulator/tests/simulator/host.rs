//! Moving vectors in and out, and looking at faults.

use bytemuck::Pod;
use pitchstone_simulator::{Error, Fault, FaultKind, LaunchOptions, Memory, Result};

pub fn upload<T: Pod>(memory: &Memory, data: &[T]) -> u64 {
    let address = memory.allocate(size_of_val(data) as u64).unwrap();
    memory.write(address, bytemuck::cast_slice(data)).unwrap();
    address
}

pub fn download<T: Pod>(memory: &Memory, address: u64, len: usize) -> Vec<T> {
    let mut data = vec![T::zeroed(); len];
    memory.read(address, bytemuck::cast_slice_mut(&mut data)).unwrap();
    data
}

/// The schedule with no seed, and `seeds` others.
pub fn schedules(seeds: u64) -> impl Iterator<Item = LaunchOptions> {
    [None]
        .into_iter()
        .chain((0..seeds).map(Some))
        .map(|seed| LaunchOptions { seed, ..LaunchOptions::default() })
}

/// The fault of a launch that must have one of this kind, with `words` in its message.
#[track_caller]
pub fn fault<T>(result: Result<T>, kind: FaultKind, words: &str) -> Fault {
    match result {
        Err(Error::Fault(fault)) if fault.kind == kind && fault.message.contains(words) => *fault,
        Err(other) => panic!("expected a {kind} with {words:?}, but got: {other}"),
        Ok(_) => panic!("expected a {kind}, but the launch succeeded"),
    }
}
