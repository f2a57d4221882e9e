//! The errors of finding, installing and running a compiler.

use std::io;
use std::path::PathBuf;

use super::Arch;

/// Why a compiler could not be found, installed or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields hold")]
pub enum Error {
    #[error("{variable} is set to {value:?}; use one of: {choices}")]
    BadSetting { variable: String, value: String, choices: String },

    #[error("{0:?} is not a GPU architecture; write one such as \"sm_90\" or \"sm_90a\"")]
    BadArch(String),

    #[error(
        "{compiler} cannot compile for {arch}; it knows {known}. Run `pitchstone setup` on the GPU's machine, or \
         set CUDA_HOME to a toolkit that can"
    )]
    UnsupportedArch { compiler: String, arch: Arch, known: String },

    #[error(
        "found no working {wanted}. Install the CUDA toolkit, as `pitchstone setup` does, or set CUDA_HOME \
         to its folder; PITCHSTONE_COMPILER=none runs kernels on the simulator without one. Tried:{}",
        list(tried)
    )]
    NotFound { wanted: &'static str, tried: Vec<String> },

    #[error("PITCHSTONE_COMPILER is \"none\", so nothing can be compiled; unset it, or use nvcc or nvrtc")]
    TurnedOff,

    #[error("{compiler} could not compile {}:\n{output}", source_path.display())]
    Failed { compiler: String, source_path: PathBuf, output: String },

    #[error("could not {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },

    #[error("could not make a temporary folder in {}: {cause}; set TMPDIR to a folder that can be written", root.display())]
    NoScratch { root: PathBuf, cause: io::Error },

    #[error(
        "this kernel does not compile for {arch}. Pitchstone supports GPUs from sm_70 (Volta) on, and before that only \
         kernels in which blocks do not wait for each other. {cause}"
    )]
    TooOld { arch: Arch, cause: Box<Error> },

    #[error("could not disassemble: {0}")]
    Disassembly(String),

    #[error("could not install the CUDA compilers: {0}")]
    Setup(String),
}

impl Error {
    /// Returns a function for `map_err` that wraps an I/O error with what was being done, and to which path.
    pub(super) fn io(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::Io { action, path: path.into(), cause }
    }
}

fn list(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n  {line}")).collect()
}

impl From<crate::target::BadArch> for Error {
    fn from(bad: crate::target::BadArch) -> Error {
        Error::BadArch(bad.0)
    }
}
