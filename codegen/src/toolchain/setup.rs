//! Installs NVIDIA's compilers from their Python wheels. That needs neither root nor a GPU.

use std::env::consts::EXE_SUFFIX;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Environment, Error, Toolkit, nvcc, nvrtc};

/// The ways to start pip, best first.
const INSTALLERS: [&[&str]; 4] = [&["python3", "-m", "pip"], &["python", "-m", "pip"], &["pip3"], &["pip"]];

/// Checks that pip has put a working toolkit in `folder`.
fn verify(toolkit: Toolkit, folder: &Path) -> Result<(), String> {
    let root = toolkit.root(folder);
    if toolkit == Toolkit::Cuda12 {
        // Loading NVRTC to try it would pin it at this temporary path, since we never unload it.
        let folder = root.join(if cfg!(windows) { "bin" } else { "lib" });
        let is_there = !nvrtc::candidates(&folder).is_empty();
        return is_there.then_some(()).ok_or(format!("pip did not install NVRTC in {}", folder.display()));
    }
    let [nvcc, cuobjdump, nvdisasm] =
        ["nvcc", "cuobjdump", "nvdisasm"].map(|name| root.join("bin").join(format!("{name}{EXE_SUFFIX}")));
    match nvcc::files(&nvcc).into_iter().chain([cuobjdump, nvdisasm]).find(|file| !file.is_file()) {
        Some(file) => Err(format!("pip did not install {}", file.display())),
        None => nvcc::probe(&nvcc).map(drop).map_err(|why| format!("{}: {why}", nvcc.display())),
    }
}

/// Installs a toolkit into the user's cache folder, unless it is there, and returns its folder.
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
    Ok(toolkit.root(&wheels.install(environment, |folder| verify(toolkit, folder), progress)?))
}

/// A set of wheels, and the folder that pip is to install them into.
pub(super) struct Wheels<'a> {
    pub title: String,
    pub requirements: &'a [&'a str],
    /// `None` if the user has no cache folder.
    pub destination: Option<PathBuf>,
}

impl Wheels<'_> {
    /// Installs the wheels, unless `verify` accepts the destination already, and returns the destination.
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
