//! Obsidian's histogram, and the two sorts that are built on it: counting sort, and occurrence sort, which
//! also removes duplicates.

use pitchstone::prelude::*;

/// The number of possible keys. Every key is less than this.
const KEYS: usize = 1000;

/// Counts how often each key occurs.
#[kernel]
fn histogram(counts: Mutable<u32>, keys: Pull<u32>) {
    keys.for_each(|key| {
        counts.atomic_add(key as usize, 1);
    });
}

/// Sets a key's count to 1 if the key occurs at all.
#[kernel]
fn occurrences(counts: Mutable<u32>, keys: Pull<u32>) {
    // Threads with equal keys all store the same value. Without the atomic, that would still be a race.
    keys.for_each(|key| counts.atomic_store(key as usize, 1, Relaxed));
}

/// Computes where each key's run starts in the sorted array. One more element at the end holds the total.
#[kernel]
fn starts(counts: Pull<u32>) -> Push<u32> {
    counts.chain(Pull::once(0)).grid_exclusive_scan(0, |a, b| a + b)
}

/// Writes the sorted array. Each thread takes one possible key, and writes that key's run.
#[kernel]
fn reconstruct(starts: Pull<u32>, len: usize) -> Push<u32> {
    Push::from_fn(len, |out| {
        starts.windows(2).enumerate().for_each(|(key, run)| {
            for i in run[0]..run[1] {
                out.write(i as usize, key as u32);
            }
        });
    })
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let mut host: Vec<u32> = random_vec::<u32>(3000).iter().map(|x| x % KEYS as u32).collect();
    let keys = cuda.copy_in(&host)?;
    let (starts, reconstruct) = (cuda.capture(256, starts)?, cuda.capture(256, reconstruct)?);
    let sorted = |counts: &CUDAVector<u32>| {
        let starts = starts.call((counts,))?;
        let len = starts.peek(KEYS..)?[0] as usize;
        reconstruct.call((&starts, len))?.copy_out()
    };

    let mut counts = cuda.vector::<u32>(KEYS)?;
    exec!(cuda.capture(256, histogram)? <:> counts <> keys)?;
    let mut expected = vec![0; KEYS];
    host.iter().for_each(|&key| expected[key as usize] += 1);
    assert_eq!(counts.copy_out()?, expected);

    host.sort();
    assert_eq!(sorted(&counts)?, host);
    println!("counting sort: {} keys", host.len());

    counts.fill(0)?;
    exec!(cuda.capture(256, occurrences)? <:> counts <> keys)?;
    host.dedup();
    assert_eq!(sorted(&counts)?, host);
    println!("occurrence sort: {} distinct keys", host.len());
    Ok(())
}
