//! Code that `Gemm` and `Attention` share: their tuning parameters, their shape checks, and their epilogue.

use pitchstone::prelude::*;
use pitchstone::tile::Tile;
use pitchstone::{Error, Result};

/// The number of warps that keeps a large GPU busy. It does not depend on the device, so a shape is split,
/// and its sums are ordered, in the same way everywhere.
const ENOUGH_WARPS: usize = 1024;

/// The staged type of a tuple of four `usize`s.
pub(super) type Usize4 = (Exp<usize>, Exp<usize>, Exp<usize>, Exp<usize>);
/// The staged type of a tuple of two `usize`s.
pub(super) type Usize2 = (Exp<usize>, Exp<usize>);

/// The tuning parameters of a tensor-core kernel. `cargo xtask bench --sweep` tries others than the defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Blocking {
    pub threads: u32,
    /// The rows of a block's tile of the result.
    pub rows: usize,
    /// The columns of a block's tile of the result.
    pub cols: usize,
    /// How far one iteration advances along the reduced dimension: `k` in a product, or the keys in
    /// attention.
    pub step: usize,
    /// The depth of the software pipeline.
    pub stages: usize,
}

impl Blocking {
    /// Decides how to split the reduced dimension, of length `len`, when `blocks` blocks are too few to fill
    /// a GPU. No split gets much less than `least` of it. Returns the number of splits, and the steps in
    /// each.
    pub fn split(self, blocks: usize, len: usize, least: usize) -> (usize, usize) {
        let (warps, steps) = (blocks.saturating_mul(self.threads as usize / 32), len.div_ceil(self.step));
        let splits = (ENOUGH_WARPS / warps.max(1)).min(len / least).max(1);
        let each = steps.div_ceil(splits).max(1);
        (steps.div_ceil(each).max(1), each)
    }
}

/// Fails to compile unless `T` is `f16` or `bf16`.
pub(super) fn require_half<T: Float>() {
    const { assert!(size_of::<T>() == 2, "the inputs of `Gemm` and `Attention` must be `f16` or `bf16`") }
}

/// Returns the product of `sides`, or an error about `what` if it overflows.
pub(super) fn count(what: &str, sides: [usize; 3]) -> Result<usize> {
    let product =
        if sides.contains(&0) { Some(0) } else { sides.into_iter().try_fold(1, usize::checked_mul) };
    let [x, y, z] = sides;
    product.ok_or_else(|| {
        Error::invalid_input(format!("{what} would have {x} x {y} x {z} elements, which overflows a `usize`"))
    })
}

/// Fails unless `len` is the product of `sides`. The error calls the array `what`, and its sides `names`.
pub(super) fn require_len(what: &str, len: usize, names: &str, sides: [usize; 3]) -> Result<()> {
    let (wanted, [x, y, z]) = (count(what, sides)?, sides);
    match len == wanted {
        true => Ok(()),
        false => Err(Error::invalid_input(format!(
            "{what} needs {names} = {x} x {y} x {z} = {wanted} elements, but has {len}"
        ))),
    }
}

/// Block level: writes `tile` at `corner` of matrix number `matrix` in `out`, and skips the elements outside
/// it. Each matrix has `sides` rows and columns.
#[kernel]
pub(super) fn store<O: Float>(
    tile: Tile<f32>,
    out: Writer<O>,
    matrix: usize,
    corner: (usize, usize),
    sides: (usize, usize),
) {
    let write = |(down, across): (usize, usize), x: O| {
        let (row, col) = (corner.0 + down, corner.1 + across);
        if row < sides.0 && col < sides.1 {
            out.write((matrix * sides.0 + row) * sides.1 + col, x);
        }
    };
    // In an accumulator's layout, four lanes hold 8 consecutive elements. Those fill a 32-byte sector only as
    // `f32`s, so narrower results go through shared memory to coalesce their stores.
    if size_of::<O>() < 4 {
        Pull::indices_2d(tile.rows(), tile.cols())
            .zip(tile.map(|x| x as O).push().compute())
            .for_each(|(at, x)| write(at, x));
    } else {
        tile.for_each(|at, x| write(at, x as O));
    }
}
