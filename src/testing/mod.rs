//! Property-based testing of kernels: compares a kernel with plain Rust, on inputs that tend to break
//! kernels, and shrinks any that fails. It needs the feature `testing`.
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
//! The check runs on a GPU if there is one, and otherwise on the simulator, whose sanitizer also looks for
//! races.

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
/// The version of `proptest` that [`Check::inputs`] and [`any_element`] use.
pub use proptest;
use proptest::strategy::{BoxedStrategy, Strategy};

use crate::Result;
use crate::tolerance::Relative;
use cases::Lengths;
use compare::Comparison;
pub use image::Image;
pub use signature::{Prepares, Reference, Testable};
use values::{Domain, Ranges};

/// Starts a comparison of a `#[kernel]` function, or a `kernel_fn!`, with plain Rust. [`Check::against`] runs
/// it.
///
/// The kernel may have up to 12 parameters, each an element, a `Pull`, a `Mutable`, a `Uniform`, a `Texture`
/// or a `Surface`. All element types must be `Debug`.
pub fn check<F, A, K>(kernel: F) -> Check<F::Signature, K>
where
    F: KernelFn<A, Signature: Testable<K>> + Clone + 'static,
{
    let copy = kernel.clone();
    let record = Box::new(move |threads| copy.clone().record(threads).ok());
    let capture = Box::new(move |cuda: &Cuda, threads| cuda.capture(threads, kernel.clone()));
    Check { capture, record, strategy: None, steps: Vec::new(), settings: Settings::default() }
}

/// Returns a strategy that generates any `T`, often with edge values in its fields. Use it with
/// [`Check::inputs`] or in `proptest!`.
pub fn any_element<T: Element + Debug>() -> impl Strategy<Value = T> + Clone {
    let domains = Domain::all_of::<T>(&Ranges::default()).expect("every type has values");
    let fields: Vec<_> = domains.into_iter().map(Domain::strategy).collect();
    fields.prop_map(|bits| values::element(&bits))
}

/// A comparison of a kernel with plain Rust, from [`check`].
///
/// By default it gives all of the kernel's arrays the same length, and tries:
///
/// - lengths of 0, 1, and around a warp, a block and the tiles of a block
/// - numbers of every size, with their types' limits, and for floats infinities, NaN and subnormals
/// - every variant of an enum, and for a `char` mostly ASCII
/// - the kernel's own constants and their neighbours, as numbers and as lengths
/// - for a `usize` argument, which is treated as a size, numbers up to the arrays' length and at most 300
/// - arrays that are aligned, and slices that are not
/// - blocks of 32, 96 and 256 threads, in grids of several sizes
/// - on the simulator, random orders of blocks and warps
///
/// `S` is the kernel's signature, and `K` is always inferred.
#[must_use = "nothing is checked until `against` is called"]
pub struct Check<S: Testable<K>, K> {
    /// Captures and compiles the kernel for a block size.
    capture: Box<CaptureFn<S>>,
    /// Records the kernel's IR for a block size, to find its constants.
    record: Box<dyn Fn(u32) -> Option<ir::Kernel>>,
    /// The strategy from [`Check::inputs`], which replaces the built-in generator.
    strategy: Option<BoxedStrategy<S::Inputs>>,
    /// The closures from [`Check::prepare`], in order.
    steps: Vec<Box<PrepareFn<S::Inputs>>>,
    settings: Settings,
}

type CaptureFn<S> = dyn Fn(&Cuda, u32) -> Result<Kernel<S>>;
type PrepareFn<Inputs> = dyn Fn(&mut Inputs);

/// The settings of a [`Check`] that do not depend on the kernel's signature.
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

/// Running the check.
impl<S: Testable<K>, K> Check<S, K> {
    /// Runs the kernel and `reference` on the same inputs, and compares their results.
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
    /// Numbers must be equal, unless a tolerance is set. Any NaN equals any other, and zero equals minus
    /// zero.
    ///
    /// # Panics
    ///
    /// If the results differ, if either side panics, or if the sanitizer reports a fault. The message shows
    /// the smallest failing input that was found, and the seed that repeats the run.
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
    /// Tries only these array lengths. It replaces any [`multiple_of`](Check::multiple_of).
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

    /// Tries only lengths that are multiples of `chunk`, as `split_up(chunk)` needs. It replaces any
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

    /// Limits every integer in the inputs to `range`, clipped to the integer's type. It does not limit
    /// `char`s or the variants of enums.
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

    /// Limits every float in the inputs to `range`, which also leaves out NaN.
    ///
    /// A kernel that adds in a different order from the reference needs this as well as a tolerance, since
    /// overflow and cancellation can make the two results differ by any amount.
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

    /// Sets the sampler of every texture argument.
    pub fn sampler(mut self, sampler: Sampler) -> Self {
        self.settings.sampler = sampler;
        self
    }

    /// Adjusts each input before it is used, so that it meets the kernel's preconditions.
    ///
    /// `step` receives a `&mut T` for each element or `Uniform`, and a `&mut Vec<T>` for each array, whose
    /// length it may change. It also runs on every smaller input that is tried while shrinking.
    pub fn prepare<P: 'static>(mut self, step: P) -> Self
    where
        S: Prepares<P, K>,
    {
        self.steps.push(Box::new(move |inputs| S::prepare(&step, inputs)));
        self
    }

    /// Draws the inputs from a [`proptest`] strategy. The settings for lengths and ranges then do not apply.
    ///
    /// The strategy's value is a tuple, with a `T` for each element or `Uniform` and a `Vec<T>` for each
    /// array.
    pub fn inputs(mut self, strategy: impl Strategy<Value = S::Inputs> + 'static) -> Self {
        self.strategy = Some(strategy.boxed());
        self
    }

    /// Multiplies the number of random inputs by `rounds`.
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

    /// Fixes the seed, so that every run tries the same inputs. The default is
    /// [`random_seed`](crate::prelude::random_seed).
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = Some(seed);
        self
    }
}

/// Comparing results. A finite float passes if it is within any one of the tolerances that are set. An
/// infinity matches only itself.
impl<S: Testable<K>, K> Check<S, K> {
    /// Accepts the elements of each output and each `Mutable` in any order, as when an atomic counter assigns
    /// their positions. Each array is compared separately, so values that belong together should be one
    /// tuple.
    pub fn in_any_order(mut self) -> Self {
        self.settings.comparison.in_any_order = true;
        self
    }

    /// Accepts a float that is at most `ulps` representable values (units in the last place) away from the
    /// reference's.
    pub fn within_ulps(mut self, ulps: u64) -> Self {
        self.settings.comparison.tolerance.ulps = ulps;
        self
    }

    /// Accepts a float `got` if `|got - expected| <= fraction * max(|expected|, MIN_POSITIVE)`. Here
    /// `expected` is the reference's value, and `MIN_POSITIVE` is the least normal number of its type.
    ///
    /// [`Tuner::within_relative`](crate::tune::Tuner::within_relative) has no reference, and scales by the
    /// larger value instead.
    ///
    /// # Panics
    ///
    /// If `fraction` is negative or not finite.
    #[track_caller]
    pub fn within_relative(mut self, fraction: f64) -> Self {
        self.settings.comparison.tolerance.relative = Relative::ToReference(valid_bound(fraction));
        self
    }

    /// Accepts a float `got` if `|got - expected| <= difference`, where `expected` is the reference's value.
    ///
    /// # Panics
    ///
    /// If `difference` is negative or not finite.
    #[track_caller]
    pub fn within_absolute(mut self, difference: f64) -> Self {
        self.settings.comparison.tolerance.absolute = valid_bound(difference);
        self
    }
}

#[track_caller]
fn valid_bound(size: f64) -> f64 {
    assert!(size >= 0.0 && size.is_finite(), "a tolerance must be finite and not negative, not {size}");
    size
}

/// Choosing how the kernel is launched.
impl<S: Testable<K>, K> Check<S, K> {
    /// Tries only these block sizes. The kernel is captured once for each.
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

    /// Runs on this device, instead of the one that [`Cuda::new`] opens.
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
