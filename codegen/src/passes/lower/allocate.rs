//! The `allocate` pass: places each remaining stored array in memory.
//!
//! An array of a block or warp gets an offset in shared memory, and an array of one thread goes to local
//! memory. The pass computes each array's live range, and lets arrays whose live ranges are disjoint share
//! their bytes.
//!
//! ```text
//! // before                        // after
//! @row: u32 in each block[64]      @row: u32 in shared[64] at 0
//! ```
//!
//! Each warp needs its own copy of a warp's array. Warps may be at different points of the code at one time,
//! so each gets a private *slab* that holds all such arrays, and their indices are offset by `warp * stride`.
//! Arrays whose length is known only at launch follow all the others; see [`sized_at_launch`].
//!
//! # Soundness
//!
//! A live range runs from an array's first access to its last. It is widened to a whole loop if the array was
//! allocated before the loop, since its contents may carry into the next iteration. It is also widened to a
//! whole region of a lower level, since the threads there run at their own pace and no barrier can stand
//! inside it.
//!
//! A thread may still be reading the old array when another thread starts to write the new one. `synchronise`
//! runs next and compares accesses by address, so it places a barrier between them.
//!
//! The pass refuses a kernel that needs more memory than any GPU has.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::sized_at_launch::{self, Wanted};
use crate::analysis::sectors::VECTOR_BYTES;
use crate::builder::{Builder, Rewrite};
use crate::intervals::{self, Interval, Order};
use crate::ir::{Block, BufferId, Expr, Fault, Level, Location, Op, Space, Stmt, Type, Value, WARP};
use crate::passes::Context;

/// More shared memory than any GPU has. Whether a smaller amount fits is checked against the actual device.
const MOST_SHARED_BYTES: u64 = 1 << 20;

/// The most local memory for one thread's arrays. CUDA allows 512 KiB, which must also hold spilled
/// registers.
const MOST_PRIVATE_BYTES: u64 = 384 << 10;

/// Reusing bytes may cost a barrier, which a small array is not worth. So an array of up to this size is
/// never overlaid.
const SMALL_BYTES: u64 = 128;
/// The most small arrays that are exempt from overlaying.
const MOST_KEPT: usize = 8;

/// A live range, as the positions of its first and last statement in a pre-order walk.
pub(super) type Life = RangeInclusive<usize>;

fn hull(a: &Life, b: &Life) -> Life {
    *a.start().min(b.start())..=*a.end().max(b.end())
}

/// The state of the walk that computes live ranges.
#[derive(Default)]
struct Lives {
    position: usize,
    /// The position of each buffer's first `Alloc`.
    allocated: BTreeMap<BufferId, usize>,
    /// The live range of each buffer that is accessed.
    lives: BTreeMap<BufferId, Life>,
    /// The range that covers all warp code with arrays of its own, during which the slabs are live.
    warp_code: Option<Life>,
    /// The line to report if the kernel needs too much memory.
    last_alloc: Option<Location>,
}

impl Lives {
    /// Extends the live ranges over `block`, and returns the buffers that it accesses.
    fn block(&mut self, b: &Builder, block: &[Stmt]) -> Vec<BufferId> {
        let mut touched = Vec::new();
        for Stmt { op, at } in block {
            self.position += 1;
            let start = self.position;
            let mut here: Vec<BufferId> = op.blocks().flat_map(|inner| self.block(b, inner)).collect();
            here.extend(op.places().map(|(place, _)| place.buffer));
            let span = start..=self.position;
            for &buffer in &here {
                let Space::Group { level, .. } = b.kernel.buffer(buffer).space else { continue };
                let whole = match *op {
                    _ if op.effects().is_loop() => self.allocated.get(&buffer).is_none_or(|&at| at < start),
                    Op::Region { level: inner, .. } => inner < level,
                    _ => !op.is_structured(),
                };
                if whole {
                    self.lives
                        .entry(buffer)
                        .and_modify(|life| *life = hull(life, &span))
                        .or_insert(span.clone());
                }
                if let (Op::Region { level: Level::Warp, .. }, Level::Warp) = (op, level) {
                    self.warp_code = Some(hull(self.warp_code.as_ref().unwrap_or(&span), &span));
                }
            }
            if let Op::Alloc(buffer) = *op {
                self.allocated.entry(buffer).or_insert(start);
                self.last_alloc = Some(at);
            }
            touched.extend(here);
        }
        touched.sort_unstable();
        touched.dedup();
        touched
    }
}

/// The lowest offset for each of `wanted` at which it meets nothing that is live with it, and the total size.
fn first_fit(wanted: &[(Life, u64)]) -> (Vec<u64>, u64) {
    let interval = |(life, bytes): &(Life, u64)| Interval {
        bytes: bytes.next_multiple_of(VECTOR_BYTES.into()),
        live: *life.start()..life.end().saturating_add(1),
    };
    let placed = intervals::first_fit(&Vec::from_iter(wanted.iter().map(interval)), Order::EarliestFirst);
    (placed.offsets, placed.size)
}

pub(in crate::passes) fn run(cx: &mut Context, mut body: Block) -> Result<Block, Fault> {
    let b = &mut cx.b;
    let mut found = Lives::default();
    found.block(b, &body);
    // A run-time choice among arrays may still access one whose `Alloc` was in a branch that has been folded
    // away. The access's guard never holds, but the array must be declared.
    for &id in found.lives.keys() {
        found.allocated.entry(id).or_insert_with(|| {
            body.insert(0, Stmt { op: Op::Alloc(id), at: body[0].at });
            0
        });
    }
    let [mut of_warps, mut of_block] = [const { (Vec::new(), Vec::new()) }; 2];
    let (mut private, mut sized) = (0, Vec::new());
    for &id in found.allocated.keys() {
        let buffer = &mut b.kernel.buffers[id.0 as usize];
        let Space::Group { level, len, launch_len, .. } = buffer.space else { continue };
        // C has no empty arrays.
        let (len, life) = (len.max(1), found.lives.remove(&id));
        let bytes = u64::from(len) * u64::from(buffer.layout.size);
        let (ids, wanted) = if level == Level::Warp { &mut of_warps } else { &mut of_block };
        match life {
            Some(life) if let Some(len) = launch_len => sized.push(Wanted { id, level, len, life }),
            Some(life) if level > Level::Thread => {
                ids.push((id, len));
                wanted.push((life, bytes));
            }
            _ => {
                private += life.map_or(0, |_| bytes);
                buffer.space = Space::Local { len };
            }
        }
    }
    for (life, _) in of_block.1.iter_mut().filter(|(_, bytes)| *bytes <= SMALL_BYTES).take(MOST_KEPT) {
        *life = 0..=usize::MAX;
    }
    let (in_slab, slab) = first_fit(&of_warps.1);
    let warps = u64::from(b.kernel.threads / WARP);
    of_block.1.push((found.warp_code.unwrap_or(0..=0), slab * warps));
    let (in_block, total) = first_fit(&of_block.1);
    let limits =
        [(total, MOST_SHARED_BYTES, "shared memory"), (private, MOST_PRIVATE_BYTES, "memory in each thread")];
    if let Some((bytes, _, what)) = limits.into_iter().find(|&(bytes, most, _)| bytes > most) {
        let message =
            format!("this kernel needs {bytes} bytes of {what}, more than any GPU has; store smaller chunks");
        return Err(Fault { at: found.last_alloc.unwrap_or(b.at), message });
    }
    b.kernel.shared_bytes = total as u32;
    for (&(id, len), &offset) in of_block.0.iter().zip(&in_block) {
        b.kernel.buffers[id.0 as usize].space = Space::Shared { offset: offset as u32, len };
    }
    let mut copies = BTreeMap::new();
    for (&(id, len), offset) in of_warps.0.iter().zip(in_slab) {
        let buffer = &mut b.kernel.buffers[id.0 as usize];
        let stride = slab / u64::from(buffer.layout.size);
        let offset = (in_block[of_block.0.len()] + offset) as u32;
        buffer.space = Space::Shared { offset, len: (stride * (warps - 1)) as u32 + len };
        copies.insert(id, Copies::OfWarps { stride: Value::u64(stride) });
    }
    copies.extend(sized_at_launch::place(b, &mut cx.planner, sized));
    Ok(Slabs { b, copies }.run(&body))
}

/// The arrangement of a buffer's copies in shared memory, when a block has more than one.
#[derive(Clone, Copy)]
pub(super) enum Copies {
    /// Each warp has a copy, which starts `stride` elements after the previous warp's.
    OfWarps { stride: Value },
    /// Each thread has a copy, and the copies are interleaved, so that equal indices fall in different banks.
    OfThreads,
}

/// Rewrites each access to a buffer with several copies, so that it addresses the copy of its own warp or
/// thread.
struct Slabs<'a> {
    b: &'a mut Builder,
    copies: BTreeMap<BufferId, Copies>,
}

impl Rewrite for Slabs<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if !stmt.op.places().any(|(place, _)| self.copies.contains_key(&place.buffer)) {
            return self.copy(stmt);
        }
        let b = &mut *self.b;
        let thread = b.expr(Expr::ThreadIndex);
        let thread = b.cast(thread, Type::U64);
        let warp = b.div(thread, Value::u64(WARP.into()));
        let mut op = b.renamed_op(&stmt.op);
        for place in op.places_mut() {
            let (first, second) = match self.copies.get(&place.buffer) {
                Some(&Copies::OfWarps { stride }) => {
                    let stride = b.cast(stride, Type::U64);
                    (b.mul(warp, stride), place.index)
                }
                Some(Copies::OfThreads) => (b.mul(place.index, Value::u64(b.kernel.threads.into())), thread),
                None => continue,
            };
            place.index = b.add(first, second);
        }
        b.push(op);
    }
}
