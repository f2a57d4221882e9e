//! A pinned staging buffer, from which a small value is uploaded with one asynchronous copy.

use super::span::{Memory, Span};
use crate::{Cuda, Result};

const BYTES: usize = 16 << 10;

/// A bump allocator over pinned memory. Each value takes fresh bytes, because queued copies may still read
/// the earlier ones. It restarts at the front once the host knows that all those copies have finished.
pub(super) struct Staging {
    memory: Memory,
    used: usize,
}

impl Staging {
    pub fn new(cuda: &Cuda) -> Result<Staging> {
        // Start out full, because the pages' previous owner may still have work queued on them.
        Ok(Staging { memory: Memory::new::<u8>(&cuda.host_pool(None), BYTES, |_| Ok(()))?, used: BYTES })
    }

    /// Copies `value` into the buffer, and returns the span to upload from. Returns `None` if the buffer is
    /// full.
    pub fn stage(&mut self, value: &[u8]) -> Option<Span<'_>> {
        if self.memory.resource.is_idle() {
            self.used = 0;
        }
        let range = self.used..Some(self.used + value.len()).filter(|&end| end <= BYTES)?;
        self.used = range.end;
        let span = self.memory.span().part::<u8>(range);
        let host = std::ptr::with_exposed_provenance_mut::<u8>(span.host()? as usize);
        // SAFETY: the span has the value's length, and no queued work uses this part of the buffer.
        unsafe { host.copy_from_nonoverlapping(value.as_ptr(), value.len()) };
        Some(span)
    }
}
