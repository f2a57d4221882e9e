//! The seeded random number generator, with distributions that favour edge cases.

use std::ops::Range;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

pub struct Dice(pub StdRng);

/// Leaks `value`. Programs are trees of `&'static` references, which kernels can take as `#[comptime]`
/// parameters.
pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

impl Dice {
    pub fn new(seed: u64) -> Dice {
        Dice(StdRng::seed_from_u64(seed))
    }

    pub fn word(&mut self) -> u64 {
        self.0.random()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    pub fn within(&mut self, range: Range<u64>) -> u64 {
        self.0.random_range(range)
    }

    pub fn chance(&mut self, percent: usize) -> bool {
        self.below(100) < percent
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Returns a number that is usually at or near the limit of some integer type.
    pub fn huge(&mut self) -> u64 {
        let limit = self.pick(&[7, 8, 15, 16, 24, 31, 31, 31, 32, 32, 32, 33, 62, 63, 63, 64, 64]);
        let (limit, near) = (1u64.unbounded_shl(limit), self.within(0..24) - 16);
        match self.below(10) {
            0 => self.word() >> self.below(40),
            1 => (limit + near).wrapping_neg(),
            2..6 => limit + self.within(0..3) - 1,
            _ => limit + near,
        }
    }

    /// Returns a [`huge`](Self::huge) number or one below 10, with equal probability.
    pub fn number(&mut self) -> u64 {
        if self.chance(50) { self.huge() } else { self.within(0..10) }
    }

    /// Returns a block size. Small blocks are preferred, since a short input then fills whole tiles.
    pub fn threads(&mut self) -> usize {
        self.pick(&[32, 32, 32, 64, 64, 96, 128])
    }

    /// Returns an element count for a block of `threads`: less than a tile, whole tiles, or tiles and a
    /// remainder.
    pub fn count(&mut self, threads: usize) -> u64 {
        let tiles = threads as u64 * self.pick(&[1, 2, 4, 4, 8]);
        match self.below(8) {
            0 => self.within(0..3),
            1..4 => self.within(3..70),
            4 => tiles,
            _ => tiles + self.within(0..40) - 3,
        }
    }
}
