//! Questions that passes ask about the IR. Nothing here changes a kernel.
//!
//! All that is known about an index comes from one form, the polynomial of [`affine`]:
//!
//! | Question | Module |
//! |---|---|
//! | what interval does it lie in, whatever the context? | [`bounds`] |
//! | does it stay in range here, or what would a launch have to satisfy? | [`prove`], with [`facts`] |
//! | how far apart are neighbouring items, and how are they aligned? | [`stride`] |
//! | which accesses are neighbours, in one thread or across a warp? | [`runs`] |
//! | can a run of items be sure to make one wide access? | [`neighbours`] |
//! | which elements can each thread touch? | [`threads`], which falls back on evaluating every thread |

pub(crate) mod affine;
pub(crate) mod bounds;
pub(crate) mod condition;
pub(crate) mod demand;
pub(crate) mod facts;
pub(crate) mod footprint;
#[cfg(test)]
mod fuzz;
pub(crate) mod mapping;
pub(crate) mod neighbours;
pub(crate) mod passed;
pub(crate) mod prove;
pub(crate) mod runs;
pub(crate) mod sectors;
pub(crate) mod stride;
pub(crate) mod threads;
pub(crate) mod uniform;
