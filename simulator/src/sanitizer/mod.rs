//! The sanitizer's records. The machine consults them in `machine::check`.

mod clock;
mod order;
mod shadow;
mod taint;

pub use order::{BlockOrder, Releases, Synchroniser, WarpOrder};
pub use shadow::{Class, Conflict, Shadow};
pub use taint::{Operands, Source, Taint, Taints};
