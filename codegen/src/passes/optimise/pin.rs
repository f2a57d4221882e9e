//! Computes the invariant parts of a pipeline's addresses once, ahead of its loop, and hides them from nvcc.
//!
//! A tile's sums take most of the registers. nvcc then saves a few more by computing each swizzled address from `threadIdx`
//! in every iteration, which takes about as many instructions as the products do.
//!
//! ```text
//! pipelined for %k in .. {                  %own = opaque (xor %column, %key)
//!   %own = xor %column, %key                pipelined for %k in .. {
//!   load matrices @a[%stage + %own]           load matrices @a[%stage + %own]
//! }                                         }
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use super::dead;
use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Block, Expr, LoopHint, Op, Stmt, Temp, Type, Value};
use crate::passes::Context;

/// The most values that one loop keeps in registers for this.
const MOST_PINNED: usize = 24;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    if !ir::any(&body, &|op| matches!(op, Op::For { hint: LoopHint::Pipelined(_), .. })) {
        return body;
    }
    let body = Pin { b: &mut cx.b, pinned: FxHashSet::default() }.run(&body);
    dead::remove(&cx.b.kernel, body)
}

/// The largest invariant integers that the addresses and guards of a loop's copies and matrix loads are made from.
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
    /// The new value of an old expression, which may be defined in a loop that has not been copied yet.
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
