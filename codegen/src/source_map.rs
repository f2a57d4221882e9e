//! Which line of Rust each line of generated CUDA C came from.

/// A line of a Rust file, whose path is as rustc gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RustLine {
    /// The file's path.
    pub file: &'static str,
    /// Counted from 1.
    pub line: u32,
}

/// Maps the lines of some CUDA C, counted from 0, to lines of Rust. The default maps none.
///
/// For people who read the C, the printer also writes a *citation*, such as `// src/main.rs:12`, wherever the
/// line of Rust changes. Tools use this map, and never read the comments.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceMap {
    /// The line of each citation, ascending. A citation covers the lines up to the next one.
    citations: Vec<(usize, RustLine)>,
    /// The first line that the last citation does not cover.
    end: usize,
}

impl SourceMap {
    /// The map of a text in which `body` follows `head`. Each citation comes with the byte of `body` at which its
    /// comment's line starts, in ascending order.
    pub(crate) fn new(head: &str, body: &str, citations: &[(usize, RustLine)]) -> SourceMap {
        let (mut byte, mut line) = (0, head.matches('\n').count());
        let mut line_at = |next: usize| {
            line += body[byte..next].matches('\n').count();
            byte = next;
            line
        };
        let citations = citations.iter().map(|&(start, cited)| (line_at(start), cited)).collect();
        SourceMap { citations, end: line_at(body.len()) }
    }

    /// The line of Rust that a line came from. Helpers and declarations have none.
    pub fn origin(&self, line: usize) -> Option<RustLine> {
        let before = self.citations.partition_point(|&(cited_at, _)| cited_at <= line);
        self.citations[..before].last().filter(|_| line < self.end).map(|&(_, cited)| cited)
    }

    /// Whether a line is only a comment that cites Rust.
    pub fn is_citation(&self, line: usize) -> bool {
        self.citations.binary_search_by_key(&line, |&(cited_at, _)| cited_at).is_ok()
    }

    /// The file of each citation, repeats included.
    pub fn files(&self) -> impl Iterator<Item = &'static str> {
        self.citations.iter().map(|(_, cited)| cited.file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_citation_covers_the_lines_up_to_the_next_or_the_end_of_the_body() {
        let [first, second] = [7, 3].map(|line| RustLine { file: "a.rs", line });
        let map =
            SourceMap::new("f()\n{\n", "int x;\n// 7\nx = 1;\n// 3\nx = 2;\n", &[(7, first), (19, second)]);
        let origins: Vec<_> = (0..8).map(|line| map.origin(line)).collect();
        assert_eq!(origins, [None, None, None, Some(first), Some(first), Some(second), Some(second), None]);
        assert_eq!((0..8).filter(|&line| map.is_citation(line)).collect::<Vec<_>>(), [3, 5]);
    }
}
