//! GPT-2 in plain Rust and `f64`, from the file's own layout and with no cache: the tests' reference.

use std::f64::consts::PI;

use crate::tiny::{EPSILON, HEADS, LAYERS, Tiny, WIDTH};

pub fn dot(xs: &[f64], ys: &[f64]) -> f64 {
    xs.iter().zip(ys).map(|(x, y)| x * y).sum()
}

pub fn add(xs: &[f64], ys: &[f64]) -> Vec<f64> {
    xs.iter().zip(ys).map(|(x, y)| x + y).collect()
}

pub fn layer_norm(xs: &[f64], gain: &[f64], bias: &[f64]) -> Vec<f64> {
    let mean = xs.iter().sum::<f64>() / xs.len() as f64;
    let variance = xs.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / xs.len() as f64;
    (0..xs.len()).map(|i| (xs[i] - mean) / (variance + EPSILON).sqrt() * gain[i] + bias[i]).collect()
}

pub fn gelu(x: f64) -> f64 {
    x / 2.0 * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

pub fn attend(query: &[f64], keys: &[&[f64]], values: &[&[f64]], heads: usize) -> Vec<f64> {
    let size = query.len() / heads;
    let column = |i: usize| {
        let head = i / size * size..(i / size + 1) * size;
        let score = |key: &&[f64]| dot(&query[head.clone()], &key[head.clone()]) / (size as f64).sqrt();
        let weights: Vec<f64> = keys.iter().map(score).map(f64::exp).collect();
        values.iter().zip(&weights).map(|(value, weight)| value[i] * weight).sum::<f64>()
            / weights.iter().sum::<f64>()
    };
    (0..query.len()).map(column).collect()
}

pub fn argmax(xs: &[f64]) -> u32 {
    (0..xs.len()).rev().max_by(|&a, &b| xs[a].total_cmp(&xs[b])).unwrap() as u32
}

/// Returns the logits of the token after `text`.
pub fn logits(model: &Tiny, text: &[u32]) -> Vec<f64> {
    let tensor = |name: &str| &model.tensors[name].numbers[..];
    let pair = |name: &str| (tensor(&format!("{name}.weight")), tensor(&format!("{name}.bias")));
    let norm = |name: &str, xs: &[f64]| layer_norm(xs, pair(name).0, pair(name).1);
    let linear = |name: &str, xs: &[f64]| -> Vec<f64> {
        let (matrix, bias) = pair(name);
        let output = |j| bias[j] + (0..xs.len()).map(|i| xs[i] * matrix[i * bias.len() + j]).sum::<f64>();
        (0..bias.len()).map(output).collect()
    };
    let row = |name, i: usize| &tensor(name)[i * WIDTH..][..WIDTH];

    let embed = |(i, &token)| add(row("wte.weight", token as usize), row("wpe.weight", i));
    let mut states: Vec<Vec<f64>> = text.iter().enumerate().map(embed).collect();
    for layer in 0..LAYERS {
        let name = |part| format!("h.{layer}.{part}");
        let all: Vec<_> =
            states.iter().map(|xs| linear(&name("attn.c_attn"), &norm(&name("ln_1"), xs))).collect();
        let third = |n: usize| all.iter().map(|it| &it[n * WIDTH..][..WIDTH]).collect::<Vec<_>>();
        let (queries, keys, values) = (third(0), third(1), third(2));
        for (i, xs) in states.iter_mut().enumerate() {
            *xs = add(
                xs,
                &linear(&name("attn.c_proj"), &attend(queries[i], &keys[..=i], &values[..=i], HEADS)),
            );
            let inner: Vec<_> =
                linear(&name("mlp.c_fc"), &norm(&name("ln_2"), xs)).into_iter().map(gelu).collect();
            *xs = add(xs, &linear(&name("mlp.c_proj"), &inner));
        }
    }
    let last = norm("ln_f", states.last().unwrap());
    tensor("wte.weight").chunks(WIDTH).map(|row| dot(row, &last)).collect()
}
