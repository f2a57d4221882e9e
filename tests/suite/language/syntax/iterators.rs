//! Iterators over ranges, arrays and slices.

use super::*;

same!(adapters_of_ranges:
    pub fn f(x: i32) -> [i64; 12] {
        let n = x.unsigned_abs() as usize;
        [
            (0..x).map(|i| i64::from(i * i)).sum(),
            (x..=20).filter(|i| i % 3 == 0).map(i64::from).sum::<i64>(),
            (1..=x.min(12)).map(i64::from).product(),
            (0..x).rev().step_by(3).fold(0, |hash, i| hash * 3 + i64::from(i)),
            (0..x).step_by(4).rev().skip(1).take(n / 5).fold(0, |hash, i| hash * 7 + i64::from(i)),
            (x..9).zip(3u8..).fold(0, |hash, (i, j)| hash * 3 + i64::from(i) - i64::from(j)),
            (0..x).chain(5..8).chain(x..x + 2).enumerate().map(|(at, i)| at as i64 * i64::from(i)).sum(),
            (x..).take_while(|i| i * i < 900).count() as i64,
            (0..x).filter_map(|i| 100i32.checked_div(i - 3)).map(i64::from).sum(),
            (0..x).skip_while(|&i| i < 5 || i > 9).map(i64::from).sum(),
            (0..n % 7).flat_map(|i| (0..i).map(move |j| i * 10 + j)).take(n).fold(0, |hash, i| hash * 2 + i as i64),
            (0..3).cycle().take(n).fold(0, |hash, i| hash * 2 + i),
        ]
    }
);

same!(adapters_after_a_filter_count_what_it_keeps:
    fn odd(x: i32) -> impl DoubleEndedIterator<Item = i32> {
        (x..x + 17).filter(|i| i & 1 == 1)
    }
    fn hash(items: impl Iterator<Item = i32>) -> i32 {
        items.fold(1, |hash, i| hash.wrapping_mul(31).wrapping_add(i))
    }
    pub fn f(x: i32) -> [i32; 11] {
        let n = x.unsigned_abs() as usize % 11;
        [
            hash(odd(x).enumerate().map(|(at, i)| at as i32 * i)),
            hash(odd(x).skip(n)),
            hash(odd(x).take(n)),
            hash(odd(x).step_by(n + 1)),
            hash(odd(x).rev()),
            hash(odd(x).zip(odd(3).skip(n)).map(|(a, b)| a - 2 * b)),
            hash((0..x).zip(odd(x).chain(0..3)).map(|(a, b)| a - 2 * b)),
            hash(odd(x).take_while(|&i| i < 9).chain(odd(0)).take(n)),
            hash(odd(x).chain(odd(0)).take_while(|&i| i != 3)),
            hash(odd(x).chain(odd(0)).rev()),
            hash(odd(x).scan(0, |sum, i| {
                *sum += i;
                (*sum < 60).then_some(*sum)
            })),
        ]
    }
);

same!(consumers_of_arrays:
    pub fn f(x: i32) -> ([Option<i32>; 10], [Option<usize>; 4], [bool; 5]) {
        let a = [x % 5, 3, -x, 3, x * x % 7, x];
        let keyed = a.map(|v| (v.abs() % 3, v));
        (
            [
                a.iter().min().copied(),
                a.into_iter().max(),
                keyed.iter().min_by_key(|pair| pair.0).map(|pair| pair.1),
                keyed.iter().max_by_key(|(key, _)| *key).map(|&(_, v)| v),
                a.iter().copied().filter(|&v| v > 3).min_by(|a, b| (a % 4).cmp(&(b % 4))),
                a.iter().find(|&&v| v < 0).cloned(),
                a.iter().find_map(|&v| (v > 4).then(|| v * 2)),
                a.iter().filter(|v| **v != 3).map(|v| v + 1).nth(2),
                a.iter().copied().take_while(|&v| v != 0).last(),
                a.iter().copied().skip(x.unsigned_abs() as usize).reduce(|a, b| a * 3 - b),
            ],
            [
                a.iter().position(|&v| v == 1),
                a.iter().rposition(|&v| v > 3),
                a.iter().filter(|&&v| v != 3).position(|&v| v > 2),
                a.iter().map(|&v| v as f32).enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at),
            ],
            [
                a.iter().any(|v| *v == 2),
                a.iter().all(|v| v.abs() < 20),
                a.iter().take(3).is_sorted(),
                a.iter().filter(|&&v| v == 3).eq([3, 3].iter()),
                a.iter().zip(&a).rev().len() == 6,
            ],
        )
    }
);

same!(an_iterator_goes_on_where_it_stopped:
    pub fn f(x: i32) -> ([Option<i32>; 6], i32) {
        let (a, mut range, mut odd) = ([x, 2, 9, x + 1, 4], x..=20, (x..30).filter(|i| i % 2 != 0).chain(0..2));
        let mut items = a.iter().copied().peekable();
        let taken =
            [items.find(|&v| v > 3), items.next_back(), range.nth(3), range.find(|i| i % 7 == 0), odd.nth(2), odd.next()];
        let mut hash = range.sum::<i32>();
        while let Some(v) = odd.next() {
            hash = hash.wrapping_mul(3) + v;
            if v % 5 == 0 {
                hash += odd.next().unwrap_or(7);
            }
        }
        if items.peek().is_some_and(|&v| v == 2) {
            items.next();
        }
        (taken, hash.wrapping_add(items.sum()))
    }
);

same!(jumps_leave_every_loop_of_an_iterator:
    pub fn f(x: i32) -> i32 {
        let mut hash = 0i32;
        'outer: for round in 0..3 {
            for (i, j) in (0..4).flat_map(|i| (i..4).map(move |j| (i, j))).chain([(9, 9), (x, round)]) {
                hash = hash.wrapping_mul(5) + i - j;
                match (hash ^ x) & 31 {
                    0 => break,
                    1 => continue 'outer,
                    2 => break 'outer,
                    3 => return -hash,
                    4..=9 => continue,
                    _ => hash += 1,
                }
            }
            hash ^= 77;
        }
        for i in (x..).step_by(3) {
            if i > 40 {
                break;
            }
            hash ^= i;
        }
        hash
    }
);

same!(mutable_iteration {
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    pub struct Grid {
        pub cells: [[i32; 3]; 2],
        pub scale: i32,
    }
}:
    impl Grid {
        fn scale_up(&mut self) {
            for row in self.cells.iter_mut() {
                for cell in row.iter_mut().skip(1) {
                    *cell *= self.scale;
                    self.scale += 1;
                }
            }
        }
    }
    fn bump(x: &mut i32) {
        *x += 100;
    }
    pub fn f(x: i32) -> ([i32; 5], [(i32, i32); 2], [[i32; 3]; 2]) {
        let (mut a, mut pairs) = ([x, 1, -x, 3, x % 4], [(x, 1), (2, x)]);
        for v in &mut a {
            if *v == 3 {
                bump(v);
                continue;
            }
            *v += 1;
        }
        for ((i, v), w) in a.iter_mut().enumerate().rev().zip([5, 6, 7]) {
            *v -= i as i32 * w;
        }
        a[1..4].iter_mut().filter(|v| **v < 0).for_each(|v| {
            if *v < -20 {
                return;
            }
            *v = v.abs();
        });
        for (v, (first, second)) in a.iter_mut().zip(&mut pairs) {
            (*first, *second) = (*second, *first + *v);
            assert!(*v != 1000, "{v}");
        }
        let mut grid = Grid { cells: [[x, 2, 3], [4, 5, x]], scale: x };
        grid.scale_up();
        (a, pairs, grid.cells)
    }
);

same!(the_functions_of_std_iter:
    pub fn f(x: i32) -> [usize; 3] {
        let next = |&n: &u32| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
        let mut left = x;
        [
            std::iter::successors(Some(x.unsigned_abs()), next).count(),
            std::iter::once(7).chain(std::iter::repeat(2)).take(x.unsigned_abs() as usize).sum(),
            std::iter::from_fn(|| {
                left /= 2;
                (left != 0).then_some(left)
            })
            .count(),
        ]
    }
);

#[test]
fn a_skipped_item_still_panics() {
    #[kernel]
    fn second_on(x: i32) -> i32 {
        (0..3).map(|i| 6 / (i + x)).skip(1).sum()
    }
    assert_eq!(mapped::<i32, i32>(second_on, &[1]).unwrap(), [3 + 2]);
    assert_panics(mapped::<i32, i32>(second_on, &[0]), "divide by zero");
}

#[test]
fn what_an_iterator_cannot_do_is_refused() {
    #[kernel]
    fn replaced(x: i32) -> i32 {
        let a = [1, 2, 3];
        let mut items = a.iter();
        if x > 0 {
            items = a[1..].iter();
        }
        items.sum()
    }
    #[kernel]
    fn resumed(x: i32) -> i32 {
        let mut items = (0..x).flat_map(|i| 0..i);
        items.next().unwrap_or(0) + items.sum::<i32>()
    }
    #[kernel]
    fn reversed(x: i32) -> i32 {
        (0..9).map(|i| x / i).take(3).rev().sum()
    }
    for (outcome, words) in [
        (mapped::<i32, i32>(replaced, &[1]), "cannot assign to an iterator"),
        (mapped::<i32, i32>(resumed, &[1]), "only in one go"),
        (mapped::<i32, i32>(reversed, &[1]), "cannot reverse this iterator"),
    ] {
        let error = outcome.expect_err(words).to_string();
        assert!(error.contains(words), "{error}");
    }
}

same!(users_iterators_and_sums {
    #[derive(Clone, Copy, Element)]
    pub struct Digits(pub u32);
    #[derive(Clone, Copy, Element)]
    pub struct Money(pub u32);
}:
    impl Money {
        const NONE: Money = Money(0);
    }
    impl std::iter::Sum for Money {
        fn sum<I: Iterator<Item = Money>>(items: I) -> Money {
            items.fold(Self::NONE, |a, b| Money(a.0 + b.0))
        }
    }
    impl Iterator for Digits {
        type Item = u32;
        fn next(&mut self) -> Option<Self::Item> {
            let digit = (self.0 > 0).then_some(self.0 % 10);
            self.0 /= 10;
            digit
        }
    }
    fn total<T: Copy + Default + std::ops::Add<Output = T>>(xs: &[T]) -> T {
        xs.iter().fold(T::default(), |sum, &x| sum + x)
    }
    pub fn f(x: i32) -> (u32, Option<u32>, Option<u8>, u32, [i32; 2]) {
        let mut digits = Digits(x.unsigned_abs().pow(4));
        let low = digits.by_ref().take(2).map(Money).sum::<Money>();
        let even = digits.find(|digit| digit % 2 == 0);
        let small = Digits(x.unsigned_abs().pow(2)).try_fold(0u8, |sum, digit| sum.checked_mul(20)?.checked_add(digit as u8));
        let mut items = (0..x).filter(|i| i % 3 != 0);
        let front: i32 = items.by_ref().take_while(|&i| i < 7).sum();
        (low.0, even, small, digits.fold(0, |a, b| a * 10 + b), [Some(total(&[front, x])), Some(items.sum())].map(Option::unwrap))
    }
);

#[test]
fn a_pull_is_sorted_by_a_reversed_key() -> pitchstone::Result<()> {
    use std::cmp::Reverse;
    let (cuda, mut host) = (cuda(), random_vec::<(u8, i16)>(100));
    let kernel = kernel_fn!(|xs: Pull<(u8, i16)>| xs
        .chunks(100)
        .per_block(|xs| xs.sort_by_key(|(a, b)| (a % 4, Reverse(b)))));
    let sorted = cuda.capture(64, kernel)?.call((&cuda.copy_in(&host)?,))?.copy_out()?;
    host.sort_by_key(|&(a, b)| (a % 4, Reverse(b)));
    assert_eq!(sorted, host);
    Ok(())
}
