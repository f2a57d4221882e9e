//! Checks the workarounds that the manual recommends for Rust that kernels refuse.

use super::*;

same!(remedies_for_borrows {
    #[derive(Clone, Copy, Element)]
    pub struct Pair {
        pub a: i32,
        pub b: i32,
    }
}:
    fn bump(x: &mut i32) -> i32 {
        *x += 1;
        *x
    }
    fn swap_halves(xs: &mut [i32]) -> Option<i32> {
        let (front, back) = xs.split_at_mut(2);
        front.iter_mut().zip(back).for_each(|(a, b)| (*a, *b) = (*b, *a));
        let [first, _]: [i32; 2] = xs[..2].try_into().ok()?;
        Some(first + xs.split_first()?.1[0])
    }
    fn apply(x: &mut i32, f: impl Fn(i32) -> i32) {
        *x = f(*x);
    }
    pub fn f(x: i32) -> ([i32; 4], (i32, i32), Option<i32>, i32) {
        let (i, mut a, mut pair) = (x.unsigned_abs() as usize % 4, [x, 1, 2, 3], Pair { a: x, b: 2 });
        let p = &mut a[i];
        let bumped = bump(p);
        let both = (bumped, a[3 - i]);
        let chosen = if x > 0 { 0 } else { 3 };
        a[chosen] *= 2;
        let sum = swap_halves(&mut a);
        let b = pair.b;
        apply(&mut pair.a, |a| a * b);
        (a, both, sum, pair.a)
    }
);

same!(remedies_for_enums_and_iterators {
    #[derive(Clone, Copy, Element)]
    pub enum Rank {
        High = 3,
        Low = -2,
    }
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    pub enum Error {
        Range,
        Odd { half: i32 },
    }
}:
    fn byte(x: i32) -> Result<u8, Error> {
        let byte = u8::try_from(x).map_err(|_| Error::Range)?;
        if byte % 2 == 1 { Err(Error::Odd { half: x / 2 }) } else { Ok(byte) }
    }
    fn scaler(by: i32) -> impl Fn(i32) -> i32 {
        move |x| x * by
    }
    pub fn f(x: i32) -> (Result<u8, i32>, bool, i32) {
        let rank = if x % 2 == 0 { Rank::High } else { Rank::Low };
        let hash = (1..9).take(x.unsigned_abs() as usize).rev().map(|i| 100 / i).fold(0, |hash, n| hash * 3 + n);
        (byte(x).map_err(|error| if let Error::Odd { half } = error { half } else { -1 }), (rank as i32) < Rank::High as i32, scaler(x)(hash))
    }
);

#[test]
fn shared_functions_are_named_by_path() {
    #[derive(Clone, Copy, Element)]
    struct Complex(i32, i32);
    #[kernel(host)]
    impl Complex {
        pub fn norm(self) -> i32 {
            self.0 * self.0 + self.1 * self.1
        }
    }
    #[kernel(host)]
    impl From<i32> for Complex {
        fn from(x: i32) -> Complex {
            Complex(x, 1)
        }
    }
    #[kernel(host)]
    fn f(x: i32) -> i32 {
        [Complex::from(x), Complex(2, x)].into_iter().map(Complex::norm).sum()
    }
    check(f, kernel_fn!(|x: i32| f(x)));
}
