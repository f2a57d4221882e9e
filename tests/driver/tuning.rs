//! Stored tuning results, which every later release must still open.

use std::fs;

use pitchstone::tune::{Tuned, Tuner};

use super::*;

/// Version 1 of the format, and the name of its file: the first 32 digits that `sha256sum` gives of lines 2 and 3.
const FILE: &str = "969d275480a5e45cbb375e3c6bd4ff8d.txt";
const VERSION_1: &str = include_str!("../released/a613517/tuning.txt");

/// Runs a tuner on a stored file with this text. The job launches nothing, so only a stored result can make it succeed.
fn recall(text: impl AsRef<[u8]>) -> Result<Tuned<(&'static str, u32)>> {
    let (driver, folder) = (StandIn::new(Pose::Cuda13), tempfile::tempdir().unwrap());
    fs::write(folder.path().join(FILE), &text).unwrap();
    let cuda = open(&driver, 0);
    let tuner = Tuner::new(&cuda, "row sums, 2^20").folder(folder.path()).threads([64, 128]);
    let variants = ["a block a row", "a warp a row"].into_iter();
    let tuner =
        variants.fold(tuner, |tuner, name| tuner.variant_with(name, move |threads| Ok((name, threads))));
    let tuned = tuner.quiet().run(|_| cuda.vector::<u8>(1));
    assert_eq!(fs::read(folder.path().join(FILE)).unwrap(), text.as_ref());
    tuned
}

#[test]
fn version_1_opens_whole_however_an_editor_saved_it() {
    let crlf = VERSION_1.replace('\n', " \r\n\r\n");
    let aligned = VERSION_1.replace("0 a ", "0  a ").replace("trial 64", "trial\t 64");
    let remarked = VERSION_1.replace("1500 a warp a row", "1500 a warp a row  # the winner");
    for text in [VERSION_1, VERSION_1.trim_end(), &crlf, &format!("\u{feff}{VERSION_1}"), &aligned, &remarked]
    {
        let tuned = recall(text).unwrap();
        let times: Vec<_> =
            tuned.trials().iter().map(|trial| trial.time.map(|time| time.as_nanos())).collect();
        assert_eq!(times, [Some(2000), None, Some(1500), Some(1700)]);
        assert_eq!(tuned.into_winner(), ("a warp a row", 64));
    }
}

#[test]
fn a_file_that_cannot_be_read_is_an_error_and_is_kept() {
    for (text, why) in [
        (VERSION_1.replace("tuning 1", "tuning 2"), "takes a later Pitchstone"),
        (VERSION_1.replace("end\n", ""), "cut short"),
        (VERSION_1.replace("1500", "1.5"), "line 6"),
        (VERSION_1.replace("2^20", "2^21"), "another job"),
        (VERSION_1.replace("end", "end of it"), "line 8 has text after `end`"),
        (VERSION_1.to_owned() + "trial 64 1 a warp a row\nend\n", "line 9 has text after `end`"),
        (String::new(), "does not start with"),
    ] {
        assert_error(recall(text), ErrorKind::InvalidInput, &[FILE, why, "again()"]);
    }
    assert_error(recall([0xff, 0xfe]), ErrorKind::InvalidInput, &[FILE, "UTF-8"]);
}

#[test]
fn a_winner_that_cannot_be_stored_is_still_given() {
    let Some(_) = nvcc_for_test() else { return };
    let (driver, file) = (StandIn::new(Pose::Cuda13), tempfile::NamedTempFile::new().unwrap());
    let cuda = open(&driver, 0);
    let xs = cuda.filled(3, 1.0).unwrap();
    let tuner = Tuner::new(&cuda, "saxpy").folder(file.path().join("below a file")).threads([64]);
    let tuned = tuner.variant("plain", saxpy).run(|kernel| kernel.call((2.0, &xs, &xs))).unwrap();
    assert_eq!(tuned.winner().call((2.0, &xs, &xs)).unwrap().copy_out().unwrap(), [3.0; 3]);
}

#[test]
fn a_timed_launch_is_queued_behind_a_gate_that_is_closed_before_its_first_event() {
    let Some(_) = nvcc_for_test() else { return };
    let driver = StandIn::new(Pose::Cuda13);
    let cuda = open(&driver, 0);
    let (kernel, xs) = (cuda.capture(64, saxpy).unwrap(), cuda.filled(3, 1.0).unwrap());
    let time = || cuda.profile(|| kernel.call((2.0, &xs, &xs)));
    driver.report();
    time().unwrap();
    let report = driver.report();
    assert_eq!(["HostFunc", "EventRecord", "LaunchKernel"].map(|call| report.count(call)), [1, 2, 1]);

    driver.fail(Failure { call: Some("cuEventRecord"), skip: 0, code: 999 });
    assert_error(time(), ErrorKind::Driver, &["cuEventRecord"]);
    assert_eq!(driver.report().count("HostFunc"), 1);
    driver.fail(Failure { call: Some("cuLaunchHostFunc"), skip: 0, code: 801 });
    assert!(time().unwrap().1.time().is_some());
}
