//! The test's side of the stand-in: loads a private copy of the driver, injects failures, and reports what it
//! saw.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use elf::ElfBytes;
use elf::endian::NativeEndian;
use libloading::Library;
use tempfile::TempDir;

use crate::{Pose, entry};

/// Arguments that the driver received. A location is the type and id of a `CUmemLocation`. Where an older
/// entry point takes a device number, that is converted to a location.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are named as in cuda.h")]
pub enum Received {
    Pool { allocation_type: u32, location: (u32, i32) },
    PoolAccess { location: (u32, i32), flags: u32 },
    ReleaseThreshold(u64),
    Advice { advice: u32, location: (u32, i32), bytes: u64 },
    Prefetch { location: (u32, i32), bytes: u64 },
}

/// A failure to inject: the call returns an error and has no effect. A sticky code then stays, as a real one
/// does.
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
    /// The last 4096 recorded arguments since the last report.
    pub received: Vec<Received>,
    /// The call that a [`Failure`] hit since the last report.
    pub failed: Option<&'static str>,
    /// The kind of each object that has been created and not destroyed, such as `"stream"`, sorted by name.
    pub live: Vec<&'static str>,
}

impl Report {
    /// Returns the number of calls to entry points whose names contain `part`.
    pub fn count(&self, part: &str) -> u64 {
        self.calls.iter().filter(|(name, _)| name.contains(part)).map(|(_, count)| count).sum()
    }
}

/// The functions through which a test controls its loaded copy. The shared library and the rlib come from one
/// run of rustc and use one allocator, so Rust types can cross between them.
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

/// A test's own copy of the driver, which shares no state with any other. Dropping it panics if there was a
/// violation that the test has not taken with [`StandIn::violations`].
pub struct StandIn {
    pose: Pose,
    path: PathBuf,
    controls: &'static Controls,
    _folder: TempDir,
}

impl StandIn {
    /// Loads a driver that emulates the machine `pose`, without the symbols that are newer than its CUDA
    /// version.
    pub fn new(pose: Pose) -> StandIn {
        StandIn::lacking(pose, &[])
    }

    /// Loads a driver as [`new`](Self::new) does, and also removes `symbols` from it.
    ///
    /// # Panics
    ///
    /// If cargo has not built the shared library beside the running test, or if a symbol is unknown.
    pub fn lacking(pose: Pose, symbols: &[&'static str]) -> StandIn {
        StandIn::load(pose, symbols, |_| ())
    }

    /// Loads a driver as [`new`](Self::new) does, with the SONAME `libcuda.so`. cudarc asks for that name
    /// first, so it gets this library even on a machine that has a real driver.
    pub fn for_cudarc(pose: Pose) -> StandIn {
        StandIn::load(pose, &[], |library| {
            let name = find_soname(library).expect("the stand-in has a SONAME");
            library[name + "libcuda.so".len()] = 0;
        })
    }

    fn load(pose: Pose, symbols: &[&'static str], patch: fn(&mut [u8])) -> StandIn {
        let built = built_library();
        let mut bytes =
            fs::read(&built).unwrap_or_else(|error| panic!("cannot read {}: {error}", built.display()));
        for symbol in symbols.iter().copied().chain(pose.absent_symbols()) {
            let name = find_symbol(&bytes, symbol).unwrap_or_else(|| panic!("the stand-in has no {symbol}"));
            // Renaming the symbol hides it from the dynamic loader.
            bytes[name] = b'_';
        }
        patch(&mut bytes);
        // The copy goes beside the original, since the system's temporary folder may be mounted `noexec`.
        let folder =
            TempDir::with_prefix_in("stand-in-", built.with_file_name("")).expect("a folder for the copy");
        let path = folder.path().join("libcuda.so.1");
        fs::write(&path, bytes).expect("room for the copy");

        // SAFETY: the library is this crate, so its only initialisers are std's, and the symbol has this
        // type. The library is never unloaded.
        let controls = unsafe {
            let library = Library::new(&path).expect("the stand-in loads");
            &**library.get::<*const Controls>("PITCHSTONE_STAND_IN_CONTROLS").expect("it has its controls")
        };
        (controls.pose_as)(pose);
        StandIn { pose, path, controls, _folder: folder }
    }

    /// Returns the library's path, for `PITCHSTONE_DRIVER` or `dlopen`.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Arranges for a call to fail. `None` cancels that.
    pub fn fail(&self, failure: impl Into<Option<Failure>>) {
        (self.controls.fail)(failure.into());
    }

    /// Returns what the driver has seen since the last report, and which objects are live.
    pub fn report(&self) -> Report {
        (self.controls.report)()
    }

    /// Returns whether an asynchronous copy to or from pageable memory has not been waited for.
    ///
    /// Current drivers have finished with that memory when the call returns, and so has this one, since
    /// cudarc relies on it. But CUDA does not promise that.
    pub fn pageable_copy_in_flight(&self) -> bool {
        (self.controls.pageable_copy_in_flight)()
    }

    /// Resets the driver, including a sticky error, as restarting the process would. All its memory is freed,
    /// so no earlier object may be used again.
    pub fn restart(&mut self) {
        (self.controls.pose_as)(self.pose);
    }

    /// Takes the violations so far, each as `"call: what was wrong"`.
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

/// Returns the file offset of a dynamic symbol's name.
fn find_symbol(library: &[u8], name: &str) -> Option<usize> {
    let file = ElfBytes::<NativeEndian>::minimal_parse(library).ok()?;
    let (symbols, names) = file.dynamic_symbol_table().ok()??;
    let mut all = symbols.iter().filter_map(|symbol| names.get_raw(symbol.st_name as usize).ok());
    Some(all.find(|found| *found == name.as_bytes())?.as_ptr().addr() - library.as_ptr().addr())
}

/// Returns the file offset of the library's SONAME.
fn find_soname(library: &[u8]) -> Option<usize> {
    let file = ElfBytes::<NativeEndian>::minimal_parse(library).ok()?;
    let entry = file.dynamic().ok()??.iter().find(|entry| entry.d_tag == elf::abi::DT_SONAME)?;
    let (_, names) = file.dynamic_symbol_table().ok()??;
    Some(names.get_raw(entry.d_val() as usize).ok()?.as_ptr().addr() - library.as_ptr().addr())
}

/// Returns the path of the shared library that cargo built. Cargo puts that folder on the library path of every test that
/// it runs, including a doctest, whose own program is in a temporary folder.
fn built_library() -> PathBuf {
    const NAME: &str = "libpitchstone_stand_in.so";
    let beside = std::env::current_exe().expect("a program has a path").with_file_name(NAME);
    let folders = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let on_path =
        std::env::split_paths(&folders).filter(|it| it.ends_with("deps")).map(|folder| folder.join(NAME));
    [beside]
        .into_iter()
        .chain(on_path)
        .find(|path| path.is_file())
        .expect("cargo has built the stand-in's library")
}
