//! Histograms over bins of equal width, like CUB's `HistogramEven`. The module `histogram` does the counting,
//! and this one maps a value to its bin.
//!
//! The bin of `x` is `(x - low) * bins / (high - low)`, rounded down. Division is slow on a GPU, so the
//! kernel multiplies by a scale that the host has computed. That can be off by one near the edge of a bin, so
//! such values are corrected (integers) or recomputed by a division in `f64` (floats).

use std::ops::{Bound, RangeBounds};

use pitchstone::prelude::*;
use pitchstone::{Error, Result};

use super::histogram::{Counters, TILING, count_bins};
use super::sort::Key;
use super::with_new_vector;

/// The parameters of [`integer_bin`].
#[derive(Clone, Copy, Element)]
pub struct IntegerBins {
    /// The width of the range minus one, so that a width of 2^64 fits.
    last: u64,
    /// `bins / width` in 64.64 fixed point, rounded up: the fraction, and then the integer part.
    scale: [u64; 2],
    bins: u64,
}

/// The parameters of [`float_bin`].
#[derive(Clone, Copy, Element)]
pub struct FloatBins {
    low: f64,
    width: f64,
    bins: f64,
    /// `bins / width`, for the estimate in `f32`.
    scale: f32,
    /// A bound on the estimate's error. An estimate that is further than this from any integer is in the
    /// right bin.
    margin: f32,
    /// The greatest `f64` and the greatest `f32` in the range.
    last: (f64, f32),
}

/// Returns the bin of `x`, or `None` if `x` is outside `low..=high`.
#[kernel]
fn integer_bin<T: Int>(x: T, (low, high): (T, T), edges: IntegerBins) -> Option<usize> {
    // The difference can wrap in a signed `T`, so the mask removes the sign extension.
    let distance = (x - low) as u64 & u64::MAX >> 64u32.saturating_sub(T::BITS);
    let mut bin = distance * edges.scale[1] + ((distance as u128 * edges.scale[0] as u128) >> 64) as u64;
    // Rounding the scale up adds less than `distance / 2^64`, which can reach the next bin only if the range
    // is wider than 2^32. So for wide types, step back if `bin * width > distance * bins`.
    if T::BITS > 32 && bin as u128 * edges.last as u128 + bin as u128 > distance as u128 * edges.bins as u128
    {
        bin -= 1;
    }
    (low <= x && x <= high).then_some(bin as usize)
}

/// Returns the bin of `x`, or `None` if `x` is NaN or outside the range.
#[kernel]
fn float_bin<T: Float>(x: T, (low, _): (T, T), edges: FloatBins) -> Option<usize> {
    if !((low <= x) & if size_of::<T>() <= 4 { x as f32 <= edges.last.1 } else { x as f64 <= edges.last.0 }) {
        return None;
    }
    let estimate = (x as f32 - low as f32) * edges.scale;
    if size_of::<T>() <= 4 && (estimate - estimate.round_ties_even()).abs() > edges.margin {
        return Some(estimate as u32 as usize);
    }
    Some(((x as f64 - edges.low) * edges.bins / edges.width).min(edges.bins - 1.0) as usize)
}

fn invalid_range(why: &str) -> Error {
    Error::invalid_input(format!("the range of `histogram_even` {why}"))
}

/// A number that [`histogram_even`] can count. Users cannot name this trait, so it seals [`Key`].
pub trait Binned: Num {
    /// Queues the histogram of `xs` into `counts`. `range` is `(low, high, includes_high)`.
    fn count_in_even_bins(
        xs: CUDASlice<'_, Self>,
        range: (Self, Self, bool),
        counts: CUDASliceMut<'_, u32>,
    ) -> Result<()>;
}

/// Zeroes `counts`, and launches the histogram kernel with `bin(x, ends, edges)` as the bin of each `x`.
fn launch<T: Num, E: Element>(
    (xs, ends, edges): (CUDASlice<'_, T>, (T, T), E),
    bin: impl Fn(Exp<T>, (Exp<T>, Exp<T>), E::Exp) -> <Option<usize> as pitchstone::Stage>::Exp
    + Copy
    + Send
    + Sync
    + 'static,
    mut counts: CUDASliceMut<'_, u32>,
) -> Result<()> {
    if counts.is_empty() {
        return Ok(());
    }
    let (counters, units) = Counters::plan(TILING, xs, counts.len());
    let histogram = kernel_fn!(|xs: Pull<T>, units: usize, ends: (T, T), edges: E, totals: Mutable<u32>| {
        count_bins((xs, units), totals, counters, |x: T, limit: usize| {
            bin(x, ends, edges).filter(|&bin| bin < limit)
        })
    });
    let kernel = xs.cuda().capture_once(counters, TILING.threads, histogram)?;
    counts.fill(0)?;
    kernel.exec((xs, units, ends, edges, counts))
}

macro_rules! integers {
    ($($T:ty)*) => {$(
        impl Binned for $T {
            fn count_in_even_bins(xs: CUDASlice<'_, $T>, (low, high, includes_high): ($T, $T, bool), counts: CUDASliceMut<'_, u32>) -> Result<()> {
                let high = high.checked_sub(<$T>::from(!includes_high)).filter(|&high| low <= high);
                let high = high.ok_or_else(|| invalid_range("is empty"))?;
                let last = u64::try_from(high.abs_diff(low) as u128).map_err(|_| invalid_range("holds more than 2^64 integers"))?;
                let scale = ((counts.len() as u128) << 64).div_ceil(u128::from(last) + 1);
                let edges = IntegerBins { last, scale: [scale as u64, (scale >> 64) as u64], bins: counts.len() as u64 };
                launch((xs, (low, high), edges), integer_bin::<$T>, counts)
            }
        }
    )*};
}

macro_rules! floats {
    ($($T:ty)*) => {$(
        impl Binned for $T {
            fn count_in_even_bins(xs: CUDASlice<'_, $T>, (low, high, includes_high): ($T, $T, bool), counts: CUDASliceMut<'_, u32>) -> Result<()> {
                let edges = FloatBins::new(f64::from(low), f64::from(high), includes_high, counts.len())?;
                launch((xs, (low, high), edges), float_bin::<$T>, counts)
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
floats!(f16 bf16 f32 f64);

impl FloatBins {
    fn new(low: f64, high: f64, includes_high: bool, bins: usize) -> Result<FloatBins> {
        let (width, bins) = (high - low, bins as f64);
        if !(width * bins).is_finite() {
            return Err(invalid_range(
                "must have finite ends, and a width that an `f64` can multiply by the bins",
            ));
        }
        if width <= 0.0 {
            return Err(invalid_range("is empty"));
        }
        // The estimate is at most `bins`, and has three roundings of at most 2^-24 each, so its error is
        // below `bins / 2^22`. If the scale overflows or underflows, a margin of 1 rejects every estimate.
        let scale = (bins / width) as f32;
        let margin = if scale.is_normal() { bins as f32 / (1 << 22) as f32 } else { 1.0 };
        let last =
            if includes_high { (high, high as f32) } else { (high.next_down(), (high as f32).next_down()) };
        Ok(FloatBins { low, width, bins, scale, margin, last })
    }
}

/// Counts the values that fall in each of `bins` bins of equal width, which divide `low..high` or
/// `low..=high`. NaNs and values outside the range are left out. A count wraps at 2^32.
///
/// The bin of `x` is `(x - low) * bins / (high - low)`, rounded down. That is exact for integers, for which
/// `low..=high` means `low..high + 1`, and is computed in `f64` for floats. An empty range is an error.
pub fn histogram_even<T: Key>(
    xs: &impl Readable<Item = T>,
    bins: usize,
    range: impl RangeBounds<T>,
) -> Result<CUDAVector<u32>> {
    with_new_vector(xs.view().pool(), bins, |counts| histogram_even_into(xs, range, counts))
}

/// Queues [`histogram_even`], with a bin for each element of `counts`.
pub fn histogram_even_into<T: Key>(
    xs: &impl Readable<Item = T>,
    range: impl RangeBounds<T>,
    counts: &mut impl Writable<Item = u32>,
) -> Result<()> {
    let range = match (range.start_bound(), range.end_bound()) {
        (Bound::Included(&low), Bound::Excluded(&high)) => (low, high, false),
        (Bound::Included(&low), Bound::Included(&high)) => (low, high, true),
        _ => return Err(invalid_range("must be `low..high` or `low..=high`")),
    };
    T::count_in_even_bins(xs.view(), range, counts.view_mut())
}
