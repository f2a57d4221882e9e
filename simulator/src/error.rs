//! What can go wrong, on the host's side and inside a kernel.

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
        /// The bytes asked for.
        requested: u64,
        /// The bytes left.
        free: u64,
    },
    /// An address, size or handle from the host names nothing, or the wrong thing.
    #[error("{0}")]
    InvalidValue(String),
    /// An image holds no PTX that the simulator can read, or a kernel's IR is not thread-level.
    #[error("{0}")]
    InvalidImage(String),
    /// PTX is malformed, or uses something that the simulator does not know.
    #[error("the simulator cannot load line {line} of the PTX, which a GPU may well accept: {message}")]
    InvalidPtx {
        /// Counted from 1.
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
    /// Threads that should meet at one barrier or collective do not.
    DivergentBarrier,
    /// No thread can go on.
    Deadlock,
    /// A loop changes nothing, or ran past [`LaunchOptions::budget`](crate::LaunchOptions::budget).
    EndlessLoop,
    /// `trap`, a failed device-side `assert`, or an instruction used as PTX forbids.
    Trap,
    /// Two unordered accesses to one place, of which one writes.
    Race,
    /// Never-written data reached an output, an address or a branch.
    Uninitialized,
    /// An element of an output was never written.
    Hole,
    /// An element of an output was written twice.
    Collision,
}

impl FaultKind {
    /// Whether only the sanitizer sees it. A GPU would run on, with unspecified values.
    pub fn is_sanitizer_report(self) -> bool {
        matches!(self, Self::Race | Self::Uninitialized | Self::Hole | Self::Collision)
    }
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

/// A line of source: the Rust of an IR statement, or what PTX's `.loc` names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceLine {
    /// The file, as the compiler was given it.
    pub file: Arc<str>,
    /// Counted from 1.
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// One thread's part in a [`Fault`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Side {
    /// What it did, such as "writes".
    pub action: String,
    /// Its block's index, with x varying fastest.
    pub block: u64,
    /// Its index in the block, with x varying fastest.
    pub thread: u32,
    /// Where in the source, if that is known.
    pub source: Option<SourceLine>,
    /// Where in the PTX, if it ran PTX.
    pub ptx_line: Option<u32>,
}

/// A report on a kernel that went wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Which kind.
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
    /// The text of its file. rustc names files from the workspace's root, which may lie above a test's folder.
    pub fn read_file(&self) -> Option<String> {
        let here = std::env::current_dir().ok()?;
        let path = here.ancestors().map(|folder| folder.join(&*self.file)).find(|path| path.is_file())?;
        std::fs::read_to_string(path).ok()
    }
}

fn quote(source: &SourceLine) -> Option<String> {
    Some(source.read_file()?.lines().nth(source.line.checked_sub(1)? as usize)?.trim().to_owned())
}
