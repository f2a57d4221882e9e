//! Tests that the driver, and the modules that it depends on, import nothing from the layers above them.

use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

/// The lowest layer. Its modules may name only each other, and the error types that the crate's root
/// re-exports.
const LOWEST: [&str; 5] = ["driver", "error", "properties", "settings", "types"];
const FROM_ERROR: [&str; 3] = ["Error", "ErrorKind", "Result"];

/// Appends the first segment of each path that starts at the crate's root, in a module `depth` levels below
/// it. This works on tokens, not a syntax tree, so that it also sees paths in the arguments of macros.
fn collect_root_names(tokens: TokenStream, depth: usize, names: &mut Vec<String>) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let words: Vec<String> = tokens.iter().map(TokenTree::to_string).collect();
    let roots = [vec!["crate", ":", ":"], ["super", ":", ":"].repeat(depth)];
    for (at, token) in tokens.iter().enumerate() {
        let follows_root = roots.iter().any(|root| at >= root.len() && words[at - root.len()..at] == **root);
        match token {
            TokenTree::Group(paths) if follows_root => {
                let inner: Vec<String> = paths.stream().into_iter().map(|token| token.to_string()).collect();
                names.extend(inner.split(|word| word == ",").filter_map(|path| path.first().cloned()));
            }
            TokenTree::Group(group) => collect_root_names(group.stream(), depth, names),
            _ if follows_root => names.push(token.to_string()),
            _ => {}
        }
    }
}

/// Returns the names outside the lowest layer that `source` takes from the crate's root.
fn upward_imports(source: &str, depth: usize) -> Vec<String> {
    // A file's unit tests come last, and may use anything.
    let code = source.split("\n#[cfg(test)]").next().unwrap();
    let mut names = Vec::new();
    collect_root_names(code.parse().unwrap(), depth, &mut names);
    names.retain(|name| !LOWEST.contains(&name.as_str()) && !FROM_ERROR.contains(&name.as_str()));
    names
}

/// Checks the module at `path`, which has no extension, and all its submodules. Returns the number of files
/// checked.
fn check_module(path: &Path, depth: usize) -> usize {
    let own =
        [path.with_extension("rs"), path.join("mod.rs")].into_iter().find(|file| file.is_file()).unwrap();
    let upward = upward_imports(&fs::read_to_string(&own).unwrap(), depth);
    assert!(
        upward.is_empty(),
        "{} imports {upward:?}; name it by its module, or move it down",
        own.display()
    );
    let inner =
        fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path().with_extension(""));
    1 + inner.filter(|path| !path.ends_with("mod")).map(|path| check_module(&path, depth + 1)).sum::<usize>()
}

#[test]
fn the_driver_imports_nothing_above_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files: usize = LOWEST.iter().map(|module| check_module(&source.join(module), 1)).sum();
    assert!(files > LOWEST.len(), "the modules inside the driver were not found");
}

#[test]
fn an_upward_import_is_found_however_it_is_spelt() {
    let source = "use crate::{\n    Cuda, Result,\n    driver::{Code, Handle},\n    memory::Pool,\n};\n\
                  /// [`Stream`](crate::Stream)\nuse super::Launch;\nuse super::super::device::Device;\n\
                  const N: usize = crate::kernel::INLINE_WORDS;\nuse crate::*;";
    assert_eq!(upward_imports(source, 2), ["Cuda", "memory", "device", "kernel", "*"]);
}
