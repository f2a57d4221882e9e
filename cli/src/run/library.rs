//! The Pitchstone that scripts get.
//!
//! The command carries the sources of the library that it was built with, so it goes on working when its checkout
//! changes or goes. One that was installed from a registry carries none, and asks that for its own version.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use toml::Table;

use crate::builds::{Builds, remove};
use crate::cannot;

include!(concat!(env!("OUT_DIR"), "/library.rs"));

/// The folder of the library's sources, if the command has any. The caller holds the lock.
pub fn unpack(builds: &Builds) -> Result<Option<PathBuf>> {
    let folder = builds.library().join(HASH);
    if !FILES.is_empty() && !folder.exists() {
        let unfinished = builds.library().join("unfinished");
        remove(&unfinished)?;
        for &(name, bytes) in FILES {
            let bytes = if name == "Cargo.toml" { &library_only(bytes)? } else { bytes };
            super::update(&unfinished.join(name), bytes)?;
        }
        fs::rename(&unfinished, &folder).with_context(cannot("create", &folder))?;
    }
    Ok((!FILES.is_empty()).then_some(folder))
}

/// Cargo refuses a manifest that lists a target whose file is missing.
fn library_only(manifest: &[u8]) -> Result<Vec<u8>> {
    let mut manifest: Table = toml::from_slice(manifest)?;
    manifest.retain(|key, _| !["bench", "example", "test"].contains(&key));
    Ok(manifest.to_string().into_bytes())
}

/// The versions of its dependencies that the library was tested with.
pub fn lock_file() -> Option<&'static [u8]> {
    FILES.iter().find(|(name, _)| *name == "Cargo.lock").map(|(_, bytes)| *bytes)
}
