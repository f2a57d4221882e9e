//! The search itself: building each candidate, checking that their results agree, and timing them.

use std::fmt;
use std::time::{Duration, Instant};

use super::tuned::fastest;
use super::{Outcome, Trial, Tuned, Tuner};
use crate::__private::new_error;
use crate::prelude::Profile;
use crate::{Error, ErrorKind, Result};

// Timing runs `MAX_ROUNDS` rounds, but stops early once it has run `MIN_ROUNDS` and used up `TIME_LIMIT`.
const MIN_ROUNDS: usize = 3;
const MAX_ROUNDS: usize = 21;
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// A candidate that could be built.
struct Built<C> {
    /// The candidate's index among all candidates, which is also that of its [`Trial`].
    index: usize,
    candidate: C,
}

impl<C> Tuner<'_, C> {
    fn progress(&self, what: fmt::Arguments<'_>) {
        if !self.quiet {
            eprintln!("pitchstone: tuning {:?}: {what}", self.name);
        }
    }

    /// Checks and times every candidate, and returns the fastest, or on the simulator the first.
    pub(super) fn search<R: Outcome>(&self, mut work: impl FnMut(&C) -> Result<R>) -> Result<Tuned<C>> {
        let (mut trials, mut built) = self.check(&mut work)?;
        if !self.cuda.is_simulator() {
            self.time(&mut trials, &built, &mut work)?;
        }
        let fastest = fastest(&trials);
        match built.iter().position(|built| fastest.is_none_or(|index| index == built.index)) {
            Some(position) => {
                let Built { index, candidate } = built.swap_remove(position);
                Ok(Tuned { winner: candidate, winner_index: index, trials, is_remembered: false })
            }
            None => {
                let (first, why) = (trials[0].label(), trials[0].refusal.as_deref().unwrap_or_default());
                Err(self.error(ErrorKind::InvalidInput, format!("no candidate can be made; {first}: {why}")))
            }
        }
    }

    /// Builds and runs each candidate once, which also warms the device up. Fails if a result differs from
    /// the first one. Returns a trial for every candidate, and the candidates that could be built.
    fn check<R: Outcome>(
        &self,
        work: &mut impl FnMut(&C) -> Result<R>,
    ) -> Result<(Vec<Trial>, Vec<Built<C>>)> {
        let (mut trials, mut built, count) = (Vec::new(), Vec::new(), self.candidates().count());
        let mut first: Option<(String, R::Host)> = None;
        for (index, (variant, threads)) in self.candidates().enumerate() {
            let mut trial = Trial::new(&variant.name, threads);
            let label = trial.label();
            let fail = |why: Error| self.error(why.kind(), format!("{label}: {why}"));
            self.progress(format_args!("{} of {count}, {label}", index + 1));
            match (variant.make)(threads) {
                Err(why) if matches!(why.kind(), ErrorKind::Capture | ErrorKind::InvalidInput) => {
                    self.progress(format_args!("passed over: {why}"));
                    trial.refusal = Some(why.to_string());
                }
                Err(why) => return Err(fail(why)),
                Ok(candidate) => {
                    let (result, profile) = self.run_once(|| work(&candidate)).map_err(fail)?;
                    match &first {
                        Some((other, expected)) => {
                            if let Some(how) = R::difference(&result, expected, self.tolerance) {
                                let why = format!("{label}: it disagrees with {other}: {how}");
                                return Err(self.error(ErrorKind::InvalidInput, why));
                            }
                        }
                        None => first = Some((label, result)),
                    }
                    trial.profile = self.cuda.is_simulator().then_some(profile);
                    built.push(Built { index, candidate });
                }
            }
            trials.push(trial);
        }
        Ok((trials, built))
    }

    /// Runs one candidate's work, and returns its result on the host, with its profile.
    fn run_once<R: Outcome>(&self, work: impl FnOnce() -> Result<R>) -> Result<(R::Host, Profile)> {
        let (result, profile) = self.cuda.profile(work)?;
        // A launch that panicked is a failure even if the result does not depend on it.
        self.cuda.sync()?;
        let result = result.to_host()?;
        if profile.launches() == 0 {
            let why = "the work launched nothing on this `Cuda` from this thread";
            return Err(new_error(ErrorKind::InvalidInput, why));
        }
        Ok((result, profile))
    }

    /// Stores each built candidate's median time in its trial. The candidates run round-robin, so that all
    /// see the same clock rates and temperature.
    fn time<R>(
        &self,
        trials: &mut [Trial],
        built: &[Built<C>],
        work: &mut impl FnMut(&C) -> Result<R>,
    ) -> Result<()> {
        self.progress(format_args!("timing {} candidates", built.len()));
        let (start, mut times) = (Instant::now(), vec![Vec::new(); built.len()]);
        for _ in (0..MAX_ROUNDS).take_while(|&round| round < MIN_ROUNDS || start.elapsed() < TIME_LIMIT) {
            for (built, times) in built.iter().zip(&mut times) {
                times.extend(self.cuda.profile(|| work(&built.candidate))?.1.time());
            }
        }
        for (built, mut times) in built.iter().zip(times) {
            times.sort();
            trials[built.index].time = times.get(times.len() / 2).copied();
        }
        self.cuda.sync()
    }
}
