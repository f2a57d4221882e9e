//! The checks on a tile's shape and level.

use pitchstone_codegen::ir::{Level, TileShape, WARP};

use crate::array::Pull;
use crate::capture::recorder::{context, fail, threads};
use crate::value::number::{Exp, Num};

/// The most registers that one thread can have.
const THREAD_REGISTERS: usize = 255;
/// The most registers that one block can have.
const BLOCK_REGISTERS: usize = 1 << 16;
/// How many registers of each thread are reserved for values other than the tile.
const OTHER_REGISTERS: usize = 31;

fn name(level: Level) -> String {
    format!("{level:?}").to_lowercase()
}

/// Returns `rows` and `cols` as host numbers. Refuses the kernel unless both are known at capture.
pub(super) fn known(rows: Exp<usize>, cols: Exp<usize>) -> (usize, usize) {
    rows.known().zip(cols.known()).unwrap_or_else(|| {
        fail("a tile's rows and columns must be known at capture; cut one out with `tile(origin, (rows, cols), pad)`")
    })
}

/// Returns the numbers of rows and columns of a view. Refuses the kernel unless both are known at capture.
pub(super) fn sides<T: Num>(matrix: Pull<Pull<T>>) -> (usize, usize) {
    known(matrix.len(), matrix.transpose().len())
}

/// Refuses the kernel unless the current level is the one that holds the tile.
pub(super) fn require_level(shape: TileShape) {
    if context().level != shape.level {
        let [holder, user] = [shape.level, context().level].map(name);
        fail(format!(
            "a {holder} holds this tile, so the code of a {user} cannot use it; store it with `push().compute()` first"
        ));
    }
}

/// Returns the shape of a new tile at the current level. Refuses the kernel if the hardware cannot hold such
/// a tile.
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
    // In a one-column tile, all four lanes of a quad hold a copy of their row's element.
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
