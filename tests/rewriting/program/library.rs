// What the random functions use. Each batch has it twice: plain, and with `#[kernel]` as the mark.
macro_rules! library {
    ($(#[$mark:meta])?) => {
        use std::mem;
        use std::ops::{Add, AddAssign};

        use pitchstone::prelude::*;

        #[derive(Clone, Copy, PartialEq, Element)]
        pub struct Point { x: u32, y: u32 }

        #[derive(Clone, Copy, Element)]
        pub struct Pair(u32, u8);

        #[derive(Clone, Copy, Element)]
        pub struct Nest { point: Point, cells: [u32; 2], flag: bool }

        #[derive(Clone, Copy, Element)]
        pub struct Two<T> { a: T, b: T }

        #[derive(Clone, Copy, PartialEq)]
        pub enum Mode { Up, DOWN = 5, flat }

        struct Rgb;

        impl Rgb {
            const R: u32 = 2;
            const RED: u32 = 2;
            const Green: u32 = 0;
        }

        type Word = u32;

        const LIMIT: u32 = 3;
        const floor: u32 = 1;
        const ORIGIN: Point = Point { x: 0, y: 0 };
        const TABLE: [u32; 3] = [2, 0, 7];

        $(#[$mark])?
        trait Mix: Copy {
            type Part;
            const SALT: u32;

            fn mix(self) -> u32;

            fn onto(self, sum: u32) -> u32 {
                sum * 31 + self.mix()
            }

            fn salted(self, by: u32) -> u32 {
                self.mix() + by + Self::SALT + (size_of::<Self>() + 3 * size_of::<Self::Part>()) as u32
            }
        }

        mixes! { $(#[$mark])? {
            u32: u8 = 1, |v| v;
            u8: u16 = 2, |v| v as u32;
            i64: u32 = 3, |v| (v ^ v >> 32) as u32;
            bool: bool = 4, |v| v as u32;
            Point: u32 = 5, |v| v.x * 17 + v.y;
            Pair: (u8, u32) = 6, |v| v.0 * 19 + v.1 as u32;
            Nest: Point = 7, |v| v.point.mix() * 23 + v.cells.mix() * 2 + v.flag as u32;
            Two<u32>: u64 = 8, |v| v.a * 29 + v.b;
            (u32, u32): u8 = 9, |v| v.0 * 37 + v.1;
            (u8, Point, u32): u8 = 10, |v| v.0 as u32 + v.1.mix() * 41 + v.2 * 7;
            [u32; 2]: u8 = 11, |v| v[0] * 43 + v[1];
            [u32; 3]: u8 = 12, |v| v[0] * 47 + v[1] * 5 + v[2];
            [Point; 2]: u8 = 13, |v| v[0].mix() * 53 + v[1].mix();
            [[u32; 2]; 2]: u8 = 14, |v| v[0].mix() * 59 + v[1].mix();
        }}

        $(#[$mark])?
        impl Point {
            fn new(x: u32, y: u32) -> Self {
                Self { x, y }
            }

            fn bump(&mut self, by: u32) -> u32 {
                let Self { x, y } = self;
                if by % 2 == 0 { *x += by } else { *y += 1 }
                self.x
            }

            fn y_mut(&mut self) -> &mut u32 {
                &mut self.y
            }

            fn dot(&self, by: u32) -> u32 {
                self.x * by + self.y
            }
        }

        $(#[$mark])?
        impl Nest {
            fn point_mut(&mut self) -> &mut Point {
                &mut self.point
            }
        }

        $(#[$mark])?
        impl Add for Point {
            type Output = Point;

            fn add(self, other: Point) -> Point {
                Point { x: self.x + other.y, y: self.y * 2 + other.x }
            }
        }

        $(#[$mark])?
        impl AddAssign for Point {
            fn add_assign(&mut self, other: Point) {
                *self = *self + other;
            }
        }

        $(#[$mark])?
        impl AddAssign<u32> for Pair {
            fn add_assign(&mut self, n: u32) {
                self.0 = self.0 * 2 + n;
            }
        }

        $(#[$mark])?
        impl AddAssign<Pair> for u32 {
            fn add_assign(&mut self, Pair(n, _): Pair) {
                *self = *self * 2 + n;
            }
        }

        $(#[$mark])?
        fn next(n: &mut u32) -> u32 {
            *n += 1;
            *n
        }

        $(#[$mark])?
        fn Phi(n: u32) -> u32 {
            n * 3 + 1
        }

        $(#[$mark])?
        fn same<T: Copy>(place: &mut T) -> &mut T {
            place
        }

        $(#[$mark])?
        fn counted<'a, T: Copy>(place: &'a mut T, calls: &mut u32) -> &'a mut T {
            *calls = *calls * 2 + 1;
            place
        }

        $(#[$mark])?
        fn pick<T: Copy>(first: bool, a: T, b: T) -> T {
            if first { a } else { b }
        }

        $(#[$mark])?
        fn weigh<T: Mix>(a: T, b: impl Mix) -> u32 {
            a.salted(T::SALT) ^ b.mix()
        }

        $(#[$mark])?
        fn twice(f: impl Fn(u32) -> u32, n: u32) -> u32 {
            f(f(n))
        }
    };
}

macro_rules! mixes {
    ($(#[$mark:meta])? {}) => {};
    ($(#[$mark:meta])? { $T:ty: $Part:ty = $salt:literal, |$v:ident| $mix:expr; $($rest:tt)* }) => {
        $(#[$mark])?
        impl Mix for $T {
            type Part = $Part;
            const SALT: u32 = $salt;

            fn mix(self) -> u32 {
                let $v = self;
                $mix
            }
        }

        mixes! { $(#[$mark])? { $($rest)* } }
    };
}
