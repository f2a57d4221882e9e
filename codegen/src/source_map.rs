//! The map from lines of generated CUDA C back to lines of Rust.

/// A line of a Rust source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RustLine {
    /// The file's path, as rustc reported it.
    pub file: &'static str,
    /// The line's number, counted from 1.
    pub line: u32,
}

/// Maps the lines of some CUDA C, counted from 0, to lines of Rust. The default maps none.
///
/// For people who read the C, the printer also writes a *citation*, such as `// src/main.rs:12`, wherever the
/// line of Rust changes. Tools use this map, and never read the comments.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceMap {
    /// The line of C at which each citation stands, in ascending order. A citation covers the lines up to the
    /// next one.
    citations: Vec<(usize, RustLine)>,
    /// The first line that the last citation does not cover.
    end: usize,
}

impl SourceMap {
    /// Builds the map for the text `head` followed by `body`. `citations` gives the byte offset in `body` of
    /// each citation's line, in ascending order.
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

    /// Returns the line of Rust that a line of C came from, or `None` for helpers and declarations.
    pub fn origin(&self, line: usize) -> Option<RustLine> {
        let before = self.citations.partition_point(|&(cited_at, _)| cited_at <= line);
        self.citations[..before].last().filter(|_| line < self.end).map(|&(_, cited)| cited)
    }

    /// Returns whether a line of C is a citation, and so holds no code.
    pub fn is_citation(&self, line: usize) -> bool {
        self.citations.binary_search_by_key(&line, |&(cited_at, _)| cited_at).is_ok()
    }

    /// Returns the file of each citation, with repeats.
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
