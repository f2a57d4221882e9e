//! What tuning found.

use std::fmt;
use std::time::Duration;

use crate::prelude::Profile;

/// One candidate, and how it did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// Its variant's name.
    pub variant: String,
    /// The threads in each of its blocks.
    pub threads: u32,
    /// On a GPU, the median of its times.
    pub time: Option<Duration>,
    /// On the simulator, the work that it did.
    pub profile: Option<Profile>,
    /// Why it could not be made.
    pub refusal: Option<String>,
}

impl Trial {
    pub(super) fn new(variant: &str, threads: u32) -> Trial {
        Trial { variant: variant.to_owned(), threads, time: None, profile: None, refusal: None }
    }

    pub(super) fn label(&self) -> String {
        format!("{:?} with {} threads", self.variant, self.threads)
    }
}

pub(super) fn fastest(trials: &[Trial]) -> Option<usize> {
    trials.iter().enumerate().filter_map(|(at, trial)| Some((trial.time?, at))).min().map(|(_, at)| at)
}

/// The result of [`Tuner::run`](super::Tuner::run). `Display` prints a table of the trials.
#[derive(Clone, Debug)]
pub struct Tuned<C> {
    pub(super) winner: C,
    pub(super) at: usize,
    pub(super) trials: Vec<Trial>,
    pub(super) is_remembered: bool,
}

impl<C> Tuned<C> {
    /// The fastest candidate; on the simulator, the first.
    pub fn winner(&self) -> &C {
        &self.winner
    }

    /// The same, to keep.
    pub fn into_winner(self) -> C {
        self.winner
    }

    /// The winner's variant, threads and time.
    pub fn winning_trial(&self) -> &Trial {
        &self.trials[self.at]
    }

    /// Every candidate's, by variant and then by threads, in the order given.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// Whether the times are an earlier run's, so that nothing ran now.
    pub fn is_remembered(&self) -> bool {
        self.is_remembered
    }
}

impl<C> fmt::Display for Tuned<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let best = self.winning_trial().time;
        let heads = match best {
            Some(_) => &["microseconds", "over the best"][..],
            None => &["bytes read", "bytes written", "bank conflicts", "instructions"],
        };
        let width = self.trials.iter().map(|trial| trial.variant.chars().count()).fold(7, usize::max);
        write!(f, "{:width$} threads", "variant")?;
        heads.iter().try_for_each(|head| write!(f, "{head:>16}"))?;
        for trial in &self.trials {
            write!(f, "\n{:width$} {:7}", trial.variant, trial.threads)?;
            if let (Some(time), Some(best)) = (trial.time, best) {
                write!(f, "{:16.1}{:16.2}", time.as_secs_f64() * 1e6, time.div_duration_f64(best))?;
            }
            if let Some(p) = &trial.profile {
                let counts = [p.bytes_read(), p.bytes_written(), p.bank_conflicts(), p.instructions()];
                counts.iter().try_for_each(|count| write!(f, "{count:16}"))?;
            }
            trial.refusal.iter().try_for_each(|why| write!(f, "  passed over: {why}"))?;
        }
        let winner = self.winning_trial().label();
        match best {
            Some(_) if self.is_remembered => write!(f, "\nThe winner is {winner}, by an earlier run."),
            Some(_) => write!(f, "\nThe winner is {winner}."),
            None => {
                write!(f, "\nThese are the simulator's counts, and no times. It gives the first: {winner}.")
            }
        }
    }
}
