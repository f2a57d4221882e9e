//! Helpers that copy vectors to and from the device, and that check faults.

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

/// Returns the options for the unseeded schedule, and for `seeds` seeded ones.
pub fn schedules(seeds: u64) -> impl Iterator<Item = LaunchOptions> {
    [None]
        .into_iter()
        .chain((0..seeds).map(Some))
        .map(|seed| LaunchOptions { seed, ..LaunchOptions::default() })
}

/// Asserts that a launch failed with this kind of fault, with `words` in its message, and returns the fault.
#[track_caller]
pub fn fault<T>(result: Result<T>, kind: FaultKind, words: &str) -> Fault {
    match result {
        Err(Error::Fault(fault)) if fault.kind == kind && fault.message.contains(words) => *fault,
        Err(other) => panic!("expected a {kind} with {words:?}, but got: {other}"),
        Ok(_) => panic!("expected a {kind}, but the launch succeeded"),
    }
}
