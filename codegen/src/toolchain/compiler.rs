//! Compiles CUDA C through the cache, with whichever compiler [`discovery`](super::discovery) chose.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cache::Key;
use super::compiled::Output;
use super::discovery::{Choice, EITHER, Tool, choose};
use super::nvcc::Standard;
use super::{
    Arch, Cache, Compiled, Environment, Error, Gpu, Kind, Preprocessing, Version, headers, lines, nvcc,
    nvrtc, search,
};
use crate::{Program, SourceMap};

/// A CUDA compiler, or the lack of one, with its cache. `Display` says which and where.
#[derive(Clone, Debug)]
pub struct Compiler {
    choice: Arc<Choice>,
    cache: Cache,
    environment: Environment,
}

impl Compiler {
    /// Finds nvcc, else NVRTC, else no compiler, unless `PITCHSTONE_COMPILER` chooses.
    ///
    /// # Errors
    /// If the setting is bad, if the compiler that it names is missing, or if every compiler found is broken.
    pub fn from_env() -> Result<Compiler, Error> {
        Compiler::find(&Environment::current(), None)
    }

    /// Finds a compiler in `environment`. One whose output `gpu` cannot run is taken only as a last resort, and so is an
    /// nvcc that has no host compiler. It fails where [`from_env`](Self::from_env) does.
    pub fn find(environment: &Environment, gpu: Option<Gpu>) -> Result<Compiler, Error> {
        let wanted = Kind::wanted(environment)?;
        let cache = Cache::locate(environment);
        let choice = match wanted {
            Some(Kind::None) => Choice::TurnedOff,
            _ => choose(environment, &cache, wanted, gpu)?,
        };
        Ok(Compiler { choice: Arc::new(choice), cache, environment: environment.clone() })
    }

    /// Replaces the compiler's cache.
    #[cfg(all(test, unix))]
    pub(super) fn with_cache(self, cache: Cache) -> Compiler {
        Compiler { cache, ..self }
    }

    /// Returns which compiler this is.
    pub fn kind(&self) -> Kind {
        self.tool().map_or(Kind::None, |tool| tool.kind)
    }

    /// Returns the path of nvcc, or of NVRTC's library.
    pub fn path(&self) -> Option<&Path> {
        self.tool().ok().map(|tool| &*tool.path)
    }

    /// Returns the compiler's CUDA version.
    pub fn version(&self) -> Option<Version> {
        self.tool().ok().map(|tool| tool.capabilities.version)
    }

    /// Returns the reason why `gpu` cannot run this compiler's output, or `None` if it can.
    pub fn mismatch(&self, gpu: Gpu) -> Option<String> {
        self.tool().ok()?.mismatch(gpu)
    }

    /// Returns the cache that keeps sources and compiled images.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Writes `source` to a `.cu` file named after `name`, and returns its path. This needs no compiler.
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

    /// Compiles `source` with include folders and macros. The headers that it may include are part of the cache's key.
    pub fn compile_with(
        &self,
        name: &str,
        source: &str,
        preprocessing: &Preprocessing,
        arch: Arch,
    ) -> Result<Compiled, Error> {
        self.compile_mapped(name, source, &SourceMap::default(), preprocessing, Standard::Cpp17, arch)
    }

    /// Compiles a kernel that Pitchstone generated. The image's line information names the lines of Rust.
    pub fn compile_program(&self, program: &Program, arch: Arch) -> Result<Compiled, Error> {
        let (name, plain) = (&program.kernel.name, &Preprocessing::default());
        self.compile_mapped(name, &program.source, &program.source_map, plain, Standard::Cpp14, arch).map_err(
            |error| match error {
                Error::Failed { .. } if arch.number() < Gpu::LEAST_ARCH => {
                    Error::TooOld { arch, cause: error.into() }
                }
                _ => error,
            },
        )
    }

    pub(super) fn compile_mapped(
        &self,
        name: &str,
        source: &str,
        map: &SourceMap,
        preprocessing: &Preprocessing,
        standard: Standard,
        arch: Arch,
    ) -> Result<Compiled, Error> {
        let source_path = self.write_source(name, source)?;
        let tool = self.tool()?;
        let known = &tool.capabilities.archs;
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
        // The key covers all that the output depends on. The `// file:line` comments in `source` already cover the
        // source map, apart from the whole paths of its files.
        let how = format!(
            "{} {} {arch} {options:?} {standard:?} {variables:?} {files:?}",
            tool.stamp, tool.capabilities.version
        );
        let folders = folders.iter().map(|folder| folder.as_os_str().as_encoded_bytes());
        let headers = headers.iter().flat_map(|(path, text)| [path.as_os_str().as_encoded_bytes(), text]);
        let key =
            Key::of([&*how, source, &prologue].map(str::as_bytes).into_iter().chain(folders).chain(headers));
        if let Some(output) = self.cache.load(name, &key).and_then(Output::from_parts) {
            return Ok(output.finish(source_path, true));
        }

        let source = &(prologue + &lines::with_directives(source, map, &source_path, &files));
        let output = match tool.kind {
            Kind::Nvcc => {
                nvcc::compile(&tool.path, &self.environment, source, preprocessing, standard, target)?
            }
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

    /// Returns the path of the `cuobjdump` beside this compiler, or else of any other.
    pub fn cuobjdump(&self) -> Option<PathBuf> {
        let name = format!("../bin/cuobjdump{}", std::env::consts::EXE_SUFFIX);
        let beside = self.path().map(|path| path.with_file_name(name));
        beside.into_iter().chain(search::programs(&self.environment, "cuobjdump")).find(|path| path.is_file())
    }

    /// Returns the SASS of an image, as `cuobjdump -sass` prints it.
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
                write!(f, "{} {} ({})", tool.kind.name(), tool.capabilities.version, tool.path.display())
            }
            Choice::TurnedOff => f.write_str("none (PITCHSTONE_COMPILER=none)"),
            Choice::Missing { .. } => f.write_str("none (found neither nvcc nor NVRTC)"),
        }
    }
}
