//! Choosing the array lengths and the launch configuration of each test case.

use std::fmt;

use pitchstone_codegen::ir::WARP;
use rand::{Rng, RngExt};

/// The array lengths that a kernel accepts.
#[derive(Debug)]
pub enum Lengths {
    MultiplesOf(usize),
    /// Only these lengths, in ascending order.
    Listed(Vec<usize>),
}

impl Lengths {
    /// Returns the lengths to try with blocks of `threads` threads, in ascending order: tiny ones, those
    /// around the size of a warp and of typical tiles, and two random ones.
    pub fn edge_cases(&self, threads: u32, rng: &mut impl Rng) -> Vec<usize> {
        let chunk = match self {
            Lengths::Listed(lengths) => return lengths.clone(),
            Lengths::MultiplesOf(chunk) => *chunk,
        };
        let threads = threads as usize;
        // A tile usually has 1 to 16 elements for each thread.
        let edges = [1, 2, 4, 8, 16].map(|each| each * threads).into_iter().chain([WARP as usize]);
        let around = edges.flat_map(|edge| [edge - 1, edge, edge + 1]);
        let others = [rng.random_range(6..4 * threads), rng.random_range(33 * threads..50 * threads)];
        let chunks = around.chain(others).map(|len| len.div_ceil(chunk)).chain([0, 1, 2, 3, 5]);
        let mut lengths: Vec<usize> = chunks.map(|count| count.saturating_mul(chunk)).collect();
        lengths.sort_unstable();
        lengths.dedup();
        lengths
    }

    /// Returns the least accepted length that is at least `len`, or the greatest accepted length if there is
    /// none.
    pub fn at_least(&self, len: usize) -> usize {
        match self {
            Lengths::Listed(lengths) => {
                lengths[lengths.partition_point(|&it| it < len).min(lengths.len() - 1)]
            }
            Lengths::MultiplesOf(chunk) => len.next_multiple_of(*chunk),
        }
    }

    /// Returns accepted lengths below `len` for shrinking to try, in ascending order: the least ones, and
    /// then ones that halve the distance to `len`.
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

/// How one case is launched. A correct kernel gives the same result under every configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaunchConfig {
    /// The number of blocks, or `None` for the runtime's choice.
    pub blocks: Option<u32>,
    /// The misalignment of each array, in elements: two bits for each argument, and then for each output.
    pub offsets: u64,
    /// The seed of a random schedule on the simulator, or `None` for the default schedule.
    pub schedule: Option<u64>,
}

impl LaunchConfig {
    /// The `offsets` with which every array starts at its vector's second element: `0b01` repeated.
    const OFF_BY_ONE: u64 = u64::MAX / 3;

    /// Returns the configuration of case `number`. Even cases are aligned and odd ones are not, and ten
    /// consecutive cases try each kind of grid both ways.
    pub fn of_case(number: usize, rng: &mut impl Rng) -> LaunchConfig {
        let offsets = match number % 4 {
            1 => LaunchConfig::OFF_BY_ONE,
            3 => rng.random(),
            _ => 0,
        };
        let blocks = [None, Some(1), Some(3), None, Some(rng.random_range(2..20))][number % 5];
        LaunchConfig {
            blocks,
            offsets,
            schedule: (!number.is_multiple_of(3)).then(|| rng.random::<u32>().into()),
        }
    }

    /// Returns the misalignment of the argument or output at `position`, in elements.
    pub fn offset(self, position: usize) -> usize {
        (self.offsets >> (2 * position)) as usize & 3
    }

    /// The steps that shrink a configuration. Each is kept if the case still fails, so the message names only
    /// what the failure needs.
    pub const SIMPLIFICATIONS: [fn(LaunchConfig) -> LaunchConfig; 5] = [
        |config| LaunchConfig { schedule: None, ..config },
        |config| LaunchConfig { offsets: 0, ..config },
        |config| LaunchConfig {
            offsets: if config.offsets == 0 { 0 } else { LaunchConfig::OFF_BY_ONE },
            ..config
        },
        |config| LaunchConfig { blocks: None, ..config },
        |config| LaunchConfig { blocks: config.blocks.map(|_| 1), ..config },
    ];
}

impl fmt::Display for LaunchConfig {
    /// Writes each setting that is not the default, preceded by a comma.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(blocks) = self.blocks {
            write!(f, ", `with_blocks({blocks})`")?;
        }
        match self.offsets {
            0 => {}
            LaunchConfig::OFF_BY_ONE => write!(f, ", each array as `slice(1..)`")?,
            _ => write!(f, ", arrays misaligned in different ways")?,
        }
        self.schedule.map_or(Ok(()), |seed| write!(f, ", schedule seed {seed}"))
    }
}
