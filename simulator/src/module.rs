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
    functions: Arc<[Function]>,
    variables: Arc<[Variable]>,
}

impl Module {
    /// Reads PTX, and refuses it whole if any kernel has an instruction that the simulator does not know.
    pub fn from_ptx(ptx: &str) -> Result<Module> {
        let (programs, variables) = ptx::load(ptx)?;
        let variables: Arc<[Variable]> = variables.into();
        let function = |program| Function { program: Arc::new(program), variables: variables.clone() };
        Ok(Module { functions: programs.into_iter().map(function).collect(), variables })
    }

    /// Reads the PTX in an `nvcc -fatbin --no-compress` image, or PTX text with or without a final NUL.
    pub fn from_image(image: &[u8]) -> Result<Module> {
        Module::from_ptx(ptx::ptx_of(image)?)
    }

    /// Its kernels.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The kernel with this symbol.
    pub fn function(&self, name: &str) -> Result<Function> {
        self.functions.iter().find(|f| f.name() == name).cloned().ok_or_else(|| Error::NotFound(name.into()))
    }

    /// Where a `__device__` or `__constant__` variable is. Each [`Memory`] has its own copy, for as long as the
    /// module or one of its functions lives.
    pub fn variable(&self, memory: &Memory, name: &str) -> Result<Allocation> {
        let variable = self.variables.iter().find(|variable| variable.name == name);
        let &Variable { address, bytes, .. } = variable.ok_or_else(|| Error::NotFound(name.into()))?;
        memory.with_variables(&self.variables).map(|_| Allocation {
            address,
            bytes,
            kind: AllocationKind::Device,
        })
    }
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
        self.program.shared_bytes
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
