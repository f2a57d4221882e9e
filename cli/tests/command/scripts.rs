use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::time::SystemTime;

use super::*;

#[test]
fn a_script_has_its_own_arguments_input_folder_and_status() {
    let user = User::new();
    user.script(
        "my scripts/2 é.rs",
        r#"let input = std::io::read_to_string(std::io::stdin()).unwrap();
           print!("{:?} {input} {}", std::env::args().collect::<Vec<_>>(), std::fs::read_to_string("here").unwrap());
           std::process::exit(7)"#,
    );
    user.write("here", "the working folder");
    for (arguments, seen) in [
        (&["--help", "a b", "-r"][..], r#", "--help", "a b", "-r""#),
        (&["-v"], r#", "-v""#),
        (&["--", "-v", "--"], r#", "-v", "--""#),
    ] {
        let mut command = user.command(&["run", "my scripts/2 é.rs"]);
        command.args(arguments).stdin(File::open(user.write("input", "typed")).unwrap());
        assert_eq!(
            expect(&mut command, 7, &[]),
            format!(r#"["my scripts/2 é.rs"{seen}] typed the working folder"#)
        );
    }
    user.script("aborts", "std::process::abort()");
    assert_eq!(user.command(&["run", "aborts"]).output().unwrap().status.signal(), Some(6));
}

#[test]
fn a_script_saved_on_windows_is_the_same_script() {
    let user = User::new();
    let plain = fs::read_to_string(user.script("a.rs", "print!(\"{:?}\", (line!(), \"a\nb\"))")).unwrap();
    for text in [plain.replace('\n', "\r\n"), format!("\u{feff}{plain}"), plain.clone()] {
        user.write("a.rs", text);
        assert_eq!(expect(&mut user.command(&["run", "a.rs"]), 0, &[]), r#"(5, "a\nb")"#);
    }
    let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    user.write("a.rs", utf16);
    expect(&mut user.command(&["run", "a.rs"]), 1, &["a.rs is not in UTF-8"]);
}

#[test]
fn the_program_that_runs_is_always_the_script_s_current_text() {
    let user = User::new();
    let run = |name| expect(&mut user.command(&["run", name]), 0, &[]);
    user.script("one/a.rs", "print!(\"1\")");
    user.script("two/a.rs", "print!(\"2\")");
    let both = std::thread::scope(|scope| {
        ["one/a.rs", "two/a.rs"].map(|it| scope.spawn(move || run(it))).map(|it| it.join())
    });
    assert_eq!(both.map(Result::unwrap), ["1", "2"]);
    let again = user.command(&["run", "--verbose", "two/../one/a.rs"]).output().unwrap();
    let said = String::from_utf8_lossy(&again.stderr);
    assert!(again.stdout == b"1" && said.contains("Finished") && !said.contains("Compiling"), "{again:?}");

    // A file that comes back from a backup is older than its build.
    let restored = user.script("one/a.rs", "print!(\"3\")");
    File::options().append(true).open(restored).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(run("one/a.rs"), "3");
    user.script("one/a.rs", "nonsense");
    assert_eq!(expect(&mut user.command(&["run", "one/a.rs"]), 1, &["could not build one/a.rs"]), "");
}

#[test]
fn messages_cite_the_script_and_its_lines() {
    let user = User::new();
    let path = user.script("my scripts/a.rs", "let x: u8 = \"\";");
    let run = || user.command(&["run", "my scripts/a.rs"]);
    let line = format!("{}:5:", path.canonicalize().unwrap().display());
    expect(&mut run(), 1, &[&line, "let x: u8"]);
    user.script("my scripts/a.rs", "panic!()");
    expect(&mut run(), 101, &[&line]);

    for (text, words) in [
        ("#!x\n---\n[dependencies]\nrand = 0.1.2\n---\n", "line 4"),
        ("---\n[dependancies]\n---\n", "`dependancies` cannot be"),
        ("---\nrand = '1'\n---\n", "[dependencies]"),
        ("---\n[dependencies]\npitchstone = 1\n---\n", "a version or a table"),
        ("---\nfn main() {}", "never ends"),
    ] {
        user.write("my scripts/a.rs", text);
        expect(&mut run(), 1, &["my scripts/a.rs", words]);
    }
    expect(&mut user.command(&["run", "none.rs"]), 1, &["could not read none.rs"]);
    user.script("my scripts/a.rs", "");
    expect(run().env("CARGO", "no-such-cargo"), 1, &["scripts need Rust"]);
}

#[test]
fn a_script_reaches_what_lies_beside_it_and_leaves_nothing_there() {
    let user = User::new();
    let main = r#"print!("{} {} {}", near::N, part::N, include_str!("data/text")) } mod part; fn _end() {"#;
    let text = fs::read_to_string(user.script("work/a.rs", main)).unwrap();
    user.write("work/a.rs", text.replace("[dependencies]", "[dependencies]\nnear.path = '../near'"));
    user.write("near/Cargo.toml", "package = { name = 'near', edition = '2024' }");
    user.write("near/src/lib.rs", "pub const N: u8 = 1;");
    user.write("work/part.rs", "pub const N: u8 = 2;");
    for text in ["three", "four"] {
        user.write("work/data/text", text);
        assert_eq!(expect(&mut user.command(&["run", "work/a.rs"]), 0, &[]), format!("1 2 {text}"));
    }
    expect(&mut user.command(&["cache", "clear"]), 0, &[]);
    assert_eq!(fs::read_dir(user.path("work")).unwrap().count(), 3);
    assert_eq!(fs::read_to_string(user.path("work/data/text")).unwrap(), "four");
}

#[test]
fn release_chooses_the_profile() {
    let user = User::new();
    user.script("a.rs", "print!(\"{}\", cfg!(debug_assertions))");
    assert_eq!(expect(&mut user.command(&["run", "a.rs"]), 0, &[]), "true");
    assert_eq!(expect(&mut user.command(&["run", "--release", "a.rs"]), 0, &[]), "false");
}
