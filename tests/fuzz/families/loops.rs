//! Fuzzes the hoisting of bounds checks: loop nests with affine indices that are just in bounds, or out by
//! one, or wrap.
//!
//! A compiler may check only the first and last iteration of such a loop. That is wrong if the loop is empty
//! or exits early, if an access is conditional, or if the index wraps in between.

use super::guards::guard;
use crate::case::{Case, Launch};
use crate::dice::{Dice, leak};
use crate::fit::{Fit, fit};
use crate::program::*;

/// How a program writes `cells`. No program mixes atomic and plain writes, since those would race.
#[derive(Clone, Copy, PartialEq)]
enum Writes {
    None,
    Plain,
    Atomic,
}

struct Generator<'a> {
    dice: &'a mut Dice,
    /// The type of most counters and indices.
    ty: Ty,
    /// Whether the argument `p` is added to every index into `xs`.
    offset: bool,
    /// Whether the program may use `xs.len()`.
    measures: bool,
    writes: Writes,
    /// The item's indices, followed by the counters of the enclosing loops, outermost first.
    counters: Vec<Expr>,
}

impl Generator<'_> {
    fn ty(&mut self) -> Ty {
        if self.dice.chance(85) { self.ty } else { self.dice.pick(&TYPES) }
    }

    /// Returns the innermost counter and a random outer one.
    fn pair(&mut self) -> (Expr, Expr) {
        let (&inner, outer) = self.counters.split_last().expect("the item's index is always there");
        (inner, if outer.is_empty() { inner } else { self.dice.pick(outer) })
    }

    fn affine(&mut self) -> Expr {
        let ((i, r), small) = (self.pair(), self.dice.within(1..5));
        let stride = self.dice.pick(&[N, K, K, C, C, lit(small + 1), lit(16)]);
        let sum = match self.dice.below(if self.measures { 14 } else { 12 }) {
            0 => i,
            1..3 => r * stride + i,
            3..5 => i * stride + r,
            5 => r + i,
            6 => K - 1 - i,
            7 => r + K - i,
            8 => (i - D) * stride + r,
            9 => (r + i) * stride + self.pair().1,
            10 => r * stride + (K - 1 - i),
            11 => self.dice.pick(&[i * i, i / 2 + r, (r + i) % K, r * (r + 1) / 2 + i, ACC % 4 + i]),
            12 => XS_LEN - 1 - i,
            _ => XS_LEN - i - r,
        };
        self.dice.pick(&[sum, sum, sum, sum, sum + small, sum - 1])
    }

    fn index(&mut self) -> Expr {
        let (sum, ty) = (self.affine(), self.ty());
        match (self.offset, self.dice.chance(70)) {
            (false, _) => sum.computed_in(ty),
            (true, true) => (sum + P).computed_in(ty),
            (true, false) => P + sum.computed_in(ty),
        }
    }

    fn cond(&mut self) -> Cond {
        let (i, r) = self.pair();
        let on_data = (ACC % 4).equals(0);
        let on_counters =
            [i.gt(0), (i + 1).lt(K), i.le(r), i.differs(r), (i % 2).equals(0), i.ge(C), K.gt(3)];
        let on_counters = self.dice.pick(&on_counters).computed_in(self.ty());
        self.dice.pick(&[on_data, on_counters, on_counters])
    }

    fn write(&mut self) -> Stmt {
        let (i, _) = self.pair();
        match self.writes {
            Writes::None => Stmt::mix_in(Array::Xs, self.index()),
            Writes::Atomic => Stmt::AtomicAdd((self.affine() + Q).computed_in(self.ty), ACC + 1),
            Writes::Plain => {
                // Each item writes its own row or column, as long as the counter spans at most 32 values.
                let own = self.dice.pick(&[R * 32 + i, R * 32 - i, i * N + R, R * K + i]);
                let index = (own + Q).computed_in(self.ty);
                let update = Stmt::Write(Array::Cells, index, T * 3 + ACC).reading(T, Array::Cells, index);
                self.dice.pick(&[update, Stmt::Write(Array::Cells, index, ACC + 1)])
            }
        }
    }

    fn access(&mut self) -> Stmt {
        let index = self.index();
        let read = Stmt::mix_in(Array::Xs, index);
        if self.measures && self.dice.chance(40) {
            return read.only_if(guard(self.dice, index, C));
        }
        match self.dice.below(14) {
            0..5 | 8 => read,
            5 => Stmt::Mix(T * U).reading(T, Array::Xs, index).reading(U, Array::Xs, self.index()),
            6 => read.only_if(self.cond()),
            7 => Stmt::If(self.cond(), leak(read), leak(Stmt::mix_in(Array::Xs, self.index()))),

            9 => {
                let gather = Stmt::mix_in(Array::Xs, if self.offset { U + P } else { U });
                gather.reading(U, Array::Ys, self.affine())
            }
            10 => Stmt::mix_in(Array::Ys, self.affine().computed_in(self.ty)),
            _ => read.then(self.write()),
        }
    }

    fn nest(&mut self, depth: usize) -> Stmt {
        let Some(&counter) = [L, J, I].get(depth.wrapping_sub(1)) else { return self.access() };
        let ((outer, _), short) = (self.pair(), lit(self.dice.pick(&[1, 2, 3, 4, 5, 8, 9, 17])));
        let (from, mut to) = match self.dice.below(if self.measures { 16 } else { 14 }) {
            0..5 => (lit(0), K),
            5..7 => (lit(0), short),
            7 => (lit(1), K - self.dice.below(2) as u64),
            8 => {
                self.dice.pick(&[(lit(0), outer % 8), (outer, K), (outer, outer + K), (lit(0), K.min(outer))])
            }
            9 | 10 => (D, D + self.dice.pick(&[K, short])),
            11 => self.dice.pick(&[(lit(0) - K, K), (lit(0), C), (R * K, (R + 1) * K)]),
            // The loop runs from `ys[r]` to `ys[r + 1]`, like one over a row of a CSR matrix.
            12 | 13 => (T, U),
            14 => (lit(0), XS_LEN),
            _ => (outer, (outer + K).min(XS_LEN)),
        };
        let step = self.dice.pick(&[lit(1), lit(2), lit(3), C]);
        let others =
            [Form::Inclusive, Form::Rev, Form::StepBy(step), Form::StepByRev(step), Form::While(step)];
        let form = if self.dice.chance(60) { Form::Up } else { self.dice.pick(&others) };

        self.counters.push(counter);
        let (mut first, mut rest) = (self.nest(depth - 1), Stmt::Nothing);
        if self.dice.chance(35) {
            rest = self.access();
        }
        if self.dice.chance(50) {
            (first, rest) = (rest, first);
        }
        let exits = [Exit::Break(self.cond()), Exit::Continue(self.cond())];
        let mut exit = if self.dice.chance(25) { self.dice.pick(&exits) } else { Exit::Never };
        if from == lit(0) && self.dice.chance(12) {
            // The bound may be huge, so that only the `break` ends the loop.
            (to, exit) = (D, Exit::Break(counter.ge(K)));
        }
        self.counters.pop();

        let stmt = Loop { counter, ty: self.ty(), from, to, form, first, exit, rest }.stmt();
        match (from, self.dice.chance(12)) {
            (T, _) => stmt.reading(U, Array::Ys, R + 1).reading(T, Array::Ys, R),
            (_, true) => stmt.only_if(self.cond()),
            _ => stmt,
        }
    }
}

/// Returns row offsets like those of a CSR matrix, except that they occasionally decrease.
fn offsets(dice: &mut Dice, len: usize) -> Vec<u128> {
    let (mut offset, is_sorted) = (dice.below(3) as i32, dice.chance(80));
    let next = |_| {
        offset += dice.below(5) as i32 - i32::from(!is_sorted && dice.chance(10)) * 7;
        u128::from(offset as u32)
    };
    (0..len).map(next).collect()
}

pub fn case(dice: &mut Dice) -> Case {
    let ty = if dice.chance(85) {
        dice.pick(&[Ty::Usize, Ty::Usize, Ty::U32, Ty::I32])
    } else {
        dice.pick(&TYPES)
    };
    let (threads, measures, is_2d) = (dice.threads(), dice.chance(20), dice.chance(20));
    let level = dice.pick(&[
        [Level::View; 4],
        [Level::Thread; 4],
        [Level::Thread, Level::Warp, Level::Block, Level::View],
    ]);
    let level = dice.pick(&level);
    let writes = match level {
        Level::View => Writes::None,
        _ if is_2d => Writes::Atomic,
        _ => dice.pick(&[Writes::Plain, Writes::Plain, Writes::Atomic]),
    };
    let (items, counters) =
        if is_2d { (Items::Indices2d(N, C), vec![R, S]) } else { (Items::Indices(N), vec![R]) };
    let (offset, depth) = (!measures && dice.chance(60), dice.pick(&[1, 1, 1, 1, 2, 2, 3]));
    let mut generator = Generator { dice, ty, offset, measures, writes, counters };
    let mut body = generator.nest(depth);
    if generator.dice.chance(20) {
        let depth = generator.dice.below(2);
        body = body.then(generator.nest(depth));
    }

    let xs_fit = match (measures, offset) {
        (true, _) => Fit::Keep,
        (_, true) => Fit::BothEnds(P.number()),
        _ => Fit::End,
    };
    let args = if dice.chance(70) { ty } else { Ty::Usize };
    Program::new(items, level, body)
        .case(args, threads)
        .with_launches(dice, |case, dice| {
            let is_full =
                depth == 1 && !is_2d && matches!(level, Level::View | Level::Thread) && dice.chance(20);
            let n = if is_full {
                4 * threads as u64 + dice.within(0..3)
            } else {
                dice.pick(&[0, 1, 2, 3, 3, 4, 5, 7])
            };
            let k = dice.pick(if is_full || depth > 1 {
                &[0, 1, 2, 3, 4, 5]
            } else {
                &[0, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 19]
            });
            let c = if dice.chance(12) { dice.huge() } else { dice.within(1..7) };
            let d = if dice.chance(50) { dice.huge() } else { dice.within(0..6) - 2 };
            let (xs, ys) = (dice.pick(&[1, 4, 9, 20, 64]), offsets(dice, n as usize + 40));
            let xs = crate::bits::random::<u32>(dice, xs);
            let launch = Launch { args: [n, k, c, d, 100, 100], xs, ys, ..Launch::default() };
            let fits = [xs_fit, Fit::End, Fit::BothEnds(Q.number())];
            fit(
                case,
                launch,
                fits,
                dice,
                |operand, dice| if operand == 1 { 0 } else { (dice.word() >> 32).into() },
            )
        })
        .with_huge_input(dice, size_of::<u32>(), offset.then_some(P))
}
