//! The XOR swizzle of a factor in shared memory, which avoids bank conflicts both when it is written and when
//! it is read.
//!
//! The 32 banks serve 8 *chunks* of 16 bytes at once. A copy writes 8 consecutive chunks along the rows,
//! which never conflict. `ldmatrix` reads one column of chunks from 8 rows, and with rows of 128 bytes those
//! would all be in the same banks. So each row permutes its chunks, by an XOR with the row's number. Rows of
//! 64 bytes already alternate between the two halves of the banks, so there two rows share a number:
//!
//! ```text
//! rows 0, 1:  0 1 2 3     rows 4, 5:  2 3 0 1
//! rows 2, 3:  1 0 3 2     rows 6, 7:  3 2 1 0
//! ```
//!
//! A chunk stays whole and within its row, so the swizzle takes no extra memory and keeps vector accesses
//! aligned.

use crate::builder::Builder;
use crate::ir::{Binary, Staged, Value};

/// The size of a chunk: one row of an `ldmatrix` matrix, and the widest copy.
pub(in crate::passes) const CHUNK_BYTES: u32 = 16;

/// The number of rows after which the permutations repeat.
const PERIOD: u64 = 8;

/// The swizzle of one staged matrix.
#[derive(Clone, Copy)]
pub(in crate::passes) struct Swizzle {
    /// The elements in a chunk.
    chunk: u64,
    /// The chunks in a row.
    width: u64,
    /// The size of the aligned groups within which chunks are permuted: 1, 2, 4 or 8.
    group: u64,
}

impl Swizzle {
    pub fn of(b: &Builder, staged: &Staged) -> Swizzle {
        let chunk = u64::from(CHUNK_BYTES / b.kernel.buffer(staged.place.buffer).layout.size);
        let width = u64::from(staged.cols) / chunk;
        Swizzle { chunk, width, group: PERIOD.min(1 << width.trailing_zeros()) }
    }

    /// Emits the position to which `row` moves the chunk at position `chunk`.
    fn permuted(self, b: &mut Builder, row: Value, chunk: Value) -> Value {
        let row_number = b.div(row, Value::u64(PERIOD / self.group));
        let key = b.rem(row_number, Value::u64(self.group));
        b.binary(Binary::Xor, chunk, key)
    }

    /// Emits the swizzled index of the element whose row-major index is `index`.
    ///
    /// Whole periods in the index's constant term stay a constant term, so that accesses can share an address
    /// register.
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

    /// Emits the swizzled index at which a chunk starts. The chunk's row is `row + rows`, where the constant
    /// `rows` is a multiple of 8, and its column, in chunks, is `column + columns`.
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
