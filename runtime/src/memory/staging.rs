//! Pinned pages from which a small value is uploaded in one call, with no wait.

use super::span::{Memory, Span};
use crate::{Cuda, Result};

const BYTES: usize = 16 << 10;

/// Each value takes the next bytes, which queued copies have not been given. It starts again at the front once the
/// host knows that all those copies have ended.
pub(super) struct Staging {
    memory: Memory,
    used: usize,
}

impl Staging {
    pub fn new(cuda: &Cuda) -> Result<Staging> {
        // The pages' last owner may still have work on them.
        Ok(Staging { memory: Memory::new::<u8>(&cuda.host_pool(None), BYTES, |_| Ok(()))?, used: BYTES })
    }

    /// A copy of `value`, to queue an upload from. `None` if there is no room.
    pub fn stage(&mut self, value: &[u8]) -> Option<Span<'_>> {
        if self.memory.resource.is_idle() {
            self.used = 0;
        }
        let range = self.used..Some(self.used + value.len()).filter(|&end| end <= BYTES)?;
        self.used = range.end;
        let span = self.memory.span().part::<u8>(range);
        let host = std::ptr::with_exposed_provenance_mut::<u8>(span.host()? as usize);
        // SAFETY: the span is that long, and no queued work uses this part of the pages.
        unsafe { host.copy_from_nonoverlapping(value.as_ptr(), value.len()) };
        Some(span)
    }
}
