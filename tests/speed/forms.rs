//! Checks that iterators, `Option` and slices cost no more than the explicit loops and sentinels that they
//! replace.

use pitchstone::prelude::*;
use pitchstone_codegen::toolchain::nvcc_for_test;

/// The greatest allowed ratio of a kernel's instructions to those of its reference, which has explicit loops.
const MOST: f64 = 1.1;

type Rows = fn(Pull<u32>, Pull<u32>) -> Push<u32>;

fn assert_within_limits(name: &str, ours: Rows, reference: Rows) -> pitchstone::Result<()> {
    if nvcc_for_test().is_none() {
        return Ok(());
    }
    let cuda = Cuda::builder().simulator().setting("PITCHSTONE_COMPILER", "nvcc").build()?;
    let offsets: Vec<u32> = (0..=128).map(|row| row * 48 + row * row % 13).collect();
    let values: Vec<u32> = (0..offsets[128]).map(|i| i.wrapping_mul(2_654_435_761) >> 22).collect();
    let (values, offsets) = (cuda.copy_in(&values)?, cuda.copy_in(&offsets)?);
    let run = |kernel: Rows| {
        let kernel = cuda.capture(128, kernel)?;
        cuda.profile(|| kernel.call((&values, &offsets))?.copy_out())
    };
    let (ours, reference) = (run(ours)?, run(reference)?);
    assert_eq!(ours.0, reference.0);
    let ratio = ours.1.instructions() as f64 / reference.1.instructions() as f64;
    println!("{name:24} {:6} / {:6} = {ratio:.2}", ours.1.instructions(), reference.1.instructions());
    assert!(ratio <= MOST, "{name} takes {ratio:.2} times its reference's instructions");
    Ok(())
}

/// Defines a test for each pair of function bodies. Both compute one row, from `start` to `end` in `xs`: the
/// first with iterators, `Option` or slices, and the second, the reference, with loops and sentinels.
macro_rules! pairs {
    ($($name:ident: |$xs:ident, $start:ident, $end:ident| $ours:block, $reference:block)*) => {$(
        #[test]
        #[allow(clippy::needless_range_loop)]
        fn $name() -> pitchstone::Result<()> {
            #[kernel]
            fn ours($xs: Pull<u32>, offsets: Pull<u32>) -> Push<u32> {
                offsets.windows(2).per_thread(|ends| {
                    let ($start, $end) = (ends[0] as usize, ends[1] as usize);
                    $ours
                })
            }
            #[kernel]
            fn reference($xs: Pull<u32>, offsets: Pull<u32>) -> Push<u32> {
                offsets.windows(2).per_thread(|ends| {
                    let ($start, $end) = (ends[0] as usize, ends[1] as usize);
                    $reference
                })
            }
            assert_within_limits(stringify!($name), ours, reference)
        }
    )*};
}

#[kernel]
fn dot(a: &[u32], b: &[u32]) -> u32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[kernel]
fn hit(x: f32, along: f32) -> Option<f32> {
    let (b, c) = (x * 0.01 - along * 0.001, (x - 500.0) * (x - 500.0) * 1e-4 + 1.0);
    if b * b - c < 0.0 {
        return None;
    }
    let t = b - (b * b - c).sqrt();
    (t > 1e-3).then_some(t)
}

#[kernel]
fn hit_or_infinity(x: f32, along: f32) -> f32 {
    let (b, c) = (x * 0.01 - along * 0.001, (x - 500.0) * (x - 500.0) * 1e-4 + 1.0);
    if b * b - c < 0.0 {
        return f32::INFINITY;
    }
    let t = b - (b * b - c).sqrt();
    if t > 1e-3 { t } else { f32::INFINITY }
}

pairs! {
    sum_of_products: |xs, start, end| { dot(&xs[start..end], &xs[..end - start]) }, {
        let mut sum = 0;
        for i in 0..end - start {
            sum += xs[start + i] * xs[i];
        }
        sum
    }

    filtered_sum: |xs, start, end| { xs[start..end].iter().filter(|&&x| x % 4 == 1).map(|x| x * x).sum() }, {
        let mut sum = 0;
        for i in start..end {
            let x = xs[i];
            if x % 4 == 1 {
                sum += x * x;
            }
        }
        sum
    }

    position: |xs, start, end| { xs[start..end].iter().position(|&x| x < 20).map_or(u32::MAX, |at| at as u32) }, {
        let mut found = u32::MAX;
        for i in start..end {
            if xs[i] < 20 {
                found = (i - start) as u32;
                break;
            }
        }
        found
    }

    argmin: |xs, start, end| { xs[start..end].iter().enumerate().min_by_key(|&(_, &x)| x).map_or(0, |(at, _)| at as u32) }, {
        let (mut best, mut at) = (u32::MAX, 0);
        for i in start..end {
            if xs[i] < best {
                (best, at) = (xs[i], i - start);
            }
        }
        at as u32
    }

    filtered_minimum: |xs, start, end| {
        xs[start..end].iter().filter_map(|x| x.checked_sub(500)).min().unwrap_or(u32::MAX)
    }, {
        let mut best = u32::MAX;
        for i in start..end {
            if xs[i] >= 500 {
                best = best.min(xs[i] - 500);
            }
        }
        best
    }

    best_so_far: |xs, start, end| {
        let mut best: Option<(u32, usize)> = None;
        for i in start..end {
            if let Some(score) = (xs[i] > 100).then(|| xs[i] ^ 77)
                && best.is_none_or(|(least, _)| score < least)
            {
                best = Some((score, i));
            }
        }
        best.map_or(0, |(_, i)| i as u32)
    }, {
        // A score can be any `u32`, so only the index has a value to spare.
        let (mut least, mut at) = (0, u32::MAX);
        for i in start..end {
            if xs[i] > 100 && (at == u32::MAX || xs[i] ^ 77 < least) { (least, at) = (xs[i] ^ 77, i as u32);
            }
        }
        if at == u32::MAX { 0 } else { at }
    }

    nearest_hit: |xs, start, end| {
        let mut nearest: Option<(f32, usize)> = None;
        for (i, &x) in xs[start..end].iter().enumerate() {
            if let Some(t) = hit(x as f32, end as f32)
                && nearest.is_none_or(|(best, _)| t < best)
            {
                nearest = Some((t, i));
            }
        }
        nearest.map_or(u32::MAX, |(_, i)| i as u32)
    }, {
        let (mut best, mut nearest) = (f32::INFINITY, u32::MAX);
        for i in start..end {
            let t = hit_or_infinity(xs[i] as f32, end as f32);
            if t < best {
                (best, nearest) = (t, (i - start) as u32);
            }
        }
        nearest
    }

    counted_after_a_filter: |xs, start, end| {
        let kept = xs[start..end].iter().take_while(|&&x| x > 5).filter(|&&x| x & 1 == 0).take(12);
        kept.enumerate().fold(0, |sum, (n, x)| sum + n as u32 * x)
    }, {
        let (mut sum, mut n) = (0, 0);
        for i in start..end {
            if n == 12 || xs[i] <= 5 {
                break;
            }
            if xs[i] & 1 == 0 {
                sum += n * xs[i];
                n += 1;
            }
        }
        sum
    }

    reversed_chain: |xs, start, end| {
        (start..end).step_by(2).chain(0..9).rev().fold(0, |hash, i| hash * 31 + xs[i])
    }, {
        let mut hash = 0;
        for i in (0..9).rev() {
            hash = hash * 31 + xs[i];
        }
        for i in (start..end).step_by(2).rev() {
            hash = hash * 31 + xs[i];
        }
        hash
    }

    small_arrays: |xs, start, end| {
        let mut sums = [0u32; 8];
        for chunk in xs[start..end].as_slice().chunks_exact(8) {
            sums.iter_mut().zip(chunk).for_each(|(sum, x)| *sum += x);
        }
        sums.into_iter().max().unwrap()
    }, {
        let mut sums = [0u32; 8];
        for chunk in 0..(end - start) / 8 {
            for k in 0..8 {
                sums[k] += xs[start + 8 * chunk + k];
            }
        }
        let mut most = 0;
        for k in 0..8 {
            most = most.max(sums[k]);
        }
        most
    }

    neighbours: |xs, start, end| {
        (start..end).map(|i| xs.get(i + 3).copied().unwrap_or(0) ^ i.checked_sub(2).map_or(1, |j| xs[j])).sum()
    }, {
        let mut sum = 0;
        for i in start..end {
            sum += (if i + 3 < xs.len() { xs[i + 3] } else { 0 }) ^ (if i >= 2 { xs[i - 2] } else { 1 });
        }
        sum
    }
}
