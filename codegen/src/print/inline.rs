//! Decides which values are printed inside the expression that uses them, and so need no line of their own.
//!
//! The IR has one operation to a statement. Printed that way, `t1 = a * b; t2 = t1 + c` would be hard to read, so an
//! unnamed value that is used once, nearby and in the same block, is nested: `t2 = a * b + c`. That is sound because
//! expressions are pure. A read of a variable is replaced by the variable's name only if nothing assigns the variable
//! before the value's last use.

use rustc_hash::FxHashMap;

use crate::ir::{self, Expr, Op, Stmt, Temp, Type, Var};

/// The most operations that one printed expression holds.
const MOST_OPERATIONS: u32 = 6;

/// The most statements by which nesting may delay an operation. nvcc mostly keeps the source's order, so the operands
/// of a delayed operation hold their registers for longer.
const MOST_DELAY: usize = 48;

/// The text to print in place of a value's name.
#[derive(Clone, Copy)]
pub(super) enum Inline {
    Expr(Expr),
    /// The variable still holds the value wherever that is used.
    Var(Var),
}

#[derive(Default)]
pub(super) struct Inlined(FxHashMap<Temp, Inline>);

/// Where each value is defined and used. Statements are numbered in the order in which they are printed.
#[derive(Default)]
struct Uses {
    position: usize,
    /// How often each value is used, and the position of the block that holds its last use.
    uses: FxHashMap<Temp, (u32, usize)>,
    /// The end of each value's live range. A use inside a loop keeps a value from outside live until the loop ends.
    needed_until: FxHashMap<Temp, usize>,
    defined_at: FxHashMap<Temp, usize>,
    /// The positions of the assignments to each variable.
    sets: FxHashMap<Var, Vec<usize>>,
    /// The first and last position of each enclosing loop.
    loops: Vec<(usize, usize)>,
    /// Each `Let` and `Get` in order, with its block.
    candidates: Vec<(Temp, Inline, usize)>,
}

impl Uses {
    fn block(&mut self, block: &[Stmt]) {
        self.position += 1;
        let id = self.position;
        for Stmt { op, .. } in block {
            self.position += 1;
            let (here, repeats) = (self.position, matches!(op, Op::Loop { .. } | Op::For { .. }));
            if repeats {
                let mut end = here + 1;
                op.blocks().for_each(|body| ir::walk(body, &mut |stmt| end += 1 + stmt.op.blocks().count()));
                self.loops.push((here, end + 1));
            }
            op.operands(|operand| {
                let Some(temp) = operand.temp() else { return };
                let uses = self.uses.entry(temp).or_default();
                // C evaluates a loop's bounds in every iteration, so they count as used more than once.
                *uses = (uses.0 + 1 + u32::from(repeats), id);
                let defined = self.defined_at.get(&temp).copied().unwrap_or(0);
                let until =
                    self.loops.iter().find(|(start, _)| *start > defined).map_or(here, |&(_, end)| end);
                self.needed_until.entry(temp).and_modify(|old| *old = until.max(*old)).or_insert(until);
            });
            op.blocks().for_each(|inner| self.block(inner));
            self.loops.pop_if(|_| repeats);
            self.defined_at.extend(op.results().iter().map(|&temp| (temp, here)));
            match *op {
                Op::Let(temp, expr) => self.candidates.push((temp, Inline::Expr(expr), id)),
                Op::Get(temp, var) => self.candidates.push((temp, Inline::Var(var), id)),
                Op::Set(var, _) => self.sets.entry(var).or_default().push(here),
                _ => {}
            }
        }
    }
}

impl Inlined {
    /// Chooses the values of `body` to inline. `named` says whether the user gave a value a name, which keeps its line.
    pub fn find(body: &[Stmt], named: impl Fn(Temp) -> bool) -> Inlined {
        let mut found = Uses::default();
        found.block(body);
        let (mut inlined, mut sizes) = (Inlined::default(), FxHashMap::default());
        for &(temp, inline, block) in &found.candidates {
            let Inline::Expr(expr) = inline else { continue };
            let inner: u32 = expr.operands().filter_map(|operand| sizes.get(&operand.temp()?)).sum();
            let free = match expr {
                Expr::ThreadIndex | Expr::BlockIndex | Expr::BlockCount | Expr::Address(_) => true,
                Expr::Cast(from, Type::U64) => from.ty() == Type::U32 && inner == 0,
                _ => false,
            };
            let once = found.uses.get(&temp) == Some(&(1, block));
            let near = || found.needed_until[&temp] - found.defined_at[&temp] <= MOST_DELAY;
            if free || once && !named(temp) && inner < MOST_OPERATIONS && near() {
                sizes.insert(temp, inner + u32::from(!free));
                inlined.0.insert(temp, inline);
            }
        }
        // Inlining an expression extends the live ranges of its operands. So go backwards, and decide about each read
        // of a variable once all its uses are known.
        for &(temp, inline, _) in found.candidates.iter().rev() {
            let until = found.needed_until.get(&temp).copied().unwrap_or(0);
            match inline {
                Inline::Expr(expr) if inlined.0.contains_key(&temp) => {
                    for operand in expr.operands().filter_map(|operand| operand.temp()) {
                        found.needed_until.entry(operand).and_modify(|old| *old = until.max(*old));
                    }
                }
                Inline::Var(var) => {
                    let sets = found.sets.get(&var).map_or(&[][..], Vec::as_slice);
                    let next = sets.get(sets.partition_point(|&set| set < found.defined_at[&temp]));
                    if next.is_none_or(|&set| set >= until) {
                        inlined.0.insert(temp, inline);
                    }
                }
                Inline::Expr(_) => {}
            }
        }
        inlined
    }

    pub fn get(&self, temp: Temp) -> Option<Inline> {
        self.0.get(&temp).copied()
    }
}
