//! Small programs of the kinds that have broken other kernel languages. Operands come from vectors as well as
//! from literals, because constants and run-time values take different paths through the compiler.

use std::f64::consts::PI;

use pitchstone::prelude::*;

use super::{agree, assert_panics, cuda, mapped, run};

#[kernel]
fn next(i: &mut usize) -> usize {
    *i += 1;
    *i
}

#[kernel]
fn incremented(mut i: u32) -> u32 {
    i += 1;
    i
}

/// Evaluates the body twice, with `one` as the literal 1 and as a 1 read from a vector. Asserts that the
/// results are equal, and returns the result.
macro_rules! twice {
    (|$one:ident: $T:ident| -> $R:ty $body:block) => {{
        let f = kernel_fn!(|$one: $T| -> $R $body);
        let [(folded, at_run_time)] = mapped::<$T, ($R, $R)>(kernel_fn!(|one: $T| (f(1 as $T), f(one))), &[1 as $T]).unwrap()[..] else {
            panic!("one input has one result")
        };
        assert_eq!(format!("{folded:?}"), format!("{at_run_time:?}"));
        at_run_time
    }};
}

#[test]
fn conditions_short_circuit() {
    assert!(!twice!(|one: u32| -> bool {
        let d = one - 1;
        d != 0 && 10 / d > 1
    }));
    let cuda = cuda();
    let count = kernel_fn!(
        |calls: Mutable<u32>, xs: Pull<u32>| xs.per_thread(|x| x > 0 || calls.atomic_add(0, 1) < 9)
    );
    let (mut calls, xs) = (cuda.vector::<u32>(1).unwrap(), cuda.copy_in(&[5, 0, 7]).unwrap());
    let all = cuda.capture(32, count).unwrap().call((&mut calls, &xs)).unwrap();
    assert_eq!((all.copy_out().unwrap(), calls.copy_out().unwrap()), (vec![true; 3], vec![1]));
}

#[test]
fn statements_mean_what_they_do_in_rust() {
    let got = twice!(|one: u32| -> ([u32; 3], u32, [u32; 2], [u32; 3], [u32; 4]) {
        let arms = [one - 1, 2 * one, 9 * one].map(|k| match k {
            0 => 5,
            1..=3 => 6,
            _ => 7,
        });
        let (mut s, mut n) = (256 * one / 2, 0);
        while s > 0 {
            s /= 2;
            n += 1;
        }
        let mut x = one;
        let y = x;
        x += incremented(x);
        let (mut a, mut b) = (0, one);
        for _ in 0..10 {
            (a, b) = (b, a + b);
        }
        let m = Mutable::filled(2, 4 * one);
        let old = m[one as usize];
        m[one as usize] = 0;
        let (mut v, mut i) = ([0; 4], one as usize);
        v[next(&mut i)] += 1;
        v[0] = i as u32;
        (arms, n, [x, y], [a, b, old + m[1]], v)
    });
    assert_eq!(got, ([5, 6, 7], 8, [3, 1], [55, 89, 4], [2, 0, 1, 0]));
}

#[test]
fn return_ends_only_its_own_call() {
    #[kernel]
    fn capped(x: u32) -> u32 {
        if x % 3 == 0 {
            return 0;
        }
        x
    }
    let (cuda, xs): (_, Vec<u32>) = (cuda(), (0..1000).collect());
    let kernel = cuda.capture(32, kernel_fn!(|xs: Pull<u32>| xs.map(|x| capped(x) + 1).push())).unwrap();
    let got = kernel.with_blocks(1).call((&cuda.copy_in(&xs).unwrap(),)).unwrap().copy_out().unwrap();
    assert_eq!(got, xs.iter().map(|&x| if x % 3 == 0 { 1 } else { x + 1 }).collect::<Vec<_>>());
}

#[test]
fn integers_wrap_and_casts_saturate() {
    let got = twice!(|one: i32| -> ([i32; 4], u32, (u8, u16, i8), (u32, bool), i8, (u8, u32, f32)) {
        let signed = [(-8 * one) >> 1, (-7 * one) % 3, i32::MAX + one, (i32::MIN * one).abs()];
        let narrow = (!(one as u8 - 1), 65535 * one as u16 * 65535, -128 - one as i8);
        let casts = ((300.0 * one as f32) as u8, (-one as f32) as u32, (u64::MAX * one as u64) as f32);
        (
            signed,
            (one as u32) << 33,
            narrow,
            u32::MAX.overflowing_add(one as u32),
            i8::MIN.saturating_sub(one as i8),
            casts,
        )
    });
    assert_eq!(
        got,
        ([-4, -1, i32::MIN, i32::MIN], 2, (255, 1, 127), (0, true), -128, (255, 0, 2f32.powi(64)))
    );
}

#[test]
fn division_panics_only_where_it_runs() {
    let line = line!() + 2;
    let divide = kernel_fn!(|(which, a, b): (u8, i32, i32)| match which {
        0 => a / b,
        1 => a % b,
        2 => i32::MIN / -1,
        3 => 1 / 0,
        _ => a,
    });
    let cuda = cuda();
    let kernel = cuda.capture(32, kernel_fn!(|xs: Pull<(u8, i32, i32)>| xs.map(divide).push())).unwrap();
    for (which, b, words) in
        [(0, -1, "overflow"), (0, 0, "by zero"), (1, -1, "overflow"), (2, 1, "overflow"), (3, 1, "by zero")]
    {
        assert_panics(run(&kernel, &cuda, &[(which, i32::MIN, b)]), words);
        assert_panics(
            run(&kernel, &cuda, &[(which, i32::MIN, b)]),
            &format!("cases.rs:{}:", line + u32::from(which)),
        );
    }
    assert_eq!(run(&kernel, &cuda, &[(4, 7, 0), (0, 7, -1), (1, 7, -1)]).unwrap(), [7, -7, 0]);
}

#[test]
#[allow(clippy::eq_op)]
fn nan_and_zero_are_not_simplified_away() {
    let (unequal, product, abs, max, ints) = twice!(|one: f32| -> (bool, f32, f32, f32, [u64; 4]) {
        let nan = f32::NAN * one;
        (
            nan != nan,
            nan * 0.0,
            (-0.0 * one).abs(),
            nan.max(1.0),
            [nan as u64, nan as i8 as u64, nan as f64 as i32 as u64, nan as f64 as i64 as u64],
        )
    });
    assert_eq!((unequal, product.is_nan(), abs.to_bits(), max, ints), (true, true, 0, 1.0, [0; 4]));
}

#[test]
fn literals_keep_their_bits() {
    let constants = kernel_fn!(|_: u8| (
        [PI, 5e-324, -0.0, f64::INFINITY],
        [f32::MIN, 1e-45, -0.0, f32::NEG_INFINITY],
        i64::MIN,
        -2147483648i32
    ));
    let (wide, narrow, least, least_int) =
        mapped::<u8, ([f64; 4], [f32; 4], i64, i32)>(constants, &[0]).unwrap()[0];
    assert_eq!(wide.map(f64::to_bits), [PI, 5e-324, -0.0, f64::INFINITY].map(f64::to_bits));
    assert_eq!(narrow.map(f32::to_bits), [f32::MIN, 1e-45, -0.0, f32::NEG_INFINITY].map(f32::to_bits));
    assert_eq!((least, least_int), (i64::MIN, i32::MIN));
}

#[test]
#[allow(non_snake_case)]
fn any_rust_name_will_do() {
    #[kernel]
    fn kernel(threadIdx: Pull<u32>, min: u32, fault: u32) -> Push<u32> {
        let (r#type, größe, __shared__, EOF) = (min * 3, min.min(fault), fault + 1, min ^ 5);
        threadIdx
            .map(|float| (float + r#type).min(größe * größe) + __shared__ * __shared__ + EOF * EOF + r#type)
            .push()
    }
    let cuda = cuda();
    for name in ["kernel", "threadIdx", "min", "r#type", "größe"] {
        assert!(Capture::new(kernel).name(name).source().unwrap().is_ascii());
    }
    let kernel = Capture::new(kernel).name("min").load(&cuda).unwrap();
    assert_eq!(
        kernel.call((&cuda.copy_in(&[1]).unwrap(), 4, 5)).unwrap().copy_out().unwrap(),
        [13 + 36 + 1 + 12]
    );
}

#[test]
fn a_guard_survives_folding() {
    #[kernel]
    fn guarded(xs: Pull<u32>, a: bool, i: usize) -> u32 {
        if a { if i < xs.len() { xs[i] } else { 0 } } else { 0 }
    }
    let cuda = cuda();
    let kernel = cuda
        .capture(32, kernel_fn!(|xs: Pull<u32>| xs.map(|i| guarded(xs, true, i as usize)).push()))
        .unwrap();
    assert_eq!(run(&kernel, &cuda, &[2, 900, 1]).unwrap(), [1, 0, 900]);
}

#[test]
fn chained_blocks_end_under_every_schedule() {
    #[kernel]
    fn chain(sums: Mutable<u32>, xs: Pull<u32>) {
        let (ticket, ready) = (Mutable::filled(1, 0u32), Mutable::filled(xs.len(), 0u32));
        xs.for_each_block(|_| {
            let t = ticket.atomic_add(0, 1) as usize;
            while t > 0 && ready.atomic_load(t - 1, Acquire) == 0 {}
            sums[t] = xs[t] + if t > 0 { sums[t - 1] } else { 0 };
            // A zero makes this block panic, and then it never signals that it is ready.
            ready.atomic_store(t, xs[t] / xs[t], Release);
        });
    }
    let seeds = (0..4).map(|seed| {
        Cuda::builder().simulator().setting("PITCHSTONE_SCHEDULE", seed.to_string()).build().unwrap()
    });
    for cuda in seeds.chain([cuda()]) {
        let (chain, mut sums) = (cuda.capture(64, chain).unwrap(), cuda.vector::<u32>(6).unwrap());
        exec!(chain <:> sums <> cuda.copy_in(&[1, 2, 3, 4, 5, 6]).unwrap()).unwrap();
        assert_eq!(sums.copy_out().unwrap(), [1, 3, 6, 10, 15, 21]);
        exec!(chain <:> sums <> cuda.copy_in(&[0, 2, 3, 4, 5, 6]).unwrap()).unwrap();
        assert_panics(cuda.sync(), "divide by zero");
    }
}

#[test]
fn argmax_over_odd_tuples_finds_the_first_of_a_tie() {
    #[kernel]
    fn argmax(xs: Pull<i16>) -> Push<(i16, u64)> {
        let pairs = xs.enumerate().map(|(i, x)| (x, i as u64));
        pairs.grid_reduce_unordered((i16::MIN, u64::MAX), |a, b| if (b.0, a.1) > (a.0, b.1) { b } else { a })
    }
    let cuda = cuda();
    let (argmax, mut xs) = (cuda.capture(64, argmax).unwrap(), vec![i16::MIN; 9001]);
    assert_eq!(run(&argmax, &cuda, &xs).unwrap(), [(i16::MIN, 0)]);
    (xs[8000], xs[4321], xs[4322]) = (-5, -5, -5);
    assert_eq!(run(&argmax, &cuda, &xs).unwrap(), [(-5, 4321)]);
}

both! {
    pub fn jumps(x: u32) -> (u32, u32, u32) {
        let (mut sum, mut rounds) = (0, 0);
        'outer: for i in (0..x % 9).rev() {
            for j in (1..=x % 7).step_by(2) {
                if (i + j) % 5 == 0 {
                    continue 'outer;
                } else if i * j == 12 {
                    break 'outer;
                }
                sum += i * j;
            }
            rounds += 1;
        }
        let mut n = x % 100 + 1;
        let last = loop {
            n = match n % 2 {
                _ if n < 3 => break n + sum,
                0 => n / 2,
                _ => 3 * n + 1,
            };
        };
        let found = 'search: {
            for i in (-3..4i8).rev().step_by(3) {
                if (x as i8).signum() == i.signum() {
                    break 'search i as u32;
                }
            }
            7
        };
        (sum + last, rounds, found)
    }
}

#[test]
fn labels_and_ranges_agree_with_rust() {
    agree(host::jumps, device::jumps, &(0..700).collect::<Vec<u32>>());
}
