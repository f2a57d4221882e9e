//! Fuzzes the index arithmetic of views. A chain of views is applied to a virtual array, which is computed
//! and never stored, of up to 2^64 - 1 elements. The kernel reads only a small window of the result.

use crate::bits;
use crate::case::{Case, Launch};
use crate::dice::{Dice, leak};
use crate::program::*;

/// The variable that holds the length of the current step's input.
const LEN: Expr = T;

/// The variable that, inside a `Step::Chain`, holds the length of the array to be appended.
const REST: Expr = U;

#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// A virtual array of this length, in which each element is a hash of its index.
    Virtual(Expr),
    /// A virtual matrix, in which each element is a hash of its row and column.
    Indices2d(Expr, Expr),
    Input,
}

/// A way to view an array as rows.
#[derive(Clone, Copy, Debug)]
pub enum Rows {
    SplitUp(Expr),
    Coalesce(Expr),
    Reshape(Expr, Expr),
    Windows(Expr),
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Same,
    Then(&'static Step, &'static Step),
    Skip(Expr),
    Take(Expr),
    Rev,
    Every(Expr),
    Odds,
    Resize(Expr),
    Enumerate,
    ZipRev,
    /// Zips the array with a virtual array of this length.
    Zip(Expr),
    /// Prepends another source, after applying a step to that source.
    Chain(Source, &'static Step),
    /// Splits the array at this index, and swaps the two parts.
    Rotate(Expr),
    Riffle,
    Triples,
    Gather {
        stride: Expr,
        offset: Expr,
    },
    RevChunks(Expr),
    /// Applies a step to each row, and flattens the result.
    EachRow(Rows, &'static Step),
    Transpose(Rows),
    Tile {
        rows: Rows,
        origin: (Expr, Expr),
        size: (Expr, Expr),
    },
}

/// How the window is read and written to the output.
#[derive(Clone, Copy, Debug)]
pub enum End {
    Push,
    PushRev,
    Indexed,
    GetOr,
    /// A single thread folds the window into a hash.
    Fold,
    ChunksPerWarp,
}

#[derive(Debug)]
pub struct Pipeline {
    source: Source,
    steps: Step,
    /// The index at which the window starts. The window has `q` elements.
    start: Expr,
    end: End,
}

twice! {
    use [crate::program::evaluate];

    #[kernel]
    fn hash(a: usize, b: usize) -> u32 {
        mix(mix(1, a as u64), b as u64)
    }

    #[kernel]
    fn source(#[comptime] which: &Source, vars: &Vars, input: Pull<u32>) -> Pull<u32> {
        match which {
            Source::Virtual(len) => Pull::from_fn(size(len, vars), |i| hash(0, i)),
            Source::Indices2d(rows, cols) => {
                Pull::indices_2d(size(rows, vars), size(cols, vars)).map(|(row, col)| hash(row * 77, col))
            }
            Source::Input => input,
        }
    }

    #[kernel]
    fn rows_of(#[comptime] rows: &Rows, xs: Pull<u32>, vars: &Vars) -> Pull<Pull<u32>> {
        match rows {
            Rows::SplitUp(n) => xs.split_up(size(n, vars)),
            Rows::Coalesce(n) => xs.coalesce(size(n, vars)),
            Rows::Reshape(rows, cols) => xs.reshape(size(rows, vars), size(cols, vars)),
            Rows::Windows(n) => xs.windows(size(n, vars)),
        }
    }

    #[kernel]
    fn step(#[comptime] which: &'static Step, xs: Pull<u32>, vars: Vars, input: Pull<u32>) -> Pull<u32> {
        let vars = bind(vars, comptime!(LEN), xs.len());
        match which {
            Step::Same => xs,
            Step::Then(first, second) => step(second, step(first, xs, vars, input), vars, input),
            Step::Skip(n) => xs.skip(size(n, &vars)),
            Step::Take(n) => xs.take(size(n, &vars)),
            Step::Rev => xs.rev(),
            Step::Every(n) => xs.step_by(size(n, &vars)),
            Step::Odds => xs.odds(),
            Step::Resize(len) => xs.resize(size(len, &vars), 9),
            Step::Enumerate => xs.enumerate().map(|(i, x)| hash(x as usize, i)),
            Step::ZipRev => xs.zip(xs.rev()).map(|(a, b)| 3 * a + b),
            Step::Zip(len) => Pull::indices(size(len, &vars)).rev().zip(xs).map(|(i, x)| hash(x as usize, i)),
            Step::Chain(other, steps) => {
                step(steps, source(other, &vars, input), bind(vars, comptime!(REST), xs.len()), input).chain(xs)
            }
            Step::Rotate(mid) => {
                let (head, tail) = xs.split_at(size(mid, &vars));
                tail.chain(head)
            }
            Step::Riffle => xs.halve().1.interleave(xs.halve().0),
            Step::Triples => xs.array_chunks::<3>().map(|[a, _, c]| a * 5 + c),
            Step::Gather { stride, offset } => {
                let (stride, offset) = (size(stride, &vars), size(offset, &vars));
                xs.gather(Pull::from_fn(xs.len(), move |i| (i * stride + offset) % xs.len()))
            }
            Step::RevChunks(n) => xs.chunks(size(n, &vars)).map(|chunk| chunk.rev()).flatten(),
            Step::EachRow(rows, inner) => {
                rows_of(rows, xs, &vars).map(move |row| step(inner, row, vars, input)).flatten()
            }
            Step::Transpose(rows) => rows_of(rows, xs, &vars).transpose().flatten(),
            Step::Tile { rows, origin: (row, col), size: (height, width) } => {
                let origin = (size(row, &vars), size(col, &vars));
                rows_of(rows, xs, &vars).tile(origin, (size(height, &vars), size(width, &vars)), 7).flatten()
            }
        }
    }

    #[kernel]
    pub fn top(
        #[comptime] pipeline: &'static Pipeline,
        input: Pull<u32>,
        ys: Pull<u32>,
        _cells: Mutable<u32>,
        args: [usize; ARGS],
    ) -> Push<u32> {
        let vars = start(args, input.len(), ys.len());
        let xs = step(comptime!(&pipeline.steps), source(comptime!(&pipeline.source), &vars, input), vars, input);
        let (first, len) = (size(comptime!(&pipeline.start), &bind(vars, comptime!(LEN), xs.len())), args[5]);
        let window = xs.skip(first).take(len);
        let out = match comptime!(pipeline.end) {
            End::Push => window.push(),
            End::PushRev => window.push().rev(),
            End::Indexed => Pull::from_fn(len.min(xs.len()), move |i| at(xs, first + i)).push(),
            End::GetOr => Pull::from_fn(len, move |i| xs.get_or(first + i, 5)).push(),
            End::Fold => Pull::indices(1).per_thread(move |_| window.fold(0u32, |hash, x| mix(hash, x as u64))),
            End::ChunksPerWarp => window.chunks(40).per_warp(|chunk| chunk.rev().push()),
        };
        out.chain(Pull::from_fn(1, move |_| hash(0, xs.len())).push())
    }
}

/// Returns an element count. It is never the constant zero, which capture may reject.
fn amount(dice: &mut Dice) -> Expr {
    let (small, huge) = (lit(dice.pick(&[1, 2, 3, 4, 7, 32])), lit(dice.huge().max(1)));
    dice.pick(&[K, K, C, D, D, small, small, huge])
}

fn position(dice: &mut Dice) -> Expr {
    let (amount, back) = (amount(dice), LEN.with(Op::SaturatingSub, dice.pick(&[C, Q])));
    dice.pick(&[amount % LEN.with(Op::Max, 1), amount % LEN.with(Op::Max, 1), amount, LEN / 2, back, back])
}

/// Returns a step that usually trims the array to whole rows, and the view of it as rows.
fn rows(dice: &mut Dice) -> (Step, Rows) {
    let n = amount(dice).min(LEN + D % 2).with(Op::Max, K.min(1));
    let rows = dice.pick(&[Rows::SplitUp(n), Rows::SplitUp(n), Rows::Coalesce(n), Rows::Reshape(LEN / n, n)]);
    match dice.below(10) {
        0 => (Step::Same, dice.pick(&[Rows::SplitUp(K), Rows::Reshape(N, K)])),
        1 | 2 => (Step::Take(LEN / dice.pick(&[1, 8, 8])), Rows::Windows(C)),
        _ => (Step::Take(LEN / n * n), rows),
    }
}

fn then(first: Step, second: Step) -> Step {
    Step::Then(leak(first), leak(second))
}

fn any_source(dice: &mut Dice) -> Source {
    let virtual_len = dice.pick(&[P, P, N * K, N * K, D, lit(u64::MAX) - C]);
    dice.pick(&[
        Source::Virtual(virtual_len),
        Source::Virtual(virtual_len),
        Source::Indices2d(N, K),
        Source::Input,
    ])
}

fn step(dice: &mut Dice) -> Step {
    let (trim, rows) = rows(dice);
    match dice.below(26) {
        0 | 1 => Step::Skip(position(dice)),
        2 | 3 => Step::Take(position(dice)),
        4..6 => Step::Rev,
        6 | 7 => Step::Every(amount(dice)),
        8 => dice.pick(&[Step::Odds, Step::Triples]),
        9 => Step::Resize(dice.pick(&[P, D, LEN + C])),
        10 => Step::Enumerate,
        11 => dice.pick(&[Step::ZipRev, Step::Zip(LEN), Step::Zip(LEN.min(P))]),
        12..15 => {
            let fitting = Step::Take(lit(u64::MAX) - REST);
            let steps = dice.pick(&[Step::Same, Step::Rev, fitting, fitting]);
            Step::Chain(any_source(dice), leak(steps))
        }
        15 => Step::Rotate(position(dice).min(LEN + C / 8)),
        16 => Step::Riffle,
        17 => Step::Gather { stride: amount(dice), offset: amount(dice) },
        18 | 19 => Step::RevChunks(amount(dice)),
        20 | 21 => {
            let inner =
                [Step::Same, Step::Rev, Step::Skip(lit(1)), Step::Take(C), Step::Enumerate, Step::Odds];
            then(trim, Step::EachRow(rows, leak(dice.pick(&inner))))
        }
        22..25 => then(trim, Step::Transpose(rows)),
        _ => {
            let origin = (dice.pick(&[lit(u64::MAX), D, N - 2]), dice.pick(&[lit(u64::MAX), C, K - 2]));
            then(trim, Step::Tile { rows, origin, size: (dice.pick(&[C, N]), dice.pick(&[C, lit(4), K])) })
        }
    }
}

pub fn case(dice: &mut Dice) -> Case {
    let (source, threads) = (any_source(dice), dice.threads());
    let steps = (0..dice.below(3)).fold(step(dice), |steps, _| then(steps, step(dice)));
    let near = |limit: Expr| (limit % LEN.with(Op::Max, 1)).with(Op::SaturatingSub, Q / 2);
    let starts =
        [lit(0), LEN.with(Op::SaturatingSub, Q), near(LEN / 2), near(D), near(P), near(lit(1 << 32))];
    let ends = [
        End::Push,
        End::Push,
        End::Push,
        End::PushRev,
        End::Indexed,
        End::GetOr,
        End::Fold,
        End::ChunksPerWarp,
    ];
    let pipeline = leak(Pipeline { source, steps, start: dice.pick(&starts), end: dice.pick(&ends) });
    Case::new(pipeline, threads, on_device::top, on_host::top).with_launches(dice, |_, dice| {
        // Either every size is small, or `n * k` is near the limit of some integer type.
        let is_small = dice.chance(25);
        let mut size = || if is_small { dice.within(1..200) } else { dice.huge().max(1) };
        let (area, d, p, any) = (size(), size(), size(), size());
        let k = dice.pick(&[1, 3, 4, 5, 17, 1 << 16, (1 << 32) - 1, (1 << 32) + 1, any]).min(area);
        let q = dice.pick(&[1, 7, 20, 33, 4 * threads as u64 + 5]);
        let (args, len) = ([area / k, k, dice.within(1..9), d, p, q], dice.pick(&[1, 12, 60, 256, 300]));
        Launch { args, xs: bits::random::<u32>(dice, len), ..Launch::default() }
    })
}
