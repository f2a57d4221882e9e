//! The families of random kernels. Each family has a function `case`, which generates one program and its
//! trials. `guards` is a helper, not a family.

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
