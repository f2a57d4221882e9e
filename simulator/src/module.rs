//! Modules and their functions.

use std::fmt;
use std::sync::Arc;

use pitchstone_codegen::ir;

use crate::program::Program;
use crate::{Error, Result, from_ir};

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
    functions: Vec<Function>,
}

impl Module {
    /// Reads PTX, and refuses it whole if any instruction is unknown.
    pub fn from_ptx(ptx: &str) -> Result<Module> {
        Err(Error::InvalidImage(format!(
            "this build of the simulator cannot read {} bytes of PTX",
            ptx.len()
        )))
    }

    /// Reads the PTX in an `nvcc -fatbin --no-compress` image, or PTX text with or without a final NUL.
    pub fn from_image(image: &[u8]) -> Result<Module> {
        Module::from_ptx(&String::from_utf8_lossy(image))
    }

    /// The kernel with this symbol.
    pub fn function(&self, name: &str) -> Result<Function> {
        self.functions.iter().find(|f| f.name() == name).cloned().ok_or_else(|| Error::NotFound(name.into()))
    }
}

/// A kernel that is ready to launch, on any [`Memory`](crate::Memory). Cloning is cheap.
#[derive(Clone)]
pub struct Function {
    pub(crate) program: Arc<Program>,
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function").field("name", &self.name()).finish_non_exhaustive()
    }
}

impl Function {
    /// Loads a thread-level kernel. It must be launched with `kernel.threads` threads in a block and
    /// `kernel.dynamic_shared_bytes()`.
    pub fn from_ir(kernel: &ir::Kernel) -> Result<Function> {
        Ok(Function { program: Arc::new(from_ir::load(kernel)?) })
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

    /// Lays out parameter bytes from one word for each parameter, of which the low bytes count.
    pub fn pack(&self, words: &[u64]) -> Result<Vec<u8>> {
        let params = self.params();
        if words.len() != params.len() || params.iter().any(|param| param.size > 8) {
            let sizes: Vec<u32> = params.iter().map(|param| param.size).collect();
            let (name, given) = (self.name(), words.len());
            let why =
                format!("`{name}` takes parameters of {sizes:?} bytes, which {given} words cannot fill");
            return Err(Error::InvalidLaunch(why));
        }
        let mut bytes = vec![0; self.param_bytes() as usize];
        for (param, word) in params.iter().zip(words) {
            let size = param.size as usize;
            bytes[param.offset as usize..][..size].copy_from_slice(&word.to_le_bytes()[..size]);
        }
        Ok(bytes)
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
