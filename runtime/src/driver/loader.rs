//! Opening shared libraries at run time: the CUDA driver and NCCL.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString, c_void};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use libloading::Library;

/// Opens a library and never closes it, because a driver starts threads and cannot be unloaded. The error is
/// the loader's message.
pub fn open(name: &OsStr) -> Result<&'static Library, String> {
    static OPEN: Mutex<BTreeMap<OsString, &'static Library>> = Mutex::new(BTreeMap::new());
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(library) = open.get(name) {
        return Ok(library);
    }
    // SAFETY: this runs the library's initialisers. It is NVIDIA's, or the one that the user named.
    match unsafe { Library::new(name) } {
        Ok(library) => Ok(open.entry(name.into()).or_insert(Box::leak(Box::new(library)))),
        Err(error) => Err(std::error::Error::source(&error).map_or(error.to_string(), |why| why.to_string())),
    }
}

/// Returns the paths at which Linux usually has the library `name`: in each folder of `LD_LIBRARY_PATH`, and
/// then in the system's folders.
pub fn usual_paths(name: &str) -> Vec<PathBuf> {
    let named = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let system = [&*multiarch, "/usr/lib64", "/usr/lib/wsl/lib"].map(PathBuf::from);
    std::env::split_paths(&named).chain(system).map(|folder| folder.join(name)).collect()
}

/// Returns whether there is a file for the library `name`, at one of its [`usual_paths`] or where `ldconfig` found
/// one. After [`open`] has failed, this tells a broken library from a missing one, for which `dlopen` has no error code.
pub fn is_installed(name: &str) -> bool {
    // `ldconfig`'s cache holds the path of each library in the folders of `ld.so.conf`, as a C string.
    let cache = String::from_utf8_lossy(&std::fs::read("/etc/ld.so.cache").unwrap_or_default()).into_owned();
    let cached =
        cache.split('\0').map(PathBuf::from).filter(|path| path.is_absolute() && path.ends_with(name));
    cfg!(target_os = "linux") && usual_paths(name).into_iter().chain(cached).any(|path| path.is_file())
}

/// Returns the path of the loaded library that contains `address`.
#[cfg(target_os = "linux")]
pub fn path_at(address: *const c_void) -> Option<PathBuf> {
    use std::ffi::CStr;
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: zeros are a valid `Dl_info`, and the name that `dladdr` stores lives as long as the library.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_named = libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null();
        is_named.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

#[cfg(not(target_os = "linux"))]
pub fn path_at(_: *const c_void) -> Option<PathBuf> {
    None
}

#[cfg(all(test, target_os = "linux", target_env = "gnu"))]
mod tests {
    #[test]
    fn a_library_is_installed_only_if_it_has_a_file() {
        assert!(super::is_installed("libc.so.6"));
        assert!(!super::is_installed("libpitchstone-absent.so.1"));
    }
}
