//! How a kernel prints.
//!
//! The device formats nothing. A thread reserves room by adding to the log's first word, then stores the
//! number of its [`Print`] and the bits of its arguments there. The host formats them with Rust's own macros,
//! so every format specifier means what it means in Rust.

use std::fmt;
use std::sync::Arc;

use super::Kernel;

/// The length of a [`Role::Log`](super::Role::Log) buffer: 1 MiB.
pub const LOG_WORDS: u64 = 1 << 17;

/// Turns the bits of a line's arguments into its text.
pub type Format = Arc<dyn Fn(&[u64]) -> String + Send + Sync>;

/// One `print!` or `println!` in the user's source.
#[derive(Clone)]
pub struct Print {
    /// How many scalars its arguments hold.
    pub words: usize,
    /// Its text.
    pub format: Format,
}

impl fmt::Debug for Print {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Print").field("words", &self.words).finish_non_exhaustive()
    }
}

impl Kernel {
    /// What one launch printed, given its whole log.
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
