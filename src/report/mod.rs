//! An HTML report on kernels: their Rust, CUDA C and PTX side by side, with the cost of each line. It needs
//! the feature `report`.
//!
//! ```
//! use pitchstone::prelude::*;
//! use pitchstone::report::Report;
//!
//! let report = Report::of(|cuda| {
//!     let reverse = cuda.capture(128, kernel_fn!(|xs: Pull<f32>| xs.rev().push()))?;
//!     reverse.call((&cuda.filled(4096, 1.0)?,))
//! })?;
//! println!("{report}"); // a row of totals for each kernel
//! std::fs::write(std::env::temp_dir().join("reverse.html"), report.html())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod html;
mod kernel;
mod listing;
mod metrics;

use std::fmt;

use pitchstone_runtime::Cuda;

use crate::__private::new_error;
use crate::{ErrorKind, Result};
use kernel::KernelReport;
use metrics::METRICS;

/// The generated code of some kernels, and the work that they did. `Display` prints a table of each kernel's
/// totals.
///
/// The figures are the simulator's counts. They show work, and do not predict time.
#[derive(Clone)]
pub struct Report {
    kernels: Vec<KernelReport>,
}

impl Report {
    /// Opens a simulator, and reports on every kernel that `body` launches on it from this thread.
    ///
    /// The launches of each kernel are added up. It is an error if `body` launches nothing, or if a launch
    /// fails.
    pub fn of<T>(body: impl FnOnce(&Cuda) -> Result<T>) -> Result<Report> {
        let cuda = Cuda::simulator()?;
        let (_, profile) = cuda.profile(|| body(&cuda))?;
        cuda.sync()?;
        let kernels = KernelReport::gather(profile.__launches());
        if kernels.is_empty() {
            let why = "there is nothing to report: launch a kernel, on some elements, with the `Cuda` that \
                       `Report::of` lends";
            return Err(new_error(ErrorKind::InvalidInput, why));
        }
        Ok(Report { kernels })
    }

    /// Returns the report as one self-contained HTML page, which quotes the Rust files that the kernels came
    /// from.
    ///
    /// Without nvcc or NVRTC the page has no PTX, registers or occupancy, and its instruction counts are
    /// statements of Pitchstone's IR.
    pub fn html(&self) -> String {
        html::page(&self.kernels)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.kernels.iter().map(|kernel| kernel.name().len()).max().unwrap_or(0);
        write!(f, "{:width$}", "")?;
        METRICS.iter().try_for_each(|metric| write!(f, "  {}", metric.name))?;
        for kernel in &self.kernels {
            write!(f, "\n{:width$}", kernel.name())?;
            for metric in &METRICS {
                write!(f, "  {:>1$}", (metric.of)(&kernel.total), metric.name.len())?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Report")
            .field(&self.kernels.iter().map(KernelReport::name).collect::<Vec<_>>())
            .finish()
    }
}
