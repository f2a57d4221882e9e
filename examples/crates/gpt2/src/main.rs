//! The command: prints a prompt and its greedy continuation.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use gpt2::speed::{Sectors, Speed, copy_bandwidth};
use gpt2::{Config, Decoder, Model, Tokenizer, Weights, hub};
use pitchstone::prelude::*;

/// Continues a text with GPT-2, always taking the likeliest token.
#[derive(Parser)]
struct Options {
    /// The most tokens to add
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    tokens: u32,
    /// A folder with config.json, tokenizer.json and model.safetensors [default: distilbert/distilgpt2, from
    /// the Hugging Face hub]
    #[arg(long, value_name = "FOLDER")]
    model: Option<PathBuf>,
    /// List the K greatest logits for each new token, on standard error
    #[arg(long, value_name = "K")]
    logits: Option<usize>,
    /// Run the products and attention on tensor cores, with matrices and caches in f16
    #[arg(long)]
    half: bool,
    /// The text to continue
    prompt: String,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    // Check the input before the slow steps, which are the big download and opening the device.
    ensure!(!options.prompt.is_empty(), "the prompt is empty; give some text to continue");
    let file = |name| options.model.as_ref().map_or_else(|| hub::fetch(name), |folder| Ok(folder.join(name)));
    let config = Config::read(&file("config.json")?)?;
    let tokenizer = Tokenizer::read(&file("tokenizer.json")?, config.vocabulary)?;
    let prompt = tokenizer.encode(&options.prompt)?;
    ensure!(!prompt.is_empty(), "the tokenizer knows nothing in the prompt");
    ensure!(
        prompt.len() + options.tokens as usize <= config.context,
        "the model's context holds {} tokens, but the prompt has {} and --tokens asks for {} more",
        config.context,
        prompt.len(),
        options.tokens
    );
    let weights = Weights::read(&file("model.safetensors")?, config)?;
    let weights = if options.half { weights.in_half()? } else { weights };

    let cuda = Cuda::new()?;
    eprintln!(
        "Loading {} layers onto {}; compiler: {}",
        config.layers,
        cuda.properties().name,
        cuda.compiler()?
    );
    let mut model = Model::new(&cuda, &weights)?;
    let mut sectors = Sectors::default();
    for (i, &token) in prompt.iter().enumerate() {
        eprintln!("Prompt token {} of {}", i + 1, prompt.len());
        sectors.count(&cuda, || model.read(token).and_then(|()| cuda.sync()))?;
    }

    // If standard output is a terminal, progress lines would interrupt the text, which shows progress anyway.
    let show_progress = options.logits.is_some() || !io::stdout().is_terminal();
    let mut decoder = Decoder::new(&tokenizer);
    let mut times = Vec::new();
    let mut token = sectors.count(&cuda, || model.predict())?;
    print(&options.prompt)?;
    for count in 1..=options.tokens {
        if show_progress {
            eprintln!("New token {count} of {}", options.tokens);
        }
        if let Some(most) = options.logits {
            list_greatest(&model.logits()?, most, &tokenizer)?;
        }
        if Some(token) == config.end_of_text {
            break;
        }
        print(&decoder.push(token)?)?;
        if count < options.tokens {
            let start = Instant::now();
            token = sectors.count(&cuda, || model.read(token).and_then(|()| model.predict()))?;
            times.push(start.elapsed());
        }
    }
    print(&(decoder.finish()? + "\n"))?;
    report(&cuda, sectors, &times, &weights)
}

fn print(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes())?;
    io::stdout().flush()
}

fn list_greatest(logits: &[f32], most: usize, tokenizer: &Tokenizer) -> Result<()> {
    let mut ranked: Vec<(u32, &f32)> = (0..).zip(logits).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(a.1));
    for (token, logit) in ranked.into_iter().take(most) {
        eprintln!("  token {token:5}  logit {logit:9.4}  {:?}", tokenizer.decode(&[token])?);
    }
    Ok(())
}

/// Prints the run's sectors or its speed. `times` has an entry for each new token but the first, whose work
/// belongs to the prompt.
fn report(cuda: &Cuda, sectors: Sectors, times: &[Duration], weights: &Weights) -> Result<()> {
    let device = &cuda.properties().name;
    if cuda.is_simulator() {
        eprintln!("{sectors}");
    }
    // A driver that only stands in for a GPU says so in its device's name.
    if device.to_lowercase().contains("simulator") {
        eprintln!("Nothing was timed, since this is no GPU");
    } else if times.is_empty() {
        eprintln!("Nothing was timed, since that takes at least two new tokens");
    } else {
        let speed = Speed {
            tokens: times.len(),
            time: times.iter().sum(),
            bytes_per_token: weights.bytes_per_token(),
            copy_bandwidth: copy_bandwidth(cuda, 256 << 20)?,
        };
        eprintln!("{device}: {speed}");
    }
    Ok(())
}
