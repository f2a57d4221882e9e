//! Fuzzes the elimination of bounds checks on stencils in one to three dimensions, with the usual boundary
//! tests. Some tests are slightly wrong, and the compiler must then keep the check. A stencil's `reach` is
//! its radius.

use crate::bits;
use crate::case::{Case, Launch};
use crate::dice::{Dice, leak};
use crate::program::*;

#[derive(Clone, Copy)]
struct Axis {
    position: Expr,
    extent: Expr,
}

struct Generator<'a> {
    dice: &'a mut Dice,
    ty: Ty,
    /// The axes, innermost first.
    axes: Vec<Axis>,
    /// The item's index in the flat array.
    flat: Expr,
    /// How many correct boundary tests come before the wrong one, if any is wrong. There is at most one
    /// mistake, since a second would panic too and hide the first.
    mistake_after: Option<usize>,
}

impl Generator<'_> {
    /// Returns the position, extent and reach for the next boundary test. If that test is to be the wrong
    /// one, one of the three is altered.
    fn believed(&mut self, axis: Axis, reach: u64) -> (Expr, Expr, u64) {
        let (Axis { position, extent }, other) = (axis, self.dice.pick(&self.axes));
        let is_mistaken = self.mistake_after == Some(0);
        self.mistake_after = self.mistake_after.and_then(|tests| tests.checked_sub(1));
        match is_mistaken.then(|| self.dice.below(6)) {
            None => (position, extent, reach),
            Some(0) => (position, other.extent, reach),
            Some(1) => (other.position, extent, reach),
            Some(2) => (position, extent + 1, reach),
            Some(_) => (position, extent, reach - 1),
        }
    }

    /// Returns a test that the position is at least `reach` from the edge: the upper edge if `up`, or else
    /// the lower.
    fn has_room(&mut self, axis: Axis, reach: u64, up: bool) -> Cond {
        let (x, w, reach) = self.believed(axis, reach);
        // Some of these tests wrap if the extent is small. The last is correct only for a reach of one.
        let tests = if up {
            [
                (x + reach).lt(w),
                x.lt(w - reach),
                (x + reach).le(w - 1),
                (x + reach).ge(w).negated(),
                (x + (reach + 1)).le(w),
                x.differs(w - 1),
            ]
        } else {
            [
                x.ge(reach),
                (x + 1).gt(reach),
                x.lt(reach).negated(),
                (x - reach).lt(w),
                lit(reach).le(x),
                x.differs(0),
            ]
        };
        self.dice.pick(&tests[..if reach == 1 { 6 } else { 5 }]).computed_in(self.ty)
    }

    /// Returns the flat index of `coordinates`, by Horner's rule.
    fn index_of(&self, coordinates: &[Expr]) -> Expr {
        let mut terms = self.axes.iter().zip(coordinates).rev();
        let (_, &outermost) = terms.next().expect("there is an axis");
        terms.fold(outermost, |index, (axis, &coordinate)| index * axis.extent + coordinate)
    }

    /// Returns a read at the item's position, with the coordinate on `axis` replaced.
    fn read_at(&self, axis: usize, coordinate: Expr) -> Stmt {
        let mut coordinates: Vec<_> = self.axes.iter().map(|axis| axis.position).collect();
        coordinates[axis] = coordinate;
        Stmt::mix_in(Array::Xs, self.index_of(&coordinates).computed_in(self.ty))
    }

    fn neighbour(&mut self, axis: usize, reach: u64, up: bool) -> Stmt {
        let op = if up { Op::Add } else { Op::Sub };
        if self.dice.chance(50) {
            return self.read_at(axis, self.axes[axis].position.with(op, reach));
        }
        let stride = self.axes[..axis].iter().fold(lit(reach), |stride, axis| stride * axis.extent);
        Stmt::mix_in(Array::Xs, self.flat.with(op, stride).computed_in(self.ty))
    }

    /// Returns `(axis, up)` for both directions of each axis.
    fn directions(&self) -> Vec<(usize, bool)> {
        (0..self.axes.len()).flat_map(|axis| [(axis, false), (axis, true)]).collect()
    }

    /// Returns a stencil that tests once whether the item is in the interior, and then reads every neighbour.
    fn interior(&mut self, reach: u64) -> Stmt {
        let (directions, edge) = (self.directions(), Stmt::mix_in(Array::Xs, self.flat));
        let reads: Stmt = directions.iter().map(|&(axis, up)| self.neighbour(axis, reach, up)).collect();
        let tests: Vec<_> =
            directions.iter().map(|&(axis, up)| self.has_room(self.axes[axis], reach, up)).collect();
        let (tests, some) = (tests.into_iter(), "there is an axis");
        match self.dice.below(3) {
            0 => Stmt::If(tests.reduce(Cond::and).expect(some), leak(reads), leak(edge)),
            1 => Stmt::If(tests.map(Cond::negated).reduce(Cond::or).expect(some), leak(edge), leak(reads)),
            _ => tests.fold(reads, Stmt::only_if),
        }
    }

    /// Returns a read of one neighbour. It has its own boundary test, or its coordinate is clamped or wraps
    /// around.
    fn tap(&mut self, axis: usize, reach: u64, up: bool) -> Stmt {
        let (x, kind) = (self.axes[axis].position, self.dice.below(6));
        if kind > 1 {
            let has_room = self.has_room(self.axes[axis], reach, up);
            return match kind {
                2 => self.read_at(axis, has_room.choose(if up { x + reach } else { x - reach }, x)),
                _ => self.neighbour(axis, reach, up).only_if(has_room),
            };
        }
        let (_, w, margin) = self.believed(self.axes[axis], 1);
        let coordinate = match (kind, up) {
            (0, true) => (x + reach).min(w - margin),
            (0, false) => (x.with(Op::Max, reach * margin)) - reach,
            (_, true) => (x + reach) % w,
            (_, false) => (x + w * reach - reach) % w,
        };
        self.read_at(axis, coordinate)
    }

    /// Returns loops over the offsets of a window, as in a padded convolution.
    fn window(&mut self, reach: u64) -> Stmt {
        let is_signed = self.dice.chance(50);
        let ty = if is_signed { self.dice.pick(&[Ty::I32, Ty::I32, Ty::Isize]) } else { self.ty };
        let counters = &[I, J][..self.axes.len().min(2)];
        let (mut coordinates, mut tests): (Vec<_>, _) =
            (self.axes.iter().map(|it| it.position).collect(), vec![]);
        for (axis, &counter) in counters.iter().enumerate() {
            let (x, w, margin) = self.believed(self.axes[axis], 1);
            let moved = |x| if is_signed { x + counter } else { x + counter - reach };
            coordinates[axis] = moved(coordinates[axis]);
            let below = if margin == 1 { moved(x).lt(w) } else { moved(x).le(w) };
            tests.push(moved(x).ge(0).and(below).computed_in(ty));
        }
        let read = Stmt::mix_in(Array::Xs, self.index_of(&coordinates).computed_in(ty));
        let from = if is_signed { reach.wrapping_neg() } else { 0 };
        counters.iter().zip(tests).fold(read, |body, (&counter, inside)| {
            let whole = Loop::new(counter, ty, lit(from), lit(from + 2 * reach + 1), body.only_if(inside));
            let skipping =
                Loop { first: Stmt::Nothing, exit: Exit::Continue(inside.negated()), rest: body, ..whole };
            self.dice.pick(&[whole, skipping]).stmt()
        })
    }
}

pub fn case(dice: &mut Dice) -> Case {
    let (threads, dimensions) = (dice.threads(), dice.pick(&[1, 1, 2, 2, 2, 3]));
    let ty = if dice.chance(70) { Ty::Usize } else { dice.pick(&[Ty::U32, Ty::I32, Ty::I64]) };
    // The width is `k`, the height `n` and the depth `c`. A square or a cube has only `k`.
    let is_square = dice.chance(20);
    let (n, c) = if is_square { (K, K) } else { (N, C) };
    let area = [K, n * K, c * n * K][dimensions - 1];
    let flat_items = Items::Indices(dice.pick(&[area, XS_LEN]));
    let (items, flat, axes) = match (dimensions, dice.chance(60)) {
        (1, true) => (Items::Indices(XS_LEN), R, vec![(R, XS_LEN)]),
        (1, false) => (flat_items, R, vec![(R, K)]),
        (2, true) => (flat_items, R, vec![(R % K, K), (R / K, dice.pick(&[n, n, XS_LEN / K]))]),
        (2, false) => {
            (dice.pick(&[Items::Indices2d(n, K), Items::Nested(n, K)]), R * K + S, vec![(S, K), (R, n)])
        }
        (_, true) => {
            (flat_items, R, vec![(R % K, K), (R / K % n, n), (dice.pick(&[R / K / n, R / (K * n)]), c)])
        }
        (_, false) => (Items::Indices2d(c * n, K), R * K + S, vec![(S, K), (R % n, n), (R / n, c)]),
    };
    let axes = axes.into_iter().map(|(position, extent)| Axis { position, extent }).collect();
    let (style, reach) = (dice.below(5), dice.pick(&[1, 1, 1, 2]));
    let tests = if style < 4 { 2 * dimensions } else { dimensions.min(2) };
    let mistake_after = dice.chance(35).then(|| dice.below(tests));
    let mut generator = Generator { dice, ty, axes, flat, mistake_after };
    let mut body = match style {
        0 | 1 => generator.interior(reach),
        2 | 3 => {
            generator.directions().into_iter().map(|(axis, up)| generator.tap(axis, reach, up)).collect()
        }
        _ => generator.window(reach),
    };
    if dice.chance(30) {
        body = Stmt::Assert(dice.pick(&[area.equals(XS_LEN), area.le(XS_LEN)])).then(body);
    }
    let args = dice.pick(&[ty, Ty::Usize]);
    Program::new(items, Level::View, body)
        .case(args, threads)
        .with_launches(dice, |_, dice| {
            let widths: [&[u64]; 3] =
                [&[1, 2, 3, 37, 128, 259], &[1, 2, 3, 4, 5, 8, 13, 16], &[1, 2, 3, 4, 5, 6]];
            let k = dice.pick(widths[dimensions - 1]);
            let (n, c) =
                if is_square { (k, k) } else { (dice.pick(&[1, 2, 3, 4, 6, 10]), dice.within(1..5)) };
            let len = [k, n, c][..dimensions].iter().product::<u64>() as usize;
            Launch { args: [n, k, c, 0, 0, 0], xs: bits::random::<u32>(dice, len), ..Launch::default() }
        })
        .with_huge_input(dice, size_of::<u32>(), None)
}
