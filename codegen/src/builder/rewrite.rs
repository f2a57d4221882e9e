//! The framework for passes. A pass implements [`Rewrite`], which copies the body through the builder, and
//! overrides [`Rewrite::stmt`] for the statements that it changes.
//!
//! Comments call the values of the input *old*, and the values of the copy *new*. [`Builder::renamed`] maps
//! an old value to its new one, and [`Builder::bind`] sets that mapping. Every copy defines fresh values and
//! labels, so a pass can copy one block several times, for example to unroll a loop.

use rustc_hash::FxHashMap;

use super::Builder;
use crate::ir::{Block, Label, LoopHint, Op, Stmt, Temp, Value, Var};

/// The mapping from old values, variables and labels to new ones. A name that is absent maps to itself.
#[derive(Default)]
pub(crate) struct Renames {
    pub values: FxHashMap<Temp, Value>,
    pub vars: FxHashMap<Var, Var>,
    labels: FxHashMap<Label, Label>,
}

impl Builder {
    /// Returns the new value for an old one. If the new value's block has been closed, its expression is
    /// emitted again.
    pub(crate) fn renamed(&mut self, old: Value) -> Value {
        let new = old.temp().and_then(|temp| self.renames.values.get(&temp).copied()).unwrap_or(old);
        self.in_scope(new)
    }

    /// Returns a value in scope that equals `value`, by emitting its expression again if its block has been
    /// closed.
    pub(crate) fn in_scope(&mut self, value: Value) -> Value {
        if self.is_visible(value) {
            return self.under_assumptions(value);
        }
        let value = self.recompute(value, &mut FxHashMap::default(), Builder::is_visible).unwrap_or(value);
        self.under_assumptions(value)
    }

    /// Returns the new value for each old one.
    pub(crate) fn all_renamed(&mut self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.renamed(value)).collect()
    }

    /// Maps the old value `old` to `new` from here on, and passes its name on to `new`.
    pub(crate) fn bind(&mut self, old: Temp, new: Value) {
        self.name(new, self.kernel.temps[old.id as usize]);
        self.renames.values.insert(old, new);
    }

    /// Creates the new label for `old`, to which copied `Break`s will jump.
    pub(crate) fn relabel(&mut self, old: Label) -> Label {
        let new = self.kernel.new_label();
        self.renames.labels.insert(old, new);
        new
    }

    /// Returns the copy of an operation that has no nested block, with new operands and fresh results. The
    /// caller may edit the copy, and must then [`push`](Builder::push) it.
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

/// A pass that copies a body through the builder. The default methods copy everything unchanged.
pub(crate) trait Rewrite: Sized {
    fn builder(&mut self) -> &mut Builder;

    /// Emits the replacement of one old statement. Most passes override only this method.
    fn stmt(&mut self, stmt: &Stmt) {
        self.copy(stmt);
    }

    /// Emits the replacement of a sequence of old statements, up to the first `Break`.
    fn stmts(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            self.builder().at = stmt.at;
            self.stmt(stmt);
            if self.builder().has_left() {
                break;
            }
        }
    }

    /// Returns the statements that `build` emits, as a closed block.
    fn nested(&mut self, build: impl FnOnce(&mut Self)) -> Block {
        let (mark, at) = (self.builder().mark(), self.builder().at);
        build(self);
        self.builder().at = at;
        self.builder().close(mark)
    }

    /// Emits an `If` without an else arm, whose body `emit` builds.
    fn when(&mut self, cond: Value, emit: impl FnOnce(&mut Self)) {
        let then = self.nested(emit);
        self.builder().push(Op::If { cond, then, otherwise: Vec::new() });
    }

    /// Emits a new `For`, whose body `emit` builds from the index.
    fn for_loop(&mut self, range: [Value; 3], hint: LoopHint, emit: impl FnOnce(&mut Self, Value)) {
        let op = self.built_loop(range, hint, emit);
        self.builder().push(op);
    }

    /// Builds a `For` as [`Rewrite::for_loop`] does, but returns it instead of emitting it.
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

    /// Runs the pass on a kernel's body, and returns the new body.
    fn run(&mut self, body: &[Stmt]) -> Block {
        self.builder().renames = Renames::default();
        self.nested(|pass| pass.stmts(body))
    }

    /// Emits one arm of an `If`, in which the new condition `cond` is assumed to equal `holds`.
    fn arm(&mut self, cond: Value, holds: Value, stmts: &[Stmt]) {
        self.builder().assume(cond, holds);
        self.stmts(stmts);
    }

    /// Emits the body of a `For` or `Par`. The new index runs through the range `[start, end, step]`.
    fn iterations(&mut self, _index: Temp, _range: [Value; 3], stmts: &[Stmt]) {
        self.stmts(stmts);
    }

    /// Copies the body of a `For` or `Par` with the old index `old`, and returns the new index and body.
    fn indexed(&mut self, old: Temp, range: [Value; 3], stmts: &[Stmt]) -> (Temp, Block) {
        let mut index = old;
        let body = self.nested(|pass| {
            index = pass.builder().index(range[0], range[1], range[2]);
            pass.builder().bind(old, index.into());
            pass.iterations(index, range, stmts);
        });
        (index, body)
    }

    /// Emits a copy of a statement, changed only by folding. The statements of its nested blocks go through
    /// the pass.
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
