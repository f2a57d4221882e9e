//! Moving a block's tile into shared memory and out again. All tiles but the last are full, and those take a path with no test for
//! each element.

use pitchstone::prelude::*;

/// The first `len` elements of `xs` in shared memory, with `padding` for any that it lacks.
#[kernel]
pub fn staged<T: Element>(xs: Pull<T>, len: usize, padding: T) -> Pull<T> {
    let tile = Push::<T>::from_fn(len, |out| {
        if xs.len() >= len {
            // Each thread issues all its loads before it stores any.
            xs.resize(len, padding).compute().in_registers().enumerate().for_each(|(i, x)| out.write(i, x));
        } else {
            xs.resize(len, padding).enumerate().for_each(|(i, x)| out.write(i, x));
        }
    });
    tile.compute()
}

/// Writes as much of `tile` as fits to `out`, from `start` on.
#[kernel]
pub fn write_out<T: Element>(tile: Pull<T>, out: Writer<T>, start: usize) {
    let start = start.min(out.len());
    if start + tile.len() <= out.len() {
        tile.compute().in_registers().enumerate().for_each(|(i, x)| out.write(start + i, x));
    } else {
        tile.take(out.len() - start).enumerate().for_each(|(i, x)| out.write(start + i, x));
    }
}
