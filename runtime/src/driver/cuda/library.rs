//! Opening the driver's library, and asking it about its devices.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, OsString, c_char, c_void};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use cudarc::driver::sys;
use libloading::Library;

use super::call;
use super::symbols::{
    DeviceAdvice, Graphs, HostFunctions, LocationAdvice, Parameters, Pools, Required, RowFills, Start, Text,
    Textures, Variables,
};
use crate::error::{is_sticky, refuse};
use crate::properties::{Capabilities, Properties, SharedMemConfig};
use crate::{Error, ErrorKind, Result};

const NAMES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };

const OUT_OF_MEMORY: u32 = 2;
const STUB_LIBRARY: u32 = 34;
const NO_DEVICE: u32 = 100;
pub const NOT_SUPPORTED: u32 = 801;

/// The values of `CUdevice_attribute` that are asked for. Some are newer than cudarc's older bindings.
#[derive(Clone, Copy)]
enum Attribute {
    MaxThreadsPerBlock = 1,
    MaxGridX = 5,
    WarpSize = 10,
    RegistersPerBlock = 12,
    Multiprocessors = 16,
    Integrated = 18,
    Texture2dWidth = 22,
    Texture2dHeight = 23,
    L2CacheSize = 38,
    MaxThreadsPerMultiprocessor = 39,
    Major = 75,
    Minor = 76,
    SharedPerMultiprocessor = 81,
    ManagedMemory = 83,
    ConcurrentManagedAccess = 89,
    SharedPerBlockOptIn = 97,
    Pools = 115,
    HostNumaId = 134,
    HostNumaPools = 142,
    HostPools = 144,
}

/// An initialised driver that sees at least one device.
#[derive(Clone, Copy)]
pub struct Api {
    /// The same for every `Api` over one loaded library.
    pub identity: usize,
    pub version: (u32, u32),
    pub device_count: u32,
    pub required: Required,
    pub text: Option<Text>,
    pub pools: Option<Pools>,
    pub location_advice: Option<LocationAdvice>,
    pub device_advice: Option<DeviceAdvice>,
    pub parameters: Option<Parameters>,
    pub graphs: Option<Graphs>,
    pub textures: Option<Textures>,
    pub variables: Option<Variables>,
    pub row_fills: Option<RowFills>,
    pub host_functions: Option<HostFunctions>,
}

/// Opens a library for good: a driver starts threads, and cannot be unloaded.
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

/// Whether the loader's complaint means that there is no such library, rather than a broken one.
pub fn is_absent(name: &str, complaint: &str) -> bool {
    !cfg!(target_os = "linux") || complaint.contains(name) && complaint.contains("No such file")
}

/// The file of the loaded library that holds an address.
#[cfg(target_os = "linux")]
pub fn path_at(address: *const c_void) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: zeros are a valid `Dl_info`, and the name that it is given lives as long as the library.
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

/// The library that cudarc calls, and its file. cudarc must have opened a context.
///
/// cudarc has a handle to show only when it loads the driver itself, and not when it is linked to it, as under candle.
/// Either way the name of an error is a string inside the driver, so the loader can tell which file that is in.
fn cudarcs_library() -> &'static Result<(&'static Library, PathBuf), String> {
    static FOUND: OnceLock<Result<(&'static Library, PathBuf), String>> = OnceLock::new();
    FOUND.get_or_init(|| {
        let mut name = std::ptr::null();
        // SAFETY: it writes one pointer.
        let _ = unsafe { sys::cuGetErrorName(sys::CUresult::CUDA_SUCCESS, &mut name) };
        let path = path_at(name.cast()).unwrap_or(NAMES[0].into());
        Ok((open(path.as_os_str())?, path))
    })
}

impl Api {
    /// Opens the library at `path`, or else the system's. An error of kind `NoDevice` means that there is no
    /// driver or no GPU; any other means that the driver is broken.
    pub fn load(path: Option<&Path>) -> Result<Api> {
        if let Some(path) = path {
            return match open(path.as_os_str()) {
                Ok(library) => Api::start(library, &path.to_string_lossy()),
                Err(why) => {
                    let path = path.display();
                    refuse!(
                        Driver,
                        "cannot open the CUDA driver {path}, which PITCHSTONE_DRIVER names: {why}"
                    )
                }
            };
        }
        // The toolkit's stub is a file `libcuda.so` with the SONAME `libcuda.so.1`. Once cudarc has opened it, the
        // loader gives it to all who ask for the driver's name, so the driver is opened first. An error is met below.
        let _ = open(NAMES[0].as_ref());
        // cudarc asks for the name without a version first. So do we, so that a program with both has only one driver.
        let mut outcome = NAMES.iter().rev().find_map(|name| {
            let library = open(name.as_ref()).ok()?;
            let path = Start::resolve(library).ok().and_then(|start| path_at(start.cuInit as *const c_void));
            Some(Api::start(library, &path.unwrap_or(name.into()).to_string_lossy()))
        });
        for name in NAMES {
            // A toolkit's stub on the search path may hide a real driver.
            if outcome.as_ref().is_some_and(|api| !is_stub(api)) {
                break;
            }
            match open(name.as_ref()) {
                Ok(library) => outcome = Some(Api::start(library, name)),
                Err(why) if is_absent(name, &why) => {}
                Err(why) => refuse!(Driver, "the CUDA driver {name} is present but does not open: {why}"),
            }
        }
        if outcome.as_ref().is_some_and(is_stub) {
            outcome = Api::behind_stub().or(outcome);
        }
        outcome.unwrap_or_else(|| refuse!(NoDevice, "no CUDA driver was found (tried {})", NAMES.join(", ")))
    }

    /// A driver that the stub hides under both names: the program loaded the stub earlier, or a folder links
    /// `libcuda.so.1` to it. A whole path gets past the loader's choice.
    fn behind_stub() -> Option<Result<Api>> {
        let named = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let system = [format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH), "/usr/lib64".into()];
        let folders = std::env::split_paths(&named).chain(system.map(Into::into));
        let paths = folders.filter(|folder| folder.is_absolute()).map(|folder| folder.join(NAMES[0]));
        paths
            .filter_map(|path| Some(Api::start(open(path.as_os_str()).ok()?, &path.to_string_lossy())))
            .find(|api| !is_stub(api))
    }

    /// The library that cudarc uses.
    pub fn of_cudarc() -> Result<Api> {
        match cudarcs_library() {
            Ok((library, path)) => Api::start(library, &path.to_string_lossy()),
            Err(why) => refuse!(Driver, "cannot open the CUDA driver that cudarc uses: {why}"),
        }
    }

    /// The `identity` of the library that cudarc uses.
    pub fn cudarc_identity() -> Option<usize> {
        static IDENTITY: OnceLock<Option<usize>> = OnceLock::new();
        *IDENTITY
            .get_or_init(|| Some(Start::resolve(cudarcs_library().as_ref().ok()?.0).ok()?.cuInit as usize))
    }

    fn start(library: &'static Library, name: &str) -> Result<Api> {
        let lacking = |symbols: Vec<&str>| {
            let symbols = symbols.join(", ");
            let advice = "install NVIDIA's driver for CUDA 12 or later";
            Error::new(ErrorKind::Driver, format!("the CUDA driver ({name}) lacks {symbols}; {advice}"))
        };
        let (start, text) = (Start::resolve(library).map_err(lacking)?, Text::resolve(library).ok());
        // SAFETY: the only argument is a flag word, which must be zero.
        match unsafe { (start.cuInit)(0) } {
            0 => {}
            STUB_LIBRARY => {
                let why = format!("the CUDA driver ({name}) is only the toolkit's stub");
                return Err(Error::from_driver(ErrorKind::NoDevice, why, STUB_LIBRARY));
            }
            NO_DEVICE => refuse!(NoDevice, "the CUDA driver ({name}) sees no GPU"),
            code => {
                let doing = format!("the CUDA driver ({name}) is present but does not start");
                return Err(describe(text, "cuInit", code).context(doing));
            }
        }
        let mut api = Api {
            identity: start.cuInit as usize,
            version: (0, 0),
            device_count: 0,
            required: Required::resolve(library).map_err(lacking)?,
            text,
            pools: Pools::resolve(library).ok(),
            location_advice: LocationAdvice::resolve(library).ok(),
            device_advice: DeviceAdvice::resolve(library).ok(),
            parameters: Parameters::resolve(library).ok(),
            graphs: Graphs::resolve(library).ok(),
            textures: Textures::resolve(library).ok(),
            variables: Variables::resolve(library).ok(),
            row_fills: RowFills::resolve(library).ok(),
            host_functions: HostFunctions::resolve(library).ok(),
        };
        let (mut version, mut count) = (0, 0);
        // SAFETY: each writes one integer through its pointer.
        unsafe {
            call!(api, api.required => cuDriverGetVersion(&mut version))?;
            call!(api, api.required => cuDeviceGetCount(&mut count))?;
        }
        if count <= 0 {
            refuse!(NoDevice, "the CUDA driver ({name}) sees no GPU");
        }
        (api.version, api.device_count) = ((version as u32 / 1000, version as u32 % 1000 / 10), count as u32);
        api.location_advice = api.location_advice.filter(|_| api.version >= (12, 2));
        Ok(api)
    }

    pub fn check(&self, name: &str, code: u32) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(describe(self.text, name, code)) }
    }

    /// The `CUdevice` with this number.
    pub fn device(&self, ordinal: u32) -> Result<i32> {
        let (mut device, count) = (0, self.device_count);
        if ordinal >= count {
            refuse!(InvalidInput, "there is no GPU {ordinal}: the driver sees {count}, numbered from 0");
        }
        // SAFETY: it writes one integer.
        unsafe { call!(self, self.required => cuDeviceGet(&mut device, ordinal as i32))? };
        Ok(device)
    }

    fn attribute(&self, device: i32, attribute: Attribute) -> Result<i32> {
        let mut value = 0;
        // SAFETY: it writes one integer.
        unsafe { call!(self, self.required => cuDeviceGetAttribute(&mut value, attribute as u32, device))? };
        Ok(value)
    }

    pub fn nearest_node(&self, device: i32) -> Result<Option<u32>> {
        let node = if self.version >= (12, 2) { self.attribute(device, Attribute::HostNumaId)? } else { -1 };
        Ok(node.try_into().ok())
    }

    pub fn properties(&self, ordinal: u32) -> Result<Properties> {
        let device = self.device(ordinal)?;
        let get = |attribute| self.attribute(device, attribute).map(|value| value as u32);
        let (mut name, mut memory) = ([0u8; 256], 0);
        // SAFETY: the first writes at most 255 bytes, and the second one size.
        unsafe {
            call!(self, self.required => cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
            call!(self, self.required => cuDeviceTotalMem_v2(&mut memory, device))?;
        }
        Ok(Properties {
            ordinal,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            compute_capability: (get(Attribute::Major)?, get(Attribute::Minor)?),
            driver_version: self.version,
            total_memory: memory as u64,
            multiprocessors: get(Attribute::Multiprocessors)?,
            warp_size: get(Attribute::WarpSize)?,
            max_threads_per_block: get(Attribute::MaxThreadsPerBlock)?,
            max_threads_per_multiprocessor: get(Attribute::MaxThreadsPerMultiprocessor)?,
            max_blocks: get(Attribute::MaxGridX)?,
            registers_per_block: get(Attribute::RegistersPerBlock)?,
            l2_cache_size: get(Attribute::L2CacheSize)?,
            max_texture: (get(Attribute::Texture2dWidth)?, get(Attribute::Texture2dHeight)?),
            numa_node: self.nearest_node(device)?,
            is_integrated: get(Attribute::Integrated)? != 0,
            shared: SharedMemConfig::new(
                get(Attribute::SharedPerBlockOptIn)?,
                get(Attribute::SharedPerMultiprocessor)?,
            ),
        })
    }

    pub fn capabilities(&self, device: i32) -> Result<Capabilities> {
        let has = |device, attribute| self.attribute(device, attribute).map(|value| value != 0);
        let pools = self.pools.is_some() && has(device, Attribute::Pools)?;
        let managed_memory = has(device, Attribute::ManagedMemory)?;
        let concurrent = managed_memory && has(device, Attribute::ConcurrentManagedAccess)?;
        // A managed pool needs concurrent access from every device in the system.
        let mut managed_pools = pools && concurrent && self.version >= (13, 0);
        for other in 0..self.device_count {
            managed_pools = managed_pools && has(self.device(other)?, Attribute::ConcurrentManagedAccess)?;
        }
        // These pools work from 12.6, but asking whether they do is an error before 12.9.
        let host_numa_pools = pools
            && self.version >= (12, 6)
            && (self.version < (12, 9) || has(device, Attribute::HostNumaPools)?);
        Ok(Capabilities {
            pools,
            managed_pools,
            host_pools: pools && self.version >= (13, 0) && has(device, Attribute::HostPools)?,
            host_numa_pools,
            managed_memory,
            concurrent_managed_access: concurrent,
            location_advice: concurrent && (self.location_advice.is_some() || self.device_advice.is_some()),
            numa_advice: concurrent && self.location_advice.is_some(),
            graphs: self.graphs.is_some(),
            textures: self.textures.is_some(),
        })
    }
}

fn is_stub(api: &Result<Api>) -> bool {
    api.as_ref().is_err_and(|error| error.driver_code() == Some(STUB_LIBRARY))
}

#[cold]
pub fn describe(text: Option<Text>, call: &str, code: u32) -> Error {
    let ask = |get: unsafe extern "system" fn(u32, *mut *const c_char) -> u32| {
        let mut words = std::ptr::null();
        // SAFETY: on success the driver has stored a pointer to a static C string.
        unsafe { (get(code, &mut words) == 0 && !words.is_null()).then(|| CStr::from_ptr(words)) }
            .map(CStr::to_string_lossy)
    };
    let name = text.and_then(|text| ask(text.cuGetErrorName)).unwrap_or("error".into());
    let meaning =
        text.and_then(|text| ask(text.cuGetErrorString)).map_or(String::new(), |it| format!(": {it}"));
    let advice = match code {
        36 | 222 => "; update the driver, or use an older CUDA toolkit",
        803 | 804 => {
            "; the driver's library and its kernel module differ, so restart or reinstall the driver"
        }
        _ if is_sticky(code) => "; CUDA cannot recover from this until the process restarts",
        _ => "",
    };
    let kind = match code {
        OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        NOT_SUPPORTED => ErrorKind::Unsupported,
        _ => ErrorKind::Driver,
    };
    Error::from_driver(kind, format!("{call} failed with {name} ({code}){meaning}{advice}"), code)
}
