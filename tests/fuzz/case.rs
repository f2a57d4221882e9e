//! A test case: one random kernel, a few launches of it, and plain Rust's result for each launch.

use std::any::type_name;
use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use pitchstone::Result;
use pitchstone::prelude::*;
use pitchstone_codegen::Program;
use pitchstone_codegen::toolchain::Compiled;
use pitchstone_dsl::KernelFn;

use crate::bits::{Bits, to_bits};
use crate::dice::Dice;
use crate::launch::{self, Launcher};
use crate::model::{self, Verdict};
use crate::program::{ARGS, Expr, NAMES};

/// The arguments of a launch, with elements stored as [`Bits`].
///
/// `args` are the scalar arguments, `xs` and `ys` are `Pull` inputs, and `cells` is a `Mutable`.
#[derive(Clone, Default)]
pub struct Launch {
    pub args: [u64; ARGS],
    pub xs: Vec<u128>,
    /// How many uninitialised elements precede and follow `xs` in the array that the kernel receives. Padding
    /// tests indices beyond 32 bits without billions of real elements.
    pub padding: (usize, usize),
    pub ys: Vec<u128>,
    /// The contents of the `Mutable` before the launch.
    pub cells: Vec<u128>,
}

/// The results of a launch: the kernel's output, and the final contents of its `Mutable`.
#[derive(Clone, PartialEq)]
pub struct Output {
    pub out: Vec<u128>,
    pub cells: Vec<u128>,
}

/// A launch and its expected result.
pub struct Trial {
    pub launch: Launch,
    /// Plain Rust's result, or `None` if plain Rust panics.
    pub expected: Option<Output>,
    /// Whether the kernel might process billions of items, since a kernel keeps running after a panic. Such a
    /// trial runs only with the optional passes, which reject a bad shape before the kernel starts.
    pub may_be_long: bool,
}

/// A function that captures and lowers a kernel. It takes the kernel's name, and whether to run the optional
/// passes.
pub type Lowering = Box<dyn Fn(String, bool) -> Result<Program>>;

pub fn lowering<A>(kernel: impl KernelFn<A> + Copy + 'static, threads: usize) -> Lowering {
    Box::new(move |name, optional| {
        Capture::new(kernel).name(name).threads(threads).optional_passes(optional).program()
    })
}

/// One random program: how to build and load its kernel, how to run it in plain Rust, and the trials to
/// compare.
pub struct Case {
    pub program: &'static dyn Debug,
    pub signature: String,
    pub threads: usize,
    pub lower: Lowering,
    pub load: fn(&Cuda, &Arc<Program>, Option<&Compiled>) -> Result<Launcher>,
    /// Runs the program in plain Rust. It must be called inside [`model::run`].
    pub reference: Box<dyn Fn(&Launch) -> Output>,
    /// Whether the output holds `f32` sums, which the kernel may add in a different order from plain Rust.
    pub rounds_differently: bool,
    pub trials: Vec<Trial>,
}

type OnDevice<P, X, Y, Z, A> = fn(P, Pull<X>, Pull<Y>, Mutable<Z>, [Exp<A>; ARGS]) -> Push<Z>;
type OnHost<P, X, Y, Z, A> = fn(P, model::Pull<X>, model::Pull<Y>, model::Mutable<Z>, [A; ARGS]) -> Vec<Z>;

impl Case {
    /// Creates a case, with no trials yet, from the two compiled forms of an interpreter. The kernel has the
    /// signature that most families share: `(xs, ys, cells, args)`, and one output.
    pub fn new<P: Debug + Sync, X: Bits, Y: Bits, Z: Bits, A: Bits + Int>(
        program: &'static P,
        threads: usize,
        on_device: OnDevice<&'static P, X, Y, Z, A>,
        on_host: OnHost<&'static P, X, Y, Z, A>,
    ) -> Case {
        Case::of_kernel(program, threads, on_device, move |launch| {
            let xs = model::Pull::input(0, &launch.xs, launch.padding);
            let ys = model::Pull::input(1, &launch.ys, (0, 0));
            let cells = model::Mutable::input(2, &launch.cells);
            let out = on_host(program, xs, ys, cells, launch.args.map(|arg| A::from_bits(arg.into())));
            Output { out: to_bits(&out), cells: to_bits(&cells.contents()) }
        })
    }

    /// Creates a case like [`Case::new`], but with a `reference` function that works directly on the
    /// [`Launch`].
    pub fn of_kernel<P: Debug + Sync, X: Bits, Y: Bits, Z: Bits, A: Bits + Int>(
        program: &'static P,
        threads: usize,
        on_device: OnDevice<&'static P, X, Y, Z, A>,
        reference: impl Fn(&Launch) -> Output + 'static,
    ) -> Case {
        let kernel = move |xs, ys, cells, args| on_device(program, xs, ys, cells, args);
        let [x, y, z, a] = [type_name::<X>(), type_name::<Y>(), type_name::<Z>(), type_name::<A>()];
        Case {
            program,
            signature: format!("(xs: Pull<{x}>, ys: Pull<{y}>, cells: Mutable<{z}>, args: [{a}; {ARGS}])"),
            threads,
            lower: lowering(kernel, threads),
            load: launch::load::<X, Y, Z, A>,
            reference: Box::new(reference),
            rounds_differently: false,
            trials: Vec::new(),
        }
    }

    /// Computes the expected result of `launch`. Returns `None` if the result is unspecified, as after a
    /// race, or if the launch would take too long.
    pub fn trial(&self, launch: Launch) -> Option<Trial> {
        let (expected, may_be_long) = match model::run(|| (self.reference)(&launch)) {
            Verdict::Gives(output) => (Some(output), false),
            Verdict::Panics => (None, false),
            Verdict::Stops if launch.padding != (0, 0) => return None,
            Verdict::Stops => (None, launch.args.iter().any(|&arg| arg > 1 << 16)),
            Verdict::Unusable => return None,
        };
        Some(Trial { launch, expected, may_be_long })
    }

    /// Adds up to five trials: three launches generated by `draw`, and a near miss of each of the last two.
    pub fn with_launches(mut self, dice: &mut Dice, draw: impl Fn(&Case, &mut Dice) -> Launch) -> Case {
        // Prefer launches whose results vary. An empty loop never panics, so a search for any launch that
        // does not panic would mostly find empty loops. Only the first launch settles for a uniform result.
        for wanted in [Yield::Uniform, Yield::Varied, Yield::Varied] {
            let best = search(|| self.trial(draw(&self, dice)), Trial::what_it_yields, wanted);
            let Some(trial) = best else { continue };
            if wanted == Yield::Varied {
                let differs = |miss: &Trial| miss.expected != trial.expected;
                let miss = search(|| self.trial(trial.launch.near_miss(dice)), differs, true);
                self.trials.extend(miss);
            }
            self.trials.push(trial);
        }
        self
    }

    /// Sometimes adds a copy of the last trial in which `xs` is padded to about 2^31 or 2^32 elements or
    /// bytes.
    ///
    /// `offset` is the argument that the program adds to every index into `xs`, if there is one. The padding
    /// then goes in front, and that argument grows to match, so the indices that are read straddle the limit.
    pub fn with_huge_input(mut self, dice: &mut Dice, element_bytes: usize, offset: Option<Expr>) -> Case {
        let Some(last) = self.trials.last().filter(|_| dice.chance(if offset.is_some() { 25 } else { 5 }))
        else {
            return self;
        };
        let mut launch = last.launch.clone();
        // Keep each array within about 16 GiB of the host's address space.
        let most = (1 << 32) / element_bytes.div_ceil(4);
        let limit =
            dice.pick(&[most, most, most, most / 2, (1 << 32) / element_bytes, (1 << 31) / element_bytes]);
        let padding = limit - dice.below(launch.xs.len() + 1);
        match offset {
            Some(offset) => {
                launch.padding.0 = padding;
                launch.args[offset.number()] += padding as u64;
            }
            None => launch.padding.1 = padding,
        }
        if dice.chance(25) {
            launch.xs.pop();
        }
        self.trials.extend(self.trial(launch));
        self
    }
}

/// How informative a trial's expected result is, from least to most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Yield {
    Panic,
    /// All elements of the output are equal (or of `cells`, if the output is empty).
    Uniform,
    Varied,
}

impl Trial {
    fn what_it_yields(&self) -> Yield {
        let Some(Output { out, cells }) = &self.expected else { return Yield::Panic };
        let results = if out.is_empty() { cells } else { out };
        if results.windows(2).any(|pair| pair[0] != pair[1]) { Yield::Varied } else { Yield::Uniform }
    }
}

/// Makes up to four attempts. Returns the first trial whose score reaches `enough`, or else the best one.
fn search<Score: PartialOrd>(
    mut attempt: impl FnMut() -> Option<Trial>,
    score: impl Fn(&Trial) -> Score,
    enough: Score,
) -> Option<Trial> {
    let mut best = None;
    for trial in (0..4).filter_map(|_| attempt()) {
        if score(&trial) >= enough {
            return Some(trial);
        }
        best = best.filter(|best| score(best) > score(&trial)).or(Some(trial));
    }
    best
}

impl Launch {
    /// Returns a copy of the launch with one small change: an array is one element shorter, or an argument is
    /// off by one, zero or negated, or it differs only in high bits that 32-bit or wrapping arithmetic would
    /// lose.
    fn near_miss(&self, dice: &mut Dice) -> Launch {
        let mut miss = self.clone();
        let arg = &mut miss.args[dice.below(ARGS)];
        match dice.below(16) {
            0..3 => _ = miss.xs.pop(),
            3 => _ = miss.ys.pop(),
            4 => _ = miss.cells.pop(),
            5..8 => *arg -= 1,
            8..10 => *arg += 1,
            10 => *arg = dice.pick(&[0, arg.wrapping_neg()]),
            _ => *arg += dice.pick(&[1 << 31, 1 << 32, 1 << 32, 1 << 62, 1 << 63, u64::MAX << 32]),
        }
        miss
    }
}

impl Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} threads, {}\n{:?}", self.threads, self.signature, self.program)
    }
}

impl Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 12;
        let Launch { args, xs, padding, ys, cells } = &self.launch;
        f.write_str(if self.expected.is_some() { "a launch with" } else { "a panicking launch with" })?;
        for (name, &arg) in NAMES.iter().zip(args) {
            write!(f, " {name} = {:?},", Expr::Const(arg))?;
        }
        for (name, array) in [("xs", xs), ("ys", ys), ("cells", cells)] {
            let first = &array[..array.len().min(SHOWN)];
            write!(f, "\n  {name}: {} elements, from {first:x?} in hexadecimal", array.len())?;
        }
        if *padding != (0, 0) {
            write!(f, "\n  xs also has {:#x} elements before those, and {:#x} after", padding.0, padding.1)?;
        }
        Ok(())
    }
}
