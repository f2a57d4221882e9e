//! The toolkits that Pitchstone can install: their pinned versions, and the folders that they go in.

use std::path::{Path, PathBuf};

use super::{Environment, Gpu};

/// A set of NVIDIA's compilers that [`install`](super::install) can install.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Toolkit {
    /// nvcc, NVRTC, cuobjdump and the headers. They need a driver of CUDA 13, and a GPU from `sm_75` on.
    Cuda13,
    /// NVRTC alone, since no wheel of CUDA 12 holds nvcc.
    Cuda12,
}

impl Toolkit {
    const ALL: [Toolkit; 2] = [Toolkit::Cuda13, Toolkit::Cuda12];

    /// Returns the newest toolkit whose output `gpu` can run. There is none for a driver before CUDA 12.
    pub fn serving(gpu: Gpu) -> Option<Toolkit> {
        match (gpu.driver.0, gpu.arch.number()) {
            (13.., 75..) => Some(Toolkit::Cuda13),
            (12.., _) => Some(Toolkit::Cuda12),
            _ => None,
        }
    }

    pub(super) fn version(self) -> &'static str {
        match self {
            Toolkit::Cuda13 => "13.0.2",
            Toolkit::Cuda12 => "12.9.1",
        }
    }

    /// Returns the requirements that pip is given.
    pub(super) fn wheels(self) -> &'static [&'static str] {
        match self {
            // Without `nvvm` and `crt`, pip takes later ones, whose PTX this ptxas rejects.
            Toolkit::Cuda13 => &[
                "cuda-toolkit[nvcc,nvrtc,cccl,cudart,nvvm,crt]==13.0.2",
                "nvidia-cuda-cuobjdump==13.2.86",
                "nvidia-cuda-nvdisasm==13.2.86",
            ],
            Toolkit::Cuda12 => &["nvidia-cuda-nvrtc-cu12==12.9.86"],
        }
    }

    /// Returns the folder with the toolkit's `bin` and `lib`, given the folder that pip installed into.
    pub(super) fn root(self, folder: &Path) -> PathBuf {
        folder.join(match self {
            Toolkit::Cuda13 => "nvidia/cu13",
            Toolkit::Cuda12 => "nvidia/cuda_nvrtc",
        })
    }

    /// Returns the folder that pip installs into, or `None` if the user has no cache folder.
    pub(super) fn destination(self, environment: &Environment) -> Option<PathBuf> {
        Some(environment.user_cache()?.join(format!("cuda-{}", self.version())))
    }
}

/// Returns the folder of each toolkit that has been installed.
pub fn installed(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    Toolkit::ALL.into_iter().filter_map(|it| it.destination(environment)).filter(|folder| folder.is_dir())
}

/// Returns where each toolkit is if it has been installed, newest first.
pub(super) fn roots(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    Toolkit::ALL.into_iter().filter_map(|it| Some(it.root(&it.destination(environment)?)))
}
