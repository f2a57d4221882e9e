//! Finds what the lanes of a warp may disagree on, and refuses a collective that only some would reach.

use rustc_hash::FxHashSet;

use crate::builder::Builder;
use crate::ir::{
    self, Binary, BufferId, Collective, Expr, Fault, Label, Op, Role, Space, Stmt, Temp, Value, Var, WARP,
};

/// The loops inside `Lanes` that all lanes of a warp run in step.
pub(crate) fn analyse(b: &Builder, body: &[Stmt]) -> Result<FxHashSet<Label>, Fault> {
    let mut found = Vec::new();
    ir::walk(body, &mut |stmt| {
        if let Op::Lanes { index, body } = &stmt.op {
            found.push((*index, body));
        }
    });
    let mut in_step = FxHashSet::default();
    for (index, body) in found {
        let mut lanes =
            Lanes { b, varying: FxHashSet::from_iter([Varying::Temp(index)]), open: Vec::new(), index };
        loop {
            let before = lanes.varying.len();
            lanes.block(body, false)?;
            if lanes.varying.len() == before {
                break;
            }
        }
        ir::walk(body, &mut |stmt| {
            in_step.extend(stmt.op.label().filter(|&label| !lanes.varying.contains(&Varying::Label(label))));
        });
    }
    Ok(in_step)
}

#[derive(PartialEq, Eq, Hash)]
enum Varying {
    Temp(Temp),
    Var(Var),
    Buffer(BufferId),
    /// Lanes may enter or leave this statement at different times.
    Label(Label),
}

struct Lanes<'a> {
    b: &'a Builder,
    index: Temp,
    varying: FxHashSet<Varying>,
    /// The enclosing labels, and whether some lanes have already left each.
    open: Vec<(Label, bool)>,
}

impl Lanes<'_> {
    fn varies(&self, value: Value) -> bool {
        value.temp().is_some_and(|temp| self.varying.contains(&Varying::Temp(temp)))
    }

    fn is_rank(&self, value: Value) -> bool {
        matches!(self.b.def(value), Some(Expr::Binary(Binary::Rem, raw, Value::Const(size)))
            if raw == self.index.into() && size.bits() % u64::from(WARP) == 0)
    }

    fn block(&mut self, block: &[Stmt], apart: bool) -> Result<(), Fault> {
        for Stmt { op, at } in block {
            let apart = apart || self.open.iter().any(|&(_, left)| left);
            let mut varies = false;
            op.operands(|operand| varies |= self.varies(operand));
            let result_varies = match *op {
                _ if apart && op.effects().team.is_some() => {
                    let message = "this collective stands under a condition that depends on the lane, so the \
                                   other lanes would never reach it; move it out, or make the condition \
                                   uniform with `lane.ballot(..)`";
                    return Err(Fault { at, message: message.to_owned() });
                }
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
                    // Another block may be writing to it, and lanes read at different times.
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
            self.varying.extend(op.assigned().filter(|_| varies || apart).map(Varying::Var));
            let written =
                op.places().filter(|(_, access)| access.atomic || access.kind != ir::AccessKind::Read);
            self.varying.extend(written.map(|(place, _)| Varying::Buffer(place.buffer)));
            match *op {
                Op::Break(target) if apart => {
                    let depth = self.open.iter().position(|&(label, _)| label == target).unwrap_or(0);
                    for (label, left) in &mut self.open[depth..] {
                        *left = true;
                        self.varying.insert(Varying::Label(*label));
                    }
                }
                Op::For { index, .. } if varies => _ = self.varying.insert(Varying::Temp(index)),
                _ => {}
            }
            self.nested(op, apart || varies)?;
        }
        Ok(())
    }

    fn nested(&mut self, op: &Op, apart: bool) -> Result<(), Fault> {
        let Some(label) = op.label() else { return op.blocks().try_for_each(|arm| self.block(arm, apart)) };
        if apart {
            self.varying.insert(Varying::Label(label));
        }
        // Lanes that left a loop are missing from all of its later iterations.
        let left = !matches!(op, Op::Scope { .. }) && self.varying.contains(&Varying::Label(label));
        self.open.push((label, left));
        op.blocks().try_for_each(|body| self.block(body, apart))?;
        self.open.pop();
        Ok(())
    }
}
