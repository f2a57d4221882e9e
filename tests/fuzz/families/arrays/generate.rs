//! The programs of this family, and their random generator.

use rand::RngExt;
use rand::rngs::StdRng;

use super::host::BINS;
use super::scalar::{Expr, OPERATIONS, Stmt};
use crate::case::Launch;
use crate::dice::leak;

/// An array length: a constant, or `arg % bound`, which is known only at run time.
#[derive(Clone, Copy, Debug)]
pub enum Len {
    Known(usize),
    Below(usize),
}

/// One step of a pipeline, which transforms an array into another.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Same,
    Then(&'static Step, &'static Step),
    Map(&'static Stmt),
    Rev,
    Take(Len),
    Skip(Len),
    Every(usize),
    Resize(Len),
    Chain(&'static Step),
    ZipRev,
    Riffle,
    Gather,
    Windows(usize),
    ChunkSums(usize),
    RevChunks(usize),
    Pairs,
    Tile(usize, usize),
    // The steps below run only inside a block, a warp or a thread. A step that has a length first resizes its
    // input to that length.
    MinusSum,
    MinusProduct,
    Compute(usize),
    Transpose(usize, usize),
    Scatter(usize),
    Scan(usize, bool),
    Sort(usize),
    Rotations(usize),
    Histogram(usize),
    /// `Inner(len, chunk_len, by_warps, step)` applies `step` to each chunk, in a warp or in a thread.
    Inner(usize, usize, bool, &'static Step),
}

/// The final operation of the kernel, which consumes a view of the input.
#[derive(Clone, Copy, Debug)]
pub enum End {
    Push,
    /// `Per(level, chunk_len, step, result_len)` applies `step` to each chunk, in a block (level 0), a warp
    /// (1) or a thread (2). Each result is resized to `result_len`, or else to its chunk's length.
    Per(u8, usize, &'static Step, Option<usize>),
    Sum,
    Product,
    Scan,
    Count,
}

/// A whole program: a view of the input, and the operation that consumes it.
pub type Top = (&'static Step, End);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Thread,
    Warp,
    Block,
    Grid,
}

pub struct Generator<'a>(pub &'a mut StdRng);

impl Generator<'_> {
    fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn number(&mut self) -> u32 {
        let any = self.0.random::<u32>();
        self.pick(&[0, 1, 2, 3, 4, 7, 8, 31, 32, 255, u32::MAX, 1 << 31, any, any >> 16, any >> 24])
    }

    fn size(&mut self, level: Level) -> usize {
        match level {
            Level::Thread => self.pick(&[1, 2, 3, 4, 8, 35]),
            Level::Warp => self.pick(&[1, 7, 32, 33, 64, 128]),
            _ => self.pick(&[1, 20, 32, 64, 100, 128, 256, 384, 512]),
        }
    }

    fn len(&mut self, level: Level) -> Len {
        let size = self.size(level);
        self.pick(&[Len::Known(size), Len::Known(size - 1), Len::Below(2 * size)])
    }

    fn expr(&mut self, depth: usize) -> &'static Expr {
        leak(match self.below(if depth == 0 { 5 } else { 40 }) {
            0..3 => Expr::Var(self.below(4)),
            3..5 => Expr::Const(self.number()),
            5..9 => Expr::If(self.expr(depth - 1), self.expr(depth - 1), self.expr(depth - 1)),
            9..11 => Expr::Element(self.expr(depth - 1)),
            11..14 => Expr::Input(self.expr(depth - 1), self.below(3)),
            _ => Expr::Binary(self.below(OPERATIONS), self.expr(depth - 1), self.expr(depth - 1)),
        })
    }

    fn stmt(&mut self, depth: usize) -> &'static Stmt {
        leak(match self.below(if depth == 0 { 4 } else { 12 }) {
            0..3 => Stmt::Assign(self.below(3), self.expr(2)),
            3 => Stmt::AddAt(self.expr(0), self.expr(1)),
            4..7 => Stmt::Then(self.stmt(depth - 1), self.stmt(depth - 1)),
            7..9 => Stmt::If(self.expr(1), self.stmt(depth - 1), self.stmt(depth - 1)),
            _ => Stmt::Loop(self.below(4), self.expr(1), self.stmt(depth - 1)),
        })
    }

    fn step(&mut self, level: Level, depth: usize) -> &'static Step {
        let (size, small) = (self.size(level), 1 + self.below(5));
        leak(match self.below(if level == Level::Grid { 19 } else { 38 }) {
            0..4 => {
                let depth = self.below(3);
                Step::Map(self.stmt(depth))
            }
            4 => Step::Rev,
            5 => Step::Take(self.len(level)),
            6 => Step::Skip(self.pick(&[Len::Known(1), Len::Known(4), Len::Below(9)])),
            7 => Step::Every(small),
            8 => Step::Resize(self.len(level)),
            9 if depth > 0 => Step::Chain(self.step(Level::Grid, 0)),
            10 => Step::ZipRev,
            11 => Step::Riffle,
            12 => Step::Gather,
            13 => Step::Windows(small.min(3)),
            14 => Step::ChunkSums(small),
            15 => Step::RevChunks(size),
            16 => Step::Pairs,
            17 => Step::Tile(small, self.pick(&[3, 4, 8])),
            19 | 20 => Step::MinusSum,
            21 => Step::MinusProduct,
            22..26 => Step::Compute(size),
            26 => Step::Transpose(size.div_ceil(16), self.pick(&[4, 16, 32]).min(size)),
            27 => Step::Scatter(size),
            28 | 29 => Step::Scan(size, self.below(2) == 0),
            30 => Step::Sort(size.min(100)),
            31 | 32 => Step::Rotations(size),
            33 => Step::Histogram(size),
            34.. if level > Level::Thread && depth > 0 => {
                let inner =
                    if level == Level::Block && self.below(3) > 0 { Level::Warp } else { Level::Thread };
                let each = self.size(inner);
                Step::Inner(
                    size.next_multiple_of(each).min(12 * each),
                    each,
                    inner == Level::Warp,
                    self.steps(inner, 2, depth - 1),
                )
            }
            _ => Step::Same,
        })
    }

    fn steps(&mut self, level: Level, most: usize, depth: usize) -> &'static Step {
        (0..self.below(most))
            .fold(self.step(level, depth), |first, _| leak(Step::Then(first, self.step(level, depth))))
    }

    fn end(&mut self) -> End {
        match self.below(20) {
            0..4 => End::Push,
            4 => End::Sum,
            5 => End::Product,
            6 => End::Scan,
            7 => End::Count,
            // These rows are long enough that each lane scans several consecutive elements. If a row is
            // misaligned, the warp must coalesce those accesses.
            8 | 9 => {
                let (level, size) = self.pick(&[(0, 256), (0, 512), (1, 64), (1, 128), (1, 256)]);
                let (view, scan) = (self.step(Level::Grid, 0), leak(Step::Scan(size, self.below(2) == 0)));
                End::Per(level, size, self.pick(&[scan, leak(Step::Then(view, scan))]), None)
            }
            _ => {
                let (number, level) =
                    self.pick(&[(0, Level::Block), (0, Level::Block), (1, Level::Warp), (2, Level::Thread)]);
                let result = Some(self.size(level)).filter(|_| self.below(2) == 0);
                End::Per(number, self.size(level), self.steps(level, 3, 2), result)
            }
        }
    }

    /// Returns a random program, and the length of the longest input to run it on.
    pub fn top(&mut self) -> (Top, usize) {
        let end = self.end();
        // Keep the case cheap. A grid-wide reduction or scan inlines its view about twenty times, and small
        // chunks mean many items.
        let (views, longest) = match end {
            End::Per(level, size, ..) => (1, if level == 2 { 40 * size } else { 3 * size + 3 }),
            End::Sum | End::Product | End::Scan => (1, usize::MAX),
            _ => (3, usize::MAX),
        };
        // This step panics on a short input, but only if the rest of the kernel reads an element.
        const MAY_PANIC: Step = Step::Map(&Stmt::Assign(2, &Expr::Input(&Expr::Var(3), 0)));
        let view = self.steps(Level::Grid, views, 1);
        let view = if self.below(3) == 0 { leak(Step::Then(&MAY_PANIC, view)) } else { view };
        ((view, end), longest)
    }

    pub fn launch(&mut self, longest: usize) -> Launch {
        let any = self.below(700);
        let len = self.pick(&[0, 1, 9, 31, 64, 257, 1024, 2100, any, any, any]).min(longest);
        let element = |_| if self.below(4) == 0 { self.number() } else { self.0.random() }.into();
        let xs = (0..len).map(element).collect();
        Launch {
            args: [self.0.random::<u32>().into(), 0, 0, 0, 0, 0],
            xs,

            cells: vec![0; BINS],
            ..Launch::default()
        }
    }
}
