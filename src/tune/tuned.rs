//! The results of tuning, and the table that displays them.

use std::fmt;
use std::time::Duration;

use crate::prelude::Profile;

/// One candidate, with its measurements.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// The name of the candidate's variant.
    pub variant: String,
    /// The number of threads in a block.
    pub threads: u32,
    /// The median time on a GPU. It is `None` on the simulator.
    pub time: Option<Duration>,
    /// The simulator's counts of work. It is `None` on a GPU.
    pub profile: Option<Profile>,
    /// Why the candidate could not be built, if it was skipped.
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

/// Returns the index of the trial with the least time, or `None` if no trial has a time.
pub(super) fn fastest(trials: &[Trial]) -> Option<usize> {
    trials.iter().enumerate().filter_map(|(at, trial)| Some((trial.time?, at))).min().map(|(_, at)| at)
}

/// The result of [`Tuner::run`](super::Tuner::run). `Display` prints a table of the trials.
#[derive(Clone, Debug)]
pub struct Tuned<C> {
    pub(super) winner: C,
    /// The winner's index in `trials`.
    pub(super) winner_index: usize,
    pub(super) trials: Vec<Trial>,
    pub(super) is_remembered: bool,
}

impl<C> Tuned<C> {
    /// Returns the fastest candidate, or on the simulator the first that could be built.
    pub fn winner(&self) -> &C {
        &self.winner
    }

    /// Returns the [`winner`](Tuned::winner) by value.
    pub fn into_winner(self) -> C {
        self.winner
    }

    /// Returns the winner's variant, block size and time.
    pub fn winning_trial(&self) -> &Trial {
        &self.trials[self.winner_index]
    }

    /// Returns the trial of every candidate, by variant and then by block size, in the order in which they
    /// were given.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// Returns whether the times were read from an earlier run's file, so that nothing was measured.
    pub fn is_remembered(&self) -> bool {
        self.is_remembered
    }
}

impl<C> fmt::Display for Tuned<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let best = self.winning_trial().time;
        let headings = match best {
            Some(_) => &["microseconds", "over the best"][..],
            None => &["bytes read", "bytes written", "bank conflicts", "instructions"],
        };
        let width = self.trials.iter().map(|trial| trial.variant.chars().count()).fold(7, usize::max);
        write!(f, "{:width$} threads", "variant")?;
        headings.iter().try_for_each(|heading| write!(f, "{heading:>16}"))?;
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
