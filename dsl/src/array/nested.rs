//! Arrays of arrays: chunks, rows and tiles.

use pitchstone_codegen::ir::Binary;

use super::pull::area;
use super::rows::{Chunk, Rows};
use super::{Entry, Pull};
use crate::capture::recorder::{check_shape, here, with};
use crate::control::predicated;
use crate::value::element::Element;
use crate::value::number::{Exp, lit};
use crate::value::{Stage, select};

fn require_size(n: Exp<usize>, what: &'static str) {
    check_shape(!n.is_zero(), [n; 2], &format!("`{what}` needs a size of at least 1"));
}

impl<T: Stage> Pull<T> {
    /// How many times `n` goes into the length. It panics unless that is a whole number.
    fn parts_of(self, n: Exp<usize>, what: &'static str) -> Exp<usize> {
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

    /// Runs of `n` neighbours, of which the last may be short. It panics if `n` is zero.
    #[track_caller]
    pub fn chunks(self, n: Exp<usize>) -> Pull<Pull<T>> {
        here();
        require_size(n, "chunks");
        let (total, count) = (self.len(), self.len().ceiling(n));
        Pull::make(count, None, move |i| {
            let start = i * n;
            let len = (total - start).min(n);
            let chunk = Chunk { index: i.word(), count: count.word(), size: n, total };
            with(|recorder| recorder.chunks.extend(len.known().is_none().then_some((len.word(), chunk))));
            self.window(start, len)
        })
    }

    /// Runs of exactly `n` neighbours. It panics unless `n` divides the length.
    #[track_caller]
    #[doc(alias = "splitUp")]
    pub fn split_up(self, n: Exp<usize>) -> Pull<Pull<T>> {
        here();
        Pull::make(self.parts_of(n, "split_up"), None, move |i| self.window(i * n, n))
    }

    /// Strided chunks of `n`: chunk `t` holds the elements `t`, `t + len / n`, and so on. Neighbouring threads that
    /// each run through one chunk read neighbouring elements. It panics unless `n` divides the length.
    #[track_caller]
    pub fn coalesce(self, n: Exp<usize>) -> Pull<Pull<T>> {
        here();
        let count = self.parts_of(n, "coalesce");
        Pull::make(count, self.run(), move |t| Pull::make(n, Some(1), move |j| self.at(t + j * count)))
    }

    /// Every run of `n` neighbours. It panics if `n` is zero.
    #[track_caller]
    pub fn windows(self, n: Exp<usize>) -> Pull<Pull<T>> {
        here();
        require_size(n, "windows");
        Pull::make(self.len().saturating_sub(n - lit(1)), self.run(), move |i| self.window(i, n))
    }

    /// A matrix, row by row. It panics unless the length is `rows * cols`.
    #[track_caller]
    pub fn reshape(self, rows: Exp<usize>, cols: Exp<usize>) -> Pull<Pull<T>> {
        here();
        let (len, exact) = area(rows, cols);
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
    fn rows(self) -> (Rows, Option<usize>) {
        let mut run = None;
        let rows = Rows::measure(self.len(), |i| {
            let row = self.at(i);
            run = row.run();
            row.len()
        });
        (rows, run)
    }

    /// An element of a row that exists, at a column that `rows` promises.
    fn cell(self, rows: Rows, row: Exp<usize>, col: Exp<usize>) -> T::Exp {
        let found = self.at(row);
        predicated(rows.admits(row, found.len()), || found.at(col))
    }

    fn flat(self, rows: Rows, run: Option<usize>) -> Pull<T> {
        Pull::make(rows.total, run, move |i| {
            let (row, col) = (i.binary(Binary::Div, rows.stride), i.binary(Binary::Rem, rows.stride));
            predicated(rows.valid, || self.cell(rows, row, col))
        })
    }

    /// The rows end to end. They must have one length, but the last may be shorter.
    #[track_caller]
    pub fn flatten(self) -> Pull<T> {
        here();
        let (rows, run) = self.rows();
        self.flat(rows, run)
    }

    /// The columns. It panics unless all rows have one length.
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

    /// The `size.0` rows of `size.1` elements from `origin` on, with `pad` for each element that does not exist.
    /// The origin wraps, so that `(row - 1, col - 1)` gives a halo even at the edge.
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

/// What the elements of a `Pull` must be for it to be stored: elements, or `Pull`s of such.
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
        Pull::of(Entry { run: array.run().or(stored.run), ..stored })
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
    /// Evaluates each element once, and stores it for the current block, warp or thread. The length must have a
    /// bound that is known at the launch. The compiler chooses registers or shared memory, and places the barriers.
    #[track_caller]
    #[doc(alias = "computePull", alias = "force", alias = "forcePull")]
    pub fn compute(self) -> Pull<T> {
        here();
        T::compute(self)
    }
}
