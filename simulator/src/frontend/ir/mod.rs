//! The front end for Pitchstone's own IR, once it has been lowered to thread level.
//!
//! Each temporary and variable gets a register, and structured control flow becomes branches. Unlike PTX, the
//! IR names the array of every access, so each array gets its own bounds and lifetime. Malformed or unlowered
//! IR is refused with an error.

mod collective;
mod declare;
mod expression;
mod matrix;
mod ops;
mod statement;

use std::collections::HashMap;
use std::sync::Arc;

use pitchstone_codegen::ir::{self, Level, Type, Value};

use crate::program::{Access, Buffer, Builder, Label, Program, Reg};
use crate::{Error, Result};

/// A result whose error says why a statement cannot be loaded.
type Refusal<T = ()> = std::result::Result<T, String>;

/// An IR buffer's counterpart in the program.
#[derive(Clone, Copy)]
struct LoadedBuffer {
    /// The index into [`Program::buffers`].
    index: u32,
    /// The register of the buffer's lifetime tag (see [`Access`]). The tag changes at each `Alloc`, so that
    /// data left by an earlier instance or by another buffer reads as uninitialised.
    tag: Reg,
}

/// The state of one kernel's translation.
struct Loader<'a> {
    kernel: &'a ir::Kernel,
    code: Builder,
    temps: HashMap<u32, Reg>,
    vars: Vec<Reg>,
    buffers: HashMap<ir::BufferId, LoadedBuffer>,
    /// For each enclosing labelled statement, its IR label and the target of a `Break` from it.
    ends: Vec<(ir::Label, Label)>,
    /// The index of the fault record's buffer, if the kernel has one.
    fault_record: Option<u32>,
    /// The level of the innermost item that has been marked.
    level: Level,
    /// The interned names of source files.
    files: HashMap<&'static str, Arc<str>>,
}

/// Translates a thread-level kernel, with all its versions.
pub fn load(kernel: &ir::Kernel) -> Result<Program> {
    let mut loader = Loader {
        kernel,
        code: Builder::new(&kernel.name, true),
        temps: HashMap::new(),
        vars: Vec::new(),
        buffers: HashMap::new(),
        ends: Vec::new(),
        fault_record: None,
        level: Level::Grid,
        files: HashMap::new(),
    };
    let body = kernel.all_versions();
    match loader.declare(&body).and_then(|()| loader.block(&body)) {
        Ok(()) => Ok(loader.code.finish()),
        Err(why) => {
            let at = loader.code.origin.source.map(|line| format!(" at {line}")).unwrap_or_default();
            Err(Error::InvalidImage(format!("cannot load the IR of `{}`{at}: {why}", kernel.name)))
        }
    }
}

fn require(holds: bool, why: impl FnOnce() -> String) -> Refusal {
    if holds { Ok(()) } else { Err(why()) }
}

impl Loader<'_> {
    /// Returns the register that holds `value`.
    fn value(&mut self, value: Value) -> Refusal<Reg> {
        match value {
            Value::Const(scalar) => Ok(self.code.constant(scalar.bits())),
            Value::Temp(temp) => {
                self.temps.get(&temp.id).copied().ok_or_else(|| format!("{temp:?} is undefined"))
            }
        }
    }

    fn values(&mut self, values: &[Value]) -> Refusal<Vec<Reg>> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    /// Allocates the register for a temporary.
    fn define(&mut self, temp: ir::Temp) -> Reg {
        let reg = self.code.register();
        self.temps.insert(temp.id, reg);
        reg
    }

    fn var(&self, var: ir::Var) -> Refusal<Reg> {
        self.vars.get(var.id as usize).copied().ok_or_else(|| format!("{var:?} is undeclared"))
    }

    fn buffer(&self, id: ir::BufferId) -> Refusal<LoadedBuffer> {
        self.buffers.get(&id).copied().ok_or_else(|| format!("{id:?} has neither a parameter nor an `Alloc`"))
    }

    /// Describes an access to `count` scalars at `place`. Also returns its first two source registers, which
    /// hold the index and the lifetime tag.
    fn access(&mut self, place: ir::Place, ty: Type, count: usize) -> Refusal<(Access, Vec<Reg>)> {
        let LoadedBuffer { index, tag } = self.buffer(place.buffer)?;
        let Buffer { space, element, .. } = self.code.program.buffers[index as usize];
        let plain = Access::new(space, ty.size(), count);
        let access =
            Access { buffer: index, scale: element, offset: i64::from(place.offset) as u64, ..plain };
        let mut index = self.value(place.index)?;
        if place.index.ty().is_signed() {
            // The extension is part of the access, which counts as one instruction.
            let counted = std::mem::replace(&mut self.code.counted, false);
            index = self.code.value(ops::cast(place.index.ty(), Type::U64), &[index]);
            self.code.counted = counted;
        }
        Ok((access, vec![index, tag]))
    }
}
