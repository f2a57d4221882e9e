//! Closures that change what they capture.

use super::*;

same!(a_named_closure_changes_its_captures:
    pub fn f(x: i32) -> (i32, [i32; 4], u32, u32) {
        let (mut len, mut stack, mut seed) = (0, [0; 4], x as u32);
        let mut push = |v: i32| {
            if len == 4 {
                return false;
            }
            stack[len] = v;
            len += 1;
            true
        };
        for i in 0..x {
            if i % 3 == 0 && !push(i) {
                break;
            }
        }
        (0..2).for_each(|i| _ = push(-i));
        let mut random = move || {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            seed >> 20
        };
        let mut drawn = random() ^ random();
        while drawn % 3 != 0 {
            drawn += random();
        }
        let mut total = 1;
        let mut add = |v: i32| {
            total += v;
            total
        };
        let first = add(x);
        let second = add(first) + add(2);
        (total * 100 + second + len as i32, stack, drawn, seed)
    }
);

same!(a_closure_in_a_chain_changes_its_captures:
    pub fn f(x: i32) -> [i32; 6] {
        let (mut sum, mut calls, mut running) = (0, 0, 0);
        [x, 2, 3].iter().for_each(|v| sum += v);
        let kept = (0..x)
            .map(|i| {
                calls += 1;
                i
            })
            .skip(2)
            .step_by(3)
            .take_while(|&i| i < 20)
            .count()
            .max(calls as usize / 2);
        let mut hash = 0;
        for v in (0..x).inspect(|i| running += i).filter(|i| i % 4 == 1) {
            hash = hash * 3 + v;
            if v > 20 {
                return [running; 6];
            }
        }
        let found = Some(x).filter(|&v| v > 3).map(|v| {
            sum *= v;
            sum
        });
        [sum, calls, kept as i32, running, hash, found.unwrap_or(-1)]
    }
);

same!(closures_change_what_a_reference_points_to {
    #[derive(Clone, Copy, Element)]
    pub struct Random {
        pub state: u32,
        pub draws: u32,
    }
}:
    impl Random {
        fn next(&mut self) -> u32 {
            self.state = self.state.wrapping_mul(747_796_405).wrapping_add(1);
            self.state >> 24
        }
        fn sum_of(&mut self, count: u32) -> u32 {
            (0..count).map(|_| self.next()).sum()
        }
    }
    fn three(random: &mut Random) -> [u32; 3] {
        std::array::from_fn(|_| random.next())
    }
    fn times(count: i32, mut f: impl FnMut(i32)) {
        for i in 0..count {
            if i % 2 == 0 {
                f(i);
            }
        }
    }
    fn twice(f: &mut impl FnMut(i32)) {
        f(1);
        times(3, &mut *f);
    }
    fn counted(count: &mut u32, f: impl FnOnce() -> u32) -> u32 {
        *count += 1;
        f()
    }
    pub fn f(x: i32) -> ([u32; 3], [u32; 4], i32) {
        let (mut random, mut total) = (Random { state: x as u32, draws: 0 }, 0);
        let sum = random.sum_of(x.unsigned_abs());
        times(x, |i| total += i + random.next() as i32);
        let mut double = |i| total = 2 * total + i;
        twice(&mut double);
        times(x % 5, double);
        let mut draws = random.draws;
let state = counted(&mut draws, || {
            random.state ^= 5;
            random.state
        });
        (three(&mut random), [sum, state, random.state, draws], total)
    }
);

#[test]
fn a_change_that_would_not_happen_once_and_in_order_is_refused() {
    #[kernel]
    fn in_parallel(xs: Pull<i32>) -> Push<i32> {
        xs.chunks(64).per_block(|chunk| {
            let mut total = 0;
            chunk.for_each(|x| total += x);
            total
        })
    }
    #[kernel]
    fn in_a_view(xs: Pull<i32>) -> Push<i32> {
        xs.chunks(4).per_thread(|chunk| {
            let mut count = 0;
            chunk
                .map(|x| {
                    count += 1;
                    x * count
                })
                .sum()
        })
    }
    #[kernel]
    fn after_its_statement(xs: Pull<i32>) -> Push<i32> {
        xs.chunks(4).per_thread(|chunk| {
            let mut count = 0;
            let items = chunk.iter().inspect(|_| count += 1);
            items.sum::<i32>() + count
        })
    }
    for outcome in [in_parallel, in_a_view, after_its_statement].map(|kernel| Capture::new(kernel).source()) {
        let error = outcome.expect_err("it changes a captured variable").to_string();
        assert!(
            error.contains("changes a variable from outside its closure") && error.contains("closures.rs"),
            "{error}"
        );
    }
}
