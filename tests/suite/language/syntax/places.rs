//! Places, and the order in which their operands are evaluated.

use pitchstone::prelude::*;

use super::super::cuda;
use super::check;

same! {
    a_place_may_start_at_a_call {
        use std::mem;

        #[derive(Clone, Copy, Element)]
        struct Score { points: i32, bonus: [i32; 2] }

        #[derive(Clone, Copy, Element)]
        struct Player { score: Score }
    }:

    impl Player {
        fn score_mut(&mut self) -> &mut Score {
            &mut self.score
        }
    }

    fn triple(n: &mut i32) -> i32 {
        *n *= 3;
        *n
    }

    pub fn f(x: i32) -> (i32, [i32; 2], i32, i32) {
        let mut player = Player { score: Score { points: x, bonus: [1, 2] } };
        let points = &mut player.score_mut().points;
        *points += 1;
        triple(&mut player.score_mut().points);
        let mut spare = 50;
        mem::swap(&mut player.score_mut().bonus[(x & 1) as usize], &mut spare);
        player.score_mut().bonus[0] += 7;
        player.score_mut().points -= spare;
        (player.score.points, player.score.bonus, spare, triple(&mut (x + 1)))
    }
}

same! {
    an_index_may_change_the_array_that_it_indexes:

    fn next(n: &mut usize) -> usize {
        *n += 1;
        *n
    }

    pub fn f(x: i32) -> [usize; 3] {
        let (mut row, at) = ([4, 5, 6], x.rem_euclid(3) as usize);
        row[next(&mut row[at]) % 3] *= 7;
        row[next(&mut row[at]) % 3] = at;
        let pair = (at, 2);
        let scaled = move |by: usize| match pair.0 {
            0 => by,
            other => other,
        };
        row[0] += scaled(9);
        row
    }
}

same! {
    an_arm_may_use_what_its_subject_borrowed:

    fn same(pair: &mut (i32, i32)) -> &mut (i32, i32) {
        pair
    }

    pub fn f(x: i32) -> [i32; 3] {
        let mut pair = (x % 3, 5);
        match same(&mut pair).0 {
            0 => pair.1 += 1,
            other => pair.1 += other.abs(),
        }
        let seen = if let (first, 6) = &mut pair && *first < 1 { first.abs() + 10 } else { -1 };
        [pair.0, pair.1, seen]
    }
}

same! {
    a_certain_jump_may_follow_an_uncertain_one_to_an_inner_label:

    pub fn f(x: i32) -> i32 {
        let outer = 'outer: {
            let inner = 'inner: {
                if x % 2 == 0 {
                    break 'inner 5;
                }
                break 'outer 20;
            };
            inner + 1
        };
        let last = 'last: {
            if x % 3 == 0 {
                break 'last 100;
            }
            return outer;
        };
        outer + last
    }
}

same! {
    indices_come_before_the_array_is_read:

    pub fn f(x: i32) -> [i32; 4] {
        let mut grid = [[1, 2], [3, 4]];
        let nested = grid[0][{
            grid[0][1] = x;
            1
        }];
        let mut row = [5, 6];
        let single = row[{
            row[0] = -x;
            0
        }];
        let mut at = 0;
        grid[at][{
            at = 1;
            at
        }] = 100;
        (row[0], .., row[1]) = (row[1], 0, 0, row[0]);
        [nested, single, grid[0][1] + 2 * grid[1][1], row[0]]
    }
}

same! {
    only_primitives_get_their_value_before_their_place {
        use std::ops::AddAssign;

        #[derive(Clone, Copy, Element)]
        struct Total(i32);
    }:

    impl AddAssign for Total {
        fn add_assign(&mut self, other: Total) {
            self.0 += other.0;
        }
    }

    fn tick(clock: &mut i32) -> i32 {
        *clock += 1;
        *clock
    }

    pub fn f(x: i32) -> [i32; 5] {
        let (mut totals, mut numbers, mut clock) = ([Total(0); 2], [0; 2], x);
        totals[(tick(&mut clock) & 1) as usize] += Total(tick(&mut clock));
        numbers[(tick(&mut clock) & 1) as usize] += tick(&mut clock);
        totals[(clock & 1) as usize] += Total(tick(&mut clock));
        let mut halves = [f16::ZERO; 2];
        halves[(clock & 1) as usize] += f16::from_f32(tick(&mut clock) as f32);
        let mut both = (Total(1), 2);
        *both.whole(&mut clock) += Total(clock);
        // The right operand is evaluated first, so it may use variables that the place then borrows.
        *both.part(&mut clock) += both.1 + clock;
        [totals[0].0, numbers[0], both.0.0, both.1, halves[0].to_f32() as i32]
    }

    trait Parts {
        fn whole(&mut self, clock: &mut i32) -> &mut Total;
        fn part(&mut self, clock: &mut i32) -> &mut i32;
    }

    impl Parts for (Total, i32) {
        fn whole(&mut self, clock: &mut i32) -> &mut Total {
            tick(clock);
            &mut self.0
        }

        fn part(&mut self, clock: &mut i32) -> &mut i32 {
            tick(clock);
            &mut self.1
        }
    }
}

same! {
    a_comparison_copies_its_left_operand:

    fn doubled(n: &mut i32) -> i32 {
        *n *= 2;
        *n
    }

    pub fn f(mut x: i32) -> (bool, i32) {
        (x == doubled(&mut x), x)
    }
}

#[test]
fn threads_may_share_an_element_whose_parts_they_index() {
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    struct Pixel {
        channels: [u32; 4],
        marks: [[bool; 2]; 2],
    }

    #[kernel]
    fn pack(pixels: Mutable<Pixel>, planes: Pull<u32>) {
        planes.enumerate().for_each(|(i, x)| {
            let (pixel, channel) = (i % pixels.len(), i / pixels.len());
            pixels[pixel].channels[channel] = x + pixels[pixel].channels[channel];
            pixels[pixel].channels[channel] *= 2;
            pixels[pixel].marks[channel / 2][channel % 2] = x % 3 == 0;
        });
    }

    let cuda = cuda();
    let pack = cuda.capture(64, pack).unwrap();
    for len in [64, 250] {
        let planes: Vec<u32> = (0..4 * len as u32).collect();
        let mut expected = vec![Pixel { channels: [1, 2, 3, 4], marks: [[false, true]; 2] }; len];
        let mut pixels = cuda.copy_in(&expected).unwrap();
        for (i, &x) in planes.iter().enumerate() {
            let (pixel, channel) = (&mut expected[i % len], i / len);
            pixel.channels[channel] = 2 * (pixel.channels[channel] + x);
            pixel.marks[channel / 2][channel % 2] = x % 3 == 0;
        }
        pack.exec((&mut pixels, &cuda.copy_in(&planes).unwrap())).unwrap();
        assert_eq!(pixels.copy_out().unwrap(), expected);
    }
}

#[test]
fn an_inner_index_of_a_mutable_is_checked() {
    let cuda = cuda();
    let kernel = kernel_fn!(|m: Mutable<[u32; 2]>, at: Pull<usize>| at.for_each(|j| m[0][j] = 1));
    let (mut m, at) = (cuda.vector::<[u32; 2]>(2).unwrap(), cuda.copy_in(&[2]).unwrap());
    let outcome = cuda.capture(32, kernel).unwrap().exec((&mut m, &at)).and_then(|()| m.copy_out());
    super::super::assert_panics(outcome, "the len is 2 but the index is 2");
}

#[test]
fn a_write_that_returns_does_not_meet_a_later_one_at_the_grid() {
    #[kernel]
    fn either(m: Mutable<u32>, early: bool) {
        if early {
            m[1] = 7;
            return;
        }
        m[1] = 8;
    }

    #[kernel]
    fn both(m: Mutable<u32>, early: bool, earlier: bool) {
        'skip: {
            if early {
                m[1] = 7;
                if earlier {
                    break 'skip;
                }
                return;
            }
        }
        m[1] = 8;
    }

    let cuda = cuda();
    let either = cuda.capture(32, either).unwrap();
    for (early, expected) in [(true, 7), (false, 8)] {
        let mut m = cuda.filled(2, 0u32).unwrap();
        either.exec((&mut m, early)).unwrap();
        assert_eq!(m.copy_out().unwrap(), [0, expected]);
    }
    assert!(cuda.capture(32, both).unwrap_err().to_string().contains("run in no order"));
}
