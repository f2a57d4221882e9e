//! CUDA kernels written inline in stable Rust.
//!
//! ```
//! use pitchstone::prelude::*;
//!
//! #[kernel]
//! fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
//!     xs.zip_with(ys, |x, y| a * x + y).push()
//! }
//!
//! fn main() -> pitchstone::Result<()> {
//!     let cuda = Cuda::new()?; // GPU 0, or the simulator
//!     let saxpy = cuda.capture(256, saxpy)?; // 256 threads a block
//!     let (xs, ys) = (cuda.copy_in(&[1.0, 2.0])?, cuda.copy_in(&[10.0, 20.0])?);
//!     let mut out = cuda.vector::<f32>(xs.len())?;
//!     launch!(out <== saxpy <> 2.0 <> xs <> ys)?;
//!     assert_eq!(out.copy_out()?, [12.0, 24.0]);
//!     Ok(())
//! }
//! ```
//!
//! Everything is in the [`prelude`]. Start at [`Cuda`](prelude::Cuda) for the host, and at
//! [`Pull`](prelude::Pull) and [`Push`](prelude::Push) for kernels. The manual, with a tutorial, is in the `docs`
//! folder of this package.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `cuda-13000` (default) | selects cudarc's bindings; turn it off if your own cudarc dependency selects others |
//! | `testing` | the module `testing`, which compares a kernel with plain Rust |
//! | `report` | the module `report`, which writes a page of HTML about a kernel |
//! | `num-complex` | `Complex<T>` as an element, with its arithmetic in kernels |
//! | `mint` | mint's vectors, points, quaternions and matrices as elements; glam and nalgebra convert to those |
//! | `ndarray` | the module `interop::ndarray`, which copies to and from its arrays |
//!
//! The macros find this crate under whatever name `[dependencies]` or `[dev-dependencies]` gives it. If it is renamed
//! anywhere else, add `extern crate that_name as pitchstone;` to the crate's root.

// The macros name this crate.
extern crate self as pitchstone;

pub mod algorithms;
pub mod aot;
pub mod collective;
mod fused;
pub mod interop;
mod random;
#[cfg(feature = "report")]
pub mod report;
pub mod rng;
#[cfg(feature = "testing")]
pub mod testing;
pub mod tune;

pub use fused::Filtered;
#[doc(inline)]
pub use pitchstone_dsl::{Methods, Stage, Value, order, tile};
#[doc(inline)]
pub use pitchstone_runtime::{Error, ErrorKind, Result};

/// All that kernels and their hosts need.
///
/// # Reading the signatures
///
/// `#[kernel]` replaces each type with one that records, and these pages show the result. The traits that have no
/// page are Pitchstone's own, and you never name them.
///
/// | Shown | In your kernel |
/// |---|---|
/// | `Exp<usize>` | `usize` |
/// | `<T as Stage>::Exp`, `T::Exp` | `T` |
/// | `V: Value`, `V::Host` | `V`, which is an element or an array |
/// | `V::Host: Yield` | an element, a `Pull` or a `Push`, whose elements are the `Item` |
/// | `F: KernelFn<A>` | a `#[kernel]` function or a `kernel_fn!` |
/// | `impl Args<..>`, `impl Outputs<..>` | a tuple of values and borrowed vectors; `&mut vector` or a tuple of those |
pub mod prelude {
    #[doc(inline)]
    pub use pitchstone_dsl::prelude::*;
    #[doc(inline)]
    pub use pitchstone_macros::{Element, comptime, exec, kernel, kernel_fn, launch};
    #[doc(inline)]
    pub use pitchstone_runtime::prelude::*;

    pub use crate::fused::{GridFilter, GridReduceByKey};
    pub use crate::random::{random_seed, random_vec};
}

/// What the macros' output calls. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use pitchstone_dsl::__private::*;
    pub use pitchstone_runtime::__private::*;
}

/// Compiles and runs the code in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/tutorial.md")]
    mod tutorial {}
    #[doc = include_str!("../docs/language.md")]
    mod language {}
    #[doc = include_str!("../docs/algorithms.md")]
    mod algorithms {}
    #[doc = include_str!("../docs/tensor-cores.md")]
    mod tensor_cores {}
    #[doc = include_str!("../docs/host.md")]
    mod host {}
    #[doc = include_str!("../docs/memory.md")]
    mod memory {}
    #[doc = include_str!("../docs/tuning.md")]
    mod tuning {}
    #[doc = include_str!("../docs/testing.md")]
    mod testing {}
    #[doc = include_str!("../docs/interop.md")]
    mod interop {}
    #[doc = include_str!("../docs/ahead-of-time.md")]
    mod ahead_of_time {}
    #[doc = include_str!("../docs/collectives.md")]
    mod collectives {}
    #[doc = include_str!("../docs/from-cuda-and-triton.md")]
    mod from_cuda_and_triton {}
    #[doc = include_str!("../docs/performance.md")]
    mod performance {}
    #[doc = include_str!("../docs/simulator.md")]
    mod simulator {}
    #[doc = include_str!("../docs/staging.md")]
    mod staging {}
    #[doc = include_str!("../docs/walkthrough.md")]
    mod walkthrough {}
}
