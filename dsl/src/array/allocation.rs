//! Sizing and allocating the buffers of an array that is stored for a block, warp or thread.

use pitchstone_codegen::ir::{self, Buffer, BufferId, Layout, Level, Op, Space};

use crate::capture::recorder::{build, context, fail, with};
use crate::value::number::{Exp, lit};
use crate::value::select;

/// The most bytes in one stored array of a thread, where its capacity is known at capture.
const MOST_PRIVATE_BYTES: usize = 64 << 10;
/// The most bytes in one stored array of a warp or a block, where its capacity is known at capture. The
/// device's own limit on shared memory is checked later.
const MOST_SHARED_BYTES: usize = 1 << 20;

/// Returns the size up to which an array of run-time length simply gets the most that it could need. A
/// constant capacity lets the array stay in registers.
fn small_bytes(level: Level) -> usize {
    if level == Level::Block { 16 << 10 } else { 1 << 10 }
}

/// Returns how many elements, of `size` bytes each, to allocate for an array of `len` elements at the current
/// level. The result is a constant or a launch constant.
///
/// Refuses the kernel at the grid level, or if `len` has no bound within the limits. `what` names the
/// operation in errors.
pub(crate) fn capacity(len: Exp<usize>, size: usize, what: &str) -> Exp<usize> {
    let level = context().level;
    if level == Level::Grid {
        fail(format!(
            "`{what}` cannot run at the grid, since blocks cannot wait for each other; use it inside `per_block` \
             or `per_warp`, or launch two kernels"
        ));
    }
    let longest = build(|builder| builder.bounds(len.word()).high) as usize;
    if longest.saturating_mul(size) <= small_bytes(level) {
        return lit(longest);
    }
    let bound = Exp::<usize>::new(build(|builder| builder.upper_bound(len.word())));
    let most = if level == Level::Thread { MOST_PRIVATE_BYTES } else { MOST_SHARED_BYTES };
    match (bound.known(), len.known()) {
        // A launch whose arguments skip this code needs no memory for it.
        (None, _) => select(launch_reaches_here(), bound, lit(0)),
        (Some(known), _) if known.saturating_mul(size) <= most => bound,
        (_, Some(len)) => fail(format!(
            "`{what}` would store {len} elements, which is more than the limit of {most} bytes; use smaller chunks"
        )),
        _ => fail(format!(
            "`{what}` needs a length that is known at the launch, but this one depends on data or on a loop, and may \
             be more than the limit of {most} bytes; bound it with `take(n)` or `min(n)`, for an `n` that depends \
             only on scalar arguments and lengths"
        )),
    }
}

/// Returns a launch constant that is false if the arguments alone rule out one of the enclosing `if` arms.
fn launch_reaches_here() -> Exp<bool> {
    let arms = with(|recorder| recorder.grid.arms().to_vec());
    let launch_constant =
        arms.into_iter().filter(|&(cond, _)| build(|builder| builder.is_launch_constant(cond)));
    launch_constant.fold(lit(true), |all, (cond, arm)| {
        all & if arm == 0 { Exp::new(cond) } else { !Exp::<bool>::new(cond) }
    })
}

/// Allocates consecutive buffers of `capacity` elements at `level`, one for each of `types`, and returns the
/// id of the first.
pub(super) fn allocate(
    level: Level,
    capacity: Exp<usize>,
    types: impl Iterator<Item = ir::Type>,
) -> BufferId {
    let (len, launch_len) = capacity.known().map_or((0, Some(capacity.word())), |len| (len, None));
    let space =
        Space::Group { level, len: len.try_into().unwrap_or(u32::MAX), launch_len, in_registers: None };
    build(|builder| {
        let first = BufferId(builder.kernel.buffers.len() as u32);
        for ty in types {
            let buffer = Buffer { name: None, layout: Layout::scalar(ty), space: space.clone() };
            let buffer = builder.kernel.new_buffer(buffer);
            builder.push(Op::Alloc(buffer));
        }
        first
    })
}
