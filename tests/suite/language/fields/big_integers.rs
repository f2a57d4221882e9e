//! Arithmetic on integers of 256 bits.

use std::cmp::Ordering;
use std::ops::{Add, Mul};

use pitchstone::prelude::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
struct U256([u64; 4]);

#[kernel(host)]
impl U256 {
    const ONE: U256 = U256([1, 0, 0, 0]);

    fn compare(&self, other: &U256) -> Ordering {
        self.0.iter().rev().cmp(other.0.iter().rev())
    }

    fn bits(&self) -> u32 {
        self.0
            .iter()
            .rposition(|&limb| limb != 0)
            .map_or(0, |i| 64 * (i as u32 + 1) - self.0[i].leading_zeros())
    }

    fn pow(mut self, mut exponent: u32) -> U256 {
        let mut result = Self::ONE;
        while exponent > 0 {
            if exponent & 1 == 1 {
                result = result * self;
            }
            self = self * self;
            exponent >>= 1;
        }
        result
    }
}

#[kernel(host)]
impl Add for U256 {
    type Output = U256;

    fn add(mut self, other: U256) -> U256 {
        let mut carry = false;
        for (a, &b) in self.0.iter_mut().zip(other.0.iter()) {
            (*a, carry) = a.carrying_add(b, carry);
        }
        self
    }
}

#[kernel(host)]
impl Mul for U256 {
    type Output = U256;

    fn mul(self, other: U256) -> U256 {
        let mut product = U256::default();
        for (i, &a) in self.0.iter().enumerate() {
            let mut carry = 0u128;
            for (out, &b) in product.0[i..].iter_mut().zip(&other.0) {
                let wide = a as u128 * b as u128 + *out as u128 + carry;
                *out = wide as u64;
                carry = wide >> 64;
            }
        }
        product
    }
}

#[kernel(host)]
fn work(a: U256, b: U256) -> (U256, Ordering, u32) {
    let power = a.pow(b.0[0] as u32 % 9);
    (power + a * b, a.compare(&b), power.bits())
}

#[test]
fn big_integers_multiply() -> pitchstone::Result<()> {
    let mut pairs = random_vec::<(U256, U256)>(100);
    pairs[0] = (U256([u64::MAX, 0, 0, 0]), U256([2, 0, 0, 0]));
    let cuda = Cuda::new()?;
    let kernel =
        cuda.capture(64, kernel_fn!(|pairs: Pull<(U256, U256)>| pairs.map(|(a, b)| work(a, b)).push()))?;
    let results = kernel.call((&cuda.copy_in(&pairs)?,))?.copy_out()?;
    assert_eq!(results, pairs.iter().map(|&(a, b)| work(a, b)).collect::<Vec<_>>());
    // With m = 2^64 - 1, m * m + 2 * m is 2^128 - 1.
    assert_eq!(results[0], (U256([u64::MAX, u64::MAX, 0, 0]), Ordering::Greater, 128));
    Ok(())
}
