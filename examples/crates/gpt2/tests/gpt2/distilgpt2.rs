//! The real model. The expected text and logits are from Hugging Face's transformers, on a CPU.

use crate::command::{gpt2, listed_logits, listed_sectors, succeeds};

#[test]
#[ignore = "downloads 353 MB, and needs a release build: `cargo xtask full gpt2` runs it"]
fn distilgpt2_agrees_with_transformers_and_wastes_few_sectors() {
    agrees(&[], 0.01);
}

#[test]
#[ignore = "downloads 353 MB, and needs a release build: `cargo xtask full gpt2` runs it"]
fn distilgpt2_gives_the_same_text_in_half_precision() {
    agrees(&["--half"], 0.05);
}

fn agrees(options: &[&str], tolerance: f64) {
    let prompt = "The quickest way to add up a billion numbers is";
    let mut command = gpt2(8, prompt);
    command.args(options).arg("--logits=3").env("PITCHSTONE_DEVICE", "sim").env("PITCHSTONE_SANITIZER", "on");
    let (output, log) = succeeds(&mut command);
    eprint!("{log}{output}");
    assert_eq!(output, format!("{prompt} to add up the number of people who\n"));

    let listed = listed_logits(&log);
    for (rank, (token, logit)) in [(284, -28.643), (416, -29.305), (832, -30.870)].into_iter().enumerate() {
        assert_eq!(listed[rank].0, token);
        assert!((listed[rank].1 - logit).abs() <= tolerance, "the logit of {token} should be {logit}");
    }

    let (asked, needed) = listed_sectors(&log);
    assert!(asked as f64 <= 1.15 * needed as f64, "more than 1.15 times the sectors that are needed");
}
