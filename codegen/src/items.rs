//! A second form of a kernel, in which the sanitizer can tell items apart.
//!
//! The items of a `Par` run in no order, so two that touch one word race. But the compiler may give both to one thread,
//! merge their accesses or keep the word in a register, and the finished kernel then shows no race. So the simulator
//! first tries a launch on a form that has had no optional pass, and that marks where each item starts:
//!
//! ```text
//! par thread %i < %n {          boundary thread statement
//!   store %x to @sums[%half]    par thread %i < %n {
//! }                               boundary thread item
//!                                 store %x to @sums[%half]
//!                               }
//!                               boundary thread statement
//! ```
//!
//! An access is unordered with those that were made between the last `statement` mark and the last `item` mark.

use std::mem;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{
    self, AccessKind, Block, Boundary, BufferId, Kernel, Op, Role, Space, Stmt, Target, Temp, Value,
};
use crate::{Options, Plan, passes};

/// How the items of one `Par` use a buffer.
#[derive(Default)]
struct Uses {
    plain: bool,
    writes: bool,
    /// Whether some access is at another index than the item's own.
    strays: bool,
}

/// Whether two items of a recorded kernel might touch one word, other than by reading it or with atomics.
pub(crate) fn may_race(kernel: &Kernel) -> bool {
    ir::any(&kernel.body, &|op| matches!(op, Op::Par { index, body, .. } if may_meet(kernel, *index, body)))
}

fn may_meet(kernel: &Kernel, index: Temp, body: &[Stmt]) -> bool {
    let (mut uses, mut own) = (FxHashMap::<BufferId, Uses>::default(), FxHashSet::default());
    let mut paints = false;
    ir::walk(body, &mut |stmt| {
        for access in stmt.op.effects().accesses {
            let writes = access.kind != AccessKind::Read;
            match access.target {
                Target::Memory(place) => {
                    let found = uses.entry(place.buffer).or_default();
                    found.plain |= !access.atomic;
                    found.writes |= writes;
                    found.strays |= place.index != Value::Temp(index);
                }
                Target::Fresh(buffer) => _ = own.insert(buffer),
                Target::Image(_) => paints |= writes,
                Target::Variable(_) | Target::FaultRecord => {}
            }
        }
    });
    // An output has its own test for collisions, which needs no order. Only the library uses scratch and the log.
    let is_shared = |buffer: &BufferId| match kernel.buffer(*buffer).space {
        Space::Global(ref role) => matches!(role, Role::Mutable(_)),
        _ => !own.contains(buffer),
    };
    paints || uses.iter().any(|(buffer, uses)| uses.plain && uses.writes && uses.strays && is_shared(buffer))
}

/// Lowers a recorded kernel with its items marked. `None` if its arrays are too large to all be in memory.
pub(crate) fn marked(mut kernel: Kernel) -> Option<(Kernel, Plan)> {
    for buffer in &mut kernel.buffers {
        if let Space::Group { in_registers, .. } = &mut buffer.space {
            *in_registers = None;
        }
    }
    mark(&mut kernel.body);
    let options = Options { optimise: false, ..Options::default() };
    passes::lower(kernel, &options, &mut String::new()).ok()
}

fn mark(block: &mut Block) {
    for mut stmt in mem::take(block) {
        stmt.op.blocks_mut().for_each(mark);
        let Op::Par { level, ref mut body, .. } = stmt.op else {
            block.push(stmt);
            continue;
        };
        let boundary = |of| Stmt { op: Op::Boundary(level, of), at: stmt.at };
        body.insert(0, boundary(Boundary::Item));
        let edge = boundary(Boundary::Statement);
        block.extend([edge.clone(), stmt, edge]);
    }
}
