//! All tests but `distilgpt2` use a tiny made-up model, and need no network.

mod command;
mod distilgpt2;
mod hub;
mod layers;
mod plain;
mod tiny;
