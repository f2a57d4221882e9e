//! Temporary folders that are removed even if their process is killed.
//!
//! A process that is killed cannot remove its folder, and one whose error names a file there must not. So a folder holds
//! a lock while its process lives, and each process first removes the folders whose locks are free.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;

use super::{Environment, Error};

/// The start of each folder's name. The simulator recognises it in the paths that nvcc writes into PTX.
const PREFIX: &str = "pitchstone-";
const LOCK: &str = "in-use.lock";

/// A private folder in `TMPDIR`. It goes when this is dropped, or else at some time after the process has ended.
#[derive(Debug)]
pub struct Scratch {
    /// Dropped first, since Windows cannot remove an open file's folder. `None` on a file system without locks.
    _lock: Option<File>,
    folder: TempDir,
}

impl Scratch {
    /// Creates a folder. The first call in a process also removes the folders that dead processes left.
    pub fn new(environment: &Environment) -> Result<Scratch, Error> {
        let root = root(environment);
        static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        if SWEPT.lock().unwrap_or_else(PoisonError::into_inner).insert(root.clone()) {
            sweep(&root);
        }
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder =
            builder.prefix(PREFIX).tempdir_in(&root).map_err(|cause| Error::NoScratch { root, cause })?;
        // The file gets its name only once it is locked, so that no sweep finds it free.
        let unnamed = folder.path().join("new.lock");
        let lock = File::create_new(&unnamed).ok().filter(|file| file.lock().is_ok());
        let lock = lock.filter(|_| fs::rename(&unnamed, folder.path().join(LOCK)).is_ok());
        Ok(Scratch { _lock: lock, folder })
    }

    /// Returns the folder's absolute path.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Leaves the folder for a later process to remove, so that the user can read the files that an error names.
    pub fn keep(self) -> PathBuf {
        let path = self.path().to_owned();
        std::mem::forget(self);
        path
    }
}

fn root(environment: &Environment) -> PathBuf {
    if !cfg!(unix) {
        return std::env::temp_dir();
    }
    // nvcc puts its working folder's path between double quotes in a shell command.
    let is_quotable = |path: &PathBuf| {
        let text = path.to_string_lossy();
        !["`", "\"", "\\", "$(", "${", "$["].iter().any(|sign| text.contains(sign))
    };
    environment.path("TMPDIR").filter(is_quotable).unwrap_or("/tmp".into())
}

/// Removes each of our folders under `root` whose lock no process holds.
fn sweep(root: &Path) {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let ours = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
    for folder in ours.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir())).map(|entry| entry.path())
    {
        let lock = folder.join(LOCK);
        let is_plain = lock.symlink_metadata().is_ok_and(|it| it.is_file());
        if is_plain && File::options().write(true).open(lock).is_ok_and(|file| file.try_lock().is_ok()) {
            // Another process may have been quicker.
            let _ = fs::remove_dir_all(folder);
        }
    }
}
