//! A small imperative language that several families generate their programs in.
//!
//! A [`Program`] runs one [`Stmt`] for each item of a parallel loop. Statements hash the values that they
//! compute into the variable `acc`, and each item's final `acc` is one element of the output.

mod counted;
pub mod evaluate;
mod execute;
mod expr;
mod print;
mod stmt;

pub use expr::*;
pub use stmt::*;
