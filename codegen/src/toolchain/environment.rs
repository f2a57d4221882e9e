//! The environment variables and folders that the toolchain reads.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Error;

/// Environment variables and well-known folders. They are the process's own, except in tests, which make up a machine.
#[derive(Clone, Debug)]
pub struct Environment {
    overrides: BTreeMap<String, OsString>,
    /// The folder that stands for the whole file system, in a made-up environment.
    root: Option<PathBuf>,
}

impl Environment {
    /// Returns this process's environment.
    pub fn current() -> Environment {
        Environment { overrides: BTreeMap::new(), root: None }
    }

    /// Returns an environment with no variables, whose system folders and home folder (`home`) lie under `root`.
    #[cfg(any(test, feature = "test-hooks"))]
    pub fn isolated(root: impl Into<PathBuf>) -> Environment {
        Environment { overrides: BTreeMap::new(), root: Some(root.into()) }
    }

    /// Sets one variable, in this value only.
    #[must_use]
    pub fn with(mut self, variable: &str, value: impl Into<OsString>) -> Environment {
        self.overrides.insert(variable.to_owned(), value.into());
        self
    }

    /// Returns a variable's value. A blank one counts as unset.
    pub fn var(&self, variable: &str) -> Option<OsString> {
        let inherited = || self.root.is_none().then(|| std::env::var_os(variable)).flatten();
        let value = self.overrides.get(variable).cloned().or_else(inherited)?;
        (!value.to_string_lossy().trim().is_empty()).then_some(value)
    }

    /// Returns a variable that names a file or folder, as an absolute path. Outer spaces are dropped, unless such a path exists.
    pub fn path(&self, variable: &str) -> Option<PathBuf> {
        let path = PathBuf::from(self.var(variable)?);
        let path = match path.to_str() {
            Some(text) if text != text.trim() && !path.exists() => PathBuf::from(text.trim()),
            _ => path,
        };
        // The process may change its directory before the path is used.
        Some(std::path::absolute(&path).unwrap_or(path))
    }

    /// Returns the one of `choices` that a variable names, ignoring case and outer spaces. Any other value is an error.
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

    /// Returns the folders of a variable such as `PATH`. Relative ones are left out, so that no compiler is taken
    /// from wherever the program happens to run.
    pub(super) fn paths(&self, variable: &str) -> Vec<PathBuf> {
        let value = self.var(variable).unwrap_or_default();
        std::env::split_paths(&value).filter(|path| path.is_absolute()).collect()
    }

    /// Returns the path of a system folder, which is given without its leading slash.
    pub(super) fn system(&self, folder: &str) -> PathBuf {
        self.root.as_deref().unwrap_or(Path::new("/")).join(folder)
    }

    pub(super) fn home(&self) -> Option<PathBuf> {
        self.root.as_ref().map(|root| root.join("home")).or_else(dirs::home_dir)
    }

    /// Returns the folder for build products: `PITCHSTONE_CACHE`, or else Pitchstone's in the user's cache folder.
    pub fn cache(&self) -> Option<PathBuf> {
        self.path("PITCHSTONE_CACHE").or_else(|| self.user_cache())
    }

    /// Returns Pitchstone's folder in the user's cache folder.
    pub(super) fn user_cache(&self) -> Option<PathBuf> {
        let base = self.root.as_ref().map(|root| root.join("home/.cache")).or_else(dirs::cache_dir);
        Some(base?.join("pitchstone"))
    }
}
