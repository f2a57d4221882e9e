//! Fuzzes the placement of barriers: blocks and warps reuse shared memory in loops that are not unrolled. A
//! missing barrier causes a race, which the sanitizer reports.
//!
//! A buffer has a few slots of `width` elements, as in double buffering, and each thread has a column. In
//! each phase, the threads write the slot that the loop counter selects. They read other slots, in their own
//! column or in another thread's.

use crate::bits;
use crate::case::{Case, Launch};
use crate::dice::{Dice, leak};
use crate::program::*;

/// The thread's column.
const COLUMN: Expr = L;

#[derive(Clone, Copy)]
struct Buffer {
    array: Array,
    slots: u64,
    /// The distance in elements between adjacent slots, and between adjacent columns.
    strides: (u64, u64),
}

struct Generator<'a> {
    dice: &'a mut Dice,
    width: u64,
    buffers: Vec<Buffer>,
    /// The type of the loops' counters.
    ty: Ty,
    /// The expression that numbers the loop's steps. Slots are computed from it.
    step: Expr,
    /// Whether loops start at zero. A buffer of eight slots then has a separate slot for each step.
    from_zero: bool,
}

impl Generator<'_> {
    fn index(&self, buffer: Buffer, slot: Expr, column: Expr) -> Expr {
        let index = slot * buffer.strides.0 + column * buffer.strides.1;
        if buffer.array == Array::Cells { R * (buffer.slots * self.width) + index } else { index }
    }

    /// Returns the slot that belongs to the step `ahead` steps after the current one.
    fn slot(&mut self, buffer: Buffer, ahead: u64) -> Expr {
        let (k, slots) = (self.step, buffer.slots);
        let later = if ahead == 0 { k } else { k + ahead };
        let slot = match (slots, self.dice.below(10)) {
            (1, _) => lit(0),
            (8, _) if self.from_zero => later,
            (2 | 4 | 8, 0 | 1) => later & (slots - 1),
            (2, 2) if ahead == 1 => self.dice.pick(&[lit(1) - k % 2, (k % 2) ^ 1]),
            (_, 3) => (k % slots + ahead) % slots,
            // These resemble the usual rotations, but reuse a slot after a different number of steps.
            (_, 4) => {
                let odd = [
                    (k / 2 + ahead) % slots,
                    (k * 2 + ahead) % slots,
                    (later + C) % slots,
                    lit(ahead % slots),
                ];
                self.dice.pick(&odd)
            }
            _ => later % slots,
        };
        slot.computed_in(self.ty)
    }

    /// Returns a permutation of the columns, so that no two threads get the same one.
    fn permuted(&mut self) -> Expr {
        let (i, width) = (COLUMN, self.width);
        let flip = self.dice.pick(&[1, 2, 16, 32]);
        let flipped = if width.is_multiple_of(2 * flip) { i ^ flip } else { i };
        let rotation = self.dice.pick(&[lit(1), lit(width - 1), lit(32), self.step % 4, C]);
        let other = self.dice.pick(&[lit(width - 1) - i, (i + rotation) % width, flipped]);
        self.dice.pick(&[i, other])
    }

    fn any_column(&mut self) -> Expr {
        let (i, last) = (COLUMN, self.width - 1);
        let shared = [i / 2, lit(0), lit(last), (i + 1).min(last), i.with(Op::SaturatingSub, 1), i / 32 * 32];
        if self.dice.chance(70) { self.permuted() } else { self.dice.pick(&shared) }
    }

    fn each(&mut self, body: Stmt) -> Stmt {
        let count =
            if self.dice.chance(88) { lit(self.width) } else { self.dice.pick(&[lit(self.width / 2), P]) };
        Stmt::Each(COLUMN, count, leak(body))
    }

    fn phase(&mut self) -> Stmt {
        let (to, from) = (self.dice.pick(&self.buffers), self.dice.pick(&self.buffers));
        let ahead = self.dice.within(0..to.slots.min(3));
        let (slot, column) = (self.slot(to, ahead), self.permuted());
        let target = self.index(to, slot, column);
        // To avoid a race within the phase, a thread reads the slot being written only where it writes.
        let source = if from.array == to.array && (to.slots == 1 || self.dice.chance(20)) {
            target
        } else {
            let ahead = (ahead + self.dice.within(1..from.slots.clamp(2, 3))) % from.slots.min(3);
            let (slot, column) = (self.slot(from, ahead), self.any_column());
            self.index(from, slot, column)
        };
        let write = |value| Stmt::Write(to.array, target, value);
        let phase = match self.dice.below(12) {
            0..3 => self.each(write(T + I).reading(T, Array::Xs, COLUMN + I % 2 + R)),
            3..7 => self.each(write(T * 5 + COLUMN + ACC).reading(T, from.array, source)),
            7..9 => self.each(write(T * 3 + U).reading(T, to.array, target).reading(U, from.array, source)),
            9 => {
                Stmt::Sum(COLUMN, lit(self.width), leak(Stmt::Mix(T * COLUMN).reading(T, from.array, source)))
            }
            // The whole block or warp reads or writes a single element, once.
            10 => Stmt::Let(COLUMN, C % self.width, leak(Stmt::mix_in(from.array, source))),
            _ => Stmt::Let(COLUMN, lit(self.dice.within(0..self.width)), leak(write(ACC + I + 7))),
        };
        if self.dice.chance(12) { phase.only_if(self.cond()) } else { phase }
    }

    fn cond(&mut self) -> Cond {
        let k = self.step;
        self.dice.pick(&[
            (k % 2).equals(1),
            (k % 3).equals(1),
            k.gt(0),
            (k + 1).lt(K),
            k.equals(C),
            (ACC % 3).equals(1),
        ])
    }

    fn phases(&mut self, most: usize) -> Stmt {
        (0..1 + self.dice.below(most)).map(|_| self.phase()).collect()
    }

    fn rolled(&mut self, counter: Expr, first: Stmt, rest: Stmt) -> Stmt {
        let (from, to) = match self.dice.below(if self.from_zero { 4 } else { 6 }) {
            0..3 => (lit(0), K),
            3 => (lit(0), lit(self.dice.within(2..6))),
            _ => (D, D + K),
        };
        let others =
            [Form::Rev, Form::StepBy(lit(2)), Form::StepBy(lit(3)), Form::StepBy(C), Form::While(lit(1))];
        let form = if self.dice.chance(70) { Form::Up } else { self.dice.pick(&others) };
        let exits = [Exit::Break(self.cond()), Exit::Continue(self.cond()), Exit::Continue(self.cond())];
        let exit = if self.dice.chance(25) { self.dice.pick(&exits) } else { Exit::Never };
        Loop { counter, ty: self.ty, from, to, form, first, exit, rest }.stmt()
    }

    /// Returns a statement that hashes the whole buffer into `acc`, one column for each thread.
    fn digest(&mut self, buffer: Buffer) -> Stmt {
        let column = self.permuted();
        let reads =
            (0..buffer.slots).map(|slot| Stmt::mix_in(buffer.array, self.index(buffer, lit(slot), column)));
        Stmt::Sum(
            COLUMN,
            lit(self.width),
            leak(reads.collect::<Stmt>().then(Stmt::Set(ACC * (COLUMN * 2 + 1)))),
        )
    }
}

pub fn case(dice: &mut Dice) -> Case {
    let (level, threads) = (dice.pick(&[Level::Block, Level::Block, Level::Warp]), dice.pick(&[64, 64, 96]));
    let team = if level == Level::Block { threads as u64 } else { 32 };
    let width = dice.pick(&[team, team, team, team, 2 * team, 4 * team, team / 2, team + 3]).min(256);
    let mut arrays = vec![dice.pick(&LOCALS)];
    // `cells` is in global memory, where the phases of a block must be ordered too.
    let second = dice.pick(&[Array::Bytes, Array::Halves, Array::Words, Array::Cells]);
    if second != arrays[0] && dice.chance(50) {
        arrays.push(second);
    }
    let buffer = |&array: &Array| {
        let slots = dice.pick(&[1, 2, 2, 2, 3, 3, 4, 8]);
        let by_rows = (width, 1);
        let others = [(1, slots), if array == Array::Cells { by_rows } else { (width + 1, 1) }];
        Buffer { array, slots, strides: if dice.chance(75) { by_rows } else { dice.pick(&others) } }
    };
    let buffers: Vec<_> = arrays.iter().map(buffer).collect();
    let len_of = |array| {
        let len = |it: &Buffer| (it.slots - 1) * it.strides.0 + (width - 1) * it.strides.1 + 1;
        buffers.iter().find(|it| it.array == array).map_or(0, len) as usize
    };
    let (locals, cells) = (LOCALS.map(len_of), len_of(Array::Cells));

    let ty = if dice.chance(75) { Ty::Usize } else { dice.pick(&[Ty::U32, Ty::I32, Ty::U8]) };
    let from_zero = dice.chance(60);
    let mut generator = Generator { dice, width, buffers: buffers.clone(), ty, step: I, from_zero };
    let prologue = if generator.dice.chance(50) { generator.phase() } else { Stmt::Nothing };
    let (mut first, rest) = (generator.phases(2), generator.phases(1));
    if generator.dice.chance(15) {
        generator.step = generator.dice.pick(&[J, I + J]);
        let inner = generator.phases(2);
        first = generator.rolled(J, inner, Stmt::Nothing);
        generator.step = I;
    }
    let rest = if generator.dice.chance(70) { rest } else { Stmt::Nothing };
    let steps = generator.rolled(I, first, rest);
    let body = prologue.then(steps).then(buffers.iter().map(|&buffer| generator.digest(buffer)).collect());

    let program = Program { items: Items::Indices(N), level, locals, body };
    program.case(Ty::Usize, threads).with_launches(dice, |_, dice| {
        let (n, k) = (dice.pick(&[1, 1, 2, 3]), dice.pick(&[0, 1, 2, 3, 3, 4, 5, 6]));
        let args = [n, k, dice.within(1..4), dice.number(), dice.pick(&[width, width - 5]), 0];
        let (xs, cells) = ((width + n) as usize, cells * n as usize);
        Launch {
            args,
            xs: bits::random::<u32>(dice, xs),

            cells: bits::random::<u32>(dice, cells),
            ..Launch::default()
        }
    })
}
