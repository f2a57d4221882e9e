//! Running the cases, and putting the first failure into words.

use std::fmt::Write;
use std::time::{Duration, Instant};

use pitchstone_runtime::debugging::with_schedule;
use pitchstone_runtime::{Cuda, Kernel};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

use super::cases::{Lengths, Shape};
use super::compare::Tolerance;
use super::constants::Constants;
use super::panics::quietly;
use super::shrink::shrink;
use super::signature::{Testable, Trial};
use super::values::{Column, LARGEST_SIZE, Role};
use super::{Check, Settings};
use crate::prelude::random_seed;
use crate::{Error, ErrorKind};

/// How many inputs a round takes from a strategy, for each size of block.
const DRAWS: usize = 32;

/// The most cases that are made of the kernel's constants, and the most lengths that are taken from them.
const MOST_TURNS: usize = 96;
const MOST_LENGTHS: usize = 24;

/// After this long, the smallest input so far is reported.
const PATIENCE: Duration = Duration::from_secs(20);

/// A smaller input must fail in the same way, or it would show another fault.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Differs,
    PreparePanics,
    ReferencePanics,
    Fails(ErrorKind),
}

struct Failure<Inputs> {
    kind: Kind,
    words: String,
    inputs: Inputs,
    shape: Shape,
}

/// One kernel, and what it is compared with.
struct Judge<'a, S: Testable<K>, K> {
    check: &'a Check<S, K>,
    kernel: &'a Kernel<S>,
    reference: &'a mut dyn FnMut(&mut S::Inputs) -> S::Returned,
}

pub fn all_cases<S: Testable<K>, K>(
    check: &Check<S, K>,
    reference: &mut dyn FnMut(&mut S::Inputs) -> S::Returned,
) -> Result<(), String> {
    let settings = &check.settings;
    let cuda = settings.cuda.clone().map_or_else(Cuda::new, Ok).map_err(|error| error.to_string())?;
    let seed = settings.seed.unwrap_or_else(random_seed);
    let (mut rng, mut columns) = (Xoshiro256PlusPlus::seed_from_u64(seed), S::columns(&settings.ranges)?);
    let mut shapes = (0..).map({
        let mut rng = Xoshiro256PlusPlus::from_rng(&mut rng);
        move |number| Shape::of_case(number, &mut rng)
    });
    // A generator of their own, so that the other inputs do not depend on the kernel's constants.
    let mut for_constants = Xoshiro256PlusPlus::seed_from_u64(!seed);
    for (position, &threads) in settings.threads.iter().enumerate() {
        let kernel = (check.capture)(&cuda, threads)
            .map_err(|error| format!("cannot capture the kernel for blocks of {threads} threads: {error}"))?;
        let mut judge = Judge { check, kernel: &kernel, reference };
        for _ in 0..settings.rounds {
            let outcome = match &check.strategy {
                Some(strategy) => {
                    let source = TestRng::from_seed(RngAlgorithm::XorShift, &rng.random::<[u8; 16]>());
                    let mut runner = TestRunner::new_with_rng(Config::default(), source);
                    let trees: Result<Vec<_>, _> =
                        (0..DRAWS).map(|_| strategy.new_tree(&mut runner)).collect();
                    let trees = trees.map_err(|why| format!("the strategy for `inputs` gave up: {why}"))?;
                    trees.into_iter().zip(&mut shapes).try_for_each(|(tree, shape)| judge.drawn(tree, shape))
                }
                None => {
                    // Each is tried aligned, and then not.
                    let lengths =
                        settings.lengths.awkward(threads, &mut rng).into_iter().flat_map(|len| [len; 2]);
                    lengths.zip(&mut shapes).try_for_each(|(len, shape)| {
                        columns.iter_mut().for_each(|column| column.fill(len, &mut rng));
                        judge.generated(&columns, shape)
                    })
                }
            };
            outcome.map_err(|failure| judge.describe(&failure, seed))?;
        }
        if let Some(recorded) = check.strategy.is_none().then(|| (check.record)(threads)).flatten() {
            let outcome =
                judge.constants(&Constants::of(&recorded), &mut columns, position, &mut for_constants);
            outcome.map_err(|failure| judge.describe(&failure, seed))?;
        }
    }
    Ok(())
}

impl<S: Testable<K>, K> Judge<'_, S, K> {
    fn run(&mut self, mut inputs: S::Inputs, shape: Shape) -> Result<(), Failure<S::Inputs>> {
        let found = match quietly(|| self.check.steps.iter().for_each(|step| step(&mut inputs))) {
            Ok(()) => self.compare(&inputs, shape),
            Err(how) => Some((Kind::PreparePanics, format!("the closure of `prepare` {how}"))),
        };
        found.map_or(Ok(()), |(kind, words)| Err(Failure { kind, words, inputs, shape }))
    }

    fn compare(&mut self, inputs: &S::Inputs, shape: Shape) -> Option<(Kind, String)> {
        let mut changed = inputs.clone();
        let after = match quietly(|| (self.reference)(&mut changed)) {
            Ok(returned) => (changed, returned),
            Err(how) => return Some((Kind::ReferencePanics, format!("the plain Rust {how}"))),
        };
        let launch = |shape: Shape| {
            let Settings { sampler, comparison, .. } = self.check.settings;
            let trial = Trial { kernel: self.kernel, shape, sampler, comparison };
            with_schedule(shape.schedule, || S::launch(&trial, inputs, &after))
        };
        let failed = |error: Error| (Kind::Fails(error.kind()), error.to_string());
        let outcome = launch(shape).or_else(|error| match error.kind() {
            // Misaligned outputs have plain Rust's lengths. If those are not the kernel's, this says so.
            ErrorKind::InvalidInput if shape.offsets != 0 => {
                launch(Shape { offsets: 0, ..shape })?.ok_or(error).map(Some)
            }
            _ => Err(error),
        });
        outcome.map_or_else(|error| Some(failed(error)), |found| found.map(|words| (Kind::Differs, words)))
    }

    /// Whether these inputs fail as `worst` did, which they then replace. After `deadline` nothing does.
    fn fails_too(
        &mut self,
        inputs: impl FnOnce() -> S::Inputs,
        shape: Shape,
        worst: &mut Failure<S::Inputs>,
        deadline: Instant,
    ) -> bool {
        // A GPU's context may be lost, and then every input would fail.
        if Instant::now() > deadline || worst.kind == Kind::Fails(ErrorKind::Driver) {
            return false;
        }
        let same = self.run(inputs(), shape).err().filter(|failure| failure.kind == worst.kind);
        same.map(|failure| *worst = failure).is_some()
    }

    /// Runs one case. If it fails, this also finds the plainest launch that does.
    fn case(
        &mut self,
        inputs: impl Fn() -> S::Inputs,
        shape: Shape,
    ) -> Result<(), (Failure<S::Inputs>, Instant)> {
        let Err(mut worst) = self.run(inputs(), shape) else { return Ok(()) };
        let deadline = Instant::now() + PATIENCE;
        for plainer in Shape::PLAINER {
            if plainer(worst.shape) != worst.shape {
                self.fails_too(&inputs, plainer(worst.shape), &mut worst, deadline);
            }
        }
        Err((worst, deadline))
    }

    /// Tries the kernel's constants. The sizes of block share the cases, and this is the one at `position`.
    fn constants(
        &mut self,
        constants: &Constants,
        columns: &mut [Column],
        position: usize,
        rng: &mut impl Rng,
    ) -> Result<(), Failure<S::Inputs>> {
        let Settings { threads, lengths, .. } = &self.check.settings;
        let values: Vec<_> = columns.iter().map(|column| column.around(constants)).collect();
        let len = lengths.at_least(LARGEST_SIZE);
        let turns = columns.iter().zip(&values).map(|(column, values)| {
            let steps = values.len() * values.iter().map(Vec::len).max().unwrap_or(0);
            steps.div_ceil(if column.role == Role::Array { len.max(1) } else { 1 })
        });
        let mut cases = vec![len; turns.max().unwrap_or(0).min(MOST_TURNS)];
        if let (Lengths::MultiplesOf(_), true) = (lengths, columns.iter().any(|it| it.role == Role::Array)) {
            // No longer than the other cases may be.
            let longest = threads.iter().map(|&threads| 50 * threads as usize).max().unwrap_or(0);
            let own = constants.lengths().filter(|len| (6..longest).contains(len));
            cases.extend(own.take(MOST_LENGTHS).map(|len| lengths.at_least(len)));
        }
        for (turn, len) in cases.into_iter().enumerate().skip(position).step_by(threads.len()) {
            columns
                .iter_mut()
                .zip(&values)
                .for_each(|(column, values)| column.fill_from(values, turn, len, rng));
            self.generated(columns, Shape::of_case(turn, rng))?;
        }
        Ok(())
    }

    fn generated(&mut self, columns: &[Column], shape: Shape) -> Result<(), Failure<S::Inputs>> {
        let exists = |columns: &[Column]| columns.iter().all(|column| column.len >= column.least);
        if !exists(columns) {
            return Ok(());
        }
        self.case(|| S::inputs(columns), shape).map_err(|(mut worst, deadline)| {
            let (lengths, shape) = (&self.check.settings.lengths, worst.shape);
            shrink(columns, lengths, &mut |smaller| {
                exists(smaller) && self.fails_too(|| S::inputs(smaller), shape, &mut worst, deadline)
            });
            worst
        })
    }

    fn drawn(
        &mut self,
        mut tree: impl ValueTree<Value = S::Inputs>,
        shape: Shape,
    ) -> Result<(), Failure<S::Inputs>> {
        self.case(|| tree.current(), shape).map_err(|(mut worst, deadline)| {
            let mut moved = tree.simplify();
            while moved && Instant::now() < deadline {
                let fails = self.fails_too(|| tree.current(), worst.shape, &mut worst, deadline);
                moved = if fails { tree.simplify() } else { tree.complicate() };
            }
            worst
        })
    }

    fn describe(&self, failure: &Failure<S::Inputs>, seed: u64) -> String {
        let (kernel, settings) = (self.kernel, &self.check.settings);
        let mut text = format!("`{}` fails its check: {}\n", kernel.name(), failure.words);
        let arguments = S::shown(&failure.inputs);
        text += if arguments.is_empty() { "" } else { "the smallest input found:\n" };
        for (number, argument) in (1..).zip(&arguments) {
            _ = writeln!(text, "  argument {number}: {argument}");
        }
        let (device, shape) = (&kernel.cuda().properties().name, failure.shape);
        _ = writeln!(text, "launched on {device}, with {} threads a block{shape}", kernel.threads());
        let has_floats = S::columns(&settings.ranges).is_ok_and(|columns| {
            columns.iter().flat_map(|column| &column.fields).any(|field| field.ty.is_float())
        });
        if let Some(hint) = hint(failure.kind, &failure.words, has_floats, settings) {
            _ = writeln!(text, "hint: {hint}");
        }
        match settings.seed {
            Some(_) => text + &format!("its seed is fixed at {seed}"),
            None => text + &format!("to repeat it, set PITCHSTONE_SEED={seed}"),
        }
    }
}

/// What to do if the test is at fault, and not the kernel.
fn hint(kind: Kind, words: &str, has_floats: bool, settings: &Settings) -> Option<&'static str> {
    Some(match kind {
        Kind::ReferencePanics if words.ends_with("with overflow") => {
            "a kernel's integers wrap; use `wrapping_add` and its kin, or limit them with `integers`"
        }
        Kind::ReferencePanics | Kind::Fails(ErrorKind::InvalidInput) => {
            "if the kernel is not meant for this input, rule it out with `multiple_of`, `lengths`, `integers` or \
             `prepare`"
        }
        Kind::Differs if has_floats && settings.comparison.tolerance == Tolerance::default() => {
            "floats are compared exactly; if the two may round differently, use `within_relative` or `within_ulps`"
        }
        Kind::Differs if has_floats && settings.ranges.floats.is_none() => {
            "if overflow, cancellation or NaN may make them differ, limit the inputs with `floats`"
        }
        _ => return None,
    })
}
