//! The files through which the ranks of one communicator exchange data. An `ncclUniqueId` holds the path of
//! their folder.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::status::{self, Result, fail, require};

const PREFIX: &str = "nccl-stand-in-";

/// `ncclUniqueId`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Id([u8; 128]);

impl Id {
    pub fn new() -> Result<Id> {
        let path = std::env::temp_dir().join(format!("{PREFIX}{:016x}", RandomState::new().hash_one(0)));
        let (mut id, bytes) = (Id([0; _]), path.as_os_str().as_bytes());
        require!(
            bytes.len() < 128,
            NCCL_SYSTEM_ERROR,
            "the path of the temporary folder is too long for an id"
        );
        id.0[..bytes.len()].copy_from_slice(bytes);
        Ok(id)
    }
}

/// One rank's access to its communicator's folder.
pub struct Mailbox {
    folder: PathBuf,
    pub rank: usize,
    pub size: usize,
    /// How many names each series has given out.
    counts: BTreeMap<String, u64>,
}

impl Mailbox {
    pub fn new(id: Id, rank: usize, size: usize) -> Result<Mailbox> {
        let folder =
            PathBuf::from(OsStr::from_bytes(id.0.split(|&byte| byte == 0).next().unwrap_or_default()));
        let is_ours = folder.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes()));
        require!(is_ours, NCCL_INVALID_ARGUMENT, "the id did not come from ncclGetUniqueId");
        Ok(Mailbox { folder, rank, size, counts: BTreeMap::new() })
    }

    /// Returns the next name in a numbered series. Ranks that make the same calls get the same names.
    pub fn next(&mut self, series: String) -> String {
        let count = self.counts.entry(series.clone()).or_default();
        *count += 1;
        format!("{series}.{count}")
    }

    /// Writes a file atomically, so that no other rank sees part of it.
    pub fn write(&self, name: &str, contents: &[u8]) -> Result {
        let draft = self.folder.join(format!("draft.{}", self.rank));
        let written = fs::write(&draft, contents).and_then(|()| fs::rename(draft, self.folder.join(name)));
        written.or_else(|_| fail(status::NCCL_SYSTEM_ERROR))
    }

    pub fn has(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    /// Reads a file and removes it.
    pub fn take(&self, name: &str) -> Option<Vec<u8>> {
        let contents = fs::read(self.folder.join(name)).ok()?;
        fs::remove_file(self.folder.join(name)).ok().map(|()| contents)
    }

    /// Reads the file that each rank has shared under `name`, or returns `None` until all have.
    pub fn gather(&self, name: &str) -> Option<Vec<Vec<u8>>> {
        let names = (0..self.size).map(|rank| format!("{name}.{rank}"));
        names
            .clone()
            .all(|name| self.has(&name))
            .then(|| names.map(|name| fs::read(self.folder.join(name)).ok()).collect())?
    }

    /// Writes this rank's file under `name`, for [`Mailbox::gather`].
    pub fn share(&self, name: &str, contents: &[u8]) -> Result {
        self.write(&format!("{name}.{}", self.rank), contents)
    }

    pub fn join(&self, device: usize) -> Result {
        fs::create_dir_all(&self.folder).or_else(|_| fail(status::NCCL_SYSTEM_ERROR))?;
        require!(
            !self.has(&format!("joined.{}", self.rank)),
            NCCL_INVALID_USAGE,
            "rank {} has joined already",
            self.rank
        );
        self.share("joined", &[device, self.size].map(usize::to_le_bytes).concat())
    }

    /// Returns whether every rank has joined, and fails if they are inconsistent. All processes are assumed
    /// to be on one host, so no two ranks may have the same device number.
    pub fn have_all_joined(&self) -> std::result::Result<bool, String> {
        let Some(mut all) = self.gather("joined") else { return Ok(false) };
        all.sort();
        match all.windows(2).map(|pair| (pair[0][..8] == pair[1][..8], pair[0][8..] != pair[1][8..])).max() {
            Some((true, _)) => Err("two ranks have the same GPU".into()),
            Some((_, true)) => Err("the ranks differ on how many there are".into()),
            _ => Ok(true),
        }
    }

    pub fn finalize(&self) -> Result {
        self.share("ended", &[])
    }

    pub fn have_all_ended(&self) -> bool {
        self.gather("ended").is_some()
    }
}

/// The last rank to leave removes the folder.
impl Drop for Mailbox {
    fn drop(&mut self) {
        let _ = self.finalize().and_then(|()| self.share("left", &[]));
        if (0..self.size)
            .all(|rank| self.has(&format!("left.{rank}")) || !self.has(&format!("joined.{rank}")))
        {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}
