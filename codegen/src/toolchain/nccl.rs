//! Installing NCCL from NVIDIA's wheel, and finding it again.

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

/// The library that [`install`] has installed for the GPUs that `toolkit` serves, if it has.
pub fn installed(environment: &Environment, toolkit: Toolkit) -> Option<PathBuf> {
    Some(library_in(&destination(environment, toolkit)?)).filter(|library| library.is_file())
}

/// Installs NCCL for the GPUs that `toolkit` serves, as [`install`](super::install) does the compilers. Gives the
/// library's path; `nccl.h` is in `../include` from its folder.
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
