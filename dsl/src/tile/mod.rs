//! Matrix tiles in registers, and their products on tensor cores.
//!
//! A product on tensor cores does not round as Rust's arithmetic does, so they are used only where a kernel
//! calls [`Tile::add_product`]. The manual's page `tensor-cores.md` gives the error bound.

mod product;
mod shape;

use std::marker::PhantomData;

use pitchstone_codegen::ir::{Binary, Level, Op, TileKind, TileOp, TileShape};
pub use product::Factor;
use shape::{checked, require_level, sides};

use crate::array::{Pull, Push, Storage, view};
use crate::capture::recorder::{build, fail, here};
use crate::control::par;
use crate::value::number::{Exp, Num, lit};
use crate::value::{Leaf, Parts, Stage, Value};

/// A matrix that is distributed over the registers of a block's or a warp's threads, like an `mma`
/// accumulator fragment.
///
/// Its shape is known at capture: a multiple of 16 rows, by a multiple of 8 columns or by one column. It is a
/// value, which a `let mut`, an `if` or a loop can carry. Unlike a view of a `Pull`, each method computes its
/// result at once, and runs its closure once for each element, in the thread that holds that element.
///
/// A tile belongs to the block or the warp whose code made it, and capture fails if code at another level
/// operates on it.
///
/// ```
/// # use pitchstone::prelude::*;
/// use pitchstone::tile::Tile;
///
/// #[kernel]
/// fn squares(xs: Pull<f16>) -> Push<f32> {
///     xs.split_up(16 * 16).per_warp(|xs| {
///         let matrix = xs.split_up(16);
///         Tile::filled(16, 16, 0.0).add_product(matrix, matrix).push()
///     })
/// }
///
/// # let cuda = Cuda::new()?;
/// let halves = cuda.filled(256, f16::from_f32(0.5))?;
/// assert_eq!(cuda.capture(64, squares)?.call((&halves,))?.copy_out()?, [4.0; 256]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[must_use = "a `Tile`'s methods give a new tile, and leave the old one as it was"]
#[doc(alias = "fragment", alias = "accumulator", alias = "mma")]
// The `u32` is a symbolic IR value that names the tile, so that control flow carries it like any scalar. The
// compiler chooses which thread holds which element, and replaces the value with registers.
pub struct Tile<T>(Exp<u32>, PhantomData<fn() -> T>);

impl<T> Clone for Tile<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Tile<T> {}

#[diagnostic::do_not_recommend]
impl<T: Num> Stage for Tile<T> {
    type Exp = Self;
}

#[diagnostic::do_not_recommend]
impl<T: Num> Value for Tile<T> {
    type Host = Self;
}

#[diagnostic::do_not_recommend]
impl<T: Num> Parts for Tile<T> {
    crate::__written_as!(Self);

    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.0.__leaves(f);
    }

    fn __blank() -> Self {
        Tile(lit(0), PhantomData)
    }
}

/// Returns the row and the column of element `index` of a row-major matrix with `cols` columns.
fn position(index: Exp<usize>, cols: u32) -> (Exp<usize>, Exp<usize>) {
    let cols = lit(cols as usize);
    (index.binary(Binary::Div, cols), index.binary(Binary::Rem, cols))
}

impl<T: Num> Tile<T> {
    /// Returns the tile's shape. Refuses the kernel if the value is a placeholder, or has passed through
    /// memory.
    fn shape(self) -> TileShape {
        build(|builder| builder.tile_shape(self.0.word())).unwrap_or_else(|| match self.0.known() {
            Some(_) => fail("this tile has no value yet; start it with `Tile::filled`"),
            None => fail(
                "a tile lives in registers, so it cannot be stored in memory, and cannot be chosen from a long array by an \
                 index that is not known at capture",
            ),
        })
    }

    /// Returns the tile's shape, for an operation in which all its threads take part. Refuses the kernel
    /// unless the current level is the tile's.
    fn shape_here(self) -> TileShape {
        let shape = self.shape();
        require_level(shape);
        shape
    }

    /// Reads `N` of the tile's elements for the current item of a parallel loop over a tile's positions.
    /// `kind` says which elements.
    fn read<const N: usize>(self, kind: TileKind) -> [Exp<T>; N] {
        let shape = self.shape();
        build(|builder| {
            let to = [(); N].map(|()| builder.temp(T::TYPE));
            builder.push(Op::Tile(TileOp {
                kind,
                shape,
                to: to.into(),
                tiles: vec![self.0.word()],
                staged: Vec::new(),
            }));
            to.map(|temp| Exp::new(temp.into()))
        })
    }

    /// Reads the element at the current item's position.
    fn element(self) -> Exp<T> {
        self.read::<1>(TileKind::Element)[0]
    }

    /// Returns the tile whose element at each position is `f(position)`. It records a parallel loop that
    /// stores the elements, and a `Collect` that turns the stored array into a tile.
    fn make(rows: usize, cols: usize, f: impl Fn((Exp<usize>, Exp<usize>)) -> Exp<T>) -> Tile<T> {
        let (shape, len) = (checked::<T>(rows, cols), lit(rows * cols));
        let storage = Storage::<T>::here(len, "Tile");
        par(Level::Thread, len, |index| storage.store(index, view(|| f(position(index, shape.cols)))));
        let staged = vec![product::whole(storage, (shape.rows, shape.cols), false)];
        Tile::of(build(|builder| builder.tile(TileKind::Collect, shape, Vec::new(), staged)))
    }

    fn of(word: pitchstone_codegen::ir::Value) -> Tile<T> {
        Tile(Exp::new(word), PhantomData)
    }

    /// Returns a tile of `rows` by `cols` in which every element is `x`. It has the limits of
    /// [`from_fn`](Tile::from_fn).
    #[track_caller]
    pub fn filled(rows: Exp<usize>, cols: Exp<usize>, x: Exp<T>) -> Tile<T> {
        Tile::from_fn(rows, cols, move |_| x)
    }

    /// Returns a tile of `rows` by `cols` whose element at `(row, col)` is `f((row, col))`.
    ///
    /// Capture fails outside block or warp code. It also fails unless the shape is known at capture, is one
    /// that a tile may have, and fits in the registers.
    #[track_caller]
    pub fn from_fn(
        rows: Exp<usize>,
        cols: Exp<usize>,
        f: impl Fn((Exp<usize>, Exp<usize>)) -> Exp<T> + Sync,
    ) -> Tile<T> {
        here();
        let (rows, cols) = shape::known(rows, cols);
        Tile::make(rows, cols, f)
    }

    /// Returns a tile with the elements of `matrix`, which is often a [`tile`](Pull::tile) of a larger one.
    /// Its shape has the limits of [`from_fn`](Tile::from_fn).
    #[track_caller]
    pub fn load(matrix: Pull<Pull<T>>) -> Tile<T> {
        here();
        let (rows, cols) = sides(matrix);
        let shape = checked::<T>(rows, cols);
        // A thread's pair of 16-bit elements is too small for an efficient load, so they are staged in shared
        // memory.
        if T::TYPE.size() == 2 && cols > 1 {
            let staged = vec![product::stage(matrix, false)];
            return Tile::of(build(|builder| builder.tile(TileKind::Load, shape, Vec::new(), staged)));
        }
        Tile::make(rows, cols, |(row, col)| matrix.at(row).at(col))
    }

    /// Returns the number of rows, which is known at capture.
    pub fn rows(self) -> Exp<usize> {
        lit(self.shape().rows as usize)
    }

    /// Returns the number of columns, which is known at capture.
    pub fn cols(self) -> Exp<usize> {
        lit(self.shape().cols as usize)
    }

    /// Returns the tile of `f(x)` for each element `x`.
    #[track_caller]
    pub fn map<U: Num>(self, f: impl Fn(Exp<T>) -> Exp<U> + Sync) -> Tile<U> {
        self.map_indexed(move |_, x| f(x))
    }

    /// Returns the tile of `f((row, col), x)` for each element `x`.
    #[track_caller]
    pub fn map_indexed<U: Num>(
        self,
        f: impl Fn((Exp<usize>, Exp<usize>), Exp<T>) -> Exp<U> + Sync,
    ) -> Tile<U> {
        here();
        let shape = self.shape_here();
        Tile::make(shape.rows as usize, shape.cols as usize, |at| f(at, self.element()))
    }

    /// Returns the tile of `f(x, y)`, for each element `x` and the element `y` at the same position of
    /// `other`.
    ///
    /// If `other` has one column, it is broadcast along each row. Capture fails if it has any other shape
    /// than that or this tile's.
    #[track_caller]
    pub fn zip_with<U: Num, V: Num>(
        self,
        other: Tile<U>,
        f: impl Fn(Exp<T>, Exp<U>) -> Exp<V> + Sync,
    ) -> Tile<V> {
        here();
        let (mine, theirs) = (self.shape_here(), other.shape_here());
        if theirs.rows != mine.rows || ![1, mine.cols].contains(&theirs.cols) {
            fail(format!(
                "`zip_with` on a tile of {0} by {1} needs another of that shape, or of {0} by 1, but this is {2} by {3}",
                mine.rows, mine.cols, theirs.rows, theirs.cols
            ));
        }
        Tile::make(mine.rows as usize, mine.cols as usize, |_| f(self.element(), other.element()))
    }

    /// Reduces each row with `op`, and returns a tile with one column. `op` must be associative and
    /// commutative.
    #[track_caller]
    pub fn reduce_rows(self, op: impl Fn(Exp<T>, Exp<T>) -> Exp<T> + Sync) -> Tile<T> {
        here();
        self.reduce_to(1, op)
    }

    /// Reduces each row to 8 partial results, by combining the columns that are equal modulo 8, and returns a
    /// tile with 8 columns. `op` must be associative and commutative.
    ///
    /// This needs no exchange between threads. So a loop can accumulate such partial results, and call
    /// [`reduce_rows`](Tile::reduce_rows) once after its end.
    #[track_caller]
    pub fn reduce_rows_partly(self, op: impl Fn(Exp<T>, Exp<T>) -> Exp<T> + Sync) -> Tile<T> {
        here();
        self.reduce_to(8, op)
    }

    /// Reduces each row to `cols` columns. A tile that is no wider than that is returned unchanged.
    fn reduce_to(self, cols: u32, op: impl Fn(Exp<T>, Exp<T>) -> Exp<T>) -> Tile<T> {
        match self.shape_here() {
            shape if shape.cols <= cols => self,
            shape => Tile::make(shape.rows as usize, cols as usize, |_| {
                let [a, b] = self.read(TileKind::Pair);
                op(a, b)
            }),
        }
    }

    /// Returns the elements in row-major order, as a [`Push`] in which each is written by the thread that
    /// holds it. The `Push` must be used at the tile's level.
    #[track_caller]
    pub fn push(self) -> Push<T> {
        here();
        let len = self.rows() * self.cols();
        Push::make(len, false, move |sink| {
            self.shape_here();
            par(Level::Thread, len, |index| sink(index, self.element()));
        })
    }

    /// Calls `f((row, col), x)` for each element `x`, in no particular order. `f` may have side effects.
    #[track_caller]
    pub fn for_each(self, f: impl Fn((Exp<usize>, Exp<usize>), Exp<T>) + Sync) {
        here();
        let cols = self.shape_here().cols;
        par(Level::Thread, self.rows() * self.cols(), |index| f(position(index, cols), self.element()));
    }
}
