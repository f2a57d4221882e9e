//! Tests of sums and atomics on tuples, arrays, and 8-bit and 16-bit numbers.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::cuda;

#[test]
fn tuples_and_arrays_are_added_part_by_part() -> Result<()> {
    type Parts = (u8, [i64; 2], f16);

    #[kernel]
    fn totals(bins: Mutable<(u8, [i64; 2])>, xs: Pull<Parts>) -> (Push<Parts>, Push<Parts>) {
        xs.enumerate().for_each(|(i, x)| _ = bins.atomic_add(i % 2, (x.0, x.1)));
        (xs.grid_sum(), xs.chunks(2500).per_block(|part| part.sum()))
    }
    // A sum of ones that was accumulated in `f16` would stall at 2048.
    let host: Vec<Parts> =
        random_vec::<(u8, [i64; 2])>(3000).into_iter().map(|(a, b)| (a, b, f16::ONE)).collect();
    let sum = |xs: &mut dyn Iterator<Item = &Parts>| {
        let (a, b, count) =
            xs.fold((0, [0; 2], 0.0), |(a, [b, c], n), x| (a + x.0, [b + x.1[0], c + x.1[1]], n + 1.0));
        (a, b, f16::from_f32(count))
    };
    let cuda = cuda();
    let mut bins = cuda.vector(2)?;
    let (whole, parts) = cuda.capture(64, totals)?.call((&mut bins, &cuda.copy_in(&host)?))?;
    assert_eq!(whole.copy_out()?, [sum(&mut host.iter())]);
    assert_eq!(parts.copy_out()?, host.chunks(2500).map(|part| sum(&mut part.iter())).collect::<Vec<_>>());
    let expected = [0, 1].map(|bin| sum(&mut host[bin..].iter().step_by(2))).map(|(a, b, _)| (a, b));
    assert_eq!(bins.copy_out()?, expected);
    Ok(())
}

#[test]
fn the_element_of_a_sum_is_inferred_from_its_result() -> Result<()> {
    #[kernel]
    fn total(xs: Pull<u8>) -> u32 {
        xs.map(|x| x.cast()).sum()
    }
    let cuda = cuda();
    let kernel = cuda.capture(32, kernel_fn!(|xs: Pull<u8>| xs.chunks(2).per_thread(total)))?;
    assert_eq!(kernel.call((&cuda.copy_in(&[200, 100])?,))?.copy_out()?, [300]);
    Ok(())
}

/// Applies each atomic operation to its own element, while a plain store changes element 0 beside them.
#[kernel]
fn every_atomic<T: Int>(m: Mutable<T>, xs: Pull<T>) {
    xs.enumerate().for_each(|(i, x)| {
        if i == 0 {
            m[0] = x;
            m.atomic_store(1, m.atomic_load(1, Acquire) + m.atomic_swap(2, x), Release);
        }
        m.atomic_add(3, x);
        m.atomic_min(4, x);
        m.atomic_max(5, x);
        m.atomic_and(6, x | 0x55 as T);
        m.atomic_or(7, x & 0x33 as T);
        m.atomic_xor(8, x);
        // Only one thread sees the initial value.
        if m.atomic_compare_exchange(9, 9 as T, 1 as T) == 9 as T {
            m.atomic_sub(10, 3 as T);
        }
    });
}

macro_rules! narrow_integers {
    ($($name:ident $T:ty),*) => {$(
        #[test]
        fn $name() -> Result<()> {
            let (cuda, xs) = (cuda(), random_vec::<$T>(100));
            let mut expected: [$T; 11] = [0, 1, 2, 3, 4, 5, 126, 64, 8, 9, 10];
            // With 11 elements, the vector ends in the middle of a 32-bit word.
            let mut m = cuda.copy_in(&expected)?;
            cuda.capture(64, every_atomic::<$T>)?.exec((&mut m, &cuda.copy_in(&xs)?))?;
            (expected[0], expected[1], expected[2], expected[9], expected[10]) = (xs[0], 3, xs[0], 1, 7);
            for x in xs {
                let [_, _, _, sum, least, most, all, any, odd, ..] = &mut expected;
                (*sum, *least, *most) = (*sum + x, x.min(*least), x.max(*most));
                (*all, *any, *odd) = (*all & (x | 0x55), *any | x & 0x33, *odd ^ x);
            }
            assert_eq!(m.copy_out()?, expected);
            Ok(())
        }
    )*};
}

narrow_integers!(atomics_on_u8 u8, atomics_on_i8 i8, atomics_on_u16 u16, atomics_on_i16 i16);

#[test]
fn sixteen_bit_floats_have_atomics_in_shared_memory_too() -> Result<()> {
    #[kernel]
    fn extremes<T: Float>(xs: Pull<f32>) -> Push<f32> {
        Pull::once(xs).per_block(|xs| {
            let (m, count) = (Mutable::filled(3, T::ZERO), Mutable::filled(1, 0u8));
            xs.for_each(|x| {
                m.atomic_add(0, x as T);
                m.atomic_min(1, x as T);
                m.atomic_max(2, x as T);
                count.atomic_add(0, 1);
            });
            m.pull().map(|x| x as f32).chain(Pull::once(count[0] as f32))
        })
    }
    let (cuda, host) = (cuda(), (0..70).map(|i| (i % 7 - 2) as f32).collect::<Vec<_>>());
    let xs = cuda.copy_in(&host)?;
    let for_older_gpus = Capture::new(extremes::<bf16>).threads(64).arch("sm_80").load(&cuda)?;
    for kernel in [cuda.capture(64, extremes::<f16>)?, cuda.capture(64, extremes::<bf16>)?, for_older_gpus] {
        assert_eq!(kernel.call((&xs,))?.copy_out()?, [70.0, -2.0, 4.0, 70.0]);
    }
    Ok(())
}
