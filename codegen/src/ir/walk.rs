//! Generic access to the parts of expressions and statements.

use std::slice;

use super::{AtomicOp, Block, Collective, Expr, Label, Op, Place, Stmt, Temp, Type, Value};

impl Value {
    /// The temporary, unless it is a constant.
    pub fn temp(self) -> Option<Temp> {
        match self {
            Value::Const(_) => None,
            Value::Temp(temp) => Some(temp),
        }
    }
}

impl Expr {
    /// The type of its result.
    pub fn ty(self) -> Type {
        match self {
            Expr::Unary(op, a) => op.result(a.ty()),
            Expr::Binary(op, a, _) => op.result(a.ty()),
            Expr::MulAdd(a, ..) | Expr::Select(_, a, _) => a.ty(),
            Expr::Cast(_, ty) | Expr::Bitcast(_, ty) => ty,
            Expr::ThreadIndex | Expr::BlockIndex | Expr::BlockCount => Type::U32,
            Expr::Address(_) => Type::U64,
        }
    }

    /// Whether its operands alone decide its bits, on the host as on the device.
    pub fn is_exact(self) -> bool {
        match self {
            Expr::Unary(op, _) => op.is_exact(),
            Expr::Binary(op, ..) => op.is_exact(),
            Expr::MulAdd(..) | Expr::Select(..) | Expr::Cast(..) | Expr::Bitcast(..) => true,
            Expr::ThreadIndex | Expr::BlockIndex | Expr::BlockCount | Expr::Address(_) => false,
        }
    }

    /// The same operation on other operands.
    #[inline]
    pub fn map(self, mut f: impl FnMut(Value) -> Value) -> Expr {
        match self {
            Expr::Unary(op, a) => Expr::Unary(op, f(a)),
            Expr::Binary(op, a, b) => Expr::Binary(op, f(a), f(b)),
            Expr::MulAdd(a, b, c) => Expr::MulAdd(f(a), f(b), f(c)),
            Expr::Select(a, b, c) => Expr::Select(f(a), f(b), f(c)),
            Expr::Cast(a, ty) => Expr::Cast(f(a), ty),
            Expr::Bitcast(a, ty) => Expr::Bitcast(f(a), ty),
            leaf => leaf,
        }
    }

    /// Its operands, in order.
    pub fn operands(self) -> impl Iterator<Item = Value> {
        let operands = match self {
            Expr::Unary(_, a) | Expr::Cast(a, _) | Expr::Bitcast(a, _) => [Some(a), None, None],
            Expr::Binary(_, a, b) => [Some(a), Some(b), None],
            Expr::MulAdd(a, b, c) | Expr::Select(a, b, c) => [Some(a), Some(b), Some(c)],
            _ => [None; 3],
        };
        operands.into_iter().flatten()
    }

    /// Its value, given those of its operands; `None` if it has none.
    #[inline]
    pub fn eval(self, mut value: impl FnMut(Value) -> super::Scalar) -> Option<super::Scalar> {
        Some(match self {
            Expr::Unary(op, a) => op.eval(value(a)),
            Expr::Binary(op, a, b) => op.eval(value(a), value(b)),
            Expr::MulAdd(a, b, c) => super::mul_add(value(a), value(b), value(c)),
            Expr::Select(a, b, c) => {
                let chosen = if value(a).bits() != 0 { b } else { c };
                value(chosen)
            }
            Expr::Cast(a, ty) => super::cast(value(a), ty),
            Expr::Bitcast(a, ty) => super::Scalar::new(ty, value(a).bits()),
            _ => return None,
        })
    }
}

/// Calls `$f` on each operand of `$op` but a `Let`'s, through whichever kind of reference `$op` is.
macro_rules! each_operand {
    ($op:expr, $f:ident) => {
        match $op {
            Op::Set(_, value) | Op::If { cond: value, .. } | Op::Par { len: value, .. } => $f(value),
            Op::Load { from: Place { index, .. }, guard, .. } => [index, guard].into_iter().for_each($f),
            Op::Store { to: Place { index, .. }, values, guard } => {
                [index, guard].into_iter().chain(values).for_each($f)
            }
            Op::Atomic { op, place: Place { index, .. }, operand, guard, .. } => {
                let expected = if let AtomicOp::CompareExchange(value) = op { Some(value) } else { None };
                [index, operand, guard].into_iter().chain(expected).for_each($f)
            }
            Op::Sample { texture, x, y, .. } => [texture, x].into_iter().chain(y).for_each($f),
            Op::StoreTexel { surface, x, y, values, guard } => {
                [surface, x, guard].into_iter().chain(y).chain(values).for_each($f)
            }
            Op::Check { ok, details, .. } => [ok].into_iter().chain(details).for_each($f),
            Op::For { start, end, step, .. } => [start, end, step].into_iter().for_each($f),
            Op::Collective { op, operand, .. } => {
                let lane = if let Collective::Shuffle(lane) = op { Some(lane) } else { None };
                [operand].into_iter().chain(lane).for_each($f)
            }
            _ => {}
        }
    };
}

/// The nested blocks of `$op`, through whichever kind of reference it is.
macro_rules! blocks {
    ($op:expr) => {
        match $op {
            Op::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Op::Scope { body, .. }
            | Op::Loop { body, .. }
            | Op::For { body, .. }
            | Op::Par { body, .. }
            | Op::Lanes { body, .. }
            | Op::Region { body, .. } => [Some(body), None],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    };
}

impl Op {
    /// Calls `f` on each value that it reads, outside its nested blocks.
    pub fn operands(&self, mut f: impl FnMut(Value)) {
        if let Op::Let(_, expr) = self {
            return expr.operands().for_each(f);
        }
        let mut read = |value: &Value| f(*value);
        each_operand!(self, read);
    }

    /// Replaces each value that it reads, outside its nested blocks.
    pub fn map_operands(&mut self, mut f: impl FnMut(Value) -> Value) {
        if let Op::Let(_, expr) = self {
            return *expr = expr.map(f);
        }
        let mut replace = |value: &mut Value| *value = f(*value);
        each_operand!(self, replace);
    }

    /// The values that it defines for the statements after it.
    pub fn results(&self) -> &[Temp] {
        match self {
            Op::Let(to, _) | Op::Get(to, _) | Op::Faulted(to) | Op::Collective { to, .. } => {
                slice::from_ref(to)
            }
            Op::Load { to, .. } | Op::Sample { to, .. } => to,
            Op::Atomic { old, .. } => old.as_slice(),
            _ => &[],
        }
    }

    /// See [`Op::results`].
    pub fn results_mut(&mut self) -> &mut [Temp] {
        match self {
            Op::Let(to, _) | Op::Get(to, _) | Op::Faulted(to) | Op::Collective { to, .. } => {
                slice::from_mut(to)
            }
            Op::Load { to, .. } | Op::Sample { to, .. } => to,
            Op::Atomic { old, .. } => old.as_mut_slice(),
            _ => &mut [],
        }
    }

    /// Its nested blocks.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        blocks!(self)
    }

    /// Its nested blocks.
    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        blocks!(self)
    }

    /// Whether it has a nested block.
    pub fn is_structured(&self) -> bool {
        self.blocks().next().is_some()
    }

    /// The label that a `Break` inside it may name.
    pub fn label(&self) -> Option<Label> {
        match *self {
            Op::Scope { label, .. } | Op::Loop { label, .. } | Op::For { label, .. } => Some(label),
            _ => None,
        }
    }

    /// The place that it accesses, and the access's guard.
    pub fn access(&self) -> Option<(Place, Value)> {
        match *self {
            Op::Load { from: place, guard, .. }
            | Op::Store { to: place, guard, .. }
            | Op::Atomic { place, guard, .. } => Some((place, guard)),
            _ => None,
        }
    }

    /// The place that it accesses.
    pub fn place_mut(&mut self) -> Option<&mut Place> {
        match self {
            Op::Load { from: place, .. } | Op::Store { to: place, .. } | Op::Atomic { place, .. } => {
                Some(place)
            }
            _ => None,
        }
    }

    /// The guard that can switch it off.
    pub fn guard_mut(&mut self) -> Option<&mut Value> {
        match self {
            Op::Load { guard, .. }
            | Op::Store { guard, .. }
            | Op::Atomic { guard, .. }
            | Op::StoreTexel { guard, .. } => Some(guard),
            _ => None,
        }
    }

    /// How many bytes it accesses.
    pub fn access_bytes(&self) -> u32 {
        match self {
            Op::Load { to, .. } => to.iter().map(|temp| temp.ty.size()).sum(),
            Op::Store { values, .. } => values.iter().map(|value| value.ty().size()).sum(),
            Op::Atomic { operand, .. } => operand.ty().size(),
            _ => 0,
        }
    }
}

/// Calls `f` on every statement, outer ones first.
pub fn walk<'a>(block: &'a [Stmt], f: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        f(stmt);
        stmt.op.blocks().for_each(|inner| walk(inner, f));
    }
}

/// Calls `f` on every statement, outer ones first.
pub fn walk_mut(block: &mut [Stmt], f: &mut impl FnMut(&mut Stmt)) {
    for stmt in block {
        f(stmt);
        stmt.op.blocks_mut().for_each(|inner| walk_mut(inner, f));
    }
}

/// Whether any operation, however deep, passes `test`.
pub fn any(block: &[Stmt], test: &impl Fn(&Op) -> bool) -> bool {
    block.iter().any(|stmt| test(&stmt.op) || stmt.op.blocks().any(|inner| any(inner, test)))
}
