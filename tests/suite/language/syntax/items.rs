//! Structs, traits, generics and functions as values.

use pitchstone::prelude::*;

use super::check;

same! {
    structs_are_generic {
        #[derive(Clone, Copy, Element)]
        struct Pair<A, B = A> { left: A, right: B }

        #[derive(Clone, Copy, Element)]
        struct Stack<T, const N: usize> { items: [T; N], len: usize }
    }:

    impl<A: Element, B: Element> Pair<A, B> {
        fn new(left: A, right: B) -> Self {
            Self { left, right }
        }

        fn flipped(self) -> Pair<B, A> {
            Pair { left: self.right, right: self.left }
        }

        fn map_left<C: Element>(self, f: impl Fn(A) -> C) -> Pair<C, B> {
            Pair { left: f(self.left), right: self.right }
        }
    }

    impl Pair<i32> {
        fn product(&self) -> i32 {
            self.left * self.right
        }
    }

    impl<T: Element, const N: usize> Stack<T, N> {
        const CAPACITY: usize = N;

        fn push(&mut self, x: T) -> bool {
            if self.len == Self::CAPACITY {
                return false;
            }
            self.items[self.len] = x;
            self.len += 1;
            true
        }

        fn top(&self) -> T {
            self.items[self.len - 1]
        }
    }

    pub fn f(x: i32) -> (i32, u8, i32) {
        let pair = Pair::new(x, x as u8).flipped().map_left(|byte| byte as i32 + 1);
        let mut stack = Stack { items: [(0, 0); 4], len: 0 };
        let mut n = x;
        while stack.push((n, n as u8)) && n % 3 != 0 {
            n += 1;
        }
        (pair.product(), stack.top().1, stack.top().0)
    }
}

same! {
    traits_have_defaults_constants_and_associated_types {
        #[derive(Clone, Copy, Element)]
        struct Square(i32);

        #[derive(Clone, Copy, Element)]
        struct Oblong { width: i32, height: i32 }
    }:

    trait Shape: Copy {
        const CORNERS: i32;
        type Size;

        fn unit() -> Self;
        fn size(&self) -> Self::Size;
        fn area(&self) -> i32;
        fn grow(&mut self, by: i32);

        fn weight(&self) -> i32 {
            if self.area() > 100 { self.area() } else { Self::CORNERS }
        }
    }

    impl Shape for Square {
        const CORNERS: i32 = 4;
        type Size = i32;

        fn unit() -> Self {
            Self(1)
        }

        fn size(&self) -> i32 {
            self.0
        }

        fn area(&self) -> i32 {
            self.0 * self.0
        }

        fn grow(&mut self, by: i32) {
            self.0 += by;
        }
    }

    impl Shape for Oblong {
        const CORNERS: i32 = 5;
        type Size = (i32, i32);

        fn unit() -> Oblong {
            Oblong { width: 1, height: 2 }
        }

        fn size(&self) -> Self::Size {
            (self.width, self.height)
        }

        fn area(&self) -> i32 {
            let Self { width, height } = *self;
            width * height
        }

        fn grow(&mut self, by: i32) {
            self.width += by + Self::CORNERS;
        }
    }

    fn grown<S: Shape>(by: i32) -> S {
        let mut shape = S::unit();
        if by > 0 {
            shape.grow(by + S::CORNERS);
        }
        shape
    }

    fn heavier<S>(a: S, b: impl Shape) -> i32
    where
        S: Shape,
    {
        a.weight().max(b.weight())
    }

    fn area_of(shape: &impl Shape) -> i32 {
        Shape::area(shape)
    }

    fn size_of_shape<S: Shape>(shape: S) -> S::Size {
        shape.size()
    }

    pub fn f(x: i32) -> [i32; 5] {
        let (square, oblong) = (grown::<Square>(x), grown::<Oblong>(x));
        let unit = <Oblong as Shape>::unit();
        [heavier(square, oblong), area_of(&oblong), square.size(), size_of_shape(oblong).0, unit.area()]
    }
}

same! {
    operators_are_overloaded {
        use std::ops::{Add, AddAssign, Mul, Neg};

        #[derive(Clone, Copy, Default, Element)]
        struct Vector<T> { x: T, y: T }
    }:

    impl<T: Element + Add<Output = T>> Add for Vector<T> {
        type Output = Self;

        fn add(self, other: Self) -> Self {
            Vector { x: self.x + other.x, y: self.y + other.y }
        }
    }

    impl AddAssign<i32> for Vector<i32> {
        fn add_assign(&mut self, n: i32) {
            *self = *self + Vector { x: n, y: n };
        }
    }

    impl Neg for Vector<i32> {
        type Output = Vector<i32>;

        fn neg(self) -> Self::Output {
            Self { x: -self.x, y: -self.y }
        }
    }

    impl Mul<Vector<i32>> for i32 {
        type Output = Vector<i32>;

        fn mul(self, v: Vector<i32>) -> Vector<i32> {
            Vector { x: self * v.x, y: self * v.y }
        }
    }

    impl From<i32> for Vector<i32> {
        fn from(x: i32) -> Self {
            Vector { x, y: 1 }
        }
    }

    fn twice<T: Copy + Add<Output = T>>(x: T) -> T {
        x + x
    }

    fn larger<T: Copy + PartialOrd>(a: T, b: T) -> T {
        if a > b { a } else { b }
    }

    pub fn f(x: i32) -> (i32, i32, (i32, bool)) {
        let start = <Vector<i32>>::from(x);
        let mut v = [twice(-(x * start)) + start, Vector::<i32>::default()];
        v[(x & 1) as usize] += twice(x);
        (v[0].x + v[1].x, v[0].y, larger((x % 3, true), (1, x > 0)))
    }
}

same! {
    traits_extend_numbers_and_arrays {
        type Triple = [i32; 3];
    }:

    trait Size {
        fn size(self) -> i32;
    }

    impl Size for i32 {
        fn size(self) -> i32 {
            if self < 0 { Self::MAX } else { self }
        }
    }

    impl Size for (i32, bool) {
        fn size(self) -> i32 {
            if self.1 { self.0.size() } else { 0 }
        }
    }

    impl<const N: usize> Size for [i32; N] {
        fn size(self) -> i32 {
            let mut bits = N as i32;
            for x in self {
                bits ^= x.size();
            }
            bits
        }
    }

    pub fn f(x: i32) -> Triple {
        let triple: Triple = [x.size(), (x, x % 2 == 0).size(), <i32 as Size>::size(x - 5)];
        [triple.size(), triple[1], triple[2]]
    }
}

same! {
    functions_are_values:

    fn adder(n: i32) -> impl Fn(i32) -> i32 {
        move |x| x + n
    }

    fn compose(f: impl Fn(i32) -> i32, g: impl Fn(i32) -> i32) -> impl Fn(i32) -> i32 {
        move |x| g(f(x))
    }

    fn repeatedly<F>(times: i32, f: F, mut x: i32) -> i32
    where
        F: Fn(i32) -> i32,
    {
        for _ in 0..times {
            x = f(x);
        }
        x
    }

    fn with_ten(f: &impl Fn(i32) -> i32) -> i32 {
        f(10)
    }

    fn change(x: &mut i32, f: impl FnOnce(&mut i32)) {
        if *x % 2 == 0 {
            f(x);
        }
    }

    pub fn f(x: i32) -> [i32; 5] {
        fn collatz(n: i32) -> i32 {
            if n % 2 == 0 { n / 2 } else { 3 * n + 1 }
        }

        let step = compose(adder(x), collatz);
        let untyped = |a, b| if a < b { b } else { a };
        let mut changed = x;
        change(&mut changed, |n| *n += x + 1);
        let typed = |n: i32| -> i32 { untyped(n, 3) };
        [with_ten(&step), repeatedly(x % 5, step, 1), repeatedly(1, i32::abs, x), changed, typed(x)]
    }
}

same! {
    const_generics_are_known:

    fn powers<const N: usize>(x: i32) -> [i32; N] {
        let mut powers = [1; N];
        for i in 1..N {
            powers[i] = powers[i - 1] * x;
        }
        powers
    }

    fn pick<const FIRST: bool, const SHIFT: i32, const N: usize>(xs: &[i32; N]) -> i32 {
        SHIFT + if FIRST { xs[0] } else { xs[N - 1] }
    }

    pub fn f(x: i32) -> ([i32; 3], i32, i32) {
        const N: usize = 2;
        (powers(x), pick::<true, 5, 4>(&powers(x)), pick::<false, { -1 }, { N + 2 }>(&powers(x)))
    }
}

mod money {
    use pitchstone::prelude::*;

    #[derive(Clone, Copy, Element)]
    pub struct Cents(pub i32);

    /// A public struct with a field of a private type.
    #[derive(Clone, Copy, Element)]
    pub struct Purse {
        content: Hidden,
    }

    #[derive(Clone, Copy, Element)]
    struct Hidden(Cents);

    #[kernel]
    impl Purse {
        pub const EMPTY: Purse = Purse { content: Hidden(Cents(0)) };

        pub fn add(&mut self, Cents(amount): Cents) -> &mut Self {
            self.content.0.0 += amount;
            self
        }

        pub fn content(&self) -> Cents {
            self.content.0
        }
    }
}

mod interest {
    use pitchstone::prelude::*;

    use super::money::{Cents, CentsExp};

    #[kernel]
    impl Cents {
        pub fn with_interest(self, percent: i32) -> Cents {
            Cents(self.0 + self.0 * percent / 100)
        }
    }

    #[kernel]
    impl super::money::Purse {
        pub fn with(amount: Cents) -> Self {
            *Self::new().add(amount)
        }

        fn new() -> Self {
            Self::EMPTY
        }
    }
}

#[test]
fn impls_stand_in_other_modules() {
    #[kernel]
    fn saved(x: i32) -> i32 {
        let mut purse = money::Purse::with(money::Cents(200));
        if x > 0 {
            purse.add(money::Cents(x)).add(money::Cents(1));
        }
        purse.content().with_interest(50).0
    }

    check(|x| if x > 0 { (201 + x) * 3 / 2 } else { 300 }, saved);
}

same! {
    functions_pass_as_pointers_and_trait_objects:

    fn negated(x: i32) -> i32 {
        -x
    }

    fn either(x: i32, even: fn(i32) -> i32, odd: &dyn Fn(i32) -> i32) -> i32 {
        if x % 2 == 0 { even(x) } else { odd(x) }
    }

    pub fn f(x: i32) -> i32 {
        either(x + 1, negated, &|n| n * x)
    }
}
