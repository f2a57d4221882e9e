//! A small imperative language, in which several families write their programs.

mod counted;
pub mod evaluate;
mod execute;
mod expr;
mod print;
mod stmt;

pub use expr::*;
pub use stmt::*;
