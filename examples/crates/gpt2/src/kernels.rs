//! The layers of GPT-2, for one token at a time. None is tuned.
//!
//! Each `#[comptime]` size comes from the model's configuration, and is a constant of the compiled kernel.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use pitchstone::prelude::*;

/// How many rows of a matrix share one copy of the vector that they multiply.
const ROWS_PER_BLOCK: usize = 16;

/// Adds a token's embedding to its position's embedding.
#[kernel]
pub fn embed(
    tokens: Pull<f32>,
    positions: Pull<f32>,
    token: u32,
    position: usize,
    width: usize,
) -> Push<f32> {
    let token = tokens.split_up(width)[token as usize];
    let position = positions.split_up(width)[position];
    token.zip_with(position, |a, b| a + b).push()
}

/// Gives each row a mean of zero and a variance of one, then scales and shifts it. A block takes a row.
#[kernel]
pub fn layer_norm(
    xs: Pull<f32>,
    gain: Pull<f32>,
    bias: Pull<f32>,
    #[comptime] width: usize,
    #[comptime] epsilon: f32,
) -> Push<f32> {
    xs.split_up(width).per_block(|row| {
        let row = row.compute();
        let mean = row.sum() / width as f32;
        let variance = row.map(|x| (x - mean) * (x - mean)).sum() / width as f32;
        let scale = 1.0 / (variance + epsilon).sqrt();
        row.zip(gain).zip_with(bias, |(x, gain), bias| (x - mean) * scale * gain + bias)
    })
}

#[kernel]
fn dot(xs: Pull<f32>, ys: Pull<f32>) -> f32 {
    xs.zip_with(ys, |x, y| x * y).sum()
}

/// Multiplies a matrix with `width` columns by a vector. A warp takes a row, and a block shares the vector.
#[kernel]
pub fn product(matrix: Pull<f32>, xs: Pull<f32>, #[comptime] width: usize) -> Push<f32> {
    matrix.split_up(width).chunks(ROWS_PER_BLOCK).per_block(|rows| {
        let xs = xs.resize(width, 0.0).compute();
        rows.per_warp(|row| dot(row, xs))
    })
}

/// Multiplies as [`product`] does, and adds a bias to each row's result.
#[kernel]
pub fn linear(matrix: Pull<f32>, bias: Pull<f32>, xs: Pull<f32>, #[comptime] width: usize) -> Push<f32> {
    matrix.split_up(width).zip(bias).chunks(ROWS_PER_BLOCK).per_block(|rows| {
        let xs = xs.resize(width, 0.0).compute();
        rows.per_warp(|(row, bias)| dot(row, xs) + bias)
    })
}

/// Applies GELU in place, in the `tanh` approximation that GPT-2 was trained with.
#[kernel]
pub fn gelu(xs: Mutable<f32>) {
    xs.update(|_, x| 0.5 * x * (1.0 + (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x)).tanh()));
}

/// Adds `ys` to `xs`, for a residual connection.
#[kernel]
pub fn add(xs: Mutable<f32>, ys: Pull<f32>) {
    xs.update(|i, x| x + ys[i]);
}

/// Stores a token's key and value in the cache, which has a row of each for every position.
#[kernel]
pub fn remember(keys: Mutable<f32>, values: Mutable<f32>, key: Pull<f32>, value: Pull<f32>, position: usize) {
    key.zip(value).enumerate().for_each(|(i, (k, v))| {
        keys[position * key.len() + i] = k;
        values[position * key.len() + i] = v;
    });
}

/// Computes scaled dot-product attention of one token's query to the rows of `keys` and `values`, of which
/// there are at most `context`. A block takes a head. Within it a warp takes each key, and then a thread
/// takes each column of the values.
#[kernel]
pub fn attend(
    query: Pull<f32>,
    keys: Pull<f32>,
    values: Pull<f32>,
    #[comptime] head_width: usize,
    #[comptime] context: usize,
) -> Push<f32> {
    let (keys, values) = (keys.split_up(query.len()), values.split_up(query.len()));
    query.split_up(head_width).enumerate().per_block(|(head, query)| {
        let query = query.compute();
        let scores = Mutable::filled(context, 0.0f32);
        keys.enumerate().for_each_warp(|(position, key)| {
            scores[position] = dot(query, key.split_up(head_width)[head]) / (head_width as f32).sqrt();
        });

        // The softmax, in place: `weights` is a live view, so it sees the update.
        let weights = scores.pull().take(keys.len());
        let peak = weights.reduce(f32::NEG_INFINITY, |a, b| a.max(b));
        scores.update(|_, score| (score - peak).exp());
        let total = weights.sum();

        let columns = values.transpose().split_up(head_width)[head];
        columns
            .map(|column| column.zip(weights).fold(0.0, |sum, (value, weight)| sum + value * weight) / total)
    })
}

/// Finds the greatest logit and its token. Among equals the first wins, and a NaN beats every number.
#[kernel]
pub fn argmax(logits: Pull<f32>) -> Push<(f32, u32)> {
    logits
        .enumerate()
        .map(|(token, logit)| (logit, token as u32))
        .grid_reduce((f32::NEG_INFINITY, 0u32), |a, b| if b.0 > a.0 || b.0.is_nan() { b } else { a })
}
