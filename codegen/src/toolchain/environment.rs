//! The settings and folders that the toolchain reads.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Error;

/// Environment variables and well-known folders: the process's own, or made up so that a test sees only
/// the machine that it builds.
#[derive(Clone, Debug)]
pub struct Environment {
    overrides: BTreeMap<String, OsString>,
    /// The folder that stands for the whole file system, in a made-up environment.
    root: Option<PathBuf>,
}

impl Environment {
    /// This process's environment.
    pub fn current() -> Environment {
        Environment { overrides: BTreeMap::new(), root: None }
    }

    /// An environment with no variables, whose system folders and home folder (`home`) lie under `root`.
    pub fn isolated(root: impl Into<PathBuf>) -> Environment {
        Environment { overrides: BTreeMap::new(), root: Some(root.into()) }
    }

    /// The same, with one variable set.
    #[must_use]
    pub fn with(mut self, variable: &str, value: impl Into<OsString>) -> Environment {
        self.overrides.insert(variable.to_owned(), value.into());
        self
    }

    /// A variable's value. A blank one counts as unset.
    pub fn var(&self, variable: &str) -> Option<OsString> {
        let inherited = || self.root.is_none().then(|| std::env::var_os(variable)).flatten();
        let value = self.overrides.get(variable).cloned().or_else(inherited)?;
        (!value.to_string_lossy().trim().is_empty()).then_some(value)
    }

    /// A variable that names a file or folder. Outer spaces are dropped, unless such a path exists.
    pub fn path(&self, variable: &str) -> Option<PathBuf> {
        let path = PathBuf::from(self.var(variable)?);
        let path = match path.to_str() {
            Some(text) if text != text.trim() && !path.exists() => PathBuf::from(text.trim()),
            _ => path,
        };
        // The process may change its directory before the path is used.
        Some(std::path::absolute(&path).unwrap_or(path))
    }

    /// A variable that names one of `choices`, ignoring case and outer spaces.
    pub fn choice<T: Copy>(&self, variable: &str, choices: &[(&str, T)]) -> Result<Option<T>, Error> {
        let Some(value) = self.var(variable) else { return Ok(None) };
        let value = value.to_string_lossy();
        match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value.trim())) {
            Some(&(_, choice)) => Ok(Some(choice)),
            None => Err(Error::BadSetting {
                variable: variable.to_owned(),
                value: value.into_owned(),
                choices: choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", "),
            }),
        }
    }

    /// The folders of a variable such as `PATH`. Relative ones are left out, so that no compiler is taken
    /// from wherever the program happens to run.
    pub(super) fn paths(&self, variable: &str) -> Vec<PathBuf> {
        let value = self.var(variable).unwrap_or_default();
        std::env::split_paths(&value).filter(|path| path.is_absolute()).collect()
    }

    /// A system folder, given without its leading slash.
    pub(super) fn system(&self, folder: &str) -> PathBuf {
        self.root.as_deref().unwrap_or(Path::new("/")).join(folder)
    }

    pub(super) fn home(&self) -> Option<PathBuf> {
        self.root.as_ref().map(|root| root.join("home")).or_else(dirs::home_dir)
    }

    /// The folder of all that can be made again: `PITCHSTONE_CACHE`, else ours in the user's cache folder.
    pub fn cache(&self) -> Option<PathBuf> {
        self.path("PITCHSTONE_CACHE").or_else(|| self.user_cache())
    }

    /// Our folder in the user's cache folder.
    pub(super) fn user_cache(&self) -> Option<PathBuf> {
        let base = self.root.as_ref().map(|root| root.join("home/.cache")).or_else(dirs::cache_dir);
        Some(base?.join("pitchstone"))
    }
}
