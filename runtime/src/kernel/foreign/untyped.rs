//! Hand-written CUDA C, which benchmarks set beside ours.

use pitchstone_codegen::toolchain::Arch;

use crate::device::{Access, Use};
use crate::driver::{Code, Grid, Launch};
use crate::error::refuse;
use crate::kernel::module::Module;
use crate::{Cuda, Error, Readable, Result, Writable};

/// An `extern "C" __global__` function.
pub struct Foreign(Module);

/// One argument of a [`Foreign`] function.
pub struct Word<'a> {
    bits: u64,
    used: Option<Use<'a>>,
}

impl<'a> Word<'a> {
    /// A scalar with the low bits of `bits`.
    pub fn bits(bits: u64) -> Word<'a> {
        Word { bits, used: None }
    }

    /// A pointer to what the function only reads.
    pub fn read(vector: &'a impl Readable) -> Word<'a> {
        let span = vector.view().span;
        Word { bits: span.address(), used: Some(span.used(Access::Read)) }
    }

    /// A pointer to what the function may write.
    pub fn write(vector: &'a mut impl Writable) -> Word<'a> {
        let span = Readable::view(&*vector).span;
        Word { bits: span.address(), used: Some(span.used(Access::Modify)) }
    }
}

impl Foreign {
    /// Compiles `source`, and loads its function `symbol` for blocks of `threads`.
    pub fn compile(cuda: &Cuda, symbol: &str, source: &str, threads: u32) -> Result<Foreign> {
        let (major, minor) = cuda.properties().compute_capability;
        let compiled =
            cuda.toolchain()?.compile(symbol, source, Arch::new(major, minor)).map_err(Error::toolchain)?;
        let code = Code { symbol, compiled: Some(&compiled), kernel: None };
        Module::load(cuda.device_state(), code, threads, 0).map(Foreign)
    }

    /// Queues a launch.
    ///
    /// # Safety
    ///
    /// The arguments must fit the function's parameters, and it must touch nothing but them, and only as they say.
    pub unsafe fn launch(&self, blocks: u32, args: &[Word<'_>]) -> Result<()> {
        let Module { resource, grid } = &self.0;
        let uses: Vec<_> =
            args.iter().filter_map(|arg| arg.used).chain([resource.used(Access::Read)]).collect();
        if blocks == 0 || uses.iter().any(|it| !std::sync::Arc::ptr_eq(&it.resource.device, &resource.device))
        {
            refuse!(InvalidInput, "a launch needs at least one block, and vectors of its own `Cuda`");
        }
        let words: Vec<u64> = args.iter().map(|arg| arg.bits).collect();
        let mut queue = resource.device.queue()?;
        queue.begin(&uses)?;
        // SAFETY: the caller's promise.
        unsafe {
            queue.launch(
                "foreign kernel",
                &Launch { grid: Grid { blocks, ..*grid }, words: &words, starts: &[], lens: &[] },
                &uses,
                None,
            )
        }
    }
}
