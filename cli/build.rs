//! Lists the library's sources for `src/run/library.rs` to embed. Built from a package, the command has no
//! library beside it, and the list is empty.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const PACKAGES: [&str; 6] = ["", "codegen", "dsl", "dsl-macros", "runtime", "simulator"];

fn main() -> io::Result<()> {
    let folder = |variable| env::var_os(variable).map(PathBuf::from).ok_or(io::ErrorKind::NotFound);
    let cli = folder("CARGO_MANIFEST_DIR")?;
    let root = cli.parent().unwrap_or(&cli);
    let mut files = Vec::new();
    println!("cargo::rerun-if-changed=build.rs");
    if PACKAGES.iter().all(|package| root.join(package).join("Cargo.toml").is_file()) {
        let parts = PACKAGES.iter().flat_map(|at| ["Cargo.toml", "src"].map(|part| root.join(at).join(part)));
        for part in parts.chain([root.join("Cargo.lock")]) {
            println!("cargo::rerun-if-changed={}", part.display());
            list(&part, &mut files)?;
        }
    }
    files.sort();

    let (mut hash, mut rows) = (DefaultHasher::new(), String::new());
    for file in &files {
        let name = file.strip_prefix(root).unwrap_or(file);
        (name, fs::read(file)?).hash(&mut hash);
        rows += &format!("({name:?}, include_bytes!({file:?})),\n");
    }
    let code = format!(
        "const HASH: &str = \"{:016x}\";\nstatic FILES: &[(&str, &[u8])] = &[\n{rows}];\n",
        hash.finish()
    );
    fs::write(folder("OUT_DIR")?.join("library.rs"), code)
}

fn list(path: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| list(&entry?.path(), files));
    }
    files.extend(path.is_file().then(|| path.to_owned()));
    Ok(())
}
