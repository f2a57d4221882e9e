//! Coalesced loads and stores of a block's tile, like CUB's `BlockLoad` and `BlockStore`.
//!
//! Every tile but the last is full. Both functions test for that once per block, so that a full tile takes a
//! path with no per-element predicate.

use pitchstone::prelude::*;

/// Block level: copies the first `len` elements of `xs` to shared memory, and pads with `padding` if `xs` is
/// shorter.
#[kernel]
pub fn load_tile<T: Element>(xs: Pull<T>, len: usize, padding: T) -> Pull<T> {
    let tile = Push::<T>::from_fn(len, |out| {
        if xs.len() >= len {
            // Going through registers makes each thread issue all its loads before its first store, so their
            // latencies overlap.
            xs.resize(len, padding).compute().in_registers().enumerate().for_each(|(i, x)| out.write(i, x));
        } else {
            xs.resize(len, padding).enumerate().for_each(|(i, x)| out.write(i, x));
        }
    });
    tile.compute()
}

/// Block level: writes `tile` to `out` from position `start`, and drops the elements that would pass the end.
#[kernel]
pub fn store_tile<T: Element>(tile: Pull<T>, out: Writer<T>, start: usize) {
    let start = start.min(out.len());
    if start + tile.len() <= out.len() {
        tile.compute().in_registers().enumerate().for_each(|(i, x)| out.write(start + i, x));
    } else {
        tile.take(out.len() - start).enumerate().for_each(|(i, x)| out.write(start + i, x));
    }
}
