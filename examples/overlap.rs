//! Overlaps copies with compute: while one stream runs the kernel on its chunk, the other streams transfer
//! theirs.

use pitchstone::prelude::*;

const CHUNK: usize = 1 << 15;
const CHUNKS: usize = 9;

#[kernel]
fn polynomial(xs: Pull<f32>) -> Push<f32> {
    xs.map(|x| (3.0 * x + 2.0) * x + 1.0).push()
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let polynomial = cuda.capture(256, polynomial)?;

    // An asynchronous copy needs pinned host memory.
    let mut inputs = cuda.host_vector::<f32>(CHUNK * CHUNKS, Placement::NearDevice)?;
    let mut results = cuda.host_vector::<f32>(CHUNK * CHUNKS, Placement::NearDevice)?;
    inputs.as_mut_slice()?.copy_from_slice(&random_vec(CHUNK * CHUNKS));
    match inputs.fallback() {
        None => println!("staging memory is on NUMA node {:?}", inputs.node()),
        Some(why) => println!("staging memory is not placed: {why}"),
    }

    // Three streams keep the upload, the kernel and the download all busy.
    let (pool, mut lanes) = (cuda.device_pool()?, Vec::new());
    for _ in 0..3 {
        lanes.push((cuda.stream()?, pool.vector::<f32>(CHUNK)?, pool.vector::<f32>(CHUNK)?));
    }
    for chunk in 0..CHUNKS {
        let (stream, xs, ys) = &mut lanes[chunk % 3];
        let range = chunk * CHUNK..(chunk + 1) * CHUNK;
        stream.run(|| {
            xs.copy_from_async(&inputs.slice(range.clone())?)?;
            launch!(ys <== polynomial <> xs)?;
            results.slice_mut(range)?.copy_from_async(ys)
        })?;
    }

    // Borrowing the results waits for the copies that write them.
    let expected: Vec<f32> = inputs.as_slice()?.iter().map(|x| (3.0 * x + 2.0) * x + 1.0).collect();
    assert_eq!(*results.as_slice()?, expected);
    println!("{CHUNKS} chunks on {} streams: right", lanes.len());
    Ok(())
}
