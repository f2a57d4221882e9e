//! Tests of loop-carried arrays whose length changes, or only appears to. Such arrays can still be stored,
//! and concatenated into an output.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::{assert_panics, cuda};

/// Defines tests that compare a block's code with plain Rust on three `n` by `n` matrices, for several `n`
/// and `steps`.
macro_rules! matrices {
    ($($name:ident: |$m:ident, $n:ident, $steps:ident| $device:block => $host:block)*) => {$(
        #[test]
        #[allow(unused_variables)]
        fn $name() -> Result<()> {
            let kernel = kernel_fn!(|xs: Pull<u32>, $n: usize, $steps: usize| {
                xs.split_up($n * $n).per_block(|$m| $device)
            });
            let cuda = cuda();
            let kernel = cuda.capture(32, kernel)?;
            for ($n, $steps) in [(1usize, 1usize), (5, 0), (5, 3), (37, 2)] {
                let host = random_vec::<u32>(3 * $n * $n);
                let expected: Vec<u32> = host.chunks($n * $n).flat_map(|$m| $host).collect();
                assert_eq!(kernel.call((&cuda.copy_in(&host)?, $n, $steps))?.copy_out()?, expected, "n = {}", $n);
            }
            Ok(())
        }
    )*};
}

matrices! {
    a_product_has_as_many_rows_as_the_vector: |m, n, steps| {
        let mut v = Pull::repeat(1u32, n);
        for _ in 0..steps {
            v = m.split_up(n).map(|row| row.zip_with(v, |a, b| a * b).iter().sum::<u32>()).compute();
        }
        v
    } => {
        let times = |v: Vec<u32>| m.chunks(n).map(|row| row.iter().zip(&v).map(|(a, b)| a * b).sum()).collect();
        (0..steps).fold(vec![1; n], |v, _| times(v))
    }

    rows_fold_into_the_first: |m, n, steps| {
        let rows = m.split_up(n);
        rows.fold(rows[0].compute(), |v, row| row.zip_with(v.rev(), |a, b| a + b).compute())
    } => {
        m.chunks(n).fold(m[..n].to_vec(), |v, row| row.iter().zip(v.iter().rev()).map(|(a, b)| a + b).collect())
    }

    an_array_shrinks_by_one: |m, n, steps| {
        let mut v = m.take(n).compute();
        while v.len() > 1 {
            v = v.windows(2).map(|w| 3 * w[0] + w[1]).compute();
        }
        v[0]
    } => {
        (1..n).fold(m[..n].to_vec(), |v, _| v.windows(2).map(|w| 3 * w[0] + w[1]).collect())
    }

    an_array_halves: |m, n, steps| {
        let mut v = m.compute();
        while v.len() > 1 {
            v = Pull::from_fn(v.len() / 2, |i| v[2 * i] ^ (3 * v[2 * i + 1])).compute();
        }
        v[0]
    } => {
        let halved = |v: Vec<u32>| (0..v.len() / 2).map(|i| v[2 * i] ^ (3 * v[2 * i + 1])).collect();
        (0..m.len().ilog2()).fold(m.to_vec(), |v, _| halved(v))
    }

    an_array_grows_once_and_is_stored_again: |m, n, steps| {
        let mut v = m.take(1).compute();
        for step in 0..steps {
            v = m.map(|x| x + v[0] + step as u32).compute();
        }
        v.rev().compute()[0]
    } => {
        let next = |v: Vec<u32>, step: usize| m.iter().map(|x| x + v[0] + step as u32).collect();
        (0..steps).fold(m[..1].to_vec(), next).pop()
    }

    a_size_beside_an_array_stays_a_launch_constant: |m, n, steps| {
        let mut state = (m.take(n).compute(), n);
        for _ in 0..steps {
            state.0 = Pull::from_fn(state.1, |i| state.0[state.1 - 1 - i] + 1).compute();
        }
        state.0
    } => {
        (0..steps).fold(m[..n].to_vec(), |v, _| v.iter().rev().map(|x| x + 1).collect())
    }

    a_size_beside_an_array_may_change: |m, n, steps| {
        let mut state = (m.take(n).compute(), n, n);
        for _ in 0..steps {
            state.0 = state.0.map(|x| x + state.2 as u32).compute();
            (state.1, state.2) = (state.1 + 1, state.1);
        }
        state.0
    } => {
        let added: usize = (0..steps).map(|step| n + step.saturating_sub(1)).sum();
        m[..n].iter().map(move |x| x + added as u32)
    }

    a_prefix_is_stored_in_a_loop: |m, n, steps| {
        let mut total = 0;
        for t in 0..n {
            let prefix = m[..=t].map(|x| x / 3).compute();
            total += prefix[t / 2];
        }
        total
    } => {
        [(0..n).map(|t| m[t / 2] / 3).sum::<u32>()]
    }

    a_mutable_is_a_result: |m, n, steps| {
        let sums = Mutable::filled(n, 0u32);
        for row in m.split_up(n) {
            sums.update(|i, x| x + row[i]);
        }
        sums
    } => {
        (0..n).map(move |col| m[col..].iter().step_by(n).sum::<u32>())
    }
}

#[test]
fn a_length_that_is_not_the_expected_one_panics() -> Result<()> {
    let kernel = kernel_fn!(|xs: Pull<u32>, steps: u32| xs.split_up(8).per_block(|row| {
        let mut v = row.compute();
        for _ in 0..steps {
            v = v.take(2).rev().compute();
        }
        v
    }));
    let cuda = cuda();
    let (kernel, xs) = (cuda.capture(32, kernel)?, cuda.copy_in(&Vec::from_iter(0..16))?);
    assert_eq!(kernel.call((&xs, 3))?.copy_out()?, [1, 0, 9, 8]);
    assert_panics(kernel.call((&xs, 0)).and_then(|ys| ys.copy_out()), "8 elements follow 2");
    Ok(())
}

#[test]
fn an_array_that_keeps_growing_is_refused() {
    let kernel = kernel_fn!(|xs: Pull<u32>, n: usize| xs.split_up(n).per_block(|row| {
        let mut v = row.compute();
        for _ in 0..row[0] {
            v = v.chain(v).compute();
        }
        v[0]
    }));
    let message = cuda().capture(32, kernel).err().map(|error| error.to_string()).unwrap_or_default();
    assert!(message.contains("needs a length that is known at the launch"), "{message}");
}
