//! Telling recorded kernels apart without lowering them.

use std::hash::{Hash, Hasher};

use super::{Kernel, Message};

/// Keeps every byte that it is given. `Hash` writes different bytes for different values, so these cannot collide.
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("the bytes themselves are the result")
    }
}

impl Kernel {
    /// Bytes that are equal for two recorded kernels only if those do the same, and report it in the same words.
    pub fn fingerprint(&self) -> Vec<u8> {
        let mut out = Transcript(Vec::with_capacity(1024));
        (&self.name, self.threads, self.min_blocks).hash(&mut out);
        (&self.params, &self.buffers, &self.lens, &self.tables, &self.body).hash(&mut out);
        // A host value may stand in the text of a message or a `println!`, and nowhere else.
        for site in &self.sites {
            (site.at, site.kind).hash(&mut out);
            match &site.message {
                Message::Pieces(pieces) => pieces.hash(&mut out),
                Message::Formatted { types, format } => (types, format(&[0, 0])).hash(&mut out),
            }
        }
        self.prints.iter().for_each(|print| (print.format)(&vec![0; print.words]).hash(&mut out));
        out.0
    }
}
