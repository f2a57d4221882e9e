//! The copy of Pitchstone that scripts are built against.
//!
//! `build.rs` embeds the library's sources in the command, as `FILES` and their `HASH`, so scripts keep
//! working when the checkout changes or is deleted. A command installed from a registry embeds none, and
//! scripts then depend on the same version from the registry.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use toml::Table;

use crate::builds::{Builds, remove};
use crate::cannot;

include!(concat!(env!("OUT_DIR"), "/library.rs"));

/// Writes the embedded sources to the cache if they are not there yet, and returns their folder. Returns
/// `None` if none are embedded. The caller must hold [`Builds::lock`].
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

/// Removes the benchmarks, examples and tests from the root manifest. Their files are not embedded, and cargo
/// rejects a target whose file is missing.
fn library_only(manifest: &[u8]) -> Result<Vec<u8>> {
    let mut manifest: Table = toml::from_slice(manifest)?;
    manifest.retain(|key, _| !["bench", "example", "test"].contains(&key));
    Ok(manifest.to_string().into_bytes())
}

/// Returns the embedded `Cargo.lock`, which pins the dependencies that the library was tested with.
pub fn lock_file() -> Option<&'static [u8]> {
    FILES.iter().find(|(name, _)| *name == "Cargo.lock").map(|(_, bytes)| *bytes)
}
