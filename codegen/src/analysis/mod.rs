//! The analyses, which answer the passes' questions about the IR. Nothing here changes a kernel.
//!
//! Most questions are about an index, and start from its form as a polynomial, which [`affine`] computes.
//!
//! | Question | Module |
//! |---|---|
//! | What interval does an integer lie in, wherever it is used? | [`bounds`] |
//! | Is an index in range here, or what test would ensure that? | [`prove`], [`facts`], [`condition`] |
//! | Which guards are redundant, given the checks that have passed? | [`passed`] |
//! | How far apart are the accesses of neighbouring items, and how are they aligned? | [`stride`] |
//! | How many memory sectors does a warp request under each layout of items? | [`sectors`] |
//! | Which thread should run which items? | [`mapping`] |
//! | Which accesses of one thread can merge into a vector access? | [`runs`] |
//! | Is a run of items certain to make one vector access? | [`neighbours`] |
//! | What is an index in each thread of a block? | [`threads`] |
//! | Which barrier must separate two pieces of code? | [`footprint`] |
//! | Which values and loops are the same in all lanes of a warp? | [`uniform`] |
//! | Under which guards is a value used? | [`use_guards`] |

pub(crate) mod affine;
pub(crate) mod bounds;
pub(crate) mod condition;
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
pub(crate) mod use_guards;
