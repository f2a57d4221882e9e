//! Installing NVIDIA's compilers from their wheels, which needs neither root nor a GPU.

use std::env::consts::EXE_SUFFIX;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Environment, Error, nvcc};

/// The CUDA release that [`install`] installs.
pub const TOOLKIT_VERSION: &str = "13.0.2";

/// Without `nvvm` and `crt`, pip takes later ones, whose PTX this ptxas rejects.
const EXTRAS: &str = "nvcc,nvrtc,cccl,cudart,nvvm,crt";
const DISASSEMBLERS: [&str; 2] = ["nvidia-cuda-cuobjdump==13.2.86", "nvidia-cuda-nvdisasm==13.2.86"];
/// Where the wheels put the toolkit.
const INSIDE: &str = "nvidia/cu13";
/// The ways to start pip, best first.
const INSTALLERS: [&[&str]; 4] = [&["python3", "-m", "pip"], &["python", "-m", "pip"], &["pip3"], &["pip"]];

fn destination(environment: &Environment) -> Option<PathBuf> {
    Some(environment.user_cache()?.join(format!("cuda-{TOOLKIT_VERSION}")))
}

/// The folder that [`install`] made, if it has.
pub fn installed(environment: &Environment) -> Option<PathBuf> {
    destination(environment).filter(|folder| folder.is_dir())
}

/// Where [`install`] puts the toolkit.
pub(super) fn toolkit(environment: &Environment) -> Option<PathBuf> {
    Some(destination(environment)?.join(INSIDE))
}

/// Installs nvcc, NVRTC, cuobjdump and CUDA's headers into the user's cache folder, unless they are there,
/// and gives the toolkit's folder. [`Compiler::from_env`](super::Compiler::from_env) finds them from then on.
///
/// pip downloads them, under its own configuration; `progress` gets each line that it prints. The folder
/// appears whole or not at all, and processes that install at the same time take turns.
pub fn install(environment: &Environment, mut progress: impl FnMut(&str)) -> Result<PathBuf, Error> {
    let no_home = || Error::Setup("this user has no cache folder; set HOME".to_owned());
    let destination = destination(environment).ok_or_else(no_home)?;
    let parent = destination.parent().ok_or_else(no_home)?;
    fs::create_dir_all(parent).map_err(Error::io("create", parent))?;
    let lock = parent.join("setup.lock");
    let _lock =
        File::create(&lock).and_then(|file| file.lock().map(|()| file)).map_err(Error::io("lock", &lock))?;
    if verify(&destination).is_ok() {
        return Ok(destination.join(INSIDE));
    }

    // The name is fixed, so that what an interrupted run left is removed by the next.
    let staging = parent.join("setup.unfinished");
    remove(&staging)?;
    progress(&format!("Installing CUDA {TOOLKIT_VERSION}'s compilers into {}", destination.display()));
    let outcome = download(environment, &staging, &mut progress).and_then(|()| verify(&staging));
    if let Err(why) = outcome {
        remove(&staging)?;
        return Err(Error::Setup(why));
    }
    remove(&destination)?;
    fs::rename(&staging, &destination).map_err(Error::io("create", &destination))?;
    Ok(destination.join(INSIDE))
}

fn verify(folder: &Path) -> Result<(), String> {
    let bin = folder.join(INSIDE).join("bin");
    let [nvcc, cuobjdump, nvdisasm] =
        ["nvcc", "cuobjdump", "nvdisasm"].map(|name| bin.join(format!("{name}{EXE_SUFFIX}")));
    match nvcc::files(&nvcc).into_iter().chain([cuobjdump, nvdisasm]).find(|file| !file.is_file()) {
        Some(file) => Err(format!("pip did not install {}", file.display())),
        None => nvcc::probe(&nvcc).map(drop).map_err(|why| format!("{}: {why}", nvcc.display())),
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

fn download(environment: &Environment, target: &Path, progress: &mut impl FnMut(&str)) -> Result<(), String> {
    let mut pip = find_pip(environment)?;
    pip.args(["install", "--only-binary=:all:", "--no-compile", "--target"]).arg(target);
    pip.arg(format!("cuda-toolkit[{EXTRAS}]=={TOOLKIT_VERSION}")).args(DISASSEMBLERS);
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
