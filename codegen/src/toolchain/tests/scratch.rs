use super::*;
use crate::toolchain::Scratch;

#[test]
fn a_missing_tmpdir_is_named() {
    let machine = Machine::with_nvcc();
    let compiler = Compiler::find(&machine.environment().with("TMPDIR", machine.path("gone")), None).unwrap();
    assert_says(compiler.compile("k", "source", Arch::SM_90), &["TMPDIR", "/gone"]);
}

/// Each run is this test again, in a process of its own.
#[test]
fn runs_that_are_killed_or_cannot_write_their_cache_leave_no_pile_of_folders() {
    const MACHINE: &str = "PITCHSTONE_TEST_MACHINE";
    if let Some(root) = std::env::var_os(MACHINE).map(PathBuf::from) {
        let environment = Environment::isolated(&root).with("PITCHSTONE_CACHE", root.join("a file"));
        let compiler = Compiler::find(&environment.with("TMPDIR", root.join("tmp")), None).unwrap();
        compiler.compile("k", "source", Arch::SM_90).unwrap();
        return;
    }
    let machine = Machine::new();
    let killing = FAKE_NVCC.replace("@VERSION@", "13.0.1").replace("*) if grep", "*) kill -9 $PPID; if grep");
    machine.script("usr/local/cuda/bin/nvcc", &killing);
    machine.file("a file", "");
    let theirs = machine.file("tmp/pitchstone-of-the-user/notes", "");
    let live = Scratch::new(&machine.environment().with("TMPDIR", machine.path("tmp"))).unwrap();
    for _ in 0..4 {
        let mut run = Command::new(std::env::current_exe().unwrap());
        let output = run.arg("leave_no_pile_of_folders").env(MACHINE, machine.path("")).output().unwrap();
        assert_eq!(output.status.code(), None, "{output:?}");
        // The last run's folder for sources and its folder for nvcc, beside those two.
        assert_eq!(fs::read_dir(machine.path("tmp")).unwrap().count(), 4);
    }
    assert!(theirs.exists() && live.path().exists());
}
