//! Tests of the ways in which staging could silently change a program's meaning. The cases that rustc can
//! detect are compile errors, and are in `tests/errors`.

use std::sync::atomic::{AtomicU32, Ordering};

use pitchstone::prelude::*;

use super::{agree, cuda, mapped, run};

both! {
    fn identity(r: &mut u32) -> &mut u32 {
        r
    }

    fn add_unless_odd(r: &mut u32, x: u32) {
        if x % 2 == 1 {
            return;
        }
        *r += x;
    }

    #[allow(non_snake_case)]
    pub fn hidden_changes(x: u32) -> [u32; 6] {
        let mut Acc = 1;
        let r = identity(&mut Acc);
        if x > 3 {
            *r += 10;
        }
        let mut cells = [1, 2, 3];
        add_unless_odd(&mut cells[x as usize % 3], x);
        let mut shadowed = x;
        for i in 0..4 {
            shadowed += i;
            let shadowed = 100;
            if x + shadowed == 102 + i {
                break;
            }
        }
        let early = |r: &mut u32| {
            if x == 5 {
                return;
            }
            *r *= 2;
        };
        early(&mut shadowed);
        let late;
        if x < 2 {
            late = 7;
        } else {
            late = x;
        }
        [Acc, cells[0], cells[1], cells[2], shadowed, late]
    }

    pub fn whole_ranges(x: u64) -> (u64, u64, u32) {
        let (mut up, mut down, mut bytes) = (0, 0, 0);
        for i in 0..=u64::MAX {
            if i == x {
                break;
            }
            up += 1;
        }
        for i in (0..=u64::MAX).rev() {
            down = i;
            if i == u64::MAX - x {
                break;
            }
        }
        for i in x as u8..=u8::MAX {
            bytes += i as u32;
        }
        (up, down, bytes)
    }
}

#[test]
fn changes_through_references_and_shadows_are_tracked() {
    agree(host::hidden_changes, device::hidden_changes, &[0, 1, 2, 3, 4, 5, 6, 7, 8]);
}

#[test]
fn an_inclusive_range_may_span_its_type() {
    agree(host::whole_ranges, device::whole_ranges, &[0, 1, 250, 255]);
}

#[test]
fn locals_that_only_hygiene_keeps_apart_are_both_tracked() {
    macro_rules! with_own_x {
        ($outer:ident) => {
            kernel_fn!(|n: u32| {
                let mut $outer = 1;
                let mut x = 2;
                if n > 0 {
                    $outer += 10;
                    x += 20;
                }
                ($outer, x)
            })
        };
    }
    assert_eq!(mapped::<u32, (u32, u32)>(with_own_x!(x), &[0, 1]).unwrap(), [(1, 2), (11, 22)]);
}

#[test]
fn a_generic_literal_is_rounded_once() {
    // The literal is just above halfway between two `f32`s, by less than an `f64` can represent, so rounding
    // it twice would give the wrong value.
    #[kernel]
    #[allow(clippy::excessive_precision)]
    fn constant<T: Float>(_: u8) -> T {
        1.000_000_059_604_644_775_390_625_01 as T
    }
    assert_eq!(mapped::<u8, f32>(constant::<f32>, &[0]).unwrap(), [1.0 + f32::EPSILON]);
}

#[test]
fn a_host_function_runs_at_capture_and_not_for_each_element() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    fn call_number() -> u32 {
        CALLS.fetch_add(1, Ordering::Relaxed) + 1
    }
    assert_eq!(
        mapped::<u32, u32>(kernel_fn!(|x: u32| x + call_number()), &[10, 20, 30]).unwrap(),
        [11, 21, 31]
    );
    assert_eq!(CALLS.load(Ordering::Relaxed), 1);
}

#[test]
fn what_is_known_at_capture_is_folded() {
    #[derive(Clone, Copy, PartialEq)]
    enum Weights {
        Flat,
        Powers { base: u32 },
    }

    #[kernel]
    fn weighted<const N: usize>(xs: [u32; N], #[comptime] weights: Weights) -> u32 {
        let mut sum = 0;
        #[unroll]
        for i in 0..N {
            sum += xs[i]
                * match weights {
                    Weights::Flat => 1,
                    Weights::Powers { base } => comptime!(base.pow(i as u32)),
                };
            if sum > 500 && weights != Weights::Flat {
                break;
            }
        }
        sum
    }
    let cuda = cuda();
    let offsets = vec![1000, 2000];
    let kernel = kernel_fn!(|xs: Pull<u32>| {
        let triples = xs.array_chunks::<3>();
        triples
            .map(|x| {
                (
                    weighted(x, Weights::Flat) + offsets[x[0] as usize % 2],
                    weighted(x, Weights::Powers { base: 10 }),
                )
            })
            .push()
    });
    assert_eq!(
        run(&cuda.capture(32, kernel).unwrap(), &cuda, &[1, 2, 3, 4, 60, 6]).unwrap(),
        [(2006, 321), (1070, 604)]
    );
}
