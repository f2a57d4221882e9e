//! Builds a batch of generated functions into one program, and runs it. Each function is on one line, so the
//! line number of a compile error identifies the function.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use crate::generate::Function;
use crate::rustc::{self, Rustc, complaints, without_details};
use crate::tally::{Outcome, Verdict};

const MAIN: &str = include_str!("../program/main.rs");
const MACROS: &str = include_str!("../program/macros.rs");

/// The panic strategy that a batch's program is built with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Panics {
    /// Builds about a quarter faster, but a refusal at capture then ends the program with no message.
    Abort,
    Unwind,
}

pub struct Batch<'a> {
    rustc: &'a Rustc,
    folder: &'a Path,
    outcomes: Vec<Outcome>,
}

impl<'a> Batch<'a> {
    /// Builds and runs `functions` in `folder`, and returns an outcome for each.
    pub fn judge(functions: &[Function], rustc: &'a Rustc, folder: &'a Path) -> io::Result<Vec<Outcome>> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join("main.rs"), MAIN)?;
        let mut batch = Batch { rustc, folder, outcomes: Vec::new() };
        let again = batch.attempt(functions.iter().collect(), Panics::Abort)?;
        batch.attempt(again, Panics::Unwind)?;
        Ok(batch.outcomes)
    }

    /// Builds and runs `functions`, and returns those that aborted the program and must be retried with
    /// unwinding. If rustc fails without pointing at a function, the batch is bisected to find the cause.
    fn attempt<'f>(
        &mut self,
        mut functions: Vec<&'f Function>,
        panics: Panics,
    ) -> io::Result<Vec<&'f Function>> {
        let Some(errors) = self.build(&mut functions, panics)? else { return self.run(&functions, panics) };
        if let [function] = functions[..] {
            let first = errors.lines().find(|line| line.contains("error")).unwrap_or_default();
            self.record(function, Verdict::Different, &format!("rustc failed outside the function: {first}"));
            return Ok(Vec::new());
        }
        let second = functions.split_off(functions.len() / 2);
        Ok([self.attempt(functions, panics)?, self.attempt(second, panics)?].concat())
    }

    fn record(&mut self, function: &Function, verdict: Verdict, details: &str) {
        self.outcomes.push(Outcome { function: function.clone(), verdict, details: details.to_owned() });
    }

    /// Builds the program. Each function that rustc rejects is recorded and removed from `functions`, and the
    /// build is repeated. Returns rustc's errors if they point at no function.
    fn build(&mut self, functions: &mut Vec<&Function>, panics: Panics) -> io::Result<Option<String>> {
        let strategy = if panics == Panics::Abort { "-Cpanic=abort" } else { "-Cpanic=unwind" };
        while let Some(errors) = self.compile(functions, &["--cfg=staged", strategy])? {
            let mut refused = blame(functions, &errors, &["plain.rs", "staged.rs"]);
            if refused.is_empty() {
                return Ok(Some(errors));
            }
            // One kind of error can hide another. To tell a refusal from invalid Rust, check the plain
            // versions alone.
            let mut suspects: Vec<&Function> = refused.iter().map(|(function, ..)| *function).collect();
            while let Some(errors) = self.compile(&suspects, &["--emit=metadata"])? {
                let invalid = blame(&mut suspects, &errors, &["plain.rs"]);
                if invalid.is_empty() {
                    return Err(rustc::failure(self.folder, &errors));
                }
                for (function, kind, text) in invalid {
                    refused.retain(|(other, ..)| other.seed != function.seed);
                    self.record(function, Verdict::Invalid(kind), &text);
                }
            }
            for (function, kind, text) in refused {
                self.record(function, Verdict::Refused(format!("by rustc: {kind}")), &text);
            }
        }
        Ok(None)
    }

    /// Writes the source files for `functions` and runs rustc. Returns its errors if it fails.
    fn compile(&self, functions: &[&Function], options: &[&str]) -> io::Result<Option<String>> {
        if functions.is_empty() {
            return Ok(None);
        }
        let write = |file: &str, library: &str, line: fn(&Function) -> String| {
            let lines: String = functions.iter().map(|function| line(function) + "\n").collect();
            fs::write(self.folder.join(file), format!("use support::{library}::*;\n{MACROS}{lines}"))
        };
        write("plain.rs", "plain", Function::reference)?;
        write("staged.rs", "staged", |Function { seed, text, is_shared, .. }| match is_shared {
            false => format!("#[kernel] {text}"),
            true => format!(
                "pub mod m{seed} {{ use support::shared::*; #[kernel(host)] {text} }} \
                 #[kernel] pub fn f{seed}(x: u32, y: u32) -> u32 {{ m{seed}::f{seed}(x, y) }}"
            ),
        })?;
        let row = |Function { seed, is_shared, .. }: &&Function| match is_shared {
            false => format!("(plain::f{seed}, None, staged::f{seed}),\n"),
            true => format!("(plain::f{seed}, Some(staged::m{seed}::f{seed}), staged::f{seed}),\n"),
        };
        fs::write(
            self.folder.join("functions.rs"),
            format!("[{}]", String::from_iter(functions.iter().map(row))),
        )?;
        self.rustc.run(self.folder, &[&["main.rs"], options].concat())
    }

    /// Runs the program and records its verdicts, restarting it after any function that kills it. Returns the
    /// functions to retry with unwinding.
    fn run<'f>(&mut self, functions: &[&'f Function], panics: Panics) -> io::Result<Vec<&'f Function>> {
        let (mut next, mut again) = (0, Vec::new());
        while next < functions.len() {
            let mut program = Command::new(self.folder.join("main"));
            let output = program.arg(next.to_string()).env("PITCHSTONE_COMPILER", "none").output()?;
            for line in String::from_utf8_lossy(&output.stdout).lines() {
                let (word, details) = line.split_once(' ').unwrap_or((line, ""));
                let verdict = match word {
                    "same" => Verdict::Same { panics: details == "panics" },
                    "refused" => Verdict::Refused(without_details(details)),
                    _ => Verdict::Different,
                };
                self.record(functions[next], verdict, details);
                next += 1;
            }
            match functions.get(next) {
                Some(function) if panics == Panics::Abort => again.push(*function),
                Some(function) => {
                    let said = String::from_utf8_lossy(&output.stderr);
                    let details = format!("the program ended with {}: {}", output.status, said.trim());
                    self.record(function, Verdict::Different, &details);
                }
                None => {}
            }
            next += 1;
        }
        Ok(again)
    }
}

/// Removes from `functions` those that have an error in one of `files`. Returns each removed function with
/// the kind and the text of its first error.
fn blame<'f>(
    functions: &mut Vec<&'f Function>,
    errors: &str,
    files: &[&str],
) -> Vec<(&'f Function, String, String)> {
    let (lines, mut blamed) = (functions.clone(), Vec::new());
    for complaint in files.iter().flat_map(|file| complaints(errors, file)) {
        let Some(&function) =
            complaint.line.checked_sub(MACROS.lines().count() + 2).and_then(|at| lines.get(at))
        else {
            continue;
        };
        if let Some(at) = functions.iter().position(|other| other.seed == function.seed) {
            blamed.push((functions.remove(at), complaint.kind, complaint.text.to_owned()));
        }
    }
    blamed
}
