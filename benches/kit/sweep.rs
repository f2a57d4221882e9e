//! Tunes the algorithms' own tilings, to find their defaults.

use std::cell::RefCell;

use anyhow::Result;
use pitchstone::prelude::*;
use pitchstone::tune::{Trial, Tuner};

use crate::algorithms::{Tiling, filter, histogram, matmul, reduce, scan, sort, transpose};
use crate::jobs;
use crate::report::{Figure, Row};

pub struct Sweep<'a> {
    pub cuda: &'a Cuda,
    pub job: &'static str,
    pub len: usize,
    /// The side of the product.
    pub side: usize,
    /// Whether the device's times mean anything.
    pub is_gpu: bool,
    /// The tilings that have run.
    pub seen: RefCell<Vec<Tiling>>,
}

impl Sweep<'_> {
    /// A row for each tiling, the default first. A job that has no tiling has none.
    pub fn run(&self) -> Result<Vec<Row>> {
        let (cuda, len) = (self.cuda, self.len);
        let blocks = [128, 256, 384, 512];
        let only_threads = |threads| Tiling { threads, items: 0 };
        match self.job {
            "sum" => {
                let xs = cuda.copy_in(&random_vec::<f32>(len))?;
                self.tune(only_threads(reduce::THREADS), &[128, 256, 512, 1024], &[0], |tiling| {
                    let (mut out, sum) = (self.output(tiling, 1)?, reduce::total::<f32>);
                    cuda.capture_once((), tiling.threads, sum)?.launch((&xs,), &mut out).map(|()| out)
                })
            }
            "scan" => {
                let xs = cuda.copy_in(&random_vec::<u32>(len))?;
                self.tune(only_threads(scan::THREADS), &[64, 96, 128, 192, 256, 384, 512], &[0], |tiling| {
                    let (mut out, scan) = (self.output(tiling, len)?, scan::sums::<u32, true>);
                    cuda.capture_once((), tiling.threads, scan)?.launch((&xs,), &mut out).map(|()| out)
                })
            }
            "filter" => {
                let (xs, odd) =
                    (cuda.copy_in(&random_vec::<u32>(len))?, kernel_fn!(|x: u32, _: ()| x % 2 == 1));
                self.tune(filter::TILING, &blocks, &[12, 16, 24, 32], |tiling| {
                    let (mut kept, mut count) = (self.output(tiling, len)?, cuda.unfilled(1)?);
                    filter::tiled(tiling, (xs.view(), ()), odd, kept.view_mut(), count.view_mut())?;
                    kept.truncate(count.copy_out()?[0]);
                    Ok(kept)
                })
            }
            "histogram" => {
                let xs = cuda.copy_in(&random_vec::<u8>(len))?;
                self.tune(histogram::TILING, &[128, 256, 512, 1024], &[64, 256, 1024], |tiling| {
                    let mut out = self.output(tiling, 256)?;
                    histogram::tiled(tiling, xs.view(), out.view_mut()).map(|()| out)
                })
            }
            "sort" => {
                let (xs, nothing) = (cuda.copy_in(&random_vec::<u32>(len))?, || cuda.unfilled::<()>(len));
                self.tune(sort::TILING, &blocks[1..], &[12, 16, 20, 24, 28], |tiling| {
                    let (values, mut sorted) = (nothing()?, nothing()?);
                    let input = Some((xs.view(), values.view()));
                    let mut out = self.output(tiling, len)?;
                    sort::tiled(tiling, input, (out.view_mut(), sorted.view_mut())).map(|()| out)
                })
            }
            "transpose" => {
                let xs = cuda.copy_in(&random_vec::<f32>(len))?;
                self.tune(transpose::TILING, &[64, 128, 256, 512], &[8, 16, 32], |tiling| {
                    let mut out = self.output(tiling, len)?;
                    transpose::tiled(tiling, xs.view(), jobs::shape(len), out.view_mut()).map(|()| out)
                })
            }
            "matmul" => {
                let (n, threads) = (self.side, matmul::THREADS);
                let (a, b) = (cuda.copy_in(&random_vec(n * n))?, cuda.copy_in(&random_vec(n * n))?);
                // Its items are its depth.
                self.tune(Tiling { threads, items: matmul::DEPTH }, &[threads], &[8, 16, 32], |tiling| {
                    let kernel = match tiling.items {
                        8 => cuda.capture_once((), threads, matmul::product::<8>),
                        16 => cuda.capture_once((), threads, matmul::product::<16>),
                        _ => cuda.capture_once((), threads, matmul::product::<32>),
                    };
                    let mut out = self.output(tiling, n * n)?;
                    kernel?.launch((&a, &b, n, n, n), &mut out).map(|()| out)
                })
            }
            _ => Ok(Vec::new()),
        }
    }

    /// A tiling's first result is the one that is checked, so it must not start as another's. Later ones save the fill.
    fn output<T: Element>(&self, tiling: Tiling, len: usize) -> pitchstone::Result<CUDAVector<T>> {
        let mut seen = self.seen.borrow_mut();
        if seen.contains(&tiling) {
            return self.cuda.unfilled(len);
        }
        seen.push(tiling);
        self.cuda.vector(len)
    }

    /// An algorithm with no items to choose has zero.
    fn tune<T: Element>(
        &self,
        default: Tiling,
        threads: &[u32],
        items: &[usize],
        work: impl Fn(Tiling) -> pitchstone::Result<CUDAVector<T>>,
    ) -> Result<Vec<Row>> {
        let (forgotten, name) = (tempfile::tempdir()?, |items| format!("{items} items"));
        let tuner = Tuner::new(self.cuda, self.job).folder(forgotten.path());
        let tuner = default_first(default.items, items).fold(tuner, |tuner, items| {
            tuner.variant_with(name(items), move |threads| Ok(Tiling { threads, items }))
        });
        let tuned = tuner.threads(default_first(default.threads, threads)).run(|&tiling| work(tiling))?;
        let len = if self.job == "matmul" { self.side * self.side } else { self.len };
        let row = |trial: &Trial| {
            let mut contender = format!("{} threads", trial.threads);
            if default.items > 0 {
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
        Ok(tuned.trials().iter().map(row).collect())
    }
}

fn default_first<T: Copy + PartialEq>(default: T, all: &[T]) -> impl Iterator<Item = T> {
    [default].into_iter().chain(all.iter().copied().filter(move |&other| other != default))
}
