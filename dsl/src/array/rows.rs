//! The shape of rows that are laid end to end: all of one length, but the last may be shorter.
//!
//! The shape is needed before any row is made. So one row is recorded for an unknown index and thrown away, and
//! the expression for its length is evaluated again for the first row and the last.

use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{self, CheckKind};
use rustc_hash::FxHashMap;

use super::pull::area;
use crate::capture::recorder::{at_line, build, check, check_shape, fail, line, trial, with};
use crate::value::number::{Exp, lit};
use crate::value::select;

/// What a length that `chunks` computed belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Chunk {
    pub index: ir::Value,
    pub count: ir::Value,
    pub size: Exp<usize>,
    pub total: Exp<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub count: Exp<usize>,
    /// From the start of one row to the start of the next.
    pub stride: Exp<usize>,
    pub total: Exp<usize>,
    /// The length of the last row.
    pub last: Exp<usize>,
    /// Whether the numbers above make sense. If not, the kernel has panicked.
    pub valid: Exp<bool>,
    at: ir::Location,
}

/// The chunk whose length `len` is, if that is chunk `index` of `count`.
fn chunk(len: Exp<usize>, index: Exp<usize>, count: Exp<usize>) -> Option<Chunk> {
    let chunk = with(|recorder| recorder.chunks.get(&len.word()).copied());
    chunk.filter(|chunk| (chunk.index, chunk.count) == (index.word(), count.word()))
}

impl Rows {
    /// Rows of one element each.
    pub fn singles(count: Exp<usize>) -> Rows {
        Rows { count, stride: lit(1), total: count, last: lit(1), valid: lit(true), at: line() }
    }

    /// `row_len` records a row, and gives its length.
    pub fn measure(count: Exp<usize>, row_len: impl FnOnce(Exp<usize>) -> Exp<usize>) -> Rows {
        Rows::measure_all(count, |i| vec![row_len(i)])[0]
    }

    /// The same for rows of several arrays, which one piece of code makes.
    pub fn measure_all(count: Exp<usize>, row_lens: impl FnOnce(Exp<usize>) -> Vec<Exp<usize>>) -> Vec<Rows> {
        let earlier = with(|recorder| recorder.expected_lengths.len());
        let ((index, lens), _) = trial(|| {
            let index = build(|builder| builder.index(ir::Value::u64(0), count.word(), ir::Value::u64(1)));
            (index, row_lens(Exp::new(index.into())))
        });
        let expected = with(|recorder| recorder.expected_lengths.split_off(earlier));
        lens.into_iter().map(|len| Rows::of(count, index, len, &expected)).collect()
    }

    /// The shape in which row `index` has `len` elements. Each length in `expected` is taken to have the value beside it, which
    /// [`Rows::admits`] checks.
    fn of(count: Exp<usize>, index: ir::Temp, len: Exp<usize>, expected: &[(ir::Temp, ir::Value)]) -> Rows {
        let at = line();
        let again = |value: Exp<usize>, row: Option<Exp<usize>>| {
            let mut given = FxHashMap::from_iter(row.map(|row| (index, row.word())));
            build(|builder| {
                for &(len, expected) in expected {
                    let expected = builder.recompute(expected, &mut given, Builder::is_visible);
                    given.extend(expected.map(|expected| (len, expected)));
                }
                builder.recompute(value.word(), &mut given, Builder::is_visible).map(Exp::<usize>::new)
            })
        };
        if let Some(stride) = again(len, None) {
            let (total, valid) = area(count, stride);
            return Rows { count, stride, total, last: stride, valid, at };
        }
        let but_last = count.saturating_sub(lit(1));
        let (Some(first), Some(last)) = (again(len, Some(lit(0))), again(len, Some(but_last))) else {
            fail(
                "the length of each result here depends on data, so they cannot be laid end to end; give them one \
                 length with `resize`, or write them yourself with `Push::from_fn`",
            )
        };
        if let Some(chunk) = chunk(len, Exp::new(index.into()), count)
            && let (Some(stride), Some(total)) = (again(chunk.size, None), again(chunk.total, None))
        {
            return Rows { count, stride, total, last, valid: lit(true), at };
        }
        let shorter = last.at_most(first);
        check_shape(shorter, [first, last], UNEQUAL);
        let valid = shorter & area(count, first).1;
        Rows {
            count,
            stride: first,
            total: select(count.is_zero(), lit(0), but_last * first + last),
            last,
            valid,
            at,
        }
    }

    /// Whether row `index` has the length that the shape says. If not, the kernel panics.
    pub fn admits(self, index: Exp<usize>, len: Exp<usize>) -> Exp<bool> {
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

    pub fn len_of(self, index: Exp<usize>) -> Exp<usize> {
        select(index.equals(self.count - lit(1)), self.last, self.stride)
    }
}

const UNEQUAL: &str = "arrays that are laid end to end need one length, and only the last may be shorter, but {1} \
                       elements follow {0}";
