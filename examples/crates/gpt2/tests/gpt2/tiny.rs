//! A made-up model. Its sizes are odd, so that no warp or block comes out even, and a token is a byte.

use std::collections::BTreeMap;
use std::fs;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const WIDTH: usize = 39;
pub const INNER_WIDTH: usize = 71;
pub const HEADS: usize = 3;
pub const LAYERS: usize = 2;
pub const CONTEXT: usize = 11;
pub const END_OF_TEXT: u32 = 256;
/// The layer norm's epsilon, which is large enough to affect the results.
pub const EPSILON: f64 = 0.03125;

/// Returns numbers from -1 to 1 that an `f32` holds exactly, from a linear congruential generator.
pub fn noise(len: usize, seed: u64) -> Vec<f64> {
    let step = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
    let states = std::iter::successors(Some(seed), step).skip(2);
    states.take(len).map(|state| (state >> 48) as f64 / 32768.0 - 1.0).collect()
}

pub struct Tensor {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub numbers: Vec<f64>,
}

pub struct Tiny {
    pub config: Value,
    pub tokenizer: Value,
    pub tensors: BTreeMap<String, Tensor>,
}

impl Tiny {
    pub fn random() -> Tiny {
        let config = json!({
            "model_type": "gpt2", "n_embd": WIDTH, "n_inner": INNER_WIDTH, "n_head": HEADS, "n_layer": LAYERS,
            "n_positions": CONTEXT, "vocab_size": 257, "layer_norm_epsilon": EPSILON, "eos_token_id": END_OF_TEXT,
        });
        let mut tensors = BTreeMap::new();
        let mut insert = |name: String, shape: &[usize], scale: f64| {
            let numbers =
                noise(shape.iter().product(), tensors.len() as u64).iter().map(|x| x * scale).collect();
            tensors.insert(name, Tensor { dtype: Dtype::F32, shape: shape.into(), numbers });
        };
        insert("wte.weight".into(), &[257, WIDTH], 1.0);
        insert("wpe.weight".into(), &[CONTEXT, WIDTH], 1.0);
        let mut affine = |name: String, shape: &[usize]| {
            insert(format!("{name}.weight"), shape, if shape.len() == 1 { 2.0 } else { 0.25 });
            insert(format!("{name}.bias"), &shape[shape.len() - 1..], 0.5);
        };
        affine("ln_f".into(), &[WIDTH]);
        for i in 0..LAYERS {
            affine(format!("h.{i}.ln_1"), &[WIDTH]);
            affine(format!("h.{i}.attn.c_attn"), &[WIDTH, 3 * WIDTH]);
            affine(format!("h.{i}.attn.c_proj"), &[WIDTH, WIDTH]);
            affine(format!("h.{i}.ln_2"), &[WIDTH]);
            affine(format!("h.{i}.mlp.c_fc"), &[WIDTH, INNER_WIDTH]);
            affine(format!("h.{i}.mlp.c_proj"), &[INNER_WIDTH, WIDTH]);
        }
        Tiny { config, tokenizer: tokenizer(), tensors }
    }

    /// Makes a model that continues any one token with `script`. Each position's embedding is a huge multiple
    /// of the embedding of the token that is to follow, and so outweighs everything else.
    pub fn reciting(script: impl IntoIterator<Item = u32>) -> Tiny {
        let mut model = Tiny::random();
        model.tensor("ln_f.weight").numbers.fill(1.0);
        model.tensor("ln_f.bias").numbers.fill(0.0);
        let tokens = model.tensor("wte.weight").numbers.clone();
        for (row, token) in model.tensor("wpe.weight").numbers.chunks_mut(WIDTH).zip(script) {
            row.iter_mut().zip(&tokens[token as usize * WIDTH..]).for_each(|(to, from)| *to = 1024.0 * from);
        }
        model
    }

    pub fn tensor(&mut self, name: &str) -> &mut Tensor {
        self.tensors.get_mut(name).unwrap()
    }

    pub fn save(&self) -> TempDir {
        self.save_with_prefix("")
    }

    pub fn save_with_prefix(&self, prefix: &str) -> TempDir {
        let folder = TempDir::with_prefix("tiny model ").unwrap();
        let bytes = |tensor: &Tensor| -> Vec<u8> {
            match tensor.dtype {
                Dtype::F64 => tensor.numbers.iter().flat_map(|x| x.to_le_bytes()).collect(),
                _ => tensor.numbers.iter().flat_map(|&x| (x as f32).to_le_bytes()).collect(),
            }
        };
        let data: Vec<_> = self.tensors.values().map(bytes).collect();
        let views = self.tensors.iter().zip(&data).map(|((name, tensor), data)| {
            (format!("{prefix}{name}"), TensorView::new(tensor.dtype, tensor.shape.clone(), data).unwrap())
        });
        safetensors::serialize_to_file(views, None, &folder.path().join("model.safetensors")).unwrap();
        fs::write(folder.path().join("config.json"), format!("{:#}\n", self.config)).unwrap();
        fs::write(folder.path().join("tokenizer.json"), format!("{:#}\n", self.tokenizer)).unwrap();
        folder
    }
}

/// Returns GPT-2's tokenizer with no merges. It spells each unprintable byte as a character from U+0100 on.
fn tokenizer() -> Value {
    let mut spare = '\u{100}'..;
    let mut spell = |byte| match byte {
        b'!'..=b'~' | 0xa1..=0xac | 0xae.. => char::from(byte),
        _ => spare.next().unwrap(),
    };
    let mut vocabulary: BTreeMap<_, u32> =
        (0..=255).map(|byte| (spell(byte).to_string(), byte.into())).collect();
    vocabulary.insert("<|endoftext|>".into(), END_OF_TEXT);
    let byte_level = json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true });
    json!({
        "version": "1.0",
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": { "type": "BPE", "vocab": vocabulary, "merges": [] },
    })
}
