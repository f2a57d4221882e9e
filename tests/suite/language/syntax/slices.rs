//! `&[T]`, `&mut [T]`, ranges as indices, and users' own `Index`.

use pitchstone::Result;

use super::*;

same!(slices_of_arrays:
    fn hash(xs: &[i32]) -> i32 {
        let mut hash = xs.len() as i32;
        for x in xs {
            hash = hash.wrapping_mul(31).wrapping_add(*x);
        }
        hash
    }
    fn trimmed(mut xs: &[i32]) -> &[i32] {
        while let Some((first, rest)) = xs.split_first()
            && *first < 0
        {
            xs = rest;
        }
        xs
    }
    fn part(xs: &[i32], range: std::ops::Range<usize>) -> i32 {
        hash(&xs[range])
    }
    pub fn f(x: i32) -> ([i32; 13], [Option<i32>; 4], [bool; 5]) {
        let (a, i) = ([x, x - 3, 5, -x, 8, 13], x.unsigned_abs() as usize % 4);
        let (whole, (front, back)): (&[i32], _) = (a.as_slice(), a.split_at(i));
        let chosen: &[i32] = if x % 2 == 0 { &a[..i] } else { &a[i + 1..] };
        (
            [
                hash(&a),
                hash(&a[i..]),
                hash(&a[..=i]),
                hash(&a[1..][i..i + 2]),
                hash(&whole[..]),
                hash(front) - hash(back),
                hash(chosen),
                hash(trimmed(&a)),
                part(&a, 1..i + 1),
                a.windows(i + 1).map(|w| w[0] * w[i]).sum(),
                a.chunks(i + 1).map(hash).fold(0, |a, b| a ^ b),
                a.chunks_exact(i + 1).map(|c| c.iter().sum::<i32>()).max().unwrap(),
                i32::from_le_bytes(a.map(|v| v as u8)[i % 3..][..4].try_into().unwrap()),
            ],
            [a.get(i * 2).copied(), chosen.first().copied(), chosen.last().copied(), a.get(i..i * 3).map(hash)],
            [a.contains(&2), a[i..].starts_with(&[5]), a.ends_with(back), a[..i] == a[3..3 + i], a[2..3] != [5]],
        )
    }
);

same!(searches_of_sorted_slices:
    pub fn f(x: i32) -> [(usize, Result<usize, usize>); 3] {
        let a = [-20, -3, 0, 1, 7, 8, 21, 22, 30];
        [0, 1, x.unsigned_abs() as usize % 10].map(|len| (a[..len].partition_point(|&v| v < x), a[..len].binary_search(&x)))
    }
);

same!(mutable_slices:
    fn prefix_sums(xs: &mut [i32]) {
        for i in 1..xs.len() {
            xs[i] += xs[i - 1];
            if xs[i] == 7 {
                return;
            }
        }
    }
    fn cross(xs: &mut [i32], mid: usize) {
        let (front, back) = xs.split_at_mut(mid);
        for (a, b) in front.iter_mut().zip(back.iter_mut()) {
            (*a, *b) = (*b, *a + 1);
        }
        prefix_sums(&mut xs[1..]);
        xs.swap(0, mid);
        for x in xs {
            *x ^= 1;
        }
    }
    pub fn f(x: i32) -> [[i32; 6]; 7] {
        let i = x.unsigned_abs() as usize % 4;
        let mut rows = [[x, 4, -x, 1, x % 3, 2]; 7];
        prefix_sums(&mut rows[0]);
        cross(&mut rows[1][i / 2..], i);
        rows[2][i..].reverse();
        rows[2][..i].fill(9);
        rows[3].rotate_left(i);
        rows[3][i..i + 2].copy_from_slice(&[x, 77]);
        rows[4].sort_by_key(|v| v.abs());
        rows[5][i..].sort();
        rows[5].copy_within(1..4, i);
        for chunk in rows[6].chunks_mut(i + 1) {
            chunk[0] = chunk.len() as i32;
        }
        rows
    }
);

same!(users_index {
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    pub struct Vec3(pub i32, pub i32, pub i32);
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    pub struct Matrix(pub [[i32; 2]; 2]);
}:
    impl std::ops::Index<usize> for Vec3 {
        type Output = i32;
        fn index(&self, axis: usize) -> &i32 {
            match axis {
                0 => &self.0,
                1 => &self.1,
                2 => &self.2,
                _ => panic!("no such axis"),
            }
        }
    }
    impl std::ops::IndexMut<usize> for Vec3 {
        fn index_mut(&mut self, axis: usize) -> &mut i32 {
            if axis == 0 {
                return &mut self.0;
            }
            if axis == 1 { &mut self.1 } else { &mut self.2 }
        }
    }
    impl std::ops::Index<(usize, usize)> for Matrix {
        type Output = i32;
        fn index(&self, (row, col): (usize, usize)) -> &i32 {
            &self.0[row][col]
        }
    }
    impl std::ops::IndexMut<(usize, usize)> for Matrix {
        fn index_mut(&mut self, (row, col): (usize, usize)) -> &mut i32 {
            &mut self.0[row][col]
        }
    }
    pub fn f(x: i32) -> (i32, i32, i32, [[i32; 2]; 2]) {
        let (i, mut v, mut m) = (x.unsigned_abs() as usize, Vec3(x, 2, 3), Matrix([[1, x], [3, 4]]));
        v[i % 3] += v[(i + 1) % 3].abs();
        v[1] = m[(i % 2, 1)];
        m[(1, i / 2 % 2)] *= v[i / 3 % 3];
        (v.0, v.1, v.2, m.0)
    }
);

#[test]
fn an_index_mut_that_changes_more_is_refused() {
    #[derive(Clone, Copy, Element)]
    struct Counted([i32; 2], i32);
    #[kernel]
    impl std::ops::Index<usize> for Counted {
        type Output = i32;
        fn index(&self, at: usize) -> &i32 {
            &self.0[at]
        }
    }
    #[kernel]
    impl std::ops::IndexMut<usize> for Counted {
        fn index_mut(&mut self, at: usize) -> &mut i32 {
            self.1 += 1;
            &mut self.0[at]
        }
    }
    #[kernel]
    fn writes(at: usize) -> i32 {
        let mut counted = Counted([0; 2], 0);
        counted[at] += 1;
        counted.1
    }
    let error = mapped::<usize, i32>(writes, &[1]).unwrap_err().to_string();
    assert!(error.contains("may only choose a place"), "{error}");
}

same!(references_to_elements:
    fn same(a: &mut [i32; 4]) -> &mut [i32; 4] {
        a
    }
    fn total(xs: &[i32]) -> i32 {
        xs.iter().sum()
    }
    fn twice(a: &mut [i32; 4]) -> Option<i32> {
        let first = total(a);
        *a.get_mut(first.unsigned_abs() as usize % 6)? += 1;
        Some(first + total(a))
    }
    pub fn f(x: i32) -> ([[i32; 4]; 2], Option<i32>, i32) {
        let (i, mut a, mut grid) = (x.unsigned_abs() as usize, [x, 2, 3, 4], [[1, 2, 3, 4]; 2]);
        let cell = &mut grid[i % 2][i % 4];
        *cell += x;
        if *cell > 5 {
            *cell = cell.pow(2);
        }
        let tail: &mut [i32] = &mut a[1..];
        tail[i % 3] = grid[1][1];
        for v in &mut *same(&mut a) {
            *v += 1;
        }
        if let Some(v) = a.get_mut(i % 7) {
            *v = -*v;
        }
        *a.last_mut().unwrap() += 9;
        let sum = a.iter_mut().skip(1).map(|v| {
            *v *= 2;
            *v
        }).sum();
        let found = twice(&mut a);
        grid[0] = a;
        (grid, found, sum)
    }
);

same!(an_element_may_have_the_name_of_its_array:
    pub fn f(x: i32) -> ([[i32; 3]; 2], Option<i32>) {
        let (i, mut row, mut found) = (x.unsigned_abs() as usize % 2, [[x, 1, 2]; 2], (x > 0).then_some(x));
        {
            let row = &mut row[i];
            let row = &mut row[1..];
            row[i] += row.len() as i32;
            for row in row.iter_mut() {
                *row *= 3;
                assert!(*row != 1000, "{row}");
            }
        }
        let [first, _] = &mut row;
        (0..2).for_each(|n| *first = first.map(|v| v + n));
        row[1][0] = if let Some(v) = &mut found
            && let Some(by) = v.checked_rem(x - 7)
        {
            *v += by;
            by
        } else {
            found.unwrap_or(-1)
        };
        (row, found)
    }
);

same!(text {
    pub const WEIGHTS: &[u32] = &[3, 1, 4];
}:
    pub fn f(x: i32) -> (u32, [bool; 2], std::cmp::Ordering) {
        let text = *b" ab,,c d,e ";
        let part = &text[x.unsigned_abs() as usize % 12..];
        let fields = part.split(|&b| b == b',').zip(WEIGHTS.iter().cycle());
        (
            fields.map(|(field, weight)| weight * field.trim_ascii().len() as u32 + 10).sum(),
            [part.strip_prefix(b"b,").is_some_and(|rest| rest.len() == 7), part.strip_suffix(b"e ").is_some()],
            part.cmp(&text[2..]),
        )
    }
);

same!(a_method_changes_an_element {
    #[derive(Clone, Copy, Element)]
    pub struct Counter(pub i32);
}:
    impl Counter {
        fn add(&mut self, other: Counter) -> i32 {
            self.0 += other.0;
            self.0
        }
        fn doubled(&self) -> i32 {
            2 * self.0
        }
    }
    pub fn f(x: i32) -> (i32, [i32; 3], [Option<i32>; 2]) {
        let (i, fixed) = (x.unsigned_abs() as usize % 3, [Counter(1), Counter(x), Counter(5)]);
        let (mut a, mut options, mut sum) = (fixed, [Some(x), Some(2)], 0);
        for j in 0..i + 1 {
            sum += a[j].add(fixed[i]) + fixed[j].doubled() + a[i].doubled();
        }
        sum += options[i % 2].take().unwrap();
        (sum, a.map(|counter| counter.0), options)
    }
);

#[test]
fn ranges_panic_as_a_slice_does() {
    #[kernel]
    fn len((start, end): (usize, usize)) -> usize {
        [1, 2, 3][start..=end].len() + Pull::indices(3)[start..].len()
    }
    let len = |range| mapped::<(usize, usize), usize>(len, &[range]);
    assert_eq!(len((1, 2)).unwrap(), [4]);
    assert_panics(len((0, 3)), "range end index 4 out of range for slice of length 3");
    assert_panics(len((3, 1)), "slice index starts at 3 but ends at 2");
    assert_panics(len((0, usize::MAX)), "up to maximum usize");
}

#[test]
fn one_helper_takes_slices_arrays_pulls_and_mutables() -> Result<()> {
    #[kernel(host)]
    fn dot(a: &[i32], b: &[i32]) -> i32 {
        a.iter().zip(b).map(|(a, b)| a * b).sum()
    }
    #[kernel(host)]
    fn clip(xs: &mut [i32], limit: i32) {
        xs.iter_mut().for_each(|x| *x = limit.min(*x));
        xs.sort_unstable();
    }
    #[kernel]
    fn rows(m: Mutable<i32>, weights: Pull<i32>) {
        m.split_up(4).for_each(|row| {
            let limit = dot(&row, &weights) + dot(&[1, 2], &weights[1..]) + dot(row.pull(), &row[2..]);
            clip(row, limit % 9);
        });
    }
    let (cuda, weights) = (cuda(), [3, -1, 2, 1]);
    let mut host: Vec<i32> = random_vec::<i8>(400).into_iter().map(|x| i32::from(x) % 12).collect();
    let mut m = cuda.copy_in(&host)?;
    cuda.capture(64, rows)?.exec((&mut m, &cuda.copy_in(&weights)?))?;
    for row in host.chunks_mut(4) {
        let limit = dot(row, &weights) + dot(&[1, 2], &weights[1..]) + dot(row, &row[2..]);
        clip(row, limit % 9);
    }
    assert_eq!(m.copy_out()?, host);
    Ok(())
}

#[test]
fn an_element_of_a_mutable_is_lent_to_a_statement() -> Result<()> {
    #[kernel(host)]
    fn fibonacci(pair: &mut (u32, u32), steps: u32) {
        (0..steps).for_each(|_| *pair = (pair.1, pair.0 + pair.1));
    }
    let kernel = kernel_fn!(|m: Mutable<(u32, u32)>| Pull::indices(m.len()).for_each(|i| {
        fibonacci(&mut m[i], i as u32);
        let pair = &mut m[i];
        pair.0 += 100;
    }));
    let cuda = cuda();
    let mut pairs = cuda.filled(7, (0, 1))?;
    cuda.capture(32, kernel)?.exec((&mut pairs,))?;
    assert_eq!(pairs.copy_out()?[4..], [(103, 5), (105, 8), (108, 13)]);
    Ok(())
}

type Found = ([Option<(usize, i8)>; 4], [Option<i8>; 2], Option<usize>, [bool; 2]);

#[test]
fn searches_of_a_pull_agree_with_std_at_every_level() -> Result<()> {
    #[kernel]
    fn search(row: Pull<i8>) -> Found {
        let numbered = row.enumerate();
        (
            [
                numbered.min_by(|a, b| a.1.cmp(&b.1)),
                numbered.max_by(|a, b| a.1.cmp(&b.1)),
                numbered.min_by_key(|&(_, x)| x % 3),
                numbered.max_by_key(|&(_, x)| x % 3),
            ],
            [row.min(), row.max()],
            row.position(|x| x == 7),
            [row.any(|x| x == 5), row.all(|x| x != -2)],
        )
    }
    fn on_host(row: &[i8]) -> Found {
        let (items, numbered) = (|| row.iter().copied(), || row.iter().copied().enumerate());
        (
            [
                numbered().min_by(|a, b| a.1.cmp(&b.1)),
                numbered().max_by(|a, b| a.1.cmp(&b.1)),
                numbered().min_by_key(|&(_, x)| x % 3),
                numbered().max_by_key(|&(_, x)| x % 3),
            ],
            [items().min(), items().max()],
            items().position(|x| x == 7),
            [items().any(|x| x == 5), items().all(|x| x != -2)],
        )
    }
    let each_level = kernel_fn!(|xs: Pull<i8>, offsets: Pull<u32>| {
        let rows = xs.segments(offsets);
        (rows.per_thread(search), rows.per_warp(search), rows.per_block(search))
    });
    let (cuda, offsets) = (cuda(), [0u32, 0, 1, 4, 37, 101, 400]);
    let host: Vec<i8> = random_vec::<i8>(400).into_iter().map(|x| x % 20).collect();
    let (threads, warps, blocks) =
        cuda.capture(64, each_level)?.call((&cuda.copy_in(&host)?, &cuda.copy_in(&offsets)?))?;
    let expected: Vec<_> =
        offsets.windows(2).map(|ends| on_host(&host[ends[0] as usize..ends[1] as usize])).collect();
    for found in [threads, warps, blocks] {
        assert_eq!(found.copy_out()?, expected);
    }
    Ok(())
}

same!(slice_patterns:
    fn describe(xs: &[i32]) -> i32 {
        match xs {
            [] => -1,
            [0] | [_, 0] => 0,
            [only] => *only,
            [first, middle @ .., last] if first < last => middle.iter().sum::<i32>() + last,
            [.., a, b] => a * b,
        }
    }
    pub fn f(x: i32) -> (i32, usize, i32) {
        let a = [x / 4, x % 3, 5, -x, 9];
        let [head, tail @ ..] = <[i32; 3]>::try_from(&a[1..4]).unwrap();
        let peaks = a.windows(3).filter(|w| matches!(w, [a, b, c] if b > a && b > c)).count();
        let chunks = a.chunks_exact(x.unsigned_abs() as usize % 3 + 1);
        (describe(&a[..x.unsigned_abs() as usize % 6]), peaks + chunks.remainder().len(), head * tail[1])
    }
);

same!(halves_and_cells_of_an_array:
    pub fn f(x: i32) -> [[i32; 3]; 3] {
        let (k, mut rows) = (x.unsigned_abs() as usize % 2, [[x, 2, 3], [4, -x, 6], [7, 8, x % 5]]);
        let (above, below) = rows.split_at_mut(k + 1);
        for row in below.iter_mut() {
            for (cell, pivot) in row.iter_mut().zip(&above[k]) {
                *cell -= 2 * pivot;
            }
        }
        for (n, cell) in rows.iter_mut().flatten().enumerate() {
            *cell += n as i32;
        }
        if let Some(cell) = rows[2].iter_mut().find(|cell| **cell < 4) {
            *cell = 99;
        }
        rows.iter_mut().max_by_key(|row| row[1]).unwrap()[0] = 77;
        rows.sort_by_key(|row| (std::cmp::Reverse(row[2] > 3), std::cmp::Reverse(row[1])));
        rows
    }
);
