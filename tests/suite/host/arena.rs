//! Vectors that share one allocation over time.

use super::*;

#[test]
fn a_chain_of_layers_needs_room_for_only_two() -> Result<()> {
    const LEN: usize = 1024;
    let cuda = Cuda::new()?;
    let (add, streams, mut arena) = (cuda.capture(64, add)?, [cuda.stream()?, cuda.stream()?], Arena::new());
    let slots = (0..6).map(|step| arena.declare::<u32>(LEN, step..step + 2)).collect::<Result<Vec<_>>>()?;
    assert_eq!((arena.size(), arena.align()), (2 * 4 * LEN, 256));
    let arena = arena.bind(cuda.filled(2 * 4 * LEN, 0xff)?)?;

    let forward = |out: &mut CUDAVector<u32>| {
        let mut layer = arena.vector(slots[0])?;
        for (slot, stream) in slots[1..].iter().zip(streams.iter().cycle()) {
            let mut next = stream.run(|| arena.vector(*slot))?;
            stream.run(|| launch!(next <== add <> 3 <> layer))?;
            layer = next;
        }
        out.copy_from_async(&layer)
    };
    let (mut direct, mut replayed) = (cuda.vector(LEN)?, cuda.vector(LEN)?);
    forward(&mut direct)?;
    let graph = cuda.record(|| forward(&mut replayed))?;
    drop(arena);
    graph.launch()?;
    graph.launch()?;
    assert_eq!((direct.copy_out()?, replayed.copy_out()?), (vec![15; LEN], vec![15; LEN]));
    Ok(())
}

#[test]
fn vectors_that_live_together_never_overlap() -> Result<()> {
    let (cuda, mut arena) = (Cuda::new()?, Arena::new());
    let mut slots = Vec::new();
    for (len, start, steps) in random_vec::<(u16, u8, u8)>(60) {
        let (len, start) = (usize::from(len % 1500), usize::from(start % 12));
        let steps = start..start + 1 + usize::from(steps % 4);
        slots.push((arena.declare::<u8>(len, steps.clone())?, len, steps));
    }
    let (size, apart) = (arena.size(), slots.iter().map(|(_, len, _)| len).sum::<usize>());
    assert!(size < apart, "nothing is shared: {size} bytes for {apart}");
    let arena = arena.bind(cuda.vector(size)?)?;

    let mut live = Vec::<(u8, usize, CUDAVector<u8>)>::new();
    for step in 0..16 {
        live.retain(|(_, end, _)| step < *end);
        for (mark, (slot, len, steps)) in (1..).zip(&slots).filter(|(_, slot)| slot.2.start == step) {
            let mut vector = arena.vector(*slot)?;
            assert_eq!(vector.copy_out()?, vec![0; *len]);
            vector.fill(mark)?;
            live.push((mark, steps.end, vector));
        }
        for (mark, _, vector) in &live {
            assert_eq!(vector.copy_out()?, vec![*mark; vector.len()], "at step {step}");
        }
    }
    Ok(())
}

#[test]
fn misuse_is_refused() -> Result<()> {
    let (cuda, mut arena, mut other) = (Cuda::new()?, Arena::new(), Arena::new());
    let (early, late) = (arena.declare::<u32>(4, 0..1)?, arena.declare::<u8>(4, 1..2)?);
    let foreign = other.declare::<u8>(300, 0..1)?;
    assert_fails(arena.declare::<u8>(1, 3..3), ErrorKind::InvalidInput, "at least one step");
    assert_fails(arena.declare::<u8>(isize::MAX as usize - 300, 0..1), ErrorKind::OutOfMemory, "overflows");
    assert_fails(other.bind(cuda.vector(300)?), ErrorKind::InvalidInput, "needs 512 bytes");

    let arena = arena.bind(cuda.vector(256)?)?;
    assert_fails(arena.vector(foreign), ErrorKind::InvalidInput, "another arena");
    let taken = arena.vector(early)?;
    assert_fails(arena.vector(early), ErrorKind::InUse, "drop it first");
    assert_fails(arena.vector(late), ErrorKind::InUse, "steps 1..2 while that for steps 0..1");
    drop(taken);
    assert_eq!(arena.vector(late)?.copy_out()?, [0; 4]);
    Ok(())
}

#[test]
fn a_panic_poisons_only_its_own_part() -> Result<()> {
    let (cuda, mut arena) = (Cuda::new()?, Arena::new());
    let [indices, out] = [0, 1].map(|_| arena.declare::<u32>(1, 0..1).unwrap());
    let arena = arena.bind(cuda.vector(512)?)?;
    let (indices, mut out) = (arena.vector(indices)?, arena.vector(out)?);
    launch!(out <== cuda.capture(64, look_up)? <> cuda.vector(0)? <> indices)?;
    assert_fails(out.copy_out(), ErrorKind::Panic, "look_up");
    assert_eq!(indices.copy_out()?, [0]);
    Ok(())
}

#[test]
fn bytes_that_a_replay_leaves_under_a_bool_never_make_an_invalid_one() -> Result<()> {
    let (cuda, mut arena) = (Cuda::new()?, Arena::new());
    let (bytes, flags) = (arena.declare::<u8>(2, 0..1)?, arena.declare::<bool>(2, 1..2)?);
    let arena = arena.bind(cuda.pinned_pool(Location::Host)?.vector(256)?)?;
    let graph = cuda.record(|| arena.vector(bytes)?.fill(7))?;
    let flags = arena.vector(flags)?;
    graph.launch()?;
    assert_eq!(flags.copy_out()?.into_iter().map(u8::from).collect::<Vec<_>>(), [1, 1]);
    assert_fails(flags.as_slice(), ErrorKind::InvalidInput, "neither 0 nor 1");
    Ok(())
}
