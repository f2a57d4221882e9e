//! Pitchstone's IR, passes, CUDA C printer and compiler driver. Not for direct use: depend on `pitchstone`.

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
    /// Whether to run the passes that only make code faster. They never change a result.
    pub optimise: bool,
    /// The GPUs to lower for.
    pub target: Target,
    /// The passes after which the IR is added to [`Program::dumps`], by the names of [`pass_names`].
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
    /// Its thread-level IR.
    pub kernel: Kernel,
    /// The same as CUDA C.
    pub source: String,
    /// The line of Rust that each line of `source` came from.
    pub source_map: SourceMap,
    /// What the host does before each launch.
    pub plan: Plan,
    /// The IR as text, after each pass that [`Options::dump`] names.
    pub dumps: String,
    /// The kernel as it was recorded, if its items might race.
    pub recorded: Option<Kernel>,
}

impl Program {
    /// A form of the kernel in which the sanitizer can tell items apart, with its own plan, unless they plainly cannot race.
    pub fn with_items_marked(&self) -> Option<(Kernel, Plan)> {
        let recorded = self.recorded.as_ref()?;
        on_deep_stack(|| items::marked(Kernel { name: self.kernel.name.clone(), ..recorded.clone() }))
    }
}

/// Turns a recorded kernel into CUDA C, or says which line cannot be honoured.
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

/// The CUDA C of a kernel that has been lowered.
pub fn cuda_source(kernel: &Kernel, linkage: Linkage) -> (String, SourceMap) {
    on_deep_stack(|| print::source(kernel, linkage))
}
