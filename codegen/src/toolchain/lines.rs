//! File names in line information, which profilers and debuggers must be able to open.

use std::path::Path;

/// A path as line information can hold it: ptxas cannot read a quote there, even an escaped one.
pub(super) fn name(path: &Path) -> String {
    path.to_string_lossy().replace(|c: char| c == '"' || c.is_control(), "?")
}

/// The same, for the inside of a C string.
pub(super) fn escaped(path: &Path) -> String {
    name(path).replace('\\', "\\\\")
}

/// `source`, with the whole path in each `#line` that names a file relative to `here` or a folder above it.
///
/// rustc names files from their workspace's root, and a CUDA compiler would take them to be in its own
/// folder.
pub(super) fn anchor(source: &str, here: &Path) -> String {
    let mut pieces = source.split("#line ");
    let mut anchored = pieces.next().unwrap_or_default().to_owned();
    let mut roots: Vec<(&str, String)> = Vec::new();
    for piece in pieces {
        let starts_line = anchored.trim_end_matches(' ').bytes().next_back().is_none_or(|byte| byte == b'\n');
        anchored += "#line ";
        let quoted = piece.lines().next().and_then(|line| line.split_once('"')).filter(|_| starts_line);
        let Some((number, file)) = quoted else {
            anchored += piece;
            continue;
        };
        let file = file.trim_end().trim_end_matches('"');
        let known = roots.iter().position(|(known, _)| *known == file).unwrap_or_else(|| {
            let holds = |root: &&Path| Path::new(file).is_relative() && root.join(file).is_file();
            roots.push((
                file,
                here.ancestors().find(holds).map(|root| escaped(&root.join(""))).unwrap_or_default(),
            ));
            roots.len() - 1
        });
        let (before, after) = piece.split_at(number.len() + 1);
        anchored.extend([before, &roots[known].1, after]);
    }
    anchored
}
