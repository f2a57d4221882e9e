//! Installs NCCL from NVIDIA's Python wheel, and finds it again.

use std::path::{Path, PathBuf};

use super::setup::Wheels;
use super::{Environment, Error, Toolkit};

const VERSION: &str = "2.32.7";

/// The library's name. The wheel has no link without the version.
pub const LIBRARY: &str = "libnccl.so.2";

/// NVIDIA builds a wheel for each major version of CUDA.
fn flavour(toolkit: Toolkit) -> &'static str {
    match toolkit {
        Toolkit::Cuda13 => "cu13",
        Toolkit::Cuda12 => "cu12",
    }
}

fn destination(environment: &Environment, toolkit: Toolkit) -> Option<PathBuf> {
    Some(environment.user_cache()?.join(format!("nccl-{VERSION}-{}", flavour(toolkit))))
}

fn library_in(folder: &Path) -> PathBuf {
    folder.join("nvidia/nccl/lib").join(LIBRARY)
}

/// Returns the path of the library that [`install`] has installed for `toolkit`, if there is one.
pub fn installed(environment: &Environment, toolkit: Toolkit) -> Option<PathBuf> {
    Some(library_in(&destination(environment, toolkit)?)).filter(|library| library.is_file())
}

/// Installs the NCCL that goes with `toolkit` into the user's cache folder, unless it is there, and returns the
/// library's path. `nccl.h` is in `../include` from that library's folder.
pub fn install(
    environment: &Environment,
    toolkit: Toolkit,
    progress: impl FnMut(&str),
) -> Result<PathBuf, Error> {
    let wheels = Wheels {
        title: format!("NCCL {VERSION}"),
        requirements: &[&format!("nvidia-nccl-{}=={VERSION}", flavour(toolkit))],
        destination: destination(environment, toolkit),
    };
    let verify = |folder: &Path| {
        let library = library_in(folder);
        if library.is_file() { Ok(()) } else { Err(format!("pip did not install {}", library.display())) }
    };
    Ok(library_in(&wheels.install(environment, verify, progress)?))
}
