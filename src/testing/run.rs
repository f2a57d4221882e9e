//! The test loop: running the cases, shrinking the first that fails, and writing its message.
//!
//! A *case* is one input with one [`LaunchConfig`]. For each block size, the loop runs some rounds of random
//! cases, and then cases made from the kernel's constants. A failure is shrunk in its launch configuration
//! first, and then in its input.

use std::fmt::Write;
use std::time::{Duration, Instant};

use pitchstone_runtime::debugging::with_schedule;
use pitchstone_runtime::{Cuda, Kernel};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

use super::cases::{LaunchConfig, Lengths};
use super::constants::Constants;
use super::panics::catch_silently;
use super::shrink::shrink;
use super::signature::{TestLaunch, Testable};
use super::values::{MAX_SIZE, RawArg, Role};
use super::{Check, Settings};
use crate::prelude::random_seed;
use crate::tolerance::Tolerance;
use crate::{Error, ErrorKind};

/// The number of inputs that a round draws from a user's strategy, for each block size.
const DRAWS: usize = 32;

/// The most cases that use the kernel's constants as values.
const MAX_VALUE_CASES: usize = 96;
/// The most cases that use the kernel's constants as lengths.
const MAX_LENGTH_CASES: usize = 24;

/// How long shrinking may take. After that, the smallest input so far is reported.
const SHRINK_TIME_LIMIT: Duration = Duration::from_secs(20);

/// How a case failed. Shrinking accepts only failures of the original kind, since any other would be a
/// different bug.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FailureKind {
    Differs,
    PreparePanics,
    ReferencePanics,
    /// The launch returned an error, which may be a kernel's panic or a sanitizer's report.
    Fails(ErrorKind),
}

struct Failure<Inputs> {
    kind: FailureKind,
    message: String,
    inputs: Inputs,
    config: LaunchConfig,
}

/// Runs the cases for one captured kernel.
struct Runner<'a, S: Testable<K>, K> {
    check: &'a Check<S, K>,
    kernel: &'a Kernel<S>,
    reference: &'a mut dyn FnMut(&mut S::Inputs) -> S::Returned,
}

/// Runs every case of `check`, and returns the message for the first that fails.
pub fn all_cases<S: Testable<K>, K>(
    check: &Check<S, K>,
    reference: &mut dyn FnMut(&mut S::Inputs) -> S::Returned,
) -> Result<(), String> {
    let settings = &check.settings;
    let cuda = settings.cuda.clone().map_or_else(Cuda::new, Ok).map_err(|error| error.to_string())?;
    let seed = settings.seed.unwrap_or_else(random_seed);
    let (mut rng, mut raw_args) = (Xoshiro256PlusPlus::seed_from_u64(seed), S::raw_args(&settings.ranges)?);
    let mut configs = (0..).map({
        let mut rng = Xoshiro256PlusPlus::from_rng(&mut rng);
        move |number| LaunchConfig::of_case(number, &mut rng)
    });
    // The constants' cases have their own generator, so that the other inputs do not depend on how many
    // constants the kernel has.
    let mut for_constants = Xoshiro256PlusPlus::seed_from_u64(!seed);
    for (position, &threads) in settings.threads.iter().enumerate() {
        let kernel = (check.capture)(&cuda, threads)
            .map_err(|error| format!("cannot capture the kernel for blocks of {threads} threads: {error}"))?;
        let mut runner = Runner { check, kernel: &kernel, reference };
        for _ in 0..settings.rounds {
            let outcome = match &check.strategy {
                Some(strategy) => {
                    let trees = draw(strategy, &mut rng)?;
                    trees
                        .into_iter()
                        .zip(&mut configs)
                        .try_for_each(|(tree, config)| runner.run_drawn(tree, config))
                }
                None => {
                    // Each length is tried twice, since consecutive configurations are aligned and
                    // misaligned.
                    let lengths =
                        settings.lengths.edge_cases(threads, &mut rng).into_iter().flat_map(|len| [len; 2]);
                    lengths.zip(&mut configs).try_for_each(|(len, config)| {
                        raw_args.iter_mut().for_each(|raw_arg| raw_arg.fill(len, &mut rng));
                        runner.run_generated(&raw_args, config)
                    })
                }
            };
            outcome.map_err(|failure| runner.describe(&failure, seed))?;
        }
        if let Some(recorded) = check.strategy.is_none().then(|| (check.record)(threads)).flatten() {
            let outcome =
                runner.run_constants(&Constants::of(&recorded), &mut raw_args, position, &mut for_constants);
            outcome.map_err(|failure| runner.describe(&failure, seed))?;
        }
    }
    Ok(())
}

/// Draws one round of inputs from the user's strategy.
fn draw<S: Strategy>(strategy: &S, rng: &mut impl Rng) -> Result<Vec<S::Tree>, String> {
    let source = TestRng::from_seed(RngAlgorithm::XorShift, &rng.random::<[u8; 16]>());
    let mut runner = TestRunner::new_with_rng(Config::default(), source);
    let trees: Result<Vec<_>, _> = (0..DRAWS).map(|_| strategy.new_tree(&mut runner)).collect();
    trees.map_err(|why| format!("the strategy for `inputs` gave up: {why}"))
}

impl<S: Testable<K>, K> Runner<'_, S, K> {
    /// Runs one case: the `prepare` closures, the reference and the kernel.
    fn run(&mut self, mut inputs: S::Inputs, config: LaunchConfig) -> Result<(), Failure<S::Inputs>> {
        let found = match catch_silently(|| self.check.steps.iter().for_each(|step| step(&mut inputs))) {
            Ok(()) => self.compare(&inputs, config),
            Err(how) => Some((FailureKind::PreparePanics, format!("the closure of `prepare` {how}"))),
        };
        found.map_or(Ok(()), |(kind, message)| Err(Failure { kind, message, inputs, config }))
    }

    /// Runs the reference and the kernel on prepared inputs. Returns how the case failed, if it did.
    fn compare(&mut self, inputs: &S::Inputs, config: LaunchConfig) -> Option<(FailureKind, String)> {
        let mut changed = inputs.clone();
        let after = match catch_silently(|| (self.reference)(&mut changed)) {
            Ok(returned) => (changed, returned),
            Err(how) => return Some((FailureKind::ReferencePanics, format!("the plain Rust {how}"))),
        };
        let launch = |config: LaunchConfig| {
            let Settings { sampler, comparison, .. } = self.check.settings;
            let test = TestLaunch { kernel: self.kernel, config, sampler, comparison };
            with_schedule(config.schedule, || S::launch(&test, inputs, &after))
        };
        let failed = |error: Error| (FailureKind::Fails(error.kind()), error.to_string());
        let outcome = launch(config).or_else(|error| match error.kind() {
            // Misaligned outputs are allocated with the reference's lengths, so the launch is rejected if the
            // kernel's lengths differ. An aligned launch allocates its own, and reports that as a difference.
            ErrorKind::InvalidInput if config.offsets != 0 => {
                launch(LaunchConfig { offsets: 0, ..config })?.ok_or(error).map(Some)
            }
            _ => Err(error),
        });
        outcome.map_or_else(
            |error| Some(failed(error)),
            |found| found.map(|message| (FailureKind::Differs, message)),
        )
    }

    /// Runs a smaller case, and returns whether it fails in the same way as `smallest`, which it then
    /// replaces. After `deadline` it returns false without running anything.
    fn still_fails(
        &mut self,
        inputs: impl FnOnce() -> S::Inputs,
        config: LaunchConfig,
        smallest: &mut Failure<S::Inputs>,
        deadline: Instant,
    ) -> bool {
        // After a driver error the GPU's context may be lost, and every input would then fail.
        if Instant::now() > deadline || smallest.kind == FailureKind::Fails(ErrorKind::Driver) {
            return false;
        }
        let same = self.run(inputs(), config).err().filter(|failure| failure.kind == smallest.kind);
        same.map(|failure| *smallest = failure).is_some()
    }

    /// Runs one case. If it fails, returns the failure under the simplest launch configuration that still
    /// fails, with the deadline for further shrinking.
    fn run_and_simplify(
        &mut self,
        inputs: impl Fn() -> S::Inputs,
        config: LaunchConfig,
    ) -> Result<(), (Failure<S::Inputs>, Instant)> {
        let Err(mut smallest) = self.run(inputs(), config) else { return Ok(()) };
        let deadline = Instant::now() + SHRINK_TIME_LIMIT;
        for simplify in LaunchConfig::SIMPLIFICATIONS {
            if simplify(smallest.config) != smallest.config {
                self.still_fails(&inputs, simplify(smallest.config), &mut smallest, deadline);
            }
        }
        Err((smallest, deadline))
    }

    /// Runs cases whose values and lengths are at or next to the kernel's constants. The cases are dealt out
    /// among the block sizes, and `position` is the index of the current one.
    fn run_constants(
        &mut self,
        constants: &Constants,
        raw_args: &mut [RawArg],
        position: usize,
        rng: &mut impl Rng,
    ) -> Result<(), Failure<S::Inputs>> {
        let Settings { threads, lengths, .. } = &self.check.settings;
        let values: Vec<_> = raw_args.iter().map(|raw_arg| raw_arg.around(constants)).collect();
        let len = lengths.at_least(MAX_SIZE);
        let needed = raw_args.iter().zip(&values).map(|(raw_arg, values)| {
            let steps = values.len() * values.iter().map(Vec::len).max().unwrap_or(0);
            steps.div_ceil(if raw_arg.role == Role::Array { len.max(1) } else { 1 })
        });
        let mut cases = vec![len; needed.max().unwrap_or(0).min(MAX_VALUE_CASES)];
        if let (Lengths::MultiplesOf(_), true) = (lengths, raw_args.iter().any(|it| it.role == Role::Array)) {
            // These lengths get the same limit as those of `Lengths::edge_cases`.
            let longest = threads.iter().map(|&threads| 50 * threads as usize).max().unwrap_or(0);
            let own = constants.lengths().filter(|len| (6..longest).contains(len));
            cases.extend(own.take(MAX_LENGTH_CASES).map(|len| lengths.at_least(len)));
        }
        for (case, len) in cases.into_iter().enumerate().skip(position).step_by(threads.len()) {
            raw_args
                .iter_mut()
                .zip(&values)
                .for_each(|(raw_arg, values)| raw_arg.fill_from(values, case, len, rng));
            self.run_generated(raw_args, LaunchConfig::of_case(case, rng))?;
        }
        Ok(())
    }

    /// Runs a case from the built-in generator, and shrinks its input if it fails.
    fn run_generated(&mut self, raw_args: &[RawArg], config: LaunchConfig) -> Result<(), Failure<S::Inputs>> {
        let is_valid = |raw_args: &[RawArg]| raw_args.iter().all(|raw_arg| raw_arg.len >= raw_arg.min_len);
        if !is_valid(raw_args) {
            return Ok(());
        }
        self.run_and_simplify(|| S::inputs(raw_args), config).map_err(|(mut smallest, deadline)| {
            let (lengths, config) = (&self.check.settings.lengths, smallest.config);
            shrink(raw_args, lengths, &mut |smaller| {
                is_valid(smaller) && self.still_fails(|| S::inputs(smaller), config, &mut smallest, deadline)
            });
            smallest
        })
    }

    /// Runs a case from the user's strategy, and shrinks its input with proptest if it fails.
    fn run_drawn(
        &mut self,
        mut tree: impl ValueTree<Value = S::Inputs>,
        config: LaunchConfig,
    ) -> Result<(), Failure<S::Inputs>> {
        self.run_and_simplify(|| tree.current(), config).map_err(|(mut smallest, deadline)| {
            let mut moved = tree.simplify();
            while moved && Instant::now() < deadline {
                let fails = self.still_fails(|| tree.current(), smallest.config, &mut smallest, deadline);
                moved = if fails { tree.simplify() } else { tree.complicate() };
            }
            smallest
        })
    }

    /// Returns the panic message for a failure.
    fn describe(&self, failure: &Failure<S::Inputs>, seed: u64) -> String {
        let (kernel, settings) = (self.kernel, &self.check.settings);
        let mut text = format!("`{}` fails its check: {}\n", kernel.name(), failure.message);
        let arguments = S::display(&failure.inputs);
        text += if arguments.is_empty() { "" } else { "the smallest input found:\n" };
        for (number, argument) in (1..).zip(&arguments) {
            _ = writeln!(text, "  argument {number}: {argument}");
        }
        let (device, config) = (&kernel.cuda().properties().name, failure.config);
        _ = writeln!(text, "launched on {device}, with {} threads a block{config}", kernel.threads());
        let has_floats = S::raw_args(&settings.ranges).is_ok_and(|raw_args| {
            raw_args.iter().flat_map(|raw_arg| &raw_arg.fields).any(|field| field.ty.is_float())
        });
        if let Some(hint) = hint(failure.kind, &failure.message, has_floats, settings) {
            _ = writeln!(text, "hint: {hint}");
        }
        match settings.seed {
            Some(_) => text + &format!("its seed is fixed at {seed}"),
            None => text + &format!("to repeat it, set PITCHSTONE_SEED={seed}"),
        }
    }
}

/// Returns advice for the case that the test is at fault, and not the kernel.
fn hint(kind: FailureKind, message: &str, has_floats: bool, settings: &Settings) -> Option<&'static str> {
    Some(match kind {
        // This is std's own panic in the user's closure, which carries nothing but its text.
        FailureKind::ReferencePanics if message.ends_with("with overflow") => {
            "a kernel's integers wrap; use `wrapping_add` and its kin, or limit them with `integers`"
        }
        FailureKind::ReferencePanics | FailureKind::Fails(ErrorKind::InvalidInput) => {
            "if the kernel is not meant for this input, rule it out with `multiple_of`, `lengths`, `integers` or \
             `prepare`"
        }
        FailureKind::Differs if has_floats && settings.comparison.tolerance == Tolerance::default() => {
            "floats are compared exactly; if the two may round differently, use `within_relative` or `within_ulps`"
        }
        FailureKind::Differs if has_floats && settings.ranges.floats.is_none() => {
            "if overflow, cancellation or NaN may make them differ, limit the inputs with `floats`"
        }
        _ => return None,
    })
}
