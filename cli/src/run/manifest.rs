//! Expanding a script's front matter into a complete `Cargo.toml`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use toml::{Table, Value, toml};

const LIBRARY: &str = "pitchstone";
const TABLES: [&str; 8] =
    ["package", "dependencies", "dev-dependencies", "target", "features", "lints", "patch", "profile"];

/// The facts that the manifest needs and the front matter does not have.
pub struct ScriptContext<'a> {
    /// The name of the package and of its binary.
    pub name: &'a str,
    /// The file that rustc reads, relative to the package.
    pub source: &'a str,
    /// The script's folder.
    pub folder: &'a Path,
    /// The folder of the library's sources, or `None` if they come from the registry.
    pub library: Option<&'a Path>,
}

/// Returns the manifest for a script. It makes dependency paths absolute, adds the dependency on Pitchstone
/// unless the script declares it, and fills in defaults for whatever the script leaves out.
pub fn complete(front_matter: &str, context: &ScriptContext) -> Result<String> {
    let mut manifest: Table = front_matter.parse()?;
    if let Some(key) = manifest.keys().find(|key| !TABLES.contains(&key.as_str())) {
        bail!("`{key}` cannot be at the top of front matter; the tables are [{}]", TABLES.join("], ["));
    }
    let (mut declared, mut for_target) = (false, None);
    for (key, value) in &mut manifest {
        for (name, dependency) in dependency_tables(key, value).into_iter().flatten() {
            if let Some(Value::String(path)) = dependency.get_mut("path") {
                *path = path_string(&context.folder.join(&path))?;
            }
            let package = dependency.get("package").and_then(Value::as_str).unwrap_or(name);
            if package == LIBRARY && key != "patch" {
                // A declaration under `target` covers only some platforms, so a general one is still added.
                // That must reuse its name, since cargo allows a package only one.
                declared |= key == "dependencies";
                if key == "target" {
                    for_target.get_or_insert((name.clone(), dependency.clone()));
                }
                set_source(dependency, context.library)?;
            }
        }
    }

    let ScriptContext { name, source, .. } = *context;
    // Dependencies' debug information would be most of each binary, so it is turned off. The simulator is
    // optimised, since without a GPU a script spends its time there.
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
        let (name, mut dependency) = for_target.unwrap_or((LIBRARY.into(), Table::new().into()));
        set_source(&mut dependency, context.library)?;
        if let Value::Table(table) = &mut dependency {
            table.retain(|key, _| !matches!(key, "features" | "optional"));
        }
        defaults.insert("dependencies".into(), Table::from_iter([(name, dependency)]).into());
    }
    merge_defaults(&mut manifest, defaults);
    Ok(manifest.to_string())
}

/// Returns the tables of dependencies under the manifest's top-level `key`.
fn dependency_tables<'a>(key: &str, value: &'a mut Value) -> Vec<&'a mut Table> {
    let children = |value: &'a mut Value| value.as_table_mut().into_iter().flatten().map(|(_, child)| child);
    match key {
        "dependencies" | "dev-dependencies" => value.as_table_mut().into_iter().collect(),
        "patch" => children(value).filter_map(Value::as_table_mut).collect(),
        "target" => children(value).flat_map(children).filter_map(Value::as_table_mut).collect(),
        _ => Vec::new(),
    }
}

/// Points a dependency on Pitchstone at the command's own copy, unless it names another source. Any version
/// requirement stays, for cargo to check.
fn set_source(dependency: &mut Value, library: Option<&Path>) -> Result<()> {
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
            Some(folder) => table.entry("path").or_insert(path_string(folder)?.into()),
            None => table.entry("version").or_insert(concat!("=", env!("CARGO_PKG_VERSION")).into()),
        };
    }
    Ok(())
}

/// Adds each entry of `defaults` that `table` lacks, recursively.
fn merge_defaults(table: &mut Table, defaults: Table) {
    for (key, default) in defaults {
        match (table.get_mut(&key), default) {
            (Some(Value::Table(inner)), Value::Table(default)) => merge_defaults(inner, default),
            (Some(_), _) => {}
            (None, default) => drop(table.insert(key, default)),
        }
    }
}

fn path_string(path: &Path) -> Result<String> {
    Ok(path.to_str().with_context(|| format!("cargo needs a path in UTF-8, not {}", path.display()))?.into())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn completed(front_matter: &str, library: Option<&str>) -> Result<Table> {
        let (folder, library) = (Path::new("/my scripts"), library.map(Path::new));
        Ok(complete(front_matter, &ScriptContext { name: "s", source: "s.rs", folder, library })?.parse()?)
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
