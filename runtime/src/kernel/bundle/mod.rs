//! Bundles: kernels that were compiled ahead of time.
//!
//! A bundle holds only compiled code, keyed by the hash of its CUDA C. Loading captures the function as
//! usual, and looks up the code in the bundle in place of running a compiler. So the launch plan, the types
//! and the panic messages always come from the running program, and code that was built from a different
//! kernel is never found.

mod builder;
mod format;
mod signature;

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub use builder::BundleBuilder;
use format::{Contents, Entry, Image};
use pitchstone_codegen::Program;
use pitchstone_codegen::toolchain::Compiled;
use pitchstone_dsl::KernelFn;

use crate::error::refuse;
use crate::{Capture, Cuda, Error, ErrorKind, Kernel, Properties, Result};

/// Where a [`Cuda`] gets its kernels' machine code.
#[derive(Clone, Default)]
pub(crate) enum CodeSource {
    #[default]
    Compiler,
    Bundles(Vec<Bundle>),
    /// Uses the compiler, and also appends each program to this list, for `BundleBuilder::captures`.
    Collected(Arc<Mutex<Vec<Program>>>),
}

/// Compiled kernels, for machines that have CUDA's driver and no compiler. Clones share the code.
///
/// A bundle is a build product: only the version of Pitchstone that made it can read it.
#[derive(Clone)]
pub struct Bundle(Arc<Shared>);

struct Shared {
    bytes: Cow<'static, [u8]>,
    contents: Contents,
}

impl Bundle {
    /// Reads a bundle from the output of [`as_bytes`](Bundle::as_bytes). Fails if the bytes are damaged, or
    /// from another version of Pitchstone.
    ///
    /// # Safety
    ///
    /// The bytes must not be forged. Their checksum guards only against accidents, and they are code to be
    /// run.
    pub unsafe fn from_bytes(bytes: impl Into<Cow<'static, [u8]>>) -> Result<Bundle> {
        let bytes = bytes.into();
        Ok(Bundle(Arc::new(Shared { contents: format::read(&bytes)?, bytes })))
    }

    /// Returns the serialised bundle, to store in a file.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// Writes the bundle to `OUT_DIR`, where `include_bundle!(name)` finds it. Call this from a build script.
    pub fn embed(&self, name: &str) -> Result<()> {
        if name.is_empty() || name.contains(['/', '\\', ':']) {
            refuse!(InvalidInput, "{name:?} cannot name a bundle; use a plain word, such as \"kernels\"");
        }
        let Some(folder) = std::env::var_os("OUT_DIR") else {
            refuse!(
                InvalidInput,
                "OUT_DIR is not set; call `embed` in a build script, or keep `as_bytes` in a file"
            )
        };
        let path = PathBuf::from(folder).join(format!("{name}.pitchstone"));
        std::fs::write(&path, self.as_bytes())
            .or_else(|why| refuse!(InvalidInput, "cannot write {}: {why}", path.display()))
    }

    /// Captures and loads a kernel as [`Cuda::capture`] does, but takes the code from this bundle and never
    /// looks for a compiler.
    ///
    /// Fails if the bundle was not built with exactly this function and `threads`, or has no code for the
    /// device.
    pub fn load<F: KernelFn<A>, A>(
        &self,
        cuda: &Cuda,
        threads: impl TryInto<i64>,
        function: F,
    ) -> Result<Kernel<F::Signature>> {
        Capture::new(function).threads(threads).bundled(self).load(cuda)
    }

    /// Returns the code of `entry` for `device`. Fails if the driver is too old, or no architecture fits.
    fn compiled(&self, entry: &Entry, device: &Properties) -> Result<Compiled> {
        let (Shared { bytes, contents }, name) = (&*self.0, &entry.name);
        let ((major, minor), built) = (device.driver_version, contents.cuda_major);
        if built > major {
            refuse!(
                Unsupported,
                "the bundle's `{name}` was compiled with CUDA {built}, and the driver is of CUDA {major}.{minor}; update \
                 the driver, or build the bundle with a CUDA {major} toolkit"
            );
        }
        let Some((image, is_native)) = choose(&entry.images, device.compute_capability) else {
            let (own, archs) =
                (device.arch(), entry.images.iter().map(|image| &*image.arch).collect::<Vec<_>>());
            refuse!(
                Unsupported,
                "the bundle has `{name}` for {}, which {} cannot run; add \"{own}\" to its architectures",
                archs.join(", "),
                device.name
            );
        };
        let (ptx, code) = (&bytes[image.ptx.clone()], &bytes[image.code.clone()]);
        // ptxas's log describes the machine code, so it does not apply when the driver compiles the PTX.
        let (code, log) = if is_native { (code, image.log.clone()) } else { (ptx, String::new()) };
        Ok(Compiled::prebuilt(code.to_vec(), Some(String::from_utf8_lossy(ptx).into_owned()), log))
    }
}

/// Returns the best image for a compute capability, and whether its machine code runs there. If it does not,
/// the driver compiles its PTX.
fn choose(images: &[Image], (major, minor): (u32, u32)) -> Option<(&Image, bool)> {
    let rank = |image: &Image| {
        let (digits, own) = (image.arch.trim_matches(|c: char| !c.is_ascii_digit()), 10 * major + minor);
        let number: u32 = digits.parse().ok().filter(|&number| number <= own)?;
        let is_native = if image.arch.ends_with('a') { number == own } else { number / 10 == major };
        // PTX for a specific architecture or family (`sm_90a`, `sm_100f`) is not forward compatible.
        (is_native || image.arch.ends_with(digits)).then_some((is_native, number))
    };
    let ranked = images.iter().filter_map(|image| Some((rank(image)?, image)));
    ranked.max_by_key(|(rank, _)| *rank).map(|((is_native, _), image)| (image, is_native))
}

/// Returns the code of `program` for `device`, from the first bundle that has it.
pub(super) fn find(bundles: &[Bundle], program: &Program, device: &Properties) -> Result<Compiled> {
    let (key, mut refusal) = (format::key(program), None);
    let entries = || bundles.iter().flat_map(|it| it.0.contents.entries.iter().map(move |entry| (it, entry)));
    for (bundle, entry) in entries().filter(|(_, entry)| entry.key == key) {
        match bundle.compiled(entry, device) {
            Ok(compiled) => return Ok(compiled),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    Err(refusal.unwrap_or_else(|| {
        let why = explain(program, entries().map(|(_, entry)| entry).collect());
        Error::new(
            ErrorKind::InvalidInput,
            format!("cannot load `{}` from a bundle: {why}", program.kernel.name),
        )
    }))
}

/// Explains why no entry matches a program, by how the closest entries differ: in name, types, block size or
/// code.
fn explain(Program { kernel, .. }: &Program, entries: Vec<&Entry>) -> String {
    let list = |entries: &[&Entry], item: fn(&Entry) -> String| {
        let mut items: Vec<String> = entries.iter().map(|entry| item(entry)).collect();
        items.sort();
        items.dedup();
        items.join(", ")
    };
    let (threads, signature) = (kernel.threads, signature::describe(kernel));
    let named: Vec<&Entry> = entries.iter().copied().filter(|entry| entry.name == kernel.name).collect();
    let typed: Vec<&Entry> = named.iter().copied().filter(|entry| entry.signature == signature).collect();
    if named.is_empty() {
        format!(
            "it has only [{}]; add this kernel where the bundle is built",
            list(&entries, |it| it.name.clone())
        )
    } else if typed.is_empty() {
        let theirs = list(&named, |it| format!("`{}`", it.signature));
        format!(
            "here its types and layouts are `{signature}`, and there they are {theirs}; build the bundle with these \
             types and the same calls, and make structs `#[repr(C)]`"
        )
    } else if typed.iter().all(|entry| entry.threads != threads) {
        let theirs = list(&typed, |it| it.threads.to_string());
        format!(
            "it was built for blocks of {theirs} threads, not {threads}; use the same count in both places"
        )
    } else {
        "it was built from other code or other constants; build the bundle again, from this kernel with the same \
         features and host values"
            .to_owned()
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels: Vec<&str> = self.0.contents.entries.iter().map(|entry| &*entry.name).collect();
        f.debug_struct("Bundle")
            .field("kernels", &kernels)
            .field("bytes", &self.0.bytes.len())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rules are those of the CUDA C++ Programming Guide, on binary and PTX compatibility.
    #[test]
    fn a_device_gets_the_nearest_machine_code_or_else_the_nearest_ptx() {
        let image = |arch: &str| Image { arch: arch.into(), code: 0..0, ptx: 0..0, log: String::new() };
        let images = ["sm_80", "sm_86", "sm_90a", "sm_100f", "sm_121"].map(image);
        for (device, expected) in [
            ((7, 5), None),
            ((8, 0), Some(("sm_80", true))),
            ((8, 9), Some(("sm_86", true))),
            ((9, 0), Some(("sm_90a", true))),
            ((10, 3), Some(("sm_100f", true))),
            ((11, 0), Some(("sm_86", false))),
            ((12, 0), Some(("sm_86", false))),
            ((13, 0), Some(("sm_121", false))),
        ] {
            let chosen = choose(&images, device).map(|(image, is_native)| (&*image.arch, is_native));
            assert_eq!(chosen, expected, "{device:?}");
        }
    }
}
