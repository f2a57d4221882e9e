//! Causal attention on tensor cores, by the online softmax of FlashAttention. The scores never leave the
//! registers.

use pitchstone::prelude::*;
use pitchstone::tile::Tile;

const WIDTH: usize = 32;
/// The number of queries that a block takes, and of keys in each step of its loop.
const SIDE: usize = 32;

#[kernel]
fn flash_attention(q: Pull<f16>, k: Pull<f16>, v: Pull<f16>) -> Push<f32> {
    let (q, k, v) = (q.split_up(WIDTH), k.split_up(WIDTH), v.split_up(WIDTH));
    let part = |rows: Pull<Pull<f16>>, top: usize| rows.tile((top, 0), (SIDE, WIDTH), f16::ZERO);
    Pull::indices(q.len() / SIDE).per_block(|block| {
        let queries = Tile::load(part(q, block * SIDE));
        let (mut peaks, mut totals) = (Tile::filled(SIDE, 1, f32::MIN), Tile::filled(SIDE, 1, 0.0f32));
        let mut sums = Tile::filled(SIDE, WIDTH, 0.0f32);
        #[pipeline(2)]
        for step in 0..block + 1 {
            let products =
                Tile::filled(SIDE, SIDE, 0.0f32).add_product(queries, part(k, step * SIDE).transpose());
            let scores = products.map_indexed(|(row, col), x| {
                if step < block || col <= row { x / (WIDTH as f32).sqrt() } else { f32::NEG_INFINITY }
            });
            let higher = scores.reduce_rows(|a, b| a.max(b)).zip_with(peaks, |a, b| a.max(b));
            let weights = scores.zip_with(higher, |x, peak| fast::exp(x - peak));

            // The sums so far were weighted relative to the old maximum, so rescale them to the new one.
            let fading = peaks.zip_with(higher, |old, new| fast::exp(old - new));
            let faded = |tile: Tile<f32>| tile.zip_with(fading, |x, fade| x * fade);
            totals = faded(totals).zip_with(weights.reduce_rows(|a, b| a + b), |a, b| a + b);
            sums = faded(sums).add_product(weights.map(|x| x as f16), part(v, step * SIDE));
            peaks = higher;
        }
        sums.zip_with(totals, |x, total| x / total).push()
    })
}

fn main() -> pitchstone::Result<()> {
    let (cuda, len) = (Cuda::new()?, 3 * SIDE);
    let [q, k, v] = [(); 3].map(|()| random_vec::<f16>(len * WIDTH));
    let inputs = (&cuda.copy_in(&q)?, &cuda.copy_in(&k)?, &cuda.copy_in(&v)?);
    let results = cuda.capture(64, flash_attention)?.call(inputs)?.copy_out()?;

    assert_eq!(results.len(), q.len());
    for (position, (query, result)) in q.chunks(WIDTH).zip(results.chunks(WIDTH)).enumerate() {
        let dot = |key: &[f16]| key.iter().zip(query).map(|(x, y)| x.to_f64() * y.to_f64()).sum::<f64>();
        let weight = |key| (dot(key) / (WIDTH as f64).sqrt()).exp();
        let weights: Vec<f64> = k.chunks(WIDTH).take(position + 1).map(weight).collect();
        for (col, &got) in result.iter().enumerate() {
            let sum: f64 =
                weights.iter().zip(v.chunks(WIDTH)).map(|(w, value)| w * value[col].to_f64()).sum();
            assert!((f64::from(got) - sum / weights.iter().sum::<f64>()).abs() < 1e-3);
        }
    }
    println!("flash attention over {len} positions agrees with plain Rust");
    Ok(())
}
