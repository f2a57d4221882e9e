//! The sanitizer. `check` is what the machine calls at each access; the other modules are the records it keeps.

mod check;
mod clock;
mod items;
mod order;
mod shadow;
mod taint;

pub use order::{BlockOrder, Releases, Synchroniser, WarpOrder};
pub use shadow::{Class, Conflict, Shadow};
pub use taint::{Operands, Source, Taint, Taints};
