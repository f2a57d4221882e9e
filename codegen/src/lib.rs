//! Pitchstone's IR, passes, CUDA C printer and compiler driver. Not for direct use: depend on `pitchstone`.
//!
//! The `dsl` crate records a kernel as [IR](ir), through the [`builder`]. [`lower`] runs the passes on that
//! IR and returns a [`Program`]: the CUDA C, and the [`Plan`] that the host runs before each launch. The
//! [`toolchain`] compiles the CUDA C.
//!
//! `docs/compiler.md` lists the passes, and `docs/walkthrough.md` follows one kernel through all of them.

mod analysis;
pub mod builder;
pub mod image;
pub mod intervals;
pub mod ir;
mod items;
mod passes;
mod plan;
mod print;
mod source_map;
mod stack;
mod target;
pub mod toolchain;

use ir::{Fault, Kernel};
pub use passes::pass_names;
pub use plan::{Plan, Shape};
pub use print::{HostPrinter, host_intrinsics, is_reserved_in_c};
pub use source_map::{RustLine, SourceMap};
pub use stack::{STACK_BYTES, on_deep_stack, on_kept_stack};
pub use target::Target;

/// How to lower a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// Whether to run the optional passes, which make code faster and never change a result.
    pub optimise: bool,
    /// The GPUs to lower for.
    pub target: Target,
    /// The passes after which to append the IR to [`Program::dumps`], named as in [`pass_names`].
    pub dump: Vec<&'static str>,
}

impl Default for Options {
    fn default() -> Options {
        Options { optimise: true, target: Target::default(), dump: Vec::new() }
    }
}

/// A kernel that is ready to compile or simulate.
#[derive(Clone, Debug)]
pub struct Program {
    /// The thread-level IR, which the simulator can run.
    pub kernel: Kernel,
    /// The CUDA C that was printed from `kernel`.
    pub source: String,
    /// The line of Rust that each line of `source` came from.
    pub source_map: SourceMap,
    /// The program that the host runs before each launch.
    pub plan: Plan,
    /// The IR as text, after each pass that [`Options::dump`] names.
    pub dumps: String,
    /// The kernel before lowering. It is kept only if its items might race, for
    /// [`Program::with_items_marked`].
    pub recorded: Option<Kernel>,
}

impl Program {
    /// Lowers the kernel again for the sanitizer, with the boundaries of its items marked and no optional
    /// pass.
    ///
    /// Returns `None` if the items cannot race, or if the kernel cannot be lowered in that form.
    pub fn with_items_marked(&self) -> Option<(Kernel, Plan)> {
        let recorded = self.recorded.as_ref()?;
        on_deep_stack(|| items::marked(Kernel { name: self.kernel.name.clone(), ..recorded.clone() }))
    }
}

/// Lowers a recorded kernel to thread-level IR, CUDA C and a launch plan.
///
/// Fails, with the line of Rust at fault, if a pass refuses the kernel: for example, if a collective is under
/// divergent control flow, or if the kernel needs more shared memory than any GPU has.
pub fn lower(kernel: Kernel, options: &Options) -> Result<Program, Fault> {
    on_deep_stack(|| {
        let (mut dumps, recorded) = (String::new(), items::may_race(&kernel).then(|| kernel.clone()));
        let (mut kernel, plan) = passes::lower(kernel, options, &mut dumps)?;
        kernel.name = print::symbol(&kernel.name);
        let (source, source_map) = print::source(&kernel, Linkage::C);
        Ok(Program { kernel, source, source_map, plan, dumps, recorded })
    })
}

/// How the symbol of a printed kernel is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// `extern "C"`: the symbol is the kernel's name, by which a driver finds it.
    C,
    /// The symbol is mangled, so that kernels of one name in different namespaces stay apart.
    Cpp,
}

/// Prints a lowered kernel as CUDA C, and returns the text with its source map.
pub fn cuda_source(kernel: &Kernel, linkage: Linkage) -> (String, SourceMap) {
    on_deep_stack(|| print::source(kernel, linkage))
}
