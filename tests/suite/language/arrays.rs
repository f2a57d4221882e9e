//! Compares views, push arrays and the `per_*` levels with the equivalent operations on slices and iterators.

use pitchstone::prelude::*;

use super::{assert_panics, cuda, run};

/// Defines a test that compares each `device => host` pair of expressions, for each `(xs.len(), n)` in
/// `$lens`. One kernel outputs all the device expressions in sequence, separated by `u32::MAX`.
macro_rules! views {
    ($name:ident, $lens:expr, |$xs:ident, $n:ident| $($device:expr => $host:expr;)*) => {
        #[test]
        fn $name() {
            let cuda = cuda();
            let kernel = kernel_fn!(|$xs: Pull<u32>, $n: usize| {
                let all = Pull::repeat(0u32, 0).push();
                $(let all = all.chain($device).chain(Pull::once(u32::MAX).push());)*
                all
            });
            let kernel = cuda.capture(64, kernel).unwrap();
            for (len, $n) in $lens {
                let $xs: &[u32] = &random_vec::<u32>(len).iter().map(|x| x >> 1).collect::<Vec<_>>();
                let got = kernel.call((&cuda.copy_in($xs).unwrap(), $n)).unwrap().copy_out().unwrap();
                let mut got = got.split(|&x| x == u32::MAX);
                $(
                    let expected: Vec<u32> = $host.into_iter().map(|x| x.to_owned()).collect();
                    assert_eq!(got.next().unwrap(), expected, "`{}` with {len} elements and n = {}", stringify!($device), $n);
                )*
            }
        }
    };
}

fn hash<'a>(xs: impl IntoIterator<Item = &'a u32>) -> u32 {
    xs.into_iter().fold(0, |hash, x| (hash * 31 + x) >> 1)
}

#[kernel]
fn hashed(xs: Pull<u32>) -> u32 {
    xs.fold(0, |hash, x| (hash * 31 + x) >> 1)
}

views!(flat_views_agree_with_iterators, [(0, 1), (1, 1), (2, 5), (7, 3), (1100, 1000), (1101, 7)], |xs, n|
    xs.rev().push() => xs.iter().rev();
    xs.take(n).push() => xs.iter().take(n);
    xs.skip(n).push() => xs.iter().skip(n);
    xs.step_by(n).push() => xs.iter().step_by(n);
    xs.evens().push() => xs.iter().step_by(2);
    xs.odds().push() => xs.iter().skip(1).step_by(2);
    xs.halve().1.chain(xs.halve().0).push() => xs[xs.len() / 2..].iter().chain(&xs[..xs.len() / 2]);
    xs.split_at(xs.len() / 3).1.push() => &xs[xs.len() / 3..];
    xs.evens().interleave(xs.odds()).push() => xs;
    xs.zip(xs.rev()).unzip().1.push() => xs.iter().rev();
    xs.enumerate().map(|(i, x)| x ^ i as u32).push() => xs.iter().zip(0..).map(|(x, i)| x ^ i);
    xs.gather(xs.map(|x| x % xs.len() as u32)).push() => xs.iter().map(|&x| xs[x as usize % xs.len()]);
    xs.resize(n, 9).push() => (0..n).map(|i| xs.get(i).unwrap_or(&9));
    xs.array_chunks::<3>().map(|[a, _, c]| a ^ c).push() => xs.chunks_exact(3).map(|c| c[0] ^ c[2]);
    Pull::from([xs.get_or(n, 4), xs.is_empty() as u32]).push() => [*xs.get(n).unwrap_or(&4), xs.is_empty() as u32];
    Pull::indices_2d(3, n).map(|(r, c)| (10 * r + c) as u32).push() => (0..3).flat_map(|r| (0..n).map(move |c| (10 * r + c) as u32));
);

views!(nested_views_agree_with_slices, [(0, 1), (6, 2), (6, 6), (1155, 33), (1155, 5)], |xs, n|
    xs.chunks(n + 1).map(hashed).push() => xs.chunks(n + 1).map(hash);
    xs.chunks(n + 1).map(|c| c.first() ^ c.last()).push() => xs.chunks(n + 1).map(|c| c[0] ^ c[c.len() - 1]);
    xs.chunks(n + 1).map(|c| c.rev()).flatten().push() => xs.chunks(n + 1).flat_map(|c| c.iter().rev());
    xs.split_up(n).rev().flatten().push() => xs.chunks(n).rev().flatten();
    xs.windows(n).map(hashed).push() => xs.windows(n).map(hash);
    xs.coalesce(n).map(hashed).push() => (0..xs.len() / n).map(|t| hash(xs[t..].iter().step_by(xs.len() / n)));
    xs.reshape(xs.len() / n, n).transpose().flatten().push() => (0..n).flat_map(|c| xs.iter().skip(c).step_by(n));
    xs.split_up(n).tile((0 - 1, n - 2), (3, 4), 7).flatten().push() => (0..12usize).map(|i| {
        let (row, col) = (i / 4 - 1, n - 2 + i % 4);
        if row < xs.len() / n && col < n { xs[row * n + col] } else { 7 }
    });
);

views!(push_arrays_agree_with_iterators, [(0, 1), (1, 1), (9, 4), (1001, 100)], |xs, n|
    xs.push().map(|x| x / 3).rev().take(n) => xs.iter().map(|x| x / 3).rev().take(n);
    xs.evens().push().interleave(xs.odds().push()) => xs;
    xs.push().permute(|i| (i + n) % xs.len()) => (0..xs.len()).map(|i| xs[(i + xs.len() - n) % xs.len()]);
    xs.scatter(xs.len(), |i, _| xs.len() - 1 - i) => xs.iter().rev();
    Push::from_fn(xs.len(), |out| xs.enumerate().for_each(|(i, x)| out.write(i, x))) => xs;
    xs.scan_with(0, |before, x| (x, before)) => [0].iter().chain(xs).take(xs.len());
    xs.chunks(n).scan_with(0, |top, c| (top.max(c.reduce(0, u32::max)), c.map(|x| x.max(top))))
        => xs.chunks(n).enumerate().flat_map(|(k, c)| c.iter().map(move |x| xs[..k * n].iter().fold(x, Ord::max)));
);

views!(levels_lay_results_end_to_end, [(0, 1), (1, 1), (100, 7), (1001, 100), (1024, 256)], |xs, n|
    xs.chunks(n).per_block(hashed) => xs.chunks(n).map(hash);
    xs.chunks(n).per_warp(|c| c.rev()) => xs.chunks(n).flat_map(|c| c.iter().rev());
    xs.chunks(n).per_thread(|c| c.push().rev()) => xs.chunks(n).flat_map(|c| c.iter().rev());
    xs.chunks(n).per_block(|c| c.take(3)) => xs.chunks(n).flat_map(|c| c.iter().take(3));
    xs.chunks(96).per_block(|c| c.chunks(32).per_warp(|w| w.chunks(4).per_thread(|t| t.rev())))
        => xs.chunks(4).flat_map(|c| c.iter().rev());
    xs.chunks(48).per_block(|c| c.resize(48, 0).split_up(8).compute().transpose().flatten())
        => xs.chunks(48).flat_map(|c| (0..48).map(move |i| c.get(i % 6 * 8 + i / 6).unwrap_or(&0)));
);

#[test]
fn a_wrong_shape_is_an_error_with_or_without_the_optional_passes() {
    #[kernel]
    fn shapes(xs: Pull<u32>, which: u32, n: usize) -> Push<u32> {
        Pull::once(which).per_block(|which| match which {
            0 => xs.zip_with(xs.take(n), |a, b| a + b).sum(),
            1 => xs.split_up(n).map(hashed).sum(),
            2 => xs.chunks(n).map(hashed).sum(),
            3 => xs.reshape(n, n).flatten().sum(),
            4 => xs.split_at(n).0.sum(),
            5 => xs.interleave(xs.take(n)).sum(),
            6 => xs.chunks(n).transpose().flatten().sum(),
            7 => xs.chunks(n).rev().flatten().sum(),
            8 => xs.take(n).last(),
            9 => xs.chunks(4)[n].sum(),
            _ => xs.gather(Pull::once(n)).sum(),
        })
    }
    let cuda = cuda();
    let xs = cuda.copy_in(&[1; 10]).unwrap();
    let cases = [
        (3, "`zip` needs equal lengths, but they are 10 and 3"),
        (3, "the length is 10 and the size is 3"),
        (0, "`chunks` needs a size of at least 1"),
        (4, "rows * cols = 16 elements, but the length is 10"),
        (11, "cannot split 10 elements after 11"),
        (3, "`interleave` needs equal lengths"),
        (4, "the first has 4 elements and the last 2"),
        (4, "only the last may be shorter"),
        (0, "the len is 0 but the index is 0"),
        (3, "the len is 3 but the index is 3"),
        (10, "the len is 10 but the index is 10"),
    ];
    for optional in [true, false] {
        let shapes = Capture::new(shapes).threads(32).optional_passes(optional).load(&cuda).unwrap();
        for (which, (n, words)) in (0..).zip(cases) {
            assert_panics(shapes.call((&xs, which, n)).and_then(|out| out.copy_out()), words);
        }
        assert_eq!(shapes.call((&xs, 0, 10)).unwrap().copy_out().unwrap(), [20]);
    }
}

#[test]
fn any_element_crosses_in_both_directions() {
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    struct Odd<T> {
        flag: bool,
        parts: (u8, u32, u8),
        inner: [T; 3],
    }

    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    struct Tagged(i16, f64);

    #[kernel]
    fn shuffle(xs: Pull<Odd<f16>>, tag: Tagged) -> (Push<Odd<Tagged>>, Push<f16>, Push<()>) {
        let changed = xs.map(|x| Odd {
            flag: !x.flag,
            parts: (x.parts.2, x.parts.1, x.parts.0),
            inner: x.inner.map(|part| Tagged(tag.0, tag.1 * part.to_f64())),
        });
        (changed.push(), xs.map(|Odd { inner, .. }| inner[1]).push(), xs.map(|_| ()).push())
    }
    let (cuda, xs) = (cuda(), random_vec::<Odd<f16>>(1500));
    let (odd, halves, units) =
        cuda.capture(64, shuffle).unwrap().call((&cuda.copy_in(&xs).unwrap(), Tagged(-3, 2.0))).unwrap();
    let expected = xs.iter().map(|x| Odd {
        flag: !x.flag,
        parts: (x.parts.2, x.parts.1, x.parts.0),
        inner: x.inner.map(|part| Tagged(-3, 2.0 * part.to_f64())),
    });
    assert_eq!(odd.copy_out().unwrap(), expected.collect::<Vec<_>>());
    assert_eq!(halves.copy_out().unwrap(), xs.iter().map(|x| x.inner[1]).collect::<Vec<_>>());
    assert_eq!(units.len(), xs.len());
}

#[test]
fn an_outputs_length_may_depend_on_a_condition() {
    let cuda = cuda();
    let kernel = kernel_fn!(|xs: Pull<u8>| xs
        .take(if xs.len() > 4 && xs.len() % 2 == 0 { xs.len() / 2 } else { 1 })
        .push());
    let kernel = cuda.capture(32, kernel).unwrap();
    assert_eq!(run(&kernel, &cuda, &[1, 2, 3, 4, 5, 6]).unwrap(), [1, 2, 3]);
    assert_eq!(run(&kernel, &cuda, &[1, 2, 3, 4, 5]).unwrap(), [1]);
}
