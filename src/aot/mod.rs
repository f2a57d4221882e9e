//! Kernels compiled ahead of time: a [`Bundle`] for Rust programs on machines with no compiler, and an [`Export`] for
//! C and C++ projects.
//!
//! A build script compiles the kernels of a crate on which both it and the program depend:
//!
//! ```no_run
//! # mod kernels {
//! #     use pitchstone::prelude::*;
//! #     #[kernel] pub fn double(xs: Pull<f32>) -> Push<f32> { xs.map(|x| x + x).push() }
//! # }
//! use pitchstone::aot::Bundle;
//!
//! fn main() -> pitchstone::Result<()> {
//!     Bundle::builder(["sm_80", "sm_90"]).kernel(256, kernels::double)?.build()?.embed("kernels")
//! }
//! ```
//!
//! The program then writes `include_bundle!("kernels")?.load(&cuda, 256, kernels::double)?` where it would write
//! `cuda.capture(256, kernels::double)?`.

mod export;

pub use export::Export;
#[doc(inline)]
pub use pitchstone_runtime::aot::{Bundle, BundleBuilder};

#[doc(inline)]
pub use crate::__include_bundle as include_bundle;

/// The [`Bundle`] that this crate's build script gave to [`Bundle::embed`] under this name, as a `Result`.
#[doc(hidden)]
#[macro_export]
macro_rules! __include_bundle {
    ($name:literal) => {{
        let bytes: &'static [u8] = ::core::include_bytes!(::core::concat!(
            ::core::env!("OUT_DIR", "`include_bundle!` needs a build script that calls `Bundle::embed`"),
            "/",
            $name,
            ".pitchstone"
        ));
        // SAFETY: the bytes come from the crate's own build, as the rest of its code does.
        unsafe { $crate::aot::Bundle::from_bytes(bytes) }
    }};
}
