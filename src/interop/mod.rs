//! Interoperating with other CUDA code: cudarc, any library that takes CUDA's [`raw`] handles, and
//! [`Foreign`] kernels.
//!
//! `launch!` and `exec!` accept cudarc's `CudaSlice`, `CudaView` and `CudaViewMut` directly. Sharing memory
//! copies nothing, and the work of both libraries on it is stream-ordered.
//!
//! ```no_run
//! use cudarc::driver::CudaContext;
//! use pitchstone::interop;
//! use pitchstone::prelude::*;
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let stream = CudaContext::new(0)?.default_stream();
//!     let (xs, mut ys) = (stream.clone_htod(&[1.0f32, 2.0])?, stream.alloc_zeros::<f32>(2)?);
//!
//!     let cuda = Cuda::from_cudarc(&stream)?;
//!     let double = cuda.capture(256, kernel_fn!(|xs: Pull<f32>| xs.map(|x| x + x).push()))?;
//!     launch!(ys <== double <> xs)?;
//!
//!     let zs: CUDAVector<f32> = double.call((&ys,))?;
//!     assert_eq!(interop::lend(&zs, &stream, |zs| stream.clone_dtoh(zs))??, [4.0, 8.0]);
//!     Ok(())
//! }
//! ```
//!
//! A kernel in CUDA C is loaded with a signature that you declare, and then launched like any other:
//!
//! ```
//! use pitchstone::interop::{Foreign, ForeignKernel};
//! use pitchstone::prelude::*;
//!
//! const SCALE: &str = r#"extern "C" __global__ void scale(int n, float a, float* xs) {
//!     int i = blockIdx.x * blockDim.x + threadIdx.x;
//!     if (i < n) xs[i] *= a;
//! }"#;
//!
//! fn triple(xs: &mut CUDAVector<f32>) -> pitchstone::Result<()> {
//!     // SAFETY: that is its signature, and `n` is the length of `xs`.
//!     let scale: ForeignKernel<fn(i32, f32, *mut f32)> = unsafe { Foreign::cuda_c(SCALE).load(xs.cuda(), "scale")? };
//!     let n = i32::try_from(xs.len()).expect("a short vector");
//!     exec!(scale <> n <> 3.0 <:> xs)
//! }
//! ```

#[cfg(feature = "ndarray")]
pub mod ndarray;
mod rustc;

pub use rustc::PtxBuilder;

#[doc(inline)]
pub use pitchstone_runtime::interop::{
    Foreign, ForeignKernel, borrow, borrow_mut, lend, lend_mut, raw, share_stream,
};
