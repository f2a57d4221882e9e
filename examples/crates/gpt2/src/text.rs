//! Converts text to tokens and back, by a model's `tokenizer.json`.

use std::path::Path;

use anyhow::{Context, Error, Result, ensure};
use serde::de::IgnoredAny;

/// Reads a file as UTF-8, or as its byte order mark says.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "cannot use {}: it is not valid {}", path.display(), encoding.name());
    Ok(text.into_owned())
}

pub struct Tokenizer(tokenizers::Tokenizer);

impl Tokenizer {
    /// Reads the tokenizer of a model that knows `vocabulary` tokens.
    pub fn read(path: &Path, vocabulary: usize) -> Result<Tokenizer> {
        Tokenizer::parse(&read_text(path)?, vocabulary)
            .with_context(|| format!("cannot use {}", path.display()))
    }

    fn parse(json: &str, vocabulary: usize) -> Result<Tokenizer> {
        // The tokenizers crate panics on some syntax errors.
        serde_json::from_str::<IgnoredAny>(json).context("it is not valid JSON")?;
        let mut tokenizer: tokenizers::Tokenizer = json.parse().map_err(Error::from_boxed)?;
        // A tokenizer that was saved after training may still cut or pad every text to one length.
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;
        let last = tokenizer.get_vocab(true).into_values().max().unwrap_or(0);
        ensure!(
            (last as usize) < vocabulary,
            "it has a token {last}, but `vocab_size` in config.json is {vocabulary}"
        );
        Ok(Tokenizer(tokenizer))
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.0.encode(text, false).map_err(Error::from_boxed)?.get_ids().to_vec())
    }

    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.0.decode(tokens, false).map_err(Error::from_boxed)
    }
}

/// Turns tokens into text as they come. A token stands for bytes, so it may end inside a character.
pub struct Decoder<'a> {
    tokenizer: &'a Tokenizer,
    held_back: Vec<u32>,
}

impl<'a> Decoder<'a> {
    pub fn new(tokenizer: &'a Tokenizer) -> Decoder<'a> {
        Decoder { tokenizer, held_back: Vec::new() }
    }

    /// Returns the text that `token` completes, which is empty while a character still lacks bytes.
    pub fn push(&mut self, token: u32) -> Result<String> {
        self.held_back.push(token);
        let text = self.tokenizer.decode(&self.held_back)?;
        if text.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.held_back.clear();
        Ok(text)
    }

    /// Returns the text that is still held back, with U+FFFD for an unfinished character.
    pub fn finish(self) -> Result<String> {
        self.tokenizer.decode(&self.held_back)
    }
}
