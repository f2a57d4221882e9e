//! Conditions, patterns, loops and jumps.

use super::check;

same! {
    labelled_blocks_and_loops_give_values:

    pub fn f(x: i32) -> (i32, i32, i32) {
        let sign = 'sign: {
            if x < 0 {
                break 'sign -1;
            }
            for i in 1..5 {
                if i * 7 == x {
                    break 'sign 7;
                }
            }
            i32::from(x > 0)
        };
        let mut n = x.abs();
        let root = 'search: loop {
            for r in 0..=50 {
                if r * r == n {
                    break 'search r;
                } else if r * r > n {
                    n += 1;
                    continue 'search;
                }
            }
        };
        let mut pairs = 0;
        'rows: for row in (0..x).rev().step_by(3) {
            let mut col = 0;
            while col < row {
                col += 2;
                match (row + col) % 7 {
                    0 => continue 'rows,
                    5 if col > 9 => break 'rows,
                    _ => pairs += col,
                }
            }
        }
        (sign, root, pairs)
    }
}

same! {
    a_let_may_get_its_value_later:

    pub fn f(x: i32) -> (i32, u8, f32, i32) {
        let (small, large);
        let digits: u8;
        let scale;
        if x > 9 {
            (small, large) = (9, x);
            digits = 2;
            scale = 0.5;
        } else {
            [small, large] = [x, 9];
            digits = 1;
            scale = 2.0;
        }
        let found;
        let mut n = x;
        loop {
            if n % 5 == 0 {
                found = n;
                break;
            }
            n += 1;
        }
        (large - small, digits, scale, found)
    }
}

same! {
    patterns_nest {
        #[derive(Clone, Copy, Element)]
        struct Point { x: i32, y: i32 }

        #[derive(Clone, Copy, Element)]
        struct Segment(Point, [Point; 2]);

        const LIMIT: i32 = 30;
    }:

    fn spread(
        Segment(Point { x, .. }, [_, Point { y: top, .. }]): Segment,
        (a, [b, ..]): (i32, [i32; 3]),
    ) -> i32 {
        x + 2 * top + 3 * a + 4 * b
    }

    pub fn f(x: i32) -> [i32; 5] {
        let point = Point { x: x % 3, y: x % 4 };
        let segment = Segment(point, [point, Point { y: x, ..point }]);
        let nested = match segment {
            Segment(Point { x: 0, y: 0 }, _) => 1,
            Segment(Point { x: near @ -1..=1, .. }, [_, Point { y: LIMIT.., .. }]) => 10 + near,
            Segment(_, [Point { x, y }, _]) if x == y => 20,
            Segment(Point { y: odd @ (1 | 3), .. }, ..) => 30 + odd,
            _ => 40,
        };
        let either = match (x % 3, x % 4) {
            (0, other) | (other, 0) if other != 1 => other,
            (i32::MIN..0, _) => -7,
            _ => 9,
        };
        let ends = match [x % 2, x, x / 2, x % 5] {
            [0, .., last] => last,
            [.., half, 1 | 2] => half,
            [first, ..] => first,
        };
        let [head, tail @ ..] = [x, x + 1, x + 2];
        [nested, either, ends, head * tail[1], spread(segment, (x, [1, 2, 3]))]
    }
}

same! {
    let_else_and_let_chains_branch:

    fn halved(x: i32) -> i32 {
        let (0, mut half) = (x % 2, x / 2) else {
            return -1;
        };
        half += 100;
        half
    }

    pub fn f(x: i32) -> [i32; 5] {
        let mut sum = 0;
        for i in 0..x {
            let small @ 1..=3 = i % 7 else { continue };
            sum += small;
        }
        // The `else` must see the outer `x`.
        let chained = if x > -9 && let (1, x) = (x % 3, x / 3) && x != 4 {
            x
        } else if let 0..10 = x && x % 2 == 0 {
            1000
        } else {
            x * 10
        };
        let mut hits = 0;
        if let (0, tens) = (x % 10, x / 10) && tens > 0 {
            hits = tens;
        }
        [halved(x), sum, chained, hits, matches!(x, 3 | 5..=8 if x != 6) as i32]
    }
}

same! {
    shadowing_keeps_variables_apart:

    pub fn f(x: i32) -> (i64, i32, i32) {
        let mut total = 1;
        let before = move |y: i32| y + x;
        for x in 0..x {
            total += x;
            let mut total = total * 2;
            if total > 50 {
                total -= 50;
                if total % 3 == 0 {
                    break;
                }
            }
        }
        let x = {
            let x = x as i64;
            x * x
        };
        let r#type = before(1);
        (x, total, r#type)
    }
}

same! {
    jumps_stand_inside_expressions:

    fn count(calls: &mut i32, result: bool) -> bool {
        *calls += 1;
        result
    }

    fn early(x: i32) -> i32 {
        let pair = (x + 1, if x % 4 == 0 { return 0 } else { x });
        let scaled = pair.0 * match x {
            ..0 => return -pair.1,
            0..=9 => 2,
            10.. => 3,
        };
        scaled + 1
    }

    pub fn f(x: i32) -> (i32, bool, i32, i32) {
        let mut calls = 0;
        let all = count(&mut calls, x > 0) && count(&mut calls, x % 2 == 0) || !count(&mut calls, x > -5);
        let first_factor = |n: i32| {
            for d in 2..n {
                if n % d == 0 {
                    return d;
                }
            }
            n
        };
        let rest = match x.rem_euclid(2) {
            0 => 5,
            1 => 6,
            _ => unreachable!("a remainder of {x}"),
        };
        (calls, all, early(x) + first_factor(x), rest)
    }
}

same!(a_certain_continue_after_a_break_to_an_inner_label:
    pub fn f(x: i32) -> i32 {
        let mut sum = 0;
        'rounds: for n in 0..x % 4 {
            sum = sum * 3 + n;
            'block: {
                if (x / 4 + n) % 2 == 0 {
                    break 'block;
                }
                sum += 7;
                continue 'rounds;
            }
            sum += 100;
        }
        sum
    }
);
