//! The files that remember tuning results, in the format that `docs/tuning.md` describes.
//!
//! These files are user data, not a cache. Every later release must find and read them, so neither the scheme
//! for their names nor version 1 of their text may change.

use std::fmt::Write as _;
use std::fs;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::time::Duration;

use pitchstone_codegen::toolchain::Environment;
use sha2::{Digest, Sha256};

use crate::prelude::Properties;

const FORMAT: &str = "pitchstone tuning";
const VERSION: &str = "1";

/// One `trial` line of a file.
pub struct Entry {
    pub variant: String,
    pub threads: u32,
    /// The median time, or `None` if the candidate could not be built.
    pub time: Option<Duration>,
}

/// The file for one job on one kind of device.
pub struct Store {
    /// The file's path, or `None` if no folder was chosen and the user has no data folder.
    path: Option<PathBuf>,
    /// The `name` and `device` lines, whose hash is also the file's name.
    header: [String; 2],
}

impl Store {
    pub fn new(folder: Option<PathBuf>, name: &str, device: &Properties) -> Store {
        let (major, minor) = device.compute_capability;
        let header = [format!("name {name}"), format!("device {} (sm_{major}{minor})", device.name)];
        let digest = Sha256::digest(header.join("\n"));
        let file = digest[..16].iter().map(|byte| format!("{byte:02x}")).collect::<String>() + ".txt";
        let folder = folder
            .or_else(|| Environment::current().path("PITCHSTONE_TUNING"))
            .or_else(|| Some(dirs::data_local_dir()?.join("pitchstone").join("tuning")));
        Store { path: folder.map(|folder| folder.join(file)), header }
    }

    /// Returns the stored entries, or `None` if there is no file. `variants` are the names being tuned, which
    /// [`without_comment`] needs.
    pub fn read(&self, variants: &[&str]) -> Result<Option<Vec<Entry>>, String> {
        let Some(path) = &self.path else { return Ok(None) };
        let entries = match fs::read_to_string(path) {
            Err(why) if matches!(why.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            read => read.map_err(|why| why.to_string()).and_then(|text| self.parse(&text, variants)),
        };
        let advise =
            |why| format!("cannot read {}: {why}. Delete it, or replace it with `again()`", path.display());
        entries.map(Some).map_err(advise)
    }

    fn parse(&self, text: &str, variants: &[&str]) -> Result<Vec<Entry>, String> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        let lines: Vec<(usize, &str)> = lines.filter(|(_, line)| !line.is_empty()).collect();
        match lines.first().and_then(|(_, line)| line.strip_prefix(FORMAT)).map(str::trim) {
            Some(VERSION) => {}
            Some(later) if later.parse::<u32>().is_ok_and(|version| version > 1) => {
                return Err(format!("it has version {later} of the format, which takes a later Pitchstone"));
            }
            _ => return Err(format!("it does not start with `{FORMAT} {VERSION}`")),
        }
        let end = lines.iter().position(|(_, line)| line.split([' ', '\t', '#']).next() == Some("end"));
        let Some(([_, (_, name), (_, device), trials @ ..], rest)) = end.map(|end| lines.split_at(end))
        else {
            return Err("it is cut short".into());
        };
        if let Some((number, _)) = rest.iter().find(|(_, line)| *line != "end").or(rest.get(1)) {
            return Err(format!("line {number} has text after `end`"));
        }
        if [*name, *device] != self.header {
            return Err(format!("it is for another job or device: `{name}`, `{device}`"));
        }
        let read = |&(number, line): &(usize, &str)| {
            entry(line).ok_or_else(|| format!("line {number} is not `trial THREADS NANOSECONDS VARIANT`"))
        };
        let mut entries = trials.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        // The first entry for a candidate is the one that counts, so exact names go before those that match
        // only once a comment is removed.
        entries.sort_by_key(|entry| !variants.contains(&&*entry.variant));
        for entry in &mut entries {
            entry.variant = without_comment(&entry.variant, variants).to_owned();
        }
        Ok(entries)
    }

    /// Replaces the file with one that holds `entries`.
    pub fn write(&self, entries: &[Entry]) -> Result<(), String> {
        let path = self.path.as_ref().ok_or("there is no data folder; set PITCHSTONE_TUNING")?;
        let mut text = format!("{FORMAT} {VERSION}\n{}\n", self.header.join("\n"));
        for Entry { variant, threads, time } in entries {
            let time = time.map_or("-".into(), |time| time.as_nanos().to_string());
            let _ = writeln!(text, "trial {threads} {time} {variant}");
        }
        write_atomically(path, &(text + "end\n"))
            .map_err(|why| format!("cannot write {}: {why}", path.display()))
    }
}

/// Strips a trailing comment from the variant name in `text`. A name may itself contain `#` or `//`, so the
/// longest of `variants` that fits decides where the comment starts.
fn without_comment<'a>(text: &'a str, variants: &[&'a str]) -> &'a str {
    let is_comment = |rest: &str| {
        rest.starts_with([' ', '\t']) && ["#", "//"].iter().any(|sign| rest.trim_start().starts_with(sign))
    };
    let names = variants
        .iter()
        .copied()
        .filter(|name| *name == text || text.strip_prefix(name).is_some_and(is_comment));
    names.max_by_key(|name| name.len()).unwrap_or(text)
}

/// Splits `text` into its first word and the rest.
fn first_word(text: &str) -> Option<(&str, &str)> {
    text.split_once([' ', '\t']).map(|(word, rest)| (word, rest.trim_start()))
}

/// Parses a `trial` line.
fn entry(line: &str) -> Option<Entry> {
    let ("trial", rest) = first_word(line)? else { return None };
    let (threads, rest) = first_word(rest)?;
    let (time, variant) = first_word(rest)?;
    let time = if time == "-" { None } else { Some(Duration::from_nanos(time.parse().ok()?)) };
    Some(Entry { variant: variant.to_owned(), threads: threads.parse().ok()?, time })
}

/// Replaces a file by a rename, so that a reader sees the old text or the new, and never part of one.
fn write_atomically(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|why| why.error)
}
