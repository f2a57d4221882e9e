//! Checks that the sanitizer reports each kind of bug that a kernel can have. Every kernel takes a flag
//! `planted` that switches its bug on, and must give the right result when the flag is off. The trailing
//! comments in the kernels are markers, by which the tests find the lines that a report must cite.
//!
//! Divergent barriers are not tested here, since capture refuses them. The simulator's own tests cover those.

use pitchstone::prelude::*;
use pitchstone::{ErrorKind, Result};

use crate::{assert_has, marked, on_ir, ways};

/// The signature of a kernel that has a bug only if its first argument is true.
type Switchable = fn(bool, Pull<u32>) -> Push<u32>;

fn run(kernel: &Kernel<Switchable>, planted: bool, input: &[u32]) -> Result<Vec<u32>> {
    kernel.call((planted, &kernel.cuda().copy_in(input)?))?.copy_out()
}

/// Runs a kernel on the IR and on PTX, with the in-order schedule and a seeded one. With the bug planted, the
/// error must start with `words[0]`, contain all of `words`, and cite the lines that have `markers`. Without
/// the bug, the kernel must turn `input` into `expected`.
#[track_caller]
fn assert_bug_is_reported(
    capture: impl Fn(&Cuda) -> Result<Kernel<Switchable>>,
    (input, expected): (&[u32], &[u32]),
    words: &[&str],
    markers: &[&str],
) {
    for way in ways() {
        for (seed, schedule) in [("", "schedule: in order"), ("11", "schedule seed: 11")] {
            let way =
                way.clone().setting("PITCHSTONE_SCHEDULE", seed).setting("PITCHSTONE_BUDGET", "5000000");
            let kernel = capture(&way.build().unwrap()).unwrap();
            let error = run(&kernel, true, input).expect_err(words[0]);
            let text = error.to_string();
            assert_eq!(error.kind(), ErrorKind::Panic, "{text}");
            assert!(text.starts_with(words[0]), "{text}");
            assert_has(&text, &[words, &[schedule, "\n  thread ", " of block "]].concat());
            for (number, line) in markers.iter().map(|marker| marked(include_str!("sanitizer.rs"), marker)) {
                assert_has(&text, &[&format!("{}:{number}", file!()), &format!("| {line}\n")]);
            }
            assert_eq!(run(&kernel, false, input).unwrap(), expected);
        }
    }
}

fn upto(len: u32) -> Vec<u32> {
    (0..len).collect()
}

#[test]
fn a_race_in_global_memory() {
    #[kernel]
    fn claim(planted: bool, keys: Pull<u32>) -> Push<u32> {
        let counts = Mutable::filled(64, 0u32);
        keys.per_block(|key| {
            if planted {
                let seen = counts[key as usize]; // global read
                counts[key as usize] = seen + 1; // global write
                seen
            } else {
                counts.atomic_add(key as usize, 1) / 2
            }
        })
    }
    // Only the first block and the last share a key.
    let keys = [upto(63), vec![0]].concat();
    let words = ["race", "element 0 of `counts`", "thread 0 of block 0 ", "thread 0 of block 63 "];
    assert_bug_is_reported(
        |cuda| cuda.capture(32, claim),
        (&keys, &[0; 64]),
        &words,
        &["global read", "global write"],
    );
}

#[test]
fn a_race_in_shared_memory() {
    #[kernel]
    fn tally(planted: bool, keys: Pull<u32>) -> Push<u32> {
        keys.split_up(64).per_block(|keys| {
            let counts = Mutable::filled(64, 0u32);
            keys.for_each(|key| {
                if planted {
                    counts[key as usize] += 1; // shared update
                } else {
                    counts.atomic_add(key as usize, 1);
                }
            });
            counts.pull()
        })
    }
    let keys = [upto(63), vec![7]].concat();
    let counts: Vec<u32> = (0..64).map(|key| keys.iter().filter(|&&it| it == key).count() as u32).collect();
    let words = ["race", "element 7 of `counts`", "thread 7 of block 0", "thread 63 of block 0"];
    assert_bug_is_reported(|cuda| cuda.capture(64, tally), (&keys, &counts), &words, &["shared update"]);
}

#[test]
fn a_race_between_lanes() {
    #[kernel]
    fn swap(planted: bool, xs: Pull<u32>) -> Push<u32> {
        xs.split_up(32).per_warp(|xs| {
            let slots = Mutable::filled(32, 0u32);
            simt::lanes(|lane| {
                slots[lane.index()] = xs[lane.index()]; // lane write
                if !planted {
                    lane.sync();
                }
                slots[lane.index() ^ 1] // lane read
            })
        })
    }
    let swapped: Vec<u32> = (0..32).map(|i| i ^ 1).collect();
    let words = ["race", "element 1 of `slots`", "thread 1 of block 0 writes", "thread 0 of block 0 reads"];
    assert_bug_is_reported(
        |cuda| cuda.capture(32, swap),
        (&upto(32), &swapped),
        &words,
        &["lane write", "lane read"],
    );
}

#[test]
fn a_flag_that_is_not_released() {
    /// A chained scan: each block adds its element to the sum of the block with the previous ticket.
    #[kernel]
    fn chain(planted: bool, xs: Pull<u32>) -> Push<u32> {
        let (flags, sums) = (Mutable::filled(9, 0u32), Mutable::filled(8, 0u32));
        Push::from_fn(8, |out| {
            Pull::indices(8).for_each_block(|_| {
                let ticket = flags.atomic_add(8, 1) as usize;
                let mut sum = xs[ticket];
                if ticket > 0 {
                    while flags.atomic_load(ticket - 1, Acquire) == 0 {}
                    sum += sums[ticket - 1]; // message read
                }
                sums[ticket] = sum; // message write
                if planted {
                    flags.atomic_store(ticket, 1, Relaxed);
                } else {
                    flags.atomic_store(ticket, 1, Release);
                }
                out.write(ticket, sum);
            })
        })
    }
    let (sums, words) = ([0, 1, 3, 6, 10, 15, 21, 28], ["race", "element 0 of `sums`"]);
    assert_bug_is_reported(
        |cuda| cuda.capture(64, chain),
        (&upto(8), &sums),
        &words,
        &["message write", "message read"],
    );
}

#[test]
fn equal_plain_stores_race_but_relaxed_ones_do_not() {
    #[kernel]
    fn any_odd(planted: bool, xs: Pull<u32>) -> Push<u32> {
        xs.split_up(64).per_block(|xs| {
            let found = Mutable::filled(1, 0u32);
            xs.for_each(|x| match (x % 2 == 1, planted) {
                (true, true) => found[0] = 1, // plain store
                (true, false) => found.atomic_store(0, 1, Relaxed),
                _ => {}
            });
            found[0]
        })
    }
    let words = ["race", "element 0 of `found`"];
    assert_bug_is_reported(|cuda| cuda.capture(64, any_odd), (&upto(64), &[1]), &words, &["plain store"]);
}

/// Stores each of 32 keys at the index equal to it. If `planted`, key 5 is skipped, and its element stays
/// uninitialised.
#[kernel]
fn sorted(planted: bool, keys: Pull<u32>) -> Pull<u32> {
    let placed = Push::<u32>::from_fn(32, |out| {
        keys.for_each(|key| {
            if !(planted && key == 5) {
                out.write(key as usize, key);
            }
        })
    });
    let tile = placed.compute();
    Pull::from_fn(32, |i| tile[i]) // tile read
}

#[test]
fn never_written_data_in_an_output() {
    let kernel = kernel_fn!(|planted: bool, keys: Pull<u32>| {
        keys.split_up(32).per_block(|keys| sorted(planted, keys).map(|key| key + 1)) // output use
    });
    let words = ["never-written data", "element 5 of `tile`", "reaches element 5 of the output"];
    assert_bug_is_reported(
        |cuda| cuda.capture(32, kernel),
        (&upto(32), &upto(33)[1..]),
        &words,
        &["tile read", "output use"],
    );
}

#[test]
fn never_written_data_in_an_address() {
    let kernel = kernel_fn!(|planted: bool, keys: Pull<u32>| {
        keys.split_up(32).per_block(|keys| {
            sorted(planted, keys).map(|key| keys[key as usize % 32]) // address use
        })
    });
    let words = ["never-written data", "element 5 of `tile`", "is used as an address"];
    assert_bug_is_reported(
        |cuda| cuda.capture(32, kernel),
        (&upto(32), &upto(32)),
        &words,
        &["tile read", "address use"],
    );
}

#[test]
fn never_written_data_in_a_branch() {
    let kernel = kernel_fn!(|planted: bool, keys: Pull<u32>| {
        keys.split_up(32).per_block(|keys| {
            let count = Mutable::filled(1, 0u32);
            sorted(planted, keys).for_each(|key| {
                let is_small = key < 9;
                if is_small {
                    count.atomic_add(0, 1);
                }
            });
            count[0]
        })
    });
    let words = ["never-written data", "element 5 of `tile`", "decides a branch"];
    assert_bug_is_reported(|cuda| cuda.capture(32, kernel), (&upto(32), &[9]), &words, &["tile read"]);
}

#[test]
fn a_hole_in_a_scatter() {
    let kernel = kernel_fn!(|planted: bool, xs: Pull<u32>| {
        xs.scatter(xs.len() + planted as usize, |_, x| x as usize) // short scatter
    });
    let words = ["hole", "nothing writes element 100 of the output"];
    assert_bug_is_reported(
        |cuda| cuda.capture(32, kernel),
        (&upto(100), &upto(100)),
        &words,
        &["short scatter"],
    );
}

#[test]
fn a_collision_in_a_scatter() {
    let kernel = kernel_fn!(|planted: bool, xs: Pull<u32>| {
        xs.scatter(xs.len(), |_, x| if planted && x == 99 { 3 } else { x as usize }) // crowded scatter
    });
    let words = ["collision", "element 3 of the output is written twice"];
    assert_bug_is_reported(
        |cuda| cuda.capture(32, kernel),
        (&upto(100), &upto(100)),
        &words,
        &["crowded scatter"],
    );
}

/// Waits for the holder of the previous ticket, or, if `planted`, for a ticket that is never issued.
#[kernel]
fn take_turns(planted: bool, flags: Mutable<u32>, x: u32) -> u32 {
    let ticket = flags.atomic_add(21, 1) as usize;
    if planted || ticket > 0 {
        let other = if planted { x as usize + 20 } else { ticket - 1 };
        while flags.atomic_load(other, Relaxed) == 0 {} // wait
    }
    flags.atomic_store(ticket, 1, Relaxed);
    x
}

#[test]
fn a_deadlock_of_blocks_of_warps_or_of_threads() {
    let words = ["deadlock", "a write that no running thread will make", "polls at"];
    for level in 0..3 {
        let kernel = kernel_fn!(|planted: bool, xs: Pull<u32>| {
            let flags = Mutable::filled(22, 0u32);
            match level {
                0 => xs.per_block(|x| take_turns(planted, flags, x)),
                1 => xs.per_warp(|x| take_turns(planted, flags, x)),
                _ => xs.per_thread(|x| take_turns(planted, flags, x)),
            }
        });
        assert_bug_is_reported(|cuda| cuda.capture(64, kernel), (&[0; 20], &[0; 20]), &words, &["wait"]);
    }
}

#[test]
fn a_long_loop_that_watches_a_flag_is_no_deadlock() {
    let search = kernel_fn!(|_: bool, limits: Pull<u32>| {
        let stop = Mutable::filled(1, 0u32);
        limits.per_block(|limit| {
            let mut tried = 0;
            while tried < limit && stop.atomic_load(0, Relaxed) == 0 {
                tried += 1;
            }
            tried
        })
    });
    for way in ways() {
        let search = way.build().unwrap().capture(64, search).unwrap();
        assert_eq!(run(&search, false, &[20_000]).unwrap(), [20_000]);
    }
}

#[test]
fn an_endless_loop_that_repeats_itself() {
    #[kernel]
    fn collatz(planted: bool, xs: Pull<u32>) -> Push<u32> {
        xs.per_thread(|mut x| {
            while x != if planted { 3 } else { 1 } {
                x = if x % 2 == 0 { x / 2 } else { 3 * x + 1 };
            }
            x
        })
    }
    let words = ["endless loop", "changes nothing", file!()];
    assert_bug_is_reported(|cuda| cuda.capture(32, collatz), (&[4, 27], &[1, 1]), &words, &[]);
}

#[test]
fn an_endless_loop_that_never_repeats_itself() {
    /// Steps a linear congruential generator until its state is odd. With the planted even increment, an even
    /// state stays even.
    #[kernel]
    fn until_odd(planted: bool, xs: Pull<u32>) -> Push<u32> {
        xs.per_thread(|mut x| {
            while x.count_ones() + x % 2 * 32 < 32 {
                x = 5 * x + if planted { 2 } else { 1 };
            }
            x
        })
    }
    let words = ["endless loop", "budget of 5000000 instructions", "PITCHSTONE_BUDGET", file!()];
    assert_bug_is_reported(|cuda| cuda.capture(32, until_odd), (&[4, 27], &[21, 27]), &words, &[]);
}

#[test]
fn the_sanitizer_can_be_turned_off() {
    let collide = kernel_fn!(|_: bool, xs: Pull<u32>| xs.scatter(1, |_, _| 0));
    let with = |setting: &str| {
        let cuda = on_ir().setting("PITCHSTONE_SANITIZER", setting).build()?;
        run(&cuda.capture(32, collide)?, true, &[7, 7])
    };
    assert_eq!(with(" Off ").unwrap(), [7]);
    assert_has(&with("on").unwrap_err().to_string(), &["collision"]);
    assert_has(&with("no").unwrap_err().to_string(), &["PITCHSTONE_SANITIZER", "on, off"]);
    let error = on_ir().setting("PITCHSTONE_BUDGET", "0").build().unwrap_err();
    assert_has(&error.to_string(), &["PITCHSTONE_BUDGET", "from 1"]);
}
