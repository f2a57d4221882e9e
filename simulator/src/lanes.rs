//! Warp-wide values: lane masks, a register across all 32 lanes, and pure functions applied to every lane.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

/// The number of lanes in a warp.
pub const LANES: usize = 32;

/// A set of lanes, with bit `i` for lane `i`.
pub type Mask = u32;

/// Iterates over the lanes in `mask`, lowest first.
#[inline]
pub fn each(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| first(mask))?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// Returns the lanes of `mask` for which `passes` is true.
#[inline]
pub fn filter_lanes(mask: Mask, passes: impl Fn(usize) -> bool) -> Mask {
    each(mask).fold(0, |all, lane| all | Mask::from(passes(lane)) << lane)
}

/// Returns the lowest lane in `mask`, which must not be empty.
#[inline]
pub fn first(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % LANES
}

/// One register's value in each lane of a warp. An instruction that reads a narrower type ignores the upper
/// bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(align(64))]
pub struct Row(pub [u64; LANES]);

impl Row {
    pub const ZERO: Row = Row::splat(0);

    pub const fn splat(value: u64) -> Row {
        Row([value; LANES])
    }

    /// Reads the row as predicates, and returns the lanes in which it is true.
    #[inline]
    pub fn mask(&self) -> Mask {
        let byte = |lanes: &[u64]| lanes.iter().enumerate().fold(0, |all, (i, bit)| all | (bit & 1) << i);
        self.0.chunks_exact(8).enumerate().fold(0, |all, (i, lanes)| all | (byte(lanes) as Mask) << (8 * i))
    }

    /// Copies the lanes in `mask` from `from`, and keeps the others.
    #[inline]
    pub fn blend(&mut self, from: &Row, mask: Mask) {
        if mask == Mask::MAX {
            *self = *from;
        } else {
            each(mask).for_each(|lane| self[lane] = from[lane]);
        }
    }
}

impl Index<usize> for Row {
    type Output = u64;

    #[inline]
    fn index(&self, lane: usize) -> &u64 {
        &self.0[lane]
    }
}

impl IndexMut<usize> for Row {
    #[inline]
    fn index_mut(&mut self, lane: usize) -> &mut u64 {
        &mut self.0[lane]
    }
}

/// A function of one lane's four operands.
pub trait LaneFn: Fn([u64; 4]) -> u64 + Send + Sync + 'static {}

impl<F: Fn([u64; 4]) -> u64 + Send + Sync + 'static> LaneFn for F {}

type RowFn = dyn Fn(&mut Row, &[&Row; 4], Mask) + Send + Sync;

/// A pure instruction, as a function of whole rows. It computes at least the active lanes, and never panics,
/// whatever the operands hold.
#[derive(Clone)]
pub struct Compute {
    apply: Arc<RowFn>,
    /// Whether the function only moves or masks bits, so that the sanitizer can track uninitialised bits
    /// through it one by one. Otherwise one uninitialised input bit taints the whole result.
    pub bitwise: bool,
}

impl Compute {
    /// Wraps a cheap, branch-free function. It runs on all 32 lanes, active or not, with the host's SIMD
    /// instructions.
    pub fn simd(f: impl LaneFn) -> Compute {
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx2,fma")]
            fn with_avx2(f: &impl LaneFn, to: &mut Row, from: &[&Row; 4]) {
                all_lanes(f, to, from);
            }
            if !(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")) {
                return Compute::scalar(f);
            }
            // SAFETY: the processor has both features, as just checked.
            Compute::new(Arc::new(move |to, from, _| unsafe { with_avx2(&f, to, from) }))
        }
        #[cfg(not(target_arch = "x86_64"))]
        Compute::new(Arc::new(move |to, from, _| all_lanes(&f, to, from)))
    }

    /// Wraps any function. It runs on the active lanes only, one at a time.
    pub fn scalar(f: impl LaneFn) -> Compute {
        Compute::new(Arc::new(move |to, [a, b, c, d], mask| {
            each(mask).for_each(|lane| to[lane] = f([a[lane], b[lane], c[lane], d[lane]]));
        }))
    }

    fn new(apply: Arc<RowFn>) -> Compute {
        Compute { apply, bitwise: false }
    }

    /// Marks the function as [`bitwise`](field@Compute::bitwise).
    pub fn bitwise(self) -> Compute {
        Compute { bitwise: true, ..self }
    }

    /// Computes `if p { a } else { b }` from the operands `[p, a, b]`.
    pub fn select() -> Compute {
        Compute::simd(|[p, a, b, _]| if p & 1 != 0 { a } else { b }).bitwise()
    }

    /// Zero- or sign-extends the low `bits` of the operand, and masks the result with `keep`.
    pub fn extend(bits: u32, signed: bool, keep: u64) -> Compute {
        let (low, sign) = (u64::MAX >> (64 - bits), u64::from(signed) << (bits - 1));
        Compute::simd(move |[a, ..]| ((a & low) ^ sign).wrapping_sub(sign) & keep).bitwise()
    }

    /// Shifts the first operand right by the second. `mask` covers the operand's type, `sign` is its sign bit
    /// (zero for a logical shift), and `count` masks the shift amount.
    pub fn shift_right(mask: u64, sign: u64, count: u64) -> Compute {
        Compute::simd(move |[a, by, ..]| {
            let fill = if a & sign != 0 { mask } else { 0 };
            ((a ^ fill) & mask).unbounded_shr((by & count) as u32) ^ fill
        })
    }

    /// Computes `to` from the operands `from`. Lanes outside `mask` may be overwritten too.
    #[inline]
    pub fn apply(&self, to: &mut Row, from: &[&Row; 4], mask: Mask) {
        (self.apply)(to, from, mask);
    }
}

#[inline(always)]
fn all_lanes(f: &impl LaneFn, to: &mut Row, &[a, b, c, d]: &[&Row; 4]) {
    for lane in 0..LANES {
        to[lane] = f([a[lane], b[lane], c[lane], d[lane]]);
    }
}

/// Sign-extends the low `bits` of `value`.
#[inline]
pub fn sign_extend(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}
