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
mod tolerance;
pub mod tune;

pub use fused::Filtered;
#[doc(inline)]
pub use pitchstone_dsl::{Methods, Stage, Value, order, tile};
#[doc(inline)]
pub use pitchstone_runtime::{Error, ErrorKind, Result};

/// The traits in Pitchstone's signatures, for your own generic functions that pass their arguments on.
///
/// Ordinary code needs none of these. Use them only as bounds: you cannot rely on implementing them, since they may gain
/// items in any release.
///
/// | Your function is generic over | Its bound |
/// |---|---|
/// | a kernel function, which it captures | `F: KernelFn<A>`, with `A` as a further type parameter |
/// | a captured `Kernel<S>`, which it launches | `S: Signature`; `impl Args<S::Params>` for the arguments, and `impl Outputs<S::Output>` for the outputs |
/// | a `Kernel<S>`, which it runs with `call` | also `S::Output: Returns` |
/// | the signature of a foreign kernel or of an export | `S: Declared` |
/// | the result of the closure of `per_block`, `per_warp`, `per_thread` or `scan_with` | `V: Yield` |
/// | a value in a kernel that it compares or sorts | `V: Compare` |
/// | the element of an array that it sums with `grid_sum`, or stores with `compute` | `T: Summand`, `T: Storable` |
/// | the scalar in an `Exp<T>` | `T: Prim` |
///
/// The last four rows are for plain Rust functions that a kernel calls, without `#[kernel]`. Such a function runs at
/// capture, and sees staged types such as `Exp<f32>`. In a `#[kernel]` function, write `Element`, `Num` or `Ord` instead.
///
/// ```
/// use pitchstone::bounds::{Compare, Prim, Storable, Summand, Yield};
/// use pitchstone::prelude::*;
///
/// /// Gives each row to a warp.
/// fn per_row<T: Element, V: Yield>(xs: Pull<T>, width: Exp<usize>, f: fn(Pull<T>) -> V) -> V::Output {
///     xs.split_up(width).per_warp(f)
/// }
///
/// fn stored_last<T: Storable>(row: Pull<T>) -> T::Exp {
///     row.compute().rev().first()
/// }
///
/// fn total<T: Summand>(xs: Pull<T>) -> Push<T> {
///     xs.grid_sum()
/// }
///
/// fn least<T: Prim + Element<Exp = Exp<T>>>(row: Pull<T>) -> Exp<T> where Exp<T>: Compare {
///     row.sort().first()
/// }
///
/// #[kernel]
/// fn rows(xs: Pull<u32>) -> (Push<u32>, Push<u32>, Push<u32>) {
///     (per_row(xs, 2, stored_last), per_row(xs, 2, least), total(xs))
/// }
///
/// let cuda = Cuda::new()?;
/// let (lasts, minima, sum) = cuda.capture(32, rows)?.call((&cuda.copy_in(&[2, 1, 4, 8])?,))?;
/// assert_eq!((lasts.copy_out()?, minima.copy_out()?, sum.copy_out()?), (vec![1, 8], vec![1, 4], vec![15]));
/// # Ok::<(), pitchstone::Error>(())
/// ```
pub mod bounds {
    #[doc(inline)]
    pub use pitchstone_dsl::element::declared::Declared;
    #[doc(inline)]
    pub use pitchstone_dsl::{Compare, KernelFn, Prim, Storable, Summand, Yield};
    #[doc(inline)]
    pub use pitchstone_runtime::bounds::*;
}

/// The names that most programs need, in kernels and on the host.
///
/// # Reading the signatures
///
/// `#[kernel]` replaces each type with its *staged type*, which records operations instead of doing them. These pages
/// show the staged types. The table says what to write in a kernel, and [`bounds`] has the traits for generic code.
///
/// | Shown | In your kernel |
/// |---|---|
/// | `Exp<usize>` | `usize` |
/// | `<T as Stage>::Exp`, `T::Exp` | `T` |
/// | `V: Value`, `V::Host` | `V`, which is an element or an array |
/// | `V: Yield`, `V::Output` | an element, a `Pull` or a `Push`, or a tuple of those; and the `Push`, or tuple of them, that joins all items' results |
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
