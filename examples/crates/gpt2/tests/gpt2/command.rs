//! The command as a user meets it: its output, and its errors.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use gpt2::speed::{Speed, copy_bandwidth};
use pitchstone::prelude::*;
use safetensors::Dtype;
use serde_json::json;
use tempfile::TempDir;

use crate::plain;
use crate::tiny::{END_OF_TEXT, INNER_WIDTH, Tiny, WIDTH};

pub fn gpt2(tokens: usize, prompt: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpt2"));
    command.args(["--tokens", &tokens.to_string(), prompt]);
    command
}

fn with_model(folder: &TempDir, tokens: usize, prompt: &str) -> Command {
    let mut command = gpt2(tokens, prompt);
    command.arg("--model").arg(folder.path());
    command
}

/// Runs a command that must succeed, and returns its standard output and standard error.
#[track_caller]
pub fn succeeds(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{log}");
    (String::from_utf8(output.stdout).unwrap(), log)
}

/// Runs a command that must fail before it opens the device, with all of `words` in its error.
#[track_caller]
pub fn refuses(command: &mut Command, words: &[&str]) {
    let output = command.env("PITCHSTONE_DEVICE", "not to be opened").output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    let error = log.lines().last().unwrap_or_default();
    assert!(
        error.starts_with("error: ") && words.iter().all(|word| error.contains(word)),
        "{words:?} in: {log}"
    );
    assert_eq!((output.status.code(), &*output.stdout), (Some(1), &b""[..]));
}

/// Parses the tokens and logits that `--logits` listed.
pub fn listed_logits(log: &str) -> Vec<(u32, f64)> {
    let parse = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["token", token, "logit", logit, ..] => Some((token.parse().unwrap(), logit.parse().unwrap())),
        _ => None,
    };
    log.lines().filter_map(parse).collect()
}

/// Parses the report of sectors: those that were asked for, and those that were needed.
pub fn listed_sectors(log: &str) -> (u64, u64) {
    let line = log.lines().find(|line| line.starts_with("Sectors: ")).expect("no sectors were counted");
    let numbers: Vec<u64> = line.split(' ').filter_map(|word| word.parse().ok()).collect();
    (numbers[0], numbers[1])
}

#[test]
fn it_continues_as_plain_rust_does_up_to_the_end_of_the_context() {
    let (tiny, prompt) = (Tiny::random(), "Tiny é");
    let folder = tiny.save_with_prefix("transformer.");
    let (output, log) = succeeds(with_model(&folder, 4, prompt).arg("--logits=1"));
    let listed = listed_logits(&log);
    assert_eq!(listed.len(), 4, "{log}");
    let mut text: Vec<u32> = prompt.bytes().map(u32::from).collect();
    for (token, logit) in listed {
        let expected = plain::logits(&tiny, &text);
        assert_eq!(token, plain::argmax(&expected));
        assert!((logit - expected[token as usize]).abs() < 1e-3);
        text.push(token);
    }
    let bytes: Vec<u8> = text.iter().map(|&token| u8::try_from(token).unwrap()).collect();
    assert_eq!(output, String::from_utf8_lossy(&bytes) + "\n");
}

#[test]
fn with_half_the_logits_are_close_and_the_weights_take_half_the_sectors() {
    let (mut tiny, prompt) = (Tiny::random(), "Ti");
    let (_, log) = succeeds(with_model(&tiny.save(), 2, prompt).args(["--half", "--logits=257"]));
    let (listed, mut text) = (listed_logits(&log), prompt.bytes().map(u32::from).collect::<Vec<_>>());
    assert_eq!(listed.len(), 2 * 257, "{log}");
    for ranked in listed.chunks(257) {
        let expected = plain::logits(&tiny, &text);
        let errors = ranked.iter().map(|&(token, logit)| (logit - expected[token as usize]).abs());
        let worst = errors.fold(0.0, f64::max);
        assert!((2e-4..0.05).contains(&worst), "the greatest error is {worst}");
        text.push(ranked[0].0);
    }
    let single = listed_sectors(&succeeds(&mut with_model(&tiny.save(), 2, prompt)).1).1;
    assert!(3 * listed_sectors(&log).1 < 2 * single, "{single} in `f32`, and: {log}");

    tiny.tensor("h.1.mlp.c_fc.weight").numbers[5] = 65536.0;
    refuses(with_model(&tiny.save(), 1, prompt).arg("--half"), &["65536", "too large", "f16"]);
}

#[test]
fn it_joins_split_characters_and_stops_at_the_end_of_text() {
    let script = "é🦀".bytes().map(u32::from).chain([END_OF_TEXT, b'!'.into()]);
    let folder = Tiny::reciting(script).save();
    assert_eq!(succeeds(&mut with_model(&folder, 10, "a")).0, "aé🦀\n");
    assert_eq!(succeeds(&mut with_model(&folder, 3, "a")).0, "aé\u{fffd}\n");
}

#[test]
fn the_simulator_reports_sectors_and_no_time() {
    let tiny = Tiny::random();
    let (_, log) = succeeds(with_model(&tiny.save(), 2, "a").env("PITCHSTONE_DEVICE", "sim"));
    assert!(log.contains("Nothing was timed") && !log.contains("a second"), "{log}");
    // Each of the two passes needs the weights, and little else.
    let weights = 2 * tiny.tensors.values().map(|tensor| tensor.numbers.len() as u64).sum::<u64>() / 8;
    let (asked, needed) = listed_sectors(&log);
    assert!(asked > needed && needed.abs_diff(weights) < weights / 10, "{weights} for weights, and: {log}");
}

#[test]
fn speed_is_a_share_of_a_copy() -> pitchstone::Result<()> {
    let time = Duration::from_millis(50);
    let speed = Speed { tokens: 20, time, bytes_per_token: 300_000_000, copy_bandwidth: 480e9 };
    assert_eq!(
        speed.to_string(),
        "400.0 tokens a second, reading weights at 120.0 GB/s: 25.0% of a device-to-device copy's 480.0 GB/s"
    );

    // The best of five copies cannot have taken more than a fifth of the whole call.
    let (cuda, start) = (Cuda::new()?, Instant::now());
    let bandwidth = copy_bandwidth(&cuda, 1 << 20)?;
    assert!(bandwidth.is_finite() && bandwidth >= f64::from(5 * (2 << 20)) / start.elapsed().as_secs_f64());
    Ok(())
}

#[test]
fn json_as_windows_saves_it_is_read() {
    let folder = Tiny::reciting([b'k'.into()]).save();
    let resave = |name, encode: fn(String) -> Vec<u8>| {
        let path = folder.path().join(name);
        let text = fs::read_to_string(&path).unwrap().replace('\n', "\r\n");
        fs::write(path, encode(format!("\u{feff}{text}"))).unwrap();
    };
    resave("config.json", String::into_bytes);
    resave("tokenizer.json", |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect());
    assert_eq!(succeeds(&mut with_model(&folder, 1, "o")).0, "ok\n");
}

#[test]
fn a_prompt_must_have_text_and_fit_whatever_the_tokenizer_would_cut() {
    let mut tiny = Tiny::random();
    tiny.tokenizer["truncation"] =
        json!({ "direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0 });
    let folder = tiny.save();
    refuses(&mut with_model(&folder, 1, ""), &["the prompt is empty"]);
    refuses(&mut with_model(&folder, 1, "twelve bytes"), &["holds 11 tokens", "the prompt has 12"]);
    refuses(&mut with_model(&folder, 8, "four"), &["the prompt has 4", "--tokens asks for 8"]);
}

#[test]
fn a_missing_or_truncated_file_is_named() {
    for name in ["config.json", "tokenizer.json", "model.safetensors"] {
        let folder = Tiny::random().save();
        let path = folder.path().join(name);
        let whole = fs::read(&path).unwrap();
        for len in [0, 20, whole.len() - 3] {
            fs::write(&path, &whole[..len]).unwrap();
            refuses(&mut with_model(&folder, 1, "a"), &["cannot use", name]);
        }
        fs::remove_file(path).unwrap();
        refuses(&mut with_model(&folder, 1, "a"), &["cannot read", name]);
    }
}

#[test]
fn a_clone_without_git_lfs_is_recognised() {
    let folder = Tiny::random().save();
    fs::write(folder.path().join("model.safetensors"), "version https://git-lfs.github.com/spec/v1\n")
        .unwrap();
    refuses(&mut with_model(&folder, 1, "a"), &["git lfs pull"]);
}

#[track_caller]
fn refuses_after(damage: impl FnOnce(&mut Tiny), words: &[&str]) {
    let mut tiny = Tiny::random();
    damage(&mut tiny);
    refuses(&mut with_model(&tiny.save(), 1, "a"), words);
}

#[test]
fn a_wrong_tensor_is_named() {
    let name = "h.1.mlp.c_proj.weight";
    refuses_after(|tiny| drop(tiny.tensors.remove(name)), &["no tensor", name]);
    refuses_after(|tiny| tiny.tensor(name).dtype = Dtype::F64, &[name, "F64", "F32"]);
    refuses_after(|tiny| tiny.tensor(name).shape = vec![WIDTH, INNER_WIDTH], &[name, "[39, 71]", "[71, 39]"]);
    refuses_after(|tiny| tiny.tensor(name).numbers[5] = f64::NAN, &[name, "NaN"]);
}

#[test]
fn a_wrong_setting_is_named() {
    for (name, value, words) in [
        ("model_type", json!("llama"), &["model_type", "llama"][..]),
        ("activation_function", json!("relu"), &["activation_function", "relu"]),
        ("tie_word_embeddings", json!(false), &["tie_word_embeddings"]),
        ("n_head", json!(4), &["n_head", "does not divide"]),
        ("n_head", json!(0), &["config.json", "nonzero", "line"]),
        ("n_embd", json!("39"), &["config.json", "string", "line"]),
        ("n_inner", json!(null), &["c_fc.weight", "[39, 156]"]),
        ("n_layer", json!(1), &["more layers"]),
        ("n_layer", json!(4_000_000_000u32), &["no tensor `h.2."]),
        ("layer_norm_epsilon", json!(-1), &["layer_norm_epsilon"]),
        ("vocab_size", json!(256), &["tokenizer.json", "vocab_size"]),
    ] {
        refuses_after(|tiny| tiny.config[name] = value, words);
    }
    refuses_after(
        |tiny| drop(tiny.config.as_object_mut().unwrap().remove("n_layer")),
        &["missing", "n_layer"],
    );
}

#[test]
fn weights_that_overflow_give_an_error_and_no_text() {
    let mut tiny = Tiny::random();
    tiny.tensor("ln_f.weight").numbers.fill(3e38);
    let output = with_model(&tiny.save(), 1, "a").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("the weights are damaged"));
    assert!(!output.status.success() && output.stdout.is_empty());
}
