//! Compares `Philox` with cuRAND's device implementation, which runs on the simulator. `cargo xtask full
//! curand` installs cuRAND's headers and runs this test.

use bytemuck::{cast_slice, pod_collect_to_vec};
use pitchstone::prelude::*;
use pitchstone::rng::Philox;
use pitchstone_cudart_stand_in::{Cub, Input};

/// The number of words that the cuRAND baseline generates for each seed.
const WORDS: usize = 11;

#[kernel(host)]
fn words(seed: u64, stream: u64) -> [u32; WORDS] {
    let (mut philox, mut words) = (Philox::new(seed, stream), [0; WORDS]);
    for word in &mut words {
        *word = philox.next_u32();
    }
    words
}

#[test]
fn philox_gives_curands_words() -> anyhow::Result<()> {
    let seeds = [&[0, 0, 1, u64::MAX, 1 << 32][..], &random_vec(200)].concat();
    let streams = [&[0, 1, u32::MAX.into(), u64::MAX, 1 << 32][..], &random_vec(200)].concat();
    let inputs =
        [&seeds, &streams].map(|xs| Input { bytes: cast_slice::<u64, u8>(xs).to_vec(), len: xs.len() });
    let run =
        Cub::default().run("philox", &inputs, ([4 * WORDS * seeds.len(), 0], 0), &Default::default())?;
    let expected: Vec<[u32; WORDS]> = pod_collect_to_vec(&run.outputs[0]);

    assert_eq!(
        seeds.iter().zip(&streams).map(|(&seed, &stream)| words(seed, stream)).collect::<Vec<_>>(),
        expected
    );
    let cuda = Cuda::simulator()?;
    let kernel = kernel_fn!(|seeds: Pull<u64>, streams: Pull<u64>| seeds
        .zip_with(streams, |seed, stream| words(seed, stream))
        .push());
    assert_eq!(
        cuda.capture(64, kernel)?.call((&cuda.copy_in(&seeds)?, &cuda.copy_in(&streams)?))?.copy_out()?,
        expected
    );
    Ok(())
}
