//! Include folders and macros for users' own CUDA C, and the search for the headers that it may include.
//!
//! A change to a header must cause a recompile, so the headers are part of the cache's key. A cache hit must start no
//! process, so we cannot ask the preprocessor for them. Instead this module follows every `#include`, whatever `#if` it
//! stands under. That may find too many headers, which costs at most a needless recompile.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// What the preprocessor is given beside the source.
#[derive(Clone, Debug, Default)]
pub struct Preprocessing {
    /// The include folders, as absolute paths, in the order in which they are searched.
    pub folders: Vec<PathBuf>,
    /// Each macro's name, and its value, which is one line.
    pub definitions: Vec<(String, String)>,
}

impl Preprocessing {
    /// Returns the definitions as `#define` lines, which may hold any character, unlike nvcc's options.
    pub(super) fn prologue(&self) -> String {
        self.definitions.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect()
    }

    /// Returns `-D` options for the definitions that nvcc can pass on unchanged. Unlike the prologue, options also
    /// reach the headers that nvcc includes before the source.
    pub(super) fn options(&self) -> impl Iterator<Item = String> {
        let plain = self.definitions.iter().filter(|(name, value)| is_plain(name) && is_plain(value));
        plain.map(|(name, value)| format!("-D{name}={value}"))
    }
}

/// Returns whether nvcc passes `text` on unchanged. nvcc splits options at commas, and hands them to a shell.
pub(super) fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "_-+./".contains(c))
}

/// Returns the header that each `#include` or `__has_include` names. `None` stands for one whose name a macro gives.
fn includes(text: &str) -> impl Iterator<Item = Option<&str>> {
    text.match_indices("include").filter_map(|(at, word)| {
        let before = text[..at].trim_end_matches([' ', '\t']);
        if !before.ends_with('#') && !before.ends_with("__has_") {
            return None;
        }
        let rest = text[at + word.len()..].trim_start_matches("_next").trim_start_matches([' ', '\t', '(']);
        match rest.strip_prefix(['"', '<']) {
            Some(name) => Some(name.split(['"', '>', '\n']).next()),
            None => before.strip_suffix('#')?.rsplit('\n').next()?.trim().is_empty().then_some(None),
        }
    })
}

/// Returns the contents of every file that `source` may include from `folders`, or by a whole path.
pub(super) fn reachable(source: &str, folders: &[PathBuf]) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut found, mut listed) = (BTreeMap::new(), BTreeSet::new());
    let mut follow = |text: &str, beside: Option<&Path>, waiting: &mut Vec<PathBuf>| {
        for name in includes(text) {
            let places = beside.into_iter().chain(folders.iter().map(PathBuf::as_path));
            match name.map(Path::new) {
                Some(name) if name.is_absolute() => waiting.push(name.to_owned()),
                Some(name) => waiting.extend(places.map(|folder| folder.join(name))),
                None => places.for_each(|folder| list_all(folder, &mut listed, waiting)),
            }
        }
    };
    let (mut waiting, mut seen) = (Vec::new(), BTreeSet::new());
    follow(source, None, &mut waiting);
    while let Some(path) = waiting.pop() {
        // A header's own includes start from the folder in which it was found, even if it is a link.
        let Some((folder, name)) = path.parent().and_then(|it| it.canonicalize().ok()).zip(path.file_name())
        else {
            continue;
        };
        let path = folder.join(name);
        if seen.insert(path.clone()) && path.is_file() {
            let contents = fs::read(&path).unwrap_or_default();
            follow(&String::from_utf8_lossy(&contents), Some(&folder), &mut waiting);
            found.insert(path, contents);
        }
    }
    found
}

/// Adds every file below `folder` that may be a header, unless the folder has been `listed`.
fn list_all(folder: &Path, listed: &mut BTreeSet<PathBuf>, files: &mut Vec<PathBuf>) {
    /// A larger file is data, and hashing it at each load would be slow.
    const MOST_BYTES: u64 = 4 << 20;
    if !folder.canonicalize().is_ok_and(|real| listed.insert(real)) {
        return;
    }
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        match path.metadata() {
            // Version control and cargo's builds would change the key at every step.
            Ok(it) if it.is_dir() && (path.ends_with(".git") || path.join("CACHEDIR.TAG").exists()) => {}
            Ok(it) if it.is_dir() => list_all(&path, listed, files),
            Ok(it) if it.len() <= MOST_BYTES => files.push(path),
            _ => {}
        }
    }
}

/// Returns the folders that `-I` names in some of nvcc's options.
pub(super) fn folders_in(options: &str) -> Vec<PathBuf> {
    let mut words = options.split_whitespace();
    let mut folders = Vec::new();
    while let Some(word) = words.next() {
        let rest = ["-I", "--include-path", "-isystem"].iter().find_map(|flag| word.strip_prefix(flag));
        let list = rest.and_then(|rest| if rest.is_empty() { words.next() } else { Some(rest) });
        folders.extend(
            list.into_iter().flat_map(|list| list.trim_start_matches('=').split(',')).map(Into::into),
        );
    }
    folders
}
