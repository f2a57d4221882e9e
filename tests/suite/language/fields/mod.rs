//! Programs from other fields, written as they would be for the host.

mod big_integers;
mod bvh;
mod chacha;
mod graph;
mod hash_table;
mod interpreter;
mod median_filter;
mod parser;
mod particles;
mod sudoku;
