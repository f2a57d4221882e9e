//! Finds, for each value, the guards under which all of its uses stand.
//!
//! A value that only ever reaches stores with the guard `%ok` may be anything when `%ok` is false. The
//! `registers` pass uses this to drop the select that would give a guarded load its zero:
//!
//! ```text
//! %x: u32 = load @row[%i] if %ok        `%x` and `%y` matter only if `%ok`
//! %y: u32 = add %x, 1
//! store %y to @out[%i] if %ok
//! ```
//!
//! # Soundness
//!
//! This is a backward dataflow analysis. A value's set of guards is the intersection over its uses. A store
//! contributes the conjuncts of its guard, a pure expression passes on the set of its own result, and every
//! other use contributes the empty set. One reverse pass is enough, since a value's uses all follow its
//! definition.

use rustc_hash::FxHashMap;

use crate::builder::Builder;
use crate::ir::{self, Op, Stmt, Temp, Value};

/// For each value that is used, conditions that are all true whenever the value can affect the kernel's
/// results.
pub(crate) struct UseGuards(FxHashMap<Temp, Vec<Value>>);

impl UseGuards {
    pub fn of(b: &Builder, body: &[Stmt]) -> UseGuards {
        let (mut guards, mut stmts) = (FxHashMap::<Temp, Vec<Value>>::default(), Vec::new());
        ir::walk(body, &mut |stmt| stmts.push(stmt));
        for Stmt { op, .. } in stmts.into_iter().rev() {
            let (conditions, guard) = match *op {
                Op::Let(to, _) if let Some(conditions) = guards.get(&to) => (conditions.clone(), Value::TRUE),
                Op::Let(..) => continue,
                Op::Store { guard, .. } => (b.conjuncts(guard), guard),
                _ => (Vec::new(), Value::TRUE),
            };
            op.operands(|operand| {
                if let Some(temp) = operand.temp() {
                    let known = guards.entry(temp).or_insert_with(|| conditions.clone());
                    known.retain(|condition| operand != guard && conditions.contains(condition));
                }
            });
        }
        UseGuards(guards)
    }

    /// Returns whether `value` has no effect when `guard` is false.
    pub fn is_only_under(&self, b: &Builder, value: Temp, guard: Value) -> bool {
        self.0.get(&value).is_none_or(|known| b.conjuncts(guard).iter().all(|part| known.contains(part)))
    }
}
