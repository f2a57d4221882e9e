//! A model's `config.json`.

use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::text::read_text;

/// The sizes of a model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Config {
    /// The width of the hidden state, which is also that of an embedding.
    pub width: usize,
    /// The width inside the feed-forward layers.
    pub inner_width: usize,
    pub heads: usize,
    pub layers: usize,
    /// The greatest number of tokens in a text.
    pub context: usize,
    pub vocabulary: usize,
    pub epsilon: f32,
    pub end_of_text: Option<u32>,
}

/// The settings as `config.json` names them.
#[derive(Deserialize)]
struct Saved {
    n_embd: NonZeroU32,
    n_inner: Option<NonZeroU32>,
    n_head: NonZeroU32,
    n_layer: NonZeroU32,
    n_positions: NonZeroU32,
    vocab_size: NonZeroU32,
    layer_norm_epsilon: f32,
    eos_token_id: Option<u32>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Config> {
        Config::parse(&read_text(path)?).with_context(|| format!("cannot use {}", path.display()))
    }

    fn parse(text: &str) -> Result<Config> {
        let settings: Value = serde_json::from_str(text).context("it is not valid JSON")?;
        // Any other value needs a layer that the kernels do not implement. These values are also
        // transformers' defaults.
        for (name, supported) in [
            ("model_type", json!("gpt2")),
            ("activation_function", json!("gelu_new")),
            ("scale_attn_weights", json!(true)),
            ("scale_attn_by_inverse_layer_idx", json!(false)),
            ("tie_word_embeddings", json!(true)),
        ] {
            let value = settings.get(name).unwrap_or(&supported);
            ensure!(*value == supported, "`{name}` is {value}, but only {supported} is supported");
        }

        // Parsing the text again, and not `settings`, puts a line and a column in the errors.
        let saved: Saved = serde_json::from_str(text)?;
        let size = |size: NonZeroU32| size.get() as usize;
        let (width, heads, epsilon) = (size(saved.n_embd), size(saved.n_head), saved.layer_norm_epsilon);
        ensure!(width % heads == 0, "`n_head` is {heads}, which does not divide `n_embd`, {width}");
        ensure!(epsilon >= 0.0, "`layer_norm_epsilon` is {epsilon}, but cannot be negative");
        Ok(Config {
            width,
            inner_width: saved.n_inner.map_or(4 * width, size),
            heads,
            layers: size(saved.n_layer),
            context: size(saved.n_positions),
            vocabulary: size(saved.vocab_size),
            epsilon,
            end_of_text: saved.eos_token_id,
        })
    }
}
