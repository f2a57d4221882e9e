//! Running a kernel with one of its barriers taken out, which tests the sanitizer and the compiler against each other.

use std::collections::HashMap;

use pitchstone_codegen::ir::{self, Op, Param};

use crate::{Error, FaultKind, Function, Grid, LaunchOptions, Memory, Result, launch};

/// The version of a kernel that a launch with these parameters runs, as a kernel of its own.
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

/// The level and the line of each barrier of a kernel that has one version, in the order of its code.
///
/// A wait for asynchronous copies counts as a barrier of one thread.
pub fn barriers(kernel: &ir::Kernel) -> Vec<(ir::Level, ir::Location)> {
    let mut found = Vec::new();
    ir::walk(&kernel.body, &mut |stmt| match stmt.op {
        Op::Barrier(level) => found.push((level, stmt.at)),
        Op::AwaitCopies(_) => found.push((ir::Level::Thread, stmt.at)),
        _ => {}
    });
    found
}

/// Removes the barrier that has `before` others ahead of it, and counts `before` down.
fn remove(block: &mut ir::Block, before: &mut isize) {
    block.retain_mut(|stmt| {
        stmt.op.blocks_mut().for_each(|inner| remove(inner, before));
        !matches!(stmt.op, Op::Barrier(_) | Op::AwaitCopies(_)) || std::mem::replace(before, *before - 1) != 0
    });
}

/// What is reported when a launch lacks one of its [`barriers`]. Memory is left as it was.
///
/// It is also tried on a single block, where each loop over items goes round. `words` and `lens` are as for
/// [`LaunchOptions::describe`].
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

    let mut options = LaunchOptions { trial: true, ..LaunchOptions::default() };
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
