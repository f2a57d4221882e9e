//! Choosing a compiler, and compiling through the cache.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cache::Key;
use super::compiled::Output;
use super::{Arch, Cache, Compiled, Environment, Error, lines, nvcc, nvrtc, search};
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
        let stamp = |file: &PathBuf| {
            let metadata = file.metadata().ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
            format!("{file:?} {metadata:?}\n")
        };
        let stamp: String = files.iter().map(stamp).collect();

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

    /// As [`from_env`](Self::from_env), in any environment. `driver` is what `cuDriverGetVersion` gave, such
    /// as 12040. A driver cannot load what a later major version compiled, so such a compiler is the last
    /// resort.
    pub fn find(environment: &Environment, driver: Option<u32>) -> Result<Compiler, Error> {
        let wanted = Kind::wanted(environment)?;
        let cache = Cache::locate(environment);
        let choice = match wanted {
            Some(Kind::None) => Choice::TurnedOff,
            _ => choose(environment, &cache, wanted, driver)?,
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

    /// Where sources and results are kept.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Writes `source` to a `.cu` file named after `name`, and gives its path. This needs no compiler.
    pub fn write_source(&self, name: &str, source: &str) -> Result<PathBuf, Error> {
        self.cache.write_source(name, source)
    }

    /// Writes the `.cu` file and compiles it, unless the cache has the result. `name` only labels the files.
    ///
    /// # Errors
    /// With no compiler, the error says why there is none. A compiler's error has its output and the file's
    /// path.
    pub fn compile(&self, name: &str, source: &str, arch: Arch) -> Result<Compiled, Error> {
        self.compile_mapped(name, source, &SourceMap::default(), arch)
    }

    /// As [`compile`](Self::compile), for a kernel of ours. Its line information names the lines of Rust.
    pub fn compile_program(&self, program: &Program, arch: Arch) -> Result<Compiled, Error> {
        self.compile_mapped(&program.kernel.name, &program.source, &program.source_map, arch)
    }

    pub(super) fn compile_mapped(
        &self,
        name: &str,
        source: &str,
        map: &SourceMap,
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
            Kind::Nvcc => (nvcc::OPTIONS, nvcc::VARIABLES),
            _ => (nvrtc::OPTIONS, &[][..]),
        };
        let set = |&variable: &&'static str| Some((variable, self.environment.var(variable)?));
        let variables: Vec<(&str, OsString)> = variables.iter().filter_map(set).collect();
        let files = lines::cited_files(map, &std::env::current_dir().unwrap_or_default());
        // The citations in `source` repeat the map, so the key needs only the files, which are none without a map.
        let how = format!("{} {} {arch} {options:?} {variables:?} {files:?}", tool.stamp, tool.facts.version);
        let key = Key::of([how.as_bytes(), source.as_bytes()]);
        if let Some(output) = self.cache.load(name, &key).and_then(Output::from_parts) {
            return Ok(output.finish(source_path, true));
        }

        let source = &lines::with_directives(source, map, &source_path, &files);
        let output = match tool.kind {
            Kind::Nvcc => nvcc::compile(&tool.path, &variables, source, target)?,
            _ => nvrtc::compile(&tool.path, source, target, target == arch),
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
        nvcc::disassemble(&self.cuobjdump().ok_or_else(missing)?, &compiled.image)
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
    driver: Option<u32>,
) -> Result<Choice, Error> {
    let (mut broken, mut absent, mut too_new) = (Vec::new(), Vec::new(), None);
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
                    Ok(tool) if driver.is_some_and(|driver| tool.facts.version.major > driver / 1000) => {
                        too_new.get_or_insert(tool);
                    }
                    Ok(tool) => return Ok(Choice::Tool(tool)),
                    Err(why) => broken.push(format!("{}: {why}", path.display())),
                }
            }
        }
        empty.push("the usual system, conda and pip folders".to_owned());
        absent.push(format!("no {} in {}", kind.name(), empty.join(", ")));
    }
    match too_new {
        Some(tool) => Ok(Choice::Tool(tool)),
        None if wanted.is_none() && broken.is_empty() => Ok(Choice::Missing { tried: absent }),
        None => Err(Error::NotFound {
            wanted: wanted.map_or(EITHER, Kind::name),
            tried: [broken, absent].concat(),
        }),
    }
}
