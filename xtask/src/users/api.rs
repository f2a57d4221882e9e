//! The snapshot of the public API.
//!
//! The API is what `pitchstone`'s rustdoc shows, so the snapshot is the signatures on those pages. Rustdoc's JSON is
//! not stable, and leaves out what a crate re-exports, which is most of this one.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::read;
use crate::workspace::{Workspace, output, run};

const FILE: &str = "public-api.txt";

/// Other crates' types, whose members are not ours to promise.
const FOREIGN: [&str; 3] = ["prelude::Ordering", "prelude::bf16", "prelude::f16"];

/// `cargo xtask api`.
pub fn write() -> Result<()> {
    let workspace = Workspace::new()?;
    super::write(&workspace.root.join(FILE), &snapshot(&workspace)?)
}

pub fn compare(workspace: &Workspace) -> Result<()> {
    let (old, new) = (workspace.root.join(FILE), workspace.target.join(FILE));
    super::write(&new, &snapshot(workspace)?)?;
    if read(&old)? != read(&new)? {
        workspace.command("git").args(["--no-pager", "diff", "--no-index"]).args([old, new]).status()?;
        bail!("the public API has changed. It may only grow; if it has, `cargo xtask api` updates {FILE}");
    }
    Ok(())
}

fn snapshot(workspace: &Workspace) -> Result<String> {
    // As `.ci/run` does, so that this finds the work done.
    let arguments = ["doc", "--workspace", "--all-features", "--no-deps"];
    run(workspace.cargo().args(arguments).env("RUSTDOCFLAGS", "-Dwarnings"))?;
    let folder = workspace.target.join("doc/pitchstone");
    let index = read(&folder.join("all.html"))?;
    let lists = index.split_once("class=\"all-items\"").context("rustdoc's list of items has a new form")?.1;
    let links = between(lists, "<li><a href=\"", "</a>").filter_map(|link| link.split_once("\">"));
    let mut items: Vec<_> = links.map(|(page, name)| (name, page)).collect();
    items.sort_unstable();
    let modules: BTreeSet<_> =
        items.iter().map(|(_, page)| page.rsplit_once('/').unwrap_or_default().0).collect();

    let mut text = format!("Written by `cargo xtask api`.\n\n## Features\n{}", features(workspace)?);
    for (name, page) in items {
        text += &format!("\n## {name}\n");
        if !FOREIGN.contains(&name) {
            text += &signatures(&read(&folder.join(page))?).with_context(|| format!("in {page}"))?;
        }
    }
    text += "\n## Other crates that are re-exported\n";
    for module in modules {
        let page = read(&folder.join(module).join("index.html"))?;
        for export in between(&page, "<dt id=\"reexport.", "</dt>") {
            text += &format!("{module}: {}\n", plain(export));
        }
    }
    Ok(text)
}

fn features(workspace: &Workspace) -> Result<String> {
    let metadata = output(workspace.cargo().args(["metadata", "--no-deps", "--format-version=1"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let package = metadata["packages"].as_array().into_iter().flatten().find(|it| it["name"] == "pitchstone");
    let features = package.and_then(|it| it["features"].as_object()).context("cargo lists no features")?;
    let line = |(name, on): (&String, _)| {
        if name == "default" { format!("{name} = {on}\n") } else { format!("{name}\n") }
    };
    Ok(features.iter().map(line).collect())
}

/// An item's declaration, its methods, and the traits that it implements.
fn signatures(page: &str) -> Result<String> {
    let declaration = between(page, "<pre class=\"rust item-decl\">", "</pre>").next();
    let mut text = plain(declaration.context("there is no declaration")?) + "\n";
    for section in page.split("<h2 id=\"").skip(1) {
        let name = section.split('"').next().unwrap_or_default();
        let lists_traits = ["trait-implementations", "foreign-impls", "implementors"].contains(&name);
        let (before, mut is_listed) = (text.len(), false);
        for html in between(section, "class=\"code-header\">", "</h") {
            let line = one_line(&plain(html));
            if line.starts_with("impl") {
                is_listed = match name {
                    "implementations" => true,
                    "synthetic-implementations" => line.contains("Send for") || line.contains("Sync for"),
                    _ => lists_traits && names_a_public_trait(html),
                };
                text.extend(is_listed.then(|| line + "\n"));
            } else if is_listed && (!lists_traits || line.starts_with("type ")) {
                text += &format!("    {line}\n");
            }
        }
        ensure!(name != "implementations" || text.len() > before, "rustdoc's methods have a new form");
    }
    Ok(text)
}

/// Whether users can name the trait of an `impl`. If they can, rustdoc links it to a page of ours or of `std`'s.
fn names_a_public_trait(header: &str) -> bool {
    let head = header.split(" for ").next().unwrap_or_default();
    let path = between(head, "title=\"trait ", "\"").last();
    path.is_some_and(|path| !path.starts_with("pitchstone_") && !path.ends_with("StructuralPartialEq"))
}

/// Undoes rustdoc's wrapping.
fn one_line(code: &str) -> String {
    let line = code.split_whitespace().collect::<Vec<_>>().join(" ");
    line.replace("( ", "(").replace(", )", ")").trim_end_matches(',').to_owned()
}

/// Each stretch from `start` to `end`.
fn between<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).filter_map(move |rest| Some(rest.split_once(end)?.0))
}

/// The text of some HTML, without the buttons that rustdoc puts in code.
fn plain(html: &str) -> String {
    let mut html = html.replace("</div>", "\n").replace("<div class=\"where\">", " ").replace('ⓘ', "");
    while let Some((before, rest)) = html.split_once("<summary") {
        html = format!("{before}{}", rest.split_once("</summary>").map_or("", |(_, after)| after));
    }
    let text: String = html.split('<').map(|piece| piece.rsplit('>').next().unwrap_or_default()).collect();
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&#39;", "'"), ("&quot;", "\""), ("&amp;", "&")];
    let text = entities.iter().fold(text, |text, (entity, character)| text.replace(entity, character));
    text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}
