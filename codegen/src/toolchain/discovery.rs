//! Chooses a compiler among those that are installed.
//!
//! Every nvcc is tried before any NVRTC, each in the order of [`search`]. The first that starts and suits the GPU is
//! chosen. What starting it told us is kept in the cache, so a later process starts nothing.

use std::path::{Path, PathBuf};

use super::cache::Key;
use super::version::Capabilities;
use super::{Cache, Environment, Error, Gpu, Version, nvcc, nvrtc, search};

/// What an error calls the missing compiler when the user asked for no particular one.
pub(super) const EITHER: &str = "CUDA compiler (nvcc or NVRTC)";

/// The values of `PITCHSTONE_COMPILER`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// NVIDIA's compiler driver, run as a program.
    Nvcc,
    /// NVIDIA's compiler library, loaded at run time.
    Nvrtc,
    /// No compiler: the simulator runs the IR.
    None,
}

impl Kind {
    /// Returns the kind that `PITCHSTONE_COMPILER` asks for, or `None` if that is not set.
    pub fn wanted(environment: &Environment) -> Result<Option<Kind>, Error> {
        let choices = [("nvcc", Kind::Nvcc), ("nvrtc", Kind::Nvrtc), ("none", Kind::None)];
        environment.choice("PITCHSTONE_COMPILER", &choices)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Kind::Nvcc => "nvcc",
            Kind::Nvrtc => "NVRTC",
            Kind::None => "none",
        }
    }
}

/// A compiler that has been seen to start.
#[derive(Debug)]
pub(super) struct Tool {
    pub kind: Kind,
    pub path: PathBuf,
    /// The paths, sizes and dates of the compiler's files, which identify it in the cache's keys.
    pub stamp: String,
    pub capabilities: Capabilities,
}

impl Tool {
    /// Asks the compiler at `path` for its capabilities, unless the cache has them. The error says why it does not start.
    fn open(kind: Kind, path: &Path, cache: &Cache) -> Result<Tool, String> {
        // nvcc looks for its other parts beside the path that started it, so a link to it would find none.
        let path = match std::fs::canonicalize(path) {
            Ok(real) if path.is_symlink() && (kind != Kind::Nvcc || real.file_name() == path.file_name()) => {
                real
            }
            _ => path.to_owned(),
        };
        let files = if kind == Kind::Nvcc { nvcc::files(&path).to_vec() } else { vec![path.clone()] };
        let stamp: String = files.iter().map(|file| stamp(file)).collect();

        let key = Key::of([stamp.as_bytes()]);
        let remembered = cache.load(kind.name(), &key).and_then(|[version, archs]| {
            let archs = archs.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
            Some(Capabilities { version: Version::parse(std::str::from_utf8(&version).ok()?)?, archs })
        });
        if let Some(capabilities) = remembered {
            return Ok(Tool { kind, path, stamp, capabilities });
        }
        let mut capabilities = if kind == Kind::Nvcc { nvcc::probe(&path) } else { nvrtc::probe(&path) }?;
        capabilities.archs.sort_unstable();
        capabilities.archs.dedup();
        let archs: Vec<u8> = capabilities.archs.iter().flat_map(|arch| arch.to_le_bytes()).collect();
        cache.store(kind.name(), &key, [capabilities.version.to_string().as_bytes(), &archs]);
        Ok(Tool { kind, path, stamp, capabilities })
    }

    /// Returns the reason why `gpu` cannot run this compiler's output, or `None` if it can.
    pub fn mismatch(&self, Gpu { arch, driver: (major, minor) }: Gpu) -> Option<String> {
        if self.capabilities.version.major > major {
            return Some(format!("a driver of CUDA {major}.{minor} cannot load what it compiles"));
        }
        arch.nearest(&self.capabilities.archs).is_none().then(|| format!("it cannot compile for {arch}"))
    }

    /// Returns whether this is an nvcc that finds no C++ compiler, or refuses the one that it finds. Only a success is
    /// cached, so that installing a C++ compiler takes effect at once.
    fn lacks_host_compiler(&self, environment: &Environment, cache: &Cache) -> bool {
        if self.kind != Kind::Nvcc {
            return false;
        }
        let names = if cfg!(windows) { &["cl.exe"][..] } else { &["gcc", "g++"] };
        let folders = environment.paths("PATH");
        let find = |name: &&str| folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        let hosts: String = names.iter().filter_map(find).map(|path| stamp(&path)).collect();
        let how = format!("{} {hosts} {:?}", self.stamp, nvcc::variables(environment));
        let key = Key::of([how.as_bytes()]);
        if cache.load::<0>("host", &key).is_some() {
            return false;
        }
        let outcome = nvcc::try_host_compiler(&self.path, environment);
        if let Ok(Ok(())) = outcome {
            cache.store("host", &key, []);
        }
        // The outer error means that there is no temporary folder. The first compile will report that.
        matches!(outcome, Ok(Err(_)))
    }
}

/// Returns a file's path, size and date of modification as text.
fn stamp(file: &Path) -> String {
    let metadata = file.metadata().ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
    format!("{file:?} {metadata:?}\n")
}

/// The result of looking for a compiler.
#[derive(Debug)]
pub(super) enum Choice {
    Tool(Tool),
    /// `PITCHSTONE_COMPILER` is `none`.
    TurnedOff,
    /// None is installed. `tried` lists the places that were searched.
    Missing {
        tried: Vec<String>,
    },
}

/// Why a compiler that works is only a last resort. The lesser drawback comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Drawback {
    /// An nvcc that has no usable C++ compiler. It may still find its kernels in the cache.
    NoHostCompiler,
    /// The GPU or its driver cannot run what it compiles.
    WrongForGpu,
}

/// Lists each folder where a compiler of this kind may be, best first, with the files there that may be one.
fn candidates(
    environment: &Environment,
    kind: Kind,
) -> Box<dyn Iterator<Item = (PathBuf, Vec<PathBuf>)> + '_> {
    match kind {
        Kind::Nvcc => Box::new(search::programs(environment, "nvcc").map(|path| {
            (path.parent().unwrap_or(&path).to_owned(), Vec::from_iter(path.exists().then(|| path.clone())))
        })),
        _ => Box::new(search::library_folders(environment).map(|folder| {
            let libraries = nvrtc::candidates(&folder);
            (folder, libraries)
        })),
    }
}

/// Chooses a compiler of the `wanted` kind, or of either kind if none is wanted.
///
/// Finding none is an error only if the user asked for one, or if one is installed and does not start.
pub(super) fn choose(
    environment: &Environment,
    cache: &Cache,
    wanted: Option<Kind>,
    gpu: Option<Gpu>,
) -> Result<Choice, Error> {
    let (mut broken, mut absent, mut last_resorts) = (Vec::new(), Vec::new(), Vec::new());
    for kind in
        [Kind::Nvcc, Kind::Nvrtc].into_iter().filter(|&kind| wanted.is_none_or(|wanted| wanted == kind))
    {
        let mut searched = Vec::new();
        for (folder, found) in candidates(environment, kind) {
            // A folder that does not exist is worth a mention only if the user named it.
            if found.is_empty() && (folder.exists() || search::is_named(environment, &folder)) {
                searched.push(folder.display().to_string());
            }
            for path in found {
                match Tool::open(kind, &path, cache) {
                    Ok(tool) if gpu.is_some_and(|gpu| tool.mismatch(gpu).is_some()) => {
                        last_resorts.push((Drawback::WrongForGpu, tool))
                    }
                    Ok(tool) if wanted.is_none() && tool.lacks_host_compiler(environment, cache) => {
                        last_resorts.push((Drawback::NoHostCompiler, tool))
                    }
                    Ok(tool) => return Ok(Choice::Tool(tool)),
                    Err(why) => broken.push(format!("{}: {why}", path.display())),
                }
            }
        }
        searched.push("the usual system, conda and pip folders".to_owned());
        absent.push(format!("no {} in {}", kind.name(), searched.join(", ")));
    }
    match last_resorts.into_iter().min_by_key(|(drawback, _)| *drawback) {
        Some((_, tool)) => Ok(Choice::Tool(tool)),
        None if wanted.is_none() && broken.is_empty() => Ok(Choice::Missing { tried: absent }),
        None => Err(Error::NotFound {
            wanted: wanted.map_or(EITHER, Kind::name),
            tried: [broken, absent].concat(),
        }),
    }
}
