//! The layers that `--half` replaces: products and attention on tensor cores, with `f16` matrices and caches.
//!
//! The vectors between the layers stay `f32`, and are narrowed as they go in.

use pitchstone::Result;
use pitchstone::algorithms::{Attention, Gemm};
use pitchstone::prelude::*;

use crate::Config;

const THREADS: u32 = 256;

#[kernel]
fn narrow(xs: Pull<f32>) -> Push<f16> {
    xs.map(|x| x as f16).push()
}

/// Stores a token's key and value in caches that are laid out as head, position, width.
#[kernel]
fn remember(
    keys: Mutable<f16>,
    values: Mutable<f16>,
    key: Pull<f32>,
    value: Pull<f32>,
    position: usize,
    shape: (usize, usize),
) {
    let (context, width) = shape;
    key.zip(value).enumerate().for_each(|(i, (k, v))| {
        let at = (i / width * context + position) * width + i % width;
        keys[at] = k as f16;
        values[at] = v as f16;
    });
}

/// A matrix that multiplies one vector at a time.
pub struct Matrix {
    product: Gemm,
    weight: CUDAVector<f16>,
    input: CUDAVector<f16>,
}

impl Matrix {
    /// Uploads a matrix as `f16`. `weight` has a row for each of the `inputs`.
    pub fn new(cuda: &Cuda, weight: &[f32], inputs: usize) -> Result<Matrix> {
        let product = Gemm::new(1, weight.len() / inputs, inputs);
        let weight: Vec<f16> = weight.iter().copied().map(f16::from_f32).collect();
        Ok(Matrix { product, weight: cuda.copy_in(&weight)?, input: cuda.vector(inputs)? })
    }

    /// Treats the stored matrix as having a row for each output, without moving any data.
    pub fn transposed(self) -> Matrix {
        Matrix { product: self.product.transpose_b(), ..self }
    }

    pub fn apply(&mut self, xs: &CUDAVector<f32>, out: &mut CUDAVector<f32>) -> Result<()> {
        xs.cuda().capture_once((), THREADS, narrow)?.launch((xs,), &mut self.input)?;
        self.product.run_into(&self.input, &self.weight, out)
    }
}

/// A layer's keys and values.
pub struct Cache {
    config: Config,
    query: CUDAVector<f16>,
    keys: CUDAVector<f16>,
    values: CUDAVector<f16>,
}

impl Cache {
    pub fn new(cuda: &Cuda, config: Config) -> Result<Cache> {
        let rows = |count: usize| cuda.vector(count * config.width);
        Ok(Cache { config, query: rows(1)?, keys: rows(config.context)?, values: rows(config.context)? })
    }

    /// Remembers the key and the value of the token at `position`, and attends from its query to all so far.
    pub fn attend(
        &mut self,
        [query, key, value]: [CUDASlice<'_, f32>; 3],
        position: usize,
        out: &mut CUDAVector<f32>,
    ) -> Result<()> {
        let (Config { heads, context, .. }, cuda) = (self.config, query.cuda());
        let width = self.config.width / heads;
        cuda.capture_once((), THREADS, narrow)?.launch((&query,), &mut self.query)?;
        cuda.capture_once((), THREADS, remember)?.exec((
            &mut self.keys,
            &mut self.values,
            &key,
            &value,
            position,
            (context, width),
        ))?;
        Attention::new(heads, 1, position + 1, width).capacity(context).run_into(
            &self.query,
            &self.keys,
            &self.values,
            out,
        )
    }
}
