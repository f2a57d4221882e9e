//! Pattern bindings, and the evaluation order of match guards.

use pitchstone::prelude::*;

use super::check;

same! {
    a_pattern_on_a_mutable_reference_writes_through_it {
        #[derive(Clone, Copy, Element)]
        struct Point { x: i32, y: i32 }

        #[derive(Clone, Copy, Element)]
        struct Line { from: Point, to: Point, weights: [i32; 2] }
    }:

    impl Line {
        fn stretch(&mut self, by: i32) {
            let Self { from: Point { x, .. }, to, weights: [first, second] } = self;
            if by > 0 {
                *x -= by;
                to.y += by;
            }
            std::mem::swap(first, second);
            self.to.x += 1;
        }

        fn settle(&mut self) -> i32 {
            match self {
                Line { from: Point { x: 0, y }, .. } | Line { to: Point { x: 5, y }, .. } => *y = 1000,
                Line { from, to, .. } if from.x > to.x => from.mirror(),
                Line { weights, .. } if weights[0] == 4 => return -1,
                _ => {}
            }
            self.from.y
        }
    }

    impl Point {
        fn mirror(&mut self) {
            let Point { x, y } = self;
            (*x, *y) = (*y, *x);
        }
    }

    fn raise(Point { y, .. }: &mut Point) {
        *y += 10;
    }

    pub fn f(x: i32) -> ([i32; 4], [i32; 2], i32) {
        let mut line = Line { from: Point { x, y: 1 }, to: Point { x: x % 7, y: 2 }, weights: [3, x % 5] };
        let Line { from, .. } = &mut line;
        let current = { from };
        current.y += 1;
        line.stretch(x % 3);
        raise(&mut line.to);
        let settled = line.settle();
        if let [3, other] = &mut line.weights {
            *other += 20;
        }
        if let Point { x: 1.., y } = &mut line.to {
            *y *= 2;
        }
        ([line.from.x, line.from.y, line.to.x, line.to.y], line.weights, settled)
    }
}

same! {
    a_variable_that_takes_a_bound_reference_holds_no_copy {
        #[derive(Clone, Copy, Element)]
        struct Inner { n: i32 }

        #[derive(Clone, Copy, Element)]
        struct Outer { inner: Inner }
    }:

    #[allow(unused_mut)]
    pub fn f(x: i32) -> i32 {
        let mut outer = Outer { inner: Inner { n: x } };
        let Outer { inner } = &mut outer;
        let mut current = inner;
        current.n += 1;
        outer.inner.n
    }
}

same! {
    ref_mut_borrows_the_place {
        #[derive(Clone, Copy, Element)]
        struct Slot { key: i32, count: i32 }
    }:

    fn grow(slot: &mut Slot) -> bool {
        let Slot { key: 0..20, count } = slot else { return false };
        *count *= 3;
        true
    }

    #[allow(clippy::toplevel_ref_arg)]
    pub fn f(x: i32) -> (i32, i32, i32, bool) {
        let mut pair = (x, 1);
        let ref mut second = pair.1;
        *second += x;
        let mut slots = [Slot { key: x, count: 1 }, Slot { key: 3, count: 2 }];
        match slots[(x & 1) as usize] {
            Slot { key: 3, ref mut count } => *count += 100,
            Slot { key, ref mut count } if key > *count => *count += key,
            _ => {}
        }
        let grown = grow(&mut slots[0]);
        (pair.1, slots[0].count, slots[1].count, grown)
    }
}

same! {
    a_guard_runs_for_each_alternative_that_matches:

    fn count(calls: &mut i32) -> bool {
        *calls += 1;
        *calls == 3
    }

    #[allow(clippy::manual_range_patterns)]
    pub fn f(x: i32) -> [i32; 4] {
        let (mut outer, mut inner) = (0, 0);
        let first = match (x % 2, x % 3) {
            (0, _) | (_, 0) if count(&mut outer) => 1,
            (0 | 1, 0..2 | -1..3) if count(&mut inner) => 2,
            (n @ (0 | ..1), _) | (_, n @ 1) if count(&mut inner) => 10 + n,
            _ => 3,
        };
        let mut changing = x;
        let seen = match changing {
            _ if count(&mut changing) => -1,
            later => later,
        };
        [first, outer, inner, seen]
    }
}

same! {
    a_rest_may_stand_anywhere_in_a_tuple_or_an_array:

    pub fn f(x: i32) -> (i32, i32) {
        let ends = match (x % 3, x, x % 4, x % 2) {
            (0, .., 1) => 1,
            (.., third, 0) => third,
            _ => 2,
        };
        let tail = match [x % 2, x, x + 1] {
            [0, rest @ ..] => rest[1],
            [front @ .., _] => front[0],
        };
        (ends, tail)
    }
}

#[test]
fn a_match_on_a_host_value_may_give_move_and_change_anything() {
    #[derive(PartialEq)]
    enum Side {
        Left,
        Right,
    }

    fn side_of(n: i32) -> Side {
        if n < 0 { Side::Left } else { Side::Right }
    }

    fn total(weights: Vec<i32>) -> i32 {
        weights.iter().sum()
    }

    #[kernel]
    fn negated(x: i32) -> i32 {
        -x
    }

    #[kernel]
    fn stepped(x: i32, #[comptime] n: i32) -> i32 {
        let (side, weights, mut names) = (comptime!(side_of(n)), comptime!(vec![1, n]), Vec::new());
        let step = match side {
            Side::Left => negated,
            Side::Right => i32::abs,
        };
        let offset = match side {
            Side::Left => total(weights),
            other if *other == Side::Right => {
                names.push("right");
                total(weights) * 2
            }
            _ => return 0,
        };
        step(x) + offset + names.len() as i32
    }

    check(|x| -x - 4, kernel_fn!(|x: i32| stepped(x, -5)));
    check(|x| x.abs() + 9, kernel_fn!(|x: i32| stepped(x, 3)));
}
