//! Steering a loaded stand-in, and asking what it saw.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use elf::ElfBytes;
use elf::endian::NativeEndian;
use libloading::Library;
use tempfile::TempDir;

use crate::{Pose, entry};

/// Arguments that the driver received. A location is a `CUmemLocation`'s type and id; where an older entry
/// point took a device's number, it is the location that the number means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are named as in cuda.h")]
pub enum Received {
    Pool { allocation_type: u32, location: (u32, i32) },
    PoolAccess { location: (u32, i32), flags: u32 },
    ReleaseThreshold(u64),
    Advice { advice: u32, location: (u32, i32), bytes: u64 },
    Prefetch { location: (u32, i32), bytes: u64 },
}

/// A call that is to fail, and have no effect. A sticky code stays, as a real one does.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    /// The entry point, or `None` for any.
    pub call: Option<&'static str>,
    /// How many such calls succeed first.
    pub skip: u64,
    /// The `CUresult`.
    pub code: u32,
}

/// What a stand-in has seen.
#[derive(Clone, Debug)]
pub struct Report {
    /// How often each entry point was called since the last report.
    pub calls: BTreeMap<&'static str, u64>,
    /// The last 4096 since the last report.
    pub received: Vec<Received>,
    /// The call that a [`Failure`] hit since the last report.
    pub failed: Option<&'static str>,
    /// The kind of each thing that has been made and not destroyed, such as `"stream"`, in order of name.
    pub live: Vec<&'static str>,
}

impl Report {
    /// The number of calls to entry points whose names hold `part`.
    pub fn count(&self, part: &str) -> u64 {
        self.calls.iter().filter(|(name, _)| name.contains(part)).map(|(_, count)| count).sum()
    }
}

/// The shared library and the rlib come from one run of rustc and use one allocator, so Rust's types can
/// cross.
struct Controls {
    pose_as: fn(Pose),
    fail: fn(Option<Failure>),
    report: fn() -> Report,
    violations: fn() -> Vec<String>,
    pageable_copy_in_flight: fn() -> bool,
}

#[unsafe(no_mangle)]
static PITCHSTONE_STAND_IN_CONTROLS: Controls = Controls {
    pose_as: entry::pose_as,
    fail: |failure| entry::with_driver(|driver| driver.failure = failure),
    report: || {
        entry::with_driver(|driver| Report {
            calls: std::mem::take(&mut driver.calls),
            received: std::mem::take(&mut driver.received).into(),
            failed: driver.failed.take(),
            live: driver.live(),
        })
    },
    violations: entry::take_violations,
    pageable_copy_in_flight: || {
        entry::with_driver(|driver| driver.streams.values().any(|stream| stream.pageable.is_some()))
    },
};

/// A test's own copy of the driver, which shares nothing with any other. Dropping it panics if it saw a
/// violation that the test has not claimed.
pub struct StandIn {
    pose: Pose,
    path: PathBuf,
    controls: &'static Controls,
    _folder: TempDir,
}

impl StandIn {
    /// Loads a driver that poses as `pose`, and lacks the symbols that are newer than it.
    pub fn new(pose: Pose) -> StandIn {
        StandIn::lacking(pose, &[])
    }

    /// As [`new`](Self::new), for a driver that also lacks `symbols`.
    ///
    /// # Panics
    /// If cargo has not built the shared library beside the running test, or if a symbol is unknown.
    pub fn lacking(pose: Pose, symbols: &[&'static str]) -> StandIn {
        StandIn::load(pose, symbols, |_| ())
    }

    /// As [`new`](Self::new), with the SONAME `libcuda.so`. cudarc asks for that name first, so it takes this library
    /// even on a machine that has a real driver.
    pub fn for_cudarc(pose: Pose) -> StandIn {
        StandIn::load(pose, &[], |library| {
            let name = find_soname(library).expect("the stand-in has a SONAME");
            library[name + "libcuda.so".len()] = 0;
        })
    }

    fn load(pose: Pose, symbols: &[&'static str], patch: fn(&mut [u8])) -> StandIn {
        let built = std::env::current_exe()
            .expect("a program has a path")
            .with_file_name("libpitchstone_stand_in.so");
        let mut bytes =
            fs::read(&built).unwrap_or_else(|error| panic!("cannot read {}: {error}", built.display()));
        for symbol in symbols.iter().copied().chain(pose.absent_symbols()) {
            let name = find_symbol(&bytes, symbol).unwrap_or_else(|| panic!("the stand-in has no {symbol}"));
            // Under another name the loader does not find it.
            bytes[name] = b'_';
        }
        patch(&mut bytes);
        // Beside the original, since the system's temporary folder may forbid programs.
        let folder =
            TempDir::with_prefix_in("stand-in-", built.with_file_name("")).expect("a folder for the copy");
        let path = folder.path().join("libcuda.so.1");
        fs::write(&path, bytes).expect("room for the copy");

        // SAFETY: it is this crate, so its initialisers are std's, and the symbol has this type. It is never
        // unloaded.
        let controls = unsafe {
            let library = Library::new(&path).expect("the stand-in loads");
            &**library.get::<*const Controls>("PITCHSTONE_STAND_IN_CONTROLS").expect("it has its controls")
        };
        (controls.pose_as)(pose);
        StandIn { pose, path, controls, _folder: folder }
    }

    /// The library, for `PITCHSTONE_DRIVER` or `dlopen`.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Plans a failure, or with `None` calls one off.
    pub fn fail(&self, failure: impl Into<Option<Failure>>) {
        (self.controls.fail)(failure.into());
    }

    /// What it has seen since the last report, and what is live now.
    pub fn report(&self) -> Report {
        (self.controls.report)()
    }

    /// Whether an asynchronous copy to or from pageable memory has not been waited for. Today's drivers are
    /// done with that memory when the call returns, and so is this one, since cudarc relies on it; but CUDA
    /// does not promise it.
    pub fn pageable_copy_in_flight(&self) -> bool {
        (self.controls.pageable_copy_in_flight)()
    }

    /// Forgets everything, a sticky error included, as restarting the process would. Its memory is freed, so
    /// nothing that was made on it may be used again.
    pub fn restart(&mut self) {
        (self.controls.pose_as)(self.pose);
    }

    /// Claims the violations so far, each as `"call: what was wrong"`.
    pub fn violations(&self) -> Vec<String> {
        (self.controls.violations)()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        let violations = self.violations();
        assert!(violations.is_empty() || std::thread::panicking(), "the driver was misused: {violations:#?}");
    }
}

/// Where in the file a dynamic symbol's name starts.
fn find_symbol(library: &[u8], name: &str) -> Option<usize> {
    let file = ElfBytes::<NativeEndian>::minimal_parse(library).ok()?;
    let (symbols, names) = file.dynamic_symbol_table().ok()??;
    let mut all = symbols.iter().filter_map(|symbol| names.get_raw(symbol.st_name as usize).ok());
    Some(all.find(|found| *found == name.as_bytes())?.as_ptr().addr() - library.as_ptr().addr())
}

/// Where in the file its SONAME starts.
fn find_soname(library: &[u8]) -> Option<usize> {
    let file = ElfBytes::<NativeEndian>::minimal_parse(library).ok()?;
    let entry = file.dynamic().ok()??.iter().find(|entry| entry.d_tag == elf::abi::DT_SONAME)?;
    let (_, names) = file.dynamic_symbol_table().ok()??;
    Some(names.get_raw(entry.d_val() as usize).ok()?.as_ptr().addr() - library.as_ptr().addr())
}
