//! The shapes that a tile may have, and the refusals of all others.

use pitchstone_codegen::ir::{Level, TileShape, WARP};

use crate::array::Pull;
use crate::capture::recorder::{context, fail, threads};
use crate::value::number::{Exp, Num};

/// The registers of one thread and of one block, and how many a thread needs besides a tile.
const THREAD_REGISTERS: usize = 255;
const BLOCK_REGISTERS: usize = 1 << 16;
const OTHER_REGISTERS: usize = 31;

fn name(level: Level) -> String {
    format!("{level:?}").to_lowercase()
}

pub(super) fn known(rows: Exp<usize>, cols: Exp<usize>) -> (usize, usize) {
    rows.known().zip(cols.known()).unwrap_or_else(|| {
        fail("a tile's rows and columns must be known at capture; cut one out with `tile(origin, (rows, cols), pad)`")
    })
}

/// The rows and the columns of a view.
pub(super) fn sides<T: Num>(matrix: Pull<Pull<T>>) -> (usize, usize) {
    known(matrix.len(), matrix.transpose().len())
}

pub(super) fn require_level(shape: TileShape) {
    if context().level != shape.level {
        let [holder, user] = [shape.level, context().level].map(name);
        fail(format!(
            "a {holder} holds this tile, so the code of a {user} cannot use it; store it with `push().compute()` first"
        ));
    }
}

/// The shape of a new tile at the current level, unless the hardware cannot hold it.
pub(super) fn checked<T: Num>(rows: usize, cols: usize) -> TileShape {
    let level = context().level;
    let holders = match level {
        Level::Warp => WARP as usize,
        Level::Block => threads(),
        _ => fail("a tile belongs to a block or a warp; make it inside `per_block` or `per_warp`"),
    };
    if size_of::<T>() > 8 {
        fail("a tile holds numbers of up to 64 bits");
    }
    let rounded = |side: usize, unit| side.max(1).checked_next_multiple_of(unit).unwrap_or(unit);
    let fitting = (rounded(rows, 16), if cols == 1 { 1 } else { rounded(cols, 8) });
    if fitting != (rows, cols) {
        fail(format!(
            "a tile has a multiple of 16 rows, and a multiple of 8 columns or just one, but this is {rows} by {cols}; \
             {} by {} would fit",
            fitting.0, fitting.1
        ));
    }
    let spare = THREAD_REGISTERS.min(BLOCK_REGISTERS / threads()) - OTHER_REGISTERS;
    // The four lanes of a quad each hold the element of a row.
    let (held, most) = (rows.saturating_mul(cols.max(4)), spare * holders * 4 / size_of::<T>().max(2));
    if held > most {
        let side = most.isqrt() / 16 * 16;
        fail(format!(
            "a tile of {rows} by {cols} does not fit in the registers of a {}'s {holders} threads, which can spare {spare} \
             each; at most {most} elements fit, such as {side} by {side}",
            name(level)
        ));
    }
    TileShape { level, rows: rows as u32, cols: cols as u32, ty: T::TYPE }
}
