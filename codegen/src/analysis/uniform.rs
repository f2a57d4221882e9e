//! Divergence analysis: finds the values and loops that may differ between the lanes of a warp, and refuses a
//! kernel in which only some lanes would reach a collective.
//!
//! The `uniform` pass runs only this analysis, and changes no IR. `exit_on_panic` also uses it, to find the
//! loops that a warp's lanes must leave together.
//!
//! ```text
//! lanes %lane {
//!   %1: u64 = rem %lane, 32           varies between lanes
//!   %2: bool = lt %1, 16              varies
//!   %3: u32 = ballot %2               uniform: every lane gets the same mask
//!   if %2 {
//!     %4: u32 = shuffle %x from 0     refused: lanes 16 to 31 never arrive
//!   }
//! }
//! ```
//!
//! # Soundness
//!
//! Only the bodies of `Lanes` are examined, since control flow at the level of a block or warp is uniform by
//! construction. The lane's index varies. So does the result of an atomic, a load of memory that may be
//! written meanwhile, anything computed from a varying value, and a variable that is assigned under divergent
//! control flow. Control flow is divergent under a varying condition, and after a divergent `Break` until the
//! end of its target. Loops carry these properties backwards, so the analysis iterates to a fixed point.
//! Whatever it does not mark is the same in all lanes.

use rustc_hash::FxHashSet;

use crate::builder::Builder;
use crate::ir::{
    self, Binary, BufferId, Collective, Expr, Fault, Label, Op, Role, Space, Stmt, Temp, Value, Var, WARP,
};

/// Returns the labels of the loops and scopes inside `Lanes` that all lanes of a warp enter and leave
/// together. Fails if a barrier or collective is under divergent control flow.
pub(crate) fn analyse(b: &Builder, body: &[Stmt]) -> Result<FxHashSet<Label>, Fault> {
    let mut found = Vec::new();
    ir::walk(body, &mut |stmt| {
        if let Op::Lanes { index, body } = &stmt.op {
            found.push((*index, body));
        }
    });
    let mut convergent = FxHashSet::default();
    for (index, body) in found {
        let mut lanes =
            Divergence { b, varying: FxHashSet::from_iter([Varying::Temp(index)]), open: Vec::new(), index };
        loop {
            let before = lanes.varying.len();
            lanes.block(body, false)?;
            if lanes.varying.len() == before {
                break;
            }
        }
        ir::walk(body, &mut |stmt| {
            convergent
                .extend(stmt.op.label().filter(|&label| !lanes.varying.contains(&Varying::Label(label))));
        });
    }
    Ok(convergent)
}

/// Something that may differ between the lanes of a warp.
#[derive(PartialEq, Eq, Hash)]
enum Varying {
    Temp(Temp),
    Var(Var),
    /// A buffer that the lanes write.
    Buffer(BufferId),
    /// A loop or scope that lanes may enter or leave at different times.
    Label(Label),
}

/// The state of the analysis for one `Lanes`.
struct Divergence<'a> {
    b: &'a Builder,
    /// The index of the `Lanes`.
    index: Temp,
    varying: FxHashSet<Varying>,
    /// The enclosing labels, each with whether some lanes may already have left it.
    open: Vec<(Label, bool)>,
}

impl Divergence<'_> {
    fn varies(&self, value: Value) -> bool {
        value.temp().is_some_and(|temp| self.varying.contains(&Varying::Temp(temp)))
    }

    /// Returns whether `value` is a thread's rank in its warp or block, which is recorded as `index % size`.
    fn is_rank(&self, value: Value) -> bool {
        matches!(self.b.def(value), Some(Expr::Binary(Binary::Rem, raw, Value::Const(size)))
            if raw == self.index.into() && size.bits() % u64::from(WARP) == 0)
    }

    /// Marks what varies in `block`. `divergent` says whether only some of a warp's lanes may be running it.
    fn block(&mut self, block: &[Stmt], divergent: bool) -> Result<(), Fault> {
        for Stmt { op, at } in block {
            let divergent = divergent || self.open.iter().any(|&(_, left)| left);
            let mut varies = false;
            op.operands(|operand| varies |= self.varies(operand));
            let result_varies = match *op {
                _ if divergent && op.effects().team.is_some() => {
                    let message = "this collective stands under a condition that depends on the lane, so the \
                                   other lanes would never reach it; move it out, or make the condition \
                                   uniform with `lane.ballot(..)`";
                    return Err(Fault { at, message: message.to_owned() });
                }
                // A rank divided by a multiple of 32 is the same throughout a warp.
                Op::Let(_, Expr::Binary(Binary::Div, rank, Value::Const(size))) if self.is_rank(rank) => {
                    size.bits() % u64::from(WARP) != 0
                }
                Op::Collective { op: Collective::Ballot, .. } => false,
                Op::Collective { op: Collective::Shuffle(lane), operand, .. } => {
                    self.varies(lane) && self.varies(operand)
                }
                Op::Get(_, var) => self.varying.contains(&Varying::Var(var)),
                Op::Atomic { .. } | Op::Faulted(_) => true,
                Op::Load { from, .. } => {
                    // Another block may be writing to such a buffer, and lanes may read it at different
                    // times.
                    let shared = matches!(
                        self.b.kernel.buffer(from.buffer).space,
                        Space::Global(Role::Mutable(_) | Role::Scratch(_))
                    );
                    varies || shared || self.varying.contains(&Varying::Buffer(from.buffer))
                }
                _ => varies,
            };
            if result_varies {
                self.varying.extend(op.results().iter().copied().map(Varying::Temp));
            }
            self.varying.extend(op.assigned().filter(|_| varies || divergent).map(Varying::Var));
            let written =
                op.places().filter(|(_, access)| access.atomic || access.kind != ir::AccessKind::Read);
            self.varying.extend(written.map(|(place, _)| Varying::Buffer(place.buffer)));
            match *op {
                Op::Break(target) if divergent => {
                    let depth = self.open.iter().position(|&(label, _)| label == target).unwrap_or(0);
                    for (label, left) in &mut self.open[depth..] {
                        *left = true;
                        self.varying.insert(Varying::Label(*label));
                    }
                }
                Op::For { index, .. } if varies => _ = self.varying.insert(Varying::Temp(index)),
                _ => {}
            }
            self.nested(op, divergent || varies)?;
        }
        Ok(())
    }

    /// Analyses the nested blocks of `op`.
    fn nested(&mut self, op: &Op, divergent: bool) -> Result<(), Fault> {
        let Some(label) = op.label() else {
            return op.blocks().try_for_each(|arm| self.block(arm, divergent));
        };
        if divergent {
            self.varying.insert(Varying::Label(label));
        }
        // Lanes that have left a loop are missing from the start of its later iterations too.
        let left = !matches!(op, Op::Scope { .. }) && self.varying.contains(&Varying::Label(label));
        self.open.push((label, left));
        op.blocks().try_for_each(|body| self.block(body, divergent))?;
        self.open.pop();
        Ok(())
    }
}
