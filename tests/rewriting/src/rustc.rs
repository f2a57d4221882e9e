//! Runs rustc on the crates that the fuzzer writes, and reads its errors.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// The name and contents of each file of the support crate, which every batch links with.
const SUPPORT: [(&str, &str); 4] = [
    ("support.rs", include_str!("../program/support.rs")),
    ("library.rs", include_str!("../program/library.rs")),
    ("mix.rs", include_str!("../program/mix.rs")),
    ("compare.rs", include_str!("../program/compare.rs")),
];

/// A runner for rustc that knows the paths of Pitchstone's rlib and of the support crate.
pub struct Rustc {
    pitchstone: PathBuf,
    folder: PathBuf,
}

/// An error on a line of a generated file.
pub struct Complaint<'a> {
    pub line: usize,
    /// The error's code and message without names or numbers, for grouping similar errors.
    pub kind: String,
    pub text: &'a str,
}

impl Rustc {
    /// Builds the support crate in `folder`, against the rlib `pitchstone`.
    pub fn new(pitchstone: &Path, folder: &Path) -> io::Result<Rustc> {
        fs::create_dir_all(folder)?;
        let rustc = Rustc { pitchstone: pitchstone.canonicalize()?, folder: folder.canonicalize()? };
        SUPPORT.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
        match rustc.run(folder, &["support.rs", "--crate-type=rlib"])? {
            None => Ok(rustc),
            Some(errors) => Err(failure(folder, &errors)),
        }
    }

    /// Runs rustc in `folder`, and returns its errors if it fails.
    pub fn run(&self, folder: &Path, arguments: &[&str]) -> io::Result<Option<String>> {
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
        rustc.args(["--edition=2024", "--error-format=short", "--cap-lints=allow", "-Ccodegen-units=1"]);
        // Kernels have the semantics of a release build, so arithmetic must wrap.
        rustc.args(["-Cdebug-assertions=off", "-Cstrip=symbols", "--extern=support"]).args(arguments);
        rustc.arg(format!("--extern=pitchstone={}", self.pitchstone.display()));
        rustc.arg(format!("-Ldependency={}", self.pitchstone.parent().unwrap_or(&self.folder).display()));
        let output = rustc.arg("-L").arg(&self.folder).current_dir(folder).output()?;
        Ok((!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned()))
    }
}

/// Returns the error for a failure of rustc that no single function caused.
pub fn failure(folder: &Path, errors: &str) -> io::Error {
    io::Error::other(format!("rustc failed in {}:\n{errors}", folder.display()))
}

/// Parses the errors in `file` from rustc's output, whose lines read `file:line:column: error[..]: message:
/// label`.
pub fn complaints<'a>(errors: &'a str, file: &str) -> impl Iterator<Item = Complaint<'a>> {
    errors.lines().filter_map(move |text| {
        let (line, rest) = text.strip_prefix(file)?.strip_prefix(':')?.split_once(':')?;
        let (_, message) = rest.split_once(": error")?;
        let (code, message) = message.split_once(": ")?;
        let kind = format!("{code} {}", without_details(message).split(": ").next()?);
        Some(Complaint { line: line.parse().ok()?, kind, text })
    })
}

/// Removes quoted names and numbers from a message, so that similar messages are counted together.
pub fn without_details(message: &str) -> String {
    let outside_quotes: Vec<&str> = message.split('`').step_by(2).collect();
    outside_quotes.join("`_`").replace(|c: char| c.is_ascii_digit(), "")
}
