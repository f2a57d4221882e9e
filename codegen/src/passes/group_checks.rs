//! Makes neighbouring checks one branch, behind which the stores that they guard need no guard.
//!
//! A check moves only past what has no effect, and checks keep their order, so a thread reports what it did before.

use crate::build::{Builder, Rewrite};
use crate::ir::{Block, Op, Stmt, Value};

/// What each check would report stays in registers until the branch.
const MOST_GROUPED: usize = 32;

pub(super) fn run(b: &mut Builder, body: &[Stmt]) -> Block {
    GroupChecks { b }.run(body)
}

struct GroupChecks<'a> {
    b: &'a mut Builder,
}

fn condition(stmt: &Stmt) -> Option<Value> {
    if let Op::Check { ok, .. } = stmt.op { Some(ok) } else { None }
}

impl GroupChecks<'_> {
    /// Emits the group that starts with the check `stmts[0]`, and gives how many statements it took.
    fn group(&mut self, stmts: &[Stmt]) -> usize {
        let mut seen = 0;
        let (head, rest) = split_while(stmts, |op| {
            seen += usize::from(matches!(op, Op::Check { .. }));
            seen <= MOST_GROUPED && matches!(op, Op::Check { .. } | Op::Let(..) | Op::Load { .. })
        });
        let mut checks: Block = Vec::new();
        for stmt in head {
            match condition(stmt) {
                // Where this one fails, the earlier has claimed the record.
                ok @ Some(_) if checks.iter().any(|earlier| condition(earlier) == ok) => {}
                Some(_) => checks.push(stmt.clone()),
                None => self.b.stmts(std::slice::from_ref(stmt)),
            }
        }
        if checks.len() == 1 {
            self.b.stmts(&checks);
            return head.len();
        }
        // These define nothing that could not be computed again after the branch.
        let (writes, _) = split_while(rest, |op| {
            matches!(op, Op::Let(..) | Op::Store { .. } | Op::Atomic { old: None, .. })
        });
        self.b.at = stmts[0].at;
        let each: Vec<Value> = checks.iter().filter_map(condition).map(|ok| self.b.renamed(ok)).collect();
        let cond = each.iter().fold(Value::TRUE, |all, &ok| self.b.and(all, ok));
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
        head.len() + writes.len()
    }
}

fn split_while(stmts: &[Stmt], mut admits: impl FnMut(&Op) -> bool) -> (&[Stmt], &[Stmt]) {
    stmts.split_at(stmts.iter().take_while(|stmt| admits(&stmt.op)).count())
}

impl Rewrite for GroupChecks<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmts(&mut self, mut stmts: &[Stmt]) {
        while let Some(stmt) = stmts.first().filter(|_| !self.b.has_left()) {
            self.b.at = stmt.at;
            let taken = if condition(stmt).is_some() {
                self.group(stmts)
            } else {
                self.copy(stmt);
                1
            };
            stmts = &stmts[taken..];
        }
    }
}
