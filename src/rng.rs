//! A random number generator that produces the same stream in kernels and on the host.

use std::convert::Infallible;

use pitchstone::prelude::*;

const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];

/// The Weyl constants that each round adds to the key: the fractional parts of the golden ratio and of the
/// square root of three.
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// The counter-based generator Philox4x32-10 (Salmon and others, 2011). It is not for cryptography.
///
/// It produces the same words as cuRAND after `curand_init(seed, stream, 0, &state)`. The streams of one seed
/// are independent, and starting one costs nothing. So give each item of a kernel its own stream, and the
/// results will not depend on how the kernel is launched.
///
/// ```
/// use pitchstone::prelude::*;
/// use pitchstone::rng::Philox;
///
/// let cuda = Cuda::new()?;
/// let dice = kernel_fn!(|seed: u64| Pull::indices(4).per_thread(|i| Philox::new(seed, i as u64).next_u32() % 6 + 1));
/// let on_host: Vec<u32> = (0..4).map(|i| Philox::new(7, i).next_u32() % 6 + 1).collect();
/// assert_eq!(cuda.capture(64, dice)?.call((7,))?.copy_out()?, on_host);
/// # Ok::<(), pitchstone::Error>(())
/// ```
///
/// `Philox` is an element, so a vector can keep generators from one launch to the next. On the host it also
/// implements the generator traits of `rand`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Element)]
pub struct Philox {
    seed: u64,
    stream: u64,
    /// The counter for the next block of four words.
    block: u64,
    /// The current block. Its first `left` words have not been drawn yet.
    words: [u32; 4],
    left: u32,
}

#[kernel(host)]
impl Philox {
    /// Creates a generator at the start of the given stream of `seed`.
    pub fn new(seed: u64, stream: u64) -> Philox {
        Philox { seed, stream, block: 0, words: [0; 4], left: 0 }
    }

    /// Computes the next block of four words, by ten rounds on the counter `(block, stream)` with `seed` as
    /// the key.
    fn refill(&mut self) {
        let mut x =
            [self.block as u32, (self.block >> 32) as u32, self.stream as u32, (self.stream >> 32) as u32];
        let mut key = [self.seed as u32, (self.seed >> 32) as u32];
        #[unroll]
        for _ in 0..10 {
            let (a, b) = (x[0] as u64 * MULTIPLIERS[0], x[2] as u64 * MULTIPLIERS[1]);
            x = [(b >> 32) as u32 ^ x[1] ^ key[0], b as u32, (a >> 32) as u32 ^ x[3] ^ key[1], a as u32];
            key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
        }
        (self.words, self.left, self.block) = (x, 4, self.block.wrapping_add(1));
    }

    /// Returns the next word.
    pub fn next_u32(&mut self) -> u32 {
        if self.left == 0 {
            self.refill();
        }
        let [next, a, b, c] = self.words;
        (self.words, self.left) = ([a, b, c, 0], self.left - 1);
        next
    }

    /// Returns the next two words, with the first as the low half.
    pub fn next_u64(&mut self) -> u64 {
        let low = self.next_u32() as u64;
        low | (self.next_u32() as u64) << 32
    }

    /// Returns a uniform number strictly between 0 and 1, made from the top 23 bits of one word.
    pub fn uniform(&mut self) -> f32 {
        ((self.next_u32() >> 9) as f32 + 0.5) * f32::EPSILON
    }

    /// Returns a standard normal number, made from two words by the Box-Muller transform. That takes a
    /// logarithm and a cosine, so a kernel's result may differ from the host's in its last bits.
    pub fn normal(&mut self) -> f32 {
        let radius = (-2.0 * self.uniform().ln()).sqrt();
        radius * (std::f32::consts::TAU * self.uniform()).cos()
    }
}

impl rand::TryRng for Philox {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.next_u32())
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.next_u64())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand::rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u32())
    }
}

/// The seed's 16 bytes are `seed` and then `stream`, both little-endian.
impl rand::SeedableRng for Philox {
    type Seed = [u8; 16];

    fn from_seed(bytes: [u8; 16]) -> Philox {
        let both = u128::from_le_bytes(bytes);
        Philox::new(both as u64, (both >> 64) as u64)
    }
}
