//! The `precompute` pass: moves integer arithmetic on launch constants to the host, which passes the results
//! as extra parameters.
//!
//! Every thread would otherwise compute `len / width`, or a reciprocal, for itself. A parameter costs no
//! register and no instruction, since an instruction can take it as an operand from the constant bank.
//!
//! ```text
//! // before
//! kernel k(@xs, %len: u64, %width: u64) threads 64 {
//!   %rows: u64 = div %len, %width
//!   '1: grid for %r: u64 in %block..%rows step %blocks {
//!
//! // after
//! kernel k(@xs, %len: u64, %width: u64, planned %rows: u64) threads 64 {
//!   '1: grid for %r: u64 in %block..%rows step %blocks {
//! ```
//!
//! # Soundness
//!
//! A launch constant depends only on the arguments, and the launch plan evaluates it with the evaluator that
//! defines the IR's operations. That evaluator never traps, so it is safe to compute a value that the kernel
//! would not have reached.

use rustc_hash::{FxHashMap, FxHashSet};

use super::dead;
use crate::builder::Builder;
use crate::ir::{self, Block, Expr, Kernel, Op, Param, Temp, Value};
use crate::passes::Context;

/// The most planned parameters. Each costs the host a few nanoseconds at every launch.
const MOST_PLANNED: usize = 96;

/// The limit that every driver allows on the total size of a kernel's parameters.
const MOST_PARAMETER_BYTES: usize = 4096;

/// Returns whether the kernel's own parameters leave enough space for the planned ones, including the tests
/// of its versions.
pub(in crate::passes) fn can_add_params(kernel: &Kernel) -> bool {
    let own = kernel.params.iter().filter(|param| !matches!(param, Param::Planned(_)));
    let bytes = own.fold(0u32, |end, param| end.next_multiple_of(param.size()) + param.size());
    bytes as usize + 8 * (MOST_PLANNED + 8) <= MOST_PARAMETER_BYTES
}

pub(in crate::passes) fn run(cx: &mut Context, mut body: Block) -> Block {
    if !can_add_params(&cx.b.kernel) {
        return body;
    }
    // `on_host` gets the launch constants that are computed by integer operations alone. Floats are left to
    // the device. `wanted` gets those that the rest of the kernel uses.
    let mut on_host = FxHashSet::default();
    let mut wanted = Vec::new();
    ir::walk(&body, &mut |stmt| match stmt.op {
        Op::Let(to, expr)
            if cx.b.is_launch_constant(to.into())
                && !to.ty.is_float()
                && expr
                    .operands()
                    .all(|x| !x.ty().is_float() && (cx.b.def(x).is_none() || on_host.contains(&x))) =>
        {
            on_host.insert(Value::from(to));
        }
        ref op => {
            op.operands(|operand| wanted.extend(Some(operand).filter(|operand| on_host.contains(operand))))
        }
    });
    let mut params = FxHashMap::<Temp, Value>::default();
    for value in wanted {
        let (value, planned) = (worth_passing(&cx.b, value), cx.planner.plan.params.len());
        if let Some(temp) = value.temp().filter(|_| cx.b.def(value).is_some() && planned < MOST_PLANNED) {
            let (imported, name) = (cx.planner.import(&cx.b, value), cx.b.kernel.temps[temp.id as usize]);
            let param = cx.planner.param(&mut cx.b, imported, name);
            cx.b.bound_param(param, cx.b.bounds(value));
            params.insert(temp, param);
        }
    }
    ir::walk_mut(&mut body, &mut |stmt| {
        stmt.op.map_operands(|operand| {
            operand.temp().and_then(|temp| params.get(&temp).copied()).unwrap_or(operand)
        });
    });
    dead::remove(&cx.b.kernel, body)
}

/// Strips from `value` the final casts that are better left in the kernel: a cast of a parameter, which is
/// free, and a widening cast, from which nvcc learns that the value is narrow.
fn worth_passing(b: &Builder, value: Value) -> Value {
    match b.def(value) {
        Some(Expr::Cast(x, to)) if to.size() >= x.ty().size() || b.def(x).is_none() => worth_passing(b, x),
        _ => value,
    }
}
