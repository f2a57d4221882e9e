//! Builds and runs the functions of some seeds. Each stands on one line, so an error's line says whose it is.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use crate::generate;

#[derive(Clone, PartialEq, Eq)]
pub enum Verdict {
    Same,
    Different(String),
    Refused(String),
    /// rustc refuses the plain function, which is the generator's mistake.
    Invalid(String),
}

const MAIN: &str = r#"
#![allow(warnings, arithmetic_overflow, unconditional_panic)]
include!("library.rs");
include!("compare.rs");

mod plain {
    library!();
    include!("plain.rs");
}

#[cfg(staged)]
mod staged {
    library!(#[kernel]);
    include!("staged.rs");
}

fn main() {
    #[cfg(staged)]
    compare_all(&include!("functions.rs"));
}
"#;

pub fn run(seeds: Range<u64>, library: &Path, folder: &Path) -> io::Result<Vec<(u64, Verdict)>> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join("main.rs"), MAIN)?;
    fs::write(folder.join("library.rs"), include_str!("../program/library.rs"))?;
    fs::write(folder.join("compare.rs"), include_str!("../program/compare.rs"))?;
    let mut functions: BTreeMap<u64, String> = seeds.map(|seed| (seed, generate::function(seed))).collect();
    let mut verdicts = Vec::new();
    let passes = [
        ("plain.rs", "--emit=metadata", Verdict::Invalid as fn(String) -> Verdict),
        ("staged.rs", "--cfg=staged", |why| Verdict::Refused(format!("by rustc: {why}"))),
    ];
    for (file, option, verdict) in passes {
        while let Some(errors) = build(&functions, option, library, folder)? {
            let (seeds, before): (Vec<u64>, _) = (functions.keys().copied().collect(), functions.len());
            for (line, why) in errors.lines().filter_map(|error| parse_error(error, file)) {
                verdicts
                    .extend(functions.remove_entry(&seeds[line - 1]).map(|(seed, _)| (seed, verdict(why))));
            }
            if functions.len() == before {
                return Err(io::Error::other(format!("rustc failed in {}:\n{errors}", folder.display())));
            }
        }
    }

    let output = Command::new(folder.join("main")).env("PITCHSTONE_COMPILER", "none").output()?;
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        let mut words = line.splitn(3, ' ');
        let Some((seed, _)) = words.next().and_then(|seed| functions.remove_entry(&seed.parse().ok()?))
        else {
            continue;
        };
        verdicts.push(match (words.next(), words.next().unwrap_or_default()) {
            (Some("same"), _) => (seed, Verdict::Same),
            (Some("refused"), why) => (seed, Verdict::Refused(without_details(why))),
            (_, details) => (seed, Verdict::Different(details.to_owned())),
        });
    }
    let ended = || Verdict::Different(format!("its batch ended with {} before this was done", output.status));
    verdicts.extend(functions.into_keys().map(|seed| (seed, ended())));
    Ok(verdicts)
}

/// Runs rustc, and gives its errors if it fails.
fn build(
    functions: &BTreeMap<u64, String>,
    option: &str,
    library: &Path,
    folder: &Path,
) -> io::Result<Option<String>> {
    let lines = |line: fn(&u64, &String) -> String| {
        functions.iter().map(|(seed, code)| line(seed, code)).collect::<String>()
    };
    fs::write(folder.join("plain.rs"), lines(|_, code| format!("{code}\n")))?;
    fs::write(folder.join("staged.rs"), lines(|_, code| format!("#[kernel] {code}\n")))?;
    let table = lines(|seed, _| format!("({seed}, plain::f{seed}, staged::f{seed}),\n"));
    fs::write(folder.join("functions.rs"), format!("[{table}]"))?;

    let library = library.canonicalize()?;
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    // A kernel means what a release build does.
    rustc.args([
        "main.rs",
        "--edition=2024",
        "--error-format=short",
        "-Cdebug-assertions=off",
        "-Cstrip=debuginfo",
        option,
    ]);
    rustc.arg("--extern").arg(format!("pitchstone={}", library.display()));
    rustc.arg("-L").arg(format!("dependency={}", library.parent().unwrap_or(&library).display()));
    let output = rustc.current_dir(folder).output()?;
    Ok((!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned()))
}

/// The line and the message of `file:line:column: error[..]: message: label`.
fn parse_error(error: &str, file: &str) -> Option<(usize, String)> {
    let (line, rest) = error.strip_prefix(file)?.strip_prefix(':')?.split_once(':')?;
    let (_, message) = rest.split_once(": error")?;
    let (code, message) = message.split_once(": ")?;
    Some((line.parse().ok()?, format!("{code} {}", without_details(message).split(": ").next()?)))
}

/// A message without its names and numbers, so that those of one kind are counted together.
fn without_details(message: &str) -> String {
    let outside_quotes: Vec<&str> = message.split('`').step_by(2).collect();
    outside_quotes.join("`_`").replace(|c: char| c.is_ascii_digit(), "")
}
