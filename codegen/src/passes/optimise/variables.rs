//! The `variables` pass: gives the type `u32` to each `bool` variable, and to each `u64` variable whose
//! values fit.
//!
//! A 64-bit variable takes two registers and two selects, although an index such as the best position so far
//! usually fits in one. nvcc keeps a `bool` variable in a byte, and masks it at each use.
//!
//! A `bool` is held as 0 or 1. The cursors that `addresses` made are left alone, since they are printed as
//! pointers.
//!
//! ```text
//! // before                             // after
//! %1: u64 = $best                       %1: u32 = $best
//! %2: u64 = select %better, %i, %1      %5: u32 = cast %i
//! $best = %2                            %2: u32 = select %better, %5, %1
//! %3: bool = $found                     $best = %2
//! %4: bool = or %better, %3             %3: u32 = $found
//! $found = %4                           %4: u32 = select %better, 1, %3
//!                                       $found = %4
//! ```
//!
//! # Soundness
//!
//! A variable starts as zero, and is narrowed only if every value assigned to it fits 32 bits. A value fits
//! if its interval does, if it was read from a narrowed variable, or if it is a select between such values.
//! By induction the variable then always fits. The pass starts from all candidates, and removes those that
//! break this rule until none does.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Binary, Block, Expr, Op, Stmt, Temp, Type, Value, Var};
use crate::passes::Context;

/// The depth to which selects and logical operations are followed. It also bounds the search for a fixed
/// point: from this round on, no read of a variable is assumed to fit, so only the variables that fit by
/// their intervals alone remain.
const DEPTH: u32 = 6;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    let (b, mut reads, mut writes) = (&mut cx.b, FxHashMap::default(), Vec::new());
    ir::walk(&body, &mut |stmt| match stmt.op {
        Op::Get(to, var) => _ = reads.insert(to, var),
        Op::Set(var, value) if !b.kernel.cursors.contains_key(&var) => writes.push((var, value)),
        _ => {}
    });
    writes.retain(|(var, _)| matches!(var.ty, Type::Bool | Type::U64));
    // A variable that is assigned from another fits only if that one does, so iterate to a fixed point.
    let mut chosen: FxHashSet<Var> = writes.iter().map(|&(var, _)| var).collect();
    for round in 1.. {
        let fits = |value| {
            fits(
                b,
                value,
                &|temp| round < DEPTH && reads.get(&temp).is_some_and(|var| chosen.contains(var)),
                DEPTH,
            )
        };
        let wide: Vec<Var> = writes
            .iter()
            .filter(|&&(var, value)| chosen.contains(&var) && !fits(value))
            .map(|it| it.0)
            .collect();
        if wide.is_empty() {
            break;
        }
        wide.iter().for_each(|var| _ = chosen.remove(var));
    }
    let mut narrow = FxHashMap::default();
    for (var, _) in writes.into_iter().filter(|(var, _)| chosen.contains(var)) {
        narrow.entry(var).or_insert_with(|| b.kernel.new_var(Type::U32, b.kernel.vars[var.id as usize]));
    }
    Variables { b, narrow, words: FxHashMap::default() }.run(&body)
}

/// Returns whether `value` fits 32 bits, given that the values which pass `is_narrow` do.
fn fits(b: &Builder, value: Value, is_narrow: &dyn Fn(Temp) -> bool, depth: u32) -> bool {
    match b.def(value) {
        _ if value.ty() == Type::Bool || b.bounds(value).fits(Type::U32) => true,
        Some(Expr::Select(_, x, y)) if depth > 0 => {
            [x, y].into_iter().all(|arm| fits(b, arm, is_narrow, depth - 1))
        }
        _ => value.temp().is_some_and(is_narrow),
    }
}

struct Variables<'a> {
    b: &'a mut Builder,
    /// The `U32` variable that replaces each old one.
    narrow: FxHashMap<Var, Var>,
    /// For each new value that was read from a narrowed variable, the `U32` that was read.
    words: FxHashMap<Value, Value>,
}

impl Variables<'_> {
    /// Emits a new value as a `U32`. Selects and logical operations on narrowed variables are redone in 32
    /// bits, so that a value is not widened and then narrowed again.
    fn word(&mut self, value: Value, depth: u32) -> Value {
        if let Some(&word) = self.words.get(&value) {
            return word;
        }
        let [cond, then, otherwise] = match self.b.def(value).filter(|_| self.is_from_variable(value, depth))
        {
            Some(Expr::Select(cond, x, y)) => [cond, x, y],
            Some(Expr::Binary(op, x, y)) => {
                let (cond, kept) = if self.is_from_variable(y, depth - 1) { (x, y) } else { (y, x) };
                if op == Binary::Or { [cond, Value::TRUE, kept] } else { [cond, kept, Value::FALSE] }
            }
            _ => return self.b.cast(value, Type::U32),
        };
        let [then, otherwise] = [then, otherwise].map(|arm| self.word(arm, depth - 1));
        self.b.select(cond, then, otherwise)
    }

    /// Returns whether `value` was read from a narrowed variable, directly or through selects and logical
    /// operations.
    fn is_from_variable(&self, value: Value, depth: u32) -> bool {
        let arms = match self.b.def(value) {
            _ if self.words.contains_key(&value) => return true,
            Some(Expr::Select(_, x, y)) if depth > 0 => [x, y],
            Some(Expr::Binary(Binary::And | Binary::Or, x, y)) if depth > 0 && x.ty() == Type::Bool => [x, y],
            _ => return false,
        };
        arms.into_iter().any(|arm| self.is_from_variable(arm, depth - 1))
    }
}

impl Rewrite for Variables<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::Get(to, var) if let Some(&narrow) = self.narrow.get(&var) => {
                let word = self.b.get(narrow);
                let value = if var.ty == Type::Bool {
                    self.b.ne(word, Value::u32(0))
                } else {
                    self.b.cast(word, var.ty)
                };
                self.words.insert(value, word);
                self.b.bind(to, value);
            }
            Op::Set(var, value) if let Some(&narrow) = self.narrow.get(&var) => {
                let value = self.b.renamed(value);
                let word = self.word(value, DEPTH);
                self.b.push(Op::Set(narrow, word));
            }
            _ => self.copy(stmt),
        }
    }
}
