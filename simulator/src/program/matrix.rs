//! The operands of the matrix instructions, and where their elements lie among a warp's lanes.
//!
//! A lane is in *quad* `lane / 4`, at *position* `lane % 4`. A register of a factor holds neighbours along the depth, the
//! first in its low bits. So one register of all lanes is 8 lines of 16 bytes: rows of A, or columns of B.

use super::Access;

/// The type of a factor or a sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F16,
    BF16,
    /// An `f32` whose low 13 bits are ignored.
    TF32,
    F32,
    S8,
    U8,
    S32,
}

impl Format {
    pub fn bytes(self) -> usize {
        match self {
            Format::S8 | Format::U8 => 1,
            Format::F16 | Format::BF16 => 2,
            Format::TF32 | Format::F32 | Format::S32 => 4,
        }
    }

    /// How many elements a register holds.
    pub fn packing(self) -> usize {
        4 / self.bytes()
    }
}

/// The generations of tensor cores, which round differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    /// Also Ada.
    Ampere,
    /// Also Blackwell.
    Hopper,
}

/// `D = A * B + C`, where A has 16 rows and B has 8 columns.
///
/// The sources hold A from [`Mma::A`] on, and likewise B and C. The destinations hold D.
#[derive(Clone, Copy, Debug)]
pub struct Mma {
    /// Of A and of B.
    pub factors: [Format; 2],
    /// Of C and of D.
    pub sums: [Format; 2],
    pub depth: usize,
    /// Whether an integer sum stops at the limits of its type.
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
    /// How many elements each lane holds.
    pub fn elements(self, depth: usize) -> usize {
        match self {
            Fragment::A => depth / 2,
            Fragment::B => depth / 4,
            Fragment::Sums => 4,
        }
    }

    /// Where element `index` of a lane lies: as row and depth in A, column and depth in B, and row and column in a sum.
    #[inline]
    pub fn position(self, format: Format, lane: usize, index: usize) -> (usize, usize) {
        let (quad, position, packing) = (lane / 4, lane % 4, format.packing());
        let (register, depth) = (index / packing, position * packing + index % packing);
        match self {
            Fragment::A => (quad + register % 2 * 8, register / 2 * 4 * packing + depth),
            Fragment::B => (quad, register * 4 * packing + depth),
            Fragment::Sums => (quad + index / 2 * 8, 2 * position + index % 2),
        }
    }
}

/// `ldmatrix` or `stmatrix`: each register is a matrix of 8 by 8 elements of 16 bits.
///
/// Lane `8 * j + r` has the address of row `r` of matrix `j`. The registers are the destinations, or `src[2..]`.
#[derive(Clone, Copy, Debug)]
pub struct Matrices {
    /// Of one row, which has 16 bytes.
    pub access: Access,
    /// 1, 2 or 4.
    pub count: usize,
    pub transposed: bool,
    pub stores: bool,
}

impl Matrices {
    /// The lane whose row holds this half of a lane's register, and the column in that row.
    #[inline]
    pub fn position(&self, register: usize, lane: usize, half: usize) -> (usize, usize) {
        let (quad, along) = (lane / 4, lane % 4 * 2 + half);
        if self.transposed { (8 * register + along, quad) } else { (8 * register + quad, along) }
    }
}
