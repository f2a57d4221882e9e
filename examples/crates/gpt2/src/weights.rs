//! A model's `model.safetensors`, read and checked on the host.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pitchstone::prelude::f16;
use safetensors::{Dtype, SafeTensors};

use crate::Config;

/// The parameters of a model, each of the shape that its configuration asks for.
pub struct Weights {
    pub(crate) config: Config,
    /// The token embeddings, with a row for each token. The output layer uses the same matrix to compute the
    /// logits.
    pub(crate) tokens: Vec<f32>,
    pub(crate) positions: Vec<f32>,
    pub(crate) layers: Vec<LayerWeights>,
    pub(crate) final_norm: Affine,
    /// Whether the device holds the matrices as `f16`.
    pub(crate) is_half: bool,
}

pub(crate) struct LayerWeights {
    pub attention_norm: Affine,
    pub query_key_value: Affine,
    pub attention_out: Affine,
    pub feed_forward_norm: Affine,
    pub expand: Affine,
    pub contract: Affine,
}

/// A layer norm's gain or a linear layer's matrix, and its bias. A matrix has a row for each input.
pub(crate) struct Affine {
    pub weight: Vec<f32>,
    pub bias: Vec<f32>,
}

impl Weights {
    pub fn read(path: &Path, config: Config) -> Result<Weights> {
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Weights::parse(&bytes, config).with_context(|| format!("cannot use {}", path.display()))
    }

    fn parse(bytes: &[u8], config: Config) -> Result<Weights> {
        ensure!(
            !bytes.starts_with(b"version https://git-lfs"),
            "it is only a Git LFS pointer; run `git lfs pull` in its folder"
        );
        let file = SafeTensors::deserialize(bytes).context(
            "it is truncated, damaged or not in the safetensors format; delete it and fetch it again",
        )?;
        let Config { width, inner_width, layers, .. } = config;
        let affine = |name: String, shape: &[usize]| -> Result<Affine> {
            Ok(Affine {
                weight: tensor(&file, &format!("{name}.weight"), shape)?,
                bias: tensor(&file, &format!("{name}.bias"), &shape[shape.len() - 1..])?,
            })
        };
        let layer = |i| {
            Ok(LayerWeights {
                attention_norm: affine(format!("h.{i}.ln_1"), &[width])?,
                query_key_value: affine(format!("h.{i}.attn.c_attn"), &[width, 3 * width])?,
                attention_out: affine(format!("h.{i}.attn.c_proj"), &[width, width])?,
                feed_forward_norm: affine(format!("h.{i}.ln_2"), &[width])?,
                expand: affine(format!("h.{i}.mlp.c_fc"), &[width, inner_width])?,
                contract: affine(format!("h.{i}.mlp.c_proj"), &[inner_width, width])?,
            })
        };
        ensure!(
            !file.names().iter().any(|name| name.ends_with(&format!("h.{layers}.ln_1.weight"))),
            "it has more layers than the {layers} in config.json"
        );
        Ok(Weights {
            config,
            tokens: tensor(&file, "wte.weight", &[config.vocabulary, width])?,
            positions: tensor(&file, "wpe.weight", &[config.context, width])?,
            layers: (0..layers).map(layer).collect::<Result<_>>()?,
            final_norm: affine("ln_f".into(), &[width])?,
            is_half: false,
        })
    }

    /// Marks the weights for a model whose products and attention run on tensor cores. Fails if a matrix has
    /// a value that overflows an `f16`.
    pub fn in_half(self) -> Result<Weights> {
        if let Some(x) = self.matrices().flatten().find(|&&x| f16::from_f32(x).is_infinite()) {
            bail!("the weight {x} is too large for the `f16` of --half");
        }
        Ok(Weights { is_half: true, ..self })
    }

    fn matrices(&self) -> impl Iterator<Item = &Vec<f32>> {
        let linear = self
            .layers
            .iter()
            .flat_map(|it| [&it.query_key_value, &it.attention_out, &it.expand, &it.contract]);
        linear.map(|it| &it.weight).chain([&self.tokens])
    }

    /// Returns the bytes of weights that are read for one new token: all but the position embeddings.
    pub fn bytes_per_token(&self) -> usize {
        let affines = self.layers.iter().flat_map(|it| {
            [
                &it.attention_norm,
                &it.query_key_value,
                &it.attention_out,
                &it.feed_forward_norm,
                &it.expand,
                &it.contract,
            ]
        });
        let numbers: usize =
            affines.chain([&self.final_norm]).map(|it| it.weight.len() + it.bias.len()).sum();
        let halved: usize = self.matrices().filter(|_| self.is_half).map(Vec::len).sum();
        (self.tokens.len() + numbers - halved) * size_of::<f32>() + halved * size_of::<f16>()
    }
}

fn tensor(file: &SafeTensors, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
    // The names have the prefix if the model was saved together with its output layer.
    let tensor = file.tensor(name).or_else(|_| file.tensor(&format!("transformer.{name}")));
    let tensor = tensor.ok().with_context(|| format!("it has no tensor `{name}`"))?;
    ensure!(tensor.dtype() == Dtype::F32, "`{name}` holds {}, but only F32 is supported", tensor.dtype());
    ensure!(
        tensor.shape() == shape,
        "`{name}` has the shape {:?}, but config.json asks for {shape:?}",
        tensor.shape()
    );
    let numbers: Vec<f32> = tensor.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
    ensure!(numbers.iter().all(|x| x.is_finite()), "`{name}` holds a NaN or an infinity");
    Ok(numbers)
}
