//! Fuzzes the index analyses against evaluation.
//!
//! Each test builds random index expressions, asks an analysis about them, and evaluates them at random
//! points to see whether the answer holds. The expected values come from the expressions as generated, before
//! the builder has folded them, so a wrong fold is caught too.

use std::panic::Location;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rustc_hash::FxHashMap;

use super::affine::Poly;
use super::facts::Facts;
use super::prove::{at_most, sufficient};
use super::stride::Strides;
use super::threads::Threads;
use crate::builder::{Bounds, Builder};
use crate::ir::{Binary, Expr, Kernel, Param, Scalar, Temp, Type, Value, cast};

const THREADS: u32 = 64;

/// How many sets of expressions each test builds.
const SEEDS: u64 = 1500;
/// At how many points a test evaluates each set.
const POINTS: usize = 24;

/// One operation of a generated expression, before folding. Its operands are positions among the earlier
/// steps.
#[derive(Clone, Copy, Debug)]
enum Step {
    Leaf(Value),
    Binary(Binary, usize, usize),
    /// A cast to this type, and back to `U64`.
    Through(Type, usize),
    /// `if a < b { c } else { d }`.
    Select([usize; 4]),
}

/// An assignment of values to the leaves: the parameters, the loop indices and the thread index.
type Point = FxHashMap<Value, u64>;

/// Random expressions over three parameters, two nested loop indices and the thread.
struct Sample {
    b: Builder,
    rng: StdRng,
    params: [Value; 3],
    /// The index of each loop, and the parameter that it stays below.
    loops: [(Temp, Value); 2],
    thread: Value,
    steps: Vec<(Step, Value)>,
}

impl Sample {
    fn new(seed: u64) -> Sample {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut b = Builder::new(Kernel { threads: THREADS, ..Kernel::default() }, Location::caller());
        // Two samples in three have small parameters, as in the version for small launches.
        let high = if seed.is_multiple_of(3) { u64::MAX.into() } else { 1 << 30 };
        let params = [0, 1, 2].map(|arg| {
            let temp = b.temp(Type::U64);
            b.param(Param::Field { temp, arg, offset: 0 });
            b.require_bounds(temp.into(), Bounds { low: 1, high, zeros: rng.random_range(0..3) });
            Value::from(temp)
        });
        let loops = [0, 1].map(|n| (b.index(Value::u64(0), params[n], Value::u64(1)), params[n]));
        let thread = b.expr(Expr::ThreadIndex);
        let leaves = params.into_iter().chain(loops.map(|it| it.0.into())).chain([thread]);
        let steps = leaves.map(|leaf| (Step::Leaf(leaf), b.cast(leaf, Type::U64))).collect();
        let mut sample = Sample { b, rng, params, loops, thread, steps };
        (0..14).for_each(|_| sample.grow());
        sample
    }

    fn earlier(&mut self) -> usize {
        self.rng.random_range(0..self.steps.len())
    }

    fn grow(&mut self) {
        use Binary::*;
        let (x, mut y) = (self.earlier(), self.earlier());
        if self.rng.random_bool(0.4) {
            let constants = [1, 2, 3, 4, 7, 16, 24, 64, 255, 256, 1 << 31, u64::MAX, u64::MAX - 3];
            let constant = Value::u64(*constants.choose(&mut self.rng).unwrap());
            y = self.steps.len();
            self.steps.push((Step::Leaf(constant), constant));
        }
        let ops = [Add, Add, Add, Sub, Sub, Mul, Mul, Div, Rem, Min, Max, And, Xor];
        let step = match self.rng.random_range(0..10) {
            0 => Step::Through(*[Type::U32, Type::I32, Type::U8].choose(&mut self.rng).unwrap(), x),
            1 => Step::Select([x, y, self.earlier(), self.earlier()]),
            _ => Step::Binary(*ops.choose(&mut self.rng).unwrap(), x, y),
        };
        let (b, of) = (&mut self.b, |at: usize| self.steps[at].1);
        let value = match step {
            Step::Leaf(leaf) => leaf,
            Step::Binary(op, x, y) => b.binary(op, of(x), of(y)),
            Step::Through(ty, x) => {
                let narrow = b.cast(of(x), ty);
                b.cast(narrow, Type::U64)
            }
            Step::Select([x, y, then, otherwise]) => {
                let less = b.lt(of(x), of(y));
                b.select(less, of(then), of(otherwise))
            }
        };
        self.steps.push((step, value));
    }

    /// Returns a random number from `low` to `high`, which is often near one end.
    fn within(&mut self, low: u64, high: u64) -> u64 {
        let near = self.rng.random_range(0..=(high - low).min(40));
        [low + near, low + near, high - near, self.rng.random_range(low..=high)][self.rng.random_range(0..4)]
    }

    fn point(&mut self) -> Point {
        let mut point = Point::default();
        for param in self.params {
            let Bounds { high, zeros, .. } = self.b.bounds(param);
            point.insert(param, self.within(1, high as u64 >> zeros) << zeros);
        }
        for (index, end) in self.loops {
            point.insert(index.into(), self.within(0, point[&end] - 1));
        }
        point.insert(self.thread, self.rng.random_range(0..THREADS).into());
        point
    }

    /// Evaluates each step as it was generated, without the builder.
    fn expected(&self, point: &Point) -> Vec<u64> {
        let mut all: Vec<Scalar> = Vec::new();
        for (step, _) in &self.steps {
            all.push(match *step {
                Step::Leaf(leaf) => Scalar::new(Type::U64, leaf.known().unwrap_or_else(|| point[&leaf])),
                Step::Binary(op, x, y) => op.eval(all[x], all[y]),
                Step::Through(ty, x) => cast(cast(all[x], ty), Type::U64),
                Step::Select([x, y, then, otherwise]) => {
                    all[if all[x].bits() < all[y].bits() { then } else { otherwise }]
                }
            });
        }
        all.into_iter().map(Scalar::bits).collect()
    }

    /// Evaluates `value` through the builder's definitions.
    fn eval(&self, point: &Point, value: Value) -> Scalar {
        match value.known().or_else(|| point.get(&value).copied()) {
            Some(bits) => Scalar::new(value.ty(), bits),
            None => self.b.def(value).and_then(|def| def.eval(|x| self.eval(point, x))).unwrap(),
        }
    }

    /// Evaluates a polynomial, modulo 2^128.
    fn sum(&self, point: &Point, poly: &Poly) -> i128 {
        let term = |(atoms, factor): (&[Temp], i128)| {
            atoms
                .iter()
                .fold(factor, |product, &atom| product.wrapping_mul(self.eval(point, atom.into()).int()))
        };
        poly.terms().map(term).fold(0, i128::wrapping_add)
    }

    fn values(&self) -> Vec<Value> {
        self.steps.iter().map(|step| step.1).collect()
    }
}

#[test]
fn folds_bounds_and_polynomials_equal_the_value() {
    for seed in 0..SEEDS {
        let mut sample = Sample::new(seed);
        let read = |value| (value, Poly::exact(&sample.b, value), Poly::modular(&sample.b, value));
        let readings: Vec<_> = sample.values().into_iter().map(read).collect();
        for _ in 0..POINTS / 4 {
            let point = sample.point();
            for ((value, exact, modular), expected) in readings.iter().zip(sample.expected(&point)) {
                assert_eq!(sample.eval(&point, *value).bits(), expected, "the fold, seed {seed}");
                let bounds = sample.b.bounds(*value);
                assert!(bounds.contains(expected.into()), "the interval, seed {seed}");
                assert!(expected.trailing_zeros() >= bounds.zeros, "the alignment, seed {seed}");
                assert_eq!(sample.sum(&point, exact), expected.into(), "the exact reading, seed {seed}");
                assert_eq!(sample.sum(&point, modular) as u64, expected, "the modular reading, seed {seed}");
            }
        }
    }
}

/// The goals are comparisons of two steps. The facts are the loops' ranges, and two comparisons of other
/// steps.
#[test]
fn what_the_prover_concludes_is_true() {
    let (mut proved, mut conditional) = (0, 0);
    for seed in 0..SEEDS {
        let (mut sample, mut facts) = (Sample::new(seed), Facts::default());
        let values = sample.values();
        for (index, end) in sample.loops {
            facts.learn(&sample.b, index.into(), 1, end);
        }
        let compare = |sample: &mut Sample, ops: &[Binary]| {
            let (x, y, op) = (sample.earlier(), sample.earlier(), *ops.choose(&mut sample.rng).unwrap());
            (x, y, sample.b.binary(op, values[x], values[y]))
        };
        let premises = [(); 2].map(|()| compare(&mut sample, &[Binary::Lt, Binary::Le, Binary::Ne]).2);
        premises.iter().for_each(|&premise| facts.learn_condition(&sample.b, premise, true));
        let mut points: Vec<Point> = (0..POINTS).map(|_| sample.point()).collect();
        points.retain(|point| premises.iter().all(|&premise| sample.eval(point, premise).bits() == 1));
        for _ in 0..8 {
            let (x, y, goal) = compare(&mut sample, &[Binary::Lt]);
            let is_proved = at_most(&sample.b, &mut facts, values[x], 1, values[y]);
            let older_than = [1, sample.b.age(sample.loops[1].0.into())][sample.rng.random_range(0..2)];
            let condition = sufficient(&sample.b, &mut facts, goal, older_than).emit(&mut sample.b);
            assert!(sample.b.age(condition) < older_than, "the condition is too new, seed {seed}");
            for point in &points {
                let (expected, holds) = (sample.expected(point), sample.eval(point, condition).bits() == 1);
                assert!(expected[x] < expected[y] || !is_proved && !holds, "seed {seed}: {x} < {y}");
                let needs_prover = goal.known().is_none() && sample.b.age(goal) >= older_than;
                proved += usize::from(is_proved && needs_prover);
                conditional += usize::from(holds && !is_proved && needs_prover);
            }
        }
    }
    assert!(proved > 500 && conditional > 500, "too little was concluded: {proved} and {conditional}");
}

#[test]
fn a_stride_is_the_difference_between_neighbouring_items() {
    let mut moving = 0;
    for seed in 0..SEEDS {
        let mut sample = Sample::new(seed);
        let (index, end) = sample.loops[1];
        let points: Vec<Point> = (0..POINTS / 4).map(|_| sample.point()).collect();
        for (at, value) in sample.values().into_iter().enumerate() {
            let mut strides = Strides::new(&sample.b, index, &[]);
            let Some(stride) = strides.of(value) else { continue };
            for point in points.iter().filter(|point| point[&index.into()] + 1 < point[&end]) {
                let mut next = point.clone();
                next.insert(index.into(), point[&index.into()] + 1);
                // A stride holds only under the assumptions that `Strides` recorded.
                let in_one_row = |&(x, n): &(Value, Value)| {
                    let row = |point| sample.eval(point, x).int().checked_div(sample.eval(point, n).int());
                    row(point).is_some() && row(point) == row(&next)
                };
                let on_one_side = |&(x, n): &(Value, Value)| {
                    let below = |point| sample.eval(point, x).int() < sample.eval(point, n).int();
                    below(point) == below(&next)
                };
                if strides.divisions.iter().all(in_one_row) && strides.thresholds.iter().all(on_one_side) {
                    let difference = sample.expected(&next)[at].wrapping_sub(sample.expected(point)[at]);
                    assert_eq!(difference as i64, stride, "seed {seed}, step {at}");
                    moving += usize::from(stride != 0);
                }
            }
        }
    }
    assert!(moving > 5000, "only {moving} strides were not zero");
}

#[test]
fn each_thread_keeps_to_its_column() {
    let (mut evaluated, mut apart) = (0, 0);
    for seed in 0..SEEDS {
        let (mut sample, mut threads) = (Sample::new(seed), Threads::exact(THREADS));
        let points: Vec<Point> = (0..POINTS / 4).map(|_| sample.point()).collect();
        let expected: Vec<Vec<u64>> = points.iter().map(|point| sample.expected(point)).collect();
        for (at, value) in sample.values().into_iter().enumerate() {
            let (values, columns) = (threads.values(&sample.b, value), threads.columns(&sample.b, value));
            for (point, expected) in points.iter().zip(&expected) {
                let (thread, expected) = (point[&sample.thread] as usize, expected[at]);
                assert!(values.as_ref().is_none_or(|all| all[thread] == expected), "seed {seed}, step {at}");
                assert_eq!(columns.residues[thread], expected % columns.modulus, "seed {seed}, step {at}");
            }
            evaluated += usize::from(values.is_some() && value.known().is_none());
            apart += usize::from(values.is_none() && columns.residues[0] != columns.residues[1]);
        }
    }
    assert!(evaluated > 1000 && apart > 10, "too few cases: {evaluated} and {apart}");
}
