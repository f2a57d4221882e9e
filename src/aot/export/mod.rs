//! Exports kernels to C and C++ projects, as a `.cu` file and a C header.

mod launcher;
mod message;
mod names;
mod operands;
mod plan;
mod types;

use std::fmt;
use std::path::Path;

use launcher::Launcher;
use pitchstone_codegen::{Program, host_intrinsics};
use pitchstone_dsl::KernelFn;
use pitchstone_dsl::element::declared::{Declared, Operand};
use types::Types;

use crate::prelude::Capture;
use crate::{Error, Result};

const COMMON: &str = include_str!("common.h");
const SUPPORT: &str = include_str!("support.cuh");

/// Kernels for a C or C++ project: a `.cu` file for nvcc, and a C header with a launcher for each. Neither needs Rust.
///
/// A launcher does what a launch from Rust does: it checks lengths, picks the grid, lends scratch memory, and returns a
/// kernel's panic with its file and line. Making an export needs no compiler and no device.
///
/// ```
/// use pitchstone::aot::Export;
/// use pitchstone::prelude::*;
///
/// #[kernel]
/// fn scale(a: f32, xs: Pull<f32>) -> Push<f32> {
///     xs.map(|x| a * x).push()
/// }
///
/// let export = Export::new("physics")?.kernel("scale", 256, scale)?;
/// assert!(export.header().contains("pitchstone_status physics_scale("));
/// # let folder = tempfile::tempdir().unwrap();
/// export.write(&folder)?; // physics.h and physics.cu
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Export {
    name: String,
    types: Types,
    launchers: Vec<Launcher>,
}

fn check_name(name: &str) -> Result<()> {
    if names::is_plain(name) {
        return Ok(());
    }
    Err(Error::invalid_input(format!(
        "{name:?} cannot be a name in C; use a letter, and then letters, digits and underscores"
    )))
}

impl Export {
    /// Starts the files `name.h` and `name.cu`. The name also begins each function and struct in them.
    pub fn new(name: &str) -> Result<Export> {
        check_name(name)?;
        Ok(Export { name: name.to_owned(), types: Types::new(name), launchers: Vec::new() })
    }

    /// Adds the kernel that `cuda.capture(threads, function)` would compile. Its launcher is called `EXPORT_NAME`,
    /// after the export's name and `name`.
    ///
    /// The kernel's structs must be `#[repr(C)]`, and the kernel may neither take a tuple nor print.
    pub fn kernel<F, A>(self, name: &str, threads: impl TryInto<i64>, function: F) -> Result<Export>
    where
        F: KernelFn<A, Signature: Declared>,
    {
        check_name(name)?;
        let program = Capture::new(function).threads(threads).name(name).__portable_program()?;
        self.with(name, &program, F::Signature::operands())
    }

    fn with(mut self, name: &str, program: &Program, operands: [Vec<Operand>; 2]) -> Result<Export> {
        let symbol = format!("{}_{name}", self.name);
        let launcher = Launcher::new(&self.name, &symbol, program, operands, &mut self.types);
        self.launchers
            .push(launcher.map_err(|why| Error::invalid_input(format!("cannot export `{name}`: {why}")))?);

        let functions = self.launchers.iter().flat_map(|launcher| &launcher.functions);
        let mut declared: Vec<&str> = functions.map(String::as_str).chain(self.types.names()).collect();
        declared.sort_unstable();
        match declared.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(Error::invalid_input(format!(
                "`{}` would be declared twice; choose another name",
                pair[0]
            ))),
            None => Ok(self),
        }
    }

    /// Returns the header, which is C11 and C++11, and includes nothing of CUDA's.
    pub fn header(&self) -> String {
        let (name, structs) = (&self.name, self.types.definitions());
        let functions: String = self.launchers.iter().map(|launcher| &*launcher.declarations).collect();
        format!(
            "// Made by Pitchstone. Build {name}.cu with nvcc, and link it.\n\n\
             #ifndef PITCHSTONE_EXPORT_{name}\n#define PITCHSTONE_EXPORT_{name}\n\n{COMMON}{structs}\n\
             #ifdef __cplusplus\nextern \"C\" {{\n#endif\n{functions}\n#ifdef __cplusplus\n}}\n#endif\n\n#endif\n"
        )
    }

    /// Returns the `.cu` file, which includes the header.
    pub fn source(&self) -> String {
        let name = &self.name;
        let all = |part: fn(&Launcher) -> &str| self.launchers.iter().map(part).collect::<String>();
        let halves = self.launchers.iter().any(|launcher| launcher.plans_halves);
        let halves = if halves { "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n" } else { "" };
        // The kernels come before the includes. Their names avoid the macros that nvcc always defines, but not those
        // of other headers.
        format!(
            "// Made by Pitchstone. It needs C++17, and no other option.\n{}\n\
             #include \"{name}.h\"\n\n{halves}#include <cuda_runtime.h>\n#include <math.h>\n#include <stdio.h>\n\
             #include <stdlib.h>\n#include <string.h>\n\n#include <initializer_list>\n#include <limits>\n\
             #include <type_traits>\n\nnamespace pitchstone_{name} {{\n\n{}\n{SUPPORT}\n}}  // namespace pitchstone_{name}\n{}",
            all(|launcher| &launcher.kernel),
            host_intrinsics(),
            all(|launcher| &launcher.definitions),
        )
    }

    /// Writes both files to a folder, which it makes if need be. A file that would not change is left as it is, so
    /// that `make` has nothing to rebuild.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        for (extension, text) in [("h", self.header()), ("cu", self.source())] {
            let path = folder.as_ref().join(format!("{}.{extension}", self.name));
            if !std::fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
                let written = std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&path, text));
                written
                    .map_err(|why| Error::invalid_input(format!("cannot write {}: {why}", path.display())))?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let functions: Vec<_> = self.launchers.iter().flat_map(|launcher| &launcher.functions).collect();
        f.debug_struct("Export")
            .field("name", &self.name)
            .field("functions", &functions)
            .finish_non_exhaustive()
    }
}
