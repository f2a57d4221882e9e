//! Folds and shares expressions again, forwards variables, and drops structure that does nothing.

use rustc_hash::{FxHashMap, FxHashSet};

use super::dead;
use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Block, Expr, Label, Op, Place, Role, Space, Stmt, Temp, Type, Value, Var};
use crate::passes::Context;

pub(in crate::passes) fn run(b: &mut Builder, body: &[Stmt]) -> Block {
    let body = Simplify::new(b).run(body);
    dead::remove(&b.kernel, body)
}

/// The first run, which also hands the lengths of outputs and scratch to the plan while they are still computed.
pub(in crate::passes) fn first(cx: &mut Context, body: Block) -> Block {
    let Context { b, planner, .. } = cx;
    let mut pass = Simplify::new(b);
    let body = pass.nested(|pass| {
        pass.stmts(&body);
        for at in 0..pass.b.kernel.lens.len() {
            let len = pass.b.renamed(pass.b.kernel.lens[at].1);
            pass.b.kernel.lens[at].1 = len;
            planner.len(pass.b, len);
        }
        for at in 0..pass.b.kernel.buffers.len() {
            let mut space = pass.b.kernel.buffers[at].space.clone();
            if let Space::Group { launch_len: Some(len), .. } = &mut space {
                *len = pass.b.renamed(*len);
                pass.b.kernel.buffers[at].space = space;
            }
        }
    });
    dead::remove(&b.kernel, body)
}

struct Simplify<'a> {
    b: &'a mut Builder,
    /// What each variable holds here, where that is known.
    held: FxHashMap<Var, Value>,
    /// Reads of memory that never changes.
    loaded: FxHashMap<(Place, Type, Value), Value>,
    /// The guard of each load, which gives zero unless it holds.
    guards: FxHashMap<Value, Value>,
}

impl<'a> Simplify<'a> {
    fn new(b: &'a mut Builder) -> Self {
        Simplify { b, held: FxHashMap::default(), loaded: FxHashMap::default(), guards: FxHashMap::default() }
    }

    fn forget(&mut self, op: &Op) {
        for block in op.blocks() {
            ir::walk(block, &mut |stmt| stmt.op.assigned().for_each(|var| _ = self.held.remove(&var)));
        }
    }

    fn held(&self, var: Var) -> Option<Value> {
        self.held.get(&var).copied().filter(|&value| self.b.is_visible(value))
    }

    fn load(&mut self, stmt: &Stmt, to: Temp, from: Place, guard: Value) {
        let (from, guard) = (Place { index: self.b.renamed(from.index), ..from }, self.b.renamed(guard));
        let earlier = self.loaded.get(&(from, to.ty, guard)).copied().filter(|&x| self.b.is_visible(x));
        if let Some(value) = if guard == Value::FALSE { Some(Value::int(to.ty, 0)) } else { earlier } {
            return self.b.bind(to, value);
        }
        self.copy(stmt);
        let value = self.b.renamed(to.into());
        self.guards.insert(value, guard);
        if matches!(self.b.kernel.buffer(from.buffer).space, Space::Global(Role::Input(_))) {
            self.loaded.insert((from, to.ty, guard), value);
        }
    }

    fn scope(&mut self, old: Label, stmts: &[Stmt]) {
        let (label, mark) = (self.b.relabel(old), self.b.mark());
        self.stmts(stmts);
        let leaves = |body: &[Stmt]| ir::any(body, &|op| matches!(op, Op::Break(target) if *target == label));
        if leaves(self.b.since(mark)) {
            let mut body = self.b.close(mark);
            fall_through(&mut body, label);
            if leaves(&body) {
                self.b.push(Op::Scope { label, body })
            } else {
                self.b.splice(body, Value::TRUE)
            }
        }
    }
}

/// Removes each `Break` of `label` that is the last thing which `block` does, or turns it into one of a last loop.
fn fall_through(block: &mut Block, label: Label) {
    block.pop_if(|stmt| matches!(stmt.op, Op::Break(target) if target == label));
    let Some(last) = block.last_mut() else { return };
    match &mut last.op {
        Op::If { then, otherwise, .. } => {
            [then, otherwise].into_iter().for_each(|arm| fall_through(arm, label))
        }
        Op::Loop { label: inner, body }
        | Op::For { label: inner, body, .. }
        | Op::Scope { label: inner, body } => {
            ir::walk_mut(body, &mut |stmt| match &mut stmt.op {
                Op::Break(target) if *target == label => *target = *inner,
                _ => {}
            });
        }
        _ => {}
    }
}

impl Rewrite for Simplify<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn arm(&mut self, cond: Value, holds: Value, stmts: &[Stmt]) {
        let mut assigned = FxHashSet::default();
        ir::walk(stmts, &mut |stmt| assigned.extend(stmt.op.assigned()));
        let before: Vec<_> = assigned.into_iter().map(|var| (var, self.held.get(&var).copied())).collect();
        self.b.assume(cond, holds);
        self.stmts(stmts);
        for (var, value) in before {
            self.held.remove(&var);
            self.held.extend(value.map(|value| (var, value)));
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::Get(to, var) => match self.held(var) {
                Some(value) => self.b.bind(to, value),
                None => {
                    self.copy(stmt);
                    self.held.insert(var, self.b.renamed(to.into()));
                }
            },
            Op::Set(var, value) => {
                let value = self.b.renamed(value);
                if self.held.insert(var, value) != Some(value) {
                    self.b.push(Op::Set(var, value));
                }
            }
            Op::Load { ref to, from, guard } if to.len() == 1 => self.load(stmt, to[0], from, guard),
            Op::Let(to, Expr::Select(cond, value, zero)) if zero.known() == Some(0) => {
                let (cond, value) = (self.b.renamed(cond), self.b.renamed(value));
                if self.guards.get(&value) == Some(&cond) { self.b.bind(to, value) } else { self.copy(stmt) }
            }
            Op::If { cond, .. } if self.b.renamed(cond).known().is_some() => self.copy(stmt),
            Op::If { .. } | Op::Region { .. } | Op::Lanes { .. } => {
                self.copy(stmt);
                self.forget(&stmt.op);
            }
            Op::Scope { label, ref body } => {
                self.scope(label, body);
                self.forget(&stmt.op);
            }
            Op::For { label, index, start, end, step, ref body, .. } => {
                let [start, end, step] = [start, end, step].map(|value| self.b.renamed(value));
                let (first, limit) = (self.b.bounds(start), self.b.bounds(end));
                if first.low >= limit.high {
                    return;
                }
                if first.high < limit.low && first.low + self.b.bounds(step).low >= limit.high {
                    self.b.bind(index, start);
                    self.scope(label, body);
                } else {
                    self.forget(&stmt.op);
                    self.copy(stmt);
                }
                self.forget(&stmt.op);
            }
            _ => {
                self.forget(&stmt.op);
                self.copy(stmt);
                self.forget(&stmt.op);
            }
        }
    }
}
