//! Kernels in plain Rust, for rustc's own `nvptx64-nvidia-cuda` target.

#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]
#![expect(improper_ctypes_definitions, reason = "a slice is a pointer and a length, as `Foreign` passes it")]

use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};

fn index() -> usize {
    // SAFETY: these intrinsics only read special registers.
    unsafe { _block_idx_x() as usize * _block_dim_x() as usize + _thread_idx_x() as usize }
}

/// Writes `table[indices[i]]` to `out[i]`, with Rust's bounds check. A panic becomes a trap.
///
/// # Safety
///
/// `out` must have `len` elements.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn gather(table: &[f32], indices: &[u32], out: *mut f32, len: usize) {
    let i = index();
    if i < len {
        // SAFETY: `i` is less than `len`, and no other thread has the same `i`.
        unsafe { out.add(i).write(table[indices[i] as usize]) };
    }
}

/// Parses each row of four bytes as a number. It calls `from_utf8`, to show that a kernel can call a function
/// of `core` that is not inlined.
///
/// # Safety
///
/// `out` must have `len` elements.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn parse(rows: &[[u8; 4]], out: *mut u32, len: usize) {
    let i = index();
    if i < len {
        let number = core::str::from_utf8(&rows[i]).ok().and_then(|text| text.parse().ok());
        // SAFETY: `i` is less than `len`, and no other thread has the same `i`.
        unsafe { out.add(i).write(number.unwrap_or(u32::MAX)) };
    }
}
