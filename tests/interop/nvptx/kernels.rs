//! Nothing here can panic, so the PTX needs no function of `core`'s.

#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};

fn index() -> usize {
    // SAFETY: they only read special registers.
    unsafe { _block_idx_x() as usize * _block_dim_x() as usize + _thread_idx_x() as usize }
}

/// As Rust-CUDA's kernels are written: slices in, and a lone pointer out.
///
/// # Safety
///
/// `out` must have room for as many elements as the shorter slice has.
#[unsafe(no_mangle)]
#[expect(improper_ctypes_definitions)]
pub unsafe extern "ptx-kernel" fn saxpy(a: f32, xs: &[f32], ys: &[f32], out: *mut f32) {
    let i = index();
    if let (Some(x), Some(y)) = (xs.get(i), ys.get(i)) {
        // SAFETY: the caller's promise.
        unsafe { out.add(i).write(a * x + y) };
    }
}

#[repr(C)]
pub struct Affine {
    pub shift: u8,
    pub scale: i32,
    pub offset: i64,
}

/// With each slice taken apart, as Rust-CUDA's back end passes it, and a struct by value.
///
/// # Safety
///
/// Each pointer must have as many elements as its length says.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn affine(
    by: Affine,
    xs: *const i32,
    len: usize,
    out: *mut i64,
    out_len: usize,
) {
    let i = index();
    if i < len.min(out_len) {
        // SAFETY: the caller's promise.
        unsafe {
            out.add(i).write((i64::from(xs.add(i).read()) * i64::from(by.scale) + by.offset) >> by.shift)
        };
    }
}
