//! Looking for races between a kernel's items, which the threads that run it may hide.

use pitchstone_codegen::ir::{self, Param};

use crate::{Error, Fault, FaultKind, Function, Grid, LaunchOptions, Memory, Result, launch};

/// An address below every allocation. A trial may have checks where the real kernel has none, and so no record.
const FAULT_RECORD: u64 = 256;

/// The form of a kernel that marks its items, ready to be tried.
#[derive(Debug)]
pub struct ItemCheck {
    kernel: ir::Kernel,
    function: Function,
}

impl ItemCheck {
    /// Loads what [`Program::with_items_marked`](pitchstone_codegen::Program::with_items_marked) gave.
    pub fn new(kernel: ir::Kernel) -> Result<ItemCheck> {
        Ok(ItemCheck { function: Function::from_ir(&kernel)?, kernel })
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
        // Lowering only appends to the recorded parameters, and without the optional passes it adds only the record.
        let word = |(at, param): (usize, &Param)| {
            debug_assert!(*param == Param::Fault || *param == real.params[at]);
            if *param == Param::Fault { FAULT_RECORD } else { words[at] }
        };
        let words: Vec<u64> = self.kernel.params.iter().enumerate().map(word).collect();
        let options =
            LaunchOptions { trial: true, count: false, fault_record: Some(FAULT_RECORD), ..options.clone() };
        let grid = Grid { dynamic_shared_bytes: self.kernel.shared_bytes, ..grid };
        match launch(memory, &self.function, grid, &self.function.pack(&words)?, &options) {
            Err(Error::Fault(fault)) => Ok((fault.kind == FaultKind::Race).then_some(fault)),
            other => other.map(|_| None),
        }
    }
}
