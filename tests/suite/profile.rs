//! Tests of `Cuda::profile` and its counters.

use pitchstone::prelude::*;

#[kernel]
fn columns(xs: Pull<u32>, step: usize) -> Push<u32> {
    // The stride is unknown at capture, so the compiler cannot pad the tile to avoid bank conflicts.
    xs.split_up(1024).per_block(|tile| {
        let tile = tile.compute();
        Pull::from_fn(32, |lane| tile[lane * step % 1024])
    })
}

#[test]
fn a_profile_counts_what_can_be_worked_out_by_hand() {
    let cuda = Cuda::simulator().unwrap();
    let (columns, xs) = (cuda.capture(32, columns).unwrap(), cuda.vector::<u32>(2048).unwrap());
    let mut out = cuda.vector::<u32>(64).unwrap();
    for (step, conflicts) in [(1, 0), (2, 2), (32, 2 * 31)] {
        let ((), profile) = cuda.profile(|| columns.launch((&xs, step), &mut out)).unwrap();
        assert_eq!(
            (profile.bytes_read(), profile.bytes_written(), profile.bank_conflicts()),
            (8192, 256, conflicts)
        );
        assert!(profile.instructions() > 0 && profile.time().is_none());
        let table = profile.to_string();
        assert!(
            table.lines().nth(1).is_some_and(|row| row.starts_with("columns") && row.contains(" 8192 ")),
            "{table}"
        );
    }
}

#[kernel]
fn every(xs: Pull<u32>, step: usize) -> Push<u32> {
    Pull::indices(1).per_block(|_| Pull::from_fn(32, |lane| xs[lane * step] + xs[31 * step - lane * step]))
}

#[test]
fn sectors_count_every_request_where_bytes_count_each_sector_once() {
    let cuda = Cuda::simulator().unwrap();
    let (every, xs) = (cuda.capture(32, every).unwrap(), cuda.vector::<u32>(512).unwrap());
    let mut out = cuda.vector::<u32>(32).unwrap();
    // One warp loads the same 32 words twice. A sector holds 8 words, and the 32 results fill 4.
    for (step, touched) in [(1, 4), (2, 8), (8, 32), (16, 32)] {
        let ((), profile) = cuda.profile(|| every.launch((&xs, step), &mut out)).unwrap();
        assert_eq!((profile.sectors(), profile.bytes_read()), (2 * touched + 4, 32 * touched), "step {step}");
    }
}

#[test]
fn profiles_nest_see_into_graphs_and_leave_other_threads_out() {
    let cuda = Cuda::new().unwrap();
    let (columns, mut xs) = (cuda.capture(32, columns).unwrap(), cuda.vector::<u32>(1024).unwrap());
    let mut out = cuda.vector::<u32>(32).unwrap();
    let graph = cuda.record(|| xs.fill(1).and_then(|()| columns.launch((&xs, 1), &mut out))).unwrap();
    let (inner, outer) = cuda
        .profile(|| {
            columns.launch((&xs, 1), &mut out)?;
            std::thread::scope(|scope| scope.spawn(|| columns.launch((&xs, 1), &mut out)).join().unwrap())?;
            Ok(cuda.profile(|| graph.launch())?.1)
        })
        .unwrap();
    assert_eq!([inner.launches(), inner.memsets(), outer.launches(), outer.memsets()], [1, 1, 2, 1]);
    assert_eq!((outer.time().is_some(), out.copy_out().unwrap()), (!cuda.is_simulator(), vec![1; 32]));
    assert!(cuda.profile(|| columns.launch((&xs.slice(1..)?, 1), &mut out)).is_err());

    let compiled = !cuda.is_simulator() || cuda.compiler().unwrap().to_lowercase().starts_with("nv");
    assert_eq!(
        columns.resources().map(|used| (used.shared_bytes, used.spill_bytes)),
        compiled.then_some((4096, 0))
    );
}
