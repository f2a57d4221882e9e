//! Capturing kernels, and launching them.
//!
//! `capture` turns a Rust function into a loaded [`Kernel`], with code from a compiler or from a `bundle`. At
//! a launch, `args` flattens the typed arguments to words, and `launch` checks them against the kernel's
//! launch plan and queues the work. `foreign` does both jobs for kernels that Pitchstone did not generate.

pub(crate) mod args;
pub(crate) mod bundle;
mod capture;
pub(crate) mod foreign;
mod launch;
mod module;
mod reuse;
mod staged;

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use args::{Args, Outputs, Returns, Signature};
#[cfg(feature = "test-hooks")]
pub use capture::load_program;
pub use capture::{Capture, Compiled};
use launch::Loaded;
use pitchstone_codegen::ir::WARP;
pub use reuse::Fingerprint;
pub(crate) use reuse::KernelCache;
#[cfg(feature = "test-hooks")]
pub use reuse::kept_kernels;
pub use staged::{TextureExp, UniformExp};

use crate::error::refuse;
use crate::{Cuda, Result};

/// Converts a count of any integer type. A value that does not fit becomes `i64::MAX`, which every limit then
/// rejects.
fn count(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Fails unless `threads` is a valid block size for a generated kernel.
fn block_size(threads: i64) -> Result<u32> {
    const MOST: i64 = 1024;
    let warp = i64::from(WARP);
    if !(warp..=MOST).contains(&threads) || threads % warp != 0 {
        refuse!(InvalidInput, "a block cannot have {threads} threads; use a multiple of {warp} up to {MOST}");
    }
    Ok(threads as u32)
}

/// A kernel that is ready to launch. `S` is its signature as written, such as `fn(f32, Pull<f32>) ->
/// Push<f32>`.
///
/// A launch is queued, and returns at once. A wrong length or launch shape is an error before anything runs.
/// A panic in the kernel comes back from the next call that waits for it, such as [`Cuda::sync`] or
/// `copy_out`.
///
/// ```
/// # use pitchstone::prelude::*;
/// # let cuda = Cuda::new()?;
/// let repeat: Kernel<fn(u8, usize) -> Push<u8>> =
///     cuda.capture(64, kernel_fn!(|x: u8, len: usize| Pull::repeat(x, len).push()))?;
/// let mut out = repeat.call((7, 3))?; // allocates its output
/// repeat.launch((9, 2), &mut out.slice_mut(1..)?)?; // writes to yours
/// assert_eq!(out.copy_out()?, [7, 9, 9]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[doc(alias = "KernelT")]
pub struct Kernel<S> {
    loaded: Arc<Loaded>,
    cuda: Cuda,
    signature: PhantomData<S>,
}

/// The registers and shared memory that a kernel uses, as `ptxas` reports them. They limit its occupancy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resources {
    /// Registers in each thread.
    pub registers: u32,
    /// Bytes of shared memory in each block, not counting arrays whose length is known only at launch.
    pub shared_bytes: u32,
    /// Bytes of register spill stores in each thread's code.
    pub spill_bytes: u32,
}

/// A kernel with a block count, from [`Kernel::with_blocks`].
pub struct WithBlocks<'a, S> {
    kernel: &'a Kernel<S>,
    blocks: Option<i64>,
}

impl<S: Signature> Kernel<S> {
    /// Returns the name of the CUDA function.
    pub fn name(&self) -> &str {
        &self.loaded.program.kernel.name
    }

    /// Returns the number of threads in each block.
    pub fn threads(&self) -> u32 {
        self.loaded.program.kernel.threads
    }

    /// Returns the generated CUDA C.
    pub fn source(&self) -> &str {
        &self.loaded.program.source
    }

    /// Returns the path of the `.cu` file that holds the CUDA C. Returns `None` if the kernel is from a
    /// bundle, or if no compiler needed the file and it could not be written.
    pub fn source_path(&self) -> Option<&Path> {
        self.loaded.source_path.as_deref()
    }

    /// Returns the kernel's registers, shared memory and spills. Returns `None` if no compiler ran, as when
    /// the simulator runs the IR.
    pub fn resources(&self) -> Option<Resources> {
        self.loaded.resources
    }

    /// Returns the [`Cuda`] that the kernel is loaded on.
    pub fn cuda(&self) -> &Cuda {
        &self.cuda
    }

    /// Sets the number of blocks for a launch. By default the runtime launches one block for each tile of
    /// work.
    pub fn with_blocks(&self, blocks: impl TryInto<i64>) -> WithBlocks<'_, S> {
        WithBlocks { kernel: self, blocks: Some(count(blocks)) }
    }

    #[inline]
    fn with_any_blocks(&self) -> WithBlocks<'_, S> {
        WithBlocks { kernel: self, blocks: None }
    }

    /// Queues a launch that writes to `outputs`: `&mut out`, or a tuple of those.
    ///
    /// `args` is a tuple, with a value for each element, `&vector` for each `Pull`, and `&mut vector` for
    /// each `Mutable`.
    #[inline]
    pub fn launch(&self, args: impl Args<S::Params>, outputs: impl Outputs<S::Output>) -> Result<()> {
        self.with_any_blocks().launch(args, outputs)
    }

    /// Queues a launch of a kernel that returns nothing.
    #[inline]
    pub fn exec(&self, args: impl Args<S::Params>) -> Result<()>
    where
        S: Signature<Output = ()>,
    {
        self.with_any_blocks().exec(args)
    }

    /// Allocates the outputs from the default pool, and queues a launch that writes them.
    pub fn call(&self, args: impl Args<S::Params>) -> Result<<S::Output as Returns>::Vectors>
    where
        S::Output: Returns,
    {
        self.with_any_blocks().call(args)
    }
}

impl<S: Signature> WithBlocks<'_, S> {
    /// Queues a launch with this block count. See [`Kernel::launch`].
    #[inline]
    pub fn launch(&self, mut args: impl Args<S::Params>, mut outputs: impl Outputs<S::Output>) -> Result<()> {
        let mut passed = self.kernel.loaded.passed();
        args.pass(&mut passed);
        outputs.pass(&mut passed);
        self.kernel.loaded.launch(&self.kernel.cuda, self.blocks, &mut passed)
    }

    /// Queues a launch, with this block count, of a kernel that returns nothing. See [`Kernel::exec`].
    #[inline]
    pub fn exec(&self, mut args: impl Args<S::Params>) -> Result<()>
    where
        S: Signature<Output = ()>,
    {
        let mut passed = self.kernel.loaded.passed();
        args.pass(&mut passed);
        self.kernel.loaded.launch(&self.kernel.cuda, self.blocks, &mut passed)
    }

    /// Allocates the outputs, and queues a launch with this block count. See [`Kernel::call`].
    pub fn call(&self, mut args: impl Args<S::Params>) -> Result<<S::Output as Returns>::Vectors>
    where
        S::Output: Returns,
    {
        let loaded = &self.kernel.loaded;
        let outputs = {
            let mut passed = loaded.passed();
            args.pass(&mut passed);
            S::Output::allocate(&self.kernel.cuda.pool(), &mut loaded.output_shapes(&mut passed)?)?
        };
        {
            let mut passed = loaded.passed();
            args.pass(&mut passed);
            S::Output::pass(&outputs, &mut passed);
            loaded.launch(&self.kernel.cuda, self.blocks, &mut passed)?;
        }
        Ok(outputs)
    }
}

impl<S> Kernel<S> {
    fn new(cuda: &Cuda, loaded: Arc<Loaded>) -> Kernel<S> {
        Kernel { loaded, cuda: cuda.clone(), signature: PhantomData }
    }
}

impl<S> Clone for Kernel<S> {
    fn clone(&self) -> Kernel<S> {
        Kernel::new(&self.cuda, self.loaded.clone())
    }
}

impl<S: Signature> fmt::Debug for Kernel<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel")
            .field("name", &self.name())
            .field("threads", &self.threads())
            .finish_non_exhaustive()
    }
}

impl<S: Signature> fmt::Debug for WithBlocks<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WithBlocks").field("kernel", self.kernel).field("blocks", &self.blocks).finish()
    }
}
