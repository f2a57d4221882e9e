//! Loaded code: a [`Module`] of PTX, and the [`Function`]s that can be launched.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use pitchstone_codegen::ir;

use crate::frontend::{self, ptx};
use crate::memory::Variable;
use crate::program::Program;
use crate::{Allocation, AllocationKind, Error, Memory, Result, SourceLine};

/// Where one parameter lies in a launch's parameter bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param {
    /// The offset in bytes.
    pub offset: u32,
    /// The size in bytes.
    pub size: u32,
}

/// The kernels of one PTX text. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Module {
    /// Each kernel's symbol, with the kernel or the reason that the simulator cannot run it.
    functions: Arc<[(String, Result<Function>)]>,
    variables: Arc<[Variable]>,
}

impl Module {
    /// Parses and translates PTX. A kernel that uses an unsupported feature does not fail the load:
    /// [`Module::function`] returns its error.
    pub fn from_ptx(ptx: &str) -> Result<Module> {
        Module::with_kernels(ptx, |_| true)
    }

    fn with_kernels(ptx: &str, wanted: impl Fn(&str) -> bool) -> Result<Module> {
        let ptx::LoadedModule { kernels, variables } = ptx::load(ptx, wanted)?;
        let variables: Arc<[Variable]> = variables.into();
        let function = |program| Function { program: Arc::new(program), variables: variables.clone() };
        let functions = kernels.into_iter().map(|(name, program)| (name, program.map(function))).collect();
        Ok(Module { functions, variables })
    }

    /// Reads the PTX in an `nvcc -fatbin --no-compress` image, or PTX text with or without a final NUL.
    #[cfg(feature = "test-hooks")]
    pub fn from_image(image: &[u8]) -> Result<Module> {
        Module::from_ptx(ptx::ptx_of(image)?)
    }

    /// Iterates over the kernels. One that the simulator cannot run is an `Err`.
    #[cfg(feature = "test-hooks")]
    pub fn functions(&self) -> impl Iterator<Item = Result<Function>> {
        self.functions.iter().map(|(_, function)| function.clone())
    }

    /// Returns the kernel whose symbol is `name`.
    pub fn function(&self, name: &str) -> Result<Function> {
        let found = self.functions.iter().find(|(symbol, _)| symbol == name);
        found.map_or_else(|| Err(Error::NotFound(name.into())), |(_, function)| function.clone())
    }

    /// Returns the allocation of a `__device__` or `__constant__` variable. Each [`Memory`] has its own copy
    /// of the variable, for as long as the module or one of its functions lives.
    pub fn variable(&self, memory: &Memory, name: &str) -> Result<Allocation> {
        locate(&self.variables, memory, name)
    }
}

fn locate(variables: &Arc<[Variable]>, memory: &Memory, name: &str) -> Result<Allocation> {
    let variable = variables.iter().find(|variable| variable.name == name);
    let &Variable { address, bytes, .. } = variable.ok_or_else(|| Error::NotFound(name.into()))?;
    memory.with_variables(variables).map(|_| Allocation { address, bytes, kind: AllocationKind::Device })
}

/// A kernel that is ready to launch, on any [`Memory`]. Cloning is cheap.
#[derive(Clone)]
pub struct Function {
    pub(crate) program: Arc<Program>,
    pub(crate) variables: Arc<[Variable]>,
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function").field("name", &self.name()).finish_non_exhaustive()
    }
}

impl Function {
    /// Loads a kernel that has been lowered to thread level. It must be launched with `kernel.threads`
    /// threads in a block and `kernel.shared_bytes` of dynamic shared memory.
    pub fn from_ir(kernel: &ir::Kernel) -> Result<Function> {
        Ok(Function { program: Arc::new(frontend::ir::load(kernel)?), variables: Arc::default() })
    }

    /// Loads the kernel `symbol` from PTX, without translating the module's other kernels.
    #[cfg(feature = "test-hooks")]
    pub fn from_ptx(ptx: &str, symbol: &str) -> Result<Function> {
        Module::with_kernels(ptx, |name| name == symbol)?.function(symbol)
    }

    /// Returns the allocation of a variable of the kernel's module. See [`Module::variable`].
    pub fn variable(&self, memory: &Memory, name: &str) -> Result<Allocation> {
        locate(&self.variables, memory, name)
    }

    /// Returns the kernel's symbol.
    pub fn name(&self) -> &str {
        &self.program.name
    }

    /// Returns the offset and size of each parameter, in order.
    pub fn params(&self) -> &[Param] {
        &self.program.params
    }

    /// Returns the size of the parameter bytes, up to the end of the last parameter.
    pub fn param_bytes(&self) -> u32 {
        self.params().last().map_or(0, |last| last.offset + last.size)
    }

    /// Packs 64-bit words into the parameter bytes that [`launch`](crate::launch()) takes. Each parameter
    /// consumes as many words as it needs, and uses only the low bytes of its last one.
    pub fn pack(&self, words: &[u64]) -> Result<Vec<u8>> {
        let params = self.params();
        if words.len() != params.iter().map(|param| param.size.div_ceil(8).max(1) as usize).sum() {
            let sizes: Vec<u32> = params.iter().map(|param| param.size).collect();
            let (name, given) = (self.name(), words.len());
            let why =
                format!("`{name}` takes parameters of {sizes:?} bytes, which {given} words cannot fill");
            return Err(Error::InvalidLaunch(why));
        }
        let (mut bytes, mut rest) = (vec![0; self.param_bytes() as usize], words);
        for param in params {
            let own;
            (own, rest) = rest.split_at(param.size.div_ceil(8).max(1) as usize);
            for (part, word) in bytes[param.offset as usize..][..param.size as usize].chunks_mut(8).zip(own) {
                part.copy_from_slice(&word.to_le_bytes()[..part.len()]);
            }
        }
        Ok(bytes)
    }

    /// Maps each line of the kernel's PTX to the line of source that it came from, where that is known.
    pub fn ptx_sources(&self) -> BTreeMap<u32, SourceLine> {
        self.program.origins.iter().filter_map(|origin| origin.ptx_line.zip(origin.source.clone())).collect()
    }

    /// Returns the bytes of static shared memory that the kernel declares.
    pub fn static_shared_bytes(&self) -> u32 {
        self.program.static_shared_bytes()
    }

    /// Returns the bytes of local memory that the kernel declares for each thread.
    pub fn local_bytes(&self) -> u32 {
        self.program.local_bytes
    }

    /// Returns the most threads that a block of this kernel may have.
    pub fn max_threads(&self) -> u32 {
        self.program.max_threads
    }
}
