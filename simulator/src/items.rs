//! Looking for races between a kernel's items, which the threads that run it may hide.

use pitchstone_codegen::Plan;
use pitchstone_codegen::ir::{self, Param};

use crate::{Error, Fault, FaultKind, Function, Grid, LaunchOptions, Memory, Result, device, launch};

/// An address below every allocation. A trial may have checks where the real kernel has none, and so no record.
const FAULT_RECORD: u64 = 256;

/// The form of a kernel that marks its items, ready to be tried.
#[derive(Debug)]
pub struct ItemCheck {
    kernel: ir::Kernel,
    plan: Plan,
    function: Function,
}

impl ItemCheck {
    /// Loads what [`Program::with_items_marked`](pitchstone_codegen::Program::with_items_marked) gave.
    pub fn new((kernel, plan): (ir::Kernel, Plan)) -> Result<ItemCheck> {
        Ok(ItemCheck { function: Function::from_ir(&kernel)?, kernel, plan })
    }

    /// Tries a launch that `real` is about to make, with these `words` for its parameters. Memory is left as it was.
    ///
    /// Any other fault than a race is left for the real launch to find.
    pub fn find_race(
        &self,
        memory: &Memory,
        real: &ir::Kernel,
        words: &[u64],
        grid: Grid,
        options: &LaunchOptions,
    ) -> Result<Option<Box<Fault>>> {
        // Lowering only appends to the recorded parameters.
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
        // With no array in registers, this form may need more shared memory than there is.
        let shared_bytes = shape.shared_bytes.unwrap_or(self.kernel.shared_bytes.into());
        if shared_bytes > device::SHARED_BYTES_PER_BLOCK_OPT_IN.into() {
            return Ok(None);
        }
        let options =
            LaunchOptions { trial: true, count: false, fault_record: Some(FAULT_RECORD), ..options.clone() };
        let grid = Grid { dynamic_shared_bytes: shared_bytes as u32, ..grid };
        match launch(memory, &self.function, grid, &self.function.pack(&words)?, &options) {
            Err(Error::Fault(fault)) => Ok((fault.kind == FaultKind::Race).then_some(fault)),
            other => other.map(|_| None),
        }
    }
}
