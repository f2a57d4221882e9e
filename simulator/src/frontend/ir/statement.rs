//! Translates the IR's statements: control flow, memory accesses, atomics and run-time checks.

use pitchstone_codegen::ir::{self, AtomicOp, Binary, Level, Ordering, Type, Value};

use super::{LoadedBuffer, Loader, Refusal, ops, require};
use crate::SourceLine;
use crate::program::{
    Access, CopyGroups, Label, MAX_INSTRUCTIONS, Op, Order, Origin, OutOfBounds, Reg, Sample, Space, Surface,
};

fn order(ordering: Ordering) -> Order {
    let acquire = !matches!(ordering, Ordering::Relaxed | Ordering::Release);
    let release = !matches!(ordering, Ordering::Relaxed | Ordering::Acquire);
    Order { acquire, release, total: ordering == Ordering::SeqCst, ..Order::RELAXED }
}

/// Returns `ty` if one instruction can access `count` adjacent scalars of that type, and fails otherwise.
fn vector(ty: Option<Type>, count: usize) -> Refusal<Type> {
    let fits = |ty: &Type| [1, 2, 4].contains(&count) && ty.size() as usize * count <= 16;
    ty.filter(fits)
        .ok_or_else(|| format!("an access has 1, 2 or 4 scalars and 16 bytes at most, not {count}"))
}

impl Loader<'_> {
    pub(super) fn block(&mut self, block: &ir::Block) -> Refusal {
        let outer = self.level;
        for stmt in block {
            self.locate(stmt);
            self.statement(stmt)?;
            require(self.code.program.code.len() < MAX_INSTRUCTIONS - 1, || "it is too long".into())?;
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
                let returns_floats = vector(to.first().map(|temp| temp.ty), to.len())?.is_float();
                let src = self.values(&[*texture, *x, y.unwrap_or(Value::FALSE)])?;
                let dst: Vec<Reg> = to.iter().map(|&temp| self.define(temp)).collect();
                let sample =
                    Sample { two_dimensions: y.is_some(), integer_coordinates: false, returns_floats };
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
                let store = Surface { stores: true, width, count, outside: OutOfBounds::Trap };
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
            ir::Op::If { cond, then, otherwise } => self.conditional(*cond, then, otherwise)?,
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
                self.counted_loop(stmt, *label, *index, [*start, *end, *step], body)?
            }
            ir::Op::Break(label) => {
                let end = self.ends.iter().rfind(|(enclosing, _)| enclosing == label);
                self.code.branch(end.ok_or_else(|| format!("{label:?} does not enclose its `Break`"))?.1);
            }
            &ir::Op::Barrier(level @ (Level::Warp | Level::Block)) => self.synchronise(level),
            ir::Op::Barrier(level) => return Err(format!("there is no barrier for a {level:?}")),
            ir::Op::Sleep(_) => self.code.emit(Op::Sleep, &[], &[]),
            ir::Op::Fence(ordering) => self.code.emit(Op::Fence(order(*ordering)), &[], &[]),
            &ir::Op::Boundary(level, boundary) => self.boundary(level, boundary),
            ir::Op::Collective { to, op, operand } => self.collective(*to, *op, *operand)?,
            ir::Op::Alloc(id) => {
                let (LoadedBuffer { index, tag }, two) = (self.buffer(*id)?, self.code.constant(2));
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

    /// Translates an `If` to a branch over each of its blocks.
    fn conditional(&mut self, cond: Value, then: &ir::Block, otherwise: &ir::Block) -> Refusal {
        let (cond, skip, end) = (self.value(cond)?, self.code.label(), self.code.label());
        self.code.guarded(Some((cond, false)), |code| code.branch(skip));
        self.block(then)?;
        if !otherwise.is_empty() {
            self.code.branch(end);
        }
        self.code.place(skip);
        self.block(otherwise)?;
        self.code.place(end);
        Ok(())
    }

    /// Translates the `For` statement `stmt`, with the test at the top of the loop.
    fn counted_loop(
        &mut self,
        stmt: &ir::Stmt,
        label: ir::Label,
        index: ir::Temp,
        [start, end, step]: [Value; 3],
        body: &ir::Block,
    ) -> Refusal {
        let [start, bound, step] = [self.value(start)?, self.value(end)?, self.value(step)?];
        let (counter, top, end) = (self.define(index), self.code.label(), self.code.label());
        self.code.copy(counter, start);
        self.code.place(top);
        let more = self.code.value(ops::binary(Binary::Lt, index.ty), &[counter, bound]);
        self.code.guarded(Some((more, false)), |code| code.branch(end));
        self.labelled(label, end, body)?;
        self.locate(stmt);
        self.code.compute(ops::binary(Binary::Add, index.ty), counter, &[counter, step]);
        self.code.branch(top);
        self.code.place(end);
        Ok(())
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
}
