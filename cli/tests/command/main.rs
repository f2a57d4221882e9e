//! The command, run as a user runs it, on a machine of each test's own.
#![cfg(target_os = "linux")]

mod cache;
mod doctor;
mod scripts;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// A folder that holds a user's cache and files.
struct User(TempDir);

impl User {
    fn new() -> User {
        User(TempDir::with_prefix("a user ").unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pitchstone"));
        for (name, _) in std::env::vars_os() {
            let steers = ["PITCHSTONE_", "CARGO_TARGET_DIR", "CARGO_TERM_", "CLICOLOR"];
            if steers.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                command.env_remove(name);
            }
        }
        command.current_dir(self.path("")).env("PITCHSTONE_CACHE", self.path("cache")).args(arguments);
        command
    }

    /// Writes a script whose Pitchstone is an empty crate, so that it builds at once. `main` is on line 5.
    fn script(&self, name: &str, main: &str) -> PathBuf {
        let manifest = self.write("empty/Cargo.toml", "package = { name = 'pitchstone', edition = '2024' }");
        self.write("empty/src/lib.rs", "");
        let empty = manifest.parent().unwrap();
        self.write(
            name,
            format!("---\n[dependencies]\npitchstone.path = {empty:?}\n---\nfn main() {{ {main} }}\n"),
        )
    }
}

/// Runs a command, which must exit with `status`, and print each of `words` and no colour. Gives its standard output.
#[track_caller]
fn expect(command: &mut Command, status: i32, words: &[&str]) -> String {
    let output = command.output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let all = format!("{out}{errors}");
    assert_eq!(output.status.code(), Some(status), "{all}");
    assert!(!all.contains('\x1b'), "colour in a pipe: {all}");
    for word in words {
        assert!(all.contains(word), "no {word:?} in: {all}");
    }
    out
}

#[test]
fn help_succeeds_and_bad_arguments_exit_with_2() {
    let user = User::new();
    expect(&mut user.command(&["--help"]), 0, &["run", "doctor", "setup", "cache", "Exit status"]);
    expect(&mut user.command(&["--version"]), 0, &[env!("CARGO_PKG_VERSION")]);
    expect(&mut user.command(&[]), 2, &["Usage"]);
    expect(&mut user.command(&["docter"]), 2, &["doctor"]);
    expect(&mut user.command(&["run"]), 2, &["<SCRIPT>"]);
    expect(&mut user.command(&["run", "--relaese", "a.rs"]), 2, &["--relaese"]);
    expect(&mut user.command(&["cache", "clear", "all"]), 2, &["kernels, scripts"]);
}

#[test]
fn a_reader_that_has_left_causes_no_message() {
    let (user, (reader, writer)) = (User::new(), std::io::pipe().unwrap());
    drop(reader);
    let output = user.command(&["cache"]).stdout(writer).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}

#[test]
fn setup_shows_what_pip_says_and_fails_with_it() {
    use std::os::unix::fs::PermissionsExt;
    let user = User::new();
    let setup = || {
        let mut command = user.command(&["setup", "--force"]);
        command.env("PATH", user.path("bin")).env("XDG_CACHE_HOME", user.path("cache"));
        command
    };
    expect(&mut setup(), 1, &["found no pip"]);
    let pip = user
        .write("bin/pip", "#!/bin/sh\n[ $1 = --version ] && exit\necho Collecting; echo Disk full; exit 1");
    fs::set_permissions(pip, fs::Permissions::from_mode(0o755)).unwrap();
    expect(&mut setup(), 1, &["Installing CUDA", "Collecting\nDisk full\nerror: could not install"]);
}

#[test]
fn setup_asks_for_the_compiler_that_the_driver_and_the_gpu_can_use() {
    use std::os::unix::fs::PermissionsExt;
    let (user, driver) = (User::new(), pitchstone_stand_in::StandIn::new(pitchstone_stand_in::Pose::Cuda13));
    let pip = user.write("bin/pip", "#!/bin/sh\n[ $1 = --version ] && exit\necho Wanted $*; exit 1");
    fs::set_permissions(pip, fs::Permissions::from_mode(0o755)).unwrap();
    for (machine, wheel) in [
        ("cuda-13", "==13.0.2"),
        ("no-device", "==13.0.2"),
        ("cuda-12.4", "nvidia-cuda-nvrtc-cu12"),
        ("volta", "nvidia-cuda-nvrtc-cu12"),
    ] {
        let mut setup = user.command(&["setup", "--force"]);
        setup.env("PATH", user.path("bin")).env("XDG_CACHE_HOME", user.path("cache"));
        expect(
            setup.env("PITCHSTONE_DRIVER", driver.path()).env("PITCHSTONE_STAND_IN", machine),
            1,
            &[wheel],
        );
    }
}

#[test]
fn setup_installs_the_nccl_that_fits_the_driver_and_doctor_then_finds_it() {
    use std::os::unix::fs::PermissionsExt;
    let (user, driver) = (User::new(), pitchstone_stand_in::StandIn::new(pitchstone_stand_in::Pose::Cuda13));
    let pip = r#"#!/bin/sh
        [ $1 = --version ] && exit
        echo Wanted $6; /bin/mkdir -p "$5/nvidia/nccl/lib"; /bin/cp "$PITCHSTONE_DRIVER" "$5/nvidia/nccl/lib/libnccl.so.2""#;
    fs::set_permissions(user.write("bin/pip", pip), fs::Permissions::from_mode(0o755)).unwrap();
    let command = |machine: &str, arguments: &[&str]| {
        let mut command = user.command(arguments);
        command.env("PATH", user.path("bin")).env("XDG_CACHE_HOME", user.path("cache"));
        command.env("PITCHSTONE_DRIVER", driver.path()).env("PITCHSTONE_STAND_IN", machine);
        command.env("PITCHSTONE_COMPILER", "none").env("PITCHSTONE_TOKEN", "sesame");
        command
    };
    expect(
        &mut command("cuda-12.4", &["setup", "--nccl", "--force"]),
        0,
        &["nvidia-nccl-cu12==", "Installed NCCL 2."],
    );
    expect(&mut command("no-device", &["setup", "--nccl", "--force"]), 0, &["nvidia-nccl-cu13=="]);
    expect(&mut command("no-device", &["setup", "--nccl"]), 0, &["Nothing to install"]);
    let report =
        expect(&mut command("no-device", &["doctor"]), 0, &["ok       NCCL 2.", "nccl: ", "TOKEN is set"]);
    assert!(!report.contains("sesame"), "{report}");
    expect(
        command("no-device", &["doctor"]).env("PITCHSTONE_NCCL", "/no/such"),
        1,
        &["PROBLEM  cannot use /no/such"],
    );
}
