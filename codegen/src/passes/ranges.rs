//! Proves each check away, or else moves it to the launch, or else leaves it in the kernel.
//!
//! Only a check that is certain to execute may move, since the launch must not refuse what Rust would run.

use rustc_hash::{FxHashMap, FxHashSet};

use super::prove::{Facts, Linear};
use crate::build::{Builder, Rewrite};
use crate::ir::{self, Binary, Block, Expr, Label, Op, SiteId, Stmt, Temp, Type, Value};
use crate::plan::Planner;

/// How many matrices an index is compared with, which keeps capture time linear.
const MOST_AREAS: usize = 6;

pub(super) fn run(b: &mut Builder, body: &[Stmt], planner: &mut Planner) -> Block {
    let (facts, left, indices, areas) = Default::default();
    Ranges { b, planner, facts, reached: Some(Value::TRUE), left, indices, areas }.run(body)
}

struct Ranges<'a> {
    b: &'a mut Builder,
    planner: &'a mut Planner,
    facts: Facts,
    /// A fixed condition under which this point is certain to be reached, unless something in `left` skips it.
    reached: Option<Value>,
    /// The enclosing labels that an earlier `Break` may have gone to.
    left: FxHashSet<Label>,
    /// The first and last value of each enclosing index that is certain to take them all.
    indices: FxHashMap<Temp, [Value; 2]>,
    /// The factors of products that have been tested for overflow: the shapes of matrices.
    areas: Vec<[Value; 2]>,
}

/// Whether a `Break` inside `body` can take control out of it.
pub(super) fn can_leave(body: &[Stmt]) -> bool {
    let (mut inner, mut leaves) = (FxHashSet::default(), false);
    ir::walk(body, &mut |stmt| match stmt.op {
        Op::Break(label) => leaves |= !inner.contains(&label),
        ref op => inner.extend(op.label()),
    });
    leaves
}

impl Ranges<'_> {
    /// Runs `emit` for code that is reached if `cond`, and then forgets what it learnt.
    fn inside(&mut self, cond: Value, emit: impl FnOnce(&mut Self)) {
        let (outer, facts) = (self.reached, self.facts.count());
        self.reached = outer.filter(|_| self.b.is_fixed(cond)).map(|outer| self.b.and(outer, cond));
        emit(self);
        self.reached = outer;
        self.facts.forget_since(facts);
    }

    /// What the facts make of an expression.
    fn decide(&mut self, expr: Expr, depth: u32) -> Option<Value> {
        let Expr::Binary(op, x, y) = expr else { return None };
        // A short `if` was recorded as guards, whose second part matters only where the first does not settle them.
        if matches!(op, Binary::And | Binary::Or) && x.ty() == Type::Bool && depth > 0 {
            let decided = |pass: &mut Self, part| {
                pass.b.def(part).and_then(|def| pass.decide(def, depth - 1)).unwrap_or(part)
            };
            let (x, facts) = (decided(self, x), self.facts.count());
            self.facts.learn_condition(self.b, x, op == Binary::And);
            let y = decided(self, y);
            self.facts.forget_since(facts);
            return Some(self.b.binary(op, x, y));
        }
        if op == Binary::MulHigh && x.ty() == Type::U64 && !self.areas.contains(&[x, y]) {
            self.areas.push([x, y]);
        }
        if op == Binary::Lt && x.ty() == Type::U64 && self.is_cell(x, y) {
            return Some(Value::TRUE);
        }
        let proves = |low, gap, high| x.ty().is_int() && self.facts.proves(self.b, low, gap, high);
        match op {
            Binary::Lt if proves(x, 1, y) => Some(Value::TRUE),
            Binary::Lt if proves(y, 0, x) => Some(Value::FALSE),
            Binary::Le if proves(x, 0, y) => Some(Value::TRUE),
            Binary::Le if proves(y, 1, x) => Some(Value::FALSE),
            Binary::Ne if y.known() == Some(0) && proves(y, 1, x) => Some(Value::TRUE),
            _ => None,
        }
    }

    /// Whether `index` is `row * cols + col` and `len` is `rows * cols`, for a row and a column that exist.
    fn is_cell(&mut self, index: Value, len: Value) -> bool {
        let mut terms = self.b.parts(index, Binary::Add);
        let product = terms.iter().enumerate().find_map(|(at, &term)| match self.b.def(term)? {
            Expr::Binary(Binary::Mul, x, y @ Value::Temp(_)) => Some((at, [x, y])),
            _ => None,
        });
        let Some((at, [x, y])) = product else { return false };
        terms.remove(at);
        let b = &mut *self.b;
        let col = terms.into_iter().fold(Value::u64(0), |sum, term| b.add(sum, term));
        self.areas.iter().rev().take(MOST_AREAS).any(|&[p, q]| {
            let is_len = b.is_visible(p)
                && b.is_visible(q)
                && b.binary(Binary::MulHigh, p, q).known() == Some(0)
                && b.mul(p, q) == len;
            let below = |low, high| self.facts.proves(b, low, 1, high);
            let fits = |[rows, cols]: [Value; 2]| {
                below(col, cols) && (y == cols && below(x, rows) || x == cols && below(y, rows))
            };
            is_len && (fits([p, q]) || fits([q, p]))
        })
    }

    /// Hands a check to the launch, if that would fail exactly when the kernel would.
    fn try_move(&mut self, ok: Value, site: SiteId, details: [Value; 2]) -> Option<()> {
        let reached = self.reached.filter(|_| self.left.is_empty())?;
        let mut worst = if self.b.is_fixed(ok) { FxHashMap::default() } else { self.worst_indices(ok)? };
        let [ok, first, second] = [ok, details[0], details[1]].map(|value| {
            self.b.recompute(value, &mut worst, Builder::is_fixed).filter(|&x| self.b.is_fixed(x))
        });
        let (ok, details) = (ok?, [first?, second?]);
        let skipped = self.b.not(reached);
        let ok = self.b.or(skipped, ok);
        self.planner.check(self.b, ok, self.b.kernel.sites[site.0 as usize].clone(), details);
        Some(())
    }

    /// The values of the enclosing indices at which a linear comparison comes closest to failing.
    fn worst_indices(&self, ok: Value) -> Option<FxHashMap<Temp, Value>> {
        let Expr::Binary(Binary::Lt | Binary::Le, low, high) = self.b.def(ok)? else { return None };
        let slack = Linear::of(self.b, 0, &[(high, 1), (low, -1)]).filter(|_| low.ty().is_int())?;
        let varying = slack.terms.into_iter().filter(|&(temp, _)| !self.b.is_fixed(temp.into()));
        varying
            .map(|(temp, factor)| Some((temp, self.indices.get(&temp)?[usize::from(factor < 0)])))
            .collect()
    }

    fn moved(&mut self, ok: Value) {
        self.facts.learn_condition(self.b, ok, true);
        for part in self.b.conjuncts(ok) {
            self.b.assume(part, Value::TRUE);
            if let Some(Expr::Binary(Binary::Eq, x, y)) = self.b.def(part)
                && x.ty().is_int()
                && self.b.is_fixed(part)
            {
                let (older, newer) = if y.temp() < x.temp() { (y, x) } else { (x, y) };
                self.b.assume(newer, older);
            }
        }
        self.b.assume(ok, Value::TRUE);
    }
}

impl Rewrite for Ranges<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn arm(&mut self, cond: Value, holds: Value, stmts: &[Stmt]) {
        let taken = if holds == Value::TRUE { cond } else { self.b.not(cond) };
        self.inside(taken, |pass| {
            pass.facts.learn_condition(pass.b, cond, holds == Value::TRUE);
            pass.b.assume(cond, holds);
            pass.stmts(stmts);
        });
    }

    fn iterations(&mut self, index: Temp, [start, end, step]: [Value; 3], stmts: &[Stmt]) {
        if self.b.is_fixed(start) && self.b.is_fixed(end) && step.known() == Some(1) && !can_leave(stmts) {
            self.indices.insert(index, [start, self.b.sub(end, step)]);
        }
        let entered = self.b.lt(start, end);
        self.inside(entered, |pass| {
            pass.facts.learn(pass.b, start, 0, index.into());
            pass.facts.learn(pass.b, index.into(), 1, end);
            pass.stmts(stmts);
        });
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::Let(temp, expr) => {
                let expr = expr.map(|operand| self.b.renamed(operand));
                let value = self.decide(expr, 3).unwrap_or_else(|| self.b.expr(expr));
                self.b.bind(temp, value);
            }
            Op::Check { ok, site, details } => {
                let (ok, details) = (self.b.renamed(ok), details.map(|detail| self.b.renamed(detail)));
                match self.try_move(ok, site, details) {
                    Some(()) => self.moved(ok),
                    None => self.copy(stmt),
                }
            }
            Op::Break(label) => {
                self.left.insert(label);
                self.copy(stmt);
            }
            Op::If { cond, ref then, ref otherwise } => {
                self.copy(stmt);
                let leaves = |arm: &Block| matches!(arm.last(), Some(Stmt { op: Op::Break(_), .. }));
                if leaves(then) != leaves(otherwise) {
                    let cond = self.b.renamed(cond);
                    self.facts.learn_condition(self.b, cond, leaves(otherwise));
                }
            }
            ref op => {
                self.inside(Value::TRUE, |pass| pass.copy(stmt));
                self.left.retain(|&label| Some(label) != op.label());
            }
        }
    }
}
