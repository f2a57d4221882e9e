//! Literals, borrows and arrays, and `std`'s functions on them.

use super::check;

same! {
    literals_take_their_types_from_their_uses {
        type Real = f32;
        const TABLE: [u8; 4] = [2, 3, 5, 7];
        const NAME: &[u8] = b"pitch";
        static OFFSETS: [(i32, Real); 2] = [(1, 0.5), (-1, 0.25)];
    }:

    pub fn f(x: i32) -> (u64, Real, u8, usize, i64) {
        let big = 1 << 40;
        let (step, weight) = OFFSETS[(x & 1) as usize];
        let real = (x * step) as Real * weight + std::f32::consts::PI - -1e-3 + const { 2.0 * 4.0 };
        let byte = TABLE[x.rem_euclid(4) as usize] + NAME[x.unsigned_abs() as usize % NAME.len()] - b'a';
        let wide: i64 = x.into();
        (big | x.unsigned_abs() as u64, real, byte, size_of::<Real>() + TABLE.len(), wide + i64::from(u8::MAX))
    }
}

same! {
    borrows_reach_their_places {
        use std::mem;

        #[derive(Clone, Copy, Default, Element)]
        struct Tally { hits: [i32; 3], last: (i32, bool) }
    }:

    impl Tally {
        fn hit(&mut self, x: i32) {
            self.hits[x.rem_euclid(3) as usize] += x;
            if x % 2 == 0 {
                self.last = (x, !self.last.1);
            }
        }

        fn last_mut(&mut self) -> &mut i32 {
            &mut self.last.0
        }

        fn doubled(mut self) -> Self {
            for i in 0..3 {
                self.hits[i] *= 2;
            }
            self
        }
    }

    fn order<'a>(low: &'a mut i32, high: &'a mut i32) {
        if *low > *high {
            mem::swap(low, high);
        }
    }

    fn reset((a, b): &mut (i32, bool)) {
        if *b {
            *a = -*a;
        }
    }

    pub fn f(x: i32) -> ([i32; 3], i32, i32, i32) {
        let mut tally = Tally::default();
        for i in 0..x {
            tally.hit(i);
        }
        *tally.last_mut() += 1;
        reset(&mut tally.last);
        let mut limit = 9;
        order(&mut tally.hits[1], &mut limit);
        {
            let chosen = &mut tally.hits[x as usize % 3];
            if x > 3 {
                *chosen -= 1;
            }
        }
        let old = mem::replace(&mut limit, 4) + mem::take(&mut tally.hits[2]);
        (tally.doubled().hits, tally.last.0, old, limit)
    }
}

same! {
    arrays_have_the_methods_of_std:

    pub fn f(x: i32) -> ([[i32; 3]; 2], [f32; 4], bool, i32) {
        let mut grid = [[0; 3]; 2];
        for (row, col) in [(0, 0), (1, 2), (x as usize % 2, x as usize % 3)] {
            grid[row][col] += x + grid.len() as i32;
        }
        grid[0] = grid[0].map(|n| if n > 5 { n - 5 } else { n });
        let mut ramp: [f32; 4] = std::array::from_fn(|i| (i as i32 * x) as f32);
        if x % 2 == 0 {
            ramp.reverse();
        }
        ramp.swap(x as usize % 4, 1);
        (ramp[0], ramp[1]) = (ramp[1], ramp[0]);
        let ordered = grid[0] < grid[1] || (3..7).contains(&x);
        (grid, ramp, ordered, std::cmp::max(x, 2) - core::cmp::min(x, 7))
    }
}

same! {
    patterns_look_through_references {
        #[derive(Clone, Copy, Element)]
        struct Point { x: i32, y: i32 }
    }:

    impl Point {
        fn dot(&self, Point { x, y }: &Point) -> i32 {
            self.x * *x + self.y * y
        }

        fn mirror(&mut self) {
            let &mut Self { x, y } = self;
            if x > 0 {
                (self.x, self.y) = (y, x);
            }
        }

        fn quadrant(&self) -> i32 {
            match self {
                Point { x: 0, .. } | Point { y: 0, .. } => 0,
                Point { x, y } if *x > *y => *x,
                _ => -1,
            }
        }
    }

    fn scaled(x: &i32, &by: &i32) -> i32 {
        *x * by - x.abs()
    }

    pub fn f(x: i32) -> [i32; 3] {
        let mut point = Point { x, y: 7 - x };
        point.mirror();
        [point.dot(&Point { x: 2, y: 3 }), point.quadrant(), scaled(&x, &3)]
    }
}

same! {
    a_mutable_variable_is_read_while_it_is_borrowed {
        #[derive(Clone, Copy, Element)]
        struct Peak { height: i32, seen: [i32; 2] }
    }:

    impl Peak {
        fn raise(&mut self, to: i32) {
            self.height = self.height.max(to);
        }

        fn visit(&mut self, x: i32) {
            self.raise(if x % 2 == 0 { self.height + x } else { self.seen[1] });
            self.seen[usize::from(x > 3 && self.seen[0] > 0)] += x;
        }
    }

    pub fn f(x: i32) -> (i32, i32, bool) {
        let mut peak = Peak { height: 0, seen: [0, 5] };
        for i in 0..x {
            peak.visit(i);
        }
        let view = &peak;
        let both = if x > 7 { peak.height + view.seen[0] } else { 0 };
        let mut limit = 3;
        limit += x;
        let seen = peak.seen[if x > 5 { peak.seen[0] as usize % 2 } else { 1 }];
        (both, seen, limit == if x > 0 { limit } else { 0 })
    }
}

same! {
    methods_and_constructors_are_values {
        #[derive(Clone, Copy, Element)]
        struct Metres(i32);

        #[derive(Clone, Copy, Element)]
        struct Origin;
    }:

    impl Metres {
        fn new(length: i32) -> Metres {
            Metres(length)
        }

        fn get(self) -> i32 {
            self.0
        }
    }

    impl Origin {
        fn distance(self, Metres(to): Metres) -> i32 {
            to.abs()
        }
    }

    pub fn f(x: i32) -> ([i32; 2], [i32; 2], i32) {
        let made = [x, 2 * x].map(Metres::new);
        (made.map(<Metres>::get), [x, -x].map(i32::abs), Origin.distance(made[1]))
    }
}
