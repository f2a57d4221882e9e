//! Errors of calls from the host, and faults of running kernels.

use std::fmt;
use std::sync::Arc;

/// The result of a call to the simulator.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. No error is sticky: the [`Memory`](crate::Memory) stays usable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// An allocation does not fit.
    #[error("cannot allocate {requested} bytes on the simulator: {free} are free")]
    OutOfMemory {
        /// The bytes requested.
        requested: u64,
        /// The bytes left.
        free: u64,
    },
    /// The host passed an invalid address, size or handle.
    #[error("{0}")]
    InvalidValue(String),
    /// An image holds no PTX that the simulator can read, or a kernel's IR is not thread-level.
    #[error("{0}")]
    InvalidImage(String),
    /// PTX is malformed, or uses something that the simulator does not know.
    #[error("the simulator cannot load line {line} of the PTX, which a GPU may well accept: {message}")]
    InvalidPtx {
        /// The line of the PTX, counted from 1.
        line: u32,
        /// What is wrong, with the instruction.
        message: String,
    },
    /// A module has no kernel or variable of this name.
    #[error("the module has nothing named `{0}`")]
    NotFound(String),
    /// A launch's shape or parameters are wrong. Nothing ran.
    #[error("{0}")]
    InvalidLaunch(String),
    /// A kernel did something wrong while it ran.
    #[error("{0}")]
    Fault(Box<Fault>),
}

/// What a kernel did wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FaultKind {
    /// An access outside every allocation, or outside the buffer that it names.
    StrayAccess,
    /// An access at an address that is no multiple of its size.
    Misaligned,
    /// Threads that must meet at one barrier or warp collective wait at different ones, or have exited.
    DivergentBarrier,
    /// Every running thread waits for something that no other will do.
    Deadlock,
    /// A loop changes nothing, or ran past [`LaunchOptions::budget`](crate::LaunchOptions::budget).
    EndlessLoop,
    /// `trap`, a failed device-side `assert`, or an instruction used as PTX forbids.
    Trap,
    /// A data race: two conflicting accesses to one location, neither of which happens before the other.
    Race,
    /// Uninitialised (never-written) data reached an output, an address or a branch condition.
    Uninitialized,
    /// An element of a scattered output was never written.
    Hole,
    /// An element of a scattered output was written twice.
    Collision,
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::StrayAccess => "stray access",
            Self::Misaligned => "misaligned access",
            Self::DivergentBarrier => "divergent barrier",
            Self::Deadlock => "deadlock",
            Self::EndlessLoop => "endless loop",
            Self::Trap => "trap",
            Self::Race => "race",
            Self::Uninitialized => "never-written data",
            Self::Hole => "hole",
            Self::Collision => "collision",
        })
    }
}

/// A line of source: the Rust line of an IR statement, or the line that a PTX `.loc` directive names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceLine {
    /// The file's path, as the compiler was given it.
    pub file: Arc<str>,
    /// The line number, counted from 1.
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// What one thread did in a [`Fault`]. A race has two sides, one for each access.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Side {
    /// What the thread did, such as "writes it".
    pub action: String,
    /// The linear index of the thread's block, with x varying fastest.
    pub block: u64,
    /// The thread's linear index in its block, with x varying fastest.
    pub thread: u32,
    /// The line of source, if it is known.
    pub source: Option<SourceLine>,
    /// The line of the PTX, if the kernel was loaded from PTX.
    pub ptx_line: Option<u32>,
}

/// A report of an error that a kernel made while it ran.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The category of the error.
    pub kind: FaultKind,
    /// The kernel's name.
    pub kernel: String,
    /// What happened, and to which element.
    pub message: String,
    /// The threads involved, earliest first.
    pub sides: Vec<Side>,
    /// The seed of the schedule, if it had one.
    pub seed: Option<u64>,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in `{}`: {}", self.kind, self.kernel, self.message)?;
        for side in &self.sides {
            write!(f, "\n  thread {} of block {} {}", side.thread, side.block, side.action)?;
            match (&side.source, side.ptx_line) {
                (Some(source), Some(line)) => write!(f, " at {source} (line {line} of the PTX)")?,
                (Some(source), None) => write!(f, " at {source}")?,
                (None, Some(line)) => write!(f, " at line {line} of the PTX")?,
                (None, None) => {}
            }
            if let Some(text) = side.source.as_ref().and_then(quote) {
                write!(f, "\n    | {text}")?;
            }
        }
        match self.seed {
            Some(seed) => write!(f, "\n  schedule seed: {seed}"),
            None => write!(f, "\n  schedule: in order, with no seed"),
        }
    }
}

impl SourceLine {
    /// Reads the whole source file. rustc names files relative to the workspace's root, which may lie above a
    /// test's working directory, so each ancestor of that directory is tried.
    pub fn read_file(&self) -> Option<String> {
        let here = std::env::current_dir().ok()?;
        let path = here.ancestors().map(|folder| folder.join(&*self.file)).find(|path| path.is_file())?;
        std::fs::read_to_string(path).ok()
    }
}

/// Returns the trimmed text of a line of source, if its file can be read.
fn quote(source: &SourceLine) -> Option<String> {
    Some(source.read_file()?.lines().nth(source.line.checked_sub(1)? as usize)?.trim().to_owned())
}
