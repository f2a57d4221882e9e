//! Fingerprints, which tell whether two recorded kernels are the same without lowering them.

use std::hash::{Hash, Hasher};

use super::{Kernel, Message};

/// A `Hasher` that stores its input and does not digest it. `Hash` writes different bytes for different
/// values, so there are no collisions.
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
    /// Returns the recorded kernel as bytes. Two kernels have equal fingerprints only if they behave alike
    /// and have the same messages.
    pub fn fingerprint(&self) -> Vec<u8> {
        let mut out = Transcript(Vec::with_capacity(1024));
        (&self.name, self.threads, self.min_blocks).hash(&mut out);
        (&self.params, &self.buffers, &self.lens, &self.tables, &self.body).hash(&mut out);
        // A captured host value may appear only in the text of a message or a `println!`, so that text counts
        // too.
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
