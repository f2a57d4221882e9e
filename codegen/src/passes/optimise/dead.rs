//! Dead code elimination, by mark and sweep. It runs as the last step of `simplify`.
//!
//! ```text
//! // before                   // after
//! %1: u64 = add %i, 1         store %x to @out[%i]
//! %2: u32 = load @xs[%1]
//! store %x to @out[%i]
//! ```
//!
//! # Soundness
//!
//! The roots are the operations that can be observed: stores to global memory and surfaces, atomics, checks,
//! barriers, fences, asynchronous copies, and loops that might not end. Everything that a live statement
//! depends on is live: its operands, the statements that enclose it, the `Break`s out of those, and every
//! write to a variable or buffer that it accesses. The rest is removed.

use rustc_hash::FxHashSet;

use crate::ir::{
    Access, AccessKind, Block, BufferId, Control, Kernel, Label, Op, Space, Stmt, Target, Temp, Var,
};

/// Returns `body` without its dead statements.
pub(in crate::passes) fn remove(kernel: &Kernel, mut body: Block) -> Block {
    let mut live = Live { kernel, entities: FxHashSet::default() };
    // A loop carries liveness backwards round its back edge, so iterate to a fixed point.
    loop {
        let before = live.entities.len();
        live.mark(&body);
        if live.entities.len() == before {
            break;
        }
    }
    live.sweep(&mut body);
    body
}

/// Something that can be live.
#[derive(PartialEq, Eq, Hash)]
enum Entity {
    Temp(Temp),
    Var(Var),
    Label(Label),
    Buffer(BufferId),
}

struct Live<'a> {
    kernel: &'a Kernel,
    entities: FxHashSet<Entity>,
}

impl Live<'_> {
    /// Returns whether an operation is live in itself, whatever its nested blocks hold.
    fn needs(&self, op: &Op) -> bool {
        let live = |entity| self.entities.contains(&entity);
        let matters = |access: &Access| match access.target {
            // Even an atomic load stays, since it may synchronise with another thread.
            Target::Memory(_) if access.atomic => true,
            _ if access.kind == AccessKind::Read => false,
            Target::Variable(var) => live(Entity::Var(var)),
            Target::Fresh(buffer) => live(Entity::Buffer(buffer)),
            Target::Memory(place) => {
                live(Entity::Buffer(place.buffer))
                    || matches!(self.kernel.buffer(place.buffer).space, Space::Global(_))
            }
            Target::Image(_) | Target::FaultRecord => true,
        };
        let effects = op.effects();
        // A `Loop` stays, since it may never end, or may be waiting for another thread.
        effects.orders
            || effects.is_asynchronous
            || effects.control == Control::Repeats
            || matches!(*op, Op::Break(label) if live(Entity::Label(label)))
            || effects.accesses.iter().any(matters)
            || op.results().iter().any(|&temp| live(Entity::Temp(temp)))
    }

    /// Marks what the live statements of `block` depend on. Returns whether the block has any live statement.
    fn mark(&mut self, block: &[Stmt]) -> bool {
        let mut any = false;
        for Stmt { op, .. } in block.iter().rev() {
            if op.blocks().fold(self.needs(op), |needed, inner| self.mark(inner) | needed) {
                any = true;
                op.operands(|operand| self.entities.extend(operand.temp().map(Entity::Temp)));
                self.entities.extend(op.label().map(Entity::Label));
                self.entities.extend(op.effects().accesses.into_iter().filter_map(
                    |access| match access.target {
                        Target::Memory(place) => Some(Entity::Buffer(place.buffer)),
                        Target::Variable(var) => Some(Entity::Var(var)),
                        Target::Fresh(_) | Target::Image(_) | Target::FaultRecord => None,
                    },
                ));
            }
        }
        any
    }

    /// Removes the dead statements, and the unused results of atomics.
    fn sweep(&self, block: &mut Block) {
        block.retain_mut(|Stmt { op, .. }| {
            op.blocks_mut().for_each(|inner| self.sweep(inner));
            if let Op::Atomic { old, .. } = op {
                old.take_if(|temp| !self.entities.contains(&Entity::Temp(*temp)));
            }
            self.needs(op) || op.blocks().any(|inner| !inner.is_empty())
        });
    }
}
