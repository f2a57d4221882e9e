//! Fuzzes vectorisation: element-wise kernels and in-place updates on elements of 1 to 16 bytes, with
//! shifted, strided and row-wise reads.
//!
//! These kernels get vector loads and stores, and packed `f16` arithmetic. Every family runs on misaligned
//! slices, but only this one gives each operand its own element type and access pattern.

mod kernel;

use pitchstone::prelude::{bf16, f16};

use crate::bits;
use crate::case::{Case, Launch};
use crate::dice::{Dice, leak};
use crate::fit::{Fit, fit};
use crate::program::*;
use kernel::{Elementwise, Formula, Layout, Read, Sample, Sink, on_device, on_host};

fn formula(dice: &mut Dice, depth: usize) -> &'static Formula {
    use Formula::*;
    let constant = Const(dice.pick(&[0, 1, 2, 3, 100]));
    if depth == 0 {
        return leak(dice.pick(&[X, X, Y, Y, Old, Old, Index, Arg, constant]));
    }
    let other = dice.below(depth);
    let (a, b) = (formula(dice, depth - 1), formula(dice, other));
    leak(dice.pick(&[Add(a, b), Add(b, a), Sub(a, b), Sub(b, a), Mul(a, b), Mul(a, b), Less(a, b)]))
}

fn shift(dice: &mut Dice) -> Expr {
    let known = lit(dice.pick(&[1, 2, 3, 4, 8, 16]));
    dice.pick(&[known, C])
}

/// Returns an index expression that is different for each `i`. Rows are `k` elements wide.
fn distinct(dice: &mut Dice) -> Expr {
    let (shift, row, col) = (shift(dice), I / K, I % K);
    let pitched = row * (K + shift) + col;
    dice.pick(&[I, I, I + shift, I + shift, N - 1 - I, I * 2 + 1, I ^ 1, pitched, row * K + (K - 1 - col)])
}

fn read(dice: &mut Dice) -> Read {
    match dice.below(16) {
        0..5 => Read::Whole,
        5..8 => Read::Skip(shift(dice)),
        8 => Read::Rev(shift(dice)),
        9 => Read::StepBy(dice.pick(&[lit(2), lit(3), C])),
        10..14 => Read::At(distinct(dice)),
        _ => {
            Read::At(dice.pick(&[I / K, I % K, I % K, I / 2, C, (I + 1).min(N - 1), I % K * (N / K) + I / K]))
        }
    }
}

fn layout(dice: &mut Dice, threads: usize) -> Layout {
    let known = lit(dice.pick(&[64, 100, 128, 257]));
    let (width, few) = (dice.pick(&[K, K, known]), lit(dice.pick(&[2, 3, 4, 8, 16])));
    match dice.below(14) {
        0..6 => Layout::Flat,
        6 => Layout::Reversed,
        7 => Layout::Chained(dice.pick(&[C, K, known])),
        8 => Layout::ChunksPerThread(dice.pick(&[few, few, K])),
        9 => Layout::ChunksPerWarp(width),
        10 | 11 => Layout::ChunksPerBlock(width),
        _ => Layout::Tiles(threads * dice.pick(&[1, 2, 4, 8])),
    }
}

/// A function that generates the bits of a given number of random elements.
type Random = fn(&mut Dice, usize) -> Vec<u128>;

/// Picks the element types. Returns the case, the generators for `xs`, `ys` and `cells`, and the size in
/// bytes of an element of `xs`.
fn typed(dice: &mut Dice, program: &'static Elementwise, threads: usize) -> (Case, [Random; 3], usize) {
    macro_rules! of {
        ($kernel:ident $(<$($generic:tt),*>)?: $X:ty, $Y:ty, $Z:ty) => {{
            let on_device = on_device::$kernel $(::<$($generic),*>)?;
            let on_host = on_host::$kernel $(::<$($generic),*>)?;
            let random: [Random; 3] = [bits::random::<$X>, bits::random::<$Y>, bits::random::<$Z>];
            (Case::new(program, threads, on_device, on_host), random, size_of::<$X>())
        }};
        ($X:ident, $Y:ident, $Z:ident) => {
            of!(numbers<$X, $Y, $Z>: $X, $Y, $Z)
        };
    }
    match dice.below(21) {
        0 | 1 => of!(u8, u8, u8),
        2 => of!(i16, i8, i16),
        3 | 4 => of!(f32, f32, f32),
        5 => of!(u64, u16, u64),
        6 => of!(u32, f64, i8),
        7 => of!(i8, u32, f64),
        8..13 => of!(f16, f16, f16),
        13 => of!(f32, u8, f16),
        14 => of!(bf16, bf16, bf16),
        15 | 16 => of!(arrays<u8, 3>: [u8; 3], u8, [u8; 3]),
        17 => of!(arrays<f16, 2>: [f16; 2], f16, [f16; 2]),
        18 => of!(arrays<f32, 3>: [f32; 3], f32, [f32; 3]),
        19 => of!(arrays<u64, 2>: [u64; 2], u64, [u64; 2]),
        _ => of!(structs: Sample, [u8; 3], Sample),
    }
}

pub fn case(dice: &mut Dice) -> Case {
    let (threads, depth) = (dice.pick(&[32, 32, 32, 64]), 1 + dice.below(2));
    let period = dice.pick(&[None, None, None, Some(lit(3)), Some(K)]);
    let sink = match dice.below(10) {
        0..5 => Sink::Output(layout(dice, threads)),
        5 => Sink::WriteTo(layout(dice, threads)),
        6..8 => Sink::Update,
        _ => Sink::Assign { index: distinct(dice), period },
    };
    let formula = Formula::Add(formula(dice, depth), dice.pick(&[&Formula::X, &Formula::Y, &Formula::Old]));
    let offset = dice.chance(25).then_some(D);
    let xs = offset.map_or(read(dice), |d| {
        dice.pick(&[Read::Skip(d), Read::Rev(d), Read::At(I + d), Read::At(I / K + d)])
    });
    let program = leak(Elementwise { xs, ys: read(dice), formula, sink });
    let (case, random, x_bytes) = typed(dice, program, threads);

    let fit_of = |is_whole| if is_whole { Fit::Keep } else { Fit::End };
    let whole = |read| matches!(read, Read::Whole);
    let fits = [whole(program.xs), whole(program.ys), !matches!(sink, Sink::Assign { .. })].map(fit_of);
    case.with_launches(dice, |case, dice| {
        let k = dice.pick(&[1, 3, 4, 8, 16, 17, 30, 32, 48, 100, 128, 131]);
        let any =
            if dice.chance(25) { 16 * threads as u64 + dice.within(0..20) } else { dice.count(threads) };
        let n = match sink {
            Sink::Output(Layout::Tiles(tile)) | Sink::WriteTo(Layout::Tiles(tile)) => {
                tile as u64 * dice.within(1..4)
            }
            _ => dice.pick(&[any, any.next_multiple_of(k)]),
        };
        let args = [n, k, dice.pick(&[0, 1, 2, 3, 4, 8, 16]), dice.within(0..9), dice.word(), 0];
        let [xs, ys, cells] = [0, 1, 2].map(|which| match fits[which] {
            Fit::Keep if which < 2 || !matches!(sink, Sink::Output(_)) => random[which](dice, n as usize),
            _ => Vec::new(),
        });
        fit(case, Launch { args, xs, ys, cells, ..Launch::default() }, fits, dice, |which, dice| {
            random[which](dice, 1)[0]
        })
    })
    .with_huge_input(dice, x_bytes, offset)
}
