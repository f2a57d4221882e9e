//! The error type of all of Pitchstone.

use std::fmt;
use std::sync::Arc;

use pitchstone_codegen::toolchain;

/// The result of anything in Pitchstone that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The category of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A length, range, launch shape, location or setting is wrong. Nothing ran.
    InvalidInput,
    /// There is not enough memory, or a size does not fit in the address space.
    OutOfMemory,
    /// The device or its driver cannot do this.
    Unsupported,
    /// The memory is in use by something else, such as a host guard or another vector of an arena.
    InUse,
    /// A kernel uses something that the language cannot compile.
    Capture,
    /// The CUDA compiler is missing, or it failed.
    Compiler,
    /// A kernel panicked, or the simulator found a fault in it, such as a data race. The device is still
    /// usable.
    Panic,
    /// There is no CUDA driver, or it sees no GPU.
    NoDevice,
    /// The CUDA driver is broken, or one of its calls failed.
    Driver,
    /// The caller's own error, from [`Error::other`].
    Other,
    /// The ranks of a communicator made different calls, or a rank is missing, or NCCL failed. The
    /// communicator cannot be used again.
    Collective,
}

/// An error, with a message that says what went wrong, where, and what to do about it.
///
/// `Debug` prints the same text as `Display`, so that a `main` which returns it reads well.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    code: Option<u32>,
    /// For a panic that came from another rank: the rank where it started, and the error on that rank.
    origin: Option<(usize, Error)>,
}

/// Returns whether this `CUresult` is a sticky error, after which the CUDA context is unusable.
pub(crate) fn is_sticky(code: u32) -> bool {
    matches!(code, 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Arc::new(Details { kind, message: message.into(), code: None, origin: None }))
    }

    #[cold]
    pub(crate) fn from_driver(kind: ErrorKind, message: String, code: u32) -> Error {
        Error(Arc::new(Details { kind, message, code: Some(code), origin: None }))
    }

    pub(crate) fn toolchain(error: toolchain::Error) -> Error {
        let is_input = matches!(error, toolchain::Error::BadSetting { .. } | toolchain::Error::BadArch(_));
        Error::new(if is_input { ErrorKind::InvalidInput } else { ErrorKind::Compiler }, error.to_string())
    }

    /// Prefixes the message with `doing`, which says what was being done. A sticky error is returned
    /// unchanged, because the current operation did not cause it.
    #[cold]
    pub(crate) fn context(self, doing: impl fmt::Display) -> Error {
        if self.0.code.is_some_and(is_sticky) {
            return self;
        }
        Error(Arc::new(Details { message: format!("{doing}: {}", self.0.message), origin: None, ..*self.0 }))
    }

    /// Converts a panic on rank `sender` to the error of a `call` that received its data. However many ranks
    /// pass the error on, the message names the first.
    #[cold]
    pub(crate) fn received(self, call: impl fmt::Display, sender: usize) -> Error {
        let (rank, cause) = self.0.origin.clone().unwrap_or((sender, self));
        let message = format!("{call} took data that came from rank {rank}: {cause}");
        Error(Arc::new(Details { kind: ErrorKind::Panic, message, code: None, origin: Some((rank, cause)) }))
    }

    /// Wraps the text of any other error, for a closure that must return this type.
    ///
    /// ```
    /// # use pitchstone_runtime::{Error, ErrorKind};
    /// let error = "twelve".parse::<u32>().map_err(Error::other).unwrap_err();
    /// assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Other, "invalid digit found in string"));
    /// ```
    pub fn other(why: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Other, why.to_string())
    }

    /// Creates an error of the kind [`ErrorKind::InvalidInput`], for a function of your own that rejects its
    /// arguments.
    pub fn invalid_input(why: impl fmt::Display) -> Error {
        Error::new(ErrorKind::InvalidInput, why.to_string())
    }

    /// Returns the error's category.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Returns the `CUresult`, if the error came from a call of the driver.
    pub fn driver_code(&self) -> Option<u32> {
        self.0.code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Returns early from the enclosing function with an error of `$kind` and a formatted message.
macro_rules! refuse {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)))
    };
}
pub(crate) use refuse;

/// Creates an error of any kind, for the `pitchstone` crate.
pub fn new_error(kind: ErrorKind, message: impl Into<String>) -> Error {
    Error::new(kind, message)
}
