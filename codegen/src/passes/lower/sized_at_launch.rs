//! The part of `allocate` that places the buffers whose length is known only at launch.
//!
//! They follow the other buffers in shared memory. Buffers with the same level and element type share an
//! *area* if their live ranges are disjoint, and the area is as long as the longest of them. The launch plan
//! computes where each area starts, and passes that to the kernel as a parameter. It also computes the total
//! size, which the launch requests.

use super::allocate::{Copies, Life};
use crate::analysis::sectors::VECTOR_BYTES;
use crate::builder::Builder;
use crate::ir::{Binary, BufferId, Expr, Level, Space, Type, Value, WARP};
use crate::plan::Planner;

/// Lengths are clamped to this, so that no sum of bytes overflows. It is still far more than any launch can
/// get.
const LONGEST: u64 = 1 << 36;

/// A buffer to place, with its launch-constant length and its live range.
pub(super) struct Wanted {
    pub id: BufferId,
    pub level: Level,
    pub len: Value,
    pub life: Life,
}

/// Places the buffers after the kernel's other shared memory. Returns those that have a copy for each warp or
/// thread, with the arrangement of the copies.
pub(super) fn place(
    b: &mut Builder,
    planner: &mut Planner,
    mut wanted: Vec<Wanted>,
) -> Vec<(BufferId, Copies)> {
    wanted.sort_by_key(|buffer| *buffer.life.start());
    let mut areas: Vec<Vec<Wanted>> = Vec::new();
    for next in wanted {
        let kind = |buffer: &Wanted| (buffer.level, &b.kernel.buffer(buffer.id).layout);
        let is_free = |last: &Wanted| kind(last) == kind(&next) && last.life.end() < next.life.start();
        match areas.iter_mut().find(|area| area.last().is_some_and(is_free)) {
            Some(area) => area.push(next),
            None => areas.push(vec![next]),
        }
    }

    let (mut end, mut copies) = (Value::u64(b.kernel.shared_bytes.into()), Vec::new());
    for area in &areas {
        let (level, size) = (area[0].level, b.kernel.buffer(area[0].id).layout.size);
        let mut len = planner.import(b, area[0].len);
        for buffer in &area[1..] {
            let other = planner.import(b, buffer.len);
            len = planner.step(Expr::Binary(Binary::Max, len, other));
        }
        // Vector accesses need each copy to start at a multiple of 16 bytes. The threads' copies are
        // interleaved, and together fill such a multiple without rounding.
        let (count, unit) = match level {
            Level::Thread => (b.kernel.threads, 1),
            Level::Warp => (b.kernel.threads / WARP, u64::from(VECTOR_BYTES / size)),
            Level::Block | Level::Grid => (1, u64::from(VECTOR_BYTES / size)),
        };
        let mut apply = |op, x, constant| planner.step(Expr::Binary(op, x, Value::u64(constant)));
        let len = apply(Binary::Min, len, LONGEST);
        let len = apply(Binary::Add, len, unit - 1);
        let len = apply(Binary::And, len, !(unit - 1));
        let bytes = apply(Binary::Mul, len, u64::from(size * count));

        let start = as_param(b, planner, end, "shared_start");
        end = planner.step(Expr::Binary(Binary::Add, end, bytes));
        let several = match level {
            Level::Thread => Some(Copies::OfThreads),
            Level::Warp => Some(Copies::OfWarps { stride: as_param(b, planner, len, "warp_stride") }),
            Level::Block | Level::Grid => None,
        };
        for buffer in area {
            b.kernel.buffers[buffer.id.0 as usize].space = Space::SizedAtLaunch { start };
            copies.extend(several.map(|several| (buffer.id, several)));
        }
    }
    if !areas.is_empty() {
        planner.needs_shared(end);
    }
    copies
}

/// Passes a `U64` of the plan to the kernel as a `U32`. The value fits, or else the launch is refused for
/// needing too much shared memory.
fn as_param(b: &mut Builder, planner: &mut Planner, value: Value, name: &'static str) -> Value {
    let narrow = match value.known() {
        Some(known) => Value::int(Type::U32, known),
        None => planner.step(Expr::Cast(value, Type::U32)),
    };
    planner.param(b, narrow, Some(name))
}
