//! Checks `PtxBuilder`'s error messages.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use pitchstone::interop::PtxBuilder;

const HEAD: &str = "#![no_std]\n#![feature(abi_ptx)]\n";

/// Builds a crate with this source, always in one folder, so that `core` is built once.
fn build(source: &str) -> pitchstone::Result<PathBuf> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("a crate; $(with) spaces");
    fs::create_dir_all(folder.join("src")).unwrap();
    fs::write(folder.join("Cargo.toml"), "[workspace]\n[package]\nname = 'gpu'\nedition = '2024'").unwrap();
    fs::write(folder.join("src/lib.rs"), format!("{HEAD}{source}")).unwrap();
    PtxBuilder::new(folder).arch("sm_80").build()
}

#[track_caller]
fn assert_says(outcome: pitchstone::Result<PathBuf>, words: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

#[test]
fn each_mistake_is_named_and_an_edit_is_seen() {
    assert_says(PtxBuilder::new("nowhere").build(), "nowhere/Cargo.toml");
    assert_says(PtxBuilder::new("gpu").arch("sm_80 -O0").build(), "sm_80 -O0");
    let kernel = |body| {
        format!(
            "#[unsafe(no_mangle)] pub unsafe extern \"ptx-kernel\" fn k(x: *mut f32) {{ unsafe {{ {body} }} }}"
        )
    };
    assert_says(build("pub fn helper() {}"), "has no kernel");
    assert_says(build(&kernel("*x = 1")), "mismatched types");
    assert_says(
        build(&kernel("unsafe extern \"C\" { fn erfcf(x: f32) -> f32; } *x = erfcf(*x)")),
        "calls erfcf,",
    );
    let ptx = fs::read_to_string(build(&kernel("*x *= *x")).unwrap()).unwrap();
    assert!(ptx.contains(".target sm_80") && ptx.contains("mul.rn.f32"), "{ptx}");
}

/// The test runs itself again, in a process whose rustc has an empty sysroot.
#[test]
fn it_says_what_to_install_when_rust_src_is_missing() {
    let rustc = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bare-rustc");
    if env::var_os("RUSTC").is_some_and(|program| program == rustc) {
        return assert_says(
            PtxBuilder::new("gpu").build(),
            "install it with `rustup component add rust-src`",
        );
    }
    fs::write(&rustc, "#!/bin/sh\nexec rustc --sysroot \"$0.sysroot\" \"$@\"").unwrap();
    fs::set_permissions(&rustc, fs::Permissions::from_mode(0o755)).unwrap();
    let mut again = Command::new(env::current_exe().unwrap());
    assert!(again.arg("it_says_what").env("RUSTC", rustc).status().unwrap().success());
}
