//! Holds the code to what earlier releases promised.
//!
//! Each release has a folder in `tests/released`, named by its commit, which `cargo xtask release` writes once:
//!
//! | File | Holds | The check |
//! |---|---|---|
//! | `api.txt` | the signatures that the release added | each is still in the API, or `generalised.txt` names its successor |
//! | `programs.txt` | a hash of the code of each example and program that it added | each is still among the programs that the tests run |
//!
//! No command rewrites such a folder, and the check fails if git shows that anyone has.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use sha2::{Digest, Sha256};

use crate::api::{self, Api, Signature};
use crate::outside::sources;
use crate::users::{fresh_folder, read, write};
use crate::workspace::{Step, Workspace, output, run};

pub const TEST: &[Step] = &[
    Step { name: "api", about: "the public API, against each release's and public-api.txt", run: check_api },
    Step {
        name: "released",
        about: "that the released examples and records are unchanged",
        run: check_records,
    },
];

const RELEASED: &str = "tests/released";
const SNAPSHOT: &str = "public-api.txt";

/// The folders whose programs `cargo xtask test` builds and runs.
const PROGRAMS: [&str; 2] = ["examples", "tests/programs"];

fn snapshot(api: &Api) -> String {
    format!("The public API of `pitchstone`, written by `cargo xtask api`.\n{}", api::print(api))
}

/// `cargo xtask api`: writes the snapshot, which shows a reviewer what a change adds to the API.
pub fn write_api() -> Result<()> {
    let workspace = Workspace::new()?;
    let api = api::of(&workspace, &workspace.root, &workspace.target)?;
    write(&workspace.root.join(SNAPSHOT), &snapshot(&api))?;
    check_promises(&workspace, &api)
}

/// Returns the contents of the file `name` of each release.
fn records(workspace: &Workspace, name: &str) -> Result<Vec<String>> {
    let entries = fs::read_dir(workspace.root.join(RELEASED))?.collect::<Result<Vec<_>, _>>()?;
    let files = entries.iter().map(|entry| entry.path().join(name));
    files.filter(|file| file.exists()).map(|file| read(&file)).collect()
}

fn released_api(workspace: &Workspace) -> Result<Api> {
    Ok(records(workspace, "api.txt")?.iter().flat_map(|text| api::parse(text)).collect())
}

fn check_api(workspace: &Workspace) -> Result<()> {
    let api = api::of(workspace, &workspace.root, &workspace.target)?;
    check_promises(workspace, &api)?;
    let (old, new) = (workspace.root.join(SNAPSHOT), workspace.target.join(SNAPSHOT));
    write(&new, &snapshot(&api))?;
    if read(&old)? != read(&new)? {
        workspace.command("git").args(["--no-pager", "diff", "--no-index"]).args([old, new]).status()?;
        bail!(
            "the public API has changed. If users need what you added, run `cargo xtask api` to update {SNAPSHOT}"
        );
    }
    Ok(())
}

fn check_promises(workspace: &Workspace, api: &Api) -> Result<()> {
    let (released, generalised) =
        (released_api(workspace)?, read(&workspace.root.join(RELEASED).join("generalised.txt"))?);
    ensure!(!released.is_empty(), "{RELEASED} has no release");
    let broken = broken_promises(&released, api, &generalised);
    ensure!(
        broken.is_empty(),
        "these released signatures have gone or changed, which breaks users' code:\n{}\n\
         Restore them. If a new signature accepts all that the old one did, see {RELEASED}/generalised.txt",
        broken.iter().map(|signature| format!("- {signature}")).collect::<Vec<_>>().join("\n")
    );
    Ok(())
}

/// Returns the released signatures that `current` lacks, except those whose successor in `generalised` it has.
///
/// In `generalised`, a line `- OLD` is followed by a line `+ NEW`. Several old signatures may share one new one.
fn broken_promises<'a>(released: &'a Api, current: &Api, generalised: &str) -> Vec<&'a Signature> {
    let mut kept: BTreeSet<String> = current.iter().map(Signature::to_string).collect();
    // Backwards, so that a successor which was itself generalised later is already known to be kept.
    let mut successor_is_kept = false;
    for line in generalised.lines().rev() {
        match line.split_at_checked(2) {
            Some(("+ ", new)) => successor_is_kept = kept.contains(new),
            Some(("- ", old)) if successor_is_kept => _ = kept.insert(old.to_owned()),
            _ => successor_is_kept = false,
        }
    }
    released.iter().filter(|signature| !kept.contains(&signature.to_string())).collect()
}

/// Returns a hash of a Rust file's tokens, which its comments and its layout do not affect.
fn code_hash(source: &str) -> Result<String> {
    let is_doc = |line: &&str| ["///", "//!"].iter().any(|start| line.trim_start().starts_with(start));
    let code: String = source.split_inclusive('\n').filter(|line| !is_doc(line)).collect();
    let tokens: proc_macro2::TokenStream = code.parse().map_err(|error| anyhow!("{error}"))?;
    let text = tokens.to_string().replace(char::is_whitespace, "");
    Ok(Sha256::digest(text)[..16].iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Returns the path of each program of the checkout at `root`, by the hash of its code.
fn programs(root: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let mut found = BTreeMap::new();
    for folder in PROGRAMS {
        for file in sources(&root.join(folder))? {
            found.insert(code_hash(&read(&file)?)?, file.strip_prefix(root)?.to_owned());
        }
    }
    Ok(found)
}

fn check_records(workspace: &Workspace) -> Result<()> {
    let current = programs(&workspace.root)?;
    for record in records(workspace, "programs.txt")? {
        for (hash, path) in record.lines().filter_map(|line| line.split_once(' ')) {
            ensure!(
                current.contains_key(hash),
                "the code of {path} was released, and must stay as a test. To change it, first copy it to tests/programs"
            );
        }
    }
    // A download of the sources has no history to compare with.
    if !workspace.root.join(".git").exists() {
        return Ok(());
    }
    let (git, folders) = (|| workspace.command("git"), format!(":(glob){RELEASED}/*/*"));
    let additions = output(git().args([
        "log",
        "--no-renames",
        "--diff-filter=A",
        "--name-only",
        "--format=@%H",
        "--",
        &folders,
    ]))?;
    for mut addition in additions.split('@').map(str::split_whitespace) {
        let Some(commit) = addition.next() else { continue };
        let changed = output(git().args(["diff", "--name-only", commit, "--"]).args(addition))?;
        ensure!(
            changed.is_empty(),
            "a release's record never changes; restore from commit {commit}:\n{changed}"
        );
    }
    Ok(())
}

/// `cargo xtask release COMMIT`: records the signatures and programs that the commit has and no earlier release had.
pub fn record(commit: &str) -> Result<()> {
    let workspace = Workspace::new()?;
    let commit = output(workspace.command("git").args(["rev-parse", "--short=7", "--verify", commit]))?;
    let folder = workspace.root.join(RELEASED).join(commit.trim());
    ensure!(!folder.join("api.txt").exists(), "{} is recorded already", commit.trim());

    let checkout = fresh_folder(&workspace, "release")?;
    run(workspace
        .command("git")
        .args(["archive", "--output"])
        .arg(checkout.join("all.tar"))
        .arg(commit.trim()))?;
    run(workspace.command("tar").current_dir(&checkout).args(["-xmf", "all.tar"]))?;
    let api = api::of(&workspace, &checkout, &checkout.join("target"))?;
    let added = api.difference(&released_api(&workspace)?).cloned().collect();
    write(
        &folder.join("api.txt"),
        &format!("The signatures that this release added.\n{}", api::print(&added)),
    )?;

    let earlier = records(&workspace, "programs.txt")?.concat();
    let mut added: Vec<_> =
        programs(&checkout)?.into_iter().filter(|(hash, _)| !earlier.contains(hash)).collect();
    added.sort_by(|(_, a), (_, b)| a.cmp(b));
    let lines = added.iter().map(|(hash, path)| format!("{hash} {}\n", path.display()));
    write(&folder.join("programs.txt"), &lines.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn broken(current: &str, generalised: &str) -> Vec<String> {
        let released = api::parse("## A\npub struct A\nimpl<T> A<T>:\n    pub fn A::f(u8)\n");
        let current = api::parse(&format!("## A\npub struct A\n{current}"));
        broken_promises(&released, &current, generalised).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_signature_that_goes_or_changes_is_a_broken_promise() {
        const OLD: &str = "A | impl<T> A<T> | pub fn A::f(u8)";
        assert_eq!(broken("impl<T> A<T>:\n    pub fn A::f(u8)\n    pub fn A::g()", ""), [""; 0]);
        assert_eq!(broken("", ""), [OLD]);
        assert_eq!(broken("impl<T> A<T>:\n    pub fn A::f(u16)", ""), [OLD]);
        assert_eq!(broken("impl<T: Copy> A<T>:\n    pub fn A::f(u8)", ""), [OLD]);
    }

    #[test]
    fn a_generalised_signature_is_excused_only_while_its_successor_exists() {
        let [old, new, newer] = ["u8", "impl Into<u8>", "impl TryInto<u8>"]
            .map(|ty| format!("A | impl<T> A<T> | pub fn A::f({ty})"));
        let (once, current) =
            (format!("- {old}\n+ {new}\n"), "impl<T> A<T>:\n    pub fn A::f(impl TryInto<u8>)");
        assert_eq!(broken(&current.replace("Try", ""), &once), [""; 0]);
        assert_eq!(broken(current, &once), [old.as_str()]);
        assert_eq!(broken(current, &format!("- {old}\n\n+ {newer}\n")), [old.as_str()]);
        assert_eq!(broken(current, &format!("{once}\n- {new}\n+ {newer}\n")), [""; 0]);
    }

    #[test]
    fn only_a_change_to_the_code_changes_a_programs_hash() {
        let hash = |source| code_hash(source).unwrap();
        let plain = hash("fn main() { f(1); }");
        assert_eq!(hash("//! A.\n/// B.\nfn main() {\n    f(1); // C.\n}\n"), plain);
        assert_ne!(hash("fn main() { f(2); }"), plain);
    }
}
