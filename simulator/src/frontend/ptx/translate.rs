//! Translates one PTX kernel to a [`Program`].
//!
//! This module handles scopes, declarations and source lines, and dispatches each instruction to the module
//! for its family.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::form::{Form, Refusal, require};
use super::refuse;
use super::syntax::{Function, Instruction, Position, Statement, Storage, Type, Unit, Variable};
use crate::program::{Buffer, Builder, Label, MAX_INSTRUCTIONS, Op, Preset, Program, Reg, Space};
use crate::{Error, Result, SourceLine, device, memory};

/// The shared memory that the driver reserves in each block. Cooperative groups keep there the barriers and
/// exchange slots of tiles larger than a warp. `%reserved_smem_offset_1` is its address.
static RESERVED: Variable = Variable {
    line: 0,
    name: "the reserved shared memory",
    storage: Storage::Shared,
    ty: Type::U64,
    lanes: 1,
    alignment: 16,
    bytes: Some(32 + 8 * device::MAX_THREADS_PER_BLOCK / device::WARP_SIZE),
    initial: Vec::new(),
};

/// The limit on a kernel's statements after inlining, which bounds the work of translation. A statement that
/// becomes many instructions is charged for each.
const MAX_STATEMENTS: usize = MAX_INSTRUCTIONS / 4;

/// What a name in the PTX refers to.
#[derive(Clone, Copy)]
pub enum Symbol<'u> {
    /// A scalar register, and its width in bits.
    Register(Reg, u32),
    /// A vector register, as `lanes` consecutive registers from `first`.
    Vector {
        first: Reg,
        bits: u32,
        lanes: u32,
    },
    /// A variable at this address.
    Memory(Space, u64),
    DynamicShared,
    Label(Label),
    Targets(&'u [&'u str]),
}

impl Symbol<'_> {
    /// Allocates a scalar register, or a vector register if `lanes` is more than 1.
    pub fn register(code: &mut Builder, bits: u32, lanes: u32) -> Self {
        let first = code.register();
        (1..lanes).for_each(|_| _ = code.register());
        if lanes == 1 { Symbol::Register(first, bits) } else { Symbol::Vector { first, bits, lanes } }
    }
}

/// A declaration of numbered registers, such as `%r<100>`.
#[derive(Clone, Copy)]
struct RegisterRange {
    count: u64,
    bits: u32,
    lanes: u32,
}

#[derive(Default)]
struct Scope<'u> {
    names: HashMap<&'u str, Symbol<'u>>,
    /// Declarations such as `%r<100>`, by prefix. Each register is added to `names` when it is first used.
    ranges: HashMap<&'u str, RegisterRange>,
}

/// A function that is being translated.
struct Frame<'u> {
    scopes: Vec<Scope<'u>>,
    /// The label that `ret` branches to, or `None` in the kernel itself.
    end: Option<Label>,
}

/// The parts of a module that all its kernels share.
pub struct Module<'u> {
    pub unit: &'u Unit<'u>,
    globals: HashMap<String, u64>,
    shared: HashMap<&'u str, &'u Variable<'u>>,
    files: HashMap<u64, Arc<str>>,
}

/// The state of one kernel's translation.
pub struct Translator<'m, 'u> {
    pub module: &'m Module<'u>,
    /// The statements translated so far, against [`MAX_STATEMENTS`].
    statements: usize,
    pub code: Builder,
    frames: Vec<Frame<'u>>,
    /// The addresses of shared variables, by name and line.
    shared: HashMap<(&'u str, u32), u64>,
    /// The local memory that the open scopes use.
    local_top: u32,
    /// The source line that each `.loc` position was last attributed to.
    lines: HashMap<Position, SourceLine>,
    /// The register that holds the carry flag.
    pub carry: Reg,
}

/// Returns a file's name as `#line` gave it. nvcc prefixes a relative name with its working directory.
/// Pitchstone's toolchain runs nvcc in a temporary directory, named `pitchstone-` and six random characters,
/// which has since been deleted.
fn as_written(path: &str) -> &str {
    let after_folder = |(at, prefix): (usize, &str)| {
        let (random, rest) = path[at + prefix.len()..].split_once(['/', '\\'])?;
        (random.len() == 6 && !Path::new(path).exists()).then(|| rest.trim_start_matches('\\'))
    };
    path.match_indices("pitchstone-").find_map(after_folder).unwrap_or(path)
}

/// Demangles the name of a variable that an `extern "C"` function declares: `_ZZ3sumE4tile` gives `tile`.
fn unmangled(symbol: &str) -> Option<&str> {
    fn counted(text: &str) -> Option<(&str, &str)> {
        let (len, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        rest.split_at_checked(len.parse().ok()?)
    }
    let (_function, rest) = counted(symbol.strip_prefix("_ZZ")?)?;
    Some(counted(rest.strip_prefix('E')?)?.0)
}

impl<'u> Module<'u> {
    pub fn new(unit: &'u Unit<'u>, placed: &[memory::Variable]) -> Module<'u> {
        let stored = |storage| unit.variables.iter().filter(move |variable| variable.storage == storage);
        Module {
            unit,
            globals: placed.iter().map(|variable| (variable.name.clone(), variable.address)).collect(),
            shared: stored(Storage::Shared).map(|variable| (variable.name, variable)).collect(),
            files: unit.files.iter().map(|(&number, &name)| (number, as_written(name).into())).collect(),
        }
    }
}

/// Translates the kernel `entry`.
pub fn kernel<'u>(module: &Module<'u>, entry: &'u Function<'u>) -> Result<Program> {
    let mut code = Builder::new(entry.name, false);
    let mut params = Scope::default();
    for param in &entry.params {
        let placed = param.bytes.and_then(|bytes| code.param(bytes, param.alignment));
        let placed = placed.ok_or_else(|| refuse(param.line, "the kernel's parameters are too large"))?;
        params.names.insert(param.name, Symbol::Memory(Space::Param, placed.offset.into()));
    }
    if let Some(threads) = entry.required_threads.or(entry.max_threads) {
        let threads = threads.into_iter().fold(1, u32::saturating_mul);
        code.program.max_threads = threads.min(device::MAX_THREADS_PER_BLOCK);
    }
    code.program.required_threads = entry.required_threads;
    let (carry, frames) = (code.register(), vec![Frame { scopes: vec![params], end: None }]);
    let mut translator = Translator {
        module,
        statements: 0,
        code,
        frames,
        shared: HashMap::new(),
        local_top: 0,
        lines: HashMap::new(),
        carry,
    };
    translator.scope(&entry.body)?;
    if translator.code.program.code.len() >= MAX_INSTRUCTIONS - 1 {
        return Err(refuse(entry.line, format!("`{}` is too long for the simulator", entry.name)));
    }
    Ok(translator.code.finish())
}

impl<'u> Translator<'_, 'u> {
    fn frame(&mut self) -> &mut Frame<'u> {
        self.frames.last_mut().expect("the kernel's frame stays")
    }

    fn innermost(&mut self) -> &mut Scope<'u> {
        self.frame().scopes.last_mut().expect("the parameters' scope stays")
    }

    /// Returns the label that `ret` branches to, or `None` if `ret` ends the thread.
    pub fn return_label(&mut self) -> Option<Label> {
        self.frame().end
    }

    /// Returns the number of nested calls that are being inlined.
    pub fn depth(&self) -> usize {
        self.frames.len() - 1
    }

    /// Translates a function's body in place, with `names` for its parameters and results. `ret` goes to
    /// `end`.
    pub fn inline(
        &mut self,
        body: &'u [Statement<'u>],
        names: HashMap<&'u str, Symbol<'u>>,
        end: Label,
    ) -> Result<()> {
        let origin = self.code.origin.clone();
        self.frames.push(Frame { scopes: vec![Scope { names, ..Scope::default() }], end: Some(end) });
        self.scope(body)?;
        self.frames.pop();
        self.code.origin = origin;
        Ok(())
    }

    /// Returns one element of a vector register, with its width in bits.
    pub fn element(&mut self, name: &'u str, lane: u32) -> Refusal<(Reg, u32)> {
        match self.lookup(name)? {
            Some(Symbol::Vector { first, bits, lanes }) if lane < lanes => Ok((Reg(first.0 + lane), bits)),
            _ => Err(format!("`{name}` is no vector register of {} elements or more", lane + 1)),
        }
    }

    /// Resolves a name in the current function's scopes, and then in the module. Fails if its declaration is
    /// unsupported.
    pub fn lookup(&mut self, name: &'u str) -> Refusal<Option<Symbol<'u>>> {
        if let Some((vector, field)) = name.split_once('.') {
            let lane = ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|known| *known == field);
            let element = lane.and_then(|lane| self.element(vector, lane as u32 % 4).ok());
            return Ok(element.map(|(reg, bits)| Symbol::Register(reg, bits)));
        }
        let (prefix, number) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let frame = self.frames.last_mut().expect("the kernel's frame stays");
        for scope in frame.scopes.iter_mut().rev() {
            if let Some(&symbol) = scope.names.get(name) {
                return Ok(Some(symbol));
            }
            if let Some(&RegisterRange { count, bits, lanes }) = scope.ranges.get(prefix)
                && number.parse().is_ok_and(|number: u64| number < count)
            {
                return Ok(Some(*scope.names.entry(name).or_insert(Symbol::register(
                    &mut self.code,
                    bits,
                    lanes,
                ))));
            }
        }
        if let Some(Error::InvalidPtx { line, message }) = self.module.unit.unknown.get(name) {
            return Err(format!("it needs `{name}`, from line {line}: {message}"));
        }
        if name == "%reserved_smem_offset_1" {
            return self.place_shared(&RESERVED).map(Some);
        }
        match self.module.shared.get(name) {
            Some(variable) => self.place_shared(variable).map(Some),
            None => Ok(self.module.globals.get(name).map(|&address| Symbol::Memory(Space::Global, address))),
        }
    }

    /// Returns a shared variable's address, allocating it on first use. A kernel gets space only for the
    /// shared variables that it mentions.
    fn place_shared(&mut self, variable: &'u Variable<'u>) -> Refusal<Symbol<'u>> {
        let program = &mut self.code.program;
        let Some(bytes) = variable.bytes else {
            program.dynamic_shared_alignment = program.dynamic_shared_alignment.max(variable.alignment);
            return Ok(Symbol::DynamicShared);
        };
        if let Some(&address) = self.shared.get(&(variable.name, variable.line)) {
            return Ok(Symbol::Memory(Space::Shared, address));
        }
        let start = program.shared_bytes.next_multiple_of(variable.alignment);
        program.shared_bytes = start.saturating_add(bytes);
        if std::ptr::eq(variable, &RESERVED) {
            program.reserved_shared = start..program.shared_bytes;
        }
        let fits = program.static_shared_bytes() <= device::SHARED_BYTES_PER_BLOCK_OPT_IN;
        require(fits, "the kernel declares more shared memory than a block can have")?;
        let (name, base) = (
            format!("`{}`", unmangled(variable.name).unwrap_or(variable.name)),
            Preset::Constant(start.into()),
        );
        self.code.buffer(Buffer::new(name, Space::Shared, base, bytes.into()));
        self.shared.insert((variable.name, variable.line), start.into());
        Ok(Symbol::Memory(Space::Shared, start.into()))
    }

    /// Allocates local memory for a variable until the end of the current scope. The arguments and results of
    /// calls are placed here too.
    pub fn place_local(&mut self, variable: &Variable) -> Refusal<Symbol<'u>> {
        let alignment = if variable.storage == Storage::Param { 16 } else { variable.alignment };
        let start = self.local_top.next_multiple_of(alignment);
        self.local_top = start.saturating_add(variable.bytes.unwrap_or(u32::MAX));
        require(
            self.local_top <= device::LOCAL_BYTES_PER_THREAD,
            "a thread cannot have this much local memory",
        )?;
        self.code.program.local_bytes = self.code.program.local_bytes.max(self.local_top);
        Ok(Symbol::Memory(Space::Local, start.into()))
    }

    /// Translates a braced list of statements. Labels are declared first, since a branch may precede its
    /// label.
    fn scope(&mut self, statements: &'u [Statement<'u>]) -> Result<()> {
        let (mut scope, local_top) = (Scope::default(), self.local_top);
        let mut labels = Vec::new();
        for statement in statements {
            match statement {
                Statement::Label(name) => {
                    labels.push(self.code.label());
                    scope.names.extend(labels.last().map(|&label| (*name, Symbol::Label(label))));
                }
                Statement::Targets(name, targets) => _ = scope.names.insert(name, Symbol::Targets(targets)),
                _ => {}
            }
        }
        self.frame().scopes.push(scope);
        self.count_statements(1 + statements.len())?;
        let mut labels = labels.into_iter();
        for statement in statements {
            match statement {
                Statement::Instruction(instruction) => self.instruction(instruction)?,
                Statement::Label(_) => labels.next().into_iter().for_each(|label| self.code.place(label)),
                Statement::Targets(..) => {}
                Statement::Scope(inner) => self.scope(inner)?,
                &Statement::Registers { name, ty, lanes, count: Some(count) } => {
                    self.innermost().ranges.insert(name, RegisterRange { count, bits: ty.bits, lanes });
                }
                &Statement::Registers { name, ty, lanes, count: None } => {
                    let register = Symbol::register(&mut self.code, ty.bits, lanes);
                    self.innermost().names.insert(name, register);
                }
                Statement::Variable(variable) => {
                    let shared = variable.storage == Storage::Shared;
                    let symbol =
                        if shared { self.place_shared(variable) } else { self.place_local(variable) };
                    let symbol = symbol.map_err(|why| refuse(variable.line, why))?;
                    self.innermost().names.insert(variable.name, symbol);
                }
                &Statement::Location { at, inlined_at } => self.locate(at, inlined_at),
            }
        }
        self.frame().scopes.pop();
        self.local_top = local_top;
        Ok(())
    }

    /// Counts `statements` against [`MAX_STATEMENTS`], and fails if the kernel has become too large.
    pub fn count_statements(&mut self, statements: usize) -> Result<()> {
        self.statements += statements;
        if self.statements > MAX_STATEMENTS {
            let why = format!("with its calls inlined, the kernel has more than {MAX_STATEMENTS} statements");
            return Err(refuse(self.code.origin.ptx_line.unwrap_or(1), why));
        }
        Ok(())
    }

    /// Handles a `.loc` directive. Inlined code is attributed to the line that called it, unless its own line
    /// is in Rust source.
    fn locate(&mut self, at: Position, inlined_at: Option<Position>) {
        let line = |[file, line, _]: Position| {
            Some(SourceLine {
                file: self.module.files.get(&file)?.clone(),
                line: line.try_into().ok().filter(|&n| n > 0)?,
            })
        };
        let caller = inlined_at.and_then(|caller| self.lines.get(&caller).cloned().or_else(|| line(caller)));
        // A kernel in a documentation test may lie in a Markdown file.
        let in_rust = |line: &SourceLine| line.file.ends_with(".rs") || line.file.ends_with(".md");
        // A function that nvcc did not inline keeps the Rust line of its call.
        let called = self.code.origin.source.clone().filter(|line| self.frames.len() > 1 && in_rust(line));
        if let Some(source) = line(at).filter(in_rust).or(caller).or(called).or(line(at)) {
            self.lines.insert(at, source.clone());
            self.code.origin.source = Some(source);
        }
    }

    fn instruction(&mut self, instruction: &'u Instruction<'u>) -> Result<()> {
        let Instruction { line, guard, opcode, operands } = instruction;
        let refusal = |why: String| refuse(*line, format!("`{opcode}`: {why}"));
        (self.code.origin.ptx_line, self.code.counted) = (Some(*line), true);
        let guard =
            guard.map(|(name, wanted)| Ok((self.register(name)?.0, wanted))).transpose().map_err(refusal)?;
        let mut form = Form::new(opcode, operands);
        if form.name == "call" {
            form.ignore(&["uni"]);
            form.finish().map_err(refusal)?;
            return self.call(guard, operands, &refusal);
        }
        self.code.guard = guard;
        let translated = self.dispatch(&mut form).and_then(|()| form.finish());
        self.code.guard = None;
        if let (Ok(()), Some(Op::Switch(targets))) =
            (&translated, self.code.program.code.last().map(|inst| &inst.op))
        {
            self.count_statements(targets.len())?;
        }
        translated.map_err(refusal)
    }

    fn dispatch(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        let on_floats = form.peek_type().is_some_and(|ty| ty.real().is_some());
        match form.name {
            "add" | "sub" | "mul" | "mad" | "fma" | "div" | "rcp" | "sqrt" | "rsqrt" | "sin" | "cos"
            | "lg2" | "ex2" | "tanh" | "abs" | "neg" | "min" | "max" | "copysign" | "testp"
                if on_floats =>
            {
                self.float(form)
            }
            "add" | "sub" | "mul" | "mad" | "addc" | "subc" | "madc" | "mul24" | "mad24" | "div" | "rem"
            | "abs" | "neg" | "min" | "max" | "sad" | "dp4a" | "dp2a" => self.integer(form),
            "and" | "or" | "xor" | "not" | "cnot" | "lop3" | "shl" | "shr" | "shf" | "prmt" | "popc"
            | "clz" | "brev" | "bfind" | "fns" | "bfe" | "bfi" | "bmsk" | "szext" => self.logic(form),
            "setp" | "set" | "selp" | "slct" => self.compare(form),
            "mov" => self.mov(form),
            "cvt" => self.convert(form),
            "cvta" | "isspacep" => self.convert_address(form),
            "ld" | "ldu" | "st" | "atom" | "red" | "mbarrier" | "prefetch" | "prefetchu" | "tex" | "suld"
            | "sust" => self.memory(form),
            "cp" => self.copy_async(form),
            "mma" => self.mma(form),
            "ldmatrix" | "stmatrix" => self.move_matrices(form),
            "wmma" => self.wmma(form),
            _ => self.control(form),
        }
    }
}
