//! Keeps `docs/walkthrough.md` and the table of passes in `docs/compiler.md` true to the compiler.

use pitchstone::prelude::*;
use pitchstone_codegen::{Options, Program, lower, pass_names};
use pitchstone_dsl::KernelFn;

const WALKTHROUGH: &str = include_str!("../../docs/walkthrough.md");
const REFERENCE: &str = include_str!("../../docs/compiler.md");

#[kernel]
fn look_up(table: Pull<f32>, keys: Pull<u32>) -> Push<f32> {
    keys.split_up(256).per_block(|row| {
        let found = row.map(|key| table[key as usize]).compute();
        found.rev()
    })
}

fn lowered() -> Program {
    let options = Options { dump: pass_names().collect(), ..Options::default() };
    lower(look_up.record(64).unwrap(), &options).unwrap()
}

/// Splits text into its dumps: each is a header such as `prove, for all launches`, and the IR that follows
/// it.
fn dumps(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("// after ").skip(1).map(|dump| dump.split_once('\n').unwrap())
}

/// Returns the contents of the walkthrough's code blocks in this language.
fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = WALKTHROUGH.split("```").skip(1).step_by(2);
    let found: Vec<_> = fenced.filter_map(|block| block.strip_prefix(language)).collect();
    assert!(!found.is_empty(), "the walkthrough has no block of {language}");
    found
}

/// Asserts that the lines of `excerpt`, other than `..`, are lines of `whole` in the same order.
fn assert_quotes(excerpt: &str, whole: &str) {
    let mut rest = whole.lines().map(str::trim);
    for line in excerpt.lines().map(str::trim).filter(|line| !["", ".."].contains(line)) {
        assert!(
            rest.any(|other| other == line),
            "docs/walkthrough.md quotes `{line}`, but the text is:\n{whole}"
        );
    }
}

#[test]
fn the_page_shows_the_kernel_that_is_tested() {
    let this_file = include_str!("walkthrough.rs").lines().skip_while(|line| *line != "#[kernel]");
    let kernel: Vec<&str> = this_file.take_while(|line| !line.is_empty()).collect();
    let page: Vec<&str> = blocks("rust")[0].lines().collect();
    assert!(page.windows(kernel.len()).any(|lines| lines == kernel));
}

#[test]
fn both_pages_name_every_pass() {
    let rows = REFERENCE.split("## The passes").nth(1).unwrap().lines();
    let table: Vec<&str> = rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    assert_eq!(table, pass_names().collect::<Vec<_>>(), "the table in docs/compiler.md");
    for pass in pass_names() {
        assert!(WALKTHROUGH.contains(&format!("`{pass}`")), "docs/walkthrough.md does not name `{pass}`");
    }
}

#[test]
fn the_quoted_ir_and_cuda_c_are_real() {
    let program = lowered();
    for block in blocks("text") {
        let (header, excerpt) = dumps(block).next().expect("a block of IR starts with its dump's header");
        let dump = dumps(&program.dumps).find(|dump| dump.0 == header.trim());
        assert_quotes(excerpt, dump.unwrap_or_else(|| panic!("there is no dump after {header}")).1);
    }
    blocks("cuda").into_iter().for_each(|excerpt| assert_quotes(excerpt, &program.source));
}

/// The page says of every pass without a dump that it leaves the kernel unchanged.
#[test]
fn exactly_the_passes_that_change_the_fast_version_have_a_dump() {
    let (program, mut previous) = (lowered(), Vec::new());
    for (header, ir) in dumps(&program.dumps).take(pass_names().count()) {
        let statements: Vec<&str> = ir.lines().filter(|line| !line.starts_with("//")).collect();
        let is_quoted = WALKTHROUGH.contains(&format!("// after {header}"));
        assert_eq!(is_quoted, statements != previous, "after {header}:\n{ir}");
        previous = statements;
    }
}

#[test]
fn the_plan_computes_what_the_page_says() {
    let plan = lowered().plan;
    // One word for each parameter of the CUDA function. The plan reads the two lengths.
    let words = |keys| [0, 2, 0, keys, 0, 0, 0, 0, 0];
    let mut params = words(1024);
    let shape = plan.run(&mut params).unwrap();
    assert_eq!((shape.blocks, &shape.lens[..], &params[5..8]), (4, &[1024][..], &[4, 4, 1][..]));
    assert!(plan.run(&mut words(1000)).is_err());
}
