//! Tiled transpose of a row-major matrix, in one launch.
//!
//! Each block reads a square tile row by row into shared memory, and writes it out column by column. Both the
//! global loads and the global stores are then coalesced. The compiler pads the shared array, so that reading
//! its columns causes no bank conflicts.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::{Tiling, with_new_vector};

/// For elements of four bytes this is a 32 x 32 tile, of which each thread has two 16-byte loads in flight.
pub(crate) const TILING: Tiling = Tiling::new(128, 8);

/// Transposes a `rows` x `cols` matrix through tiles of `side` x `side` elements. `side` is known at capture.
#[kernel]
fn transposed<T: Element>(xs: Pull<T>, rows: usize, cols: usize, side: usize) -> Push<T> {
    let matrix = xs.reshape(rows, cols);
    Push::from_fn(xs.len(), |out| {
        Pull::indices_2d(rows.div_ceil(side), cols.div_ceil(side)).for_each_block(|(down, across)| {
            let (top, left) = (down * side, across * side);
            // The padding is never written out, so any element will do.
            let tile = matrix.tile((top, left), (side, side), xs.first()).compute();
            Pull::indices_2d(side, side).for_each(|(col, row)| {
                if left + col < cols && top + row < rows {
                    out.write((left + col) * rows + top + row, tile[row][col]);
                }
            });
        });
    })
}

/// Returns the transpose of a row-major matrix with `rows` rows and `cols` columns.
pub fn transpose<T: Element>(
    xs: &impl Readable<Item = T>,
    rows: usize,
    cols: usize,
) -> Result<CUDAVector<T>> {
    with_new_vector(xs.view().pool(), xs.len(), |out| transpose_into(xs, rows, cols, out))
}

/// Queues [`transpose`], into a vector of the same length.
pub fn transpose_into<T: Element>(
    xs: &impl Readable<Item = T>,
    rows: usize,
    cols: usize,
    out: &mut impl Writable<Item = T>,
) -> Result<()> {
    tiled(TILING, xs.view(), (rows, cols), out.view_mut())
}

/// Queues [`transpose`] with the given tiling. The tile is the largest square that fits it and has a power of
/// two as its side.
pub(crate) fn tiled<T: Element>(
    tiling: Tiling,
    xs: CUDASlice<'_, T>,
    (rows, cols): (usize, usize),
    mut out: CUDASliceMut<'_, T>,
) -> Result<()> {
    let side = 1usize << ((tiling.threads as usize * tiling.items_of(device_size_of::<T>())).ilog2() / 2);
    let transpose = kernel_fn!(|xs: Pull<T>, rows: usize, cols: usize| transposed(xs, rows, cols, side));
    xs.cuda().capture_once(side, tiling.threads, transpose)?.launch((xs, rows, cols), &mut out)
}
