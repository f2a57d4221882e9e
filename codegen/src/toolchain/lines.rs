//! Adds `#line` directives, so that a profiler such as Nsight Compute shows a kernel's Rust source.
//!
//! The `.cu` file that users read has no `#line` directives. They are made from the [`SourceMap`], and only the copy
//! that the compiler reads has them.

use std::collections::BTreeMap;
use std::path::Path;

use crate::{RustLine, SourceMap};

/// Escapes a path for a `#line` directive. ptxas cannot read a quote there, even an escaped one.
fn escaped(path: &Path) -> String {
    path.to_string_lossy().replace(|c: char| c == '"' || c.is_control(), "?").replace('\\', "\\\\")
}

/// Returns, for each Rust file in `map`, the path that its `#line` directives should have.
///
/// rustc names files from their workspace's root, which a CUDA compiler would take for its own folder. So a
/// file that is found from `here`, or from a folder above, gets its whole path.
pub(super) fn cited_files(map: &SourceMap, here: &Path) -> BTreeMap<&'static str, String> {
    let mut files = BTreeMap::new();
    for file in map.files() {
        files.entry(file).or_insert_with(|| {
            let whole = here.ancestors().map(|root| root.join(file)).find(|path| path.is_file());
            escaped(whole.as_deref().unwrap_or(Path::new(file)))
        });
    }
    files
}

/// Returns `source` with a directive before each line that came from Rust. All other lines are attributed to `path`,
/// which is the `.cu` file.
pub(super) fn with_directives(
    source: &str,
    map: &SourceMap,
    path: &Path,
    files: &BTreeMap<&str, String>,
) -> String {
    let own = escaped(path);
    let mut text = format!("#line 1 \"{own}\"\n");
    let (mut in_rust, mut continued) = (false, false);
    for (index, code) in source.split_inclusive('\n').enumerate() {
        // A directive cannot stand inside a line that a backslash continues.
        if !continued && !map.is_citation(index) {
            let origin = map.origin(index);
            match origin {
                Some(RustLine { file, line }) => text += &format!("#line {line} \"{}\"\n", files[file]),
                None if in_rust => text += &format!("#line {} \"{own}\"\n", index + 1),
                None => {}
            }
            in_rust = origin.is_some();
        }
        text += code;
        continued = code.trim_ascii_end().ends_with('\\');
    }
    text
}
