//! Tests of creating, filling, slicing and copying vectors.

use super::elements::{Event, Marked, Only};
use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Padded {
    flag: bool,
    wide: u64,
    small: [u8; 3],
}

/// Creates, copies and fills vectors of `T` at several alignments. A wide fill doubles the filled part with
/// each copy, so the lengths include powers of two and other values.
fn round_trip<T: Element + Debug + PartialEq>(cuda: &Cuda, value: T) -> Result<()> {
    for len in [0, 1, 2, 7, 64, 1001] {
        let mut expected = random_vec::<T>(len);
        let mut vector = cuda.copy_in(&expected)?;
        assert_eq!((vector.len(), vector.is_empty()), (len, len == 0));
        assert_eq!(vector.copy_out()?, expected);
        assert_eq!(cuda.filled(len, value)?.copy_out()?, vec![value; len]);
        for start in (0..len.min(5)).rev() {
            let range = start..len - start / 2;
            vector.slice_mut(range.clone())?.fill(value)?;
            expected[range].fill(value);
            assert_eq!(vector.copy_out()?, expected, "{len} elements, from {start}");
        }
        let mut target = random_vec::<T>(len);
        vector.slice(len / 2..)?.copy_to(&mut target[len / 2..])?;
        assert_eq!(target[len / 2..], expected[len / 2..]);
        assert_fails(vector.copy_to(&mut vec![value; len + 1]), ErrorKind::InvalidInput, "slice the longer");
    }
    Ok(())
}

#[test]
fn every_kind_of_element_survives_copies_and_fills() -> Result<()> {
    let cuda = Cuda::new()?;
    round_trip(&cuda, true)?;
    round_trip(&cuda, 0xa7u8)?;
    round_trip(&cuda, -2i16)?;
    round_trip(&cuda, f16::from_f32(1.5))?;
    round_trip(&cuda, -0.25f32)?;
    round_trip(&cuda, u64::MAX)?;
    round_trip(&cuda, std::f64::consts::PI)?;
    round_trip(&cuda, [1u8, 2, 3])?;
    round_trip(&cuda, [1u16, 1, 2])?;
    round_trip(&cuda, [7u32, 7, 8, 7, 7])?;
    round_trip(&cuda, (1u8, 2u32, 3u8))?;
    round_trip(&cuda, Padded { flag: true, wide: 1 << 40, small: [4, 5, 6] })?;
    round_trip(&cuda, ('é', -2i128))?;
    round_trip(&cuda, [Some(7u8), None, Some(0)])?;
    round_trip(&cuda, (1u8, Event::Move { by: [-1, 2], is_fast: true }))?;
    round_trip(&cuda, [Only::One; 3])?;
    round_trip(&cuda, Marked { count: 5, mark: Only::One })?;
    round_trip(&cuda, [0u32; 0])
}

#[test]
fn a_new_vector_is_zeros_even_in_reused_memory() -> Result<()> {
    let cuda = Cuda::new()?;
    drop(cuda.filled(1003, u8::MAX)?);
    assert_eq!(cuda.vector::<u8>(1003)?.copy_out()?, [0; 1003]);
    Ok(())
}

#[test]
fn slices_of_slices_name_the_same_elements_as_in_std() -> Result<()> {
    let (cuda, mut data) = (Cuda::new()?, random_vec::<u16>(100));
    let mut vector = cuda.copy_in(&data)?;
    assert_eq!(vector.peek(..4)?, data[..4]);
    assert_eq!(vector.peek(100..)?, []);
    assert_eq!(vector.slice(10..=50)?.slice(3..)?.peek(1..6)?, data[10..=50][3..][1..6]);

    vector.slice_mut(90..)?.slice_mut(1..4)?.copy_from(&[1, 2, 3])?;
    data[91..94].copy_from_slice(&[1, 2, 3]);
    let other = cuda.copy_in(&[7, 8, 9])?;
    vector.slice_mut(..2)?.copy_from_async(&other.slice(1..)?)?;
    data[..2].copy_from_slice(&[8, 9]);
    assert_eq!(vector.copy_out()?, data);
    Ok(())
}

#[test]
#[expect(clippy::reversed_empty_ranges)]
fn bad_ranges_and_lengths_leave_the_data_whole() -> Result<()> {
    let cuda = Cuda::new()?;
    let mut vector = cuda.copy_in(&[1u32, 2, 3])?;
    assert_fails(vector.peek(2..4), ErrorKind::InvalidInput, "2..4 goes past the end of 3");
    assert_fails(vector.slice(4..), ErrorKind::InvalidInput, "past the end");
    assert_fails(vector.slice(..=usize::MAX), ErrorKind::InvalidInput, "past the end");
    assert_fails(vector.slice(1..)?.slice(..3), ErrorKind::InvalidInput, "past the end of 2");
    assert_fails(vector.slice_mut(2..1), ErrorKind::InvalidInput, "starts after its end");
    assert_fails(vector.copy_from(&[9, 9]), ErrorKind::InvalidInput, "2 elements to 3");
    assert_fails(vector.copy_from_async(&cuda.vector(4)?), ErrorKind::InvalidInput, "4 elements to 3");
    assert_eq!(vector.copy_out()?, [1, 2, 3]);
    Ok(())
}

#[test]
fn sizes_beyond_the_device_are_refused_at_once() -> Result<()> {
    let cuda = Cuda::new()?;
    let kept = cuda.copy_in(&[5u64])?;
    assert_fails(cuda.vector::<u64>(usize::MAX / 4), ErrorKind::OutOfMemory, "overflows");
    assert_fails(cuda.filled(usize::MAX, 1u8), ErrorKind::OutOfMemory, "overflows");
    let too_much = cuda.properties().total_memory as usize + 1;
    assert_fails(cuda.vector::<u8>(too_much), ErrorKind::OutOfMemory, &format!("{too_much} bytes"));
    assert_fails(cuda.device_pool()?.vector::<u8>(too_much), ErrorKind::OutOfMemory, "device memory");
    assert_fails(cuda.vector::<u8>(isize::MAX as usize), ErrorKind::OutOfMemory, "cannot allocate");
    assert_eq!((kept.copy_out()?, cuda.filled(2, 6u64)?.copy_out()?), (vec![5], vec![6, 6]));
    Ok(())
}

#[test]
fn a_huge_vector_keeps_its_last_bytes() -> Result<()> {
    const LEN: usize = (1 << 32) + 12;
    let cuda = Cuda::new()?;
    let mut huge = cuda.vector::<u8>(LEN)?;
    huge.slice_mut(LEN - 3..)?.copy_from(&[7, 8, 9])?;
    huge.slice_mut(LEN - 5..LEN - 3)?.fill(6)?;
    assert_eq!(huge.peek(LEN - 6..)?, [0, 6, 6, 7, 8, 9]);
    // An offset truncated to 32 bits would have written here.
    assert_eq!(huge.peek(..12)?, [0; 12]);

    let ends = cuda.capture(32, kernel_fn!(|xs: Pull<u8>| xs.skip(xs.len() - 4).push()))?;
    assert_eq!(ends.call((&huge,))?.copy_out()?, [6, 7, 8, 9]);
    Ok(())
}

#[test]
fn obsidian_s_brackets_lend_a_vector_and_free_it() -> Result<()> {
    with_cuda(|cuda| {
        assert_eq!(cuda.use_vector(&[1u8, 2], |v| v.copy_out())?, [1, 2]);
        assert_eq!(cuda.with_vector(2, |v: &mut CUDAVector<i64>| v.copy_out())?, [0, 0]);
        assert_eq!(cuda.with_fill_vector(3, 0.5f32, |v| v.peek(1..))?, [0.5, 0.5]);
        cuda.sync()?;
        assert_eq!(cuda.pool().stats()?.used, 0);
        Ok(())
    })
}

#[test]
fn a_vector_outlives_its_cuda_and_its_pool() -> Result<()> {
    let vector = Cuda::new()?.device_pool()?.copy_in(&[1u32, 2])?;
    assert_eq!(vector.cuda().capture(64, add)?.call((1, &vector))?.copy_out()?, [2, 3]);
    Ok(())
}

#[test]
fn random_elements_cover_their_ranges() {
    let all = random_vec::<(bool, i8, u64, f32, f64, [f16; 1], bf16)>(20_000);
    let mut bytes: Vec<i8> = all.iter().map(|it| it.1).collect();
    bytes.sort();
    bytes.dedup();
    assert_eq!(bytes.len(), 256);
    assert!(all.iter().any(|it| it.0) && all.iter().any(|it| !it.0));
    assert_eq!(all.iter().fold(0, |bits, it| bits | it.2), u64::MAX);

    let floats = all.iter().map(|it| [it.3.into(), it.4, it.5[0].to_f64(), it.6.to_f64()]);
    assert!(floats.clone().flatten().all(|x| (0.0..1.0).contains(&x)));
    for kind in 0..4 {
        // The mean's standard deviation is 0.002.
        let mean = floats.clone().map(|each| each[kind]).sum::<f64>() / all.len() as f64;
        assert!((mean - 0.5).abs() < 0.02, "{mean}");
    }
    assert_ne!(random_vec::<u64>(2), random_vec::<u64>(2));
}

#[test]
fn the_handles_can_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(Cuda, Pool, Stream, Event, Graph, BoundArena, pitchstone::Error)>();
    shared::<(CUDAVector<f32>, CUDASlice<f32>, CUDASliceMut<f32>, HostVector<f32>, Uniform<f32>, Texture<f32>)>(
    );
    shared::<Kernel<fn(f32, Pull<f32>, Mutable<u8>) -> Push<f32>>>();
}
