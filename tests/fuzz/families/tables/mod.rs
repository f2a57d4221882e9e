//! Fuzzes arrays that are indexed at run time: constant tables, `Uniform`s, by-value arguments and local
//! arrays.
//!
//! An array must behave as a value, whichever memory the compiler keeps it in. So these programs copy, swap
//! and select arrays, change them in branches and loops, and read an old copy after the original has been
//! written.

mod kernel;

use std::any::type_name;
use std::sync::Arc;

use pitchstone::Result;
use pitchstone::prelude::*;
use pitchstone_codegen::Program as Lowered;
use pitchstone_codegen::toolchain::Compiled;
use pitchstone_dsl::Stage;

use crate::bits::{self, Bits, to_bits};
use crate::case::{Case, Launch, Output, lowering};
use crate::dice::{Dice, leak};
use crate::launch::{self, Guarded, Launcher};
use crate::model;
use crate::program::*;
use kernel::{Change, Table, Tables, on_device, on_host};

struct Generator<'a> {
    dice: &'a mut Dice,
    len: u64,
    /// The counter of the innermost loop, and whether it is known to stay below the arrays' length.
    counter: Option<(Expr, bool)>,
}

impl Generator<'_> {
    fn table(&mut self) -> Table {
        use Table::*;
        self.dice.pick(&[A, A, A, B, B, Constant, Constant, Uniform, Argument])
    }

    /// Returns a random index. The argument `c` is the last valid index and `k` is the length, except in a
    /// near miss.
    fn index(&mut self) -> Expr {
        let (len, known) = (self.len, lit(self.dice.within(0..self.len)));
        match (self.counter, self.dice.below(10)) {
            (Some((i, true)), 0..7) => self.dice.pick(&[i, i, i, lit(len - 1) - i, (i + 1) % len, i / 2]),
            (Some((i, false)), 0..5) => self.dice.pick(&[i, (i + R) % len, (C + i).min(len - 1)]),
            _ => self.dice.pick(&[
                known,
                known,
                ACC % len,
                ACC % len,
                ACC % K,
                R % len,
                R % len,
                C,
                (ACC & 3) + C / 2,
            ]),
        }
    }

    fn cond(&mut self) -> Cond {
        let i = self.counter.map_or(R, |(i, _)| i);
        self.dice.pick(&[(ACC % 3).equals(0), (R % 2).equals(0), (i % 2).equals(1), D.gt(1), i.ge(D)])
    }

    fn change(&mut self, depth: usize) -> &'static Change {
        leak(match self.dice.below(if depth == 0 { 14 } else { 28 }) {
            0..3 => Change::Read(self.table(), self.index()),
            3..6 => Change::Set(self.index()),
            6 | 7 => Change::Add(self.index()),
            8 | 9 => Change::Move { to: self.index(), table: self.table(), from: self.index() },
            10 => Change::Copy(self.table()),
            11 => Change::Save,
            12 => Change::Swap,
            13 => Change::Choose(self.cond(), self.table(), self.table()),
            14..17 => Change::Then(self.change(depth - 1), self.change(depth - 1)),
            17..20 => {
                // Read the copy at the index where the original was just written.
                let index = self.index();
                Change::ReadOld(leak(Change::Then(leak(Change::Add(index)), self.change(depth - 1))), index)
            }
            20..23 => {
                let otherwise = if self.dice.chance(50) { self.change(0) } else { &Change::Nothing };
                Change::If(self.cond(), self.change(depth - 1), otherwise)
            }
            _ => {
                let is_whole = self.counter.is_none() && self.dice.chance(30);
                let count =
                    if is_whole { lit(self.len) } else { self.dice.pick(&[lit(2), lit(3), D % 5, ACC % 4]) };
                let counter = [I, J][depth - 1];
                let outer = self.counter.replace((counter, is_whole));
                let (first, rest) = (self.change(if is_whole { 0 } else { depth - 1 }), self.change(0));
                let leave = self.dice.chance(25).then(|| self.cond());
                self.counter = outer;
                Change::For { counter, count, first, leave, rest }
            }
        })
    }
}

/// Builds an array from a launch's `xs`, which fill the `Uniform`, or its `ys`, which fill the by-value
/// argument. Missing elements are zero.
fn array<T: Bits, const LEN: usize>(bits: &[u128]) -> [T; LEN] {
    std::array::from_fn(|i| T::from_bits(bits.get(i).copied().unwrap_or(0)))
}

fn load<T: Bits, const LEN: usize>(
    cuda: &Cuda,
    program: &Arc<Lowered>,
    image: Option<&Compiled>,
) -> Result<Launcher> {
    type Signature<Array> = fn(Uniform<Array>, Array, [usize; ARGS]) -> Push<u32>;
    // SAFETY: a case loads only the programs that it lowered itself.
    let kernel = unsafe { launch::kernel::<Signature<[T; LEN]>>(cuda, program, image) }?;
    Ok(Box::new(move |launch, placement, _| {
        let (cuda, args) = (kernel.cuda(), launch.args.map(|arg| arg as usize));
        let uniform = cuda.uniform(array::<T, LEN>(&launch.xs))?;
        let mut out = Guarded::<u32>::blank(cuda, args[0], placement.offsets[3])?;
        kernel
            .with_blocks(placement.blocks)
            .launch((&uniform, array::<T, LEN>(&launch.ys), args), out.slice_mut()?)?;
        cuda.sync()?;
        Ok(Output { out: out.contents()?, cells: Vec::new() })
    }))
}

fn typed<T, const LEN: usize>(dice: &mut Dice) -> Case
where
    T: Int + Stage<Exp = Exp<T>> + model::prelude::Int,
{
    let mut generator = Generator { dice, len: LEN as u64, counter: None };
    let depth = if LEN > 40 { 1 } else { 2 };
    let changes = Change::Then(generator.change(depth), generator.change(1));
    let last = [
        Change::Read(Table::A, generator.index()),
        Change::ReadAll(Table::A),
        Change::ReadAll(generator.table()),
    ];
    let changes = Change::Then(leak(changes), leak(dice.pick(&last)));
    let (threads, by_warps) = (dice.threads(), dice.chance(12));
    let program =
        leak(Tables { changes, by_warps, constant: array::<T, LEN>(&bits::random::<T>(dice, LEN)) });
    let kernel = move |uniform: <Uniform<[T; LEN]> as Stage>::Exp, argument, args| {
        on_device::top::<T, LEN>(program, uniform.get(), argument, args)
    };
    let reference = move |launch: &Launch| {
        let out =
            on_host::top(program, array(&launch.xs), array(&launch.ys), launch.args.map(|arg| arg as usize));
        Output { out: to_bits(&out), cells: Vec::new() }
    };
    let case = Case {
        program,
        signature: format!("(xs: Uniform<{0}>, ys: {0}, args: [usize; 6])", type_name::<[T; LEN]>()),
        threads,
        lower: lowering(kernel, threads),
        load: load::<T, LEN>,
        reference: Box::new(reference),
        rounds_differently: false,
        trials: Vec::new(),
    };
    case.with_launches(dice, |_, dice| {
        let is_full = LEN < 20 && dice.chance(20);
        let n = if by_warps {
            3
        } else if is_full {
            4 * threads as u64 + 1
        } else {
            dice.pick(&[5, 20, 32])
        };
        let args = [n, LEN as u64, LEN as u64 - 1, dice.within(0..5), 0, 0];
        Launch {
            args,
            xs: bits::random::<T>(dice, LEN),
            ys: bits::random::<T>(dice, LEN),
            ..Launch::default()
        }
    })
}

pub fn case(dice: &mut Dice) -> Case {
    let kinds = [
        typed::<u32, 6>,
        typed::<u32, 6>,
        typed::<i64, 17>,
        typed::<i64, 17>,
        typed::<u8, 33>,
        typed::<i16, 65>,
    ];
    dice.pick(&kinds)(dice)
}
