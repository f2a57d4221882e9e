//! Implements `--sweep`: tries other tilings of each algorithm, to help choose its default.

use std::cell::RefCell;

use anyhow::Result;
use pitchstone::prelude::*;
use pitchstone::tune::{Trial, Tuned, Tuner};

use crate::algorithms::sort::{itself, radix};
use crate::algorithms::{
    Tiling, compact, filter, fingerprint, histogram, matmul, merge, reduce, runs, scan, segments, set_delay,
    transpose,
};
use crate::jobs;
use crate::report::{Figure, Row};

/// The delays between a look-back's polls, in nanoseconds, that are tried besides the default.
const DELAYS: &[u32] = &[0, 100, 700, 1200];

/// The name of the variant that has neither items nor a delay to show.
const PLAIN: &str = "plain";

/// The sweep of one job at one size.
pub struct Sweep<'a> {
    pub cuda: &'a Cuda,
    pub job: &'static str,
    pub len: usize,
    /// The side of the matrices, for a product or an attention.
    pub side: usize,
    /// Whether the device's times mean anything.
    pub is_gpu: bool,
    /// The tilings that have run at least once.
    pub seen: RefCell<Vec<Tiling>>,
}

impl Sweep<'_> {
    /// Runs the sweep, and returns a row for each tiling with the default first. A job without a tiling has
    /// no rows.
    pub fn run(&self) -> Result<Vec<Row>> {
        let (cuda, len) = (self.cuda, self.len);
        let blocks = [128, 256, 384, 512];
        let words = || cuda.copy_in(&random_vec::<u32>(len));
        let add = kernel_fn!(|a: u32, b: u32| a + b);
        match self.job {
            "sum" => {
                let xs = cuda.copy_in(&random_vec::<f32>(len))?;
                self.tune(Tiling::new(reduce::THREADS, 0), (&[128, 256, 512, 1024], &[0], &[]), |tiling| {
                    let (mut out, sum) = (self.output(tiling, 1)?, reduce::total::<f32>);
                    cuda.capture_once((), tiling.threads, sum)?.launch((&xs,), &mut out).map(|()| out)
                })
            }
            "scan" => {
                let (xs, threads) = (words()?, [64, 96, 128, 192, 256, 384, 512]);
                self.tune(Tiling::new(scan::THREADS, 0), (&threads, &[0], DELAYS), |tiling| {
                    let scan = kernel_fn!(|xs: Pull<u32>| {
                        set_delay(tiling);
                        scan::sums::<u32, true>(xs)
                    });
                    let mut out = self.output(tiling, len)?;
                    cuda.capture_once(tiling, tiling.threads, scan)?.launch((&xs,), &mut out).map(|()| out)
                })
            }
            "filter" => {
                let (xs, odd) = (words()?, kernel_fn!(|x: u32, _: ()| x % 2 == 1));
                self.tune(compact::TILING, (&blocks, &[12, 16, 24, 32], DELAYS), |tiling| {
                    let (mut kept, mut count) = (self.output(tiling, len)?, cuda.unfilled(1)?);
                    filter::tiled(tiling, (xs.view(), ()), odd, kept.view_mut(), count.view_mut())?;
                    kept.truncate(count.copy_out()?[0]);
                    Ok(kept)
                })
            }
            "reduce-by-key" => {
                let (keys, values) = (cuda.copy_in(&jobs::keyed::keys(len))?, words()?);
                self.tune(runs::TILING, (&blocks[..2], &[14, 22, 30], DELAYS), |tiling| {
                    let (mut firsts, mut totals, mut count) =
                        (cuda.unfilled(len)?, self.output(tiling, len)?, cuda.unfilled(1)?);
                    runs::tiled(
                        tiling,
                        (keys.view(), values.view(), 0),
                        add,
                        (firsts.view_mut(), totals.view_mut()),
                        count.view_mut(),
                    )?;
                    totals.truncate(count.copy_out()?[0]);
                    Ok(totals)
                })
            }
            "segmented-reduce-256" => {
                let (xs, offsets) = (words()?, cuda.copy_in(&jobs::keyed::offsets(len, 256))?);
                self.tune(segments::reduce::TILING, (&blocks[..2], &[11, 19, 27], DELAYS), |tiling| {
                    let mut out = self.output(tiling, offsets.len() - 1)?;
                    segments::reduce::tiled(tiling, (xs.view(), offsets.view(), 0), add, out.view_mut())
                        .map(|()| out)
                })
            }
            "sort-by" => {
                let (xs, less) = (words()?, kernel_fn!(|a: u32, b: u32| a < b));
                self.tune(merge::TILING, (&[128, 256, 512], &[11, 19], &[]), |tiling| {
                    let (mut out, id) =
                        (self.output(tiling, len)?, fingerprint::<u32, u32, bool>(32, &less)?);
                    merge::sort(tiling, (less, id), Some(xs.view()), out.view_mut()).map(|()| out)
                })
            }
            "histogram" => {
                let xs = cuda.copy_in(&random_vec::<u8>(len))?;
                self.tune(histogram::TILING, (&[128, 256, 512, 1024], &[64, 256, 1024], &[]), |tiling| {
                    let mut out = self.output(tiling, 256)?;
                    histogram::tiled(tiling, xs.view(), out.view_mut()).map(|()| out)
                })
            }
            "sort" => {
                let xs = words()?;
                self.tune(radix::TILING, (&blocks[1..], &[12, 16, 20, 24, 28], DELAYS), |tiling| {
                    let (mut out, by) = (
                        self.output(tiling, len)?,
                        radix::ByKey { key: itself::<u32>, id: None, tiling: Some(tiling) },
                    );
                    by.sort(Some(xs.view()), out.view_mut()).map(|()| out)
                })
            }
            "transpose" => {
                let xs = cuda.copy_in(&random_vec::<f32>(len))?;
                self.tune(transpose::TILING, (&[64, 128, 256, 512], &[8, 16, 32], &[]), |tiling| {
                    let mut out = self.output(tiling, len)?;
                    transpose::tiled(tiling, xs.view(), jobs::basic::shape(len), out.view_mut()).map(|()| out)
                })
            }
            "matmul" => {
                let (n, threads) = (self.side, matmul::THREADS);
                let (a, b) = (cuda.copy_in(&random_vec(n * n))?, cuda.copy_in(&random_vec(n * n))?);
                // For the product, the tiling's `items` is the depth of a step.
                self.tune(Tiling::new(threads, matmul::DEPTH), (&[threads], &[8, 16, 32], &[]), |tiling| {
                    let kernel = match tiling.items {
                        8 => cuda.capture_once((), threads, matmul::product::<8, 8>),
                        16 => cuda.capture_once((), threads, matmul::product::<8, 16>),
                        _ => cuda.capture_once((), threads, matmul::product::<8, 32>),
                    };
                    let mut out = self.output(tiling, n * n)?;
                    kernel?.launch((&a, &b, n, n, n), &mut out).map(|()| out)
                })
            }
            "gemm" | "gemm-thin" => self.gemm(self.job == "gemm-thin"),
            "attention-64" => self.attention(false, 64),
            "attention-128" | "attention-decode" => self.attention(self.job == "attention-decode", 128),
            _ => Ok(Vec::new()),
        }
    }

    /// Allocates an output for a run of `tiling`. The tuner checks a tiling's first result, so that output is
    /// zeroed, lest it still hold another tiling's result. Later runs skip the fill.
    fn output<T: Element>(&self, tiling: Tiling, len: usize) -> pitchstone::Result<CUDAVector<T>> {
        let mut seen = self.seen.borrow_mut();
        if seen.contains(&tiling) {
            return self.cuda.unfilled(len);
        }
        seen.push(tiling);
        self.cuda.vector(len)
    }

    /// Tunes `work` over the given block sizes, items for each thread and poll delays. `items` is `[0]` for
    /// an algorithm that has no such choice. The delays are tried only with the default items.
    fn tune<T: Element>(
        &self,
        default: Tiling,
        (threads, items, delays): (&[u32], &[usize], &[u32]),
        work: impl Fn(Tiling) -> pitchstone::Result<CUDAVector<T>>,
    ) -> Result<Vec<Row>> {
        let throwaway = tempfile::tempdir()?;
        let tuner = Tuner::new(self.cuda, self.job).folder(throwaway.path());
        let variants = default_first(default.items, items).map(|items| (items, None));
        let variants = variants.chain(delays.iter().map(|&delay| (default.items, Some(delay))));
        let tuner = variants.fold(tuner, |tuner, (items, delay)| {
            let words =
                [(items > 0).then(|| format!("{items} items")), delay.map(|delay| format!("{delay} ns"))];
            let name = words.into_iter().flatten().collect::<Vec<_>>().join(", ");
            let name = if name.is_empty() { PLAIN.to_owned() } else { name };
            tuner.variant_with(name, move |threads| Ok(Tiling { threads, items, delay }))
        });
        let tuned = tuner.threads(default_first(default.threads, threads)).run(|&tiling| work(tiling))?;
        Ok(self.rows(&tuned, if self.job == "matmul" { self.side * self.side } else { self.len }))
    }

    /// Returns a row for each candidate that ran.
    pub fn rows<C>(&self, tuned: &Tuned<C>, len: usize) -> Vec<Row> {
        let row = |trial: &Trial| {
            let mut contender = format!("{} threads", trial.threads);
            if trial.variant != PLAIN {
                contender += &format!(", {}", trial.variant);
            }
            if self.is_gpu && std::ptr::eq(trial, tuned.winning_trial()) {
                contender += " (fastest)";
            }
            let time = trial.time.filter(|_| self.is_gpu).map(|time| time.as_secs_f64() * 1e6);
            let instructions =
                trial.profile.as_ref().map(|profile| profile.instructions() as f64 / len as f64);
            let figures = [
                time.map(|time| Figure::new("microseconds", "microseconds", time, 1)),
                instructions.map(|each| Figure::new("instructions_per_element", "instructions", each, 3)),
            ];
            Row {
                job: self.job,
                len,
                contender,
                is_checked: true,
                figures: figures.into_iter().flatten().map(Figure::compared).collect(),
            }
        };
        tuned.trials().iter().filter(|trial| trial.refusal.is_none()).map(row).collect()
    }
}

/// Yields `default`, and then the other values of `all`.
pub fn default_first<T: Copy + PartialEq>(default: T, all: &[T]) -> impl Iterator<Item = T> {
    [default].into_iter().chain(all.iter().copied().filter(move |&other| other != default))
}
