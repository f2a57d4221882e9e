//! The `pin` pass: hoists the loop-invariant parts of a pipelined loop's addresses, and keeps nvcc from
//! sinking them back in.
//!
//! A tile's accumulators take most of the registers. To save a few more, nvcc rematerialises each swizzled
//! address from `threadIdx` in every iteration, which takes about as many instructions as the products do. An
//! `opaque` value cannot be rematerialised, so it stays in a register:
//!
//! ```text
//! // before                                 // after
//! %own: u32 = mul %thread, 4                %own: u32 = mul %thread, 4
//! '1: pipelined(3) for %k: i32 in .. {      %2: u32 = opaque %own
//!   %1: u32 = add %stage, %own              '1: pipelined(3) for %k: i32 in .. {
//!   copy 16 bytes to @tile[%1] from ..        %1: u32 = add %stage, %2
//! }                                           copy 16 bytes to @tile[%1] from ..
//!                                           }
//! ```
//!
//! # Soundness
//!
//! `opaque` is the identity. The hoisted values are pure expressions that are [older](Builder::age) than the
//! loop's index, and so have the same value in every iteration.

use rustc_hash::{FxHashMap, FxHashSet};

use super::dead;
use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Block, Expr, LoopHint, Op, Stmt, Temp, Type, Value};
use crate::passes::Context;

/// The most values that are pinned for one loop. Each takes a register.
const MOST_PINNED: usize = 24;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    if !ir::any(&body, &|op| matches!(op, Op::For { hint: LoopHint::Pipelined(_), .. })) {
        return body;
    }
    let body = Pin { b: &mut cx.b, pinned: FxHashSet::default() }.run(&body);
    dead::remove(&cx.b.kernel, body)
}

/// Returns the maximal loop-invariant `U32` subexpressions of the addresses and guards of a loop's
/// asynchronous copies and matrix loads.
fn invariants(b: &Builder, index: Temp, body: &[Stmt]) -> Vec<Temp> {
    let (mut rest, mut seen, mut found) = (Vec::new(), FxHashSet::default(), Vec::new());
    ir::walk(body, &mut |Stmt { op, .. }| {
        if let Op::CopyAsync { .. } | Op::LoadMatrices { .. } = op {
            op.operands(|operand| rest.push(operand));
        }
    });
    while let Some(value) = rest.pop() {
        // Values that differ by a constant share one register.
        let (value, _) = b.split(value);
        let (Some(temp), Some(def)) = (value.temp(), b.def(value)) else { continue };
        if b.is_launch_constant(value) || !seen.insert(temp) {
            continue;
        }
        match temp.ty == Type::U32 && b.age(value) < b.age(index.into()) {
            true => found.push(temp),
            false => rest.extend(def.operands()),
        }
    }
    found.truncate(MOST_PINNED);
    found
}

struct Pin<'a> {
    b: &'a mut Builder,
    pinned: FxHashSet<Temp>,
}

impl Pin<'_> {
    /// Emits the invariant old value `old` ahead of its loop. `inside` holds the values that the loop
    /// defines, and `known` caches those that have been emitted.
    fn ahead(&mut self, old: Value, inside: &FxHashSet<Temp>, known: &mut FxHashMap<Value, Value>) -> Value {
        let Some(def) = self.b.def(old).filter(|_| old.temp().is_some_and(|temp| inside.contains(&temp)))
        else {
            return self.b.renamed(old);
        };
        if let Some(&value) = known.get(&old) {
            return value;
        }
        let def = def.map(|operand| self.ahead(operand, inside, known));
        *known.entry(old).or_insert(self.b.expr(def))
    }
}

impl Rewrite for Pin<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::For { index, hint: LoopHint::Pipelined(_), ref body, .. } => {
                let (mut inside, mut known) = (FxHashSet::default(), FxHashMap::default());
                ir::walk(body, &mut |stmt| inside.extend(stmt.op.results()));
                let olds = invariants(self.b, index, body);
                let news: Vec<Value> =
                    olds.iter().map(|&old| self.ahead(old.into(), &inside, &mut known)).collect();
                for (old, new) in olds.into_iter().zip(news) {
                    let hidden = self.b.expr(Expr::Opaque(new));
                    self.b.bind(old, hidden);
                    self.pinned.insert(old);
                }
                self.copy(stmt);
            }
            Op::Let(to, _) if self.pinned.contains(&to) => {}
            _ => self.copy(stmt),
        }
    }
}
