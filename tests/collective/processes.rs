//! Tests in which each rank is a separate process that runs the test `one_rank`. All sockets are on the
//! loopback interface.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use super::*;

const RANKS: usize = 4;
const KEYS: usize = 500;
const DEADLINE: Duration = Duration::from_secs(3);

/// The environment variable that names the folder for the ranks' reports.
const REPORTS: &str = "PITCHSTONE_TEST_REPORTS";
/// The environment variable that names the rank to kill, if any.
const VICTIM: &str = "PITCHSTONE_TEST_VICTIM";

fn keys_of(rank: usize) -> Vec<u32> {
    (rank * KEYS..(rank + 1) * KEYS).map(|index| (index as u32).wrapping_mul(0x9e37_79b9) % 300).collect()
}

/// The body of one rank: sorts, and writes its keys to a report. If a rank is to be killed, it then sorts
/// repeatedly until that fails, and reports the error and the duration of the last attempt.
#[test]
#[ignore = "the other tests of this file start it"]
fn one_rank() {
    let Some(reports) = std::env::var_os(REPORTS).map(PathBuf::from) else { return };
    let group = Communicator::from_env().unwrap();
    let (rank, keys) = (group.rank(), group.cuda().copy_in(&keys_of(group.rank())).unwrap());
    assert_eq!((group.size(), group.cuda().properties().ordinal as usize), (RANKS, rank));
    let sort = || collective::sort(&group, &keys)?.copy_out();
    fs::write(reports.join(format!("share {rank}")), bytemuck::cast_slice(&sort().unwrap())).unwrap();
    group.barrier().unwrap();

    let Ok(victim) = std::env::var(VICTIM) else { return };
    if victim == rank.to_string() {
        thread::spawn(|| Command::new("sh").args(["-c", "sleep 0.1; kill -KILL $PPID"]).status());
    }
    let (error, start) =
        std::iter::repeat_with(Instant::now).find_map(|start| Some((sort().err()?, start))).unwrap();
    let report = format!("{} {:?} {error}", start.elapsed().as_millis(), error.kind());
    fs::write(reports.join(format!("error {rank}")), report).unwrap();
}

/// Runs a job and checks the ranks' reports. `launch` returns the commands that start the ranks, to which
/// this test program's path and arguments are appended.
fn run_job(victim: Option<usize>, launch: impl Fn() -> Vec<Command>) {
    let Some(_) = nvrtc_for_test() else { return };
    let (driver, folder) = (StandIn::new(Pose::EightGpus), tempfile::tempdir().unwrap());
    // Fill the JIT cache first, so that compiling makes no rank miss the deadline.
    let sort = |group: Communicator| collective::sort(&group, &group.cuda().copy_in(&keys_of(0))?).map(drop);
    on_ranks(&gpus(&driver, 1), LONG, sort).remove(0).unwrap();

    let start = |mut command: Command| {
        command.arg(std::env::current_exe().unwrap()).args([
            "--ignored",
            "--nocapture",
            "--exact",
            "processes::one_rank",
        ]);
        command
            .env("PITCHSTONE_DRIVER", driver.path())
            .env("PITCHSTONE_NCCL", driver.path())
            .env_remove("PITCHSTONE_DEVICE");
        command.env("PITCHSTONE_STAND_IN", "eight-gpus").env("PITCHSTONE_COMPILER", "nvrtc");
        command
            .env("PITCHSTONE_TIMEOUT", DEADLINE.as_secs().to_string())
            .env(REPORTS, folder.path())
            .env("TMPDIR", folder.path());
        command.envs(victim.map(|rank| (VICTIM, rank.to_string()))).stdout(Stdio::null()).spawn().unwrap()
    };
    let children: Vec<_> = launch().into_iter().map(start).collect();
    let failures =
        children.into_iter().filter_map(|mut child| (!child.wait().unwrap().success()).then_some(())).count();
    assert!(failures <= usize::from(victim.is_some()), "{failures} processes failed");

    let read = |name: &str, rank| fs::read(folder.path().join(format!("{name} {rank}"))).unwrap();
    let shares: Vec<Vec<u32>> =
        (0..RANKS).map(|rank| bytemuck::pod_collect_to_vec(&read("share", rank))).collect();
    let mut expected: Vec<_> = (0..RANKS).flat_map(keys_of).collect();
    expected.sort();
    assert!(shares.concat() == expected && shares.iter().all(|share| share.len() * 5 <= KEYS * 6));
    for rank in (0..RANKS).filter(|&rank| victim.is_some_and(|victim| victim != rank)) {
        let report = String::from_utf8(read("error", rank)).unwrap();
        let (milliseconds, error) = report.split_once(' ').unwrap();
        println!("rank {rank}, after {milliseconds} ms: {error}");
        assert!(error.starts_with("Collective") && error.contains("timeout of 3s"), "{report}");
        // Allow extra time, since the sort does local work before the call that times out.
        assert!(Duration::from_millis(milliseconds.parse().unwrap()) < 2 * DEADLINE, "{report}");
    }
}

#[test]
fn four_processes_with_torchruns_variables_sort_and_outlive_one_that_is_killed() {
    let address = joining::free_address();
    let launch = |rank: usize| {
        let mut command = Command::new("env");
        command.envs(
            [("RANK", rank), ("LOCAL_RANK", rank), ("WORLD_SIZE", RANKS)]
                .map(|(name, n)| (name, n.to_string())),
        );
        command.env("PITCHSTONE_RENDEZVOUS", &address).env("TORCHELASTIC_RUN_ID", "a job");
        command
    };
    run_job(Some(0), || (0..RANKS).map(launch).collect());
}

#[test]
#[ignore = "needs Open MPI; `cargo xtask full mpirun` runs it"]
fn four_processes_under_mpirun_sort_and_outlive_one_that_is_killed() {
    let launch = || {
        // mpirun listens on every interface whatever its options, so run it in a network namespace that has
        // only loopback.
        let mut command = Command::new("unshare");
        command.args([
            "--net",
            "--map-root-user",
            "sh",
            "-c",
            r#"ip link set lo up && exec mpirun "$@""#,
            "sh",
        ]);
        // Without `--enable-recovery`, mpirun would kill the other ranks when one dies.
        command.args([
            "-np",
            "4",
            "--host",
            "localhost:4",
            "--bind-to",
            "none",
            "--allow-run-as-root",
            "--enable-recovery",
        ]);

        vec![command]
    };
    run_job(None, launch);
    run_job(Some(2), launch);
}
