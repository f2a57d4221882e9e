//! Finding, opening and initialising the CUDA driver library.

use std::ffi::{CStr, c_char, c_void};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cudarc::driver::sys;
use libloading::Library;

use super::call;
use super::symbols::{
    DeviceAdvice, Graphs, HostFunctions, LocationAdvice, Parameters, Pools, Required, RowFills, Start, Text,
    Textures, Variables,
};
use crate::driver::loader::{is_installed, open, path_at, usual_paths};
use crate::error::{is_sticky, refuse};
use crate::{Error, ErrorKind, Result};

const NAMES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };

const OUT_OF_MEMORY: u32 = 2;
const STUB_LIBRARY: u32 = 34;
const NO_DEVICE: u32 = 100;
pub const NOT_SUPPORTED: u32 = 801;

/// The entry points of an initialised driver that sees at least one device. An optional group is `None` if
/// the driver lacks it.
#[derive(Clone, Copy)]
pub struct Api {
    /// Identifies the loaded library, by the address of its `cuInit`.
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

/// Returns the driver library that cudarc calls, and its path. cudarc must have opened a context.
///
/// cudarc exposes a library handle only when it loads the driver itself, and not when it is linked to it, as
/// under candle. In both cases `cuGetErrorName` returns a string inside the driver, so `dladdr` on that
/// string finds the file.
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
        // The toolkit's stub is a file `libcuda.so` with the SONAME `libcuda.so.1`. Once cudarc has opened
        // the stub, the loader returns it for that name too. So open the real driver first. A failure is
        // handled below.
        let _ = open(NAMES[0].as_ref());
        // cudarc tries the unversioned name first. We do the same, so that a program with both uses one
        // driver.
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
                Err(_) if !is_installed(name) => {}
                Err(why) => refuse!(Driver, "the CUDA driver {name} is present but does not open: {why}"),
            }
        }
        if outcome.as_ref().is_some_and(is_stub) {
            outcome = Api::behind_stub().or(outcome);
        }
        outcome.unwrap_or_else(|| refuse!(NoDevice, "no CUDA driver was found (tried {})", NAMES.join(", ")))
    }

    /// Looks for a real driver when both library names resolve to the stub. That happens if the program
    /// loaded the stub earlier, or if a folder links `libcuda.so.1` to it. Opening an absolute path bypasses
    /// the loader's search.
    fn behind_stub() -> Option<Result<Api>> {
        usual_paths(NAMES[0])
            .into_iter()
            .filter(|path| path.is_absolute())
            .filter_map(|path| Some(Api::start(open(path.as_os_str()).ok()?, &path.to_string_lossy())))
            .find(|api| !is_stub(api))
    }

    /// Initialises the driver library that cudarc uses.
    pub fn of_cudarc() -> Result<Api> {
        match cudarcs_library() {
            Ok((library, path)) => Api::start(library, &path.to_string_lossy()),
            Err(why) => refuse!(Driver, "cannot open the CUDA driver that cudarc uses: {why}"),
        }
    }

    /// Returns the `identity` of the library that cudarc uses.
    pub fn cudarc_identity() -> Option<usize> {
        static IDENTITY: OnceLock<Option<usize>> = OnceLock::new();
        *IDENTITY
            .get_or_init(|| Some(Start::resolve(cudarcs_library().as_ref().ok()?.0).ok()?.cuInit as usize))
    }

    /// Calls `cuInit`, and resolves the entry points. `name` is for error messages.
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

    /// Returns the `CUdevice` with this ordinal.
    pub fn device(&self, ordinal: u32) -> Result<i32> {
        let (mut device, count) = (0, self.device_count);
        if ordinal >= count {
            refuse!(InvalidInput, "there is no GPU {ordinal}: the driver sees {count}, numbered from 0");
        }
        // SAFETY: it writes one integer.
        unsafe { call!(self, self.required => cuDeviceGet(&mut device, ordinal as i32))? };
        Ok(device)
    }
}

fn is_stub(api: &Result<Api>) -> bool {
    api.as_ref().is_err_and(|error| error.driver_code() == Some(STUB_LIBRARY))
}

/// Builds the error for a `call` that returned `code`, with the driver's description and any advice.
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
