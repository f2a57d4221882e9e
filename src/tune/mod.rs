//! Autotuning: finds the fastest variant and block size of a kernel on the current device, and remembers it.
//!
//! ```
//! use pitchstone::prelude::*;
//! use pitchstone::tune::Tuner;
//!
//! let cuda = Cuda::new()?;
//! let xs = cuda.copy_in(&random_vec::<f32>(1 << 14))?;
//! # let folder = tempfile::tempdir().unwrap();
//! let tuned = Tuner::new(&cuda, "sums of rows of 1024")
//! #   .folder(folder.path())
//!     .variant("a block a row", kernel_fn!(|xs: Pull<f32>| xs.split_up(1024).per_block(|row| row.sum())))
//!     .variant("a warp a row", kernel_fn!(|xs: Pull<f32>| xs.split_up(1024).per_warp(|row| row.sum())))
//!     .threads([128, 256])
//!     .run(|kernel| kernel.call((&xs,)))?;
//! println!("{tuned}");
//! let sums = tuned.winner().call((&xs,))?;
//! # Ok::<(), pitchstone::Error>(())
//! ```

mod outcome;
mod search;
mod store;
mod tuned;

use std::fmt;
use std::path::PathBuf;

use crate::tolerance::{Relative, Tolerance};
pub use outcome::Outcome;
use pitchstone_dsl::KernelFn;
use store::{Entry, Store};
pub use tuned::{Trial, Tuned};

use crate::__private::new_error;
use crate::prelude::{Cuda, Kernel};
use crate::{Error, ErrorKind, Result};

/// A named way to build a candidate for a given block size.
struct Variant<'a, C> {
    name: String,
    make: Box<dyn Fn(u32) -> Result<C> + 'a>,
}

/// A tuning job. Its *candidates* are all combinations of a variant and a block size. `C` is the type of a
/// candidate, usually a [`Kernel`].
#[must_use]
pub struct Tuner<'a, C> {
    cuda: Cuda,
    name: String,
    variants: Vec<Variant<'a, C>>,
    threads: Vec<u32>,
    tolerance: Tolerance,
    folder: Option<PathBuf>,
    again: bool,
    quiet: bool,
}

impl<'a, S> Tuner<'a, Kernel<S>> {
    /// Adds a `#[kernel]` function or a `kernel_fn!` as a variant. All variants must have the same signature.
    pub fn variant<F, A>(self, name: impl Into<String>, function: F) -> Self
    where
        F: KernelFn<A, Signature = S> + Clone + 'a,
    {
        let cuda = self.cuda.clone();
        self.variant_with(name, move |threads| cuda.capture(threads, function.clone()))
    }
}

impl<'a, C> Tuner<'a, C> {
    /// Starts a tuning job. The winner is remembered under `name` and the device's name, so `name` should
    /// include whatever may change which candidate is fastest, such as the input's size.
    pub fn new(cuda: &Cuda, name: impl Into<String>) -> Self {
        Tuner {
            cuda: cuda.clone(),
            name: name.into(),
            variants: Vec::new(),
            threads: vec![128, 256, 512],
            tolerance: Tolerance { relative: Relative::ToLarger(1e-4), ..Tolerance::EXACT },
            folder: None,
            again: false,
            quiet: false,
        }
    }

    /// Adds a variant that `make` builds for a given block size. It can be anything that the work takes, such
    /// as several kernels or a set of parameters.
    pub fn variant_with(mut self, name: impl Into<String>, make: impl Fn(u32) -> Result<C> + 'a) -> Self {
        self.variants.push(Variant { name: name.into(), make: Box::new(make) });
        self
    }

    /// Sets the block sizes to try. The default is 128, 256 and 512.
    pub fn threads(mut self, threads: impl IntoIterator<Item = u32>) -> Self {
        self.threads = threads.into_iter().collect();
        self
    }

    /// Sets the relative tolerance: two finite floats `a` and `b` agree if
    /// `|a - b| <= fraction * max(|a|, |b|)`. The default is `1e-4`.
    ///
    /// The formula is symmetric, since no candidate is known to be right. `Check::within_relative` in the
    /// module `testing` scales by its reference instead.
    pub fn within_relative(mut self, fraction: f64) -> Self {
        self.tolerance.relative = Relative::ToLarger(fraction);
        self
    }

    /// Sets the absolute tolerance: two finite floats also agree if `|a - b| <= difference`. The default is
    /// zero.
    pub fn within_absolute(mut self, difference: f64) -> Self {
        self.tolerance.absolute = difference;
        self
    }

    /// Sets the folder in which winners are remembered. The default is `PITCHSTONE_TUNING`, or else
    /// `pitchstone/tuning` in the user's data folder.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Measures even if a winner is remembered, and replaces it. Use it after changing a variant's code.
    pub fn again(mut self) -> Self {
        self.again = true;
        self
    }

    /// Turns off the progress messages on standard error.
    pub fn quiet(mut self) -> Self {
        self.quiet = true;
        self
    }

    /// Runs `work` with each candidate, checks that their results agree, and picks the candidate whose
    /// launches and fills take the least time. If every candidate was measured on this kind of device before,
    /// it builds only the winner and runs nothing.
    ///
    /// A candidate that cannot be captured, perhaps for lack of shared memory, is skipped. A candidate that
    /// fails when it runs, or disagrees with the first, is an error.
    ///
    /// The simulator has no times. There this counts each candidate's work, picks the first, and remembers
    /// nothing.
    pub fn run<R: Outcome>(self, work: impl FnMut(&C) -> Result<R>) -> Result<Tuned<C>> {
        self.validate().map_err(|why| self.error(ErrorKind::InvalidInput, why))?;
        if self.cuda.is_simulator() {
            return self.search(work);
        }
        let store = Store::new(self.folder.clone(), &self.name, self.cuda.properties());
        let stored = if self.again {
            None
        } else {
            let variants: Vec<&str> = self.variants.iter().map(|variant| &*variant.name).collect();
            store.read(&variants).map_err(|why| self.error(ErrorKind::InvalidInput, why))?
        };
        if let Some(tuned) = stored.map(|entries| self.recall(&entries)).transpose()?.flatten() {
            return Ok(tuned);
        }
        let tuned = self.search(work)?;
        let entry = |trial: &Trial| Entry {
            variant: trial.variant.clone(),
            threads: trial.threads,
            time: trial.time,
        };
        if let Err(why) = store.write(&tuned.trials().iter().map(entry).collect::<Vec<_>>()) {
            eprintln!("pitchstone: the winner of {:?} is not remembered: {why}", self.name);
        }
        Ok(tuned)
    }

    /// Returns each variant with each block size.
    fn candidates(&self) -> impl Iterator<Item = (&Variant<'a, C>, u32)> {
        self.variants.iter().flat_map(|variant| self.threads.iter().map(move |&threads| (variant, threads)))
    }

    fn error(&self, kind: ErrorKind, why: impl fmt::Display) -> Error {
        new_error(kind, format!("cannot tune {:?}: {why}", self.name))
    }

    /// Fails if there is no candidate, a candidate is repeated, a name cannot be stored, or a tolerance is
    /// negative or NaN.
    fn validate(&self) -> Result<(), String> {
        let names = || self.variants.iter().map(|variant| &variant.name);
        let is_bad =
            |name: &&String| name.is_empty() || name.trim() != *name || name.contains(char::is_control);
        if let Some(name) = names().chain([&self.name]).find(is_bad) {
            return Err(format!("the name {name:?} must be one line of text, with no space at either end"));
        }
        let tried: Vec<_> = self.candidates().map(|(variant, threads)| (&variant.name, threads)).collect();
        if let Some(at) = (0..tried.len()).find(|&at| tried[..at].contains(&tried[at])) {
            return Err(format!("{:?} with {} threads is a candidate twice", tried[at].0, tried[at].1));
        }
        let (relative, absolute) = (self.tolerance.relative.fraction(), self.tolerance.absolute);
        match tried.len() {
            0 => Err("it needs at least one variant and one number of threads".into()),
            _ if relative >= 0.0 && absolute >= 0.0 => Ok(()),
            _ => Err(format!("a tolerance must be zero or more, but they are {relative} and {absolute}")),
        }
    }

    /// Builds the winner of an earlier run. Returns `None` if `entries` lack any of the current candidates,
    /// or have a time for none of them.
    fn recall(&self, entries: &[Entry]) -> Result<Option<Tuned<C>>> {
        let recalled = self.candidates().map(|(variant, threads)| {
            let entry =
                entries.iter().find(|entry| entry.variant == variant.name && entry.threads == threads)?;
            let refusal = entry.time.is_none().then(|| "it could not be made when this was tuned".to_owned());
            Some(Trial { time: entry.time, refusal, ..Trial::new(&variant.name, threads) })
        });
        let Some(trials) = recalled.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let Some((at, (variant, threads))) =
            tuned::fastest(&trials).and_then(|at| Some((at, self.candidates().nth(at)?)))
        else {
            return Ok(None);
        };
        Ok(Some(Tuned { winner: (variant.make)(threads)?, winner_index: at, trials, is_remembered: true }))
    }
}

impl<C> fmt::Debug for Tuner<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tuner").field("name", &self.name).finish_non_exhaustive()
    }
}
