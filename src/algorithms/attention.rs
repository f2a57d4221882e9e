//! Attention on tensor cores, by the online softmax of FlashAttention: a block keeps a running maximum, total and result for
//! each of its queries, so the scores never leave its registers.

use std::f32::consts::LOG2_E;

use pitchstone::prelude::*;
use pitchstone::tile::Tile;
use pitchstone::{Error, Result};

use super::tensor::{Blocking, Four, Two, count, require_half, require_len, store};

/// Beyond this, a warp's 16 rows of the result and of the queries no longer fit in its registers.
const MOST_WIDTH: usize = 256;

/// Attends from a tile of queries to the keys of the steps in `first..end`. Row `r` sees `seen(r)` keys, and all see `by_all`.
///
/// It gives the result, and for each row the base-2 logarithm of the softmax's denominator.
#[kernel]
fn attend<T: Float>(
    q: Tile<T>,
    (k, v): (Pull<Pull<T>>, Pull<Pull<T>>),
    (first, end): (usize, usize),
    by_all: usize,
    seen: impl Fn(usize) -> usize,
    scale: f32,
    #[comptime] blocking: Blocking,
) -> (Tile<f32>, Tile<f32>) {
    let (rows, cols, step) = (q.rows(), q.cols(), comptime!(blocking.step));
    // A row's shift is minus its greatest scaled score. A finite start keeps a row that has seen no key from giving NaNs.
    let (mut shifts, mut totals) = (Tile::filled(rows, 1, f32::MAX), Tile::filled(rows, 8, 0.0f32));
    let mut sums = Tile::filled(rows, cols, 0.0f32);
    #[pipeline(comptime!(blocking.stages))]
    for at in first..end {
        let (keys, values) =
            (k.tile((at * step, 0), (step, cols), T::ZERO), v.tile((at * step, 0), (step, cols), T::ZERO));
        let mut scores = Tile::filled(rows, step, 0.0f32).add_product(q, keys.transpose());
        if at >= by_all / step {
            scores = scores
                .map_indexed(|(row, col), x| if at * step + col < seen(row) { x } else { f32::NEG_INFINITY });
        }
        let lower =
            scores.reduce_rows(|a, b| a.max(b)).zip_with(shifts, |peak, shift| shift.min(peak * -scale));
        let weights = scores.zip_with(lower, |x, shift| fast::exp2(x.mul_add(scale, shift)));
        let fading = shifts.zip_with(lower, |old, new| fast::exp2(new - old));
        totals = totals
            .zip_with(fading, |x, fade| x * fade)
            .zip_with(weights.reduce_rows_partly(|a, b| a + b), |a, b| a + b);
        sums = sums.zip_with(fading, |x, fade| x * fade).add_product(weights.map(|x| x as T), values);
        shifts = lower;
    }
    let totals = totals.reduce_rows(|a, b| a + b);
    let shares = totals.map(|total| 1.0 / total.max(f32::MIN_POSITIVE));
    (
        sums.zip_with(shares, |x, share| x * share),
        shifts.zip_with(totals, |shift, total| fast::log2(total) - shift),
    )
}

/// Attention, once for each of `shares` parts of the keys that have `steps` steps each. If `is_split`, the logarithms of the
/// denominators follow the results.
///
/// The query heads that share a key head are one matrix of `rows` rows. The query at position `p` sees `p + lead` keys.
#[kernel]
fn attend_in_blocks<T: Float, O: Float>(
    (q, k, v): (Pull<T>, Pull<T>, Pull<T>),
    (heads, rows, queries, lead): (usize, usize, usize, usize),
    (keys, capacity): (usize, usize),
    (shares, steps): (usize, usize),
    #[comptime] (width, is_split): (usize, bool),
    #[comptime] blocking: Blocking,
) -> Push<O> {
    let (height, cols, step) = (comptime!(blocking.rows), comptime!(blocking.cols), comptime!(blocking.step));
    let (layers, tiles, scale) = (
        if is_split { shares * heads } else { heads },
        rows.div_ceil(height),
        comptime!(LOG2_E / (width as f32).sqrt()),
    );
    Push::from_fn(layers * rows * (width + is_split as usize), |out| {
        Pull::indices_2d(layers, tiles).for_each_block(|(layer, tile)| {
            // Later queries see more keys, so their blocks start first.
            let (head, top) = (
                if is_split { layer % heads } else { layer },
                (tiles - 1).saturating_sub(tile).min(tiles) * height,
            );
            let of_head = |xs: Pull<T>, len: usize| xs.reshape(heads, len * width)[head].reshape(len, width);
            let q = Tile::load(of_head(q, rows).tile((top, 0), (height, cols), T::ZERO));
            let cache = (of_head(k, capacity).take(keys), of_head(v, capacity).take(keys));

            let seen = |position: usize| (position + lead.min(keys)).min(keys);
            let (first, last) = (top % queries, top % queries + (rows - top).min(height) - 1);
            let (by_all, by_any) = if last < queries { (seen(first), seen(last)) } else { (seen(0), keys) };
            let end = by_any.div_ceil(step);
            let start = (layer / heads * steps).min(end);
            let range = if is_split { (start, (start + steps).min(end)) } else { (0, end) };
            let of_row = |row: usize| seen((top + row) % queries);
            let (results, logarithms) = attend(q, cache, range, by_all, of_row, scale, comptime!(blocking));

            store(results, out, layer, (top, 0), (rows, width));
            if is_split {
                logarithms.for_each(|(row, _), x| {
                    if top + row < rows {
                        out.write(layers * rows * width + layer * rows + top + row, x as O);
                    }
                });
            }
        });
    })
}

/// Weighs the result for each share of the keys by its part of the whole denominator.
#[kernel]
fn join_shares<O: Float>(partial: Pull<f32>, shares: usize, rows: usize, width: usize) -> Push<O> {
    let (results, logarithms) = partial.split_at(shares * rows * width);
    let (results, logarithms) =
        (results.reshape(shares, rows * width).transpose(), logarithms.reshape(shares, rows).transpose());
    results.enumerate().per_thread(|(at, results)| {
        let logarithms = logarithms[at / width];
        let peak = logarithms.fold(f32::MIN, |peak, x| peak.max(x));
        let weighted = logarithms.map(|x| fast::exp2(x - peak)).zip(results);
        let (sum, total) =
            weighted.fold((0.0, 0.0), |(sum, total), (weight, x)| (weight.mul_add(x, sum), total + weight));
        (sum / total) as O
    })
}

/// Scaled dot-product attention on `f16` or `bf16`: `softmax(q * transpose(k) / sqrt(width)) * v` for each head.
///
/// All arrays are laid out as head, position, width. The result has the shape of `q`; its element is any float, and is inferred.
/// The matrix of scores is never stored. The manual's page `tensor-cores.md` gives the error bound.
///
/// ```
/// # use pitchstone::prelude::*;
/// use pitchstone::algorithms::Attention;
///
/// # let cuda = Cuda::new()?;
/// // With equal scores, each query gives the mean of the values that it sees.
/// let zeros = cuda.vector::<f16>(2)?;
/// let values = cuda.copy_in(&[2.0, 4.0].map(f16::from_f32))?;
/// let means: CUDAVector<f32> = Attention::new(1, 2, 2, 1).causal().run(&zeros, &zeros, &values)?;
/// assert_eq!(means.copy_out()?, [2.0, 3.0]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "an `Attention` does nothing until it is run"]
pub struct Attention {
    heads: usize,
    key_heads: usize,
    queries: usize,
    keys: usize,
    capacity: usize,
    width: usize,
    is_causal: bool,
}

impl Attention {
    /// Attention in each of `heads` from `queries` positions to `keys` positions, with a `width` of up to 256.
    ///
    /// For a batch, multiply the heads by its size.
    pub fn new(heads: usize, queries: usize, keys: usize, width: usize) -> Attention {
        Attention { heads, key_heads: heads, queries, keys, capacity: keys, width, is_causal: false }
    }

    /// Hides later keys from each query. The last query sees every key, and each earlier one sees one fewer.
    pub fn causal(self) -> Attention {
        Attention { is_causal: true, ..self }
    }

    /// Says that `k` and `v` have only `count` heads. Each serves `heads / count` neighbouring heads of `q`.
    #[doc(alias = "grouped", alias = "gqa", alias = "kv_heads")]
    pub fn key_heads(self, count: usize) -> Attention {
        Attention { key_heads: count, ..self }
    }

    /// Says that each head of `k` and `v` has room for this many positions, as a cache does. Those after the keys are not read.
    pub fn capacity(self, positions: usize) -> Attention {
        Attention { capacity: positions, ..self }
    }

    /// The result, in a new vector.
    pub fn run<T: Float, O: Float>(
        &self,
        q: &impl Readable<Item = T>,
        k: &impl Readable<Item = T>,
        v: &impl Readable<Item = T>,
    ) -> Result<CUDAVector<O>> {
        self.check([q.len(), k.len(), v.len()])?;
        let mut out = q.view().pool().unfilled(q.len())?;
        self.run_into(q, k, v, &mut out)?;
        Ok(out)
    }

    /// Queues it, into a vector of the caller's. With few queries it borrows memory from the pool while it runs.
    pub fn run_into<T: Float, O: Float>(
        &self,
        q: &impl Readable<Item = T>,
        k: &impl Readable<Item = T>,
        v: &impl Readable<Item = T>,
        out: &mut impl Writable<Item = O>,
    ) -> Result<()> {
        self.check([q.len(), k.len(), v.len()])?;
        self.run_blocked(self.blocking(), [q.view(), k.view(), v.view()], out.view_mut())
    }

    fn check(&self, [q, k, v]: [usize; 3]) -> Result<()> {
        let Attention { heads, key_heads, queries, keys, capacity, width, is_causal } = *self;
        let least_keys = if is_causal { queries } else { queries.min(1) };
        let problem = match () {
            () if width > MOST_WIDTH => format!("a width of at most {MOST_WIDTH}, but it is {width}"),
            () if !heads.is_multiple_of(key_heads) => {
                format!("key heads that divide its {heads} heads, but has {key_heads}")
            }
            () if capacity < keys => format!("a capacity of at least its {keys} keys, but it is {capacity}"),
            () if keys < least_keys => format!(
                "at least {least_keys} keys for each of its {queries} queries to see one, but has {keys}"
            ),
            () => {
                let names = "key heads x positions x width";
                require_len(
                    "`q` of this `Attention`",
                    q,
                    "heads x queries x width",
                    [heads, queries, width],
                )?;
                require_len("`k` of this `Attention`", k, names, [key_heads, capacity, width])?;
                return require_len("`v` of this `Attention`", v, names, [key_heads, capacity, width]);
            }
        };
        Err(Error::invalid_input(format!("this `Attention` needs {problem}")))
    }

    /// The queries that share a key head.
    fn rows(&self) -> usize {
        self.heads.checked_div(self.key_heads).unwrap_or(0).saturating_mul(self.queries)
    }

    /// Each warp has 16 queries, or 32 if they are narrow. All stages together take at most 64 KiB, which every GPU has.
    pub(crate) fn blocking(&self) -> Blocking {
        let cols = self.width.next_multiple_of(16);
        let (threads, rows, step) = match (self.rows(), cols) {
            (..=16, _) => (32, 16, 32),
            (..=32, _) => (64, 32, 32),
            (_, 129..) => (128, 64, 32),
            (..=64, _) => (128, 64, 64),
            (_, ..=64) => (128, 128, 64),
            _ => (256, 128, 64),
        };
        Blocking { threads, rows, cols, step, stages: if step * cols <= 4096 { 3 } else { 2 } }
    }

    /// The inputs have been checked.
    pub(crate) fn run_blocked<T: Float, O: Float>(
        &self,
        blocking: Blocking,
        inputs: [CUDASlice<'_, T>; 3],
        mut out: CUDASliceMut<'_, O>,
    ) -> Result<()> {
        require_half::<T>();
        let Attention { heads, key_heads, queries, keys, width, .. } = *self;
        require_len(
            "the result of this `Attention`",
            out.len(),
            "heads x queries x width",
            [heads, queries, width],
        )?;
        if out.is_empty() {
            return Ok(());
        }
        // A share must read much more than the partial results of its head take to write.
        let tiles = self.rows().div_ceil(blocking.rows);
        let split @ (shares, _) = blocking.split(key_heads * tiles, keys, 8 * tiles * blocking.rows);
        if shares == 1 {
            return self.launch(blocking, split, inputs, out);
        }
        let (rows, first) = (heads * queries, inputs[0]);
        let mut partial =
            first.pool().unfilled::<f32>(count("the partial results", [shares, rows, width + 1])?)?;
        self.launch(blocking, split, inputs, partial.view_mut())?;
        first.cuda().capture_once((), 64, join_shares::<O>)?.launch((&partial, shares, rows, width), &mut out)
    }

    fn launch<T: Float, O: Float>(
        &self,
        blocking: Blocking,
        split: (usize, usize),
        [q, k, v]: [CUDASlice<'_, T>; 3],
        mut out: CUDASliceMut<'_, O>,
    ) -> Result<()> {
        let Attention { key_heads, queries, keys, capacity, width, .. } = *self;
        let (form, lead) = ((width, split.0 > 1), if self.is_causal { keys - queries + 1 } else { keys });
        let kernel =
            q.cuda().capture_once((form, blocking), blocking.threads, attention::<T, O>(form, blocking))?;
        kernel.launch((q, k, v, (key_heads, self.rows(), queries, lead), (keys, capacity), split), &mut out)
    }
}

fn attention<T: Float, O: Float>(
    form: (usize, bool),
    blocking: Blocking,
) -> impl Fn(Pull<T>, Pull<T>, Pull<T>, Four, Two, Two) -> Push<O> + Send + 'static {
    kernel_fn!(|q: Pull<T>,
                k: Pull<T>,
                v: Pull<T>,
                shape: (usize, usize, usize, usize),
                cache: (usize, usize),
                split: (usize, usize)| {
        attend_in_blocks::<T, O>((q, k, v), shape, cache, split, comptime!(form), comptime!(blocking))
    })
}
