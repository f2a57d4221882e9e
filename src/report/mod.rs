//! A page of HTML about kernels: their Rust, CUDA C and PTX side by side, with what each line costs. It needs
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

mod facts;
mod html;
mod listing;

use std::fmt;

use pitchstone_runtime::Cuda;

use crate::__private::new_error;
use crate::{ErrorKind, Result};
use facts::{COLUMNS, Facts};

/// What some kernels are made of, and the work that they did. `Display` prints a table of the totals.
///
/// The counts are the simulator's. They show work, and do not predict time.
#[derive(Clone)]
pub struct Report {
    kernels: Vec<Facts>,
}

impl Report {
    /// Opens a simulator, and reports on every kernel that `body` launches on it from this thread.
    ///
    /// The launches of one kernel are added up. It is an error if there is none, or if one of them fails.
    pub fn of<T>(body: impl FnOnce(&Cuda) -> Result<T>) -> Result<Report> {
        let cuda = Cuda::simulator()?;
        let (_, profile) = cuda.profile(|| body(&cuda))?;
        cuda.sync()?;
        let kernels = Facts::gather(profile.__launches());
        if kernels.is_empty() {
            let why = "there is nothing to report: launch a kernel, on some elements, with the `Cuda` that \
                       `Report::of` lends";
            return Err(new_error(ErrorKind::InvalidInput, why));
        }
        Ok(Report { kernels })
    }

    /// The whole page. It loads nothing else, and holds the text of the Rust files that the kernels came from.
    ///
    /// Without nvcc or NVRTC it has no PTX, registers or occupancy, and counts the statements of Pitchstone's IR.
    pub fn html(&self) -> String {
        html::page(&self.kernels)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.kernels.iter().map(|kernel| kernel.name().len()).max().unwrap_or(0);
        write!(f, "{:width$}", "")?;
        COLUMNS.iter().try_for_each(|column| write!(f, "  {}", column.name))?;
        for kernel in &self.kernels {
            write!(f, "\n{:width$}", kernel.name())?;
            for column in &COLUMNS {
                write!(f, "  {:>1$}", (column.of)(&kernel.total), column.name.len())?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Report").field(&self.kernels.iter().map(Facts::name).collect::<Vec<_>>()).finish()
    }
}
