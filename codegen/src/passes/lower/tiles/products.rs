//! Lowers products of tiles to `ldmatrix` and `mma`.
//!
//! Both factors are treated alike, as *lines* that run along the depth (the `k` dimension): the rows of the
//! left factor, and the columns of the right one. One register across a warp holds 8 lines by one *chunk* of
//! 16 bytes. An `mma` takes 16 lines by 2 chunks of the left factor and 8 lines by 2 chunks of the right, and
//! updates 16 by 8 accumulators.

use super::warp_grid::WarpGrid;
use crate::builder::Builder;
use crate::ir::{Binary, Buffer, Layout, Op, Place, Space, Staged, Temp, TileShape, Type, Value};
use crate::passes::optimise::halves::pack;
use crate::passes::staging::{CHUNK_BYTES, Swizzle, in_each_thread};

/// A position in a factor: the line in units of 8, and the depth in chunks.
type Position<T> = (T, T);

/// The dimension that varies fastest among the matrices of one `ldmatrix`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum First {
    Lines,
    Depth,
}

/// Emits an `ldmatrix` that loads `count` (2 or 4) neighbouring registers of a staged factor, starting at
/// `offset` from the warp's `corner`.
fn load(
    b: &mut Builder,
    (grid, staged): (WarpGrid, &Staged),
    corner: Position<Value>,
    offset: Position<usize>,
    (first, count): (First, usize),
) -> Vec<Value> {
    let (minor, major) = (grid.digit(b, 8, 2), grid.digit(b, 16, count as u32 / 2));
    let (line, depth) = if first == First::Lines { (minor, major) } else { (major, minor) };
    let [line, depth] = [(b.add(corner.0, line), offset.0 as u64), (b.add(corner.1, depth), offset.1 as u64)];
    let ((eights, more), column) = if staged.depth_major { (depth, line) } else { (line, depth) };
    let (start, within) = (b.mul(eights, Value::u64(8)), grid.digit(b, 1, 8));
    let row = b.add(start, within);
    let index = Swizzle::of(b, staged).chunk_at(b, (row, 8 * more), column);
    let from = Place { index: b.add(staged.place.index, index), ..staged.place };
    let to: Vec<Temp> = (0..count).map(|_| b.temp(Type::U32)).collect();
    b.push(Op::LoadMatrices { to: to.clone(), from, transposed: staged.depth_major });
    to.into_iter().map(Value::from).collect()
}

/// Loads a staged matrix of 16-bit elements as a tile, and returns its slots.
pub(super) fn load_tile(b: &mut Builder, grid: WarpGrid, shape: TileShape, staged: &Staged) -> Vec<Value> {
    let ((rows, cols), corner) = (grid.slots(shape), grid.corner(b, shape));
    let mut slots = vec![Value::FALSE; rows * cols];
    for (row, chunk) in
        (0..rows).step_by(2).flat_map(|row| (0..cols / 2).step_by(2).map(move |chunk| (row, chunk)))
    {
        let count = 2 * (cols / 2 - chunk).min(2);
        for (at, word) in
            load(b, (grid, staged), corner, (row, chunk), (First::Lines, count)).into_iter().enumerate()
        {
            let (slot, high) =
                ((row + at % 2) * cols + 2 * (chunk + at / 2), b.binary(Binary::Shr, word, Value::u32(16)));
            (slots[slot], slots[slot + 1]) = (b.with_bits(word, shape.ty), b.with_bits(high, shape.ty));
        }
    }
    slots
}

/// The left factor of a product.
pub(super) enum Left<'a> {
    Staged(Staged),
    /// A tile of 16-bit elements in which each warp holds whole rows. Two neighbouring 8 by 8 squares of a
    /// tile already have the layout that `mma` needs for this factor.
    Slots(&'a [Value]),
}

impl<'a> Left<'a> {
    /// Prepares a tile as a left factor. Unless its slots already have the right layout, it is stored to
    /// shared memory.
    pub fn of_tile(b: &mut Builder, grid: WarpGrid, shape: TileShape, slots: &'a [Value]) -> Left<'a> {
        if grid.across == 1 && shape.ty.is_half() {
            return Left::Slots(slots);
        }
        let TileShape { level, rows, cols, ty } = shape;
        let space = Space::Group { level, len: rows * cols, launch_len: None, in_registers: None };
        let buffer = b.kernel.new_buffer(Buffer { name: Some("factor"), layout: Layout::scalar(ty), space });
        let staged = Staged {
            place: Place { buffer, index: Value::u64(0), offset: 0 },
            rows,
            cols,
            depth_major: false,
        };
        b.push(Op::Alloc(buffer));
        let (swizzle, (_, own_cols)) = (Swizzle::of(b, &staged), grid.slots(shape));
        let body = b.block(|b| {
            for (slot, &value) in slots.iter().enumerate() {
                let (row, col) = grid.position(b, shape, (slot / own_cols, slot % own_cols));
                let start = b.mul(row, Value::u64(cols.into()));
                let index = b.add(start, col);
                let index = swizzle.index(b, index);
                b.store(Place { index, ..staged.place }, value, Value::TRUE);
            }
        });
        in_each_thread(b, body);
        Left::Staged(staged)
    }
}

/// Emits the `mma`s that add `left * right` to the accumulators `sums`, which are the slots of a tile of
/// `shape`.
pub(super) fn add_product(
    b: &mut Builder,
    (grid, shape): (WarpGrid, TileShape),
    sums: &mut [Value],
    (left, right): (Left<'_>, &Staged),
    (factors, depth): (Type, u32),
) {
    let ((rows, cols), (top, leftmost), zero) = (grid.slots(shape), grid.corner(b, shape), Value::u64(0));
    let chunks = (depth * factors.size() / CHUNK_BYTES) as usize;
    for chunk in (0..chunks).step_by(2) {
        let mut left_at = |row: usize| match &left {
            Left::Staged(staged) => load(b, (grid, staged), (top, zero), (row, chunk), (First::Lines, 4)),
            Left::Slots(slots) => {
                let pairs = (0..4).map(|at| 2 * ((row + at % 2) * chunks + chunk + at / 2));
                pairs.map(|slot| pack(b, slots[slot], slots[slot + 1])).collect()
            }
        };
        let lefts: Vec<Vec<Value>> = (0..rows).step_by(2).map(&mut left_at).collect();
        for line in (0..cols / 2).step_by(2) {
            let count = 2 * (cols / 2 - line).min(2);
            let rights = load(b, (grid, right), (leftmost, zero), (line, chunk), (First::Depth, count));
            for (line, right) in (line..).zip(rights.chunks(2)) {
                for (pair, left) in lefts.iter().enumerate() {
                    let slots = [0, 1, cols, cols + 1].map(|at| 2 * pair * cols + 2 * line + at);
                    let operands = [left, right, &slots.map(|slot| sums[slot])].concat();
                    let to = slots.map(|_| b.temp(shape.ty));
                    b.push(Op::Mma { to, factors, operands });
                    slots.into_iter().zip(to).for_each(|(slot, sum)| sums[slot] = sum.into());
                }
            }
        }
    }
}
