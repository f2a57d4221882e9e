//! Runs cargo and the programs that it builds, each in an environment that the developer's shell cannot change.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use pitchstone_codegen::toolchain::{Compiler, Environment, Toolkit, install};
use serde_json::Value;

/// Returns whether an environment variable could change what a step tests. A seed only repeats a run, so it may pass.
fn steers(variable: &str) -> bool {
    variable.starts_with("PITCHSTONE_") && variable != "PITCHSTONE_SEED"
}

/// A compiler and a device to run kernels with.
#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub compiler: &'static str,
    /// Whether kernels go through the CUDA code path to the stand-in driver, and not straight to the simulator.
    pub stand_in: bool,
}

impl Way {
    pub const IR: Way = Way { compiler: "none", stand_in: false };
    pub const PTX: Way = Way { compiler: "nvcc", stand_in: false };
    pub const DRIVER: Way = Way { compiler: "nvcc", stand_in: true };
    pub const NVRTC: Way = Way { compiler: "nvrtc", stand_in: true };
}

/// The checkout, and the toolkit that its tests use.
pub struct Workspace {
    pub root: PathBuf,
    pub target: PathBuf,
    /// The environment variables that name the toolkit and the kernel cache.
    variables: Vec<(&'static str, PathBuf)>,
    tests: OnceCell<Artifacts>,
    /// The steps that have passed so far.
    pub passed: Vec<&'static str>,
}

impl Workspace {
    pub fn new() -> Result<Workspace> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask has no parent folder")?;
        let metadata =
            output(cargo().current_dir(root).args(["metadata", "--no-deps", "--format-version=1"]))?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let target =
            PathBuf::from(metadata["target_directory"].as_str().context("cargo names no target folder")?);
        let cache =
            Environment::current().path("PITCHSTONE_CACHE").unwrap_or_else(|| target.join("kernel-cache"));
        let variables = vec![("PITCHSTONE_CACHE", cache)];
        Ok(Workspace { root: root.to_owned(), target, variables, tests: OnceCell::new(), passed: Vec::new() })
    }

    /// Installs the pinned toolkit, unless nvcc, NVRTC and cuobjdump are all there.
    pub fn with_toolkit() -> Result<Workspace> {
        let mut workspace = Workspace::new()?;
        if !workspace.has_toolkit() {
            let toolkit = install(&Environment::current(), Toolkit::Cuda13, |line| eprintln!("{line}"))?;
            // A change of `CUDA_HOME` rebuilds cudarc and all that depends on it, and the next run would not set it.
            // So set it only if an incomplete toolkit hides ours.
            if !workspace.has_toolkit() {
                workspace.variables.push(("CUDA_HOME", toolkit));
            }
        }
        eprintln!("Using {} and {}", workspace.compiler("nvcc")?, workspace.compiler("nvrtc")?);
        Ok(workspace)
    }

    fn has_toolkit(&self) -> bool {
        self.compiler("nvcc").is_ok_and(|nvcc| nvcc.cuobjdump().is_some()) && self.compiler("nvrtc").is_ok()
    }

    /// Returns the environment that chooses the compiler with this name.
    pub fn environment(&self, compiler: &str) -> Environment {
        let environment = Environment::current().with("PITCHSTONE_COMPILER", compiler);
        self.variables.iter().fold(environment, |all, (name, value)| all.with(name, value))
    }

    pub fn compiler(&self, name: &str) -> Result<Compiler> {
        Ok(Compiler::find(&self.environment(name), None)?)
    }

    /// Returns a command that runs `program` in the checkout, with `PITCHSTONE_TEST_ALL=1` so that no test is left out.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        // `cargo run` describes xtask in these. Build scripts that watch them would make cargo rebuild.
        let about_xtask = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        let is_unwanted = |name: &str| about_xtask(name) || steers(name);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_unwanted)) {
            command.env_remove(name);
        }
        command.current_dir(&self.root).envs(self.variables.iter().cloned()).env("PITCHSTONE_TEST_ALL", "1");
        command
    }

    /// Returns a command that runs `program` in the checkout, with its kernels run in `way`.
    pub fn command_in(&self, way: Way, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = self.command(program);
        command.env("PITCHSTONE_COMPILER", way.compiler).env("PITCHSTONE_DEVICE", "sim");
        if way.stand_in {
            command.env("PITCHSTONE_DEVICE", "cuda:0").env("PITCHSTONE_DRIVER", self.stand_in()?);
            command.env("PITCHSTONE_NCCL", self.stand_in()?);
        }
        Ok(command)
    }

    pub fn cargo(&self) -> Command {
        self.command(cargo().get_program())
    }

    /// Returns the command `cargo test` for `way`. It always takes the whole workspace: with fewer packages, dependencies would
    /// get other features and be built again.
    pub fn cargo_test(&self, way: Way) -> Result<Command> {
        let mut command = self.command_in(way, cargo().get_program())?;
        command.args(["test", "--workspace"]);
        Ok(command)
    }

    /// Builds every test binary of the workspace on the first call, and returns what was built.
    pub fn tests(&self) -> Result<&Artifacts> {
        if let Some(tests) = self.tests.get() {
            return Ok(tests);
        }
        let tests = Artifacts::build(self.cargo().args(["test", "--workspace", "--no-run"]))?;
        Ok(self.tests.get_or_init(|| tests))
    }

    /// Returns the path of the stand-in driver's library.
    pub fn stand_in(&self) -> Result<&Path> {
        self.tests()?.find("cdylib", "pitchstone_stand_in")
    }
}

/// What a cargo command built.
pub struct Artifacts(Vec<Value>);

impl Artifacts {
    pub fn build(cargo: &mut Command) -> Result<Artifacts> {
        let messages = output(cargo.arg("--message-format=json-render-diagnostics"))?;
        let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Ok(Artifacts(messages.filter(|message| message["reason"] == "compiler-artifact").collect()))
    }

    /// Returns the rlib of the crate with this name.
    pub fn library(&self, name: &str) -> Result<&Path> {
        let artifacts = self.0.iter().filter(|artifact| artifact["target"]["name"] == name);
        let files = artifacts.filter_map(|artifact| artifact["filenames"].as_array()).flatten();
        let rlib = files.filter_map(Value::as_str).find(|file| file.ends_with(".rlib"));
        rlib.map(Path::new).with_context(|| format!("cargo built no library named {name}"))
    }

    /// Returns the program or shared library of the target with this kind and name.
    pub fn find(&self, kind: &str, name: &str) -> Result<&Path> {
        let wanted = |artifact: &&Value| {
            let target = &artifact["target"];
            target["name"] == name
                && target["kind"].as_array().is_some_and(|kinds| kinds.iter().any(|k| k == kind))
        };
        let file = self.0.iter().filter(wanted).find_map(|artifact| match kind {
            "cdylib" => {
                let mut files = artifact["filenames"].as_array()?.iter().filter_map(Value::as_str);
                files.find(|file| file.ends_with(std::env::consts::DLL_SUFFIX))
            }
            _ => artifact["executable"].as_str(),
        });
        file.map(Path::new).with_context(|| format!("cargo built no {kind} named {name}"))
    }
}

fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// Prints a command much as a developer would type it to try again.
fn describe(command: &Command) -> String {
    let set = command
        .get_envs()
        .filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display())));
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    set.chain(words.map(|word| word.display().to_string())).collect::<Vec<_>>().join(" ")
}

/// Makes a cargo command compile its workspace's own crates with Clippy, and fail on a warning. Linting them that way
/// needs no second pass over their dependencies.
pub fn with_clippy(cargo: &mut Command) -> &mut Command {
    cargo.env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver").env("CLIPPY_ARGS", "-Dwarnings")
}

/// Runs a command, which must succeed.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("could not start {:?}", command.get_program()))?;
    ensure!(status.success(), "{status} from: {}", describe(command));
    Ok(())
}

/// Runs commands on all the cores, and fails if any does. Only a command that fails has its output printed.
pub fn run_all(commands: Vec<Command>) -> Result<()> {
    let waiting = Mutex::new(commands.into_iter());
    let work = || -> Result<()> {
        while let Some(mut command) = { waiting.lock().expect("no worker panics").next() } {
            let Output { status, stdout, stderr } = command.output().with_context(|| describe(&command))?;
            let printed = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
            ensure!(status.success(), "{status} from: {}\n{printed}", describe(&command));
        }
        Ok(())
    };
    thread::scope(|scope| {
        let workers: Vec<_> =
            (0..thread::available_parallelism()?.get()).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("no worker panics"))
    })
}

/// Runs a command, which must succeed, and returns its standard output.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("could not start {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{} from: {}", output.status, describe(command));
    Ok(String::from_utf8(output.stdout)?)
}

/// A part of a command that can be run alone.
#[derive(Clone, Copy)]
pub struct Step {
    pub name: &'static str,
    pub about: &'static str,
    pub run: fn(&Workspace) -> Result<()>,
}

/// Runs the `chosen` steps, or all. One failure does not hide the next.
pub fn run_steps(steps: &[Step], chosen: &[&str]) -> Result<()> {
    if let Some(unknown) = chosen.iter().find(|name| steps.iter().all(|step| step.name != **name)) {
        let known: String = steps.iter().map(|step| format!("\n  {:10}{}", step.name, step.about)).collect();
        bail!("there is no step {unknown:?}; the steps are:{known}");
    }
    let mut workspace = Workspace::with_toolkit()?;
    workspace.tests()?;
    let (mut summary, mut failures) = (String::new(), 0);
    for step in steps.iter().filter(|step| chosen.is_empty() || chosen.contains(&step.name)) {
        eprintln!("\n== {}: {}", step.name, step.about);
        let start = Instant::now();
        let outcome = (step.run)(&workspace);
        match outcome {
            Ok(()) => workspace.passed.push(step.name),
            Err(_) => failures += 1,
        }
        let verdict = outcome.map_or_else(|error| format!("FAILED: {error:#}"), |()| "ok".into());
        summary += &format!("\n{:10}{:4} s  {verdict}", step.name, start.elapsed().as_secs());
    }
    eprintln!("{summary}");
    ensure!(failures == 0, "{failures} of the steps failed");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test runs again in a process that has the settings, and lists what a step of that one would get.
    #[test]
    fn no_setting_of_the_shell_reaches_a_step() -> Result<()> {
        const SET: [&str; 4] =
            ["PITCHSTONE_PASSES", "PITCHSTONE_SANITIZER", "PITCHSTONE_FUZZ", "PITCHSTONE_NEW"];
        if std::env::var_os(SET[3]).is_some() {
            let (root, target, variables, tests, passed) = Default::default();
            let workspace = Workspace { root, target, variables, tests, passed };
            return run(workspace.command("env").current_dir("/"));
        }
        let mut again = Command::new(std::env::current_exe()?);
        let seen = output(again.arg("no_setting_of_the_shell").envs(SET.map(|name| (name, "off"))))?;
        assert!(seen.contains("PITCHSTONE_TEST_ALL=1") && !SET.iter().any(|name| seen.contains(name)));
        Ok(())
    }
}
