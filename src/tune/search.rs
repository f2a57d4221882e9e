//! Trying the candidates.

use std::fmt;
use std::time::{Duration, Instant};

use super::tuned::fastest;
use super::{Outcome, Trial, Tuned, Tuner};
use crate::{ErrorKind, Result};

/// Timing stops after the most rounds, or after the fewest once it has taken this long.
const FEWEST_ROUNDS: usize = 3;
const MOST_ROUNDS: usize = 21;
const PATIENCE: Duration = Duration::from_secs(5);

impl<C> Tuner<'_, C> {
    fn say(&self, what: fmt::Arguments<'_>) {
        if !self.quiet {
            eprintln!("pitchstone: tuning {:?}: {what}", self.name);
        }
    }

    pub(super) fn search<R: Outcome>(&self, mut work: impl FnMut(&C) -> Result<R>) -> Result<Tuned<C>> {
        let (mut trials, mut made) = self.check(&mut work)?;
        if !self.cuda.is_simulator() {
            self.time(&mut trials, &made, &mut work)?;
        }
        let at = fastest(&trials);
        match made.iter().position(|(own, _)| at.is_none_or(|at| at == *own)) {
            Some(position) => {
                let (at, winner) = made.swap_remove(position);
                Ok(Tuned { winner, at, trials, is_remembered: false })
            }
            None => {
                let (first, why) = (trials[0].label(), trials[0].refusal.as_deref().unwrap_or_default());
                Err(self
                    .error(ErrorKind::InvalidInput, format!("no candidate can be made; of {first}: {why}")))
            }
        }
    }

    /// Runs each candidate once, which also warms the device up. Each that could be made comes with its trial's index.
    #[expect(clippy::type_complexity)]
    fn check<R: Outcome>(
        &self,
        work: &mut impl FnMut(&C) -> Result<R>,
    ) -> Result<(Vec<Trial>, Vec<(usize, C)>)> {
        let (mut trials, mut made, count) = (Vec::new(), Vec::new(), self.candidates().count());
        let mut first: Option<(String, R::Host)> = None;
        for (at, (variant, threads)) in self.candidates().enumerate() {
            let mut trial = Trial::new(&variant.name, threads);
            let label = trial.label();
            let fail = |kind, why: &dyn fmt::Display| self.error(kind, format!("{label}: {why}"));
            self.say(format_args!("{} of {count}, {label}", at + 1));
            match (variant.make)(threads) {
                Err(why) if matches!(why.kind(), ErrorKind::Capture | ErrorKind::InvalidInput) => {
                    self.say(format_args!("passed over: {why}"));
                    trial.refusal = Some(why.to_string());
                }
                Err(why) => return Err(fail(why.kind(), &why)),
                Ok(candidate) => {
                    let ran = self.cuda.profile(|| work(&candidate)).and_then(|(result, profile)| {
                        // A panic in what the result does not depend on is a failure too.
                        self.cuda.sync()?;
                        Ok((result.to_host()?, profile))
                    });
                    let (result, profile) = ran.map_err(|why| fail(why.kind(), &why))?;
                    if profile.launches() == 0 {
                        let why = "the work launched nothing on this `Cuda` from this thread";
                        return Err(fail(ErrorKind::InvalidInput, &why));
                    }
                    if let Some((other, expected)) = &first {
                        if let Some(how) = R::difference(&result, expected, self.tolerance) {
                            return Err(fail(
                                ErrorKind::InvalidInput,
                                &format!("it disagrees with {other}: {how}"),
                            ));
                        }
                    } else {
                        first = Some((label, result));
                    }
                    trial.profile = self.cuda.is_simulator().then_some(profile);
                    made.push((at, candidate));
                }
            }
            trials.push(trial);
        }
        Ok((trials, made))
    }

    /// The candidates take turns, so that all see the same clocks and temperature.
    fn time<R>(
        &self,
        trials: &mut [Trial],
        made: &[(usize, C)],
        work: &mut impl FnMut(&C) -> Result<R>,
    ) -> Result<()> {
        self.say(format_args!("timing {} candidates", made.len()));
        let (start, mut times) = (Instant::now(), vec![Vec::new(); made.len()]);
        for _ in (0..MOST_ROUNDS).take_while(|&round| round < FEWEST_ROUNDS || start.elapsed() < PATIENCE) {
            for ((_, candidate), times) in made.iter().zip(&mut times) {
                times.extend(self.cuda.profile(|| work(candidate))?.1.time());
            }
        }
        for ((at, _), mut times) in made.iter().zip(times) {
            times.sort();
            trials[*at].time = times.get(times.len() / 2).copied();
        }
        self.cuda.sync()
    }
}
