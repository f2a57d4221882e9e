//! Fuzzes the strength reduction of division: quotients and remainders by launch-constant divisors, used as
//! values and as indices.

use crate::case::{Case, Launch};
use crate::dice::Dice;
use crate::fit::{Fit, fit};
use crate::program::*;

fn divisor(dice: &mut Dice) -> u64 {
    match dice.below(12) {
        0 => dice.pick(&[0, 1, 1, u64::MAX]),
        1 | 2 => 1 << dice.below(8),
        3 => 1 << dice.below(64),
        4..8 => dice.pick(&[3, 5, 6, 7, 7, 10, 12, 14, 19, 21, 33, 100, 127, 641]),
        8 => dice.word() >> dice.below(64) | 1,
        9 => dice.within(2..20).wrapping_neg(),
        _ => dice.huge(),
    }
}

/// Returns a formula in `i` that a compiler may simplify, or a similar one that it must not.
fn formula(dice: &mut Dice, i: Expr) -> Expr {
    let (small, known) = (lit(dice.within(1..6)), lit(divisor(dice)));
    let (n, other) =
        dice.pick(&[(K, C), (K, C), (K, C), (K, K), (K, known), (known, K), (K + 1, K), (K * C, K)]);
    let c = dice.pick(&[small, small, D, D, lit(0) - small, n, n - 1, other]);
    let i = dice.pick(&[i, i, i, i, i + c, i + c, i * small, i * small + c, i * n + c, c - i, i * D]);
    let formulas = [
        i / n,
        i / n,
        i % n,
        i % n,
        i / n + i % n * 1000,
        (i + c) / n,
        (i + c) % n,
        i / n % n,
        i / n % other,
        i / n / other,
        i % n / other,
        i % n % other,
        i % (n * other) / n,
        i / n * n + i % n,
        i / n * n + i % n + c,
        i / n * other + i % n,
        i / n * n + i % other,
        (i + c) / n * n + i % n,
        (i / n + 1) * n + i % n,
        i / n * n + (i % n + c) % n,
        i % n * other + i / n,
        i - i / n * n,
        i - i % n,
        i * n / n,
        i * n % n,
        (i + n - 1) / n,
        n / (i + 1),
    ];
    dice.pick(&formulas)
}

pub fn case(dice: &mut Dice) -> Case {
    let ty = if dice.chance(70) {
        dice.pick(&[Ty::Usize, Ty::Usize, Ty::U32, Ty::I32])
    } else {
        dice.pick(&TYPES)
    };
    let (threads, indexes) = (dice.threads(), dice.chance(40));
    let window = Items::Window { start: Q, len: N };
    let items = dice.pick(&[Items::Indices(N), Items::Indices(N), window, window]);
    let items = if dice.chance(15) { Items::Indices2d(N / 8, lit(dice.pick(&[7, 8]))) } else { items };
    let stmt = |n| {
        let ty = if dice.chance(85) { ty } else { dice.pick(&TYPES) };
        let source = dice.pick(&[R, R, R, R, I, U]);
        let value = formula(dice, if source == I { I + R } else { source }).computed_in(ty);
        let stmt = if indexes && n == 0 { Stmt::mix_in(Array::Xs, value + P) } else { Stmt::Mix(value) };
        // A division that is skipped must not panic, even if its multiplier is computed ahead of the branch.
        let stmt = match dice.below(10) {
            0 => stmt.only_if(K.differs(0).computed_in(ty)),
            1 => stmt.only_if(R.lt(K)),
            _ => stmt,
        };
        match source {
            I => Loop::new(I, ty, D, D + C % 4, stmt).stmt(),
            U => Stmt::Let(U, R * 0x9E37_79B9_7F4A_7C15 + Q, crate::dice::leak(stmt)),
            _ => stmt,
        }
    };
    let body = (0..2).map(stmt).collect();
    Program::new(items, Level::View, body)
        .case(ty, threads)
        .with_launches(dice, |case, dice| {
            let (n, k) = (dice.count(threads).min(5 * threads as u64), divisor(dice));
            // Division by multiply-and-shift first goes wrong next to a large multiple of the divisor.
            let multiple = dice.huge() / k.max(1) * k - dice.within(0..3);
            let (c, d, q) =
                (divisor(dice), dice.number(), [dice.huge() - n / 2, dice.huge() - n, multiple, 0]);
            let launch = Launch { args: [n, k, c, d, 0, dice.pick(&q)], ..Launch::default() };
            if !indexes {
                return launch;
            }
            fit(case, launch, [Fit::BothEnds(P.number()), Fit::Keep, Fit::Keep], dice, |_, dice| {
                (dice.word() >> 32).into()
            })
        })
        .with_huge_input(dice, size_of::<u32>(), indexes.then_some(P))
}
