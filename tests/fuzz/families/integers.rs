//! Fuzzes integer simplification and range analysis: arithmetic, conditions, indices and short loops in every
//! integer type, on arguments near the limits of those types.

use super::guards::guard;
use crate::bits;
use crate::case::{Case, Launch};
use crate::dice::{Dice, leak};
use crate::program::*;

const OPS: [&[Op]; 4] = [
    &[Op::Add, Op::Sub],
    &[Op::Mul, Op::Mul, Op::Div, Op::Rem],
    &[Op::Add, Op::And, Op::Or, Op::Xor, Op::Shl, Op::Shr],
    &[Op::Min, Op::Max, Op::SaturatingAdd, Op::SaturatingSub, Op::SaturatingMul],
];

struct Generator<'a> {
    dice: &'a mut Dice,
    /// The arguments' type, in which most of the program computes.
    ty: Ty,
    in_scope: Vec<Expr>,
}

impl Generator<'_> {
    fn ty(&mut self) -> Ty {
        if self.dice.chance(60) { self.ty } else { self.dice.pick(&TYPES) }
    }

    fn expr(&mut self, depth: usize) -> Expr {
        match self.dice.below(if depth == 0 { 4 } else { 20 }) {
            0..3 => self.dice.pick(&self.in_scope),
            3 => lit(self.dice.number()),
            4..7 => self.expr(depth).computed_in(self.dice.pick(&TYPES)),
            7 => self.cond(depth - 1).choose(self.expr(depth - 1), self.expr(depth - 1)),
            _ => {
                let kind = self.dice.pick(&OPS);
                let (op, left) = (self.dice.pick(kind), self.expr(depth - 1));
                let depth = self.dice.below(depth);
                let right = self.expr(depth);
                let is_odd = matches!(op, Op::Div | Op::Rem) && self.dice.chance(35);
                left.with(op, if is_odd { right.with(Op::Or, 1) } else { right })
            }
        }
    }

    fn cond(&mut self, depth: usize) -> Cond {
        use Relation::*;
        let relation = self.dice.pick(&[Lt, Lt, Le, Gt, Ge, Eq, Ne]);
        let left = self.expr(depth);
        // A comparison such as `x + 1 > x` is true unless it wraps.
        let right = if self.dice.chance(25) { left + self.expr(0) } else { self.expr(depth) };
        Cond::Compare(relation, self.ty(), left, right)
    }

    /// Returns a read of `xs` at an index that is in bounds, or only appears to be.
    fn read(&mut self) -> Stmt {
        let (ty, any) = (self.ty(), self.expr(1));
        let read = |index: Expr| Stmt::mix_in(Array::Xs, index.computed_in(ty));
        match self.dice.below(9) {
            0 => read(any % XS_LEN),
            1 => read(any & 15),
            2 => read(any.min(15)),
            3 => read(any).only_if(guard(self.dice, any, K).computed_in(ty)),
            4 => read(any).only_if(any.ge(0).and(any.lt(XS_LEN)).computed_in(self.ty())),
            5 => read(any % K + R % 12),
            _ => {
                let (index, margin) =
                    (self.dice.pick(&[R, R, R + K, R - 1, R + any]), self.dice.pick(&[K, P, lit(17)]));
                let ty = self.dice.pick(&[ty, Ty::Usize]);
                Stmt::mix_in(Array::Xs, index.computed_in(ty))
                    .only_if(guard(self.dice, index, margin).computed_in(ty))
            }
        }
    }

    /// Returns a loop of a few iterations, whose counter may lie anywhere in its type's range.
    fn short_loop(&mut self, depth: usize) -> Stmt {
        let (counter, limit) = ([I, J][depth - 1], self.dice.huge());
        let (mut from, mut to) = self.dice.pick(&[
            (D, C),
            (D, C),
            (D, D + K),
            (C - K, C),
            (D + R, C),
            (lit(limit) - K, lit(limit)),
        ]);
        let step = self.dice.pick(&[lit(1), lit(2), lit(3), K, P]);
        let mut form = self.dice.pick(&[Form::Up, Form::Up, Form::Inclusive, Form::Rev, Form::StepBy(step)]);
        match self.dice.below(8) {
            0 => form = Form::While(step),
            1 => form = Form::StepByRev(step),
            // A huge step crosses a huge range in a few iterations.
            2 => (from, to, form) = (K, D, Form::StepBy((D / 4 + 1).computed_in(self.ty))),
            _ => {}
        }
        self.in_scope.extend([counter; 3]);
        let body = Stmt::Mix(counter).then(self.stmt(depth - 1));
        self.in_scope.retain(|&var| var != counter);
        Loop { form, ..Loop::new(counter, self.ty(), from, to, body) }.stmt()
    }

    fn stmt(&mut self, depth: usize) -> Stmt {
        match self.dice.below(if depth == 0 { 5 } else { 11 }) {
            0..3 => Stmt::Mix(self.expr(2).computed_in(self.ty())),
            3..5 => self.read(),
            5..7 => Stmt::If(self.cond(1), leak(self.stmt(depth - 1)), leak(self.stmt(depth - 1))),
            _ => self.short_loop(depth),
        }
    }
}

pub fn case(dice: &mut Dice) -> Case {
    let (ty, threads) = (dice.pick(&TYPES), dice.threads());
    let items = dice.pick(&[Items::Indices(YS_LEN), Items::Window { start: Q, len: YS_LEN }]);
    let mut generator = Generator { dice, ty, in_scope: vec![N, K, C, D, P, Q, R, R, R] };
    let body = [0, 1, generator.dice.below(3)].into_iter().map(|depth| generator.stmt(depth)).collect();
    let level = dice.pick(&[Level::View, Level::Thread]);
    Program::new(items, level, body)
        .case(ty, threads)
        .with_launches(dice, |_, dice| {
            let (k, d) = (dice.within(0..6), dice.number());
            let args = [dice.number(), k, d + dice.within(0..7) - 1, d, dice.number(), dice.number()];
            let (items, len) =
                (dice.pick(&[1, 5, 20, 20, 4 * threads + 3]), dice.pick(&[16, 16, 17, 40, 130]));
            Launch { args, xs: bits::random::<u32>(dice, len), ys: vec![0; items], ..Launch::default() }
        })
        .with_huge_input(dice, size_of::<u32>(), None)
}
