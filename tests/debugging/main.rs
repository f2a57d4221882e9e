//! Tests of the debugging tools through the public API: the sanitizer, `pitchstone::testing` and the HTML
//! report.

mod barriers;
mod check;
mod growth;
mod inputs;
mod items;
mod report;
mod sanitizer;

use pitchstone::prelude::*;
use pitchstone_codegen::toolchain::nvcc_for_test;

/// Returns a builder for a simulator that runs the IR, with no CUDA compiler.
fn on_ir() -> CudaBuilder {
    Cuda::builder().simulator().setting("PITCHSTONE_COMPILER", "none")
}

/// Returns builders for a simulator that runs the IR and, if nvcc is available, for one that runs nvcc's PTX.
fn ways() -> Vec<CudaBuilder> {
    let on_ptx = nvcc_for_test().map(|_| on_ir().setting("PITCHSTONE_COMPILER", "nvcc"));
    [on_ir()].into_iter().chain(on_ptx).collect()
}

/// Returns the number and the trimmed text of the only line of `source` that ends in `// marker`.
fn marked(source: &'static str, marker: &str) -> (usize, &'static str) {
    let mut lines = (1..).zip(source.lines()).filter(|(_, line)| line.ends_with(&format!("// {marker}")));
    let (number, line) = lines.next().unwrap_or_else(|| panic!("no line is marked {marker:?}"));
    assert!(lines.next().is_none(), "several lines are marked {marker:?}");
    (number, line.trim())
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
