//! The front end for Pitchstone's own IR, once it has been lowered to thread level.
//!
//! Each temporary and variable gets a register, and structured control flow becomes branches. Unlike PTX, the
//! IR names the array of every access, so each array gets its own bounds and lifetime. Malformed or unlowered
//! IR is refused with an error.

mod matrix;
mod ops;

use std::collections::HashMap;
use std::sync::Arc;

use pitchstone_codegen::ir::{self, AtomicOp, Binary, Expr, Level, Ordering, Type, Value};

use crate::lanes::Compute;
use crate::launch::buffer_name;
use crate::program::{
    Access, Barrier, Buffer, Builder, Collective, CopyGroups, Fold, Label, MOST_INSTRUCTIONS, Op, Order,
    Origin, Outside, Preset, Program, Reg, Sample, Shuffle, Space, Surface,
};
use crate::{Error, Result, SourceLine, device};

/// A result whose error says why a statement cannot be loaded.
type Refusal<T = ()> = std::result::Result<T, String>;

/// An IR buffer's counterpart in the program.
#[derive(Clone, Copy)]
struct Loaded {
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
    buffers: HashMap<ir::BufferId, Loaded>,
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

fn order(ordering: Ordering) -> Order {
    let acquire = !matches!(ordering, Ordering::Relaxed | Ordering::Release);
    let release = !matches!(ordering, Ordering::Relaxed | Ordering::Acquire);
    Order { acquire, release, total: ordering == Ordering::SeqCst, ..Order::RELAXED }
}

fn require(holds: bool, why: impl FnOnce() -> String) -> Refusal {
    if holds { Ok(()) } else { Err(why()) }
}

/// Returns `ty` if one instruction can access `count` adjacent scalars of that type, and fails otherwise.
fn vector(ty: Option<Type>, count: usize) -> Refusal<Type> {
    let fits = |ty: &Type| [1, 2, 4].contains(&count) && ty.size() as usize * count <= 16;
    ty.filter(fits)
        .ok_or_else(|| format!("an access has 1, 2 or 4 scalars and 16 bytes at most, not {count}"))
}

impl Loader<'_> {
    /// Lays out parameters, buffers and variables.
    fn declare(&mut self, body: &ir::Block) -> Refusal {
        let kernel = self.kernel;
        require((1..=device::MAX_THREADS_PER_BLOCK).contains(&kernel.threads), || {
            format!("a block cannot have {} threads", kernel.threads)
        })?;
        self.code.program.max_threads = kernel.threads;
        self.code.program.required_threads = Some([kernel.threads, 1, 1]);
        let mut pointers = HashMap::new();
        for &param in &kernel.params {
            let placed = self.code.param(param.size(), param.size()).ok_or("its parameters are too large")?;
            let base = Preset::Param { offset: placed.offset, size: placed.size };
            match param {
                ir::Param::Field { temp, .. } | ir::Param::Len { temp, .. } | ir::Param::Planned(temp) => {
                    let reg = self.code.preset(base);
                    self.temps.insert(temp.id, reg);
                }
                ir::Param::Pointer(id) => drop(pointers.insert(id, base)),
                ir::Param::Fault => {
                    let (name, bytes) = ("the fault record".into(), size_of::<ir::FaultRecord>() as u64);
                    let record = Buffer::new(name, Space::Global, base, bytes);
                    self.fault_record = Some(self.code.buffer(record));
                }
            }
        }
        for (id, buffer) in (0..).map(ir::BufferId).zip(&kernel.buffers) {
            if let Some(&base) = pointers.get(&kernel.pointer_of(id)) {
                self.add_buffer(id, buffer, Space::Global, base, u64::MAX, Reg::ZERO);
            }
        }
        for _ in &kernel.vars {
            let var = self.code.register();
            self.code.copy(var, Reg::ZERO);
            self.vars.push(var);
        }
        self.declare_allocated(body)
    }

    fn add_buffer(
        &mut self,
        id: ir::BufferId,
        of: &ir::Buffer,
        space: Space,
        base: Preset,
        bytes: u64,
        tag: Reg,
    ) {
        let buffer = Buffer { element: of.layout.size, ..Buffer::new(buffer_name(of), space, base, bytes) };
        self.buffers.insert(id, Loaded { index: self.code.buffer(buffer), tag });
    }

    /// Lays out every buffer that has an `Alloc`.
    fn declare_allocated(&mut self, block: &ir::Block) -> Refusal {
        for stmt in block {
            match &stmt.op {
                ir::Op::If { then, otherwise, .. } => {
                    self.declare_allocated(then)?;
                    self.declare_allocated(otherwise)?;
                }
                ir::Op::Scope { body, .. } | ir::Op::Loop { body, .. } | ir::Op::For { body, .. } => {
                    self.declare_allocated(body)?;
                }
                ir::Op::Alloc(id) if !self.buffers.contains_key(id) => self.allocate(*id)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Places one shared or local buffer, and gives it a lifetime tag.
    fn allocate(&mut self, id: ir::BufferId) -> Refusal {
        let buffer = self.kernel.buffers.get(id.0 as usize).ok_or("a buffer does not exist")?;
        let bytes = |len: u32| u64::from(len) * u64::from(buffer.layout.size);
        let (space, start, bytes) = match buffer.space {
            ir::Space::Shared { offset, len } => (Space::Shared, Preset::Constant(offset.into()), bytes(len)),
            // The buffer's length is not known here, so only the end of the block's shared memory bounds it.
            ir::Space::SizedAtLaunch { start } => (Space::Shared, self.preset(start)?, u32::MAX.into()),
            ir::Space::Local { len } => {
                let start = self.code.program.local_bytes.next_multiple_of(16);
                let end = u64::from(start) + bytes(len);
                require(end <= device::LOCAL_BYTES_PER_THREAD.into(), || {
                    format!("a thread's own arrays need more than {} bytes", device::LOCAL_BYTES_PER_THREAD)
                })?;
                self.code.program.local_bytes = end as u32;
                (Space::Local, Preset::Constant(start.into()), bytes(len))
            }
            _ => {
                return Err(format!("{} is neither shared nor local: lower the kernel", buffer_name(buffer)));
            }
        };
        // Tags are odd, since zero means never written, and different buffers' tags start far apart.
        let (tag, first) = (self.code.register(), self.code.constant((u64::from(id.0) * 0x9e36) | 1));
        self.code.copy(tag, first);
        self.code.program.tags.push(tag);
        self.add_buffer(id, buffer, space, start, bytes, tag);
        Ok(())
    }

    /// Converts a value that is a constant or a parameter to a preset.
    fn preset(&self, value: Value) -> Refusal<Preset> {
        if let Some(constant) = value.known() {
            return Ok(Preset::Constant(constant));
        }
        let mut params = self.kernel.params.iter().zip(&self.code.program.params);
        let (_, placed) = params
            .find(|(param, _)| param.temp().map(Value::Temp) == Some(value))
            .ok_or("it is no parameter")?;
        Ok(Preset::Param { offset: placed.offset, size: placed.size })
    }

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

    fn buffer(&self, id: ir::BufferId) -> Refusal<Loaded> {
        self.buffers.get(&id).copied().ok_or_else(|| format!("{id:?} has neither a parameter nor an `Alloc`"))
    }

    /// Describes an access to `count` scalars at `place`. Also returns its first two source registers, which
    /// hold the index and the lifetime tag.
    fn access(&mut self, place: ir::Place, ty: Type, count: usize) -> Refusal<(Access, Vec<Reg>)> {
        let Loaded { index, tag } = self.buffer(place.buffer)?;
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

    /// Emits an access that is predicated on `guard`. Its results are zeros in the lanes where `guard` is
    /// false.
    fn guarded(&mut self, guard: Value, op: Op, dst: &[Reg], src: &[Reg]) -> Refusal {
        let guard = if guard == Value::TRUE { None } else { Some((self.value(guard)?, true)) };
        if guard.is_some() {
            dst.iter().for_each(|&reg| self.code.copy(reg, Reg::ZERO));
        }
        self.code.guarded(guard, |code| code.emit(op, dst, src));
        Ok(())
    }

    fn block(&mut self, block: &ir::Block) -> Refusal {
        let outer = self.level;
        for stmt in block {
            self.locate(stmt);
            self.statement(stmt)?;
            require(self.code.program.code.len() < MOST_INSTRUCTIONS - 1, || "it is too long".into())?;
        }
        self.level = outer;
        Ok(())
    }

    /// Attributes the following instructions to the line of `stmt`, and counts the first of them.
    fn locate(&mut self, stmt: &ir::Stmt) {
        let file = self.files.entry(stmt.at.file()).or_insert_with(|| stmt.at.file().into()).clone();
        self.code.origin = Origin { source: Some(SourceLine { file, line: stmt.at.line() }), ptx_line: None };
        self.code.counted = true;
    }

    /// Translates `body`, in which `Break(label)` branches to `end`.
    fn labelled(&mut self, label: ir::Label, end: Label, body: &ir::Block) -> Refusal {
        self.ends.push((label, end));
        self.block(body)?;
        self.ends.pop();
        Ok(())
    }

    fn statement(&mut self, stmt: &ir::Stmt) -> Refusal {
        match &stmt.op {
            ir::Op::Let(temp, expr) => self.expression(*temp, *expr)?,
            ir::Op::Get(temp, var) => {
                let (from, to) = (self.var(*var)?, self.define(*temp));
                self.code.copy(to, from);
            }
            ir::Op::Set(var, value) => {
                let (to, from) = (self.var(*var)?, self.value(*value)?);
                self.code.copy(to, from);
            }
            ir::Op::Load { to, from, guard } => {
                let ty = vector(to.first().map(|temp| temp.ty), to.len())?;
                let (access, src) = self.access(*from, ty, to.len())?;
                let dst: Vec<Reg> = to.iter().map(|&temp| self.define(temp)).collect();
                self.guarded(*guard, Op::Load(access), &dst, &src)?;
                for reg in dst.into_iter().filter(|_| ty == Type::Bool) {
                    self.code.compute(ops::binary(Binary::Ne, Type::U8), reg, &[reg, Reg::ZERO]);
                }
            }
            ir::Op::Store { to, values, guard } => {
                let ty = vector(values.first().map(|value| value.ty()), values.len())?;
                let (access, mut src) = self.access(*to, ty, values.len())?;
                src.extend(self.values(values)?);
                self.guarded(*guard, Op::Store(access), &[], &src)?;
            }
            ir::Op::Atomic { old, op, place, operand, ordering, guard } => {
                self.atomic(*old, *op, *place, *operand, order(*ordering), *guard)?;
            }
            ir::Op::Sample { to, texture, x, y } => {
                let gives_floats = vector(to.first().map(|temp| temp.ty), to.len())?.is_float();
                let src = self.values(&[*texture, *x, y.unwrap_or(Value::FALSE)])?;
                let dst: Vec<Reg> = to.iter().map(|&temp| self.define(temp)).collect();
                let sample = Sample { two_dimensions: y.is_some(), integer_coordinates: false, gives_floats };
                self.code.emit(Op::Sample(sample), &dst, &src);
            }
            ir::Op::StoreTexel { surface, x, y, values, guard } => {
                let (width, count) =
                    (vector(values.first().map(|v| v.ty()), values.len())?.size(), values.len());
                let x = self.values(&[*x, Value::u32(width * count as u32)])?;
                let mut src =
                    vec![self.value(*surface)?, self.code.value(ops::binary(Binary::Mul, Type::U32), &x)];
                src.extend(self.values(values)?);
                src.resize(6, Reg::ZERO);
                src.push(self.value(y.unwrap_or(Value::FALSE))?);
                let store = Surface { stores: true, width, count, outside: Outside::Trap };
                self.guarded(*guard, Op::Surface(store), &[], &src)?;
            }
            ir::Op::CopyAsync { to, from, bytes, guard } => self.copy_async(*to, *from, *bytes, *guard)?,
            ir::Op::CommitCopies => self.code.emit(Op::CopyGroups(CopyGroups::Commit), &[], &[]),
            &ir::Op::AwaitCopies(left) => self.code.emit(Op::CopyGroups(CopyGroups::Wait(left)), &[], &[]),
            ir::Op::LoadMatrices { to, from, transposed } => self.load_matrices(to, *from, *transposed)?,
            ir::Op::Mma { to, factors, operands } => self.mma(to, *factors, operands)?,
            ir::Op::Tile(_) => return Err("it still has tiles: lower it".into()),
            ir::Op::Check { ok, site, details } => self.check(*ok, *site, *details)?,
            ir::Op::Faulted(temp) => {
                let (access, to) = (self.fault_access(0, Order::RELAXED)?, self.define(*temp));
                self.code.emit(Op::Load(access), &[to], &[]);
                self.code.compute(ops::binary(Binary::Ne, Type::U64), to, &[to, Reg::ZERO]);
            }
            ir::Op::If { cond, then, otherwise } => {
                let (cond, skip, end) = (self.value(*cond)?, self.code.label(), self.code.label());
                self.code.guarded(Some((cond, false)), |code| code.branch(skip));
                self.block(then)?;
                if !otherwise.is_empty() {
                    self.code.branch(end);
                }
                self.code.place(skip);
                self.block(otherwise)?;
                self.code.place(end);
            }
            ir::Op::Scope { label, body } => {
                let end = self.code.label();
                self.labelled(*label, end, body)?;
                self.code.place(end);
            }
            ir::Op::Loop { label, body } => {
                let (top, end) = (self.code.label(), self.code.label());
                self.code.place(top);
                self.labelled(*label, end, body)?;
                self.locate(stmt);
                self.code.branch(top);
                self.code.place(end);
            }
            ir::Op::For { label, index, start, end, step, body, .. } => {
                let [start, bound, step] = [self.value(*start)?, self.value(*end)?, self.value(*step)?];
                let (counter, top, end) = (self.define(*index), self.code.label(), self.code.label());
                self.code.copy(counter, start);
                self.code.place(top);
                let more = self.code.value(ops::binary(Binary::Lt, index.ty), &[counter, bound]);
                self.code.guarded(Some((more, false)), |code| code.branch(end));
                self.labelled(*label, end, body)?;
                self.locate(stmt);
                self.code.compute(ops::binary(Binary::Add, index.ty), counter, &[counter, step]);
                self.code.branch(top);
                self.code.place(end);
            }
            ir::Op::Break(label) => {
                let end = self.ends.iter().rfind(|(enclosing, _)| enclosing == label);
                self.code.branch(end.ok_or_else(|| format!("{label:?} does not enclose its `Break`"))?.1);
            }
            &ir::Op::Barrier(level @ (Level::Warp | Level::Block)) => self.meet(level),
            ir::Op::Barrier(level) => return Err(format!("there is no barrier for a {level:?}")),
            ir::Op::Sleep(_) => self.code.emit(Op::Sleep, &[], &[]),
            ir::Op::Fence(ordering) => self.code.emit(Op::Fence(order(*ordering)), &[], &[]),
            &ir::Op::Boundary(level, boundary) => self.boundary(level, boundary),
            ir::Op::Collective { to, op, operand } => self.collective(*to, *op, *operand)?,
            ir::Op::Alloc(id) => {
                let (Loaded { index, tag }, two) = (self.buffer(*id)?, self.code.constant(2));
                self.code.program.buffers[index as usize].owner = self.level.min(Level::Block);
                require(tag != Reg::ZERO, || "a global buffer has no `Alloc`".into())?;
                self.code.counted = false;
                self.code.compute(ops::binary(Binary::Add, Type::U64), tag, &[tag, two]);
            }
            ir::Op::Pick { .. } | ir::Op::Put { .. } => {
                return Err("it still has arrays of values: lower it".into());
            }
            ir::Op::Par { .. } | ir::Op::Lanes { .. } | ir::Op::Region { .. } => {
                return Err("it still has levels: lower it".into());
            }
        }
        Ok(())
    }

    /// Type-checks `expr`, and emits the instruction that computes it into `temp`.
    fn expression(&mut self, temp: ir::Temp, expr: Expr) -> Refusal {
        let typed = |holds: bool| require(holds, || format!("{expr:?} is ill-typed as a {:?}", temp.ty));
        let mut name = |preset: Preset| {
            let reg = self.code.preset(preset);
            self.temps.insert(temp.id, reg);
            Ok(())
        };
        let (op, operands) = match expr {
            Expr::ThreadIndex => return name(Preset::Thread(0)),
            Expr::BlockIndex => return name(Preset::Block(0)),
            Expr::BlockCount => return name(Preset::Blocks(0)),
            Expr::Address(id) => {
                let base = self.code.program.buffers[self.buffer(id)?.index as usize].base;
                let reg = self.code.preset(base);
                self.temps.insert(temp.id, reg);
                return Ok(());
            }
            Expr::Unary(op, a) => {
                typed(op.accepts(a.ty()) && op.result(a.ty()) == temp.ty)?;
                (Op::Compute(ops::unary(op, a.ty())), vec![a])
            }
            Expr::Binary(op, a, b) => {
                let second = if matches!(op, Binary::Shl | Binary::Shr) { Type::U32 } else { a.ty() };
                typed(op.accepts(a.ty()) && b.ty() == second && op.result(a.ty()) == temp.ty)?;
                self.code.divides =
                    matches!(op, Binary::Div | Binary::Rem) && a.ty().is_int() && b.known().is_none();
                (Op::Compute(ops::binary(op, a.ty())), vec![a, b])
            }
            Expr::Packed(op, ty, a, b) => {
                typed(ty.is_half() && op.accepts(ty) && [a.ty(), b.ty(), temp.ty] == [Type::U32; 3])?;
                (Op::Compute(Compute::active(move |[a, b, ..]| ir::packed(op, ty, a, b).bits())), vec![a, b])
            }
            Expr::NarrowPair(ty, a, b) => {
                typed(ty.is_half() && [a.ty(), b.ty(), temp.ty] == [Type::F32, Type::F32, Type::U32])?;
                (Op::Compute(Compute::active(move |[a, b, ..]| ir::narrow_pair(ty, a, b).bits())), vec![a, b])
            }
            Expr::Lookup(table, ty, index) => {
                let entries =
                    self.kernel.tables.get(table.0 as usize).ok_or("a table does not exist")?.clone();
                typed(ty == temp.ty && index.ty().is_unsigned())?;
                let entry =
                    move |[index, ..]: [u64; 4]| entries.get(index as usize).map_or(0, |entry| entry.bits());
                (Op::Compute(Compute::active(entry)), vec![index])
            }
            Expr::Blocked(_) => return Err("it still has a choice of layout: lower it".into()),
            Expr::MulAdd(a, b, c) => {
                typed(matches!(temp.ty, Type::F32 | Type::F64) && [a.ty(), b.ty(), c.ty()] == [temp.ty; 3])?;
                (Op::Compute(ops::mul_add(temp.ty)), vec![a, b, c])
            }
            Expr::Dot4(a, b, c) => {
                typed([a.ty(), b.ty(), c.ty(), temp.ty] == [Type::I32; 4])?;
                (Op::Compute(Compute::active(|[a, b, c, _]| ir::dot4(a, b, c).bits())), vec![a, b, c])
            }
            Expr::Select(cond, a, b) => {
                typed([cond.ty(), a.ty(), b.ty()] == [Type::Bool, temp.ty, temp.ty])?;
                (Op::Compute(Compute::select()), vec![cond, a, b])
            }
            Expr::Cast(a, to) => {
                typed(to == temp.ty)?;
                (Op::Compute(ops::cast(a.ty(), to)), vec![a])
            }
            Expr::Opaque(a) => (Op::Move, vec![a]),
            Expr::Bitcast(a, to) => {
                typed(to == temp.ty && a.ty().bits() == to.bits())?;
                (Op::Move, vec![a])
            }
        };
        let (src, to) = (self.values(&operands)?, self.define(temp));
        self.code.emit(op, &[to], &src);
        Ok(())
    }

    fn atomic(
        &mut self,
        old: Option<ir::Temp>,
        op: AtomicOp,
        place: ir::Place,
        operand: Value,
        order: Order,
        guard: Value,
    ) -> Refusal {
        let ty = operand.ty();
        let on_floats = matches!(op, AtomicOp::Load | AtomicOp::Store | AtomicOp::Swap | AtomicOp::Add);
        require(ty.is_int() || ty.is_float() && on_floats, || {
            format!("there is no atomic {op:?} of {ty:?}")
        })?;
        let (access, mut src) = self.access(place, ty, 1)?;
        require(access.space != Space::Local, || "a thread's own array has no atomics".into())?;
        let access = Access { order, ..access };
        src.push(self.value(operand)?);
        if let AtomicOp::CompareExchange(expected) = op {
            src.push(self.value(expected)?);
        }
        let op = match (ops::update(op, ty), op, old) {
            (Some(update), ..) => Op::Atomic(access, update),
            (None, AtomicOp::Load, _) => Op::Load(access),
            (None, _, None) => Op::Store(access),
            (None, _, Some(_)) => return Err("an atomic store has no old value: use `Swap`".into()),
        };
        let dst = old.map(|temp| self.define(temp));
        self.guarded(guard, op, dst.as_slice(), &src)
    }

    /// Describes an access to 64-bit word number `word` of the fault record.
    fn fault_access(&self, word: u64, order: Order) -> Refusal<Access> {
        let buffer = self.fault_record.ok_or("it has a check, but no `Param::Fault`")?;
        Ok(Access { buffer, offset: 8 * word, order, ..Access::new(Space::Global, 8, 1) })
    }

    /// Emits a run-time check. Where `ok` is false, a thread tries to claim the fault record by a
    /// compare-and-swap of the site's number, and the one that succeeds stores the `details`.
    fn check(&mut self, ok: Value, site: ir::SiteId, details: [Value; 2]) -> Refusal {
        let (ok, details) = (self.value(ok)?, self.values(&details)?);
        let (site, owner) = (self.code.constant(u64::from(site.0) + 1), self.code.register());
        let exchange = ops::update(AtomicOp::CompareExchange(Value::FALSE), Type::U64);
        let claim = Op::Atomic(self.fault_access(0, Order::RELAXED)?, exchange.expect("it is an update"));
        let end = self.code.label();
        self.code.guarded(Some((ok, true)), |code| code.branch(end));
        self.code.emit(claim, &[owner], &[Reg::ZERO, Reg::ZERO, site]);
        let won = self.code.value(ops::binary(Binary::Eq, Type::U64), &[owner, Reg::ZERO]);
        for (word, detail) in (1..).zip(details) {
            let store = Op::Store(self.fault_access(word, Order::PLAIN)?);
            self.code
                .guarded(Some((won, true)), |code| code.emit(store, &[], &[Reg::ZERO, Reg::ZERO, detail]));
        }
        self.code.place(end);
        Ok(())
    }

    /// Emits the boundary of an item or a parallel statement. The item's threads synchronise on both sides of
    /// it, so that they agree on which accesses came before it.
    fn boundary(&mut self, level: Level, boundary: ir::Boundary) {
        if boundary == ir::Boundary::Item {
            self.level = level;
        }
        self.meet(level);
        self.code.emit(Op::Boundary(level, boundary), &[], &[]);
        self.meet(level);
    }

    /// Emits the barrier for `level`: nothing for a thread, a warp sync, or a block-wide barrier.
    fn meet(&mut self, level: Level) {
        match level {
            Level::Thread => {}
            Level::Warp => self.exchange(Collective::Sync, Reg::SINK, [Reg::ZERO; 3]),
            Level::Block | Level::Grid => self.barrier(None, Reg::SINK, Reg::ZERO),
        }
    }

    fn barrier(&mut self, fold: Option<Fold>, to: Reg, operand: Reg) {
        let barrier = Barrier { waits: true, aligned: true, fold };
        self.code.emit(Op::Barrier(barrier), &[to], &[Reg::ZERO, Reg::ZERO, operand]);
    }

    /// Emits a collective of the whole warp.
    fn exchange(&mut self, op: Collective, to: Reg, [value, b, c]: [Reg; 3]) {
        let everyone = self.code.constant(u32::MAX.into());
        self.code.emit(Op::Collective(op), &[to], &[everyone, value, b, c]);
    }

    fn collective(&mut self, to: ir::Temp, op: ir::Collective, operand: Value) -> Refusal {
        let (op, lane, bound) = match op {
            ir::Collective::Shuffle(lane) => (Collective::Shuffle(Shuffle::Index), lane, 31),
            // The machine uses only five bits of a shuffle's distance. At 32 or more, every lane keeps its
            // own value.
            ir::Collective::ShuffleDown(32..) | ir::Collective::ShuffleUp(32..) => {
                (Collective::Shuffle(Shuffle::Up), Value::FALSE, 0)
            }
            ir::Collective::ShuffleDown(by) => (Collective::Shuffle(Shuffle::Down), Value::u32(by), 31),
            ir::Collective::ShuffleUp(by) => (Collective::Shuffle(Shuffle::Up), Value::u32(by), 0),
            ir::Collective::ShuffleXor(bits) => {
                (Collective::Shuffle(Shuffle::Butterfly), Value::u32(bits), 31)
            }
            ir::Collective::Ballot => (Collective::Ballot, Value::FALSE, 0),
            ir::Collective::MatchAny => (Collective::MatchAny(operand.ty().mask()), Value::FALSE, 0),
            ir::Collective::BlockAny => {
                let (operand, to) = (self.value(operand)?, self.define(to));
                self.barrier(Some(Fold::Or), to, operand);
                return Ok(());
            }
        };
        let src = [self.value(operand)?, self.value(lane)?, self.code.constant(bound)];
        let to = self.define(to);
        self.exchange(op, to, src);
        Ok(())
    }
}
