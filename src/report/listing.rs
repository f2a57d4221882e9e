//! The three listings of a kernel (Rust, CUDA C and PTX), with each row linked to the Rust line that it came
//! from.

use std::collections::BTreeSet;

use pitchstone_codegen::{Linkage, RustLine, cuda_source};
use pitchstone_simulator::SourceLine;

use super::kernel::KernelReport;

/// The number of Rust lines shown before and after each line that generated code.
const CONTEXT: u32 = 4;

/// One row of a listing.
pub enum Row {
    /// The name of a file, before its lines.
    File(String),
    /// A marker for lines that are left out.
    Gap,
    Line {
        number: u32,
        text: String,
        /// The Rust line that this row is linked to.
        origin: Option<SourceLine>,
    },
}

/// Lists the source lines that generated code, with their context, file by file.
pub fn rust(report: &KernelReport) -> Vec<Row> {
    let (mut rows, lines) = (Vec::new(), report.lines.keys().collect::<Vec<_>>());
    for used in lines.chunk_by(|a, b| a.file == b.file) {
        let (file, text) = (&used[0].file, used[0].read_file());
        let note = if text.is_some() { "" } else { " (not found from the current folder)" };
        rows.push(Row::File(format!("{file}{note}")));
        let text: Vec<&str> = text.iter().flat_map(|text| text.lines()).collect();
        let around = |at: &&SourceLine| {
            let (line, last) = (at.line, text.len() as u32);
            (line.saturating_sub(CONTEXT).max(1)..=last.min(line + CONTEXT)).chain([line])
        };
        let mut last = None;
        for number in used.iter().flat_map(around).collect::<BTreeSet<u32>>() {
            rows.extend(last.replace(number).filter(|last| last + 1 < number).map(|_| Row::Gap));
            let origin = Some(SourceLine { file: file.clone(), line: number });
            rows.push(Row::Line {
                number,
                text: text.get(number as usize - 1).copied().unwrap_or_default().to_owned(),
                origin: origin.filter(|line| report.lines.contains_key(line)),
            });
        }
    }
    rows
}

/// Lists the generated CUDA C. Returns `None` for a foreign kernel.
pub fn cuda(report: &KernelReport) -> Option<Vec<Row>> {
    let (source, map) = cuda_source(report.module.kernel.as_ref()?, Linkage::C);
    let row = |(index, text): (usize, &str)| {
        let origin = map.origin(index).map(|RustLine { file, line }| SourceLine { file: file.into(), line });
        Row::Line { number: index as u32 + 1, text: text.to_owned(), origin }
    };
    Some(source.lines().enumerate().map(row).collect())
}

/// Lists the PTX without its comments and debug information, or returns `None` if there is no PTX. Rows keep
/// their original line numbers, which the sanitizer's reports use.
pub fn ptx(report: &KernelReport) -> Option<Vec<Row>> {
    let (ptx, sources) = (report.module.ptx.as_ref()?, report.module.function.ptx_sources());
    let starts = |text: &str, word: &str| text.split_whitespace().next() == Some(word);
    let code = (1..).zip(ptx.lines()).take_while(|(_, text)| !starts(text, ".section"));
    let is_noise =
        |text: &str| text.trim().is_empty() || [".loc", ".file", "//"].iter().any(|it| starts(text, it));
    let row = |(number, text): (u32, &str)| {
        let origin = sources.get(&number).and_then(|line| report.to_rust_line(line));
        Row::Line { number, text: text.replace(" \t", " ").replace('\t', "  "), origin }
    };
    Some(code.filter(|(_, text)| !is_noise(text)).map(row).collect())
}
