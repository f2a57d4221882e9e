//! The sanitizer, which finds data races, uses of uninitialised memory, and holes and collisions in outputs.
//!
//! # Races
//!
//! The race detector uses *happens-before*, so it finds a race whether or not the schedule let it change the
//! result. Every access gets a *stamp*: its thread, its instruction and its block's logical time. *Shadow
//! memory* ([`shadow`]) keeps the stamps of the latest accesses to each location. A new access races with a
//! conflicting one in shadow memory unless that one happens before it, which [`order`] decides from the times
//! of barriers and from vector clocks ([`clock`]):
//!
//! ```text
//! time 1   thread 0:   s[0] = 7     the shadow of s[0] holds a write by thread 0 at time 1
//!          barrier                  the block's time becomes 2, and all before 2 is ordered
//! time 2   thread 40:  x = s[0]     fine: the write's time 1 is before the barrier
//! time 2   thread 0:   s[0] = 8     a race: thread 40's read at time 2 is not
//! ```
//!
//! # Uninitialised data
//!
//! Memory records which bytes have been written. Loading others *taints* the bits of the destination register
//! ([`taint`]), and a fault is reported only when a tainted bit reaches an address, a branch or an output.
//!
//! The machine calls the checks in [`races`], [`uninitialised`] and [`holes`]. The other modules hold their
//! state.

mod check;
mod clock;
mod holes;
mod items;
mod order;
mod races;
mod shadow;
mod taint;
mod uninitialised;

pub use order::{BlockOrder, Releases, Synchroniser, WarpOrder};
pub use shadow::{AccessClass, Conflict, Shadow};
pub use taint::{Operands, Taint, TaintSource, Taints};
