//! Tiles: matrices that the threads of a block or warp hold between them, in registers.
//!
//! Until the pass `tiles` gives each thread its share, a tile is one opaque `U32`. So variables and selects carry it as
//! they carry a number. The constant 0 stands for a tile that has no value yet.
//!
//! The user's closures are the bodies of ordinary `Par`s with an item for each element, row by row. This doubles a tile:
//!
//! ```text
//! alloc @t
//! par thread %i < 4096 {
//!   %x: f32 = tile element %old
//!   store (add %x, %x) to @t[%i]
//! }
//! %new: u32 = tile collect @t[0]
//! ```

use super::{Level, Place, Temp, Type, Value};

/// What a tile is, besides its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileShape {
    /// Who holds it: a `Warp` or a `Block`.
    pub level: Level,
    /// A multiple of 16.
    pub rows: u32,
    /// A multiple of 8, or 1.
    pub cols: u32,
    /// Its element.
    pub ty: Type,
}

/// A matrix that fills a buffer, row by row. One `Par` writes it, and only the operation that names it reads it.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Staged {
    /// Its first element.
    pub place: Place,
    /// As it is stored.
    pub rows: u32,
    /// As it is stored.
    pub cols: u32,
    /// Whether each stored row is one step of a product's depth.
    pub depth_major: bool,
}

/// What a [`TileOp`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TileKind {
    /// In a `Par`, gives the item's element of a tile. A tile with one column gives that of the item's row.
    Element,
    /// Makes its `Par` the operator of a reduction of a tile's rows, to 1 column or to 8. It gives two partial results, and
    /// the `Par` stores their combination.
    Pair,
    /// Gives the tile that a `Par` has stored.
    Collect,
    /// Gives a staged matrix of 16-bit elements as a tile. Its columns count as the depth.
    Load,
    /// Gives the first tile plus a product. The left factor is the second tile, if there is one. The others are staged.
    Product {
        /// The element of both factors.
        factors: Type,
        /// The columns of the left factor, which fill a multiple of 32 bytes.
        depth: u32,
    },
}

/// An operation on tiles.
#[derive(Clone, Debug, Hash)]
pub struct TileOp {
    /// What it does.
    pub kind: TileKind,
    /// The shape of the tile that it gives, or else of the one that it reads.
    pub shape: TileShape,
    /// Its results.
    pub to: Vec<Temp>,
    /// The tiles that it reads.
    pub tiles: Vec<Value>,
    /// The buffers that it reads.
    pub staged: Vec<Staged>,
}

impl TileOp {
    /// Whether its result is a tile, and so whether all threads that hold it take part.
    pub fn gives_tile(&self) -> bool {
        !matches!(self.kind, TileKind::Element | TileKind::Pair)
    }

    /// The shape of each tile that it reads.
    pub fn operand_shapes(&self) -> impl Iterator<Item = (Value, TileShape)> {
        let left = match self.kind {
            TileKind::Product { factors, depth } => TileShape { cols: depth, ty: factors, ..self.shape },
            _ => self.shape,
        };
        self.tiles.iter().copied().zip([self.shape, left])
    }
}
