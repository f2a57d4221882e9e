//! Programs from many application domains, written in ordinary Rust style, which must work unchanged in
//! kernels.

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
