//! Loads NVRTC, NVIDIA's compiler library, at run time and compiles with it.

use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::{Mutex, PoisonError};

use libloading::Library;

use super::compiled::Output;
use super::search::newest_first;
use super::version::Capabilities;
use super::{Arch, Version};

pub(super) const OPTIONS: &[&str] = &["-lineinfo", "-std=c++17", "--ptxas-options=-v"];

const LIBRARY: &str = if cfg!(windows) { "nvrtc64_" } else { "libnvrtc.so" };
const BUILTINS: &str = if cfg!(windows) { "nvrtc-builtins64_" } else { "libnvrtc-builtins.so" };

type Program = *mut c_void;
type Size = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type Get = unsafe extern "C" fn(Program, *mut u8) -> c_int;
type Texts = *const *const c_char;

/// The functions of `nvrtc.h` that we call. Their library is never unloaded.
#[derive(Clone, Copy)]
struct Api {
    version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int,
    arch_count: unsafe extern "C" fn(*mut c_int) -> c_int,
    archs: unsafe extern "C" fn(*mut u32) -> c_int,
    create: unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: (Size, Get),
    ptx: (Size, Get),
    cubin: (Size, Get),
}

/// Returns the copies of NVRTC in `folder`, newest first.
pub(super) fn candidates(folder: &Path) -> Vec<PathBuf> {
    newest_first(folder, LIBRARY)
}

fn load(path: &Path) -> Result<Api, String> {
    static LOADED: Mutex<Vec<(PathBuf, Api)>> = Mutex::new(Vec::new());
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, api)) = loaded.iter().find(|(known, _)| known == path) {
        return Ok(*api);
    }
    let open = |path: &Path| {
        // SAFETY: loading runs the library's initialisers. It is NVRTC by its name and place, which the user
        // chose.
        let library = unsafe { Library::new(path) };
        library.map(ManuallyDrop::new)
    };
    let library = open(path).map_err(|error| format!("it did not load: {}", with_cause(&error)))?;
    // NVRTC asks for this library by its bare name, which finds one that is already loaded. If none loads,
    // NVRTC's own search may still succeed, and its log says so otherwise.
    for builtins in newest_first(path.parent().unwrap_or(path), BUILTINS) {
        let _ = open(&builtins);
    }
    macro_rules! function {
        ($name:literal) => {
            // SAFETY: the field that takes this has the signature that `nvrtc.h` declares.
            *unsafe { library.get($name) }.map_err(|_| format!("it lacks {}", $name))?
        };
    }
    let api = Api {
        version: function!("nvrtcVersion"),
        arch_count: function!("nvrtcGetNumSupportedArchs"),
        archs: function!("nvrtcGetSupportedArchs"),
        create: function!("nvrtcCreateProgram"),
        compile: function!("nvrtcCompileProgram"),
        destroy: function!("nvrtcDestroyProgram"),
        log: (function!("nvrtcGetProgramLogSize"), function!("nvrtcGetProgramLog")),
        ptx: (function!("nvrtcGetPTXSize"), function!("nvrtcGetPTX")),
        cubin: (function!("nvrtcGetCUBINSize"), function!("nvrtcGetCUBIN")),
    };
    loaded.push((path.to_owned(), api));
    Ok(api)
}

fn with_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}

fn check(what: &str, status: c_int) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("{what} failed with nvrtcResult {status}")) }
}

pub(super) fn probe(path: &Path) -> Result<Capabilities, String> {
    let api = load(path)?;
    let (mut major, mut minor, mut count) = (0, 0, 0);
    // SAFETY: each pointer is to one `int`.
    unsafe {
        check("nvrtcVersion", (api.version)(&mut major, &mut minor))?;
        check("nvrtcGetNumSupportedArchs", (api.arch_count)(&mut count))?;
    }
    let mut archs = vec![0; usize::try_from(count).unwrap_or(0)];
    // SAFETY: there is room for as many as NVRTC said.
    check("nvrtcGetSupportedArchs", unsafe { (api.archs)(archs.as_mut_ptr()) })?;
    Ok(Capabilities { version: Version { major: major as u32, minor: minor as u32, patch: None }, archs })
}

/// A live `nvrtcProgram`.
struct Unit(Api, Program);

impl Unit {
    /// Reads one output of the program, with NVRTC's pair of functions for its size and its bytes.
    fn fetch(&self, what: &str, (size, get): (Size, Get)) -> Result<Vec<u8>, String> {
        let mut len = 0;
        // SAFETY: the program is live, and `len` is a `size_t`.
        check(what, unsafe { size(self.1, &mut len) })?;
        let mut bytes = vec![0; len];
        if len > 0 {
            // SAFETY: there is room for as much as NVRTC said.
            check(what, unsafe { get(self.1, bytes.as_mut_ptr()) })?;
        }
        Ok(bytes)
    }

    fn text(&self, what: &str, functions: (Size, Get)) -> Result<String, String> {
        Ok(String::from_utf8_lossy(&self.fetch(what, functions)?).trim_end_matches('\0').to_owned())
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        unsafe { (self.0.destroy)(&mut self.1) };
    }
}

/// Compiles `source` for `arch`. If `exact`, that is the GPU's own architecture and the image is a cubin. Otherwise the
/// image is PTX, which the driver compiles.
pub(super) fn compile(
    path: &Path,
    source: &str,
    folders: &[PathBuf],
    arch: Arch,
    exact: bool,
) -> Result<Output, String> {
    let api = load(path)?;
    let c_string = |text: &str| CString::new(text).map_err(|_| "the source holds a NUL character".to_owned());
    let (source, name) = (c_string(source)?, c"kernel.cu");
    let folders = folders.iter().map(|folder| format!("-I{}", folder.display()));
    // From 12.9 NVRTC starts the driver, to use its cache. We have our own, and a run on the simulator needs no driver.
    let uncached =
        (probe(path)?.version >= Version { major: 12, minor: 9, patch: None }).then(|| "--no-cache".into());
    let chosen: Vec<String> = folders.chain(uncached).chain([format!("-arch={arch}")]).collect();
    let options = OPTIONS
        .iter()
        .copied()
        .chain(chosen.iter().map(String::as_str))
        .map(c_string)
        .collect::<Result<Vec<_>, _>>()?;
    let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();

    let mut program = ptr::null_mut();
    // SAFETY: both strings end in NUL, and no headers are given.
    let status =
        unsafe { (api.create)(&mut program, source.as_ptr(), name.as_ptr(), 0, ptr::null(), ptr::null()) };
    check("nvrtcCreateProgram", status)?;
    let unit = Unit(api, program);
    // SAFETY: the program is live, and `options` keeps the strings behind `pointers`.
    let status = unsafe { (api.compile)(program, pointers.len() as c_int, pointers.as_ptr()) };
    let log = unit.text("nvrtcGetProgramLog", api.log)?;
    check("nvrtcCompileProgram", status).map_err(|failure| format!("{} ({failure})", log.trim()))?;
    let ptx = unit.text("nvrtcGetPTX", api.ptx)?;
    let image =
        if exact { unit.fetch("nvrtcGetCUBIN", api.cubin)? } else { c_string(&ptx)?.into_bytes_with_nul() };
    Ok(Output { image, ptx, log })
}
