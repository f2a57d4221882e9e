//! The disk cache of `.cu` files and compiled images.
//!
//! The cache is one flat folder. Each file is named by a hash of everything that it depends on. A file appears by a
//! rename and is never changed, so processes share the folder without locks. Nothing in it is trusted: an entry that
//! fails its checksum is a miss, and a write that fails is ignored. A hit sets the file's date, and the least recently
//! used files are evicted first.
//!
//! An entry is a list of byte strings, each after its length as a little-endian `u64`, and then a SHA-256 checksum.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::{Environment, Error, Scratch};

/// Part of every key. Change it when the layout of an entry changes.
const FORMAT: &[u8] = b"pitchstone cache 1";
const DEFAULT_LIMIT: u64 = 256 << 20;
/// A file takes whole disk blocks.
const BLOCK: u64 = 4096;
const UNFINISHED: &str = ".unfinished";
const ENTRY: &str = ".entry";
const SOURCE: &str = ".cu";

/// The hash of everything that an entry depends on.
pub(super) struct Key([u8; 32]);

impl Key {
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Key {
        let mut hash = Sha256::new_with_prefix(FORMAT);
        for part in parts {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        Key(hash.finalize().into())
    }

    /// Returns the checksum of an entry. It covers the key, so an intact entry under the wrong name is a miss.
    fn checksum(&self, body: &[u8]) -> [u8; 32] {
        Key::of([&self.0[..], body]).0
    }

    /// Returns a portable file name that starts with `label`, so that a person can find a kernel's files.
    fn file_name(&self, label: &str, extension: &str) -> String {
        let portable = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let mut name: String = label.chars().take(48).map(portable).chain(['-']).collect();
        for byte in &self.0[..12] {
            write!(name, "{byte:02x}").expect("a string takes any text");
        }
        name + extension
    }
}

/// The folder that keeps `.cu` files and what was compiled from them.
#[derive(Clone, Debug)]
pub struct Cache {
    /// `None` for a user who has no cache folder.
    folder: Option<PathBuf>,
    limit: u64,
    /// How many more bytes may be written before the folder is measured again.
    allowance: Arc<AtomicU64>,
}

/// How full a [`Cache`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The number of `.cu` files and entries.
    pub files: usize,
    /// The size of those files on disk.
    pub bytes: u64,
}

struct Stored {
    path: PathBuf,
    bytes: u64,
    used: SystemTime,
}

impl Cache {
    /// Returns the cache under `PITCHSTONE_CACHE`, or else in the user's cache folder. Nothing is created yet.
    pub fn locate(environment: &Environment) -> Cache {
        Cache {
            folder: environment.cache().map(|root| root.join("kernels")),
            limit: DEFAULT_LIMIT,
            allowance: Arc::default(),
        }
    }

    /// Limits the cache to about `bytes`.
    #[cfg(all(test, unix))]
    pub(super) fn with_limit(self, bytes: u64) -> Cache {
        Cache { limit: bytes, allowance: Arc::default(), ..self }
    }

    /// Returns the cache's folder, or `None` if the user has no cache folder.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// Measures the folder.
    pub fn usage(&self) -> Usage {
        let files = self.files();
        Usage { files: files.len(), bytes: files.iter().map(|file| file.bytes).sum() }
    }

    /// Removes every file that the cache wrote, and no other.
    pub fn clear(&self) -> Result<(), Error> {
        self.files().into_iter().try_for_each(|file| match fs::remove_file(&file.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::io("remove", file.path)(error))
            }
            _ => Ok(()),
        })
    }

    /// Writes a `.cu` file, unless it is there already, and returns its path. If the cache cannot be written,
    /// the file goes in a temporary folder.
    pub(super) fn write_source(
        &self,
        label: &str,
        source: &str,
        environment: &Environment,
    ) -> Result<PathBuf, Error> {
        let name = Key::of([source.as_bytes()]).file_name(label, SOURCE);
        if let Some(folder) = &self.folder {
            let path = folder.join(&name);
            let intact = read_and_mark(&path).is_some_and(|found| found == source.as_bytes());
            if intact || self.write(&path, source.as_bytes()).is_ok() {
                return Ok(path);
            }
        }
        let path = spare_folder(environment)?.join(name);
        write_whole(&path, source.as_bytes()).map_err(Error::io("write", &path))?;
        Ok(path)
    }

    /// Returns the parts of the entry for `key`, or `None` if it is missing or damaged.
    pub(super) fn load<const N: usize>(&self, label: &str, key: &Key) -> Option<[Vec<u8>; N]> {
        let file = read_and_mark(&self.folder.as_ref()?.join(key.file_name(label, ENTRY)))?;
        let (mut body, checksum) = file.split_last_chunk::<32>()?;
        if key.checksum(body) != *checksum {
            return None;
        }
        let mut parts = Vec::with_capacity(N);
        while let Some((len, rest)) = body.split_first_chunk() {
            let (part, rest) = rest.split_at_checked(usize::try_from(u64::from_le_bytes(*len)).ok()?)?;
            parts.push(part.to_vec());
            body = rest;
        }
        parts.try_into().ok()
    }

    pub(super) fn store<const N: usize>(&self, label: &str, key: &Key, parts: [&[u8]; N]) {
        let Some(folder) = &self.folder else { return };
        let mut file = Vec::new();
        for part in parts {
            file.extend_from_slice(&(part.len() as u64).to_le_bytes());
            file.extend_from_slice(part);
        }
        file.extend(key.checksum(&file));
        // An entry that cannot be kept is made again when it is next needed.
        let _ = self.write(&folder.join(key.file_name(label, ENTRY)), &file);
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let size = (bytes.len() as u64).next_multiple_of(BLOCK);
        let spend = |left: u64| left.checked_sub(size);
        if self.allowance.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend).is_err() {
            // Measuring reads the whole folder, so make room for a good many files at once.
            let allowance = self.limit / 8;
            self.trim_to(self.limit.saturating_sub(allowance + size));
            self.allowance.store(allowance, Ordering::Relaxed);
        }
        write_whole(path, bytes)
    }

    /// Evicts the least recently used files until at most `bytes` remain.
    fn trim_to(&self, bytes: u64) {
        let mut files = self.files();
        files.sort_unstable_by_key(|file| std::cmp::Reverse(file.used));
        let mut kept = 0;
        for file in files {
            kept += file.bytes;
            if kept > bytes {
                // Another process may have been quicker.
                let _ = fs::remove_file(file.path);
            }
        }
    }

    fn files(&self) -> Vec<Stored> {
        let listing = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        let stored = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok().filter(|metadata| metadata.is_file())?;
            let bytes = metadata.len().max(1).next_multiple_of(BLOCK);
            Some(Stored { path: entry.path(), bytes, used: metadata.modified().ok()? })
        };
        listing.filter(|entry| entry.file_name().to_str().is_some_and(is_ours)).filter_map(stored).collect()
    }
}

/// Returns whether the cache wrote a file of this name.
///
/// `PITCHSTONE_CACHE` may name a project that has a `kernels` folder of its own, whose files must survive.
fn is_ours(name: &str) -> bool {
    let stem = name.strip_suffix(ENTRY).or_else(|| name.strip_suffix(SOURCE));
    let hash = stem.and_then(|stem| stem.rsplit_once('-')).map(|(_, hash)| hash);
    name.starts_with(UNFINISHED)
        || hash.is_some_and(|hash| hash.len() == 24 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Reads a file, and sets its date to mark it as recently used.
fn read_and_mark(path: &Path) -> Option<Vec<u8>> {
    let bytes = fs::read(path).ok()?;
    // In a read-only cache nothing is evicted either.
    let _ = File::options().append(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
    Some(bytes)
}

/// Writes a file atomically, by renaming a temporary one.
fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    // Made with the usual permissions, not a temporary file's private ones, since users may share a cache.
    let mut file =
        tempfile::Builder::new().prefix(UNFINISHED).make_in(folder, |path| File::create_new(path))?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

/// Returns a temporary folder for sources that the cache cannot take. Errors name its files, so it outlives this
/// process, and a later one removes it.
fn spare_folder(environment: &Environment) -> Result<PathBuf, Error> {
    static SPARE: Mutex<Option<PathBuf>> = Mutex::new(None);
    let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
    match &*spare {
        Some(folder) => Ok(folder.clone()),
        None => Ok(spare.insert(Scratch::new(environment)?.keep()).clone()),
    }
}
