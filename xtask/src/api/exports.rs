//! Finds every item that users can name, by following a crate's modules and re-exports through rustdoc's JSON.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustdoc_types::{Crate, Id, Item, ItemEnum, ItemKind};

use crate::users::read;

/// A path by which users name an item, such as `prelude::Pull`.
pub struct Export {
    pub path: String,
    pub target: Target,
}

/// The definition that an id refers to.
pub enum Target {
    /// An item of one of our crates, by the crate's name and the item's id there.
    Ours(String, Id),
    /// An item of one of our crates that is `#[doc(hidden)]` or private.
    Hidden,
    /// Another crate's item, by its name. Its members are not ours to promise.
    Foreign(String),
}

/// Rustdoc's JSON for several crates.
pub struct Docs {
    crates: BTreeMap<String, Crate>,
    /// An id means something only within one crate's JSON. Between crates, an item is known by the path of its definition.
    definitions: HashMap<(Vec<String>, ItemKind), Id>,
}

impl Docs {
    /// Reads the JSON of each crate, given its name and its file.
    pub fn read<'a>(files: impl Iterator<Item = (&'a str, PathBuf)>) -> Result<Docs> {
        let mut docs = Docs { crates: BTreeMap::new(), definitions: HashMap::new() };
        for (name, file) in files {
            let krate: Crate = serde_json::from_str(&read(&file)?).with_context(|| {
                format!(
                    "cannot read {}; if rustdoc's format has changed, update public-api and rustdoc-types",
                    file.display()
                )
            })?;
            let local =
                krate.paths.iter().filter(|(id, it)| it.crate_id == 0 && krate.index.contains_key(id));
            docs.definitions.extend(local.map(|(&id, it)| ((it.path.clone(), it.kind), id)));
            docs.crates.insert(name.to_owned(), krate);
        }
        Ok(docs)
    }

    pub fn item(&self, krate: &str, id: Id) -> Option<&Item> {
        self.crates[krate].index.get(&id)
    }

    /// Finds the definition of an id that the JSON of `krate` uses.
    pub fn resolve(&self, krate: &str, id: Id) -> Target {
        let Some(summary) = self.crates[krate].paths.get(&id) else { return Target::Hidden };
        match self.definitions.get(&(summary.path.clone(), summary.kind)) {
            Some(&id) => Target::Ours(summary.path[0].clone(), id),
            None if summary.path[0].starts_with("pitchstone") => Target::Hidden,
            None => Target::Foreign(summary.path[summary.path.len() - 1].clone()),
        }
    }

    /// Returns all that users of `krate` can name, apart from modules.
    pub fn exports(&self, krate: &str) -> Vec<Export> {
        let mut found = Vec::new();
        self.add_contents(krate, self.crates[krate].root, "", &mut found);
        found
    }

    /// Adds the items of a module, each under `prefix` and its name.
    fn add_contents(&self, krate: &str, module: Id, prefix: &str, found: &mut Vec<Export>) {
        let Some(Item { inner: ItemEnum::Module(module), .. }) = self.item(krate, module) else { return };
        for item in module.items.iter().filter_map(|&id| self.item(krate, id)) {
            match (&item.inner, &item.name) {
                (ItemEnum::Use(import), _) => match import.id.map(|id| self.resolve(krate, id)) {
                    Some(Target::Ours(krate, id)) if import.is_glob => {
                        self.add_contents(&krate, id, prefix, found)
                    }
                    // Users can name a re-export whose definition rustdoc leaves out, such as a derive macro.
                    Some(Target::Hidden) | None => self.add(
                        format!("{prefix}{}", import.name),
                        Target::Foreign(import.name.clone()),
                        found,
                    ),
                    Some(target) => self.add(format!("{prefix}{}", import.name), target, found),
                },
                (_, Some(name)) => {
                    self.add(format!("{prefix}{name}"), Target::Ours(krate.to_owned(), item.id), found)
                }
                (_, None) => {}
            }
        }
    }

    fn add(&self, path: String, target: Target, found: &mut Vec<Export>) {
        match &target {
            Target::Ours(krate, id)
                if matches!(self.item(krate, *id), Some(Item { inner: ItemEnum::Module(_), .. })) =>
            {
                self.add_contents(krate, *id, &format!("{path}::"), found)
            }

            _ => found.push(Export { path, target }),
        }
    }
}
