use super::*;
use crate::toolchain::{Toolkit, install};

/// A `python3` whose pip runs `action` with the toolkit's folder in `$to`.
fn with_pip(machine: &Machine, action: &str) -> Environment {
    machine.nvcc("wheels", "13.0.88");
    for part in ["bin/ptxas", "bin/cuobjdump", "bin/nvdisasm", "nvvm/bin/cicc"] {
        machine.file(&format!("wheels/{part}"), "");
    }
    let script = format!(
        r#"[ "$3" = install ] || exit 0
           echo >> "${{0%/*}}/calls"
           while [ "$1" != --target ]; do shift; done
           to="$2/nvidia/cu13" wheels="${{0%/*}}/../wheels"
           mkdir -p "$to"; shift 2; echo "Collecting $*"
           {action}"#
    );
    machine.script("python/python3", &script);
    machine.environment().with("PATH", machine.path("python"))
}

#[test]
fn the_wheels_are_installed_once_and_then_found() {
    let machine = Machine::new();
    let environment = with_pip(&machine, r#"cp -R "$wheels"/* "$to""#);
    let install = || {
        let mut progress = String::new();
        (install(&environment, Toolkit::Cuda13, |line| progress += line).unwrap(), progress)
    };
    let (first, second) = std::thread::scope(|scope| {
        let other = scope.spawn(install);
        (install(), other.join().unwrap())
    });
    assert_eq!(calls(&machine.path("python/python3")), 1);
    assert!(
        (first.1 + &second.1).contains("Collecting cuda-toolkit[nvcc,nvrtc,cccl,cudart,nvvm,crt]==13.0.2")
    );
    assert_eq!(first.0, second.0);
    assert_eq!(machine.compiler().path(), Some(&*first.0.join("bin/nvcc")));
}

#[test]
fn a_failed_installation_says_why_and_leaves_nothing() {
    let machine = Machine::new();
    assert_says(
        install(&machine.environment(), Toolkit::Cuda13, |_| ()),
        &["found no pip", "python3 -m pip"],
    );
    let failing = with_pip(&machine, r#"cp -R "$wheels"/* "$to"; echo 'No space left' >&2; exit 1"#);
    assert_says(install(&failing, Toolkit::Cuda13, |_| ()), &["No space left", "exit status: 1"]);
    let incomplete = with_pip(&machine, r#"cp -R "$wheels/bin" "$to""#);
    assert_says(install(&incomplete, Toolkit::Cuda13, |_| ()), &["did not install", "cicc"]);
    let left = fs::read_dir(machine.path("home/.cache/pitchstone")).unwrap();
    assert_eq!(left.map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(), ["setup.lock"]);
}
