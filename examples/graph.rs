//! CUDA graphs: records several launches once, and replays them with a value that changes.

use pitchstone::prelude::*;

#[kernel]
fn scale(factor: Uniform<u32>, xs: Pull<u32>) -> Push<u32> {
    let factor = factor.get();
    xs.map(|x| factor * x).push()
}

#[kernel]
fn increment(xs: Pull<u32>) -> Push<u32> {
    xs.map(|x| x + 1).push()
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let (scale, increment) = (cuda.capture(256, scale)?, cuda.capture(256, increment)?);
    let (mut xs, mut factor) = (cuda.copy_in(&[1, 2, 3])?, cuda.uniform(0)?);

    // Nothing runs here. The graph keeps `scaled` alive.
    let step = cuda.record(|| {
        let scaled = scale.call((&factor, &xs))?;
        launch!(xs <== increment <> scaled)
    })?;

    for value in [10, 2] {
        factor.set(value)?;
        step.launch()?;
    }
    assert_eq!(xs.copy_out()?, [1, 2, 3].map(|x| (10 * x + 1) * 2 + 1));
    println!("{:?}", xs.copy_out()?);
    Ok(())
}
