//! The shape of a pass: it copies the body through the builder, and changes what it has a rule for.
//!
//! A copy defines fresh values and labels, so copying a block twice unrolls it.

use rustc_hash::FxHashMap;

use super::Builder;
use crate::ir::{Block, Label, LoopHint, Op, Stmt, Temp, Value, Var};

/// What the old names stand for in the copy. A name that is not here stands for itself.
#[derive(Default)]
pub(crate) struct Renames {
    pub values: FxHashMap<Temp, Value>,
    pub vars: FxHashMap<Var, Var>,
    labels: FxHashMap<Label, Label>,
}

impl Builder {
    /// What an old value is in the copy. An expression that was last copied into a closed block is computed anew.
    pub(crate) fn renamed(&mut self, old: Value) -> Value {
        let new = old.temp().and_then(|temp| self.renames.values.get(&temp).copied()).unwrap_or(old);
        self.in_scope(new)
    }

    /// A value of the copy, computed anew if the block that defined it has been closed.
    pub(crate) fn in_scope(&mut self, value: Value) -> Value {
        if self.is_visible(value) {
            return self.under_assumptions(value);
        }
        let value = self.recompute(value, &mut FxHashMap::default(), Builder::is_visible).unwrap_or(value);
        self.under_assumptions(value)
    }

    /// [`Builder::renamed`] of each value.
    pub(crate) fn all_renamed(&mut self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.renamed(value)).collect()
    }

    /// From now on `old` stands for `new`, which takes its name.
    pub(crate) fn bind(&mut self, old: Temp, new: Value) {
        self.name(new, self.kernel.temps[old.id as usize]);
        self.renames.values.insert(old, new);
    }

    /// A fresh label for the copy of the statement that `old` names.
    pub(crate) fn relabel(&mut self, old: Label) -> Label {
        let new = self.kernel.new_label();
        self.renames.labels.insert(old, new);
        new
    }

    /// The copy of an operation without nested blocks, with fresh results, not yet appended.
    pub(crate) fn renamed_op(&mut self, old: &Op) -> Op {
        let mut op = old.clone();
        op.map_operands(|operand| self.renamed(operand));
        for result in op.results_mut() {
            let fresh = self.temp(result.ty);
            self.bind(*result, fresh.into());
            *result = fresh;
        }
        match &mut op {
            Op::Get(_, var) | Op::Set(var, _) => *var = self.renames.vars.get(var).copied().unwrap_or(*var),
            Op::Break(label) => *label = self.renames.labels.get(label).copied().unwrap_or(*label),
            _ => {}
        }
        op
    }
}

pub(crate) trait Rewrite: Sized {
    fn builder(&mut self) -> &mut Builder;

    /// Emits what one statement becomes.
    fn stmt(&mut self, stmt: &Stmt) {
        self.copy(stmt);
    }

    /// Emits what a sequence becomes.
    fn stmts(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            self.builder().at = stmt.at;
            self.stmt(stmt);
            if self.builder().has_left() {
                break;
            }
        }
    }

    /// The block that `build` emits.
    fn nested(&mut self, build: impl FnOnce(&mut Self)) -> Block {
        let (mark, at) = (self.builder().mark(), self.builder().at);
        build(self);
        self.builder().at = at;
        self.builder().close(mark)
    }

    /// Emits a new `If` without a second arm.
    fn when(&mut self, cond: Value, emit: impl FnOnce(&mut Self)) {
        let then = self.nested(emit);
        self.builder().push(Op::If { cond, then, otherwise: Vec::new() });
    }

    /// Emits a new `For`, whose body `emit` builds from the index.
    fn for_loop(&mut self, range: [Value; 3], hint: LoopHint, emit: impl FnOnce(&mut Self, Value)) {
        let op = self.built_loop(range, hint, emit);
        self.builder().push(op);
    }

    /// The loop that [`Rewrite::for_loop`] would emit.
    fn built_loop(
        &mut self,
        [start, end, step]: [Value; 3],
        hint: LoopHint,
        emit: impl FnOnce(&mut Self, Value),
    ) -> Op {
        let mut index = None;
        let body = self.nested(|pass| {
            let counter = *index.insert(pass.builder().index(start, end, step));
            emit(pass, counter.into());
        });
        let (b, index) = (self.builder(), index.expect("the body was built"));
        let label = b.kernel.new_label();
        Op::For { label, index, start, end, step, hint, body }
    }

    /// What a kernel's body becomes.
    fn run(&mut self, body: &[Stmt]) -> Block {
        self.builder().renames = Renames::default();
        self.nested(|pass| pass.stmts(body))
    }

    /// Emits the arm of an `If` that is taken when `cond` is `holds`.
    fn arm(&mut self, cond: Value, holds: Value, stmts: &[Stmt]) {
        self.builder().assume(cond, holds);
        self.stmts(stmts);
    }

    /// Emits the body of a `For` or `Par`, whose new `index` runs through `range`.
    fn iterations(&mut self, _index: Temp, _range: [Value; 3], stmts: &[Stmt]) {
        self.stmts(stmts);
    }

    /// The new index and body of a `For` or `Par`.
    fn indexed(&mut self, old: Temp, range: [Value; 3], stmts: &[Stmt]) -> (Temp, Block) {
        let mut index = old;
        let body = self.nested(|pass| {
            index = pass.builder().index(range[0], range[1], range[2]);
            pass.builder().bind(old, index.into());
            pass.iterations(index, range, stmts);
        });
        (index, body)
    }

    /// Emits a statement unchanged, but for folding; its nested blocks go through [`Rewrite::stmts`].
    fn copy(&mut self, stmt: &Stmt) {
        let b = self.builder();
        let op = match &stmt.op {
            Op::Let(temp, expr) => {
                let expr = expr.map(|operand| b.renamed(operand));
                let value = b.expr(expr);
                return b.bind(*temp, value);
            }
            Op::If { cond, then, otherwise } => match b.renamed(*cond) {
                Value::TRUE => return self.stmts(then),
                Value::FALSE => return self.stmts(otherwise),
                cond => Op::If {
                    cond,
                    then: self.nested(|pass| pass.arm(cond, Value::TRUE, then)),
                    otherwise: self.nested(|pass| pass.arm(cond, Value::FALSE, otherwise)),
                },
            },
            Op::Scope { label, body } => {
                Op::Scope { label: b.relabel(*label), body: self.nested(|pass| pass.stmts(body)) }
            }
            Op::Loop { label, body } => {
                Op::Loop { label: b.relabel(*label), body: self.nested(|pass| pass.stmts(body)) }
            }
            Op::For { label, index, start, end, step, hint, body } => {
                let [start, end, step] = [*start, *end, *step].map(|value| b.renamed(value));
                let label = b.relabel(*label);
                let (index, body) = self.indexed(*index, [start, end, step], body);
                Op::For { label, index, start, end, step, hint: *hint, body }
            }
            Op::Par { level, index, len, body } => {
                let len = b.renamed(*len);
                let (index, body) = self.indexed(*index, [Value::u64(0), len, Value::u64(1)], body);
                Op::Par { level: *level, index, len, body }
            }
            Op::Lanes { index: old, body } => {
                let index = b.temp(old.ty);
                b.bind(*old, index.into());
                Op::Lanes { index, body: self.nested(|pass| pass.stmts(body)) }
            }
            Op::Region { level, body } => {
                Op::Region { level: *level, body: self.nested(|pass| pass.stmts(body)) }
            }
            Op::Pick { to, index, values } => {
                let (index, values) = (b.renamed(*index), b.all_renamed(values));
                let picked = b.pick(values, index);
                return b.bind(*to, picked);
            }
            Op::Put { to, index, value, values } => {
                let (index, value, values) = (b.renamed(*index), b.renamed(*value), b.all_renamed(values));
                let changed = b.put(values, index, value);
                return to.iter().zip(changed).for_each(|(&old, new)| b.bind(old, new));
            }
            simple => b.renamed_op(simple),
        };
        self.builder().push(op);
    }
}

impl Rewrite for Builder {
    fn builder(&mut self) -> &mut Builder {
        self
    }
}
