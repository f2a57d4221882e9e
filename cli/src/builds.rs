//! The folder where scripts are built.
//!
//! `PITCHSTONE_CACHE` may name a folder that has other uses. So this one is ours only if it holds our tag, and
//! even then only its known parts are ever removed.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pitchstone_codegen::toolchain::Environment;

use crate::{cannot, tell};

/// Backup tools skip a folder whose file of this name starts with this signature.
const TAG_FILE: &str = "CACHEDIR.TAG";
const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n# `pitchstone run` builds scripts here.\n";

pub struct Builds {
    pub folder: PathBuf,
}

impl Builds {
    /// Nothing is created yet.
    pub fn locate(environment: &Environment) -> Result<Builds> {
        let cache = environment.cache().context("this user has no cache folder; set PITCHSTONE_CACHE")?;
        Ok(Builds { folder: cache.join("script-builds") })
    }

    /// The library's sources, in a folder for each version of the command.
    pub fn library(&self) -> PathBuf {
        self.folder.join("library")
    }

    /// A Cargo package for each script.
    pub fn packages(&self) -> PathBuf {
        self.folder.join("packages")
    }

    /// Cargo's target folder, which all scripts share.
    pub fn target(&self) -> PathBuf {
        self.folder.join("target")
    }

    fn is_ours(&self) -> bool {
        fs::read(self.folder.join(TAG_FILE)).is_ok_and(|tag| tag == TAG.as_bytes())
    }

    fn parts(&self) -> Vec<PathBuf> {
        if self.is_ours() { vec![self.library(), self.packages(), self.target()] } else { Vec::new() }
    }

    /// Makes the folder if need be, and keeps other `pitchstone` commands out until the result is dropped.
    pub fn lock(&self) -> Result<File> {
        let advice = "set PITCHSTONE_CACHE to a folder that Pitchstone may write to";
        if !self.is_ours() {
            let made = self.create();
            // Another process may have been quicker.
            if !self.is_ours() {
                let folder = self.folder.display();
                ensure!(!self.folder.is_dir(), "Pitchstone did not make {folder}; move it, or {advice}");
                made.with_context(|| format!("could not create {folder}; {advice}"))?;
            }
        }
        let path = self.folder.join("lock");
        let file = File::create(&path).with_context(cannot("create", &path)).context(advice)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            tell("pitchstone: waiting for another script's build");
        }
        file.lock().with_context(cannot("lock", &path))?;
        Ok(file)
    }

    /// The folder appears with its tag, or not at all.
    fn create(&self) -> io::Result<()> {
        let parent = self.folder.parent().ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(parent)?;
        let new = tempfile::tempdir_in(parent)?;
        fs::write(new.path().join(TAG_FILE), TAG)?;
        fs::rename(new.path(), &self.folder)
    }

    /// How many scripts have been built, and the size of all that they needed.
    pub fn usage(&self) -> (usize, u64) {
        let scripts =
            fs::read_dir(self.packages()).ok().filter(|_| self.is_ours()).map_or(0, Iterator::count);
        (scripts, self.parts().iter().map(|part| size(part)).sum())
    }

    pub fn clear(&self) -> Result<()> {
        let _lock = self.is_ours().then(|| self.lock()).transpose()?;
        self.parts().iter().try_for_each(|part| remove(part))
    }
}

/// Removes a folder, if it is there. Links are removed, and never followed.
pub fn remove(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(cannot("remove", folder)),
    }
}

/// The bytes in a file or under a folder.
pub fn size(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => {
            fs::read_dir(path).into_iter().flatten().flatten().map(|entry| size(&entry.path())).sum()
        }
        // Cargo gives one file several names.
        #[cfg(unix)]
        Ok(metadata) => metadata.len() / std::os::unix::fs::MetadataExt::nlink(&metadata).max(1),
        #[cfg(not(unix))]
        Ok(metadata) => metadata.len(),
        Err(_) => 0,
    }
}
