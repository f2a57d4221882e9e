//! Fuzzes floating-point reductions: sums of `f32` rows whose width is an argument.
//!
//! The kernel chooses the order of the additions, so its sums match plain Rust's only within a tolerance.
//! They must still be identical, bit for bit, at every alignment and block count, and with the optional
//! passes on or off.

use crate::case::{Case, Launch};
use crate::dice::{Dice, leak};
use crate::program::ARGS;

#[derive(Clone, Copy, Debug)]
pub enum Terms {
    Elements,
    /// The row's elements multiplied by those of `ys`.
    Products,
    /// The row without its first `c` elements.
    Skipping,
    Reversed,
}

#[derive(Clone, Copy, Debug)]
pub enum Total {
    Sum,
    Reduce,
    /// Each term divided by the sum.
    Shares,
}

#[derive(Clone, Copy, Debug)]
pub enum By {
    Blocks,
    Warps,
    /// One sum of the whole input.
    Grid,
}

#[derive(Debug)]
pub struct RowSums {
    terms: Terms,
    total: Total,
    by: By,
}

twice! {
    use [];

    #[kernel]
    fn terms(#[comptime] program: &RowSums, row: Pull<f32>, ys: Pull<f32>, skipped: usize) -> Pull<f32> {
        match comptime!(program.terms) {
            Terms::Elements => row,
            Terms::Products => row.zip(ys).map(|(x, y)| x * y),
            Terms::Skipping => row.skip(skipped),
            Terms::Reversed => row.rev(),
        }
    }

    #[kernel]
    fn total(#[comptime] program: &RowSums, terms: Pull<f32>) -> Push<f32> {
        let sum = match comptime!(program.total) {
            Total::Reduce => terms.reduce(0.0, |a, b| a + b),
            _ => terms.sum(),
        };
        match comptime!(program.total) {
            Total::Shares => terms.map(move |term| term / sum).push(),
            _ => Pull::from_fn(1, move |_| sum).push(),
        }
    }

    #[kernel]
    pub fn top(
        #[comptime] program: &'static RowSums,
        xs: Pull<f32>,
        ys: Pull<f32>,
        _cells: Mutable<f32>,
        args: [usize; ARGS],
    ) -> Push<f32> {
        let [n, k, c, _, _, _] = args;
        let (rows, sum) = (xs.reshape(n, k), move |row: Pull<f32>| total(program, terms(program, row, ys, c)));
        match comptime!(program.by) {
            By::Blocks => xs.split_up(k).per_block(sum),
            By::Warps => rows.per_warp(sum),
            By::Grid => rows.map(move |row| terms(program, row, ys, c)).flatten().grid_sum(),
        }
    }
}

pub fn case(dice: &mut Dice) -> Case {
    let terms =
        dice.pick(&[Terms::Elements, Terms::Elements, Terms::Products, Terms::Skipping, Terms::Reversed]);
    let total = dice.pick(&[Total::Sum, Total::Sum, Total::Reduce, Total::Shares]);
    let by = dice.pick(&[By::Blocks, By::Blocks, By::Blocks, By::Warps, By::Warps, By::Warps, By::Grid]);
    let threads = dice.threads();
    let case = Case::new(leak(RowSums { terms, total, by }), threads, on_device::top, on_host::top);
    Case { rounds_differently: true, ..case }.with_launches(dice, |_, dice| {
        let (n, k) = (dice.within(1..5), dice.count(threads).clamp(1, 600) | u64::from(dice.chance(60)));
        // With terms between 1 and 2, nearly every addition rounds, and a missing term exceeds the tolerance.
        let mut terms =
            |len| (0..len).map(|_| u128::from(1f32.to_bits() | dice.word() as u32 >> 9)).collect();
        let (xs, ys) = (terms(n * k), terms(k));
        Launch { args: [n, k, dice.within(0..5), 0, 0, 0], xs, ys, ..Launch::default() }
    })
}
