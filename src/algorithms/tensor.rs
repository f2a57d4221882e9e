//! What the algorithms on tensor cores have in common: their tilings, their checks of shapes, and their epilogue.

use pitchstone::prelude::*;
use pitchstone::tile::Tile;
use pitchstone::{Error, Result};

/// The warps that keep a large GPU busy. It is the same for all devices, so that each brackets its sums alike.
const ENOUGH_WARPS: usize = 1024;

/// The staged type of a tuple of four sizes, and of two.
pub(super) type Four = (Exp<usize>, Exp<usize>, Exp<usize>, Exp<usize>);
pub(super) type Two = (Exp<usize>, Exp<usize>);

/// How a block works through its part. The benchmark's sweep tries others than the defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Blocking {
    pub threads: u32,
    /// Of the block's part of the result.
    pub rows: usize,
    pub cols: usize,
    /// How much of the long dimension one iteration takes: the depth of a product, or the keys of attention.
    pub step: usize,
    pub stages: usize,
}

impl Blocking {
    /// If `blocks` are too few, several share the long dimension of each, and take at least `least` of its `len`. This gives
    /// their number, and the steps of each.
    pub fn split(self, blocks: usize, len: usize, least: usize) -> (usize, usize) {
        let (warps, steps) = (blocks.saturating_mul(self.threads as usize / 32), len.div_ceil(self.step));
        let shares = (ENOUGH_WARPS / warps.max(1)).min(len / least).max(1);
        let each = steps.div_ceil(shares).max(1);
        (steps.div_ceil(each).max(1), each)
    }
}

/// Refuses, when the program is built, a float that tensor cores do not take.
pub(super) fn require_half<T: Float>() {
    const { assert!(size_of::<T>() == 2, "the inputs of `Gemm` and `Attention` must be `f16` or `bf16`") }
}

/// How many elements an array with these sides has.
pub(super) fn count(what: &str, sides: [usize; 3]) -> Result<usize> {
    let product =
        if sides.contains(&0) { Some(0) } else { sides.into_iter().try_fold(1, usize::checked_mul) };
    let [x, y, z] = sides;
    product.ok_or_else(|| {
        Error::invalid_input(format!("{what} would have {x} x {y} x {z} elements, which overflows a `usize`"))
    })
}

/// Refuses an array whose length is not the product of its sides, which `names` describes.
pub(super) fn require_len(what: &str, len: usize, names: &str, sides: [usize; 3]) -> Result<()> {
    let (wanted, [x, y, z]) = (count(what, sides)?, sides);
    match len == wanted {
        true => Ok(()),
        false => Err(Error::invalid_input(format!(
            "{what} needs {names} = {x} x {y} x {z} = {wanted} elements, but has {len}"
        ))),
    }
}

/// Writes a tile at `corner` of one of the matrices of `out`, but for the elements that lie outside that.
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
    // Four lanes hold 8 neighbours. Those fill a sector only if they are `f32`s, so narrower ones are regrouped first.
    if size_of::<O>() < 4 {
        Pull::indices_2d(tile.rows(), tile.cols())
            .zip(tile.map(|x| x as O).push().compute())
            .for_each(|(at, x)| write(at, x));
    } else {
        tile.for_each(|at, x| write(at, x as O));
    }
}
