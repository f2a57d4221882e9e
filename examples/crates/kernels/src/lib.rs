//! Kernels that `bundle` compiles in its build script.

use pitchstone::prelude::*;

pub const THREADS: u32 = 256;

#[derive(Clone, Copy, Element)]
pub struct Item {
    pub kind: u8,
    pub count: u32,
}

/// Computes each item's cost. Panics on a kind that has no price.
#[kernel]
pub fn costs(prices: Pull<u32>, items: Pull<Item>) -> Push<u32> {
    items.map(|item| item.count * prices[item.kind as usize]).push()
}
