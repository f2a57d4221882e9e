//! GEMM on tensor cores, as a multistage software pipeline with optional split-K.
//!
//! A block accumulates one tile of the result in registers. It steps along `k`, and `#[pipeline]` makes the
//! operands' tiles load asynchronously some steps ahead. That is one launch.
//!
//! If the result has too few tiles to fill a GPU, `k` is split among several blocks (*split-K*). Each writes
//! an `f32` partial result, and a second launch adds those in a fixed order, so the bits do not depend on
//! timing.

use pitchstone::Result;
use pitchstone::prelude::*;
use pitchstone::tile::Tile;

use super::tensor::{Blocking, Usize2, Usize4, count, require_half, require_len, store};

/// The height, in tiles, of a band of the result. Consecutive blocks go down a band before they move right,
/// so blocks that run at the same time share their operands in the L2 cache. CUTLASS calls this a threadblock
/// swizzle.
const BAND: usize = 8;

/// Returns matrix `index` of a batch of `count`, as it is stored. `sides` are its logical rows and columns,
/// which are swapped in storage if it is `transposed`.
#[kernel]
fn matrix<T: Float>(
    xs: Pull<T>,
    index: usize,
    count: usize,
    sides: (usize, usize),
    #[comptime] transposed: bool,
) -> Pull<Pull<T>> {
    let (rows, cols) = if transposed { (sides.1, sides.0) } else { sides };
    xs.reshape(count, rows * cols)[index].reshape(rows, cols)
}

/// Returns the tile of an operand with its corner `at` and the given `sides`, in logical coordinates. It is
/// padded with zeros.
#[kernel]
fn operand_tile<T: Float>(
    stored: Pull<Pull<T>>,
    at: (usize, usize),
    sides: (usize, usize),
    #[comptime] transposed: bool,
) -> Pull<Pull<T>> {
    if transposed {
        stored.tile((at.1, at.0), (sides.1, sides.0), T::ZERO).transpose()
    } else {
        stored.tile(at, sides, T::ZERO)
    }
}

/// Multiplies each pair of matrices in a batch. `k` is cut into `splits` ranges of `steps` steps each, and
/// the output holds a whole batch of partial products for each range. A *layer* is one matrix of that output.
#[kernel]
fn products<T: Float, O: Float>(
    (a, b): (Pull<T>, Pull<T>),
    (batch, m, n, k): (usize, usize, usize, usize),
    (splits, steps): (usize, usize),
    #[comptime] transposed: (bool, bool),
    #[comptime] blocking: Blocking,
) -> Push<O> {
    let (rows, cols, step) = (comptime!(blocking.rows), comptime!(blocking.cols), comptime!(blocking.step));
    let (layers, down, across, all_steps) =
        (splits * batch, m.div_ceil(rows), n.div_ceil(cols), k.div_ceil(step));
    Push::from_fn(layers * m * n, |out| {
        Pull::indices_2d(layers, down * across).for_each_block(|(layer, tile)| {
            let (band, within) = (tile / across / BAND * BAND, tile % (across * BAND));
            let height = (down - band).clamp(1, BAND);
            let (top, left) =
                ((band + within % height).min(down) * rows, (within / height).min(across) * cols);
            let a = matrix(a, layer % batch, batch, (m, k), comptime!(transposed.0));
            let b = matrix(b, layer % batch, batch, (k, n), comptime!(transposed.1));

            let first = (layer / batch * steps).min(all_steps);
            let mut sums = Tile::filled(rows, cols, 0.0f32);
            #[pipeline(comptime!(blocking.stages))]
            for at in first..(first + steps).min(all_steps) {
                let a = operand_tile(a, (top, at * step), (rows, step), comptime!(transposed.0));
                let b = operand_tile(b, (at * step, left), (step, cols), comptime!(transposed.1));
                sums = sums.add_product(a, b);
            }
            store(sums, out, layer, (top, left), (m, n));
        });
    })
}

/// Adds up the `splits` partial results of split-K, each of `len` elements, in order.
#[kernel]
fn add_splits<O: Float>(partial: Pull<f32>, splits: usize, len: usize) -> Push<O> {
    partial.reshape(splits, len).transpose().map(|terms| terms.fold(0.0, |sum, x| sum + x) as O).push()
}

/// A matrix product of `f16` or `bf16` operands on tensor cores, accumulated in `f32`.
///
/// All matrices are row-major: `a` is `m` by `k`, `b` is `k` by `n`, and the result is `m` by `n`. The
/// result's element type is any float, and is inferred. Tensor cores do not round as Rust does; the manual's
/// page `tensor-cores.md` gives the error bound.
///
/// ```
/// # use pitchstone::prelude::*;
/// use pitchstone::algorithms::Gemm;
///
/// # let cuda = Cuda::new()?;
/// let inputs = cuda.copy_in(&[1.0, 2.0, 3.0].map(f16::from_f32))?;
/// let weights = cuda.copy_in(&[1.0, 1.0, 1.0, 0.0, 0.5, 2.0].map(f16::from_f32))?;
/// let outputs: CUDAVector<f32> = Gemm::new(1, 2, 3).transpose_b().run(&inputs, &weights)?;
/// assert_eq!(outputs.copy_out()?, [6.0, 7.0]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a `Gemm` does nothing until it is run"]
pub struct Gemm {
    m: usize,
    n: usize,
    k: usize,
    batch: usize,
    transposed: (bool, bool),
}

impl Gemm {
    /// Describes the product of an `m` x `k` matrix and a `k` x `n` matrix.
    pub fn new(m: usize, n: usize, k: usize) -> Gemm {
        Gemm { m, n, k, batch: 1, transposed: (false, false) }
    }

    /// Declares that `a` is stored transposed, as `k` rows of `m` elements.
    pub fn transpose_a(self) -> Gemm {
        Gemm { transposed: (true, self.transposed.1), ..self }
    }

    /// Declares that `b` is stored transposed, as `n` rows of `k` elements.
    pub fn transpose_b(self) -> Gemm {
        Gemm { transposed: (self.transposed.0, true), ..self }
    }

    /// Computes `count` independent products. The matrices of each operand, and of the result, are stored one
    /// after another.
    pub fn batch(self, count: usize) -> Gemm {
        Gemm { batch: count, ..self }
    }

    /// Queues the product, and returns it in a new vector.
    pub fn run<T: Float, O: Float>(
        &self,
        a: &impl Readable<Item = T>,
        b: &impl Readable<Item = T>,
    ) -> Result<CUDAVector<O>> {
        let mut out = a.view().pool().unfilled(self.result_len(a.len(), b.len())?)?;
        self.run_into(a, b, &mut out)?;
        Ok(out)
    }

    /// Queues the product, into `out`. A product with a small result borrows memory from the pool while it
    /// runs.
    pub fn run_into<T: Float, O: Float>(
        &self,
        a: &impl Readable<Item = T>,
        b: &impl Readable<Item = T>,
        out: &mut impl Writable<Item = O>,
    ) -> Result<()> {
        self.run_blocked(self.blocking(), a.view(), b.view(), out.view_mut())
    }

    /// Checks the operands' lengths against the shape, and returns the result's length.
    fn result_len(&self, a: usize, b: usize) -> Result<usize> {
        let Gemm { m, n, k, batch, .. } = *self;
        require_len("`a` of this `Gemm`", a, "batch x m x k", [batch, m, k])?;
        require_len("`b` of this `Gemm`", b, "batch x k x n", [batch, k, n])?;
        count("the result of this `Gemm`", [batch, m, n])
    }

    /// Returns the default blocking: roughly the largest tile that the result fills more than half of.
    pub(crate) fn blocking(&self) -> Blocking {
        let side = |len| if len <= 64 { 64 } else { 128 };
        let thin = |rows, cols| Blocking { threads: 64, rows, cols, step: 64, stages: 4 };
        match (self.m, self.n) {
            (..=16, _) => thin(16, 32),
            (..=32, _) => thin(32, 32),
            (_, ..=16) => thin(32, 16),
            (m, n) => Blocking { threads: 128, rows: side(m), cols: side(n), step: 32, stages: 3 },
        }
    }

    /// Queues the product with the given blocking.
    pub(crate) fn run_blocked<T: Float, O: Float>(
        &self,
        blocking: Blocking,
        a: CUDASlice<'_, T>,
        b: CUDASlice<'_, T>,
        mut out: CUDASliceMut<'_, O>,
    ) -> Result<()> {
        require_half::<T>();
        let (Gemm { m, n, k, batch, .. }, len) = (*self, self.result_len(a.len(), b.len())?);
        require_len("the result of this `Gemm`", out.len(), "batch x m x n", [batch, m, n])?;
        if len == 0 {
            return Ok(());
        }
        // A split is worthwhile only if it reads much more than it writes as a partial result.
        let Blocking { rows, cols, .. } = blocking;
        let split @ (splits, _) =
            blocking.split(batch * m.div_ceil(rows) * n.div_ceil(cols), k, 8 * rows.min(cols));
        if splits == 1 {
            return self.launch(blocking, split, a, b, out);
        }
        let mut partial = a.pool().unfilled::<f32>(splits * len)?;
        self.launch(blocking, split, a, b, partial.view_mut())?;
        a.cuda().capture_once((), 128, add_splits::<O>)?.launch((&partial, splits, len), &mut out)
    }

    /// Launches [`products`]. `split` is the result of [`Blocking::split`].
    fn launch<T: Float, O: Float>(
        &self,
        blocking: Blocking,
        split: (usize, usize),
        a: CUDASlice<'_, T>,
        b: CUDASlice<'_, T>,
        mut out: CUDASliceMut<'_, O>,
    ) -> Result<()> {
        let Gemm { m, n, k, batch, transposed } = *self;
        let kernel = a.cuda().capture_once(
            (transposed, blocking),
            blocking.threads,
            gemm::<T, O>(transposed, blocking),
        )?;
        kernel.launch((a, b, (batch, m, n, k), split), &mut out)
    }
}

/// Returns the entry point for one layout and blocking.
fn gemm<T: Float, O: Float>(
    transposed: (bool, bool),
    blocking: Blocking,
) -> impl Fn(Pull<T>, Pull<T>, Usize4, Usize2) -> Push<O> + Send + 'static {
    kernel_fn!(|a: Pull<T>, b: Pull<T>, shape: (usize, usize, usize, usize), split: (usize, usize)| {
        products::<T, O>((a, b), shape, split, comptime!(transposed), comptime!(blocking))
    })
}
