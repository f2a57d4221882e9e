//! GPT-2 in plain Pitchstone kernels.
//!
//! [`kernels`] has all that runs on the device in `f32`, and [`Model`] strings it together. The rest reads a model's
//! files, as Hugging Face's transformers saves them.

mod config;
mod half;
pub mod hub;
pub mod kernels;
mod model;
pub mod speed;
mod text;
mod weights;

pub use config::Config;
pub use model::Model;
pub use text::{Decoder, Tokenizer};
pub use weights::Weights;
