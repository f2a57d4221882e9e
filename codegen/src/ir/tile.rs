//! Tiles: matrices that the threads of a block or warp hold together in registers, for the tensor cores.
//!
//! Until the `tiles` pass gives each thread its share, a whole tile is represented by one opaque `U32`, so
//! that variables and selects can carry it like a number. The constant 0 stands for a tile that has no value
//! yet.
//!
//! A user's closure over a tile is recorded as the body of an ordinary `Par`, with one item for each element
//! in row-major order. The `Par` stores its results to a placeholder buffer, which `collect` turns back into
//! a tile. This doubles the tile `%old`:
//!
//! ```text
//! alloc @t
//! par thread %i < 128 {
//!   %x: f32 = tile 16x8 element %old
//!   %y: f32 = add %x, %x
//!   store %y to @t[%i]
//! }
//! %new: u32 = tile 16x8 collect @t[0]
//! ```

use super::{Level, Place, Temp, Type, Value};

/// The type of a tile: its level, its dimensions and its element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileShape {
    /// The `Warp` or `Block` whose threads hold the tile.
    pub level: Level,
    /// The number of rows, a multiple of 16.
    pub rows: u32,
    /// The number of columns: a multiple of 8, or 1.
    pub cols: u32,
    /// The type of an element.
    pub ty: Type,
}

/// A matrix that fills a buffer in row-major order, as the operand of a tile operation. One `Par` writes the
/// buffer, and only that operation reads it.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Staged {
    /// The address of the first element.
    pub place: Place,
    /// The number of rows, as the matrix is stored.
    pub rows: u32,
    /// The number of columns, as the matrix is stored.
    pub cols: u32,
    /// Whether the stored matrix has one row for each step of the product's depth (its `k` dimension), so
    /// that `ldmatrix` must transpose it.
    pub depth_major: bool,
}

/// The kinds of [`TileOp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TileKind {
    /// Inside a `Par`, reads the current item's element of a tile. For a tile with one column, it reads the
    /// element of the item's row.
    Element,
    /// Inside a `Par`, marks the body as the operator that reduces a tile's rows to 1 column or to 8. It
    /// defines the operator's two operands, and the body stores their combination.
    Pair,
    /// Turns the buffer that a `Par` has just filled into a tile.
    Collect,
    /// Loads a staged matrix of 16-bit elements as a tile. The matrix's columns count as the depth.
    Load,
    /// Adds a matrix product to the first tile. The left factor is the second tile if there is one, and
    /// otherwise a staged matrix. The right factor is always staged.
    Product {
        /// The element type of both factors.
        factors: Type,
        /// The number of columns of the left factor. They fill a multiple of 32 bytes.
        depth: u32,
    },
}

/// An operation on tiles.
#[derive(Clone, Debug, Hash)]
pub struct TileOp {
    /// The kind of operation.
    pub kind: TileKind,
    /// The shape of the resulting tile, or of the tile that is read if the result is a scalar.
    pub shape: TileShape,
    /// The values that the operation defines.
    pub to: Vec<Temp>,
    /// The operands that are tiles.
    pub tiles: Vec<Value>,
    /// The operands that are matrices in buffers.
    pub staged: Vec<Staged>,
}

impl TileOp {
    /// Returns whether the result is a tile. All the threads that hold the tile must then execute the
    /// operation together.
    pub fn gives_tile(&self) -> bool {
        !matches!(self.kind, TileKind::Element | TileKind::Pair)
    }

    /// Returns each tile operand with its shape.
    pub fn operand_shapes(&self) -> impl Iterator<Item = (Value, TileShape)> {
        let left = match self.kind {
            TileKind::Product { factors, depth } => TileShape { cols: depth, ty: factors, ..self.shape },
            _ => self.shape,
        };
        self.tiles.iter().copied().zip([self.shape, left])
    }
}
