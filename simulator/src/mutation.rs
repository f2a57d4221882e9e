//! Mutation testing of barriers: runs a kernel with one barrier removed, to see whether the sanitizer
//! notices.
//!
//! If nothing is reported, the compiler placed a needless barrier or the sanitizer has a blind spot. The
//! runtime calls this module under `PITCHSTONE_SANITIZER=barriers`.

use std::collections::HashMap;

use pitchstone_codegen::ir::{self, Op, Param};

use crate::{Error, FaultKind, Function, Grid, LaunchOptions, Memory, Result, launch};

/// Evaluates the kernel's version tests on the parameters `words`, and returns a kernel that has only the
/// version that such a launch runs.
pub fn version_for(kernel: &ir::Kernel, words: &[u64]) -> ir::Kernel {
    let applies = |version: &&ir::Version| {
        let given = kernel.params.iter().zip(words).filter_map(|(param, &word)| Some((param.temp()?, word)));
        let mut values: HashMap<ir::Temp, u64> = given.collect();
        let scalar = |values: &HashMap<ir::Temp, u64>, value| match value {
            ir::Value::Const(scalar) => scalar,
            ir::Value::Temp(temp) => ir::Scalar::new(temp.ty, values[&temp]),
        };
        for stmt in &version.test {
            let Op::Let(temp, expr) = stmt.op else { continue };
            let bits = match expr {
                ir::Expr::Address(id) => {
                    kernel.params.iter().position(|param| *param == Param::Pointer(id)).map(|at| words[at])
                }
                _ => expr.eval(|operand| scalar(&values, operand)).map(ir::Scalar::bits),
            };
            values.extend(bits.map(|bits| (temp, bits)));
        }
        scalar(&values, version.applies).bits() != 0
    };
    let body = kernel.versions.iter().find(applies).map_or(&kernel.body, |version| &version.body).clone();
    ir::Kernel { versions: Vec::new(), body, ..kernel.clone() }
}

/// Returns the level and source location of each barrier, in program order. `kernel` must have one version.
///
/// A wait for asynchronous copies counts as a barrier at thread level.
pub fn barriers(kernel: &ir::Kernel) -> Vec<(ir::Level, ir::Location)> {
    let mut found = Vec::new();
    ir::walk(&kernel.body, &mut |stmt| match stmt.op {
        Op::Barrier(level) => found.push((level, stmt.at)),
        Op::AwaitCopies(_) => found.push((ir::Level::Thread, stmt.at)),
        _ => {}
    });
    found
}

/// Removes barrier number `before` from `block`, decrementing `before` at each barrier that it meets.
fn remove(block: &mut ir::Block, before: &mut isize) {
    block.retain_mut(|stmt| {
        stmt.op.blocks_mut().for_each(|inner| remove(inner, before));
        !matches!(stmt.op, Op::Barrier(_) | Op::AwaitCopies(_)) || std::mem::replace(before, *before - 1) != 0
    });
}

/// Dry-runs a launch without barrier number `barrier` of [`barriers`], and returns the kind of fault
/// reported.
///
/// The launch is tried on a single block first, so that each loop over items runs several iterations, and
/// then on `grid`. Memory is left unchanged. `words` and `lens` are as for [`LaunchOptions::describe`].
pub fn without_barrier(
    memory: &Memory,
    kernel: &ir::Kernel,
    barrier: usize,
    grid: Grid,
    words: &[u64],
    lens: &[u64],
) -> Result<Option<FaultKind>> {
    let mut mutant = kernel.clone();
    remove(&mut mutant.body, &mut (barrier as isize));
    let function = Function::from_ir(&mutant)?;

    let mut options = LaunchOptions { dry_run: true, ..LaunchOptions::default() };
    options.describe(kernel, words, lens);
    // A panic that follows from the race must not hide it.
    options.fault_record = None;
    for blocks in [[1; 3], grid.blocks] {
        match launch(memory, &function, Grid { blocks, ..grid }, &function.pack(words)?, &options) {
            Err(Error::Fault(fault)) => return Ok(Some(fault.kind)),
            other => drop(other?),
        }
    }
    Ok(None)
}
