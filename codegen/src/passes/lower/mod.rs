//! The required passes, without which a kernel could not be printed or would not be correct.

pub(super) mod allocate;
pub(super) mod arrays;
pub(super) mod distribute;
pub(super) mod exit_on_panic;
pub(super) mod safe_division;
mod sized_at_launch;
pub(super) mod synchronise;
pub(super) mod tiles;
