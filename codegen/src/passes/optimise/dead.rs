//! Removes whatever no effect depends on.

use rustc_hash::FxHashSet;

use crate::ir::{
    Access, AccessKind, Block, BufferId, Control, Kernel, Label, Op, Space, Stmt, Target, Temp, Var,
};

pub(in crate::passes) fn remove(kernel: &Kernel, mut body: Block) -> Block {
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
        let matters = |access: &Access| match access.target {
            // Even an atomic load may be what a loop is waiting on.
            Target::Memory(_) if access.atomic => true,
            _ if access.kind == AccessKind::Read => false,
            Target::Variable(var) => live(Thing::Var(var)),
            Target::Fresh(buffer) => live(Thing::Buffer(buffer)),
            Target::Memory(place) => {
                live(Thing::Buffer(place.buffer))
                    || matches!(self.kernel.buffer(place.buffer).space, Space::Global(_))
            }
            Target::Image(_) | Target::FaultRecord => true,
        };
        let effects = op.effects();
        // A `Loop` may never end, or may be waiting for something.
        effects.orders
            || effects.is_asynchronous
            || effects.control == Control::Repeats
            || matches!(*op, Op::Break(label) if live(Thing::Label(label)))
            || effects.accesses.iter().any(matters)
            || op.results().iter().any(|&temp| live(Thing::Temp(temp)))
    }

    /// Notes what the statements that must stay depend on, and says whether there are any.
    fn mark(&mut self, block: &[Stmt]) -> bool {
        let mut any = false;
        for Stmt { op, .. } in block.iter().rev() {
            if op.blocks().fold(self.needs(op), |needed, inner| self.mark(inner) | needed) {
                any = true;
                op.operands(|operand| self.things.extend(operand.temp().map(Thing::Temp)));
                self.things.extend(op.label().map(Thing::Label));
                self.things.extend(op.effects().accesses.into_iter().filter_map(
                    |access| match access.target {
                        Target::Memory(place) => Some(Thing::Buffer(place.buffer)),
                        Target::Variable(var) => Some(Thing::Var(var)),
                        Target::Fresh(_) | Target::Image(_) | Target::FaultRecord => None,
                    },
                ));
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
