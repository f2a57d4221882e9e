//! Tests of arrays as run-time values: selected by a branch, swapped, or carried from one loop iteration to
//! the next. Each is compared with the same code on `Vec`s.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::{assert_panics, cuda};

/// Combines two arrays so that each element depends on another thread's, which exposes a missing barrier.
#[kernel]
fn mixed(a: Pull<u32>, b: Pull<u32>) -> Pull<u32> {
    a.rev().zip_with(b, |a, b| a * 3 + b + 1)
}

fn mix(a: &[u32], b: &[u32]) -> Vec<u32> {
    a.iter().rev().zip(b).map(|(a, b)| a * 3 + b + 1).collect()
}

/// Defines tests that compare a kernel body with a plain Rust body on rows of 80 elements, for several values
/// of `n`. The kernel runs in blocks with a constant row width, and in warps with a launch-constant width.
macro_rules! rows {
    ($($name:ident: |$row:ident, $n:ident| $device:block => $host:block)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            #[kernel]
            fn item($row: Pull<u32>, $n: usize) -> Pull<u32> $device

            let (cuda, host) = (cuda(), random_vec::<u32>(3 * 80));
            let xs = cuda.copy_in(&host)?;
            let in_blocks = kernel_fn!(|xs: Pull<u32>, _: usize, n: usize| {
                xs.split_up(80).per_block(|row| item(row, n).resize(80, 0))
            });
            let in_warps = kernel_fn!(|xs: Pull<u32>, width: usize, n: usize| {
                xs.split_up(width).per_warp(|row| item(row, n).resize(width, 0))
            });
            for kernel in [cuda.capture(64, in_blocks)?, cuda.capture(64, in_warps)?] {
                for $n in [0, 1, 2, 7] {
                    let expected = host.chunks(80).flat_map(|$row| {
                        let mut result: Vec<u32> = $host;
                        result.resize(80, 0);
                        result
                    });
                    assert_eq!(kernel.call((&xs, 80, $n))?.copy_out()?, expected.collect::<Vec<_>>(), "n = {}", $n);
                }
            }
            Ok(())
        }
    )*};
}

rows! {
    two_mutables_are_swapped: |row, n| {
        let (mut a, mut b) = (row.compute_mut(), Mutable::filled(row.len(), 0u32));
        for _ in 0..n {
            mixed(a.pull(), row).push().write_to(b);
            std::mem::swap(&mut a, &mut b);
        }
        a.pull()
    } => { (0..n).fold(row.to_vec(), |a, _| mix(&a, row)) }

    an_array_of_mutables_is_indexed: |row, n| {
        let stages = [row.compute_mut(), Mutable::filled(row.len(), 0u32)];
        for k in 0..n {
            mixed(stages[k % 2].pull(), row).push().write_to(stages[1 - k % 2]);
        }
        stages[n % 2].pull()
    } => { (0..n).fold(row.to_vec(), |a, _| mix(&a, row)) }

    a_recurrence_keeps_two_generations: |row, n| {
        let (mut before, mut now) = (row, row.rev().compute());
        for _ in 0..n {
            (before, now) = (now, mixed(before, now).compute());
        }
        mixed(before, now)
    } => {
        let (before, now) = (0..n).fold((row.to_vec(), row.iter().rev().copied().collect::<Vec<_>>()), |(a, b), _| {
            let next = mix(&a, &b);
            (b, next)
        });
        mix(&before, &now)
    }

    two_names_for_a_new_mutable_stay_one_array: |row, n| {
        let (mut a, mut b) = (row.compute_mut(), row.compute_mut());
        for k in 0..n {
            a[0] += 5;
            let next = mixed(a.pull(), b.pull()).compute_mut();
            b = if k % 3 == 0 { next } else { a };
            a = next;
        }
        mixed(a.pull(), b.pull())
    } => {
        let (mut all, mut a, mut b) = (vec![row.to_vec(); 2], 0, 1);
        for k in 0..n {
            all[a][0] += 5;
            all.push(mix(&all[a], &all[b]));
            (a, b) = (all.len() - 1, if k % 3 == 0 { all.len() - 1 } else { a });
        }
        mix(&all[a], &all[b])
    }

    branches_give_stored_arrays_and_views: |row, n| {
        let chosen = match n {
            0 => row.compute(),
            1 => row.sort().skip(3),
            2 => { let total = row.sum(); row.map(|x| x ^ total) }
            _ => row.rev(),
        };
        mixed(chosen, chosen)
    } => {
        let mut chosen = row.to_vec();
        match n {
            0 => {}
            1 => { chosen.sort(); chosen.drain(..3); }
            2 => chosen.iter_mut().for_each(|x| *x ^= row.iter().sum::<u32>()),
            _ => chosen.reverse(),
        }
        mix(&chosen, &chosen)
    }

    loops_are_left_in_every_way: |row, n| {
        let mut a = row.compute();
        'outer: for i in 0..n {
            for j in 0..i {
                if (a[0] ^ j as u32) % 4 == 0 {
                    a = mixed(row, a).compute();
                    continue 'outer;
                }
                a = mixed(a, a).compute();
                if a[1] % 16 == 0 {
                    break 'outer;
                } else if a[2] % 16 == 0 {
                    return mixed(a, row).compute();
                }
            }
        }
        a
    } => {
        let mut a = row.to_vec();
        'outer: for i in 0..n {
            for j in 0..i {
                if (a[0] ^ j as u32).is_multiple_of(4) {
                    a = mix(row, &a);
                    continue 'outer;
                }
                a = mix(&a, &a);
                if a[1] % 16 == 0 {
                    break 'outer;
                } else if a[2] % 16 == 0 {
                    a = mix(&a, row);
                    break 'outer;
                }
            }
        }
        a
    }

    a_matrix_and_a_view_of_it_go_round: |row, n| {
        let mut grid = row.split_up(8).compute();
        for _ in 0..n {
            grid = grid.rev().map(|line| mixed(line, line)).compute();
            grid = grid.map(|line| line.rev());
        }
        grid.flatten()
    } => {
        let step = |grid: Vec<u32>| grid.chunks(8).rev().flat_map(|line| mix(line, line).into_iter().rev()).collect();
        (0..n).fold(row.to_vec(), |grid, _| step(grid))
    }

    the_least_elements_are_kept_through_a_fold: |row, n| {
        let chunks = row.split_up(8).take(n);
        chunks.fold(Pull::repeat(u32::MAX, 4), |least, chunk| least.chain(chunk).sort().take(4))
    } => {
        let mut all = [&row[..8 * n], &[u32::MAX; 4]].concat();
        all.sort();
        all[..4].to_vec()
    }

    a_slice_shrinks_in_a_loop: |row, n| {
        let mut rest = row;
        let found = loop {
            if rest.len() < 20 || rest[0] as usize % 8 == n {
                break rest.skip(1);
            }
            rest = rest.skip(1 + rest[0] as usize % 3);
        };
        found
    } => {
        let mut rest = row;
        while rest.len() >= 20 && rest[0] as usize % 8 != n {
            rest = &rest[1 + rest[0] as usize % 3..];
        }
        rest[1..].to_vec()
    }

    an_optional_array_is_kept_from_an_earlier_iteration: |row, n| {
        let (mut last, mut sorted, mut now) = (None, None, row.compute());
        for k in 0..n {
            now = mixed(last.unwrap_or(row), now).compute();
            if k % 3 != 1 {
                last = Some(now);
            }
            if now[1] % 4 == 0 {
                sorted = Some(row.skip(k));
                break;
            } else if now[0] % 2 == 0 {
                sorted = Some(now.sort());
            }
        }
        sorted.unwrap_or(now).take(40).chain(last.map_or(row, |last| last.rev()))
    } => {
        let (mut last, mut sorted, mut now) = (row.to_vec(), None, row.to_vec());
        for k in 0..n {
            now = mix(&last, &now);
            if k % 3 != 1 {
                last = now.clone();
            }
            if now[1] % 4 == 0 {
                sorted = Some(row[k..].to_vec());
                break;
            } else if now[0] % 2 == 0 {
                sorted.insert(now.clone()).sort();
            }
        }
        if n > 0 {
            last.reverse();
        }
        [&sorted.unwrap_or(now)[..40], &last].concat()
    }

    an_iterator_finds_a_row: |row, n| {
        let rows = row.split_up(8).take(n);
        let heaviest = rows.iter().copied().max_by_key(|part| part.sum());
        let even = rows.iter().copied().find(|part| part[0] % 2 == 0);
        heaviest.unwrap_or(row[..3]).chain(even.map_or(row[3..5], |part| part[1..]))
    } => {
        let heaviest = row.chunks(8).take(n).max_by_key(|part| part.iter().sum::<u32>());
        let even = row.chunks(8).take(n).find(|part| part[0] % 2 == 0);
        [heaviest.unwrap_or(&row[..3]), even.map_or(&row[3..5], |part| &part[1..])].concat()
    }

    an_array_is_made_on_only_some_paths: |row, n| {
        fn after_even(row: Pull<u32>, tries: usize) -> Option<Pull<u32>> {
            for i in 0..tries {
                if row[i] % 2 == 0 {
                    return Some(row.skip(i + 1));
                }
            }
            None
        }
        let stored = if n > 1 { Some(row.sort()) } else { None };
        let viewed = (row[0] % 2 == 0).then(|| { let total = row.sum(); row.map(|x| x ^ total) });
        // No iteration reads the previous iteration's value of `unstored`, so the array need not be stored.
        let backwards = row.rev();
        let mut unstored;
        let mut k = 0;
        loop {
            unstored = backwards;
            unstored = unstored.map(|x| x + 1);
            k += 1 + unstored[k] as usize % 2;
            if k > n {
                break;
            }
        }
        let part = |xs: Option<Pull<u32>>| xs.unwrap_or(row).take(20);
        part(after_even(row, n)).chain(part(stored)).chain(part(viewed)).chain(unstored)
    } => {
        let (mut sorted, total) = (row.to_vec(), row.iter().sum::<u32>());
        if n > 1 {
            sorted.sort();
        }
        let rest = &row[row[..n].iter().position(|x| x % 2 == 0).map_or(0, |i| i + 1)..];
        let viewed = row[..20].iter().map(|x| if row[0] % 2 == 0 { x ^ total } else { *x });
        rest[..20].iter().chain(&sorted[..20]).copied().chain(viewed).chain(row.iter().rev().map(|x| x + 1)).collect()
    }
}

/// Defines a kernel function that interprets `program` on a machine whose three registers are arrays.
/// `$fresh` stores a view as a new array, `$read` views an array, and `$touch` changes one in place.
macro_rules! machine {
    ($name:ident, $fresh:expr, $read:expr, |$x:ident| $touch:expr) => {
        #[kernel]
        fn $name(program: Pull<u32>, data: Pull<u32>) -> Pull<u32> {
            let (fresh, read) = ($fresh, $read);
            let (mut a, mut b, mut c) = (fresh(data), fresh(data.rev()), fresh(mixed(data, data)));
            for word in program {
                match word % 8 {
                    0 => (a, b, c) = (b, c, a),
                    1 => a = fresh(mixed(read(b), read(a))),
                    2 => b = a,
                    3 => (b, c) = (fresh(mixed(read(c), read(a))), fresh(mixed(read(b), read(b)))),
                    4 => {
                        for _ in 0..word / 8 % 3 {
                            (a, c) = (fresh(mixed(read(a), read(c))), a);
                        }
                        continue;
                    }
                    5 if word / 8 % 8 == 0 => {
                        c = fresh(mixed(read(a), read(b)));
                        break;
                    }
                    _ => {
                        let $x = b;
                        $touch
                    }
                }
                std::mem::swap(&mut a, &mut c);
            }
            read(a).chain(read(b)).chain(read(c))
        }
    };
}

#[test]
fn any_sequence_of_swaps_aliases_and_new_arrays_keeps_each_array_apart() -> Result<()> {
    machine!(of_pulls, |xs: Pull<u32>| xs.compute(), |xs: Pull<u32>| xs, |x| _ = x);
    machine!(of_mutables, |xs: Pull<u32>| xs.compute_mut(), |m: Mutable<u32>| m.pull(), |x| x[3] += 1);
    let plain = |program: &[u32], data: &[u32], step: u32| {
        let mut all = vec![data.to_vec(), data.iter().rev().copied().collect(), mix(data, data)];
        let fresh =
            |all: &mut Vec<Vec<u32>>, x: usize, y: usize| (all.push(mix(&all[x], &all[y])), all.len() - 1).1;
        let (mut a, mut b, mut c) = (0, 1, 2);
        for word in program {
            match word % 8 {
                0 => (a, b, c) = (b, c, a),
                1 => a = fresh(&mut all, b, a),
                2 => b = a,
                3 => (b, c) = (fresh(&mut all, c, a), fresh(&mut all, b, b)),
                4 => {
                    (0..word / 8 % 3).for_each(|_| (a, c) = (fresh(&mut all, a, c), a));
                    continue;
                }
                5 if word / 8 % 8 == 0 => {
                    c = fresh(&mut all, a, b);
                    break;
                }
                _ => all[b][3] += step,
            }
            (a, c) = (c, a);
        }
        [a, b, c].map(|at| &all[at][..]).concat()
    };
    let (cuda, programs, data) = (cuda(), random_vec::<u32>(24 * 12), random_vec::<u32>(67));
    let in_blocks = kernel_fn!(|programs: Pull<u32>, data: Pull<u32>| {
        programs.split_up(12).per_block(|it| of_pulls(it, data).resize(201, 0))
    });
    let in_warps = kernel_fn!(|programs: Pull<u32>, data: Pull<u32>| {
        programs.split_up(12).per_warp(|it| of_mutables(it, data.resize(67, 0)))
    });
    for (kernel, step) in [(cuda.capture(64, in_blocks)?, 0), (cuda.capture(64, in_warps)?, 1)] {
        let got = kernel.call((&cuda.copy_in(&programs)?, &cuda.copy_in(&data)?))?.copy_out()?;
        for (program, got) in programs.chunks(12).zip(got.chunks(201)) {
            assert_eq!(got, plain(program, &data, step), "for {program:?}");
        }
    }
    Ok(())
}

#[test]
fn unwrapping_an_array_that_was_never_made_reads_no_memory() -> Result<()> {
    let kernel = kernel_fn!(|xs: Pull<u32>, stores: bool| Pull::once(xs).per_block(|xs| {
        let stored = if stores { Some(xs.compute()) } else { None };
        stored.unwrap().rev().sum()
    }));
    let (cuda, host) = (cuda(), random_vec::<u32>(9001));
    let (kernel, xs) = (cuda.capture(64, kernel)?, cuda.copy_in(&host)?);
    assert_eq!(kernel.call((&xs, true))?.copy_out()?, [host.iter().sum::<u32>()]);
    assert_panics(kernel.call((&xs, false)).and_then(|sum| sum.copy_out()), "on a `None` value");
    Ok(())
}

#[test]
fn vectors_and_pushes_are_chosen_by_an_argument() -> Result<()> {
    #[kernel]
    fn step(a: Mutable<u32>, b: Mutable<u32>, xs: Pull<u32>, flip: bool) -> Push<u32> {
        let (from, to) = if flip { (b, a) } else { (a, b) };
        to.update(|i, x| x + from[i]);
        if flip { xs.push().rev() } else { xs.take(2).push() }
    }
    let cuda = cuda();
    let (step, xs) = (cuda.capture(32, step)?, cuda.copy_in(&[7, 8, 9])?);
    let (mut a, mut b) = (cuda.copy_in(&[1, 2])?, cuda.copy_in(&[10, 20])?);
    assert_eq!(step.call((&mut a, &mut b, &xs, false))?.copy_out()?, [7, 8]);
    assert_eq!(step.call((&mut a, &mut b, &xs, true))?.copy_out()?, [9, 8, 7]);
    assert_eq!((a.copy_out()?, b.copy_out()?), (vec![12, 24], vec![11, 22]));
    Ok(())
}

#[test]
fn a_thread_carries_its_own_array() -> Result<()> {
    let kernel = kernel_fn!(|xs: Pull<u32>| xs.split_up(4).per_thread(|row| {
        let mut a = row.compute();
        for _ in 0..row[0] % 5 {
            a = mixed(a, row).compute();
        }
        a
    }));
    let (cuda, host) = (cuda(), random_vec::<u32>(400));
    let expected = host.chunks(4).flat_map(|row| (0..row[0] % 5).fold(row.to_vec(), |a, _| mix(&a, row)));
    assert_eq!(
        cuda.capture(64, kernel)?.call((&cuda.copy_in(&host)?,))?.copy_out()?,
        expected.collect::<Vec<_>>()
    );
    Ok(())
}
