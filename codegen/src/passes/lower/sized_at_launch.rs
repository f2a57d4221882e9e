//! The part of `allocate` that places buffers whose length only the launch knows.
//!
//! They follow the other buffers in shared memory. Buffers of one level and one element type that are never live together
//! share an *area*, which is as long as the longest of them. The plan computes where each area starts, and passes that to
//! the kernel as a parameter. It also computes the total, which the launch asks for.

use super::allocate::{Copies, Life};
use crate::analysis::sectors::VECTOR_BYTES;
use crate::builder::Builder;
use crate::ir::{Binary, BufferId, Expr, Level, Space, Type, Value, WARP};
use crate::plan::Planner;

/// A greater length counts as this, which is still far too much, so that no sum of bytes overflows.
const LONGEST: u64 = 1 << 36;

pub(super) struct Wanted {
    pub id: BufferId,
    pub level: Level,
    pub len: Value,
    pub life: Life,
}

/// Places the buffers. It gives those of which a block has several copies.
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
        // A wide access needs each copy to start at a multiple of 16 bytes. The threads' copies together are one.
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

/// A `U64` of the plan as a `U32` of the kernel. It fits in any launch that is not refused.
fn as_param(b: &mut Builder, planner: &mut Planner, value: Value, name: &'static str) -> Value {
    let narrow = match value.known() {
        Some(known) => Value::int(Type::U32, known),
        None => planner.step(Expr::Cast(value, Type::U32)),
    };
    planner.param(b, narrow, Some(name))
}
