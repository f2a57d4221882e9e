//! The transpose of a matrix that is stored row by row, through tiles in shared memory.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::{Tiling, written};

/// A square of 32 by 32, for which each thread has two loads in flight.
pub(crate) const TILING: Tiling = Tiling::new(128, 8);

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

/// The transpose of a matrix of `rows` rows and `cols` columns.
pub fn transpose<T: Element>(
    xs: &impl Readable<Item = T>,
    rows: usize,
    cols: usize,
) -> Result<CUDAVector<T>> {
    written(xs.view().pool(), xs.len(), |out| transpose_into(xs, rows, cols, out))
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
