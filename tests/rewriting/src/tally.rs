//! The verdict on each function, and the counts that a run prints.

use std::collections::BTreeMap;
use std::fmt;

use crate::generate::Function;

/// The highest percentages of invalid and of refused functions in a passing run. With more, it would test too
/// little.
const MOST_INVALID: usize = 5;
const MOST_REFUSED: usize = 8;

#[derive(PartialEq, Eq)]
pub enum Verdict {
    /// The kernel agrees with plain Rust. `panics` says whether both panic on some input.
    Same {
        panics: bool,
    },
    Different,
    /// Pitchstone refused the function, with this kind of message.
    Refused(String),
    /// rustc rejects even the plain function, so the generator made a mistake.
    Invalid(String),
}

pub struct Outcome {
    pub function: Function,
    pub verdict: Verdict,
    pub details: String,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.function.is_shared { "#[kernel(host)]" } else { "#[kernel]" };
        let mark = if matches!(self.verdict, Verdict::Invalid(_)) { "/* not valid */" } else { mark };
        writeln!(f, "seed {}: {}\n{mark} {}", self.function.seed, self.details, self.function.text)
    }
}

#[derive(Default)]
pub struct Tally {
    same: usize,
    panicking: usize,
    different: usize,
    refused: usize,
    invalid: usize,
    /// The seeds of the functions that did not get the verdict `Same`, grouped by reason.
    reasons: BTreeMap<String, Vec<u64>>,
}

impl Tally {
    pub fn add(&mut self, outcome: &Outcome) {
        let (count, reason) = match &outcome.verdict {
            Verdict::Same { panics } => {
                self.panicking += usize::from(*panics);
                return self.same += 1;
            }
            Verdict::Different => (&mut self.different, "different".to_owned()),
            Verdict::Refused(why) => (&mut self.refused, format!("refused {why}")),
            Verdict::Invalid(why) => (&mut self.invalid, format!("not valid Rust: {why}")),
        };
        *count += 1;
        let seeds = self.reasons.entry(reason).or_default();
        seeds.insert(seeds.partition_point(|&seed| seed < outcome.function.seed), outcome.function.seed);
    }

    pub fn passes(&self) -> bool {
        let all = self.same + self.different + self.refused + self.invalid;
        self.different == 0
            && 100 * self.invalid <= MOST_INVALID * all
            && 100 * self.refused <= MOST_REFUSED * all
    }

    pub fn totals(&self) -> String {
        let Tally { same, panicking, different, refused, invalid, .. } = self;
        format!(
            "{same} the same ({panicking} with panics), {different} different, {refused} refused, {invalid} not valid Rust"
        )
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (reason, seeds) in &self.reasons {
            writeln!(f, "{:6}  {reason}; seeds {:?}", seeds.len(), &seeds[..seeds.len().min(4)])?;
        }
        writeln!(f, "{}", self.totals())
    }
}
