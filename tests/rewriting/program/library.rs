// The types, constants and helper functions that the generated functions use.

/// Defines the library, with the given attributes on its items. `$mark` goes on most items, `$both` on those
/// that test `#[kernel(host)]`, and `$kernel` on those that accept only `#[kernel]`. `$Element` is the derive
/// for structs and enums. With no attributes, the library is plain Rust.
macro_rules! library {
    ([$(#[$mark:meta])?] [$(#[$both:meta])?] [$(#[$kernel:meta])?] $($Element:ident)?) => {
        pub use std::cmp::Ordering;
        pub use std::mem;
        use std::ops::{Add, AddAssign, Index, IndexMut, Mul};

        pub use pitchstone::prelude::*;

        pub use self::Either::{Left, Right};
        pub use self::Suit::*;

        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default $(, $Element)?)]
        pub struct Point { pub x: u32, pub y: u32 }

        #[derive(Clone, Copy, PartialEq, PartialOrd, Default $(, $Element)?)]
        pub struct Pair(pub u32, pub u8);

        #[derive(Clone, Copy, PartialEq, PartialOrd, Default $(, $Element)?)]
        pub struct Nest { pub point: Point, pub cells: [u32; 2], pub flag: bool }

        #[derive(Clone, Copy, PartialEq, PartialOrd, Default $(, $Element)?)]
        pub struct Two<T> { pub a: T, pub b: T }

        #[derive(Clone, Copy, PartialEq, PartialOrd, Default $(, $Element)?)]
        pub struct Ring { pub cells: [u32; 3] }

        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default $(, $Element)?)]
        pub enum Suit { Clubs = -3, Hearts = 2, #[default] Spades }

        #[derive(Clone, Copy, PartialEq, PartialOrd, Default $(, $Element)?)]
        pub enum Shape { #[default] Dot, Line(u32), Rect { w: u32, h: u8 }, At(Point, Option<u32>) }

        #[derive(Clone, Copy, PartialEq, PartialOrd $(, $Element)?)]
        pub enum Either<A, B> { Left(A), Right(B) }

        #[derive(Clone, Copy, PartialEq, PartialOrd, Default $(, $Element)?)]
        pub struct Slot { pub key: Option<u32>, pub suit: Suit, pub count: u32 }

        $(#[$kernel])?
        #[derive(Clone, Copy)]
        pub struct Bag { pub cells: [u32; 2], pub scale: u32 }

        /// An enum that is not an `Element`, so its values exist only on the host, during capture.
        #[derive(Clone, Copy, PartialEq)]
        pub enum Mode { Up, DOWN = 5, flat }

        pub struct Rgb;

        impl Rgb {
            pub const R: u32 = 2;
            pub const RED: u32 = 2;
            pub const Green: u32 = 0;
        }

        pub type Word = u32;

        pub const LIMIT: u32 = 3;
        pub const floor: u32 = triangle(1);
        pub const ORIGIN: Point = Point { x: 0, y: 0 };
        pub const TABLE: [u32; 3] = [2, 0, 7];
        pub const SOME: Option<u32> = Some(1);
        pub const UNIT: Shape = Shape::Rect { w: 1, h: 1 };

        $(#[$mark])?
        impl Point {
            pub fn new(x: u32, y: u32) -> Self {
                Self { x, y }
            }

            pub fn bump(&mut self, by: u32) -> u32 {
                let Self { x, y } = self;
                if by % 2 == 0 { *x += by } else { *y += 1 }
                self.x
            }

            pub fn y_mut(&mut self) -> &mut u32 {
                &mut self.y
            }

            pub fn dot(&self, by: u32) -> u32 {
                self.x * by + self.y
            }
        }

        $(#[$mark])?
        impl Nest {
            pub fn point_mut(&mut self) -> &mut Point {
                &mut self.point
            }
        }

        $(#[$mark])?
        impl Bag {
            pub fn put(&mut self, n: u32) -> u32 {
                self.cells[n as usize % 2] += self.scale;
                self.cells[0]
            }
        }

        $(#[$both])?
        impl Shape {
            pub fn of(n: u32) -> Self {
                match n % 5 {
                    0 => Self::Dot,
                    1 | 4 => Self::Line(n / 2),
                    2 => Shape::Rect { w: n / 4, h: n as u8 % 3 },
                    _ => Self::At(Point { x: n / 4, y: 1 }, maybe(n / 2)),
                }
            }

            pub fn grow(&mut self, by: u32) -> u32 {
                match self {
                    Self::Dot => *self = Self::Line(by),
                    Self::Line(n) | Self::Rect { w: n, .. } | Self::At(_, Some(n)) => *n += by,
                    Self::At(point, None) => point.y ^= by,
                }
                self.area()
            }
        }

        $(#[$both])?
        pub trait Area {
            fn area(&self) -> u32;

            fn volume(&self, height: u32) -> u32 {
                self.area() * height + 1
            }
        }

        $(#[$both])?
        impl Area for Shape {
            fn area(&self) -> u32 {
                if let Shape::Rect { w, h } = *self { w * h as u32 } else { 2 }
            }
        }

        $(#[$both])?
        impl Area for Point {
            fn area(&self) -> u32 {
                self.x * self.y
            }
        }

        $(#[$both])?
        pub fn areas<T: Area, U: Area>(a: T, b: &U) -> u32 {
            a.area() + b.volume(3)
        }

        $(#[$both])?
        impl Mul<u32> for Point {
            type Output = Point;

            fn mul(self, by: u32) -> Point {
                Point { x: self.x * by, y: self.y + by }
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
        impl Index<u32> for Ring {
            type Output = u32;

            fn index(&self, at: u32) -> &u32 {
                &self.cells[at as usize % 3]
            }
        }

        $(#[$mark])?
        impl IndexMut<u32> for Ring {
            fn index_mut(&mut self, at: u32) -> &mut u32 {
                &mut self.cells[at as usize % 3]
            }
        }

        $(#[$kernel])?
        pub const fn triangle(n: u32) -> u32 {
            let (mut sum, mut left) = (0, n % 4);
            while left > 0 {
                sum += left;
                left -= 1;
            }
            sum
        }

        $(#[$both])?
        pub fn maybe(n: u32) -> Option<u32> {
            if n % 3 == 0 { None } else { Some(n / 2) }
        }

        $(#[$both])?
        pub fn spot(n: u32) -> Option<Point> {
            Some(Point { x: maybe(n + 1)?, y: n % 2 })
        }

        $(#[$mark])?
        pub fn parse(n: u32) -> Result<u32, u8> {
            if n % 3 == 1 { Err(n as u8 / 2) } else { Ok(n / 2) }
        }

        $(#[$mark])?
        pub fn suit(n: u32) -> Suit {
            [Clubs, Hearts, Suit::Spades][n as usize % 3]
        }

        $(#[$mark])?
        pub fn order(n: u32) -> Ordering {
            match n % 3 {
                0 => Ordering::Less,
                1 => Ordering::Equal,
                _ => Ordering::Greater,
            }
        }

        $(#[$mark])?
        pub fn either(n: u32) -> Either<u32, Pair> {
            if n % 2 == 0 { Left(n / 2) } else { Either::Right(Pair(n / 2, 1)) }
        }

        /// Decrements `left` and returns the new value, or returns `None` at zero.
        $(#[$mark])?
        pub fn pop(left: &mut u32) -> Option<u32> {
            if *left == 0 {
                return None;
            }
            *left -= 1;
            Some(*left)
        }

        $(#[$mark])?
        pub fn digest(numbers: &[u32]) -> u32 {
            let mut sum = numbers.len() as u32;
            for n in numbers {
                sum = sum * 7 + n;
            }
            sum
        }

        $(#[$mark])?
        pub fn spread(numbers: &mut [u32], by: u32) -> u32 {
            for i in 1..numbers.len() {
                numbers[i] += numbers[i - 1] + by;
            }
            numbers.len() as u32
        }

        $(#[$mark])?
        pub fn next(n: &mut u32) -> u32 {
            *n += 1;
            *n
        }

        $(#[$mark])?
        pub fn Phi(n: u32) -> u32 {
            n * 3 + 1
        }

        $(#[$mark])?
        pub fn same<T: Copy>(place: &mut T) -> &mut T {
            place
        }

        $(#[$mark])?
        pub fn counted<'a, T: Copy>(place: &'a mut T, calls: &mut u32) -> &'a mut T {
            *calls = *calls * 2 + 1;
            place
        }

        $(#[$mark])?
        pub fn pick<T: Copy>(first: bool, a: T, b: T) -> T {
            if first { a } else { b }
        }

        $(#[$mark])?
        pub fn twice(f: impl Fn(u32) -> u32, n: u32) -> u32 {
            f(f(n))
        }

        $(#[$mark])?
        pub fn until_odd(mut f: impl FnMut(u32) -> u32, n: u32) -> u32 {
            let first = f(n);
            if first % 2 == 1 { first } else { f(first) }
        }
    };
}
