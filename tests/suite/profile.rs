//! Profiles, and the work that they show the algorithms to do.

use pitchstone::Result;
use pitchstone::algorithms::*;
use pitchstone::prelude::*;

#[kernel]
fn columns(xs: Pull<u32>, step: usize) -> Push<u32> {
    // The stride is not known at capture, so no padding can help.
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

#[test]
fn the_algorithms_move_little_more_than_they_must() {
    const LEN: usize = 1 << 17;
    let cuda = Cuda::simulator().unwrap();
    let (mut xs, bytes) =
        (cuda.copy_in(&random_vec::<u32>(LEN)).unwrap(), cuda.copy_in(&random_vec::<u8>(4 * LEN)).unwrap());
    let (alternating, floats) =
        (cuda.copy_in(&[0u32, 1].repeat(LEN / 2)).unwrap(), cuda.vector::<f32>(LEN).unwrap());
    // Launches and memsets; then the bytes read and written, over those of the input.
    let check = |(calls, read, written): (u64, f64, f64), run: &mut dyn FnMut() -> Result<()>| {
        // The first call also clears the stream's scratch.
        let ((), profile) = run().and_then(|()| cuda.profile(run)).unwrap();
        let [got_read, got_written] =
            [profile.bytes_read(), profile.bytes_written()].map(|bytes| bytes as f64 / (4 * LEN) as f64);
        assert!(
            profile.launches() + profile.memsets() <= calls
                && (1.0..=read).contains(&got_read)
                && got_written <= written,
            "{profile}"
        );
        profile
    };
    check((1, 1.005, 0.005), &mut || sum(&floats).map(drop));
    check((2, 1.005, 1.005), &mut || inclusive_sum(&xs).map(drop));
    check((2, 1.005, 0.505), &mut || {
        filter_with(&alternating, 1, kernel_fn!(|x: u32, limit: u32| x < limit)).map(drop)
    });
    check((2, 1.005, 0.005), &mut || histogram(&bytes, 256).map(drop));
    check((6, 5.15, 4.15), &mut || sort(&mut xs));
    assert_eq!(check((1, 1.0, 1.0), &mut || transpose(&floats, 256, 512).map(drop)).bank_conflicts(), 0);
}
