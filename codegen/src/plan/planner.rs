//! Builds a [`Plan`] from a kernel's launch constants.

use rustc_hash::FxHashMap;

use super::Plan;
use crate::builder::Builder;
use crate::ir::{Binary, Expr, Param, Site, Temp, Unary, Value};

/// Builds a plan, and shares equal steps.
///
/// The kernel and the plan number their values separately. [`Planner::import`] translates a launch constant
/// of the kernel into a value of the plan, and [`Planner::param`] passes a value of the plan back to the
/// kernel.
#[derive(Default)]
pub(crate) struct Planner {
    pub plan: Plan,
    /// The plan's value for each launch constant that has been imported.
    imported: FxHashMap<Temp, Value>,
    /// The id of each step, by its expression.
    shared: FxHashMap<Expr, u32>,
    /// The planned parameter that receives each value of the plan, where there is one.
    params: FxHashMap<Value, Value>,
}

impl Planner {
    /// Adds a check that refuses the launch if all of `reached` hold and `ok` does not. The arguments are
    /// values of the kernel.
    pub fn check(&mut self, b: &Builder, reached: &[Value], ok: Value, site: Site, details: [Value; 2]) {
        if ok != Value::TRUE && !reached.contains(&Value::FALSE) {
            let (reached, ok) = (self.all(b, reached), self.import(b, ok));
            let skipped = self.unless(reached, Value::TRUE);
            let check = (self.either(skipped, ok), site, details.map(|detail| self.import(b, detail)));
            self.plan.checks.push(check);
        }
    }

    /// Adds the length of the next output or scratch buffer, given as a value of the kernel.
    pub fn len(&mut self, b: &Builder, len: Value) {
        let len = self.import(b, len);
        self.plan.lens.push(len);
    }

    /// Adds a grid-level statement with `items` items, of which a block takes `each`. It counts only in
    /// launches for which `counts` holds. `counts` is a value of the plan, and `items` a value of the kernel.
    pub fn work(&mut self, b: &Builder, counts: Value, items: Value, each: u64) {
        if counts != Value::FALSE {
            let work = (counts, self.import(b, items), each);
            self.plan.work.extend(Some(work).filter(|work| !self.plan.work.contains(work)));
        }
    }

    /// Imports conditions of the kernel, and returns their conjunction as a value of the plan.
    pub fn all(&mut self, b: &Builder, conditions: &[Value]) -> Value {
        conditions.iter().fold(Value::TRUE, |all, &condition| match (all, self.import(b, condition)) {
            (Value::TRUE, only) => only,
            (all, next) => self.step(Expr::Binary(Binary::And, all, next)),
        })
    }

    /// Returns `first || second`, on values of the plan.
    pub fn either(&mut self, first: Value, second: Value) -> Value {
        match (first, second) {
            (Value::FALSE, only) => only,
            (Value::TRUE, _) | (_, Value::TRUE) => Value::TRUE,
            _ if first == second => first,
            _ => self.step(Expr::Binary(Binary::Or, first, second)),
        }
    }

    /// Returns `!excluded && holds`, on values of the plan.
    pub fn unless(&mut self, excluded: Value, holds: Value) -> Value {
        match (excluded, holds) {
            (Value::FALSE, _) => holds,
            _ if excluded == Value::TRUE || excluded == holds => Value::FALSE,
            (_, Value::TRUE) => self.step(Expr::Unary(Unary::Not, excluded)),
            _ => self.step(Expr::Select(excluded, Value::FALSE, holds)),
        }
    }

    /// Returns a value of the kernel that equals the plan's `value`: a planned parameter, which is added if
    /// need be, or the constant itself.
    pub fn param(&mut self, b: &mut Builder, value: Value, name: Option<&'static str>) -> Value {
        if value.known().is_some() {
            return value;
        }
        *self.params.entry(value).or_insert_with(|| {
            let temp = b.temp(value.ty());
            b.name(temp.into(), name.or(Some("planned")));
            self.plan.params.push((b.kernel.params.len(), value));
            b.param(Param::Planned(temp));
            temp.into()
        })
    }

    /// Drops the planned parameters and the size of shared memory, after the versions that used them were
    /// discarded.
    pub fn forget_params(&mut self) {
        self.params.clear();
        self.plan.params.clear();
        self.plan.shared_bytes = None;
    }

    /// Raises the launch's shared memory to at least `bytes`, a value of the plan.
    pub fn needs_shared(&mut self, bytes: Value) {
        self.plan.shared_bytes = Some(match self.plan.shared_bytes {
            Some(others) if others != bytes => self.step(Expr::Binary(Binary::Max, others, bytes)),
            _ => bytes,
        });
    }

    /// Adds a step on values of the plan, unless an equal step exists, and returns its result.
    pub fn step(&mut self, step: Expr) -> Value {
        let id = *self.shared.entry(step).or_insert_with(|| {
            self.plan.steps.push(step);
            Plan::FIRST_STEP + self.plan.steps.len() as u32 - 1
        });
        Temp { id, ty: step.ty() }.into()
    }

    /// Translates a launch constant of the kernel into a value of the plan, and adds the steps that compute
    /// it.
    pub fn import(&mut self, b: &Builder, value: Value) -> Value {
        let Value::Temp(temp) = value else { return value };
        if let Some(&known) = self.imported.get(&temp) {
            return known;
        }
        let imported = match b.def(value) {
            Some(def) => {
                let step = def.map(|operand| self.import(b, operand));
                self.step(step)
            }
            None => {
                let position = b.kernel.params.iter().position(|param| param.temp() == Some(temp));
                let id = position.expect("a launch constant is a parameter or an expression of them") as u32;
                Temp { id, ty: temp.ty }.into()
            }
        };
        self.imported.insert(temp, imported);
        imported
    }
}
