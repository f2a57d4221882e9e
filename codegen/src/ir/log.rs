//! The log, through which a kernel's `print!` and `println!` reach the host.
//!
//! The device formats nothing. A thread reserves space by an atomic add to the log's first word, and then
//! stores the number of its [`Print`] and the bits of its arguments there. The host formats them with Rust's
//! own macros, so every format specifier means what it means in Rust.

use std::fmt;
use std::sync::Arc;

use super::Kernel;

/// The length of a [`Role::Log`](super::Role::Log) buffer in 64-bit words, which make 1 MiB.
pub const LOG_WORDS: u64 = 1 << 17;

/// A closure that formats a message from the bits of its arguments.
pub type Format = Arc<dyn Fn(&[u64]) -> String + Send + Sync>;

/// One `print!` or `println!` in the user's source.
#[derive(Clone)]
pub struct Print {
    /// How many scalars the arguments hold. Each takes one word of the log.
    pub words: usize,
    /// Formats the text from those words.
    pub format: Format,
}

impl fmt::Debug for Print {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Print").field("words", &self.words).finish_non_exhaustive()
    }
}

impl Kernel {
    /// Decodes the log of one launch, and returns the text that the launch printed.
    pub fn printed(&self, log: &[u64]) -> String {
        let Some((&reserved, entries)) = log.split_first() else { return String::new() };
        let mut rest = &entries[..entries.len().min(reserved as usize)];
        let mut text = String::new();
        while let Some((print, after)) = rest.split_first()
            && let Some(print) = self.prints.get(*print as usize)
            && let Some((words, after)) = after.split_at_checked(print.words)
        {
            text += &(print.format)(words);
            rest = after;
        }
        if reserved > entries.len() as u64 {
            text +=
                &format!("[`{}` printed more than one launch can hold; the rest is left out]\n", self.name);
        }
        text
    }
}
