//! Building a bundle.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::{panic, thread};

use pitchstone_codegen::Program;
use pitchstone_codegen::toolchain::{Arch, BadArch, Compiled, Compiler, Environment};
use pitchstone_dsl::KernelFn;

use super::{Bundle, CodeSource, format};
use crate::error::refuse;
use crate::{Capture, Cuda, Error, Result};

/// Collects and compiles the kernels of a [`Bundle`]. It needs a CUDA compiler, but no GPU.
#[derive(Clone)]
#[must_use]
pub struct BundleBuilder {
    archs: Vec<String>,
    programs: Vec<Program>,
    environment: Environment,
}

impl Bundle {
    /// Starts a bundle for these architectures, such as `["sm_80", "sm_90"]`.
    ///
    /// Each architecture's machine code also runs on later GPUs of the same major version, and its PTX on
    /// later major versions.
    pub fn builder(archs: impl IntoIterator<Item = impl Into<String>>) -> BundleBuilder {
        let archs = archs.into_iter().map(Into::into).collect();
        BundleBuilder { archs, programs: Vec::new(), environment: Environment::current() }
    }
}

impl BundleBuilder {
    /// Adds the kernel that `cuda.capture(threads, function)` would compile.
    pub fn kernel<F: KernelFn<A>, A>(self, threads: impl TryInto<i64>, function: F) -> Result<BundleBuilder> {
        Ok(self.with([Capture::new(function).threads(threads).__portable_program()?]))
    }

    /// Calls `body` with a simulator, and adds every kernel that it captures there, those of libraries
    /// included.
    ///
    /// A `Cuda` from [`CudaBuilder::bundle`](crate::CudaBuilder::bundle) can then run the same code.
    pub fn captures(self, body: impl FnOnce(&Cuda) -> Result<()>) -> Result<BundleBuilder> {
        let programs = Arc::new(Mutex::default());
        let builder = Cuda::builder().simulator().__override_variable("PITCHSTONE_COMPILER", "none");
        body(&builder.code_source(CodeSource::Collected(programs.clone())).build()?)?;
        let programs = std::mem::take(&mut *programs.lock().unwrap_or_else(PoisonError::into_inner));
        Ok(self.with(programs))
    }

    /// Overrides a `PITCHSTONE_*` variable for one test.
    #[cfg(feature = "test-hooks")]
    #[doc(hidden)]
    pub fn setting(self, variable: &str, value: impl Into<std::ffi::OsString>) -> BundleBuilder {
        BundleBuilder { environment: self.environment.with(variable, value), ..self }
    }

    /// Adds those of `programs` that the builder does not have yet.
    fn with(mut self, programs: impl IntoIterator<Item = Program>) -> BundleBuilder {
        for program in programs {
            if self.programs.iter().all(|known| known.source != program.source) {
                self.programs.push(program);
            }
        }
        self
    }

    /// Compiles each kernel for each architecture, using the compiler's disk cache.
    pub fn build(self) -> Result<Bundle> {
        let mut archs = Vec::new();
        for arch in &self.archs {
            let arch: Arch = arch.parse().map_err(|bad: BadArch| Error::toolchain(bad.into()))?;
            archs.extend(Some(arch).filter(|arch| !archs.contains(arch)));
        }
        if archs.is_empty() || self.programs.is_empty() {
            refuse!(
                InvalidInput,
                "a bundle needs at least one architecture, such as \"sm_90\", and one kernel"
            );
        }
        let compiler = Compiler::find(&self.environment, None).map_err(Error::toolchain)?;
        let jobs: Vec<_> =
            self.programs.iter().flat_map(|it| archs.iter().map(move |&arch| (it, arch))).collect();

        // cargo tells a build script how many jobs it may run.
        let allowed = self.environment.var("NUM_JOBS").and_then(|jobs| jobs.to_str()?.parse().ok());
        let workers = allowed.or_else(|| thread::available_parallelism().ok()).map_or(1, usize::from);
        let compiled: Result<Vec<Vec<Compiled>>> = thread::scope(|scope| {
            let (compiler, shares) = (&compiler, jobs.chunks(jobs.len().div_ceil(workers)));
            let running: Vec<_> = shares
                .map(|share| {
                    scope.spawn(move || share.iter().map(|&(it, arch)| compile(compiler, it, arch)).collect())
                })
                .collect();
            running
                .into_iter()
                .map(|worker| worker.join().unwrap_or_else(|why| panic::resume_unwind(why)))
                .collect()
        });
        let cuda_major = compiler.version().map_or(0, |version| version.major);
        // SAFETY: the bytes hold a compiler's fresh output.
        unsafe { Bundle::from_bytes(format::write(cuda_major, &self.programs, &archs, &compiled?.concat())) }
    }
}

fn compile(compiler: &Compiler, program: &Program, arch: Arch) -> Result<Compiled> {
    let compiled = compiler.compile_program(program, arch).map_err(Error::toolchain)?;
    // For an architecture that the compiler does not know, the toolchain falls back on an older one. A bundle
    // must not.
    let target =
        compiled.ptx.lines().find_map(|line| line.strip_prefix(".target ")?.split(',').next()?.parse().ok());
    if target != Some(arch) {
        refuse!(Compiler, "{compiler} does not know {arch}; leave that out, or use a toolkit which does");
    }
    Ok(compiled)
}

impl fmt::Debug for BundleBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels: Vec<&str> = self.programs.iter().map(|program| &*program.kernel.name).collect();
        f.debug_struct("BundleBuilder")
            .field("archs", &self.archs)
            .field("kernels", &kernels)
            .finish_non_exhaustive()
    }
}
