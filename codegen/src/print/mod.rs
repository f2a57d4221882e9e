//! Prints thread-level IR as CUDA C.
//!
//! The source includes no header and needs no compiler flag, so nvcc and NVRTC both take it as it is. It is meant to be
//! read: values keep the user's names, small expressions are nested, and a comment cites the line of Rust whenever
//! that changes. A file has the typedefs, the helper functions that the kernel calls, the structs of its elements, its
//! constant tables, and then the kernel.

mod cursors;
mod expr;
mod helpers;
mod host;
mod inline;
mod matrix;
mod memory;
mod names;
mod narrow_atomics;
mod stmt;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

pub use host::{HostPrinter, host_intrinsics};
pub use names::is_reserved_in_c;
pub(crate) use names::symbol;

use crate::ir::{
    self, BufferId, Kernel, Label, Location, Op, Param, Role, Space, Stmt, TableId, Temp, Type, Value,
};
use crate::{Linkage, RustLine, SourceMap};
use expr::{Code, PrintExpr};
use helpers::Helper;
use inline::{Inline, Inlined};
use names::Names;

/// Returns the CUDA C of a lowered kernel, and the line of Rust that each of its lines came from.
pub(crate) fn source(kernel: &Kernel, linkage: Linkage) -> (String, SourceMap) {
    let body = kernel.all_versions();
    let mut printer = Printer {
        kernel,
        names: Names::new(kernel),
        inlined: Inlined::find(&body, |temp| kernel.temps[temp.id as usize].is_some()),
        helpers: BTreeSet::new(),
        tables: BTreeMap::new(),
        pointers: BTreeMap::new(),
        text: String::new(),
        depth: 1,
        line: None,
        citations: Vec::new(),
        opening: Vec::new(),
        loops: Vec::new(),
        targets: BTreeMap::new(),
    };
    let params: Vec<String> = kernel.params.iter().map(|&param| printer.param(param)).collect();
    printer.declarations(&body);
    printer.block(&body);

    let mut source =
        format!("// Made by Pitchstone. Launch it on any number of blocks of {} threads", kernel.threads);
    match kernel.shared_bytes {
        bytes if kernel.has_buffers_sized_at_launch() => {
            _ = writeln!(
                source,
                ", with {bytes} bytes of shared memory and more that the arguments decide.\n"
            )
        }
        0 => source += ".\n\n",
        bytes => _ = writeln!(source, ", with {bytes} bytes of shared memory.\n"),
    }
    source += helpers::TYPES;
    printer.helpers.iter().for_each(|helper| _ = write!(source, "\n{}", helper.source()));
    for id in kernel.params.iter().filter_map(|param| param.buffer()) {
        source += &printer.element_struct(id);
    }
    source += &printer.table_definitions();
    let (name, params) = (&kernel.name, params.join(",\n    "));
    let bounds = match kernel.min_blocks {
        0 => kernel.threads.to_string(),
        blocks => format!("{}, {blocks}", kernel.threads),
    };
    let linkage = if linkage == Linkage::C { "extern \"C\" " } else { "" };
    let _ =
        write!(source, "\n{linkage}__global__ void __launch_bounds__({bounds}) {name}(\n    {params})\n{{\n");
    let map = SourceMap::new(&source, &printer.text, &printer.citations);
    (source + &printer.text + "}\n", map)
}

struct Printer<'a> {
    kernel: &'a Kernel,
    names: Names<'a>,
    inlined: Inlined,
    /// The helper functions that the body calls.
    helpers: BTreeSet<Helper>,
    /// The name of each table that is read, by its number.
    tables: BTreeMap<u32, String>,
    /// The values that were read from a cursor, and are therefore printed as pointers, each with its buffer.
    pointers: BTreeMap<Temp, BufferId>,
    /// The kernel's body so far.
    text: String,
    /// The level of indentation.
    depth: usize,
    /// The line of Rust that the last `// file:line` comment cited.
    line: Option<Location>,
    /// Each `// file:line` comment so far, with the offset in `text` at which it starts.
    citations: Vec<(usize, RustLine)>,
    /// Lines to print at the top of the next block that opens.
    opening: Vec<String>,
    /// For each enclosing loop, the labels whose `Break` can be printed as C's `break` and as `continue`.
    loops: Vec<(Label, Option<Label>)>,
    /// The number of each label that a `goto` names.
    targets: BTreeMap<Label, usize>,
}

/// Returns the C name of a type. The 16-bit floats are held as their bits, since their types need a header.
fn type_name(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "bool",
        Type::U8 => "u8",
        Type::U16 | Type::F16 | Type::BF16 => "u16",
        Type::U32 => "u32",
        Type::U64 => "u64",
        Type::I8 => "i8",
        Type::I16 => "i16",
        Type::I32 => "i32",
        Type::I64 => "i64",
        Type::F32 => "float",
        Type::F64 => "double",
    }
}

impl PrintExpr for Printer<'_> {
    fn value(&mut self, value: Value) -> Code {
        match value {
            Value::Const(scalar) => expr::constant(scalar),
            Value::Temp(temp) if let Some(index) = self.distance(temp) => index,
            Value::Temp(temp) => match self.inlined.get(temp) {
                Some(Inline::Expr(expr)) => self.expr(expr),
                Some(Inline::Var(var)) => Code::atom(self.names.var(var)),
                None => Code::atom(self.names.temp(temp)),
            },
        }
    }

    fn helper(&mut self, helper: Helper) -> String {
        self.helpers.extend(helper.needs());
        self.helpers.insert(helper);
        helper.name()
    }

    fn table(&mut self, table: TableId) -> String {
        self.tables.entry(table.0).or_insert_with(|| self.names.fresh("table")).clone()
    }

    fn buffer(&mut self, buffer: BufferId) -> String {
        self.names.buffer(buffer)
    }
}

impl Printer<'_> {
    /// Appends one line to the kernel's body, indented.
    fn emit(&mut self, line: &str) {
        let _ = writeln!(self.text, "{:1$}{line}", "", 4 * self.depth.min(24));
    }

    fn param(&mut self, param: Param) -> String {
        match param {
            Param::Field { temp, .. } | Param::Len { temp, .. } | Param::Planned(temp) => {
                format!("{} {}", type_name(temp.ty), self.names.temp(temp))
            }
            Param::Fault => {
                self.helpers.insert(Helper::Fault);
                "Fault* fault".to_owned()
            }
            Param::Pointer(id) => {
                let (element, name) = (self.element_type(id), self.names.buffer(id));
                // Memory that threads both read and write is not `__restrict__`, or nvcc could move an access across a
                // barrier.
                match self.kernel.buffer(id).space {
                    Space::Global(Role::Input(_)) => format!("const {element}* __restrict__ {name}"),
                    Space::Global(Role::Output { .. }) => format!("{element}* __restrict__ {name}"),
                    _ => format!("{element}* {name}"),
                }
            }
        }
    }

    /// Declares the kernel's buffers and variables. They come first, since C++ forbids a `goto` past an initialisation.
    fn declarations(&mut self, body: &[Stmt]) {
        let (mut buffers, mut vars) = (BTreeSet::new(), BTreeSet::new());
        ir::walk(body, &mut |stmt| match stmt.op {
            Op::Get(temp, var) => {
                vars.insert(var);
                self.pointers.extend(self.kernel.cursors.get(&var).map(|&buffer| (temp, buffer)));
            }
            Op::Set(var, _) => _ = vars.insert(var),
            ref op => buffers.extend(op.places().map(|(place, _)| place.buffer)),
        });
        // Shared memory is always dynamic. If nvcc knew the array's size, it would run guarded loads from it
        // speculatively, and race detectors would report those.
        if self.kernel.shared_bytes > 0 || self.kernel.has_buffers_sized_at_launch() {
            self.emit("extern __shared__ __align__(16) u8 shared[];");
        }
        for &id in &buffers {
            let (element, name) = (self.element_type(id), self.names.buffer(id));
            match self.kernel.buffer(id).space {
                Space::Shared { offset, .. } => {
                    self.emit(&format!("{element}* const {name} = ({element}*)(shared + {offset});"))
                }
                Space::SizedAtLaunch { start } => {
                    let start = self.value(start);
                    self.emit(&format!("{element}* const {name} = ({element}*)(shared + {start});"))
                }
                Space::Local { len } => self.emit(&format!("__align__(16) {element} {name}[{len}] = {{}};")),
                Space::Global(_)
                    if let pointer = self.kernel.pointer_of(id)
                        && pointer != id =>
                {
                    let whole = self.names.buffer(pointer);
                    self.emit(&format!("const {element}* const {name} = (const {element}*){whole};"))
                }
                _ => {}
            }
        }
        let (cursors, vars): (Vec<_>, Vec<_>) =
            vars.into_iter().partition(|var| self.kernel.cursors.contains_key(var));
        for var in cursors {
            let line = format!(
                "{} {} = nullptr;",
                self.pointer_type(self.kernel.cursors[&var]),
                self.names.var(var)
            );
            self.emit(&line);
        }
        for row in vars.chunk_by(|a, b| a.ty == b.ty).flat_map(|same| same.chunks(6)) {
            let names: Vec<String> = row.iter().map(|&var| self.names.var(var) + " = 0").collect();
            self.emit(&format!("{} {};", type_name(row[0].ty), names.join(", ")));
        }
    }
}
