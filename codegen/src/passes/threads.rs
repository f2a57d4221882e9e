//! Evaluates a value for each thread of a block, where it depends on nothing but the thread.
//!
//! Knowing who touches which element settles registers, padding and barriers without any algebra.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::build::Builder;
use crate::ir::{Expr, Op, Scalar, Stmt, Temp, Value};

/// The bits of a value in each thread.
pub(super) type PerThread = Rc<[u64]>;

/// Which threads may be executing.
pub(super) type Active = Rc<[bool]>;

pub(super) struct Threads {
    count: u64,
    /// Whether anything unknown counts as zero, which suits an estimate.
    guess: bool,
    known: FxHashMap<Temp, Option<PerThread>>,
}

impl Threads {
    pub fn exact(count: u32) -> Threads {
        Threads { count: count.into(), guess: false, known: FxHashMap::default() }
    }

    pub fn guessing(count: u32) -> Threads {
        Threads { guess: true, ..Threads::exact(count) }
    }

    pub fn everyone(&self) -> Active {
        (0..self.count).map(|_| true).collect()
    }

    /// From now on a condition holds in every thread.
    pub fn assume(&mut self, cond: Value) {
        self.known.extend(cond.temp().map(|temp| (temp, Some((0..self.count).map(|_| 1).collect()))));
    }

    pub fn values(&mut self, b: &Builder, value: Value) -> Option<PerThread> {
        let temp = match value {
            Value::Const(constant) => return Some((0..self.count).map(|_| constant.bits()).collect()),
            Value::Temp(temp) => temp,
        };
        if let Some(known) = self.known.get(&temp) {
            return known.clone();
        }
        let values = match b.def(value) {
            Some(Expr::ThreadIndex) => Some((0..self.count).collect()),
            Some(def) if def.is_exact() => self.eval(b, def),
            _ => self.guess.then(|| (0..self.count).map(|_| 0).collect()),
        };
        self.known.insert(temp, values.clone());
        values
    }

    fn eval(&mut self, b: &Builder, def: Expr) -> Option<PerThread> {
        let operands: Vec<_> =
            def.operands().map(|x| Some((x, self.values(b, x)?))).collect::<Option<_>>()?;
        let in_thread = |thread: usize| {
            let bits =
                |x: Value| operands.iter().find(|found| found.0 == x).map_or(0, |found| found.1[thread]);
            def.eval(|x| Scalar::new(x.ty(), bits(x))).map(Scalar::bits)
        };
        (0..self.count as usize).map(in_thread).collect()
    }

    /// Those of `active` for which `cond` may be `holds`.
    pub fn narrowed(&mut self, b: &Builder, active: &Active, cond: Value, holds: bool) -> Active {
        let parts = if holds { b.conjuncts(cond) } else { vec![cond] };
        parts.into_iter().filter_map(|part| self.values(b, part)).fold(active.clone(), |active, values| {
            active.iter().zip(values.iter()).map(|(&was, &value)| was && (value != 0) == holds).collect()
        })
    }

    /// Calls `visit` on each statement that has no nested block, with the threads that may execute it.
    pub fn walk(
        &mut self,
        b: &Builder,
        block: &[Stmt],
        active: &Active,
        visit: &mut impl FnMut(&mut Self, &Stmt, &Active),
    ) {
        for stmt in block {
            match &stmt.op {
                Op::If { cond, then, otherwise } => {
                    for (arm, holds) in [(then, true), (otherwise, false)] {
                        let inside = self.narrowed(b, active, *cond, holds);
                        self.walk(b, arm, &inside, visit);
                    }
                }
                op if op.is_structured() => op.blocks().for_each(|inner| self.walk(b, inner, active, visit)),
                op => {
                    let guard = op.access().map_or(Value::TRUE, |(_, guard)| guard);
                    let inside = self.narrowed(b, active, guard, true);
                    visit(self, stmt, &inside);
                }
            }
        }
    }
}
