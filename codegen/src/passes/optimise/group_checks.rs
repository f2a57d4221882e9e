//! The `group_checks` pass: merges neighbouring checks into one branch, and removes the guards that the
//! branch makes redundant.
//!
//! In a kernel with no barrier or collective, a thread that fails a check reports it and exits. All later
//! code may then rely on the check, which costs only a comparison. Checks move ahead of the loads that they
//! do not depend on, so that no branch separates those loads:
//!
//! ```text
//! // before                          // after
//! check %a else site0(%len, %i)      '1: scope {
//! %x: u32 = load @xs[%i] if %a         %1: bool = and %a, %b
//! check %b else site1(%len, %j)        %2: bool = not %1
//! %y: u32 = load @xs[%j] if %b         if %2 {
//!                                        check %a else site0(%len, %i)
//!                                        check %b else site1(%len, %j)
//!                                        break '1
//!                                      }
//!                                      %x: u32 = load @xs[%i]
//!                                      %y: u32 = load @xs[%j]
//!                                    }
//! ```
//!
//! In any other kernel a thread must run on, since others will wait for it. There the checks move down past
//! the loads, which keep their guards, into the else arm of one branch. The stores that follow are duplicated
//! into both arms, and lose their guards in the arm where all checks passed.
//!
//! # Soundness
//!
//! A check moves only past pure operations and plain loads, and checks keep their order, so a thread reports
//! the same first failure as before. A thread exits only after recording a fault, when the launch's results
//! are not valid anyway.

use std::slice;

use rustc_hash::FxHashSet;

use crate::analysis::passed::PassedChecks;
use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Block, Label, Op, Stmt, Value};
use crate::passes::Context;

/// The most checks in one group. The details of each stay in registers until the branch.
const MOST_GROUPED: usize = 32;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    if !ir::any(&body, &|op| matches!(op, Op::Check { .. })) {
        return body;
    }
    let exit = (!ir::any(&body, &|op| op.effects().team.is_some())).then(|| cx.b.kernel.new_label());
    let body = GroupChecks { b: &mut cx.b, exit, passed: PassedChecks::default() }.run(&body);
    match (exit, body.first()) {
        (Some(label), Some(&Stmt { at, .. })) => vec![Stmt { op: Op::Scope { label, body }, at }],
        _ => body,
    }
}

struct GroupChecks<'a> {
    b: &'a mut Builder,
    /// The label of the scope round the whole kernel, if a thread may exit by leaving it.
    exit: Option<Label>,
    passed: PassedChecks,
}

/// Returns the condition of `stmt` if it is a check.
fn condition(stmt: &Stmt) -> Option<Value> {
    if let Op::Check { ok, .. } = stmt.op { Some(ok) } else { None }
}

fn split_while(stmts: &[Stmt], mut accepts: impl FnMut(&Op) -> bool) -> (&[Stmt], &[Stmt]) {
    stmts.split_at(stmts.iter().take_while(|stmt| accepts(&stmt.op)).count())
}

/// Splits a *group* off the front of `stmts`: the longest prefix of checks, pure operations and plain reads.
/// Returns the group and the rest.
fn split_group(stmts: &[Stmt]) -> (&[Stmt], &[Stmt]) {
    let mut seen = 0;
    split_while(stmts, |op| {
        seen += usize::from(matches!(op, Op::Check { .. }));
        seen <= MOST_GROUPED && (matches!(op, Op::Check { .. }) || op.effects().only_reads())
    })
}

impl GroupChecks<'_> {
    /// Returns the new condition of each of `checks`, and emits their conjunction.
    fn conditions(&mut self, checks: &[Stmt]) -> (Vec<Value>, Value) {
        self.b.at = checks[0].at;
        let each: Vec<Value> = checks.iter().filter_map(condition).map(|ok| self.b.renamed(ok)).collect();
        let all = each.iter().fold(Value::TRUE, |all, &ok| self.b.and(all, ok));
        (each, all)
    }

    /// Emits a group in a kernel whose threads may exit.
    ///
    /// A check may depend on a load in the group, so the group is emitted in rounds. Each round has one
    /// branch for the checks whose operands are ready, followed by the reads up to the next remaining check.
    fn emit_with_exit(&mut self, group: &[Stmt], exit: Label) {
        let mut rest: Vec<&Stmt> = group.iter().collect();
        while !rest.is_empty() {
            let (mut late, mut checks, mut later) = (FxHashSet::default(), Block::new(), Vec::new());
            let last_check = rest.iter().rposition(|stmt| condition(stmt).is_some()).unwrap_or(0);
            let mut blocked = false;
            for (position, &stmt) in rest.iter().enumerate() {
                let mut waits = blocked || position > last_check;
                stmt.op.operands(|operand| waits |= late.contains(&operand));
                match condition(stmt) {
                    Some(_) if !waits => checks.push(stmt.clone()),
                    None if !waits && stmt.op.effects().is_pure() => self.copy_unguarded(stmt),
                    check => {
                        blocked |= check.is_some();
                        late.extend(stmt.op.results().iter().map(|&temp| Value::from(temp)));
                        later.push(stmt);
                    }
                }
            }
            if !checks.is_empty() {
                let (each, all) = self.conditions(&checks);
                let failed = self.b.not(all);
                if failed != Value::FALSE {
                    self.b.when(failed, |b| {
                        b.stmts(&checks);
                        b.push(Op::Break(exit));
                    });
                }
                each.into_iter().for_each(|ok| self.passed.note(self.b, ok));
            }
            let reads = later.iter().take_while(|stmt| condition(stmt).is_none()).count();
            later.drain(..reads).for_each(|stmt| self.copy_unguarded(stmt));
            rest = later;
        }
    }

    /// Emits a group in a kernel whose threads must run on. Returns how many statements from the start of
    /// `rest` it emitted too, by duplicating them into the branch.
    fn emit_without_exit(&mut self, group: &[Stmt], rest: &[Stmt]) -> usize {
        let mut checks: Block = Vec::new();
        for stmt in group {
            match condition(stmt) {
                // A repeated check can go: whenever it fails, the earlier one has already claimed the fault
                // record.
                ok @ Some(_) if checks.iter().any(|earlier| condition(earlier) == ok) => {}
                Some(_) => checks.push(stmt.clone()),
                None => self.b.stmts(slice::from_ref(stmt)),
            }
        }
        if checks.len() == 1 {
            self.b.stmts(&checks);
            return 0;
        }
        // These statements define only pure values, which later code can recompute after the branch.
        let (writes, _) = split_while(rest, |op| {
            matches!(op, Op::Let(..) | Op::Store { .. } | Op::Atomic { old: None, .. })
        });
        let (each, cond) = self.conditions(&checks);
        let then = self.b.nested(|b| {
            each.iter().for_each(|&ok| b.assume(ok, Value::TRUE));
            b.stmts(writes);
        });
        // This arm is built last, so that later statements recompute its values, which do not assume that the
        // checks passed.
        let otherwise = self.b.nested(|b| {
            b.stmts(&checks);
            b.stmts(writes);
        });
        self.b.push(Op::If { cond, then, otherwise });
        writes.len()
    }

    /// Copies one statement, without the parts of its guard that passed checks make redundant.
    fn copy_unguarded(&mut self, stmt: &Stmt) {
        self.b.at = stmt.at;
        if stmt.op.effects().accesses.is_empty() {
            return self.copy(stmt);
        }
        let mut op = self.b.renamed_op(&stmt.op);
        self.passed.unguard(self.b, &mut op);
        self.b.push(op);
    }
}

impl Rewrite for GroupChecks<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        self.copy_unguarded(stmt);
    }

    fn nested(&mut self, build: impl FnOnce(&mut Self)) -> Block {
        let (mark, at, passed) = (self.b.mark(), self.b.at, self.passed.count());
        build(self);
        self.passed.forget_since(passed);
        self.b.at = at;
        self.b.close(mark)
    }

    fn stmts(&mut self, mut stmts: &[Stmt]) {
        while let Some(stmt) = stmts.first().filter(|_| !self.b.has_left()) {
            let (group, rest) =
                if condition(stmt).is_some() { split_group(stmts) } else { stmts.split_at(1) };
            stmts = match self.exit {
                _ if condition(stmt).is_none() => {
                    self.copy_unguarded(stmt);
                    rest
                }
                Some(exit) => {
                    self.emit_with_exit(group, exit);
                    rest
                }
                None => &rest[self.emit_without_exit(group, rest)..],
            };
        }
    }
}
