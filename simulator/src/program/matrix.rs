//! The operands of the tensor-core instructions, and the layout of their elements among a warp's lanes.
//!
//! A *fragment* is the part of a matrix that one lane holds in its registers. A *factor* is A or B in
//! `D = A * B + C`, a *sum* is C or D, and the *depth* is the dimension K that is summed over.
//!
//! A lane is in *quad* `lane / 4`, at *position* `lane % 4`. A register of a factor packs elements that are
//! adjacent along the depth, the first in its low bits. So one register, across all lanes, holds 8 lines of
//! 16 bytes: rows of A, or columns of B.

use super::Access;

/// The element type of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixFormat {
    F16,
    BF16,
    /// An `f32` whose low 13 bits are ignored.
    TF32,
    F32,
    S8,
    U8,
    S32,
}

impl MatrixFormat {
    pub fn bytes(self) -> usize {
        match self {
            MatrixFormat::S8 | MatrixFormat::U8 => 1,
            MatrixFormat::F16 | MatrixFormat::BF16 => 2,
            MatrixFormat::TF32 | MatrixFormat::F32 | MatrixFormat::S32 => 4,
        }
    }

    /// Returns how many elements one 32-bit register holds.
    pub fn packing(self) -> usize {
        4 / self.bytes()
    }
}

/// The generations of tensor cores, which round differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    /// Ampere and Ada.
    Ampere,
    /// Hopper and Blackwell.
    Hopper,
}

/// A matrix multiply-accumulate, `D = A * B + C`, where A has 16 rows and B has 8 columns.
///
/// The registers of A, B and C start at `src[Mma::A]`, `src[Mma::B]` and `src[Mma::C]`. `dst` holds D.
#[derive(Clone, Copy, Debug)]
pub struct Mma {
    /// The element types of A and B.
    pub factors: [MatrixFormat; 2],
    /// The element types of C and D.
    pub sums: [MatrixFormat; 2],
    /// The dimension K: the columns of A, and the rows of B.
    pub depth: usize,
    /// Whether an integer sum saturates rather than wraps.
    pub saturates: bool,
    pub generation: Generation,
}

/// One of the matrices of an [`Mma`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fragment {
    A,
    B,
    /// C or D.
    Sums,
}

impl Mma {
    pub const A: usize = 0;
    pub const B: usize = 4;
    pub const C: usize = 6;
    pub const ROWS: usize = 16;
    pub const COLUMNS: usize = 8;
}

impl Fragment {
    /// Returns how many of the matrix's elements each lane holds.
    pub fn elements(self, depth: usize) -> usize {
        match self {
            Fragment::A => depth / 2,
            Fragment::B => depth / 4,
            Fragment::Sums => 4,
        }
    }

    /// Returns the coordinates of a lane's element number `index`: (row, depth) in A, (column, depth) in B,
    /// and (row, column) in C or D.
    #[inline]
    pub fn position(self, format: MatrixFormat, lane: usize, index: usize) -> (usize, usize) {
        let (quad, position, packing) = (lane / 4, lane % 4, format.packing());
        let (register, depth) = (index / packing, position * packing + index % packing);
        match self {
            Fragment::A => (quad + register % 2 * 8, register / 2 * 4 * packing + depth),
            Fragment::B => (quad, register * 4 * packing + depth),
            Fragment::Sums => (quad + index / 2 * 8, 2 * position + index % 2),
        }
    }
}

/// An `ldmatrix` or `stmatrix`. Each register, across all lanes, holds an 8 by 8 matrix of 16-bit elements.
///
/// Lane `8 * j + r` supplies the address of row `r` of matrix `j`. A load's registers are `dst`, and a
/// store's are `src[2..]`.
#[derive(Clone, Copy, Debug)]
pub struct Matrices {
    /// The access to one 16-byte row.
    pub access: Access,
    /// The number of matrices: 1, 2 or 4.
    pub count: usize,
    pub transposed: bool,
    pub stores: bool,
}

impl Matrices {
    /// Locates one 16-bit half of a lane's register in memory. Returns the lane that supplies the row's
    /// address, and the column in that row.
    #[inline]
    pub fn position(&self, register: usize, lane: usize, half: usize) -> (usize, usize) {
        let (quad, along) = (lane / 4, lane % 4 * 2 + half);
        if self.transposed { (8 * register + along, quad) } else { (8 * register + quad, along) }
    }
}
