//! Tests of arenas, in which vectors with disjoint lifetimes share one allocation.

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
fn a_replay_never_writes_over_a_vector_that_has_its_memory_now() -> Result<()> {
    let (cuda, mut arena) = (Cuda::new()?, Arena::new());
    let (early, late) = (arena.declare::<u32>(2, 0..1)?, arena.declare::<u32>(2, 1..2)?);
    let arena = arena.bind(cuda.vector(256)?)?;
    let mut out = cuda.vector(2)?;
    let graph = cuda.record(|| {
        let mut temporary = arena.vector(early)?;
        temporary.fill(7)?;
        out.copy_from_async(&temporary)
    })?;
    for slot in [early, late] {
        let mut next = arena.vector(slot)?;
        next.fill(1)?;
        assert_fails(graph.launch(), ErrorKind::InUse, "drop that one first");
        assert_eq!(next.copy_out()?, [1, 1]);
    }
    graph.launch()?;
    assert_eq!(out.copy_out()?, [7, 7]);
    Ok(())
}

#[test]
fn a_replay_reads_a_dropped_vector_only_while_its_contents_are_there() -> Result<()> {
    let (cuda, mut arena) = (Cuda::new()?, Arena::new());
    let (early, late) = (arena.declare::<u32>(2, 0..1)?, arena.declare::<u32>(2, 1..2)?);
    let arena = arena.bind(cuda.vector(256)?)?;
    let (mut between, mut out) = (arena.vector(early)?, cuda.vector(2)?);
    let first = cuda.record(|| between.fill(7))?;
    let second = cuda.record(|| {
        out.copy_from_async(&between)?;
        drop(between);
        arena.vector(late)?.fill(9)
    })?;
    for _ in 0..2 {
        assert_fails(second.launch(), ErrorKind::InUse, "another vector has had its memory");
        first.launch()?;
        second.launch()?;
        assert_eq!(out.copy_out()?, [7, 7]);
    }
    Ok(())
}

#[test]
fn a_replay_of_an_inner_arena_respects_the_outer_one() -> Result<()> {
    let (cuda, mut outer, mut inner) = (Cuda::new()?, Arena::new(), Arena::new());
    let (early, late) = (outer.declare::<u8>(256, 0..1)?, outer.declare::<u8>(2, 1..2)?);
    let slot = inner.declare::<u8>(2, 0..1)?;
    let outer = outer.bind(cuda.vector(256)?)?;
    let inner = inner.bind(outer.vector(early)?)?;
    let graph = cuda.record(|| inner.vector(slot)?.fill(7))?;
    graph.launch()?;
    drop(inner);
    let next = outer.vector(late)?;
    assert_fails(graph.launch(), ErrorKind::InUse, "drop that one first");
    assert_eq!(next.copy_out()?, [0, 0]);
    Ok(())
}
