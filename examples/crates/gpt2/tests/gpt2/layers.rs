//! Each kernel, and the whole forward pass, against plain Rust.

use gpt2::{Config, Model, Weights, kernels};
use pitchstone::Result;
use pitchstone::prelude::*;

use crate::plain;
use crate::tiny::{CONTEXT, EPSILON, Tiny, noise};

fn upload(cuda: &Cuda, xs: &[f64]) -> Result<CUDAVector<f32>> {
    cuda.copy_in(&xs.iter().map(|&x| x as f32).collect::<Vec<_>>())
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f64]) {
    assert_eq!(actual.len(), expected.len());
    for (i, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((f64::from(actual) - expected).abs() < 1e-4, "element {i} is {actual}, not {expected}");
    }
}

#[test]
fn the_forward_pass_gives_the_logits_of_plain_rust_at_every_position() -> anyhow::Result<()> {
    let (tiny, cuda) = (Tiny::random(), Cuda::new()?);
    let folder = tiny.save();
    let config = Config::read(&folder.path().join("config.json"))?;
    let weights = Weights::read(&folder.path().join("model.safetensors"), config)?;
    let used = tiny.tensors.iter().filter(|(name, _)| *name != "wpe.weight");
    assert_eq!(weights.bytes_per_token(), used.map(|(_, tensor)| 4 * tensor.numbers.len()).sum::<usize>());

    let mut model = Model::new(&cuda, &weights)?;
    let text: [u32; CONTEXT] = [256, 0, 7, 7, 200, 31, 255, 32, 1, 99, 7];
    for (i, &token) in text.iter().enumerate() {
        model.read(token)?;
        let expected = plain::logits(&tiny, &text[..=i]);
        assert_eq!(model.predict()?, plain::argmax(&expected));
        assert_close(&model.logits()?, &expected);
    }
    assert!(model.read(0).and_then(|()| model.predict()).is_err(), "the context is full");
    Ok(())
}

#[test]
fn embed_adds_two_rows() -> Result<()> {
    let (cuda, tokens, positions) = (Cuda::new()?, noise(5 * 37, 1), noise(3 * 37, 2));
    let embed = cuda.capture(32, kernels::embed)?;
    let out = embed.call((&upload(&cuda, &tokens)?, &upload(&cuda, &positions)?, 4, 1, 37))?;
    assert_close(&out.copy_out()?, &plain::add(&tokens[4 * 37..], &positions[37..]));
    Ok(())
}

#[test]
fn layer_norm_takes_rows_far_from_zero_and_rows_of_equals() -> Result<()> {
    const WIDTH: usize = 101;
    let (cuda, gain, bias, epsilon) = (Cuda::new()?, noise(WIDTH, 1), noise(WIDTH, 2), EPSILON as f32);
    let rows = [noise(WIDTH, 3), plain::add(&noise(WIDTH, 4), &[64.0; WIDTH]), vec![3.0; WIDTH]];
    let norm = kernel_fn!(|xs: Pull<f32>, gain: Pull<f32>, bias: Pull<f32>| {
        kernels::layer_norm(xs, gain, bias, WIDTH, epsilon)
    });
    let inputs = (&upload(&cuda, &rows.concat())?, &upload(&cuda, &gain)?, &upload(&cuda, &bias)?);
    let expected = rows.map(|row| plain::layer_norm(&row, &gain, &bias)).concat();
    assert_close(&cuda.capture(64, norm)?.call(inputs)?.copy_out()?, &expected);
    Ok(())
}

#[test]
fn product_and_linear_multiply_each_row() -> Result<()> {
    let cuda = Cuda::new()?;
    for (rows, width) in [(1, 1), (17, 133), (35, 128)] {
        let (matrix, bias, xs) = (noise(rows * width, 1), noise(rows, 2), noise(width, 3));
        let expected: Vec<f64> = matrix.chunks(width).map(|row| plain::dot(row, &xs)).collect();
        let (matrix, xs) = (upload(&cuda, &matrix)?, upload(&cuda, &xs)?);

        let product = kernel_fn!(|matrix: Pull<f32>, xs: Pull<f32>| kernels::product(matrix, xs, width));
        assert_close(&cuda.capture(96, product)?.call((&matrix, &xs))?.copy_out()?, &expected);
        let linear = kernel_fn!(|matrix: Pull<f32>, bias: Pull<f32>, xs: Pull<f32>| {
            kernels::linear(matrix, bias, xs, width)
        });
        let out = cuda.capture(96, linear)?.call((&matrix, &upload(&cuda, &bias)?, &xs))?;
        assert_close(&out.copy_out()?, &plain::add(&expected, &bias));
    }
    Ok(())
}

#[test]
fn gelu_and_add_work_in_place() -> Result<()> {
    let (cuda, ys) = (Cuda::new()?, noise(161, 1));
    let xs: Vec<f64> = (-80..=80).map(|i| f64::from(i) / 8.0).collect();
    let mut out = upload(&cuda, &xs)?;
    cuda.capture(32, kernels::gelu)?.exec((&mut out,))?;
    let expected: Vec<f64> = xs.into_iter().map(plain::gelu).collect();
    assert_close(&out.copy_out()?, &expected);
    cuda.capture(32, kernels::add)?.exec((&mut out, &upload(&cuda, &ys)?))?;
    assert_close(&out.copy_out()?, &plain::add(&expected, &ys));
    Ok(())
}

#[test]
fn remember_writes_one_row_of_each_cache() -> Result<()> {
    let cuda = Cuda::new()?;
    let (mut keys, mut values) = (cuda.filled(6, 8.0f32)?, cuda.filled(6, 9.0f32)?);
    let (key, value) = (cuda.copy_in(&[1.0, 2.0])?, cuda.copy_in(&[3.0, 4.0])?);
    cuda.capture(32, kernels::remember)?.exec((&mut keys, &mut values, &key, &value, 1))?;
    assert_eq!(keys.copy_out()?, [8.0, 8.0, 1.0, 2.0, 8.0, 8.0]);
    assert_eq!(values.copy_out()?, [9.0, 9.0, 3.0, 4.0, 9.0, 9.0]);
    Ok(())
}

#[test]
fn attend_takes_any_length_and_scores_whose_exp_overflows() -> Result<()> {
    const WIDTH: usize = 2 * 35;
    let cuda = Cuda::new()?;
    let attend = kernel_fn!(|query: Pull<f32>, keys: Pull<f32>, values: Pull<f32>| {
        kernels::attend(query, keys, values, 35, 77)
    });
    let attend = cuda.capture(64, attend)?;
    for (len, scale) in [(1, 1.0), (33, 4.0), (77, 4.0), (9, 512.0)] {
        let query: Vec<f64> = noise(WIDTH, 1).iter().map(|x| x * scale).collect();
        let (keys, values) = (noise(len * WIDTH, 2), noise(len * WIDTH, 3));
        let out = attend.call((&upload(&cuda, &query)?, &upload(&cuda, &keys)?, &upload(&cuda, &values)?))?;
        let (keys, values): (Vec<_>, Vec<_>) = keys.chunks(WIDTH).zip(values.chunks(WIDTH)).unzip();
        assert_close(&out.copy_out()?, &plain::attend(&query, &keys, &values, 2));
    }
    Ok(())
}

#[test]
fn argmax_finds_the_first_of_equals_and_any_nan() -> Result<()> {
    let cuda = Cuda::new()?;
    let argmax = cuda.capture(64, kernels::argmax)?;
    let mut logits = vec![-30.0f32; 5003];
    for token in [5002, 2500, 1, 0] {
        logits[token] = -2.0;
        assert_eq!(argmax.call((&cuda.copy_in(&logits)?,))?.copy_out()?, [(-2.0, token as u32)]);
    }
    logits[77] = f32::NAN;
    assert_eq!(argmax.call((&cuda.copy_in(&logits)?,))?.copy_out()?[0].1, 77);
    Ok(())
}
