use pitchstone::prelude::*;

use super::*;

#[test]
fn clear_removes_what_pitchstone_made_and_nothing_else() -> pitchstone::Result<()> {
    let user = User::new();
    user.script("a.rs", "");
    expect(&mut user.command(&["run", "a.rs"]), 0, &[]);
    let builder = Cuda::builder().simulator().setting("PITCHSTONE_COMPILER", "none");
    let cuda = builder.setting("PITCHSTONE_CACHE", user.path("cache")).build()?;
    let kernel = cuda.capture(32, kernel_fn!(|xs: Pull<u8>| xs.push()))?;
    let theirs = ["notes", "kernels/mine.cu", "script-builds/notes", "tuning/results", "cuda-13.0.2/nvcc"];
    let theirs = theirs.map(|name| user.write(&format!("cache/{name}"), "mine"));

    expect(&mut user.command(&["cache"]), 0, &["in 1 file,", "for 1 script,"]);
    expect(&mut user.command(&["cache", "clear", "Scripts"]), 0, &["Removed"]);
    expect(&mut user.command(&["cache", "show"]), 0, &["in 1 file,", "0 KiB for 0 scripts"]);
    expect(&mut user.command(&["run", "a.rs"]), 0, &[]);
    expect(&mut user.command(&["cache", "clear", "kernels"]), 0, &[]);
    expect(&mut user.command(&["cache"]), 0, &["in 0 files", "for 1 script,"]);
    expect(&mut user.command(&["cache", "clear"]), 0, &[]);

    assert!(!kernel.source_path().unwrap().exists() && !user.path("cache/script-builds/target").exists());
    assert!(theirs.iter().all(|path| path.exists()));
    Ok(())
}

#[test]
fn a_folder_of_the_same_name_is_neither_used_nor_cleared() {
    let user = User::new();
    user.script("a.rs", "");
    let theirs = user.write("cache/script-builds/target/mine", "");
    expect(&mut user.command(&["run", "a.rs"]), 1, &["did not make", "PITCHSTONE_CACHE"]);
    expect(&mut user.command(&["cache", "clear"]), 0, &["Removed 0 KiB"]);
    assert!(theirs.exists());
    assert_eq!(fs::read_dir(user.path("cache/script-builds")).unwrap().count(), 1);
    expect(user.command(&["run", "a.rs"]).env("PITCHSTONE_CACHE", theirs), 1, &["PITCHSTONE_CACHE"]);
}

#[test]
fn looking_and_clearing_create_nothing() {
    let user = User::new();
    expect(&mut user.command(&["cache"]), 0, &[]);
    expect(&mut user.command(&["cache", "clear"]), 0, &[]);
    assert!(!user.path("cache").exists());
}
