//! The toolchain on made-up machines, whose nvcc and pip are shell scripts, and with NVIDIA's own compilers.

mod caching;
mod discovery;
mod installing;
mod nvidia;
mod scratch;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Arch, Compiled, Compiler, Environment, Error, Gpu, Preprocessing};

/// A script that acts as nvcc. The image that it writes is a PTX header, its arguments and the source. It logs each
/// call in the file `calls` beside it.
const FAKE_NVCC: &str = r#"
echo "$1" >> "${0%/*}/calls"
case "$1" in
    --version) echo "Cuda compilation tools, release 0.0, V@VERSION@" ;;
    --list-gpu-code) printf 'sm_90\nsm_75\nsm_80\n' ;;
    -E) if [ -e "${0%/*}/no-host" ]; then echo 'gcc: No such file' >&2; exit 1; fi ;;
    *) if grep -q wrong kernel.cu; then echo 'error: something is wrong' >&2; exit 2; fi
       { printf '\n.version 9.0\n.target %s\n' "$*"; cat kernel.cu; } > image ;;
esac
"#;

/// A file system in a temporary folder.
struct Machine(tempfile::TempDir);

impl Machine {
    fn new() -> Machine {
        Machine(tempfile::tempdir().unwrap())
    }

    /// A machine with nvcc in the usual place.
    fn with_nvcc() -> Machine {
        let machine = Machine::new();
        machine.nvcc("usr/local/cuda", "13.0.1");
        machine
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn environment(&self) -> Environment {
        Environment::isolated(self.0.path())
    }

    fn compiler(&self) -> Compiler {
        Compiler::find(&self.environment(), None).unwrap()
    }

    /// Compiles as a new process would.
    fn compile(&self, source: &str) -> Compiled {
        self.compiler().compile("k", source, Arch::SM_90).unwrap()
    }

    fn file(&self, path: &str, text: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn script(&self, path: &str, body: &str) -> PathBuf {
        let text = self.file(&format!("{path}.text"), &format!("#!/bin/sh\n{body}"));
        // Written by a child: another test's fork could keep our own descriptor open, which makes a program
        // busy.
        assert!(Command::new("install").arg(text).arg(self.path(path)).status().unwrap().success());
        self.path(path)
    }

    fn nvcc(&self, root: &str, version: &str) -> PathBuf {
        self.script(&format!("{root}/bin/nvcc"), &FAKE_NVCC.replace("@VERSION@", version))
    }
}

/// How often the scripts beside `program` have run.
fn calls(program: &Path) -> usize {
    fs::read_to_string(program.with_file_name("calls")).map_or(0, |calls| calls.lines().count())
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: Result<T, Error>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}
