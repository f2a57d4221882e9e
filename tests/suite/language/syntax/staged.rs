//! The syntax that only kernels have: `#[comptime]`, `comptime!`, `#[unroll]` and `kernel_fn!`.

use pitchstone::prelude::*;

use super::check;

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Negate,
    Add(i32),
    Clamp { low: i32, high: i32 },
}

const STEPS: [Step; 3] = [Step::Add(-4), Step::Negate, Step::Clamp { low: -9, high: 20 }];

#[kernel]
fn apply(x: i32, #[comptime] step: Step) -> i32 {
    match step {
        Step::Negate => -x,
        Step::Add(0) => unreachable!("this is never recorded"),
        Step::Add(n) => x + n,
        Step::Clamp { low, high } => x.clamp(low, high),
    }
}

#[test]
fn a_comptime_parameter_is_any_host_value() {
    #[kernel]
    fn run(mut x: i32, #[comptime] steps: &[Step], #[comptime] bonus: Option<i32>) -> i32 {
        #[unroll]
        for i in 0..steps.len() {
            x = apply(x, comptime!(steps[i]));
        }
        if let Some(bonus) = bonus
            && x > 0
        {
            x += bonus;
        }
        let Some(again) = bonus else { return x };
        if comptime!(steps[0]) == Step::Negate { 0 } else { apply(x, Step::Add(again)) }
    }

    let (steps, bonus) = (STEPS.to_vec(), 100);
    let expected = |x: i32| (4 - x).clamp(-9, 20) + if x < 4 { 200 } else { 100 };
    check(expected, kernel_fn!(|x: i32| run(x, comptime!(&steps[..]), comptime!(Some(bonus)))));
}

#[test]
fn comptime_sees_the_variables_that_are_known() {
    fn binomial(n: u32, k: u32) -> i32 {
        if k == 0 || k == n { 1 } else { binomial(n - 1, k - 1) + binomial(n - 1, k) }
    }

    #[kernel]
    fn expanded(x: i32, #[comptime] n: u32) -> i32 {
        // A `const fn` inside a kernel stays on the host.
        const fn successor(n: u32) -> u32 {
            n + 1
        }

        let mut sum = 0;
        #[unroll]
        for k in 0..comptime!(successor(n)) {
            sum += comptime!(binomial(n, k)) * x.pow(k);
        }
        sum
    }

    check(|x| (x + 1).pow(5), kernel_fn!(|x: i32| expanded(x, 2 + 3)));
}

#[test]
fn a_closure_takes_the_variables_of_the_host_as_constants() {
    struct Settings {
        weights: Vec<i32>,
        name: String,
        flip: bool,
    }

    impl Settings {
        fn weights(&self) -> &[i32] {
            &self.weights
        }
    }

    let settings = Settings { weights: vec![3, 1, 4], name: "four".to_owned(), flip: true };
    let device = kernel_fn!(|x: i32| {
        let weights = settings.weights();
        let weight = weights[x.rem_euclid(3) as usize] + settings.name.len() as i32;
        if settings.flip && comptime!(settings.name == "four") { -weight } else { weight }
    });
    check(|x| -[7, 5, 8][x.rem_euclid(3) as usize], device);
}

#[test]
fn generic_numbers_have_literals_and_constants() {
    #[kernel]
    fn blend<T: Float>(a: T, b: T) -> T {
        (a + b) * 0.5 as T + T::ONE
    }

    #[kernel]
    fn top_bit<T>(x: T) -> T
    where
        T: Int,
    {
        x >> (T::BITS - 1) & 1 as T
    }

    check(
        |x| (f64::from(x) / 2.0 + 2.0, i8::from(x < 0)),
        kernel_fn!(|x: i32| (blend(x as f64, 2.0), top_bit(x as i8))),
    );
}

#[test]
fn a_variable_that_a_loop_only_reads_stays_known() {
    #[kernel]
    fn stepped(x: i32) -> i32 {
        let (mut step, mut sum) = (2u32, 0);
        step += 1;
        for _ in 0..x {
            sum += comptime!(10i32.pow(step));
        }
        sum
    }

    check(|x| 1000 * x.max(0), stepped);
}

#[test]
fn a_macro_may_write_a_kernel() {
    macro_rules! accumulate {
        ($name:ident, $T:ty, $total:ident, $step:expr) => {
            #[kernel]
            fn $name(n: $T) -> $T {
                let mut $total = 1 as $T;
                // The caller's variable may have this name too.
                let mut total = 0;
                while total < n {
                    $total += 2 * $step;
                    total += 1;
                }
                $total
            }
        };
    }

    accumulate!(grown, i32, total, total % 3 + 1);
    check(|n| (0..n).fold(1, |total, _| total + 2 * (total % 3 + 1)), grown);
}
