//! Tests of collectives on the suite's own devices. On a GPU host they use NVIDIA's NCCL, and form the GPU
//! kit's step `nccl`.

use std::thread;
use std::time::Duration;

use pitchstone::collective::{self, Communicator, Reduction};
use pitchstone::prelude::*;
use pitchstone::{ErrorKind, Result};
use pitchstone_codegen::toolchain::leave_out;

#[kernel]
fn share_of(total: u32, parts: Pull<u32>) -> Push<u32> {
    parts.map(|parts| total / parts).push()
}

fn keys_of(rank: usize) -> Vec<u32> {
    (0..500 + 100 * rank as u32).map(|n| (n + rank as u32).wrapping_mul(0x9e37_79b9) % 97).collect()
}

/// Makes each kind of collective call as one rank, and returns that rank's part of the sorted keys.
fn tour(group: Communicator) -> Result<Vec<u32>> {
    let (cuda, rank, size) = (group.cuda(), group.rank() as u32, group.size() as u32);
    let mut xs = cuda.copy_in(&(0..size).map(|to| 100 * rank + to).collect::<Vec<_>>())?;
    let column: Vec<_> = (0..size).map(|from| 100 * from + rank).collect();
    assert_eq!(group.all_to_all(&xs)?.copy_out()?, column);
    assert_eq!(group.reduce_scatter(&xs, Reduction::Sum)?.copy_out()?, [column.iter().sum()]);
    assert!(group.all_gather(&xs.slice(..1)?)?.copy_out()?.into_iter().eq((0..size).map(|from| 100 * from)));
    let (mut theirs, previous) = (cuda.vector::<u32>(1)?, (rank + size - 1) % size);
    group
        .exchange()
        .send(&xs.slice(..1)?, ((rank + 1) % size) as usize)
        .recv(&mut theirs, previous as usize)
        .run()?;
    assert_eq!(theirs.copy_out()?, [100 * previous]);
    group.broadcast(&mut xs, group.size() - 1)?;
    assert_eq!(xs.peek(..1)?, [100 * (size - 1)]);

    let mut ones = cuda.filled(1000, 1.0f32)?;
    let graph = cuda.record(|| group.all_reduce(&mut ones, Reduction::Sum))?;
    graph.launch().and_then(|()| graph.launch())?;
    assert_eq!(ones.copy_out()?, [(size * size) as f32; 1000]);

    // The last rank divides by zero.
    let mut shares = cuda.capture(32, share_of)?.call((12, &cuda.filled(1, size - 1 - rank)?))?;
    group.all_reduce(&mut shares, Reduction::Max)?;
    assert_eq!(shares.copy_out().map_err(|error| error.kind()), Err(ErrorKind::Panic));

    collective::sort(&group, &cuda.copy_in(&keys_of(group.rank()))?)?.copy_out()
}

fn tour_on(devices: &[Cuda]) -> Result<()> {
    let groups = match Communicator::builder().timeout(Duration::from_secs(50)).local(devices) {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            leave_out("NCCL");
            return Ok(());
        }
        groups => groups?,
    };
    let threads: Vec<_> = groups.into_iter().map(|group| thread::spawn(|| tour(group))).collect();
    let shares = threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>>>()?;
    let mut expected: Vec<_> = (0..devices.len()).flat_map(keys_of).collect();
    expected.sort();
    assert_eq!(shares.concat(), expected);
    println!("a communicator of {} x {}", devices.len(), devices[0].properties().name);
    Ok(())
}

/// Both cases are in one test, because NCCL forbids two threads to use two communicators on one GPU at the
/// same time.
#[test]
fn one_rank_and_then_all_gpus() -> Result<()> {
    tour_on(&[Cuda::new()?])?;
    let count = devices()?.len() as u32;
    if count > 1 { tour_on(&(0..count).map(Cuda::device).collect::<Result<Vec<_>>>()?) } else { Ok(()) }
}
