//! Decides which values need no line of their own.

use rustc_hash::FxHashMap;

use crate::ir::{self, Expr, Op, Stmt, Temp, Type, Var};

/// The most operations that one printed expression holds.
const MOST_OPERATIONS: u32 = 6;

/// The most statements by which that may put an operation off. nvcc keeps to the order, so its operands would stay in
/// registers.
const MOST_DELAY: usize = 48;

/// What to print in the place of a value's name.
#[derive(Clone, Copy)]
pub(super) enum Inline {
    Expr(Expr),
    /// The variable still holds the value wherever that is used.
    Var(Var),
}

#[derive(Default)]
pub(super) struct Inlined(FxHashMap<Temp, Inline>);

#[derive(Default)]
struct Survey {
    position: usize,
    /// How often each value is used, and from which block last.
    uses: FxHashMap<Temp, (u32, usize)>,
    /// The last position at which each value is needed.
    needed_until: FxHashMap<Temp, usize>,
    defined_at: FxHashMap<Temp, usize>,
    sets: FxHashMap<Var, Vec<usize>>,
    /// The first and last position of each enclosing loop.
    loops: Vec<(usize, usize)>,
    /// Each `Let` and `Get` in order, with its block.
    candidates: Vec<(Temp, Inline, usize)>,
}

impl Survey {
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
                // A loop's bounds are evaluated each time round.
                *uses = (uses.0 + 1 + u32::from(repeats), id);
                let defined = self.defined_at.get(&temp).copied().unwrap_or(0);
                let until = self.loops.iter().find(|found| found.0 > defined).map_or(here, |found| found.1);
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
    /// `named` says whether the user gave a value a name, which is then worth a line.
    pub fn find(body: &[Stmt], named: impl Fn(Temp) -> bool) -> Inlined {
        let mut survey = Survey::default();
        survey.block(body);
        let (mut inlined, mut sizes) = (Inlined::default(), FxHashMap::default());
        for &(temp, inline, block) in &survey.candidates {
            let Inline::Expr(expr) = inline else { continue };
            let inner: u32 = expr.operands().filter_map(|operand| sizes.get(&operand.temp()?)).sum();
            let free = match expr {
                Expr::ThreadIndex | Expr::BlockIndex | Expr::BlockCount | Expr::Address(_) => true,
                Expr::Cast(from, Type::U64) => from.ty() == Type::U32 && inner == 0,
                _ => false,
            };
            let once = survey.uses.get(&temp) == Some(&(1, block));
            let near = || survey.needed_until[&temp] - survey.defined_at[&temp] <= MOST_DELAY;
            if free || once && !named(temp) && inner < MOST_OPERATIONS && near() {
                sizes.insert(temp, inner + u32::from(!free));
                inlined.0.insert(temp, inline);
            }
        }
        for &(temp, inline, _) in survey.candidates.iter().rev() {
            let until = survey.needed_until.get(&temp).copied().unwrap_or(0);
            match inline {
                Inline::Expr(expr) if inlined.0.contains_key(&temp) => {
                    for operand in expr.operands().filter_map(|operand| operand.temp()) {
                        survey.needed_until.entry(operand).and_modify(|old| *old = until.max(*old));
                    }
                }
                Inline::Var(var) => {
                    let sets = survey.sets.get(&var).map_or(&[][..], Vec::as_slice);
                    let next = sets.get(sets.partition_point(|&set| set < survey.defined_at[&temp]));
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
