//! `CUresult`, and the two ways in which a call fails: with an ordinary error, or with a violation.

use std::ffi::CStr;

/// A `CUresult`.
pub type Code = u32;

macro_rules! codes {
    ($($name:ident = $code:literal,)*) => {
        $(#[allow(dead_code, reason = "a test may inject any of them")] pub const $name: Code = $code;)*

        /// Each code with its name, which ends in NUL.
        pub const NAMES: &[(Code, &str)] =
            &[(0, "CUDA_SUCCESS\0"), $(($code, concat!("CUDA_ERROR_", stringify!($name), "\0")),)*];
    };
}

codes! {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    DEINITIALIZED = 4,
    STUB_LIBRARY = 34,
    CALL_REQUIRES_NEWER_DRIVER = 36,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NO_BINARY_FOR_GPU = 209,
    INVALID_PTX = 218,
    UNSUPPORTED_PTX_VERSION = 222,
    CONTAINED = 226,
    FILE_NOT_FOUND = 301,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    LAUNCH_OUT_OF_RESOURCES = 701,
    LAUNCH_TIMEOUT = 702,
    PEER_ACCESS_ALREADY_ENABLED = 704,
    CONTEXT_IS_DESTROYED = 709,
    ASSERT = 710,
    HOST_MEMORY_ALREADY_REGISTERED = 712,
    HOST_MEMORY_NOT_REGISTERED = 713,
    HARDWARE_STACK_ERROR = 714,
    ILLEGAL_INSTRUCTION = 715,
    MISALIGNED_ADDRESS = 716,
    INVALID_ADDRESS_SPACE = 717,
    INVALID_PC = 718,
    LAUNCH_FAILED = 719,
    TENSOR_MEMORY_LEAK = 721,
    NOT_PERMITTED = 800,
    NOT_SUPPORTED = 801,
    SYSTEM_DRIVER_MISMATCH = 803,
    COMPAT_NOT_SUPPORTED_ON_DEVICE = 804,
    MPS_CLIENT_TERMINATED = 810,
    STREAM_CAPTURE_UNSUPPORTED = 900,
    STREAM_CAPTURE_INVALIDATED = 901,
    STREAM_CAPTURE_MERGE = 902,
    STREAM_CAPTURE_UNMATCHED = 903,
    STREAM_CAPTURE_UNJOINED = 904,
    STREAM_CAPTURE_ISOLATION = 905,
    STREAM_CAPTURE_IMPLICIT = 906,
    CAPTURED_EVENT = 907,
    STREAM_CAPTURE_WRONG_THREAD = 908,
    EXTERNAL_DEVICE = 911,
    UNKNOWN = 999,
}

/// The values of `ncclResult_t`.
pub const NCCL_SYSTEM_ERROR: Code = 2;
pub const NCCL_INVALID_ARGUMENT: Code = 4;
pub const NCCL_INVALID_USAGE: Code = 5;
pub const NCCL_IN_PROGRESS: Code = 7;

pub fn name(code: Code) -> Option<&'static CStr> {
    let (_, name) = NAMES.iter().find(|(known, _)| *known == code)?;
    CStr::from_bytes_with_nul(name.as_bytes()).ok()
}

/// Returns whether an error is sticky: it corrupts the context, and later calls return it too.
pub fn is_sticky(code: Code) -> bool {
    matches!(code, 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
}

/// Why a call failed.
pub struct CallError {
    pub code: Code,
    /// What the caller did wrong. `None` for an error that a correct program can meet, such as a lack of
    /// memory.
    pub violation: Option<String>,
}

pub type Result<T = ()> = std::result::Result<T, CallError>;

/// Returns an ordinary error, which is not a violation.
pub fn fail<T>(code: Code) -> Result<T> {
    Err(CallError { code, violation: None })
}

/// Returns from the enclosing function with a violation.
macro_rules! violation {
    ($code:ident, $($why:tt)*) => {
        return Err($crate::status::CallError {
            code: $crate::status::$code,
            violation: Some(format!($($why)*)),
        })
    };
}

/// Returns from the enclosing function with a violation, unless the condition holds.
macro_rules! require {
    ($condition:expr, $code:ident, $($why:tt)*) => {
        if !$condition {
            $crate::status::violation!($code, $($why)*);
        }
    };
}

pub(crate) use {require, violation};

impl From<pitchstone_simulator::Error> for CallError {
    fn from(error: pitchstone_simulator::Error) -> CallError {
        match error {
            pitchstone_simulator::Error::OutOfMemory { .. } => {
                CallError { code: OUT_OF_MEMORY, violation: None }
            }
            _ => CallError { code: INVALID_VALUE, violation: Some(error.to_string()) },
        }
    }
}
