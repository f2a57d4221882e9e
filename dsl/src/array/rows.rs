//! The shape of rows that are concatenated, as by `flatten` or `per_block`. All rows have the same length,
//! except that the last may be shorter.
//!
//! The total length and the stride are needed before any row is made. So one row is recorded as a trial, with
//! a symbolic index, and the expression for its length is evaluated again for the first row and for the last.
//! Each real row is later checked against that prediction by [`Rows::check_len`].

use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{self, CheckKind};
use rustc_hash::FxHashMap;

use super::pull::checked_area;
use crate::capture::recorder::{at_line, build, check, check_shape, fail, line, trial, with};
use crate::value::number::{Exp, lit};
use crate::value::select;

/// The origin of a length that `chunks` computed: chunk `index` of `count`, from `total` elements in chunks
/// of `size`. Such lengths are known to add up to `total`, so they need no check.
#[derive(Clone, Copy)]
pub(crate) struct Chunk {
    pub index: ir::Value,
    pub count: ir::Value,
    pub size: Exp<usize>,
    pub total: Exp<usize>,
}

/// The predicted shape of `count` concatenated rows.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub count: Exp<usize>,
    /// The length of every row but the last.
    pub stride: Exp<usize>,
    /// The sum of all rows' lengths.
    pub total: Exp<usize>,
    /// The length of the last row.
    pub last: Exp<usize>,
    /// Whether the shape passed its checks. If this is false, the kernel has panicked and the other fields
    /// are arbitrary.
    pub valid: Exp<bool>,
    at: ir::Location,
}

/// Looks up the call of `chunks` that produced `len`. Returns `None` unless `len` is the length of chunk
/// `index` of `count`.
fn chunk(len: Exp<usize>, index: Exp<usize>, count: Exp<usize>) -> Option<Chunk> {
    let chunk = with(|recorder| recorder.chunks.get(&len.word()).copied());
    chunk.filter(|chunk| (chunk.index, chunk.count) == (index.word(), count.word()))
}

impl Rows {
    /// Returns the shape of `count` rows of one element each.
    pub fn singles(count: Exp<usize>) -> Rows {
        Rows { count, stride: lit(1), total: count, last: lit(1), valid: lit(true), at: line() }
    }

    /// Returns the shape of `count` rows. `row_len` records the row at an index and returns its length; it is
    /// run once, as a trial.
    pub fn measure(count: Exp<usize>, row_len: impl FnOnce(Exp<usize>) -> Exp<usize>) -> Rows {
        Rows::measure_all(count, |i| vec![row_len(i)])[0]
    }

    /// Returns the shapes of several arrays of `count` rows that one piece of code makes. `row_lens` records
    /// that code for an index, and returns the length of each array's row.
    pub fn measure_all(count: Exp<usize>, row_lens: impl FnOnce(Exp<usize>) -> Vec<Exp<usize>>) -> Vec<Rows> {
        let earlier = with(|recorder| recorder.expected_lengths.len());
        let ((index, lens), _) = trial(|| {
            let index = build(|builder| builder.index(ir::Value::u64(0), count.word(), ir::Value::u64(1)));
            (index, row_lens(Exp::new(index.into())))
        });
        let expected = with(|recorder| recorder.expected_lengths.split_off(earlier));
        lens.into_iter().map(|len| Rows::of(count, index, len, &expected)).collect()
    }

    /// Derives the shape from `len`, the length of a row as an expression of the symbolic `index`.
    ///
    /// `expected` pairs each length that comes out of a loop with the value that it is predicted to have. The
    /// prediction is assumed here, and [`Rows::check_len`] checks it at run time.
    fn of(count: Exp<usize>, index: ir::Temp, len: Exp<usize>, expected: &[(ir::Temp, ir::Value)]) -> Rows {
        let at = line();
        // Computes `value` outside the trial, for the given row, or for no row if it does not depend on
        // `index`.
        let recompute = |value: Exp<usize>, row: Option<Exp<usize>>| {
            let mut given = FxHashMap::from_iter(row.map(|row| (index, row.word())));
            build(|builder| {
                for &(len, expected) in expected {
                    let expected = builder.recompute(expected, &mut given, Builder::is_visible);
                    given.extend(expected.map(|expected| (len, expected)));
                }
                builder.recompute(value.word(), &mut given, Builder::is_visible).map(Exp::<usize>::new)
            })
        };
        if let Some(stride) = recompute(len, None) {
            let (total, valid) = checked_area(count, stride);
            return Rows { count, stride, total, last: stride, valid, at };
        }
        let but_last = count.saturating_sub(lit(1));
        let (Some(first), Some(last)) = (recompute(len, Some(lit(0))), recompute(len, Some(but_last))) else {
            fail(
                "the length of each result here depends on data, so they cannot be laid end to end; give them one \
                 length with `resize`, or write them yourself with `Push::from_fn`",
            )
        };
        if let Some(chunk) = chunk(len, Exp::new(index.into()), count)
            && let (Some(stride), Some(total)) = (recompute(chunk.size, None), recompute(chunk.total, None))
        {
            return Rows { count, stride, total, last, valid: lit(true), at };
        }
        let shorter = last.at_most(first);
        check_shape(shorter, [first, last], UNEQUAL);
        let valid = shorter & checked_area(count, first).1;
        Rows {
            count,
            stride: first,
            total: select(count.is_zero(), lit(0), but_last * first + last),
            last,
            valid,
            at,
        }
    }

    /// Records a check that row `index`, whose real length is `len`, has the predicted length. Returns the
    /// predicate under which the row may be accessed.
    pub fn check_len(self, index: Exp<usize>, len: Exp<usize>) -> Exp<bool> {
        let same = |chunk: Chunk| {
            [chunk.size, chunk.total].map(Exp::word) == [self.stride, self.total].map(Exp::word)
        };
        if chunk(len, index, self.count).is_some_and(same) {
            return self.valid;
        }
        let expected = self.len_of(index);
        at_line(self.at, || check(CheckKind::Shape, len.equals(expected), [expected, len], UNEQUAL));
        self.valid & len.equals(expected)
    }

    /// Returns the predicted length of row `index`.
    pub fn len_of(self, index: Exp<usize>) -> Exp<usize> {
        select(index.equals(self.count - lit(1)), self.last, self.stride)
    }
}

const UNEQUAL: &str = "arrays that are laid end to end need one length, and only the last may be shorter, but {1} \
                       elements follow {0}";
