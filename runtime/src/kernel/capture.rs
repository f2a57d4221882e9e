//! Capture: from a Rust function to a loaded kernel.
//!
//! The function runs once on staged values, which records its IR. `lower` runs the compiler's passes and
//! prints CUDA C. The machine code then comes from nvcc or NVRTC, or from a bundle; a simulator with no
//! compiler runs the IR itself.

use std::fmt;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use pitchstone_codegen::toolchain::{self, Arch, Compiler, Environment, Kind};
use pitchstone_codegen::{Options, Program, Target, ir, lower};
use pitchstone_dsl::KernelFn;

use super::bundle::{self, Bundle, CodeSource};
use super::launch::Loaded;
use super::module::Module;
use super::{Kernel, Resources, block_size, count};
use crate::driver::Code;
use crate::error::refuse;
use crate::{Cuda, Error, ErrorKind, Properties, Result, settings};

const DEFAULT_THREADS: i64 = 256;

/// A builder that captures a kernel, with control over the choices that [`Cuda::capture`] makes for you.
///
/// `A` is the function's parameters, and is always inferred.
///
/// ```
/// # use pitchstone::prelude::*;
/// let reverse = kernel_fn!(|xs: Pull<f32>| xs.rev().push());
/// // This needs neither a device nor a compiler.
/// let source = Capture::new(reverse).name("reverse").threads(128).source()?;
/// assert!(source.contains("__global__"));
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[must_use]
#[doc(alias = "captureIO")]
pub struct Capture<F, A> {
    function: F,
    choices: Choices,
    parameters: PhantomData<fn(A)>,
}

/// The options of a [`Capture`]. They are kept apart from the function's type, so that little code is
/// monomorphised for each kernel.
#[derive(Clone, Debug)]
pub(super) struct Choices {
    name: Option<String>,
    threads: i64,
    arch: Option<String>,
    optional_passes: Option<bool>,
    bundle: Option<Bundle>,
}

/// A kernel's CUDA C, PTX and binary image, from [`Capture::compile`].
#[derive(Clone)]
pub struct Compiled {
    program: Arc<Program>,
    output: toolchain::Compiled,
}

impl Cuda {
    /// Turns a `#[kernel]` function or a `kernel_fn!` into CUDA C, compiles it, and loads it.
    ///
    /// `threads` is the block size: a multiple of 32 up to 1024. Compiled code is cached on disk.
    pub fn capture<F: KernelFn<A>, A>(
        &self,
        threads: impl TryInto<i64>,
        function: F,
    ) -> Result<Kernel<F::Signature>> {
        Capture::new(function).threads(threads).load(self)
    }
}

impl<F: KernelFn<A>, A> Capture<F, A> {
    /// Starts a capture with the function's own name and 256 threads in a block.
    pub fn new(function: F) -> Capture<F, A> {
        Capture { function, choices: Choices::new(DEFAULT_THREADS), parameters: PhantomData }
    }

    /// Names the CUDA function and its file. Characters that C does not allow are replaced, and the name ends
    /// in `_kernel`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.choices.name = Some(name.into());
        self
    }

    /// Sets the number of threads in each block: a multiple of 32 up to 1024.
    pub fn threads(mut self, threads: impl TryInto<i64>) -> Self {
        self.choices.threads = count(threads);
        self
    }

    /// Sets the architecture to compile for, such as `"sm_90"`. The default is the device's, or `sm_90`
    /// without a device.
    pub fn arch(mut self, arch: impl Into<String>) -> Self {
        self.choices.arch = Some(arch.into());
        self
    }

    /// Sets whether the compiler's optional passes run, overriding `PITCHSTONE_PASSES`. No result may depend
    /// on them.
    #[cfg(feature = "test-hooks")]
    #[doc(hidden)]
    pub fn optional_passes(mut self, run: bool) -> Self {
        self.choices.optional_passes = Some(run);
        self
    }

    /// Takes the machine code from `bundle`, whatever the `Cuda` would do. Bundles are built with every pass,
    /// so the lookup must run every pass too.
    pub(super) fn bundled(mut self, bundle: &Bundle) -> Self {
        self.choices.bundle = Some(bundle.clone());
        self.choices.optional_passes = Some(true);
        self
    }

    fn lower(self, environment: &Environment, target: Target) -> Result<(Program, Choices)> {
        let recorded = self.function.record(block_size(self.choices.threads)?);
        Ok((self.choices.lower(recorded, environment, target)?, self.choices))
    }

    /// Returns the IR, the CUDA C and the launch plan.
    #[cfg(feature = "test-hooks")]
    #[doc(hidden)]
    pub fn program(self) -> Result<Program> {
        self.lower_portably()
    }

    /// Returns the program that a bundle or an export ships. It suits any architecture, and every optional
    /// pass has run, whatever `PITCHSTONE_PASSES` says.
    #[doc(hidden)]
    pub fn __portable_program(mut self) -> Result<Program> {
        self.choices.optional_passes = Some(true);
        self.lower_portably()
    }

    fn lower_portably(self) -> Result<Program> {
        Ok(self.lower(&Environment::current(), Target::Portable)?.0)
    }

    /// Returns the generated CUDA C. This needs neither a device nor a compiler.
    pub fn source(self) -> Result<String> {
        Ok(self.lower_portably()?.source)
    }

    /// Compiles the kernel with nvcc or NVRTC. This needs no device.
    pub fn compile(self) -> Result<Compiled> {
        let (program, choices) = self.lower(&Environment::current(), Target::Arch(Arch::SM_90))?;
        let output =
            compile(&Compiler::from_env().map_err(Error::toolchain)?, &program, choices.arch(Arch::SM_90)?)?;
        Ok(Compiled { program: Arc::new(program), output })
    }

    /// Compiles the kernel, and loads it on a device.
    pub fn load(self, cuda: &Cuda) -> Result<Kernel<F::Signature>> {
        // A bundle has one source for all its architectures.
        let (major, minor) = cuda.properties().compute_capability;
        let compiles = self.choices.bundle.is_none() && matches!(cuda.code_source(), CodeSource::Compiler);
        let target = if compiles { Target::Arch(Arch::new(major, minor)) } else { Target::Portable };
        let (program, choices) = self.lower(cuda.environment(), target)?;
        Ok(Kernel::new(cuda, Arc::new(choices.load(cuda, program)?)))
    }
}

fn compile(compiler: &Compiler, program: &Program, arch: Arch) -> Result<toolchain::Compiled> {
    compiler.compile_program(program, arch).map_err(Error::toolchain)
}

/// Fails if `kernel` needs more shared memory, or more bytes of parameters, than `device` allows.
fn check_limits(kernel: &ir::Kernel, device: &Properties) -> Result<()> {
    let (name, (major, _)) = (&kernel.name, device.compute_capability);
    let (needed, most) = (kernel.shared_bytes, device.shared_mem_config().bytes_per_block);
    if needed > most {
        refuse!(
            InvalidInput,
            "`{name}` needs {needed} bytes of shared memory, and a block of {} can have {most}; `compute` \
                 smaller chunks",
            device.name
        );
    }
    let needed =
        kernel.params.iter().fold(0u32, |end, param| end.next_multiple_of(param.size()) + param.size());
    let most = if device.driver_version >= (12, 1) && major >= 7 { 32764 } else { 4096 };
    if needed > most {
        refuse!(
            InvalidInput,
            "`{name}` takes {needed} bytes of arguments, and can take {most}; use a `Uniform`"
        );
    }
    Ok(())
}

impl Choices {
    pub(super) fn new(threads: i64) -> Choices {
        Choices { name: None, threads, arch: None, optional_passes: None, bundle: None }
    }

    fn arch(&self, default: Arch) -> Result<Arch> {
        self.arch.as_deref().map_or(Ok(default), str::parse).map_err(|bad| Error::toolchain(bad.into()))
    }

    /// Runs the compiler's passes on a recorded kernel, and prints any dumps that `PITCHSTONE_DUMP` asks for.
    pub(super) fn lower(
        &self,
        recorded: Result<ir::Kernel, ir::Fault>,
        environment: &Environment,
        target: Target,
    ) -> Result<Program> {
        let refused = |fault: ir::Fault| Error::new(ErrorKind::Capture, fault.to_string());
        let mut kernel = recorded.map_err(refused)?;
        if let Some(name) = &self.name {
            kernel.name.clone_from(name);
        }
        let optimise = self.optional_passes.map_or_else(|| settings::optional_passes(environment), Ok)?;
        // Parse the architecture in every case, so that a bad name is an error even if nothing is compiled.
        let target = match (target, self.arch(Arch::SM_90)?) {
            (Target::Arch(_), chosen) if self.arch.is_some() => Target::Arch(chosen),
            _ => target,
        };
        let program = lower(kernel, &Options { optimise, target, dump: settings::dump(environment)? })
            .map_err(refused)?;
        eprint!("{}", program.dumps);
        Ok(program)
    }

    /// Checks `program` against the device's limits, gets its machine code from a bundle or a compiler, and
    /// loads it.
    pub(super) fn load(&self, cuda: &Cuda, program: Program) -> Result<Loaded> {
        let (kernel, device) = (&program.kernel, cuda.properties());
        let (name, (major, minor)) = (&kernel.name, device.compute_capability);
        check_limits(kernel, device)?;
        let (own, arch) = (Arch::new(major, minor), self.arch(Arch::new(major, minor))?);
        if arch.number() > own.number() {
            refuse!(
                InvalidInput,
                "code for {arch} cannot run on {}, which is {own}; leave `arch` unset",
                device.name
            );
        }

        let bundles = match (&self.bundle, cuda.code_source()) {
            (Some(bundle), _) => std::slice::from_ref(bundle),
            (None, CodeSource::Bundles(bundles)) => bundles,
            (None, CodeSource::Compiler) => &[],
            (None, CodeSource::Collected(programs)) => {
                programs.lock().unwrap_or_else(PoisonError::into_inner).push(program.clone());
                &[]
            }
        };
        if !bundles.is_empty() {
            let compiled = bundle::find(bundles, &program, device)?;
            return load(cuda, Arc::new(program), Some(&compiled), None);
        }

        let compiler = cuda.toolchain()?;
        let (compiled, path) = if compiler.kind() == Kind::None && cuda.is_simulator() {
            (None, compiler.write_source(name, &program.source).ok())
        } else {
            let compiled = compile(compiler, &program, arch)?;
            let path = compiled.source_path.clone();
            (Some(compiled), Some(path))
        };
        load(cuda, Arc::new(program), compiled.as_ref(), path)
    }
}

/// Loads `compiled` on the device, or with `None` the program's IR on the simulator.
fn load(
    cuda: &Cuda,
    program: Arc<Program>,
    compiled: Option<&toolchain::Compiled>,
    path: Option<PathBuf>,
) -> Result<Loaded> {
    let kernel = &program.kernel;
    let code = Code { symbol: &kernel.name, compiled, program: Some(&program), sanitized: true };
    let most_shared = match program.plan.shared_bytes {
        Some(_) => cuda.properties().shared_mem_config().bytes_per_block,
        None => kernel.shared_bytes,
    };
    let module = Module::load(cuda.device_state(), code, kernel.threads, most_shared)?;
    let resources =
        compiled.and_then(|compiled| compiled.resources(&kernel.name)).map(|reported| Resources {
            registers: reported.registers,
            shared_bytes: reported.shared_bytes + kernel.shared_bytes,
            spill_bytes: reported.spill_store_bytes,
        });
    Ok(Loaded::new(cuda, program, module, path, resources))
}

/// Loads one of many programs that were compiled into one image. With no image, loads the program's IR, which
/// only the simulator can run.
///
/// # Safety
///
/// `compiled` must hold the program's source, and `S` must be the signature that it was captured with.
#[cfg(feature = "test-hooks")]
pub unsafe fn load_program<S>(
    cuda: &Cuda,
    program: Arc<Program>,
    compiled: Option<&toolchain::Compiled>,
) -> Result<Kernel<S>> {
    Ok(Kernel::new(cuda, Arc::new(load(cuda, program, compiled, None)?)))
}

impl<F: Clone, A> Clone for Capture<F, A> {
    fn clone(&self) -> Self {
        Capture { function: self.function.clone(), choices: self.choices.clone(), parameters: PhantomData }
    }
}

impl<F, A> fmt::Debug for Capture<F, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Capture").field(&self.choices).finish()
    }
}

impl Compiled {
    /// Returns the name of the CUDA function.
    pub fn name(&self) -> &str {
        &self.program.kernel.name
    }

    /// Returns the generated CUDA C.
    pub fn source(&self) -> &str {
        &self.program.source
    }

    /// Returns the path of the `.cu` file that holds the CUDA C.
    pub fn source_path(&self) -> &Path {
        &self.output.source_path
    }

    /// Returns the PTX.
    pub fn ptx(&self) -> &str {
        &self.output.ptx
    }

    /// Returns the image to pass to `cuModuleLoadData`: a fat binary from nvcc, or a cubin from NVRTC.
    pub fn image(&self) -> &[u8] {
        &self.output.image
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Compiled");
        fields.field("name", &self.name()).field("source_path", &self.source_path()).finish_non_exhaustive()
    }
}
