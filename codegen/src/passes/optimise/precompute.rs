//! Hands integer arithmetic on launch constants to the host, which passes the results as further parameters.
//!
//! Every thread would otherwise compute `len / width`, or a reciprocal, for itself. A parameter costs no register and no
//! instruction, since it is an operand in the constant bank.
//!
//! ```text
//! kernel(%len, %width) {             kernel(%len, %width, planned %rows) {
//!   %rows = div %len, %width           for %i in 0..%rows { .. }
//!   for %i in 0..%rows { .. }        }
//! }
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use super::dead;
use crate::builder::Builder;
use crate::ir::{self, Block, Expr, Kernel, Op, Param, Temp, Value};
use crate::passes::Context;

/// The most parameters that the plan adds. Each costs the host a few nanoseconds at every launch.
const MOST_PLANNED: usize = 96;

/// What every driver allows for all parameters together.
const MOST_PARAMETER_BYTES: usize = 4096;

/// Whether the kernel's own parameters leave room for those of the plan, and for the tests of its versions.
pub(in crate::passes) fn has_room(kernel: &Kernel) -> bool {
    let own = kernel.params.iter().filter(|param| !matches!(param, Param::Planned(_)));
    let bytes = own.fold(0u32, |end, param| end.next_multiple_of(param.size()) + param.size());
    bytes as usize + 8 * (MOST_PLANNED + 8) <= MOST_PARAMETER_BYTES
}

pub(in crate::passes) fn run(cx: &mut Context, mut body: Block) -> Block {
    if !has_room(&cx.b.kernel) {
        return body;
    }
    // The launch constants that only integer operations lead to. Floats stay on the device, which rounds them.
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

/// `value` without the last operations that cost a thread nothing, or from which nvcc learns that it is narrow.
fn worth_passing(b: &Builder, value: Value) -> Value {
    match b.def(value) {
        Some(Expr::Cast(x, to)) if to.size() >= x.ty().size() || b.def(x).is_none() => worth_passing(b, x),
        _ => value,
    }
}
