//! Checks on random loop nests that the barriers which the compiler inserts leave no race in a block or a
//! warp.

use pitchstone::prelude::*;
use rand::prelude::*;

use crate::on_ir;

/// A random program over three shared arrays. `run` interprets it during capture.
#[derive(Clone, Copy, Debug)]
enum Code {
    Nothing,
    /// Adds element `i ^ flip` of the next array to each element `i` of the array `to`.
    Mix {
        to: usize,
        flip: usize,
    },
    Then(&'static Code, &'static Code),
    If(&'static Code, &'static Code),
    /// A loop of two iterations. `Repeat` has a run-time count instead, which may be zero.
    Twice(&'static Code),
    Repeat(&'static Code),
    Break(&'static Code, &'static Code),
    Continue(&'static Code, &'static Code),
    /// Two nested loops, in which the inner one may `break` or `continue` the outer.
    Outer(&'static Code, &'static Code),
}

fn random(rng: &mut StdRng, depth: u32) -> &'static Code {
    let keep = |code| &*Box::leak(Box::new(code));
    if depth == 0 {
        let (to, flip) = (rng.random_range(0..4), *[0, 1, 32, 32].choose(rng).unwrap());
        return keep(if to == 3 { Code::Nothing } else { Code::Mix { to, flip } });
    }
    // Every control-flow construct has accesses before and after it, and often several inside.
    let [before, after] = [0, 0].map(|depth| random(rng, depth));
    let [first, second] = [depth - 1, 0].map(|depth| random(rng, depth));
    let both = keep(Code::Then(first, second));
    let steered = [
        Code::If(first, second),
        Code::Twice(both),
        Code::Repeat(both),
        Code::Repeat(keep(Code::Twice(both))),
        Code::Break(second, first),
        Code::Continue(second, first),
        Code::Outer(first, second),
    ];
    keep(Code::Then(before, keep(Code::Then(keep(*steered.choose(rng).unwrap()), after))))
}

/// Advances a linear congruential generator, and returns two random bits.
#[kernel]
fn draw(dice: &mut u32) -> u32 {
    *dice = *dice * 1664525 + 1013904223;
    *dice >> 30
}

#[kernel]
fn run(#[comptime] code: &'static Code, a: Mutable<u32>, b: Mutable<u32>, c: Mutable<u32>, dice: &mut u32) {
    match *code {
        Code::Nothing => {}
        Code::Mix { to: 0, flip } => a.update(|i, x| x + b[i ^ flip]),
        Code::Mix { to: 1, flip } => b.update(|i, x| x + c[i ^ flip]),
        Code::Mix { flip, .. } => c.update(|i, x| x + a[i ^ flip]),
        Code::Then(first, second) => {
            run(first, a, b, c, dice);
            run(second, a, b, c, dice);
        }
        Code::If(first, second) => {
            if draw(dice) < 2 {
                run(first, a, b, c, dice)
            } else {
                run(second, a, b, c, dice)
            }
        }
        Code::Twice(body) => {
            for _ in 0..2 {
                run(body, a, b, c, dice);
            }
        }
        Code::Repeat(body) => {
            for _ in 0..draw(dice) {
                run(body, a, b, c, dice);
            }
        }
        Code::Break(first, second) => loop {
            run(first, a, b, c, dice);
            if draw(dice) < 2 {
                break;
            }
            run(second, a, b, c, dice);
        },
        Code::Continue(first, second) => {
            for _ in 0..2 {
                run(first, a, b, c, dice);
                if draw(dice) < 2 {
                    continue;
                }
                run(second, a, b, c, dice);
            }
        }
        Code::Outer(first, second) => {
            'outer: for _ in 0..2 {
                for _ in 0..2 {
                    match draw(dice) {
                        0 => break 'outer,
                        1 => continue 'outer,
                        _ => run(first, a, b, c, dice),
                    }
                }
                run(second, a, b, c, dice);
            }
        }
    }
}

#[kernel]
fn item(#[comptime] code: &'static Code, mut dice: u32) -> Pull<u32> {
    let fresh = |start: u32| Pull::from_fn(64, |i| start + i as u32).compute_mut();
    let (a, b, c) = (fresh(dice), fresh(1), fresh(2));
    run(code, a, b, c, &mut dice);
    Pull::from_fn(64, |i| a[i] ^ b[i] ^ c[i])
}

/// Tries 100 programs, or 1,500 with `PITCHSTONE_TEST_LONG=1`.
#[test]
fn random_loops_have_no_race_and_give_what_one_thread_gives() {
    let (cuda, mut rng) = (on_ir().build().unwrap(), StdRng::seed_from_u64(0));
    let seeds = cuda.copy_in(&(0..24).map(|_| rng.random()).collect::<Vec<u32>>()).unwrap();
    for number in 0..if std::env::var_os("PITCHSTONE_TEST_LONG").is_some() { 1500 } else { 100 } {
        let code = random(&mut rng, 1 + number % 3 / 2);
        let [by_threads, by_warps, by_blocks] = [0, 1, 2].map(|level| {
            let kernel = kernel_fn!(|seeds: Pull<u32>| match level {
                0 => seeds.per_thread(|seed| item(code, seed)),
                1 => seeds.per_warp(|seed| item(code, seed)),
                _ => seeds.per_block(|seed| item(code, seed)),
            });
            let result =
                cuda.capture(64, kernel).and_then(|it| it.with_blocks(1).call((&seeds,))?.copy_out());
            result.unwrap_or_else(|error| panic!("{code:?}\n{error}"))
        });
        assert!(by_warps == by_threads && by_blocks == by_threads, "{code:?}");
    }
}
