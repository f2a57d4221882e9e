//! NVIDIA's NCCL, opened at run time. As with the driver, nothing here orders work or keeps memory alive.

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

/// The first version with communicators that do not block, without which no deadline can be kept.
const LEAST_VERSION: i32 = 2_14_00;
const IN_PROGRESS: u32 = 7;
const ADVICE: &str = "`pitchstone setup --nccl` installs NCCL, and PITCHSTONE_NCCL can name another copy";

/// `ncclUniqueId`, which is passed by value.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Id(pub [u8; 128]);

/// The start of `ncclConfig_t`, as version 2.14 has it. NCCL reads `size` bytes, and gives the later fields their defaults.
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
    /// The entry points. A buffer is a device address, a count is in elements, and the last two handles of an operation
    /// are its communicator and its stream.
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

/// Calls an entry point. It is no error if the call is still in progress.
macro_rules! nccl {
    ($api:expr => $name:ident($($argument:expr),*)) => {
        $api.check(stringify!($name), ($api.symbols.$name)($($argument),*))
    };
}
pub(crate) use nccl;

/// The `ncclDataType_t` of a number, if NCCL has it.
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
    /// Opens the library that `PITCHSTONE_NCCL` names, or else the system's, or else the one that `pitchstone setup`
    /// installed for `gpu`. An error of kind `Unsupported` means that there is none.
    pub fn load(environment: &Environment, gpu: Option<Gpu>) -> Result<Nccl> {
        let toolkit = gpu.and_then(Toolkit::serving).unwrap_or(Toolkit::Cuda13);
        let path = match (environment.path("PITCHSTONE_NCCL"), LIBRARY) {
            (Some(named), _) => named,
            // The system's comes first, since a cluster's has the plugins for its network.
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

    fn start(library: &'static Library) -> Result<Nccl> {
        let lacking = |names: Vec<&str>| {
            let names = names.join(", ");
            Error::new(
                ErrorKind::Collective,
                format!("it lacks {names}, which NCCL has since 2.14; {ADVICE}"),
            )
        };
        let symbols = Symbols::resolve(library).map_err(lacking)?;
        // SAFETY: the types are those that nccl.h gives the symbols, and the library stays open.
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

    /// Starts the listener through which the ranks of a new communicator find each other, and gives its id.
    pub fn unique_id(&self) -> Result<Id> {
        let mut id = Id([0; _]);
        // SAFETY: it writes one id.
        unsafe { nccl!(self => ncclGetUniqueId(&mut id))? };
        Ok(id)
    }

    /// Whether the last call on a communicator is still in progress; or the error that has ended the communicator.
    ///
    /// # Safety
    ///
    /// The communicator must be live, and no other thread may be using it.
    pub unsafe fn is_busy(&self, communicator: Handle) -> Result<bool> {
        let mut state = 0;
        // SAFETY: the caller's promise, and it writes one integer.
        unsafe { nccl!(self => ncclCommGetAsyncError(communicator, &mut state))? };
        self.check("NCCL's work in the background", state).map(|()| state == IN_PROGRESS)
    }

    /// Runs `calls` as one group, which it ends whatever they return.
    pub fn group(&self, calls: impl FnOnce() -> Result<()>) -> Result<()> {
        // SAFETY: the two calls take nothing, and are paired on this thread.
        unsafe {
            nccl!(self => ncclGroupStart())?;
            calls().and(nccl!(self => ncclGroupEnd()))
        }
    }

    pub fn check(&self, what: &str, code: u32) -> Result<()> {
        if code == 0 || code == IN_PROGRESS {
            return Ok(());
        }
        // SAFETY: both give null or a C string that NCCL owns, and the second ignores its communicator.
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

/// The version and the file of the NCCL that a communicator on `gpu` would use.
pub fn describe_nccl(environment: &Environment, gpu: Option<Gpu>) -> Result<String> {
    let Nccl { symbols, version, .. } = Nccl::load(environment, gpu)?;
    let path = path_at(symbols.ncclGetVersion as *const c_void).unwrap_or(LIBRARY.into());
    Ok(format!("NCCL {}.{}.{} at {}", version / 10000, version / 100 % 100, version % 100, path.display()))
}
