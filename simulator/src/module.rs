//! Modules and their functions.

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
    /// In bytes.
    pub offset: u32,
    /// In bytes.
    pub size: u32,
}

/// The kernels of one PTX text. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Module {
    /// Each by its symbol, or why the simulator cannot run it.
    functions: Arc<[(String, Result<Function>)]>,
    variables: Arc<[Variable]>,
}

impl Module {
    /// Reads PTX. A kernel that has something which the simulator does not know is refused when it is asked for.
    pub fn from_ptx(ptx: &str) -> Result<Module> {
        Module::with_kernels(ptx, |_| true)
    }

    fn with_kernels(ptx: &str, wanted: impl Fn(&str) -> bool) -> Result<Module> {
        let ptx::Loaded { kernels, variables } = ptx::load(ptx, wanted)?;
        let variables: Arc<[Variable]> = variables.into();
        let function = |program| Function { program: Arc::new(program), variables: variables.clone() };
        let functions = kernels.into_iter().map(|(name, program)| (name, program.map(function))).collect();
        Ok(Module { functions, variables })
    }

    /// Reads the PTX in an `nvcc -fatbin --no-compress` image, or PTX text with or without a final NUL.
    pub fn from_image(image: &[u8]) -> Result<Module> {
        Module::from_ptx(ptx::ptx_of(image)?)
    }

    /// Its kernels, or for each why the simulator cannot run it.
    pub fn functions(&self) -> impl Iterator<Item = Result<Function>> {
        self.functions.iter().map(|(_, function)| function.clone())
    }

    /// The kernel with this symbol.
    pub fn function(&self, name: &str) -> Result<Function> {
        let found = self.functions.iter().find(|(symbol, _)| symbol == name);
        found.map_or_else(|| Err(Error::NotFound(name.into())), |(_, function)| function.clone())
    }

    /// Where a `__device__` or `__constant__` variable is. Each [`Memory`] has its own copy, for as long as the
    /// module or one of its functions lives.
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
    /// Loads a thread-level kernel. It must be launched with `kernel.threads` threads in a block and
    /// `kernel.shared_bytes`.
    pub fn from_ir(kernel: &ir::Kernel) -> Result<Function> {
        Ok(Function { program: Arc::new(frontend::ir::load(kernel)?), variables: Arc::default() })
    }

    /// Loads one kernel of some PTX, and spends no time on translating the others.
    pub fn from_ptx(ptx: &str, symbol: &str) -> Result<Function> {
        Module::with_kernels(ptx, |name| name == symbol)?.function(symbol)
    }

    /// As [`Module::variable`], in its module.
    pub fn variable(&self, memory: &Memory, name: &str) -> Result<Allocation> {
        locate(&self.variables, memory, name)
    }

    /// Its symbol.
    pub fn name(&self) -> &str {
        &self.program.name
    }

    /// Its parameters, in order.
    pub fn params(&self) -> &[Param] {
        &self.program.params
    }

    /// The size of all its parameters, up to the end of the last.
    pub fn param_bytes(&self) -> u32 {
        self.params().last().map_or(0, |last| last.offset + last.size)
    }

    /// Lays out parameter bytes from words. A parameter takes as many as it needs, and the low bytes of its last.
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

    /// The line of source that each line of its PTX came from, as far as that is known.
    pub fn ptx_sources(&self) -> BTreeMap<u32, SourceLine> {
        self.program.origins.iter().filter_map(|origin| origin.ptx_line.zip(origin.source.clone())).collect()
    }

    /// The shared memory that it declares.
    pub fn static_shared_bytes(&self) -> u32 {
        self.program.static_shared_bytes()
    }

    /// The local memory that it declares for each thread.
    pub fn local_bytes(&self) -> u32 {
        self.program.local_bytes
    }

    /// The most threads that a block of it may have.
    pub fn max_threads(&self) -> u32 {
        self.program.max_threads
    }
}
