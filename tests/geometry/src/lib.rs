//! A library of `#[kernel(host)]` code. The suite uses it to test calls across a crate boundary.
#![allow(missing_docs)]

use std::ops::{Add, AddAssign, Mul, Neg};

use pitchstone::prelude::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
pub struct Point<T: Num> {
    pub x: T,
    pub y: T,
}

#[kernel(host)]
impl<T: Num> Point<T> {
    pub fn new(x: T, y: T) -> Self {
        Point { x, y }
    }

    pub fn dot(&self, other: &Self) -> T {
        self.x * other.x + self.y * other.y
    }

    pub fn turn(&mut self) {
        *self = Self::new(self.y, self.x + T::ONE);
    }
}

#[kernel(host)]
impl<T: Num> Add for Point<T> {
    type Output = Point<T>;

    fn add(self, other: Point<T>) -> Point<T> {
        Point::new(self.x + other.x, self.y + other.y)
    }
}

#[kernel(host)]
impl AddAssign<i32> for Point<i32> {
    fn add_assign(&mut self, step: i32) {
        self.x += step;
    }
}

#[kernel(host)]
impl Neg for Point<i32> {
    type Output = Self;

    fn neg(self) -> Self {
        Point { x: -self.x, y: -self.y }
    }
}

#[kernel(host)]
impl Mul<Point<i32>> for i32 {
    type Output = Point<i32>;

    fn mul(self, point: Point<i32>) -> Point<i32> {
        Point::new(self * point.x, self * point.y)
    }
}

#[kernel(host)]
pub trait Area {
    fn area(&self) -> u32;

    fn is_larger_than(&self, limit: Option<u32>) -> bool {
        limit.is_none_or(|limit| self.area() > limit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
pub struct Rect(pub u8, pub u8);

#[derive(Clone, Copy, Debug, PartialEq, Element)]
pub enum Shape {
    Dot,
    Square(u8),
    Rect(Rect),
}

#[kernel(host)]
impl Area for Rect {
    fn area(&self) -> u32 {
        self.0 as u32 * self.1 as u32
    }

    fn is_larger_than(&self, _: Option<u32>) -> bool {
        self.0 > 100
    }
}

#[kernel(host)]
impl Area for Shape {
    fn area(&self) -> u32 {
        match self {
            Shape::Dot => 0,
            Shape::Square(side) => Rect(*side, *side).area(),
            Shape::Rect(rect) => rect.area(),
        }
    }
}

#[kernel(host)]
impl From<Rect> for Shape {
    fn from(rect: Rect) -> Shape {
        if rect.0 % 4 == rect.1 % 4 { Shape::Square(rect.0) } else { Self::Rect(rect) }
    }
}

/// A function with the same name and signature as one in the suite, to check that the two are not confused.
#[kernel(host)]
pub fn mix(x: u32) -> u32 {
    x.rotate_left(5) ^ 0x9e37
}
