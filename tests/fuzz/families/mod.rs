//! The kinds of random kernel. Each has a function `case`, which makes one from the dice.

pub mod arrays;
pub mod divisions;
pub mod elements;
mod guards;
pub mod integers;
pub mod loops;
pub mod shared;
pub mod stencils;
pub mod sums;
pub mod surfaces;
pub mod tables;
pub mod views;
