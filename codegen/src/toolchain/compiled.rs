//! What a compiler gives back.

use std::path::PathBuf;

/// A compiled `.cu` file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// For `cuModuleLoadData`. From nvcc, a fat binary with SASS and plain PTX. From NVRTC, a cubin; or, for
    /// a GPU that is newer than NVRTC, PTX that ends in NUL.
    pub image: Vec<u8>,
    /// The PTX, with no NUL.
    pub ptx: String,
    /// The `.cu` file.
    pub source_path: PathBuf,
    /// What the compiler printed: its warnings, and ptxas's report.
    pub log: String,
    /// Whether this came from the disk cache.
    pub cached: bool,
}

/// What ptxas says that a kernel uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resources {
    /// Registers for each thread.
    pub registers: u32,
    /// Static shared memory for each block.
    pub shared_bytes: u32,
    /// Local memory for each thread.
    pub stack_bytes: u32,
    /// Bytes stored because registers ran out.
    pub spill_store_bytes: u32,
    /// Bytes loaded because registers ran out.
    pub spill_load_bytes: u32,
}

impl Compiled {
    /// An image that was compiled elsewhere, and has no `.cu` file here. Unless its PTX is given, it has what the
    /// image holds as plain text, which may be nothing.
    pub fn prebuilt(image: Vec<u8>, ptx: Option<String>, log: String) -> Compiled {
        let ptx = ptx.unwrap_or_else(|| super::nvcc::embedded_ptx(&image).unwrap_or_default().to_owned());
        Output { image, ptx, log }.finish(PathBuf::new(), false)
    }

    /// ptxas's report on the kernel whose symbol is `entry`, if there is one.
    pub fn resources(&self, entry: &str) -> Option<Resources> {
        let (_, rest) = self.log.split_once(&format!("Compiling entry function '{entry}'"))?;
        let report = rest.split("Compiling entry function").next()?;
        // The frames of functions that the kernel calls are reported in the same words.
        let (_, frame) = report.split_once(&format!("Function properties for {entry}"))?;
        let before = |text: &str, words| text.split_once(words)?.0.rsplit(' ').next()?.parse().ok();
        Some(Resources {
            registers: before(report, " registers")?,
            shared_bytes: before(report, " bytes smem").unwrap_or(0),
            stack_bytes: before(frame, " bytes stack frame")?,
            spill_store_bytes: before(frame, " bytes spill stores")?,
            spill_load_bytes: before(frame, " bytes spill loads")?,
        })
    }
}

/// The part of [`Compiled`] that a compiler makes and the cache keeps.
pub(super) struct Output {
    pub image: Vec<u8>,
    pub ptx: String,
    pub log: String,
}

impl Output {
    pub fn parts(&self) -> [&[u8]; 3] {
        [&self.image, self.ptx.as_bytes(), self.log.as_bytes()]
    }

    pub fn from_parts([image, ptx, log]: [Vec<u8>; 3]) -> Option<Output> {
        Some(Output { image, ptx: String::from_utf8(ptx).ok()?, log: String::from_utf8(log).ok()? })
    }

    pub fn finish(self, source_path: PathBuf, cached: bool) -> Compiled {
        Compiled { image: self.image, ptx: self.ptx, source_path, log: self.log, cached }
    }
}
