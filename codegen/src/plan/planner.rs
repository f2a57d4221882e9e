//! Builds a [`Plan`] from a kernel's launch constants.

use rustc_hash::FxHashMap;

use super::Plan;
use crate::builder::Builder;
use crate::ir::{Binary, Expr, Param, Site, Temp, Unary, Value};

/// Methods that take a [`Builder`] take the kernel's values. The others take and give the plan's own.
#[derive(Default)]
pub(crate) struct Planner {
    pub plan: Plan,
    imported: FxHashMap<Temp, Value>,
    shared: FxHashMap<Expr, u32>,
    /// The kernel's parameter for each value of the plan that has one.
    params: FxHashMap<Value, Value>,
}

impl Planner {
    /// Refuses a launch for which all the conditions of `reached` hold, and `ok` does not.
    pub fn check(&mut self, b: &Builder, reached: &[Value], ok: Value, site: Site, details: [Value; 2]) {
        if ok != Value::TRUE && !reached.contains(&Value::FALSE) {
            let (reached, ok) = (self.all(b, reached), self.import(b, ok));
            let skipped = self.unless(reached, Value::TRUE);
            let check = (self.either(skipped, ok), site, details.map(|detail| self.import(b, detail)));
            self.plan.checks.push(check);
        }
    }

    pub fn len(&mut self, b: &Builder, len: Value) {
        let len = self.import(b, len);
        self.plan.lens.push(len);
    }

    /// Notes that the grid has `items`, of which a block takes `each`, in the launches for which the plan's `counts` holds.
    pub fn work(&mut self, b: &Builder, counts: Value, items: Value, each: u64) {
        if counts != Value::FALSE {
            let work = (counts, self.import(b, items), each);
            self.plan.work.extend(Some(work).filter(|work| !self.plan.work.contains(work)));
        }
    }

    /// Whether all of the kernel's `conditions` hold.
    pub fn all(&mut self, b: &Builder, conditions: &[Value]) -> Value {
        conditions.iter().fold(Value::TRUE, |all, &condition| match (all, self.import(b, condition)) {
            (Value::TRUE, only) => only,
            (all, next) => self.step(Expr::Binary(Binary::And, all, next)),
        })
    }

    /// `first || second`.
    pub fn either(&mut self, first: Value, second: Value) -> Value {
        match (first, second) {
            (Value::FALSE, only) => only,
            (Value::TRUE, _) | (_, Value::TRUE) => Value::TRUE,
            _ if first == second => first,
            _ => self.step(Expr::Binary(Binary::Or, first, second)),
        }
    }

    /// `!excluded && holds`.
    pub fn unless(&mut self, excluded: Value, holds: Value) -> Value {
        match (excluded, holds) {
            (Value::FALSE, _) => holds,
            _ if excluded == Value::TRUE || excluded == holds => Value::FALSE,
            (_, Value::TRUE) => self.step(Expr::Unary(Unary::Not, excluded)),
            _ => self.step(Expr::Select(excluded, Value::FALSE, holds)),
        }
    }

    /// The kernel's parameter that receives a value of the plan, or the value itself if it is a constant.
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

    /// Drops the planned parameters, whose versions have been thrown away.
    pub fn forget_params(&mut self) {
        self.params.clear();
        self.plan.params.clear();
        self.plan.shared_bytes = None;
    }

    /// Notes that some version needs this many bytes of shared memory.
    pub fn needs_shared(&mut self, bytes: Value) {
        self.plan.shared_bytes = Some(match self.plan.shared_bytes {
            Some(others) if others != bytes => self.step(Expr::Binary(Binary::Max, others, bytes)),
            _ => bytes,
        });
    }

    /// The plan's value for an expression of its other values.
    pub fn step(&mut self, step: Expr) -> Value {
        let id = *self.shared.entry(step).or_insert_with(|| {
            self.plan.steps.push(step);
            Plan::FIRST_STEP + self.plan.steps.len() as u32 - 1
        });
        Temp { id, ty: step.ty() }.into()
    }

    /// The plan's value for a launch constant of the kernel.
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
