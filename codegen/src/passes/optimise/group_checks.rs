//! Makes neighbouring checks one branch, behind which the accesses that they guard need no guard.
//!
//! In a kernel whose threads never meet at a barrier or a collective, a thread that fails a check reports it and ends. So
//! all later code may rely on the check, and a check costs a comparison. Checks move ahead of the loads that they do not
//! depend on, so that no branch stands between those loads.
//!
//! ```text
//! check %a; %x = load .. if %a        if !(%a && %b) { check %a; check %b; leave the kernel }
//! check %b; %y = load .. if %b        %x = load ..; %y = load ..
//! ```
//!
//! In any other kernel a thread must go on. There the checks move past the loads, and the stores that follow are copied
//! into both arms of the branch.
//!
//! A check moves only past what has no effect, and checks keep their order, so a thread reports what it did before.

use std::slice;

use rustc_hash::FxHashSet;

use crate::analysis::passed::Passed;
use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Block, Label, Op, Stmt, Value};
use crate::passes::Context;

/// What each check would report stays in registers until the branch.
const MOST_GROUPED: usize = 32;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    if !ir::any(&body, &|op| matches!(op, Op::Check { .. })) {
        return body;
    }
    let exit = (!ir::any(&body, &|op| op.effects().team.is_some())).then(|| cx.b.kernel.new_label());
    let body = GroupChecks { b: &mut cx.b, exit, passed: Passed::default() }.run(&body);
    match (exit, body.first()) {
        (Some(label), Some(&Stmt { at, .. })) => vec![Stmt { op: Op::Scope { label, body }, at }],
        _ => body,
    }
}

struct GroupChecks<'a> {
    b: &'a mut Builder,
    /// The scope around the whole kernel, if a thread may leave that.
    exit: Option<Label>,
    passed: Passed,
}

fn condition(stmt: &Stmt) -> Option<Value> {
    if let Op::Check { ok, .. } = stmt.op { Some(ok) } else { None }
}

fn split_while(stmts: &[Stmt], mut admits: impl FnMut(&Op) -> bool) -> (&[Stmt], &[Stmt]) {
    stmts.split_at(stmts.iter().take_while(|stmt| admits(&stmt.op)).count())
}

/// The checks that start `stmts` with what has no effect between them, and the statements after those.
fn head(stmts: &[Stmt]) -> (&[Stmt], &[Stmt]) {
    let mut seen = 0;
    split_while(stmts, |op| {
        seen += usize::from(matches!(op, Op::Check { .. }));
        seen <= MOST_GROUPED && (matches!(op, Op::Check { .. }) || op.effects().only_reads())
    })
}

impl GroupChecks<'_> {
    /// The new conditions of `checks`, and whether all hold.
    fn conditions(&mut self, checks: &[Stmt]) -> (Vec<Value>, Value) {
        self.b.at = checks[0].at;
        let each: Vec<Value> = checks.iter().filter_map(condition).map(|ok| self.b.renamed(ok)).collect();
        let all = each.iter().fold(Value::TRUE, |all, &ok| self.b.and(all, ok));
        (each, all)
    }

    /// Emits a head in waves. Each has the checks that need nothing more to be read, and then the reads up to the next.
    fn exit_early(&mut self, head: &[Stmt], exit: Label) {
        let mut rest: Vec<&Stmt> = head.iter().collect();
        while !rest.is_empty() {
            let (mut late, mut checks, mut later) = (FxHashSet::default(), Block::new(), Vec::new());
            let last_check = rest.iter().rposition(|stmt| condition(stmt).is_some()).unwrap_or(0);
            let mut blocked = false;
            for (position, &stmt) in rest.iter().enumerate() {
                let mut waits = blocked || position > last_check;
                stmt.op.operands(|operand| waits |= late.contains(&operand));
                match condition(stmt) {
                    Some(_) if !waits => checks.push(stmt.clone()),
                    None if !waits && stmt.op.effects().is_pure() => self.one(stmt),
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
            later.drain(..reads).for_each(|stmt| self.one(stmt));
            rest = later;
        }
    }

    /// Emits a head and the stores after it, and gives how many of those it took.
    fn carry_on(&mut self, head: &[Stmt], rest: &[Stmt]) -> usize {
        let mut checks: Block = Vec::new();
        for stmt in head {
            match condition(stmt) {
                // Where this one fails, the earlier has claimed the record.
                ok @ Some(_) if checks.iter().any(|earlier| condition(earlier) == ok) => {}
                Some(_) => checks.push(stmt.clone()),
                None => self.b.stmts(slice::from_ref(stmt)),
            }
        }
        if checks.len() == 1 {
            self.b.stmts(&checks);
            return 0;
        }
        // These define nothing that could not be computed again after the branch.
        let (writes, _) = split_while(rest, |op| {
            matches!(op, Op::Let(..) | Op::Store { .. } | Op::Atomic { old: None, .. })
        });
        let (each, cond) = self.conditions(&checks);
        let then = self.b.nested(|b| {
            each.iter().for_each(|&ok| b.assume(ok, Value::TRUE));
            b.stmts(writes);
        });
        // This copy comes last, so that later statements recompute values which take nothing for granted.
        let otherwise = self.b.nested(|b| {
            b.stmts(&checks);
            b.stmts(writes);
        });
        self.b.push(Op::If { cond, then, otherwise });
        writes.len()
    }

    fn one(&mut self, stmt: &Stmt) {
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
        self.one(stmt);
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
            let (head, rest) = if condition(stmt).is_some() { head(stmts) } else { stmts.split_at(1) };
            stmts = match self.exit {
                _ if condition(stmt).is_none() => {
                    self.one(stmt);
                    rest
                }
                Some(exit) => {
                    self.exit_early(head, exit);
                    rest
                }
                None => &rest[self.carry_on(head, rest)..],
            };
        }
    }
}
