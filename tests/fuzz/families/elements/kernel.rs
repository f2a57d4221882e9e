//! The programs of this family, and their interpreter.

use crate::bits::Bits;
use crate::program::{ARGS, Expr, I};

/// A struct with padding, whose fields have three sizes.
#[derive(Clone, Copy, pitchstone::prelude::Element)]
pub struct Sample {
    pub tag: u8,
    pub level: u16,
    pub weight: u32,
}

impl Bits for Sample {
    fn from_bits(bits: u128) -> Sample {
        Sample { tag: bits as u8, level: (bits >> 8) as u16, weight: (bits >> 24) as u32 }
    }

    fn to_bits(self) -> u128 {
        u128::from(self.tag) | u128::from(self.level) << 8 | u128::from(self.weight) << 24
    }
}

/// An arithmetic expression, evaluated in the output's element type.
#[derive(Clone, Copy, Debug)]
pub enum Formula {
    X,
    Y,
    /// The element being overwritten, or `x` if the kernel writes a fresh output.
    Old,
    /// The element's index, modulo 128.
    Index,
    /// The argument `p`, modulo 128.
    Arg,
    Const(u8),
    Add(&'static Formula, &'static Formula),
    Sub(&'static Formula, &'static Formula),
    Mul(&'static Formula, &'static Formula),
    /// The first operand if it is less than the second, and otherwise the second.
    Less(&'static Formula, &'static Formula),
}

/// How the `n` elements of an input are selected.
#[derive(Clone, Copy, Debug)]
pub enum Read {
    Whole,
    Skip(Expr),
    Rev(Expr),
    StepBy(Expr),
    /// Element `i` is read at this index, which is an expression in `i`.
    At(Expr),
}

/// How the `n` results are distributed over threads, warps and blocks.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Flat,
    Reversed,
    /// Two chained `Push`es, split at this index.
    Chained(Expr),
    ChunksPerThread(Expr),
    ChunksPerWarp(Expr),
    ChunksPerBlock(Expr),
    /// Each block stores a tile of this size, and reads it backwards.
    Tiles(usize),
}

/// Where the results go.
#[derive(Clone, Copy, Debug)]
pub enum Sink {
    Output(Layout),
    WriteTo(Layout),
    Update,
    /// Assigns `cells[index]` for each `i`, skipping the multiples of `period`.
    Assign {
        index: Expr,
        period: Option<Expr>,
    },
}

#[derive(Debug)]
pub struct Elementwise {
    pub xs: Read,
    pub ys: Read,
    pub formula: Formula,
    pub sink: Sink,
}

twice! {
    use [crate::program::evaluate];

    /// Evaluates `formula`. `operands` holds `x`, `y` and the old element.
    #[kernel]
    fn compute<Z: Num>(#[comptime] formula: &Formula, operands: [Z; 3], i: usize, arg: usize) -> Z {
        match *formula {
            Formula::X => operands[0],
            Formula::Y => operands[1],
            Formula::Old => operands[2],
            Formula::Index => (i % 128).cast::<Z>(),
            Formula::Arg => (arg % 128).cast::<Z>(),
            Formula::Const(value) => convert::<u8, Z>(value),
            Formula::Add(a, b) => compute(a, operands, i, arg) + compute(b, operands, i, arg),
            Formula::Sub(a, b) => compute(a, operands, i, arg) - compute(b, operands, i, arg),
            Formula::Mul(a, b) => compute(a, operands, i, arg) * compute(b, operands, i, arg),
            Formula::Less(a, b) => {
                let (a, b) = (compute(a, operands, i, arg), compute(b, operands, i, arg));
                if a < b { a } else { b }
            }
        }
    }

    #[kernel]
    fn view<T: Element>(#[comptime] read: &'static Read, xs: Pull<T>, vars: Vars) -> Pull<T> {
        let n = vars[0];
        match read {
            Read::Whole => xs,
            Read::Skip(first) => xs.skip(size(first, &vars)).take(n),
            Read::Rev(first) => xs.skip(size(first, &vars)).take(n).rev(),
            Read::StepBy(step) => xs.step_by(size(step, &vars)).take(n),
            Read::At(index) => Pull::from_fn(n, move |i| at(xs, size(index, &bind(vars, comptime!(I), i)))),
        }
    }

    #[kernel]
    fn lay_out<Z: Element>(#[comptime] layout: &'static Layout, results: Pull<Z>, vars: &Vars) -> Push<Z> {
        match layout {
            Layout::Flat => results.push(),
            Layout::Reversed => results.push().rev(),
            Layout::Chained(mid) => results.skip(size(mid, vars)).push().chain(results.take(size(mid, vars)).push()),
            Layout::ChunksPerThread(n) => results.chunks(size(n, vars)).per_thread(|chunk| chunk.push()),
            Layout::ChunksPerWarp(n) => results.chunks(size(n, vars)).per_warp(|chunk| chunk.push()),
            Layout::ChunksPerBlock(n) => results.chunks(size(n, vars)).per_block(|chunk| chunk.push()),
            Layout::Tiles(n) => results.split_up(comptime!(*n)).per_block(|tile| tile.compute().rev().push()),
        }
    }

    /// Runs `program` with the element function `f`, which takes an index, `x`, `y` and the old element.
    /// Where there is no old element, `unwritten(x)` is passed in its place.
    #[kernel]
    fn elementwise<X: Element, Y: Element, Z: Element>(
        #[comptime] program: &'static Elementwise,
        xs: Pull<X>,
        ys: Pull<Y>,
        cells: Mutable<Z>,
        args: [usize; ARGS],
        unwritten: impl Fn(X) -> Z + Copy + Sync + 'static,
        f: impl Fn(usize, X, Y, Z) -> Z + Copy + Sync + 'static,
    ) -> Push<Z> {
        let vars = start(args, xs.len(), ys.len());
        let pairs = view(comptime!(&program.xs), xs, vars).zip(view(comptime!(&program.ys), ys, vars));
        let results = pairs.enumerate().map(move |(i, (x, y))| f(i, x, y, unwritten(x)));
        match comptime!(&program.sink) {
            Sink::Output(layout) => return lay_out(layout, results, &vars),
            Sink::WriteTo(layout) => lay_out(layout, results, &vars).write_to(cells),
            Sink::Update => {
                cells.update(move |i, old| {
                    let (x, y) = at(pairs, i);
                    f(i, x, y, old)
                });
            }
            Sink::Assign { index, period } => pairs.enumerate().for_each(move |(i, (x, y))| {
                let vars = bind(vars, comptime!(I), i);
                let is_due = match period {
                    Some(period) => remainder(i, size(period, &vars)) != 0,
                    None => true,
                };
                if is_due {
                    set(cells, size(index, &vars), f(i, x, y, get(cells, size(index, &vars))));
                }
            }),
        }
        nothing::<Z>()
    }

    #[kernel]
    pub fn numbers<X: Num, Y: Num, Z: Num>(
        #[comptime] program: &'static Elementwise,
        xs: Pull<X>,
        ys: Pull<Y>,
        cells: Mutable<Z>,
        args: [usize; ARGS],
    ) -> Push<Z> {
        let f = move |i: usize, x: X, y: Y, old: Z| {
            compute(comptime!(&program.formula), [x.cast::<Z>(), y.cast::<Z>(), old], i, args[4])
        };
        elementwise(program, xs, ys, cells, args, |x: X| x.cast::<Z>(), f)
    }

    /// Runs `program` on elements that are arrays. Only the first two components change, which tests partial
    /// updates.
    #[kernel]
    pub fn arrays<T: Num, const LEN: usize>(
        #[comptime] program: &'static Elementwise,
        xs: Pull<[T; LEN]>,
        ys: Pull<T>,
        cells: Mutable<[T; LEN]>,
        args: [usize; ARGS],
    ) -> Push<[T; LEN]> {
        let f = move |i: usize, x: [T; LEN], y: T, old: [T; LEN]| {
            let mut new = old;
            new[0] = compute(comptime!(&program.formula), [x[LEN - 1], y, old[0]], i, args[4]);
            new[1] = compute(comptime!(&program.formula), [x[0], x[1], old[1]], i, args[4]);
            new
        };
        elementwise(program, xs, ys, cells, args, |x: [T; LEN]| x, f)
    }

    #[kernel]
    pub fn structs(
        #[comptime] program: &'static Elementwise,
        xs: Pull<Sample>,
        ys: Pull<[u8; 3]>,
        cells: Mutable<Sample>,
        args: [usize; ARGS],
    ) -> Push<Sample> {
        let f = move |i: usize, x: Sample, y: [u8; 3], old: Sample| {
            let operands = [x.level + x.weight as u16, y[0] as u16 * 256 + y[2] as u16, old.level];
            let level = compute(comptime!(&program.formula), operands, i, args[4]);
            Sample { tag: old.tag + y[1], level, weight: old.weight }
        };
        elementwise(program, xs, ys, cells, args, |x: Sample| x, f)
    }
}
