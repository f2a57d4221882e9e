//! Nested arrays, `Pull<Pull<T>>`: splitting an array into chunks or rows, and flattening, transposing,
//! tiling and storing the result.
//!
//! A row is an ordinary array, whose entry is made when the outer array is read.

use pitchstone_codegen::ir::Binary;

use super::pull::checked_area;
use super::rows::{Chunk, Rows};
use super::{Entry, Pull};
use crate::capture::recorder::{check_shape, here, with};
use crate::control::predicated;
use crate::value::element::Element;
use crate::value::number::{Exp, lit};
use crate::value::{Stage, select};

/// Records a check that the chunk size `n` is not zero. `what` names the operation in the message.
fn require_size(n: Exp<usize>, what: &'static str) {
    check_shape(!n.is_zero(), [n; 2], &format!("`{what}` needs a size of at least 1"));
}

impl<T: Stage> Pull<T> {
    /// Returns `len / n`, and records a check that `n` is not zero and divides the length.
    fn exact_chunk_count(self, n: Exp<usize>, what: &'static str) -> Exp<usize> {
        require_size(n, what);
        check_shape(
            self.len().binary::<usize>(Binary::Rem, n).is_zero(),
            [self.len(), n],
            &format!(
                "`{what}` needs a size that divides the length, but the length is {{0}} and the size is {{1}}; \
                 `chunks` allows a short last chunk"
            ),
        );
        self.len().binary(Binary::Div, n)
    }

    /// Splits the array into chunks of `n` consecutive elements. The last may be shorter. Panics if `n` is
    /// zero.
    #[track_caller]
    pub fn chunks(self, n: Exp<usize>) -> Pull<Pull<T>> {
        here();
        require_size(n, "chunks");
        let (total, count) = (self.len(), self.len().ceiling(n));
        Pull::make(count, None, move |i| {
            let start = i * n;
            let len = (total - start).min(n);
            // Remember where this length came from, so that `Rows` knows that the chunks add up to `total`.
            let chunk = Chunk { index: i.word(), count: count.word(), size: n, total };
            with(|recorder| recorder.chunks.extend(len.known().is_none().then_some((len.word(), chunk))));
            self.window(start, len)
        })
    }

    /// Splits the array into chunks of exactly `n` consecutive elements. Panics if `n` is zero or does not
    /// divide the length.
    #[track_caller]
    #[doc(alias = "splitUp")]
    pub fn split_up(self, n: Exp<usize>) -> Pull<Pull<T>> {
        here();
        Pull::make(self.exact_chunk_count(n, "split_up"), None, move |i| self.window(i * n, n))
    }

    /// Splits the array into strided chunks of `n` elements: chunk `t` holds the elements `t`, `t + len / n`,
    /// `t + 2 * (len / n)` and so on.
    ///
    /// When each thread loops over one chunk, neighbouring threads read neighbouring elements, so the reads
    /// are coalesced. Panics if `n` is zero or does not divide the length.
    #[track_caller]
    pub fn coalesce(self, n: Exp<usize>) -> Pull<Pull<T>> {
        here();
        let count = self.exact_chunk_count(n, "coalesce");
        Pull::make(count, self.run_len(), move |t| Pull::make(n, Some(1), move |j| self.at(t + j * count)))
    }

    /// Returns all overlapping windows of `n` consecutive elements, or none if the array is shorter than `n`.
    /// Panics if `n` is zero.
    #[track_caller]
    pub fn windows(self, n: Exp<usize>) -> Pull<Pull<T>> {
        here();
        require_size(n, "windows");
        Pull::make(self.len().saturating_sub(n - lit(1)), self.run_len(), move |i| self.window(i, n))
    }

    /// Returns the rows of a row-major matrix, so that `m[row][col]` reads an element. Panics unless the
    /// length is `rows * cols`.
    #[track_caller]
    pub fn reshape(self, rows: Exp<usize>, cols: Exp<usize>) -> Pull<Pull<T>> {
        here();
        let (len, exact) = checked_area(rows, cols);
        let equal = len.equals(self.len());
        check_shape(
            equal,
            [len, self.len()],
            "`reshape` needs rows * cols = {0} elements, but the length is {1}",
        );
        let ok = exact & equal;
        Pull::make(rows, None, move |row| self.window_if(ok, row * cols, cols))
    }
}

impl<T: Stage> Pull<Pull<T>> {
    /// Measures the rows, and returns their shape and their run length.
    fn rows(self) -> (Rows, Option<usize>) {
        let mut run = None;
        let rows = Rows::measure(self.len(), |i| {
            let row = self.at(i);
            run = row.run_len();
            row.len()
        });
        (rows, run)
    }

    /// Reads the element at `row` and `col`, both of which must be in bounds according to `rows`. It checks
    /// that the row really has the length that `rows` predicts.
    fn cell(self, rows: Rows, row: Exp<usize>, col: Exp<usize>) -> T::Exp {
        let found = self.at(row);
        predicated(rows.check_len(row, found.len()), || found.at(col))
    }

    /// Returns the concatenation of the rows, whose shape has been measured already.
    fn flat(self, rows: Rows, run: Option<usize>) -> Pull<T> {
        Pull::make(rows.total, run, move |i| {
            let (row, col) = (i.binary(Binary::Div, rows.stride), i.binary(Binary::Rem, rows.stride));
            predicated(rows.valid, || self.cell(rows, row, col))
        })
    }

    /// Returns a view of all the rows, concatenated.
    ///
    /// All rows must have the same length, except that the last may be shorter; otherwise the kernel panics.
    /// Capture fails if that length depends on data.
    #[track_caller]
    pub fn flatten(self) -> Pull<T> {
        here();
        let (rows, run) = self.rows();
        self.flat(rows, run)
    }

    /// Returns a view of the columns, so that `m.transpose()[col][row]` is `m[row][col]`.
    ///
    /// Panics unless all rows have the same length. Capture fails if that length depends on data.
    #[track_caller]
    pub fn transpose(self) -> Pull<Pull<T>> {
        here();
        let (rows, _) = self.rows();
        let even = rows.count.at_most(lit(1)) | rows.last.equals(rows.stride);
        check_shape(
            even,
            [rows.stride, rows.last],
            "`transpose` needs rows of one length, but the first has {0} elements and the last {1}",
        );
        Pull::make(rows.last, None, move |col| {
            Pull::make(rows.count, Some(1), move |row| self.cell(rows, row, col))
        })
    }

    /// Returns a view of the rectangle of `size.0` rows and `size.1` columns whose top left corner is at
    /// `origin`. Positions outside the matrix read as `pad`.
    ///
    /// Index arithmetic wraps, so the origin `(row - 1, col - 1)` adds a halo even at row or column 0.
    pub fn tile(
        self,
        origin: (Exp<usize>, Exp<usize>),
        size: (Exp<usize>, Exp<usize>),
        pad: T::Exp,
    ) -> Pull<Pull<T>> {
        Pull::make(size.0, None, move |down| {
            Pull::make(size.1, None, move |across| {
                let (row, col) = (origin.0 + down, origin.1 + across);
                let has_row = row.below(self.len());
                let (has_col, x) = predicated(has_row, || {
                    let found = self.at(row);
                    let has_col = col.below(found.len());
                    (has_col, predicated(has_col, || found.at(col)))
                });
                select(has_row & has_col, x, pad)
            })
        })
    }
}

/// An item type for which [`Pull::compute`] works: an element, or a `Pull` of storable items.
#[diagnostic::on_unimplemented(
    message = "an array of `{Self}` cannot be stored",
    note = "`compute` stores elements, or rows of them"
)]
pub trait Storable: Stage {
    #[doc(hidden)]
    fn compute(array: Pull<Self>) -> Pull<Self>;
}

impl<T: Element> Storable for T {
    fn compute(array: Pull<T>) -> Pull<T> {
        let stored = array.push().compute().entry();
        Pull::of(Entry { run: array.run_len().or(stored.run), ..stored })
    }
}

impl<T: Storable> Storable for Pull<T> {
    fn compute(array: Pull<Pull<T>>) -> Pull<Pull<T>> {
        let (rows, run) = array.rows();
        let stored = T::compute(array.flat(rows, run));
        let nested =
            Pull::<Pull<T>>::make(rows.count, None, move |i| stored.window(i * rows.stride, rows.len_of(i)));
        Pull::of(Entry { buffers: stored.entry().buffers, ..nested.entry() })
    }
}

impl<T: Storable> Pull<T> {
    /// Evaluates each element once, stores the results for the current block, warp or thread, and returns a
    /// `Pull` that reads them.
    ///
    /// This is the counterpart of filling a `__shared__` array and calling `__syncthreads()`. The compiler
    /// places the barriers, and keeps the array in registers if no thread reads another's element.
    ///
    /// Capture fails at the grid level, or if the length has no upper bound that is known at the launch.
    /// [`take`](Pull::take) gives a length such a bound.
    ///
    /// ```
    /// # use pitchstone::prelude::*;
    /// #[kernel]
    /// fn reverse_squares(xs: Pull<u32>) -> Push<u32> {
    ///     xs.split_up(3).per_block(|chunk| chunk.map(|x| x * x).compute().rev())
    /// }
    ///
    /// # let cuda = Cuda::new()?;
    /// let xs = cuda.copy_in(&[1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(cuda.capture(64, reverse_squares)?.call((&xs,))?.copy_out()?, [9, 4, 1, 36, 25, 16]);
    /// # Ok::<(), pitchstone::Error>(())
    /// ```
    #[track_caller]
    #[doc(alias = "computePull", alias = "force", alias = "forcePull")]
    pub fn compute(self) -> Pull<T> {
        here();
        T::compute(self)
    }
}
