//! Lowers a second form of a kernel, in which the sanitizer can detect races between items.
//!
//! An *item* is one iteration of a `Par`. Items run in no order, so two items that access one word race,
//! unless both read it or both use atomics. The optimised kernel can hide such a race: the compiler may give
//! both items to one thread, merge their accesses, or keep the word in a register. So the simulator first
//! tries a launch on a form that has had no optional pass, and that marks where each item starts:
//!
//! ```text
//! // before                       // after
//! par thread %i < %n {            boundary thread statement
//!   store %x to @sums[%half]      par thread %i < %n {
//! }                                 boundary thread item
//!                                   store %x to @sums[%half]
//!                                 }
//!                                 boundary thread statement
//! ```
//!
//! The sanitizer treats an access as unordered with the accesses between the last `statement` mark and the
//! last `item` mark, since those belong to earlier items of the same `Par`.

use std::mem;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{
    self, AccessKind, Block, Boundary, BufferId, Kernel, Op, Role, Space, Stmt, Target, Temp, Value,
};
use crate::{Options, Plan, passes};

/// How the items of one `Par` use a buffer.
#[derive(Default)]
struct Uses {
    non_atomic: bool,
    writes: bool,
    /// Whether some access has an index other than the item's own.
    has_other_index: bool,
}

/// Returns whether two items of a recorded kernel might access one word, other than by both reading it or
/// both using atomics. The answer is conservative: `false` means that no race is possible.
pub(crate) fn may_race(kernel: &Kernel) -> bool {
    ir::any(
        &kernel.body,
        &|op| matches!(op, Op::Par { index, body, .. } if items_may_conflict(kernel, *index, body)),
    )
}

/// Returns whether two items of the `Par` with this `index` and `body` might race.
fn items_may_conflict(kernel: &Kernel, index: Temp, body: &[Stmt]) -> bool {
    let (mut uses, mut own) = (FxHashMap::<BufferId, Uses>::default(), FxHashSet::default());
    let mut writes_image = false;
    ir::walk(body, &mut |stmt| {
        for access in stmt.op.effects().accesses {
            let writes = access.kind != AccessKind::Read;
            match access.target {
                Target::Memory(place) => {
                    let found = uses.entry(place.buffer).or_default();
                    found.non_atomic |= !access.atomic;
                    found.writes |= writes;
                    found.has_other_index |= place.index != Value::Temp(index);
                }
                Target::Fresh(buffer) => _ = own.insert(buffer),
                Target::Image(_) => writes_image |= writes,
                Target::Variable(_) | Target::FaultRecord => {}
            }
        }
    });
    // Outputs have their own test for two writes to one element, and only the library uses scratch memory and
    // the log. A buffer that the item allocates is private to it.
    let is_shared = |buffer: &BufferId| match kernel.buffer(*buffer).space {
        Space::Global(ref role) => matches!(role, Role::Mutable(_)),
        _ => !own.contains(buffer),
    };
    writes_image
        || uses
            .iter()
            .any(|(buffer, uses)| uses.non_atomic && uses.writes && uses.has_other_index && is_shared(buffer))
}

/// Lowers a recorded kernel with its items marked. Every stored array stays in memory, where the sanitizer
/// sees its accesses. Returns `None` if the arrays do not all fit there.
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

/// Inserts `Boundary` statements round each `Par` in `block`, and at the start of its body.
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
