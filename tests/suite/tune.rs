//! Tests of autotuning. On the stand-in driver, a kernel's time is the time to simulate it, which is enough
//! to tell a slow kernel from a quick one.

use std::cell::Cell;
use std::fs;
use std::path::Path;

use pitchstone::prelude::*;
use pitchstone::tune::{Tuned, Tuner};
use pitchstone::{ErrorKind, Result};

type Map = Kernel<fn(Pull<u32>, u32) -> Push<u32>>;

#[kernel]
fn quick(xs: Pull<u32>, times: u32) -> Push<u32> {
    xs.map(|x| x * times).push()
}

#[kernel]
fn slow(xs: Pull<u32>, times: u32) -> Push<u32> {
    xs.map(|x| {
        Pull::indices(times as usize).fold(0, |sum, i| sum + if xs[i % xs.len()] < 100 { x } else { 0 })
    })
    .push()
}

#[kernel]
fn too_large(xs: Pull<u32>, _: u32) -> Push<u32> {
    xs.chunks(1 << 17).per_block(|chunk| chunk.resize(1 << 17, 0).compute().rev())
}

fn tuner<'a>(cuda: &Cuda, folder: &Path) -> Tuner<'a, Map> {
    let tuner = Tuner::new(cuda, "scale é").folder(folder).quiet().threads([64]);
    tuner.variant("too large", too_large).variant("slow one", slow).variant("quick", quick)
}

/// Runs the tuner, and checks its winner. Returns the result, and how many times the workload ran.
fn run(cuda: &Cuda, tuner: Tuner<'_, Map>) -> Result<(Tuned<Map>, u32)> {
    let (xs, runs) = (cuda.copy_in(&[1, 2, 3])?, Cell::new(0));
    let tuned = tuner.run(|kernel| {
        runs.update(|runs| runs + 1);
        kernel.call((&xs, 5000))
    })?;
    assert_eq!(tuned.winner().call((&xs, 2))?.copy_out()?, [2, 4, 6]);
    Ok((tuned, runs.get()))
}

fn files(folder: &Path) -> Vec<std::path::PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_simulator_counts_and_remembers_nothing() {
    let (cuda, folder) = (Cuda::simulator().unwrap(), tempfile::tempdir().unwrap());
    let (tuned, runs) = run(&cuda, tuner(&cuda, folder.path())).unwrap();
    let [refused, slow, quick] = tuned.trials() else { panic!("{tuned}") };
    assert!(refused.refusal.as_ref().is_some_and(|why| why.contains("shared memory")), "{tuned}");
    assert!(
        slow.profile.as_ref().unwrap().instructions() > 10 * quick.profile.as_ref().unwrap().instructions()
    );
    assert!(
        tuned.trials().iter().all(|trial| trial.time.is_none()) && tuned.to_string().contains("no times")
    );
    assert_eq!((&*tuned.winning_trial().variant, runs, files(folder.path()).len()), ("slow one", 2, 0));
}

#[test]
fn a_device_with_times_remembers_its_winner_until_there_is_a_new_candidate() {
    let (cuda, folder) = (Cuda::new().unwrap(), tempfile::tempdir().unwrap());
    let tuner = || tuner(&cuda, &folder.path().join("new"));
    let outcome = |tuner| {
        let (tuned, runs) = run(&cuda, tuner).unwrap();
        assert_eq!(tuned.is_remembered(), runs == 0);
        (tuned.winning_trial().variant.clone(), tuned.is_remembered())
    };
    let (winner, remembers) = if cuda.is_simulator() { ("slow one", false) } else { ("quick", true) };
    assert_eq!(outcome(tuner()), (winner.into(), false));
    assert_eq!(outcome(tuner()), (winner.into(), remembers));
    assert_eq!(outcome(tuner().again()), (winner.into(), false));
    assert_eq!(outcome(tuner().threads([64, 32])), (winner.into(), false));
    assert_eq!(outcome(tuner().threads([32])), (winner.into(), remembers));
}

#[test]
fn candidates_must_agree() {
    let (cuda, folder) = (Cuda::new().unwrap(), tempfile::tempdir().unwrap());
    let xs = cuda.copy_in(&[f32::NAN, 0.0, 1.0]).unwrap();
    let affine =
        cuda.capture(32, kernel_fn!(|xs: Pull<f32>, a: f32, b: f32| xs.map(|x| a * x + b).push())).unwrap();
    let against_identity = |(a, b), absolute| {
        let tuner = Tuner::new(&cuda, "affine").folder(folder.path()).again().quiet().threads([32]);
        let tuner =
            tuner.variant_with("first", |_| Ok((1.0, 0.0))).variant_with("second", move |_| Ok((a, b)));
        let tuned = tuner
            .within_absolute(absolute)
            .run(|&(a, b)| Ok((cuda.filled(1, 7u8)?, affine.call((&xs, a, b))?)));
        tuned.map(drop).map_err(|error| error.to_string())
    };
    assert_eq!([against_identity((1.00001, 0.0), 0.0), against_identity((1.0, 0.25), 0.3)], [Ok(()), Ok(())]);
    for (wrong, what) in [((1.5, 0.0), "2 holds 1.5 instead of 1.0"), ((1.0, f32::INFINITY), "1 holds inf")] {
        let error = against_identity(wrong, 0.3).unwrap_err();
        let parts = ["\"second\" with 32 threads: it disagrees with \"first\"", "result 2", what];
        assert!(parts.iter().all(|part| error.contains(part)), "{error}");
    }
    // Integers have no tolerance.
    let off = kernel_fn!(|xs: Pull<u32>, times: u32| xs.map(|x| x * times + x / 3).push());
    let error = run(&cuda, tuner(&cuda, folder.path()).within_relative(0.5).variant("off", off)).unwrap_err();
    assert!(error.to_string().contains("element 2 holds 15001 instead of 15000"), "{error}");
}

#[test]
fn a_search_that_makes_no_sense_is_refused() {
    let (cuda, folder) = (Cuda::new().unwrap(), tempfile::tempdir().unwrap());
    let tuner = || tuner(&cuda, folder.path());
    let panics = kernel_fn!(|xs: Pull<u32>, times: u32| xs.map(|x| xs[(x * times) as usize]).push());
    for (tuner, kind, what) in [
        (tuner().threads([]), ErrorKind::InvalidInput, "at least one"),
        (tuner().threads([33]), ErrorKind::InvalidInput, "no candidate can be made"),
        (tuner().variant("quick", slow), ErrorKind::InvalidInput, "twice"),
        (tuner().variant("two\nlines", slow), ErrorKind::InvalidInput, "one line"),
        (tuner().within_relative(f64::NAN), ErrorKind::InvalidInput, "zero or more"),
        (tuner().variant("panics", panics), ErrorKind::Panic, "\"panics\" with 64 threads"),
    ] {
        let error = run(&cuda, tuner).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(what), "{error}");
    }
    assert!(tuner().run(|_| cuda.vector::<u8>(1)).unwrap_err().to_string().contains("launched nothing"));
    assert_eq!(files(folder.path()).len(), 0);
}
