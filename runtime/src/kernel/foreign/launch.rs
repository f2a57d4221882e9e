//! Launching a foreign kernel.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::extent::{self, Extent};
use super::parameters::{Packed, Parameters};
use crate::device::Access;
use crate::driver::{Grid, Launch};
use crate::kernel::args::{Args, Outputs, Passed, Signature};
use crate::kernel::count;
use crate::kernel::module::Module;
use crate::{Cuda, Error, ErrorKind, Result};

/// CUDA's limit on a grid in y and in z.
const MOST_BLOCKS_YZ: u32 = 65535;

/// A loaded foreign function, which the clones of a [`ForeignKernel`] share.
pub(super) struct Function {
    pub name: String,
    pub module: Module,
    pub parameters: Parameters,
    /// The symbols of the module's variables, as far as its PTX lists them.
    pub variables: Vec<String>,
}

/// A kernel from [`Foreign::load`](super::Foreign::load). `launch!` and `exec!` accept it as they do a
/// [`Kernel`](crate::Kernel).
///
/// Its launches are ordered with all other work on their vectors, and can be recorded in a graph. Pitchstone
/// does not know what it computes, so no length is checked, and an illegal access or a trap in it destroys
/// the CUDA context.
pub struct ForeignKernel<S> {
    pub(super) function: Arc<Function>,
    pub(super) cuda: Cuda,
    pub(super) blocks: Option<[i64; 3]>,
    pub(super) signature: PhantomData<S>,
}

impl<S: Signature> ForeignKernel<S> {
    /// Returns the name by which the kernel was loaded.
    pub fn name(&self) -> &str {
        &self.function.name
    }

    /// Returns the [`Cuda`] that the kernel is loaded on.
    pub fn cuda(&self) -> &Cuda {
        &self.cuda
    }

    /// Returns this kernel with a grid size: a count, `(x, y)` or `(x, y, z)`. By default, a launch has just
    /// enough blocks to give a thread to each element of its longest vector.
    #[must_use]
    pub fn with_blocks(&self, blocks: impl Extent) -> ForeignKernel<S> {
        ForeignKernel { blocks: Some(blocks.sizes()), ..self.clone() }
    }

    /// Queues a launch that writes to `outputs`. See [`Kernel::launch`](crate::Kernel::launch).
    pub fn launch(&self, mut args: impl Args<S::Params>, mut outputs: impl Outputs<S::Output>) -> Result<()> {
        let mut passed = Passed::new(self.cuda.device_state());
        args.pass(&mut passed);
        outputs.pass(&mut passed);
        self.function.launch(&self.cuda, self.blocks, &mut passed)
    }

    /// Queues a launch of a kernel that has no outputs. See [`Kernel::exec`](crate::Kernel::exec).
    pub fn exec(&self, mut args: impl Args<S::Params>) -> Result<()>
    where
        S: Signature<Output = ()>,
    {
        let mut passed = Passed::new(self.cuda.device_state());
        args.pass(&mut passed);
        self.function.launch(&self.cuda, self.blocks, &mut passed)
    }
}

impl Function {
    /// Returns the grid: the one `asked` for, or else one that covers the `longest` operand. Returns `None`
    /// if there is nothing to launch.
    fn grid(
        &self,
        cuda: &Cuda,
        asked: Option<[i64; 3]>,
        longest: Option<u64>,
    ) -> Result<Option<Grid>, String> {
        let (shape, most) = (self.module.grid, cuda.properties().max_blocks);
        let blocks = match (asked, longest) {
            (Some(blocks), _) => blocks,
            (None, Some(len)) if shape.threads_yz == [1; 2] => {
                [count(len.div_ceil(shape.threads.into())), 1, 1]
            }
            (None, _) => return Err("its operands suggest no grid; write `(blocks, kernel)`".into()),
        };
        // Zero blocks is not an error if the count was computed from empty vectors.
        if blocks.contains(&0) && longest == Some(0) {
            return Ok(None);
        }
        match extent::within(blocks, [most, MOST_BLOCKS_YZ, MOST_BLOCKS_YZ]) {
            Some([blocks, y, z]) => Ok(Some(Grid { blocks, blocks_yz: [y, z], ..shape })),
            None => Err(format!(
                "{} blocks is not from 1 to {most}, and to {MOST_BLOCKS_YZ} in y and z",
                extent::describe(blocks)
            )),
        }
    }

    fn launch(&self, cuda: &Cuda, blocks: Option<[i64; 3]>, passed: &mut Passed<'_>) -> Result<()> {
        let doing = |error: Error| error.context(format!("cannot launch `{}`", self.name));
        let refusal = |why: String| doing(Error::new(ErrorKind::InvalidInput, why));
        passed.check_devices().map_err(refusal)?;
        let borrows = passed.borrow_cudarc_operands(cuda).map_err(doing)?;
        let Packed { words, longest } = self.parameters.pack(passed);
        let Some(grid) = self.grid(cuda, blocks, longest).map_err(refusal)? else { return Ok(()) };
        {
            let mut uses = passed.with(&borrows).uses;
            // A foreign kernel may read its outputs, or leave parts of them unwritten.
            uses.iter_mut().filter(|it| it.access != Access::Read).for_each(|it| it.access = Access::Modify);
            uses.push(self.module.resource.used(Access::Read));
            let mut queue = cuda.device_state().queue()?;
            queue.begin(&uses)?;
            let launch = Launch { grid, words: &words, starts: &self.parameters.starts, lens: &[] };
            // SAFETY: the caller of `Foreign::load` guaranteed the signature, and the behaviour of every
            // launch.
            unsafe { queue.launch(&self.name, &launch, &uses, None).map_err(doing)? };
        }
        borrows.end()
    }
}

impl<S> Clone for ForeignKernel<S> {
    fn clone(&self) -> ForeignKernel<S> {
        ForeignKernel { function: self.function.clone(), cuda: self.cuda.clone(), ..*self }
    }
}

impl<S> fmt::Debug for ForeignKernel<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForeignKernel").field("name", &self.function.name).finish_non_exhaustive()
    }
}
