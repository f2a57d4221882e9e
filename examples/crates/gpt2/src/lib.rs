//! GPT-2 in plain Pitchstone kernels.
//!
//! [`kernels`] has all the `f32` kernels, and [`Model`] launches them. The other modules add half precision,
//! measure speed, and read a model's files as Hugging Face's transformers saves them.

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
