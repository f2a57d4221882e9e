//! [`Tile::add_product`], and the staging of its factors in shared memory.

use pitchstone_codegen::ir::{self, Op, Staged, TileKind, Type};

use super::Tile;
use super::shape::sides;
use crate::array::{Pull, Storage};
use crate::capture::recorder::{build, fail, here, trial};
use crate::control::par;
use crate::value::number::{Exp, Num, lit};

/// The bytes of a factor, along the inner dimension `k`, that one `mma` instruction consumes.
const DEPTH_BYTES: usize = 32;

mod sealed {
    use super::{Pull, Tile};

    pub enum Left<T> {
        View(Pull<Pull<T>>),
        Tile(Tile<T>),
    }

    pub trait Sealed<T> {
        fn left(self) -> Left<T>;
    }
}

use sealed::{Left, Sealed};

/// The left factor of [`Tile::add_product`]: a `Pull<Pull<T>>` or a `Tile<T>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the left factor of a product of `{T}`s",
    note = "both factors have one element type; the left is a `Pull` of rows or a `Tile`, and the right a `Pull` of rows"
)]
pub trait Factor<T>: Sealed<T> {}

impl<T> Factor<T> for Pull<Pull<T>> {}
impl<T> Factor<T> for Tile<T> {}

impl<T> Sealed<T> for Pull<Pull<T>> {
    fn left(self) -> Left<T> {
        Left::View(self)
    }
}

impl<T> Sealed<T> for Tile<T> {
    fn left(self) -> Left<T> {
        Left::Tile(self)
    }
}

/// Describes all of `storage` as a row-major matrix for a tile operation. `depth_major` says that its stored
/// rows are indexed by the inner dimension `k`.
pub(super) fn whole<T: Num>(storage: Storage<T>, (rows, cols): (u32, u32), depth_major: bool) -> Staged {
    Staged { place: storage.places(lit(0))[0].0, rows, cols, depth_major }
}

/// Returns whether a view's columns are contiguous in memory, as they are after `transpose`. It records one
/// read as a trial, and inspects the addresses.
fn is_column_major<T: Num>(matrix: Pull<Pull<T>>, (rows, cols): (usize, usize)) -> bool {
    let ([row, col], statements) = trial(|| {
        let index =
            |end| build(|builder| builder.index(ir::Value::u64(0), lit(end).word(), ir::Value::u64(1)));
        let [row, col] = [rows, cols].map(index);
        matrix.at(Exp::new(row.into())).at(Exp::new(col.into()));
        [row, col]
    });
    build(|builder| {
        ir::any(
            &statements,
            &|op| matches!(op, Op::Load { from, .. } if builder.is_contiguous_in(from.index, [col, row])),
        )
    })
}

/// Copies a matrix to shared memory, and describes the copy. `depth_is_down` says that the inner dimension
/// `k` indexes its rows, as in a right factor.
///
/// A 16-bit matrix is copied in the order of its source, so that the reads are coalesced. Any other is stored
/// with `k` contiguous.
pub(super) fn stage<T: Num>(matrix: Pull<Pull<T>>, depth_is_down: bool) -> Staged {
    let (rows, cols) = sides(matrix);
    // `ldmatrix` transposes only 16-bit elements.
    let transposes = if size_of::<T>() == 2 { is_column_major(matrix, (rows, cols)) } else { depth_is_down };
    let (stored, len) =
        (if transposes { (cols as u32, rows as u32) } else { (rows as u32, cols as u32) }, lit(rows * cols));
    let storage = Storage::<T>::here(len, "add_product").named(if depth_is_down { "right" } else { "left" });
    par(ir::Level::Thread, len, |index| {
        let (major, minor) = super::position(index, stored.1);
        let (row, col) = if transposes { (minor, major) } else { (major, minor) };
        storage.store(index, matrix.at(row).at(col));
    });
    whole(storage, stored, depth_is_down != transposes)
}

impl<T: Num> Tile<T> {
    /// Returns this tile plus the matrix product of `left` and `right`, computed on tensor cores.
    ///
    /// For a tile of m by n, `left` is m by k and `right` is k by n. The factors are `f16` or `bf16` for a
    /// tile of `f32`, or `i8` for a tile of `i32`, whose sums wrap. k is a multiple of 16, or of 32 for `i8`.
    /// Capture fails for any other types or shapes.
    ///
    /// A factor that is a view is read once, and staged in shared memory. In a `#[pipeline(n)]` loop that
    /// copy runs ahead of time, unless the view transforms its elements.
    ///
    /// Float sums are not rounded as in Rust, and their last bits depend on the GPU.
    #[track_caller]
    #[doc(alias = "dot", alias = "matmul")]
    pub fn add_product<F: Num>(self, left: impl Factor<F>, right: Pull<Pull<F>>) -> Tile<T> {
        here();
        let (shape, left) = (self.shape_here(), left.left());
        if !matches!((F::TYPE, T::TYPE), (Type::F16 | Type::BF16, Type::F32) | (Type::I8, Type::I32)) {
            fail(format!(
                "tensor cores add products of `f16` or `bf16` to `f32`, and of `i8` to `i32`, but not of `{}` to `{}`; \
                 convert the factors with `map`",
                std::any::type_name::<F>(),
                std::any::type_name::<T>()
            ));
        }
        let (rows, depth) = match left {
            Left::View(matrix) => sides(matrix),
            Left::Tile(tile) => (tile.shape_here().rows as usize, tile.shape().cols as usize),
        };
        let ((right_rows, cols), unit) = (sides(right), DEPTH_BYTES / size_of::<F>());
        if (rows, right_rows, cols) != (shape.rows as usize, depth, shape.cols as usize) || cols == 1 {
            fail(format!(
                "a product of {rows} by {depth} and {right_rows} by {cols} cannot be added to a tile of {} by {}; the shapes \
                 must be m by k, k by n and m by n, where n is a multiple of 8",
                shape.rows, shape.cols
            ));
        }
        if depth == 0 || !depth.is_multiple_of(unit) || depth > 1 << 16 {
            let fitting = depth.clamp(1, 1 << 16).next_multiple_of(unit);
            fail(format!(
                "the factors' common side must be a multiple of {unit}, but it is {depth}; {fitting} would fit"
            ));
        }
        let (mut tiles, mut staged) = (vec![self.0.word()], Vec::new());
        match left {
            Left::View(matrix) => staged.push(stage(matrix, false)),
            Left::Tile(tile) => tiles.push(tile.0.word()),
        }
        staged.push(stage(right, true));
        let kind = TileKind::Product { factors: F::TYPE, depth: depth as u32 };
        Tile::of(build(|builder| builder.tile(kind, shape, tiles, staged)))
    }
}
