//! Lists the signatures of the public API.
//!
//! The signatures are printed by the `public-api` crate, the library behind `cargo-public-api`, from rustdoc's JSON.
//! That tool and `cargo-semver-checks` each read one crate, and skip what it re-exports from others, which is most of
//! `pitchstone`. So [`exports`] first follows the re-exports into the inner crates, and only the items that it reaches
//! are listed. Paths inside a signature are cut to their last segment, so that moving a file changes nothing.

mod exports;
mod listing;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result};
use exports::{Docs, Export};
pub use listing::{Api, Signature, parse, print};
use public_api::PublicItem;
use public_api::tokens::Token;
use rustdoc_types::{Id, Item, ItemEnum, StructKind};
use serde_json::Value;

use crate::workspace::{Workspace, output, run};

/// The crate that users name, and then the crates whose items it re-exports.
const CRATES: [&str; 4] = ["pitchstone", "pitchstone-dsl", "pitchstone-macros", "pitchstone-runtime"];

/// Of the traits that rustc implements by itself, these are the ones that we promise.
const AUTO_TRAITS: [&str; 2] = ["Send", "Sync"];

/// Returns the API of the checkout at `root`, with all features on. It builds in `target`.
pub fn of(workspace: &Workspace, root: &Path, target: &Path) -> Result<Api> {
    let mut cargo = workspace.cargo();
    cargo
        .current_dir(root)
        .args(["doc", "--quiet", "--all-features", "--no-deps", "--target-dir"])
        .arg(target);
    cargo.args(CRATES.map(|name| format!("--package={name}")));
    cargo.env("RUSTDOC", workspace.root.join("xtask/rustdoc-json.sh"));
    run(cargo.env("RUSTDOCFLAGS", "-Zunstable-options --output-format=json"))?;

    let names = CRATES.map(|name| name.replace('-', "_"));
    let file = |name: &str| target.join(format!("doc/{name}.json"));
    let docs = Docs::read(names.iter().map(|name| (name.as_str(), file(name))))?;
    let exports = docs.exports(&names[0]);

    let mut api = features(workspace, root)?;
    for Export { path, target } in &exports {
        if let exports::Target::Foreign(name) = target {
            api.insert(Signature::new(path, [format!("pub use {name}")]));
        }
    }
    for name in &names {
        let printed = public_api::Builder::from_rustdoc_json(file(name)).omit_blanket_impls(true).build()?;
        Lister::new(&docs, name, &exports, printed.items()).add_to(&mut api);
    }
    Ok(api)
}

/// Returns the features of `pitchstone`, and which of them are on by default.
fn features(workspace: &Workspace, root: &Path) -> Result<Api> {
    let metadata =
        output(workspace.cargo().current_dir(root).args(["metadata", "--no-deps", "--format-version=1"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let package = metadata["packages"].as_array().into_iter().flatten().find(|it| it["name"] == CRATES[0]);
    let features = package.and_then(|it| it["features"].as_object()).context("cargo lists no features")?;
    let defaults = features.get("default").and_then(Value::as_array).into_iter().flatten();
    let lines = features.keys().cloned().chain(defaults.map(|name| format!("default has {name}")));
    Ok(lines.map(|line| Signature::new("Features", [line])).collect())
}

/// Lists the signatures that one crate contributes.
struct Lister<'a> {
    docs: &'a Docs,
    name: &'a str,
    /// The paths by which users name each exported item, by the item's crate and id.
    paths: BTreeMap<(&'a str, Id), Vec<&'a str>>,
    /// The text of each of this crate's items.
    printed: HashMap<Id, BTreeSet<String>>,
}

impl<'a> Lister<'a> {
    fn new<'b>(
        docs: &'a Docs,
        name: &'a str,
        exports: &'a [Export],
        items: impl Iterator<Item = &'b PublicItem>,
    ) -> Lister<'a> {
        let mut lister = Lister { docs, name, paths: BTreeMap::new(), printed: HashMap::new() };
        for export in exports {
            if let exports::Target::Ours(krate, id) = &export.target {
                lister.paths.entry((krate, *id)).or_default().push(&export.path);
            }
        }
        for item in items {
            lister.printed.entry(item.id()).or_default().insert(without_paths(item));
        }
        lister
    }

    fn add_to(&self, api: &mut Api) {
        for (&(_, id), paths) in self.paths.iter().filter(|((krate, _), _)| *krate == self.name) {
            let item = self.docs.item(self.name, id).expect("an export was found in the index");
            for path in paths {
                api.extend(self.lines(item).into_iter().map(|line| Signature::new(path, line)));
            }
        }
    }

    fn text(&self, id: Id) -> Vec<String> {
        self.printed.get(&id).into_iter().flatten().cloned().collect()
    }

    /// Returns the declaration of an item, and its members and `impl` blocks. A member of a block follows the block's
    /// header, since the bounds there are part of its signature.
    fn lines(&self, item: &Item) -> Vec<Vec<String>> {
        let (members, impls) = match &item.inner {
            ItemEnum::Struct(it) => (fields(&it.kind), &it.impls[..]),
            ItemEnum::Enum(it) => (it.variants.clone(), &it.impls[..]),
            ItemEnum::Trait(it) => (it.items.clone(), &it.implementations[..]),
            _ => (Vec::new(), &[][..]),
        };
        let own = [item.id].into_iter().chain(members.iter().copied()).flat_map(|id| self.text(id));
        let mut lines: Vec<Vec<String>> =
            own.chain(self.exhaustive(item, &members)).map(|line| vec![line]).collect();
        lines.extend(impls.iter().flat_map(|&id| self.impl_lines(id)));
        lines
    }

    /// Users may write out all the fields of some structs, and match all the variants of some enums, so adding one breaks
    /// their code. For such a type this returns a line that names them all, which an addition then changes.
    fn exhaustive(&self, item: &Item, members: &[Id]) -> Option<String> {
        let has_hidden = match &item.inner {
            ItemEnum::Enum(it) => it.has_stripped_variants,
            ItemEnum::Struct(it) => match &it.kind {
                StructKind::Plain { has_stripped_fields, .. } => *has_stripped_fields,
                StructKind::Tuple(fields) => fields.contains(&None),
                StructKind::Unit => false,
            },
            _ => return None,
        };
        let names = members.iter().filter_map(|&id| self.docs.item(self.name, id)?.name.as_deref());
        let is_open = has_hidden || item.attrs.contains(&rustdoc_types::Attribute::NonExhaustive);
        (!is_open).then(|| format!("has exactly: {}", Vec::from_iter(names).join(", ")))
    }

    /// Returns the header and the members of an `impl` block, unless users cannot name its trait.
    fn impl_lines(&self, id: Id) -> Vec<Vec<String>> {
        let Some(ItemEnum::Impl(block)) = self.docs.item(self.name, id).map(|item| &item.inner) else {
            return Vec::new();
        };
        let is_listed =
            block.trait_.as_ref().is_none_or(|name| match self.docs.resolve(self.name, name.id) {
                exports::Target::Ours(krate, id) => self.paths.contains_key(&(&*krate, id)),
                exports::Target::Foreign(name) if block.is_synthetic => {
                    AUTO_TRAITS.contains(&&*name) && !block.is_negative
                }
                exports::Target::Foreign(name) => name != "StructuralPartialEq",
                exports::Target::Hidden => false,
            });
        // A trait fixes the signatures of its methods, so an implementation adds only the associated types.
        let says_more = |id: &&Id| {
            block.trait_.is_none()
                || matches!(
                    self.docs.item(self.name, **id).map(|it| &it.inner),
                    Some(ItemEnum::AssocType { .. })
                )
        };
        let members: Vec<String> =
            block.items.iter().filter(says_more).flat_map(|&id| self.text(id)).collect();
        let mut lines = Vec::new();
        for header in self.text(id).into_iter().filter(|_| is_listed) {
            lines.extend(members.iter().map(|member| vec![header.clone(), member.clone()]));
            // A block without a trait promises nothing but its members.
            lines.extend(block.trait_.is_some().then(|| vec![header]));
        }
        lines
    }
}

fn fields(kind: &StructKind) -> Vec<Id> {
    match kind {
        StructKind::Plain { fields, .. } => fields.clone(),
        StructKind::Tuple(fields) => fields.iter().flatten().copied().collect(),
        StructKind::Unit => Vec::new(),
    }
}

/// Prints an item without the modules in its paths: `pitchstone_dsl::array::Pull<T>` becomes `Pull<T>`.
fn without_paths(item: &PublicItem) -> String {
    let tokens: Vec<&Token> = item.tokens().collect();
    let (mut text, mut rest) = (String::new(), &tokens[..]);
    loop {
        rest = match rest {
            [Token::Identifier(module), Token::Symbol(colons), after @ ..]
                if colons == "::" && !module.starts_with(char::is_uppercase) =>
            {
                after
            }
            [token, after @ ..] => {
                text += token.text();
                after
            }

            [] => return without_private_fields(text),
        };
    }
}

/// Turns `pub struct Exp<T>(_, _)` into `pub struct Exp<T>`, since the number of private fields is no promise.
fn without_private_fields(text: String) -> String {
    match text.trim_end_matches([')', '_', ',', ' ']).strip_suffix('(') {
        Some(head) if head.starts_with("pub struct") => head.to_owned(),
        _ => text,
    }
}
