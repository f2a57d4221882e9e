//! FlashAttention: scaled dot-product attention on tensor cores, by online softmax.
//!
//! A block takes a tile of queries, and steps through the keys and values. For each query it keeps the
//! greatest score so far, the softmax's denominator, and the weighted sum of the values. When a step raises
//! the maximum from `old` to `new`, the other two are multiplied by `exp(old - new)`, which makes them what
//! they would have been with `new` from the start. The matrix of scores thus never leaves registers, and the
//! whole is one launch.
//!
//! If there are too few queries to fill a GPU, the keys are split among several blocks, as in flash-decoding.
//! Each writes its own normalised result and the logarithm of its denominator, and a second launch combines
//! those.
//!
//! Exponentials and logarithms are in base 2, which the hardware computes directly. The scale includes
//! `log2(e)`.

use std::f32::consts::LOG2_E;

use pitchstone::prelude::*;
use pitchstone::tile::Tile;
use pitchstone::{Error, Result};

use super::tensor::{Blocking, Usize2, Usize4, count, require_half, require_len, store};

/// The greatest head dimension. Beyond it, a warp's 16 rows of the result and of the queries do not fit in
/// its registers.
const MAX_WIDTH: usize = 256;

/// Block level: attends from the tile of queries `q` to the keys of the steps `first..end`.
///
/// Row `r` sees the first `visible(r)` keys, and every row sees at least `visible_to_all`. Returns the
/// normalised result, and for each row the base-2 logarithm of the softmax's denominator.
#[kernel]
fn attend<T: Float>(
    q: Tile<T>,
    (k, v): (Pull<Pull<T>>, Pull<Pull<T>>),
    (first, end): (usize, usize),
    visible_to_all: usize,
    visible: impl Fn(usize) -> usize,
    scale: f32,
    #[comptime] blocking: Blocking,
) -> (Tile<f32>, Tile<f32>) {
    let (rows, cols, step) = (q.rows(), q.cols(), comptime!(blocking.step));
    // A row's shift is its greatest scaled score, negated. It starts finite, so that a row that has seen no
    // key gives no NaNs. The denominators stay in 8 columns until the end, which saves shuffles in the loop.
    let (mut shifts, mut totals) = (Tile::filled(rows, 1, f32::MAX), Tile::filled(rows, 8, 0.0f32));
    let mut sums = Tile::filled(rows, cols, 0.0f32);
    #[pipeline(comptime!(blocking.stages))]
    for at in first..end {
        let (keys, values) =
            (k.tile((at * step, 0), (step, cols), T::ZERO), v.tile((at * step, 0), (step, cols), T::ZERO));
        let mut scores = Tile::filled(rows, step, 0.0f32).add_product(q, keys.transpose());
        // Only steps that reach the causal diagonal or the end of the keys need a mask.
        if at >= visible_to_all / step {
            scores = scores.map_indexed(
                |(row, col), x| if at * step + col < visible(row) { x } else { f32::NEG_INFINITY },
            );
        }
        let new_shifts =
            scores.reduce_rows(|a, b| a.max(b)).zip_with(shifts, |peak, shift| shift.min(peak * -scale));
        let weights = scores.zip_with(new_shifts, |x, shift| fast::exp2(x.mul_add(scale, shift)));
        let rescale = shifts.zip_with(new_shifts, |old, new| fast::exp2(new - old));
        totals = totals
            .zip_with(rescale, |x, factor| x * factor)
            .zip_with(weights.reduce_rows_partly(|a, b| a + b), |a, b| a + b);
        sums = sums.zip_with(rescale, |x, factor| x * factor).add_product(weights.map(|x| x as T), values);
        shifts = new_shifts;
    }
    let totals = totals.reduce_rows(|a, b| a + b);
    let inverses = totals.map(|total| 1.0 / total.max(f32::MIN_POSITIVE));
    (
        sums.zip_with(inverses, |x, inverse| x * inverse),
        shifts.zip_with(totals, |shift, total| fast::log2(total) - shift),
    )
}

/// Computes attention for all heads. The keys are cut into `splits` ranges of `steps` steps each, and a
/// *layer* is one range of one head. If `is_split`, the output holds the results of every layer, followed by
/// the logarithms of their denominators.
///
/// `heads` counts the key heads. The query heads that share one are treated as a single matrix of `rows`
/// rows. The query at position `p` sees the first `p + lead` keys.
#[kernel]
fn attend_in_blocks<T: Float, O: Float>(
    (q, k, v): (Pull<T>, Pull<T>, Pull<T>),
    (heads, rows, queries, lead): (usize, usize, usize, usize),
    (keys, capacity): (usize, usize),
    (splits, steps): (usize, usize),
    #[comptime] (width, is_split): (usize, bool),
    #[comptime] blocking: Blocking,
) -> Push<O> {
    let (height, cols, step) = (comptime!(blocking.rows), comptime!(blocking.cols), comptime!(blocking.step));
    let (layers, tiles, scale) = (
        if is_split { splits * heads } else { heads },
        rows.div_ceil(height),
        comptime!(LOG2_E / (width as f32).sqrt()),
    );
    Push::from_fn(layers * rows * (width + is_split as usize), |out| {
        Pull::indices_2d(layers, tiles).for_each_block(|(layer, tile)| {
            // Under a causal mask later queries see more keys, so their blocks start first, for load balance.
            let (head, top) = (
                if is_split { layer % heads } else { layer },
                (tiles - 1).saturating_sub(tile).min(tiles) * height,
            );
            let of_head = |xs: Pull<T>, len: usize| xs.reshape(heads, len * width)[head].reshape(len, width);
            let q = Tile::load(of_head(q, rows).tile((top, 0), (height, cols), T::ZERO));
            let cache = (of_head(k, capacity).take(keys), of_head(v, capacity).take(keys));

            let visible = |position: usize| (position + lead.min(keys)).min(keys);
            let (first, last) = (top % queries, top % queries + (rows - top).min(height) - 1);
            // A tile that crosses into the next query head holds both the last position and the first.
            let (visible_to_all, visible_to_any) =
                if last < queries { (visible(first), visible(last)) } else { (visible(0), keys) };
            let end = visible_to_any.div_ceil(step);
            let start = (layer / heads * steps).min(end);
            let range = if is_split { (start, (start + steps).min(end)) } else { (0, end) };
            let of_row = |row: usize| visible((top + row) % queries);
            let (results, logarithms) =
                attend(q, cache, range, visible_to_all, of_row, scale, comptime!(blocking));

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

/// Averages the results of the splits, each weighted by its softmax denominator.
#[kernel]
fn combine_splits<O: Float>(partial: Pull<f32>, splits: usize, rows: usize, width: usize) -> Push<O> {
    let (results, logarithms) = partial.split_at(splits * rows * width);
    let (results, logarithms) =
        (results.reshape(splits, rows * width).transpose(), logarithms.reshape(splits, rows).transpose());
    results.enumerate().per_thread(|(at, results)| {
        let logarithms = logarithms[at / width];
        let peak = logarithms.fold(f32::MIN, |peak, x| peak.max(x));
        let weighted = logarithms.map(|x| fast::exp2(x - peak)).zip(results);
        let (sum, total) =
            weighted.fold((0.0, 0.0), |(sum, total), (weight, x)| (weight.mul_add(x, sum), total + weight));
        (sum / total) as O
    })
}

/// Scaled dot-product attention on `f16` or `bf16`: `softmax(q * transpose(k) / sqrt(width)) * v` for each
/// head.
///
/// All arrays are laid out as `[head][position][width]`. The result has the shape of `q`; its element type is
/// any float, and is inferred. The matrix of scores is never stored. The manual's page `tensor-cores.md`
/// gives the error bound.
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
    /// Describes attention with `heads` heads, each with `queries` query positions and `keys` key positions.
    /// `width` is the head dimension, and is at most 256.
    ///
    /// For a batch, multiply `heads` by the batch size.
    pub fn new(heads: usize, queries: usize, keys: usize, width: usize) -> Attention {
        Attention { heads, key_heads: heads, queries, keys, capacity: keys, width, is_causal: false }
    }

    /// Applies a causal mask. The last query sees every key, and each earlier query sees one key fewer.
    pub fn causal(self) -> Attention {
        Attention { is_causal: true, ..self }
    }

    /// Declares that `k` and `v` have only `count` heads (grouped-query attention). Each serves
    /// `heads / count` consecutive heads of `q`.
    #[doc(alias = "grouped", alias = "gqa", alias = "kv_heads")]
    pub fn key_heads(self, count: usize) -> Attention {
        Attention { key_heads: count, ..self }
    }

    /// Declares that each head of `k` and `v` is allocated for this many positions, as in a KV cache. Only
    /// the first `keys` positions are read.
    pub fn capacity(self, positions: usize) -> Attention {
        Attention { capacity: positions, ..self }
    }

    /// Queues the attention, and returns its result in a new vector.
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

    /// Queues the attention, into `out`. With few queries it borrows memory from the pool while it runs.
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

    /// Fails unless the shape is valid, and the lengths of `q`, `k` and `v` match it.
    fn check(&self, [q, k, v]: [usize; 3]) -> Result<()> {
        let Attention { heads, key_heads, queries, keys, capacity, width, is_causal } = *self;
        let min_keys = if is_causal { queries } else { queries.min(1) };
        let problem = match () {
            () if width > MAX_WIDTH => format!("a width of at most {MAX_WIDTH}, but it is {width}"),
            () if !heads.is_multiple_of(key_heads) => {
                format!("key heads that divide its {heads} heads, but has {key_heads}")
            }
            () if capacity < keys => format!("a capacity of at least its {keys} keys, but it is {capacity}"),
            () if keys < min_keys => format!(
                "at least {min_keys} keys for each of its {queries} queries to see one, but has {keys}"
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

    /// Returns the number of queries that share a key head.
    fn rows(&self) -> usize {
        self.heads.checked_div(self.key_heads).unwrap_or(0).saturating_mul(self.queries)
    }

    /// Returns the default blocking. Each warp gets 16 queries, or 32 if there are many and the width is at
    /// most 64. The pipeline's stages take at most 64 KiB of shared memory, which every supported GPU has.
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

    /// Queues the attention with the given blocking. `inputs` are `q`, `k` and `v`, and must have passed
    /// [`Attention::check`].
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
        // A split is worthwhile only if it reads much more than its head writes as partial results.
        let tiles = self.rows().div_ceil(blocking.rows);
        let split @ (splits, _) = blocking.split(key_heads * tiles, keys, 8 * tiles * blocking.rows);
        if splits == 1 {
            return self.launch(blocking, split, inputs, out);
        }
        let (rows, first) = (heads * queries, inputs[0]);
        let mut partial =
            first.pool().unfilled::<f32>(count("the partial results", [splits, rows, width + 1])?)?;
        self.launch(blocking, split, inputs, partial.view_mut())?;
        first
            .cuda()
            .capture_once((), 64, combine_splits::<O>)?
            .launch((&partial, splits, rows, width), &mut out)
    }

    /// Launches [`attend_in_blocks`]. `split` is the result of [`Blocking::split`].
    fn launch<T: Float, O: Float>(
        &self,
        blocking: Blocking,
        split: (usize, usize),
        [q, k, v]: [CUDASlice<'_, T>; 3],
        mut out: CUDASliceMut<'_, O>,
    ) -> Result<()> {
        let Attention { key_heads, queries, keys, capacity, width, .. } = *self;
        let (variant, lead) = ((width, split.0 > 1), if self.is_causal { keys - queries + 1 } else { keys });
        let kernel = q.cuda().capture_once(
            (variant, blocking),
            blocking.threads,
            attention::<T, O>(variant, blocking),
        )?;
        kernel.launch((q, k, v, (key_heads, self.rows(), queries, lead), (keys, capacity), split), &mut out)
    }
}

/// Returns the entry point for one blocking and one `variant`, which is `(width, is_split)`.
fn attention<T: Float, O: Float>(
    variant: (usize, bool),
    blocking: Blocking,
) -> impl Fn(Pull<T>, Pull<T>, Pull<T>, Usize4, Usize2, Usize2) -> Push<O> + Send + 'static {
    kernel_fn!(|q: Pull<T>,
                k: Pull<T>,
                v: Pull<T>,
                shape: (usize, usize, usize, usize),
                cache: (usize, usize),
                split: (usize, usize)| {
        attend_in_blocks::<T, O>((q, k, v), shape, cache, split, comptime!(variant), comptime!(blocking))
    })
}
