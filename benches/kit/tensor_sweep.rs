//! Implements `--sweep` for `Gemm` and `Attention`: tries other blockings, to help choose their defaults.

use anyhow::Result;
use pitchstone::prelude::*;
use pitchstone::tune::Tuner;

use crate::algorithms::tensor::Blocking;
use crate::algorithms::{Attention, Gemm};
use crate::jobs::tensor::{Heads, halves, product_shape};
use crate::report::Row;
use crate::sweep::{Sweep, default_first};

/// A blocking's tile rows, tile columns, step in depth and pipeline stages.
type Shape = [usize; 4];

const PRODUCTS: &[Shape] = &[
    [128, 128, 32, 3],
    [128, 128, 32, 4],
    [128, 128, 64, 3],
    [128, 256, 32, 3],
    [256, 128, 32, 3],
    [128, 256, 64, 3],
    [64, 128, 64, 3],
];
const THIN_PRODUCTS: &[Shape] = &[[16, 32, 64, 4], [16, 64, 64, 4], [16, 64, 128, 3], [16, 128, 64, 4]];

impl Sweep<'_> {
    pub fn gemm(&self, is_thin: bool) -> Result<Vec<Row>> {
        let [m, n, k] = product_shape(is_thin, self.side);
        let (gemm, a, b) =
            (Gemm::new(m, n, k), self.cuda.copy_in(&halves(m * k))?, self.cuda.copy_in(&halves(k * n))?);
        let choices = if is_thin { (&[64, 128][..], THIN_PRODUCTS) } else { (&[128, 256][..], PRODUCTS) };
        self.try_blockings(gemm.blocking(), choices, m * n, |blocking, out| {
            gemm.run_blocked(blocking, a.view(), b.view(), out)
        })
    }

    pub fn attention(&self, is_decoding: bool, width: usize) -> Result<Vec<Row>> {
        let shape @ Heads { heads, key_heads, queries, keys, .. } = Heads::new(is_decoding, self.side, width);
        let (q, cache) = shape.inputs();
        let (half, q, cache) = (cache.len() / 2, self.cuda.copy_in(&q)?, self.cuda.copy_in(&cache)?);
        let attention = Attention::new(heads, queries, keys, width).key_heads(key_heads).causal();
        let (threads, shapes) = match is_decoding {
            true => (&[32][..], [[16, 32, 2], [16, 32, 4], [16, 64, 2], [16, 64, 3]]),
            false => (&[128, 256][..], [[128, 64, 2], [128, 64, 3], [128, 32, 3], [64, 64, 2]]),
        };
        let shapes = shapes.map(|[rows, step, stages]| [rows, width, step, stages]);
        self.try_blockings(attention.blocking(), (threads, &shapes), q.len(), |blocking, out| {
            attention.run_blocked(blocking, [q.view(), cache.slice(..half)?, cache.slice(half..)?], out)
        })
    }

    fn try_blockings(
        &self,
        default: Blocking,
        (threads, shapes): (&[u32], &[Shape]),
        len: usize,
        queue: impl Fn(Blocking, CUDASliceMut<'_, f16>) -> pitchstone::Result<()>,
    ) -> Result<Vec<Row>> {
        let work = &|blocking| {
            let mut out = self.cuda.vector(len)?;
            queue(blocking, out.view_mut()).map(|()| out)
        };
        let throwaway = tempfile::tempdir()?;
        // Blockings add in different orders, so the last bit of an `f16` may differ.
        let tuner = Tuner::new(self.cuda, self.job)
            .folder(throwaway.path())
            .within_relative(2e-3)
            .within_absolute(2e-3);
        let shapes = default_first([default.rows, default.cols, default.step, default.stages], shapes);
        let tuner = shapes.fold(tuner, |tuner, [rows, cols, step, stages]| {
            // This first run captures the kernel, so the tuner skips a blocking that does not fit this GPU.
            tuner.variant_with(format!("{rows} x {cols} x {step}, {stages} stages"), move |threads| {
                let blocking = Blocking { threads, rows, cols, step, stages };
                work(blocking).map(|_| blocking)
            })
        });
        let tuned = tuner.threads(default_first(default.threads, threads)).run(|&blocking| work(blocking))?;
        Ok(self.rows(&tuned, self.side * self.side))
    }
}
