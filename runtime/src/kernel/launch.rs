//! Launching a generated kernel. The usual path makes no heap allocation.
//!
//! The arguments fill the first parameters of the CUDA function. The kernel's *launch plan*, a small program
//! that runs on the host, computes from them the length of every output and scratch buffer, the number of
//! blocks, and further parameters. The launch checks the outputs' lengths against the plan, and fills in the
//! remaining parameters: the addresses of the outputs, the scratch buffers, the fault record and the print
//! log.

use std::path::PathBuf;
use std::sync::Arc;

use pitchstone_codegen::ir::{self, Contents, LOG_WORDS, Param, Role, Space};
use pitchstone_codegen::{Program, Shape};

use super::Resources;
use super::args::{OutputShape, Passed};
use super::module::Module;
use crate::device::{Access, Queue, ScratchPair, Use};
use crate::driver::{Grid, Launch};
use crate::error::refuse;
use crate::{Cuda, Error, ErrorKind, Readable, Result};

/// The alignment of each scratch buffer, which is the same as a vector's.
const SCRATCH_ALIGNMENT: u64 = 256;

/// A buffer whose length the launch plan computes.
struct Planned {
    /// The index of the buffer's length in `Shape::lens`.
    len: usize,
    /// The index of the buffer's address among the parameters. `None` if the kernel never accesses the
    /// buffer.
    word: Option<usize>,
}

struct Output {
    buffer: Planned,
    may_have_holes: bool,
}

struct Scratch {
    buffer: Planned,
    element_bytes: u64,
    contents: Contents,
}

/// A loaded kernel, with the index of each parameter that a launch must fill in. It holds no `Cuda`, so that
/// a `Cuda` can cache it without a reference cycle.
pub(super) struct Loaded {
    pub program: Arc<Program>,
    pub source_path: Option<PathBuf>,
    pub resources: Option<Resources>,
    module: Module,
    max_blocks: u32,
    /// The number of leading parameters that the arguments fill.
    argument_words: usize,
    outputs: Vec<Output>,
    scratch: Vec<Scratch>,
    fault_word: Option<usize>,
    log_word: Option<usize>,
}

fn role(kernel: &ir::Kernel, buffer: ir::BufferId) -> Option<&Role> {
    match &kernel.buffer(buffer).space {
        Space::Global(role) => Some(role),
        _ => None,
    }
}

impl Loaded {
    pub fn new(
        cuda: &Cuda,
        program: Arc<Program>,
        module: Module,
        source_path: Option<PathBuf>,
        resources: Option<Resources>,
    ) -> Loaded {
        let kernel = &program.kernel;
        let is_argument = |param: &&Param| match **param {
            Param::Pointer(buffer) => matches!(role(kernel, buffer), Some(Role::Input(_) | Role::Mutable(_))),
            Param::Field { .. } | Param::Len { .. } => true,
            Param::Planned(_) | Param::Fault => false,
        };
        let word_of = |wanted: Param| kernel.params.iter().position(|param| *param == wanted);
        let (mut outputs, mut scratch) = (Vec::new(), Vec::new());
        for (len, &(id, _)) in kernel.lens.iter().enumerate() {
            let buffer = Planned { len, word: word_of(Param::Pointer(id)) };
            match role(kernel, id) {
                Some(&Role::Output { index, may_have_holes }) => {
                    outputs.push((index, Output { buffer, may_have_holes }))
                }
                Some(Role::Scratch(contents)) if buffer.word.is_some() => {
                    let element_bytes = kernel.buffer(id).layout.size.into();
                    scratch.push(Scratch { buffer, element_bytes, contents: contents.clone() });
                }
                _ => {}
            }
        }
        outputs.sort_by_key(|(index, _)| *index);
        let is_log =
            |param: &Param| matches!(*param, Param::Pointer(id) if role(kernel, id) == Some(&Role::Log));
        Loaded {
            source_path,
            resources,
            module,
            max_blocks: cuda.properties().max_blocks,
            argument_words: kernel.params.iter().take_while(is_argument).count(),
            outputs: outputs.into_iter().map(|(_, output)| output).collect(),
            scratch,
            fault_word: word_of(Param::Fault),
            log_word: kernel.params.iter().position(is_log),
            program,
        }
    }

    fn cannot_launch(&self) -> String {
        format!("cannot launch `{}`", self.program.kernel.name)
    }

    #[cold]
    fn refusal(&self, why: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::InvalidInput, format!("{}: {why}", self.cannot_launch()))
    }

    #[inline]
    pub fn passed(&self) -> Passed<'_> {
        Passed::new(&self.module.resource.device)
    }

    /// Checks the operands' devices, and appends a zero for each parameter that the arguments do not fill.
    #[inline(always)]
    fn complete(&self, passed: &mut Passed<'_>) -> Result<()> {
        passed.check_devices().map_err(|why| self.refusal(why))?;
        assert_eq!(passed.words.len(), self.argument_words, "the arguments fit the signature");
        (self.argument_words..self.program.kernel.params.len()).for_each(|_| passed.words.push(0));
        Ok(())
    }

    /// Runs the launch plan, and returns the outputs that `Kernel::call` must allocate.
    pub fn output_shapes(
        &self,
        args: &mut Passed<'_>,
    ) -> Result<impl Iterator<Item = OutputShape> + use<'_>> {
        self.complete(args)?;
        let shape = self.program.plan.run(&mut args.words).map_err(|fault| self.refusal(fault))?;
        Ok(self.outputs.iter().map(move |output| OutputShape {
            len: shape.lens[output.buffer.len].try_into().unwrap_or(usize::MAX),
            may_have_holes: output.may_have_holes,
        }))
    }

    /// Returns the block count: the one `asked` for, or else `with_work`, the number that the plan has work
    /// for. It is zero if there is no work.
    #[inline]
    fn blocks(&self, asked: Option<i64>, with_work: u64) -> Result<u32> {
        let most = self.max_blocks;
        match asked {
            // A kernel is correct for any number of blocks; with fewer, each loops over more tiles.
            None => Ok(with_work.min(most.into()) as u32),
            Some(blocks) if blocks < i64::from(with_work > 0) || blocks > most.into() => {
                Err(self.refusal(format_args!("{blocks} blocks is not from 1 to {most}")))
            }
            Some(_) if with_work == 0 => Ok(0),
            Some(blocks) => Ok(blocks as u32),
        }
    }

    /// Checks the shared memory that the plan computed against the device's limit. A kernel whose shared
    /// memory depends on its arguments was loaded with that limit as its size.
    fn shared_bytes(&self, needed: u64) -> Result<u32> {
        let most = self.module.grid.dynamic_shared_bytes;
        u32::try_from(needed).ok().filter(|&needed| needed <= most).ok_or_else(|| {
            self.refusal(format_args!(
                "with these arguments it needs {needed} bytes of shared memory, and a block can have {most}; store \
                 smaller chunks"
            ))
        })
    }

    /// Checks the operands against the launch plan, and queues the launch.
    pub fn launch<'a>(&'a self, cuda: &Cuda, blocks: Option<i64>, passed: &mut Passed<'a>) -> Result<()> {
        if !passed.cudarc_operands.is_empty() {
            return self.launch_with_cudarc_operands(cuda, blocks, passed);
        }
        self.complete(passed)?;
        let Passed { words, outputs, uses, .. } = passed;
        uses.push(self.module.resource.used(Access::Read));
        // Borrow the result in place, because moving it costs a tenth of the launch's time.
        let planned = self.program.plan.run(words);
        let shape = planned.as_ref().map_err(|fault| self.refusal(fault))?;
        for (index, (Output { buffer, .. }, &(address, len))) in
            self.outputs.iter().zip(&*outputs).enumerate()
        {
            let needed = shape.lens[buffer.len];
            if len != needed {
                let which =
                    if outputs.len() == 1 { "the output".into() } else { format!("output {}", index + 1) };
                return Err(self.refusal(format_args!("{which} has {len} elements, but must have {needed}")));
            }
            buffer.word.into_iter().for_each(|word| words[word] = address);
        }
        let mut grid = Grid { blocks: self.blocks(blocks, shape.blocks)?, ..self.module.grid };
        if let Some(needed) = shape.shared_bytes.filter(|_| grid.blocks > 0) {
            grid.dynamic_shared_bytes = self.shared_bytes(needed)?;
        }
        match self.log_word {
            Some(word) if grid.blocks > 0 => self.queue_and_print(cuda, word, grid, words, shape, uses),
            _ => self.queue(grid, words, shape, uses),
        }
    }

    /// Borrows the cudarc slices among the operands, launches, and hands them back.
    #[cold]
    fn launch_with_cudarc_operands(
        &self,
        cuda: &Cuda,
        blocks: Option<i64>,
        passed: &mut Passed<'_>,
    ) -> Result<()> {
        let borrows =
            passed.borrow_cudarc_operands(cuda).map_err(|error| error.context(self.cannot_launch()))?;
        self.launch(cuda, blocks, &mut passed.with(&borrows))?;
        borrows.end()
    }

    /// Queues the launch, with its scratch memory and fault record. An empty grid launches nothing, but is
    /// still ordered and still passes taints on.
    #[inline(always)]
    fn queue(&self, grid: Grid, words: &mut [u64], shape: &Shape, uses: &[Use<'_>]) -> Result<()> {
        let fault_word = self.fault_word.filter(|_| grid.blocks > 0);
        let mut queue = self.module.resource.device.queue_with_records(fault_word.is_some().into())?;
        queue.begin(uses)?;
        if grid.blocks == 0 {
            queue.end(uses);
            return Ok(());
        }
        if !self.scratch.is_empty() {
            self.prepare_scratch(&mut queue, words, shape)?;
        }
        if let Some(word) = fault_word {
            words[word] = queue.fault_record()?;
        }
        let launch = Launch { grid, words, starts: &[], lens: &shape.lens };
        // SAFETY: there is a word for each parameter, each buffer has the length that the plan computed, and
        // a generated kernel stays within those lengths.
        unsafe { queue.launch(&self.program.kernel.name, &launch, uses, fault_word.map(|_| &self.program)) }
    }

    /// Lays out the scratch buffers, stores their addresses in `words`, and queues the fills that they need.
    fn prepare_scratch(&self, queue: &mut Queue<'_>, words: &mut [u64], shape: &Shape) -> Result<()> {
        // A bump allocator: advances the end of the buffer's region, and returns the old end. It runs twice,
        // from zero to find the sizes, and then from the regions' addresses.
        let take = |ends: &mut ScratchPair, scratch: &Scratch| {
            let end =
                if scratch.contents == Contents::SelfResetting { &mut ends.zeros } else { &mut ends.plain };
            let bytes = shape.lens[scratch.buffer.len].saturating_mul(scratch.element_bytes);
            let padded = bytes.checked_next_multiple_of(SCRATCH_ALIGNMENT).unwrap_or(u64::MAX);
            std::mem::replace(end, end.saturating_add(padded))
        };
        let mut needs = ScratchPair::default();
        for scratch in &self.scratch {
            take(&mut needs, scratch);
        }
        let mut next = queue.lend_scratch(needs)?;
        for scratch in &self.scratch {
            let address = take(&mut next, scratch);
            scratch.buffer.word.into_iter().for_each(|word| words[word] = address);
            if let Contents::Filled(pattern) = &scratch.contents {
                // SAFETY: `take` has just reserved that many elements at `address`.
                unsafe { queue.fill(address, pattern, shape.lens[scratch.buffer.len] as usize)? };
            }
        }
        Ok(())
    }

    /// Launches a kernel that prints, waits for it, and prints its log. Waiting keeps its text in order with
    /// the host's.
    #[cold]
    fn queue_and_print(
        &self,
        cuda: &Cuda,
        word: usize,
        grid: Grid,
        words: &mut [u64],
        shape: &Shape,
        uses: &[Use<'_>],
    ) -> Result<()> {
        if self.module.resource.device.queue()?.is_recording() {
            refuse!(
                InvalidInput,
                "`{}` prints, so it cannot be recorded in a graph",
                self.program.kernel.name
            );
        }
        let log = cuda.vector::<u64>(LOG_WORDS as usize)?;
        let span = log.view().span;
        words[word] = span.address();
        self.queue(grid, words, shape, &[uses, &[span.used(Access::Modify)]].concat())?;
        // Ignore faults in this download: the text from before a panic is the most useful of all.
        print!("{}", self.program.kernel.printed(&span.download(log.len(), false)?));
        Ok(())
    }
}
