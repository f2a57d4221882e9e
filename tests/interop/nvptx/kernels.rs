//! Kernels that rustc's NVPTX back end compiles into `kernels.ptx`. They cannot panic, so the PTX needs no
//! function from `core`.

#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};

fn index() -> usize {
    // SAFETY: these intrinsics only read special registers.
    unsafe { _block_idx_x() as usize * _block_dim_x() as usize + _thread_idx_x() as usize }
}

/// A kernel in Rust-CUDA's style, with slices as inputs and a raw pointer as the output.
///
/// # Safety
///
/// `out` must have at least as many elements as the shorter slice.
#[unsafe(no_mangle)]
#[expect(improper_ctypes_definitions)]
pub unsafe extern "ptx-kernel" fn saxpy(a: f32, xs: &[f32], ys: &[f32], out: *mut f32) {
    let i = index();
    if let (Some(x), Some(y)) = (xs.get(i), ys.get(i)) {
        // SAFETY: `i` is within both slices, so by the caller's guarantee it is within `out`.
        unsafe { out.add(i).write(a * x + y) };
    }
}

#[repr(C)]
pub struct Affine {
    pub shift: u8,
    pub scale: i32,
    pub offset: i64,
}

/// A kernel that takes a struct by value, and each slice as a pointer and a length, as Rust-CUDA's back end
/// passes it.
///
/// # Safety
///
/// Each pointer must be valid for the number of elements that its length gives.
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
        // SAFETY: `i` is below both lengths, for which the caller guarantees the pointers.
        unsafe {
            out.add(i).write((i64::from(xs.add(i).read()) * i64::from(by.scale) + by.offset) >> by.shift)
        };
    }
}
