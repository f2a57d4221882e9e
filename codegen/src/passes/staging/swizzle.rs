//! The layout of a factor in shared memory, which spares both its writers and its readers any bank conflict.
//!
//! The 32 banks serve 8 *chunks* of 16 bytes at once. A copy writes 8 chunks that follow each other along the rows, and
//! `ldmatrix` reads one column of chunks from 8 rows. With rows of 128 bytes, those would all be in the same banks. So each
//! row permutes its chunks, by an XOR with its own number. Rows of 64 bytes alternate between two halves of the banks
//! anyway, so there two rows share a number:
//!
//! ```text
//! rows 0, 1:  0 1 2 3     rows 4, 5:  2 3 0 1
//! rows 2, 3:  1 0 3 2     rows 6, 7:  3 2 1 0
//! ```

use crate::builder::Builder;
use crate::ir::{Binary, Staged, Value};

pub(in crate::passes) const CHUNK_BYTES: u32 = 16;

/// The rows after which the permutations repeat.
const PERIOD: u64 = 8;

#[derive(Clone, Copy)]
pub(in crate::passes) struct Swizzle {
    /// The elements in a chunk.
    chunk: u64,
    /// The chunks in a row.
    width: u64,
    /// How many neighbouring chunks trade places: 1, 2, 4 or 8.
    group: u64,
}

impl Swizzle {
    pub fn of(b: &Builder, staged: &Staged) -> Swizzle {
        let chunk = u64::from(CHUNK_BYTES / b.kernel.buffer(staged.place.buffer).layout.size);
        let width = u64::from(staged.cols) / chunk;
        Swizzle { chunk, width, group: PERIOD.min(1 << width.trailing_zeros()) }
    }

    /// `chunk` as this row permutes it.
    fn permuted(self, b: &mut Builder, row: Value, chunk: Value) -> Value {
        let turn = b.div(row, Value::u64(PERIOD / self.group));
        let key = b.rem(turn, Value::u64(self.group));
        b.binary(Binary::Xor, chunk, key)
    }

    /// Where the element lies that is at `index` when counted row by row.
    ///
    /// As much of the index's constant term as possible stays a constant term, so that accesses share their address.
    pub fn index(self, b: &mut Builder, index: Value) -> Value {
        let (base, offset) = b.split(index);
        let period = PERIOD * self.width * self.chunk;
        let periods = if b.bounds(base).high < 1 << 32 { offset.max(0) as u64 / period * period } else { 0 };
        let index = b.add(base, Value::u64((offset as u64).wrapping_sub(periods)));
        let (chunk, within) = (b.div(index, Value::u64(self.chunk)), b.rem(index, Value::u64(self.chunk)));
        let row = b.div(chunk, Value::u64(self.width));
        let chunk = self.permuted(b, row, chunk);
        let start = b.mul(chunk, Value::u64(self.chunk));
        let index = b.add(start, within);
        b.add(index, Value::u64(periods))
    }

    /// Where a chunk starts. Its row and its column are each a value plus a constant, and the row's is a multiple of 8.
    pub fn chunk_at(
        self,
        b: &mut Builder,
        (row, rows): (Value, u64),
        (column, columns): (Value, u64),
    ) -> Value {
        let column = b.add(column, Value::u64(columns % self.group));
        let (column, row_start) = (self.permuted(b, row, column), b.mul(row, Value::u64(self.width)));
        let chunk = b.add(row_start, column);
        let start = b.mul(chunk, Value::u64(self.chunk));
        b.add(start, Value::u64((rows * self.width + columns - columns % self.group) * self.chunk))
    }
}
