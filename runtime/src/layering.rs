//! Tests that the driver, and the modules that it rests on, import nothing from the layers above them.

use std::fs;
use std::path::Path;

/// The lowest layer. Its modules may name only each other, and the error types that the crate's root re-exports.
const LOWEST: [&str; 5] = ["driver", "error", "properties", "settings", "types"];
const FROM_ERROR: [&str; 3] = ["Error", "ErrorKind", "Result"];

/// The first name of a path, or of each path in a `{..}` group.
fn first_names(path: &str) -> Vec<&str> {
    fn name(path: &str) -> &str {
        path.trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_' && c != '*')
            .next()
            .unwrap_or_default()
    }
    let Some(group) = path.strip_prefix('{') else { return vec![name(path)] };
    let (mut names, mut depth) = (vec![name(group)], 0);
    for (at, c) in group.char_indices() {
        match c {
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            ',' if depth == 0 => names.push(name(&group[at + 1..])),
            _ => {}
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// What a module that lies `depth` below the crate's root takes from that root, outside the lowest layer.
fn upward_imports(source: &str, depth: usize) -> Vec<String> {
    // Doc comments may link to anything, and a file's unit tests come last.
    let code = source.lines().take_while(|line| *line != "#[cfg(test)]");
    let code: String = code.filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.replace(&"super::".repeat(depth), "crate::");
    let names = code.split("crate::").skip(1).flat_map(first_names);
    names.filter(|name| !LOWEST.contains(name) && !FROM_ERROR.contains(name)).map(String::from).collect()
}

/// Checks the module at `path`, which has no extension, and all inside it. Gives the number of files.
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
