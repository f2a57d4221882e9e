//! The IR verifier. It checks scopes, types, labels, and that the operations suit the stage of lowering. A
//! failure is a bug in Pitchstone, never in the user's kernel.

use rustc_hash::FxHashSet;

use super::{
    Access, AccessKind, Binary, Collective, Expr, Kernel, Label, Level, Op, Param, Place, Role, Space, Stmt,
    Temp, Type,
};

/// How far a kernel has been lowered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// As recorded, with `Par`s and levels.
    Levelled,
    /// After `distribute`: every thread runs the whole body, but `Region`s and unplaced buffers may remain.
    Distributed,
    /// After `synchronise`: buffers and barriers are placed, but the parameter for the fault record may be
    /// missing.
    Placed,
    /// Ready for the printer and the simulator.
    Final,
}

/// Checks `body` as the body of `kernel` in the given form, and describes the first problem.
pub fn verify(kernel: &Kernel, body: &[Stmt], form: Form) -> Result<(), String> {
    let visible: FxHashSet<Temp> = kernel.params.iter().filter_map(|param| param.temp()).collect();
    let level = if form == Form::Levelled { Level::Grid } else { Level::Thread };
    Verifier { kernel, form, defined: visible.clone(), visible, labels: Vec::new() }.block(body, level, None)
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    form: Form,
    /// Every value that has been defined so far, whether or not it is still in scope.
    defined: FxHashSet<Temp>,
    /// The values that are in scope.
    visible: FxHashSet<Temp>,
    /// The labels of the enclosing statements.
    labels: Vec<Label>,
}

fn require(holds: bool, problem: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem.to_owned()) }
}

impl Verifier<'_> {
    /// Checks a block that runs at `level`. `index` is the loop index that is in scope only within it.
    fn block(&mut self, block: &[Stmt], level: Level, index: Option<Temp>) -> Result<(), String> {
        let mut scope = Vec::from_iter(index);
        self.define(index.as_slice())?;
        for (position, stmt) in block.iter().enumerate() {
            let last = position + 1 == block.len();
            self.head(&stmt.op, level, last).map_err(|problem| {
                let op: String = format!("{:?}", stmt.op).chars().take(300).collect();
                format!("{problem}, at {}: {op}", stmt.at)
            })?;
            let (level, index) = match stmt.op {
                Op::Par { level, index, .. } => (level, Some(index)),
                Op::Lanes { index, .. } => (Level::Thread, Some(index)),
                Op::For { index, .. } => (level, Some(index)),
                _ => (level, None),
            };
            self.labels.extend(stmt.op.label());
            stmt.op.blocks().try_for_each(|inner| self.block(inner, level, index))?;
            self.labels.pop_if(|label| Some(*label) == stmt.op.label());
            self.define(stmt.op.results())?;
            scope.extend(stmt.op.results());
        }
        scope.iter().for_each(|temp| _ = self.visible.remove(temp));
        Ok(())
    }

    fn define(&mut self, temps: &[Temp]) -> Result<(), String> {
        self.visible.extend(temps);
        require(temps.iter().all(|&temp| self.defined.insert(temp)), "a value is defined twice")
    }

    /// Checks an operation without its nested blocks. `last` says whether it ends its block.
    fn head(&self, op: &Op, level: Level, last: bool) -> Result<(), String> {
        let mut visible = true;
        op.operands(|value| visible &= value.temp().is_none_or(|temp| self.visible.contains(&temp)));
        require(visible, "an operand is out of scope")?;
        for (place, access) in op.places() {
            require(access.guard.ty() == Type::Bool, "a guard is not Bool")?;
            self.place(place, access)?;
        }
        let typed = match op {
            Op::Let(temp, expr) => temp.ty == expr.ty() && well_typed(*expr),
            Op::Pick { to, values, .. } => values.iter().all(|x| x.ty() == to.ty),
            Op::Put { to, value, values, .. } => {
                to.len() == values.len() && values.iter().all(|x| x.ty() == value.ty())
            }
            Op::Get(temp, var) => temp.ty == var.ty,
            Op::Set(var, value) => var.ty == value.ty(),
            Op::Load { to, .. } | Op::Sample { to, .. } => is_vector(to.iter().map(|temp| temp.ty)),
            Op::Store { values, .. } | Op::StoreTexel { values, .. } => {
                is_vector(values.iter().map(|x| x.ty()))
            }
            Op::Atomic { old, operand, .. } => {
                operand.ty() != Type::Bool && old.is_none_or(|old| old.ty == operand.ty())
            }
            Op::Check { ok, details, .. } => {
                ok.ty() == Type::Bool && details.iter().all(|x| x.ty() == Type::U64)
            }
            Op::CopyAsync { bytes, .. } => matches!(bytes, 4 | 8 | 16),
            Op::LoadMatrices { to, .. } => is_vector(to.iter().map(|temp| temp.ty)) && to[0].ty == Type::U32,
            Op::Mma { to, operands, .. } => {
                operands.iter().map(|x| x.ty()).eq([Type::U32; 6].into_iter().chain(to.map(|temp| temp.ty)))
            }
            Op::If { cond, .. } => cond.ty() == Type::Bool,
            Op::For { index, start, end, step, .. } => [start, end, step].iter().all(|x| x.ty() == index.ty),
            Op::Collective { to, op, operand } => match op {
                Collective::Ballot => (to.ty, operand.ty()) == (Type::U32, Type::Bool),
                Collective::BlockAny => (to.ty, operand.ty()) == (Type::Bool, Type::Bool),
                Collective::MatchAny => {
                    to.ty == Type::U32 && matches!(operand.ty(), Type::U8 | Type::U32 | Type::U64)
                }
                _ => (to.ty, operand.ty()) == (Type::U32, Type::U32),
            },
            Op::Par { index, len, .. } => (index.ty, len.ty()) == (Type::U64, Type::U64),
            _ => true,
        };
        require(typed, "the types do not fit")?;
        match op {
            Op::Break(label) => require(last && self.labels.contains(label), "a break is out of place"),
            Op::Par { level: inner, .. } => require(*inner < level, "a Par does not step down"),
            Op::Lanes { .. } => {
                require(matches!(level, Level::Warp | Level::Block), "Lanes are out of place")
            }
            Op::Pick { .. } | Op::Put { .. } | Op::Tile(_) | Op::Let(_, Expr::Blocked(_)) => {
                require(self.form == Form::Levelled, "an operation was not lowered")
            }
            Op::Region { .. } => require(self.form == Form::Distributed, "a region is out of place"),
            Op::Check { .. } | Op::Faulted(_) if self.form == Form::Final => {
                require(self.kernel.params.contains(&Param::Fault), "there is no fault record")
            }
            _ => Ok(()),
        }
    }

    fn place(&self, place: Place, access: Access) -> Result<(), String> {
        require(
            matches!(place.index.ty(), Type::U32 | Type::I32 | Type::U64),
            "an index has the wrong type",
        )?;
        let is_load = access.kind == AccessKind::Read && !access.atomic;
        match (&self.kernel.buffer(place.buffer).space, is_load) {
            (Space::Group { .. }, _) => {
                require(matches!(self.form, Form::Levelled | Form::Distributed), "a buffer was not placed")
            }
            (Space::Global(Role::Input(_)), _) => require(is_load, "an input is written"),
            (Space::Global(Role::Output { .. }), true) => Err("an output is read".to_owned()),
            (Space::Local { .. }, _) if access.atomic => Err("an atomic on a thread's own memory".to_owned()),
            _ => Ok(()),
        }
    }
}

/// Returns whether `types` are 1, 2 or 4 copies of one type, as a vector access needs.
fn is_vector(mut types: impl ExactSizeIterator<Item = Type>) -> bool {
    let lanes = types.len();
    types.next().is_some_and(|first| matches!(lanes, 1 | 2 | 4) && types.all(|ty| ty == first))
}

fn well_typed(expr: Expr) -> bool {
    match expr {
        Expr::Unary(op, a) => op.accepts(a.ty()),
        Expr::Binary(op @ (Binary::Shl | Binary::Shr), a, b) => op.accepts(a.ty()) && b.ty() == Type::U32,
        Expr::Binary(op, a, b) => op.accepts(a.ty()) && a.ty() == b.ty(),
        Expr::MulAdd(a, b, c) => {
            matches!(a.ty(), Type::F32 | Type::F64) && a.ty() == b.ty() && b.ty() == c.ty()
        }
        Expr::Dot4(a, b, c) => [a.ty(), b.ty(), c.ty()] == [Type::I32; 3],
        Expr::Select(a, b, c) => a.ty() == Type::Bool && b.ty() == c.ty(),
        Expr::Cast(a, to) => {
            let wide_float = |ty: Type| matches!(ty, Type::F32 | Type::F64);
            match a.ty() {
                Type::Bool => to.is_int(),
                from if from.is_half() => wide_float(to),
                from => to != Type::Bool && (!to.is_half() || wide_float(from)),
            }
        }
        Expr::Packed(op, ty, a, b) => ty.is_half() && op.accepts(ty) && [a.ty(), b.ty()] == [Type::U32; 2],
        Expr::NarrowPair(ty, a, b) => ty.is_half() && [a.ty(), b.ty()] == [Type::F32; 2],
        Expr::Opaque(a) => a.ty() == Type::U32,
        Expr::Bitcast(a, to) => a.ty().bits() == to.bits(),
        _ => true,
    }
}
