//! The steps that test the algorithms and the random number generator.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::workspace::{Step, Way, Workspace, run};

pub const TEST: &[Step] = &[Step {
    name: "hidden",
    about: "that the algorithms use nothing that users cannot",
    run: only_public_items,
}];

pub const FULL: &[Step] = &[
    Step {
        name: "algorithms",
        about: "every algorithm on elements of 1 to 16 bytes under several schedules, and the suite's on PTX",
        run: |workspace| {
            run(workspace.cargo_test(Way::IR)?.args(["--test", "catalogue"]))?;
            run(workspace.cargo_test(Way::PTX)?.args(["--test", "suite", "--", "algorithms::", "work::"]))
        },
    },
    Step { name: "curand", about: "Philox against cuRAND's device header", run: curand },
];

/// Installs cuRAND's headers under `target` if they are missing, and runs `tests/curand.rs`.
fn curand(workspace: &Workspace) -> Result<()> {
    let folder = workspace.target.join("curand");
    if !folder.exists() {
        let install =
            ["-m", "pip", "install", "--quiet", "--no-deps", "nvidia-curand==10.4.0.35", "--target"];
        run(workspace.command("python3").args(install).arg(&folder))?;
    }
    run(workspace
        .cargo_test(Way::PTX)?
        .env("CPATH", folder.join("nvidia/cu13/include"))
        .args(["--test", "curand"]))
}

/// Returns the path and the text of every file under `folder`, recursively.
fn sources(folder: &Path) -> Result<Vec<(String, String)>> {
    let mut all = Vec::new();
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => all.extend(sources(&path)?),
            path => all.push((path.display().to_string(), fs::read_to_string(path)?)),
        }
    }
    Ok(all)
}

/// Returns substrings whose presence shows that code uses a non-public item: a call of each `#[doc(hidden)]`
/// function in the sources `library`, and the prefixes through which other hidden items are reached.
fn marks_of_hidden_items<'a>(library: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
    let items = library.flat_map(|text| text.split("#[doc(hidden)]").skip(1));
    let names =
        items.filter_map(|item| item.split(['{', ';']).next()?.split_once("fn ")?.1.split(['(', '<']).next());
    // Skip the names that public functions of other types also have.
    let calls =
        names.filter(|name| !["new", "compute", "write"].contains(name)).map(|name| format!(".{name}("));
    calls.chain(["__", "Exp::new(", "doc(hidden)", "pitchstone_", "crate::"].map(String::from)).collect()
}

/// Fails if `src/algorithms` uses anything that a user's crate could not.
fn only_public_items(workspace: &Workspace) -> Result<()> {
    let library =
        [sources(&workspace.root.join("dsl/src"))?, sources(&workspace.root.join("runtime/src"))?].concat();
    let marks = marks_of_hidden_items(library.iter().map(|(_, text)| text.as_str()));
    for (path, text) in sources(&workspace.root.join("src/algorithms"))? {
        for (line, code) in (1..).zip(text.lines()).filter(|(_, code)| !code.trim_start().starts_with("//")) {
            let used = marks.iter().find(|&mark| code.contains(mark));
            ensure!(
                used.is_none(),
                "{path}:{line} has `{}`, which is not public",
                used.map_or("", String::as_str)
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_hidden_method_is_found_and_a_public_one_is_not() {
        let library = "#[doc(hidden)]\n#[inline]\npub fn word(self) {}\npub fn len(self) {}\n#[doc(hidden)] const X: u8;\nfn at() {}";
        let marks = super::marks_of_hidden_items([library].into_iter());
        assert_eq!(marks.iter().filter(|mark| mark.starts_with('.')).collect::<Vec<_>>(), [".word("]);
    }
}
