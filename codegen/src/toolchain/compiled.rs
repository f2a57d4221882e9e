//! The output of a compiler: the image, its PTX, and ptxas's report.

use std::path::PathBuf;

/// A compiled `.cu` file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// The bytes for `cuModuleLoadData`. nvcc writes a fat binary with SASS and uncompressed PTX. NVRTC writes a cubin,
    /// or PTX that ends in NUL if the GPU is newer than NVRTC.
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

/// The registers and memory that a kernel uses, as ptxas reports them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resources {
    /// Registers for each thread.
    pub registers: u32,
    /// Static shared memory for each block.
    pub shared_bytes: u32,
    /// Local memory for each thread.
    pub stack_bytes: u32,
    /// Bytes of register spill stores.
    pub spill_store_bytes: u32,
    /// Bytes of register spill loads.
    pub spill_load_bytes: u32,
}

impl Compiled {
    /// Wraps an image that was compiled elsewhere, and so has no `.cu` file. If `ptx` is `None`, the PTX is whatever the
    /// image holds uncompressed, which may be nothing.
    pub fn prebuilt(image: Vec<u8>, ptx: Option<String>, log: String) -> Compiled {
        let ptx = ptx.unwrap_or_else(|| crate::image::plain_ptx(&image).unwrap_or_default().to_owned());
        Output { image, ptx, log }.finish(PathBuf::new(), false)
    }

    /// Returns ptxas's report on the kernel whose symbol is `entry`, if there is one.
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
