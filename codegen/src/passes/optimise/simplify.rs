//! The `simplify` pass: the general clean-up, which runs first and again after many other passes.
//!
//! Copying the body through the builder repeats constant folding and common-subexpression elimination. The
//! pass adds these rules, and ends with [dead code elimination](dead):
//!
//! - A variable's value is forwarded to later reads. A write of the value that it already holds is dropped.
//! - A scalar load of an input reuses an earlier one with the same address, type and guard.
//! - A scalar load whose guard is false becomes zero, and `select guard, loaded, 0` becomes `loaded`.
//! - A branch on a constant becomes the arm that is taken.
//! - A `For` is removed if the intervals of its bounds show that it never iterates. It becomes a scope if
//!   they show that it iterates exactly once.
//! - A `Break` at the very end of its scope is dropped, and a scope that nothing leaves becomes its body.
//!
//! ```text
//! // before                   // after
//! %a: u32 = load @xs[%i]      %a: u32 = load @xs[%i]
//! %b: u32 = load @xs[%i]      %1: u32 = mul %a, %a
//! %1: u32 = mul %a, %b
//! ```
//!
//! # Soundness
//!
//! A value is reused only while it is in scope, where its definition dominates the use. Only loads of inputs
//! are reused, since nothing writes an input: a launch borrows its operands, so an input cannot also be an
//! output. A variable's value is forgotten after any nested block that assigns it, and also before a loop
//! that does.

use rustc_hash::{FxHashMap, FxHashSet};

use super::dead;
use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Block, Expr, Label, Op, Place, Role, Space, Stmt, Temp, Type, Value, Var};
use crate::passes::Context;

pub(in crate::passes) fn run(b: &mut Builder, body: &[Stmt]) -> Block {
    let body = Simplify::new(b).run(body);
    dead::remove(&b.kernel, body)
}

/// Runs `simplify` as the first pass. This run also updates the lengths in the kernel's tables to new values,
/// and gives the lengths of outputs and scratch memory to the plan, before dead code elimination removes
/// their computation.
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
    /// The value of each variable at the current point, where it is known.
    held: FxHashMap<Var, Value>,
    /// The result of each earlier load of an input, by its address, type and guard.
    loaded: FxHashMap<(Place, Type, Value), Value>,
    /// The guard of each load. A load returns zero if its guard is false, so `select guard, loaded, 0` is
    /// redundant.
    guards: FxHashMap<Value, Value>,
}

impl<'a> Simplify<'a> {
    fn new(b: &'a mut Builder) -> Self {
        Simplify { b, held: FxHashMap::default(), loaded: FxHashMap::default(), guards: FxHashMap::default() }
    }

    /// Forgets the values of the variables that are assigned inside `op`.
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

    /// Emits the body of a scope, and keeps the scope itself only if some `Break` still needs it.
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

/// Removes each `Break` to `label` in tail position of `block`. If the block ends in a loop or scope, the
/// `Break`s inside that are retargeted to it, which is equivalent.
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
        // The other arm must start from the same state as this one did.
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
                // A loop that runs exactly once becomes a scope.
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
