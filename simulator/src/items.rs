//! Finds races between a kernel's items, which the mapping of items to threads can hide.
//!
//! An *item* is one iteration of a parallel statement such as `for_each`. Items are unordered, so two that
//! write one word race. But if the compiler gives both to the same thread, the compiled kernel has no race to
//! find. The compiler therefore also produces a form of the kernel that marks where each item starts, and
//! [`ItemCheck`] runs that form as a dry run before the real launch. `sanitizer::items` uses the marks.

use pitchstone_codegen::Plan;
use pitchstone_codegen::ir::{self, Param};

use crate::{Error, Fault, FaultKind, Function, Grid, LaunchOptions, Memory, Result, device, launch};

/// The address of a dry run's fault record, below every allocation. The marked form may have checks that were
/// optimised out of the real kernel, which then has no record to borrow.
const FAULT_RECORD: u64 = 256;

/// A kernel with its item boundaries marked, loaded and ready for a dry run.
#[derive(Debug)]
pub struct ItemCheck {
    kernel: ir::Kernel,
    plan: Plan,
    function: Function,
}

impl ItemCheck {
    /// Loads the result of [`Program::with_items_marked`](pitchstone_codegen::Program::with_items_marked).
    pub fn new((kernel, plan): (ir::Kernel, Plan)) -> Result<ItemCheck> {
        Ok(ItemCheck { function: Function::from_ir(&kernel)?, kernel, plan })
    }

    /// Dry-runs a launch of the kernel `real`, whose parameters are `words`, and returns the first race
    /// found.
    ///
    /// Memory is left unchanged. Faults other than races are ignored, and left for the real launch to find.
    pub fn find_race(
        &self,
        memory: &Memory,
        real: &ir::Kernel,
        words: &[u64],
        grid: Grid,
        options: &LaunchOptions,
    ) -> Result<Option<Box<Fault>>> {
        // Lowering only appends parameters, so those recorded at capture have the same index in both forms.
        let word = |(at, param): (usize, &Param)| match param {
            Param::Fault => FAULT_RECORD,
            Param::Planned(_) => 0,
            _ => {
                debug_assert!(*param == real.params[at]);
                words[at]
            }
        };
        let mut words: Vec<u64> = self.kernel.params.iter().enumerate().map(word).collect();
        let Ok(shape) = self.plan.run(&mut words) else { return Ok(None) };
        // The marked form keeps no array in registers, so it may need more shared memory than a block has.
        let shared_bytes = shape.shared_bytes.unwrap_or(self.kernel.shared_bytes.into());
        if shared_bytes > device::SHARED_BYTES_PER_BLOCK_OPT_IN.into() {
            return Ok(None);
        }
        let options = LaunchOptions {
            dry_run: true,
            count: false,
            fault_record: Some(FAULT_RECORD),
            ..options.clone()
        };
        let grid = Grid { dynamic_shared_bytes: shared_bytes as u32, ..grid };
        match launch(memory, &self.function, grid, &self.function.pack(&words)?, &options) {
            Err(Error::Fault(fault)) => Ok((fault.kind == FaultKind::Race).then_some(fault)),
            other => other.map(|_| None),
        }
    }
}
