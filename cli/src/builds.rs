//! The folder `script-builds` in the cache, where scripts are built.
//!
//! `PITCHSTONE_CACHE` may name a folder that has other uses. So `script-builds` counts as ours only if it
//! holds our tag file, and even then only its known subfolders are ever removed.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pitchstone_codegen::toolchain::Environment;

use crate::{cannot, log};

/// The file of the Cache Directory Tagging convention, which also makes backup tools skip the folder.
const TAG_FILE: &str = "CACHEDIR.TAG";
const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n# `pitchstone run` builds scripts here.\n";

/// The `script-builds` folder, which may not exist yet.
pub struct Builds {
    pub folder: PathBuf,
}

impl Builds {
    /// Finds the folder's path, without creating it.
    pub fn locate(environment: &Environment) -> Result<Builds> {
        let cache = environment.cache().context("this user has no cache folder; set PITCHSTONE_CACHE")?;
        Ok(Builds { folder: cache.join("script-builds") })
    }

    /// Returns the folder of the library's unpacked sources, which has a subfolder for each build of the
    /// command.
    pub fn library(&self) -> PathBuf {
        self.folder.join("library")
    }

    /// Returns the folder that holds a Cargo package for each script.
    pub fn packages(&self) -> PathBuf {
        self.folder.join("packages")
    }

    /// Returns Cargo's target folder, which all scripts share.
    pub fn target(&self) -> PathBuf {
        self.folder.join("target")
    }

    fn is_ours(&self) -> bool {
        fs::read(self.folder.join(TAG_FILE)).is_ok_and(|tag| tag == TAG.as_bytes())
    }

    /// Returns the subfolders that may be measured and removed. There are none if the folder is not ours.
    fn parts(&self) -> Vec<PathBuf> {
        if self.is_ours() { vec![self.library(), self.packages(), self.target()] } else { Vec::new() }
    }

    /// Creates the folder if necessary, and locks it against other `pitchstone` commands until the returned
    /// file is dropped.
    pub fn lock(&self) -> Result<File> {
        let advice = "set PITCHSTONE_CACHE to a folder that Pitchstone may write to";
        if !self.is_ours() {
            let made = self.create();
            // A failure does not matter if another process created the folder first.
            if !self.is_ours() {
                let folder = self.folder.display();
                ensure!(!self.folder.is_dir(), "Pitchstone did not make {folder}; move it, or {advice}");
                made.with_context(|| format!("could not create {folder}; {advice}"))?;
            }
        }
        let path = self.folder.join("lock");
        let file = File::create(&path).with_context(cannot("create", &path)).context(advice)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            log("pitchstone: waiting for another script's build");
        }
        file.lock().with_context(cannot("lock", &path))?;
        Ok(file)
    }

    /// Creates the folder atomically, by a rename, so that it never exists without its tag.
    fn create(&self) -> io::Result<()> {
        let parent = self.folder.parent().ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(parent)?;
        let new = tempfile::tempdir_in(parent)?;
        fs::write(new.path().join(TAG_FILE), TAG)?;
        fs::rename(new.path(), &self.folder)
    }

    /// Returns the number of scripts that have been built, and the bytes that all builds take.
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

/// Removes a folder, if it exists. Symbolic links are removed, and never followed.
pub fn remove(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(cannot("remove", folder)),
    }
}

/// Returns the bytes in a file or under a folder. Whatever cannot be read counts as zero.
pub fn size(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => {
            fs::read_dir(path).into_iter().flatten().flatten().map(|entry| size(&entry.path())).sum()
        }
        // Cargo hard-links its outputs, so each link counts for its share of the file.
        #[cfg(unix)]
        Ok(metadata) => metadata.len() / std::os::unix::fs::MetadataExt::nlink(&metadata).max(1),
        #[cfg(not(unix))]
        Ok(metadata) => metadata.len(),
        Err(_) => 0,
    }
}
