//! Pitchstone's procedural macros. Not for direct use: depend on `pitchstone`.
//!
//! `#[kernel]` rewrites a function so that running it records IR. `derive(Element)` defines the staged type
//! that stands for a struct or an enum meanwhile. `docs/staging.md` explains both, with examples.

mod element;
mod kernel;
mod launch;
mod options;
mod paths;

use proc_macro::TokenStream;
use syn::{Error, parse_macro_input};

/// Marks a function, an `impl` or a trait as kernel code. Entry points and helpers take the same attribute.
///
/// The body is ordinary Rust. It runs once, at capture, and the operations that it records become CUDA C, so
/// the host cannot call the function. `#[unroll]` on a loop unrolls the loop, and `#[comptime]` on a
/// parameter makes the parameter an ordinary host value.
///
/// `#[kernel(host)]` also keeps the item for the host, under the same name. On a struct, `#[kernel]` allows
/// fields that are `Pull`s and `Mutable`s, for use inside kernels.
///
/// `#[kernel(fused)]` on an entry point lets `a * b + c` become a fused multiply-add, which rounds once. It
/// applies to the entry point and to every function that it calls.
///
/// ```
/// # use pitchstone::prelude::*;
/// #[kernel]
/// fn collatz_steps(mut n: u64) -> u32 {
///     let mut steps = 0;
///     while n > 1 {
///         n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
///         steps += 1;
///     }
///     steps
/// }
///
/// #[kernel]
/// fn all_steps(starts: Pull<u64>) -> Push<u32> {
///     starts.map(collatz_steps).push()
/// }
///
/// # let cuda = Cuda::new()?;
/// let starts = cuda.copy_in(&[1, 6, 27])?;
/// assert_eq!(cuda.capture(64, all_steps)?.call((&starts,))?.copy_out()?, [0, 8, 111]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    paths::find_library();
    let item = parse_macro_input!(item);
    let options = options::Options::parse(arguments.into(), &item);
    let mut staged = kernel::item(item, options.clone().unwrap_or_default());
    staged.extend(options.err().map(Error::into_compile_error));
    staged.into()
}

/// Defines a kernel inline, as a closure. Host variables that the closure mentions are moved in, and become
/// constants.
///
/// ```
/// # use pitchstone::prelude::*;
/// # let cuda = Cuda::new()?;
/// let factor = 3u32;
/// let scale = cuda.capture(64, kernel_fn!(|xs: Pull<u32>| xs.map(|x| x * factor).push()))?;
/// assert_eq!(scale.call((&cuda.copy_in(&[1, 2])?,))?.copy_out()?, [3, 6]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[proc_macro]
pub fn kernel_fn(closure: TokenStream) -> TokenStream {
    paths::find_library();
    kernel::closure(&parse_macro_input!(closure)).into()
}

/// Runs ordinary host Rust inside a kernel, once, at capture.
///
/// The code may mention the kernel's variables if their values are known at capture. Outside a kernel, the
/// macro expands to its argument.
#[proc_macro]
pub fn comptime(expr: TokenStream) -> TokenStream {
    expr
}

/// Lets a struct or an enum of plain data be used in kernels and stored in vectors.
///
/// A struct has the layout that it has on the host. An enum is converted when it is copied to or from the
/// device.
///
/// For a type `Complex` it also defines `ComplexExp`, the staged type that stands for `Complex` at capture.
/// Import that too in a module that holds a `#[kernel] impl` for the struct.
///
/// ```
/// # use pitchstone::prelude::*;
/// #[derive(Clone, Copy, Element)]
/// struct Point {
///     x: f32,
///     y: f32,
/// }
///
/// #[kernel]
/// fn lengths(points: Pull<Point>) -> Push<f32> {
///     points.map(|p| (p.x * p.x + p.y * p.y).sqrt()).push()
/// }
///
/// # let cuda = Cuda::new()?;
/// let points = cuda.copy_in(&[Point { x: 3.0, y: 4.0 }])?;
/// assert_eq!(cuda.capture(64, lengths)?.call((&points,))?.copy_out()?, [5.0]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[proc_macro_derive(Element)]
pub fn derive_element(input: TokenStream) -> TokenStream {
    paths::find_library();
    element::derive(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// Generates what `derive(Element)` would, for a struct of another crate whose definition is repeated as the
/// input. The orphan rule lets only the crate that defines `Element` use this macro.
#[doc(hidden)]
#[proc_macro]
pub fn foreign_element(definition: TokenStream) -> TokenStream {
    derive_element(definition)
}

/// Queues a launch: `launch!(out <== kernel <> a <> xs)`. It returns a `Result<()>`.
///
/// `<>` passes an element or lends a vector, and `<:>` lends one to a `Mutable` parameter. Write
/// `(blocks, kernel)` to choose the block count, and `(a, b) <== ..` for several outputs. It is the same as
/// `kernel.launch((a, &xs), &mut out)`.
///
/// ```
/// # use pitchstone::prelude::*;
/// # let cuda = Cuda::new()?;
/// let shift = cuda.capture(64, kernel_fn!(|by: i32, xs: Pull<i32>| xs.map(|x| x + by).push()))?;
/// let (xs, mut out) = (cuda.copy_in(&[1, 2])?, cuda.vector::<i32>(2)?);
/// launch!(out <== shift <> 10 <> xs)?;
/// assert_eq!(out.copy_out()?, [11, 12]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[proc_macro]
pub fn launch(input: TokenStream) -> TokenStream {
    paths::find_library();
    launch::launch(input.into()).unwrap_or_else(Error::into_compile_error).into()
}

/// Queues a launch of a kernel that returns nothing: `exec!(kernel <:> m <> xs)`. It returns a `Result<()>`.
///
/// The operators are those of [`launch!`]. It is the same as `kernel.exec((&mut m, &xs))`.
///
/// ```
/// # use pitchstone::prelude::*;
/// # let cuda = Cuda::new()?;
/// let scale = cuda.capture(64, kernel_fn!(|xs: Mutable<f32>, by: f32| xs.update(|_, x| x * by)))?;
/// let mut xs = cuda.copy_in(&[1.0, 2.0])?;
/// exec!(scale <:> xs <> 0.5)?;
/// assert_eq!(xs.copy_out()?, [0.5, 1.0]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[proc_macro]
pub fn exec(input: TokenStream) -> TokenStream {
    paths::find_library();
    launch::exec(input.into()).unwrap_or_else(Error::into_compile_error).into()
}
