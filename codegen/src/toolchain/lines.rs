//! Line information that names Rust's lines, in files that a profiler can open.
//!
//! Generated CUDA C cites them in comments, `// src/main.rs:12`, each of which governs the lines up to the
//! next or to the end of the function. Only the copy that the compiler reads has the `#line` directives that
//! these stand for.

use std::collections::BTreeMap;
use std::path::Path;

/// A path for the inside of a directive. ptxas cannot read a quote there, even an escaped one.
fn escaped(path: &Path) -> String {
    path.to_string_lossy().replace(|c: char| c == '"' || c.is_control(), "?").replace('\\', "\\\\")
}

fn citation(line: &str) -> Option<(&str, u32)> {
    let (file, number) = line.trim_ascii().strip_prefix("// ")?.rsplit_once(':')?;
    // A kernel in a documentation test may lie in a Markdown file.
    (file.ends_with(".rs") || file.ends_with(".md"))
        .then_some((file, number.parse().ok().filter(|&n| n > 0)?))
}

/// Each file that `source` cites, as a `#line` is to name it.
///
/// rustc names files from their workspace's root, which a CUDA compiler would take for its own folder. So a
/// file that is found from `here`, or from a folder above, gets its whole path.
pub(super) fn cited_files<'a>(source: &'a str, here: &Path) -> BTreeMap<&'a str, String> {
    let mut files = BTreeMap::new();
    for (file, _) in source.lines().filter_map(citation) {
        files.entry(file).or_insert_with(|| {
            let whole = here.ancestors().map(|root| root.join(file)).find(|path| path.is_file());
            escaped(whole.as_deref().unwrap_or(Path::new(file)))
        });
    }
    files
}

/// `source`, with a directive before each line that a citation governs. Its other lines are those of `path`.
pub(super) fn with_directives(source: &str, path: &Path, files: &BTreeMap<&str, String>) -> String {
    let own = escaped(path);
    let mut text = format!("#line 1 \"{own}\"\n");
    let (mut cited, mut continued) = (None, false);
    for (index, line) in source.split_inclusive('\n').enumerate() {
        if let Some(next) = citation(line) {
            cited = Some(next);
        } else if let Some((file, number)) = cited.filter(|_| !continued) {
            text += &format!("#line {number} \"{}\"\n", files[file]);
        }
        text += line;
        continued = line.trim_ascii_end().ends_with('\\');
        if line == "}\n" && cited.take().is_some() {
            text += &format!("#line {} \"{own}\"\n", index + 2);
        }
    }
    text
}
