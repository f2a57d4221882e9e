//! Copies and fills, and how a fill with any pattern is built from them.

use super::{ArrayShape, Handle};
use crate::Result;

/// The most bytes to fill with 2D memsets. Those pass over the memory once for each word of the pattern, so
/// they cover only as much as fits in the L2 cache.
const MOST_BYTES_IN_ROWS: usize = 8 << 20;

/// A copy or a fill. Host addresses are pointers whose provenance has been exposed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Transfer {
    Upload {
        to: u64,
        from: u64,
        bytes: usize,
    },
    Download {
        to: u64,
        from: u64,
        bytes: usize,
    },
    Copy {
        to: u64,
        from: u64,
        bytes: usize,
    },
    /// A copy from another device, which has this [`context`](super::Driver::context).
    Peer {
        to: u64,
        from: u64,
        bytes: usize,
        context: Handle,
    },
    /// A memset of `count` copies of the low `width` bytes of `value`. The width is 1, 2 or 4, and divides
    /// the address.
    Set {
        to: u64,
        value: u32,
        width: usize,
        count: usize,
    },
    /// A 2D memset of `count` 32-bit words at the start of each of `rows` rows. The address and the pitch are
    /// multiples of four.
    SetRows {
        to: u64,
        value: u32,
        count: usize,
        rows: usize,
        pitch: usize,
    },
    ToArray {
        array: Handle,
        from: u64,
        shape: ArrayShape,
    },
    FromArray {
        array: Handle,
        to: u64,
        shape: ArrayShape,
    },
}

impl Transfer {
    /// Returns a memset that zeroes `bytes` bytes. `to` and `bytes` must be multiples of four.
    pub fn zeros(to: u64, bytes: usize) -> Transfer {
        Transfer::Set { to, value: 0, width: 4, count: bytes / 4 }
    }

    pub fn is_memset(self) -> bool {
        matches!(self, Transfer::Set { .. } | Transfer::SetRows { .. })
    }

    /// Calls `queue` with the transfers that write `count` copies of `pattern` at `to`.
    ///
    /// A memset repeats only 1, 2 or 4 bytes. For a longer pattern, each run of equal words gets its own
    /// memset. That fills the first element or, with `in_rows`, many elements as the rows of a 2D memset.
    /// Device-to-device copies then double the filled part until it is complete. For example, eight copies of
    /// `[1u32, 2]` without `in_rows` take two memsets, and then copies of 1, 2 and 4 elements.
    ///
    /// This needs neither a kernel nor host memory, so it can be recorded in a graph.
    pub fn fill(
        to: u64,
        pattern: &[u8],
        count: usize,
        in_rows: bool,
        mut queue: impl FnMut(Transfer) -> Result<()>,
    ) -> Result<()> {
        let bytes = pattern.len() * count;
        if bytes == 0 {
            return Ok(());
        }
        let widest = |bytes: usize| 1 << (to | bytes as u64 | 4).trailing_zeros();
        let word = |at: usize, width: usize| {
            (0..width)
                .fold(0, |word, byte| word | u32::from(pattern[(at + byte) % pattern.len()]) << (8 * byte))
        };
        let width = widest(bytes);
        if (0..pattern.len()).all(|at| pattern[at] == pattern[(at + width) % pattern.len()]) {
            return queue(Transfer::Set { to, value: word(0, width), width, count: bytes / width });
        }
        let (width, pitch, mut done) = (widest(pattern.len()), pattern.len(), 0);
        let rows = if in_rows && width == 4 { (MOST_BYTES_IN_ROWS / pitch).clamp(1, count) } else { 1 };
        while done < pitch {
            let (to, value) = (to + done as u64, word(done, width));
            let count = (done..pitch).step_by(width).take_while(|&at| word(at, width) == value).count();
            queue(match rows {
                1 => Transfer::Set { to, value, width, count },
                _ => Transfer::SetRows { to, value, count, rows, pitch },
            })?;
            done += count * width;
        }
        done *= rows;
        while done < bytes {
            let more = done.min(bytes - done);
            queue(Transfer::Copy { to: to + done as u64, from: to, bytes: more })?;
            done += more;
        }
        Ok(())
    }
}
