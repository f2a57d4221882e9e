//! The `shortcuts` pass: jump threading for a `Break` that sets a flag.
//!
//! An inlined function that returns `None` early sets a flag and leaves its scope, and the caller then tests
//! the flag. The pass moves the code after the scope into it, so that the `Break` skips that code too. The
//! flag then has one source, and `simplify` removes its variable:
//!
//! ```text
//! // before               // after
//! '1: scope {             '1: scope {
//!   if %miss {              if %miss {
//!     $found = false          break '1
//!     break '1              }
//!   }                       if %near {
//!   $found = %near            ..
//! }                         }
//! %1: bool = $found       }
//! if %1 {
//!   ..
//! }
//! ```
//!
//! # Soundness
//!
//! For each `Break` to the scope, the pass executes the rest of the enclosing block symbolically, with the
//! constants that were assigned just before that `Break`. It moves the code only if it has no effect on any
//! of those paths, so skipping it changes nothing. The path that reaches the scope's end runs the same
//! statements as before.

use rustc_hash::FxHashMap;

use crate::ir::{self, Binary, Block, Expr, Label, Op, Stmt, Temp, Type, Unary, Value, Var};

/// The most statements after a scope that are examined. The limit keeps the pass linear.
const MOST_SKIPPED: usize = 96;

pub(in crate::passes) fn run(mut body: Block) -> Block {
    extend_scopes(&mut body);
    body
}

/// Extends each scope in `block` to the block's end where that is sound, starting with the innermost and
/// last.
fn extend_scopes(block: &mut Block) {
    block.iter_mut().for_each(|stmt| stmt.op.blocks_mut().for_each(extend_scopes));
    for at in (block.len().saturating_sub(MOST_SKIPPED)..block.len().saturating_sub(1)).rev() {
        let Op::Scope { label, body } = &block[at].op else { continue };
        let (mut jumps, held) = (Vec::new(), held_after(&block[at.saturating_sub(MOST_SKIPPED)..=at]));
        constants_at_jumps(body, *label, &mut jumps);
        let skips = |constants: &Vec<(Var, Value)>| {
            let held = held.iter().chain(constants).copied().collect();
            !constants.is_empty()
                && Path { held, values: FxHashMap::default() }.does_nothing(&block[at + 1..])
        };
        if !matches!(body.last().map(|stmt| &stmt.op), Some(Op::Break(_))) && jumps.iter().all(skips) {
            let rest = block.split_off(at + 1);
            if let Op::Scope { body, .. } = &mut block[at].op {
                body.extend(rest);
            }
        }
    }
}

/// Returns the variables that `stmts` read and do not assign afterwards, each with the value that was read.
fn held_after(stmts: &[Stmt]) -> Vec<(Var, Value)> {
    let mut held = Vec::new();
    for stmt in stmts {
        match stmt.op {
            Op::Get(to, var) => held.push((var, to.into())),
            _ => ir::walk(std::slice::from_ref(stmt), &mut |inner| {
                inner.op.assigned().for_each(|var| held.retain(|(other, _)| *other != var))
            }),
        }
    }
    held
}

/// Appends to `jumps`, for each `Break` to `label`, the `Bool` variables that are assigned constants just
/// before it.
fn constants_at_jumps(block: &[Stmt], label: Label, jumps: &mut Vec<Vec<(Var, Value)>>) {
    let mut constants: Vec<(Var, Value)> = Vec::new();
    for stmt in block {
        match stmt.op {
            Op::Break(target) if target == label => jumps.push(std::mem::take(&mut constants)),
            Op::Set(var, value) => {
                constants.retain(|(other, _)| *other != var);
                constants.extend((var.ty == Type::Bool && value.known().is_some()).then_some((var, value)));
            }
            _ => {
                constants.clear();
                stmt.op.blocks().for_each(|inner| constants_at_jumps(inner, label, jumps));
            }
        }
    }
}

/// The state of a symbolic execution that starts at one `Break`.
struct Path {
    /// The value of each variable, where it is known.
    held: FxHashMap<Var, Value>,
    /// The values that simplify on this path, each with the constant or other value that it equals.
    values: FxHashMap<Temp, Value>,
}

impl Path {
    fn value(&self, value: Value) -> Value {
        value.temp().and_then(|temp| self.values.get(&temp).copied()).unwrap_or(value)
    }

    fn fold(&self, expr: Expr) -> Option<Value> {
        Some(match expr.map(|operand| self.value(operand)) {
            Expr::Select(Value::TRUE, chosen, _) | Expr::Select(Value::FALSE, _, chosen) => chosen,
            Expr::Select(_, a, b) if a == b => a,
            Expr::Unary(Unary::Not, Value::TRUE) => Value::FALSE,
            Expr::Unary(Unary::Not, Value::FALSE) => Value::TRUE,
            Expr::Binary(Binary::And, Value::FALSE, _) | Expr::Binary(Binary::And, _, Value::FALSE) => {
                Value::FALSE
            }
            Expr::Binary(Binary::Or, Value::TRUE, _) | Expr::Binary(Binary::Or, _, Value::TRUE) => {
                Value::TRUE
            }
            Expr::Binary(Binary::And, Value::TRUE, other)
            | Expr::Binary(Binary::And, other, Value::TRUE)
            | Expr::Binary(Binary::Or, Value::FALSE, other)
            | Expr::Binary(Binary::Or, other, Value::FALSE) => other,
            _ => return None,
        })
    }

    /// Returns whether `stmts` are certain to have no effect on this path.
    fn does_nothing(&mut self, stmts: &[Stmt]) -> bool {
        stmts.iter().all(|stmt| match &stmt.op {
            Op::Let(to, expr) => {
                self.values.extend(self.fold(*expr).map(|value| (*to, value)));
                true
            }
            Op::Get(to, var) => {
                self.values.insert(*to, *self.held.entry(*var).or_insert((*to).into()));
                true
            }
            Op::Set(var, value) => self.held.get(var) == Some(&self.value(*value)),
            Op::Load { guard, .. } | Op::Store { guard, .. } | Op::Atomic { guard, .. } => {
                self.value(*guard) == Value::FALSE
            }
            Op::Check { ok, .. } => self.value(*ok) == Value::TRUE,
            Op::If { cond, then, otherwise } => match self.value(*cond) {
                Value::TRUE => self.does_nothing(then),
                Value::FALSE => self.does_nothing(otherwise),
                _ => false,
            },
            _ => false,
        })
    }
}
