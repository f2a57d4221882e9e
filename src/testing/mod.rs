//! Compares a kernel with plain Rust, on inputs that tend to break kernels. It needs the feature `testing`.
//!
//! ```
//! use pitchstone::prelude::*;
//! use pitchstone::testing::check;
//!
//! #[kernel]
//! fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
//!     xs.zip_with(ys, |x, y| a * x + y).push()
//! }
//!
//! check(saxpy).against(|a, xs, ys| xs.iter().zip(ys).map(|(x, y)| a * x + y).collect());
//! ```
//!
//! It runs on a GPU if there is one, and otherwise on the simulator, whose sanitizer also looks for races.

mod cases;
mod compare;
mod constants;
mod image;
mod panics;
mod run;
mod shrink;
mod signature;
mod values;

use std::fmt::{self, Debug};
use std::ops::{Bound, RangeBounds, RangeInclusive};

use pitchstone_codegen::ir;
use pitchstone_dsl::{Element, KernelFn};
use pitchstone_runtime::{Cuda, Kernel, Sampler};
/// The version that [`Check::inputs`] and [`any_element`] use.
pub use proptest;
use proptest::strategy::{BoxedStrategy, Strategy};

use crate::Result;
use cases::Lengths;
use compare::Comparison;
pub use image::Image;
use signature::{Prepares, Reference, Testable};
use values::{Domain, Ranges};

/// Starts a comparison of a `#[kernel]` function, or a `kernel_fn!`, with plain Rust. [`Check::against`] runs it.
///
/// The kernel may take up to 12 elements, `Pull`s, `Mutable`s, `Uniform`s, `Texture`s and `Surface`s. Its elements
/// must be `Debug`.
pub fn check<F, A, K>(kernel: F) -> Check<F::Signature, K>
where
    F: KernelFn<A, Signature: Testable<K>> + Clone + 'static,
{
    let copy = kernel.clone();
    let record = Box::new(move |threads| copy.clone().record(threads).ok());
    let capture = Box::new(move |cuda: &Cuda, threads| cuda.capture(threads, kernel.clone()));
    Check { capture, record, strategy: None, steps: Vec::new(), settings: Settings::default() }
}

/// Any element, often with edge values in its numbers: a strategy for [`Check::inputs`], or for `proptest!`.
pub fn any_element<T: Element + Debug>() -> impl Strategy<Value = T> + Clone {
    let domains = Domain::all_of::<T>(&Ranges::default()).expect("every type has values");
    let fields: Vec<_> = domains.into_iter().map(Domain::strategy).collect();
    fields.prop_map(|bits| values::element(&bits))
}

/// A comparison of a kernel with plain Rust, from [`check`].
///
/// Unless it is told otherwise, it gives all of the kernel's arrays one length, and tries:
///
/// - lengths of 0, 1, and around a warp, a block and the tiles of a block
/// - numbers of every size, with their types' limits, and for floats infinities, NaN and subnormals
/// - every variant of an enum, and for a `char` mostly ASCII
/// - the kernel's own constants and their neighbours, as numbers and as lengths
/// - for a `usize` argument, which is taken for a size, numbers up to that length or 300, whichever is less
/// - arrays that are aligned, and slices that are not
/// - blocks of 32, 96 and 256 threads, in grids of several sizes
/// - on the simulator, random orders of blocks and warps
///
/// `S` is the kernel's signature, and `K` is always inferred.
#[must_use = "nothing is checked until `against` is called"]
pub struct Check<S: Testable<K>, K> {
    capture: Box<Captures<S>>,
    record: Box<dyn Fn(u32) -> Option<ir::Kernel>>,
    strategy: Option<BoxedStrategy<S::Inputs>>,
    /// Those of `prepare`.
    steps: Vec<Box<Step<S::Inputs>>>,
    settings: Settings,
}

type Captures<S> = dyn Fn(&Cuda, u32) -> Result<Kernel<S>>;
type Step<Inputs> = dyn Fn(&mut Inputs);

/// The choices that do not depend on the kernel's type.
#[derive(Debug)]
struct Settings {
    cuda: Option<Cuda>,
    threads: Vec<u32>,
    lengths: Lengths,
    ranges: Ranges,
    sampler: Sampler,
    comparison: Comparison,
    rounds: u32,
    seed: Option<u64>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            cuda: None,
            threads: vec![32, 96, 256],
            lengths: Lengths::MultiplesOf(1),
            ranges: Ranges::default(),
            sampler: Sampler::default(),
            comparison: Comparison::default(),
            rounds: 1,
            seed: None,
        }
    }
}

/// Running it.
impl<S: Testable<K>, K> Check<S, K> {
    /// Runs the kernel and `reference` on the same inputs, and compares what they give.
    ///
    /// | The kernel has | `reference` has |
    /// |---|---|
    /// | an element `T`, or a `Uniform<T>` | `T` |
    /// | `Pull<T>` | `&[T]` |
    /// | `Mutable<T>` | `&mut [T]`, which is compared afterwards |
    /// | `Texture<T>` | [`&Image<T>`](Image) |
    /// | `Surface<T>` | [`&mut Image<T>`](Image), which is compared afterwards |
    /// | the result `Push<T>`, or a tuple of those | the result `Vec<T>`, or a tuple of those |
    ///
    /// Numbers must be equal, unless a tolerance is set. Any NaN equals any other, and zero equals minus zero.
    ///
    /// # Panics
    ///
    /// If they differ, if either panics, or if the sanitizer has a report. The message has the smallest such
    /// input that was found, and the seed that repeats the run.
    #[track_caller]
    pub fn against<R>(self, mut reference: R)
    where
        S: Reference<R, K>,
    {
        if let Err(failure) = run::all_cases(&self, &mut |inputs| S::call(&mut reference, inputs)) {
            panic!("{failure}");
        }
    }
}

/// Choosing the inputs.
impl<S: Testable<K>, K> Check<S, K> {
    /// Tries only these lengths. It takes the place of [`multiple_of`](Check::multiple_of).
    ///
    /// # Panics
    ///
    /// If there are none.
    #[track_caller]
    pub fn lengths(mut self, lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut lengths: Vec<usize> = lengths.into_iter().collect();
        assert!(!lengths.is_empty(), "`lengths` needs at least one length");
        lengths.sort_unstable();
        self.settings.lengths = Lengths::Listed(lengths);
        self
    }

    /// Tries only lengths that `chunk` divides, as `split_up(chunk)` needs. It takes the place of
    /// [`lengths`](Check::lengths).
    ///
    /// # Panics
    ///
    /// If `chunk` is zero.
    #[track_caller]
    pub fn multiple_of(mut self, chunk: usize) -> Self {
        assert!(chunk > 0, "`multiple_of` needs a chunk of at least one element");
        self.settings.lengths = Lengths::MultiplesOf(chunk);
        self
    }

    /// Keeps every integer of the inputs in `range`, as far as its type reaches. It does not limit `char`s, or the
    /// variants of enums.
    ///
    /// # Panics
    ///
    /// If the range is empty.
    #[track_caller]
    pub fn integers<I: Copy + TryInto<i128>>(mut self, range: impl RangeBounds<I>) -> Self {
        let end = |bound: Bound<&I>, inwards: i128, open: i128| match bound
            .map(|&x| x.try_into().unwrap_or(open))
        {
            Bound::Included(x) => x,
            Bound::Excluded(x) => x.saturating_add(inwards),
            Bound::Unbounded => open,
        };
        let range = end(range.start_bound(), 1, i128::MIN)..=end(range.end_bound(), -1, i128::MAX);
        assert!(!range.is_empty(), "`integers` needs a range that is not empty");
        self.settings.ranges.integers = Some(range);
        self
    }

    /// Keeps every float of the inputs in `range`, and so leaves out NaN.
    ///
    /// A kernel that adds in another order than plain Rust needs this as well as a tolerance, since overflow
    /// and cancellation make the order matter without bound.
    ///
    /// # Panics
    ///
    /// If the range is empty.
    #[track_caller]
    pub fn floats(mut self, range: RangeInclusive<f64>) -> Self {
        assert!(!range.is_empty(), "`floats` needs a range that is not empty, not {range:?}");
        self.settings.ranges.floats = Some(range);
        self
    }

    /// Gives every texture this sampler, and not the default one.
    pub fn sampler(mut self, sampler: Sampler) -> Self {
        self.settings.sampler = sampler;
        self
    }

    /// Changes each input before it is used, to make it one that the kernel is meant for.
    ///
    /// `step` has a `&mut T` for each element or `Uniform`, and a `&mut Vec<T>` for each array, whose length it
    /// may change. It also runs on every smaller input that is tried after a failure.
    pub fn prepare<P: 'static>(mut self, step: P) -> Self
    where
        S: Prepares<P, K>,
    {
        self.steps.push(Box::new(move |inputs| S::prepare(&step, inputs)));
        self
    }

    /// Takes the inputs from a strategy of [`proptest`]'s, so that the choices of lengths and ranges do not apply.
    ///
    /// Its value is a tuple, with a `T` for each element or `Uniform` and a `Vec<T>` for each array.
    pub fn inputs(mut self, strategy: impl Strategy<Value = S::Inputs> + 'static) -> Self {
        self.strategy = Some(strategy.boxed());
        self
    }

    /// Tries this many times as many inputs.
    ///
    /// # Panics
    ///
    /// If `rounds` is zero.
    #[track_caller]
    pub fn rounds(mut self, rounds: u32) -> Self {
        assert!(rounds > 0, "`rounds` needs at least one round");
        self.settings.rounds = rounds;
        self
    }

    /// Tries the same inputs in every run. Otherwise they follow from [`random_seed`](crate::prelude::random_seed).
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = Some(seed);
        self
    }
}

/// Comparing results. A float passes if it is within any one of the tolerances that are set. An infinity is near
/// nothing but itself.
impl<S: Testable<K>, K> Check<S, K> {
    /// Lets each output and each `Mutable` have plain Rust's elements in any order, as when an atomic counter hands
    /// out the places. Each array is compared by itself, so elements that belong together should be one tuple.
    pub fn in_any_order(mut self) -> Self {
        self.settings.comparison.in_any_order = true;
        self
    }

    /// Lets a float be this many values of its type away from plain Rust's.
    pub fn within_ulps(mut self, ulps: u64) -> Self {
        self.settings.comparison.tolerance.ulps = ulps;
        self
    }

    /// Lets a float differ by this fraction of plain Rust's, or of the least normal number if that is greater.
    ///
    /// # Panics
    ///
    /// If `fraction` is negative or not finite.
    #[track_caller]
    pub fn within_relative(mut self, fraction: f64) -> Self {
        self.settings.comparison.tolerance.relative = tolerance(fraction);
        self
    }

    /// Lets a float differ from plain Rust's by this much.
    ///
    /// # Panics
    ///
    /// If `difference` is negative or not finite.
    #[track_caller]
    pub fn within_absolute(mut self, difference: f64) -> Self {
        self.settings.comparison.tolerance.absolute = tolerance(difference);
        self
    }
}

#[track_caller]
fn tolerance(size: f64) -> f64 {
    assert!(size >= 0.0 && size.is_finite(), "a tolerance must be finite and not negative, not {size}");
    size
}

/// Choosing where it runs.
impl<S: Testable<K>, K> Check<S, K> {
    /// Tries blocks of only these numbers of threads. The kernel is captured once for each.
    ///
    /// # Panics
    ///
    /// If there are none.
    #[track_caller]
    pub fn threads(mut self, threads: impl IntoIterator<Item = u32>) -> Self {
        self.settings.threads = threads.into_iter().collect();
        assert!(!self.settings.threads.is_empty(), "`threads` needs at least one size of block");
        self
    }

    /// Runs on this device, and not on the one that [`Cuda::new`] opens.
    pub fn on(mut self, cuda: &Cuda) -> Self {
        self.settings.cuda = Some(cuda.clone());
        self
    }
}

impl<S: Testable<K>, K> Debug for Check<S, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Check").field(&self.settings).finish()
    }
}
