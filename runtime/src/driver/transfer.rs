//! Copies and fills.

use super::{ArrayShape, Handle};
use crate::Result;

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
    /// From the device with this [`Driver::context`].
    Peer {
        to: u64,
        from: u64,
        bytes: usize,
        context: Handle,
    },
    /// `count` copies of the low `width` bytes of `value`. The width is 1, 2 or 4, and divides the address.
    Set {
        to: u64,
        value: u32,
        width: usize,
        count: usize,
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
    /// Zeroes whole, aligned words.
    pub fn zeros(to: u64, bytes: usize) -> Transfer {
        Transfer::Set { to, value: 0, width: 4, count: bytes / 4 }
    }

    /// Gives `queue` the transfers that write `count` copies of `pattern`.
    ///
    /// The driver repeats only 1, 2 or 4 bytes. A longer pattern is set once, a run of words at a time, and then
    /// doubled by copies. That needs neither a kernel nor host memory, so it can be recorded.
    pub fn fill(
        to: u64,
        pattern: &[u8],
        count: usize,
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
        let (width, mut done) = (widest(pattern.len()), 0);
        while done < pattern.len() {
            let value = word(done, width);
            let count =
                (done..pattern.len()).step_by(width).take_while(|&at| word(at, width) == value).count();
            queue(Transfer::Set { to: to + done as u64, value, width, count })?;
            done += count * width;
        }
        while done < bytes {
            let more = done.min(bytes - done);
            queue(Transfer::Copy { to: to + done as u64, from: to, bytes: more })?;
            done += more;
        }
        Ok(())
    }
}
