//! Which lengths are tried, and how each case is launched.

use std::fmt;

use pitchstone_codegen::ir::WARP;
use rand::{Rng, RngExt};

/// The lengths that a kernel is meant for.
#[derive(Debug)]
pub enum Lengths {
    MultiplesOf(usize),
    /// In ascending order.
    Listed(Vec<usize>),
}

impl Lengths {
    /// Those to try on blocks of this size, in ascending order.
    pub fn awkward(&self, threads: u32, rng: &mut impl Rng) -> Vec<usize> {
        let chunk = match self {
            Lengths::Listed(lengths) => return lengths.clone(),
            Lengths::MultiplesOf(chunk) => *chunk,
        };
        let threads = threads as usize;
        // In a tile, a thread takes up to 16 elements.
        let edges = [1, 2, 4, 8, 16].map(|each| each * threads).into_iter().chain([WARP as usize]);
        let around = edges.flat_map(|edge| [edge - 1, edge, edge + 1]);
        let others = [rng.random_range(6..4 * threads), rng.random_range(33 * threads..50 * threads)];
        let chunks = around.chain(others).map(|len| len.div_ceil(chunk)).chain([0, 1, 2, 3, 5]);
        let mut lengths: Vec<usize> = chunks.map(|count| count.saturating_mul(chunk)).collect();
        lengths.sort_unstable();
        lengths.dedup();
        lengths
    }

    /// The least that is allowed from `len` on, or else the greatest.
    pub fn at_least(&self, len: usize) -> usize {
        match self {
            Lengths::Listed(lengths) => {
                lengths[lengths.partition_point(|&it| it < len).min(lengths.len() - 1)]
            }
            Lengths::MultiplesOf(chunk) => len.next_multiple_of(*chunk),
        }
    }

    /// Some that are less than `len`, in ascending order: the least, and then ever nearer to it.
    pub fn below(&self, len: usize) -> Vec<usize> {
        match self {
            Lengths::Listed(lengths) => lengths.iter().copied().filter(|&other| other < len).collect(),
            Lengths::MultiplesOf(chunk) => {
                let count = len / chunk;
                let nearer = (1..usize::BITS).map(|halvings| count - count.div_ceil(1 << halvings));
                let mut counts: Vec<usize> = (0..3).chain(nearer).filter(|&other| other < count).collect();
                counts.sort_unstable();
                counts.dedup();
                counts.into_iter().map(|count| count * chunk).collect()
            }
        }
    }
}

/// How one case is launched. None of it may change the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// `None` leaves it to the runtime.
    pub blocks: Option<u32>,
    /// Two bits for each argument and then each output: how many elements into its vector it starts.
    pub offsets: u64,
    pub schedule: Option<u64>,
}

impl Shape {
    /// Every array starts at its vector's second element.
    const OFF_BY_ONE: u64 = u64::MAX / 3;

    /// That of case `number`. Any two cases in a row have one that is aligned, and ten have every grid both ways.
    pub fn of_case(number: usize, rng: &mut impl Rng) -> Shape {
        let offsets = match number % 4 {
            1 => Shape::OFF_BY_ONE,
            3 => rng.random(),
            _ => 0,
        };
        let blocks = [None, Some(1), Some(3), None, Some(rng.random_range(2..20))][number % 5];
        Shape { blocks, offsets, schedule: (!number.is_multiple_of(3)).then(|| rng.random::<u32>().into()) }
    }

    pub fn offset(self, position: usize) -> usize {
        (self.offsets >> (2 * position)) as usize & 3
    }

    /// Ways to make it plainer, so that what is left of it is what a failure needs.
    pub const PLAINER: [fn(Shape) -> Shape; 5] = [
        |shape| Shape { schedule: None, ..shape },
        |shape| Shape { offsets: 0, ..shape },
        |shape| Shape { offsets: if shape.offsets == 0 { 0 } else { Shape::OFF_BY_ONE }, ..shape },
        |shape| Shape { blocks: None, ..shape },
        |shape| Shape { blocks: shape.blocks.map(|_| 1), ..shape },
    ];
}

impl fmt::Display for Shape {
    /// Each part that is not the usual, after a comma.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(blocks) = self.blocks {
            write!(f, ", `with_blocks({blocks})`")?;
        }
        match self.offsets {
            0 => {}
            Shape::OFF_BY_ONE => write!(f, ", each array as `slice(1..)`")?,
            _ => write!(f, ", arrays misaligned in different ways")?,
        }
        self.schedule.map_or(Ok(()), |seed| write!(f, ", schedule seed {seed}"))
    }
}
