//! Installing NVIDIA's compilers from their wheels, which needs neither root nor a GPU.

use std::env::consts::EXE_SUFFIX;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Environment, Error, Gpu, nvcc, nvrtc};

/// The ways to start pip, best first.
const INSTALLERS: [&[&str]; 4] = [&["python3", "-m", "pip"], &["python", "-m", "pip"], &["pip3"], &["pip"]];

/// What [`install`] can install.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Toolkit {
    /// nvcc, NVRTC, cuobjdump and the headers. They need a driver of CUDA 13, and a GPU from `sm_75` on.
    Cuda13,
    /// NVRTC alone, since no wheel of CUDA 12 holds nvcc.
    Cuda12,
}

impl Toolkit {
    const ALL: [Toolkit; 2] = [Toolkit::Cuda13, Toolkit::Cuda12];

    /// The newest that can serve `gpu`. There is none for a driver before CUDA 12.
    pub fn serving(gpu: Gpu) -> Option<Toolkit> {
        match (gpu.driver.0, gpu.arch.number()) {
            (13.., 75..) => Some(Toolkit::Cuda13),
            (12.., _) => Some(Toolkit::Cuda12),
            _ => None,
        }
    }

    fn version(self) -> &'static str {
        match self {
            Toolkit::Cuda13 => "13.0.2",
            Toolkit::Cuda12 => "12.9.1",
        }
    }

    fn wheels(self) -> &'static [&'static str] {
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

    /// Where the wheels put it.
    fn root(self, folder: &Path) -> PathBuf {
        folder.join(match self {
            Toolkit::Cuda13 => "nvidia/cu13",
            Toolkit::Cuda12 => "nvidia/cuda_nvrtc",
        })
    }

    fn destination(self, environment: &Environment) -> Option<PathBuf> {
        Some(environment.user_cache()?.join(format!("cuda-{}", self.version())))
    }

    fn verify(self, folder: &Path) -> Result<(), String> {
        let root = self.root(folder);
        if self == Toolkit::Cuda12 {
            // A library that is loaded stays so, and this one is yet to be moved.
            let folder = root.join(if cfg!(windows) { "bin" } else { "lib" });
            let is_there = !nvrtc::candidates(&folder).is_empty();
            return is_there
                .then_some(())
                .ok_or(format!("pip did not install NVRTC in {}", folder.display()));
        }
        let [nvcc, cuobjdump, nvdisasm] = ["nvcc", "cuobjdump", "nvdisasm"]
            .map(|name| root.join("bin").join(format!("{name}{EXE_SUFFIX}")));
        match nvcc::files(&nvcc).into_iter().chain([cuobjdump, nvdisasm]).find(|file| !file.is_file()) {
            Some(file) => Err(format!("pip did not install {}", file.display())),
            None => nvcc::probe(&nvcc).map(drop).map_err(|why| format!("{}: {why}", nvcc.display())),
        }
    }
}

/// The folders that [`install`] has made.
pub fn installed(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    Toolkit::ALL.into_iter().filter_map(|it| it.destination(environment)).filter(|folder| folder.is_dir())
}

/// Where [`install`] puts each toolkit, newest first.
pub(super) fn roots(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    Toolkit::ALL.into_iter().filter_map(|it| Some(it.root(&it.destination(environment)?)))
}

/// Installs a toolkit into the user's cache folder, unless it is there, and gives its folder.
/// [`Compiler::from_env`](super::Compiler::from_env) finds it from then on.
///
/// pip downloads it, under its own configuration; `progress` gets each line that it prints. The folder
/// appears whole or not at all, and processes that install at the same time take turns.
pub fn install(
    environment: &Environment,
    toolkit: Toolkit,
    progress: impl FnMut(&str),
) -> Result<PathBuf, Error> {
    let wheels = Wheels {
        title: format!("CUDA {}'s compilers", toolkit.version()),
        requirements: toolkit.wheels(),
        destination: toolkit.destination(environment),
    };
    Ok(toolkit.root(&wheels.install(environment, |folder| toolkit.verify(folder), progress)?))
}

/// What pip is to put in one folder.
pub(super) struct Wheels<'a> {
    pub title: String,
    pub requirements: &'a [&'a str],
    /// `None` if the user has no cache folder.
    pub destination: Option<PathBuf>,
}

impl Wheels<'_> {
    /// Installs them, unless `verify` accepts the destination already, and gives that folder.
    pub fn install(
        self,
        environment: &Environment,
        verify: impl Fn(&Path) -> Result<(), String>,
        mut progress: impl FnMut(&str),
    ) -> Result<PathBuf, Error> {
        let no_home = || Error::Setup("this user has no cache folder; set HOME".to_owned());
        let destination = self.destination.ok_or_else(no_home)?;
        let parent = destination.parent().ok_or_else(no_home)?;
        fs::create_dir_all(parent).map_err(Error::io("create", parent))?;
        let lock = parent.join("setup.lock");
        let _lock = File::create(&lock)
            .and_then(|file| file.lock().map(|()| file))
            .map_err(Error::io("lock", &lock))?;
        if verify(&destination).is_ok() {
            return Ok(destination);
        }

        // The name is fixed, so that what an interrupted run left is removed by the next.
        let staging = parent.join("setup.unfinished");
        remove(&staging)?;
        progress(&format!("Installing {} into {}", self.title, destination.display()));
        let outcome =
            download(environment, self.requirements, &staging, &mut progress).and_then(|()| verify(&staging));
        if let Err(why) = outcome {
            remove(&staging)?;
            return Err(Error::Setup(why));
        }
        remove(&destination)?;
        fs::rename(&staging, &destination).map_err(Error::io("create", &destination))?;
        Ok(destination)
    }
}

fn remove(folder: &Path) -> Result<(), Error> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::io("remove", folder)(error)),
        _ => Ok(()),
    }
}

fn find_pip(environment: &Environment) -> Result<Command, String> {
    let start = |words: &[&str]| {
        let file = format!("{}{EXE_SUFFIX}", words[0]);
        let program =
            environment.paths("PATH").into_iter().map(|bin| bin.join(&file)).find(|path| path.is_file())?;
        let mut command = Command::new(program);
        command.args(&words[1..]);
        Some(command)
    };
    let works = |words: &&[&str]| start(words).is_some_and(|mut pip| nvcc::run(pip.arg("--version")).is_ok());
    INSTALLERS.into_iter().find(works).and_then(start).ok_or_else(|| {
        let tried = INSTALLERS.map(|words| words.join(" ")).join(", ");
        format!("found no pip on PATH (tried {tried}). Install Python 3 with pip, or NVIDIA's CUDA toolkit")
    })
}

fn download(
    environment: &Environment,
    requirements: &[&str],
    target: &Path,
    progress: &mut impl FnMut(&str),
) -> Result<(), String> {
    let mut pip = find_pip(environment)?;
    pip.args(["install", "--only-binary=:all:", "--no-compile", "--target"]).arg(target);
    pip.args(requirements);
    let description = format!("{pip:?}");
    let mut output = String::new();
    let run = || {
        let (reader, writer) = io::pipe()?;
        let mut child = pip
            .env("PYTHONUNBUFFERED", "1")
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        // The command holds the pipe's other end, which would keep the reader waiting for ever.
        drop(pip);
        for line in BufReader::new(reader).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            progress(line.trim_end());
            output.extend(["\n", line.trim_end()]);
        }
        child.wait()
    };
    match run() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{description} failed ({status}):{output}")),
        Err(error) => Err(format!("{description} did not start: {error}")),
    }
}
