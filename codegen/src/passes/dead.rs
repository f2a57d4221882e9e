//! Removes whatever no effect depends on.

use rustc_hash::FxHashSet;

use crate::ir::{Block, BufferId, Kernel, Label, Op, Space, Stmt, Temp, Var};

pub(super) fn remove(kernel: &Kernel, mut body: Block) -> Block {
    let mut live = Live { kernel, things: FxHashSet::default() };
    // Loops carry needs backwards, so one walk may not find them all.
    loop {
        let before = live.things.len();
        live.mark(&body);
        if live.things.len() == before {
            break;
        }
    }
    live.sweep(&mut body);
    body
}

#[derive(PartialEq, Eq, Hash)]
enum Thing {
    Temp(Temp),
    Var(Var),
    Label(Label),
    Buffer(BufferId),
}

struct Live<'a> {
    kernel: &'a Kernel,
    things: FxHashSet<Thing>,
}

impl Live<'_> {
    /// Whether a statement must stay, whatever its nested blocks hold.
    fn needs(&self, op: &Op) -> bool {
        let live = |thing| self.things.contains(&thing);
        match *op {
            Op::Set(var, _) => live(Thing::Var(var)),
            Op::Break(label) => live(Thing::Label(label)),
            Op::Alloc(buffer) => live(Thing::Buffer(buffer)),
            Op::Store { to, .. } => {
                live(Thing::Buffer(to.buffer))
                    || matches!(self.kernel.buffer(to.buffer).space, Space::Global(_))
            }
            // A `Loop` may never end, or may be waiting for something.
            Op::Atomic { .. } | Op::StoreTexel { .. } | Op::Check { .. } | Op::Loop { .. } => true,
            Op::Barrier(_) | Op::Fence(_) => true,
            _ => op.results().iter().any(|&temp| live(Thing::Temp(temp))),
        }
    }

    /// Notes what the statements that must stay depend on, and says whether there are any.
    fn mark(&mut self, block: &[Stmt]) -> bool {
        let mut any = false;
        for Stmt { op, .. } in block.iter().rev() {
            if op.blocks().fold(self.needs(op), |needed, inner| self.mark(inner) | needed) {
                any = true;
                op.operands(|operand| self.things.extend(operand.temp().map(Thing::Temp)));
                self.things.extend(op.label().map(Thing::Label));
                self.things.extend(op.access().map(|(place, _)| Thing::Buffer(place.buffer)));
                if let Op::Get(_, var) = *op {
                    self.things.insert(Thing::Var(var));
                }
            }
        }
        any
    }

    fn sweep(&self, block: &mut Block) {
        block.retain_mut(|Stmt { op, .. }| {
            op.blocks_mut().for_each(|inner| self.sweep(inner));
            if let Op::Atomic { old, .. } = op {
                old.take_if(|temp| !self.things.contains(&Thing::Temp(*temp)));
            }
            self.needs(op) || op.blocks().any(|inner| !inner.is_empty())
        });
    }
}
