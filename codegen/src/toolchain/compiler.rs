//! Choosing a compiler, and compiling through the cache.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cache::Key;
use super::compiled::Output;
use super::{Arch, Cache, Compiled, Environment, Error, Preprocessing, headers, lines, nvcc, nvrtc, search};
use crate::{Program, SourceMap};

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
    /// The one that `PITCHSTONE_COMPILER` asks for.
    pub fn wanted(environment: &Environment) -> Result<Option<Kind>, Error> {
        let choices = [("nvcc", Kind::Nvcc), ("nvrtc", Kind::Nvrtc), ("none", Kind::None)];
        environment.choice("PITCHSTONE_COMPILER", &choices)
    }

    fn name(self) -> &'static str {
        match self {
            Kind::Nvcc => "nvcc",
            Kind::Nvrtc => "NVRTC",
            Kind::None => "none",
        }
    }
}

/// A compiler's CUDA version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// 13 in 13.0.88.
    pub major: u32,
    /// 0 in 13.0.88.
    pub minor: u32,
    /// 88 in 13.0.88. NVRTC does not tell.
    pub patch: Option<u32>,
}

impl Version {
    pub(super) fn parse(text: &str) -> Option<Version> {
        let mut numbers = text.split('.').map(|digits| digits.parse().ok());
        Some(Version { major: numbers.next()??, minor: numbers.next()??, patch: numbers.next().flatten() })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

/// The GPU and the driver that are to load what is compiled.
#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    /// The GPU's own architecture.
    pub arch: Arch,
    /// The newest CUDA that the driver supports, major and minor.
    pub driver: (u32, u32),
}

impl Gpu {
    /// The least architecture that has all the instructions of Pitchstone's library, as in `sm_70`.
    pub const LEAST_ARCH: u32 = 70;
}

/// What only running a compiler can tell.
#[derive(Debug)]
pub(super) struct Facts {
    pub version: Version,
    pub archs: Vec<u32>,
}

/// A compiler that has been seen to start.
#[derive(Debug)]
struct Tool {
    kind: Kind,
    path: PathBuf,
    /// The paths, sizes and dates of its files.
    stamp: String,
    facts: Facts,
}

impl Tool {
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
            Some(Facts { version: Version::parse(std::str::from_utf8(&version).ok()?)?, archs })
        });
        if let Some(facts) = remembered {
            return Ok(Tool { kind, path, stamp, facts });
        }
        let mut facts = if kind == Kind::Nvcc { nvcc::probe(&path) } else { nvrtc::probe(&path) }?;
        facts.archs.sort_unstable();
        facts.archs.dedup();
        let archs: Vec<u8> = facts.archs.iter().flat_map(|arch| arch.to_le_bytes()).collect();
        cache.store(kind.name(), &key, [facts.version.to_string().as_bytes(), &archs]);
        Ok(Tool { kind, path, stamp, facts })
    }

    /// Why `gpu` cannot run what it compiles, if it cannot.
    fn mismatch(&self, Gpu { arch, driver: (major, minor) }: Gpu) -> Option<String> {
        if self.facts.version.major > major {
            return Some(format!("a driver of CUDA {major}.{minor} cannot load what it compiles"));
        }
        arch.nearest(&self.facts.archs).is_none().then(|| format!("it cannot compile for {arch}"))
    }

    /// Whether it is an nvcc with no C++ compiler, or with one that it refuses. Only a success is remembered, so
    /// that installing one takes effect.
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
        // Without a temporary folder nothing was learnt, and compiling will say so.
        matches!(outcome, Ok(Err(_)))
    }
}

/// A file's path, size and date.
fn stamp(file: &Path) -> String {
    let metadata = file.metadata().ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
    format!("{file:?} {metadata:?}\n")
}

#[derive(Debug)]
enum Choice {
    Tool(Tool),
    TurnedOff,
    Missing { tried: Vec<String> },
}

/// A CUDA compiler, or the lack of one, with its cache. `Display` says which and where.
#[derive(Clone, Debug)]
pub struct Compiler {
    choice: Arc<Choice>,
    cache: Cache,
    environment: Environment,
}

const EITHER: &str = "CUDA compiler (nvcc or NVRTC)";

impl Compiler {
    /// nvcc, else NVRTC, else none, unless `PITCHSTONE_COMPILER` chooses.
    ///
    /// # Errors
    /// If the setting is bad, if the compiler that it names is missing, or if every compiler found is broken.
    pub fn from_env() -> Result<Compiler, Error> {
        Compiler::find(&Environment::current(), None)
    }

    /// As [`from_env`](Self::from_env), in any environment. A compiler that cannot serve `gpu` is the last
    /// resort, and so is an nvcc that has no host compiler.
    pub fn find(environment: &Environment, gpu: Option<Gpu>) -> Result<Compiler, Error> {
        let wanted = Kind::wanted(environment)?;
        let cache = Cache::locate(environment);
        let choice = match wanted {
            Some(Kind::None) => Choice::TurnedOff,
            _ => choose(environment, &cache, wanted, gpu)?,
        };
        Ok(Compiler { choice: Arc::new(choice), cache, environment: environment.clone() })
    }

    /// The same compiler with another cache.
    #[must_use]
    pub fn with_cache(self, cache: Cache) -> Compiler {
        Compiler { cache, ..self }
    }

    /// Which compiler this is.
    pub fn kind(&self) -> Kind {
        self.tool().map_or(Kind::None, |tool| tool.kind)
    }

    /// The path of nvcc, or of NVRTC's library.
    pub fn path(&self) -> Option<&Path> {
        self.tool().ok().map(|tool| &*tool.path)
    }

    /// Its CUDA version.
    pub fn version(&self) -> Option<Version> {
        self.tool().ok().map(|tool| tool.facts.version)
    }

    /// Why `gpu` cannot run what it compiles, if it cannot.
    pub fn mismatch(&self, gpu: Gpu) -> Option<String> {
        self.tool().ok()?.mismatch(gpu)
    }

    /// Where sources and results are kept.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Writes `source` to a `.cu` file named after `name`, and gives its path. This needs no compiler.
    pub fn write_source(&self, name: &str, source: &str) -> Result<PathBuf, Error> {
        self.cache.write_source(name, source, &self.environment)
    }

    /// Writes the `.cu` file and compiles it, unless the cache has the result. `name` only labels the files.
    ///
    /// # Errors
    /// With no compiler, the error says why there is none. A compiler's error has its output and the file's
    /// path.
    pub fn compile(&self, name: &str, source: &str, arch: Arch) -> Result<Compiled, Error> {
        self.compile_with(name, source, &Preprocessing::default(), arch)
    }

    /// As [`compile`](Self::compile), with include folders and macros. A change to a header there is a recompile.
    pub fn compile_with(
        &self,
        name: &str,
        source: &str,
        preprocessing: &Preprocessing,
        arch: Arch,
    ) -> Result<Compiled, Error> {
        self.compile_mapped(name, source, &SourceMap::default(), preprocessing, arch)
    }

    /// As [`compile`](Self::compile), for a kernel of ours. Its line information names the lines of Rust.
    pub fn compile_program(&self, program: &Program, arch: Arch) -> Result<Compiled, Error> {
        let (name, plain) = (&program.kernel.name, &Preprocessing::default());
        self.compile_mapped(name, &program.source, &program.source_map, plain, arch).map_err(|error| {
            match error {
                Error::Failed { .. } if arch.number() < Gpu::LEAST_ARCH => {
                    Error::TooOld { arch, cause: error.into() }
                }
                _ => error,
            }
        })
    }

    pub(super) fn compile_mapped(
        &self,
        name: &str,
        source: &str,
        map: &SourceMap,
        preprocessing: &Preprocessing,
        arch: Arch,
    ) -> Result<Compiled, Error> {
        let source_path = self.write_source(name, source)?;
        let tool = self.tool()?;
        let known = &tool.facts.archs;
        let target = arch.nearest(known).ok_or_else(|| Error::UnsupportedArch {
            compiler: self.to_string(),
            arch,
            known: known.iter().map(|number| format!("sm_{number}")).collect::<Vec<_>>().join(", "),
        })?;

        let (options, variables) = match tool.kind {
            Kind::Nvcc => (nvcc::OPTIONS, nvcc::variables(&self.environment)),
            _ => (nvrtc::OPTIONS, Vec::new()),
        };
        let (prologue, mut folders) = (preprocessing.prologue(), preprocessing.folders.clone());
        folders.extend(
            variables.iter().flat_map(|(_, options)| headers::folders_in(&options.to_string_lossy())),
        );
        let headers = headers::reachable(source, &folders);
        let files = lines::cited_files(map, &std::env::current_dir().unwrap_or_default());
        // The citations in `source` repeat the map, so the key needs only the files, which are none without a map.
        let how = format!("{} {} {arch} {options:?} {variables:?} {files:?}", tool.stamp, tool.facts.version);
        let folders = folders.iter().map(|folder| folder.as_os_str().as_encoded_bytes());
        let headers = headers.iter().flat_map(|(path, text)| [path.as_os_str().as_encoded_bytes(), text]);
        let key =
            Key::of([&*how, source, &prologue].map(str::as_bytes).into_iter().chain(folders).chain(headers));
        if let Some(output) = self.cache.load(name, &key).and_then(Output::from_parts) {
            return Ok(output.finish(source_path, true));
        }

        let source = &(prologue + &lines::with_directives(source, map, &source_path, &files));
        let output = match tool.kind {
            Kind::Nvcc => nvcc::compile(&tool.path, &self.environment, source, preprocessing, target)?,
            _ => nvrtc::compile(&tool.path, source, &preprocessing.folders, target, target == arch),
        };
        match output {
            Ok(output) => {
                self.cache.store(name, &key, output.parts());
                Ok(output.finish(source_path, false))
            }
            Err(output) => Err(Error::Failed { compiler: self.to_string(), source_path, output }),
        }
    }

    /// `cuobjdump`: the one beside this compiler, else any other.
    pub fn cuobjdump(&self) -> Option<PathBuf> {
        let name = format!("../bin/cuobjdump{}", std::env::consts::EXE_SUFFIX);
        let beside = self.path().map(|path| path.with_file_name(name));
        beside.into_iter().chain(search::programs(&self.environment, "cuobjdump")).find(|path| path.is_file())
    }

    /// The SASS of an image, as `cuobjdump -sass` prints it.
    pub fn disassemble(&self, compiled: &Compiled) -> Result<String, Error> {
        let missing = || Error::Disassembly(format!("there is no cuobjdump beside {self}, or on PATH"));
        nvcc::disassemble(&self.cuobjdump().ok_or_else(missing)?, &compiled.image, &self.environment)
    }

    fn tool(&self) -> Result<&Tool, Error> {
        match &*self.choice {
            Choice::Tool(tool) => Ok(tool),
            Choice::TurnedOff => Err(Error::TurnedOff),
            Choice::Missing { tried } => Err(Error::NotFound { wanted: EITHER, tried: tried.clone() }),
        }
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.choice {
            Choice::Tool(tool) => {
                write!(f, "{} {} ({})", tool.kind.name(), tool.facts.version, tool.path.display())
            }
            Choice::TurnedOff => f.write_str("none (PITCHSTONE_COMPILER=none)"),
            Choice::Missing { .. } => f.write_str("none (found neither nvcc nor NVRTC)"),
        }
    }
}

fn choose(
    environment: &Environment,
    cache: &Cache,
    wanted: Option<Kind>,
    gpu: Option<Gpu>,
) -> Result<Choice, Error> {
    let (mut broken, mut absent, mut unfit) = (Vec::new(), Vec::new(), Vec::new());
    for kind in
        [Kind::Nvcc, Kind::Nvrtc].into_iter().filter(|&kind| wanted.is_none_or(|wanted| wanted == kind))
    {
        let places: Box<dyn Iterator<Item = PathBuf>> = match kind {
            Kind::Nvcc => Box::new(search::programs(environment, "nvcc")),
            _ => Box::new(search::library_folders(environment)),
        };
        let mut empty = Vec::new();
        for place in places {
            let (folder, found) = match kind {
                Kind::Nvcc => {
                    (place.parent().unwrap_or(&place), Vec::from_iter(place.exists().then(|| place.clone())))
                }
                _ => (&*place, nvrtc::candidates(&place)),
            };
            // A folder that does not exist is worth a mention only if the user named it.
            if found.is_empty() && (folder.exists() || search::is_named(environment, folder)) {
                empty.push(folder.display().to_string());
            }
            for path in found {
                match Tool::open(kind, &path, cache) {
                    Ok(tool) if gpu.is_some_and(|gpu| tool.mismatch(gpu).is_some()) => {
                        unfit.push((true, tool))
                    }
                    Ok(tool) if wanted.is_none() && tool.lacks_host_compiler(environment, cache) => {
                        unfit.push((false, tool))
                    }
                    Ok(tool) => return Ok(Choice::Tool(tool)),
                    Err(why) => broken.push(format!("{}: {why}", path.display())),
                }
            }
        }
        empty.push("the usual system, conda and pip folders".to_owned());
        absent.push(format!("no {} in {}", kind.name(), empty.join(", ")));
    }
    // An nvcc that lacks only a host compiler may still find its kernels in the cache.
    match unfit.into_iter().min_by_key(|(is_mismatch, _)| *is_mismatch) {
        Some((_, tool)) => Ok(Choice::Tool(tool)),
        None if wanted.is_none() && broken.is_empty() => Ok(Choice::Missing { tried: absent }),
        None => Err(Error::NotFound {
            wanted: wanted.map_or(EITHER, Kind::name),
            tried: [broken, absent].concat(),
        }),
    }
}
