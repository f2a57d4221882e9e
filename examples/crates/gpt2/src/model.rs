//! The forward pass: the host code that launches the kernels, one token at a time.
//!
//! Each layer keeps the vector that it writes, so a token allocates nothing but the scratch memory of a thin
//! `Gemm`.

use pitchstone::algorithms::transpose;
use pitchstone::prelude::*;
use pitchstone::{Error, Result};

use crate::weights::{Affine, LayerWeights};
use crate::{Config, Weights, half, kernels};

const THREADS: u32 = 256;

type Vector = CUDAVector<f32>;
type Floats = Pull<f32>;
type OfTwo = Kernel<fn(Floats, Floats) -> Push<f32>>;
type OfThree = Kernel<fn(Floats, Floats, Floats) -> Push<f32>>;

#[expect(clippy::type_complexity, reason = "a kernel's type is its signature")]
struct Kernels {
    embed: Kernel<fn(Floats, Floats, u32, usize, usize) -> Push<f32>>,
    layer_norm: OfThree,
    linear: OfThree,
    linear_from_inner: OfThree,
    remember: Kernel<fn(Mutable<f32>, Mutable<f32>, Floats, Floats, usize)>,
    attend: OfThree,
    gelu: Kernel<fn(Mutable<f32>)>,
    add: Kernel<fn(Mutable<f32>, Floats)>,
    logits: OfTwo,
    argmax: Kernel<fn(Floats) -> Push<(f32, u32)>>,
}

impl Kernels {
    fn capture(cuda: &Cuda, config: Config) -> Result<Kernels> {
        let Config { width, inner_width, context, epsilon, .. } = config;
        let head_width = width / config.heads;
        let layer_norm = kernel_fn!(|gain: Pull<f32>, bias: Pull<f32>, xs: Pull<f32>| {
            kernels::layer_norm(xs, gain, bias, width, epsilon)
        });
        let linear = |width: usize| {
            kernel_fn!(|matrix: Pull<f32>, bias: Pull<f32>, xs: Pull<f32>| {
                kernels::linear(matrix, bias, xs, width)
            })
        };
        let attend = kernel_fn!(|query: Pull<f32>, keys: Pull<f32>, values: Pull<f32>| {
            kernels::attend(query, keys, values, head_width, context)
        });
        let logits = kernel_fn!(|tokens: Pull<f32>, xs: Pull<f32>| kernels::product(tokens, xs, width));
        Ok(Kernels {
            embed: cuda.capture(THREADS, kernels::embed)?,
            layer_norm: Capture::new(layer_norm).name("layer_norm").threads(THREADS).load(cuda)?,
            linear: Capture::new(linear(width)).name("linear").threads(THREADS).load(cuda)?,
            linear_from_inner: Capture::new(linear(inner_width))
                .name("linear_from_inner")
                .threads(THREADS)
                .load(cuda)?,
            remember: cuda.capture(THREADS, kernels::remember)?,
            attend: Capture::new(attend).name("attend").threads(THREADS).load(cuda)?,
            gelu: cuda.capture(THREADS, kernels::gelu)?,
            add: cuda.capture(THREADS, kernels::add)?,
            logits: Capture::new(logits).name("logits").threads(THREADS).load(cuda)?,
            argmax: cuda.capture(THREADS, kernels::argmax)?,
        })
    }
}

/// A layer norm or a linear layer.
struct Transform {
    kernel: OfThree,
    weight: Vector,
    bias: Vector,
    out: Vector,
}

impl Transform {
    fn norm(kernel: &OfThree, Affine { weight, bias }: &Affine) -> Result<Transform> {
        Transform::new(kernel, kernel.cuda().copy_in(weight)?, bias)
    }

    /// Uploads a linear layer, and transposes its matrix: the file has a column for each output, and the
    /// kernel needs a row.
    fn linear(kernel: &OfThree, Affine { weight, bias }: &Affine) -> Result<Transform> {
        let matrix = transpose(&kernel.cuda().copy_in(weight)?, weight.len() / bias.len(), bias.len())?;
        Transform::new(kernel, matrix, bias)
    }

    fn new(kernel: &OfThree, weight: Vector, bias: &[f32]) -> Result<Transform> {
        let (bias, out) = (kernel.cuda().copy_in(bias)?, kernel.cuda().vector(bias.len())?);
        Ok(Transform { kernel: kernel.clone(), weight, bias, out })
    }

    fn apply(&mut self, xs: &Vector) -> Result<&mut Vector> {
        self.kernel.launch((&self.weight, &self.bias, xs), &mut self.out)?;
        Ok(&mut self.out)
    }
}

/// A linear layer in either precision.
enum Linear {
    Single(Transform),
    Half { matrix: half::Matrix, bias: Vector, out: Vector },
}

impl Linear {
    fn new(kernel: &OfThree, affine: &Affine, is_half: bool) -> Result<Linear> {
        let (Affine { weight, bias }, cuda) = (affine, kernel.cuda());
        if !is_half {
            return Transform::linear(kernel, affine).map(Linear::Single);
        }
        let matrix = half::Matrix::new(cuda, weight, weight.len() / bias.len())?;
        Ok(Linear::Half { matrix, bias: cuda.copy_in(bias)?, out: cuda.vector(bias.len())? })
    }

    fn apply(&mut self, kernels: &Kernels, xs: &Vector) -> Result<&mut Vector> {
        match self {
            Linear::Single(transform) => transform.apply(xs),
            Linear::Half { matrix, bias, out } => {
                matrix.apply(xs, out)?;
                kernels.add.exec((&mut *out, &*bias))?;
                Ok(out)
            }
        }
    }
}

/// The keys and values of the tokens so far.
enum Cache {
    Single { keys: Vector, values: Vector },
    Half(half::Cache),
}

impl Cache {
    fn new(cuda: &Cuda, config: Config, is_half: bool) -> Result<Cache> {
        let rows = || cuda.vector(config.context * config.width);
        Ok(if is_half {
            Cache::Half(half::Cache::new(cuda, config)?)
        } else {
            Cache::Single { keys: rows()?, values: rows()? }
        })
    }

    /// Stores the key and the value of the token at `position`, and attends from its query. `all` holds the
    /// query, the key and the value, in that order.
    fn attend(&mut self, kernels: &Kernels, all: &Vector, position: usize, out: &mut Vector) -> Result<()> {
        let width = out.len();
        let (query, key, value) =
            (all.slice(..width)?, all.slice(width..2 * width)?, all.slice(2 * width..)?);
        match self {
            Cache::Single { keys, values } => {
                kernels.remember.exec((&mut *keys, &mut *values, &key, &value, position))?;
                let seen = (position + 1) * width;
                kernels.attend.launch((&query, &keys.slice(..seen)?, &values.slice(..seen)?), out)
            }
            Cache::Half(cache) => cache.attend([query, key, value], position, out),
        }
    }
}

/// Attention with its key-value cache, and then a feed-forward network.
struct Layer {
    attention_norm: Transform,
    query_key_value: Linear,
    cache: Cache,
    attended: Vector,
    attention_out: Linear,
    feed_forward_norm: Transform,
    expand: Linear,
    contract: Linear,
}

impl Layer {
    fn new(
        cuda: &Cuda,
        kernels: &Kernels,
        config: Config,
        weights: &LayerWeights,
        is_half: bool,
    ) -> Result<Layer> {
        Ok(Layer {
            attention_norm: Transform::norm(&kernels.layer_norm, &weights.attention_norm)?,
            query_key_value: Linear::new(&kernels.linear, &weights.query_key_value, is_half)?,
            cache: Cache::new(cuda, config, is_half)?,
            attended: cuda.vector(config.width)?,
            attention_out: Linear::new(&kernels.linear, &weights.attention_out, is_half)?,
            feed_forward_norm: Transform::norm(&kernels.layer_norm, &weights.feed_forward_norm)?,
            expand: Linear::new(&kernels.linear, &weights.expand, is_half)?,
            contract: Linear::new(&kernels.linear_from_inner, &weights.contract, is_half)?,
        })
    }

    fn apply(&mut self, kernels: &Kernels, state: &mut Vector, position: usize) -> Result<()> {
        let all = self.query_key_value.apply(kernels, self.attention_norm.apply(state)?)?;
        self.cache.attend(kernels, all, position, &mut self.attended)?;
        kernels.add.exec((&mut *state, &*self.attention_out.apply(kernels, &self.attended)?))?;

        let inner = self.expand.apply(kernels, self.feed_forward_norm.apply(state)?)?;
        kernels.gelu.exec((&mut *inner,))?;
        kernels.add.exec((state, &*self.contract.apply(kernels, inner)?))
    }
}

/// A model on a device, and the text that it has read so far.
pub struct Model {
    kernels: Kernels,
    tokens: Vector,
    /// The token embeddings in `f16`, which give the logits of a model in half precision.
    half_tokens: Option<half::Matrix>,
    positions: Vector,
    layers: Vec<Layer>,
    final_norm: Transform,
    /// The hidden state of the last token.
    state: Vector,
    logits: Vector,
    best: CUDAVector<(f32, u32)>,
    /// The position of the next token.
    position: usize,
}

impl Model {
    /// Captures the kernels, and copies the weights to the device.
    pub fn new(cuda: &Cuda, weights: &Weights) -> Result<Model> {
        let config = weights.config;
        let kernels = Kernels::capture(cuda, config)?;
        let layers =
            weights.layers.iter().map(|layer| Layer::new(cuda, &kernels, config, layer, weights.is_half));
        let half_tokens = weights.is_half.then(|| half::Matrix::new(cuda, &weights.tokens, config.width));
        Ok(Model {
            tokens: cuda.copy_in(&weights.tokens)?,
            half_tokens: half_tokens.transpose()?.map(half::Matrix::transposed),
            positions: cuda.copy_in(&weights.positions)?,
            layers: layers.collect::<Result<_>>()?,
            final_norm: Transform::norm(&kernels.layer_norm, &weights.final_norm)?,
            state: cuda.vector(config.width)?,
            logits: cuda.vector(config.vocabulary)?,
            best: cuda.vector(1)?,
            position: 0,
            kernels,
        })
    }

    /// Queues the next token of the text through every layer.
    pub fn read(&mut self, token: u32) -> Result<()> {
        let Model { kernels, tokens, positions, state, position, .. } = self;
        kernels.embed.launch((&*tokens, &*positions, token, *position, state.len()), &mut *state)?;
        for layer in &mut self.layers {
            layer.apply(kernels, state, *position)?;
        }
        *position += 1;
        Ok(())
    }

    /// Computes the logits of what follows the tokens that were read, and waits for the likeliest token.
    pub fn predict(&mut self) -> Result<u32> {
        let normed = self.final_norm.apply(&self.state)?;
        match &mut self.half_tokens {
            Some(tokens) => tokens.apply(normed, &mut self.logits)?,
            None => self.kernels.logits.launch((&self.tokens, &*normed), &mut self.logits)?,
        }
        self.kernels.argmax.launch((&self.logits,), &mut self.best)?;
        match self.best.copy_out()?[0] {
            (logit, token) if logit.is_finite() => Ok(token),
            (logit, _) if self.half_tokens.is_some() => Err(Error::other(format!(
                "a logit is {logit}, so a layer overflows an `f16` or the weights are damaged"
            ))),
            (logit, _) => Err(Error::other(format!("a logit is {logit}, so the weights are damaged"))),
        }
    }

    /// Returns the logits of the last prediction, one for each token.
    pub fn logits(&self) -> Result<Vec<f32>> {
        self.logits.copy_out()
    }
}
