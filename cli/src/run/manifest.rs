//! A whole `Cargo.toml` from a script's front matter.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use toml::{Table, Value, toml};

const LIBRARY: &str = "pitchstone";
const TABLES: [&str; 8] =
    ["package", "dependencies", "dev-dependencies", "target", "features", "lints", "patch", "profile"];

/// What the front matter cannot know.
pub struct Surroundings<'a> {
    /// The name of the package and of its program.
    pub name: &'a str,
    /// The file that rustc reads, relative to the package.
    pub source: &'a str,
    /// The script's folder.
    pub folder: &'a Path,
    /// The library's sources, unless they come from the registry.
    pub library: Option<&'a Path>,
}

pub fn complete(front_matter: &str, around: &Surroundings) -> Result<String> {
    let mut manifest: Table = front_matter.parse()?;
    if let Some(key) = manifest.keys().find(|key| !TABLES.contains(&key.as_str())) {
        bail!("`{key}` cannot be at the top of front matter; the tables are [{}]", TABLES.join("], ["));
    }
    let (mut declared, mut elsewhere) = (false, None);
    for (key, value) in &mut manifest {
        for (name, dependency) in dependency_tables(key, value).into_iter().flatten() {
            if let Some(Value::String(path)) = dependency.get_mut("path") {
                *path = text(&around.folder.join(&path))?;
            }
            let package = dependency.get("package").and_then(Value::as_str).unwrap_or(name);
            if package == LIBRARY && key != "patch" {
                // Under `target` it only adds features on some platforms. Cargo lets one package have only one name.
                declared |= key == "dependencies";
                if key == "target" {
                    elsewhere.get_or_insert((name.clone(), dependency.clone()));
                }
                give_source(dependency, around.library)?;
            }
        }
    }

    let Surroundings { name, source, .. } = *around;
    // Dependencies' debug information would be most of each program. Without a GPU, its time is the simulator's.
    let mut defaults = toml! {
        [workspace]

        [package]
        name = name
        edition = "2024"

        [[bin]]
        name = name
        path = source

        [profile.dev]
        debug = "line-tables-only"

        [profile.dev.package."*"]
        debug = false
        incremental = false

        [profile.dev.package.pitchstone-simulator]
        opt-level = 3
    };
    if !declared {
        let (name, mut dependency) = elsewhere.unwrap_or((LIBRARY.into(), Table::new().into()));
        give_source(&mut dependency, around.library)?;
        if let Value::Table(table) = &mut dependency {
            table.retain(|key, _| !matches!(key, "features" | "optional"));
        }
        defaults.insert("dependencies".into(), Table::from_iter([(name, dependency)]).into());
    }
    fill(&mut manifest, defaults);
    Ok(manifest.to_string())
}

/// The tables of dependencies under one of the manifest's keys.
fn dependency_tables<'a>(key: &str, value: &'a mut Value) -> Vec<&'a mut Table> {
    let children = |value: &'a mut Value| value.as_table_mut().into_iter().flatten().map(|(_, child)| child);
    match key {
        "dependencies" | "dev-dependencies" => value.as_table_mut().into_iter().collect(),
        "patch" => children(value).filter_map(Value::as_table_mut).collect(),
        "target" => children(value).flat_map(children).filter_map(Value::as_table_mut).collect(),
        _ => Vec::new(),
    }
}

/// Points a dependency on Pitchstone at the command's own, unless it names another source. Cargo checks any version.
fn give_source(dependency: &mut Value, library: Option<&Path>) -> Result<()> {
    if let Some(version) = dependency.as_str() {
        *dependency = toml! { version = version }.into();
    }
    ensure!(
        dependency.is_table(),
        "the dependency on {LIBRARY} must be a version or a table, not {dependency}"
    );
    if let Value::Table(table) = dependency
        && !["path", "git", "registry"].iter().any(|key| table.contains_key(*key))
    {
        match library {
            Some(folder) => table.entry("path").or_insert(text(folder)?.into()),
            None => table.entry("version").or_insert(concat!("=", env!("CARGO_PKG_VERSION")).into()),
        };
    }
    Ok(())
}

/// Adds what `table` lacks, at every depth.
fn fill(table: &mut Table, defaults: Table) {
    for (key, default) in defaults {
        match (table.get_mut(&key), default) {
            (Some(Value::Table(inner)), Value::Table(default)) => fill(inner, default),
            (Some(_), _) => {}
            (None, default) => drop(table.insert(key, default)),
        }
    }
}

fn text(path: &Path) -> Result<String> {
    Ok(path.to_str().with_context(|| format!("cargo needs a path in UTF-8, not {}", path.display()))?.into())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn completed(front_matter: &str, library: Option<&str>) -> Result<Table> {
        let (folder, library) = (Path::new("/my scripts"), library.map(Path::new));
        Ok(complete(front_matter, &Surroundings { name: "s", source: "s.rs", folder, library })?.parse()?)
    }

    #[test]
    fn pitchstone_is_the_command_s_own_unless_the_script_names_a_source() -> Result<()> {
        for (declared, expected) in [
            ("", "pitchstone = { path = '/own' }"),
            ("a = '1'", "a = '1'\npitchstone = { path = '/own' }"),
            ("pitchstone = '0.1'", "pitchstone = { path = '/own', version = '0.1' }"),
            ("pitchstone.features = ['x']", "pitchstone = { path = '/own', features = ['x'] }"),
            ("gpu.package = 'pitchstone'", "gpu = { path = '/own', package = 'pitchstone' }"),
            ("pitchstone.git = 'file:///x'", "pitchstone.git = 'file:///x'"),
            ("pitchstone.path = '../x'", "pitchstone.path = '/my scripts/../x'"),
        ] {
            let manifest = completed(&format!("[dependencies]\n{declared}"), Some("/own"))?;
            assert_eq!(manifest["dependencies"], Value::Table(expected.parse()?), "{declared}");
        }
        let from_registry = completed("", None)?["dependencies"]["pitchstone"].clone();
        assert_eq!(from_registry.to_string(), format!("{{ version = \"={}\" }}", env!("CARGO_PKG_VERSION")));
        Ok(())
    }

    #[test]
    fn a_script_that_names_pitchstone_for_one_platform_has_it_on_all() -> Result<()> {
        for (declared, expected) in [
            ("dependencies.pitchstone.features = ['x']", "pitchstone.path = '/own'"),
            ("dev-dependencies.pitchstone = {}", "pitchstone.path = '/own'"),
            ("dependencies.pitchstone.path = 'x'", "pitchstone.path = '/my scripts/x'"),
            ("dependencies.gpu.package = 'pitchstone'", "gpu = { path = '/own', package = 'pitchstone' }"),
        ] {
            let manifest = completed(&format!("[target.'cfg(windows)']\n{declared}"), Some("/own"))?;
            assert_eq!(manifest["dependencies"], Value::Table(expected.parse()?), "{declared}");
        }
        Ok(())
    }

    #[test]
    fn every_path_starts_at_the_script_and_its_choices_win() -> Result<()> {
        let manifest = completed(
            "package.edition = '2021'\nprofile.dev.debug = true\npatch.crates-io.a.path = 'a'\n\
             target.'cfg(unix)'.dependencies.b.path = 'b'",
            None,
        )?;
        assert_eq!(manifest["package"]["edition"], "2021".into());
        assert_eq!(manifest["profile"]["dev"]["debug"], true.into());
        assert_eq!(manifest["patch"]["crates-io"]["a"]["path"], "/my scripts/a".into());
        assert_eq!(manifest["target"]["cfg(unix)"]["dependencies"]["b"]["path"], "/my scripts/b".into());
        Ok(())
    }
}
