//! Checks the manual as text: its links, the paths that it names, and that its Rust blocks all run as doctests.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The folders at the top of the repository. Inline code that starts with one of these and a slash is taken for a path.
const FOLDERS: [&str; 12] = [
    "benches",
    "cli",
    "codegen",
    "docs",
    "dsl",
    "dsl-macros",
    "examples",
    "runtime",
    "simulator",
    "tests",
    "xtask",
    ".ci",
];

#[derive(Default)]
struct Page {
    /// Relative to the repository's root.
    path: PathBuf,
    /// The fragment that links to each heading.
    anchors: BTreeSet<String>,
    links: Vec<String>,
    inline_code: Vec<String>,
    /// The text after the opening fence of each block of code, such as `rust,compile_fail`.
    fences: Vec<String>,
}

impl Page {
    fn read(path: PathBuf) -> Page {
        let text = fs::read_to_string(Path::new(ROOT).join(&path)).unwrap();
        let (mut page, mut heading) = (Page { path, ..Page::default() }, None);
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
                Event::End(TagEnd::Heading(_)) => page.anchors.extend(heading.take().map(anchor)),
                Event::Text(text) | Event::Code(text) if let Some(heading) = &mut heading => {
                    *heading += &text
                }
                Event::Code(code) => page.inline_code.push(code.into_string()),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string())
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    page.fences.push(info.into_string())
                }
                // A script has front matter, which rustdoc cannot take. `cargo xtask full script` runs it.
                Event::Text(code) if code.starts_with("#!/usr/bin/env -S pitchstone run") => {
                    drop(page.fences.pop())
                }
                _ => {}
            }
        }
        page
    }
}

/// Returns the fragment that GitHub gives a heading.
fn anchor(heading: String) -> String {
    heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
}

fn pages() -> Vec<Page> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap();
    let docs = docs.map(|entry| Path::new("docs").join(entry.unwrap().file_name()));
    let others = ["README.md", "CONTRIBUTING.md", "examples/crates/gpt2/README.md"].map(PathBuf::from);
    docs.filter(|path| path.extension().is_some_and(|it| it == "md")).chain(others).map(Page::read).collect()
}

/// Fails with every complaint that `complaints` has about any page.
fn assert_none(complaints: impl Fn(&Page) -> Vec<String>) {
    let cite = |page: &Page| {
        Vec::from_iter(complaints(page).iter().map(|it| format!("{}: {it}", page.path.display())))
    };
    let all: Vec<String> = pages().iter().flat_map(cite).collect();
    assert!(all.is_empty(), "\n{}", all.join("\n"));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    assert_none(|page| {
        let is_broken = |link: &&String| {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            !Path::new(ROOT).join(&target).exists()
                || !fragment.is_empty() && !Page::read(target).anchors.contains(fragment)
        };
        page.links.iter().filter(|link| !link.contains("://")).filter(is_broken).cloned().collect()
    });
}

#[test]
fn every_path_of_the_repository_that_a_page_names_exists() {
    let is_path = |code: &&String| {
        code.split_once('/').is_some_and(|(folder, _)| FOLDERS.contains(&folder))
            && !code.contains([' ', '*', '{'])
    };
    assert_none(|page| {
        let is_missing = |path: &&String| !Path::new(ROOT).join(path).exists();
        page.inline_code.iter().filter(is_path).filter(is_missing).cloned().collect()
    });
}

#[test]
fn every_rust_block_is_a_doctest_that_runs() {
    let library = include_str!("../src/lib.rs");
    assert_none(|page| {
        let is_listed = library.contains(&format!("include_str!(\"../{}\")", page.path.display()));
        let complaint = |fence: &String| match fence.split(',').collect::<Vec<_>>()[..] {
            [""] => Some("a block names no language"),
            ["rust", ..] if !is_listed => Some("the page has Rust, but src/lib.rs does not list it"),
            ref words => {
                words.iter().any(|word| ["ignore", "no_run"].contains(word)).then_some("a block does not run")
            }
        };
        page.fences.iter().filter_map(complaint).map(String::from).collect()
    });
}

#[test]
fn the_readme_links_to_every_page() {
    let links = Page::read("README.md".into()).links;
    assert_none(|page| {
        let is_linked =
            page.path == Path::new("README.md") || links.iter().any(|link| page.path == Path::new(link));
        Vec::from_iter((!is_linked).then(|| "the README has no link to this page".to_owned()))
    });
}
