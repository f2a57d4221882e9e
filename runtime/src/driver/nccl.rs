//! Bindings to NVIDIA's NCCL, which is opened at run time. As with the driver, nothing here orders work or
//! keeps memory alive.

#![expect(non_snake_case, reason = "the fields are NCCL's symbols")]

use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;

use libloading::Library;
use pitchstone_codegen::ir::Type;
use pitchstone_codegen::toolchain::nccl::{LIBRARY, installed};
use pitchstone_codegen::toolchain::{Environment, Gpu, Toolkit};

use super::Handle;
use super::cuda::groups;
use super::loader::{is_installed, open, path_at};
use crate::error::refuse;
use crate::{Error, ErrorKind, Result};

/// The first version with non-blocking communicators, which are needed to enforce a timeout.
const LEAST_VERSION: i32 = 2_14_00;
const IN_PROGRESS: u32 = 7;
const ADVICE: &str = "`pitchstone setup --nccl` installs NCCL, and PITCHSTONE_NCCL can name another copy";

/// `ncclUniqueId`, which is passed by value.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Id(pub [u8; 128]);

/// The leading fields of `ncclConfig_t`, as of version 2.14. NCCL reads `size` bytes, and uses defaults for
/// later fields.
#[repr(C)]
pub struct Config {
    size: usize,
    magic: u32,
    version: i32,
    blocking: i32,
    /// Padding in 2.14, and `cgaClusterSize` later.
    unset: i32,
}

impl Config {
    pub const NON_BLOCKING: Config = Config {
        size: size_of::<Config>(),
        magic: 0xcafe_beef,
        version: LEAST_VERSION,
        blocking: 0,
        unset: i32::MIN,
    };
}

groups! {
    /// NCCL's entry points. A buffer is a device address, a count is in elements, and the last two handles of
    /// an operation are its communicator and its stream.
    Symbols {
        ncclGetVersion(*mut i32);
        ncclGetUniqueId(*mut Id);
        ncclCommInitRankConfig(*mut Handle, i32, Id, i32, *mut Config);
        ncclCommGetAsyncError(Handle, *mut u32);
        ncclCommFinalize(Handle);
        ncclCommDestroy(Handle);
        ncclCommAbort(Handle);
        ncclGroupStart();
        ncclGroupEnd();
        ncclAllReduce(u64, u64, usize, u32, u32, Handle, Handle);
        ncclReduceScatter(u64, u64, usize, u32, u32, Handle, Handle);
        ncclBroadcast(u64, u64, usize, u32, i32, Handle, Handle);
        ncclAllGather(u64, u64, usize, u32, Handle, Handle);
        ncclSend(u64, usize, u32, i32, Handle, Handle);
        ncclRecv(u64, usize, u32, i32, Handle, Handle);
    }
}

/// Calls an NCCL entry point, and converts its result code. `ncclInProgress` counts as success.
macro_rules! nccl {
    ($api:expr => $name:ident($($argument:expr),*)) => {
        $api.check(stringify!($name), ($api.symbols.$name)($($argument),*))
    };
}
pub(crate) use nccl;

/// Returns the `ncclDataType_t` of a number type, or `None` if NCCL lacks that type.
pub fn data_type(number: Type) -> Option<u32> {
    use Type::*;
    [I8, U8, I32, U32, I64, U64, F16, F32, F64, BF16]
        .iter()
        .position(|&it| it == number)
        .map(|code| code as u32)
}

/// A loaded NCCL.
#[derive(Clone, Copy)]
pub struct Nccl {
    pub symbols: Symbols,
    version: i32,
    error_string: unsafe extern "C" fn(u32) -> *const c_char,
    last_error: unsafe extern "C" fn(Handle) -> *const c_char,
}

impl Nccl {
    /// Opens the library that `PITCHSTONE_NCCL` names, or else the system's, or else the one that `pitchstone
    /// setup` installed for `gpu`. An error of kind `Unsupported` means that there is none.
    pub fn load(environment: &Environment, gpu: Option<Gpu>) -> Result<Nccl> {
        let toolkit = gpu.and_then(Toolkit::serving).unwrap_or(Toolkit::Cuda13);
        let path = match (environment.path("PITCHSTONE_NCCL"), LIBRARY) {
            (Some(named), _) => named,
            // Prefer the system's library, because a cluster's has the plugins for its network.
            (None, name) if open(name.as_ref()).is_err() && !is_installed(name) => {
                match installed(environment, toolkit) {
                    Some(installed) => installed,
                    None => {
                        refuse!(Unsupported, "collectives on GPUs need {name}, which was not found; {ADVICE}")
                    }
                }
            }
            (None, name) => PathBuf::from(name),
        };
        let library = open(path.as_os_str()).map_err(|why| Error::new(ErrorKind::Collective, why));
        library
            .and_then(Nccl::start)
            .map_err(|error| error.context(format!("cannot use {} as NCCL", path.display())))
    }

    /// Resolves the entry points, and reads the version.
    fn start(library: &'static Library) -> Result<Nccl> {
        let lacking = |names: Vec<&str>| {
            let names = names.join(", ");
            Error::new(
                ErrorKind::Collective,
                format!("it lacks {names}, which NCCL has since 2.14; {ADVICE}"),
            )
        };
        let symbols = Symbols::resolve(library).map_err(lacking)?;
        // SAFETY: the types are those that nccl.h declares, and the library stays open.
        let (error_string, last_error) = unsafe {
            (
                *library.get("ncclGetErrorString").map_err(|_| lacking(vec!["ncclGetErrorString"]))?,
                *library.get("ncclGetLastError").map_err(|_| lacking(vec!["ncclGetLastError"]))?,
            )
        };
        let (api, mut version) = (Nccl { symbols, version: 0, error_string, last_error }, 0);
        // SAFETY: it writes one integer.
        unsafe { nccl!(api => ncclGetVersion(&mut version))? };
        Ok(Nccl { version, ..api })
    }

    /// Returns the id for a new communicator. This starts the listener through which its ranks find each
    /// other.
    pub fn unique_id(&self) -> Result<Id> {
        let mut id = Id([0; _]);
        // SAFETY: it writes one id.
        unsafe { nccl!(self => ncclGetUniqueId(&mut id))? };
        Ok(id)
    }

    /// Returns whether the last call on a communicator is still in progress, or the asynchronous error that
    /// has ended the communicator.
    ///
    /// # Safety
    ///
    /// The communicator must be live, and no other thread may be using it.
    pub unsafe fn is_busy(&self, communicator: Handle) -> Result<bool> {
        let mut state = 0;
        // SAFETY: the caller guarantees the communicator, and the call writes one integer.
        unsafe { nccl!(self => ncclCommGetAsyncError(communicator, &mut state))? };
        self.check("NCCL's work in the background", state).map(|()| state == IN_PROGRESS)
    }

    /// Runs `calls` between `ncclGroupStart` and `ncclGroupEnd`. The group is ended even if `calls` fails.
    pub fn group(&self, calls: impl FnOnce() -> Result<()>) -> Result<()> {
        // SAFETY: the two calls take nothing, and are paired on this thread.
        unsafe {
            nccl!(self => ncclGroupStart())?;
            calls().and(nccl!(self => ncclGroupEnd()))
        }
    }

    /// Converts the result code of the call `what` to a `Result`.
    pub fn check(&self, what: &str, code: u32) -> Result<()> {
        if code == 0 || code == IN_PROGRESS {
            return Ok(());
        }
        // SAFETY: both return null or a C string that NCCL owns, and the second ignores its communicator.
        let [meaning, last] = unsafe {
            [(self.error_string)(code), (self.last_error)(Handle(0))]
                .map(|text| if text.is_null() { "".into() } else { CStr::from_ptr(text).to_string_lossy() })
        };
        let last = if last.is_empty() {
            String::new()
        } else {
            format!("; NCCL's last warning was: {}", last.trim())
        };
        refuse!(Collective, "{what} failed with {meaning} ({code}){last}")
    }
}

/// Describes the version and path of the NCCL that a communicator on `gpu` would use.
pub fn describe_nccl(environment: &Environment, gpu: Option<Gpu>) -> Result<String> {
    let Nccl { symbols, version, .. } = Nccl::load(environment, gpu)?;
    let path = path_at(symbols.ncclGetVersion as *const c_void).unwrap_or(LIBRARY.into());
    Ok(format!("NCCL {}.{}.{} at {}", version / 10000, version / 100 % 100, version % 100, path.display()))
}
