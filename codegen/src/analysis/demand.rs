//! Finds the conditions under which a value matters: one that is only ever stored under a guard may be anything where
//! that guard is false.

use rustc_hash::FxHashMap;

use crate::builder::Builder;
use crate::ir::{self, Op, Stmt, Temp, Value};

/// For each value that is used, conditions that all hold wherever it has an effect.
pub(crate) struct Demand(FxHashMap<Temp, Vec<Value>>);

impl Demand {
    pub fn of(b: &Builder, body: &[Stmt]) -> Demand {
        let (mut demand, mut stmts) = (FxHashMap::<Temp, Vec<Value>>::default(), Vec::new());
        ir::walk(body, &mut |stmt| stmts.push(stmt));
        for Stmt { op, .. } in stmts.into_iter().rev() {
            let (conditions, guard) = match *op {
                Op::Let(to, _) if let Some(conditions) = demand.get(&to) => (conditions.clone(), Value::TRUE),
                Op::Let(..) => continue,
                Op::Store { guard, .. } => (b.conjuncts(guard), guard),
                _ => (Vec::new(), Value::TRUE),
            };
            op.operands(|operand| {
                if let Some(temp) = operand.temp() {
                    let known = demand.entry(temp).or_insert_with(|| conditions.clone());
                    known.retain(|condition| operand != guard && conditions.contains(condition));
                }
            });
        }
        Demand(demand)
    }

    /// Whether `value` has no effect unless `guard` holds.
    pub fn is_only_under(&self, b: &Builder, value: Temp, guard: Value) -> bool {
        self.0.get(&value).is_none_or(|known| b.conjuncts(guard).iter().all(|part| known.contains(part)))
    }
}
